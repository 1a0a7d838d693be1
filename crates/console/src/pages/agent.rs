//! The page of one agent: its route, output, budgets and stack.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use wayfare_control::{
    AgentView, Approval, Budget, HopView, InspectResult, Log, Outcome, OutputChunk, Resource,
    TargetStatus, Usage, request, text,
};
use wayfare_engine::Call;
use wayfare_host::AgentId;

use super::approvals;
use super::components::{
    format_count, format_duration, format_outcome, format_size, get_state_class, render_agent_link,
    render_badge, render_refuse_button, render_relative_time, render_table, render_timestamp,
    render_truncated,
};
use crate::Console;
use crate::api_error::{ApiError, Result};
use crate::input::Path;
use crate::layout::Page;

/// The maximum number of bytes of output, or of a result, that is displayed.
const MAX_DISPLAYED_BYTES: u32 = 64 << 10;

type JobRow = (TargetStatus, Option<AgentView>);

pub async fn render_agent_page(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
) -> Result<Page> {
    let agent = console.get_agent(&id).await?;
    let rows = console.list_job_statuses(&id).await?;
    let pending: Vec<Approval> =
        console.send_request(request::ListApprovals).await.unwrap_or_default();
    let request = pending.iter().find(|request| request.agent == id);
    // Only an agent's home has its output and its hop history.
    let (output, route) = if agent.started.is_some() {
        let Log { chunks, .. } = console
            .send_request(request::ReadLogTail { id: id.clone(), bytes: MAX_DISPLAYED_BYTES })
            .await?;
        let stops: Vec<HopView> =
            console.send_request(request::GetTrace { id: id.clone() }).await?;
        (render_output(&agent, &chunks, &rows), render_timeline(&agent, &stops))
    } else {
        let note = html! { p.empty { "A visitor's output and result go to its home." } };
        (note, render_itinerary(&console.get_usage(&id).await?))
    };
    let (api, is_running) =
        (format!("/api/agents/{id}"), agent.outcome.is_none() && rows.is_empty());
    let body = html! {
        div #agent .columns data-live {
            div.stack {
                @if let Some(request) = request { (approvals::render_approval_card(request)) }
                @if agent.typed_state == Some(wayfare_control::State::InDoubt) && agent.host == console.config.name.as_str() { (render_in_doubt_form(&agent, &api)) }
                (render_outcome(&agent))
                @if !rows.is_empty() { section #rows .card.stacked { (render_job(&rows, &api)) } }
                section #output .card { h2 { "Output" } (output) }
                @if is_running { div #inside .stack data-source={ "/agent/" (id) "/inside" } {} }
            }
            div.stack {
                section #facts .card { (render_details(&agent)) }
                @if rows.is_empty() { section #route .card { h2 { "Route" } (route) } }
                @if is_running {
                    form #mail .card data-call={ "POST " (api) "/mail" } {
                        h2 { "Send a message" }
                        div.row { input.grow name="text" aria-label="Message" autocomplete="off"; button { "Send" } }
                    }
                }
            }
        }
    };
    let aside = html! {
        div #controls .row data-live {
            (render_badge(&agent.state))
            @if agent.kill_requested { small { "kill requested, and not yet confirmed" } }
            span.push {}
            @if !console.is_host_owner(&agent.owner) && request.is_none() { (render_refuse_button(&agent.owner)) }
            @if agent.outcome.is_none() {
                form #kill data-call={ "POST " (api) "/kill" } data-confirm={ "End " (id) " and its children for good? If it is a repository, its content and history are deleted." } {
                    button.danger { "Kill" }
                }
            }
        }
    };
    Ok(Page { aside, ..Page::new("/agents", id.to_string(), body) })
}

