//! Calls for comments: a group's votes.
//!
//! A call keeps the *set* of members whose votes it awaits, and passes when that set is empty. A
//! new member is added to every set and a departing member is removed, so a call that passes has
//! been accepted by all current members. The first vote that is not an accept closes the call.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::group::Requester;
use super::proposals::Proposal;
use super::registry::Numbered;
use super::vote_result::{Outcome, VoteResult};
use super::{Peer, Repository};
use crate::content::KnowledgeBase;
use crate::motion::{
    Attribution, Fields, Motion, MotionSummary, Operation, Result, build_name_list, build_number,
};
use crate::{Name, RepositoryError};

/// If a deadline is noticed this many milliseconds late, it expired while the group was not
/// running.
const MAX_DEADLINE_LATENESS: u64 = 10_000;
/// The milliseconds then allowed for the delivery of votes sent in the meantime.
const GRACE_PERIOD: u64 = 60_000;

/// The subject of a call. It is identical in every group below the deciding one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Question {
    pub outline: MotionSummary,
    pub credit: Attribution,
    pub decided_in: Name,
}

impl Question {
    pub fn from_message(message: &Message, blank_node_scope: &str) -> Result<Self> {
        Ok(Self {
            outline: MotionSummary::new(Motion::from_message(
                &message.get_inner_message()?,
                blank_node_scope,
            )?),
            credit: Attribution::from_message(message)?,
            decided_in: message.get_name("decided-in")?,
        })
    }

    pub fn add_fields_to(&self, row: Message) -> Message {
        self.credit
            .add_fields_to(self.outline.add_fields_to(row))
            .with("decided-in", &self.decided_in)
    }
}

