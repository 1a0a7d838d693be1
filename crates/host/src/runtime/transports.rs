//! A host's configured transports, and the channel that carries commands to a running one.

use tokio::sync::{mpsc, oneshot};
use wayfare_protocol::TransportCommand;
use wayfare_transport::CommandReceiver;
use wayfare_transport::cluster::Cluster;
use wayfare_transport::email::Account;
use wayfare_transport::link::LinkConnector;
use wayfare_transport::websocket::Dialler;

use crate::home::{Config, Home};

pub(crate) struct Transports {
    pub connector: LinkConnector,
    pub cluster: Option<Cluster>,
    pub account: Option<Account>,
}

impl Transports {
    pub fn new(home: &Home, config: &Config, key: &[u8; 32]) -> Result<Self, rustls::Error> {
        let (directory, web) = (home.directory(), &config.websocket);
        let dialler = Dialler::new(web.certificate.as_ref().map(|file| directory.join(file)));
        Ok(Self {
            connector: LinkConnector::new(key, dialler, web.proxy.clone())?,
            cluster: config.cluster.clone().map(|it| Cluster::new(it, directory.to_owned())),
            account: config.email.as_ref().and_then(|settings| settings.build_account(directory)),
        })
    }
}

/// The host's end of a transport's command channel. Dropping it closes the transport after its
/// queued commands.
pub(crate) struct TransportHandle {
    commands: mpsc::UnboundedSender<TransportCommand>,
    _open: oneshot::Sender<()>,
}

/// The transport's end of the command channel.
pub(crate) struct TransportReceiver {
    pub commands: CommandReceiver,
    pub open: oneshot::Receiver<()>,
}

impl TransportHandle {
    pub fn new() -> (Self, TransportReceiver) {
        let (sender, commands) = mpsc::unbounded_channel();
        let (guard, open) = oneshot::channel();
        (Self { commands: sender, _open: guard }, TransportReceiver { commands, open })
    }

    /// Queues `command`. If the transport has just failed, the command is lost, as it could be on
    /// the network.
    pub fn send(&self, command: TransportCommand) {
        self.commands.send(command).ok();
    }
}
