//! The table of agents. The host paginates it, so the browser loads only one page.

use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use wayfare_control::{AgentCounts, AgentView, Selected, request, text};
use wayfare_host::Name;

use super::components::{
    Pagination, format_count, format_outcome, render_agent_link, render_badge,
    render_relative_time, render_table,
};
use crate::Console;
use crate::api_error::Result;
use crate::input::Query;
use crate::layout::Page;
use crate::lookup::{Filter, matches_state_filter};

const PAGE_SIZE: usize = 50;

pub async fn render_agents_page(
    State(console): State<Arc<Console>>,
    Query(filter): Query<Filter>,
) -> Result<Page> {
    let Selected { agents, total } = console.select_agents(&filter, PAGE_SIZE).await?;
    let AgentCounts { states, .. } = console.send_request(request::CountAgents).await?;
    let state = filter.state.as_deref().unwrap_or("active");
    let host = filter.host.as_ref().map_or("", Name::as_str);
    let parent = filter.parent.as_deref().unwrap_or_default();
    let query = [("state", state), ("q", &filter.q), ("host", host), ("parent", parent)];
    let words = ["active", "ended", "all"].map(str::to_owned);
    let words = words.into_iter().chain(states.iter().map(|(state, _)| state.to_string()));
    let ended: u64 =
        states.iter().filter(|(it, _)| matches_state_filter(*it, "ended")).map(|(_, n)| n).sum();
    let is_default_filter = query == [("state", "active"), ("q", ""), ("host", ""), ("parent", "")];
    let body = html! {
        form.row role="search" {
            input.grow type="search" name="q" value=(filter.q) placeholder="Search by id, host or owner" aria-label="Search";
            select name="state" aria-label="State" data-submits {
                @for word in words { option value=(word) selected[word == state] { (word.replace('-', " ")) } }
            }
            @for (key, value) in &query[2..] {
                @if !value.is_empty() {
                    label.choice { input type="checkbox" name=(key) value=(value) checked data-submits; (key) " " (value) }
                }
            }
            button { "Search" }
        }
        div #agents .stack data-live {
            section.card.stacked {
                @if agents.is_empty() {
                    p.empty {
                        (if is_default_filter { "No agent is active. " } else { "No agent matches. " })
                        @if is_default_filter && ended > 0 { a href="?state=ended" { "See those that have ended" } ", or " a href="/launch" { "launch one" } "." }
                        @else if is_default_filter { a href="/launch" { "Launch one" } "." }
                    }
                } @else {
                    (render_table(&["Agent", "State", "Host", "~Owner", "~Hops", "~Started", "~Result"], html! {
                        @for agent in &agents { (render_agent_row(agent)) }
                    }))
                }
            }
            (Pagination { offset: filter.offset, size: PAGE_SIZE, total }.render_pager("/agents", &query))
        }
    };
    let aside = html! { span #total .badge data-live { (format_count(total)) } };
    Ok(Page { aside, ..Page::new("/agents", "Agents", body) })
}

fn render_agent_row(agent: &AgentView) -> Markup {
    html! {
        tr id={ "agent-" (agent.id) } {
            td { (render_agent_link(&agent.id)) }
            td { (render_badge(&agent.state)) @if agent.kill_requested { " " small { "being killed" } } }
            td { (agent.host) @if let Some(next) = &agent.bound_for { " → " (next) } }
            td.wide { (agent.owner) }
            td.wide { (format_count(agent.hops)) }
            td.wide.faint { @match agent.started { Some(time) => (render_relative_time(time)), None => "visitor" } }
            td.wide.excerpt { (text::escape_line(&format_outcome(agent).replace('\n', " "))) }
        }
    }
}
