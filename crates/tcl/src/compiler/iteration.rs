//! `foreach`, `lmap`, `dict for` and `lassign`, which set variables from a collection.
//!
//! Bailing out partway is safe: the walker sets the same variables to the same values.

use super::builder::{Builder, LoopExits, Part};
use super::calls::Call;
use super::code::{Continuation, Instruction, Iteration, Operand, Traversal};
use super::registers::Registers;
use crate::commands::lists::append_elements;
use crate::interp::name::VarName;
use crate::value::{Repr, Value};
use crate::vm::{Body, Inlining};

impl Builder<'_> {
    pub fn compile_iteration(&mut self, call: Call, traversal: Traversal) -> Option<()> {
        let (pairs, [body]) = self.stack[call.first..].as_chunks() else { return None };
        let names_of = |[names, _]: &[_; 2]| {
            let names = self.get_constant_value(names)?.as_list().ok()?;
            let valid_counts = if traversal == Traversal::Entries { 2..=2 } else { 1..=usize::MAX };
            (valid_counts.contains(&names.len()) && names.iter().all(is_scalar))
                .then(|| names.to_vec())
        };
        let names: Vec<_> = pairs.iter().map(names_of).collect::<Option<_>>()?;
        let body = Part::parse(Body::from_argument(
            std::slice::from_ref(self.get_constant_value(body)?),
            0,
            Inlining::InProcs,
        ))?;

        self.read_pending(self.stack.len());
        let mut lists: Vec<(Vec<Operand>, Operand)> = Vec::new();
        for (names, at) in names.iter().zip((call.first + 1..).step_by(2)) {
            lists.push((
                names.iter().map(|name| self.resolve_variable(&name.text())).collect(),
                self.stack[at].operand,
            ));
        }
        let [started, extra] = [0.into(), Value::EMPTY].map(|initial| {
            self.push_constant(initial);
            self.materialize_entry(self.stack.len() - 1);
            self.peek_operand()
        });
        let site = self.code.iterations.len() as u32;
        let cursor = (traversal == Traversal::Entries).then_some(extra);
        let simple = match (&lists[..], cursor) {
            ([(variables, list)], None) if let [variable] = variables[..] => {
                Some((variable, *list))
            }
            _ => None,
        };
        self.code.iterations.push(Iteration { lists, started, cursor });

        let collects = traversal == Traversal::Mapping;
        let enter = self.emit_jump(Instruction::Jump { target: 0 });
        let top = self.create_label();
        self.loops.push(LoopExits::default());
        let (held, skip) = (self.stack.len() - call.depth, call.first - call.depth);
        let continuation = Continuation::Iteration { held, skip, traversal };
        let breaks = self.compile_inlined(&body, continuation, |builder, script| {
            builder.emit(Instruction::Tick { fuel: 1 });
            let exits = builder.compile_loop_body(|builder| {
                builder.compile_script(script, collects);
                if collects {
                    builder
                        .emit(Instruction::Collect { list: extra, item: builder.peek_operand() });
                    builder.stack.pop();
                }
            });
            builder.code.instructions[top as usize] =
                Instruction::Tick { fuel: builder.compute_fuel_since(top) };
            builder.patch_jumps_to_next([exits.continues, enter].concat());
            builder.emit(match simple.zip(started.index().try_into().ok()) {
                Some(((variable, list), counter)) => {
                    Instruction::Next { counter, variable, list, target: top }
                }
                None => Instruction::Iterate { site, target: top },
            });
            builder.code.points.last_mut().into_iter().for_each(|point| point.position = None);
            exits.breaks
        });
        self.loops.pop();
        self.patch_jumps_to_next(breaks);

        let result = if collects && call.needs_result {
            self.get_temporary(call.depth)
        } else {
            Operand::NONE
        };
        if collects {
            self.emit(Instruction::Move { to: result, from: extra });
        }
        self.stack.truncate(self.stack.len() - 2);
        while self.stack.len() > call.depth {
            self.discard_top();
        }
        self.push_if_needed(call.needs_result, result);
        Some(())
    }

    pub fn compile_lassign(&mut self, call: Call) -> Option<()> {
        let names = self.collect_constants(call.first + 1).filter(|_| !call.needs_result)?;
        names.iter().all(is_scalar).then_some(())?;
        // The list may be in one of the variables that are set.
        self.read_pending(self.stack.len());
        let variables: Vec<_> =
            names.iter().map(|name| self.resolve_variable(&name.text())).collect();
        let (list, variables) = (self.stack[call.first].operand, self.add_operand_list(variables));
        self.emit(Instruction::Assign { list, variables });
        self.stack.truncate(call.depth);
        Some(())
    }
}

