//! URLs in settings. Messages about a URL never include its password.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Host;

/// An invalid URL in a setting.
#[derive(Debug, thiserror::Error)]
#[error("that URL is wrong ({defect}): write one such as {example}")]
pub struct UrlError {
    #[source]
    defect: UrlDefect,
    example: &'static str,
}

#[derive(Debug, thiserror::Error)]
enum UrlDefect {
    #[error("it must start with {0}://")]
    Scheme(String),
    #[error("it names no server")]
    NoHost,
    #[error(transparent)]
    Syntax(url::ParseError),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Url(url::Url);

impl Url {
    /// Parses a URL that has a host and one of `schemes`. The error message includes `example`.
    pub fn parse(text: &str, schemes: &[&str], example: &'static str) -> Result<Self, UrlError> {
        let wrong_scheme = || UrlDefect::Scheme(schemes.join(":// or "));
        let defect = match url::Url::parse(text.trim()) {
            Ok(url) if !schemes.contains(&url.scheme()) => wrong_scheme(),
            Ok(url) if url.host().is_none() => UrlDefect::NoHost,
            Ok(url) => return Ok(Self(url)),
            Err(url::ParseError::RelativeUrlWithoutBase) => wrong_scheme(),
            Err(error) => UrlDefect::Syntax(error),
        };
        Err(UrlError { defect, example })
    }

    pub fn scheme(&self) -> &str {
        self.0.scheme()
    }

    /// A name or an IP address, without brackets.
    pub fn host(&self) -> String {
        match self.0.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => self.0.host_str().unwrap_or_default().to_owned(),
        }
    }

    /// HOST:PORT, for a scheme of the web.
    pub fn format_authority(&self) -> String {
        let (host, port) = (self.0.host_str(), self.0.port_or_known_default());
        format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default())
    }

    /// The user, and the password if there is one.
    pub fn decode_login(&self) -> Option<(String, Option<String>)> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = Some(self.0.username()).filter(|user| !user.is_empty())?;
        Some((decode(user), self.0.password().map(decode)))
    }

    pub fn as_str_with_login(&self) -> &str {
        self.0.as_str()
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let url = &self.0;
        write!(f, "{}://{}", url.scheme(), &url[url::Position::BeforeHost..])
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Declares a setting that is a URL with one of some schemes.
macro_rules! url_setting {
    ($(#[$doc:meta])* $name:ident, $schemes:expr, $example:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name($crate::url::Url);

        impl std::str::FromStr for $name {
            type Err = $crate::UrlError;

            fn from_str(text: &str) -> Result<Self, $crate::UrlError> {
                $crate::url::Url::parse(text, &$schemes, $example).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::UrlError;

            fn try_from(text: String) -> Result<Self, $crate::UrlError> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(url: $name) -> Self {
                url.0.as_str_with_login().to_owned()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, f)
            }
        }
    };
}

pub(crate) use url_setting;
