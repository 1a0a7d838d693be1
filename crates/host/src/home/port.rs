//! A host's listening ports and advertised address.
//!
//! With port 0 in `host.toml` the host chooses a port and saves it, so that invitations and other
//! members' records stay valid across restarts. If that port is in use it chooses another, and the
//! protocol announces it.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::ops::Range;

use super::{CONFIG_FILE, Config, Home, HomeError, Listen};

const MAX_BIND_ATTEMPTS: usize = 100;

/// Describes one of the host's listening ports.
pub(super) struct PortSpec {
    /// Its setting in `host.toml`.
    pub key: &'static str,
    /// The file in which the port number is saved.
    pub file: &'static str,
    /// The candidate ports. They exclude the kernel's ephemeral range, where an outgoing connection
    /// could take the port while the host is down.
    pub range: Range<u16>,
}

pub(super) const LINKS: PortSpec = PortSpec { key: "listen", file: "port", range: 10_000..32_000 };

impl Home {
    /// Opens the host's port, unless it only dials out.
    pub(crate) fn bind_link_listener(
        &self,
        config: &Config,
    ) -> Result<Option<TcpListener>, HomeError> {
        self.open_port(&LINKS, config.listen)
    }

    pub(super) fn open_port(
        &self,
        port: &PortSpec,
        listen: Listen,
    ) -> Result<Option<TcpListener>, HomeError> {
        let Listen::On(address) = listen else { return Ok(None) };
        let wrap_bind_error = |cause| HomeError::Listen {
            address: listen,
            cause,
            key: port.key,
            config: self.get_path(CONFIG_FILE),
        };
        if address.port() != 0 {
            return TcpListener::bind(address).map(Some).map_err(wrap_bind_error);
        }
        let saved_port = self.read_saved_port(port);
        let (listener, number) =
            bind_free_port(address, saved_port, &port.range).map_err(wrap_bind_error)?;
        if saved_port != Some(number) {
            self.write_file(port.file, number.to_string().as_bytes())?;
        }
        Ok(Some(listener))
    }

    /// Returns the address that other members should dial.
    pub(crate) fn get_advertised_address(
        &self,
        config: &Config,
    ) -> Result<Option<String>, HomeError> {
        let Listen::On(mut address) = config.listen else { return Ok(None) };
        if let Some(advertised) = &config.advertise {
            return Ok(Some(advertised.0.clone()));
        }
        // On another machine, loopback would lead to some other host or to none.
        if let Some(url) = config.websocket.url.as_ref().filter(|_| address.ip().is_loopback()) {
            return Ok(Some(url.to_string()));
        }
        if address.port() == 0 {
            if self.read_saved_port(&LINKS).is_none() {
                self.bind_link_listener(config)?;
            }
            address.set_port(self.read_saved_port(&LINKS).unwrap_or_default());
        }
        Ok(Some(if address.ip().is_unspecified() {
            format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), address.port())
        } else {
            address.to_string()
        }))
    }

    fn read_saved_port(&self, port: &PortSpec) -> Option<u16> {
        fs::read_to_string(self.get_path(port.file)).ok()?.trim().parse().ok()
    }
}

fn bind_free_port(
    address: SocketAddr,
    preferred: Option<u16>,
    range: &Range<u16>,
) -> io::Result<(TcpListener, u16)> {
    let random_port = || {
        let [low, high, ..] = crate::util::generate_random_bytes();
        range.start + u16::from_le_bytes([low, high]) % (range.end - range.start)
    };
    for port in
        preferred.into_iter().chain(std::iter::repeat_with(random_port)).take(MAX_BIND_ATTEMPTS)
    {
        match TcpListener::bind((address.ip(), port)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            bound => return bound.map(|listener| (listener, port)),
        }
    }
    Err(ErrorKind::AddrInUse.into())
}
