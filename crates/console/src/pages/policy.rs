//! The policy page: grants, refused owners and the text of `policy.toml`.

use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use wayfare_control::{request, text};
use wayfare_host::policy::{self, GrantKind, GrantView, PolicySummary};

use super::components::{render_table, render_text_field};
use crate::Console;
use crate::api_error::Result;
use crate::layout::Page;

pub async fn render_policy_page(State(console): State<Arc<Console>>) -> Result<Page> {
    let PolicySummary { text, error_message, warnings, grants, refused, admitted, managers } =
        console.send_request(request::GetPolicySummary).await?;
    let is_editable = error_message.is_none();
    let body = html! {
        div #grants .stack data-live {
            @if let Some(mistake) = &error_message {
                p.notice.bad { (text::escape_multiline(mistake)) "\nThe host enforces the last valid policy that it read, which is shown here. Correct the file to change it." }
            }
            @for warning in &warnings { p.notice.warn { (text::escape_line(warning)) } }
            @for (manager, script) in &managers {
                p.notice.warn { "The " (manager) " manager is the script " code { (text::escape_line(script)) } ". It can grant more or less than these rules." }
            }
            section.card.stacked {
                @if !grants.is_empty() { (render_table(&["Owner", "May", "What", "After running on", ""], html! { @for grant in &grants { (render_grant_row(grant, is_editable)) } })) }
                @else if managers.is_empty() { p.empty { "Nothing is granted. A visitor may only compute, jump, send and receive." } }
                @else { p.empty { "The policy has no grants." } }
            }
        }
        div.columns {
            form.card data-keep {
                h2 { "Grant something" }
                div.fields {
                    label.field { span { "Owner" } input name="owner" required placeholder="ann, or * for all" autocomplete="off"; }
                    label.field { span { "May" } select name="kind" { @for kind in GrantKind::ALL { option { (kind) } } } }
                    label.field { span { "After running on" } input name="via" data-list placeholder="web1, tag:db" autocomplete="off"; }
                }
                label.field {
                    span { "What" }
                    input name="what" data-list="lines" placeholder="A path, an address, or a program and its arguments" autocomplete="off" spellcheck="false";
                }
                div.row {
                    button.primary data-call="POST /api/policy/allow" { "Allow" }
                    button data-call="POST /api/policy/explain" { "Explain what is decided now" }
                }
            }
            section.card {
                h2 { "Entry" }
                div #refused .stack data-live {
                    @if refused.is_empty() { small { "Every member's agents may enter." } }
                    @for owner in &refused {
                        form.row id={ "refused-" (owner) } data-call="POST /api/policy/admit" {
                            span {
                                strong { @if owner == "*" && !admitted.is_empty() { "Every owner except " (admitted.join(", ")) } @else { (format_owner(owner)) } }
                                " is refused"
                            }
                            @if is_editable { button.push name="owner" value=(owner) { "Admit" } }
                        }
                    }
                    @for owner in &admitted {
                        form.row id={ "admitted-" (owner) } data-call="POST /api/policy/refuse" {
                            span { strong { (owner) } " may enter" @if console.is_host_owner(owner) { ", and owns this host" } }
                            @if is_editable && !console.is_host_owner(owner) { button.push.danger name="owner" value=(owner) { "Refuse " (owner) } }
                        }
                    }
                }
                form.row.bottom data-call="POST /api/policy/refuse" {
                    div.grow { (render_text_field("Owner", "owner", "bob, or *")) }
                    button.danger { "Refuse" }
                }
            }
        }
        section #file .card data-live {
            div.row { h2 { "policy.toml" } small { "Limits, trust and requests to ask about are set by editing it on the host." } }
            pre.numbered { @for line in text.lines() { span { (text::escape_multiline(line)) "\n" } } }
        }
    };
    Ok(Page::new("/policy", "Policy", body))
}

fn format_owner(owner: &str) -> &str {
    if owner == "*" { "Any owner" } else { owner }
}

fn render_grant_row(grant: &GrantView, is_editable: bool) -> Markup {
    let GrantView { id, owner, kind, what, terms, via, ask, .. } = grant;
    let target_text = match &what[..] {
        [toml] if toml.starts_with(['[', '{']) => {
            wayfare_control::text::escape_line(toml).to_string()
        }
        _ => policy::quote_words(what),
    };
    let allows_any_arguments = kind == "exec" && what.len() == 1 && !what[0].starts_with('[');
    let details = allows_any_arguments.then_some("any arguments").into_iter();
    let details: Vec<_> = details.chain(terms.iter().map(String::as_str)).collect();
    let details = text::escape_line(&details.join(", "));
    let via = via.iter().map(|host| if host == "*" { "any member" } else { host.as_str() });
    let route = ["own hosts"].into_iter().chain(via).collect::<Vec<_>>().join(", ");
    html! {
        tr id={ "grant-" (id) } {
            td { (format_owner(owner)) }
            td { (kind) @if *ask { " " span.badge.warn { "if you approve" } } }
            td.text.mono { (target_text) @if !details.is_empty() { " " span.faint { "(" (details) ")" } } }
            td.wrap.faint { (route) }
            td.end {
                @if is_editable {
                    form data-call={ "DELETE /api/policy/grants/" (id) }
                        data-confirm={ "Remove this grant?\n" (owner) " " (kind) " " (target_text) @if !details.is_empty() { " (" (details) ")" } "\nafter running on " (route) } {
                        button.danger { @if *ask { "Remove ask rule" } @else { "Remove" } }
                    }
                }
            }
        }
    }
}
