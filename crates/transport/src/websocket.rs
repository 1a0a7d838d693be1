//! Tunnels a link through WebSocket messages, for proxies that forward only HTTP.
//!
//! The link's own TLS runs inside the tunnel, so a proxy that terminates `wss` sees only
//! ciphertext.

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use data_encoding::BASE64;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::url::url_setting;
use crate::{ByteStream, add_context, tls};

/// The maximum size of one message, which bounds what an unauthenticated peer can make a host
/// allocate.
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_PROXY_RESPONSE_BYTES: usize = 16 << 10;

url_setting!(
    /// Where a reverse proxy takes a host's links.
    Endpoint, ["ws", "wss"], "wss://hub.example.org/wayfare"
);

url_setting!(
    /// A web proxy that takes CONNECT.
    Proxy, ["http"], "http://proxy.example.org:3128"
);

/// Opens outbound WebSocket connections.
pub struct Dialler {
    certificate: Option<PathBuf>,
    /// Reading the system's authorities is slow, and most hosts never need them.
    connector: OnceLock<TlsConnector>,
}

impl Dialler {
    /// `certificate` is a PEM file with an authority to trust besides the system's.
    pub fn new(certificate: Option<PathBuf>) -> Self {
        Self { certificate, connector: OnceLock::new() }
    }

    /// Connects to `to`, through `proxy` if given, and returns the link's byte stream.
    pub async fn dial(&self, to: &Endpoint, proxy: Option<&Proxy>) -> io::Result<DuplexStream> {
        let socket = match proxy {
            Some(proxy) => proxy.open_tunnel(&to.0.format_authority()).await?,
            None => TcpStream::connect(to.0.format_authority()).await?,
        };
        socket.set_nodelay(true)?;
        let stream: Box<dyn ByteStream> = match to.0.scheme() {
            "wss" => Box::new(tls::connect_tls(self.get_connector()?, to.0.host(), socket).await?),
            _ => Box::new(socket),
        };
        match tokio_tungstenite::client_async_with_config(to.to_string(), stream, build_config())
            .await
        {
            Ok((messages, _)) => Ok(into_byte_stream(messages)),
            Err(Error::Http(response)) => Err(io::Error::other(format!(
                "the web server answered {}: it must pass WebSocket on to the host's port",
                response.status()
            ))),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn get_connector(&self) -> io::Result<&TlsConnector> {
        if let Some(connector) = self.connector.get() {
            return Ok(connector);
        }
        let connector = tls::create_connector(self.certificate.as_deref())?;
        Ok(self.connector.get_or_init(|| connector))
    }
}

impl Proxy {
    /// Opens a TCP connection to the proxy.
    pub async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect(self.0.format_authority())
            .await
            .map_err(add_context("can't reach the proxy"))
    }

    async fn open_tunnel(&self, to: &str) -> io::Result<TcpStream> {
        let mut socket = self.connect().await?;
        let login = self.0.decode_login().map_or(String::new(), |(user, password)| {
            let pair = format!("{user}:{}", password.unwrap_or_default());
            format!("Proxy-Authorization: Basic {}\r\n", BASE64.encode(pair.as_bytes()))
        });
        let request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{login}\r\n");
        socket.write_all(request.as_bytes()).await?;
        // The server behind the proxy never speaks first, so all that comes is the proxy's answer.
        let mut bytes = Vec::new();
        while bytes.len() < MAX_PROXY_RESPONSE_BYTES && socket.read_buf(&mut bytes).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut response = httparse::Response::new(&mut headers);
            let parsed =
                response.parse(&bytes).map_err(add_context("the proxy does not speak HTTP"))?;
            let (code, reason) =
                (response.code.unwrap_or_default(), response.reason.unwrap_or_default());
            let hint = match code {
                _ if parsed.is_partial() => continue,
                200..300 => return Ok(socket),
                401 | 407 => ": check the user and password in `proxy` in host.toml",
                _ => "",
            };
            return Err(io::Error::other(format!("the proxy answered {code} {reason}{hint}")));
        }
        Err(io::Error::other("the proxy gave no answer"))
    }
}

/// Returns whether the peer on `socket` sends HTTP. A direct link starts with a TLS record instead.
pub async fn is_http_request(socket: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    socket.peek(&mut first).await?;
    Ok(first == *b"G")
}

/// Completes the server's WebSocket handshake on `socket`, and returns the link's byte stream.
pub async fn accept(socket: TcpStream) -> io::Result<DuplexStream> {
    let messages = tokio_tungstenite::accept_async_with_config(socket, build_config()).await;
    messages.map(into_byte_stream).map_err(io::Error::other)
}

fn build_config() -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(MAX_MESSAGE_BYTES);
    Some(config.max_message_size(Some(MAX_MESSAGE_BYTES)).max_frame_size(Some(MAX_MESSAGE_BYTES)))
}

/// Returns a byte stream over `messages`. A task copies in both directions until either side
/// closes, and then closes the other.
fn into_byte_stream(messages: WebSocketStream<impl ByteStream + 'static>) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(MAX_MESSAGE_BYTES);
    tokio::spawn(async move {
        let ((mut sink, mut source), (mut reader, mut writer)) =
            (messages.split(), tokio::io::split(ours));
        let inbound = async {
            while let Some(Ok(message)) = source.next().await {
                if let Message::Binary(bytes) = message {
                    writer.write_all(&bytes).await.ok()?;
                }
            }
            Some(())
        };
        let outbound = async {
            let mut bytes = vec![0; MAX_MESSAGE_BYTES];
            while let count @ 1.. = reader.read(&mut bytes).await.ok()? {
                sink.send(Message::binary(bytes[..count].to_vec())).await.ok()?;
            }
            sink.close().await.ok()
        };
        tokio::select! {
            _ = inbound => {}
            _ = outbound => {}
        }
    });
    theirs
}
