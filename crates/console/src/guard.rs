//! Authentication, and the security headers of responses.
//!
//! A program presents an API token. A browser has two secrets. Its *cookie* permits viewing pages.
//! To change anything it must also send its *key* as a header, which no other site can do. The key
//! is delivered once, at login, and kept in the browser's storage for this port. No page contains
//! it, because a browser also sends the cookie to any other server on the same machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::api_error::{ApiError, Result};
use crate::{Console, TokenScope, layout};

const KEY_HEADER: &str = "wayfare-key";

/// Default headers. A response that sets one of them keeps its own value.
const SECURITY_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

/// Rejects an unknown `Host` header, which prevents DNS rebinding, and adds the security headers.
pub async fn require_known_host_header(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = if console.is_known_host(get_header_text(request.headers(), "host")) {
        next.run(request).await
    } else {
        let advice = "the console does not answer to this name: use its IP address or localhost, \
                      or set `console_url` in host.toml";
        ApiError::new(StatusCode::FORBIDDEN, advice).into_response()
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub async fn require_login(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let Err(error) = console.authorize_request(&request) else {
        return next.run(request).await;
    };
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    if layout::is_html_request(&request) {
        (challenge, layout::render_login_prompt(error.status, "Log in to the console"))
            .into_response()
    } else {
        (challenge, error).into_response()
    }
}

impl Console {
    fn is_known_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        // Any port is accepted, since a tunnel may have changed it.
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.config.console_url.as_ref().is_some_and(|url| url.has_host_name(name))
    }

    fn authorize_request(&self, request: &Request) -> Result<()> {
        let (headers, is_read_only) = (request.headers(), request.method().is_safe());
        let unauthorized = |advice: &str| ApiError::new(StatusCode::UNAUTHORIZED, advice);
        let forbidden = |advice: &str| Err(ApiError::new(StatusCode::FORBIDDEN, advice));
        if let Some((scheme, secret)) = get_header_text(headers, "authorization").split_once(' ')
            && scheme.eq_ignore_ascii_case("bearer")
        {
            let token = self.keyring.find_token(secret.trim()).ok_or_else(|| {
                unauthorized("this host has no such token: `wayfare console token NAME` makes one")
            })?;
            return match token.scope {
                TokenScope::Metrics if !is_read_only || request.uri().path() != "/metrics" => {
                    forbidden("this token can only read /metrics: make one without --metrics-only")
                }
                TokenScope::ReadOnly if !is_read_only => {
                    forbidden("this token can only read: make one without --read-only")
                }
                _ => Ok(()),
            };
        }
        let key = get_header_text(headers, KEY_HEADER);
        let session =
            self.iter_session_cookies(headers).find_map(|it| self.keyring.check_session(it, key));
        let has_key = session.ok_or_else(|| {
            unauthorized(
                "log in with the address that `wayfare console` prints, or send an API token",
            )
        })?;
        // Cookies treat another port as the same site, but `Sec-Fetch-Site` distinguishes it.
        if !matches!(get_header_text(headers, "sec-fetch-site"), "" | "none" | "same-origin") {
            forbidden("another site sent this request: open the console yourself")
        } else if is_read_only || has_key {
            Ok(())
        } else {
            forbidden("this browser may only look: log in again with `wayfare console`")
        }
    }

    /// Returns the values of this console's cookie in `headers`. Another server on the machine can
    /// add forged ones.
    pub(crate) fn iter_session_cookies<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> impl Iterator<Item = &'a str> {
        let lines = headers.get_all(header::COOKIE).into_iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        pairs.filter_map(|pair| {
            str::from_utf8(pair).ok()?.trim().strip_prefix(&self.cookie_name)?.strip_prefix('=')
        })
    }
}

pub fn get_header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
