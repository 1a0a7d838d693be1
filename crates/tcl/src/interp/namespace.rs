//! The tree of namespaces.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::builtin::BuiltinNamespace;
use super::command::{CommandId, is_builtin_name};
use super::storage::Slot;
use super::{Interp, is_default, name};
use crate::exception::{Result, bail};
use crate::pattern::glob_matches;
use crate::value::{Table, Value, Writer};

slotmap::new_key_type! {
    pub(crate) struct NamespaceId;
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Namespace {
    /// Fully qualified.
    pub name: Value,
    pub parent: Option<NamespaceId>,
    /// The root of this tree.
    pub global: NamespaceId,
    /// The children created so far. [`Interp::list_child_namespaces`] adds the built-in ones.
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub children: Table<NamespaceId>,
    /// Those that have been made so far. [`Interp::list_command_names`] adds the built-in ones.
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub commands: Table<CommandId>,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub variables: Table<Slot>,
    /// The namespaces searched for commands after this one. Some may have been deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Vec<NamespaceId>,
    /// The command prefix that handles unknown commands.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "shelf")]
    pub builtin_table: Option<&'static BuiltinNamespace>,
    /// Built-in commands that were deleted or renamed, and, as `::NAME`, deleted built-in children.
    #[serde(skip_serializing_if = "Table::is_empty")]
    #[serde(rename = "withdrawn")]
    pub removed_builtins: Table<()>,
    /// Patterns for the commands that may be imported, once a script has changed them.
    #[serde(skip_serializing_if = "is_default")]
    pub exports: Option<Vec<Value>>,
    /// Commands to delete first when this namespace is deleted. Some may be deleted already.
    #[serde(skip_serializing_if = "is_default")]
    pub dependents: Vec<CommandId>,
    #[serde(skip_serializing_if = "is_default")]
    pub life: Lifecycle,
    /// How many scopes have been opened in it and not closed, on all stacks together.
    #[serde(skip)]
    pub open_scopes: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Lifecycle {
    #[default]
    Alive,
    /// Deleted while in use. It has no name, but keeps its contents for the active calls.
    #[serde(rename = "Doomed")]
    PendingDeletion,
    /// Its contents are being deleted.
    #[serde(rename = "Dismantling")]
    Deleting,
}

impl Namespace {
    pub(super) fn new_global(id: NamespaceId) -> Self {
        Self {
            name: "::".into(),
            global: id,
            builtin_table: BuiltinNamespace::from_name(""),
            ..Self::default()
        }
    }

    /// Returns the fully qualified name of `tail` in this namespace.
    pub fn qualify_name(&self, tail: &str) -> Value {
        let (name, mut full) = (self.name.text(), Writer::default());
        full.push_str(if &*name == "::" { "" } else { &name });
        full.push_str("::");
        full.push_str(tail);
        full.finish()
    }

    pub fn get_export_patterns(&self) -> Cow<'_, [Value]> {
        match (&self.exports, self.builtin_table.map(|_| self.name.text()).as_deref()) {
            (Some(patterns), _) => patterns.into(),
            (_, Some("::tcl")) => vec!["prefix".into()].into(),
            (_, Some("::oo")) => vec!["[a-z]*".into()].into(),
            (_, Some("::tcl::mathop" | "::tcl::unsupported")) => vec!["*".into()].into(),
            (_, Some("::tcl::mathfunc")) => self
                .builtin_table
                .iter()
                .flat_map(|builtin_table| &builtin_table.commands)
                .map(|row| row.get_tail().into())
                .collect(),
            _ => Cow::default(),
        }
    }

    pub fn is_exported(&self, tail: &str) -> bool {
        self.get_export_patterns().iter().any(|pattern| glob_matches(&pattern.text(), tail, false))
    }
}

impl Interp {
    pub(crate) fn find_child_namespace(
        &mut self,
        parent: NamespaceId,
        tail: &str,
    ) -> Option<NamespaceId> {
        let namespace = self.namespaces.get(parent)?;
        if let Some(&child) = namespace.children.get(tail) {
            return Some(child);
        }
        let builtin_table = namespace
            .builtin_table?
            .find_child(tail)
            .filter(|_| !namespace.removed_builtins.contains_key(&format!("::{tail}")))?;
        let child = self.add_namespace(parent, tail, Some(builtin_table));
        if self.namespaces[child].name == "::oo" {
            self.init_oo_foundation(child);
        }
        Some(child)
    }

    /// Returns the names of the children of `parent`, including built-in ones not yet instantiated.
    pub(crate) fn list_child_namespaces(&self, parent: NamespaceId) -> Vec<Value> {
        let namespace = &self.namespaces[parent];
        let builtin_names = namespace
            .builtin_table
            .iter()
            .flat_map(|builtin_table| &builtin_table.children)
            .map(|child| name::split_tail(child).1);
        let builtin_names = builtin_names
            .filter(|tail| !namespace.removed_builtins.contains_key(&format!("::{tail}")));
        let names = builtin_names.map(Value::from).chain(namespace.children.keys().cloned());
        name::sort_names_like_tclsh(names)
    }

    pub(crate) fn add_namespace(
        &mut self,
        parent: NamespaceId,
        tail: &str,
        builtin_table: Option<&'static BuiltinNamespace>,
    ) -> NamespaceId {
        let outer = &self.namespaces[parent];
        let (name, global) = (outer.qualify_name(tail), outer.global);
        let child = self.namespaces.insert(Namespace {
            name,
            parent: Some(parent),
            global,
            builtin_table,
            ..Namespace::default()
        });
        self.namespaces[parent].children.insert(tail.into(), child);
        child
    }

    /// Follows `path` from `from`, or from the global namespace if it starts with `::`.
    #[inline]
    pub(crate) fn find_namespace(&mut self, from: NamespaceId, path: &str) -> Option<NamespaceId> {
        match path.as_bytes() {
            [] => Some(from),
            [b':', b':', ..] => {
                let cached = self.as_view().find_namespace(from, path);
                cached
                    .or_else(|| self.follow_namespace_path(self.namespaces.get(from)?.global, path))
            }
            _ => self.follow_namespace_path(from, path),
        }
    }

    fn follow_namespace_path(&mut self, from: NamespaceId, path: &str) -> Option<NamespaceId> {
        name::split_components(path)
            .try_fold(from, |parent, tail| self.find_child_namespace(parent, tail))
    }

    /// Resolves `path` from the current namespace. Returns `None` if it is missing or being
    /// deleted.
    pub(crate) fn resolve_live_namespace(&mut self, path: &str) -> Option<NamespaceId> {
        let current = self.namespace();
        let found = self
            .find_namespace(current, path)
            .filter(|_| !path.is_empty() || current == self.global());
        found.filter(|&found| self.is_namespace_alive(found))
    }

    /// Like [`Interp::resolve_live_namespace`], but returns an error if `path` is not found.
    pub(crate) fn require_namespace(&mut self, path: &Value) -> Result<NamespaceId> {
        if let Some(found) = self.resolve_live_namespace(&path.text()) {
            return Ok(found);
        }
        let location = match path.text().starts_with("::") {
            true => String::new(),
            false => format!(" in \"{}\"", self.namespaces[self.namespace()].name),
        };
        bail!(["TCL", "LOOKUP", "NAMESPACE", path], "namespace \"{path}\" not found{location}")
    }

    pub(crate) fn is_namespace_alive(&self, namespace: NamespaceId) -> bool {
        self.namespaces.get(namespace).is_some_and(|namespace| namespace.life == Lifecycle::Alive)
    }

    pub(crate) fn set_namespace_path(&mut self, namespace: NamespaceId, path: Vec<NamespaceId>) {
        let old = std::mem::replace(&mut self.namespaces[namespace].path, path.clone());
        self.epochs.invalidate_commands();
        // Many constructors set a path, so compiled code is kept unless a path entry shadows a
        // built-in.
        for path_entry in old.into_iter().chain(path) {
            if self.record_shadowed_builtins(path_entry) {
                self.invalidate_compiled_code();
            }
        }
    }

    /// Returns whether names of built-ins may resolve differently on a path that contains
    /// `path_entry`.
    fn record_shadowed_builtins(&mut self, path_entry: NamespaceId) -> bool {
        let Some(path_entry) = self.namespaces.get(path_entry) else { return false };
        let shadowed = &mut self.interps.entry(path_entry.global).or_default().shadowed;
        if path_entry.name == "::" {
            return !shadowed.is_empty();
        }
        let builtin_names = path_entry
            .builtin_table
            .iter()
            .flat_map(|builtin_table| &builtin_table.commands)
            .map(|row| row.get_tail());
        shadowed.extend(
            builtin_names.filter(|tail| is_builtin_name(tail)).map(|tail| (tail.into(), ())),
        );
        meter::work(shadowed.len());
        let has_command = |name: &str| {
            path_entry.commands.contains_key(name)
                || path_entry.builtin_table.is_some_and(|it| it.find_command(name).is_some())
        };
        // Functions are looked up in `tcl::mathfunc` under each path entry.
        path_entry.children.contains_key("tcl")
            || shadowed.keys().any(|name| has_command(&name.text()))
    }

    /// Registers `command` for deletion with `namespace`, even if it is renamed later.
    pub(crate) fn bind_command(&mut self, namespace: NamespaceId, command: CommandId) {
        let Some(Namespace { dependents, .. }) = self.namespaces.get_mut(namespace) else { return };
        if dependents.len() == dependents.capacity() {
            dependents.retain(|&dependent| self.commands.contains_key(dependent));
            dependents.reserve(dependents.len());
        }
        dependents.push(command);
    }

    /// Like [`Interp::find_namespace`], but creates the missing namespaces on `path`.
    pub(crate) fn ensure_namespace(&mut self, from: NamespaceId, path: &str) -> NamespaceId {
        let start = if path.starts_with("::") { self.namespaces[from].global } else { from };
        name::split_components(path).fold(start, |parent, tail| {
            self.find_child_namespace(parent, tail)
                .unwrap_or_else(|| self.add_namespace(parent, tail, None))
        })
    }
}
