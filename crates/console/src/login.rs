//! Logging a browser in and out.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use maud::html;
use serde::Deserialize;
use serde_json::json;

use crate::api_error::Result;
use crate::keyring::Session;
use crate::{Console, Keyring, Routes, layout};

pub fn build_routes() -> Routes {
    Routes::new().route("/login", get(handle_login))
}

pub fn build_guarded_routes() -> Routes {
    Routes::new().route("/api/logout", post(handle_logout))
}

#[derive(Deserialize)]
struct Login {
    #[serde(default)]
    code: String,
}

async fn handle_login(
    State(console): State<Arc<Console>>,
    Query(login): Query<Login>,
) -> Result<Response> {
    let Some(Session { cookie, key }) = console.keyring.begin_session(&login.code)? else {
        return Ok(layout::render_login_prompt(
            StatusCode::UNAUTHORIZED,
            "This login is used up or too old",
        ));
    };
    let handover = html! {
        main.doorstep data-key=(key) {
            h1 { "Logging in" }
            noscript { p { "Without JavaScript you can " a href="/" { "look" } ", but change nothing." } }
        }
    };
    let page = layout::render_document("Logging in", &[], &handover);
    Ok((console.build_cookie_header(&cookie, Keyring::SESSION_LIFETIME), page).into_response())
}

async fn handle_logout(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
) -> Result<Response> {
    console
        .iter_session_cookies(&headers)
        .try_for_each(|cookie| console.keyring.end_session(cookie))?;
    Ok((console.build_cookie_header("", Duration::ZERO), Json(json!({}))).into_response())
}

impl Console {
    fn build_cookie_header(
        &self,
        value: &str,
        lifetime: Duration,
    ) -> [(header::HeaderName, String); 1] {
        let (name, seconds) = (&self.cookie_name, lifetime.as_secs());
        let is_secure = self.config.console_url.as_ref().is_some_and(|url| url.is_secure());
        let secure = if is_secure { "; Secure" } else { "" };
        let attributes = format!("Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
        [(header::SET_COOKIE, format!("{name}={value}; {attributes}"))]
    }
}
