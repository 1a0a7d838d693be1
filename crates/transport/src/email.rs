//! E-mail as a broker: SMTP for sending and IMAP for receiving.
//!
//! Messages that are ready together form one *bundle*, which is split into as many e-mails as
//! needed. Those stay in the folder until the node has persisted the whole bundle. Other mail is
//! not modified.

mod armour;
mod imap_settings;
mod inbox;
mod settings;
mod smtp;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use lettre::transport::smtp::client::SmtpConnection;
use tokio::sync::mpsc;
use wayfare_protocol::{Event, Mailbox, OpaqueId, TransportCommand};

use imap_settings::{Imap, Login};
use inbox::Inbox;
pub use settings::EmailSettings;
pub use smtp::{SmtpError, submit_email};

use crate::{CommandReceiver, EventSink, Transport, add_context};

/// Lets the messages caused by one event, such as a migration decision and a report, share an
/// e-mail.
const BATCH_DELAY: Duration = Duration::from_millis(100);
/// The size at which a bundle accepts no more messages.
const MAX_BUNDLE_BYTES: usize = 4 << 20;

/// A host's mail account.
#[derive(Clone)]
pub struct Account {
    settings: EmailSettings,
    imap: Imap,
    /// The base directory of relative paths in the settings.
    home: PathBuf,
}

/// The [`Transport`] for e-mail.
pub struct EmailTransport {
    account: Account,
    mailbox: OpaqueId,
}

impl Account {
    /// Creates the transport that receives the messages for `mailbox`.
    pub fn create_transport(&self, mailbox: OpaqueId) -> EmailTransport {
        EmailTransport { account: self.clone(), mailbox }
    }

    /// Logs in to both servers, and describes the account.
    pub async fn check_connection(&self) -> io::Result<String> {
        self.open_inbox().await?.close().await;
        Ok(format!(
            "the SMTP and IMAP servers of {} let this host in",
            self.settings.get_sender_address()
        ))
    }

    async fn open_inbox(&self) -> io::Result<Inbox> {
        self.run_blocking(|account| account.connect_to_smtp().map(|mut it| it.abort())).await?;
        Inbox::open(&self.imap, &self.home).await.map_err(add_context(self.imap.describe_server()))
    }

    fn connect_to_smtp(&self) -> io::Result<SmtpConnection> {
        smtp::open_connection(&self.settings, &self.home).map_err(|it| self.wrap_smtp_error(it))
    }

    fn wrap_smtp_error(&self, error: SmtpError) -> io::Error {
        add_context(format!("SMTP at {}:{}", self.settings.server, self.settings.get_port()))(error)
    }

    async fn run_blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let account = self.clone();
        tokio::task::spawn_blocking(move || job(&account)).await?
    }
}

impl Transport for EmailTransport {
    async fn run(&mut self, commands: CommandReceiver, sink: &impl EventSink) -> io::Result<()> {
        let inbox = self.account.open_inbox().await?;
        sink.handle_event(Event::Open(Vec::new()));
        let (ack_sender, ack_receiver) = mpsc::unbounded_channel();
        let receiving = async {
            let result = inbox.deliver_messages(self.mailbox, ack_receiver, sink).await;
            result.map_err(add_context(self.account.imap.describe_server()))
        };
        tokio::try_join!(self.execute_commands(commands, ack_sender, sink), receiving).map(drop)
    }
}

impl EmailTransport {
    async fn execute_commands(
        &self,
        mut commands: CommandReceiver,
        ack_sender: mpsc::UnboundedSender<u64>,
        sink: &impl EventSink,
    ) -> io::Result<()> {
        while let Some(first) = commands.recv().await {
            tokio::time::sleep(BATCH_DELAY).await;
            let mut outgoing: BTreeMap<Mailbox, Vec<_>> = BTreeMap::new();
            let mut deferred = Vec::new();
            for command in
                [first].into_iter().chain(std::iter::from_fn(|| commands.try_recv().ok()))
            {
                if let TransportCommand::Message { to, dedup_key, bytes } = command {
                    let messages = outgoing.entry(to).or_default();
                    messages.push((dedup_key, bytes));
                } else {
                    deferred.push(command);
                }
            }
            for (to, messages) in outgoing {
                for bundle in build_bundles(messages) {
                    self.send_bundle(to.clone(), bundle).await?;
                }
            }
            for command in deferred {
                match command {
                    TransportCommand::Acknowledge(number) => drop(ack_sender.send(number)),
                    TransportCommand::Confirm(number) => {
                        sink.handle_event(Event::Confirmed(number))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Sends `bundle` to `to`. A permanent rejection is only logged, so that it does not block
    /// messages to other hosts.
    async fn send_bundle(&self, to: Mailbox, bundle: Vec<Vec<u8>>) -> io::Result<()> {
        let submit = move |account: &Account| {
            for message in
                armour::compose_emails(account.settings.get_sender_address(), &to, bundle)
            {
                let rejection = match message {
                    Ok(message) => match smtp::send_message(account.connect_to_smtp()?, &message) {
                        Ok(()) => None,
                        Err(SmtpError::Refused(error)) => Some(error.to_string()),
                        Err(error) => return Err(account.wrap_smtp_error(error)),
                    },
                    Err(error) => Some(error.to_string()),
                };
                if let Some(rejection) = rejection {
                    let address = to.email.unwrap_or_default();
                    tracing::warn!(
                        "e-mail for {address:?} will be sent again later: {rejection:?}"
                    );
                    break;
                }
            }
            Ok(())
        };
        self.account.run_blocking(submit).await
    }
}

/// Drops messages that a later one replaces, and groups the rest into bundles.
fn build_bundles(messages: Vec<(Option<OpaqueId>, Vec<u8>)>) -> Vec<Vec<Vec<u8>>> {
    let newest: BTreeMap<_, _> =
        messages.iter().enumerate().map(|(index, message)| (message.0, index)).collect();
    let (mut bundles, mut size) = (Vec::<Vec<_>>::new(), 0);
    for (index, (dedup_key, bytes)) in messages.into_iter().enumerate() {
        if dedup_key.is_some() && newest[&dedup_key] != index {
            continue;
        }
        let length = bytes.len();
        match bundles.last_mut() {
            Some(bundle) if size + length <= MAX_BUNDLE_BYTES => bundle.push(bytes),
            _ => {
                bundles.push(vec![bytes]);
                size = 0;
            }
        }
        size += length;
    }
    bundles
}
