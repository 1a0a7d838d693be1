//! Returning from scripts and procedures, and building an error's stack trace during unwinding.

use super::{Action, Inlining, Invocation, Origin, ScriptFrame};
use crate::exception::{
    Code, Exception, MAX_TRACE_COMMAND_LENGTH, MAX_TRACE_NAME_LENGTH, Result, abbreviate_text,
};
use crate::interp::Interp;
use crate::interp::scope::ScopeKind;
use crate::syntax::{Command, Script};
use crate::value::Value;

impl Interp {
    /// Ends the script frame on top with a result.
    #[inline(never)]
    pub(crate) fn leave_script(&mut self, result: Value) -> Result<Action> {
        let is_proc = matches!(self.fiber.top_script_frame_mut().origin, Origin::Proc(_));
        if matches!(self.fiber.top_script_frame_mut().origin, Origin::Program(_)) {
            self.defer_window_loop();
            self.defer_final_flush();
        }
        self.drop_script();
        if is_proc { self.leave_proc(result) } else { Ok(Action::Done(result)) }
    }

    #[inline(always)]
    pub(crate) fn leave_proc(&mut self, result: Value) -> Result<Action> {
        if let Some(words) = self.scope_mut().tailcall.take() {
            return self.leave_for_tailcall(&words);
        }
        self.close_scope();
        Ok(Action::Done(result))
    }

    #[inline(never)]
    fn leave_for_tailcall(&mut self, words: &Value) -> Result<Action> {
        let (items, mut words) =
            (words.as_list().unwrap_or_default(), self.machine.take_word_buffer());
        words.extend_from_slice(items);
        let command = words.first().and_then(|name| self.lookup_command_cached(name));
        let home = self.namespace();
        let deleted_namespace =
            (!self.is_namespace_alive(home)).then(|| self.namespaces[home].name.clone());
        self.close_scope();
        if let Some(name) = deleted_namespace {
            self.require_namespace(&name)?;
        }
        Ok(Invocation { command, ..Invocation::new(words) }.into())
    }

    /// Ends the script frame on top with an exception.
    pub(super) fn unwind_script(&mut self, mut exception: Exception) -> Result<Action> {
        if let ScriptFrame { code: Some(code), origin: Origin::Proc(_), position, .. } =
            self.fiber.top_script_frame_mut()
            && exception.code() == Code::RETURN
            && code.is_return_unguarded(*position)
        {
            self.drop_script();
            return self.unwind_proc(exception);
        }
        self.deoptimise_suspended_frame();
        let index = self.fiber.frames.len() - 1;
        if matches!(self.fiber.top_script_frame_mut().origin, Origin::Program(_)) {
            exception = match exception.unwind_level() {
                Ok(result) => return self.leave_script(result),
                Err(exception) => exception.into_error(),
            };
            self.defer_final_flush();
        }
        let frame = self.fiber.top_script_frame_mut();
        let (script, position) = (frame.script.clone(), frame.position);
        let command = script.find_command_at(position);
        if exception.is_error() {
            self.log_error(&mut exception, index, &script, command);
        } else if let Some(command) = command.filter(|_| !exception.has_explicit_line) {
            exception.line = command.line;
        }
        let frame = self.fiber.top_script_frame_mut();
        let (origin, inlining) = (std::mem::take(&mut frame.origin), frame.inlining);
        self.drop_script();
        match &origin {
            Origin::Proc(_) => return self.unwind_proc(exception),
            Origin::Program(file) if !file.is_empty() => {
                let (file, line) =
                    (abbreviate_text(&file.text(), MAX_TRACE_COMMAND_LENGTH), exception.line);
                return Err(exception.with_context(format_args!("file \"{file}\" line {line}")));
            }
            _ => {}
        }
        if exception.is_error() {
            let lines_before = self.count_lines_before_inlined(&script, &origin, inlining);
            exception.logged &= lines_before.is_some();
            if !exception.has_explicit_line {
                exception.line = exception.line.saturating_add(lines_before.unwrap_or(0));
            }
        }
        Err(exception)
    }

