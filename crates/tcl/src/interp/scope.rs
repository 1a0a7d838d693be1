//! Scopes: the levels that `uplevel`, `upvar` and `info level` count.

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::namespace::NamespaceId;
use super::procedure::Proc;
use super::storage::Slot;
use super::{Interp, generate_unique_stamp, is_default};
use crate::exception::{Exception, Result};
use crate::value::moves::{overwrite_placeholder, push, truncate};
use crate::value::{Form, Key, Repr, Table, Value};
use crate::vm::Frame;

/// One call of a procedure, one `namespace eval`, or the global level.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Scope {
    pub kind: ScopeKind,
    pub namespace: NamespaceId,
    /// The scope that was current when this one was opened.
    pub caller: usize,
    pub level: usize,
    /// The command that opened it.
    pub words: Vec<Value>,
    /// Only a scope with a procedure has local variables.
    #[serde(with = "crate::image::optional_shared_proc")]
    pub proc: Option<Rc<Proc>>,
    /// The slots of a prefix of the procedure's [`Layout`]. Images store them by name.
    #[serde(skip)]
    pub slots: Vec<Slot>,
    /// Locals that have no slot.
    #[serde(rename = "locals")]
    pub overflow: Option<Box<Table<Slot>>>,
    /// The command that `tailcall` scheduled to replace this call.
    #[serde(skip_serializing_if = "is_default")]
    pub tailcall: Option<Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum ScopeKind {
    #[default]
    Namespace,
    Proc,
    Lambda,
    Method(crate::objects::call::Call),
    /// The script of `oo::define` or `oo::objdefine` for this object.
    Definition(crate::objects::ObjectId),
}

/// The slot numbers of a procedure's local variables, parameters first.
///
/// It grows whenever more code is compiled for the procedure: its body, the script of a `catch`
/// in it, or a script that a callee runs there with `uplevel`. While it is small, it also takes the
/// names of locals that are made in other ways, since the next call is likely to make them again.
pub(crate) struct Layout {
    pub stamp: u64,
    names: RefCell<Vec<Value>>,
    slots: RefCell<Table<usize>>,
}

impl Layout {
    const MAX_SPECULATIVE_SLOTS: usize = 48;

    pub fn new(parameters: impl Iterator<Item = Value>) -> Self {
        let names: Vec<_> = parameters.collect();
        // If two parameters have the same name, the first takes precedence.
        let slots =
            names.iter().cloned().enumerate().rev().map(|(slot, name)| (name, slot)).collect();
        Self { stamp: generate_unique_stamp(), names: names.into(), slots: RefCell::new(slots) }
    }

    #[inline]
    pub fn find_slot_by_key(&self, name: Key<'_>) -> Option<usize> {
        self.slots.borrow().lookup(name).copied()
    }

    #[inline]
    pub fn find_slot(&self, name: &Value) -> Option<usize> {
        self.slots.borrow().find(name).copied()
    }

    pub fn len(&self) -> usize {
        self.names.borrow().len()
    }

    pub fn get_or_add_slot(&self, name: &str) -> usize {
        *self.slots.borrow_mut().get_or_insert_with(name, || {
            let slot = self.len();
            self.names.borrow_mut().push(name.into());
            (name.into(), slot)
        })
    }
}

impl Scope {
    /// Returns the slot of the local `name`, creating it if it is missing and `create` is set.
    #[inline]
    pub fn get_local_mut(&mut self, name: &str, create: bool) -> Option<&mut Slot> {
        let layout = &self.proc.as_ref()?.layout;
        let add_speculatively = || {
            (create && layout.len() < Layout::MAX_SPECULATIVE_SLOTS)
                .then(|| layout.get_or_add_slot(name))
        };
        match layout.find_slot_by_key(Key::from_text(name)).or_else(add_speculatively) {
            Some(slot) => {
                self.ensure_slot_count(slot + 1);
                self.slots.get_mut(slot)
            }
            None if create => Some(
                self.overflow
                    .get_or_insert_default()
                    .get_or_insert_with(name, || (name.into(), Slot::Unset)),
            ),
            None => self.overflow.as_mut()?.get_mut(name),
        }
    }

