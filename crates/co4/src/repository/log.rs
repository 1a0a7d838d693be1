//! How content changes. A group stores a change and sends a `tell` to its members. Each member
//! appends it to its *log* and applies it at a time of its choice, but always in order. A
//! repository's *history* lists every change that it has stored.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::calls::{Call, Cause};
use super::registry::Numbered;
use super::vote_result::{Outcome, VoteResult};
use super::{Kind, Repository};
use crate::content::{Change, Conflict, KnowledgeBase};
use crate::motion::{
    Attribution, Fields, MotionSummary, Operation, Result, build_name_list, build_number,
    with_change, with_diff,
};
use crate::{Name, RepositoryError};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    group: Name,
    outline: MotionSummary,
    credit: Attribution,
    accepted_by: Vec<Name>,
    /// For an open entry, the reason why the last attempt to apply it failed.
    verdict: Option<VoteResult>,
}

impl Numbered for Entry {
    const ID_PREFIX: char = 't';
    const ITEM_NAME: &str = "entry of the log";
    const LIST_COMMAND: &str = "log";
}

impl Entry {
    pub fn to_row(&self, number: u64, is_open: bool) -> Message {
        let row =
            Message::new("entry").with("id", Self::format_id(number)).with("group", &self.group);
        let row = self.credit.add_fields_to(self.outline.add_fields_to(row));
        let row = row.with("accepted-by", build_name_list(&self.accepted_by));
        let status = match &self.verdict {
            _ if is_open => "new",
            Some(verdict) if verdict.is_accepted() => "taken",
            _ => "skipped",
        };
        self.verdict
            .iter()
            .fold(row, |row, it| it.add_fields_to(row))
            .with("status", Value::word(status))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Event<R> {
    time: u64,
    credit: Attribution,
    accepted_by: Vec<Name>,
    pub receipt: R,
}

impl<K: KnowledgeBase> Repository<K> {
    pub(super) fn handle_tell(&mut self, message: &Message) -> Result<()> {
        let entry = Entry {
            group: message.get_name("sender")?,
            outline: MotionSummary::new(
                Operation::Tell(message.get_change(&self.build_blank_node_scope())?).into(),
            ),
            credit: Attribution::from_message(message)?,
            accepted_by: message.get_names("accepted-by")?,
            verdict: None,
        };
        let (number, Some(parent)) = (message.get_count("number")?, &mut self.parent) else {
            return Ok(());
        };
        if number >= parent.next_tell {
            parent.early_tells.insert(number, entry);
        }
        while let Some(entry) = parent.early_tells.remove(&parent.next_tell) {
            parent.next_tell = parent.next_tell.wrapping_add(1);
            if entry.outline.change().is_some_and(|change| !change.is_empty()) {
                self.log.add(entry);
            }
        }
        Ok(())
    }

    /// Processes the oldest entry if that requires no command. Returns whether it made progress.
    pub(super) fn process_next_log_entry(&mut self) -> bool {
        let Some((&number, entry)) = self.log.open.first_key_value() else { return false };
        if self.kind == Kind::Person {
            return self.settings.takes_all
                && entry.verdict.is_none()
                && self.apply_entry(number).is_ok();
        }
        if self.calls.find(|call| matches!(call.cause, Cause::Entry(_))).is_some() {
            return false;
        }
        match entry
            .outline
            .change()
            .and_then(|change| self.content.evaluate_change(change).into_conflict())
        {
            Some(conflict) => {
                self.close_entry(number, RepositoryError::Contradictory(conflict).into())
            }
            None => {
                let question =
                    self.build_question(entry.outline.motion.clone(), entry.credit.clone());
                self.open_call(question, Cause::Entry(number));
            }
        }
        true
    }

    /// Returns the number of the entry `id`, which must still be open.
    fn find_open_entry(&self, id: &str) -> Result<u64> {
        let number = Entry::parse_id(id)?;
        match number {
            _ if self.log.open.contains_key(&number) => Ok(number),
            _ if number == 0 || number > self.log.last => Err(Entry::build_unknown_id_error(id)),
            _ => Err(RepositoryError::Closed { id: id.to_owned(), status: "taken or skipped" }),
        }
    }

    /// Applies all entries up to and including `id`, or the whole log if `id` is `None`.
    pub(super) fn apply_entries_up_to(&mut self, id: Option<&str>) -> Result<()> {
        let last = id.map_or(Ok(self.log.last), |id| self.find_open_entry(id))?;
        let mut numbers = self.log.find_all(|_| true).into_iter();
        numbers
            .try_for_each(|number| if number <= last { self.apply_entry(number) } else { Ok(()) })
    }

    pub(super) fn skip_entry(&mut self, id: &str) -> Result<()> {
        self.close_entry(self.find_open_entry(id)?, Outcome::Rejected.with_reason(""));
        Ok(())
    }

    fn apply_entry(&mut self, number: u64) -> Result<()> {
        let Some(mut entry) = self.log.open.remove(&number) else { return Ok(()) };
        let change = entry.outline.change();
        let stored =
            change.map_or(Ok(()), |it| self.store_change(it, &entry.credit, &entry.accepted_by));
        entry.verdict =
            stored.clone().err().map(|conflict| RepositoryError::Contradictory(conflict).into());
        self.log.open.insert(number, entry);
        stored.map_err(|conflict| RepositoryError::Blocked {
            id: Entry::format_id(number).to_string(),
            clash: conflict,
        })?;
        self.close_entry(number, VoteResult::ACCEPTED);
        Ok(())
    }

    pub(super) fn close_entry(&mut self, number: u64, verdict: VoteResult) {
        if let Some(mut entry) = self.log.open.remove(&number) {
            entry.outline.truncate_change();
            entry.verdict = Some(verdict);
            self.log.insert_closed(number, entry);
        }
    }

    /// Stores the change of a call that has passed, unless something stored since contradicts it.
    pub(super) fn commit_call(&mut self, call: &Call) {
        let Some(change) = call.question.outline.change() else { return };
        let (credit, voters) = (&call.question.credit, Vec::from_iter(call.accepted.clone()));
        if let Err(conflict) = self.store_change(change, credit, &voters) {
            return self.end_call(call, &RepositoryError::Contradictory(conflict).into());
        }
        self.end_call(call, &VoteResult::ACCEPTED);
        let tell = self.build_tell(change, credit, &voters);
        self.outbox.send(self.members.keys(), tell);
    }

    pub(super) fn store_change(
        &mut self,
        change: &Change,
        credit: &Attribution,
        accepted_by: &[Name],
    ) -> std::result::Result<(), Conflict> {
        let (receipt, accepted_by) = (self.content.apply_change(change)?, accepted_by.to_vec());
        self.history.push(Event { time: self.now, credit: credit.clone(), accepted_by, receipt });
        Ok(())
    }

    pub(super) fn send_full_content(&mut self, new_member: &Name) {
        let credit = self
            .build_own_attribution(format!("all that {} held when {new_member} joined", self.name));
        let tell =
            self.build_tell(&Change::from_assertions(self.content.export_triples()), &credit, &[]);
        self.outbox.send([new_member], tell);
    }

    /// Builds a `tell`, numbered with the latest history event that it includes.
    fn build_tell(&self, change: &Change, credit: &Attribution, accepted_by: &[Name]) -> Message {
        let tell = Message::new("tell").with("number", build_number(self.history.len()));
        with_change(
            credit.add_fields_to(tell).with("accepted-by", build_name_list(accepted_by)),
            change,
        )
    }

    pub(super) fn build_history_rows(&self) -> Vec<Message> {
        let row = |(event, index): (&Event<K::Receipt>, u64)| {
            let row = Message::new("event").with("id", build_number(index));
            let row = event.credit.add_fields_to(row.with("time", build_number(event.time)));
            let row = row.with("accepted-by", build_name_list(&event.accepted_by));
            with_diff(row, &self.content.expand_delta(&event.receipt))
        };
        self.history.iter().zip(1..).map(row).collect()
    }
}
