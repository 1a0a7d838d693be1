//! The client's end of the control socket.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use tokio::io::{AsyncWriteExt, BufStream};
use tokio::net::UnixStream;

use crate::socket::{self, SocketPath};
use crate::{FRAME_LIMIT, Request, frame};

/// Why a control command failed.
#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// The host rejected the command, with this reason.
    #[error("{0}")]
    Refused(String),
    /// The connection to the host failed.
    #[error("lost contact with the host: {0}")]
    ConnectionLost(#[from] io::Error),
    /// The response cannot be decoded, or has an unexpected type.
    #[error("cannot decode the host's response: restart `wayfare serve` with this version")]
    InvalidResponse,
    /// The home directory or its control key cannot be read.
    #[error("{path}: {cause}")]
    File {
        /// The directory or the key file.
        path: PathBuf,
        /// The error from the operating system.
        cause: io::Error,
    },
    /// The control key file is corrupt.
    #[error("{0} is damaged: restore it from a backup")]
    CorruptKey(PathBuf),
}

/// A connection to a host's control socket.
pub struct Client {
    socket: BufStream<UnixStream>,
}

impl Client {
    /// Connects to the host of the directory `home`, if one is serving.
    ///
    /// An agent launched through this connection uses `streams`: standard input alone, or all three.
    pub async fn connect(
        home: impl AsRef<Path>,
        streams: &[BorrowedFd<'_>],
    ) -> Result<Option<Self>, ControlError> {
        let home = home.as_ref();
        let connect = async {
            let path = SocketPath::from_home(home)?;
            UnixStream::connect(&path).await
        };
        let socket = match connect.await {
            Ok(socket) => socket,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                return Ok(None);
            }
            Err(cause) => return Err(ControlError::File { path: home.to_owned(), cause }),
        };
        Ok(Some(Self::from_stream(socket, &read_control_key(home)?, streams).await?))
    }

    /// Sends the handshake on a connected `socket`. For `streams`, see [`Self::connect`].
    pub async fn from_stream(
        socket: UnixStream,
        secret: &[u8; 32],
        streams: &[BorrowedFd<'_>],
    ) -> io::Result<Self> {
        socket::send_handshake(&socket, secret, streams).await?;
        Ok(Self { socket: BufStream::new(socket) })
    }

    /// Sends `request` and returns its response.
    pub async fn send_request<R: Request>(
        &mut self,
        request: R,
    ) -> Result<R::Response, ControlError> {
        let encoded = crate::encode(&request.into_command());
        frame::write_frame(&mut self.socket, &encoded).await?;
        self.socket.flush().await?;
        let frame = frame::read_frame(&mut self.socket, FRAME_LIMIT, || {}).await?;
        R::extract_response(
            rmp_serde::from_slice(&frame).map_err(|_| ControlError::InvalidResponse)?,
        )
    }
}

fn read_control_key(home: &Path) -> Result<[u8; 32], ControlError> {
    let path = home.join(socket::KEY_FILE);
    let bytes =
        fs::read(&path).map_err(|cause| ControlError::File { path: path.clone(), cause })?;
    match bytes.as_chunks() {
        ([key, ..], []) => Ok(*key),
        _ => Err(ControlError::CorruptKey(path)),
    }
}
