//! TclOO: objects, classes and their methods.
//!
//! An object is a command, a namespace and an [`Object`] that connects them. A class is an object
//! that also has a [`Class`]. Calling a method finds its *chain*, the list of every implementation
//! in the order in which `next` reaches them, and runs the first. A method's body is an ordinary
//! procedure, whose scope stores its index in the chain.
//!
//! Objects refer to each other by [`ObjectId`]. A script can destroy one at any moment, even during
//! its own method, so an id kept across a script may be stale.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`foundation`] | Creates `oo::object`, `oo::class` and the slots on first access to `::oo` |
//! | [`ancestry`], [`chain`] | Traverse the class graph, and build and cache chains |
//! | [`call`], [`context`] | Run a chain; `next`, `nextto` and `self` |
//! | [`standard`] | The methods of `oo::object` and `oo::class` |
//! | [`creation`], [`copy`], [`destruction`] | Object lifecycle |
//! | [`define`], [`slots`], [`relations`] | `oo::define` and `oo::objdefine` |
//! | [`info`] | `info object` and `info class` |

mod ancestry;
pub(crate) mod call;
mod chain;
pub(crate) mod context;
pub(crate) mod copy;
pub(crate) mod creation;
pub(crate) mod define;
pub(crate) mod destruction;
pub(crate) mod foundation;
pub(crate) mod info;
mod relations;
pub(crate) mod slots;
mod standard;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use slotmap::SlotMap;

use crate::exception::{Exception, Result};
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::namespace::NamespaceId;
use crate::interp::procedure::Proc;
use crate::interp::{Interp, is_default};
use crate::value::{Table, Value};
use chain::ChainCache;
use standard::Standard;

slotmap::new_key_type! {
    pub(crate) struct ObjectId;
}

/// The objects of all interpreters.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Objects {
    all: SlotMap<ObjectId, Object>,
    /// How many `::oo::ObjNN` have been named, beyond the outermost interpreter's foundation.
    numbered: u64,
    made: u64,
    /// Changes whenever the cached chains of more than one class or object may be wrong.
    #[serde(skip)]
    epoch: u64,
    /// The name that every object has for its `my`.
    #[serde(skip)]
    my: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct Object {
    command: CommandId,
    my: CommandId,
    namespace: NamespaceId,
    /// How many objects were made before it.
    serial: u64,
    class: ObjectId,
    /// Members added by `oo::objdefine`. Most objects have none, and share their class's chains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own: Option<Box<Members>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    as_class: Option<Box<Class>>,
    /// Set while one of its filters is running, so that the filter's own calls are not filtered.
    #[serde(default, skip_serializing_if = "is_default")]
    filtering: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    destructor_started: bool,
    /// The cached full name of the command, with the tail and namespace for which it is valid.
    #[serde(skip)]
    name: Option<(Value, Value, NamespaceId)>,
}

/// The members that a class defines for its instances, or an object for itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Members {
    #[serde(skip_serializing_if = "Table::is_empty")]
    methods: Table<Method>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mixins: Vec<ObjectId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    filters: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variables: Vec<Value>,
    #[serde(skip)]
    chains: ChainCache,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Class {
    members: Members,
    superclasses: Vec<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    constructor: Option<Implementation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destructor: Option<Implementation>,
    /// Includes the objects that mix in this class.
    #[serde(skip_serializing_if = "ObjectSet::is_empty")]
    instances: ObjectSet,
    #[serde(skip_serializing_if = "ObjectSet::is_empty")]
    subclasses: ObjectSet,
    /// The classes that mix it in.
    #[serde(skip_serializing_if = "ObjectSet::is_empty")]
    mixers: ObjectSet,
}

/// Objects keyed by serial number.
type ObjectSet = BTreeMap<u64, ObjectId>;

#[derive(Clone, Serialize, Deserialize)]
struct Method {
    exported: bool,
    /// `None` if this only exports or hides a method that is inherited.
    implementation: Option<Implementation>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Implementation {
    Proc(#[serde(with = "crate::image::shared_proc")] Rc<Proc>),
    /// A command prefix, as a list.
    Forward(Value),
    Standard(Standard),
}

/// A class or object that has [`Members`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Owner {
    id: ObjectId,
    side: Side,
}

/// A class has methods for its instances and, like any object, methods of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Side {
    Class,
    Object,
}

/// The commands that need all of their words, because `info level` shows those.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum ObjectCommand {
    Public(ObjectId),
    My(ObjectId),
    Next,
    NextTo,
    Define(Side),
    DefineSelf,
}

impl Side {
    fn to_owner(self, id: ObjectId) -> Owner {
        Owner { id, side: self }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Class => "class",
            Self::Object => "object",
        }
    }
}

impl Implementation {
    /// Returns the type name that `info object methodtype` reports.
    fn get_type_name(&self) -> Value {
        match self {
            Self::Proc(_) => "method".into(),
            Self::Forward(_) => "forward".into(),
            Self::Standard(standard) => standard.get_type_name(),
        }
    }
}