/// The reason a call was opened, which determines who receives its result.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Cause {
    Request(Requester),
    /// It relays the parent's call.
    Proposal(u64),
    /// It decides whether to apply a log entry.
    Entry(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Call {
    number: u64,
    pub question: Question,
    pub cause: Cause,
    pub awaited: BTreeSet<Name>,
    pub accepted: BTreeSet<Name>,
    /// It would admit a group, and it is not known yet whether that would close a cycle.
    pub awaits_lineage: bool,
    deadline: u64,
}

impl Call {
    pub fn get_requester(&self) -> Option<&Requester> {
        match &self.cause {
            Cause::Request(asker) => Some(asker),
            Cause::Proposal(_) | Cause::Entry(_) => None,
        }
    }

    /// Returns the member that this call would expel from this group.
    pub fn get_expulsion_target(&self) -> Option<&Name> {
        match (&self.cause, &self.question.outline.motion) {
            (Cause::Request(_), Motion { up: 0, act: Operation::Expel(member) }) => Some(member),
            _ => None,
        }
    }

    pub fn is_requested_by(&self, member: &Name) -> bool {
        self.get_requester().is_some_and(|asker| asker.peer.name == *member)
    }

    pub fn build_ask_all(&self) -> Message {
        let Question { outline, credit, decided_in } = &self.question;
        let message = Message::new("ask-all").with("reply-with", Proposal::format_id(self.number));
        credit
            .add_fields_to(message)
            .with("decided-in", decided_in)
            .with("content", outline.motion.to_message())
    }

    /// Builds a row that lists the members that have accepted and those still awaited.
    pub fn build_tally_row(&self) -> Message {
        let row = Message::new("call").with("id", Proposal::format_id(self.number));
        let row = row
            .with("awaited", build_name_list(&self.awaited))
            .with("accepted-by", build_name_list(&self.accepted));
        let row = row.with("deadline", build_number(self.deadline));
        match self.get_requester() {
            Some(Requester { peer, id }) => {
                row.with("asker", &peer.name).with("initiative", Value::word(id))
            }
            None => row,
        }
    }

    pub fn to_row(&self) -> Message {
        self.question.add_fields_to(self.build_tally_row()).with("status", Value::word("open"))
    }
}

impl<K: KnowledgeBase> Repository<K> {
    /// Sets the current time, in milliseconds since the Unix epoch.
    pub fn set_time(&mut self, now: u64) {
        self.now = now;
    }

    /// Rejects the calls that are past their deadline, and runs the other timers. Deliver all waiting
    /// mail first.
    pub fn run_timers(&mut self) {
        self.expire_challenge_commands();
        self.poll_peers();
        let (now, is_current) = (self.now, self.is_current());
        let expulsion_targets: BTreeSet<_> =
            self.calls.open.values().filter_map(Call::get_expulsion_target).cloned().collect();
        for number in self.calls.find_all(|call| call.deadline <= now) {
            let Some(call) = self.calls.open.get_mut(&number) else { continue };
            if now - call.deadline > MAX_DEADLINE_LATENESS {
                call.deadline = now.saturating_add(GRACE_PERIOD);
                continue;
            }
            // Otherwise two unresponsive members would block each other's expulsion indefinitely.
            let is_supported_expulsion =
                call.get_expulsion_target().is_some() && !call.accepted.is_empty();
            if is_current && is_supported_expulsion && call.awaited.is_subset(&expulsion_targets) {
                call.accepted.append(&mut call.awaited);
                continue;
            }
            let unresponsive: Vec<_> = call.awaited.iter().map(Name::as_str).collect();
            let unresponsive = if unresponsive.is_empty() {
                "the groups above".into()
            } else {
                unresponsive.join(", ")
            };
            let reason = format!("no answer from {unresponsive} by the deadline");
            self.close_call(number, Outcome::Rejected.with_reason(reason));
        }
        self.process_ready_work();
    }

    /// Returns the time until [`Repository::run_timers`] must be called.
    pub fn get_next_timeout(&self) -> Option<Duration> {
        let deadlines = self.calls.open.values().map(|call| call.deadline);
        let first = deadlines
            .chain(self.get_next_poll_time())
            .chain(self.get_challenge_deadline())
            .min()?;
        Some(Duration::from_millis(first.saturating_sub(self.now)))
    }

    pub(super) fn build_question(&self, motion: Motion, credit: Attribution) -> Question {
        Question { outline: MotionSummary::new(motion), credit, decided_in: self.name.clone() }
    }

    pub(super) fn open_call(&mut self, question: Question, cause: Cause) -> u64 {
        let mut call = Call {
            number: self.calls.last + 1,
            question,
            cause,
            awaited: self.members.keys().cloned().collect(),
            accepted: BTreeSet::new(),
            awaits_lineage: false,
            deadline: self.now.saturating_add(self.settings.deadline),
        };
        if let Some(target) = call.get_expulsion_target().cloned() {
            call.awaited.remove(&target);
        }
        self.outbox.send(&call.awaited, call.build_ask_all());
        self.calls.add(call)
    }

    /// Makes every open call also await `new_member`.
    pub(super) fn add_awaited_member(&mut self, new_member: &Name) {
        for call in self.calls.open.values_mut() {
            call.awaited.insert(new_member.clone());
            self.outbox.send([new_member], call.build_ask_all());
        }
    }

    pub(super) fn remove_awaited_member(&mut self, former_member: &Name) {
        for call in self.calls.open.values_mut() {
            call.awaited.remove(former_member);
            call.accepted.remove(former_member);
        }
    }

    pub(super) fn handle_vote(&mut self, message: &Message, voter: Peer) -> Result<()> {
        self.require_member(&voter.name)?;
        let (id, vote) = (message.get_word("in-reply-to")?, VoteResult::from_message(message)?);
        let number = Proposal::parse_id(id)?;
        let Some(call) = self.calls.open.get_mut(&number) else {
            return match vote.outcome {
                _ if number == 0 || number > self.calls.last => {
                    Err(Proposal::build_unknown_id_error(id))
                }
                // A challenge is an initiative, so even a late one must receive a result.
                Outcome::Challenged => {
                    Err(RepositoryError::Closed { id: id.to_owned(), status: "closed" })
                }
                _ => Ok(()),
            };
        };
        if !call.awaited.contains(&voter.name) {
            return Err(RepositoryError::Answered(id.to_owned()));
        }
        match vote.outcome {
            Outcome::Accepted => {
                call.awaited.remove(&voter.name);
                call.accepted.insert(voter.name);
            }
            Outcome::Rejected => {
                self.close_call(
                    number,
                    Outcome::Rejected.with_reason(format_vote_reason(&voter, &vote.reason)),
                );
            }
            Outcome::Challenged => {
                let challenger = voter.name.clone();
                let result = self.handle_challenge(number, message, voter);
                // Only repositories send `:owner`. A script that was asked again would repeat itself.
                if result.is_err() && self.is_current() && message.get("owner").is_some() {
                    self.repeat_call(number, &challenger);
                }
                result?;
            }
            _ => {
                return Err(RepositoryError::MissingField {
                    key: "content",
                    what: "accept, reject or challenge",
                });
            }
        }
        Ok(())
    }

    /// Replaces call `number` with the challenger's call on both changes, if they are consistent
    /// together.
    fn handle_challenge(&mut self, number: u64, message: &Message, voter: Peer) -> Result<()> {
        let Some(Call { cause: Cause::Request(_), question, .. }) = self.calls.open.get(&number)
        else {
            return Err(RepositoryError::NotChallengeable);
        };
        let Motion { up: 0, act: Operation::Achieve(first) } = &question.outline.motion else {
            return Err(RepositoryError::NotChallengeable);
        };
        let combined_change =
            first.compose_with(&message.get_change(&self.build_blank_node_scope())?);
        let (credit, requester) = (
            Attribution::from_request(message, &voter.name, &voter.owner)?,
            Requester::from_message(message, voter)?,
        );
        if self.is_current() {
            self.check_challenge(number, &combined_change, &requester)?;
        }
        self.close_call(
            number,
            Outcome::Challenged.with_reason(format_vote_reason(&requester.peer, &credit.comment)),
        );
        self.process_motion(Operation::Achieve(combined_change).into(), credit, requester)
    }

    /// Handles the result of the cycle check for call `number`, which would admit a group.
    pub(super) fn handle_lineage_result(&mut self, number: u64, vote_result: VoteResult) {
        match self.calls.open.get_mut(&number) {
            Some(call) if vote_result.is_accepted() => call.awaits_lineage = false,
            _ => self.close_call(number, vote_result),
        }
    }

    /// Executes one call that all members have accepted. Returns whether there was one.
    pub(super) fn complete_accepted_call(&mut self) -> bool {
        let ready = self.calls.find(|call| call.awaited.is_empty() && !call.awaits_lineage);
        let Some(call) = ready.and_then(|number| self.take_call(number)) else { return false };
        match call.cause {
            Cause::Request(_) => self.execute_call(call),
            Cause::Entry(_) => self.commit_call(&call),
            Cause::Proposal(_) => self.end_call(&call, &VoteResult::ACCEPTED),
        }
        true
    }

    pub(super) fn take_call(&mut self, number: u64) -> Option<Call> {
        self.calls.open.remove(&number)
    }

    pub(super) fn close_call(&mut self, number: u64, vote_result: VoteResult) {
        if let Some(call) = self.take_call(number) {
            self.end_call(&call, &vote_result);
        }
    }

    /// Sends `vote_result` to the voters and to the originator of `call`.
    pub(super) fn end_call(&mut self, call: &Call, vote_result: &VoteResult) {
        self.announce_result(call, vote_result);
        match &call.cause {
            Cause::Request(asker) => self.notify_requester(asker, vote_result),
            Cause::Proposal(proposal) => self.send_vote(*proposal, vote_result),
            Cause::Entry(entry) => self.close_entry(*entry, vote_result.clone()),
        }
    }

    pub(super) fn announce_result(&mut self, call: &Call, vote_result: &VoteResult) {
        let verb = if vote_result.is_accepted() { "pool-notify" } else { "pool-deny" };
        let message =
            vote_result.to_message(verb).with("in-reply-to", Proposal::format_id(call.number));
        self.outbox.send(call.awaited.union(&call.accepted), message);
    }
}

fn format_vote_reason(peer: &Peer, comment: &str) -> String {
    format!("{}: {}", peer.name, if comment.is_empty() { "no reason given" } else { comment })
}
