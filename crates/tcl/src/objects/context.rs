//! The commands that access a method's call context: `next`, `nextto` and `self`.

use super::call::Call;
use super::chain::Step;
use super::{Side, build_oo_error};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::scope::ScopeKind;
use crate::value::Value;
use crate::vm::Action;

pub(crate) const COMMANDS: &[Builtin] =
    &[Builtin::plain("oo::Helpers::self", "subcommand", run_self).with_arity(0, usize::MAX)];

const SUBCOMMANDS: &[&str] =
    &["call", "caller", "class", "filter", "method", "namespace", "next", "object", "target"];

#[cold]
fn build_outside_method_error(command: impl std::fmt::Display) -> Exception {
    build_oo_error("CONTEXT_REQUIRED", format!("{command} may only be called from inside a method"))
}

impl Interp {
    #[inline]
    fn get_method_call_in_scope(&self, scope: usize) -> Option<&Call> {
        match &self.fiber.scopes[scope].kind {
            ScopeKind::Method(call) => Some(call),
            _ => None,
        }
    }

    #[inline]
    fn get_current_method_call(&self, command: impl std::fmt::Display) -> Result<&Call> {
        self.get_method_call_in_scope(self.fiber.scope)
            .ok_or_else(|| build_outside_method_error(command))
    }

    #[inline]
    pub(super) fn call_next(&mut self, words: Vec<Value>) -> Result<Action> {
        let call = self.get_current_method_call("next")?.clone();
        let index = call.index.saturating_add(1);
        self.continue_chain(Call { index, ..call }, words, 1)
    }

    pub(super) fn call_next_to(&mut self, words: Vec<Value>) -> Result<Action> {
        let call = self.get_current_method_call(&words[0])?.clone();
        let Some(name) = words.get(1) else {
            return Err(self.build_wrong_args_error(&words, &["class ?arg...?".into()]));
        };
        let class = self.find_object(name)?;
        if self.objects.get_class(class).is_none() {
            return Err(build_oo_error("CLASS_REQUIRED", format!("\"{name}\" is not a class")));
        }
        let is_requested =
            |step: &Step| step.filter_of.is_none() && step.declarer == Side::Class.to_owner(class);
        let noun = call.chain.purpose.as_str();
        match call.chain.steps.iter().position(is_requested) {
            Some(index) if index > call.index => {
                self.continue_chain(Call { index, ..call }, words, 2)
            }
            Some(_) => Err(build_oo_error(
                "CLASS_NOT_REACHABLE",
                format!("{noun} implementation by \"{name}\" not reachable from here"),
            )),
            None => Err(build_oo_error(
                "CLASS_NOT_THERE",
                format!("{noun} has no non-filter implementation by \"{name}\""),
            )),
        }
    }

    /// Runs a later step as if the current method's caller had called it, so that `upvar` in an
    /// overridden method still reaches that caller.
    #[inline]
    fn continue_chain(&mut self, call: Call, words: Vec<Value>, skip: usize) -> Result<Action> {
        if call.get_step().is_none() || !self.object_exists(call.object) {
            let noun = call.chain.purpose.as_str();
            return Err(build_oo_error("NOTHING_NEXT", format!("no next {noun} implementation")));
        }
        self.enter_scope(self.scope().caller);
        self.run_chain_step(call, words, skip)
    }

    /// Returns the declarer and name of `step` as a list.
    fn describe_chain_step(&mut self, step: Option<&Step>) -> Value {
        let name =
            |step: &Step| Value::list([self.get_object_name(step.declarer.id), step.name.clone()]);
        step.map(name).unwrap_or_default()
    }

    fn describe_caller(&mut self) -> Result<Value> {
        let caller = self.get_method_call_in_scope(self.scope().caller).cloned();
        let Some((caller, step)) = caller.as_ref().and_then(|call| Some((call, call.get_step()?)))
        else {
            return Err(build_oo_error("CONTEXT_REQUIRED", "caller is not an object"));
        };
        let (declarer, object) =
            (self.get_object_name(step.declarer.id), self.get_object_name(caller.object));
        Ok(Value::list([declarer, object, step.name.clone()]))
    }
}

fn run_self(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let call = interp.get_current_method_call("self")?;
    let subcommand = match args {
        [] => return Ok(interp.get_object_name(call.object)),
        [word] => word.match_keyword("subcommand", SUBCOMMANDS)?,
        _ => return Err(Exception::usage("subcommand")),
    };
    let call = call.clone();
    let (steps, step) =
        (&call.chain.steps, call.get_step().ok_or_else(|| build_outside_method_error("self"))?);
    let unmatched = |message: &str| build_oo_error("UNMATCHED_CONTEXT", message);
    let filter_of = || step.filter_of.ok_or_else(|| unmatched("not inside a filtering context"));
    Ok(match subcommand {
        "call" => Value::list([interp.describe_chain(&call.chain), call.index.into()]),
        "caller" => interp.describe_caller()?,
        "class" if step.declarer.side == Side::Class => interp.get_object_name(step.declarer.id),
        "class" => return Err(unmatched("method not defined by a class")),
        "filter" => {
            let owner = filter_of()?;
            Value::list([
                interp.get_object_name(owner.id),
                owner.side.as_str().into(),
                step.name.clone(),
            ])
        }
        "method" => step.name.clone(),
        "namespace" => interp.namespaces[interp.namespace()].name.clone(),
        "next" => interp.describe_chain_step(steps.get(call.index + 1)),
        "object" => interp.get_object_name(call.object),
        _ => {
            filter_of()?;
            interp.describe_chain_step(steps.iter().find(|step| step.filter_of.is_none()))
        }
    })
}
