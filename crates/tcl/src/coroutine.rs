//! Coroutines: cooperatively scheduled call stacks.
//!
//! Each has a [`Fiber`], which is swapped with the interpreter's whenever the coroutine is resumed
//! or yields. So a suspended coroutine holds its own stack, and a running one holds its resumer's.
//! No script ever waits on the Rust stack, so `yield` works inside any command.

use serde::{Deserialize, Serialize};
use slotmap::SlotMap;
use wayfare_engine::meter;

use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::Builtin;
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::{
    Action, Fiber, Frame, Invocation, Origin, Resume, ScriptFrame, build_recursion_error,
};

pub(crate) const COMMANDS: &[Builtin] = &[
    Builtin::control("coroutine", "name cmd ?arg ...?", run_coroutine),
    Builtin::plain("tcl::info::coroutine", "", run_info_coroutine),
    Builtin::plain("tcl::unsupported::corotype", "coroName", run_corotype),
    Builtin::plain("tcl::unsupported::inject", "coroName cmd ?arg1 arg2 ...?", run_inject),
    Builtin::control("yield", "?returnValue?", run_yield),
    Builtin::control("yieldto", "command ?arg ...?", run_yieldto),
];

slotmap::new_key_type! {
    pub(crate) struct CoroutineId;
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Coroutines {
    all: SlotMap<CoroutineId, Coroutine>,
    /// The running coroutines. Each was resumed by the preceding one.
    running: Vec<CoroutineId>,
}

#[derive(Serialize, Deserialize)]
struct Coroutine {
    /// `None` after deletion. A coroutine deleted while running continues until it yields.
    command: Option<CommandId>,
    /// The global namespace of its interpreter.
    global: NamespaceId,
    state: State,
    fiber: Fiber,
    /// Coroutines of other interpreters that were running inside this one when it yielded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inner: Vec<CoroutineId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    Active,
    Yield,
    YieldTo,
}

impl Coroutines {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter_fibers_mut(&mut self) -> impl Iterator<Item = &mut Fiber> {
        self.all.values_mut().map(|coroutine| &mut coroutine.fiber)
    }

    pub fn running_count(&self) -> usize {
        self.running.len()
    }

    /// Returns whether each coroutine that is running, or nested in a suspended one, exists and is
    /// referenced once.
    pub fn is_consistent(&self) -> bool {
        let mut seen = std::collections::BTreeSet::new();
        let mut named = self.running.iter().chain(self.all.values().flat_map(|it| &it.inner));
        named.all(|&id| {
            seen.insert(id) && self.all.get(id).is_some_and(|it| it.state == State::Active)
        })
    }

    /// Returns every fiber except the running one.
    pub fn fibers_mut(&mut self) -> impl Iterator<Item = &mut Fiber> {
        self.all.values_mut().map(|coroutine| &mut coroutine.fiber)
    }
}

/// The bottom frame of a coroutine's stack.
#[derive(Serialize, Deserialize)]
pub(crate) struct EndCoroutine {
    coroutine: CoroutineId,
    /// The command that it was started with.
    command: Value,
}

impl Resume for EndCoroutine {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        interp.coroutines.running.pop();
        if let Some(ended) = interp.coroutines.all.remove(self.coroutine) {
            interp.fiber = ended.fiber;
            if let Some(command) = ended.command {
                interp.delete_command(command);
            }
        }
        outcome.map(Action::Done).map_err(|exception| exception.with_command_trace(&self.command))
    }
}

/// Calls a command in a coroutine as soon as that is resumed. Its result becomes that of the yield.
#[derive(Serialize, Deserialize)]
pub(crate) struct Injected {
    words: Vec<Value>,
}

impl Resume for Injected {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome?;
        interp.invoke_quoted(Invocation::new(self.words))
    }
}

/// Unwinds a coroutine that was deleted while suspended. None of its scripts continue, not even
/// `finally` clauses, but its variables' unset traces run.
///
/// It is a task because unwinding one coroutine can delete another.
#[derive(Serialize, Deserialize)]
pub(crate) struct DiscardCoroutine {
    coroutine: CoroutineId,
}

impl Resume for DiscardCoroutine {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        let Some(Coroutine { fiber, inner, .. }) = interp.coroutines.all.remove(self.coroutine)
        else {
            return Ok(Action::EMPTY);
        };
        interp.abandon_fiber(fiber);
        for id in inner.into_iter().rev() {
            if let Some(Coroutine { fiber, command, .. }) = interp.coroutines.all.remove(id) {
                interp.abandon_fiber(fiber);
                command.into_iter().for_each(|command| interp.delete_command(command));
            }
        }
        Ok(Action::EMPTY)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        interp.defer_task(self);
    }
}

