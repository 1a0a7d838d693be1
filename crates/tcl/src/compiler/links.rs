//! `global`, `variable`, `upvar`, `namespace upvar` and `set $name`, which find variables by name.
//!
//! Many procedures start with them, so bailing out would leave the whole body to the walker.
//! Instead each compiles to a fast-path instruction, followed by an ordinary call that the fast
//! path skips on success.

use super::builder::{Builder, Entry, Jumps};
use super::calls::Call;
use super::code::{Bank, Instruction, Level, LinkSite, List, Operand};
use super::iteration::is_scalar;
use super::registers::{Caller, Registers};
use crate::interp::name;
use crate::interp::namespace::Lifecycle;
use crate::interp::storage::{Slot, Var, VarStatus};
use crate::value::{Key, Value};

/// What remains to be emitted and patched after the fallback call.
pub(super) struct FastPath {
    jumps: Jumps,
    site: Option<u32>,
}

impl Builder<'_> {
    /// Emits the fast path for a call of the built-in `command`, if there is one.
    pub fn begin_fast_path(&mut self, command: &str, call: Call) -> Option<FastPath> {
        (self.is_in_proc() && call.needs_result == (command == "set")).then_some(())?;
        let words = self.stack[call.first..].to_vec();
        let (instruction, site) = match (command, &words[..]) {
            ("set", [name]) => {
                let (to, name) = (self.get_temporary(call.depth), name.operand);
                (Instruction::Fetch { to, name, target: 0 }, None)
            }
            ("variable", [name]) if self.get_constant_value(name).is_none() => {
                // The instruction finds its local among those that earlier calls have created.
                self.code.locals =
                    self.code.locals.max(self.interp.scope().proc.as_ref()?.layout.len());
                (Instruction::Declare { name: name.operand, target: 0 }, None)
            }
            ("global", _) | ("variable", [_]) => {
                let site = self.add_link_site(call, command == "variable")?;
                (Instruction::Link { site, target: 0 }, Some(site))
            }
            ("upvar", _) => {
                let (level, pairs) = words.as_rchunks();
                let level = match level.first().map(|level| self.get_constant_value(level)) {
                    None => Level::Caller,
                    Some(level) => match &*level?.text() {
                        "1" => Level::Caller,
                        "0" => Level::Own,
                        "#0" => Level::Global,
                        _ => return None,
                    },
                };
                (
                    Instruction::LinkUp {
                        level,
                        pairs: self.add_link_pairs(None, pairs)?,
                        target: 0,
                    },
                    None,
                )
            }
            ("tcl::namespace::upvar", [namespace, pairs @ ..]) => {
                let (pairs, []) = pairs.as_chunks() else { return None };
                let words = self.add_link_pairs(Some(namespace.operand), pairs)?;
                (Instruction::LinkFrom { words, target: 0 }, None)
            }
            _ => return None,
        };
        Some(FastPath { jumps: self.emit_jump(instruction), site })
    }

    pub fn end_fast_path(&mut self, fast_path: FastPath) {
        if let Some(site) = fast_path.site {
            self.emit(Instruction::RememberLinks { site });
        }
        self.patch_jumps_to_next(fast_path.jumps);
    }

    fn add_link_site(&mut self, call: Call, declares: bool) -> Option<u32> {
        let names = self.collect_constants(call.first)?;
        let link = |name: &Value| {
            is_scalar(name).then_some(())?;
            Some((self.resolve_local(name::split_tail(&name.text()).1)?, Default::default()))
        };
        let links: Vec<_> = names.iter().map(link).collect::<Option<_>>()?;
        self.code.links.push(LinkSite { declares, links });
        Some(self.code.links.len() as u32 - 1)
    }

    /// Adds an operand list of `first`, then each name with the local to link to it.
    fn add_link_pairs(&mut self, first: Option<Operand>, pairs: &[[Entry; 2]]) -> Option<List> {
        let mut operands = Vec::from_iter(first);
        for [other, local] in pairs {
            let local = self.get_constant_value(local).filter(|it| is_scalar(it))?.clone();
            let local = self.resolve_local(&local.text())?;
            // The fast path may fail partway, so no link may change what a word reads.
            let mut words = first.into_iter().chain(pairs.iter().map(|[other, _]| other.operand));
            words.all(|word| word != local).then_some(())?;
            operands.extend([other.operand, local]);
        }
        Some(self.add_operand_list(operands))
    }

    fn resolve_local(&mut self, name: &str) -> Option<Operand> {
        Some(self.resolve_variable(name)).filter(|variable| variable.is(Bank::Local))
    }
}

