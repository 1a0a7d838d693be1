//! NATS JetStream as a broker. NATS provides all replication and consensus.
//!
//! - The stream `WAYFARE` holds queued messages, with one subject per deduplication key and one
//!   consumer per host.
//! - The object store `wayfare-parcels` holds payloads that exceed the message size limit.
//! - The key-value store `wayfare` holds each network's replicated records and the head of its name
//!   server's log.
//! - The object store `wayfare-names` holds the rest of that log, including suspended agents.
//!
//! Messages that are useless when late are sent by core NATS, which stores nothing.

mod cluster_store;
mod settings;
mod stores;
mod transport;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::response::Response;
use async_nats::{Client, ConnectError, ConnectErrorKind, Event, jetstream};
use serde::de::IgnoredAny;
use tokio::sync::{OnceCell, watch};
use wayfare_protocol::{BrokerAddress, OpaqueId};

pub use cluster_store::ClusterStore;
pub use settings::{Server, Settings};
use stores::Stores;
pub use transport::ClusterTransport;

use crate::add_context;

/// The timeout of a JetStream request. JetStream answers none during a leader election.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The client drops a server that leaves two pings unanswered.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(2);

/// A host's connection to the cluster, made when it is first needed.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    settings: Settings,
    home: PathBuf,
    /// Survives every outage, and so remembers the servers that it has discovered.
    client: OnceCell<Client>,
    /// Changes whenever the connection is lost.
    disconnects: watch::Sender<()>,
}

impl Cluster {
    /// Relative paths in `settings` start from `home`.
    pub fn new(settings: Settings, home: PathBuf) -> Self {
        let (client, disconnects) = Default::default();
        Self(Arc::new(Shared { settings, home, client, disconnects }))
    }

    /// Creates the transport for the member at `address`.
    pub fn create_transport(&self, address: BrokerAddress) -> ClusterTransport {
        ClusterTransport::new(self.clone(), address)
    }

    /// Opens the name server's store for the network `owner`.
    pub async fn open_store(&self, owner: OpaqueId) -> io::Result<ClusterStore> {
        ClusterStore::open(&self.open_stores().await?, owner).await
    }

    /// Checks every cluster feature that a host needs, and returns a description of the cluster.
    pub async fn check_connection(&self) -> io::Result<String> {
        let stores = self.open_stores().await?;
        let (server, replica_count) = (stores.client.server_info(), stores.get_replica_count());
        let replica_count =
            if replica_count == 1 { "one copy".into() } else { format!("{replica_count} copies") };
        let description =
            format!("NATS {} has JetStream, and keeps {replica_count} of all data", server.version);
        Ok(match stores.count_stale_replicas() {
            0 => description,
            stale => format!("{description}, with {stale} down or behind"),
        })
    }

    async fn open_stores(&self) -> io::Result<Stores> {
        let client = self.0.client.get_or_try_init(|| self.connect()).await?;
        // The client reconnects automatically, but only a new connection attempt returns the error.
        if client.connection_state() != State::Connected {
            self.connect().await?;
            return Err(io::Error::other("the connection to NATS is being made again"));
        }
        let mut context = jetstream::new(client.clone());
        context.set_timeout(REQUEST_TIMEOUT);
        // The client's own call for this wants fields that NATS 2.9 does not send.
        let reason = match context.request("INFO", &()).await {
            Ok(Response::Ok(IgnoredAny)) => {
                return Stores::open(client.clone(), context, self.0.settings.replicas).await;
            }
            Ok(Response::Err { error }) => {
                format!("{error}: this NATS account needs JetStream, on a majority of its servers")
            }
            Err(_) if !client.server_info().jetstream => {
                "the NATS server has no JetStream: start it with `nats-server -js`".into()
            }
            Err(error) => {
                format!("JetStream does not answer ({error}): a majority of its servers must be up")
            }
        };
        Err(io::Error::other(reason))
    }

    async fn connect(&self) -> io::Result<Client> {
        let Shared { settings, home, disconnects, .. } = &*self.0;
        let disconnects = disconnects.clone();
        let options =
            settings.build_connect_options(home)?.name("wayfare").ping_interval(PING_INTERVAL);
        let options = options
            .connection_timeout(REQUEST_TIMEOUT)
            .request_timeout(Some(REQUEST_TIMEOUT))
            .reconnect_delay_callback(|attempts| {
                Duration::from_millis(20 * attempts.saturating_sub(1) as u64)
                    .min(MAX_RECONNECT_DELAY)
            })
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => disconnects.send_replace(()),
                    Event::ServerError(error) => {
                        tracing::warn!("NATS says {:?}", error.to_string())
                    }
                    _ => {}
                }
                async {}
            });
        let servers: Vec<_> = settings.servers.iter().map(ToString::to_string).collect();
        let context_message = format!("can't connect to {}", servers.join(", "));
        options
            .connect(servers)
            .await
            .map_err(|error| add_context(context_message)(describe_connect_error(&error)))
    }
}

fn describe_connect_error(error: &ConnectError) -> String {
    match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
            "the server refused this host's credentials: check the URL's user and password, or the credentials file".into()
        }
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_never_shown_with_its_password() {
        let server: Server = " NATS://ann:s%40fe@[::1]:4222 ".parse().unwrap();
        assert_eq!(server.to_string(), "nats://[::1]:4222");
        assert!(!format!("{server:?}").contains("ann"));
        assert!(
            !"http://ann:sesame@x".parse::<Server>().unwrap_err().to_string().contains("sesame")
        );
    }
}
