//! The `[cluster]` table of `host.toml`.

use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::{fs, io};

use async_nats::ConnectOptions;
use serde::{Deserialize, Serialize};

use crate::add_context;
use crate::url::url_setting;

url_setting!(
    /// A NATS server, with a user and a password or with a token if it wants them.
    Server, ["nats", "tls"], "nats://nats1.example.org:4222"
);

/// The settings for connecting to NATS.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The servers to connect to.
    pub servers: Vec<Server>,
    /// A `.creds` file, or one with the seed of an NKey.
    pub credentials: Option<PathBuf>,
    /// A PEM file with the authority to trust in place of the system's.
    pub certificate: Option<PathBuf>,
    /// The client certificate and key.
    pub identity: Option<Identity>,
    /// The replica count of new streams. The default is three if the server is in a cluster.
    pub replicas: Option<NonZeroU8>,
}

/// PEM files, for servers that verify their clients.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    certificate: PathBuf,
    key: PathBuf,
}

impl Settings {
    pub(super) fn build_connect_options(&self, home: &Path) -> io::Result<ConnectOptions> {
        if self.servers.is_empty() {
            return Err(io::Error::other("`servers` under [cluster] in host.toml is empty"));
        }
        let mut options = match self.servers.iter().find_map(|server| server.0.decode_login()) {
            Some((user, Some(password))) => ConnectOptions::with_user_and_password(user, password),
            Some((token, None)) => ConnectOptions::with_token(token),
            None => ConnectOptions::new(),
        };
        if let Some(file) = &self.credentials {
            let text = read_text_file(&home.join(file))?.replace('\r', "");
            let context = format!("{} holds no NATS credentials", file.display());
            options = match text.trim_start_matches('\u{feff}').trim() {
                seed if seed.starts_with("SU") => options.nkey(seed.to_owned()),
                text => options.credentials(&format!("{text}\n")).map_err(add_context(context))?,
            };
        }
        let check_readable = |file| read_text_file(&home.join(file)).map(|_| home.join(file));
        if let Some(file) = &self.certificate {
            options = options.add_root_certificates(check_readable(file)?);
        }
        if let Some(Identity { certificate, key }) = &self.identity {
            options =
                options.add_client_certificate(check_readable(certificate)?, check_readable(key)?);
        }
        // If TLS is configured, a server must not be able to downgrade the connection.
        let requires_tls = self.certificate.is_some()
            || self.identity.is_some()
            || self.servers.iter().any(|server| server.0.scheme() == "tls");
        Ok(options.require_tls(requires_tls))
    }
}

fn read_text_file(path: &Path) -> io::Result<String> {
    fs::read_to_string(path).map_err(add_context(format!("can't read {}", path.display())))
}