fn render_details(agent: &AgentView) -> Markup {
    html! {
        dl.facts {
            dt { "Host" } dd { (agent.host) }
            @if let Some(next) = &agent.bound_for { dt { "Bound for" } dd { (next) } }
            dt { "Owner" } dd { (agent.owner) }
            @if let Some(parent) = &agent.parent { dt { "Parent" } dd { (render_agent_link(parent)) } }
            @if let Some(time) = agent.started { dt { "Started" } dd { (render_relative_time(time)) } }
            dt { "Children" } dd { a href={ "/agents?state=all&parent=" (agent.id) } { "List them" } }
        }
    }
}

fn render_in_doubt_form(agent: &AgentView, api: &str) -> Markup {
    html! {
        form #doubt .card data-call={ "POST " (api) "/settle" } {
            h2 { "Its jump is in doubt" }
            p {
                (agent.bound_for.as_deref().unwrap_or("The destination")) " has not said whether the agent arrived. "
                "This resolves itself when that host is back. Settle it only if the host is gone for good."
            }
            div.row {
                button name="resume" value="true" data-json data-confirm="If the agent did arrive, there will be two. Resume it?" { "Resume here" }
                button.danger name="resume" value="false" data-json data-confirm="Give the agent up?" { "Abandon" }
            }
        }
    }
}

fn render_outcome(agent: &AgentView) -> Markup {
    let (title, text) = match &agent.outcome {
        Some(Outcome::Failed(failure)) if !failure.trace.is_empty() => {
            ("Error", failure.trace.clone())
        }
        Some(Outcome::Failed(_)) => ("Error", format_outcome(agent)),
        Some(Outcome::Stopped(_)) => ("Why it ended", format_outcome(agent)),
        _ => ("Result", format_outcome(agent)),
    };
    html! {
        @if !text.is_empty() {
            section #ending .card {
                h2 { (title) }
                pre class={ "output toned " (get_state_class(&agent.state)) } tabindex="0" data-from-top { (render_truncated(&text, MAX_DISPLAYED_BYTES as usize)) }
            }
        }
    }
}

fn render_job(rows: &[JobRow], api: &str) -> Markup {
    let statuses: Vec<_> = rows.iter().map(|(row, _)| row.clone()).collect();
    let lines = html! {
        @for (row, copy) in rows {
            tr id={ "row-" (row.host) } {
                td { @match &row.copy { Some(id) => a href={ "/agent/" (id) } { (row.host) }, None => (row.host) } }
                td { (render_badge(&row.state)) }
                td.text.mono {
                    (text::escape_multiline(&row.format_remark().or(copy.as_ref().map(format_outcome)).unwrap_or_default()))
                    @if let Some(later) = &row.retried_as { " (retried as " (render_agent_link(&later.to_string())) ")" }
                }
            }
        }
    };
    html! {
        div.row {
            h2 { "Job" } span.faint { (TargetStatus::format_summary(&statuses, false)) }
            @if statuses.iter().any(TargetStatus::can_retry) {
                form.push data-call={ "POST " (api) "/retry" } data-then="/agent/{id}" { button { "Retry the rest" } }
            }
        }
        (render_table(&["Host", "State", "Result"], lines))
    }
}

fn render_output(agent: &AgentView, pieces: &[OutputChunk], rows: &[JobRow]) -> Markup {
    let hosts: BTreeMap<_, _> = rows
        .iter()
        .filter_map(|(row, _)| Some((row.copy.as_ref()?.to_string(), row.host.as_str())))
        .collect();
    let is_shared = pieces.iter().any(|chunk| chunk.agent != agent.id);
    html! {
        @if pieces.is_empty() { p.empty { "Nothing has been printed." } } @else {
            pre.output tabindex="0" {
                @for agent_chunks in pieces.chunk_by(|one, next| one.agent == next.agent) {
                    @if is_shared { span.speaker { (hosts.get(&agent_chunks[0].agent).unwrap_or(&&*agent_chunks[0].agent)) } }
                    @for run in agent_chunks.chunk_by(|one, next| one.is_error == next.is_error) {
                        @let bytes: Vec<u8> = run.iter().flat_map(|chunk| &chunk.bytes).copied().collect();
                        span.stderr[run[0].is_error] { (text::escape_multiline(&String::from_utf8_lossy(&bytes))) }
                    }
                }
            }
        }
        @if pieces.iter().map(|chunk| chunk.bytes.len()).sum::<usize>() >= MAX_DISPLAYED_BYTES as usize {
            small { "This is the last " (format_size(MAX_DISPLAYED_BYTES.into())) ". " code { "wayfare logs " (agent.id) } " prints all of it." }
        }
    }
}

