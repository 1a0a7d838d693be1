//! Variables: `set`, `unset`, `incr`, `append`, and the commands that link them.

use serde::{Deserialize, Serialize};

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::command::CommandKind;
use crate::interp::name::{self, VarName};
use crate::interp::scope::build_bad_level_error;
use crate::interp::storage::VarStatus;
use crate::interp::variable::VarError;
use crate::math::BinaryOp;
use crate::syntax::LinkPoint;
use crate::value::{Number, Repr, Value};
use crate::vm::{Action, Resume};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::plain("append", "varName ?value ...?", run_append),
    Builtin::plain("global", "?varName ...?", run_global),
    Builtin::plain("incr", "varName ?increment?", run_incr),
    Builtin::plain("set", "varName ?newValue?", run_set),
    Builtin::plain("unset", "?-nocomplain? ?--? ?name ...?", run_unset),
    Builtin::plain("upvar", "?level? otherVar localVar ?otherVar localVar ...?", run_upvar),
    Builtin::plain("variable", "?name value ...? ?name?", run_variable),
];

fn run_set(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let Some(value) = args.get(1) else { return interp.read_named_var(&args[0]) };
    if interp.assign_untraced_local(&args[0], value) {
        return Ok(value.clone());
    }
    interp.write_var_for_result((&args[0].text()).into(), false, |content| {
        *content = Some(value.clone());
        Ok(())
    })
}

fn run_unset(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let quiet = args.first().is_some_and(|word| word == "-nocomplain");
    let args = &args[usize::from(quiet)..];
    let names = &args[usize::from(args.first().is_some_and(|word| word == "--"))..];
    names.iter().try_for_each(|name| interp.require_fetched_var((&name.text()).into()))?;
    for name in names {
        if quiet {
            interp.try_unset_var((&name.text()).into()).ok();
        } else {
            interp.unset_var(&name.text())?;
        }
    }
    Ok(Value::EMPTY)
}

fn run_incr(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let amount = args.get(1).cloned().unwrap_or(1.into());
    interp.update_var(&args[0].text(), |content| {
        *content = Some(add_integers(content.as_ref().unwrap_or(&0.into()), &amount)?);
        Ok(())
    })
}

/// Adds `amount` to `value`, as `incr` and `dict incr` do.
#[inline]
pub(crate) fn add_integers(value: &Value, amount: &Value) -> Result<Value> {
    if let (Repr::Int(value), Repr::Int(amount)) = (&value.0, &amount.0)
        && let Some(sum) = value.checked_add(*amount)
    {
        return Ok(sum.into());
    }
    add_any_integers(value, amount)
}

fn add_any_integers(value: &Value, amount: &Value) -> Result<Value> {
    let check = |operand: &Value| match operand.to_number() {
        Some(Number::Int(_) | Number::Big(_)) => Ok(()),
        _ => operand.as_i32().map(drop),
    };
    check(value)?;
    check(amount).map_err(|error| error.with_context("reading increment"))?;
    BinaryOp::Add.apply(value, amount)
}

fn run_append(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (name, tails) = (args[0].text(), &args[1..]);
    if tails.is_empty() {
        return interp.var(&name);
    }
    interp.require_fetched_var((&name).into())?;
    let mut result = Value::EMPTY;
    for (position, tail) in tails.iter().enumerate() {
        // A remaining reference to the previous result would make the next append copy it.
        drop(result);
        let deferred = interp.machine.deferred.len();
        result = interp.write_var_for_result((&name).into(), false, |content| {
            content.get_or_insert_default().append(tail);
            Ok(())
        })?;
        if let rest @ [_, ..] = &tails[position + 1..]
            && interp.machine.deferred.len() > deferred
        {
            interp.defer_task(AppendRest { args: [&args[..1], rest].concat() });
            break;
        }
    }
    Ok(result)
}

/// An `append` to a variable with write traces, which run after each of its values.
#[derive(Serialize, Deserialize)]
pub(crate) struct AppendRest {
    args: Vec<Value>,
}

impl Resume for AppendRest {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        if self.args.is_empty() {
            Ok(Action::EMPTY)
        } else {
            run_append(interp, &self.args).map(Action::Done)
        }
    }
}

fn run_global(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if interp.scope().proc.is_some() {
        for name in args.iter().map(Value::text) {
            let var = interp.ensure_var_in_namespace(interp.global(), (&name).into(), "access")?;
            interp.link_var(name::split_tail(&name).1, var)?;
        }
    }
    Ok(Value::EMPTY)
}

fn run_variable(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    for pair in args.chunks(2) {
        let text = pair[0].text();
        let (name, tail) = (VarName::from(&text), name::split_tail(&text).1);
        if name.index.is_some() {
            bail!(
                ["TCL", "UPVAR", "LOCAL_ELEMENT"],
                "can't define \"{name}\": name refers to an element in an array"
            );
        }
        let in_proc = interp.scope().proc.is_some();
        let var = interp.ensure_var_in_namespace(
            interp.namespace(),
            name,
            if in_proc { "access" } else { "define" },
        )?;
        match var.get_mut().status {
            ref mut standing @ VarStatus::Ordinary => *standing = VarStatus::Declared,
            VarStatus::InDeletedNamespace => {
                return Err(VarError::NamespaceDeleted.to_exception("define", name));
            }
            _ => {}
        }
        let visible = if in_proc { tail } else { &text };
        if in_proc {
            interp.link_var(visible, var)?;
        }
        if let Some(value) = pair.get(1) {
            interp.set_var(visible, value)?;
        }
    }
    Ok(Value::EMPTY)
}

fn run_upvar(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (level, pairs) = args.split_at(args.len() % 2);
    let scope = match level {
        [level] => interp.parse_level(level)?.ok_or_else(|| build_bad_level_error(level))?,
        _ => interp.get_calling_scope()?,
    };
    for [other, local] in pairs.as_chunks().0 {
        let (other, local) = (other.text(), local.text());
        let other = VarName::from(&other);
        if interp.is_persistent_link(&local) && is_proc_local(interp, scope, other.name) {
            let reason = "can't create namespace variable that refers to procedure variable";
            return Err(Exception::error(format!("bad variable name \"{local}\": {reason}"))
                .with_code(["TCL", "UPVAR", "INVERTED"]));
        }
        let var = interp.ensure_var_in_scope(scope, other)?;
        interp.link_var(&local, var)?;
    }
    Ok(Value::EMPTY)
}

impl Interp {
    /// Links the pairs of an `upvar` that are on the stack, before its next word is substituted.
    #[cold]
    pub(crate) fn link_completed_pairs(&mut self, point: &LinkPoint) {
        let is_builtin = self.find_command("upvar").is_some_and(|command| {
            matches!(&self.commands[command].kind, CommandKind::Builtin(it) if it.name == "upvar")
        });
        if is_builtin && self.scope().proc.is_some() {
            let end = self.fiber.stack.len() - point.partial_count;
            let args = self.fiber.stack[end + 1 - point.word_count..end].to_vec();
            // The whole command runs afterwards, and reports any error.
            run_upvar(self, &args).ok();
        }
    }
}

/// Returns whether `name` is a local of the procedure in `scope`, not a link or a namespace
/// variable.
fn is_proc_local(interp: &mut Interp, scope: usize, name: &str) -> bool {
    let scope = &mut interp.fiber.scopes[scope];
    let is_link = |slot: &mut _| matches!(slot, crate::interp::storage::Slot::Link(_));
    scope.proc.is_some()
        && !name::is_qualified(name)
        && !scope.get_local_mut(name, false).is_some_and(is_link)
}
