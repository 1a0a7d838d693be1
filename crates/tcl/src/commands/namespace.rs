//! The `namespace` command.

mod ensemble;
pub(crate) mod import;

use serde::{Deserialize, Serialize};

use crate::exception::{Exception, Result, abbreviate_text, bail};
use crate::interp::builtin::Builtin;
use crate::interp::namespace::{Lifecycle, NamespaceId};
use crate::interp::{Interp, name};
use crate::pattern::glob_matches;
use crate::value::{Value, list};
use crate::vm::dispatch::build_invalid_command_error;
use crate::vm::{Action, Body, Resume};

const UPVAR_USAGE: &str = "ns ?otherVar myVar ...?";
const WHICH_USAGE: &str = "?-command? ?-variable? name";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("namespace", "tcl::namespace"),
    Builtin::plain("tcl::namespace::children", "?name? ?pattern?", run_children),
    Builtin::plain("tcl::namespace::code", "arg", run_code),
    Builtin::plain("tcl::namespace::current", "", |interp, _| {
        Ok(get_namespace_name(interp, interp.namespace()))
    }),
    Builtin::plain("tcl::namespace::delete", "?name name...?", run_delete),
    Builtin::plain("tcl::namespace::ensemble", "subcommand ?arg ...?", ensemble::run_ensemble),
    Builtin::control("tcl::namespace::eval", "name arg ?arg...?", run_eval),
    Builtin::plain("tcl::namespace::exists", "name", |interp, args| {
        Ok(interp.resolve_live_namespace(&args[0].text()).is_some().into())
    }),
    Builtin::plain("tcl::namespace::export", "?-clear? ?pattern pattern...?", import::run_export),
    Builtin::plain("tcl::namespace::forget", "?pattern pattern...?", import::run_forget),
    Builtin::control("tcl::namespace::import", "?-force? ?pattern pattern...?", import::run_import),
    Builtin::control("tcl::namespace::inscope", "name arg ?arg...?", run_inscope),
    Builtin::plain("tcl::namespace::origin", "name", run_origin),
    Builtin::plain("tcl::namespace::parent", "?name?", run_parent),
    Builtin::plain("tcl::namespace::path", "?pathList?", run_path),
    Builtin::pure("tcl::namespace::qualifiers", "string", |args| {
        Ok(name::split_tail(&args[0].text()).0.trim_end_matches(':').into())
    }),
    Builtin::pure("tcl::namespace::tail", "string", |args| {
        Ok(name::split_tail(&args[0].text()).1.into())
    }),
    Builtin::plain("tcl::namespace::unknown", "?script?", run_unknown),
    Builtin::plain("tcl::namespace::upvar", UPVAR_USAGE, run_upvar),
    Builtin::plain("tcl::namespace::which", WHICH_USAGE, run_which).with_arity(1, 2),
];

fn get_namespace_name(interp: &Interp, namespace: NamespaceId) -> Value {
    interp.namespaces[namespace].name.clone()
}

/// Returns the namespace named by `args[0]`, or the current namespace if `args` is empty.
fn resolve_namespace_argument(interp: &mut Interp, args: &[Value]) -> Result<NamespaceId> {
    args.first().map_or(Ok(interp.namespace()), |name| interp.require_namespace(name))
}

fn run_children(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let id = resolve_namespace_argument(interp, args)?;
    let namespace = &interp.namespaces[id];
    let pattern = match args.get(1) {
        Some(pattern) if pattern.text().starts_with("::") => pattern.clone(),
        Some(pattern) => namespace.qualify_name(&pattern.text()),
        None => "*".into(),
    };
    let names = interp
        .list_child_namespaces(id)
        .into_iter()
        .map(|tail| namespace.qualify_name(&tail.text()));
    Ok(Value::list(names.filter(|name| glob_matches(&pattern.text(), &name.text(), false))))
}

fn run_code(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if args[0].text().strip_prefix("::namespace inscope ").is_some_and(|rest| !rest.is_empty()) {
        return Ok(args[0].clone());
    }
    let current = get_namespace_name(interp, interp.namespace());
    Ok(Value::list(["::namespace".into(), "inscope".into(), current, args[0].clone()]))
}

fn run_delete(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let mut to_delete = Vec::new();
    for name in args {
        let found = interp.find_namespace(interp.namespace(), &name.text());
        let found = found.filter(|_| !name.is_empty() || interp.namespace() == interp.global());
        match found.filter(|&id| interp.namespaces[id].life != Lifecycle::Deleting) {
            Some(id) => to_delete.push(id),
            None => bail!(
                ["TCL", "LOOKUP", "NAMESPACE", name],
                "unknown namespace \"{name}\" in namespace delete command"
            ),
        }
    }
    interp.delete_namespaces(&to_delete);
    Ok(Value::EMPTY)
}

