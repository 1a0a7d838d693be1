//! Errors in reading or editing a policy.

use std::io;
use std::path::PathBuf;

/// An error in reading or editing a policy.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    /// The policy file is invalid.
    #[error("{}, line {line}: {message}", file.display())]
    Parse {
        /// The policy file.
        file: PathBuf,
        /// The line number, from 1.
        line: usize,
        /// What is invalid on that line.
        message: String,
    },
    /// A file operation failed.
    #[error("can't {verb} {}: {reason}", file.display())]
    File {
        /// The operation, such as `read`.
        verb: &'static str,
        /// The file or directory.
        file: PathBuf,
        /// The operating system's error.
        reason: io::Error,
    },
    /// A command's arguments are invalid.
    #[error("{0}")]
    Usage(String),
    /// No grant matches the arguments.
    #[error("{owner} has no such grant, so nothing was changed. {advice}")]
    NoSuchGrant {
        /// The owner whose entry was searched.
        owner: String,
        /// A hint that lists similar grants.
        advice: String,
    },
    /// Several grants match the arguments.
    #[error(
        "several grants to {owner} match, so nothing was changed. Select one with:\n{}",
        commands.join("\n")
    )]
    AmbiguousGrant {
        /// The owner whose entry was searched.
        owner: String,
        /// One `wayfare disallow` command for each matching grant.
        commands: Vec<String>,
    },
    /// No rule has this id.
    #[error(
        "no rule has the id {0:?}, so nothing was changed. The rule was edited or removed after it \
         was listed: list the policy again"
    )]
    UnknownRuleId(String),
}

/// An invalid value in `policy.toml` or in a command's arguments.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    /// The text is not the name of a host, an owner or a tag.
    #[error(transparent)]
    Name(#[from] wayfare_protocol::Error),
    /// The text is not a duration or a size.
    #[error(transparent)]
    Quantity(Box<dyn std::error::Error + Send + Sync>),
    /// The key does not name a limit that an agent can request.
    #[error("{0:?} has no quantity: use cpu, wall or memory")]
    AmountKey(String),
    /// The text is not a non-negative integer.
    #[error("{0:?} is not a count")]
    Count(String),
    /// The text is not a CPU budget.
    #[error("{0:?} is not a rate: write it like \"10s/min\" or \"5min/h\"")]
    Rate(String),
    /// The text is not a socket kind.
    #[error("{0:?} is not a kind of socket: use unix, ip or netlink")]
    SocketKind(String),
    /// The path is relative or contains `..`.
    #[error("{0:?} must be a full path, from `/` and without `..`")]
    RelativePath(String),
    /// The path contains `*`.
    #[error(
        "{0:?} is a path and not a pattern: to grant all that a directory holds, name the directory"
    )]
    PathPattern(String),
    /// The path of a manager's script leaves the home, or has no extension.
    #[error("{0:?} must be a script in the host's home, such as \"hours.tcl\"")]
    ScriptPath(String),
    /// The text is not an address pattern.
    #[error("{0:?} is not an address: write HOST:PORT, where either may be `*`")]
    Address(String),
    /// The text is not a recipient pattern.
    #[error("{0:?} is not a recipient: write OWNER, an address, *@DOMAIN or *")]
    Recipient(String),
}

impl From<ValueError> for PolicyError {
    fn from(error: ValueError) -> Self {
        Self::Usage(error.to_string())
    }
}
