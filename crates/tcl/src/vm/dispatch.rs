//! Calling a command with its words.

use wayfare_engine::meter;

use super::frame::build_recursion_error;
use super::{Action, Invocation, Rewrite};
use crate::commands;
use crate::commands::zlib;
use crate::exception::{Exception, Result};
use crate::interp::builtin::{Builtin, BuiltinNamespace, Handler};
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::namespace::NamespaceId;
use crate::interp::scope::ScopeKind;
use crate::interp::{Interp, child_interp};
use crate::io::replay::ReplayJob;
use crate::value::{Value, Writer, list};

impl Interp {
    pub(super) fn dispatch_invocation(&mut self, invocation: Invocation) -> Result<Action> {
        let Invocation { words, command, rewrite, is_cleared } = invocation;
        let Some(name) = words.first() else { return Ok(Action::EMPTY) };
        let command = command.filter(|&command| self.commands.contains_key(command));
        self.machine.rewrite = rewrite;
        let action = match command.or_else(|| self.lookup_command_cached(name)) {
            Some(command) if is_cleared => self.call_untraced(command, words),
            Some(command) => self.call_command_by_id(command, words),
            None => self.call_unknown(words),
        };
        self.machine.rewrite = None;
        action
    }

    /// Calls the command that the first word names. Only the VM calls this: commands return an
    /// [`Action::Invoke`], so that chains of them use no Rust stack.
    pub(crate) fn invoke_words(&mut self, words: Vec<Value>) -> Result<Action> {
        let Some(name) = words.first() else { return Ok(Action::EMPTY) };
        match self.lookup_command_cached(name) {
            Some(command) => self.call_command_by_id(command, words),
            None => self.call_unknown(words),
        }
    }

    /// Like [`Action::invoke`]. A procedure is entered at once, since that runs nothing yet.
    pub(crate) fn invoke_or_enter_proc(&mut self, words: Vec<Value>) -> Result<Action> {
        match words.first().and_then(|name| self.lookup_command_cached(name)) {
            Some(command) if !self.watching && self.is_proc_accepting(command, words.len() - 1) => {
                self.call_command_by_id(command, words)
            }
            _ => Ok(Action::invoke(words)),
        }
    }

    /// Returns whether `command` is a procedure that accepts `count` arguments, and so never needs
    /// the call's original words.
    fn is_proc_accepting(&self, command: CommandId, count: usize) -> bool {
        let kind = self.commands.get(command).map(|command| &command.kind);
        matches!(kind, Some(CommandKind::Proc(proc)) if proc.accepts_argument_count(count))
    }

    #[inline]
    pub(crate) fn call_command_by_id(
        &mut self,
        id: CommandId,
        words: Vec<Value>,
    ) -> Result<Action> {
        self.machine.fuel.consume(1);
        if self.watching || self.commands[id].is_traced() {
            return self.call_watched(id, words);
        }
        self.call_untraced(id, words)
    }

    /// Calls a command without regard to traces and limits.
    #[inline]
    pub(crate) fn call_untraced(&mut self, id: CommandId, words: Vec<Value>) -> Result<Action> {
        let command = &self.commands[id];
        match &command.kind {
            CommandKind::Builtin(builtin) => self.call_builtin(builtin, words, 1),
            CommandKind::Proc(proc) => {
                self.call_proc(proc.clone(), command.namespace, ScopeKind::Proc, words, 1)
            }
            CommandKind::ZlibStream(_) => zlib::call_stream(self, id, &words).map(Action::Done),
            CommandKind::Object(command) => self.call_object_command(*command, words),
            CommandKind::Coroutine(coroutine) => self.resume_coroutine(*coroutine, words),
            CommandKind::Import(source) => self.call_import(*source, words),
            CommandKind::Ensemble(_) => self.call_ensemble(id, words, true),
            CommandKind::Extension(_) => self.call_extension(id, &words),
            CommandKind::Alias(_) => self.call_alias(id, words),
            CommandKind::Child(child) => commands::interp::call_child(self, *child, &words),
            CommandKind::Forbidden(builtin) => {
                Err(commands::interp::build_forbidden_error(builtin))
            }
        }
    }

    #[inline(never)]
    fn call_import(&mut self, source: CommandId, words: Vec<Value>) -> Result<Action> {
        match self.commands.get(source).map(|source| &source.kind) {
            None => Err(build_invalid_command_error(&words[0])),
            // A long chain of imports must not become a deep Rust stack.
            Some(CommandKind::Import(_)) => Ok(self.create_invocation(source, words).into()),
            Some(_) => self.call_command_by_id(source, words),
        }
    }

    /// Returns the call being dispatched as an [`Invocation`] to run later.
    pub(crate) fn create_invocation(
        &mut self,
        command: CommandId,
        words: Vec<Value>,
    ) -> Invocation {
        let rewrite = self.machine.rewrite.take();
        Invocation { command: Some(command), rewrite, ..Invocation::new(words) }
    }

