//! Changes to an object's class, superclasses and mixins, and to the classes' reverse indexes.

use wayfare_engine::meter;

use super::{Class, ObjectId, ObjectSet, Objects, Owner, Side};

/// Selects one of a class's object sets.
type SetSelector = fn(&mut Class) -> &mut ObjectSet;

const INSTANCES: SetSelector = |class| &mut class.instances;
const SUBCLASSES: SetSelector = |class| &mut class.subclasses;
const MIXERS: SetSelector = |class| &mut class.mixers;

impl Objects {
    /// Returns the class data of the existing object `id` for modification, creating it if
    /// necessary.
    pub(super) fn edit_class(&mut self, id: ObjectId) -> &mut Class {
        self.edit_members(Side::Class.to_owner(id));
        self.all[id].as_class.get_or_insert_default()
    }

    /// Removes object `id` from the selected set of each `old` class, and adds it to that of each
    /// `new` class.
    fn update_membership(
        &mut self,
        id: ObjectId,
        select_set: SetSelector,
        old: &[ObjectId],
        new: &[ObjectId],
    ) {
        let serial = self.all[id].serial;
        meter::work(old.len() + new.len());
        for &class in old {
            self.get_class_mut(class).and_then(|class| select_set(class).remove(&serial));
        }
        for &class in new {
            self.get_class_mut(class).and_then(|class| select_set(class).insert(serial, id));
        }
    }

    /// Like [`Objects::update_membership`] for instances. An object can also mix in its own class,
    /// so it is added again to all of its current classes.
    fn update_instance_membership(&mut self, id: ObjectId, old: &[ObjectId]) {
        let mixins = self.get_mixins(Side::Object.to_owner(id)).to_vec();
        self.update_membership(id, INSTANCES, old, &mixins);
        self.update_membership(id, INSTANCES, &[], &[self.all[id].class]);
    }

    pub(super) fn set_class(&mut self, id: ObjectId, class: ObjectId) {
        let old = std::mem::replace(&mut self.all[id].class, class);
        if self.all[id].own.is_some() {
            self.edit_members(Side::Object.to_owner(id));
        }
        self.update_instance_membership(id, &[old]);
    }

    /// Makes the object a class, if it is not one yet.
    pub(super) fn set_superclasses(&mut self, id: ObjectId, superclasses: Vec<ObjectId>) {
        let old = std::mem::replace(&mut self.edit_class(id).superclasses, superclasses.clone());
        self.update_membership(id, SUBCLASSES, &old, &superclasses);
    }

    pub(super) fn set_mixins(&mut self, owner: Owner, mixins: Vec<ObjectId>) {
        let old = std::mem::replace(&mut self.edit_members(owner).mixins, mixins.clone());
        match owner.side {
            Side::Class => self.update_membership(owner.id, MIXERS, &old, &mixins),
            Side::Object => self.update_instance_membership(owner.id, &old),
        }
    }

    /// Makes a class an ordinary object.
    pub(super) fn remove_class_data(&mut self, id: ObjectId) {
        if let Some(class) = self.all.get_mut(id).and_then(|object| object.as_class.take()) {
            self.update_membership(id, SUBCLASSES, &class.superclasses, &[]);
            self.update_membership(id, MIXERS, &class.members.mixins, &[]);
        }
    }

    /// Removes object `id` from the table and from its classes' sets.
    pub(super) fn remove(&mut self, id: ObjectId) {
        self.remove_class_data(id);
        let mixins = self.get_mixins(Side::Object.to_owner(id)).to_vec();
        self.update_membership(id, INSTANCES, &mixins, &[]);
        self.update_membership(id, INSTANCES, &[self.all[id].class], &[]);
        self.all.remove(id);
    }

    /// Removes and returns the newest object that depends on `class`.
    pub(super) fn take_dependent(&mut self, class: ObjectId) -> Option<ObjectId> {
        let class = self.get_class_mut(class)?;
        [MIXERS, SUBCLASSES, INSTANCES]
            .iter()
            .find_map(|select_set| Some(select_set(class).pop_last()?.1))
    }
}