/// A script that `namespace eval` or `namespace inscope` is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct InNamespace;

impl Resume for InNamespace {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome.map(Action::Done).map_err(|exception| {
            let subcommand = interp.scope().words.get(1).cloned().unwrap_or_default();
            let name = abbreviate_text(&get_namespace_name(interp, interp.namespace()).text(), 200);
            exception
                .with_script_context(format_args!("in namespace {subcommand} \"{name}\" script"))
        })
    }
}

fn run_in_namespace(
    interp: &mut Interp,
    namespace: NamespaceId,
    subcommand: &str,
    args: &[Value],
    body: Body,
) -> Result<Action> {
    let mut words = interp.machine.take_word_buffer();
    words.extend(["namespace".into(), subcommand.into()]);
    words.extend_from_slice(args);
    interp.enter_namespace(namespace, words);
    interp.run_then_resume(InNamespace, body)
}

fn run_eval(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    if args[0].is_empty() && interp.namespace() != interp.global() {
        bail!(
            ["TCL", "OPERATION", "NAMESPACE", "CREATEGLOBAL"],
            "can't create namespace \"\": only global namespace can have empty name"
        );
    }
    let namespace = interp.ensure_namespace(interp.namespace(), &args[0].text());
    run_in_namespace(interp, namespace, "eval", args, Body::from_concatenation(&args[1..]))
}

fn run_inscope(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let namespace = interp.require_namespace(&args[0])?;
    let script = match &args[2..] {
        [] => args[1].clone(),
        extra_args => list::concat_values(&[args[1].clone(), extra_args.to_vec().into()]),
    };
    run_in_namespace(interp, namespace, "inscope", args, Body::script(script))
}

fn run_origin(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let command = interp
        .find_command(&args[0].text())
        .ok_or_else(|| build_invalid_command_error(&args[0]))?;
    Ok(interp.get_full_command_name(interp.resolve_command_origin(command)))
}

fn run_parent(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let child = resolve_namespace_argument(interp, args)?;
    let parent = interp.namespaces[child].parent.and_then(|id| interp.namespaces.get(id));
    Ok(parent.map(|parent| parent.name.clone()).unwrap_or_default())
}

fn run_path(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let current = interp.namespace();
    let Some(names) = args.first() else {
        let namespace_ids = interp.namespaces[current].path.iter();
        return Ok(Value::list(
            namespace_ids.filter_map(|&id| Some(&interp.namespaces.get(id)?.name)),
        ));
    };
    let namespace_ids = names.as_list()?.iter().map(|name| interp.require_namespace(name));
    let namespace_ids = namespace_ids.collect::<Result<_>>()?;
    interp.set_namespace_path(current, namespace_ids);
    Ok(Value::EMPTY)
}

fn run_unknown(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let current = interp.namespace();
    let namespace = &mut interp.namespaces[current];
    let Some(handler) = args.first() else {
        let standard = || (namespace.global == current).then(|| "::unknown".into());
        return Ok(namespace.unknown.clone().or_else(standard).unwrap_or_default());
    };
    namespace.unknown = (!handler.as_list()?.is_empty()).then(|| handler.clone());
    Ok(handler.clone())
}

fn run_upvar(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Exception::usage(UPVAR_USAGE)) };
    let namespace = interp.require_namespace(&args[0])?;
    for [other, local] in pairs {
        let var = interp.ensure_var_in_namespace(namespace, (&other.text()).into(), "access")?;
        interp.link_var(&local.text(), var)?;
    }
    Ok(Value::EMPTY)
}

fn run_which(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (kind, name) = match args {
        [option, name] => (option.match_keyword("option", &["-command", "-variable"]), name.text()),
        _ => (Ok("-command"), args[0].text()),
    };
    let found = match kind.map_err(|_| Exception::usage(WHICH_USAGE))? {
        "-command" => {
            interp.find_command(&name).map(|command| interp.get_full_command_name(command))
        }
        _ => [interp.namespace(), interp.global()]
            .into_iter()
            .find_map(|from| interp.find_variable_namespace(from, &name))
            .map(|home| interp.namespaces[home].qualify_name(name::split_tail(&name).1)),
    };
    Ok(found.unwrap_or_default())
}