    /// Ensures that the first `count` slots exist.
    #[inline(always)]
    pub fn ensure_slot_count(&mut self, count: usize) {
        if self.slots.len() < count {
            self.add_slots(count);
        }
    }

    #[inline(never)]
    fn add_slots(&mut self, count: usize) {
        let first = self.slots.len();
        self.slots.extend((first..count).map(|_| Slot::Unset));
        if self.overflow.is_some() {
            self.take_from_overflow(first);
        }
    }

    #[cold]
    fn take_from_overflow(&mut self, first: usize) {
        let (Some(proc), Some(overflow)) = (&self.proc, &mut self.overflow) else { return };
        for (name, slot) in proc.layout.names.borrow().iter().zip(&mut self.slots).skip(first) {
            *slot = overflow.remove(&name.text()).unwrap_or_default();
        }
    }

    /// Drops locals in reverse order, stopping at the first that may be referenced elsewhere.
    #[inline(always)]
    fn drop_private_locals(&mut self) {
        while let Some(slot) = self.slots.pop() {
            match slot {
                Slot::Value(value) => value.discard(),
                Slot::Unset => {}
                Slot::Link(var) => drop(var),
                Slot::Own(var) => return self.slots.push(Slot::Own(var)),
            }
        }
    }

    /// Returns every local with its name. The order depends on what has been compiled, so sort the
    /// result before exposing it to a script.
    pub fn list_locals(&self) -> Vec<(Value, &Slot)> {
        let names =
            self.proc.as_ref().map(|proc| proc.layout.names.borrow().clone()).unwrap_or_default();
        let others = self
            .overflow
            .iter()
            .flat_map(|table| table.iter())
            .map(|(name, slot)| (name.clone(), slot));
        names
            .into_iter()
            .zip(&self.slots)
            .chain(others)
            .filter(|(_, slot)| !matches!(slot, Slot::Unset))
            .collect()
    }

    /// Moves every local out of its slot, to be stored by name.
    pub fn spill_locals(&mut self) {
        let Some(proc) = &self.proc else { return };
        let names = proc.layout.names.borrow();
        for (name, slot) in names.iter().zip(self.slots.drain(..)).rev() {
            if !matches!(slot, Slot::Unset) {
                self.overflow.get_or_insert_default().insert(name.clone(), slot);
            }
        }
    }
}

impl Interp {
    /// Opens a scope one level down, and makes it current. Its words are an empty vector to reuse.
    #[inline(always)]
    pub(crate) fn open_scope(
        &mut self,
        namespace: NamespaceId,
        kind: impl FnOnce() -> ScopeKind,
    ) -> &mut Scope {
        let (caller, level) = (self.fiber.scope, self.scope().level + 1);
        self.namespaces[namespace].open_scopes += 1;
        self.fiber.scope = self.fiber.scopes.len();
        let spare = self.machine.spare_scopes.pop().unwrap_or_else(new_scope);
        let scope = &mut **push(&mut self.fiber.scopes, spare);
        (scope.caller, scope.level, scope.namespace) = (caller, level, namespace);
        overwrite_placeholder(&mut scope.kind, kind());
        scope
    }

    /// Closes the newest scope and returns to its caller. The scope is cleared and pooled, so the
    /// next call does not allocate.
    #[inline(never)]
    pub(crate) fn close_scope(&mut self) {
        const MAX_SPARE_SCOPES: usize = 64;
        let Some(mut scope) = self.fiber.scopes.pop() else { return };
        self.fiber.scope = scope.caller;
        self.namespaces[scope.namespace].open_scopes -= 1;
        scope.drop_private_locals();
        if !scope.slots.is_empty() || scope.overflow.is_some() || scope.tailcall.is_some() {
            self.clear_scope(&mut scope);
        }
        if !self.deleted_namespaces.is_empty() && self.deleted_namespaces.contains(&scope.namespace)
        {
            self.reap_namespaces();
        }
        truncate(&mut scope.words, 0);
        scope.proc = None;
        if matches!(scope.kind, ScopeKind::Method(_)) {
            scope.kind = ScopeKind::Namespace;
        }
        if self.machine.spare_scopes.len() < MAX_SPARE_SCOPES {
            push(&mut self.machine.spare_scopes, scope);
        }
    }

