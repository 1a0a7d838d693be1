//! `namespace export`, `import` and `forget`.

use serde::{Deserialize, Serialize};

use crate::exception::{Result, bail};
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, name};
use crate::pattern::glob_matches;
use crate::value::Value;
use crate::vm::{Action, Resume};

/// Returns whether `args` begins with `flag`, and the remaining arguments.
fn take_flag<'a>(args: &'a [Value], flag: &str) -> (bool, &'a [Value]) {
    let is_given = args.first().is_some_and(|first| first == flag);
    (is_given, &args[usize::from(is_given)..])
}

pub(super) fn run_export(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let current_namespace = interp.namespace();
    let namespace = &mut interp.namespaces[current_namespace];
    let current = namespace.get_export_patterns().into_owned();
    if args.is_empty() {
        return Ok(current.into());
    }
    interp.epochs.command_set += 1;
    let (clears, patterns) = take_flag(args, "-clear");
    let exports = namespace.exports.insert(if clears { Vec::new() } else { current });
    for pattern in patterns {
        if name::is_qualified(&pattern.text()) {
            bail!(
                ["TCL", "EXPORT", "INVALID"],
                "invalid export pattern \"{pattern}\": pattern can't specify a namespace"
            );
        }
        wayfare_engine::meter::work(exports.len());
        if !exports.contains(pattern) {
            exports.push(pattern.clone());
        }
    }
    Ok(Value::EMPTY)
}

/// Returns the imported commands of the current namespace, each paired with its source command.
fn list_imports(interp: &Interp) -> Vec<(CommandId, CommandId)> {
    let commands = &interp.namespaces[interp.namespace()].commands;
    wayfare_engine::meter::work(commands.len());
    let link = |&id: &CommandId| Some((id, interp.iter_import_chain(id).nth(1)?));
    commands.values().filter_map(link).collect()
}

/// A `namespace import` that is waiting for `auto_import` to load the commands for its next
/// pattern.
#[derive(Serialize, Deserialize)]
pub(crate) struct AutoImported {
    /// The remaining patterns, in reverse order.
    patterns: Vec<Value>,
    overwrites: bool,
}

pub(super) fn run_import(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    if args.is_empty() {
        let names = list_imports(interp).into_iter().map(|(id, _)| &interp.commands[id].name);
        return Ok(Action::done(Value::list(names)));
    }
    let (overwrites, patterns) = take_flag(args, "-force");
    let patterns = patterns.iter().rev().cloned().collect();
    Box::new(AutoImported { patterns, overwrites }).advance(interp)
}

/// Returns whether to call `auto_import`. The standard one is a no-op until `auto_index` or
/// `auto_path` is set.
fn may_auto_import(interp: &mut Interp) -> bool {
    let global = &interp.namespaces[interp.global()];
    let is_standard =
        global.builtin_table.is_some_and(|table| table.find_command("auto_import").is_some())
            && !global.removed_builtins.contains_key("auto_import");
    let is_set = |name| global.variables.get(name).is_some_and(|slot| slot.is_set());
    (!is_standard || is_set("auto_index") || is_set("auto_path"))
        && interp.find_command("::auto_import").is_some()
}

impl AutoImported {
    fn advance(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        while let Some(pattern) = self.patterns.last() {
            if may_auto_import(interp) {
                let words = vec!["::auto_import".into(), pattern.clone()];
                return interp.run_then_resume(self, Action::invoke(words));
            }
            self.import_next(interp)?;
        }
        Ok(Action::EMPTY)
    }

    fn import_next(&mut self, interp: &mut Interp) -> Result<()> {
        let pattern = self.patterns.pop().unwrap_or_default();
        let text = pattern.text();
        let source = find_source_namespace(interp, &text)?;
        let tail_pattern = name::split_tail(&text).1;
        for name in interp.list_command_names(source) {
            let tail = name.text();
            if glob_matches(tail_pattern, &tail, false)
                && interp.namespaces[source].is_exported(&tail)
                && let Some(command) = interp.find_command_in(source, &tail)
            {
                self.import_command(interp, command, &tail, &text)?;
            }
        }
        Ok(())
    }

    fn import_command(
        &self,
        interp: &mut Interp,
        source: CommandId,
        tail: &str,
        pattern: &str,
    ) -> Result<()> {
        let current_namespace = interp.namespace();
        if let Some(old) = interp.find_command_in(current_namespace, tail) {
            if !self.overwrites && interp.iter_import_chain(old).nth(1) == Some(source) {
                return Ok(());
            } else if !self.overwrites {
                bail!(
                    ["TCL", "IMPORT", "OVERWRITE"],
                    "can't import command \"{tail}\": already exists"
                );
            } else if interp.iter_import_chain(source).any(|link| link == old) {
                bail!(
                    ["TCL", "IMPORT", "LOOP"],
                    "import pattern \"{pattern}\" would create a loop containing command \"{}\"",
                    interp.get_full_command_name(old)
                );
            }
        }
        let import = interp.define_command(current_namespace, tail, CommandKind::Import(source));
        if let Some(source) = interp.commands.get_mut(source) {
            source.importers.push(import);
        }
        Ok(())
    }
}

impl Resume for AutoImported {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome?;
        self.import_next(interp)?;
        self.advance(interp)
    }
}

/// Returns the namespace that `pattern` imports from.
fn find_source_namespace(interp: &mut Interp, pattern: &str) -> Result<NamespaceId> {
    let path = name::split_tail(pattern).0;
    match interp.find_namespace(interp.namespace(), path) {
        _ if pattern.is_empty() => bail!(["TCL", "IMPORT", "EMPTY"], "empty import pattern"),
        _ if path.is_empty() => bail!(
            ["TCL", "IMPORT", "ORIGIN"],
            "no namespace specified in import pattern \"{pattern}\""
        ),
        None => bail!(
            ["TCL", "LOOKUP", "NAMESPACE", pattern],
            "unknown namespace in import pattern \"{pattern}\""
        ),
        Some(source) if source == interp.namespace() => bail!(
            ["TCL", "IMPORT", "SELF"],
            "import pattern \"{pattern}\" tries to import from namespace \"{}\" into itself",
            name::split_tail(&interp.namespaces[source].name.text()).1
        ),
        Some(source) => Ok(source),
    }
}

pub(super) fn run_forget(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    for pattern in args.iter().map(Value::text) {
        let (path, tail_pattern) = name::split_tail(&pattern);
        let Some(namespace) = interp.find_namespace(interp.namespace(), path) else {
            bail!(
                ["TCL", "LOOKUP", "NAMESPACE", &*pattern],
                "unknown namespace in namespace forget pattern \"{pattern}\""
            );
        };
        for (import, source) in list_imports(interp) {
            // A qualified pattern matches the original command or the immediate source of the
            // import.
            let subjects = if path.is_empty() {
                [import; 2]
            } else {
                [interp.resolve_command_origin(source), source]
            };
            let mut subjects = subjects.into_iter().filter_map(|id| interp.commands.get(id));
            let subject = subjects.find(|subject| subject.namespace == namespace);
            if subject
                .is_some_and(|subject| glob_matches(tail_pattern, &subject.name.text(), false))
            {
                interp.delete_command(import);
            }
        }
    }
    Ok(Value::EMPTY)
}
