//! Dialling a host, in order of preference: TCP, WebSocket, and WebSocket through the HTTP proxy.

use std::fmt;
use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpStream;

use super::{Handshake, LinkConnector, apply_handshake_timeout};
use crate::ByteStream;
use crate::websocket::{Endpoint, Proxy};

/// A firewall may drop a connection silently, so the next method starts concurrently after this
/// delay.
const FALLBACK_DELAY: Duration = Duration::from_millis(500);

enum DialMethod<'a> {
    Tcp(&'a str),
    Web(Endpoint, Option<&'a Proxy>),
}

impl fmt::Display for DialMethod<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => f.write_str(address),
            Self::Web(endpoint, None) => endpoint.fmt(f),
            Self::Web(endpoint, Some(proxy)) => write!(f, "{endpoint} through {proxy}"),
        }
    }
}

impl LinkConnector {
    /// Connects by the first method that succeeds. `address` may itself be a WebSocket URL.
    pub async fn dial(&self, address: &str, websocket: Option<&str>) -> io::Result<Handshake> {
        let mut untried = self.list_dial_methods(address, websocket).into_iter();
        let (mut attempts, mut failures) = (FuturesUnordered::new(), Vec::new());
        loop {
            attempts.extend(untried.next().map(|method| self.connect_with(method)));
            tokio::select! {
                result = attempts.next() => match result {
                    Some(Ok(handshake)) => return Ok(handshake),
                    Some(Err(failure)) => failures.push(failure.to_string()),
                    None => return Err(io::Error::other(failures.join("; "))),
                },
                () = tokio::time::sleep(FALLBACK_DELAY), if untried.len() > 0 => {}
            }
        }
    }

    fn list_dial_methods<'a>(
        &'a self,
        address: &'a str,
        websocket: Option<&str>,
    ) -> Vec<DialMethod<'a>> {
        let plain = Some(address).filter(|address| address.parse::<Endpoint>().is_err());
        let endpoint = websocket.unwrap_or(address).parse::<Endpoint>().ok();
        let mut methods = Vec::from_iter(plain.map(DialMethod::Tcp));
        methods.extend(endpoint.clone().map(|endpoint| DialMethod::Web(endpoint, None)));
        if let Some(proxy) = &self.proxy {
            // Every host accepts WebSocket connections on its own port.
            let own_port = plain.and_then(|address| format!("ws://{address}/").parse().ok());
            methods.extend(
                endpoint.into_iter().chain(own_port).map(|to| DialMethod::Web(to, Some(proxy))),
            );
        }
        methods
    }

    async fn connect_with(&self, method: DialMethod<'_>) -> io::Result<Handshake> {
        let connect = async {
            let pipe: Box<dyn ByteStream> = match &method {
                DialMethod::Tcp(address) => {
                    let socket = TcpStream::connect(address).await?;
                    socket.set_nodelay(true)?;
                    Box::new(socket)
                }
                DialMethod::Web(endpoint, proxy) => {
                    Box::new(self.websocket_dialler.dial(endpoint, *proxy).await?)
                }
            };
            let (stream, key) = self.tls.connect(pipe).await?;
            Ok(Handshake { stream, key, is_websocket: matches!(method, DialMethod::Web(..)) })
        };
        apply_handshake_timeout(connect).await.map_err(crate::add_context(&method))
    }
}
