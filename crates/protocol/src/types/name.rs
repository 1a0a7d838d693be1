//! The names of hosts, owners, tags and agents.
//!
//! A name is checked wherever one is made, decoding included, so it is always safe to put in a log
//! line, a file name or a Tcl list.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;
use crate::credentials::GUEST;
use crate::wire::codec::sanitize_text;

const MAX_NAME: usize = 63;
pub(crate) const NAME_SERVER: &str = "name-server";

/// The name of a host, an owner or a tag: lower-case letters, digits, `-`, `_` and `.`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(CompactString);

/// The order of the text. Names are short and key most tables, so a loop beats a call to `memcmp`.
impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.bytes().cmp(other.0.bytes())
    }
}

impl PartialOrd for Name {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Name {
    /// Returns the name as a string slice.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name, and the owner, of a cluster's name server. No host may have either.
    pub(crate) fn for_name_server() -> Self {
        Self(NAME_SERVER.into())
    }

    /// Returns why no new host or owner may have this name. Decoding does not check it, so that
    /// existing members keep theirs.
    pub fn find_member_conflict(&self) -> Option<&'static str> {
        match self.as_str() {
            NAME_SERVER => Some("name-server is a reserved name, for a cluster's name server"),
            GUEST => Some("kqml.guest is a reserved name, for KQML clients that have no token"),
            _ => self.find_tag_conflict(),
        }
    }

    /// Returns why no host may be given this tag.
    pub fn find_tag_conflict(&self) -> Option<&'static str> {
        (self.as_str() == "all").then_some("all is a reserved name: `--on all` selects every host")
    }

    fn is_valid(text: &str) -> bool {
        let is_alphanumeric = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        text.len() <= MAX_NAME
            && text.bytes().next().is_some_and(is_alphanumeric)
            && text.bytes().all(|byte| is_alphanumeric(byte) || matches!(byte, b'-' | b'_' | b'.'))
    }
}

impl FromStr for Name {
    type Err = Error;

    /// Like a DNS name, a name means the same in any letter case.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut lower = CompactString::new(text);
        lower.make_ascii_lowercase();
        if Self::is_valid(&lower) {
            Ok(Self(lower))
        } else {
            Err(Error::BadName(sanitize_text(text)))
        }
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        CompactString::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}

/// An agent's permanent id, such as `alpha/17`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AgentId {
    /// The host that created the agent.
    pub host: Name,
    /// A number that is unique on that host.
    pub number: u64,
}

impl FromStr for AgentId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('/').and_then(|(host, number)| {
            Some(Self { host: host.parse().ok()?, number: number.parse().ok()? })
        });
        parts.ok_or_else(|| Error::BadId(sanitize_text(text)))
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}/{}", self.host, self.number))
    }
}

impl fmt::Debug for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A value that sorts before all others, from which to scan the keys that share a prefix.
pub(crate) trait MinKey {
    fn min_key() -> Self;
}

impl MinKey for u64 {
    fn min_key() -> Self {
        0
    }
}

impl MinKey for Name {
    fn min_key() -> Self {
        Self(CompactString::default())
    }
}

impl MinKey for AgentId {
    fn min_key() -> Self {
        Self { host: Name::min_key(), number: 0 }
    }
}

impl<A: MinKey, B: MinKey> MinKey for (A, B) {
    fn min_key() -> Self {
        (A::min_key(), B::min_key())
    }
}
