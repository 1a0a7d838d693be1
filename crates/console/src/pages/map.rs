//! The start page: a map of the hosts, this host's links to them, and migrating agents.
//!
//! The SVG is rendered here. `assets/map.js` animates it from the list of recent hops.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};
use serde_json::json;
use wayfare_control::{AgentCounts, HostView, LinkView, RecentHops, request, text};

use super::components::{
    format_count, get_unix_millis, render_agent_link, render_badge, render_relative_time,
    render_table,
};
use crate::Console;
use crate::api_error::Result;
use crate::layout::Page;
use crate::lookup::matches_state_filter;

/// Up to this many hosts are laid out in a ring. More are laid out in a spiral around the local
/// host.
const MAX_RING_HOSTS: usize = 10;
/// Above this count, hosts are drawn as dots and their names appear on hover.
const MAX_LABELLED_HOSTS: usize = 24;
/// How long an edge stays highlighted after an agent's hop, in milliseconds.
const HOP_HIGHLIGHT_MILLIS: u64 = 60_000;
const MAX_LISTED_AGENTS: usize = 6;
const MAX_LISTED_HOPS: usize = 5;

/// How this host reaches a member.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkStatus {
    Local,
    Direct,
    Relayed,
    Idle,
    Down,
    Revoked,
}

impl LinkStatus {
    pub const ALL: [Self; 6] =
        [Self::Local, Self::Direct, Self::Relayed, Self::Idle, Self::Down, Self::Revoked];

    pub fn from_host(host: &HostView) -> Self {
        match host.typed_link {
            _ if host.revoked => Self::Revoked,
            Some(LinkView::Local) => Self::Local,
            Some(LinkView::Direct | LinkView::WebSocket) => Self::Direct,
            Some(LinkView::Relayed(_) | LinkView::Cluster | LinkView::Email) => Self::Relayed,
            Some(LinkView::Idle) | None => Self::Idle,
            Some(LinkView::Down(_)) => Self::Down,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "here",
            Self::Direct => "direct",
            Self::Relayed => "relayed",
            Self::Idle => "idle",
            Self::Down => "down",
            Self::Revoked => "revoked",
        }
    }
}

fn get_relay(host: &HostView) -> Option<&str> {
    match &host.typed_link {
        Some(LinkView::Relayed(relay)) => Some(relay.as_str()),
        _ => None,
    }
}

/// Returns the label of the link to `host`, and the reason if the link is down.
fn get_link_label_and_reason(host: &HostView) -> (&str, &str) {
    match &host.typed_link {
        Some(LinkView::Down(reason)) => ("down", reason),
        _ => (&host.link, ""),
    }
}

/// The x and y coordinates, as percentages.
type MapPosition = (String, String);

pub async fn render_map_page(State(console): State<Arc<Console>>) -> Result<Page> {
    let mut hosts: Vec<HostView> = console.send_request(request::ListHosts).await?;
    hosts.sort_by_key(|host| (host.revoked, LinkStatus::from_host(host) != LinkStatus::Local));
    let agent_counts: AgentCounts = console.send_request(request::CountAgents).await?;
    let agents_by_host: BTreeMap<_, _> =
        agent_counts.hosts.iter().map(|(host, count)| (host.as_str(), *count)).collect();
    let members: Vec<_> = hosts.iter().filter(|host| !host.revoked).collect();
    let body = html! {
        div #figures .figures data-live { (render_totals(&agent_counts, &members)) }
        div.columns.even {
            section.card.chart aria-label="Map of the hosts" {
                div.canvas {
                    div #map data-live { (render_map(&members, &agents_by_host, &agent_counts.recent_hops)) }
                    div #travellers aria-hidden="true" {}
                }
                p.legend {
                    @for reach in [LinkStatus::Direct, LinkStatus::Relayed, LinkStatus::Idle, LinkStatus::Down] {
                        span class=(reach.as_str()) { (reach.as_str()) }
                    }
                    span.trail { "travelled in the last minute" }
                }
            }
            section #journeys .card data-live { h2 { "Latest journeys" } (render_recent_hops(&agent_counts.recent_hops)) }
        }
        section #hosts .card data-live { (render_host_table(&hosts, &agents_by_host)) }
    };
    let aside = html! {
        form.push data-call="POST /api/hosts/dial" data-done="Every member has been dialled" {
            button { "Dial every host" }
        }
    };
    Ok(Page { aside, assets: &["map.js"], ..Page::new("/", "Map", body) })
}

fn render_totals(agent_counts: &AgentCounts, members: &[&HostView]) -> Markup {
    let count_in_state = |state_filter| -> u64 {
        agent_counts
            .states
            .iter()
            .filter(|(state, _)| matches_state_filter(*state, state_filter))
            .map(|(_, count)| count)
            .sum()
    };
    let down =
        members.iter().filter(|host| LinkStatus::from_host(host) == LinkStatus::Down).count();
    html! {
        a href="#hosts" {
            strong { (format_count(members.len())) }
            span { "Hosts" @if down > 0 { ", " span.bad.toned { (down) " down" } } }
        }
        @for (word, title, tone) in [
            ("active", "Active agents", ""),
            ("waiting-for-approval", "Waiting for approval", "warn"),
            ("failed", "Failed", "bad"),
        ] {
            @let number = count_in_state(word);
            a href={ "/agents?state=" (word) } {
                strong class=[(number > 0).then(|| format!("toned {tone}"))] { (format_count(number)) }
                span { (title) }
            }
        }
    }
}

