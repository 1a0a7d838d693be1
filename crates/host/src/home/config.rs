//! `host.toml`: a host's name, listening addresses and transports.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wayfare_protocol::{Name, TransportAddresses};
use wayfare_transport::cluster;
use wayfare_transport::email::EmailSettings;
use wayfare_transport::websocket::{Endpoint, Proxy};

use super::ConsoleUrl;

/// The contents of `host.toml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The host's name.
    pub name: Name,
    /// The owner of the host and of the agents that it launches.
    pub owner: Name,
    /// The address on which the host accepts links.
    #[serde(default)]
    pub listen: Listen,
    /// The address that other members dial, when it is not the one that this host listens on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advertise: Option<Advertise>,
    /// The owners whose admin commands this host executes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub administrators: Vec<Name>,
    /// Where KQML clients may connect. There is no such port unless this is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kqml: Option<Listen>,
    /// Where the web console listens: by default on loopback, on a port that it picks and keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub console: Option<Listen>,
    /// The address at which browsers find the console, when that is a name or a proxy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub console_url: Option<ConsoleUrl>,
    /// The `[websocket]` table.
    #[serde(default, skip_serializing_if = "WebSocket::is_unset")]
    pub websocket: WebSocket,
    /// The `[cluster]` table, if the host uses NATS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<cluster::Settings>,
    /// The `[email]` table. It is edited by hand and never serialized.
    #[serde(default, skip_serializing)]
    pub email: Option<EmailSettings>,
}

impl Config {
    /// Returns the transport addresses that this host advertises to other members.
    pub(crate) fn get_transport_addresses(&self) -> TransportAddresses {
        TransportAddresses {
            websocket: self.websocket.url.as_ref().map(ToString::to_string),
            cluster: self.cluster.is_some(),
            email: self.email.as_ref().and_then(EmailSettings::get_broker_address),
        }
    }
}

/// The `[websocket]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebSocket {
    /// The URL at which a reverse proxy accepts links for this host.
    pub url: Option<Endpoint>,
    /// The HTTP proxy for peers that cannot be dialled directly.
    pub proxy: Option<Proxy>,
    /// A PEM file with an authority to trust for `wss`, besides the system's.
    pub certificate: Option<PathBuf>,
}

impl WebSocket {
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// Where a host accepts links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Listen {
    /// The host only dials out.
    None,
    /// Port 0 lets the host choose a port, which it then keeps for as long as it is free.
    On(SocketAddr),
}

impl Default for Listen {
    fn default() -> Self {
        Self::On(([127, 0, 0, 1], 0).into())
    }
}

/// A name or an IP address, with a port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Advertise(pub(crate) String);

/// An invalid address in the configuration.
#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    /// The text is not a valid listening address.
    #[error("`{0}` is not an address to listen on: write IP:PORT, such as 0.0.0.0:7400, or none")]
    Listen(String),
    /// The text is not a valid advertised address.
    #[error("`{0}` is not an address to dial: write NAME:PORT, such as db1.example.org:7400")]
    Advertise(String),
    /// The text is not a valid URL for the console.
    #[error(
        "`{0}` is not an address for the console: write one with no path, such as https://wayfare.example.org"
    )]
    Console(String),
}

impl FromStr for Listen {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self::None);
        }
        let numeric = text.to_ascii_lowercase().replace("localhost:", "127.0.0.1:");
        numeric.parse().map(Self::On).map_err(|_| AddressError::Listen(text.to_owned()))
    }
}

impl FromStr for Advertise {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_graphic());
        let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port != 0);
        match text.rsplit_once(':') {
            Some((name, port)) if is_name(name) && is_port(port) => Ok(Self(text.to_owned())),
            _ => Err(AddressError::Advertise(text.to_owned())),
        }
    }
}

impl TryFrom<String> for Listen {
    type Error = AddressError;

    fn try_from(text: String) -> Result<Self, AddressError> {
        text.parse()
    }
}

impl TryFrom<String> for Advertise {
    type Error = AddressError;

    fn try_from(text: String) -> Result<Self, AddressError> {
        text.parse()
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => out.write_str("none"),
            Self::On(address) => address.fmt(out),
        }
    }
}

impl From<Listen> for String {
    fn from(listen: Listen) -> Self {
        listen.to_string()
    }
}