fn render_timeline(agent: &AgentView, stops: &[HopView]) -> Markup {
    html! {
        @if stops.is_empty() { p.empty { "No host has reported on it yet." } }
        ol.timeline {
            @for (index, stop) in stops.iter().enumerate() {
                li.current[index + 1 == stops.len() && agent.outcome.is_none()] {
                    div.row {
                        strong { (stop.host) }
                        // Two hosts' clocks may disagree.
                        @if let Some(elapsed) = stops.get(index + 1).and_then(|next| next.at.checked_sub(stop.at)) {
                            small.push { (format_duration(elapsed)) }
                        }
                    }
                    small { @if stop.hop > 0 { "Hop " (format_count(stop.hop)) ", " } (render_timestamp(stop.at)) }
                }
            }
            @if let Some(next) = &agent.bound_for { li.ahead { strong { (next) } br; small { "Not there yet" } } }
        }
    }
}

fn render_itinerary(usage: &Usage) -> Markup {
    html! {
        small { "The hosts that it has run on, in order of first visit." }
        ol.timeline { @for host in &usage.itinerary { li { strong { (host) } } } }
    }
}

/// Renders the budgets and the stack. They are loaded separately, since they may need a query to
/// another host.
pub async fn render_inspection(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
) -> Markup {
    let (usage, calls) = match console.send_request(request::InspectAgent { id: id.clone() }).await
    {
        Ok(InspectResult { inspection, usage }) => (Some(usage), Ok(inspection.calls)),
        Err(ApiError { message, .. }) => {
            (console.send_request(request::GetUsage { id }).await.ok(), Err(message))
        }
    };
    html! {
        @if let Some(Usage { budgets, expires, .. }) = usage {
            section #budgets .card {
                div.row {
                    h2 { "Budgets" }
                    small.push { @match expires { Some(time) => { "Expires " (render_relative_time(time)) }, None => "Never expires" } }
                }
                div.budgets { @for it in budgets { (render_budget(it)) } }
            }
        }
        section #calls .card {
            h2 { "Stack and variables" }
            @match calls {
                Ok(calls) => @for (depth, it) in calls.iter().enumerate() { (render_stack_frame(it, depth == 0)) },
                Err(reason) => p.empty { (text::escape_multiline(&reason)) },
            }
        }
    }
}

fn render_budget(Budget { resource, used, limit }: Budget) -> Markup {
    let (title, amount): (_, fn(u64) -> String) = match resource {
        Resource::Hops => ("Hops", format_count),
        Resource::Children => ("Children", format_count),
        Resource::Memory => ("Memory", format_size),
        Resource::Cpu => ("Processor", format_duration),
        Resource::Wall => ("Time here", format_duration),
        Resource::Output => ("Output", format_size),
        Resource::Disk => ("Files written", format_size),
    };
    html! {
        label.field {
            span { (title) }
            meter value=(if limit.is_some() { used } else { 0 }) max=(limit.unwrap_or(1)) high=[limit.map(|it| it as f64 * 0.8)] {}
            small { (amount(used)) @if let Some(limit) = limit { " of " (amount(limit)) } }
        }
    }
}

fn render_stack_frame(Call { command, variables }: &Call, is_innermost: bool) -> Markup {
    html! {
        details.call open[is_innermost] {
            summary { @if command.is_empty() { "The top level" } @else { code { (text::escape_line(command)) } } }
            @if variables.is_empty() { small { "No variables" } }
            dl.facts.mono { @for (name, value) in variables { dt { (text::escape_line(name)) } dd { (text::escape_line(value)) } } }
        }
    }
}
