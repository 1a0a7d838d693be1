//! The `info` command: introspection of commands, variables and calls.
//!
//! Tables are filled lazily, in an order that depends on what has been compiled, so results use a
//! table's order only if scripts alone determine it.

mod frame;

use std::rc::Rc;

use crate::exception::{Result, bail};
use crate::interp::builtin::{Builtin, Handler};
use crate::interp::command::CommandKind;
use crate::interp::namespace::NamespaceId;
use crate::interp::procedure::Proc;
use crate::interp::storage::{Slot, VarStatus};
use crate::interp::{Interp, name};
use crate::pattern::{glob_matches, is_literal};
use crate::syntax;
use crate::value::{Table, Value};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("info", "tcl::info"),
    Builtin::plain("tcl::info::args", "procname", |interp, args| {
        Ok(Value::list(find_proc(interp, &args[0])?.parameters.iter().map(|it| &it.name)))
    }),
    Builtin::plain("tcl::info::body", "procname", |interp, args| {
        Ok(find_proc(interp, &args[0])?.body.clone())
    }),
    Builtin::plain("tcl::info::cmdcount", "", |interp, _| {
        Ok(interp
            .change_watch(interp.global(), |watch| *watch.command_count.get_or_insert(1))
            .into())
    }),
    Builtin::plain("tcl::info::commands", "?pattern?", run_commands),
    Builtin::pure("tcl::info::complete", "command", |args| {
        Ok(syntax::is_complete(&args[0].text()).into())
    }),
    Builtin::plain("tcl::info::default", "procname arg varname", run_default),
    Builtin::plain("tcl::info::exists", "varName", |interp, args| {
        Ok(interp.var_exists(&args[0].text())?.into())
    }),
    Builtin::control("tcl::info::frame", "?number?", frame::run_frame),
    Builtin::plain("tcl::info::functions", "?pattern?", run_functions),
    Builtin::plain("tcl::info::globals", "?pattern?", run_globals),
    Builtin::plain("tcl::info::level", "?number?", run_level),
    Builtin::plain("tcl::info::locals", "?pattern?", |interp, args| {
        Ok(filter_names(list_locals(interp, false), args.first().map(Value::text).as_deref()))
    }),
    Builtin::plain("tcl::info::patchlevel", "", |interp, _| {
        get_global_value(interp, "tcl_patchLevel")
    }),
    Builtin::plain("tcl::info::procs", "?pattern?", run_procs),
    Builtin::plain("tcl::info::tclversion", "", |interp, _| {
        get_global_value(interp, "tcl_version")
    }),
    Builtin::plain("tcl::info::vars", "?pattern?", run_vars),
];

fn get_global_value(interp: &mut Interp, name: &str) -> Result<Value> {
    match interp.get_var_if_set(&*format!("::{name}"))? {
        Some(value) => Ok(value),
        None => {
            bail!(["TCL", "LOOKUP", "VARNAME", name], "can't read \"{name}\": no such variable")
        }
    }
}

fn find_proc(interp: &mut Interp, name: &Value) -> Result<Rc<Proc>> {
    let command = interp.find_command(&name.text());
    match command.map(|command| &interp.commands[interp.resolve_command_origin(command)].kind) {
        Some(CommandKind::Proc(proc)) => Ok(proc.clone()),
        _ => bail!(["TCL", "LOOKUP", "PROCEDURE", name], "\"{name}\" isn't a procedure"),
    }
}

fn run_default(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (name, requested) = (&args[0], &args[1]);
    let proc = find_proc(interp, name)?;
    let Some(parameter) = proc.parameters.iter().find(|parameter| parameter.name == *requested)
    else {
        bail!(
            ["TCL", "LOOKUP", "ARGUMENT", requested],
            "procedure \"{name}\" doesn't have an argument \"{requested}\""
        );
    };
    interp.set_var(&args[2].text(), parameter.default.clone().unwrap_or_default())?;
    Ok(parameter.default.is_some().into())
}

