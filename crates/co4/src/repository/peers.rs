//! Detects peers that no longer exist, so that nothing waits for them.
//!
//! A deleted agent sends no notice. So while something is open, a repository looks up the names that
//! it waits for, in rounds at growing intervals. A name that is free, or that another agent holds,
//! means that the peer is gone. A peer that is shut down or offline keeps its name, and is waited for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::proposals::Proposal;
use super::registry::Numbered;
use super::vote_result::Outcome;
use super::{Peer, Repository};
use crate::content::KnowledgeBase;
use crate::{Name, RepositoryError};

/// Milliseconds before the first round of lookups. Each later interval is twice as long.
pub(super) const MIN_ROUND_INTERVAL: u64 = 2000;
const MAX_ROUND_INTERVAL: u64 = 60 * 60 * 1000;
/// Milliseconds for which a member must be missing, so that a vote that it sent last still counts.
const REMOVAL_DELAY: u64 = 2000;

/// A query that the host must answer before the repository sends its next message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// Answered with [`Repository::handle_lookup`].
    LookUp(Name),
    /// Whether this host is reachable. Answered with [`Repository::handle_host_probe`].
    ProbeHost(String),
}

/// The name server's response to a lookup.
#[derive(Clone, Debug)]
pub enum LookupResult {
    /// An agent holds the name.
    Held(NameHolder),
    /// No agent has the name. The text is the name server's error message.
    Free(String),
    /// The name server did not answer.
    Unavailable,
}

