//! The host's end of the control socket.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};
use wayfare_control::{FRAME_LIMIT, Response, frame, socket};

use super::error::CommandError;
use super::session::ControlSession;
use crate::runtime::Host;
use crate::util::ACCEPT_RETRY_DELAY;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn accept_connections(host: Arc<Host>, listener: UnixListener, secret: [u8; 32]) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(tokio::spawn(serve_connection(host.clone(), socket, secret))),
            Err(error) => {
                tracing::warn!("can't accept a command: {error}");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Serves one control connection until the client disconnects.
pub(crate) async fn serve_connection(
    host: Arc<Host>,
    socket: UnixStream,
    secret: [u8; 32],
) -> io::Result<()> {
    let streams = timeout(HANDSHAKE_TIMEOUT, socket::receive_handshake(&socket, &secret)).await??;
    let mut session = ControlSession::new(host, streams);
    let mut socket = BufStream::new(socket);
    loop {
        let frame = frame::read_frame(&mut socket, FRAME_LIMIT, || {}).await?;
        let response = match rmp_serde::from_slice(&frame) {
            Ok(command) => tokio::select! {
                biased;
                response = session.route_command(command) => response,
                // A client sends nothing until it has its response, so readability means that it
                // has disconnected.
                _ = socket.fill_buf() => return Ok(()),
            },
            Err(_) => Err(CommandError::UnknownCommand),
        };
        frame::write_frame(
            &mut socket,
            &crate::util::encode(&response.unwrap_or_else(Response::from)),
        )
        .await?;
        socket.flush().await?;
    }
}
