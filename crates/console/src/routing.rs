//! `/agents/NAME/...`: the pages that agents serve.
//!
//! An agent's page is sandboxed, so it has an opaque origin and the browser sends no session cookie
//! with its requests. Its links and forms must still work. A browser therefore receives a console
//! page that names the agent's owner and embeds `/visit/TICKET/...` in an iframe. The ticket
//! authorizes only that agent's pages. An API client with a token needs neither the iframe nor a
//! ticket.

mod exchange;
mod tickets;

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, post};
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};
use wayfare_control::text;
use wayfare_host::Name;
use wayfare_host::page::{PageError, PageProvider};

use self::tickets::Ticket;
pub use self::tickets::Tickets;
use crate::api_error::{ApiError, Result};
use crate::layout::{self, Page};
use crate::{Console, Routes, guard};

pub fn build_authenticated_routes() -> Routes {
    let routes = Routes::new().route("/api/visits/{name}", post(issue_ticket));
    add_subtree_routes(routes, "/agents/{name}", any(handle_named_request))
}

pub fn build_public_routes() -> Routes {
    add_subtree_routes(Routes::new(), "/visit/{secret}", any(handle_ticket_request))
}

fn add_subtree_routes(
    routes: Routes,
    prefix: &str,
    handler: axum::routing::MethodRouter<Arc<Console>>,
) -> Routes {
    let tails = ["", "/", "/{*rest}"].into_iter();
    tails.fold(routes, |routes, tail| routes.route(&format!("{prefix}{tail}"), handler.clone()))
}

/// Returns the second path segment of `uri`, and the remaining path with its query.
fn split_uri(uri: &Uri) -> (&str, String) {
    let mut segments = uri.path().splitn(4, '/').skip(2);
    let (key, path) = (segments.next().unwrap_or_default(), segments.next().unwrap_or_default());
    (key, uri.query().map_or(path.to_owned(), |query| format!("{path}?{query}")))
}

fn parse_name(word: &str) -> Result<Name> {
    word.parse().map_err(ApiError::not_found)
}

async fn handle_named_request(
    State(console): State<Arc<Console>>,
    request: Request,
) -> Result<Response> {
    let (name, subpath) = split_uri(request.uri());
    let name = parse_name(name)?;
    let is_browser_request = layout::is_html_request(&request);
    if is_browser_request && !request.headers().contains_key(header::AUTHORIZATION) {
        return Ok(match console.pages.find_provider(&name).await {
            Ok(author) => render_frame_page(&name, &author, &subpath).into_response(),
            Err(error) => {
                let (status, title) = describe_page_error(&name, &error);
                let body = html! { p.notice data-pause="0" { (text::escape_multiline(&error.to_string())) } };
                (status, Page::new("", title, body)).into_response()
            }
        });
    }
    let base = format!("/agents/{name}/");
    Ok(exchange::forward_request(&console, &name, None, &base, &subpath, request).await)
}

fn render_frame_page(
    name: &Name,
    PageProvider { agent, owner }: &PageProvider,
    subpath: &str,
) -> Page {
    let body = html! {
        // `data-pause` disables the refresh, which would resolve the name every second.
        section.guest data-pause="0" aria-label={ "A page of the agent " (agent) } {
            header.whose {
                p { "Agent " strong { (agent) } ", owned by " strong { (owner) } }
                small { "Made by the agent. Nothing here grants or approves." }
            }
            p #refusal .notice.bad role="alert" hidden {}
            iframe #visit title={ "The page of " (name) } sandbox=(exchange::SANDBOX)
                data-name=(name) data-agent=(agent) data-rest=(subpath) {}
        }
        noscript { p.notice { "An agent's pages need JavaScript." } }
    };
    Page { assets: &["windows.css", "visit.js"], ..Page::new("", name.as_str(), body) }
}

/// Returns the HTTP status and the heading for `error`.
fn describe_page_error(name: &Name, error: &PageError) -> (StatusCode, String) {
    let (status, state) = match error {
        PageError::Unknown(_) => (StatusCode::NOT_FOUND, "is not known"),
        PageError::Replaced => (StatusCode::GONE, "is another agent now"),
        PageError::ShutDown(_) | PageError::Sleeping => {
            (StatusCode::SERVICE_UNAVAILABLE, "is asleep")
        }
        PageError::NoPages => (StatusCode::NOT_FOUND, "has no pages"),
        PageError::Denied => (StatusCode::FORBIDDEN, "has no pages for you"),
        PageError::TimedOut => (StatusCode::GATEWAY_TIMEOUT, "does not answer"),
        PageError::Unreachable(_) => (StatusCode::BAD_GATEWAY, "can't be reached"),
        PageError::Failed(_) => (StatusCode::BAD_GATEWAY, "failed to make the page"),
        PageError::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "has to wait"),
    };
    (status, format!("{name} {state}"))
}

#[derive(Deserialize)]
struct TicketRequest {
    /// The agent that the frame is labelled with.
    agent: String,
}

/// Issues a ticket. A ticket authorizes POST requests, so this call requires the session key.
async fn issue_ticket(
    State(console): State<Arc<Console>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    Json(TicketRequest { agent }): Json<TicketRequest>,
) -> Result<Json<Value>> {
    let session =
        console.iter_session_cookies(&headers).find(|cookie| console.is_logged_in(cookie));
    let session = session.ok_or_else(|| {
        ApiError::new(StatusCode::BAD_REQUEST, "only a browser needs a ticket: use /agents/NAME/")
    })?;
    let ticket = Ticket { session: session.into(), name: parse_name(&name)?, agent };
    Ok(Json(json!({"address": format!("/visit/{}/", console.tickets.issue(ticket))})))
}

async fn handle_ticket_request(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (secret, subpath) = split_uri(request.uri());
    let ticket = console.tickets.find(secret).filter(|it| console.is_logged_in(&it.session));
    let Some(Ticket { name, agent, .. }) = ticket else {
        let remedy = "Load the console's page again.";
        return exchange::render_error_page(StatusCode::UNAUTHORIZED, "This visit is over", remedy);
    };
    let base = format!("/visit/{secret}/");
    let mut response = if guard::get_header_text(request.headers(), "sec-fetch-dest") == "document"
    {
        // Outside its iframe, the page could impersonate the console.
        Redirect::to(&format!("/agents/{name}/{subpath}")).into_response()
    } else if request.method() == Method::OPTIONS {
        StatusCode::NO_CONTENT.into_response()
    } else {
        exchange::forward_request(&console, &name, Some(&agent), &base, &subpath, request).await
    };
    // The page has an opaque origin, so even requests for its own images and endpoints are
    // cross-origin.
    for (name, value) in [
        ("access-control-allow-origin", "*"),
        ("access-control-allow-methods", "*"),
        ("access-control-allow-headers", "content-type"),
        ("cross-origin-resource-policy", "cross-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Console {
    fn is_logged_in(&self, cookie: &str) -> bool {
        self.keyring.check_session(cookie, "").is_some()
    }
}
