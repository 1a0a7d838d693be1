//! `oo::copy`, and the standard `<cloned>` method that finishes its work.

use wayfare_engine::meter;

use super::creation::Construct;
use super::{Members, ObjectId, Objects, Side, build_oo_error};
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::command::CommandKind;
use crate::interp::name::VarName;
use crate::interp::namespace::NamespaceId;
use crate::interp::procedure::Proc;
use crate::interp::storage::{Content, Slot};
use crate::value::Value;
use crate::vm::Action;

pub(crate) const COMMANDS: &[Builtin] =
    &[Builtin::control("oo::copy", "sourceName ?targetName? ?targetNamespace?", run_oo_copy)];

fn run_oo_copy(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let source = interp.find_object(&args[0])?;
    let [name, namespace] = [1, 2].map(|index| args.get(index).filter(|name| !name.is_empty()));
    if let Some(path) = namespace
        && interp.find_namespace(interp.namespace(), &path.text()).is_some()
    {
        bail!("{path} refers to an existing namespace");
    }
    if source == interp.get_oo_foundation()?.class {
        return Err(build_oo_error("CLONING_CLASS", "may not clone the class of classes"));
    }
    let object = interp.create_object(interp.objects.all[source].class, name, namespace)?;
    interp.objects.copy_definitions(source, object);
    let words =
        vec![interp.get_object_name(object), "<cloned>".into(), interp.get_object_name(source)];
    interp.push_task(Construct { object, is_copy: true });
    interp.machine.rewrite = None;
    interp.call_method(object, false, words)
}

impl Objects {
    fn copy_definitions(&mut self, source: ObjectId, target: ObjectId) {
        for side in [Side::Object, Side::Class] {
            if let Some(members) = self.get_members(side.to_owner(source)).cloned() {
                let mixins = members.mixins.clone();
                let copied = Members { mixins: Vec::new(), chains: Default::default(), ..members };
                *self.edit_members(side.to_owner(target)) = copied;
                self.set_mixins(side.to_owner(target), mixins);
            }
        }
        if let Some(class) = self.get_class(source) {
            let special = (class.constructor.clone(), class.destructor.clone());
            self.set_superclasses(target, class.superclasses.clone());
            let class = self.edit_class(target);
            (class.constructor, class.destructor) = special;
        }
    }
}

impl Interp {
    /// Copies the procedures and variables of the object called `source` into a namespace.
    pub(super) fn copy_namespace(&mut self, source: &Value, target: NamespaceId) -> Result<()> {
        let source = self.find_object(source)?;
        let source = &self.namespaces[self.objects.all[source].namespace];
        meter::work(source.commands.len());
        let procs = source.commands.iter().filter_map(|(name, &command)| {
            let CommandKind::Proc(proc) = &self.commands[command].kind else { return None };
            Some((name.clone(), Proc::new(proc.parameters.clone(), proc.body.clone(), None)))
        });
        let procs: Vec<_> = procs.collect();
        let variables: Vec<_> = source
            .variables
            .iter()
            .filter_map(|(name, slot)| Some((name.clone(), Snapshot::from_slot(slot)?)))
            .collect();
        for (name, proc) in procs {
            self.define_command(target, &name.text(), CommandKind::Proc(proc));
        }
        variables.into_iter().try_for_each(|(name, snapshot)| snapshot.store(self, target, &name))
    }
}

/// The contents of a variable, without its traces and links.
enum Snapshot {
    Scalar(Value),
    Array(Vec<(Value, Value)>),
}

impl Snapshot {
    fn from_slot(slot: &Slot) -> Option<Self> {
        slot.peek_value().map(Self::Scalar).or_else(|| {
            let Content::Array(elements) = &slot.as_var()?.get().content else { return None };
            meter::reserve(elements.len() * size_of::<(Value, Value)>());
            let pairs = elements
                .iter()
                .filter_map(|(index, slot)| Some((index.clone(), slot.peek_value()?)));
            Some(Self::Array(pairs.collect()))
        })
    }

    fn store(self, interp: &mut Interp, namespace: NamespaceId, name: &Value) -> Result<()> {
        meter::work(8);
        let full = interp.namespaces[namespace].qualify_name(&name.text());
        let var_name = VarName { name: &full.text(), index: None };
        let pairs = match self {
            Self::Scalar(value) => return interp.set_var(var_name, value),
            Self::Array(pairs) => pairs,
        };
        let array = interp.ensure_var_in_namespace(namespace, var_name, "set")?;
        if let content @ Content::Unset = &mut array.get_mut().content {
            *content = Content::Array(Box::default());
        }
        pairs.into_iter().try_for_each(|(index, value)| {
            meter::work(8);
            interp.set_var(VarName::element(var_name.name, &index.text()), value)
        })
    }
}
