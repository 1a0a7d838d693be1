//! Calling methods.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::chain::{Access, Chain, Link, Links, Purpose, Step};
use super::{Implementation, ObjectCommand, ObjectId, build_lookup_error};
use crate::exception::{MAX_TRACE_NAME_LENGTH, Result, abbreviate_text};
use crate::interp::Interp;
use crate::interp::command::CommandId;
use crate::interp::epochs::Epochs;
use crate::interp::namespace::{Namespace, NamespaceId};
use crate::interp::procedure::Proc;
use crate::interp::scope::{Scope, ScopeKind};
use crate::interp::storage::{Content, Slot, Var};
use crate::interp::view::{CallTarget, View};
use crate::value::{Table, Value};
use crate::vm::dispatch::build_invalid_command_error;
use crate::vm::{Action, Resume};

/// One step of a chain, being run for one object.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(super) object: ObjectId,
    #[serde(with = "super::chain::by_value")]
    pub(super) chain: Rc<Chain>,
    pub(super) index: usize,
}

impl Call {
    pub(super) fn new(object: ObjectId, chain: Rc<Chain>) -> Self {
        Self { object, chain, index: 0 }
    }

    pub(super) fn get_step(&self) -> Option<&Step> {
        self.chain.steps.get(self.index)
    }

    /// Returns the variable links of the current step, or `None` if it has none.
    #[inline(always)]
    pub(crate) fn get_links(&self) -> Option<&Links> {
        let step = self.get_step().filter(|step| !step.variables.is_empty())?;
        let Implementation::Proc(proc) = &step.implementation else { return None };
        Some(step.links.get_or_init(|| build_links(step, proc)))
    }
}

impl ScopeKind {
    /// Returns whether a call whose [`CallTarget`] has this kind is made by `next`.
    #[inline]
    pub(crate) fn is_next(&self) -> bool {
        matches!(self, Self::Method(call) if call.index > 0)
    }
}

/// Restores an object's `filtering` flag after the step that changed it ends.
#[derive(Serialize, Deserialize)]
pub(crate) struct RestoreFiltering {
    object: ObjectId,
    filtering: bool,
}

impl Resume for RestoreFiltering {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        self.abandon(interp);
        outcome.map(Action::Done)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        if let Some(object) = interp.objects.all.get_mut(self.object) {
            object.filtering = self.filtering;
        }
    }
}

impl Interp {
    #[inline]
    pub(crate) fn call_object_command(
        &mut self,
        command: ObjectCommand,
        words: Vec<Value>,
    ) -> Result<Action> {
        match command {
            ObjectCommand::Public(object) => self.call_method(object, true, words),
            ObjectCommand::My(object) => self.call_method(object, false, words),
            ObjectCommand::Next => self.call_next(words),
            ObjectCommand::NextTo => self.call_next_to(words),
            ObjectCommand::Define(side) => self.run_oo_define(side, words),
            ObjectCommand::DefineSelf => self.run_oo_define_self(words),
        }
    }

    /// Calls the method that the second word names.
    #[inline]
    pub(super) fn call_method(
        &mut self,
        object: ObjectId,
        public: bool,
        words: Vec<Value>,
    ) -> Result<Action> {
        let unfiltered = self.objects.all.get(object).is_some_and(|object| object.filtering);
        let access = Access { public, unfiltered };
        let chain = match words.get(1) {
            Some(name) => self.objects.get_method_chain(object, name, access),
            None => Rc::new(self.objects.build_chain(
                super::Side::Object.to_owner(object),
                None,
                access,
            )),
        };
        // The name of the method is the first argument of `unknown`.
        let skip = if chain.purpose == Purpose::Unknown { 1 } else { 2 };
        self.run_chain_step(Call::new(object, chain), words, skip)
    }

    /// Starts a step. Its arguments are what follows the first `skip` of the `words`.
    #[inline]
    pub(super) fn run_chain_step(
        &mut self,
        call: Call,
        words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let (id, chain) = (call.object, call.chain.clone());
        let object = self.objects.all.get_mut(id);
        let Some(object) = object.filter(|object| self.namespaces.contains_key(object.namespace))
        else {
            return Err(build_invalid_command_error(words.first().unwrap_or(&Value::EMPTY)));
        };
        let Some(step) = chain.steps.get(call.index) else {
            let name = words.get(1).cloned().unwrap_or_default();
            let message = format!(
                "impossible to invoke method \"{name}\": no defined method or unknown method"
            );
            return Err(build_lookup_error("METHOD", &name, message));
        };
        let (namespace, filtering) =
            (object.namespace, step.filter_of.is_some() || chain.unfiltered);
        if object.filtering != filtering {
            object.filtering = filtering;
            self.push_task(RestoreFiltering { object: id, filtering: !filtering });
        }
        match &step.implementation {
            Implementation::Proc(proc) => {
                self.machine.set_scratch(words);
                let kind = || ScopeKind::Method(call);
                self.enter_proc(proc.clone(), namespace, kind, skip)?;
                self.link_declared_variables();
                Ok(Action::Run)
            }
            Implementation::Forward(prefix) => {
                let prefix = prefix.as_list()?;
                let target = prefix
                    .first()
                    .and_then(|name| self.lookup_command_cached_from(namespace, name));
                self.call_with_prefix(namespace, target, words, skip, prefix)
            }
            Implementation::Standard(standard) => standard.run(self, &call, words, skip),
        }
    }

