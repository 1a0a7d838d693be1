//! Links between variables, as `upvar`, `global` and `variable` make them.

use super::Interp;
use super::name::{self, VarName};
use super::namespace::NamespaceId;
use super::scope::Scope;
use super::storage::{Slot, Var};
use super::variable::locate_element;
use crate::exception::{Result, bail};
use crate::value::{Key, Value};

impl Interp {
    /// Returns the variable `name` in `scope`, creating it if necessary.
    pub(crate) fn ensure_var_in_scope(&mut self, scope: usize, name: VarName<'_>) -> Result<Var> {
        let current = std::mem::replace(&mut self.fiber.scope, scope);
        // A link to an element bypasses the traces of its array.
        let fetched = if name.index.is_some() { self.require_fetched_var(name) } else { Ok(()) };
        let located = self.locate_var(name, true);
        self.fiber.scope = current;
        fetched?;
        located
            .map(|located| located.var)
            .map_err(|var_error| var_error.to_exception("access", name))
    }

    /// Returns the variable `name` in `namespace`, creating it if necessary. `verb` appears in the
    /// error message.
    pub(crate) fn ensure_var_in_namespace(
        &mut self,
        namespace: NamespaceId,
        name: VarName<'_>,
        verb: &str,
    ) -> Result<Var> {
        let var = self.resolve_namespace_slot(namespace, name.name, true).map(Slot::ensure_shared);
        let located = var.and_then(|var| locate_element(var, name.index, true));
        located.map(|located| located.var).map_err(|var_error| var_error.to_exception(verb, name))
    }

    /// Links the local `name` to the declared variable of that name in `home`, if both have been
    /// linked this way before. Returns `None` if the slow path is needed.
    #[inline]
    pub(crate) fn relink_declared_local(&mut self, home: NamespaceId, name: &Value) -> Option<()> {
        let var = self.as_view().find_linkable_var(home, Key::from_value(name)?, true)?.clone();
        self.find_local_slot(name)?.set_link(var)
    }

    /// Returns whether a link called `name` would outlive the current call.
    pub(crate) fn is_persistent_link(&self, name: &str) -> bool {
        self.scope().proc.is_none() || name::is_qualified(name)
    }

    /// Links `name` in the current scope to `target`.
    pub(crate) fn link_var(&mut self, name: &str, target: Var) -> Result<()> {
        if VarName::from(name).index.is_some() {
            bail!(
                ["TCL", "UPVAR", "LOCAL_ELEMENT"],
                "bad variable name \"{name}\": can't create a scalar variable that looks like an array element"
            );
        }
        let slot = if self.is_persistent_link(name) {
            self.epochs.variables += 1;
            self.resolve_namespace_slot(self.namespace(), name, true)
        } else {
            self.resolve_var_slot(name, true)
        };
        let slot = slot.map_err(|var_error| var_error.to_exception("create", name.into()))?;
        match &*slot {
            Slot::Own(var) if var.get_address() == target.get_address() => {
                bail!(["TCL", "UPVAR", "SELF"], "can't upvar from variable to itself")
            }
            Slot::Own(var) if !var.get().traces.is_empty() => {
                bail!(
                    ["TCL", "UPVAR", "TRACED"],
                    "variable \"{name}\" has traces: can't use for upvar"
                )
            }
            Slot::Own(_) | Slot::Value(_) if slot.is_set() => {
                bail!(["TCL", "UPVAR", "EXISTS"], "variable \"{name}\" already exists")
            }
            _ => {}
        }
        if let Slot::Own(replaced) = std::mem::replace(slot, Slot::Link(target.clone()))
            && replaced.is_shared()
        {
            self.redirect_links(&replaced, &target);
        }
        Ok(())
    }

    /// Points every link to `replaced`, whose name has become a link itself, at `target`.
    #[cold]
    fn redirect_links(&mut self, replaced: &Var, target: &Var) {
        self.epochs.variables += 1;
        let fibers = std::iter::once(&mut self.fiber).chain(self.coroutines.iter_fibers_mut());
        let locals = fibers.flat_map(|fiber| &mut fiber.scopes).flat_map(|scope| {
            let Scope { slots, overflow, .. } = &mut **scope;
            let overflow = overflow.iter_mut().flat_map(|table| table.iter_mut());
            slots.iter_mut().chain(overflow.map(|(_, slot)| slot))
        });
        let variables = self.namespaces.values_mut().flat_map(|it| it.variables.iter_mut());
        let mut slot_count = 0;
        for slot in locals.chain(variables.map(|(_, slot)| slot)) {
            slot_count += 1;
            if matches!(slot, Slot::Link(var) if var.get_address() == replaced.get_address()) {
                *slot = Slot::Link(target.clone());
                if !replaced.is_shared() {
                    break;
                }
            }
        }
        wayfare_engine::meter::work(slot_count);
    }
}