    fn log_error(
        &mut self,
        error: &mut Exception,
        index: usize,
        script: &Script,
        command: Option<&Command>,
    ) {
        let Some(command) = command else { return };
        if error.location.is_none() {
            error.location = self.find_command_location(index, command);
        }
        // tclsh runs a program's own commands one by one, and then names each that is nested.
        let is_program = matches!(self.fiber.top_script_frame_mut().origin, Origin::Program(_));
        let enclosing =
            script.iter_enclosing_commands(command).take(if is_program { usize::MAX } else { 1 });
        for command in enclosing.skip(usize::from(error.logged)) {
            let excerpt = script.quote_command(command, MAX_TRACE_COMMAND_LENGTH);
            error.add_command(&excerpt);
            self.extend_error_stack(error, &excerpt);
            error.line = command.line;
            error.has_explicit_line = false;
        }
        error.logged = true;
    }

    /// Adds to `-errorstack` the level at which `command` has failed.
    fn extend_error_stack(&self, error: &mut Exception, command: &str) {
        let Ok(stack) = error.stack.list_mut() else { return };
        if stack.is_empty() {
            stack.extend(["INNER".into(), command.into()]);
        }
        let scope = self.scope();
        match self.fiber.scopes.last().map_or(0, |newest| newest.level.saturating_sub(scope.level))
        {
            0 if scope.level == 0 => {}
            0 => stack.extend(["CALL".into(), scope.words.clone().into()]),
            levels => stack.extend(["UP".into(), levels.into()]),
        }
    }

    /// Returns the number of lines before `body` in the innermost script, if tclsh would compile
    /// `body` inline into that script.
    fn count_lines_before_inlined(
        &self,
        body: &Script,
        origin: &Origin,
        inlining: Inlining,
    ) -> Option<u32> {
        let inlined = match inlining {
            Inlining::Never => false,
            Inlining::InProcs => self.scope().proc.is_some(),
            Inlining::Always => true,
        };
        if !inlined {
            return None;
        }
        let parent = self.get_innermost_site()?;
        parent
            .script
            .get_literal(parent.get_command().words.first()?)
            .filter(|_| !parent.is_program)?;
        let offset = parent.find_body_offset(origin, &body.source)?;
        Some(parent.compute_line_at(offset) - 1)
    }

    fn unwind_proc(&mut self, exception: Exception) -> Result<Action> {
        let mut exception = match exception.code() {
            Code::RETURN => match self.leave_level(exception) {
                Ok(result) => return self.leave_proc(result),
                Err(exception) => exception,
            },
            Code::ERROR => self.add_proc_to_trace(exception),
            Code::BREAK | Code::CONTINUE => {
                // tclsh records the line only of a command that fails.
                let mut error = exception.into_error();
                error.line = 1;
                self.add_proc_to_trace(error)
            }
            _ => exception,
        };
        exception.logged = false;
        self.close_scope();
        Err(exception)
    }

    fn add_proc_to_trace(&mut self, error: Exception) -> Exception {
        let scope = self.scope();
        let (noun, word) = match &scope.kind {
            ScopeKind::Method(call) => {
                let (method, line) = (self.describe_method(&call.clone()), error.line);
                return error.with_context(format_args!("{method} line {line}"));
            }
            ScopeKind::Lambda => ("lambda term", 1),
            _ => ("procedure", 0),
        };
        let name = scope
            .words
            .get(word)
            .map(|name| abbreviate_text(&name.text(), MAX_TRACE_NAME_LENGTH))
            .unwrap_or_default();
        let line = error.line;
        error.with_context(format_args!("{noun} \"{name}\" line {line}"))
    }

    /// Returns the final outcome for an `exception` that has left the last frame.
    pub(super) fn finish_uncaught_exception(&mut self, exception: Exception) -> Result<Value> {
        let outcome = exception.unwind_level().map_err(Exception::into_error);
        if let Err(error) = &outcome {
            self.record_caught_error(error);
            self.machine.deferred.clear();
        }
        outcome
    }

    /// Sets `errorInfo` and `errorCode` from `exception`. All code that catches an error must call
    /// this.
    pub(crate) fn record_caught_error(&mut self, exception: &Exception) {
        if exception.is_error() {
            let realm = self.current_interp_mut();
            (realm.error_stack, realm.error_line) = (exception.stack.clone(), exception.line);
            realm.error_locations.record_error(exception);
            // Ignore the errors if a script has made the variables arrays.
            self.set_var("::errorCode", exception.error_code()).ok();
            self.set_var("::errorInfo", exception.error_info()).ok();
        }
    }
}
