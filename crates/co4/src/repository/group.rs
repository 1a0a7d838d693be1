//! How a group handles a request: whether it starts a vote, and what it executes if the vote
//! passes.
//!
//! State can change while a call is open. So every condition is checked twice: when the call opens,
//! and when it passes, before the result is announced.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::calls::{Call, Cause};
use super::initiatives::Initiator;
use super::outbox::Recipient;
use super::vote_result::{Outcome, VoteResult};
use super::{Peer, Repository};
use crate::content::KnowledgeBase;
use crate::motion::{Attribution, Fields, MAX_DEPTH, Motion, Operation, Result, build_number};
use crate::{Name, RepositoryError};

/// Calls that one owner may have open in one group.
const MAX_CALLS: usize = 1000;

/// The sender of a request, and the request's `:reply-with` id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Requester {
    pub peer: Peer,
    pub id: String,
}

impl Requester {
    pub fn from_message(message: &Message, peer: Peer) -> Result<Self> {
        Ok(Self { peer, id: message.get_word("reply-with")?.to_owned() })
    }
}

impl<K: KnowledgeBase> Repository<K> {
    pub(super) fn handle_request(&mut self, message: &Message, peer: Peer) -> Result<()> {
        if !matches!(message.verb(), "register" | "lineage") {
            self.require_member(&peer.name)?;
        }
        let credit = Attribution::from_request(message, &peer.name, &peer.owner)?;
        let requester = Requester::from_message(message, peer)?;
        if message.verb() == "register" {
            let is_group = message.get("kind").is_some_and(|kind| kind.is_word("group"));
            return self.process_registration(is_group, credit, requester);
        }
        self.process_motion(
            Motion::from_message(message, &self.build_blank_node_scope())?,
            credit,
            requester,
        )
    }

    pub(super) fn process_motion(
        &mut self,
        motion: Motion,
        credit: Attribution,
        requester: Requester,
    ) -> Result<()> {
        match (motion.up, &motion.act) {
            (0, Operation::Evaluate(change)) => {
                let evaluation = self.content.evaluate_change(change);
                self.notify_requester(&requester, &evaluation.into());
                return Ok(());
            }
            (0, Operation::Leave) => {
                self.remove_member(&requester.peer.name);
                self.notify_requester(&requester, &VoteResult::ACCEPTED);
                return Ok(());
            }
            (0, Operation::Lineage(path)) => {
                return self.trace_lineage(path.clone(), credit, Initiator::Member(requester));
            }
            (_, Operation::Tell(_) | Operation::Lineage(_)) => {
                return Err(RepositoryError::UnknownVerb(motion.act.verb().to_owned()));
            }
            (0, Operation::Achieve(change)) => {
                if let Some(conflict) = self.content.evaluate_change(change).into_conflict() {
                    return Err(RepositoryError::Contradictory(conflict));
                }
            }
            (0, Operation::Expel(member)) if *member == requester.peer.name => {
                return Err(RepositoryError::ExpelsItself(member.clone()));
            }
            (0, Operation::Expel(member)) => self.require_member(member)?,
            (up, act) => drop(self.resolve_destination(up.saturating_sub(1), act)?),
        }
        self.start_vote(motion, credit, requester).map(drop)
    }

    pub(super) fn check_call_limit(&self, requester: &Requester) -> Result<()> {
        let requesters = self.calls.open.values().filter_map(Call::get_requester);
        if requesters.filter(|other| other.peer.owner == requester.peer.owner).count() >= MAX_CALLS
        {
            return Err(RepositoryError::TooManyCalls(MAX_CALLS));
        }
        Ok(())
    }

    fn start_vote(
        &mut self,
        motion: Motion,
        credit: Attribution,
        requester: Requester,
    ) -> Result<u64> {
        self.check_call_limit(&requester)?;
        Ok(self.open_call(self.build_question(motion, credit), Cause::Request(requester)))
    }

    fn process_registration(
        &mut self,
        is_group: bool,
        credit: Attribution,
        requester: Requester,
    ) -> Result<()> {
        let (member, group) = (requester.peer.name.clone(), self.name.clone());
        if member == group {
            return Err(RepositoryError::JoinsItself(member));
        } else if self.members.contains_key(&member) {
            return Err(RepositoryError::HasGroup { member, group });
        } else if self.calls.find(|call| call.is_requested_by(&member)).is_some() {
            return Err(RepositoryError::IsJoining { member, group });
        }
        let call =
            self.start_vote(Operation::Register(member.clone()).into(), credit.clone(), requester)?;
        if is_group {
            self.calls.open.entry(call).and_modify(|call| call.awaits_lineage = true);
            if let Err(error) = self.trace_lineage(vec![member], credit, Initiator::Call(call)) {
                self.close_call(call, error.into());
            }
        }
        Ok(())
    }

