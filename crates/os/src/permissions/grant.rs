//! Grants as written in a policy, and their pattern matching.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::os::Endpoint;

/// A rule that permits access to a resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    /// Read access to a file or a directory tree. The path is absolute.
    Read(PathBuf),
    /// Write access to a file or a directory tree. The path is absolute.
    Write(PathBuf),
    /// Running a program.
    Exec(ProgramGrant),
    /// Connecting to matching TCP addresses.
    Connect(AddressPattern),
    /// Listening on matching TCP addresses.
    Listen(AddressPattern),
    /// Showing windows.
    Screen,
    /// A recipient of e-mail: `OWNER`, or in lower case an address, `*@DOMAIN` or `*`.
    Email(String),
}

/// A program that may be run, and its limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramGrant {
    /// An absolute path, or `None` for any program.
    pub program: Option<PathBuf>,
    /// A pattern for each argument, or `None` for any arguments. A last `**` stands for any more.
    pub arguments: Option<Vec<String>>,
    /// Whether the program runs in a sandbox.
    pub confine: bool,
    /// The sockets that it may open though confined.
    pub sockets: Vec<SocketKind>,
    /// The maximum running time.
    pub timeout: Duration,
    /// The maximum bytes of output that the host captures or forwards to the agent's standard
    /// streams.
    pub output: u64,
    /// Added to its clean environment.
    pub environment: BTreeMap<String, String>,
}

/// A socket family that a confined program may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SocketKind {
    /// `AF_UNIX`.
    Unix,
    /// `AF_INET` and `AF_INET6`.
    Ip,
    /// `AF_NETLINK`.
    Netlink,
}

impl ProgramGrant {
    /// Creates a grant with the default limits.
    pub fn new(program: Option<PathBuf>, arguments: Option<Vec<String>>) -> Self {
        Self {
            program,
            arguments,
            confine: true,
            sockets: Vec::new(),
            timeout: Duration::from_secs(5 * 60),
            output: 16 << 20,
            environment: BTreeMap::new(),
        }
    }

    pub(super) fn allows_arguments(&self, arguments: &[String]) -> bool {
        let (patterns, open_ended) = match self.arguments.as_deref() {
            None => return true,
            Some([fixed @ .., last]) if last == "**" => (fixed, true),
            Some(patterns) => (patterns, false),
        };
        (arguments.len() == patterns.len() || open_ended && arguments.len() > patterns.len())
            && patterns.iter().zip(arguments).all(|(pattern, word)| matches_argument(pattern, word))
    }
}

/// Returns whether `word` matches `pattern`. A `*` matches any text, except that it can't start an
/// option or escape with `..` from a directory that the pattern names.
fn matches_argument(pattern: &str, word: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == word };
    let starts_option = head.is_empty() && word.starts_with('-');
    let has_parent_component = head.contains('/') && word.split('/').any(|part| part == "..");
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = word.strip_prefix(head).and_then(|word| word.strip_suffix(tail));
    let matched = inner.and_then(|inner| {
        middle.split('*').try_fold(inner, |left, fragment| Some(left.split_once(fragment)?.1))
    });
    matched.is_some() && !starts_option && !has_parent_component
}

/// A host and a port, either of which may be `*`. Names are compared, never resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressPattern {
    host: Option<String>,
    port: Option<u16>,
}

impl AddressPattern {
    /// Reads `HOST:PORT` or `[IPV6]:PORT`. A lone `*` is any address.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = if text == "*" { ("*", "*") } else { text.rsplit_once(':')? };
        let is_name = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => Some(normalize_host(&address.parse::<IpAddr>().ok()?.to_string())),
            None if host == "*" => None,
            None if !host.is_empty() && host.chars().all(is_name) => Some(normalize_host(host)),
            None => return None,
        };
        Some(Self { host, port: if port == "*" { None } else { Some(port.parse().ok()?) } })
    }

    /// The endpoint that this names, with an empty host and port 0 for `*`.
    pub fn to_endpoint(&self) -> Endpoint {
        Endpoint { host: self.host.clone().unwrap_or_default(), port: self.port.unwrap_or(0) }
    }

    pub(super) fn matches(&self, endpoint: &Endpoint) -> bool {
        self.host.as_ref().is_none_or(|host| *host == normalize_host(&endpoint.host))
            && self.port.is_none_or(|port| port == endpoint.port)
    }
}

impl From<&Endpoint> for AddressPattern {
    fn from(endpoint: &Endpoint) -> Self {
        let host = (!endpoint.host.is_empty()).then(|| normalize_host(&endpoint.host));
        Self { host, port: Some(endpoint.port) }
    }
}

impl fmt::Display for AddressPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let port = self.port.map_or_else(|| "*".to_owned(), |port| port.to_string());
        match self.host.as_deref().unwrap_or("*") {
            host if host.contains(':') => write!(f, "[{host}]:{port}"),
            host => write!(f, "{host}:{port}"),
        }
    }
}

/// Returns the canonical form of `host`, in which grants are compared.
pub(crate) fn normalize_host(host: &str) -> String {
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) if host.eq_ignore_ascii_case("localhost") => "127.0.0.1".to_owned(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn argument_patterns() {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        for (patterns, arguments, allowed) in [
            ("", "", true),
            ("", "x", false),
            ("is-active *", "is-active nginx", true),
            ("is-active *", "stop nginx", false),
            ("is-active *", "is-active", false),
            ("is-active *", "is-active a b", false),
            ("is-active *", "is-active --root=/x", false),
            ("--unit=*", "--unit=a", true),
            ("a*b*c", "aXbYc", true),
            ("a*b*c", "aXc", false),
            ("ab*ba", "aba", false),
            ("/var/log/*", "/var/log/apt/x", true),
            ("/var/log/*", "/var/log/../../etc/x", false),
            ("status **", "status", true),
            ("status **", "status -l a", true),
            ("status **", "", false),
        ] {
            let grant = ProgramGrant::new(None, Some(words(patterns)));
            assert_eq!(
                grant.allows_arguments(&words(arguments)),
                allowed,
                "{patterns} on {arguments}"
            );
        }
    }

    #[test]
    fn address_patterns() {
        for (pattern, host, port, matches) in [
            ("127.0.0.1:5432", "localhost", 5432, true),
            ("127.0.0.1:5432", "127.0.0.1", 5433, false),
            ("127.0.0.1:*", "127.0.0.2", 80, false),
            ("127.0.0.1:80", "", 80, false),
            ("DB.example:80", "db.EXAMPLE", 80, true),
            ("[::1]:80", "0:0::1", 80, true),
            ("*:443", "db.example", 443, true),
            ("*", "db.example", 1, true),
        ] {
            let endpoint = Endpoint { host: host.into(), port };
            assert_eq!(
                AddressPattern::parse(pattern).unwrap().matches(&endpoint),
                matches,
                "{pattern}"
            );
        }
        for invalid in ["db", "db:", ":80", "db:70000", "::1:80", "*.example:80", "http://db:80"] {
            assert_eq!(AddressPattern::parse(invalid), None, "{invalid}");
        }
    }
}
