//! Runs and checks a host's transports.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use wayfare_protocol::{Broker, BrokerAddress, Event, LinkId, SecretKey};
use wayfare_transport::{EventSink, Transport};

use super::name_server_leader;
use crate::home::{Home, StartError};
use crate::runtime::{Host, TransportHandle, TransportReceiver, Transports};

/// Timeout for a closed transport to execute its remaining commands.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Tests each transport that `home` configures. Returns the name and the result of each.
pub async fn check_transports(
    home: &Home,
) -> Result<Vec<(&'static str, io::Result<String>)>, StartError> {
    let (config, keys) = (home.load_config()?, home.read_host_keys()?);
    let key = keys.last().expect("a key file is never empty");
    let (transports, mut results) = (Transports::new(home, &config, key)?, Vec::new());
    if let Some(result) = transports.connector.check_proxy().await {
        results.push(("proxy", result));
    }
    if let Some(url) = &config.websocket.url {
        let found = transports.connector.dial(&url.to_string(), None).await.and_then(|answer| {
            if answer.key == *SecretKey::from_bytes(*key).public_key().as_bytes() {
                Ok(format!("{url} leads to this host"))
            } else {
                Err(io::Error::other(format!("{url} leads to another host")))
            }
        });
        results.push(("websocket", found));
    }
    if let Some(cluster) = &transports.cluster {
        results.push(("cluster", cluster.check_connection().await));
    }
    if let Some(account) = &transports.account {
        results.push(("e-mail", account.check_connection().await));
    }
    Ok(results)
}

/// Passes a transport's events to this host's node.
struct NodeEventSink<'a> {
    host: &'a Arc<Host>,
    link: LinkId,
}

impl EventSink for NodeEventSink<'_> {
    async fn wait_for_capacity(&self) -> usize {
        self.host.wait_for_commit_capacity().await;
        self.host.read_state(|core| core.node.get_frame_limit(self.link))
    }

    fn handle_event(&self, event: Event) {
        self.host.update_state(|core| core.node.handle_transport_event(self.link, event));
    }
}

/// Runs `transport` until it ends, and reports the reason to the node.
pub(crate) async fn run_transport(
    host: &Arc<Host>,
    link: LinkId,
    transport: &mut impl Transport,
    TransportReceiver { commands, open }: TransportReceiver,
) {
    let sink = NodeEventSink { host, link };
    let close_timeout = async {
        open.await.ok();
        sleep(CLOSE_TIMEOUT).await;
        Ok(())
    };
    let ending = tokio::select! {
        ending = transport.run(commands, &sink) => ending,
        ending = close_timeout => ending,
    };
    handle_link_closed(
        host,
        link,
        &ending.err().unwrap_or_else(|| io::Error::other("this host closed the link")),
    );
}

pub(crate) fn handle_link_closed(host: &Arc<Host>, link: LinkId, cause: &io::Error) {
    let reason = match cause.kind() {
        io::ErrorKind::UnexpectedEof => "the other side closed the link".to_owned(),
        _ => cause.to_string(),
    };
    host.update_state(|core| {
        if core.links.remove(&link).is_some() {
            core.node.handle_closed(link, &reason);
        }
    });
}

/// Keeps the host connected to its brokers. It never returns.
pub(crate) async fn run_broker_transports(host: Arc<Host>) {
    let transports = host.transports.as_ref();
    let by_cluster = async {
        let Some(cluster) = transports.and_then(|transports| transports.cluster.as_ref()) else {
            return;
        };
        let connection = maintain_connection(&host, Broker::Cluster, |address| {
            cluster.create_transport(address)
        });
        tokio::join!(connection, name_server_leader::run_standby_loop(&host, cluster));
    };
    let by_email = async {
        let Some(account) = transports.and_then(|transports| transports.account.as_ref()) else {
            return;
        };
        maintain_connection(&host, Broker::Email, |address| {
            account.create_transport(address.mailbox)
        })
        .await;
    };
    // Boxed, since these are large and most hosts never run them.
    tokio::join!(Box::pin(by_cluster), Box::pin(by_email), std::future::pending::<()>());
}

async fn maintain_connection<T: Transport>(
    host: &Arc<Host>,
    broker: Broker,
    create_transport: impl Fn(BrokerAddress) -> T,
) {
    // A mail provider locks an account after repeated attempts with a wrong password.
    let max_retry_delay = Duration::from_secs(if broker == Broker::Email { 300 } else { 3 });
    let (mut current, mut retry_delay) = (None, INITIAL_RETRY_DELAY);
    while !host.update_state(|core| core.node.is_identity_invalid()) {
        let (handle, receiver) = TransportHandle::new();
        let (link, address) = host.update_state(|core| {
            let attached = core.node.attach_broker(broker);
            core.links.insert(attached.0, handle);
            attached
        });
        current.take_if(|(old, _)| *old != address);
        let (_, transport) = current.get_or_insert_with(|| (address, create_transport(address)));
        let began = Instant::now();
        run_transport(host, link, transport, receiver).await;
        retry_delay = if began.elapsed() > max_retry_delay {
            INITIAL_RETRY_DELAY
        } else {
            max_retry_delay.min(retry_delay * 2)
        };
        sleep(retry_delay).await;
    }
    let is_refused = host.read_state(|core| core.node.is_refused());
    let cause = if is_refused { "refused" } else { "revoked or replaced" };
    tracing::error!("this host has been {cause}, so it has left the {broker} transport");
}
