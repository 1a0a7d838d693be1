//! Initiatives: a repository's requests to its group. Each ends with exactly one result. For a
//! change, only the group issues it, unless the group is gone: a withdrawal only requests an
//! earlier result.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::challenges::PendingChallenge;
use super::commands::Waiter;
use super::group::Requester;
use super::membership::Handshake;
use super::registry::Numbered;
use super::vote_result::{Outcome, VoteResult};
use super::{Kind, Parent, Peer, Repository};
use crate::content::KnowledgeBase;
use crate::motion::{Attribution, Fields, Motion, MotionSummary, Operation, Result};
use crate::{Name, RepositoryError};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Initiative {
    pub to: Name,
    outline: MotionSummary,
    credit: Attribution,
    pub behalf: Initiator,
    pub is_withdrawn: bool,
    verdict: Option<VoteResult>,
    #[serde(default)]
    pub handshake: Handshake,
    #[serde(default)]
    pub challenge: Option<PendingChallenge>,
}

/// The party for which an initiative is sent.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Initiator {
    /// The owner, with the originating command until that has been answered.
    Owner(Option<Waiter>),
    Member(Requester),
    /// A call to admit a group, which must not close a cycle.
    Call(u64),
}

impl Numbered for Initiative {
    const ID_PREFIX: char = 'i';
    const ITEM_NAME: &str = "initiative";
    const LIST_COMMAND: &str = "initiatives";
}

impl Initiative {
    pub fn is_leave(&self) -> bool {
        matches!(self.outline.motion, Motion { up: 0, act: Operation::Leave })
    }

    pub fn is_lineage(&self) -> bool {
        matches!(self.outline.motion.act, Operation::Lineage(_))
    }

    pub fn is_registration(&self) -> bool {
        matches!(self.outline.motion, Motion { up: 0, act: Operation::Register(_) })
    }

    pub fn to_row(&self, number: u64) -> Message {
        let row =
            Message::new("initiative").with("id", Self::format_id(number)).with("group", &self.to);
        let row = self.credit.add_fields_to(self.outline.add_fields_to(row));
        match &self.verdict {
            Some(verdict) => verdict.add_fields_to(row),
            None if self.is_withdrawn => row.with("status", Value::word("withdrawing")),
            None => row.with("status", Value::word("open")),
        }
    }
}

impl<K: KnowledgeBase> Repository<K> {
    /// The group that this repository has asked to join.
    pub(super) fn get_pending_group(&self) -> Option<&Name> {
        self.initiatives.open.values().find(|it| it.is_registration()).map(|it| &it.to)
    }

    /// Returns the recipient of a motion, or an error if it cannot be sent now.
    pub(super) fn resolve_destination(&self, up: usize, act: &Operation) -> Result<Name> {
        let member = self.name.clone();
        let (0, Operation::Register(requested_group)) = (up, act) else {
            let is_leave = matches!((up, act), (0, Operation::Leave)) && self.is_current();
            return match (self.get_group(), self.get_pending_group(), &self.lost_group) {
                (Some(group), ..) => Ok(group.clone()),
                (None, Some(group), _) | (None, None, Some(group)) if is_leave => Ok(group.clone()),
                (None, None, Some(group)) => {
                    Err(RepositoryError::GroupGone { member, group: group.clone() })
                }
                _ => Err(RepositoryError::NoGroup(member)),
            };
        };
        match (self.get_group().cloned(), self.get_pending_group().cloned()) {
            _ if *requested_group == member => Err(RepositoryError::JoinsItself(member)),
            (Some(group), _) => Err(RepositoryError::HasGroup { member, group }),
            (_, Some(group)) => Err(RepositoryError::IsJoining { member, group }),
            (None, None) => Ok(requested_group.clone()),
        }
    }

    pub(super) fn start_initiative(
        &mut self,
        to: Name,
        motion: Motion,
        credit: Attribution,
        behalf: Initiator,
    ) {
        let mut message = credit.add_fields_to(motion.to_message());
        if self.kind == Kind::Group && message.verb() == "register" {
            message.set("kind", Value::word("group"));
        }
        let is_direct = motion.up == 0 && self.is_current();
        match motion.act {
            Operation::Leave if is_direct => {
                self.withdraw_registration();
                self.send_initiative_message(message, to, motion, credit, behalf);
                self.complete_leave(self.initiatives.last);
            }
            Operation::Register(_) if is_direct => {
                self.discard_stale_agent_id(&to);
                self.send_initiative_message(message, to.clone(), motion, credit, behalf);
                self.monitor_new_group(&to);
            }
            Operation::Lineage(_) => {
                self.send_initiative_message(message, to.clone(), motion, credit, behalf);
                self.queue_check(&to);
            }
            _ => self.send_initiative_message(message, to, motion, credit, behalf),
        }
    }

