//! Queries about all of a host's agents.
//!
//! Each is one pass under the host's lock. It copies only the agents that are to be shown, so a
//! response is small and fast regardless of their number.

use std::collections::BTreeMap;
use std::fmt::Write;

use wayfare_control::{AgentCounts, HopView, HostMetrics, RecentHops, Selected, Selection};
use wayfare_protocol::{AgentExit, AgentId, Name, Node, State, Status};

use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::control::views::{build_agent_view_with, build_visitor_view};

/// The bytes of a result or an error that a listing shows.
const MAX_EXCERPT_BYTES: usize = 200;
const MAX_RECENT_AGENTS: usize = 24;
const MAX_HOPS_PER_AGENT: usize = 12;

/// An agent that was launched here, with its status, or else a visitor.
struct AgentSummary<'a> {
    id: &'a AgentId,
    status: Option<&'a Status>,
    state: State,
    host: &'a Name,
    owner: &'a Name,
    parent: Option<&'a AgentId>,
}

fn iter_agents(node: &Node) -> impl Iterator<Item = AgentSummary<'_>> {
    let (here, owner) = (node.get_own_member().name(), node.get_own_member().owner());
    let launched = node.iter_statuses().map(move |status| AgentSummary {
        id: &status.id,
        status: Some(status),
        state: status.state,
        host: &status.host,
        owner,
        parent: status.parent.as_ref(),
    });
    // Both tables are sorted by id, which saves a lookup for each local agent.
    let mut own = node.iter_statuses().map(|status| &status.id).peekable();
    let visiting = node.list_local_agents().filter(move |&id| {
        while own.next_if(|&other| other < id).is_some() {}
        own.next_if_eq(&id).is_none()
    });
    launched.chain(visiting.filter_map(move |id| {
        let (credentials, state) = (node.get_credentials(id)?, node.get_agent_state(id)?);
        let (owner, parent) = (credentials.owner(), credentials.parent());
        Some(AgentSummary { id, status: None, state, host: here, owner, parent })
    }))
}

pub(in crate::control) fn select_agents(node: &Node, selection: &Selection) -> Selected {
    let mut words = String::new();
    let mut matches_text = |AgentSummary { id, host, owner, .. }: &AgentSummary| {
        words.clear();
        write!(words, "{}/{} {host} {owner}", id.host, id.number).ok();
        words.contains(&selection.text)
    };
    let mut found: Vec<_> = iter_agents(node)
        .filter(|it| selection.states.is_empty() || selection.states.contains(&it.state))
        .filter(|it| selection.host.as_ref().is_none_or(|host| host == it.host))
        .filter(|it| selection.parent.is_none() || selection.parent.as_ref() == it.parent)
        .filter(|it| selection.text.is_empty() || matches_text(it))
        .collect();
    // Ids mostly grow with time, and this sort takes one pass over what is in order already.
    found.sort_by_key(|it| (it.status.map_or(u64::MAX, |it| it.started.as_millis()), it.id.number));
    let view = |it: &AgentSummary| match it.status {
        Some(status) => Some(build_agent_view_with(node, status, |ending| {
            (&truncate_exit_status(ending)).into()
        })),
        None => build_visitor_view(node, it.id),
    };
    let page = found.iter().rev().skip(selection.offset).take(selection.limit);
    Selected { agents: page.filter_map(view).collect(), total: found.len() }
}

fn truncate_exit_status(AgentExit { how, text, .. }: &AgentExit) -> AgentExit {
    let kept = &text[..text.floor_char_boundary(MAX_EXCERPT_BYTES)];
    AgentExit::new(*how, format!("{kept}{}", if kept.len() < text.len() { "..." } else { "" }))
}

pub(in crate::control) fn count_agents(node: &Node) -> AgentCounts {
    let mut counts =
        AgentCounts { states: State::ALL.map(|it| (it, 0)).into(), ..AgentCounts::default() };
    let (mut hosts, mut migrated) = (BTreeMap::<&Name, u64>::new(), Vec::new());
    for agent in iter_agents(node) {
        counts.states[agent.state as usize].1 += 1;
        counts.visitors += u64::from(agent.status.is_none());
        if !agent.state.is_final() {
            *hosts.entry(agent.host).or_default() += 1;
        }
        migrated.extend(agent.status.filter(|status| status.hops > 0));
    }
    if migrated.len() > MAX_RECENT_AGENTS {
        migrated.select_nth_unstable_by_key(MAX_RECENT_AGENTS, |it| std::cmp::Reverse(it.updated));
        migrated.truncate(MAX_RECENT_AGENTS);
    }
    migrated.sort_by_key(|status| (status.updated, status.id.number));
    counts.hosts = hosts.into_iter().map(|(host, count)| (host.clone(), count)).collect();
    counts.recent_hops = migrated.into_iter().rev().map(build_recent_hops).collect();
    counts
}

fn build_recent_hops(status: &Status) -> RecentHops {
    let latest = &status.trace[status.trace.len().saturating_sub(MAX_HOPS_PER_AGENT)..];
    // A child that is spawned on another host has no hop record for the host that created it.
    let spawn_hop = latest.first().filter(|first| first.hop == 1 && first.host != status.id.host);
    let spawn_hop =
        spawn_hop.map(|first| HopView { hop: 0, host: status.id.host.to_string(), ..first.into() });
    let stops = spawn_hop.into_iter().chain(latest.iter().map(Into::into)).collect();
    RecentHops { id: status.id.clone(), state: status.state, stops }
}

impl ControlSession {
    pub async fn collect_metrics(&self) -> Result<HostMetrics> {
        let events = self.host.read_store(|store| store.count_audit_events()).await;
        let events = events.map_err(CommandError::ReadLog)?;
        let (own_memory, visitors_memory) = self.host.usage_tracker.get_memory_by_owner();
        Ok(HostMetrics {
            can_write: self.host.get_commit_error().is_none(),
            own_memory,
            visitors_memory,
            events,
        })
    }
}
