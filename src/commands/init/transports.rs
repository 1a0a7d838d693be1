//! The transport options of `wayfare init`.

use std::path::{PathBuf, absolute};

use wayfare_host::WebSocket;
use wayfare_transport::cluster::{Cluster, Server, Settings};
use wayfare_transport::websocket::{Endpoint, Proxy};

use crate::error::Result;

#[derive(clap::Args)]
pub struct TransportArgs {
    /// Reach the others through these NATS servers: nats://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    cluster: Vec<Server>,
    /// A NATS .creds file, or one with the seed of an NKey
    #[arg(long, value_name = "FILE", requires = "cluster")]
    cluster_credentials: Option<PathBuf>,
    /// A PEM file with the authority that signed the NATS servers' certificates
    #[arg(long, value_name = "FILE", requires = "cluster")]
    cluster_certificate: Option<PathBuf>,
    /// The ws:// or wss:// URL at which a reverse proxy takes links for this host
    #[arg(long, value_name = "URL")]
    websocket: Option<Endpoint>,
    /// A web proxy, for hosts that can't be dialled directly: http://HOST:PORT
    #[arg(long, value_name = "URL")]
    proxy: Option<Proxy>,
}

impl TransportArgs {
    /// Returns the tables for `host.toml`. Tests the cluster connection first, so that an invalid
    /// option creates no home.
    pub async fn build_settings(self) -> Result<(WebSocket, Option<Settings>)> {
        let websocket = WebSocket { url: self.websocket, proxy: self.proxy, certificate: None };
        if self.cluster.is_empty() {
            return Ok((websocket, None));
        }
        let settings = Settings {
            servers: self.cluster,
            credentials: self.cluster_credentials.map(absolute).transpose()?,
            certificate: self.cluster_certificate.map(absolute).transpose()?,
            ..Settings::default()
        };
        Cluster::new(settings.clone(), PathBuf::new()).check_connection().await?;
        Ok((websocket, Some(settings)))
    }
}
