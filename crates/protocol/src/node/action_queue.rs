//! The queue of actions for the host, which enforces durability.
//!
//! An effect waits for *every* earlier write, related or not. That is stricter than necessary but
//! simple, and group commit makes the latency the same.

use std::collections::VecDeque;

use crate::Persisted;
use crate::node::action::Action;

#[derive(Default)]
pub(super) struct ActionQueue {
    ready: VecDeque<Action>,
    /// Waiting for writes that are not in a batch yet.
    held: Vec<Action>,
    /// The batches that the host is committing, each with its waiting actions.
    syncing: VecDeque<(u64, Vec<Action>)>,
    batch_count: u64,
}

impl ActionQueue {
    /// Queues an `action` that does not depend on uncommitted writes.
    pub fn push_immediate(&mut self, action: Action) {
        self.ready.push_back(action);
    }

    pub fn push_after_commit(&mut self, action: Action) {
        self.held.push(action);
    }

    pub fn pop(&mut self) -> Option<Action> {
        self.ready.pop_front()
    }

    pub fn has_held_actions(&self) -> bool {
        !self.held.is_empty()
    }

    /// With no new writes, the held actions wait only for the commits in progress.
    pub fn hold_for_earlier_batches(&mut self) {
        match self.syncing.back_mut() {
            Some((_, actions)) => actions.append(&mut self.held),
            None => self.ready.extend(self.held.drain(..)),
        }
    }

    pub fn hold_for_new_batch(&mut self) -> u64 {
        self.batch_count += 1;
        self.syncing.push_back((self.batch_count, std::mem::take(&mut self.held)));
        self.batch_count
    }

    pub fn release_committed(&mut self, proof: Persisted) {
        while let Some((_, actions)) = self.syncing.pop_front_if(|(batch, _)| *batch <= proof.0) {
            self.ready.extend(actions);
        }
    }
}
