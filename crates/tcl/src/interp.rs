//! An interpreter's state: namespaces, commands, variables and the calls in progress.
//!
//! Everything here except caches is serialized into images by field name. A new field needs a
//! default, so that older images still load, and a serialized name never changes.

pub(crate) mod builtin;
pub(crate) mod child_interp;
pub(crate) mod command;
pub(crate) mod command_trace;
pub(crate) mod deletion;
pub(crate) mod ensemble;
pub(crate) mod epochs;
pub(crate) mod execution_trace;
pub(crate) mod limit;
pub(crate) mod link;
mod local;
pub(crate) mod name;
pub(crate) mod namespace;
pub(crate) mod procedure;
pub(crate) mod scope;
pub(crate) mod storage;
pub(crate) mod variable;
pub(crate) mod variable_trace;
pub(crate) mod view;
pub(crate) mod watch;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use slotmap::SlotMap;

use crate::commands::clock::Zones;
use crate::commands::encoding::EncodingSettings;
use crate::commands::regexp::PatternCache;
use crate::coroutine::Coroutines;
use crate::exception::CaughtErrorLocations;
use crate::objects::Objects;
use crate::objects::foundation::Foundation;
use crate::value::{Table, Value};
use crate::vm::{Fiber, Machine};
use command::{Command, CommandId};
use epochs::Epochs;
use namespace::{Namespace, NamespaceId};
use scope::Scope;

/// A Tcl interpreter, with its child interpreters.
#[derive(Serialize, Deserialize)]
pub struct Interp {
    pub(crate) namespaces: SlotMap<NamespaceId, Namespace>,
    pub(crate) commands: SlotMap<CommandId, Command>,
    /// Keyed by their global namespaces.
    #[serde(rename = "realms")]
    pub(crate) interps: BTreeMap<NamespaceId, ChildInterp>,
    /// The global namespace of the outermost interpreter.
    pub(crate) root: NamespaceId,
    /// The stack that is running.
    pub(crate) fiber: Fiber,
    pub(crate) machine: Machine,
    #[serde(default, skip_serializing_if = "Coroutines::is_empty")]
    pub(crate) coroutines: Coroutines,
    #[serde(default, skip_serializing_if = "Objects::is_unused")]
    pub(crate) objects: Objects,
    /// Namespaces that have been deleted, and are retained for the calls still running in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "dying")]
    pub(crate) deleted_namespaces: Vec<NamespaceId>,
    /// The `restrict` commands whose scripts are running, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "fences")]
    pub(crate) restrictions: Vec<crate::commands::restrict::ActiveRestriction>,
    /// Whether the [`watch::Watch`] of any interpreter is active.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) watching: bool,
    /// The value of `tcl_precision`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) precision: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) encodings: EncodingSettings,
    #[serde(default, skip_serializing_if = "Zones::is_empty")]
    pub(crate) zones: Zones,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "outside")]
    pub(crate) io_state: Option<Box<crate::io::IoState>>,
    #[serde(skip)]
    pub(crate) epochs: Epochs,
    #[serde(skip)]
    pub(crate) patterns: PatternCache,
}

/// The state of one interpreter in the sense of the `interp` command, including the root.
///
/// All run on one VM. The current interpreter is the owner of the current namespace.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChildInterp {
    /// The maximum stack depth, including `entry_depth`.
    pub recursion_limit: u32,
    /// The stack depth when its outermost evaluation began.
    #[serde(skip_serializing_if = "is_default")]
    pub entry_depth: u32,
    /// The state of `rand`, once it has been seeded.
    #[serde(skip_serializing_if = "is_default")]
    pub random: Option<u32>,
    /// The number of streams that `zlib stream` has created.
    #[serde(skip_serializing_if = "is_default")]
    pub zlib_streams: u64,
    /// Names of built-ins that a command in some namespace shadows.
    pub shadowed: Table<()>,
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<NamespaceId>,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub children: Table<NamespaceId>,
    /// Its name and its command in the parent interpreter.
    #[serde(skip_serializing_if = "is_default")]
    pub handle: Option<(Value, CommandId)>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_safe: bool,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub hidden: Table<CommandId>,
    /// Keyed by their original names.
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub aliases: Table<CommandId>,
    /// The command prefix that handles background errors, if it is not the standard one.
    #[serde(skip_serializing_if = "is_default")]
    pub bgerror: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub debugs_frames: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub watch: watch::Watch,
    /// The `-errorstack` of the last error that was caught.
    #[serde(skip_serializing_if = "Value::is_empty")]
    pub error_stack: Value,
    /// The `-errorline` of that error.
    #[serde(skip_serializing_if = "is_default")]
    pub error_line: u32,
    #[serde(skip_serializing_if = "CaughtErrorLocations::is_empty")]
    pub error_locations: CaughtErrorLocations,
    /// TclOO's core classes, created on first use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foundation: Option<Foundation>,
    /// The namespaces of those classes are numbered after this value.
    #[serde(skip_serializing_if = "is_default")]
    pub objects_numbered_after: u64,
}

