//! Handling of an agent whose state does not fit on the disk.
//!
//! The agent stays intact in memory. A request that needs its state on disk fails with a catchable
//! error if the agent's own growth is the cause. If the disk is full for another reason the request
//! waits, so that a temporary shortage ends no long-running agent.

use std::task::Poll;

use wayfare_engine::Request;
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::agent::meeting::MeetingRequest;
use wayfare_engine::os::{Handle, OsRequest};
use wayfare_protocol::{AgentId, Error, MAX_SMALL_WRITE, StorageError};

use super::journal::{Fingerprint, Journal, Mark};
use super::{AgentTask, StopReason};
use crate::runtime::HostState;

/// An agent has grown if its unsaved state is this much larger than its stored state.
const GROWTH_THRESHOLD: usize = 1 << 20;

/// Why the current request saves the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SavePurpose {
    /// It changes the protocol's records.
    Transaction,
    /// It is a jump or starts a child.
    Migration,
    /// It must not be repeated after a crash, or is a checkpoint.
    Effect,
    Sleep,
    Print {
        size: u32,
    },
}

impl SavePurpose {
    pub fn from_request(request: &Request) -> Self {
        use AgentRequest::{Checkpoint, Email, Fork, Jump, Meeting, Sleep, Submit, SubmitProgram};
        match request {
            Request::Agent(Jump { .. } | Fork { .. } | Submit { .. } | SubmitProgram { .. }) => {
                Self::Migration
            }
            Request::Agent(Checkpoint | Email(_) | Meeting(MeetingRequest::Call { .. })) => {
                Self::Effect
            }
            Request::Agent(Sleep(_)) => Self::Sleep,
            Request::Os(
                OsRequest::Write { handle: Handle::STDOUT | Handle::STDERR, bytes }
                | OsRequest::WriteSome { handle: Handle::STDOUT | Handle::STDERR, bytes },
            ) => Self::Print { size: bytes.len().try_into().unwrap_or(u32::MAX) },
            Request::Os(request) if request.is_effect() => Self::Effect,
            _ => Self::Transaction,
        }
    }
}

/// How one round of a transaction proceeds.
pub(super) enum SpaceDecision {
    Save,
    /// The request is served, and the agent's stored state stays as it is.
    SkipSave,
    /// The agent is woken when there is space.
    Wait,
    Refuse(StorageError),
}

pub(super) fn decide_on_space(
    core: &mut HostState,
    id: &AgentId,
    journal: &mut Journal,
    purpose: SavePurpose,
) -> SpaceDecision {
    if let SavePurpose::Print { size } = purpose
        && let Err(error) = core.check_output_space(id, size as usize)
        && core.node.check_space(0).is_ok()
    {
        return SpaceDecision::Refuse(error);
    }
    let size = journal.get_unsaved_size();
    let Err(error) = core.node.check_space(size) else { return SpaceDecision::Save };
    let has_grown = size > journal.get_saved_size() + GROWTH_THRESHOLD;
    let decision = match purpose {
        SavePurpose::Migration if !core.node.has_migration(id) => SpaceDecision::Refuse(error),
        SavePurpose::Sleep | SavePurpose::Print { .. } if size > MAX_SMALL_WRITE => {
            SpaceDecision::SkipSave
        }
        SavePurpose::Transaction if has_grown => SpaceDecision::Refuse(error),
        _ => {
            let _: Poll<()> = core.node.wait_for_space(id, &error);
            return SpaceDecision::Wait;
        }
    };
    discard_unsaved_image(journal);
    decision
}

/// Saves the agent if it fits. If not, it fails only where the request must not go on unsaved.
pub(super) fn save_if_space(
    core: &mut HostState,
    id: &AgentId,
    journal: &mut Journal,
) -> Result<(), StopReason> {
    let size = journal.get_unsaved_size();
    let is_required = match journal.mark() {
        Some(Mark::Effect) => !journal.is_saved_in_effect(),
        mark => mark == Some(Mark::Checkpoint),
    };
    match core.node.check_space(size) {
        Err(error) if is_required && size > MAX_SMALL_WRITE => {
            return Err(StopReason::NoSpace(error.into()));
        }
        Err(_) if !is_required => discard_unsaved_image(journal),
        // A small write that is required follows `wait_for_free_space`.
        _ => journal.save(id, &mut core.changes),
    }
    Ok(())
}

/// The agent may shrink before its next save, so a large unsaved state is captured again then.
fn discard_unsaved_image(journal: &mut Journal) {
    if journal.get_unsaved_size() > MAX_SMALL_WRITE {
        journal.require_image();
    }
}

impl AgentTask {
    pub(super) fn has_space(&self, size: usize) -> bool {
        self.host.read_state(|core| core.node.check_space(size).is_ok())
    }

    /// Waits while the disk has no space even for a small write.
    pub(super) async fn wait_for_free_space(&mut self) -> Result<(), StopReason> {
        let poll_space =
            |core: &mut HostState, id: &AgentId, _: &mut Journal| match core.node.check_space(0) {
                Ok(()) => Poll::Ready(()),
                Err(error) => core.node.wait_for_space(id, &error),
            };
        while self.update_state(poll_space)?.is_pending() {
            self.wait_for_wake().await;
        }
        Ok(())
    }

    /// Fails an effect or a checkpoint whose mark could not be saved, and which has not begun.
    pub(super) fn refuse_request(
        &mut self,
        fingerprint: Fingerprint,
        error: StorageError,
    ) -> Result<(), StopReason> {
        self.signals.set_in_effect(false);
        self.journal.abandon_request();
        self.send_answer(fingerprint, &Err(Error::Storage(error).into()))
    }
}
