//! Authenticated connections between two hosts: TLS over TCP or over a WebSocket.

mod dial;
mod tls;

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;

pub use tls::LinkStream;

use self::tls::Tls;
use crate::ByteStream;
use crate::websocket::{self, Dialler, Proxy};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);

/// A connection whose peer has proved that it holds `key`.
pub struct Handshake {
    /// The encrypted stream.
    pub stream: LinkStream,
    /// The peer's Ed25519 public key.
    pub key: [u8; 32],
    /// Whether the stream runs over a WebSocket.
    pub is_websocket: bool,
}

/// Dials and accepts links with one host's key.
pub struct LinkConnector {
    tls: Tls,
    websocket_dialler: Dialler,
    proxy: Option<Proxy>,
}

impl LinkConnector {
    /// Creates the connector of the host whose Ed25519 key has this `seed`.
    pub fn new(
        seed: &[u8; 32],
        websocket_dialler: Dialler,
        proxy: Option<Proxy>,
    ) -> Result<Self, rustls::Error> {
        Ok(Self { tls: Tls::new(seed)?, websocket_dialler, proxy })
    }

    /// Performs the server handshake on `socket`, whose peer may open a WebSocket first.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<Handshake> {
        apply_handshake_timeout(async {
            socket.set_nodelay(true)?;
            let is_websocket = websocket::is_http_request(&socket).await?;
            let pipe: Box<dyn ByteStream> = if is_websocket {
                Box::new(websocket::accept(socket).await?)
            } else {
                Box::new(socket)
            };
            let (stream, key) = self.tls.accept(pipe).await?;
            Ok(Handshake { stream, key, is_websocket })
        })
        .await
    }

    /// Connects to the HTTP proxy and describes it. Returns `None` if no proxy is configured.
    pub async fn check_proxy(&self) -> Option<io::Result<String>> {
        let proxy = self.proxy.as_ref()?;
        let connection = apply_handshake_timeout(proxy.connect()).await;
        Some(connection.map(|_| format!("{proxy} takes connections")))
    }
}

async fn apply_handshake_timeout<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let result = tokio::time::timeout(HANDSHAKE_TIMEOUT, step).await;
    result.map_err(|_| io::Error::other("no answer in time"))?
}