impl Default for ChildInterp {
    fn default() -> Self {
        Self {
            recursion_limit: 1000,
            random: None,
            zlib_streams: 0,
            error_stack: Value::EMPTY,
            error_line: 0,
            error_locations: CaughtErrorLocations::default(),
            foundation: None,
            objects_numbered_after: 0,
            entry_depth: 0,
            shadowed: Table::new(),
            parent: None,
            children: Table::new(),
            handle: None,
            is_safe: false,
            hidden: Table::new(),
            aliases: Table::new(),
            bgerror: None,
            debugs_frames: false,
            watch: watch::Watch::default(),
        }
    }
}

pub(crate) fn generate_unique_stamp() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Keeps fields that have their default value out of images.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Default for Interp {
    fn default() -> Self {
        Self::new()
    }
}

impl Interp {
    /// Creates an idle interpreter with all built-in commands.
    pub fn new() -> Self {
        let mut interp = Self {
            namespaces: SlotMap::default(),
            commands: SlotMap::default(),
            interps: BTreeMap::new(),
            root: NamespaceId::default(),
            fiber: Fiber::default(),
            machine: Machine::default(),
            coroutines: Coroutines::default(),
            objects: Objects::default(),
            deleted_namespaces: Vec::new(),
            restrictions: Vec::new(),
            watching: false,
            precision: 0,
            encodings: EncodingSettings::default(),
            zones: Zones::default(),
            io_state: None,
            epochs: Epochs::default(),
            patterns: PatternCache::default(),
        };
        interp.root = interp.create_interp();
        interp.fiber = Fiber::new(interp.root);
        interp
    }

    /// Creates an interpreter and returns its global namespace.
    pub(crate) fn create_interp(&mut self) -> NamespaceId {
        let global = self.namespaces.insert_with_key(Namespace::new_global);
        let is_child = !self.interps.is_empty();
        let objects_numbered_after = if is_child { self.objects.reserve_numbers() } else { 0 };
        self.interps
            .insert(global, ChildInterp { objects_numbered_after, ..ChildInterp::default() });
        for (name, value) in [("tcl_version", "8.6"), ("tcl_patchLevel", "8.6.13")] {
            self.namespaces[global].variables.insert(name.into(), Value::from(value).into());
        }
        global
    }

    /// Returns the scope whose variables are visible.
    #[inline]
    pub(crate) fn scope(&self) -> &Scope {
        &self.fiber.scopes[self.fiber.scope]
    }

    #[inline]
    pub(crate) fn scope_mut(&mut self) -> &mut Scope {
        &mut self.fiber.scopes[self.fiber.scope]
    }

    #[inline]
    pub(crate) fn namespace(&self) -> NamespaceId {
        self.scope().namespace
    }

    /// Returns the global namespace of the current interpreter.
    pub(crate) fn global(&self) -> NamespaceId {
        self.namespaces[self.namespace()].global
    }

    pub(crate) fn current_interp(&self) -> &ChildInterp {
        &self.interps[&self.global()]
    }

    pub(crate) fn current_interp_mut(&mut self) -> &mut ChildInterp {
        self.interps.entry(self.global()).or_default()
    }

    /// Returns every fiber, running or not.
    pub(crate) fn fibers_mut(&mut self) -> impl Iterator<Item = &mut Fiber> {
        std::iter::once(&mut self.fiber).chain(self.coroutines.fibers_mut())
    }

    /// Invalidates all compiled code. Running compiled frames deoptimise at their next step.
    pub(crate) fn invalidate_compiled_code(&mut self) {
        self.epochs.inlining = generate_unique_stamp();
    }
}