    pub(super) fn send_initiative_message(
        &mut self,
        message: Message,
        to: Name,
        motion: Motion,
        credit: Attribution,
        behalf: Initiator,
    ) {
        let mut outline = MotionSummary::new(motion);
        outline.truncate_change();
        let initiative = Initiative {
            to: to.clone(),
            outline,
            credit,
            behalf,
            is_withdrawn: false,
            verdict: None,
            handshake: Handshake::default(),
            challenge: None,
        };
        let number = self.initiatives.add(initiative);
        self.outbox.send_initiative(
            &to,
            message.with("reply-with", Initiative::format_id(number)),
            number,
        );
    }

    /// Handles the `result` of sending initiative `number`. Its command is answered now, unless it
    /// waits for the vote.
    pub(super) fn handle_initiative_sent(
        &mut self,
        number: u64,
        result: std::result::Result<(), String>,
    ) {
        if let Err(reason) = result {
            return self.close_initiative(number, Outcome::Failed.with_reason(reason));
        }
        if let Some(initiative) = self.initiatives.open.get_mut(&number)
            && !matches!(initiative.outline.motion.act, Operation::Evaluate(_))
            && initiative.challenge.is_none()
            && let Initiator::Owner(waiter) = &mut initiative.behalf
            && let Some(waiter) = waiter.take()
        {
            let row = initiative.to_row(number);
            self.reply_with_rows(waiter, vec![row]);
        }
    }

    /// Returns the group that must confirm the withdrawal, if one must.
    pub(super) fn withdraw_initiative(&mut self, id: &str) -> Result<Option<Name>> {
        let number = Initiative::parse_id(id)?;
        if self.is_current() && self.initiatives.find(Initiative::is_registration) == Some(number) {
            self.withdraw_registration();
            return Ok(None);
        }
        let Some(initiative) = self.initiatives.open.get_mut(&number) else {
            let verdict = self.initiatives.closed.get(&number).and_then(|it| it.verdict.as_ref());
            let status =
                verdict.ok_or_else(|| Initiative::build_unknown_id_error(id))?.outcome.as_status();
            return Err(RepositoryError::Closed { id: id.to_owned(), status });
        };
        let Motion { up: 0, act: Operation::Achieve(_) | Operation::Register(_) } =
            initiative.outline.motion
        else {
            return Err(RepositoryError::NotWithdrawable);
        };
        if std::mem::replace(&mut initiative.is_withdrawn, true) {
            return Err(RepositoryError::Closed { id: id.to_owned(), status: "being withdrawn" });
        }
        let group = initiative.to.clone();
        self.send_withdrawal(&group, number);
        Ok(Some(group))
    }

    pub(super) fn send_withdrawal(&mut self, group: &Name, number: u64) {
        let id = Initiative::format_id(number);
        let deny = Message::new("deny").with("content", id.clone()).with("in-reply-to", id);
        self.outbox.send([group], deny);
    }

    pub(super) fn handle_initiative_result(&mut self, message: &Message, peer: Peer) -> Result<()> {
        let is_from_parent = self.get_group() == Some(&peer.name);
        if is_from_parent && message.get("content").is_some_and(|it| it.is_word("expelled")) {
            self.clear_parent();
            return Ok(());
        }
        let number = Initiative::parse_id(message.get_word("in-reply-to")?)?;
        let Some(initiative) = self.initiatives.open.get(&number).filter(|it| it.to == peer.name)
        else {
            return Ok(());
        };
        let verdict = VoteResult::from_message(message)?;
        match initiative.outline.motion {
            _ if !verdict.is_accepted() => {}
            Motion { up: 0, act: Operation::Register(_) } => {
                let next_tell = message.get_count("number")?;
                self.parent = Some(Parent { peer, next_tell, early_tells: [].into() });
                self.lost_group = None;
                // Ids are the group's, so an earlier group's could be mistaken for them.
                self.proposals.closed.clear();
            }
            Motion { up: 0, act: Operation::Leave } if is_from_parent => self.clear_parent(),
            _ => {}
        }
        self.close_initiative(number, verdict);
        Ok(())
    }

    pub(super) fn close_initiative(&mut self, number: u64, verdict: VoteResult) {
        let Some(mut initiative) = self.initiatives.open.remove(&number) else { return };
        initiative.verdict = Some(verdict.clone());
        match std::mem::replace(&mut initiative.behalf, Initiator::Owner(None)) {
            Initiator::Owner(None) => {}
            Initiator::Owner(Some(waiter)) if verdict.outcome == Outcome::Failed => {
                self.answer_command(waiter, verdict.to_notification());
            }
            Initiator::Owner(Some(waiter)) => {
                self.reply_with_rows(waiter, vec![initiative.to_row(number)])
            }
            Initiator::Member(requester) => self.notify_requester(&requester, &verdict),
            Initiator::Call(call) => self.handle_lineage_result(call, verdict),
        }
        if !initiative.is_lineage() {
            self.initiatives.insert_closed(number, initiative);
        }
    }

    pub(super) fn clear_parent(&mut self) {
        self.parent = None;
        let verdict =
            Outcome::Withdrawn.with_reason(format!("{} is no longer a member", self.name));
        for number in self.proposals.find_all(|_| true) {
            self.close_proposal(number, verdict.clone());
        }
    }
}
