//! TCP connections and listeners.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use rustix::io::Errno;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use wayfare_engine::os::{Direction, Endpoint, OsReply};

use crate::channel::{Channel, Descriptor};
use crate::error::{AccessError, Result};
use crate::permissions::normalize_host;
use crate::{Permission, Principal};

const BACKLOG: i32 = 1024;

/// Checks `permission` and returns the endpoint to use. For a visitor, its host is normalized as in
/// the check.
pub(crate) fn authorize_endpoint(
    endpoint: &Endpoint,
    permission: &Permission,
    principal: Principal,
) -> Result<Endpoint> {
    principal.require_permission(permission)?;
    Ok(match principal {
        Principal::Own => endpoint.clone(),
        Principal::Visitor(_) => {
            Endpoint { host: normalize_host(&endpoint.host), port: endpoint.port }
        }
    })
}

pub(crate) async fn build_connect_request(to: Endpoint, from: Option<Endpoint>) -> Result<Channel> {
    let sources = match from {
        Some(from) => Some(resolve_endpoint(from).await?),
        None => None,
    };
    let mut result = Err(Errno::ADDRNOTAVAIL.into());
    for address in resolve_endpoint(to).await? {
        let same_family = |source: &&SocketAddr| source.is_ipv4() == address.is_ipv4();
        let source = match sources.as_ref().map(|sources| sources.iter().find(same_family)) {
            Some(None) => continue,
            source => source.flatten(),
        };
        match connect_address(address, source).await {
            Ok(channel) => return Ok(channel),
            // `ECONNREFUSED` is more informative than a routing error for another address of the
            // same peer.
            Err(_)
                if result
                    .as_ref()
                    .is_err_and(|e: &AccessError| e.has_posix_name("ECONNREFUSED")) => {}
            failure => result = failure,
        }
    }
    result
}

async fn connect_address(address: SocketAddr, source: Option<&SocketAddr>) -> Result<Channel> {
    let socket = new_socket(address)?;
    if let Some(&source) = source {
        socket.bind(&source.into())?;
    }
    match socket.connect(&address.into()) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::INPROGRESS) => {}
        result => result?,
    }
    let descriptor = Descriptor::new(socket);
    descriptor.wait_until_ready(Direction::Write).await?;
    let socket = SockRef::from(&descriptor.file);
    socket.take_error()?.map_or(Ok(()), Err)?;
    socket.set_nonblocking(false)?;
    Ok(Channel::Descriptor(descriptor.into()))
}

/// Listens on every address of `on` that this machine has, all on one port.
pub(crate) async fn start_listener(on: Endpoint) -> Result<Vec<Descriptor>> {
    let mut port = on.port;
    let mut sockets = Vec::new();
    let mut failure = Errno::ADDRNOTAVAIL.into();
    for mut address in resolve_endpoint(on).await? {
        address.set_port(port);
        match listen_on_address(address) {
            Ok(socket) => {
                port = to_endpoint(socket.local_addr()?).port;
                sockets.push(Descriptor::new(socket));
            }
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && sockets.is_empty() => {
                return Err(error.into());
            }
            Err(error) => failure = error.into(),
        }
    }
    if sockets.is_empty() { Err(failure) } else { Ok(sockets) }
}

fn listen_on_address(address: SocketAddr) -> io::Result<Socket> {
    let socket = new_socket(address)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

pub(crate) fn try_accept(listener: &[Descriptor]) -> Result<Option<(Channel, Endpoint)>> {
    use io::ErrorKind::{ConnectionAborted, WouldBlock};
    for socket in listener {
        match SockRef::from(&socket.file).accept() {
            Ok((client, peer)) => return Ok(Some((Channel::new(client), to_endpoint(peer)))),
            Err(error) if matches!(error.kind(), WouldBlock | ConnectionAborted) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}

pub(crate) fn get_socket_addresses(sockets: &[Descriptor]) -> Result<OsReply> {
    let sockets = || sockets.iter().map(|socket| SockRef::from(&socket.file));
    let local =
        sockets().map(|socket| socket.local_addr().map(to_endpoint)).collect::<io::Result<_>>()?;
    Ok(OsReply::Addresses {
        local,
        peer: sockets().find_map(|s| s.peer_addr().ok()).map(to_endpoint),
    })
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

async fn resolve_endpoint(endpoint: Endpoint) -> Result<Vec<SocketAddr>> {
    let Endpoint { host, port } = endpoint;
    if host.is_empty() {
        return Ok(vec![
            (Ipv4Addr::UNSPECIFIED, port).into(),
            (Ipv6Addr::UNSPECIFIED, port).into(),
        ]);
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![(address, port).into()]);
    }
    match blocking::unblock(move || (host, port).to_socket_addrs()).await {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) => {
            let text = error.to_string();
            let reason = text.rsplit(": ").next().unwrap_or_default();
            Err(AccessError::from_posix_name("EHOSTUNREACH", reason.to_lowercase()))
        }
    }
}

fn to_endpoint(address: SockAddr) -> Endpoint {
    let endpoint =
        |address: SocketAddr| Endpoint { host: address.ip().to_string(), port: address.port() };
    address.as_socket().map(endpoint).unwrap_or_default()
}
