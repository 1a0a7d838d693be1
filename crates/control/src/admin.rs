//! Admin commands, which an administrator runs on other hosts.

use std::fmt;

use serde::{Deserialize, Serialize};
use wayfare_policy::GrantArguments;
use wayfare_protocol::{AdminOrder, Answer, Name};

/// An operation that an administrator can run on another host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AdminInstruction {
    /// Adds a grant to the policy.
    Allow(GrantArguments),
    /// Removes a grant from the policy.
    Disallow(GrantArguments),
    /// Replaces `policy.toml` with this text.
    Push(String),
    /// Approves request `number`. With `always`, also adds a rule for it.
    Approve {
        /// The request's number.
        number: u32,
        /// Whether to add a rule.
        always: bool,
    },
    /// Denies request `number`.
    Deny {
        /// The request's number.
        number: u32,
    },
}

impl AdminInstruction {
    /// Decodes the body of `command`. Returns `None` if it is from a later release.
    pub fn from_admin_command(command: &AdminOrder) -> Option<Self> {
        rmp_serde::from_slice(&command.body).ok()
    }

    /// Formats `command` as one line, for the audit log and for `wayfare orders`.
    pub fn describe_command(command: &AdminOrder) -> String {
        Self::from_admin_command(command)
            .map_or_else(|| "an order of a later release".into(), |it| it.to_string())
    }
}

impl fmt::Display for AdminInstruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Allow(grant) => write!(f, "allow {grant}"),
            Self::Disallow(grant) => write!(f, "disallow {grant}"),
            Self::Push(text) => {
                let (lines, hash) = (text.lines().count(), blake3::hash(text.as_bytes()).to_hex());
                write!(f, "policy push ({lines} lines, BLAKE3 {hash:.16})")
            }
            Self::Approve { number, always: false } => write!(f, "approve {number}"),
            Self::Approve { number, always: true } => write!(f, "approve {number} --always"),
            Self::Deny { number } => write!(f, "deny {number}"),
        }
    }
}

/// An admin command and its results, for display.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdminCommandView {
    /// The command's number.
    pub number: u64,
    /// In milliseconds since 1970.
    pub at: u64,
    /// A description of the command.
    pub instruction: String,
    /// Each target's result. The command is still queued for a host that has none.
    pub answers: Vec<(Name, Option<Answer>)>,
}
