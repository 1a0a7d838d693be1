//! Traversal of the graph of superclasses and mixins.
//!
//! Tcl defines its orders by a depth-first traversal that visits a class's mixins, then the class,
//! then its superclasses, once for each path to the class. Only the first or last visit matters. A
//! forward traversal finds the first and a backward traversal the last, so neither enters a class
//! twice, and repeated diamond inheritance takes linear time.

use foldhash::HashSet;
use wayfare_engine::meter;

use super::{Method, ObjectId, Objects, Owner, Side};
use crate::value::{Table, Value};

/// An owner, with the properties of the path that reached it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Visit {
    pub owner: Owner,
    /// Whether the path goes through a mixin.
    pub mixed_in: bool,
    /// Whether the method that is being looked for is known to be visible.
    is_visible: bool,
}

/// A pending step of a traversal.
enum TraversalStep {
    Enter(Visit),
    Report(Visit),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

impl Objects {
    /// Returns every owner from which `start` inherits members.
    ///
    /// If `exported` names a method, a path ends where its first declaration of that method
    /// unexports it.
    pub(super) fn traverse_hierarchy(
        &self,
        start: Owner,
        direction: Direction,
        exported: Option<&Value>,
    ) -> Vec<Visit> {
        let first = Visit { owner: start, mixed_in: false, is_visible: exported.is_none() };
        let mut pending = vec![TraversalStep::Enter(first)];
        let (mut entered, mut visits) = (HashSet::default(), Vec::new());
        while let Some(next) = pending.pop() {
            meter::work(4);
            match next {
                TraversalStep::Report(visit) => visits.push(visit),
                TraversalStep::Enter(visit) if entered.insert(visit) => {
                    let before = pending.len();
                    self.push_traversal_steps(visit, exported, &mut pending);
                    if direction == Direction::Forward {
                        pending[before..].reverse();
                    }
                }
                TraversalStep::Enter(_) => {}
            }
        }
        visits
    }

    /// Appends to `steps` the steps for entering `visit`, in forward order.
    fn push_traversal_steps(
        &self,
        visit: Visit,
        exported: Option<&Value>,
        steps: &mut Vec<TraversalStep>,
    ) {
        let Visit { owner, mixed_in, .. } = visit;
        let Some(object) = self.all.get(owner.id) else { return };
        let declaration =
            exported.filter(|_| !visit.is_visible).and_then(|name| self.get_method(owner, name));
        let is_hidden = declaration.is_some_and(|method| !method.exported);
        let is_visible = visit.is_visible || declaration.is_some();
        let enter = |class: &ObjectId, mixed_in, is_visible| {
            TraversalStep::Enter(Visit {
                owner: Side::Class.to_owner(*class),
                mixed_in,
                is_visible,
            })
        };
        // An object's export setting also applies to its mixins. A class's does not.
        let (parents, binds_mixins) = match (owner.side, &object.as_class) {
            (Side::Object, _) if is_hidden => return,
            (Side::Object, _) => (std::slice::from_ref(&object.class), true),
            (Side::Class, Some(class)) => (&class.superclasses[..], false),
            (Side::Class, None) => return,
        };
        let for_mixins = if binds_mixins { is_visible } else { visit.is_visible };
        steps.extend(self.get_mixins(owner).iter().map(|mixin| enter(mixin, true, for_mixins)));
        if !is_hidden {
            steps.push(TraversalStep::Report(visit));
            steps.extend(parents.iter().map(|parent| enter(parent, mixed_in, is_visible)));
        }
    }

    /// Returns whether `start` gets members from `class`, by inheritance or as a mixin.
    pub(super) fn inherits_from(&self, start: Owner, class: ObjectId) -> bool {
        let visits = self.traverse_hierarchy(start, Direction::Forward, None);
        visits.iter().any(|visit| visit.owner == Side::Class.to_owner(class))
    }

    /// Returns the sorted names of the methods that `start` defines or inherits.
    pub(super) fn list_method_names(&self, start: Owner, only_exported: bool) -> Vec<Value> {
        let owners = |start| self.traverse_hierarchy(start, Direction::Forward, None);
        let mut visits = owners(start);
        // Unlike in a call, an object's class takes precedence over its mixins here.
        if let Some(object) = self.all.get(start.id).filter(|_| start.side == Side::Object) {
            visits.splice(..0, owners(Side::Class.to_owner(object.class)));
        }
        let own = Some(start).filter(|start| start.side == Side::Object);
        let others = visits.into_iter().map(|visit| visit.owner);
        let mut found = Table::<Method>::new();
        for members in own.into_iter().chain(others).filter_map(|owner| self.get_members(owner)) {
            meter::work(members.methods.len());
            for (name, method) in members.methods.iter() {
                let first =
                    found.get_or_insert_with(&name.text(), || (name.clone(), method.clone()));
                if first.implementation.is_none() {
                    first.implementation.clone_from(&method.implementation);
                }
            }
        }
        let is_listed = |method: &Method| {
            method.implementation.is_some() && (method.exported || !only_exported)
        };
        let mut names: Vec<_> = found
            .into_iter()
            .filter(|(_, method)| is_listed(method))
            .map(|(name, _)| name)
            .collect();
        names.sort_by(|left, right| left.text().cmp(&right.text()));
        names
    }
}
