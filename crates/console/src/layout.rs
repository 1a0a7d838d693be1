//! The layout of every page: the document, the navigation and the heading.
//!
//! `maud` escapes every value that is spliced into markup, so an agent's text stays text. Only this
//! crate's own constants are unescaped.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use wayfare_control::{request, text};

use crate::api_error::ApiError;
use crate::{Console, assets, guard};

/// Each section's address, its name, and its icon as a path in a square of 24.
const SECTIONS: &[(&str, &str, &str)] = &[
    ("/", "Map", "M9 4 3 6v14l6-2 6 2 6-2V4l-6 2zM9 4v14M15 6v14"),
    ("/agents", "Agents", "M8 6h13M8 12h13M8 18h13M3.5 6h.01M3.5 12h.01M3.5 18h.01"),
    ("/launch", "Launch", "M7 4v16l13-8z"),
    ("/approvals", "Approvals", "M4 4h16v16H4zM8 12l3 3 5-6"),
    ("/windows", "Windows", "M3 5h18v14H3zM3 9h18"),
    ("/directory", "Directory", "M5 19V5a2 2 0 0 1 2-2h12v18H7a2 2 0 0 1 0-4h12M9 8h6"),
    ("/policy", "Policy", "M12 3 4 6v6c0 5 4 8 8 9 4-1 8-4 8-9V6z"),
    ("/audit", "Audit", "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2"),
];

/// A handler's HTML result, before the layout is applied.
#[derive(Clone)]
pub struct Page {
    /// The address of the section that it belongs to.
    pub section: &'static str,
    pub title: String,
    /// Markup beside the title, such as a state and buttons.
    pub aside: Markup,
    pub body: Markup,
    /// The scripts and style sheets in `assets/` that it needs besides the console's own.
    pub assets: &'static [&'static str],
}

impl Page {
    pub fn new(section: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { section, title: title.into(), aside: html! {}, body, assets: &[] }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// Renders a handler's [`Page`], or its error if the request accepts HTML. Other responses are
/// unchanged.
pub async fn apply_layout(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let is_html_request = is_html_request(&request);
    let mut response = next.run(request).await;
    let extensions = response.extensions_mut();
    let error = extensions.remove::<ApiError>().filter(|_| is_html_request);
    let Some(page) = extensions.remove::<Page>().or(error.map(build_error_page)) else {
        return response;
    };
    let pending_count =
        console.send_request(request::ListApprovals).await.map_or(0, |all| all.len());
    (response.status(), console.render_page(&page, pending_count)).into_response()
}

pub fn is_html_request(request: &Request) -> bool {
    request.method() == Method::GET
        && guard::get_header_text(request.headers(), "accept").contains("text/html")
}

fn build_error_page(ApiError { status, message }: ApiError) -> Page {
    let title = if status == StatusCode::NOT_FOUND { "Not found" } else { "That can't be shown" };
    Page::new(
        "",
        title,
        html! { p #problem .notice.bad data-pause="0" { (text::escape_multiline(&message)) } },
    )
}

impl Console {
    fn render_page(&self, page: &Page, pending_count: usize) -> Markup {
        let window_set_count = self.screen.list_window_sets().len();
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.side {
                a.brand href="/" {
                    img src="/assets/icon.svg" alt="" width="32" height="32";
                    span { strong { (self.config.name) } small { "Wayfare host of " (self.config.owner) } }
                }
                nav #sections aria-label="Sections" data-live {
                    @for &(address, name, icon) in SECTIONS {
                        a href=(address) aria-current=[(address == page.section).then_some("page")] {
                            svg viewBox="0 0 24 24" aria-hidden="true" { path d=(icon) {} }
                            (name)
                            @if address == "/approvals" && pending_count > 0 { " " span.count { (pending_count) } }
                            @if address == "/windows" && window_set_count > 0 { " " span.count { (window_set_count) } }
                        }
                    }
                }
                form.logout data-call="POST /api/logout" data-then="/" { button.quiet { "Log out" } }
            }
            main #main tabindex="-1" {
                p #contact .notice.warn role="status" hidden {}
                header.heading { h1 { (page.title) } (page.aside) }
                (page.body)
            }
            div #toast role="status" {}
        };
        render_document(&format!("{} · {}", page.title, self.config.name), page.assets, &body)
    }
}

pub fn render_document(title: &str, assets: &[&str], body: &Markup) -> Markup {
    let head = html! {
        link rel="icon" href="/assets/icon.svg";
        @for name in ["console.css", "pages.css", "console.js"].iter().chain(assets) {
            @if name.ends_with(".css") {
                link rel="stylesheet" href={ "/assets/" (name) };
            } @else {
                script type="module" src={ "/assets/" (name) } {}
            }
        }
    };
    render_html_shell(title, &head, body)
}

/// Renders the only page that needs no login. It reveals nothing about the host, and loads no
/// assets.
pub fn render_login_prompt(status: StatusCode, title: &str) -> Response {
    let head = render_inline_style();
    let body = html! {
        main.doorstep {
            h1 { (title) }
            p { "Run this on the host, and open the address that it prints:" }
            pre { "wayfare console" }
            p.faint { "If you are logged in and another site sent you here, " a href="/" { "go on to the console" } "." }
        }
    };
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], render_html_shell(title, &head, &body))
        .into_response()
}

/// Renders the style sheet inline, for a page that cannot load it.
pub fn render_inline_style() -> Markup {
    html! { style { (PreEscaped(assets::STYLE)) } }
}

fn render_html_shell(title: &str, head: &Markup, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Wayfare" }
                (head)
            }
            body { (body) }
        }
    }
}
