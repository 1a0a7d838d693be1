//! Proposals: a member's copies of its group's calls. Each has its call's id, and takes one answer.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::calls::{Cause, Question};
use super::commands::Waiter;
use super::initiatives::Initiator;
use super::registry::Numbered;
use super::vote_result::{Outcome, VoteResult};
use super::{Kind, Repository};
use crate::content::{Change, KnowledgeBase};
use crate::motion::{Attribution, Fields, Motion, Operation, Result, with_diff};
use crate::{Name, RepositoryError};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    asked_by: Name,
    question: Question,
    answer: Option<Outcome>,
    verdict: Option<VoteResult>,
}

impl Numbered for Proposal {
    const ID_PREFIX: char = 'n';
    const ITEM_NAME: &str = "proposal";
    const LIST_COMMAND: &str = "proposals";
}

impl Proposal {
    pub fn is_unanswered(&self) -> bool {
        self.answer.is_none()
    }

    fn get_status(&self) -> &'static str {
        match (&self.verdict, self.answer) {
            (Some(verdict), _) if verdict.is_accepted() => "passed",
            (Some(_), _) => "denied",
            (None, Some(answer)) => answer.as_status(),
            (None, None) => "new",
        }
    }

    pub fn to_row(&self, number: u64) -> Message {
        let row = Message::new("proposal").with("id", Self::format_id(number));
        let row = self.question.add_fields_to(row.with("group", &self.asked_by));
        let row = match &self.verdict {
            Some(verdict) => verdict.add_fields_to(row),
            None => row,
        };
        row.with("status", Value::word(self.get_status()))
    }
}

impl<K: KnowledgeBase> Repository<K> {
    pub(super) fn handle_proposal(&mut self, message: &Message) -> Result<()> {
        let number = Proposal::parse_id(message.get_word("reply-with")?)?;
        if self.proposals.open.contains_key(&number) {
            return Ok(());
        }
        let (asked_by, mut question) = (
            message.get_name("sender")?,
            Question::from_message(message, &self.build_blank_node_scope())?,
        );
        let relayed = (self.kind == Kind::Group).then(|| question.clone());
        if relayed.is_some() {
            question.outline.truncate_change();
        }
        let proposal = Proposal { asked_by, question, answer: None, verdict: None };
        self.proposals.open.insert(number, proposal);
        if self.is_current() {
            // A call is sent again after a challenge of it has been refused.
            self.proposals.closed.remove(&number);
            self.confirm_challenges();
        }
        match relayed {
            // Only a group that joined as a person could have closed a cycle.
            Some(question) if question.decided_in == self.name => {
                self.send_vote(
                    number,
                    &Outcome::Rejected.with_reason(RepositoryError::Cycle(self.name.clone())),
                );
            }
            Some(question) => drop(self.open_call(question, Cause::Proposal(number))),
            None if self.settings.accepts_all => self.send_vote(number, &VoteResult::ACCEPTED),
            None => {}
        }
        Ok(())
    }

    pub(super) fn handle_call_closed(&mut self, message: &Message) -> Result<()> {
        let number = Proposal::parse_id(message.get_word("in-reply-to")?)?;
        let verdict = VoteResult::from_message(message)?;
        self.record_challenged_call(number, &verdict);
        self.close_proposal(number, verdict);
        Ok(())
    }

    pub(super) fn close_proposal(&mut self, number: u64, verdict: VoteResult) {
        let Some(mut proposal) = self.proposals.open.remove(&number) else { return };
        let relay = self.calls.find(|it| matches!(it.cause, Cause::Proposal(of) if of == number));
        if let Some(call) = relay.and_then(|relay| self.take_call(relay)) {
            self.announce_result(&call, &verdict);
        }
        proposal.question.outline.truncate_change();
        proposal.verdict = Some(verdict);
        self.proposals.insert_closed(number, proposal);
    }

    /// Returns the number of the proposal `id`, which must still be unanswered.
    pub(super) fn find_unanswered_proposal(&self, id: &str) -> Result<u64> {
        let number = Proposal::parse_id(id)?;
        let proposal = self.proposals.open.get(&number).or(self.proposals.closed.get(&number));
        match proposal.ok_or_else(|| Proposal::build_unknown_id_error(id))? {
            Proposal { answer: Some(_), .. } => Err(RepositoryError::Answered(id.to_owned())),
            Proposal { verdict: None, .. } => Ok(number),
            closed => {
                Err(RepositoryError::Closed { id: id.to_owned(), status: closed.get_status() })
            }
        }
    }

    pub(super) fn send_vote(&mut self, number: u64, answer: &VoteResult) {
        let Some(proposal) = self.proposals.open.get_mut(&number) else { return };
        proposal.answer = Some(answer.outcome);
        let reply = answer.to_message("reply").with("in-reply-to", Proposal::format_id(number));
        self.outbox.send([&proposal.asked_by], reply);
    }

    pub(super) fn accept_all_proposals(&mut self) {
        for number in self.proposals.find_all(|it| it.answer.is_none()) {
            self.send_vote(number, &VoteResult::ACCEPTED);
        }
    }

    /// A challenge is an answer, and also an initiative of the challenger's own.
    pub(super) fn challenge_proposal(
        &mut self,
        id: &str,
        counter_change: Change,
        credit: Attribution,
        waiter: Waiter,
    ) -> Result<()> {
        let number = self.find_unanswered_proposal(id)?;
        let proposal = self
            .proposals
            .open
            .get_mut(&number)
            .ok_or_else(|| Proposal::build_unknown_id_error(id))?;
        let is_plain = matches!(
            proposal.question.outline.motion,
            Motion { up: 0, act: Operation::Achieve(_) }
        );
        if !is_plain || proposal.question.decided_in != proposal.asked_by {
            return Err(RepositoryError::NotChallengeable);
        }
        proposal.answer = Some(Outcome::Challenged);
        let reply = Outcome::Challenged.with_reason("").to_message("reply");
        let reply = credit.add_fields_to(
            with_diff(reply, &counter_change).with("in-reply-to", Proposal::format_id(number)),
        );
        let (group, behalf) = (proposal.asked_by.clone(), Initiator::Owner(Some(waiter)));
        self.send_initiative_message(
            reply,
            group,
            Operation::Achieve(counter_change).into(),
            credit,
            behalf,
        );
        if self.is_current() {
            self.await_challenge_confirmation(number);
        }
        Ok(())
    }
}
