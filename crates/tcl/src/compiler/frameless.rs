//! Calls between compiled procedures that create no frame and no scope.
//!
//! Most of a call's cost is in making it visible to scripts and images. Nothing observes it while
//! only the inner loop runs, so the callee's words and locals are stored on the Rust stack, up to a
//! small fixed depth. If the callee stops before its end, every frameless call in progress gets its
//! regular frame and scope. A call site where that happens often stops attempting frameless calls.

use std::cell::Cell;
use std::rc::Rc;

use super::Target;
use super::code::{CallSite, Callee, Code, Operand};
use super::registers::{Caller, Registers, Stop};
use crate::commands::procs::Lambda;
use crate::interp::Interp;
use crate::interp::command::CommandId;
use crate::interp::scope::{Scope, ScopeKind};
use crate::interp::storage::Slot;
use crate::interp::view::CallTarget;
use crate::syntax::Command;
use crate::value::Value;
use crate::value::moves::overwrite_placeholder;
use crate::vm::{Inlining, Origin};

/// The maximum number of nested frameless calls.
pub(super) const MAX_FRAMELESS_DEPTH: u32 = 24;
/// The capacity of a call for its words and temporaries, and for its locals.
const MAX_VALUES: usize = 16;
const MAX_LOCALS: usize = 24;

/// The success score of frameless calls at one call site.
pub(super) struct CallScore(Cell<u16>);

impl CallScore {
    /// High enough to cover the first calls, whose callees are not compiled yet.
    const INITIAL: u16 = 200;
    const MAX: u16 = 2000;
    /// The approximate number of successful calls that offset one failed call.
    const FAILURE_PENALTY: u16 = 3;

    pub fn for_call(callee: &Callee, command: &Command) -> Self {
        let is_eligible = match callee {
            Callee::Named(_) | Callee::Computed => true,
            Callee::Builtin(builtin, _) => builtin.name == "apply",
            Callee::Tail => false,
        };
        Self(Cell::new(if is_eligible && !command.expands { Self::INITIAL } else { 0 }))
    }

    #[inline(always)]
    pub fn is_positive(&self) -> bool {
        self.0.get() > 0
    }

    #[inline(always)]
    fn record_attempt(&self, attempt: Attempt) {
        self.0.update(|score| match attempt {
            Attempt::Returned => Self::MAX.min(score + 1),
            Attempt::Declined | Attempt::Stopped => score.saturating_sub(Self::FAILURE_PENALTY),
        });
    }
}

#[derive(Clone, Copy)]
pub(super) enum Attempt {
    /// Nothing has changed.
    Declined,
    Returned,
    /// The call has been pushed to the machine's `unfinished`.
    Stopped,
}

/// A frameless call that has stopped.
pub(crate) struct SuspendedCall {
    scope: Scope,
    code: Rc<Code>,
    temporaries: Vec<Value>,
    position: u32,
    stop: Stop,
}

