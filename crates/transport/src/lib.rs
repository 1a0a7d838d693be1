//! The transports between hosts: TLS [`link`]s over TCP or WebSocket, a NATS cluster and e-mail.
//!
//! A [`Transport`] moves opaque bytes and makes no
//! decisions: the protocol selects the network path, authenticates the sender and retransmits lost
//! packets.

pub mod cluster;
pub mod email;
pub mod link;
mod tls;
mod url;
pub mod websocket;

use std::fmt::Display;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use wayfare_protocol::{Event, TransportCommand};

pub use self::url::UrlError;

/// The channel on which a transport receives commands from its node.
pub type CommandReceiver = mpsc::UnboundedReceiver<TransportCommand>;

/// One way to move a node's bytes.
pub trait Transport {
    /// Executes `commands` until the channel closes, and passes every event to `sink`. An error
    /// means that the transport is down, and that any command may have been lost.
    fn run(
        &mut self,
        commands: CommandReceiver,
        sink: &impl EventSink,
    ) -> impl Future<Output = io::Result<()>> + Send;
}

/// The receiver of a transport's events.
pub trait EventSink: Sync {
    /// Waits until the node can accept more input, and returns the maximum size of one message.
    fn wait_for_capacity(&self) -> impl Future<Output = usize> + Send;

    /// Passes `event` to the node.
    fn handle_event(&self, event: Event);
}

/// Any connection that carries bytes both ways.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// Returns a function that prefixes an error with `context`.
fn add_context<E: Display>(context: impl Display) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("{context}: {cause}"))
}

/// Awaits `future`, or fails with `TimedOut` after `timeout`.
async fn with_timeout<T>(
    timeout: Duration,
    future: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let to_timeout_error =
        |_| io::Error::new(io::ErrorKind::TimedOut, "the server did not answer in time");
    tokio::time::timeout(timeout, future).await.map_err(to_timeout_error)?
}
