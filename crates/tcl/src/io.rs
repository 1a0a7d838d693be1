//! The interpreter's I/O state: channels, events and libraries.
//!
//! It is created lazily, so an agent that only computes makes no requests and has none of it in its
//! image.

pub(crate) mod bundled_files;
mod migration;
mod preload;
pub(crate) mod replay;
pub(crate) mod variables;

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use wayfare_engine::os::OsError;

use crate::channel::Channel;
use crate::commands::agent::MessagingState;
use crate::commands::package::Packages;
use crate::events::Events;
use crate::exception::Exception;
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, is_default};
use crate::value::{Table, Value};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct IoState {
    /// Channels by name. A name refers to the same channel in every interpreter that may use it.
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub channels: Table<Channel>,
    /// How many sockets and scripted channels have been named.
    #[serde(skip_serializing_if = "is_default")]
    pub named: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Events>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "luggage")]
    pub bundled_files: Option<bundled_files::BundledFiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "dealings")]
    pub messaging: Option<MessagingState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<Box<crate::events::screen::Screen>>,
    /// The first error of the final flush that the program must fail with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_flush_error: Option<Exception>,
    /// Keyed like [`Interp::realms`].
    pub realms: BTreeMap<NamespaceId, InterpIoState>,
}

/// The per-interpreter part of the I/O state.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct InterpIoState {
    /// Whether it has been given the standard channels.
    #[serde(skip_serializing_if = "is_default")]
    pub has_streams: bool,
    /// The standard variables that have been created, whether or not they still exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revealed: Vec<variables::Standard>,
    /// The result of `info script`, unless that is the program's own file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<Packages>,
}

/// A script or a command prefix, and the interpreter at whose global level it runs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Callback {
    pub realm: NamespaceId,
    pub script: Value,
}

impl Interp {
    #[inline]
    pub(crate) fn get_io_state(&mut self) -> &mut IoState {
        self.io_state.get_or_insert_default()
    }

    pub(crate) fn get_interp_io(&mut self) -> &mut InterpIoState {
        self.get_interp_io_for(self.global())
    }

    pub(crate) fn get_interp_io_for(&mut self, realm: NamespaceId) -> &mut InterpIoState {
        self.get_io_state().realms.entry(realm).or_default()
    }

    pub(crate) fn create_callback(&self, script: Value) -> Callback {
        Callback { realm: self.global(), script }
    }

    pub(crate) fn is_safe_interp(&self, realm: NamespaceId) -> bool {
        self.interps.get(&realm).is_none_or(|realm| realm.is_safe)
    }
}

/// Returns the message for `error`, with Tcl's wording where it differs from the C library's.
pub(crate) fn get_error_reason(error: &OsError) -> &str {
    match &*error.name {
        "EBADF" => "bad file number",
        "EBUSY" => "file busy",
        "ECHILD" => "no children",
        "EEXIST" => "file already exists",
        "EHOSTUNREACH" => "host is unreachable",
        "EIO" => "I/O error",
        "EISDIR" => "illegal operation on a directory",
        "ENOTCONN" => "socket is not connected",
        "EPERM" => "not owner",
        "ESPIPE" => "invalid seek",
        "EXDEV" => "cross-domain link",
        _ => &error.message,
    }
}

/// Builds an OS error for a failure that the interpreter detects itself.
pub(crate) fn build_os_error(name: &str, message: &str) -> OsError {
    OsError { name: name.into(), message: message.into(), failed_operand: None }
}

/// Returns the error `OPERATION: REASON`, with its `POSIX` code.
pub(crate) fn build_posix_error(operation: impl Display, error: &OsError) -> Exception {
    build_posix_error_with_message(format!("{operation}: {}", get_error_reason(error)), error)
}

pub(crate) fn build_posix_error_with_message(message: String, error: &OsError) -> Exception {
    Exception::error(message).with_code(["POSIX", &error.name, get_error_reason(error)])
}
