//! The tabs of a repository's page.
//!
//! Each repository query is an agent message, so these pages do not poll their content. They poll a
//! change token (`/pulse`), which sends no message, and reload when it changes.

mod change;
mod membership;
mod motions;
mod options;
mod triples;

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;
use wayfare_client::repo::ResponseRow;
use wayfare_host::Name;

use super::components::{format_count, render_badge};
use super::directory::render_lifecycle_buttons;
use crate::api_error::{ApiError, Result};
use crate::input::{Path, Query};
use crate::layout::Page;
use crate::lookup::{Repository, RepositorySummary};
use crate::{Console, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .route("/repos/{name}", get(render_repository_page))
        .route("/repos/{name}/{tab}", get(render_repository_page))
        .route("/repos/{name}/pulse", get(get_change_token))
}

#[derive(Deserialize)]
struct TabPath {
    name: Name,
    #[serde(default)]
    tab: String,
}

#[derive(Deserialize)]
struct TabQuery {
    #[serde(default)]
    q: String,
    #[serde(default)]
    offset: usize,
    /// A triple that prefills the change form's retract field.
    #[serde(default)]
    retract: String,
}

/// The active repository and query parameters that each tab renders.
struct TabContext<'a> {
    console: &'a Arc<Console>,
    repository: &'a Repository,
    status: ResponseRow,
    query: TabQuery,
}

impl TabContext<'_> {
    fn is_group(&self) -> bool {
        self.status.get_text("kind") == "group"
    }

    fn is_own(&self) -> bool {
        self.console.is_host_owner(&self.repository.entry.owner)
    }

    /// Returns whether the user controls the repository. No owner controls a group that has
    /// members.
    fn is_owner_controlled(&self) -> bool {
        self.is_own() && self.get_count("members") == 0
    }

    fn get_group(&self) -> Option<&str> {
        Some(self.status.get_text("group")).filter(|group| !group.is_empty())
    }

    fn get_count(&self, key: &str) -> usize {
        self.repository.summary.as_ref().map_or(0, |glance| glance.get_number(key))
    }

    fn build_tab_path(&self, tab: &str) -> String {
        format!("/repos/{}/{tab}", self.repository.name).trim_end_matches('/').to_owned()
    }

    fn build_api_call(&self, verb: &str) -> String {
        format!("POST /api/repos/{}/{verb}", self.repository.name)
    }

    async fn list_rows(&self, topic: &str) -> Result<Vec<ResponseRow>> {
        Ok(self
            .console
            .create_repository_client()
            .list_topic(&self.repository.name, topic)
            .await?
            .rows)
    }

    fn render_tabs(&self, current: &str) -> Markup {
        let (first, open) =
            if self.is_group() { ("Open calls", "open-calls") } else { ("Inbox", "unanswered") };
        let tabs = [
            ("", first, self.get_count(open)),
            ("content", "Content", 0),
            ("change", if self.is_owner_controlled() { "Change" } else { "Test" }, 0),
            ("initiatives", "Initiatives", 0),
            ("log", "Log", self.get_count("untaken")),
            ("history", "History", 0),
            ("members", if self.is_group() { "Members" } else { "Group" }, 0),
            ("options", "Options", 0),
        ];
        html! {
            nav.tabs aria-label="Repository" { @for (tab, title, pending_count) in tabs {
                a href=(self.build_tab_path(tab)) aria-current=[(tab == current).then_some("page")] {
                    (title) @if pending_count > 0 { " " span.count { (format_count(pending_count)) } }
                }
            } }
        }
    }
}

async fn render_repository_page(
    State(console): State<Arc<Console>>,
    Path(TabPath { name, tab }): Path<TabPath>,
    Query(query): Query<TabQuery>,
) -> Result<Page> {
    let repository = console.find_repository(&name).await?;
    let entry = &repository.entry;
    let (kind, content) = if entry.active {
        let status = console.create_repository_client().fetch_status(&repository.name).await?;
        let context = TabContext { console: &console, repository: &repository, status, query };
        let content = match tab.as_str() {
            "" => motions::render_proposals_tab(&context).await?,
            "content" => triples::render_content_tab(&context).await?,
            "change" => change::render_change_form(&context),
            "initiatives" | "log" | "history" => motions::render_record_tab(&context, &tab).await?,
            "members" => membership::render_members_tab(&context).await?,
            "options" => options::render_options_tab(&context),
            _ => return Err(ApiError::not_found("a repository has no such page")),
        };
        let kind = html! {
            (if context.is_group() { "Group" } else { "Repository" }) " of " (entry.owner)
            @if let Some(group) = context.get_group() { ", in " (render_repository_link(group)) }
        };
        (kind, html! { (context.render_tabs(&tab)) (content) })
    } else {
        let note = html! {
            section #asleep .card {
                h2 { (name) " is shut down" }
                p { "The name server keeps it, with " (format_count(entry.mail)) " unread. It reads its mail in order when it wakes." }
                @if console.is_host_owner(&entry.owner) { (render_lifecycle_buttons(entry)) }
            }
        };
        (render_badge(&entry.state), note)
    };
    let change_token =
        repository.summary.as_ref().map(RepositorySummary::compute_fingerprint).unwrap_or_default();
    let body = html! {
        div #repository .stack data-live data-pause="0" data-pulse=(change_token) data-watch={ "/repos/" (name) "/pulse" } { (content) }
    };
    let aside = html! {
        div.row { span #kind .faint data-live { (kind) } button.push type="button" data-refresh { "Refresh" } }
    };
    Ok(Page { aside, ..Page::new("/directory", name.as_str(), body) })
}

async fn get_change_token(
    State(console): State<Arc<Console>>,
    Path(name): Path<Name>,
) -> Result<String> {
    Ok(console
        .find_repository(&name)
        .await?
        .summary
        .as_ref()
        .map(RepositorySummary::compute_fingerprint)
        .unwrap_or_default())
}

/// Renders a link to the repository `name`, which is untrusted input from another repository.
fn render_repository_link(name: &str) -> Markup {
    html! {
        @match name.parse::<Name>() {
            Ok(name) => a href={ "/repos/" (name) } { (name) },
            Err(_) => (wayfare_control::text::escape_line(name)),
        }
    }
}

/// Renders the input that selects which ancestor group performs the action.
fn render_level_field() -> Markup {
    html! {
        label.field {
            span { "Levels up" }
            input type="number" name="up" min="0" max="32" placeholder="0"
                title="With 1, your group is asked to do this in its own name; with 2, the group above it";
        }
    }
}
