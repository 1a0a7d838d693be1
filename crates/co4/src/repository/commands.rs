//! Owner commands: `(request :content (COMMAND ...))`.
//!
//! The response is an `error`, or a `reply` whose content is a list of rows. It is sent after any
//! messages that the command produced, so those are durably queued by then.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::calls::Call;
use super::initiatives::Initiator;
use super::outbox::Recipient;
use super::peers::MIN_ROUND_INTERVAL;
use super::vote_result::{Outcome, VoteResult};
use super::{Kind, Origin, Repository};
use crate::content::{Change, KnowledgeBase};
use crate::motion::{Attribution, Fields, Motion, Operation, Result, build_number};
use crate::{Name, RepositoryError};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    pub accepts_all: bool,
    pub takes_all: bool,
    pub trace: bool,
    /// How long a call stays open, in milliseconds.
    pub deadline: u64,
}

impl Default for Settings {
    fn default() -> Self {
        let deadline = 30 * 24 * 60 * 60 * 1000;
        Self { accepts_all: false, takes_all: false, trace: false, deadline }
    }
}

/// An agent that is waiting for the answer to a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Waiter {
    agent: String,
    id: Option<String>,
}

impl<K: KnowledgeBase> Repository<K> {
    pub(super) fn execute_command(&mut self, request: &Message, origin: &Origin) -> Result<()> {
        let owner = origin.owner.as_deref().ok_or(RepositoryError::Unauthenticated)?;
        if !self.is_visible_to(owner) {
            return Err(RepositoryError::WrongOwner(self.name.clone()));
        }
        let id = request.get_word("reply-with").ok().map(str::to_owned);
        let (command, waiter) =
            (request.get_inner_message()?, Waiter { agent: origin.agent.clone(), id });
        // A user is issuing commands, so a missing peer should be detected soon.
        if command.verb() == "members" {
            self.schedule_round_of_all_members();
        } else if self.is_waiting_for_peers() {
            self.schedule_round(MIN_ROUND_INTERVAL);
        }
        let rows = match self.execute_query(&command)? {
            Some(rows) => rows,
            None if owner != self.owner => {
                return Err(RepositoryError::WrongOwner(self.name.clone()));
            }
            None if command.verb() == "set" => self.configure(&command)?,
            None if !self.members.is_empty() => {
                self.schedule_round_of_all_members();
                return Err(RepositoryError::MembersDecide(self.name.clone()));
            }
            None => return self.execute_mutation(&command, waiter),
        };
        self.reply_with_rows(waiter, rows);
        Ok(())
    }

    /// Executes `command` if it is read-only, or returns `None`. A group's members may issue these
    /// too.
    fn execute_query(&mut self, command: &Message) -> Result<Option<Vec<Message>>> {
        let calls = self.calls.open.values();
        Ok(Some(match command.verb() {
            "status" => vec![self.build_status_row()],
            "show" => {
                let triples = Value::text(self.content.export_triples().as_str());
                vec![Message::new("content").with("triples", triples)]
            }
            "test" => {
                let evaluation = self
                    .content
                    .evaluate_change(&command.get_change(&self.build_blank_node_scope())?);
                vec![VoteResult::from(evaluation).add_fields_to(Message::new("verdict"))]
            }
            "history" => self.build_history_rows(),
            "members" if self.kind == Kind::Person => {
                return Err(RepositoryError::NotAGroup(self.name.clone()));
            }
            "members" => {
                let row = |(name, owner)| {
                    Message::new("member").with("name", name).with("owner", Value::word(owner))
                };
                self.members.iter().map(row).collect()
            }
            "tally" => calls.map(Call::build_tally_row).collect(),
            "proposals" if self.kind == Kind::Group => calls.map(Call::to_row).collect(),
            "proposals" => self.proposals.iter().map(|(id, it)| it.to_row(id)).collect(),
            "initiatives" => self.initiatives.iter().map(|(id, it)| it.to_row(id)).collect(),
            "log" => self
                .log
                .iter()
                .map(|(id, it)| it.to_row(id, self.log.open.contains_key(&id)))
                .collect(),
            _ => return Ok(None),
        }))
    }

    fn execute_mutation(&mut self, command: &Message, waiter: Waiter) -> Result<()> {
        let credit = self.build_own_attribution(command.get_comment()?);
        let mut recipient = None;
        match command.verb() {
            "accept" => {
                self.send_vote(
                    self.find_unanswered_proposal(command.get_word("id")?)?,
                    &VoteResult::ACCEPTED,
                );
                recipient = self.get_group().cloned();
            }
            "reject" => {
                let number = self.find_unanswered_proposal(command.get_word("id")?)?;
                self.send_vote(number, &Outcome::Rejected.with_reason(credit.comment));
                recipient = self.get_group().cloned();
            }
            "challenge" => {
                let counter =
                    require_non_empty(command.get_change(&self.build_blank_node_scope())?)?;
                return self.challenge_proposal(command.get_word("id")?, counter, credit, waiter);
            }
            "deny" => recipient = self.withdraw_initiative(command.get_word("id")?)?,
            "take" => self.apply_entries_up_to(
                command.get("id").map(|_| command.get_word("id")).transpose()?,
            )?,
            "skip" => self.skip_entry(command.get_word("id")?)?,
            "add" => {
                let change = command.get_change(&self.build_blank_node_scope())?;
                self.store_change(&change, &credit, &[]).map_err(RepositoryError::Contradictory)?;
            }
            _ => {
                return self.submit_initiative(
                    Motion::from_message(command, &self.build_blank_node_scope())?,
                    credit,
                    waiter,
                );
            }
        }
        match recipient.filter(|group| self.is_current() && !self.outbox.is_postponed(group)) {
            Some(group) => self.pending_command = Some((group, waiter)),
            None => self.reply_with_rows(waiter, Vec::new()),
        }
        Ok(())
    }

