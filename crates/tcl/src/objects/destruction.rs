//! Object destruction.
//!
//! An object is destroyed when its command is deleted: by `destroy`, by `rename`, or with its
//! namespace or class. A class's dependents are destroyed first. Then the destructor runs, unless
//! `destroy` has already run it, and finally the namespace is deleted.

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::chain::Purpose;
use super::{ObjectCommand, ObjectId};
use crate::exception::Result;
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::{Action, Resume};

/// A `destroy` call that waits for the destructor and returns its outcome.
#[derive(Serialize, Deserialize)]
pub(crate) struct Destroy {
    object: ObjectId,
}

impl Resume for Destroy {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        interp.delete_object(self.object);
        outcome.map(Action::Done)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        interp.delete_object(self.object);
    }
}

/// Destroys the dependents of a class, then the object itself or, if `survives` is set, only its
/// class data.
#[derive(Serialize, Deserialize)]
pub(crate) struct Dismantle {
    pub(super) object: ObjectId,
    pub(super) survives: bool,
}

impl Resume for Dismantle {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        if let Err(error) = outcome {
            interp.record_caught_error(&error);
            let home = interp.objects.all.get(self.object).map(|object| object.namespace);
            let home = home.and_then(|home| interp.namespaces.get(home));
            interp.report_background_error(home.map_or(interp.global(), |home| home.global), error);
        }
        while let Some(dependent) = interp.objects.take_dependent(self.object) {
            wayfare_engine::meter::work(16);
            if dependent != self.object {
                interp.delete_object(dependent);
            }
            if !interp.machine.deferred.is_empty() {
                return interp.run_then_resume(self, Action::EMPTY);
            }
        }
        if self.survives {
            interp.objects.remove_class_data(self.object);
        } else if let Some(destructor) = interp.start_destructor(self.object) {
            interp.push_task(self);
            return interp.run_chain_step(destructor, Vec::new(), 0);
        } else {
            interp.remove_object(self.object);
        }
        Ok(Action::EMPTY)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        interp.defer_task(self);
    }
}

impl Interp {
    /// The method `destroy`.
    pub(super) fn destroy_object(&mut self, object: ObjectId) -> Result<Action> {
        let Some(destructor) = self.start_destructor(object) else {
            self.delete_object(object);
            return Ok(Action::EMPTY);
        };
        self.push_task(Destroy { object });
        self.machine.rewrite = None;
        self.run_chain_step(destructor, Vec::new(), 0)
    }

    pub(super) fn delete_object(&mut self, id: ObjectId) {
        let Some(command) = self.objects.all.get(id).map(|object| object.command) else { return };
        if self.commands.get(command).is_some_and(|command| !command.is_dying) {
            self.delete_command(command);
        }
    }

    /// Returns the destructor call of object `id` if it has not run yet. The caller must run it.
    fn start_destructor(&mut self, id: ObjectId) -> Option<Call> {
        let is_pending = self.has_pending_destructor(id);
        self.objects.all.get_mut(id)?.destructor_started = true;
        let chain =
            is_pending.then(|| self.objects.get_lifecycle_chain(id, Purpose::Destructor))??;
        Some(Call::new(id, chain))
    }

    /// Returns whether object `id` has a destructor to run. None runs in an interpreter that is
    /// being deleted.
    fn has_pending_destructor(&mut self, id: ObjectId) -> bool {
        let Some(object) = self.objects.all.get(id).filter(|object| !object.destructor_started)
        else {
            return false;
        };
        let global = self.namespaces.get(object.namespace).map(|namespace| namespace.global);
        self.objects.get_lifecycle_chain(id, Purpose::Destructor).is_some()
            && global.is_some_and(|global| self.is_interp_alive(global))
    }

    /// Handles the deletion of a TclOO command.
    pub(crate) fn handle_object_command_deletion(&mut self, command: ObjectCommand) {
        let ObjectCommand::Public(object) = command else { return };
        if self.has_pending_destructor(object) || self.may_own_objects(object) {
            self.defer_task(Dismantle { object, survives: false });
        } else {
            self.remove_object(object);
        }
    }

    /// Returns whether destroying object `id` may destroy others. Doing so recursively would use
    /// Rust stack in proportion to the ownership depth.
    fn may_own_objects(&self, id: ObjectId) -> bool {
        let Some(object) = self.objects.all.get(id) else { return false };
        let Some(own) = self.namespaces.get(object.namespace) else { return true };
        object.as_class.is_some()
            || !own.children.is_empty()
            || own.commands.values().any(|&command| command != object.my)
            || own.dependents.iter().any(|&command| command != object.command)
    }

    fn remove_object(&mut self, id: ObjectId) {
        let Some(object) = self.objects.all.get(id) else { return };
        let (my, namespace) = (object.my, object.namespace);
        self.objects.remove(id);
        self.delete_command(my);
        self.delete_namespace(namespace);
    }
}
