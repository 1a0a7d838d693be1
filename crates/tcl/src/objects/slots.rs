//! Slots: the objects behind `filter`, `mixin`, `superclass` and `variable` in definitions.
//!
//! The class `oo::Slot` turns `-set`, `-append` and `-clear` into calls of `Get` and `Set`, which
//! each slot has for itself. None of these methods opens a scope, so `Get` and `Set` run at the
//! level of the definition script, as the manual promises to subclasses.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::call::Call;
use super::standard::Standard;
use super::{Implementation, ObjectId, Owner, Side, build_oo_error};
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::name::{self, VarName};
use crate::value::{Table, Value};
use crate::vm::dispatch::build_invalid_command_error;
use crate::vm::{Action, Invocation, Resume};

pub(super) const DEFAULT_OPERATION: &str = "--default-operation";

/// A list that a class or an object has.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Property {
    Filters,
    Mixins,
    Superclasses,
    Variables,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum SlotMethod {
    /// With `None`, this is the method of `oo::Slot` that every slot must override.
    Get(Option<(Side, Property)>),
    Set(Option<(Side, Property)>),
    Replace,
    Append,
    Clear,
    Unknown,
}

/// An `-append` that is waiting for `Get`.
#[derive(Serialize, Deserialize)]
pub(crate) struct AppendToSlot {
    slot: ObjectId,
    items: Vec<Value>,
}

impl Resume for AppendToSlot {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let items = [outcome?.as_list()?, &self.items].concat();
        interp.invoke_private_method(self.slot, "Set", &[items.into()])
    }
}

impl SlotMethod {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get(_) => "Get",
            Self::Set(_) => "Set",
            Self::Replace => "-set",
            Self::Append => "-append",
            Self::Clear => "-clear",
            Self::Unknown => "unknown",
        }
    }

    pub fn run(
        self,
        interp: &mut Interp,
        call: &Call,
        words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let (slot, args) = (call.object, &words[skip..]);
        match self {
            Self::Get(None) | Self::Set(None) => bail!("unimplemented"),
            Self::Get(Some((side, property))) => {
                let owner = interp.get_definition_target(side)?;
                Ok(Action::Done(interp.get_oo_property(owner, property)))
            }
            Self::Set(Some((side, property))) => {
                let owner = interp.get_definition_target(side)?;
                interp.set_oo_property(owner, property, args[0].as_list()?).map(|()| Action::EMPTY)
            }
            Self::Replace | Self::Clear => {
                interp.invoke_private_method(slot, "Set", &[args.to_vec().into()])
            }
            Self::Append => {
                interp.push_task(AppendToSlot { slot, items: args.to_vec() });
                interp.invoke_private_method(slot, "Get", &[])
            }
            Self::Unknown if args.first().is_some_and(|word| word.text().starts_with('-')) => {
                // Copies of this method would only pass the call on, on the Rust stack.
                let is_this = |implementation: &Implementation| {
                    matches!(
                        implementation,
                        Implementation::Standard(Standard::Slot(Self::Unknown))
                    )
                };
                let later = call.chain.steps.iter().skip(call.index);
                let index =
                    call.index + later.take_while(|step| is_this(&step.implementation)).count();
                interp.run_chain_step(Call { index, ..call.clone() }, words, skip)
            }
            Self::Unknown => interp.invoke_private_method(slot, DEFAULT_OPERATION, args),
        }
    }
}

impl Interp {
    /// Returns the action that calls `method` on object `id`, exported or not. It counts as a
    /// rewrite of the current call, so a cycle of renamed slot methods reaches the recursion limit.
    fn invoke_private_method(
        &mut self,
        id: ObjectId,
        method: &str,
        args: &[Value],
    ) -> Result<Action> {
        let my = Value::from("my");
        let command = self.objects.all.get(id).ok_or_else(|| build_invalid_command_error(&my))?.my;
        let invocation = self.rewrite_invocation([&[my, method.into()], args].concat(), 0, &[])?;
        Ok(Invocation { command: Some(command), ..invocation }.into())
    }

    pub(super) fn get_oo_property(&mut self, owner: Owner, property: Property) -> Value {
        let Some(members) = self.objects.get_members(owner) else { return Value::EMPTY };
        let classes = match property {
            Property::Filters => return members.filters.clone().into(),
            Property::Variables => return members.variables.clone().into(),
            Property::Mixins => Some(&members.mixins),
            Property::Superclasses => {
                self.objects.get_class(owner.id).map(|class| &class.superclasses)
            }
        };
        self.get_object_names(classes.cloned().unwrap_or_default()).into()
    }

    fn set_oo_property(&mut self, owner: Owner, property: Property, items: &[Value]) -> Result<()> {
        meter::work(items.len());
        match property {
            Property::Filters => self.objects.edit_members(owner).filters = items.to_vec(),
            Property::Variables => {
                self.objects.edit_members(owner).variables = validate_declared_variables(items)?
            }
            Property::Mixins => {
                let mixins = items.iter().map(|name| self.resolve_mixin(owner, name));
                let mixins = mixins.collect::<Result<_>>()?;
                self.objects.set_mixins(owner, mixins);
            }
            Property::Superclasses => {
                let superclasses = self.resolve_superclasses(owner.id, items)?;
                self.objects.set_superclasses(owner.id, superclasses);
            }
        }
        Ok(())
    }

    fn resolve_mixin(&mut self, owner: Owner, name: &Value) -> Result<ObjectId> {
        let mixin = self.resolve_class_in_definition(name, "may only mix in classes")?;
        if owner.side == Side::Class
            && self.objects.inherits_from(Side::Class.to_owner(mixin), owner.id)
        {
            return Err(build_oo_error("SELF_MIXIN", "may not mix a class into itself"));
        }
        Ok(mixin)
    }

    fn resolve_superclasses(&mut self, class: ObjectId, names: &[Value]) -> Result<Vec<ObjectId>> {
        let foundation = self.get_oo_foundation()?;
        if class == foundation.object {
            return Err(build_oo_error(
                "MONKEY_BUSINESS",
                "may not modify the superclass of the root object",
            ));
        }
        if names.is_empty() {
            let stays_meta =
                class != foundation.class && self.objects.is_metaclass(class, foundation);
            return Ok(vec![if stays_meta { foundation.class } else { foundation.object }]);
        }
        let mut seen = HashSet::default();
        let check = |name| {
            let parent =
                self.resolve_class_in_definition(name, "only a class can be a superclass")?;
            if !seen.insert(parent) {
                Err(build_oo_error("REPETITIOUS", "class should only be a direct superclass once"))
            } else if self.objects.inherits_from(Side::Class.to_owner(parent), class) {
                Err(build_oo_error("CIRCULARITY", "attempt to form circular dependency graph"))
            } else {
                Ok(parent)
            }
        };
        names.iter().map(check).collect()
    }
}

/// Returns `names` without duplicates, or an error if one cannot be declared.
fn validate_declared_variables(names: &[Value]) -> Result<Vec<Value>> {
    let check = |name: &Value| {
        let violation = match &*name.text() {
            text if name::is_qualified(text) => "contain namespace separators",
            text if VarName::from(text).index.is_some() => "refer to an array element",
            _ => return Ok((name.clone(), ())),
        };
        Err(build_oo_error(
            "BAD_DECLVAR",
            format!("invalid declared variable name \"{name}\": must not {violation}"),
        ))
    };
    Ok(names.iter().map(check).collect::<Result<Table<()>>>()?.keys().cloned().collect())
}