    /// Answers the command, if any, that waits for the `result` of sending a message to
    /// `recipient`.
    pub(super) fn answer_pending_command(
        &mut self,
        recipient: &Name,
        result: std::result::Result<(), String>,
    ) {
        let pending = self.pending_command.take_if(|(group, _)| group == recipient);
        let Some((group, waiter)) = pending else { return };
        match result {
            Ok(()) => self.reply_with_rows(waiter, Vec::new()),
            Err(reason) => {
                let verdict = VoteResult::from(RepositoryError::NotSent { group, reason });
                self.answer_command(waiter, verdict.to_notification());
            }
        }
    }

    fn submit_initiative(
        &mut self,
        motion: Motion,
        credit: Attribution,
        waiter: Waiter,
    ) -> Result<()> {
        match &motion.act {
            Operation::Achieve(change) if change.is_empty() => {
                return Err(RepositoryError::EmptyChange);
            }
            act @ (Operation::Tell(_) | Operation::Lineage(_)) => {
                return Err(RepositoryError::UnknownVerb(act.verb().to_owned()));
            }
            _ => {}
        }
        let to = self.resolve_destination(motion.up, &motion.act)?;
        self.start_initiative(to, motion, credit, Initiator::Owner(Some(waiter)));
        Ok(())
    }

    /// Applies the settings in the `set` command `command`, and returns the resulting status row.
    pub fn configure(&mut self, command: &Message) -> Result<Vec<Message>> {
        let flag = |key, old| match command.get(key) {
            None => Ok(old),
            Some(value) if value.is_word("true") || value.is_word("false") => {
                Ok(value.is_word("true"))
            }
            Some(_) => Err(RepositoryError::MissingField { key, what: "true or false" }),
        };
        let old = &self.settings;
        let new = Settings {
            accepts_all: flag("accepts-all", old.accepts_all)?,
            takes_all: flag("takes-all", old.takes_all)?,
            trace: flag("trace", old.trace)?,
            deadline: command
                .get("deadline")
                .map_or(Ok(old.deadline), |_| command.get_count("deadline"))?,
        };
        if self.kind == Kind::Group && (new.accepts_all || new.takes_all) {
            return Err(RepositoryError::MembersDecide(self.name.clone()));
        }
        self.settings = new;
        if self.settings.accepts_all {
            self.accept_all_proposals();
        }
        Ok(vec![self.build_status_row()])
    }

    pub(crate) fn build_status_row(&self) -> Message {
        let Settings { accepts_all, takes_all, trace, deadline } = self.settings;
        let kind = if self.kind == Kind::Group { "group" } else { "person" };
        let row = Message::new("repository")
            .with("name", &self.name)
            .with("kind", Value::word(kind))
            .with("owner", Value::word(&self.owner))
            .with("accepts-all", Value::word(accepts_all.to_string()))
            .with("takes-all", Value::word(takes_all.to_string()))
            .with("trace", Value::word(trace.to_string()))
            .with("patience", build_number(deadline));
        self.get_group().into_iter().fold(row, |row, group| row.with("group", group))
    }

    /// Builds the status row with counts of open and past items.
    pub(crate) fn build_summary_row(&self) -> Message {
        let counts = [
            ("unanswered", self.proposals.open.values().filter(|it| it.is_unanswered()).count()),
            ("open-proposals", self.proposals.open.len()),
            ("open-initiatives", self.initiatives.open.len()),
            ("open-calls", self.calls.open.len()),
            ("accepts", self.calls.open.values().map(|call| call.accepted.len()).sum()),
            ("untaken", self.log.open.len()),
            ("members", self.members.len()),
            ("changes", self.history.len()),
        ];
        let total_count =
            self.proposals.last + self.initiatives.last + self.calls.last + self.log.last;
        let row = self.build_status_row().with("dealings", build_number(total_count));
        counts.into_iter().fold(row, |row, (key, count)| row.with(key, build_number(count)))
    }

    pub(super) fn build_own_attribution(&self, comment: String) -> Attribution {
        Attribution {
            originator: self.name.clone(),
            through: None,
            owner: self.owner.clone(),
            comment,
        }
    }

    pub(super) fn reply_with_rows(&mut self, waiter: Waiter, rows: Vec<Message>) {
        let rows = Value::List(rows.into_iter().map(Value::from).collect());
        self.answer_command(waiter, Message::new("reply").with("content", rows));
    }

    pub(super) fn answer_command(&mut self, Waiter { agent, id }: Waiter, answer: Message) {
        self.outbox.send_reply(Recipient::Agent(agent), id.as_deref(), answer);
    }
}

fn require_non_empty(change: Change) -> Result<Change> {
    if change.is_empty() { Err(RepositoryError::EmptyChange) } else { Ok(change) }
}
