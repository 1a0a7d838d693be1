//! The `[email.imap]` table of `host.toml`.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

/// The settings for an IMAP server.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Imap {
    pub(super) server: String,
    port: Option<u16>,
    #[serde(default)]
    pub(super) security: Security,
    /// A PEM file with an authority to trust besides the system's.
    pub certificate: Option<PathBuf>,
    /// The account's credentials.
    pub login: Option<Login>,
    pub(super) folder: Option<String>,
}

/// The TLS mode. IMAP always sends a password, so TLS is mandatory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Security {
    #[default]
    Tls,
    Starttls,
}

impl Imap {
    pub(super) fn get_port(&self) -> u16 {
        self.port.unwrap_or(match self.security {
            Security::Tls => 993,
            Security::Starttls => 143,
        })
    }

    pub(super) fn describe_server(&self) -> String {
        format!("IMAP at {}:{}", self.server, self.get_port())
    }
}

/// A user name and password. `Debug` omits the password.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The user name.
    pub user: String,
    /// The password.
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}
