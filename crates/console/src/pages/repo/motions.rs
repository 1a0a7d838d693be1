//! The tabs that list changes and their available actions: proposals, initiatives, log and history.

use maud::{Markup, html};
use wayfare_client::repo::ResponseRow;
use wayfare_control::text;

use super::triples::render_diff;
use super::{TabContext, change};
use crate::api_error::Result;
use crate::pages::components::{
    Pagination, render_badge, render_relative_time, render_text_field, render_timestamp,
};

const PAGE_SIZE: usize = 20;

pub(super) async fn render_proposals_tab(context: &TabContext<'_>) -> Result<Markup> {
    let mut rows = context.list_rows("proposals").await?;
    rows.reverse();
    rows.sort_by_key(|row| (row.get_text("status") != "new", !row.is_under_vote()));
    let empty_message = match context.get_group() {
        _ if context.is_group() => html! { "No call is open." },
        Some(group) => html! { (text::escape_line(group)) " has proposed nothing yet." },
        None => {
            html! { "Proposals arrive here once you " a href=(context.build_tab_path("members")) { "join a group" } "." }
        }
    };
    Ok(render_cards(context, "", &rows, &empty_message))
}

/// Renders `topic` (`initiatives`, `log` or `history`), newest first.
pub(super) async fn render_record_tab(context: &TabContext<'_>, topic: &str) -> Result<Markup> {
    let mut rows = context.list_rows(topic).await?;
    rows.reverse();
    let empty_message = match topic {
        "initiatives" => "It has asked nothing of a group yet.",
        "log" => "What its group stores is listed here, to be taken in.",
        _ => "No change has been stored yet.",
    };
    let untaken_count = rows
        .iter()
        .filter(|row| row.get_kind() == "entry" && row.get_text("status") == "new")
        .count();
    Ok(html! {
        @if untaken_count > 1 && context.is_owner_controlled() {
            form #take-all data-call=(context.build_api_call("take")) data-done="Taken in" { button.primary { "Take in all " (untaken_count) } }
        }
        (render_cards(context, topic, &rows, &html! { (empty_message) }))
    })
}

fn render_cards(
    context: &TabContext,
    tab: &str,
    rows: &[ResponseRow],
    empty_message: &Markup,
) -> Markup {
    let (offset, topic) = (context.query.offset, if tab.is_empty() { "proposals" } else { tab });
    let full_url = format!("/api/repos/{}/{topic}", context.repository.name);
    html! {
        @if rows.is_empty() { section #none .card { p.empty { (empty_message) } } }
        @for row in rows.iter().skip(offset).take(PAGE_SIZE) { (render_card(context, row, &full_url)) }
        (Pagination { offset, size: PAGE_SIZE, total: rows.len() }.render_pager(&context.build_tab_path(tab), &[]))
    }
}

fn render_card(context: &TabContext, row: &ResponseRow, full_url: &str) -> Markup {
    let (status, is_event) = (row.get_text("status"), row.get_kind() == "event");
    let details = [
        ("Comment", text::escape_multiline(row.get_text("comment"))),
        ("Reason", text::escape_multiline(row.get_text("reason"))),
        ("Accepted by", text::escape_line(&row.get_names("accepted-by").join(", "))),
        ("Waiting for", text::escape_line(&row.get_names("awaited").join(", "))),
    ];
    let details: Vec<_> = details.iter().filter(|(_, detail)| !detail.is_empty()).collect();
    let (diff, deadline) = (render_diff(row, full_url), row.get_number("deadline"));
    html! {
        section.card id={ "motion-" (row.get_escaped_line("id")) } {
            div.row {
                @if is_event { h2 { "Change " (row.get_escaped_line("id")) } }
                @else { h2 { span.faint { (row.get_escaped_line("id")) } " " (text::escape_line(&row.format_headline())) } (render_badge(status)) }
                small.push {
                    "by " (text::escape_line(&row.format_proposer()))
                    @if is_event { ", " (render_timestamp(row.get_number("time"))) }
                    @if deadline > 0 { ", closes " (render_relative_time(deadline)) }
                }
            }
            @if !details.is_empty() { dl.facts { @for (title, detail) in details { dt { (title) } dd.prose { (detail) } } } }
            @if is_event || row.is_under_vote() || matches!(status, "new" | "open") { (diff) }
            @else if !diff.0.is_empty() { details.past { summary { "The change" } div.stack { (diff) } } }
            @if context.is_owner_controlled() { (render_actions(context, row)) }
        }
    }
}

fn render_actions(context: &TabContext, row: &ResponseRow) -> Markup {
    let id = html! { input type="hidden" name="id" value=(row.get_text("id")); };
    let is_direct =
        |kinds: &[&str]| kinds.contains(&row.get_text("kind")) && row.get_number("up") == 0;
    html! {
        @match (row.get_kind(), row.get_text("status")) {
            ("proposal", "new") => div.answers data-decision id={ "answers-" (row.get_escaped_line("id")) } {
                form data-call=(context.build_api_call("accept")) data-done="Accepted" { (id) button.primary { "Accept" } }
                details name=(row.get_text("id")) {
                    summary.button.danger { "Reject" }
                    form.row data-call=(context.build_api_call("reject")) data-done="Rejected" {
                        (id)
                        input.grow name="comment" required placeholder="Why, for the others to read" aria-label="Reason" autocomplete="off";
                        button.danger { "Send the rejection" }
                    }
                }
                @if is_direct(&["achieve"]) && row.get_text("decided-in") == row.get_text("group") {
                    details name=(row.get_text("id")) {
                        summary.button { "Challenge" }
                        form.stack data-call=(context.build_api_call("challenge")) {
                            (id)
                            small { "Give a change to make after this one. The two together become a proposal of yours." }
                            (change::render_editors(""))
                            (render_text_field("Comment", "comment", "Why, for the others to read"))
                            div { button { "Send the challenge" } }
                        }
                    }
                }
            },
            ("initiative", "open") if is_direct(&["achieve", "register"]) => {
                form data-call=(context.build_api_call("deny")) data-done="The group is asked to drop it" { (id) button.danger { "Withdraw" } }
            },
            ("entry", "new") => form.row data-decision {
                (id)
                button.primary data-call=(context.build_api_call("take")) data-done="Taken in" { "Take in up to here" }
                button data-call=(context.build_api_call("skip")) data-done="Skipped" data-confirm="Pass over this change for good?" { "Skip" }
            },
            _ => {},
        }
    }
}
