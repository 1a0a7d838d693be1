//! The built-in classes and objects of every interpreter.
//!
//! They are created lazily on the first access to `::oo`, which scripts cannot observe. An agent
//! that uses no objects has none, in memory or in its image.

use serde::{Deserialize, Serialize};

use super::creation::format_numbered_name;
use super::slots::{Property, SlotMethod};
use super::standard::Standard;
use super::{
    Implementation, Method, ObjectCommand, ObjectId, Objects, Owner, Side, build_oo_error,
};
use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::command::CommandKind;
use crate::interp::namespace::NamespaceId;
use crate::value::Value;

pub(crate) const VERSION: &str = "1.1.0";

const SLOTS: [(Side, &str, Property); 7] = [
    (Side::Class, "filter", Property::Filters),
    (Side::Class, "mixin", Property::Mixins),
    (Side::Class, "superclass", Property::Superclasses),
    (Side::Class, "variable", Property::Variables),
    (Side::Object, "filter", Property::Filters),
    (Side::Object, "mixin", Property::Mixins),
    (Side::Object, "variable", Property::Variables),
];

/// The slots, `oo::object`, `oo::class` and `oo::Slot`.
const OBJECTS_IN_FOUNDATION: u64 = SLOTS.len() as u64 + 3;

/// The core classes and namespaces, by id so that renames do not matter. Scripts can delete any of
/// them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Foundation {
    pub(super) object: ObjectId,
    pub(super) class: ObjectId,
    /// `::oo`
    pub(super) home: NamespaceId,
    pub(super) helpers: NamespaceId,
    define: NamespaceId,
    objdefine: NamespaceId,
}

impl Foundation {
    /// Returns the namespace in which definition scripts for `side` run.
    pub(super) fn get_definition_namespace(self, side: Side) -> NamespaceId {
        match side {
            Side::Class => self.define,
            Side::Object => self.objdefine,
        }
    }
}

impl Objects {
    pub(super) fn allocate_number(&mut self) -> u64 {
        self.numbered = self.numbered.wrapping_add(1);
        self.numbered.wrapping_add(OBJECTS_IN_FOUNDATION)
    }

    /// Reserves the object numbers for a child interpreter's foundation, and returns the number
    /// before them. As in tclsh, all interpreters share one sequence.
    pub fn reserve_numbers(&mut self) -> u64 {
        self.numbered = self.numbered.wrapping_add(OBJECTS_IN_FOUNDATION);
        self.numbered
    }

    fn add_standard_methods(&mut self, owner: Owner, exported: bool, methods: &[Standard]) {
        for &standard in methods {
            let method =
                Method { exported, implementation: Some(Implementation::Standard(standard)) };
            self.edit_members(owner).methods.insert(standard.as_str().into(), method);
        }
    }

    fn unexport_method(&mut self, owner: Owner, name: &str) {
        self.edit_members(owner)
            .methods
            .insert(name.into(), Method { exported: false, implementation: None });
    }

    /// Sets the `operation` that a slot performs by default.
    fn set_default_operation(&mut self, owner: Owner, operation: &str) {
        let implementation = Some(Implementation::Forward(Value::list(["my", operation])));
        let method = Method { exported: false, implementation };
        self.edit_members(owner).methods.insert(super::slots::DEFAULT_OPERATION.into(), method);
    }
}

impl Interp {
    pub(super) fn get_oo_foundation(&self) -> Result<Foundation> {
        self.current_interp()
            .foundation
            .ok_or_else(|| build_oo_error("MONKEY_BUSINESS", "attempt to misuse API"))
    }

