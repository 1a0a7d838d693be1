//! Execution of variable traces.

use serde::{Deserialize, Serialize};

use super::Interp;
use super::name::VarName;
use super::scope::Scope;
use super::storage::{Content, Slot, Var, VarStatus};
use super::variable::LocatedVar;
use crate::exception::{Exception, Result};
use crate::io::variables;
use crate::value::Value;
use crate::vm::{Action, Body, Resume};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Operation {
    Array,
    Read,
    Write,
    Unset,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct VarTrace {
    pub operations: Vec<Operation>,
    pub script: Value,
    pub style: TraceStyle,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum TraceStyle {
    /// Made by `trace add variable`.
    Words,
    /// Created by `trace variable`, whose scripts receive the first letter of the operation.
    Letters,
    /// An internal trace, which `trace info` does not list.
    Hidden,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Array => "array",
            Self::Read => "read",
            Self::Write => "write",
            Self::Unset => "unset",
        }
    }
}

/// Runs the traces triggered by one operation on one variable.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunVarTraces {
    array: Option<Var>,
    var: Var,
    name: Value,
    index: Option<Value>,
    operation: Operation,
    /// Pending traces, in reverse order of execution.
    remaining: Vec<VarTrace>,
}

impl RunVarTraces {
    /// Returns `None` if there are no traces to run.
    fn new(located: &LocatedVar, name: VarName<'_>, operation: Operation) -> Option<Self> {
        let LocatedVar { array, var } = located;
        let is_untraced = |var: &Var| var.get().traces.is_empty();
        if is_untraced(var) && array.iter().all(is_untraced)
            || var.get().tracing && operation != Operation::Unset
        {
            return None;
        }
        let mut remaining = Vec::new();
        for holder in
            [Some(var), array.as_ref().filter(|array| !array.get().tracing)].into_iter().flatten()
        {
            remaining.extend(
                holder
                    .get()
                    .traces
                    .iter()
                    .filter(|trace| trace.operations.contains(&operation))
                    .cloned(),
            );
        }
        (!remaining.is_empty()).then(|| Self {
            array: array.clone(),
            var: var.clone(),
            name: name.name.into(),
            index: name.index.map(Value::from),
            operation,
            remaining,
        })
    }

    pub fn format_full_name(&self) -> Value {
        let (name, index) = (self.name.text(), self.index.as_ref().map(Value::text));
        VarName { name: &name, index: index.as_deref() }.to_string().into()
    }

    /// Returns whether `trace` is still registered. An earlier trace may have removed it.
    fn is_still_set(&self, trace: &VarTrace) -> bool {
        let mut holders = self.array.iter().chain([&self.var]);
        self.operation == Operation::Unset
            || holders.any(|holder| holder.get().traces.contains(trace))
    }

    fn set_tracing(&self, tracing: bool) {
        if self.operation != Operation::Unset {
            self.var.get_mut().tracing = tracing;
        }
    }

    /// Inserts a missing element into its array, so that a trace that reads it sees its `tracing`
    /// flag.
    fn insert_missing_element(&self) {
        if let (Some(array), Some(index), Operation::Read) =
            (&self.array, &self.index, self.operation)
            && let Content::Array(elements) = &mut array.get_mut().content
        {
            elements.get_or_insert_with(&index.text(), || {
                self.var.get_mut().status = VarStatus::Element;
                (index.clone(), Slot::Own(self.var.clone()))
            });
        }
    }

    /// Removes the element inserted for tracing, unless a trace has used it.
    fn remove_unused_element(self) {
        drop(self.var);
        if let (Some(array), Some(index)) = (self.array, self.index)
            && let Content::Array(elements) = &mut array.get_mut().content
            && elements.get(&index.text()).is_some_and(Slot::is_vacant)
        {
            elements.remove(&index.text());
        }
    }

    fn annotate_exception(&self, failure: Exception) -> Exception {
        let (kind, name) = (self.operation.as_str(), self.format_full_name());
        let verb = match self.operation {
            Operation::Array => "trace array",
            Operation::Write => "set",
            _ => kind,
        };
        let mut error = if failure.is_error() { failure } else { Exception::error(&failure.value) };
        error = error.with_context(format_args!("{kind} trace on \"{name}\""));
        error.value = format!("can't {verb} \"{name}\": {}", error.value).into();
        error.with_code(["TCL", &kind.to_uppercase(), "VARNAME"])
    }
}

impl Resume for RunVarTraces {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        self.set_tracing(false);
        if let Err(failure) = outcome
            && self.operation != Operation::Unset
        {
            let error = self.annotate_exception(failure);
            self.remove_unused_element();
            return Err(error);
        }
        while let Some(trace) = self.remaining.pop() {
            if self.is_still_set(&trace) && !interp.complete_vwait(&trace) {
                if let Some(task) =
                    variables::create_trace_task(&trace, self.index.as_ref(), self.operation)
                {
                    interp.push_task(self);
                    return interp.run_then_resume(task, Action::EMPTY);
                }
                let word = self.operation.as_str();
                let operation = if trace.style == TraceStyle::Letters { &word[..1] } else { word };
                let arguments = Value::list([
                    self.name.clone(),
                    self.index.clone().unwrap_or_default(),
                    operation.into(),
                ]);
                self.insert_missing_element();
                self.set_tracing(true);
                return interp.run_then_resume(
                    self,
                    Body::script(format!("{} {arguments}", trace.script).into()),
                );
            }
        }
        self.remove_unused_element();
        Ok(Action::EMPTY)
    }

    fn abandon(self: Box<Self>, _: &mut Interp) {
        self.set_tracing(false);
    }
}

impl Interp {
    /// Schedules the traces for `operation` to run after the current command returns.
    pub(crate) fn defer_traces(
        &mut self,
        located: &LocatedVar,
        name: VarName<'_>,
        operation: Operation,
    ) {
        if let Some(traces) = RunVarTraces::new(located, name, operation) {
            self.defer_task(traces);
        }
    }

    pub(super) fn trace_read(&mut self, located: &LocatedVar, name: VarName<'_>) -> Result<()> {
        self.require_traces_first(located, name, Operation::Read)
    }

    /// Fails if traces for `operation` must run before the current command. The caller must
    /// propagate the error: the VM runs the traces and retries the command.
    pub(crate) fn require_traces_first(
        &mut self,
        located: &LocatedVar,
        name: VarName<'_>,
        operation: Operation,
    ) -> Result<()> {
        match RunVarTraces::new(located, name, operation) {
            Some(traces) if self.machine.retry.should_run_traces(&traces.format_full_name()) => {
                self.machine.retry.after = Some(Box::new(traces));
                Err(Exception::error("a trace must run first"))
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    pub(super) fn run_local_unset_traces(&mut self, scope: &Scope) {
        let others = scope.overflow.iter().flat_map(|table| table.values());
        if !scope.slots.iter().chain(others).any(Slot::is_removal_observable) {
            return;
        }
        let mut own: Vec<_> = scope
            .list_locals()
            .into_iter()
            .filter(|(_, slot)| matches!(slot, Slot::Own(_)))
            .collect();
        own.sort_by(|(left, _), (right, _)| left.text().cmp(&right.text()));
        for (name, slot) in own {
            if let Some(var) = slot.as_var() {
                self.destroy_var(
                    &LocatedVar { array: None, var: var.clone() },
                    VarName { name: &name.text(), index: None },
                );
            }
        }
    }
}
