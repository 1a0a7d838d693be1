//! `proc`, `apply`, `tailcall` and `rename`.

use std::rc::Rc;

use crate::exception::{Code, Exception, Result, abbreviate_text, bail};
use crate::interp::builtin::Builtin;
use crate::interp::command::CommandKind;
use crate::interp::procedure::Proc;
use crate::interp::scope::ScopeKind;
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::{Action, Origin};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::control("apply", "lambdaExpr ?arg ...?", run_apply),
    Builtin::plain("proc", "name args body", run_proc),
    Builtin::plain("rename", "oldName newName", run_rename),
    Builtin::plain("tailcall", "?command? ?arg ...?", run_tailcall),
];

fn run_proc(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let name = args[0].text();
    let (path, tail) = name::split_tail(&name);
    let Some(namespace) = interp.find_namespace(interp.namespace(), path) else {
        bail!(["TCL", "VALUE", "COMMAND"], "can't create procedure \"{name}\": unknown namespace");
    };
    let proc = Proc::parse(&args[1], args[2].clone(), interp.find_argument_anchor(args, 2))
        .map_err(|error| error.with_context(format_args!("creating proc \"{tail}\"")))?;
    interp.define_command(namespace, tail, CommandKind::Proc(proc));
    Ok(Value::EMPTY)
}

/// The first argument of `apply`, parsed.
pub(crate) struct Lambda {
    pub proc: Rc<Proc>,
    /// Fully qualified.
    pub namespace: String,
}

impl Lambda {
    fn parse(interp: &Interp, args: &[Value]) -> Result<Rc<Self>> {
        let term = &args[0];
        let (parameters, body, namespace) = match term.as_list() {
            Ok([parameters, body]) => (parameters, body, "::".to_owned()),
            Ok([parameters, body, path]) => {
                (parameters, body, format!("::{}", path.text().trim_start_matches("::")))
            }
            _ => bail!(
                ["TCL", "VALUE", "LAMBDA"],
                "can't interpret \"{term}\" as a lambda expression"
            ),
        };
        let origin = Origin::Word { from_end: args.len() as u32 - 1, element: Some(1) };
        let anchor = interp.fiber.resolve_anchor(
            interp.fiber.iter_sites(interp.fiber.frames.len()),
            &origin,
            body,
        );
        let proc = Proc::parse(parameters, body.clone(), anchor).map_err(|error| {
            error.with_context(format_args!(
                "parsing lambda expression \"{}\"",
                abbreviate_text(&term.text(), 60)
            ))
        })?;
        Ok(Rc::new(Self { proc, namespace }))
    }
}

fn run_apply(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let lambda = args[0].get_or_cache(|_| true, || Lambda::parse(interp, args))?;
    let path = &*lambda.namespace;
    let Some(namespace) = interp.find_namespace(interp.global(), path) else {
        bail!(["TCL", "LOOKUP", "NAMESPACE", path], "namespace \"{path}\" not found");
    };
    let mut words = interp.machine.take_word_buffer();
    words.push("apply".into());
    words.extend_from_slice(args);
    interp.call_proc(lambda.proc.clone(), namespace, ScopeKind::Lambda, words, 2)
}

fn run_tailcall(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if interp.scope().proc.is_none() {
        bail!(
            ["TCL", "TAILCALL", "ILLEGAL"],
            "tailcall can only be called from a proc, lambda or method"
        );
    }
    interp.scope_mut().tailcall = (!args.is_empty()).then(|| args.to_vec().into());
    Err(Exception::new(Code::OK, 1, Value::EMPTY))
}

fn run_rename(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (old, new) = (args[0].text(), args[1].text());
    let Some(command) = interp.find_command(&old) else {
        let verb = if new.is_empty() { "delete" } else { "rename" };
        bail!(["TCL", "LOOKUP", "COMMAND", &*old], "can't {verb} \"{old}\": command doesn't exist");
    };
    if new.is_empty() {
        interp.delete_command(command);
        return Ok(Value::EMPTY);
    }
    let (path, tail) = name::split_tail(&new);
    let namespace = interp.ensure_namespace(interp.namespace(), path);
    if interp.find_command_in(namespace, tail).is_some() {
        bail!(
            ["TCL", "OPERATION", "RENAME", "TARGET_EXISTS"],
            "can't rename to \"{new}\": command already exists"
        );
    }
    interp.check_alias_loop(command, namespace, tail)?;
    interp.rename_command(command, namespace, tail);
    Ok(Value::EMPTY)
}