impl Objects {
    pub fn is_unused(&self) -> bool {
        self.all.is_empty() && self.numbered == 0
    }

    /// Returns whether every constructor in an image is one that a script could have defined. The
    /// method `new` as a constructor could recurse on the Rust stack.
    pub fn has_valid_constructors(&self) -> bool {
        let classes = self.all.values().filter_map(|object| object.as_class.as_ref());
        classes.filter_map(|class| class.constructor.as_ref()).all(|constructor| {
            use Implementation::{Proc, Standard as Native};
            matches!(constructor, Proc(_) | Native(Standard::ClassConstructor))
        })
    }

    fn get_class(&self, id: ObjectId) -> Option<&Class> {
        self.all.get(id)?.as_class.as_deref()
    }

    fn get_class_mut(&mut self, id: ObjectId) -> Option<&mut Class> {
        self.all.get_mut(id)?.as_class.as_deref_mut()
    }

    fn get_members(&self, owner: Owner) -> Option<&Members> {
        match owner.side {
            Side::Class => self.get_class(owner.id).map(|class| &class.members),
            Side::Object => self.all.get(owner.id)?.own.as_deref(),
        }
    }

    fn get_mixins(&self, owner: Owner) -> &[ObjectId] {
        self.get_members(owner).map_or(&[], |members| &members.mixins)
    }

    fn get_method(&self, owner: Owner, name: &Value) -> Option<&Method> {
        self.get_members(owner)?.methods.get(&name.text())
    }

    /// Returns the members of `owner`, which must exist, for modification. Invalidates dependent
    /// chains.
    fn edit_members(&mut self, owner: Owner) -> &mut Members {
        let object = &mut self.all[owner.id];
        let members = match owner.side {
            Side::Object => object.own.get_or_insert_default(),
            Side::Class => {
                let class = object.as_class.get_or_insert_default();
                let sets = [&class.instances, &class.subclasses, &class.mixers];
                self.epoch += u64::from(sets.iter().any(|set| !set.is_empty()));
                &mut class.members
            }
        };
        members.chains = ChainCache::default();
        members
    }
}

impl Interp {
    /// Resolves `name` to an object, starting from `namespace`.
    fn find_object_from(&mut self, namespace: NamespaceId, name: &Value) -> Result<ObjectId> {
        let command = self.find_command_from(namespace, &name.text());
        match command.map(|command| &self.commands[self.resolve_command_origin(command)].kind) {
            Some(&CommandKind::Object(ObjectCommand::Public(id))) if self.object_exists(id) => {
                Ok(id)
            }
            _ => Err(build_lookup_error(
                "OBJECT",
                name,
                format!("{name} does not refer to an object"),
            )),
        }
    }

    fn find_object(&mut self, name: &Value) -> Result<ObjectId> {
        self.find_object_from(self.namespace(), name)
    }

    fn find_class(&mut self, name: &Value) -> Result<ObjectId> {
        let id = self.find_object(name)?;
        let missing = || build_lookup_error("CLASS", name, format!("\"{name}\" is not a class"));
        self.objects.get_class(id).map(|_| id).ok_or_else(missing)
    }

    /// Returns whether object `id` and its namespace exist. A trace or the destructor can delete
    /// the namespace first.
    fn object_exists(&self, id: ObjectId) -> bool {
        self.objects
            .all
            .get(id)
            .is_some_and(|object| self.namespaces.contains_key(object.namespace))
    }

    /// Returns the full command name of object `id`, or an empty value if it has been destroyed.
    fn get_object_name(&mut self, id: ObjectId) -> Value {
        let Some(object) = self.objects.all.get_mut(id) else { return Value::EMPTY };
        let Some(command) = self.commands.get(object.command) else { return Value::EMPTY };
        match &object.name {
            Some((full, tail, home)) if *home == command.namespace && *tail == command.name => {
                full.clone()
            }
            _ => {
                let home = self.namespaces.get(command.namespace);
                let full =
                    home.map(|home| home.qualify_name(&command.name.text())).unwrap_or_default();
                object.name = Some((full.clone(), command.name.clone(), command.namespace));
                full
            }
        }
    }

    fn get_object_names(&mut self, ids: Vec<ObjectId>) -> Vec<Value> {
        wayfare_engine::meter::work(ids.len());
        ids.into_iter().map(|id| self.get_object_name(id)).collect()
    }
}

/// Returns the error for a failed lookup of `name`, with the code `TCL LOOKUP kind name`.
fn build_lookup_error(kind: &str, name: &Value, message: String) -> Exception {
    Exception::error(message).with_code(["TCL", "LOOKUP", kind, &name.text()])
}

/// Returns an error with the code `TCL OO` followed by `code`.
fn build_oo_error(code: &str, message: impl Into<Value>) -> Exception {
    Exception::error(message).with_code(["TCL", "OO", code])
}
