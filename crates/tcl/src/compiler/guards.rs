//! Inlining of `catch` and `try`.
//!
//! Only the path without exceptions is compiled. An exception deoptimises the frame, and then
//! reaches the same task as in the walker. That costs more than inlining saves, so a unit that
//! often raises is recompiled with these commands as ordinary calls.

use std::cell::Cell;

use super::builder::{Builder, LoopExits, Part};
use super::calls::Call;
use super::code::{Continuation, Instruction, Operand};
use super::iteration::is_scalar;
use super::registers::Registers;
use crate::commands::{errors, handlers};
use crate::exception::Code;

/// Entry and deoptimisation counts for the inlined `catch` and `try` commands of a unit.
#[derive(Default)]
pub(super) struct GuardStats {
    entered: Cell<u64>,
    deoptimised: Cell<u64>,
}

impl GuardStats {
    /// The approximate number of inlined runs that offset one deoptimisation.
    const FAILURE_PENALTY: u64 = 4;

    /// Records a deoptimisation, and returns whether inlining has become unprofitable.
    pub fn record_failure(&self) -> bool {
        self.deoptimised.update(|count| count + 1);
        self.deoptimised.get().saturating_sub(2) * Self::FAILURE_PENALTY > self.entered.get()
    }
}

impl Builder<'_> {
    pub fn compile_catch(&mut self, call: Call) -> Option<()> {
        let args = self.collect_constants(call.first).filter(|_| self.inlines_guards)?;
        let result_var = args.get(1).cloned();
        (args.len() <= 2 && result_var.iter().all(is_scalar)).then_some(())?;
        let body = Part::parse(errors::get_catch_body(&args))?;
        let variable = result_var.as_ref().map(|name| self.resolve_variable(&name.text()));
        self.pop_words(call);
        self.compile_guarded(
            &body,
            Continuation::Catch { result_var },
            variable.is_some(),
            |builder| {
                if let Some(to) = variable {
                    builder.emit(Instruction::Move { to, from: builder.peek_operand() });
                    builder.stack.pop();
                }
            },
        );
        if call.needs_result {
            self.push_constant(Code::OK.0.into());
        }
        Some(())
    }

    pub fn compile_try(&mut self, call: Call) -> Option<()> {
        let args = self.collect_constants(call.first).filter(|_| self.inlines_guards)?;
        let (body, finally) = handlers::get_normal_path(&args)?;
        let body = Part::parse(body)?;
        let finally = finally.map_or(Some(None), |script| Part::parse(script).map(Some))?;
        self.pop_words(call);
        self.compile_guarded(
            &body,
            Continuation::Try { args: args.clone() },
            call.needs_result,
            |_| {},
        );
        if let Some(finally) = finally {
            self.push_if_needed(!call.needs_result, Operand::NONE);
            self.compile_guarded(&finally, Continuation::Finally { args }, false, |_| {});
            self.stack.truncate(call.depth + usize::from(call.needs_result));
        }
        Some(())
    }

    /// Compiles `part` so that `return`, `break` and `continue` do not jump directly out of it.
    fn compile_guarded(
        &mut self,
        part: &Part,
        continuation: Continuation,
        needs_result: bool,
        end: impl FnOnce(&mut Self),
    ) {
        let is_try = matches!(continuation, Continuation::Try { .. });
        self.loops.push(LoopExits::default());
        self.guards += 1;
        self.compile_inlined(part, continuation, |builder, script| {
            builder.emit(Instruction::Guard { is_try });
            builder.compile_script(script, needs_result);
            end(builder);
        });
        self.guards -= 1;
        self.loops.pop();
    }
}

impl Registers<'_> {
    #[inline(never)]
    pub fn enter_guard(&mut self, is_try: bool) -> Option<()> {
        self.code.guards.entered.update(|count| count + 1);
        if is_try {
            self.machine.ok_options = None;
        }
        Some(())
    }
}
