//! Errors in opening a home and starting its host.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use wayfare_control::ControlError;
use wayfare_policy::PolicyError;
use wayfare_protocol::OpenError;

use super::HomeError;
use crate::store::StoreError;

/// An error in starting a host.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another process is serving the home.
    #[error("a host is already serving {0}: a home has one host at a time")]
    AlreadyServing(PathBuf),
    /// Another process holds the home's lock and does not respond.
    #[error("another wayfare is using {0} and does not answer: stop it, or try again")]
    Busy(PathBuf),
    /// The store cannot be opened.
    #[error("can't open the store {path}: {cause}")]
    Store {
        /// The store's file.
        path: PathBuf,
        /// The error in opening it.
        cause: StoreError,
    },
    /// The first commit failed.
    #[error("can't write to the store {path}: {cause}")]
    Unwritable {
        /// The store's file.
        path: PathBuf,
        /// The error of the commit.
        cause: Arc<StoreError>,
    },
    /// A stored agent cannot be restored.
    #[error("can't resume the agent {id}: {cause}")]
    Agent {
        /// The agent's id.
        id: String,
        /// The error in decoding or restoring it.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The protocol's node cannot be opened.
    #[error(transparent)]
    Protocol(#[from] OpenError),
    /// The home cannot be accessed.
    #[error(transparent)]
    Home(#[from] HomeError),
    /// The policy cannot be loaded.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The control connection failed.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// The KQML port cannot be bound.
    #[error("can't listen for KQML on {address}: {cause}. Change `kqml` in host.toml")]
    Kqml {
        /// The configured address.
        address: SocketAddr,
        /// The operating system's error.
        cause: io::Error,
    },
    /// TLS cannot be set up.
    #[error("can't set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    /// A system call failed.
    #[error("can't start the host: {0}")]
    System(#[from] io::Error),
}