    /// Forwards a cycle check to the root group: it fails if any ancestor is already in `path`.
    ///
    /// It also follows pending registrations. So among groups that are about to form a cycle, at
    /// least the last requester sees all the other links, however the requests overlap.
    fn trace_lineage(
        &mut self,
        mut path: Vec<Name>,
        credit: Attribution,
        behalf: Initiator,
    ) -> Result<()> {
        if path.contains(&self.name) {
            return Err(RepositoryError::Cycle(self.name.clone()));
        } else if path.len() >= MAX_DEPTH {
            return Err(RepositoryError::TooDeep(MAX_DEPTH));
        }
        path.push(self.name.clone());
        match (self.get_group().or(self.get_pending_group()).cloned(), behalf) {
            (Some(above), behalf) => {
                self.start_initiative(above, Operation::Lineage(path).into(), credit, behalf)
            }
            (None, Initiator::Member(requester)) => {
                self.notify_requester(&requester, &VoteResult::ACCEPTED)
            }
            (None, Initiator::Call(call)) => self.handle_lineage_result(call, VoteResult::ACCEPTED),
            (None, Initiator::Owner(_)) => {}
        }
        Ok(())
    }

    /// Closes the call for a withdrawn request. If none is open, its result has already been sent.
    pub(super) fn handle_withdrawal(&mut self, message: &Message, peer: &Peer) -> Result<()> {
        let id = message.get_word("in-reply-to")?;
        let is_target = |requester: &Requester| {
            (&requester.peer.name, &requester.peer.owner) == (&peer.name, &peer.owner)
                && requester.id.eq_ignore_ascii_case(id)
        };
        let Some(call) = self.calls.find(|call| call.get_requester().is_some_and(is_target)) else {
            return Ok(());
        };
        let motion = &self.calls.open[&call].question.outline.motion;
        let Motion { up: 0, act: Operation::Achieve(_) | Operation::Register(_) } = motion else {
            return Err(RepositoryError::NotWithdrawable);
        };
        self.close_call(call, Outcome::Withdrawn.with_reason(format!("{} withdrew it", peer.name)));
        Ok(())
    }

    /// Executes the motion of `call`, which all members have accepted, if it is still valid.
    pub(super) fn execute_call(&mut self, call: Call) {
        let Some(requester) = call.get_requester().cloned() else { return };
        let Motion { up, act } = &call.question.outline.motion;
        match (up.checked_sub(1), act) {
            (Some(up), act) => match self.resolve_destination(up, act) {
                Ok(to) => {
                    self.announce_result(&call, &VoteResult::ACCEPTED);
                    let motion = Motion { up, ..call.question.outline.motion };
                    self.start_initiative(
                        to,
                        motion,
                        call.question.credit,
                        Initiator::Member(requester),
                    );
                }
                Err(error) => self.end_call(&call, &error.into()),
            },
            (None, Operation::Register(_)) => {
                self.announce_result(&call, &VoteResult::ACCEPTED);
                self.admit_member(requester);
            }
            (None, Operation::Expel(member)) => {
                self.end_call(&call, &VoteResult::ACCEPTED);
                self.remove_member(member);
                self.send_expulsion_notice(member);
            }
            (None, _) => self.commit_call(&call),
        }
    }

    fn admit_member(&mut self, Requester { peer: Peer { name, owner }, id }: Requester) {
        let welcome =
            VoteResult::ACCEPTED.to_notification().with("number", build_number(self.history.len()));
        self.outbox.send_reply(Recipient::Name(name.clone()), Some(&id), welcome);
        self.send_full_content(&name);
        self.add_awaited_member(&name);
        self.members.insert(name, owner);
    }

    pub(super) fn send_expulsion_notice(&mut self, member: &Name) {
        self.outbox.send([member], Message::new("notify").with("content", Value::word("expelled")));
    }

    pub(super) fn remove_member(&mut self, member: &Name) {
        self.members.remove(member);
        self.remove_awaited_member(member);
        let vote_result = Outcome::Withdrawn.with_reason(format!("{member} is no longer a member"));
        for call in self
            .calls
            .find_all(|it| it.is_requested_by(member) || it.get_expulsion_target() == Some(member))
        {
            self.close_call(call, vote_result.clone());
        }
    }

    pub(super) fn require_member(&self, member: &Name) -> Result<()> {
        if self.members.contains_key(member) {
            return Ok(());
        }
        Err(RepositoryError::NotAMember { member: member.clone(), group: self.name.clone() })
    }

    pub(super) fn notify_requester(&mut self, requester: &Requester, vote_result: &VoteResult) {
        let to = Recipient::Name(requester.peer.name.clone());
        self.outbox.send_reply(to, Some(&requester.id), vote_result.to_notification());
    }
}