    fn call_unknown(&mut self, words: Vec<Value>) -> Result<Action> {
        let invocation = self.build_unknown_invocation(self.namespace(), words)?;
        Ok(invocation.into())
    }

    /// Returns the call of the unknown-command handler of `namespace` for `words`.
    fn build_unknown_invocation(
        &mut self,
        namespace: NamespaceId,
        words: Vec<Value>,
    ) -> Result<Invocation> {
        let home = &self.namespaces[namespace];
        let global = home.global;
        let handler = home.unknown.as_ref().or(self.namespaces[global].unknown.as_ref()).cloned();
        let handler = handler.unwrap_or_else(|| "::unknown".into());
        let prefix = handler.as_list()?;
        match prefix.first().and_then(|name| self.find_command_from(namespace, &name.text())) {
            None if !self.is_interp_alive(global) => {
                Err(child_interp::build_deleted_interp_error())
            }
            None => Err(build_invalid_command_error(&words[0])),
            command => Ok(Invocation { command, ..Invocation::new([prefix, &words].concat()) }),
        }
    }

    /// Resolves the first word of `invocation` in `namespace` rather than in the caller's
    /// namespace.
    pub(crate) fn resolve_invocation(
        &mut self,
        namespace: NamespaceId,
        invocation: Invocation,
    ) -> Result<Invocation> {
        let Some(name) = invocation.words.first() else { return Ok(invocation) };
        match self.find_command_from(namespace, &name.text()) {
            None if self.namespaces.contains_key(namespace) => {
                self.build_unknown_invocation(namespace, invocation.words)
            }
            command => Ok(Invocation { command, ..invocation }),
        }
    }

    /// Calls a built-in that the first `skip` of the `words` name.
    pub(crate) fn call_builtin(
        &mut self,
        builtin: &'static Builtin,
        mut words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let action = self.run_builtin(builtin, &mut words, skip);
        self.machine.recycle_words(words);
        action
    }

    /// Like [`Interp::call_builtin`], but leaves `words` to the caller for reuse.
    #[inline]
    pub(crate) fn run_builtin(
        &mut self,
        builtin: &'static Builtin,
        words: &mut Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let args = &words[skip..];
        meter::work(words.len());
        let result = match builtin.handler {
            _ if !builtin.accepts_arg_count(args.len()) => Err(Exception::usage(builtin.usage)),
            Handler::Pure(handler) => handler(args),
            Handler::Consuming(handler) => handler(&mut words[skip..]),
            Handler::Plain(handler) => handler(self, args),
            Handler::Control(handler) => {
                let mut action = handler(self, args);
                self.finish_builtin(&mut action, builtin, words, skip);
                return action;
            }
            Handler::Replaying(_) => {
                let mut action = self.start_replay(ReplayJob::Command(builtin), args);
                self.finish_builtin(&mut action, builtin, words, skip);
                return action;
            }
            Handler::Ensemble(namespace) => {
                return self.call_subcommand(namespace, std::mem::take(words), skip);
            }
            Handler::Library(_) => Err(build_invalid_command_error(&words[0])),
        };
        let mut action = result.map(Action::Done);
        self.finish_builtin(&mut action, builtin, words, skip);
        action
    }

    /// Charges the fuel for a built-in's work, and amends `action` if it failed.
    #[inline(always)]
    pub(crate) fn finish_builtin(
        &mut self,
        action: &mut Result<Action>,
        builtin: &'static Builtin,
        words: &mut Vec<Value>,
        skip: usize,
    ) {
        self.machine.fuel.consume(meter::take_fuel_owed());
        if self.machine.retry.after.is_some() {
            *action = self.retry_builtin(builtin, std::mem::take(words), skip);
        } else if let Err(error) = action {
            self.complete_usage(error, &words[..skip]);
        }
    }

    /// Dispatches a built-in ensemble that no script has reconfigured.
    fn call_subcommand(
        &mut self,
        namespace: &'static str,
        mut words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let target = find_subcommand(namespace, &words[skip])?;
        if words[skip] != target.get_tail() {
            words[skip] = target.get_tail().into();
        }
        let target = target.resolve_target();
        let command = self.find_command_from(self.global(), target.name);
        match command
            .and_then(|command| self.get_untraced_builtin(command))
            .filter(|_| !self.is_watched())
        {
            Some(builtin) => self.call_builtin(builtin, words, skip + 1),
            None => self
                .rewrite_invocation(words, skip + 1, &[format!("::{}", target.name).into()])
                .map(Action::from),
        }
    }

