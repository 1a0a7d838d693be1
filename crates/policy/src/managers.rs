//! The five resource managers, and the scripts that replace them.

use std::fmt;
use std::path::Path;

use wayfare_os::Grant;

use super::{GrantKind, Policy};

/// A resource manager, which decides one class of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manager {
    /// Decides CPU time, wall time and memory.
    Time,
    /// Decides access to the screen.
    Screen,
    /// Decides connections, listening ports and e-mail.
    Network,
    /// Decides file access.
    Files,
    /// Decides which programs may run.
    Programs,
}

impl Manager {
    /// Every manager.
    pub const ALL: [Self; 5] =
        [Self::Time, Self::Screen, Self::Network, Self::Files, Self::Programs];

    /// Returns the manager's agent name, which is also its key under `[managers]`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Screen => "screen",
            Self::Network => "network",
            Self::Files => "files",
            Self::Programs => "programs",
        }
    }

    /// Returns the manager called `name`, if any.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|manager| manager.name() == name)
    }

    /// Returns the manager that is responsible for `grant`.
    pub fn from_grant(grant: &Grant) -> Self {
        match GrantKind::from_grant(grant) {
            GrantKind::Read | GrantKind::Write => Self::Files,
            GrantKind::Exec => Self::Programs,
            GrantKind::Connect | GrantKind::Listen | GrantKind::Email => Self::Network,
            GrantKind::Screen => Self::Screen,
        }
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Policy {
    /// Returns the path, relative to the home, of the script that replaces `manager`.
    pub fn get_manager_script(&self, manager: Manager) -> Option<&Path> {
        self.scripts.get(&manager).map(AsRef::as_ref)
    }
}
