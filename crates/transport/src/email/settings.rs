//! The `[email]` table of `host.toml`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Account, Imap, Login};

/// The settings for sending e-mail.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmailSettings {
    pub(super) server: String,
    port: Option<u16>,
    #[serde(default)]
    pub(super) security: Security,
    /// A PEM file with an authority to trust besides the system's.
    pub(super) certificate: Option<PathBuf>,
    pub(super) login: Option<Login>,
    pub(super) from: Address,
    owner: Address,
    /// The most e-mails that one owner's agents may send.
    #[serde(default = "default_per_hour")]
    pub per_hour: u32,
    /// If set, e-mail to and from the `from` address is a transport between hosts.
    imap: Option<Imap>,
}

fn default_per_hour() -> u32 {
    100
}

impl EmailSettings {
    /// Returns the address from which this host sends.
    pub fn get_sender_address(&self) -> &lettre::Address {
        &self.from.0
    }

    /// Returns the address of the host's owner.
    pub fn get_owner_address(&self) -> &lettre::Address {
        &self.owner.0
    }

    /// Returns the address at which other hosts reach this one, if e-mail is a transport.
    pub fn get_broker_address(&self) -> Option<String> {
        self.imap.as_ref().map(|_| self.from.0.to_string())
    }

    /// Returns the transport's account. IMAP uses the SMTP login and certificate unless it has its
    /// own.
    pub fn build_account(&self, home: &Path) -> Option<Account> {
        let mut imap = self.imap.clone()?;
        imap.login = imap.login.or_else(|| self.login.clone());
        imap.certificate = imap.certificate.or_else(|| self.certificate.clone());
        Some(Account { settings: self.clone(), imap, home: home.to_owned() })
    }

    pub(super) fn get_port(&self) -> u16 {
        self.port.unwrap_or(match self.security {
            Security::Starttls => 587,
            Security::Tls => 465,
            Security::None => 25,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Security {
    #[default]
    Starttls,
    Tls,
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Address(pub lettre::Address);

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not an e-mail address, such as ann@example.org")]
pub(super) struct InvalidAddress {
    text: String,
    source: lettre::address::AddressError,
}

impl TryFrom<String> for Address {
    type Error = InvalidAddress;

    fn try_from(text: String) -> Result<Self, InvalidAddress> {
        text.parse().map(Self).map_err(|source| InvalidAddress { text, source })
    }
}