pub(super) fn is_scalar(name: &Value) -> bool {
    VarName::from(&name.text()).index.is_none()
}

impl Registers<'_> {
    /// Assigns the next element of `list` to `variable`. Returns whether the loop continues.
    #[inline(never)]
    pub fn advance_simple_loop(
        &mut self,
        counter: u16,
        variable: Operand,
        list: Operand,
    ) -> Option<bool> {
        let Repr::Int(started) = self.temporaries.get(usize::from(counter))?.0 else { return None };
        let Some(item) = self.peek_operand(list)?.try_as_list()?.get(started as usize) else {
            return Some(false);
        };
        self.store_operand(variable, item.clone())?;
        self.temporaries.get_mut(usize::from(counter))?.assign((started + 1).into());
        Some(true)
    }

    /// Assigns the next values for the loop at `site`. Returns whether the loop continues.
    #[inline(never)]
    pub fn advance_loop(&mut self, site: u32) -> Option<bool> {
        let site = &self.code.iterations[site as usize];
        let started = self.peek_int(site.started)? as usize;
        let has_next = match (&site.lists[..], site.cursor) {
            ([(variables, dict)], Some(cursor)) => {
                self.assign_next_entry(*dict, cursor, variables)?
            }
            (lists, _) => self.assign_next_elements(lists, started)?,
        };
        self.store_operand(site.started, (started as i64 + 1).into())?;
        Some(has_next)
    }

    #[inline(always)]
    fn assign_next_elements(
        &mut self,
        lists: &[(Vec<Operand>, Operand)],
        started: usize,
    ) -> Option<bool> {
        let mut has_next = false;
        for (variables, list) in lists {
            has_next |= started * variables.len() < self.peek_operand(*list)?.try_as_list()?.len();
        }
        for (variables, list) in lists.iter().filter(|_| has_next) {
            self.assign_from_list(*list, started * variables.len(), variables)?;
        }
        Some(has_next)
    }

    fn assign_next_entry(
        &mut self,
        dict: Operand,
        cursor: Operand,
        variables: &[Operand],
    ) -> Option<bool> {
        let from = self.peek_int(cursor).unwrap_or(0) as usize;
        let Some((position, key, value)) =
            self.peek_operand(dict)?.as_dict().ok()?.iter_from(from).next()
        else {
            return Some(false);
        };
        let (key, value) = (key.clone(), value.clone());
        self.store_operand(variables[0], key)?;
        self.store_operand(variables[1], value)?;
        self.store_operand(cursor, (position + 1).into()).map(|()| true)
    }

    #[inline(always)]
    fn assign_from_list(
        &mut self,
        list: Operand,
        first: usize,
        variables: &[Operand],
    ) -> Option<()> {
        let list = self.peek_operand(list)?.clone();
        let mut items = list.try_as_list()?.get(first..).unwrap_or_default().iter();
        for &variable in variables {
            self.store_operand(variable, items.next().cloned().unwrap_or_default())?;
        }
        list.discard();
        Some(())
    }

    #[inline(never)]
    pub fn assign_list(&mut self, list: Operand, variables: &[Operand]) -> Option<()> {
        self.assign_from_list(list, 0, variables)?;
        self.release_operand(list);
        Some(())
    }

    #[inline(never)]
    pub fn collect_item(&mut self, list: Operand, item: Operand) -> Option<()> {
        let item = self.take(item)?;
        append_elements(&mut self.temporaries[list.index()], &[item]).ok()
    }
}
