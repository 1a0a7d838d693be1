//! Object creation.

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::chain::Purpose;
use super::foundation::Foundation;
use super::{Object, ObjectCommand, ObjectId, Side, build_oo_error};
use crate::exception::{Code, Result};
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::{Action, Resume};

/// Waits for the method that completes a new object: its constructor, or `<cloned>`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Construct {
    pub(super) object: ObjectId,
    pub(super) is_copy: bool,
}

impl Resume for Construct {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let mut failure = match outcome {
            Ok(_) if self.is_copy || interp.object_exists(self.object) => {
                return Ok(Action::Done(interp.get_object_name(self.object)));
            }
            Ok(_) => return Err(build_oo_error("STILLBORN", "object deleted in constructor")),
            Err(failure) if self.is_copy => {
                failure.with_context("while performing post-copy callback")
            }
            Err(failure) => failure,
        };
        interp.delete_object(self.object);
        (failure.final_code, failure.level) = (Code::ERROR, 0);
        Err(failure)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        interp.delete_object(self.object);
    }
}

impl Interp {
    /// Creates an instance of `class`. The first `names` arguments name its command and namespace,
    /// and the rest go to the constructor.
    pub(super) fn instantiate_class(
        &mut self,
        class: ObjectId,
        words: Vec<Value>,
        skip: usize,
        names: usize,
    ) -> Result<Action> {
        if self.objects.get_class(class).is_none() {
            let message = format!("object \"{}\" is not a class", self.get_object_name(class));
            return Err(build_oo_error("INSTANTIATE_NONCLASS", message));
        }
        let given = &words[skip..skip + names];
        if let Some((_, noun)) =
            given.iter().zip(["object", "namespace"]).find(|(name, _)| name.is_empty())
        {
            return Err(build_oo_error("EMPTY_NAME", format!("{noun} name must not be empty")));
        }
        let object = self.create_object(class, given.first(), given.get(1))?;
        let Some(chain) = self.objects.get_lifecycle_chain(object, Purpose::Constructor) else {
            self.machine.recycle_words(words);
            return Ok(Action::Done(self.get_object_name(object)));
        };
        self.push_task(Construct { object, is_copy: false });
        self.run_chain_step(Call::new(object, chain), words, skip + names)
    }

    /// Creates an object without calling its constructor. An existing namespace is never reused.
    pub(super) fn create_object(
        &mut self,
        class: ObjectId,
        command: Option<&Value>,
        namespace: Option<&Value>,
    ) -> Result<ObjectId> {
        let (current, foundation) = (self.namespace(), self.get_oo_foundation()?);
        let chosen = namespace.filter(|path| self.find_namespace(current, &path.text()).is_none());
        let command_location =
            command.or(chosen).map(|name| self.resolve_unused_command_name(name)).transpose()?;
        let namespace = match chosen {
            Some(path) => self.ensure_namespace(current, &path.text()),
            None => self.create_numbered_namespace(foundation),
        };
        let id = self.allocate_object(namespace, command_location, foundation.helpers);
        self.objects.set_class(id, class);
        if self.objects.is_metaclass(class, foundation) {
            self.objects.set_superclasses(id, vec![foundation.object]);
        }
        Ok(id)
    }

    /// Returns the namespace and tail of `name`, or an error if that command already exists.
    fn resolve_unused_command_name(&mut self, name: &Value) -> Result<(NamespaceId, Value)> {
        let text = name.text();
        let (path, tail) = name::split_tail(&text);
        let home = self.ensure_namespace(self.namespace(), path);
        if self.find_command_in(home, tail).is_some() {
            let message =
                format!("can't create object \"{name}\": command already exists with that name");
            return Err(build_oo_error("OVERWRITE_OBJECT", message));
        }
        Ok((home, tail.into()))
    }

    /// Creates the next unused `::oo::ObjNN` namespace.
    fn create_numbered_namespace(&mut self, foundation: Foundation) -> NamespaceId {
        let home = match self.namespaces.contains_key(foundation.home) {
            true => foundation.home,
            false => self.ensure_namespace(self.global(), "oo"),
        };
        loop {
            let (tail, taken) =
                (format_numbered_name(self.objects.allocate_number()), &self.namespaces[home]);
            if !taken.children.contains_key(&tail) && !taken.commands.contains_key(&tail) {
                return self.add_namespace(home, &tail, None);
            }
            wayfare_engine::meter::work(4);
        }
    }

    /// Creates the object for `namespace`, with no class yet. Without `command_location`, the
    /// command is named after the namespace. The name must be unused.
    pub(super) fn allocate_object(
        &mut self,
        namespace: NamespaceId,
        command_location: Option<(NamespaceId, Value)>,
        helpers: NamespaceId,
    ) -> ObjectId {
        let id = self.objects.all.insert(Object {
            command: CommandId::default(),
            my: CommandId::default(),
            namespace,
            serial: self.objects.made,
            class: ObjectId::default(),
            own: None,
            as_class: None,
            filtering: false,
            destructor_started: false,
            name: None,
        });
        self.objects.made = self.objects.made.wrapping_add(1);
        let own = &self.namespaces[namespace];
        let (full, parent, is_named) = (own.name.clone(), own.parent, command_location.is_some());
        let (home, tail) = command_location.unwrap_or_else(|| {
            (parent.unwrap_or(namespace), name::split_tail(&full.text()).1.into())
        });
        let kind = |command| CommandKind::Object(command);
        let command = self.add_new_command(home, tail.clone(), kind(ObjectCommand::Public(id)));
        let my = self.objects.my.get_or_insert_with(|| "my".into()).clone();
        let my = self.add_new_command(namespace, my, kind(ObjectCommand::My(id)));
        let object = &mut self.objects.all[id];
        (object.command, object.my) = (command, my);
        object.name = (!is_named).then_some((full, tail, home));
        let own = &mut self.namespaces[namespace];
        own.path = vec![helpers];
        own.dependents.push(command);
        id
    }
}

pub(super) fn format_numbered_name(number: u64) -> CompactString {
    CompactString::const_new("Obj") + &number.to_compact_string()
}

impl super::Objects {
    /// Returns whether the instances of `class` are classes.
    pub(super) fn is_metaclass(&mut self, class: ObjectId, foundation: Foundation) -> bool {
        let cached = self.get_class_cache(class).and_then(|cache| cache.is_metaclass);
        cached.unwrap_or_else(|| {
            let is_metaclass = self.inherits_from(Side::Class.to_owner(class), foundation.class);
            if let Some(cache) = self.get_class_cache(class) {
                cache.is_metaclass = Some(is_metaclass);
            }
            is_metaclass
        })
    }
}
