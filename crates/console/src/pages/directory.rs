//! The name server's directory, with controls to suspend, wake and delete named agents.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;
use wayfare_control::NameView;

use super::components::{Pagination, format_count, render_agent_link, render_badge, render_table};
use crate::Console;
use crate::api_error::Result;
use crate::input::Query;
use crate::layout::Page;
use crate::lookup::AgentKind;

const PAGE_SIZE: usize = 50;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    pub q: String,
    #[serde(default)]
    pub offset: usize,
}

pub async fn render_directory_page(
    State(console): State<Arc<Console>>,
    Query(Search { q, offset }): Query<Search>,
) -> Result<Page> {
    let (mut names, search_text) = (console.list_names().await?, q.trim().to_lowercase());
    names.retain(|it| it.name.contains(&search_text) || it.owner.contains(&search_text));
    names.sort_by_key(|entry| !console.is_host_owner(&entry.owner));
    let window = Pagination { offset, size: PAGE_SIZE, total: names.len() };
    let names: Vec<_> = names.into_iter().skip(offset).take(PAGE_SIZE).collect();
    let kinds = console.detect_agent_kinds(&names).await;
    let joined: BTreeSet<_> =
        kinds.values().filter_map(|it| Some(it.as_repository()?.get_text("group"))).collect();
    let rows = html! {
        @for entry in &names {
            (render_name_row(entry, &kinds[&entry.name], joined.contains(entry.name.as_str()), console.is_host_owner(&entry.owner)))
        }
    };
    let body = html! {
        form.row role="search" data-pause="5000" {
            input.grow type="search" name="q" value=(q) placeholder="Search by name or owner" aria-label="Search";
            button { "Search" }
        }
        div #names .stack data-live {
            section.card.stacked {
                @if !names.is_empty() { (render_table(&["Name", "Kind", "State", "~Owner", "~Host", "~Agent", ""], rows)) }
                @else if q.is_empty() { p.empty { "No agent has a network-wide name yet." } }
                @else { p.empty { "No name matches." } }
            }
            (window.render_pager("/directory", &[("q", &q)]))
        }
        form.card data-call="POST /api/names" data-then="/repos/{name}" {
            h2 { "New repository" }
            small { "A repository holds facts. People's repositories join a group, whose facts change only when all of them agree." }
            div.row {
                input.grow name="name" required placeholder="Name" aria-label="Name" autocomplete="off";
                select name="kind" aria-label="Kind" { option value="person" { "A person's" } option value="group" { "A group" } }
                button.primary { "Create" }
            }
        }
    };
    Ok(Page::new("/directory", "Directory", body))
}

fn render_name_row(entry: &NameView, kind: &AgentKind, is_joined: bool, is_own: bool) -> Markup {
    let NameView { name, agent, owner, host, active, state, mail, .. } = entry;
    let unanswered = kind
        .as_repository()
        .filter(|it| it.get_text("kind") == "person")
        .map_or(0, |it| it.get_number("unanswered"));
    html! {
        tr id={ "name-" (name) } {
            td {
                @if kind.as_repository().is_some() || is_joined { a href={ "/repos/" (name) } { strong { (name) } } }
                @else if matches!(kind, AgentKind::Other) { a href={ "/agents/" (name) "/" } { strong { (name) } } }
                @else { strong { (name) } }
                @if unanswered > 0 { " " span.badge.warn { (format_count(unanswered)) " to answer" } }
            }
            td.faint {
                @match kind {
                    AgentKind::Repository(it) => { (it.get_text("kind")) @if !it.get_text("group").is_empty() { " in " (it.get_text("group")) } },
                    AgentKind::Other => "agent",
                    AgentKind::Unknown => @if is_joined { "group" },
                }
            }
            td { (render_badge(state)) @if !active && *mail > 0 { " " small { (format_count(mail)) " unread" } } }
            td.wide { (owner) }
            td.wide { (host) }
            td.wide { @if is_own { (render_agent_link(agent)) } @else { span.mono { (agent) } } }
            td.end { @if is_own { (render_lifecycle_buttons(entry)) } }
        }
    }
}

pub fn render_lifecycle_buttons(NameView { name, active, .. }: &NameView) -> Markup {
    html! {
        @if *active {
            form id={ "awake-" (name) } { button data-call={ "DELETE /api/names/" (name) "/files/active" } { "Shut down" } }
        } @else {
            form.row id={ "asleep-" (name) } {
                button data-call={ "PUT /api/names/" (name) "/files/active" } { "Wake here" }
                button.danger data-call={ "DELETE /api/names/" (name) } data-then="/directory"
                    data-confirm={ "Delete " (name) " for good, with all that it holds? A repository should leave its group first." } { "Delete" }
            }
        }
    }
}