/// Returns the position of host `index` of `total`. The local host has index 0.
fn compute_position(index: usize, total: usize) -> MapPosition {
    let (radius, angle) = match total {
        1 => (0.0, 0.0),
        2..=MAX_RING_HOSTS => (0.9, PI + TAU * index as f64 / total as f64),
        // A golden-angle spiral spaces any number of hosts evenly.
        _ if index == 0 => (0.0, 0.0),
        _ => (((index + 1) as f64 / total as f64).sqrt(), index as f64 * PI * (3.0 - 5_f64.sqrt())),
    };
    let percent =
        |center: f64, reach: f64, part: f64| format!("{:.2}%", center + reach * radius * part);
    (
        percent(if total == 3 { 59.0 } else { 50.0 }, 42.0, angle.cos()),
        percent(47.0, 38.0, angle.sin()),
    )
}

fn render_map(
    members: &[&HostView],
    agents_by_host: &BTreeMap<&str, u64>,
    recent_hops: &[RecentHops],
) -> Markup {
    let total = members.len();
    let positions: BTreeMap<_, _> = members
        .iter()
        .enumerate()
        .map(|(index, host)| (host.name.as_str(), compute_position(index, total)))
        .collect();
    let line = |class: &str, from: &str, to: &str| {
        html! {
            @if let (Some((x1, y1)), Some((x2, y2))) = (positions.get(from), positions.get(to)) {
                line class=(class) x1=(x1) y1=(y1) x2=(x2) y2=(y2) {}
            }
        }
    };
    let hops = recent_hops.iter().flat_map(|journey| journey.stops.windows(2));
    let recent_edges: BTreeSet<_> = hops
        .filter(|hop| get_unix_millis().saturating_sub(hop[1].at) < HOP_HIGHLIGHT_MILLIS)
        .map(|hop| (hop[0].host.as_str().min(&hop[1].host), hop[0].host.as_str().max(&hop[1].host)))
        .collect();
    let local_name = members.first().map_or("", |host| &host.name);
    let density_class = if total > MAX_LABELLED_HOSTS {
        "crowded"
    } else if total > MAX_RING_HOSTS {
        "busy"
    } else {
        ""
    };
    html! {
        svg class=(density_class) {
            g { @for (from, to) in recent_edges { (line("trail", from, to)) } }
            g { @for host in members.iter().skip(1) {
                (line(LinkStatus::from_host(host).as_str(), get_relay(host).unwrap_or(local_name), &host.name))
            } }
            @for host in members {
                @let ((x, y), agents) = (&positions[host.name.as_str()], agents_by_host.get(host.name.as_str()));
                // The table below has the same links, so these are excluded from the tab order.
                svg id={ "host-" (host.name) } x=(x) y=(y) {
                    a class={ "host " (LinkStatus::from_host(host).as_str()) } href={ "/agents?host=" (host.name) } tabindex="-1" {
                        title { (host.name) ": " (text::escape_line(&host.link)) }
                        circle.occupied[agents.is_some()] r="22" {}
                        text.agents { @if let Some(&agents) = agents { (format_short_count(agents)) } }
                        text.name { (host.name) }
                    }
                }
            }
        }
    }
}

fn format_short_count(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{}k", number / 1000) }
}

fn render_recent_hops(journeys: &[RecentHops]) -> Markup {
    html! {
        @if journeys.is_empty() {
            p.empty { "No agent of this host has travelled yet. " a href="/launch" { "Launch one" } "." }
        }
        ol.journeys { @for (index, RecentHops { id, state, stops }) in journeys.iter().enumerate() {
            @let hops: Vec<_> = stops.iter().map(|stop| (stop.hop, &stop.host)).collect();
            @let latest = &stops[stops.len().saturating_sub(MAX_LISTED_HOPS)..];
            li id={ "journey-" (id) } data-agent=(id) data-stops=(json!(hops)) hidden[index >= MAX_LISTED_AGENTS] {
                div.row {
                    (render_agent_link(&id.to_string())) (render_badge(&state.to_string()))
                    @if let Some(last) = stops.last() { small.push { (render_relative_time(last.at)) } }
                }
                p.faint {
                    @if latest.first().is_some_and(|stop| stop.hop > 0) { "… → " }
                    (latest.iter().map(|stop| stop.host.as_str()).collect::<Vec<_>>().join(" → "))
                }
            }
        } }
    }
}

fn render_host_table(hosts: &[HostView], agents_by_host: &BTreeMap<&str, u64>) -> Markup {
    let rows = html! {
        @for host in hosts {
            @let reach = LinkStatus::from_host(host);
            @let (link, reason) = get_link_label_and_reason(host);
            @let tone = match reach {
                LinkStatus::Local | LinkStatus::Direct | LinkStatus::Relayed => "good",
                LinkStatus::Down | LinkStatus::Revoked => "bad",
                LinkStatus::Idle => "",
            };
            tr id={ "member-" (host.name) } {
                td { a href={ "/agents?host=" (host.name) } { (host.name) } @if host.admin { " " small { "admin" } } }
                td { (host.owner) }
                td { (format_count(agents_by_host.get(host.name.as_str()).unwrap_or(&0))) }
                td.wide.mono { (text::escape_line(host.address.as_deref().unwrap_or("dials out"))) }
                td.wide { (host.tags.join(", ")) }
                td.wrap {
                    span class={ "badge " (tone) } { (if host.revoked { "revoked" } else { link }) }
                    " " small.wide { (text::escape_line(reason)) }
                }
            }
        }
    };
    render_table(&["Host", "Owner", "Agents", "~Address", "~Tags", "Link"], rows)
}
