//! Creating, finding and renaming commands.

use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::builtin::{Builtin, Handler};
use super::child_interp::Alias;
use super::command_trace::CommandTrace;
use super::ensemble::Ensemble;
use super::namespace::NamespaceId;
use super::procedure::Proc;
use super::{Interp, is_default, name};
use crate::exception::{Result, bail};
use crate::value::Value;

slotmap::new_key_type! {
    /// A command's identity, which a rename does not change.
    pub(crate) struct CommandId;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Command {
    /// Its name within its namespace.
    pub name: Value,
    pub namespace: NamespaceId,
    pub kind: CommandKind,
    /// Newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<CommandTrace>,
    /// The total number of traces ever added.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traces_added: u64,
    /// The commands that are imports of this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub importers: Vec<CommandId>,
    /// Its previous namespace and name, while its rename traces run. Both names resolve until they
    /// finish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub former: Option<(NamespaceId, Value)>,
    /// Whether its name is in its interpreter's hidden table instead of its namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_hidden: bool,
    /// Set once its deletion has begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_dying: bool,
}

impl Command {
    pub fn new(namespace: NamespaceId, tail: &str, kind: CommandKind) -> Self {
        Self {
            name: tail.into(),
            namespace,
            kind,
            traces: Vec::new(),
            traces_added: 0,
            importers: Vec::new(),
            former: None,
            is_hidden: false,
            is_dying: false,
        }
    }

    /// Returns whether calling the command triggers a trace.
    #[inline]
    pub fn is_traced(&self) -> bool {
        !self.traces.is_empty() && self.has_execution_trace()
    }

    #[inline(never)]
    fn has_execution_trace(&self) -> bool {
        self.traces.iter().any(CommandTrace::is_on_execution)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum CommandKind {
    Builtin(&'static Builtin),
    ZlibStream(Box<crate::commands::zlib::Stream>),
    Proc(#[serde(with = "crate::image::shared_proc")] Rc<Proc>),
    Import(CommandId),
    Extension(Box<crate::extension::Instance>),
    Ensemble(Box<Ensemble>),
    Alias(Box<Alias>),
    /// The command of the child interpreter with this global namespace.
    Child(NamespaceId),
    /// Replaces a subcommand that a safe interpreter may not use.
    Forbidden(&'static Builtin),
    Coroutine(crate::coroutine::CoroutineId),
    Object(crate::objects::ObjectCommand),
}

impl Interp {
    /// Returns the command `tail` in `namespace`, without searching other namespaces.
    pub(crate) fn find_command_in(
        &mut self,
        namespace: NamespaceId,
        tail: &str,
    ) -> Option<CommandId> {
        let container = self.namespaces.get(namespace)?;
        if let Some(&command) = container.commands.get(tail) {
            return Some(command);
        }
        let builtin = container
            .builtin_table?
            .find_command(tail)
            .filter(|_| !container.removed_builtins.contains_key(tail))?;
        let kind = match builtin.handler {
            Handler::Library(source) => CommandKind::Proc(Proc::from_library(source, builtin.name)),
            _ => CommandKind::Builtin(builtin),
        };
        let command = self.commands.insert(Command::new(namespace, tail, kind));
        self.namespaces[namespace].commands.insert(tail.into(), command);
        Some(command)
    }

    /// Returns the command names in `namespace`, including built-ins that have not been looked up
    /// yet.
    pub(crate) fn list_command_names(&self, namespace: NamespaceId) -> Vec<Value> {
        let container = &self.namespaces[namespace];
        let standard = container
            .builtin_table
            .iter()
            .flat_map(|builtins| &builtins.commands)
            .map(|builtin| builtin.get_tail());
        let standard = standard.filter(|tail| !container.removed_builtins.contains_key(tail));
        let names = standard.map(Value::from).chain(container.commands.keys().cloned());
        name::sort_names_like_tclsh(names)
    }

    /// Resolves the command `name` from the current namespace.
    pub(crate) fn find_command(&mut self, name: &str) -> Option<CommandId> {
        self.find_command_from(self.namespace(), name)
    }

    /// Searches `from`, then its path, then the global namespace.
    pub(crate) fn find_command_from(&mut self, from: NamespaceId, name: &str) -> Option<CommandId> {
        let (path, tail) = name::split_tail(name);
        let look_up = |interp: &mut Self, start| {
            let namespace =
                if path.is_empty() { start } else { interp.find_namespace(start, path)? };
            interp.find_command_in(namespace, tail)
        };
        look_up(self, from).or_else(|| {
            let container = self.namespaces.get(from)?;
            let (global, path_length) = (container.global, container.path.len());
            self.epochs.fallback_commands.add(tail);
            let along_path = (0..path_length).find_map(|path_entry| {
                let path_entry = self.namespaces[from].path[path_entry];
                self.is_namespace_alive(path_entry).then(|| look_up(self, path_entry))?
            });
            along_path.or_else(|| look_up(self, global))
        })
    }

    pub(crate) fn get_full_command_name(&self, command: CommandId) -> Value {
        let command = &self.commands[command];
        self.namespaces[command.namespace].qualify_name(&command.name.text())
    }

    /// Like [`Interp::find_command`], but fails with `unknown command` if `name` is not found.
    pub(crate) fn require_command(&mut self, name: &Value) -> Result<CommandId> {
        match self.find_command(&name.text()) {
            Some(command) => Ok(command),
            None => bail!(["TCL", "LOOKUP", "COMMAND", name], "unknown command \"{name}\""),
        }
    }

    /// Returns `command`, followed by each successive import source.
    pub(crate) fn iter_import_chain(&self, command: CommandId) -> impl Iterator<Item = CommandId> {
        let source = |&link: &CommandId| match self.commands.get(link)?.kind {
            CommandKind::Import(source) => self.commands.contains_key(source).then_some(source),
            _ => None,
        };
        std::iter::successors(Some(command), source).take(self.commands.len())
    }

    /// Returns the end of the import chain of `command`, which is `command` itself if it is not an
    /// import.
    pub(crate) fn resolve_command_origin(&self, command: CommandId) -> CommandId {
        self.iter_import_chain(command).last().unwrap_or(command)
    }

    /// Creates the command `tail`, replacing any existing one. Imports of the old command are
    /// redirected to the new one.
    ///
    /// If deleting the old command runs scripts, it keeps the name until they have ended.
    pub(crate) fn define_command(
        &mut self,
        namespace: NamespaceId,
        tail: &str,
        kind: CommandKind,
    ) -> CommandId {
        let old = self.find_command_in(namespace, tail);
        let Some(old) = old else { return self.add_new_command(namespace, tail.into(), kind) };
        let command = self.commands.insert(Command::new(namespace, tail, kind));
        for importer in std::mem::take(&mut self.commands[old].importers) {
            if let Some(import) = self.commands.get_mut(importer) {
                import.kind = CommandKind::Import(command);
                self.commands[command].importers.push(importer);
            }
        }
        self.replace_command(old, command);
        command
    }

    /// Creates a command. `name` must be unused.
    pub(crate) fn add_new_command(
        &mut self,
        namespace: NamespaceId,
        name: Value,
        kind: CommandKind,
    ) -> CommandId {
        let command = self.commands.insert(Command { name, ..Command::new(namespace, "", kind) });
        self.register_command_name(command);
        command
    }

    /// Moves `command` to `tail` in `namespace`, which must be unused.
    pub(crate) fn move_command(&mut self, command: CommandId, namespace: NamespaceId, tail: &str) {
        self.unregister_command_name(command);
        let moved = &mut self.commands[command];
        (moved.name, moved.namespace, moved.is_hidden) = (tail.into(), namespace, false);
        self.register_command_name(command);
    }

    /// Hides the global `command` under `name`, which must be unused.
    pub(crate) fn hide_command(&mut self, command: CommandId, name: &Value) {
        self.unregister_command_name(command);
        let hidden = &mut self.commands[command];
        let global = self.namespaces[hidden.namespace].global;
        (hidden.name, hidden.namespace, hidden.is_hidden) = (name.clone(), global, true);
        self.interps.entry(global).or_default().hidden.insert(name.clone(), command);
    }

    pub(super) fn register_command_name(&mut self, command: CommandId) {
        let Command { name, namespace, .. } = &self.commands[command];
        let (name, container) = (name.clone(), &mut self.namespaces[*namespace]);
        container.commands.insert(name.clone(), command);
        self.epochs.add_command(&name.text());
        if is_builtin_name(&name.text()) {
            self.interps.entry(container.global).or_default().shadowed.insert(name, ());
            self.invalidate_compiled_code();
        }
    }

    pub(super) fn unregister_command_name(&mut self, command: CommandId) {
        let Command { name, namespace, is_hidden, .. } = &self.commands[command];
        if !is_hidden {
            return self.remove_command_entry(*namespace, &name.clone(), command);
        }
        let hidden =
            &mut self.interps.entry(self.namespaces[*namespace].global).or_default().hidden;
        if hidden.get(&name.text()) == Some(&command) {
            hidden.remove(&name.text());
        }
    }

    /// Removes `name` from `namespace`, unless it now refers to a command other than `command`.
    pub(super) fn remove_command_entry(
        &mut self,
        namespace: NamespaceId,
        name: &Value,
        command: CommandId,
    ) {
        let tail = name.text();
        let container = self.namespaces.get_mut(namespace);
        let Some(container) =
            container.filter(|container| container.commands.get(&tail) == Some(&command))
        else {
            return;
        };
        container.commands.remove(&tail);
        let is_standard =
            container.builtin_table.is_some_and(|builtins| builtins.find_command(&tail).is_some());
        if is_standard {
            container.removed_builtins.insert(name.clone(), ());
        }
        self.epochs.invalidate_commands();
        let kind = self.commands.get(command).map(|command| &command.kind);
        if matches!(kind, Some(CommandKind::Builtin(_))) || is_builtin_name(&tail) {
            self.invalidate_compiled_code();
        }
    }

    /// Invalidates the caches and compiled code that depend on the behaviour of `command`.
    pub(crate) fn invalidate_command_caches(&mut self, command: CommandId) {
        self.epochs.invalidate_commands();
        if matches!(self.commands[command].kind, CommandKind::Builtin(_)) {
            self.invalidate_compiled_code();
        }
    }
}

/// Returns whether a command named `tail` could shadow one that compiled code calls directly.
pub(super) fn is_builtin_name(tail: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let namespaces = ["", "tcl::mathfunc"]
            .into_iter()
            .filter_map(super::builtin::BuiltinNamespace::from_name);
        namespaces
            .flat_map(|builtins| &builtins.commands)
            .map(|builtin| builtin.get_tail())
            .collect()
    });
    NAMES.contains(tail)
}
