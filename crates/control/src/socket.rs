//! The control socket's path, and the handshake that opens a connection to it.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

/// The file in a home that holds the secret for the handshake.
pub const KEY_FILE: &str = "control.key";
const SOCKET_NAME: &str = "control.sock";
/// Kernels take little more than this many bytes as the path of a socket.
const MAX_PATH_BYTES: usize = 100;
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// A path to a home's socket that fits the kernel's limit, regardless of the length of the home's
/// path.
pub struct SocketPath {
    path: PathBuf,
    _directory: File,
}

impl SocketPath {
    /// Returns the socket's path in the directory `home`, which must exist.
    pub fn from_home(home: &Path) -> io::Result<Self> {
        let directory = File::open(home)?;
        let mut path = home.join(SOCKET_NAME);
        if path.as_os_str().len() > MAX_PATH_BYTES {
            path = format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd()).into();
        }
        Ok(Self { path, _directory: directory })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

pub(crate) async fn send_handshake(
    socket: &UnixStream,
    secret: &[u8; 32],
    streams: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let send = || {
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut descriptors = SendAncillaryBuffer::new(&mut space);
        if !streams.is_empty() {
            descriptors.push(SendAncillaryMessage::ScmRights(streams));
        }
        sendmsg(socket, &[IoSlice::new(secret)], &mut descriptors, SendFlags::NOSIGNAL)?;
        Ok(())
    };
    socket.async_io(Interest::WRITABLE, send).await
}

/// Verifies the client's secret, and returns the streams that were sent with it.
pub async fn receive_handshake(socket: &UnixStream, secret: &[u8; 32]) -> io::Result<Vec<OwnedFd>> {
    let receive = || {
        let (mut offered, mut space) = ([0; 32], [MaybeUninit::uninit(); DESCRIPTOR_SPACE]);
        let mut descriptors = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut offered)];
        let length = recvmsg(socket, buffers, &mut descriptors, RecvFlags::CMSG_CLOEXEC)?.bytes;
        // Hashes compare in constant time.
        if length != secret.len() || blake3::Hash::from(offered) != *secret {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let streams = descriptors.drain().filter_map(|message| match message {
            RecvAncillaryMessage::ScmRights(streams) => Some(streams),
            _ => None,
        });
        Ok(streams.flatten().collect())
    };
    socket.async_io(Interest::READABLE, receive).await
}