impl Registers<'_> {
    /// Links locals to the variables cached at `site`.
    #[inline(never)]
    pub fn link_cached(&mut self, site: u32) -> Option<()> {
        let LinkSite { declares, links } = &self.code.links[site as usize];
        for (local, found) in links {
            let is_ready = |var: &Var| match var.get().status {
                VarStatus::Declared => true,
                VarStatus::InDeletedNamespace => false,
                _ => !declares,
            };
            self.locals[local.index()].set_link(found.get(self.lookup).filter(is_ready)?)?;
        }
        Some(())
    }

    #[inline(never)]
    pub fn cache_links(&mut self, site: u32) -> Option<()> {
        for (local, found) in &self.code.links[site as usize].links {
            if let Slot::Link(var) = &self.locals[local.index()] {
                found.set(self.lookup, var);
            }
        }
        Some(())
    }

    /// Links locals to slots of the calling procedure, or to namespace variables.
    #[inline(never)]
    pub fn link_upvar(&mut self, level: Level, pairs: &[Operand]) -> Option<()> {
        for &[name, local] in pairs.as_chunks().0 {
            let name = self.peek_operand(name)?.clone();
            let nearby = match level {
                Level::Caller => self.caller.find_local(&name).map(Slot::ensure_shared),
                Level::Own => None,
                Level::Global => self.find_linkable_variable(("::", Key::from_value(&name)?)),
            };
            let var = nearby.or_else(|| {
                self.find_linkable_variable(split_scalar(name.get_original_text()?)?)
            })?;
            self.locals[local.index()].set_link(var)?;
        }
        pairs.iter().for_each(|&word| self.release_operand(word));
        Some(())
    }

    #[inline(never)]
    pub fn link_namespace_upvar(&mut self, words: &[Operand]) -> Option<()> {
        let (&namespace, pairs) = words.split_first()?;
        let namespace_id = self
            .view
            .find_namespace(self.lookup.1, self.peek_operand(namespace)?.get_original_text()?)?;
        (self.view.namespaces[namespace_id].life == Lifecycle::Alive).then_some(())?;
        for &[name, local] in pairs.as_chunks().0 {
            let var = self.view.find_linkable_var(
                namespace_id,
                Key::from_value(self.peek_operand(name)?)?,
                false,
            )?;
            self.locals[local.index()].set_link(var.clone())?;
        }
        words.iter().for_each(|&word| self.release_operand(word));
        Some(())
    }

    #[inline(never)]
    pub fn declare_variable(&mut self, name: Operand) -> Option<()> {
        let text = self.peek_operand(name)?.get_original_text()?;
        let (path, tail) = split_scalar(text)?;
        let current_namespace = self.lookup.1;
        let namespace_id = if path.is_empty() {
            current_namespace
        } else {
            self.view.find_namespace(current_namespace, path)?
        };
        let var = self.view.find_linkable_var(namespace_id, tail, true)?.clone();
        let slot = self.proc?.layout.find_slot_by_key(tail)?;
        self.locals.get_mut(slot)?.set_link(var)?;
        self.release_operand(name);
        Some(())
    }

    #[inline(never)]
    pub fn read_by_name(&mut self, to: Operand, name: Operand) -> Option<()> {
        let word = self.peek_operand(name)?;
        let slot = match self.proc?.layout.find_slot(word) {
            Some(slot) => self.locals.get(slot)?,
            None => {
                let (path, tail) = split_scalar(word.get_original_text()?)?;
                let namespace_id = self.view.find_namespace(self.lookup.1, path)?;
                self.view.namespaces[namespace_id].variables.lookup(tail)?
            }
        };
        self.finish_instruction(to, slot.get_untraced_value()?, &[name])
    }

    #[inline]
    fn find_linkable_variable(&self, (path, tail): (&str, Key<'_>)) -> Option<Var> {
        self.view
            .find_linkable_var(self.view.find_namespace(self.lookup.1, path)?, tail, false)
            .cloned()
    }
}

/// Splits `name` into namespace and tail. Returns `None` if it may name an array element.
#[inline]
fn split_scalar(name: &str) -> Option<(&str, Key<'_>)> {
    let (path, tail) = name::split_tail(name);
    (!tail.ends_with(')')).then(|| (path, Key::from_text(tail)))
}

impl Caller<'_> {
    #[inline]
    fn find_local(&mut self, name: &Value) -> Option<&mut Slot> {
        let (proc, slots) = match self {
            Self::Scope(scopes, caller) => {
                let scope = &mut **scopes.get_mut(*caller)?;
                (scope.proc.as_deref(), &mut scope.slots[..])
            }
            Self::Direct(proc, slots) => (*proc, &mut **slots),
        };
        slots.get_mut(proc?.layout.find_slot(name)?)
    }
}