    /// Links the declared variables of the method just entered to its object's variables.
    #[inline]
    pub(crate) fn link_declared_variables(&mut self) {
        let Scope { kind: ScopeKind::Method(call), namespace, slots, .. } =
            &mut *self.fiber.scopes[self.fiber.scope]
        else {
            return;
        };
        let Some(Links { slots: count, links }) = call.get_links() else { return };
        let variables = &mut self.namespaces[*namespace].variables;
        slots.resize_with(slots.len().max(*count), Slot::default);
        for link in links {
            let cached = link.find_cached_var(variables).cloned();
            let var =
                cached.unwrap_or_else(|| ensure_declared_var(variables, link, &mut self.epochs));
            slots[link.slot].set_link(var);
        }
    }

    /// Returns the stack trace description of the method of `call`, such as `class "::A" method
    /// "run"`.
    pub(crate) fn describe_method(&mut self, call: &Call) -> String {
        let Some(Step { declarer, name, .. }) = call.get_step() else { return "method".to_owned() };
        let owner =
            abbreviate_text(&self.get_object_name(declarer.id).text(), MAX_TRACE_NAME_LENGTH);
        let description = match call.chain.purpose {
            Purpose::Method | Purpose::Unknown => {
                format!("method \"{}\"", abbreviate_text(&name.text(), MAX_TRACE_NAME_LENGTH))
            }
            special => special.as_str().to_owned(),
        };
        format!("{} \"{owner}\" {description}", declarer.side.as_str())
    }

    /// Returns the `info frame` entries that identify the method of `call`.
    pub(crate) fn get_method_frame_entries(&mut self, call: &Call) -> Vec<(&'static str, Value)> {
        let Some(Step { declarer, name, .. }) = call.get_step() else { return Vec::new() };
        vec![("method", name.clone()), (declarer.side.as_str(), self.get_object_name(declarer.id))]
    }
}

impl<'a> View<'a> {
    /// Like [`View::resolve_call_target`], for a method that has a body and no active filter.
    #[inline(always)]
    pub(crate) fn resolve_method_target(
        &self,
        command: ObjectCommand,
        name: impl FnOnce() -> Option<Value>,
        caller: &'a ScopeKind,
    ) -> Option<CallTarget<'a>> {
        let (id, next) = match (command, caller) {
            (ObjectCommand::Public(id) | ObjectCommand::My(id), _) => (id, None),
            (ObjectCommand::Next, ScopeKind::Method(call)) => (call.object, Some(call)),
            _ => return None,
        };
        let (object, public) =
            (self.objects.all.get(id)?, matches!(command, ObjectCommand::Public(_)));
        let (chain, index, skip) = match next {
            Some(call) => (&call.chain, call.index.checked_add(1)?, 1),
            None => (self.objects.find_cached_chain(object, &name()?, public)?, 0, 2),
        };
        let Step { implementation: Implementation::Proc(proc), filter_of: None, .. } =
            chain.steps.get(index)?
        else {
            return None;
        };
        let is_plain = !object.filtering && !chain.unfiltered && chain.purpose != Purpose::Unknown;
        (is_plain && self.namespaces.contains_key(object.namespace)).then(|| {
            let kind = ScopeKind::Method(Call { object: id, chain: chain.clone(), index });
            CallTarget { proc, namespace: object.namespace, kind, prefix: None, skip }
        })
    }

    /// Resolves `name` in the namespace `current`, given that it resolves to `command` in
    /// `previous`.
    ///
    /// A method's code runs for many objects, and this avoids a full lookup for each.
    #[inline]
    pub(crate) fn find_equivalent_command(
        &self,
        [current, previous]: [NamespaceId; 2],
        command: CommandId,
        name: &Value,
    ) -> Option<CommandId> {
        let current = self.namespaces.get(current)?;
        if let Some(&own) = current.commands.find(name) {
            return Some(own);
        }
        let previous = self.namespaces.get(previous)?;
        let is_bare = |it: &Namespace| it.children.is_empty() && it.builtin_table.is_none();
        let is_equivalent = is_bare(current)
            && is_bare(previous)
            && previous.commands.find(name).is_none()
            && (&current.path, current.global) == (&previous.path, previous.global);
        (is_equivalent && self.commands.contains_key(command)).then_some(command)
    }
}

impl Link {
    /// Returns the variable from `variables` if it is set and still at the cached position.
    #[inline(always)]
    pub(crate) fn find_cached_var<'a>(&self, variables: &'a Table<Slot>) -> Option<&'a Var> {
        let var = variables.get_at_position(&self.name, self.position.get())?.as_var()?;
        (!matches!(var.get().content, Content::Unset)).then_some(var)
    }
}

#[inline(never)]
fn ensure_declared_var(variables: &mut Table<Slot>, link: &Link, epochs: &mut Epochs) -> Var {
    let (position, slot) = variables.entry_with_position(&link.name);
    link.position.set(position);
    if slot.is_vacant() {
        epochs.add_variable(&link.name.text());
    }
    slot.ensure_shared()
}

/// Builds the links for the declared variables of `step`. A parameter shadows a variable of the
/// same name.
#[cold]
fn build_links(step: &Step, proc: &Proc) -> Links {
    let link = |name: &Value| {
        let slot = proc.layout.get_or_add_slot(&name.text());
        let link = Link { name: name.clone(), slot, position: Cell::new(0) };
        (slot >= proc.parameters.len()).then_some(link)
    };
    wayfare_engine::meter::work(step.variables.len());
    let links: Vec<_> = step.variables.iter().filter_map(link).collect();
    Links { slots: links.iter().map(|link| link.slot + 1).max().unwrap_or(0), links }
}
