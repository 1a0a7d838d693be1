//! The calls of compiled code, whose words are in the machine's `scratch`.

use wayfare_engine::meter;

use super::code::Callee;
use super::execute::Flow;
use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, Handler};
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::scope::ScopeKind;
use crate::interp::view::{CallTarget, view};
use crate::value::Value;
use crate::value::moves::truncate;
use crate::vm::Action;

impl Interp {
    #[inline(never)]
    pub(super) fn call_known_builtin(&mut self, builtin: &'static Builtin, skip: usize) -> Flow {
        self.machine.fuel.consume(1);
        let mut words = std::mem::take(&mut self.machine.scratch);
        let flow = match builtin.handler {
            Handler::Plain(handler) if builtin.accepts_arg_count(words.len() - skip) => {
                meter::work(words.len());
                match handler(self, &words[skip..]) {
                    Ok(value) if self.machine.retry.after.is_none() => {
                        self.machine.fuel.consume(meter::take_fuel_owed());
                        Flow::Done(value)
                    }
                    result => self.finish_plain_builtin(result, builtin, &mut words, skip),
                }
            }
            _ => self.call_any_builtin(builtin, &mut words, skip),
        };
        truncate(&mut words, 0);
        let spare = std::mem::replace(&mut self.machine.scratch, words);
        if spare.capacity() > 0 {
            self.machine.recycle_words(spare);
        }
        flow
    }

    #[cold]
    fn finish_plain_builtin(
        &mut self,
        result: Result<Value>,
        builtin: &'static Builtin,
        words: &mut Vec<Value>,
        skip: usize,
    ) -> Flow {
        let mut action = result.map(Action::Done);
        self.finish_builtin(&mut action, builtin, words, skip);
        self.return_to_main_loop(action)
    }

    #[inline(never)]
    fn call_any_builtin(
        &mut self,
        builtin: &'static Builtin,
        words: &mut Vec<Value>,
        skip: usize,
    ) -> Flow {
        let action = self.run_builtin(builtin, words, skip);
        self.convert_action_to_flow(action)
    }

    /// Calls the command `id`. Returns `None` if it has been deleted.
    #[inline(always)]
    pub(super) fn call_resolved_command(&mut self, id: CommandId) -> Option<Flow> {
        let command = self.commands.get(id)?;
        Some(match &command.kind {
            CommandKind::Proc(proc) if !self.watching && !command.is_traced() => {
                let entered =
                    self.enter_proc(proc.clone(), command.namespace, || ScopeKind::Proc, 1);
                self.convert_entry_to_flow(entered)
            }
            _ => self.call_indirect_proc(id),
        })
    }

    #[inline(always)]
    fn convert_entry_to_flow(&mut self, entered: Result<()>) -> Flow {
        entered.map_or_else(|error| self.return_to_main_loop(Err(error)), |()| Flow::Run)
    }

    /// Directly enters the body of a method, or of a procedure called by another name.
    #[inline(never)]
    fn call_indirect_proc(&mut self, id: CommandId) -> Flow {
        let (words, kind) = (&self.machine.scratch, &self.fiber.scopes[self.fiber.scope].kind);
        let entry_point = view!(self).resolve_call_target(id, || words.get(1).cloned(), kind);
        let Some(CallTarget { proc, namespace, kind, prefix, skip }) = entry_point
            .filter(|entry_point| !self.watching && entry_point.accepts_word_count(words.len()))
        else {
            return self.call_via_generic_dispatch(Some(id));
        };
        let proc = proc.clone();
        if let Some(prefix) = prefix {
            self.machine.replace_first_words(2, prefix);
        }
        self.enter_caller_scope_for_next(&kind);
        let entered = self.enter_proc(proc, namespace, || kind, skip);
        let entered = entered.map(|()| self.link_declared_variables());
        self.convert_entry_to_flow(entered)
    }

    #[inline(never)]
    fn call_via_generic_dispatch(&mut self, command: Option<CommandId>) -> Flow {
        let words = self.machine.take_scratch();
        let action = match command {
            Some(command) => self.call_command_by_id(command, words),
            None => self.invoke_words(words),
        };
        self.convert_action_to_flow(action)
    }

    #[inline(never)]
    pub(super) fn call_computed_name(&mut self) -> Flow {
        let name = self.machine.scratch.first().cloned();
        let command = name.and_then(|name| self.lookup_command_cached(&name));
        command
            .and_then(|id| self.call_resolved_command(id))
            .unwrap_or_else(|| self.call_via_generic_dispatch(None))
    }

    /// Makes the call at `site` of the top frame, refreshing its command cache.
    #[inline(never)]
    pub(super) fn resolve_and_call_site(&mut self, site: u32) -> Flow {
        let code = self.fiber.top_script_frame_mut().code.clone().expect("the frame is compiled");
        let cache = match &code.calls[site as usize].callee {
            Callee::Named(cache) => cache,
            &Callee::Builtin(builtin, skip) => return self.call_known_builtin(builtin, skip),
            Callee::Computed => return self.call_computed_name(),
            Callee::Tail => return self.run_compiled_tailcall(),
        };
        let ((epoch, cached_namespace, command), name) =
            (cache.get(), self.machine.scratch[0].clone());
        let equivalent = (epoch == self.epochs.commands).then(|| {
            self.as_view().find_equivalent_command(
                [self.namespace(), cached_namespace],
                command,
                &name,
            )
        });
        let found = equivalent.flatten().or_else(|| self.find_command(&name.text()));
        if let Some(found) = found {
            cache.set((self.epochs.commands, self.namespace(), found));
        }
        found
            .and_then(|id| self.call_resolved_command(id))
            .unwrap_or_else(|| self.call_via_generic_dispatch(None))
    }

    /// `tailcall`.
    #[inline(never)]
    pub(super) fn run_compiled_tailcall(&mut self) -> Flow {
        let words: Vec<_> = self.machine.scratch.drain(..).skip(1).collect();
        self.scope_mut().tailcall = (!words.is_empty()).then(|| words.into());
        self.end_compiled_unit(Value::EMPTY, true)
    }
}