fn run_level(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let current = interp.scope().level;
    let Some(word) = args.first() else { return Ok(current.into()) };
    let number = word.as_i32()? as isize;
    let level = if number > 0 { 0 } else { current }.checked_add_signed(number);
    match level.filter(|&level| level > 0).and_then(|level| interp.find_scope_at_level(level)) {
        Some(scope) => Ok(interp.fiber.scopes[scope].words.clone().into()),
        None => bail!(["TCL", "LOOKUP", "STACK_LEVEL", word], "bad level \"{word}\""),
    }
}

/// Returns the list of the `names` that match `pattern`, without duplicates.
fn filter_names(names: impl IntoIterator<Item = Value>, pattern: Option<&str>) -> Value {
    let matches = |name: &Value| pattern.is_none_or(|it| glob_matches(it, &name.text(), false));
    let names: Vec<_> = names.into_iter().filter(matches).collect();
    if names.len() < 2 {
        return names.into();
    }
    let unique: Table<()> = names.into_iter().map(|name| (name, ())).collect();
    Value::list(unique.keys())
}

/// Lists the names that match the pattern in `args`. A qualified pattern selects from `inside` and
/// yields qualified names. Any other selects from `visible` and yields simple names.
fn list_names(
    interp: &mut Interp,
    args: &[Value],
    inside: impl Fn(&Interp, NamespaceId, &str) -> Vec<Value>,
    visible: impl Fn(&Interp, &str) -> Vec<Value>,
) -> Result<Value> {
    let pattern = args.first().map(Value::text);
    let (path, requested) = name::split_tail(pattern.as_deref().unwrap_or("*"));
    if path.is_empty() {
        return Ok(filter_names(visible(interp, requested), Some(requested)));
    }
    let Some(namespace) = interp.find_namespace(interp.namespace(), path) else {
        return Ok(Value::EMPTY);
    };
    let mut names = inside(interp, namespace, requested);
    names.retain(|tail| is_literal(requested) || glob_matches(requested, &tail.text(), false));
    names
        .iter_mut()
        .for_each(|name| *name = interp.namespaces[namespace].qualify_name(&name.text()));
    Ok(names.into())
}

/// Returns the commands of namespace `id` that could match `pattern`. A literal pattern is a single
/// lookup.
fn list_commands_in(interp: &Interp, id: NamespaceId, pattern: &str) -> Vec<Value> {
    if !is_literal(pattern) {
        return interp.list_command_names(id);
    }
    let namespace = &interp.namespaces[id];
    let is_standard =
        namespace.builtin_table.is_some_and(|table| table.find_command(pattern).is_some());
    let exists = namespace.commands.contains_key(pattern)
        || is_standard && !namespace.removed_builtins.contains_key(pattern);
    exists.then(|| pattern.into()).into_iter().collect()
}

fn run_commands(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    list_names(interp, args, list_commands_in, |interp, pattern| {
        let path = interp.namespaces[interp.namespace()].path.iter().copied();
        let path = path.filter(|&namespace| interp.namespaces.contains_key(namespace));
        let search_path = [interp.namespace()].into_iter().chain(path).chain([interp.global()]);
        search_path.flat_map(|namespace| list_commands_in(interp, namespace, pattern)).collect()
    })
}

fn list_procs_in(interp: &Interp, id: NamespaceId, pattern: &str) -> Vec<Value> {
    let namespace = &interp.namespaces[id];
    let mut names = list_commands_in(interp, id, pattern);
    names.retain(|name| match namespace.commands.get(&name.text()) {
        Some(&command) => {
            matches!(
                interp.commands[interp.resolve_command_origin(command)].kind,
                CommandKind::Proc(_)
            )
        }
        None => namespace
            .builtin_table
            .and_then(|table| table.find_command(&name.text()))
            .is_some_and(|builtin| matches!(builtin.handler, Handler::Library(_))),
    });
    names
}

