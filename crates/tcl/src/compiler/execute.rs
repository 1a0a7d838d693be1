//! The outer loop: the operations of a compiled frame that need the interpreter.

use wayfare_engine::meter;

use super::code::{Bank, Callee, Code, Instruction};
use super::frameless::MAX_FRAMELESS_DEPTH;
use super::registers::{Caller, Registers, Stop};
use crate::exception::{self, Exception, Result};
use crate::interp::Interp;
use crate::interp::variable::VarError;
use crate::interp::view::view;
use crate::value::Value;
use crate::vm::{Action, Frame, Origin, ScriptFrame, Task};

/// What the outer loop does next. Unlike an [`Action`], it fits in two registers.
pub(super) enum Flow {
    Run,
    Done(Value),
    /// Retries an instruction. The frame cannot pause there.
    Retry,
    /// Returns to the main loop with the action in the machine's `next`.
    Leave,
}

impl Interp {
    /// Runs the top compiled frame, first passing it `result` if it is in a call. Calls, returns,
    /// tasks and the walking between them stay in this loop.
    pub(crate) fn execute_compiled_frame(&mut self, result: Option<Value>) -> Result<Action> {
        let mut flow = result.map_or(Flow::Run, Flow::Done);
        loop {
            flow = self.step_compiled_frame(flow);
            match flow {
                Flow::Leave => return self.machine.next.take().unwrap_or(Ok(Action::EMPTY)),
                Flow::Retry => {}
                _ if self.can_continue_compiled() => {}
                Flow::Run => return Ok(Action::Run),
                Flow::Done(value) => return Ok(Action::Done(value)),
            }
        }
    }

    #[inline(always)]
    fn can_continue_compiled(&self) -> bool {
        self.machine.deferred.is_empty() && !self.machine.fuel.is_spent()
    }

    /// Runs the top frame until its next call or its end.
    #[inline(always)]
    fn step_compiled_frame(&mut self, flow: Flow) -> Flow {
        let Some(Frame::Script(ScriptFrame { code: Some(code), position, base, origin, .. })) =
            self.fiber.frames.last_mut()
        else {
            return self.step_walker_frame(flow);
        };
        if code.target.inlining_epoch != self.epochs.inlining {
            self.deoptimise_suspended_frame();
            return flow;
        }
        let temporaries = &mut self.fiber.stack[*base as usize..];
        if let Flow::Done(result) = flow {
            match code.instructions.get(*position as usize) {
                Some(Instruction::Call { to, .. })
                    if to.is(Bank::Temporary) && to.index() < temporaries.len() =>
                {
                    temporaries[to.index()].assign(result)
                }
                _ => result.discard(),
            }
            *position += 1;
        }
        let (outer, [scope, ..]) = self.fiber.scopes.split_at_mut(self.fiber.scope) else {
            unreachable!("the current scope exists")
        };
        let remaining_depth = self.machine.lowest_recursion_limit.saturating_sub(self.fiber.depth);
        let mut registers = Registers {
            code,
            constants: &code.constants,
            temporaries,
            locals: &mut scope.slots,
            proc: scope.proc.as_deref(),
            kind: &scope.kind,
            caller: Caller::Scope(outer, scope.caller),
            view: &view!(self),
            remaining_depth: if self.watching {
                0
            } else {
                remaining_depth.min(MAX_FRAMELESS_DEPTH)
            },
            lookup: (self.epochs.variables, scope.namespace),
            stale: None.into(),
            machine: &mut self.machine,
        };
        let stop = registers.run(position);
        match stop {
            Stop::Call(site) => match &code.calls[site as usize].callee {
                &Callee::Builtin(builtin, skip) => self.call_known_builtin(builtin, skip),
                Callee::Named(cache) => match cache.get() {
                    (epoch, namespace, command)
                        if epoch == self.epochs.commands && namespace == scope.namespace =>
                    {
                        self.call_resolved_command(command)
                            .unwrap_or_else(|| self.resolve_and_call_site(site))
                    }
                    _ => self.resolve_and_call_site(site),
                },
                Callee::Computed => self.call_computed_name(),
                Callee::Tail => self.run_compiled_tailcall(),
            },
            Stop::End(operand) | Stop::Return(operand)
                if let Some(value) = registers.take(operand) =>
            {
                if matches!(origin, Origin::Proc(_)) && scope.tailcall.is_none() {
                    self.drop_script();
                    self.close_scope();
                    return Flow::Done(value);
                }
                self.end_compiled_unit(value, matches!(stop, Stop::Return(_)))
            }
            Stop::InCall => match self.materialize_call_frames() {
                Stop::Call(site) => self.resolve_and_call_site(site),
                _ => Flow::Retry,
            },
            Stop::OutOfFuel => Flow::Run,
            Stop::Break => self.raise_loop_exception(exception::Code::BREAK),
            Stop::Continue => self.raise_loop_exception(exception::Code::CONTINUE),
            Stop::End(_) | Stop::Return(_) | Stop::BailedOut => {
                let stale = registers.stale.get();
                self.retry_or_bail_out(stale)
            }
        }
    }