impl Registers<'_> {
    #[inline(always)]
    pub fn call_frameless(&mut self, site: &CallSite, to: Operand) -> Attempt {
        let attempt = match site.callee {
            Callee::Builtin(..) => self.call_lambda(site, to),
            _ => self.call_command(site, to),
        };
        let attempt = attempt.unwrap_or(Attempt::Declined);
        site.score.record_attempt(attempt);
        attempt
    }

    #[inline(never)]
    fn call_command(&mut self, site: &CallSite, to: Operand) -> Option<Attempt> {
        let id = self.resolve_command(site)?;
        match self.view.commands.get(id)?.as_untraced_proc() {
            Some(entry_point) => self.enter_callee(&entry_point, site, to),
            None => self.call_indirectly(id, site, to),
        }
    }

    #[inline(never)]
    fn call_indirectly(&mut self, id: CommandId, site: &CallSite, to: Operand) -> Option<Attempt> {
        let entry_point =
            self.view.resolve_call_target(id, || self.get(*site.words.get(1)?), self.kind)?;
        self.enter_callee(&entry_point, site, to)
    }

    #[inline(never)]
    fn call_lambda(&mut self, site: &CallSite, to: Operand) -> Option<Attempt> {
        let lambda: Rc<Lambda> = self.get(*site.words.get(1)?)?.get_cached()?;
        let namespace = self.view.find_namespace(self.lookup.1, &lambda.namespace)?;
        let (proc, kind) = (&lambda.proc, ScopeKind::Lambda);
        self.enter_callee(&CallTarget { proc, namespace, kind, prefix: None, skip: 2 }, site, to)
    }

    #[inline(always)]
    fn resolve_command(&self, site: &CallSite) -> Option<CommandId> {
        let (view, current_namespace, name) = (self.view, self.lookup.1, *site.words.first()?);
        let Callee::Named(cache) = &site.callee else {
            return self.machine.recent_commands.find(view, current_namespace, &self.get(name)?);
        };
        let (epoch, cached_namespace, command) = cache.get();
        match epoch == view.epochs.commands {
            true if current_namespace == cached_namespace => Some(command),
            true => view.find_equivalent_command(
                [current_namespace, cached_namespace],
                command,
                self.peek_operand(name)?,
            ),
            false => None,
        }
    }

    #[inline(always)]
    fn enter_callee(
        &mut self,
        callee: &CallTarget<'_>,
        site: &CallSite,
        to: Operand,
    ) -> Option<Attempt> {
        let &CallTarget { proc, namespace, ref kind, prefix, skip } = callee;
        let code = proc.code.borrow();
        let target = Target::new(Some(proc), kind, namespace, self.view.epochs.inlining);
        let code =
            code.as_ref().filter(|code| self.remaining_depth > 0 && code.is_valid_for(target))?;
        let links = if let ScopeKind::Method(call) = kind { call.get_links() } else { None };
        let word_count = callee.count_words(site.words.len());
        let slots = code.locals.max(proc.parameters.len()).max(links.map_or(0, |it| it.slots));

        let mut storage = ([Value::EMPTY; MAX_VALUES], [const { Slot::Unset }; MAX_LOCALS]);
        let values = storage.0.get_mut(..word_count + code.temporaries)?;
        let locals = storage.1.get_mut(..slots)?;
        let (words, temporaries) = values.split_at_mut(word_count);
        let (prefix, rest) = prefix.map_or((&[][..], &site.words[..]), |it| (it, &site.words[2..]));
        for (word, given) in words.iter_mut().zip(prefix) {
            overwrite_placeholder(word, given.clone());
        }
        for (word, &operand) in words[prefix.len()..].iter_mut().zip(rest) {
            overwrite_placeholder(word, self.get(operand)?);
        }
        proc.bind_arguments(words.get(skip..)?, locals)?;
        for link in links.map_or(&[][..], |it| &it.links) {
            let var = link.find_cached_var(&self.view.namespaces.get(namespace)?.variables)?;
            locals.get_mut(link.slot)?.set_link(var.clone());
        }
        for &operand in &site.words {
            self.release_operand(operand);
        }

        let mut registers = Registers {
            code,
            constants: &code.constants,
            temporaries,
            locals,
            proc: Some(proc),
            kind,
            caller: match kind.is_next() {
                true => Caller::Direct(None, &mut []),
                false => Caller::Direct(self.proc, self.locals),
            },
            view: self.view,
            remaining_depth: self.remaining_depth - 1,
            lookup: (self.lookup.0, namespace),
            stale: Cell::new(None),
            machine: self.machine,
        };
        let mut position = 0;
        let stop = registers.run(&mut position);
        if let Stop::End(result) | Stop::Return(result) = stop
            && let Some(result) = registers.take(result)
        {
            self.store_operand(to, result);
            // Dropping all of `storage` would be much slower than clearing the used entries.
            values.iter_mut().for_each(|value| value.assign(Value::EMPTY));
            locals.iter_mut().for_each(Slot::clear);
            std::mem::forget(storage);
            return Some(Attempt::Returned);
        }
        let call = SuspendedCall::new(callee, code, (words, locals, temporaries), (position, stop));
        self.machine.unfinished.push(call);
        Some(Attempt::Stopped)
    }
}

impl SuspendedCall {
    #[cold]
    fn new(
        callee: &CallTarget<'_>,
        code: &Rc<Code>,
        (words, locals, temporaries): (&mut [Value], &mut [Slot], &mut [Value]),
        (position, stop): (u32, Stop),
    ) -> Self {
        if let ScopeKind::Lambda = callee.kind {
            words[0] = "apply".into();
        }
        let scope = Scope {
            kind: callee.kind.clone(),
            namespace: callee.namespace,
            words: take_all(words),
            proc: Some(callee.proc.clone()),
            slots: take_all(locals),
            ..Scope::default()
        };
        Self { scope, code: code.clone(), temporaries: take_all(temporaries), position, stop }
    }
}

fn take_all<T: Default>(items: &mut [T]) -> Vec<T> {
    items.iter_mut().map(std::mem::take).collect()
}

impl Interp {
    /// Creates frames for the suspended frameless calls, and returns why the innermost stopped.
    #[inline(never)]
    pub(super) fn materialize_call_frames(&mut self) -> Stop {
        let mut innermost = Stop::BailedOut;
        while let Some(SuspendedCall { scope, code, temporaries, position, stop }) =
            self.machine.unfinished.pop()
        {
            let Scope { kind, namespace, words, proc, slots, .. } = scope;
            let script = proc.as_ref().and_then(|proc| proc.script.get().cloned());
            self.enter_caller_scope_for_next(&kind);
            let scope = self.open_scope(namespace, || kind);
            (scope.words, scope.proc, scope.slots) = (words, proc, slots);
            let script = script.expect("a procedure that has code has been parsed");
            let (base, origin) = (self.fiber.stack.len(), Origin::Proc(self.fiber.scope));
            self.fiber.push_code(script, code, origin, Inlining::Never);
            self.fiber.stack.splice(base.., temporaries);
            (self.fiber.top_script_frame_mut().position, innermost) = (position, stop);
        }
        innermost
    }

    /// If `callee` is invoked by `next`, enters the scope of the current method's caller.
    #[inline]
    pub(super) fn enter_caller_scope_for_next(&mut self, callee: &ScopeKind) {
        if callee.is_next() {
            self.enter_scope(self.scope().caller);
        }
    }
}
