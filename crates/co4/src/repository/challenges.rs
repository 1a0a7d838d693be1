//! A challenge closes one call and opens another. The group does both or neither, and the command
//! waits to report which.

use serde::{Deserialize, Serialize};
use wayfare_kqml::Value;

use super::Repository;
use super::group::Requester;
use super::initiatives::{Initiative, Initiator};
use super::proposals::Proposal;
use super::registry::Numbered;
use super::vote_result::{Outcome, VoteResult};
use crate::content::{Change, KnowledgeBase};
use crate::motion::Result;
use crate::{Name, RepositoryError};

/// Milliseconds for which a `challenge` command waits for the group, which may be offline.
const CONFIRMATION_TIMEOUT: u64 = 20_000;

/// A challenge whose command has not been answered yet.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PendingChallenge {
    proposal_number: u64,
    deadline: u64,
    /// Whether it has closed the call. The group's next `ask-all` then opens the new one.
    has_closed_call: bool,
}

impl<K: KnowledgeBase> Repository<K> {
    /// Checks that a call on `combined_change` can replace the call `number`.
    pub(super) fn check_challenge(
        &mut self,
        number: u64,
        combined_change: &Change,
        challenger: &Requester,
    ) -> Result<()> {
        if let Some(conflict) = self.content.evaluate_change(combined_change).into_conflict() {
            let id = Proposal::format_id(number).to_string();
            return Err(RepositoryError::ContradictoryChallenge { id, clash: conflict });
        }
        self.check_call_limit(challenger)
    }

    /// Lets `challenger`, whose challenge was rejected, vote again. A proposal accepts only one
    /// answer, so its copy of call `number` is closed and resent.
    pub(super) fn repeat_call(&mut self, number: u64, challenger: &Name) {
        let Some(call) = self.calls.open.get(&number) else { return };
        let closing =
            Outcome::Failed.with_reason("the challenge was refused").to_message("pool-deny");
        self.outbox.send([challenger], closing.with("in-reply-to", Proposal::format_id(number)));
        self.outbox.send([challenger], call.build_ask_all());
    }

    /// Makes the command of the latest initiative, which challenges `proposal_number`, wait.
    pub(super) fn await_challenge_confirmation(&mut self, proposal_number: u64) {
        let deadline = self.now.saturating_add(CONFIRMATION_TIMEOUT);
        if let Some(initiative) = self.initiatives.open.get_mut(&self.initiatives.last) {
            initiative.challenge =
                Some(PendingChallenge { proposal_number, deadline, has_closed_call: false });
        }
    }

    pub(super) fn record_challenged_call(
        &mut self,
        proposal_number: u64,
        vote_result: &VoteResult,
    ) {
        let challenger = vote_result.reason.split_once(':').map(|(name, _)| name);
        if vote_result.outcome == Outcome::Challenged && challenger == Some(self.name.as_str()) {
            let pending = self.initiatives.open.values_mut().filter_map(|it| it.challenge.as_mut());
            for challenge in pending.filter(|it| it.proposal_number == proposal_number) {
                challenge.has_closed_call = true;
            }
        }
    }

    pub(super) fn confirm_challenges(&mut self) {
        self.answer_challenge_commands(|challenge| challenge.has_closed_call, false);
    }

    pub(super) fn expire_challenge_commands(&mut self) {
        let now = self.now;
        self.answer_challenge_commands(|challenge| challenge.deadline <= now, true);
    }

    pub(super) fn get_challenge_deadline(&self) -> Option<u64> {
        let initiatives = self.initiatives.open.values();
        initiatives.filter_map(|it| Some(it.challenge.as_ref()?.deadline)).min()
    }

    fn answer_challenge_commands(
        &mut self,
        is_due: impl Fn(&PendingChallenge) -> bool,
        has_timed_out: bool,
    ) {
        let is_selected = |it: &Initiative| it.challenge.as_ref().is_some_and(&is_due);
        for number in self.initiatives.find_all(is_selected) {
            let Some(initiative) = self.initiatives.open.get_mut(&number) else { continue };
            initiative.challenge = None;
            let mut row = initiative.to_row(number);
            if has_timed_out {
                let (group, name) = (&initiative.to, &self.name);
                let note = format!(
                    "{group} has not answered yet, and may still refuse the challenge: \
                     `wayfare repo initiatives {name}` will show the verdict"
                );
                row.set("note", Value::text(note));
            }
            if let Initiator::Owner(waiter) = &mut initiative.behalf
                && let Some(waiter) = waiter.take()
            {
                self.reply_with_rows(waiter, vec![row]);
            }
        }
    }
}
