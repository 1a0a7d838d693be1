//! An agent's state outside its linear memory. All of it is stored in its image.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::meeting::Meeting;
use wayfare_engine::agent::{Identity, Security};
use wayfare_engine::{Ending, Program};

use super::wasi::Descriptors;
use crate::machine::Trap;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ImportState {
    /// The program's name, and then its arguments.
    pub args: Vec<String>,
    pub(super) identity: Identity,
    pub(super) descriptors: Descriptors,
    pub(super) meetings: BTreeMap<i32, Meeting>,
    /// The latest reading of the monotonic clock, in nanoseconds.
    pub(super) clock: u64,
    /// Why a call last failed.
    pub(super) error: String,
    /// The last platform error of a WASI call, unless the program has since read it with
    /// `agent_error`.
    pub(super) unexplained: Option<String>,
    /// The other agent of the last call that had one.
    pub(super) peer: String,
    pub(super) security: Security,
    /// The text that the last call brought, until the program has fetched it.
    pub(super) text: String,
    pub(super) result: String,
}

impl ImportState {
    pub fn new(program: &Program) -> Self {
        let name = program.file.clone().unwrap_or_else(|| "agent".into());
        let args = [name].into_iter().chain(program.args.iter().cloned()).collect();
        Self { args, ..Self::default() }
    }

    /// Appends the unread error to a trap, since a program that ignores errors often traps soon
    /// after one.
    pub fn annotate_trap(&self, Trap(reason): Trap) -> Trap {
        Trap(match &self.unexplained {
            Some(denial) => format!("{reason}. Before that, {denial}"),
            None => reason,
        })
    }

    pub fn build_success_ending(&self) -> Ending {
        Ending::Returned(self.result.clone())
    }

    /// Stores `identity`. Returns whether it differs from the previous one.
    pub fn update_identity(&mut self, identity: &Identity) -> bool {
        let old = std::mem::replace(&mut self.identity, identity.clone());
        if !old.id.is_empty() && (&old.id, &old.host) != (&identity.id, &identity.host) {
            self.descriptors.invalidate_host_local();
        }
        old != *identity
    }
}