    #[inline(never)]
    fn clear_scope(&mut self, scope: &mut Scope) {
        self.run_local_unset_traces(scope);
        scope.slots.clear();
        (scope.overflow, scope.tailcall) = (None, None);
    }

    /// Runs the next action in `namespace`, one level down. `words` are for `info level`.
    pub(crate) fn enter_namespace(&mut self, namespace: NamespaceId, words: Vec<Value>) {
        let scope = self.open_scope(namespace, ScopeKind::default);
        let spare = std::mem::replace(&mut scope.words, words);
        self.machine.recycle_words(spare);
        self.fiber.frames.push(Frame::CloseScope);
    }

    /// Runs the next action at level 0 of the interpreter whose global namespace is `global`.
    pub(crate) fn enter_global(&mut self, global: NamespaceId) {
        self.enter_namespace(global, Vec::new());
        self.scope_mut().level = 0;
    }

    /// Runs the next action in a scope that exists already, as `uplevel` does.
    pub(crate) fn enter_scope(&mut self, scope: usize) {
        let previous = std::mem::replace(&mut self.fiber.scope, scope);
        push(&mut self.fiber.frames, Frame::RestoreScope(previous));
    }

    /// Returns the scope at `level` in the current call chain.
    pub(crate) fn find_scope_at_level(&self, level: usize) -> Option<usize> {
        let mut scope = self.fiber.scope;
        while self.fiber.scopes[scope].level > level {
            scope = self.fiber.scopes[scope].caller;
        }
        (self.fiber.scopes[scope].level == level).then_some(scope)
    }

    /// Returns the scope for a level such as `1` or `#0`, or `None` if `word` is not a level.
    #[inline]
    pub(crate) fn parse_level(&self, word: &Value) -> Result<Option<usize>> {
        match word.0 {
            Repr::Int(1) => self.get_calling_scope().map(Some),
            _ => self.parse_any_level(word),
        }
    }

    fn parse_any_level(&self, word: &Value) -> Result<Option<usize>> {
        // A script in list form can be ruled out as a level without generating its string.
        if let Some([first, _, ..]) =
            word.get_cached_elements().filter(|_| word.form() == Form::List)
            && !first.text().starts_with(|start: char| start.is_ascii_digit())
        {
            return Ok(None);
        }
        let level = match word.to_number().and_then(|_| word.as_i32().ok()) {
            Some(up @ 0..) => self.scope().level.checked_sub(up.unsigned_abs() as usize),
            _ => match word.text().as_bytes() {
                [b'#', ..] => Value::from(&word.text()[1..])
                    .as_i32()
                    .ok()
                    .and_then(|level| level.try_into().ok()),
                [b'0'..=b'9', ..] => None,
                _ => return Ok(None),
            },
        };
        level
            .and_then(|level| self.find_scope_at_level(level))
            .map(Some)
            .ok_or_else(|| build_bad_level_error(word))
    }

    /// Returns the scope one level up.
    #[inline]
    pub(crate) fn get_calling_scope(&self) -> Result<usize> {
        if self.scope().level == 0 {
            Err(build_bad_level_error(&1.into()))
        } else {
            Ok(self.scope().caller)
        }
    }
}

#[cold]
fn new_scope() -> Box<Scope> {
    Box::default()
}

pub(crate) fn build_bad_level_error(word: &Value) -> Exception {
    Exception::error(format!("bad level \"{word}\"")).with_code([
        "TCL",
        "LOOKUP",
        "LEVEL",
        &word.text(),
    ])
}
