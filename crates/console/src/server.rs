//! The HTTP listener, with resource limits for unauthenticated clients.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use wayfare_host::{Home, HomeError, Service};

use crate::{Console, Keyring, KeyringError};

/// Further clients wait, so that they cannot exhaust the file descriptors that agents and links
/// need.
const MAX_CONNECTIONS: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// An error that prevents the console from starting.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The home's configuration or the console's listener is unavailable.
    #[error(transparent)]
    Home(#[from] HomeError),
    /// The keyring cannot be read or written.
    #[error(transparent)]
    Keyring(#[from] KeyringError),
    /// An operating system call failed.
    #[error("can't start the console: {0}")]
    System(#[from] io::Error),
}

/// Serves the console for `home` and its running `service` until the process exits. Returns the
/// console's URL, or `None` if it is disabled.
pub fn start_console(home: &Home, service: &Service) -> Result<Option<String>, StartError> {
    let (config, keyring) = (home.load_config()?, Keyring::open(home)?);
    let Some(listener) = home.listen_for_console(&config)? else {
        keyring.set_address(None)?;
        return Ok(None);
    };
    let address = match &config.console_url {
        Some(url) => url.to_string(),
        None => format!("http://{}", resolve_client_address(listener.local_addr()?)),
    };
    keyring.set_address(Some(&address))?;
    let cookie_name = format!("wayfare-{}", keyring.get_or_create_id()?);
    let (screen, pages, tickets) =
        (service.screen(), service.create_page_client(), Default::default());
    let router =
        Console { home: home.clone(), config, keyring, cookie_name, screen, pages, tickets }
            .into_router();

    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("console".into()).spawn(move || {
        if let Err(error) = runtime.block_on(serve_connections(listener, router)) {
            tracing::error!("the console has stopped: {error}");
        }
    })?;
    Ok(Some(address))
}

fn resolve_client_address(bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => bound,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
    }
}

async fn serve_connections(listener: std::net::TcpListener, router: Router) -> io::Result<()> {
    let (listener, permits) =
        (TcpListener::from_std(listener)?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        socket.set_nodelay(true).ok();
        let service = TowerToHyperService::new(router.clone());
        let connection = http.serve_connection(TokioIo::new(socket), service);
        tokio::spawn(async move {
            connection.await.ok();
            drop(permit);
        });
    }
    Ok(())
}
