//! Connections to other hosts.
//!
//! A link transfers opaque frames in both directions. The protocol decides which hosts to dial,
//! which to serve, and when to disconnect.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;
use wayfare_control::frame;
use wayfare_protocol::{Event, LinkId, PublicKey, TransportCommand};
use wayfare_transport::link::{Handshake, LinkStream};
use wayfare_transport::{CommandReceiver, EventSink, Transport};

use super::transport;
use crate::runtime::{Host, TransportHandle, TransportReceiver};
use crate::util::ACCEPT_RETRY_DELAY;

/// The maximum number of concurrent inbound handshakes. Further connections wait in the kernel's
/// backlog.
const MAX_CONCURRENT_HANDSHAKES: usize = 128;

struct Link {
    stream: LinkStream,
    /// Anyone can complete a TLS handshake, so an inbound connection holds its permit until its
    /// first frame.
    permit: Option<OwnedSemaphorePermit>,
}

pub(crate) async fn accept_links(host: Arc<Host>, listener: TcpListener) {
    let handshakes = Arc::new(Semaphore::new(MAX_CONCURRENT_HANDSHAKES));
    while let Ok(permit) = handshakes.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((socket, _)) => {
                drop(tokio::spawn(handle_incoming_link(host.clone(), socket, permit)))
            }
            Err(error) => {
                tracing::warn!("can't accept a link: {error}");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn handle_incoming_link(host: Arc<Host>, socket: TcpStream, permit: OwnedSemaphorePermit) {
    let Some(transports) = &host.transports else { return };
    let Ok(Handshake { stream, key, is_websocket }) = transports.connector.accept(socket).await
    else {
        return;
    };
    let (handle, receiver) = TransportHandle::new();
    let link = host.update_state(|core| {
        let link = core.node.handle_accepted(PublicKey::from_bytes(key));
        if is_websocket {
            core.node.mark_link_as_websocket(link);
        }
        core.links.insert(link, handle);
        link
    });
    transport::run_transport(&host, link, &mut Link { stream, permit: Some(permit) }, receiver)
        .await;
}

pub(crate) async fn dial_link(
    host: Arc<Host>,
    link: LinkId,
    (address, websocket): (String, Option<String>),
    receiver: TransportReceiver,
) {
    let Some(transports) = &host.transports else { return };
    let Handshake { stream, key, is_websocket } =
        match transports.connector.dial(&address, websocket.as_deref()).await {
            Ok(handshake) => handshake,
            Err(error) => return transport::handle_link_closed(&host, link, &error),
        };
    host.update_state(|core| {
        if is_websocket {
            core.node.mark_link_as_websocket(link);
        }
        core.node.handle_connected(link, PublicKey::from_bytes(key));
    });
    transport::run_transport(&host, link, &mut Link { stream, permit: None }, receiver).await;
}

impl Transport for Link {
    async fn run(&mut self, commands: CommandReceiver, sink: &impl EventSink) -> io::Result<()> {
        let (reader, writer) = tokio::io::split(&mut self.stream);
        tokio::select! {
            ending = receive_frames(reader, sink, self.permit.take()) => ending,
            ending = send_frames(commands, writer) => ending,
        }
    }
}

async fn receive_frames(
    mut reader: impl AsyncRead + Unpin,
    sink: &impl EventSink,
    mut permit: Option<OwnedSemaphorePermit>,
) -> io::Result<()> {
    loop {
        let limit = sink.wait_for_capacity().await;
        let frame =
            frame::read_frame(&mut reader, limit, || sink.handle_event(Event::Progress)).await?;
        drop(permit.take());
        sink.handle_event(Event::Frame(frame));
    }
}

async fn send_frames(
    mut commands: CommandReceiver,
    writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(command) = commands.recv().await {
        if let TransportCommand::Frame(frame) = command {
            frame::write_frame(&mut writer, &frame).await?;
        }
        if commands.is_empty() {
            writer.flush().await?;
        }
    }
    writer.shutdown().await
}
