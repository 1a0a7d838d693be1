//! A member's side of joining and leaving. No step depends on a reply from the group.
//!
//! Any agent can hold a name, and a vote on a new member can take weeks. So a registration that has
//! no result is followed by a `ping`, which every repository answers immediately with an `error`.
//! An agent that runs on a reachable host and does not answer it is not a repository.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::initiatives::{Initiative, Initiator};
use super::peers::{Check, MIN_ROUND_INTERVAL, NameHolder};
use super::registry::Numbered;
use super::vote_result::{Outcome, VoteResult};
use super::{Peer, Repository};
use crate::content::KnowledgeBase;
use crate::motion::{Motion, Operation};
use crate::{Name, RepositoryError};

/// The verb of the message, and also its `:reply-with`.
const PING: &str = "ping";
/// Milliseconds that an agent has to answer a `ping`, while its host is reachable.
const PING_TIMEOUT: u64 = 10_000;
/// Milliseconds between probes of a host that is unreachable.
const PROBE_INTERVAL: u64 = 60_000;

/// What is known about whether the recipient of a registration is a repository.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) enum Handshake {
    #[default]
    NotStarted,
    /// No `ping` is sent before `ping_time`, since most results arrive sooner.
    Scheduled {
        ping_time: u64,
    },
    PingSent {
        probe_time: u64,
        was_reachable: bool,
    },
    Acknowledged,
}

impl<K: KnowledgeBase> Repository<K> {
    fn get_handshake(&mut self) -> Option<&mut Handshake> {
        let mut initiatives = self.initiatives.open.values_mut();
        initiatives.find(|it| it.is_registration()).map(|it| &mut it.handshake)
    }

    /// Takes the next step, after a lookup has shown that `holder` has the group's name.
    pub(super) fn advance_handshake(&mut self, holder: NameHolder) {
        let (now, Some(group)) = (self.now, self.get_pending_group().cloned()) else { return };
        let Some(handshake) = self.get_handshake() else { return };
        match *handshake {
            Handshake::NotStarted => {
                *handshake = Handshake::Scheduled { ping_time: now + MIN_ROUND_INTERVAL };
                self.schedule_round(MIN_ROUND_INTERVAL);
            }
            Handshake::Scheduled { ping_time } if now < ping_time => {
                self.schedule_round(ping_time - now);
            }
            Handshake::Scheduled { .. } => {
                let probe_time = now + MIN_ROUND_INTERVAL;
                *handshake = Handshake::PingSent { probe_time, was_reachable: false };
                let ping = Message::new(PING).with("content", &group);
                self.outbox.send([&group], ping.with("reply-with", Value::word(PING)));
                self.schedule_round(MIN_ROUND_INTERVAL);
            }
            Handshake::PingSent { .. } if !holder.is_active => self.update_handshake(false),
            Handshake::PingSent { probe_time, .. } if now < probe_time => {
                self.schedule_round(probe_time - now);
            }
            Handshake::PingSent { .. } => self.monitor.checks.push_back(Check::Host(holder.host)),
            Handshake::Acknowledged => {}
        }
    }

    /// Records whether the `ping` could be delivered now. The second time in a row, it has timed out.
    pub(super) fn update_handshake(&mut self, is_reachable: bool) {
        let (now, Some(group)) = (self.now, self.get_pending_group().cloned()) else { return };
        let Some(Handshake::PingSent { probe_time, was_reachable }) = self.get_handshake() else {
            return;
        };
        if is_reachable && *was_reachable {
            let error =
                RepositoryError::NotARepository { name: group, seconds: PING_TIMEOUT / 1000 };
            return self.cancel_registration(error.into());
        }
        *probe_time = now + if is_reachable { PING_TIMEOUT } else { PROBE_INTERVAL };
        *was_reachable = is_reachable;
        if is_reachable {
            self.schedule_round(PING_TIMEOUT);
        }
    }

    pub(super) fn handle_ping_reply(&mut self, error: &Message, peer: &Peer) {
        if error.get_str("in-reply-to") == Some(PING)
            && self.get_pending_group() == Some(&peer.name)
            && let Some(handshake) = self.get_handshake()
        {
            *handshake = Handshake::Acknowledged;
        }
    }

    /// Ends the open registration, if there is one. The group may have just admitted this repository,
    /// so a `leave` follows the withdrawal.
    pub(super) fn cancel_registration(&mut self, vote_result: VoteResult) {
        let Some(number) = self.initiatives.find(Initiative::is_registration) else { return };
        let group = self.initiatives.open[&number].to.clone();
        self.send_withdrawal(&group, number);
        self.initiatives.last += 1;
        let leave = Motion::from(Operation::Leave).to_message();
        self.outbox
            .send([&group], leave.with("reply-with", Initiative::format_id(self.initiatives.last)));
        self.close_initiative(number, vote_result);
    }

    pub(super) fn withdraw_registration(&mut self) {
        self.cancel_registration(
            Outcome::Withdrawn.with_reason(format!("{} withdrew it", self.name)),
        );
    }

    /// Completes the `leave` initiative `number`, whose message is in the outbox or has been sent.
    pub(super) fn complete_leave(&mut self, number: u64) {
        self.clear_parent();
        self.lost_group = None;
        self.close_initiative(number, VoteResult::ACCEPTED);
    }

    /// Completes the leaves and the withdrawals of registrations that wait for the group's answer.
    pub(super) fn complete_pending_departures(&mut self) {
        let is_leave = |it: &Initiative| it.is_leave() && self.get_group() == Some(&it.to);
        for number in self.initiatives.find_all(is_leave) {
            self.complete_leave(number);
        }
        if self.initiatives.find(|it| it.is_registration() && it.is_withdrawn).is_some() {
            self.withdraw_registration();
        }
    }

    /// Ends the membership in `group` and all initiatives sent to it, because it is gone.
    pub(super) fn remove_missing_group(&mut self, group: &Name, reason: &str) {
        let vote_result = Outcome::Failed.with_reason(format!("can't reach {group}: {reason}"));
        if self.get_group() == Some(group) {
            for number in self.proposals.find_all(|_| true) {
                self.close_proposal(number, vote_result.clone());
            }
            self.parent = None;
            self.lost_group = Some(group.clone());
        }
        for number in self.initiatives.find_all(|initiative| initiative.to == *group) {
            // A group that is gone is part of no cycle.
            let is_lineage = self.initiatives.open.get(&number).is_some_and(Initiative::is_lineage);
            self.close_initiative(
                number,
                if is_lineage { VoteResult::ACCEPTED } else { vote_result.clone() },
            );
        }
    }

    /// Prevents the results of initiatives forwarded for `member` from being sent to it.
    pub(super) fn detach_initiatives_from(&mut self, member: &Name) {
        for initiative in self.initiatives.open.values_mut() {
            if matches!(&initiative.behalf, Initiator::Member(asker) if asker.peer.name == *member)
            {
                initiative.behalf = Initiator::Owner(None);
            }
        }
    }
}
