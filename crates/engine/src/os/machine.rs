//! Platform information and network endpoints.

use serde::{Deserialize, Serialize};

/// Information about the machine. A field that is hidden from visitors is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// As `uname -s` prints it, such as `Linux`.
    pub system: String,
    /// As `uname -r` prints it.
    pub release: String,
    /// As `uname -m` prints it, such as `x86_64`.
    pub machine: String,
    /// The machine's host name.
    pub host_name: String,
    /// Whether the byte order is little-endian.
    pub little_endian: bool,
    /// The size of a pointer in bytes.
    pub pointer_bytes: u8,
    /// The user that the host runs as.
    pub user: String,
    /// The effective user id.
    pub user_id: u32,
    /// The host's process id.
    pub process_id: u32,
    /// The path of the program that runs the agent.
    pub executable: String,
}

/// One end of a TCP connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// A name or a numeric address, without brackets. Empty means any address of this machine.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}
