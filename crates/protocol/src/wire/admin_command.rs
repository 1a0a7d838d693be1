//! Packets between an administrator's host and the hosts that it administers.

use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Signed, Statement};
use crate::types::limits::MAX_ADMIN_COMMANDS;
use crate::wire::codec::at_most;
use crate::{Name, Time};

/// An admin command that an owner sends to other hosts. Its body is opaque to the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AdminOrder {
    /// Increases with each command that a host issues.
    pub number: u64,
    /// When the command was issued.
    pub at: Time,
    /// The encoded command.
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

/// The output of an admin command, or the reason for its failure.
pub type Answer = Result<String, String>;

/// All unanswered commands from one host to another, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AdminCommandBatch {
    pub sender: Name,
    pub recipient: Name,
    #[serde(deserialize_with = "at_most::<MAX_ADMIN_COMMANDS, _, _>")]
    pub orders: Vec<AdminOrder>,
}

impl Statement for AdminCommandBatch {
    const PURPOSE: &str = "docket";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum AdminPacket {
    Commands(Signed<AdminCommandBatch>),
    Results(#[serde(deserialize_with = "at_most::<MAX_ADMIN_COMMANDS, _, _>")] Vec<(u64, Answer)>),
}