impl Interp {
    /// Calls a coroutine's command.
    #[inline]
    pub(crate) fn resume_coroutine(
        &mut self,
        id: CoroutineId,
        mut words: Vec<Value>,
    ) -> Result<Action> {
        let state = self.coroutines.all.get(id).map_or(State::Active, |coroutine| coroutine.state);
        let value = match (state, &mut words[1..]) {
            (State::Active, _) => {
                bail!(["TCL", "COROUTINE", "BUSY"], "coroutine \"{}\" is already running", words[0])
            }
            (State::Yield, []) => Value::EMPTY,
            (State::Yield, [value]) => std::mem::take(value),
            (State::Yield, _) => {
                return Err(self.build_wrong_args_error(&words[..1], &["?arg?".into()]));
            }
            (State::YieldTo, values) => values.to_vec().into(),
        };
        self.check_coroutine_nesting()?;
        self.machine.recycle_words(words);
        self.switch_to_coroutine(id);
        Ok(Action::Done(value))
    }

    #[inline]
    fn check_coroutine_nesting(&self) -> Result<()> {
        match self.coroutines.running.len() {
            1.. if self.coroutines.running.len()
                >= self.current_interp().recursion_limit as usize =>
            {
                Err(build_recursion_error())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn switch_to_coroutine(&mut self, id: CoroutineId) {
        let Coroutines { all, running } = &mut self.coroutines;
        let coroutine = &mut all[id];
        coroutine.state = State::Active;
        running.push(id);
        running.append(&mut coroutine.inner);
        std::mem::swap(&mut self.fiber, &mut coroutine.fiber);
    }

    /// Returns the index in `running` of the current interpreter's innermost coroutine.
    #[inline]
    fn find_current_coroutine(&self) -> Option<usize> {
        let (Coroutines { all, running }, global) = (&self.coroutines, self.global());
        running.iter().rposition(|&id| all.get(id).is_some_and(|found| found.global == global))
    }

    #[inline]
    fn find_coroutine_to_suspend(&self, command_name: &str) -> Result<usize> {
        let Some(position) = self.find_current_coroutine() else {
            bail!(
                ["TCL", "COROUTINE", "ILLEGAL_YIELD"],
                "{command_name} can only be called in a coroutine"
            )
        };
        if self.restrictions.last().is_some_and(|restriction| position < restriction.coroutines) {
            bail!(["TCL", "COROUTINE", "CANT_YIELD"], "cannot {command_name} out of restrict")
        }
        Ok(position)
    }

    /// Suspends the coroutine at `position` in `running`, and switches to its resumer.
    #[inline]
    fn suspend_coroutine(&mut self, position: usize, state: State) {
        let Coroutines { all, running } = &mut self.coroutines;
        let id = running[position];
        let coroutine = &mut all[id];
        coroutine.state = state;
        coroutine.inner.extend_from_slice(&running[position + 1..]);
        running.truncate(position);
        std::mem::swap(&mut self.fiber, &mut coroutine.fiber);
        if coroutine.command.is_none() {
            self.defer_task(DiscardCoroutine { coroutine: id });
        }
    }

    /// Handles the deletion of the command of coroutine `id`.
    pub(crate) fn handle_coroutine_deletion(&mut self, id: CoroutineId) {
        let Some(coroutine) = self.coroutines.all.get_mut(id) else { return };
        coroutine.command = None;
        if std::mem::replace(&mut coroutine.state, State::Active) != State::Active {
            self.defer_task(DiscardCoroutine { coroutine: id });
        }
    }

    /// Discards all but the first `keep_count` running coroutines, and switches to their resumer.
    pub(crate) fn abandon_coroutines_after(&mut self, keep_count: usize) {
        while self.coroutines.running.len() > keep_count {
            let ended = self.coroutines.running.pop().and_then(|id| self.coroutines.all.remove(id));
            let Some(Coroutine { fiber: resumer, command, .. }) = ended else { continue };
            let own = std::mem::replace(&mut self.fiber, resumer);
            self.abandon_fiber(own);
            command.into_iter().for_each(|command| self.delete_command(command));
        }
    }

    /// Pops every frame of `fiber`, which will never run again.
    fn abandon_fiber(&mut self, fiber: Fiber) {
        let current = std::mem::replace(&mut self.fiber, fiber);
        while let Some(frame) = self.fiber.frames.pop() {
            meter::work(4);
            match frame {
                Frame::Task(task) => task.abandon(self),
                Frame::RestoreScope(scope) => self.fiber.scope = scope,
                Frame::CloseScope | Frame::Script(ScriptFrame { origin: Origin::Proc(_), .. }) => {
                    self.close_scope();
                }
                Frame::Script(_) => {}
            }
        }
        self.fiber = current;
    }

    /// Returns the running fiber, then the fibers waiting for it, innermost first.
    pub(crate) fn iter_active_fibers(&self) -> impl Iterator<Item = &Fiber> {
        let Coroutines { all, running } = &self.coroutines;
        let waiting = running.iter().rev().filter_map(|&id| Some(&all.get(id)?.fiber));
        std::iter::once(&self.fiber).chain(waiting)
    }

    pub(crate) fn deoptimise_active_fibers(&mut self) {
        self.fiber.deoptimise();
        for &id in &self.coroutines.running {
            self.coroutines.all.get_mut(id).into_iter().for_each(|found| found.fiber.deoptimise());
        }
    }

    /// Returns the coroutine `name`. `purpose` is used in the error message.
    fn require_coroutine(&mut self, name: &Value, purpose: &str) -> Result<&mut Coroutine> {
        let command =
            self.find_command(&name.text()).map(|command| self.resolve_command_origin(command));
        let found = match command.map(|command| &self.commands[command].kind) {
            Some(&CommandKind::Coroutine(id)) => self.coroutines.all.get_mut(id),
            _ => None,
        };
        found.ok_or_else(|| {
            let error = Exception::error(format!("can only {purpose} a coroutine"));
            error.with_code(["TCL", "LOOKUP", "COROUTINE", &name.text()])
        })
    }
}

fn run_coroutine(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (name, words) = (args[0].text(), &args[1..]);
    let (current_namespace, global) = (interp.namespace(), interp.global());
    let (path, tail) = name::split_tail(&name);
    let Some(namespace) = interp.find_namespace(current_namespace, path) else {
        bail!(
            ["TCL", "LOOKUP", "NAMESPACE"],
            "can't create procedure \"{name}\": unknown namespace"
        )
    };
    interp.check_coroutine_nesting()?;
    let id = interp.coroutines.all.insert(Coroutine {
        command: None,
        global,
        state: State::Active,
        fiber: Fiber::new(global),
        inner: Vec::new(),
    });
    let command = interp.define_command(namespace, tail, CommandKind::Coroutine(id));
    interp.coroutines.all[id].command = Some(command);
    let start = interp.resolve_invocation(current_namespace, Invocation::new(words.to_vec()));
    interp.switch_to_coroutine(id);
    interp.push_task(EndCoroutine { coroutine: id, command: words.to_vec().into() });
    start.map(Action::from)
}

fn run_yield(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let position = interp.find_coroutine_to_suspend("yield")?;
    interp.suspend_coroutine(position, State::Yield);
    Ok(Action::Done(args.first().cloned().unwrap_or_default()))
}

fn run_yieldto(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (position, current_namespace) =
        (interp.find_coroutine_to_suspend("yieldto")?, interp.namespace());
    if !interp.is_namespace_alive(current_namespace) {
        bail!(["TCL", "COROUTINE", "YIELDTO_IN_DELETED"], "yieldto called in deleted namespace");
    }
    let call = interp.resolve_invocation(current_namespace, Invocation::new(args.to_vec()))?;
    interp.suspend_coroutine(position, State::YieldTo);
    interp.invoke_quoted(call)
}

fn run_info_coroutine(interp: &mut Interp, _: &[Value]) -> Result<Value> {
    let Coroutines { all, running } = &interp.coroutines;
    let command =
        interp.find_current_coroutine().and_then(|position| all[running[position]].command);
    let command = command.filter(|&command| interp.commands.contains_key(command));
    Ok(command.map(|command| interp.get_full_command_name(command)).unwrap_or_default())
}

fn run_corotype(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    Ok(match interp.require_coroutine(&args[0], "get coroutine type of")?.state {
        State::Active => "active".into(),
        State::Yield => "yield".into(),
        State::YieldTo => "yieldto".into(),
    })
}

fn run_inject(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let coroutine = interp.require_coroutine(&args[0], "inject a command into")?;
    if coroutine.state == State::Active {
        bail!(
            ["TCL", "COROUTINE", "ACTIVE"],
            "can only inject a command into a suspended coroutine"
        )
    }
    coroutine.fiber.frames.push(Frame::Task(Injected { words: args[1..].to_vec() }.into()));
    Ok(Value::EMPTY)
}