    /// Populates `home`, the newly created `::oo` namespace.
    #[cold]
    pub(crate) fn init_oo_foundation(&mut self, home: NamespaceId) {
        let [helpers, define, objdefine] =
            ["Helpers", "define", "objdefine"].map(|tail| self.ensure_namespace(home, tail));
        let global = self.namespaces[home].global;
        let mut number = self.interps.get(&global).map_or(0, |realm| realm.objects_numbered_after);
        let mut create_object = |interp: &mut Self, parent: NamespaceId, name: &str| {
            number = number.wrapping_add(1);
            let namespace = interp.ensure_namespace(home, &format_numbered_name(number));
            interp.allocate_object(namespace, Some((parent, name.into())), helpers)
        };
        let [object, class, slot] =
            ["object", "class", "Slot"].map(|name| create_object(self, home, name));
        let foundation = Foundation { object, class, home, helpers, define, objdefine };
        self.interps.entry(global).or_default().foundation = Some(foundation);
        self.objects.init_root_classes(object, class);
        self.objects.init_slot_class(slot, foundation);
        for (side, name, property) in SLOTS {
            let id = create_object(self, foundation.get_definition_namespace(side), name);
            self.objects.set_class(id, slot);
            let accessors = [SlotMethod::Get, SlotMethod::Set];
            let accessors =
                accessors.map(|accessor| Standard::Slot(accessor(Some((side, property)))));
            self.objects.add_standard_methods(Side::Object.to_owner(id), false, &accessors);
            if matches!(property, Property::Mixins | Property::Superclasses) {
                self.objects.set_default_operation(Side::Object.to_owner(id), "-set");
            }
        }
        self.init_oo_namespaces(foundation);
    }

    fn init_oo_namespaces(&mut self, foundation: Foundation) {
        let Foundation { home, helpers, define, objdefine, .. } = foundation;
        for (namespace, name, command) in [
            (home, "define", ObjectCommand::Define(Side::Class)),
            (home, "objdefine", ObjectCommand::Define(Side::Object)),
            (define, "self", ObjectCommand::DefineSelf),
            (helpers, "next", ObjectCommand::Next),
            (helpers, "nextto", ObjectCommand::NextTo),
        ] {
            self.define_command(namespace, name, CommandKind::Object(command));
        }
        for definition_namespace in [define, objdefine] {
            self.namespaces[definition_namespace].unknown = Some("::oo::UnknownDefinition".into());
        }
        let home = &mut self.namespaces[home];
        for name in ["version", "patchlevel"] {
            home.variables.insert(name.into(), Value::from(VERSION).into());
        }
    }
}

impl Objects {
    fn init_root_classes(&mut self, object: ObjectId, class: ObjectId) {
        use Standard::*;
        self.add_standard_methods(Side::Class.to_owner(object), true, &[Destroy]);
        self.add_standard_methods(
            Side::Class.to_owner(object),
            false,
            &[Eval, Unknown, Variable, VarName, Cloned],
        );
        self.add_standard_methods(Side::Class.to_owner(class), true, &[Create, New]);
        self.add_standard_methods(Side::Class.to_owner(class), false, &[CreateWithNamespace]);
        self.unexport_method(Side::Object.to_owner(class), "new");
        self.edit_class(class).constructor = Some(Implementation::Standard(ClassConstructor));
        self.set_superclasses(class, vec![object]);
        self.set_class(object, class);
        self.set_class(class, class);
    }

    fn init_slot_class(&mut self, slot: ObjectId, foundation: Foundation) {
        use SlotMethod::*;
        let owner = Side::Class.to_owner(slot);
        self.set_class(slot, foundation.class);
        self.set_superclasses(slot, vec![foundation.object]);
        self.add_standard_methods(owner, false, &[Get(None), Set(None)].map(Standard::Slot));
        self.add_standard_methods(owner, true, &[Replace, Append, Clear].map(Standard::Slot));
        self.set_default_operation(owner, "-append");
        self.add_standard_methods(owner, false, &[Standard::Slot(Unknown)]);
        self.unexport_method(owner, "destroy");
    }
}

#[cfg(test)]
mod tests {
    use wayfare_engine::Fuel;

    use crate::{Body, Interp, Progress};

    fn count_objects_after(script: &str) -> usize {
        let mut interp = Interp::new();
        interp.start(Body::script(script.into()));
        assert!(matches!(interp.run(&mut Fuel::new(1_000_000)), Progress::Finished(Ok(_))));
        Interp::restore(&interp.capture()).unwrap().objects.all.len()
    }

    #[test]
    fn builtin_objects_are_created_on_first_use() {
        assert_eq!(
            count_objects_after("namespace eval a {proc p {} {info level}; p}; info commands"),
            0
        );
        assert_eq!(count_objects_after("[oo::object new] destroy"), 10);
    }
}