fn run_procs(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    list_names(interp, args, list_procs_in, |interp, pattern| {
        list_procs_in(interp, interp.namespace(), pattern)
    })
}

fn run_functions(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let mut names = Vec::new();
    for from in [interp.global(), interp.namespace()] {
        let namespace = interp.find_namespace(from, "tcl::mathfunc");
        names.extend(
            namespace.into_iter().flat_map(|namespace| interp.list_command_names(namespace)),
        );
    }
    Ok(filter_names(names, args.first().map(Value::text).as_deref()))
}

/// Returns the sorted names of the variables of namespace `id` that could match `pattern` and
/// satisfy `predicate`.
fn filter_variables(
    interp: &Interp,
    id: NamespaceId,
    pattern: &str,
    predicate: impl Fn(&Slot) -> bool,
) -> Vec<Value> {
    let variables = &interp.namespaces[id].variables;
    if is_literal(pattern) {
        return variables
            .get(pattern)
            .filter(|slot| predicate(slot))
            .map(|_| pattern.into())
            .into_iter()
            .collect();
    }
    let found = variables.iter().filter(|(_, slot)| predicate(slot));
    let mut names: Vec<_> = found.map(|(name, _)| name.clone()).collect();
    name::sort_names(&mut names);
    name::sort_names_like_tclsh(names)
}

fn is_defined(slot: &Slot) -> bool {
    slot.is_set() || matches!(slot, Slot::Link(_))
}

fn list_variables_in(interp: &Interp, id: NamespaceId, pattern: &str) -> Vec<Value> {
    let is_declared =
        |slot: &Slot| slot.as_var().is_some_and(|it| it.get().status == VarStatus::Declared);
    filter_variables(interp, id, pattern, |slot| is_defined(slot) || is_declared(slot))
}

fn run_globals(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    interp.init_standard_variables(interp.global());
    let pattern = args.first().map(Value::text);
    let pattern = pattern.as_deref().unwrap_or("*");
    let pattern = if pattern.starts_with("::") { pattern.trim_start_matches(':') } else { pattern };
    Ok(filter_names(filter_variables(interp, interp.global(), pattern, is_defined), Some(pattern)))
}

fn run_vars(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    interp.init_standard_variables(interp.global());
    list_names(interp, args, list_variables_in, |interp, pattern| match interp.scope().proc {
        Some(_) => list_locals(interp, true),
        None => [interp.namespace(), interp.global()]
            .map(|id| list_variables_in(interp, id, pattern))
            .concat(),
    })
}

/// Returns the parameters, then the other locals in order of first occurrence in the body.
fn list_locals(interp: &Interp, with_links: bool) -> Vec<Value> {
    let Some(proc) = &interp.scope().proc else { return Vec::new() };
    let predicate =
        |slot: &Slot| if matches!(slot, Slot::Link(_)) { with_links } else { slot.is_set() };
    let found = interp.scope().list_locals().into_iter().filter(|(_, slot)| predicate(slot));
    let mut names: Vec<_> = found.map(|(name, _)| name).collect();
    name::sort_names(&mut names);
    let mut ranks: Table<usize> = names.iter().map(|name| (name.clone(), usize::MAX)).collect();
    let body = proc.body.text();
    wayfare_engine::meter::work(body.len());
    let parameters: Vec<_> = proc.parameters.iter().map(|it| it.name.text()).collect();
    let mentions = body.split(|it: char| !it.is_alphanumeric() && it != '_');
    for (position, word) in parameters.iter().map(|name| &**name).chain(mentions).enumerate() {
        if let Some(rank) = ranks.get_mut(word).filter(|_| !word.is_empty()) {
            *rank = position.min(*rank);
        }
    }
    names.sort_by_cached_key(|name| ranks.get(&name.text()).copied());
    names
}
