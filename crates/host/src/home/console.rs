//! The address of a host's web console, which the `wayfare-console` crate implements.

use std::fmt;
use std::net::TcpListener;

use serde::{Deserialize, Serialize};

use super::port::PortSpec;
use super::{Config, Home, HomeError};

const CONSOLE: PortSpec = PortSpec { key: "console", file: "console.port", range: 61_000..65_535 };

impl Home {
    /// Opens the console's port, unless the console is turned off.
    pub fn listen_for_console(&self, config: &Config) -> Result<Option<TcpListener>, HomeError> {
        self.open_port(&CONSOLE, config.console.unwrap_or_default())
    }
}

/// The console's public origin in lower case: a scheme, a host name and an optional port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ConsoleUrl(String);

impl ConsoleUrl {
    /// Returns whether the scheme is `https`.
    pub fn is_secure(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// Returns whether the URL's host name is `name`, ignoring case.
    pub fn has_host_name(&self, name: &str) -> bool {
        self.0.split(['/', ':']).nth(3).is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

impl TryFrom<String> for ConsoleUrl {
    type Error = super::AddressError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = text.trim_end_matches('/').to_ascii_lowercase();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
        match url.split_once("://") {
            Some(("http" | "https", authority)) if authority.chars().all(is_allowed) => {
                Ok(Self(url))
            }
            _ => Err(super::AddressError::Console(text)),
        }
    }
}

impl fmt::Display for ConsoleUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
