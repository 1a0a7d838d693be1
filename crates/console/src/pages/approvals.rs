//! The page of pending approval requests.

use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use wayfare_control::{Approval, request, text};

use super::components::{
    format_count, render_agent_link, render_refuse_button, render_relative_time,
};
use crate::Console;
use crate::api_error::Result;
use crate::layout::Page;

/// The oldest requests are displayed, so that new ones do not shift the buttons.
const MAX_DISPLAYED_REQUESTS: usize = 50;

pub async fn render_approvals_page(State(console): State<Arc<Console>>) -> Result<Page> {
    let pending: Vec<Approval> = console.send_request(request::ListApprovals).await?;
    let body = html! {
        div #approvals .stack data-live {
            @for request in pending.iter().take(MAX_DISPLAYED_REQUESTS) { (render_approval_card(request)) }
            @if pending.len() > MAX_DISPLAYED_REQUESTS { p.faint { (format_count(pending.len() - MAX_DISPLAYED_REQUESTS)) " more are waiting behind these." } }
            @if pending.is_empty() {
                section #none .card { p.empty {
                    "Nothing is waiting for you. A request appears here when a visitor needs something that the "
                    a href="/policy" { "policy" } " lists under " code { "ask" } "."
                } }
            }
        }
    };
    Ok(Page::new("/approvals", "Approvals", body))
}

pub fn render_approval_card(
    Approval { number, agent, owner, at, request, rule, via, .. }: &Approval,
) -> Markup {
    let call = |decision| format!("POST /api/approvals/{number}/{decision}");
    html! {
        section.card.request id={ "request-" (number) } {
            div.row {
                h2 { (owner) "'s agent " (render_agent_link(&agent.to_string())) " asks for" }
                small.push { "Request " (number) ", " (render_relative_time(*at)) }
            }
            pre { (text::escape_line(request)) }
            @if !via.is_empty() {
                p.notice.warn { "It has run on " (via.join(", ")) ", which could have altered it." }
            }
            div.row data-decision {
                form.row {
                    button.primary data-call=(call("approve")) { "Approve once" }
                    @if rule.is_some() { button data-call=(call("always")) { "Always allow this" } }
                    button.danger data-call=(call("deny")) { "Deny" }
                }
                div.push { (render_refuse_button(owner)) }
            }
        }
    }
}