    #[inline(never)]
    fn step_walker_frame(&mut self, flow: Flow) -> Flow {
        self.machine.fuel.consume(meter::take_fuel_owed());
        let Flow::Done(value) = flow else {
            let action = self.interpret_tokens();
            return self.convert_action_to_flow(action);
        };
        // These frames only forward a result.
        loop {
            match self.fiber.frames.last() {
                Some(Frame::Script(ScriptFrame { code: Some(_), .. })) => return Flow::Done(value),
                Some(Frame::Script(frame)) if frame.is_at_tail_call() => self.drop_script(),
                Some(Frame::Task(Task::Annotate(_))) => drop(self.fiber.frames.pop()),
                Some(&Frame::RestoreScope(scope)) => {
                    std::mem::forget(self.fiber.frames.pop());
                    self.fiber.scope = scope;
                }
                Some(_) => break,
                None => return self.return_to_main_loop(Ok(Action::Done(value))),
            }
        }
        let action = self.deliver_outcome(Ok(value));
        self.convert_action_to_flow(action)
    }

    /// Converts `action` to the next [`Flow`], or passes it to the main loop if only that can
    /// handle it.
    #[inline(always)]
    pub(super) fn convert_action_to_flow(&mut self, action: Result<Action>) -> Flow {
        let action = match action {
            Ok(Action::Eval(body)) if !self.watching && self.can_continue_compiled() => {
                self.enter_body(body)
            }
            action => action,
        };
        match action {
            Ok(Action::Run) => Flow::Run,
            Ok(Action::Done(value)) => Flow::Done(value),
            action => self.return_to_main_loop(action),
        }
    }

    #[inline(never)]
    pub(super) fn return_to_main_loop(&mut self, action: Result<Action>) -> Flow {
        self.machine.next = Some(action);
        Flow::Leave
    }

    /// Ends the top script with `value`, as `return` does if `returns` is set.
    #[inline(never)]
    pub(super) fn end_compiled_unit(&mut self, value: Value, returns: bool) -> Flow {
        if matches!(self.fiber.top_script_frame_mut().origin, Origin::Proc(_) | Origin::Program(_))
        {
            let action = self.leave_script(value);
            return self.convert_action_to_flow(action);
        }
        self.drop_script();
        match returns {
            true => self.return_to_main_loop(Err(Exception::new(exception::Code::OK, 1, value))),
            false => Flow::Done(value),
        }
    }

    #[inline(never)]
    fn raise_loop_exception(&mut self, code: exception::Code) -> Flow {
        // Procedures and programs have their own error for an escaping `break`.
        if matches!(self.fiber.top_script_frame_mut().origin, Origin::Proc(_) | Origin::Program(_))
        {
            return self.retry_or_bail_out(None);
        }
        self.drop_script();
        self.return_to_main_loop(Err(Exception::new(code, 0, Value::EMPTY)))
    }

    /// Retries a failed instruction if refreshing the `stale` variable lets it run, and otherwise
    /// deoptimises.
    #[cold]
    fn retry_or_bail_out(&mut self, stale: Option<usize>) -> Flow {
        let frame = self.fiber.top_script_frame_mut();
        if let (Some(code), Some(named), position) = (frame.code.clone(), stale, frame.position)
            && self.refresh_variable_cache(&code, position, named)
        {
            return Flow::Retry;
        }
        let action = self.bail_out_to_walker();
        self.convert_action_to_flow(action)
    }

    /// Resolves the namespace variable at `index` again. Returns whether the instruction at
    /// `position` can now run.
    fn refresh_variable_cache(&mut self, code: &Code, position: u32, index: usize) -> bool {
        let (named, lookup) =
            (&code.named[index], |it: &Self| (it.epochs.variables, it.namespace()));
        match self.resolve_var_slot(&named.name.text(), false) {
            Ok(slot) if slot.is_set() => {
                let var = slot.ensure_shared();
                named.cache.set(lookup(self), &var);
                true
            }
            Err(VarError::NoSuchVariable)
                if let Instruction::Exists { variable, .. } =
                    code.instructions[position as usize] =>
            {
                named.is_missing.set(variable.is(Bank::Named) && variable.index() == index);
                named.is_missing.get()
            }
            _ => false,
        }
    }
}