/// The agent that holds a network-wide name.
#[derive(Clone, Debug)]
pub struct NameHolder {
    /// The agent's id.
    pub agent_id: String,
    /// The agent's owner.
    pub owner: String,
    /// The agent's current host.
    pub host: String,
    /// Whether the agent is running, as opposed to shut down.
    pub is_active: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Check {
    Peer(Name),
    /// `missing_peer` counts as gone only if this repository still has its own name. If it does not,
    /// the name server has lost its table.
    OwnName {
        missing_peer: Name,
        reason: String,
    },
    /// The host of the agent that has not acknowledged a registration.
    Host(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PeerMonitor {
    /// The agent that held each peer's name when the name was first looked up.
    agent_ids: BTreeMap<Name, String>,
    /// Checks to run before the next message is sent.
    pub checks: VecDeque<Check>,
    /// The rest of the current round. One name is checked each time that the mailbox is empty.
    round: BTreeSet<Name>,
    next_round_time: Option<u64>,
    round_interval: u64,
    /// Whether the next round also covers members that no call awaits.
    includes_all_members: bool,
    missing_since: BTreeMap<Name, u64>,
}

impl<K: KnowledgeBase> Repository<K> {
    /// Returns the next query that the host must answer, if any.
    pub fn get_next_query(&self) -> Option<Query> {
        Some(match self.monitor.checks.front()? {
            Check::Peer(name) => Query::LookUp(name.clone()),
            Check::OwnName { .. } => Query::LookUp(self.name.clone()),
            Check::Host(host) => Query::ProbeHost(host.clone()),
        })
    }

    /// Handles the `result` of a [`Query::LookUp`].
    pub fn handle_lookup(&mut self, result: LookupResult) {
        match (self.monitor.checks.pop_front(), result) {
            (_, LookupResult::Unavailable) => self.monitor.round.clear(),
            (Some(Check::Peer(name)), LookupResult::Held(holder)) => {
                self.handle_name_holder(&name, holder);
            }
            (Some(Check::Peer(missing_peer)), LookupResult::Free(reason)) => {
                self.monitor.checks.push_front(Check::OwnName { missing_peer, reason });
            }
            (Some(Check::OwnName { missing_peer, reason }), LookupResult::Held(_)) => {
                self.handle_missing_peer(&missing_peer, &reason);
            }
            _ => {}
        }
        self.process_ready_work();
    }

    /// Handles the result of a [`Query::ProbeHost`].
    pub fn handle_host_probe(&mut self, is_reachable: bool) {
        self.monitor.checks.pop_front();
        self.update_handshake(is_reachable);
        self.process_ready_work();
    }

    /// Records which agent has `name`, after a lookup for [`Repository::find_unknown_sender`].
    pub fn record_agent_id(&mut self, name: &Name, agent_id: String) {
        if self.is_peer(name) {
            self.monitor.agent_ids.entry(name.clone()).or_insert(agent_id);
        }
    }

    /// Forgets which agent had `name`, unless something still depends on that agent.
    pub(super) fn discard_stale_agent_id(&mut self, name: &Name) {
        if !self.is_peer(name) {
            self.monitor.agent_ids.remove(name);
        }
    }

    /// Whether `message` must wait for [`Repository::get_next_query`], because it is a command whose
    /// result depends on whether the group still exists.
    pub fn queue_checks_before(&mut self, message: &Message) -> bool {
        let command = message.get("content").and_then(Value::as_list).and_then(<[_]>::first);
        let depends_on_group = message.verb() == "request"
            && command.is_some_and(|verb| verb.is_word("register") || verb.is_word("status"));
        let group =
            self.get_group().or(self.get_pending_group()).filter(|_| depends_on_group).cloned();
        group.is_some_and(|group| self.queue_check(&group))
    }

    /// Queues a lookup of `name` before the next message is sent. Returns whether it is a peer to
    /// check.
    pub(super) fn queue_check(&mut self, name: &Name) -> bool {
        let (check, is_needed) =
            (Check::Peer(name.clone()), self.is_current() && self.is_peer(name));
        if is_needed && !self.monitor.checks.contains(&check) {
            self.monitor.checks.push_back(check);
        }
        is_needed
    }

    /// Starts to monitor a group that this repository has asked to join.
    pub(super) fn monitor_new_group(&mut self, group: &Name) {
        self.queue_check(group);
        self.schedule_round(MIN_ROUND_INTERVAL);
    }

    /// Makes the next round start within `delay` milliseconds.
    pub(super) fn schedule_round(&mut self, delay: u64) {
        if self.is_current() {
            let time = self.now.saturating_add(delay);
            let next_round_time = self.monitor.next_round_time.get_or_insert(time);
            *next_round_time = time.min(*next_round_time);
        }
    }

    pub(super) fn schedule_round_of_all_members(&mut self) {
        self.monitor.includes_all_members = true;
        self.schedule_round(MIN_ROUND_INTERVAL);
    }

    pub(super) fn is_waiting_for_peers(&self) -> bool {
        !(self.calls.open.is_empty()
            && self.initiatives.open.is_empty()
            && self.proposals.open.is_empty()
            && self.monitor.missing_since.is_empty())
    }

    /// Keeps a round scheduled for as long as something is open.
    pub(super) fn schedule_periodic_round(&mut self) {
        if !self.is_waiting_for_peers() {
            self.monitor.round_interval = 0;
        } else if self.monitor.next_round_time.is_none() {
            let doubled = self.monitor.round_interval.saturating_mul(2);
            self.monitor.round_interval = doubled.clamp(MIN_ROUND_INTERVAL, MAX_ROUND_INTERVAL);
            self.schedule_round(self.monitor.round_interval);
        }
    }

    /// When [`Repository::poll_peers`] next has work to do.
    pub(super) fn get_next_poll_time(&self) -> Option<u64> {
        if self.monitor.round.is_empty() { self.monitor.next_round_time } else { Some(self.now) }
    }

    /// Starts a round if one is due, and queues the round's next lookup.
    pub(super) fn poll_peers(&mut self) {
        let now = self.now;
        if self.monitor.round.is_empty()
            && self.monitor.next_round_time.take_if(|time| *time <= now).is_some()
        {
            self.start_round();
        }
        if let Some(name) = self.monitor.round.pop_first() {
            self.queue_check(&name);
        }
    }

    fn start_round(&mut self) {
        let mut monitor = std::mem::take(&mut self.monitor);
        monitor.agent_ids.retain(|name, _| self.is_peer(name));
        monitor.missing_since.retain(|name, _| self.is_peer(name));
        monitor.round.extend(monitor.missing_since.keys().chain(self.get_group()).cloned());
        monitor.round.extend(self.initiatives.open.values().map(|it| it.to.clone()));
        for call in self.calls.open.values() {
            let requester = call.get_requester().map(|requester| &requester.peer.name);
            monitor.round.extend(call.awaited.iter().chain(requester).cloned());
        }
        if std::mem::take(&mut monitor.includes_all_members) {
            monitor.round.extend(self.members.keys().cloned());
        }
        self.monitor = monitor;
    }

    fn is_peer(&self, name: &Name) -> bool {
        self.is_member_or_candidate(name)
            || self.get_group() == Some(name)
            || self.initiatives.find(|initiative| initiative.to == *name).is_some()
    }

    fn is_member_or_candidate(&self, name: &Name) -> bool {
        self.members.contains_key(name)
            || self.calls.find(|call| call.is_requested_by(name)).is_some()
    }

    fn handle_name_holder(&mut self, name: &Name, holder: NameHolder) {
        let has_other_owner = self.find_owner(name).is_some_and(|owner| *owner != holder.owner);
        let known_id = self.monitor.agent_ids.entry(name.clone());
        if *known_id.or_insert_with(|| holder.agent_id.clone()) != holder.agent_id
            || has_other_owner
        {
            return self.handle_missing_peer(name, "another agent has its name now");
        }
        self.monitor.missing_since.remove(name);
        if self.get_pending_group() == Some(name) {
            self.advance_handshake(holder);
        }
    }

    fn handle_missing_peer(&mut self, name: &Name, reason: &str) {
        self.remove_missing_group(name, reason);
        if self.is_member_or_candidate(name) {
            let since = *self.monitor.missing_since.entry(name.clone()).or_insert(self.now);
            if self.now.abs_diff(since) < REMOVAL_DELAY {
                return self.schedule_round(REMOVAL_DELAY);
            }
            self.remove_missing_member(name);
        }
    }

    /// Handles a `register` from `agent_id`. If that is not the agent that joined or asked to join
    /// under this name, the earlier one is gone, and this one starts as a newcomer.
    pub(super) fn remove_replaced_member(&mut self, name: &Name, agent_id: &str) {
        let is_same_agent = self.monitor.agent_ids.get(name).is_some_and(|id| id == agent_id);
        if self.is_current() && self.is_member_or_candidate(name) && !is_same_agent {
            self.remove_missing_member(name);
        }
    }

    /// Handles an `error` in which the group or a member denies the membership. It was deleted and
    /// created again, or it has removed this repository.
    pub(super) fn handle_membership_error(&mut self, error: &Message, peer: &Peer) {
        let (reason, name) = (error.get_str("content").unwrap_or_default(), &peer.name);
        let denies = |member: &Name, group: &Name| {
            reason
                == RepositoryError::NotAMember { member: member.clone(), group: group.clone() }
                    .to_string()
        };
        let is_no_group = reason == RepositoryError::NotAGroup(name.clone()).to_string();
        if self.get_group() == Some(name) && (denies(&self.name, name) || is_no_group) {
            self.remove_missing_group(name, reason);
        } else if self.members.contains_key(name) && denies(name, &self.name) {
            self.remove_missing_member(name);
            // The error may be older than an admission, which the member must then also undo.
            self.send_expulsion_notice(name);
        }
    }

    /// Finds members whose agents were replaced before their ids were recorded. A member ignores the
    /// closing of a call that never existed, and any other repository answers it with an `error`.
    pub(super) fn verify_memberships(&mut self) {
        let closing = Outcome::Withdrawn.with_reason("").to_message("pool-deny");
        self.outbox.send(self.members.keys(), closing.with("in-reply-to", Proposal::format_id(0)));
        self.schedule_round_of_all_members();
    }

    /// Removes a member or a candidate that no longer exists. It receives no results: another agent
    /// with its name would mistake them for those of its own initiatives.
    fn remove_missing_member(&mut self, name: &Name) {
        // A group may have asked to join its own member.
        self.remove_missing_group(name, "it no longer exists");
        self.monitor.missing_since.remove(name);
        self.monitor.agent_ids.remove(name);
        self.remove_awaited_member(name);
        let vote_result = Outcome::Withdrawn.with_reason(format!("{name} no longer exists"));
        for number in self.calls.find_all(|call| call.is_requested_by(name)) {
            if let Some(call) = self.take_call(number) {
                self.announce_result(&call, &vote_result);
            }
        }
        self.detach_initiatives_from(name);
        self.remove_member(name);
    }
}
