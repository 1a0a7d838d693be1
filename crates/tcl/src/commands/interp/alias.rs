//! Creating, describing and deleting aliases.

use super::{find_interp, get_interp_state, list_keys};
use crate::exception::{Exception, Result, bail};
use crate::interp::child_interp::Alias;
use crate::interp::command::{Command, CommandId, CommandKind};
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::Action;

pub(super) fn run_alias(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let usage = || Exception::usage("alias slavePath slaveCmd ?masterPath masterCmd? ?arg ...?");
    let [path, name, rest @ ..] = args else { return Err(usage()) };
    let source = find_interp(interp, path)?;
    match rest {
        [] => Ok(describe_alias(interp, source, name)),
        [first_word] if first_word.is_empty() => delete_alias(interp, source, name),
        [_] => Err(usage()),
        [target, words @ ..] => {
            create_alias(interp, source, name, find_interp(interp, target)?, words)
        }
    }
}

pub(super) fn run_child_alias(
    interp: &mut Interp,
    child: NamespaceId,
    args: &[Value],
) -> Result<Action> {
    match &args[1..] {
        [] => Ok(describe_alias(interp, child, &args[0])),
        [first_word] if first_word.is_empty() => delete_alias(interp, child, &args[0]),
        [first_word, ..] if first_word.is_empty() => Err(Exception::usage("")),
        words => create_alias(interp, child, &args[0], interp.global(), words),
    }
}

pub(super) fn run_aliases(interp: &mut Interp, source: NamespaceId, _: &[Value]) -> Result<Action> {
    Ok(Action::done(list_keys(&interp.interps[&source].aliases)))
}

fn find_alias<'a>(
    interp: &'a Interp,
    source: NamespaceId,
    name: &Value,
) -> Option<(CommandId, &'a Alias)> {
    let id = *interp.interps[&source].aliases.get(&name.text())?;
    match &interp.commands.get(id)?.kind {
        CommandKind::Alias(alias) => Some((id, alias)),
        _ => None,
    }
}

fn describe_alias(interp: &Interp, source: NamespaceId, name: &Value) -> Action {
    Action::done(
        find_alias(interp, source, name).map(|(_, alias)| alias.words.clone()).unwrap_or_default(),
    )
}

fn delete_alias(interp: &mut Interp, source: NamespaceId, name: &Value) -> Result<Action> {
    let Some((id, _)) = find_alias(interp, source, name) else {
        bail!(["TCL", "LOOKUP", "ALIAS", name], "alias \"{name}\" not found");
    };
    interp.delete_command(id);
    Ok(Action::EMPTY)
}

fn create_alias(
    interp: &mut Interp,
    source: NamespaceId,
    name: &Value,
    target: NamespaceId,
    words: &[Value],
) -> Result<Action> {
    let text = name.text();
    let (path, tail) = name::split_tail(&text);
    // An unqualified name is global, regardless of the current namespace.
    let is_relative = !path.is_empty() && source == interp.global();
    let namespace =
        interp.ensure_namespace(if is_relative { interp.namespace() } else { source }, path);
    let mut alias =
        Box::new(Alias { name: name.clone(), source, target, words: Value::list(words) });
    let trial =
        interp.commands.insert(Command::new(namespace, tail, CommandKind::Alias(alias.clone())));
    let loop_check = interp.check_alias_loop(trial, namespace, tail);
    interp.commands.remove(trial);
    loop_check?;
    let replaced = interp.find_command_in(namespace, tail);
    if replaced.is_some_and(
        |old| matches!(interp.commands[old].kind, CommandKind::Child(it) if it == target),
    ) {
        interp.delete_child_interp(target);
        bail!("cannot define or rename alias \"{tail}\": interpreter deleted");
    }
    // An alias that has been renamed keeps its key, so this one may need another.
    while find_alias(interp, source, &alias.name).is_some_and(|(other, _)| Some(other) != replaced)
    {
        alias.name = format!("::{}", alias.name).into();
    }
    let key = alias.name.clone();
    let command = interp.define_command(namespace, tail, CommandKind::Alias(alias));
    get_interp_state(interp, source).aliases.insert(key.clone(), command);
    if target != source {
        interp.bind_command(target, command);
    }
    Ok(Action::Done(key))
}

pub(super) fn run_target(interp: &mut Interp, path: &Value, name: &Value) -> Result<Value> {
    let Some((_, alias)) = find_alias(interp, find_interp(interp, path)?, name) else {
        bail!(["TCL", "LOOKUP", "ALIAS", name], "alias \"{name}\" in path \"{path}\" not found");
    };
    let ancestors =
        std::iter::successors(Some(alias.target), |inner| interp.interps.get(inner)?.parent);
    let mut names = Vec::new();
    for global in ancestors.take(interp.interps.len()) {
        if global == interp.global() {
            names.reverse();
            return Ok(names.into());
        }
        let handle = interp.interps.get(&global).and_then(|realm| realm.handle.as_ref());
        names.extend(handle.map(|(name, _)| name.clone()));
    }
    bail!(
        ["TCL", "OPERATION", "INTERP", "TARGETSHROUDED"],
        "target interpreter for alias \"{name}\" in path \"{path}\" is not my descendant"
    )
}
