//! The audit log, newest first.

use std::sync::Arc;

use axum::extract::State;
use maud::html;
use serde::Deserialize;
use wayfare_control::{AuditEntry, request};
use wayfare_host::Name;

use super::components::{
    build_url, render_agent_link, render_badge, render_table, render_timestamp,
};
use crate::Console;
use crate::api_error::Result;
use crate::input::Query;
use crate::layout::Page;

const DEFAULT_ENTRY_COUNT: u32 = 100;
const MAX_ENTRY_COUNT: u32 = 1000;

#[derive(Deserialize)]
pub struct AuditQuery {
    owner: Option<Name>,
    last: Option<u32>,
}

pub async fn render_audit_page(
    State(console): State<Arc<Console>>,
    Query(query): Query<AuditQuery>,
) -> Result<Page> {
    let last = query.last.unwrap_or(DEFAULT_ENTRY_COUNT).min(MAX_ENTRY_COUNT);
    let entries: Vec<AuditEntry> =
        console.send_request(request::ReadAuditLog { owner: query.owner.clone(), last }).await?;
    let owner = query.owner.as_ref().map_or("", Name::as_str);
    let rows = html! {
        @for entry in entries.iter().rev() {
            tr {
                td.faint { (render_timestamp(entry.at)) }
                td { (render_badge(&entry.event)) }
                td.wide { a href=(build_url("/audit", &[("owner", &entry.owner)])) { (entry.owner) } }
                td { @if entry.agent.contains('/') { (render_agent_link(&entry.agent)) } @else { (entry.agent) } }
                td.text.mono { (entry.detail) }
            }
        }
    };
    let body = html! {
        form.row role="search" {
            input.grow type="search" name="owner" value=(owner) placeholder="One owner's agents" aria-label="Owner";
            button { "Search" }
        }
        div #audit .stack data-live {
            section.card.stacked {
                @if entries.is_empty() { p.empty { "No arrival, grant or denial has been logged." } }
                @else { (render_table(&["Time", "Event", "~Owner", "Agent", "Detail"], rows)) }
            }
            @if entries.len() == last as usize {
                p.faint {
                    @if last < MAX_ENTRY_COUNT { a href=(build_url("/audit", &[("owner", owner), ("last", &MAX_ENTRY_COUNT.to_string())])) { "Show older entries" } }
                    @else { code { "wayfare audit -n N" } " goes further back." }
                }
            }
        }
    };
    Ok(Page::new("/audit", "Audit log", body))
}
