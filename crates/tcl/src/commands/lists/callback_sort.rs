//! `lsort -command`: a merge sort that suspends at every comparison.
//!
//! Scripts can observe which pairs are compared, and the result for an inconsistent command depends
//! on them, so the pairs match tclsh's. Elements are consumed one at a time, and sorted runs are
//! merged like carries in a binary counter: after `n` elements there is one run for each set bit of
//! `n`.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::sort::SortSettings;
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::value::Value;
use crate::value::moves::push;
use crate::vm::{Action, Resume};

/// A sort that is waiting for the result of comparing the first keys of `left` and `right`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CallbackSort {
    list: Value,
    keys: Vec<Value>,
    command: Vec<Value>,
    arrangement: SortSettings,
    /// The number of keys consumed.
    taken: usize,
    /// The positions of keys, in sorted runs. The last run is the output of the current merge.
    order: Vec<usize>,
    /// Where each run starts in `order`.
    runs: Vec<usize>,
    left: VecDeque<usize>,
    right: VecDeque<usize>,
}

impl CallbackSort {
    pub(super) fn start(
        interp: &mut Interp,
        list: &Value,
        keys: Vec<Value>,
        command: &[Value],
        arrangement: SortSettings,
    ) -> Result<Action> {
        let (list, command) = (list.clone(), command.to_vec());
        Box::new(Self { list, keys, command, arrangement, ..Self::default() }).advance(interp)
    }

    fn advance(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        while self.left.is_empty() || self.right.is_empty() {
            self.order.extend(self.left.drain(..).chain(self.right.drain(..)));
            let has_all = self.taken >= self.keys.len();
            let expected_run_count = if has_all { 1 } else { self.taken.count_ones() as usize };
            if self.runs.len() > expected_run_count {
                self.start_merge();
            } else if has_all {
                return Ok(Action::Done(
                    self.arrangement.build_result(self.list.as_list()?, &self.order),
                ));
            } else {
                self.runs.push(self.order.len());
                self.order.push(self.taken);
                self.taken += 1;
            }
        }
        let mut words = interp.machine.take_word_buffer();
        words.extend_from_slice(&self.command);
        for side in [&self.left, &self.right] {
            if let Some(key) = side.front().and_then(|&position| self.keys.get(position)) {
                push(&mut words, key.clone());
            }
        }
        interp.push_task(self);
        interp.invoke_or_enter_proc(words)
    }

    /// Makes the last two runs the inputs of a merge.
    fn start_merge(&mut self) {
        let right = self.runs.pop().unwrap_or(0).min(self.order.len());
        let left = self.runs.last().copied().unwrap_or(0).min(right);
        self.right.extend(self.order.drain(right..));
        self.left.extend(self.order.drain(left..));
    }

    /// Returns the command words of the current comparison.
    fn iter_comparison_words(&self) -> impl Iterator<Item = &Value> {
        let pair = self.left.front().into_iter().chain(self.right.front());
        self.command.iter().chain(pair.filter_map(|&position| self.keys.get(position)))
    }
}

impl Resume for CallbackSort {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let comparison_result = outcome.map_err(|exception| {
            exception
                .with_command_trace(&Value::list(self.iter_comparison_words()))
                .with_context("-compare command")
        })?;
        let Ok(comparison_result) = comparison_result.as_i32() else {
            bail!(
                ["TCL", "OPERATION", "LSORT", "COMPARISONFAILED"],
                "-compare command returned non-integer result"
            );
        };
        let takes_right = match comparison_result {
            0 if self.arrangement.unique => self.left.pop_front().is_some(),
            0 => false,
            _ => (comparison_result > 0) != self.arrangement.decreasing,
        };
        let next = if takes_right { self.right.pop_front() } else { self.left.pop_front() };
        self.order.extend(next);
        self.advance(interp)
    }
}
