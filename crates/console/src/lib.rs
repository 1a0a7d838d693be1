//! The web console: pages, a JSON API and metrics.
//!
//! The console runs in the host's process, on its own thread, as a client of the control socket. So
//! it can do nothing that the command line cannot, except display agents' windows and pages, and no
//! page blocks a link.
//!
//! Pages are read-only. A handler returns a [`Page`](layout::Page), and `layout` adds the
//! navigation. Every change is a call of the JSON API, which `assets/console.js` makes for a form.
//! Every request passes through `guard`.

mod api;
mod api_error;
mod assets;
mod guard;
mod input;
mod keyring;
mod layout;
mod login;
mod lookup;
mod metrics;
mod pages;
mod routing;
mod server;
mod windows;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use wayfare_control::{Client, Request};
use wayfare_host::page::PageClient;
use wayfare_host::screen::Screen;
use wayfare_host::{Config, Home};

pub use keyring::{Keyring, KeyringError, Token, TokenScope};
pub use server::{StartError, start_console};

use crate::api_error::{ApiError, Result};

/// The longest body of a request, in bytes.
const MAX_BODY_BYTES: usize = 16 << 20;

/// The state of every handler, as `State<Arc<Console>>`.
struct Console {
    home: Home,
    config: Config,
    keyring: Keyring,
    /// A browser keeps one set of cookies for all of a machine's ports, so each host has its own name.
    cookie_name: String,
    screen: Screen,
    pages: PageClient,
    tickets: routing::Tickets,
}

type Routes = Router<Arc<Console>>;

impl Console {
    /// Opens a control connection to the host. Dropping it cancels its pending command.
    async fn connect(&self) -> Result<Client> {
        Client::connect(&self.home, &[]).await?.ok_or_else(ApiError::host_stopping)
    }

    /// Sends `request` to the host, and returns the response.
    async fn send_request<R: Request>(&self, request: R) -> Result<R::Response> {
        Ok(self.connect().await?.send_request(request).await?)
    }

    fn into_router(self) -> Router {
        let console = Arc::new(self);
        let guarded = Routes::new()
            .merge(assets::build_routes())
            .merge(pages::build_routes())
            .merge(api::build_routes())
            .merge(metrics::build_routes())
            .merge(login::build_guarded_routes())
            .merge(routing::build_authenticated_routes())
            .merge(windows::build_routes())
            .fallback(async || ApiError::not_found("there is nothing at this address"))
            .method_not_allowed_fallback(async || {
                ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes other methods")
            })
            .layer(from_fn_with_state(console.clone(), layout::apply_layout))
            .layer(from_fn_with_state(console.clone(), guard::require_login));
        // Each of these checks a secret of its own.
        let unguarded = login::build_routes().merge(routing::build_public_routes());
        unguarded
            .merge(guarded)
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(from_fn_with_state(console.clone(), guard::require_known_host_header))
            .with_state(console)
    }
}
