//! Forwards one HTTP request to an agent and converts its response.
//!
//! The agent receives only the `Content-Type` header, and can set only `Content-Type` and a
//! `Location` within its own pages. It can therefore neither read credentials nor set a cookie.

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use data_encoding::BASE64;
use maud::{DOCTYPE, html};
use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use wayfare_control::text;
use wayfare_host::Name;
use wayfare_host::page::PageError;

use crate::api_error::ApiError;
use crate::{Console, guard, layout};

pub const SANDBOX: &str = "allow-scripts allow-forms";
/// The content security policy: only inline resources and those that the agent serves.
const CONTENT_SOURCES: &str = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; \
                       form-action 'self'; base-uri 'self'; frame-ancestors 'self'";
const MAX_BODY_BYTES: usize = 1 << 20;
const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

/// What `agent_page` returns, as JSON.
#[derive(Deserialize)]
struct Answer {
    status: u16,
    #[serde(rename = "type")]
    kind: String,
    location: Option<String>,
    #[serde(default)]
    text: String,
    /// A binary body in base64, instead of `text`.
    bytes: Option<String>,
}

/// Why an agent's answer cannot be converted to an HTTP response.
#[derive(Debug, thiserror::Error)]
enum AnswerError {
    #[error("its answer is no page: {0}")]
    Json(#[from] serde_json::Error),
    #[error("{0} is no status for a page: use 200 to 599")]
    Status(u16),
    #[error(transparent)]
    Base64(#[from] data_encoding::DecodeError),
    #[error("{value:?} is no {name}")]
    Header { name: header::HeaderName, value: String, source: header::InvalidHeaderValue },
    #[error("it may redirect only to its own pages, and not to {0}")]
    ForeignRedirect(String),
}

/// Requests the page at `subpath` under `base`. If `agent` is set, only that agent may respond.
pub async fn forward_request(
    console: &Console,
    name: &Name,
    agent: Option<&str>,
    base: &str,
    subpath: &str,
    request: Request,
) -> Response {
    let accepts_html = guard::get_header_text(request.headers(), "accept").contains("text/html");
    let build_error_response = |status, title: &str, reason: &str| match accepts_html {
        true => render_error_page(status, title, reason),
        false => ApiError::new(status, format!("{title}: {reason}")).into_response(),
    };
    let encoded_request = match encode_request(console, base, subpath, request).await {
        Ok(encoded_request) => encoded_request,
        Err(ApiError { status, message }) => {
            return build_error_response(status, "That can't be sent", &message);
        }
    };
    let answer = console.pages.fetch_page(name, agent, encoded_request).await;
    match answer.and_then(|answer| {
        build_response(base, &answer).map_err(|error| PageError::Failed(error.to_string()))
    }) {
        Ok(response) => add_sandbox_headers(response),
        Err(error) => {
            let (status, title) = super::describe_page_error(name, &error);
            build_error_response(status, &title, &error.to_string())
        }
    }
}

async fn encode_request(
    console: &Console,
    base: &str,
    subpath: &str,
    request: Request,
) -> Result<String, ApiError> {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| {
        let limit = format!("an agent takes a body of at most {} MiB", MAX_BODY_BYTES >> 20);
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, limit)
    })?;
    let body = str::from_utf8(&body).map_err(|_| {
        ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "an agent takes only text, in UTF-8")
    })?;
    let kind = guard::get_header_text(&head.headers, "content-type");
    let is_form = kind.to_ascii_lowercase().starts_with(FORM_CONTENT_TYPE);
    let (path, query) = subpath.split_once('?').unwrap_or((subpath, ""));
    let description = json!({
        "method": head.method.as_str(),
        "path": format!("/{}", percent_decode_str(path).decode_utf8_lossy()),
        "query": parse_form_fields(query),
        "form": parse_form_fields(if is_form { body } else { "" }),
        "type": kind,
        "body": body,
        "base": base,
        "host": console.config.name,
    });
    Ok(description.to_string())
}

/// Returns alternating names and values, since a name may repeat.
fn parse_form_fields(encoded: &str) -> Vec<String> {
    let pairs = form_urlencoded::parse(encoded.as_bytes());
    pairs.flat_map(|(name, value)| [name.into_owned(), value.into_owned()]).collect()
}

fn build_response(base: &str, answer: &str) -> Result<Response, AnswerError> {
    let Answer { status, mut kind, location, text, bytes } = serde_json::from_str(answer)?;
    let code = StatusCode::from_u16(status).ok().filter(|_| (200..600).contains(&status));
    let code = code.ok_or(AnswerError::Status(status))?;
    let body = match bytes {
        Some(bytes) => BASE64.decode(bytes.as_bytes())?,
        None => {
            kind = format!("{}; charset=utf-8", kind.split(';').next().unwrap_or_default());
            text.into_bytes()
        }
    };
    let mut response = (code, body).into_response();
    let location = location.map(|location| resolve_redirect(base, &location)).transpose()?;
    for (name, value) in [(header::CONTENT_TYPE, Some(kind)), (header::LOCATION, location)] {
        let Some(value) = value else { continue };
        let value = HeaderValue::try_from(&value).map_err(|source| AnswerError::Header {
            name: name.clone(),
            value,
            source,
        })?;
        response.headers_mut().insert(name, value);
    }
    Ok(response)
}

/// Resolves `location` against `base`. Fails if it is outside the agent's own pages.
fn resolve_redirect(base: &str, location: &str) -> Result<String, AnswerError> {
    let relative_location = location.strip_prefix(base).unwrap_or(location);
    let path = percent_decode_str(relative_location.split(['?', '#']).next().unwrap_or_default());
    let path = path.decode_utf8_lossy();
    if path.contains("//") || path.split(['/', '\\']).any(|segment| segment.trim() == "..") {
        return Err(AnswerError::ForeignRedirect(location.to_owned()));
    }
    Ok(format!(
        "{base}{}",
        utf8_percent_encode(relative_location.trim_start_matches('/'), CONTROLS)
    ))
}

/// Renders an error page instead of an agent's page. It is served without authentication, so it
/// reveals nothing about the host.
pub fn render_error_page(status: StatusCode, title: &str, reason: &str) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { title { (title) } (layout::render_inline_style()) }
            body { main.doorstep { h1 { (title) } p { (text::escape_multiline(reason)) } } }
        }
    };
    add_sandbox_headers((status, page).into_response())
}

fn add_sandbox_headers(response: Response) -> Response {
    let policy = format!("sandbox {SANDBOX}; {CONTENT_SOURCES}");
    // Browsers reject a sandboxed page that sets an opener policy.
    let opener = ("cross-origin-opener-policy", "unsafe-none");
    ([(header::CONTENT_SECURITY_POLICY, policy)], [opener], response).into_response()
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::Answer>("page")
            .assert_compatible_with("samples/0.1.0/routing-exchange.schema");
    }
}
