//! The error type for requests that were denied or failed.

use std::io;

use rustix::io::Errno;
use wayfare_engine::os::{FailedOperand, OsError};
use wayfare_engine::{AgentFault, Fault};

use crate::Permission;

pub(crate) type Result<T> = std::result::Result<T, AccessError>;

/// The reason why a request was denied or failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AccessError {
    /// The visitor lacks this permission. Nothing was performed, so the request can be retried.
    #[error("it has no grant to {0}")]
    MissingPermission(Permission),
    /// No grant would permit this, for the reason given.
    #[error("{0}")]
    Forbidden(String),
    /// The request was permitted, but failed.
    #[error(transparent)]
    Fault(Fault),
}

impl AccessError {
    pub(crate) fn from_limit(message: String) -> Self {
        Self::Fault(Fault::agent(AgentFault::Limit, message))
    }

    /// Creates an error that does not come from the kernel, with the closest POSIX `name`.
    pub(crate) fn from_posix_name(name: &str, message: String) -> Self {
        Self::Fault(Fault::Os(OsError { name: name.to_owned(), message, failed_operand: None }))
    }

    pub(crate) fn has_posix_name(&self, name: &str) -> bool {
        matches!(self, Self::Fault(Fault::Os(error)) if error.name == name)
    }

    pub(crate) fn with_failed_operand(mut self, failed_operand: FailedOperand) -> Self {
        if let Self::Fault(Fault::Os(error)) = &mut self {
            error.failed_operand = Some(failed_operand);
        }
        self
    }
}

impl From<AccessError> for Fault {
    fn from(error: AccessError) -> Self {
        match error {
            AccessError::Fault(fault) => fault,
            denial => Self::agent(AgentFault::Denied, format!("the agent is denied: {denial}")),
        }
    }
}

impl From<Errno> for AccessError {
    fn from(errno: Errno) -> Self {
        let text = io::Error::from(errno).to_string().to_lowercase();
        let reason = text.split(" (os error").next().unwrap_or_default();
        let name = nix::errno::Errno::from_raw(errno.raw_os_error());
        Self::from_posix_name(&format!("{name:?}"), reason.to_owned())
    }
}

impl From<nix::errno::Errno> for AccessError {
    fn from(errno: nix::errno::Errno) -> Self {
        Errno::from_raw_os_error(errno as i32).into()
    }
}

impl From<io::Error> for AccessError {
    fn from(error: io::Error) -> Self {
        // Errors with no errno come from the standard library's argument checks, such as for a NUL.
        Errno::from_io_error(&error).unwrap_or(Errno::INVAL).into()
    }
}