    /// Returns the built-in of `command` if calling it directly is equivalent to calling the
    /// command.
    pub(crate) fn get_untraced_builtin(&self, command: CommandId) -> Option<&'static Builtin> {
        let command = &self.commands[command];
        match command.kind {
            CommandKind::Builtin(builtin) if command.traces.is_empty() => Some(builtin),
            _ => None,
        }
    }

    /// Calls `prefix` in place of the first `removed` of the `words`, as aliases and ensembles do.
    /// Its first word is looked up in `namespace`, unless that is known to give `command`.
    pub(crate) fn call_with_prefix(
        &mut self,
        namespace: NamespaceId,
        command: Option<CommandId>,
        words: Vec<Value>,
        removed: usize,
        prefix: &[Value],
    ) -> Result<Action> {
        if let Some(command) = command
            && self.is_proc_accepting(command, words.len() - removed + prefix.len() - 1)
        {
            self.machine.set_scratch(words);
            self.machine.replace_first_words(removed, prefix);
            let replaced = self.machine.take_scratch();
            return self.call_command_by_id(command, replaced);
        }
        let invocation = self.rewrite_invocation(words, removed, prefix)?;
        match command {
            None => self.resolve_invocation(namespace, invocation).map(Action::from),
            command => Ok(Invocation { command, ..invocation }.into()),
        }
    }

    /// Returns the call formed by replacing the first `removed` of `words` with `prefix`.
    pub(crate) fn rewrite_invocation(
        &mut self,
        mut words: Vec<Value>,
        removed: usize,
        prefix: &[Value],
    ) -> Result<Invocation> {
        let taken: Vec<_> = words.splice(..removed, prefix.iter().cloned()).collect();
        let rewrite = match self.machine.rewrite.take() {
            None => Rewrite { removed: taken, inserted: prefix.len(), depth: 1 },
            Some(Rewrite { depth, .. }) if depth >= self.current_interp().recursion_limit => {
                return Err(build_recursion_error());
            }
            Some(Rewrite { mut removed, inserted, depth }) => {
                let left_over = inserted.saturating_sub(taken.len());
                removed.extend(taken.into_iter().skip(inserted));
                Rewrite { removed, inserted: prefix.len() + left_over, depth: depth + 1 }
            }
        };
        Ok(Invocation { rewrite: Some(rewrite), ..Invocation::new(words) })
    }

    /// Puts the command's `name` into an error that [`Exception::usage`] made.
    pub(crate) fn complete_usage(&self, error: &mut Exception, name: &[Value]) {
        if error.is_usage {
            let arguments = Some(error.value.to_string()).filter(|usage| !usage.is_empty());
            *error = self.build_wrong_args_error(name, arguments.as_slice());
        }
    }

    /// Returns the "wrong # args" error for a command with `name` and `parameters`.
    #[cold]
    pub(crate) fn build_wrong_args_error(
        &self,
        name: &[Value],
        parameters: &[String],
    ) -> Exception {
        let quote = |word: &Value| {
            let mut quoted = Writer::default();
            list::push_quoted(&mut quoted, &word.text(), false);
            String::from(&*quoted)
        };
        let mut shown: Vec<_> = name.iter().map(quote).chain(parameters.iter().cloned()).collect();
        let is_single_word = |word: &String| !word.contains(' ') || word.starts_with('{');
        if let Some(rewrite) = &self.machine.rewrite
            && shown
                .get(..rewrite.inserted)
                .is_some_and(|replaced| replaced.iter().all(is_single_word))
        {
            shown.splice(..rewrite.inserted, rewrite.removed.iter().map(quote));
        }
        Exception::wrong_args(format!("wrong # args: should be \"{}\"", shown.join(" ")))
    }
}

/// Returns the built-in of `namespace` of which `word` is the name or a unique prefix.
pub(crate) fn find_subcommand(namespace: &str, word: &Value) -> Result<&'static Builtin> {
    let builtin_table =
        BuiltinNamespace::from_name(namespace).ok_or_else(|| build_invalid_command_error(word))?;
    let (text, is_exact) = (word.text(), builtin_table.needs_full_names());
    let begins = |builtin: &&Builtin| !is_exact && builtin.get_tail().starts_with(&*text);
    let mut candidates = builtin_table.commands.iter().copied().filter(begins);
    builtin_table
        .find_command(&text)
        .or_else(|| candidates.next().filter(|_| candidates.next().is_none()))
        .ok_or_else(|| {
            let names: Vec<_> =
                builtin_table.commands.iter().map(|builtin| builtin.get_tail()).collect();
            build_unknown_subcommand_error(
                if is_exact { "unknown" } else { "unknown or ambiguous" },
                word,
                &names,
            )
        })
}

pub(crate) fn build_unknown_subcommand_error(
    problem: &str,
    word: &Value,
    names: &[&str],
) -> Exception {
    let choices = match names {
        [leading @ .., last] if !leading.is_empty() => format!("{}, or {last}", leading.join(", ")),
        _ => names.concat(),
    };
    Exception::error(format!("{problem} subcommand \"{word}\": must be {choices}")).with_code([
        "TCL",
        "LOOKUP",
        "SUBCOMMAND",
        &word.text(),
    ])
}

pub(crate) fn build_invalid_command_error(name: &Value) -> Exception {
    Exception::error(format!("invalid command name \"{name}\"")).with_code([
        "TCL",
        "LOOKUP",
        "COMMAND",
        &name.text(),
    ])
}
