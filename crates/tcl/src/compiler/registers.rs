//! The inner loop: instructions that need only registers and variables.
//!
//! `None` always means that the instruction bails out without changing anything.

use std::cell::Cell;

use arrayvec::ArrayString;
use wayfare_engine::meter;

use super::code::{Arms, Bank, CallSite, Code, Instruction, Lookup, Operand, Query};
use super::frameless::Attempt;
use crate::commands::lists::get_nested_element;
use crate::commands::string;
use crate::interp::procedure::Proc;
use crate::interp::scope::{Scope, ScopeKind};
use crate::interp::storage::{Content, Slot};
use crate::interp::view::View;
use crate::math::BinaryOp;
use crate::pattern::glob_matches;
use crate::value::{Packer, Repr, Value, Writer};
use crate::vm::Machine;

/// The state accessible to one compiled frame.
pub(super) struct Registers<'a> {
    pub code: &'a Code,
    pub constants: &'a [Value],
    pub temporaries: &'a mut [Value],
    pub locals: &'a mut [Slot],
    pub proc: Option<&'a Proc>,
    pub kind: &'a ScopeKind,
    pub caller: Caller<'a>,
    pub view: &'a View<'a>,
    /// The remaining nesting depth for frameless calls.
    pub remaining_depth: u32,
    /// The epoch and namespace for which cached namespace variables are valid.
    pub lookup: Lookup,
    /// A namespace variable that must be looked up before the instruction is tried again.
    pub stale: Cell<Option<usize>>,
    /// Its `scratch` is empty between instructions.
    pub machine: &'a mut Machine,
}

/// The storage of the calling level's variables.
pub(super) enum Caller<'a> {
    /// The scopes below this frame's, and the index of the caller among them.
    Scope(&'a mut [Box<Scope>], usize),
    Direct(Option<&'a Proc>, &'a mut [Slot]),
}

/// Why the inner loop stopped at an instruction that it cannot execute itself.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    OutOfFuel,
    /// The words are in the machine's `scratch`.
    Call(u32),
    /// A frameless call has stopped, and is in the machine's `unfinished`.
    InCall,
    End(Operand),
    Return(Operand),
    Break,
    Continue,
    BailedOut,
}

impl Registers<'_> {
    /// Runs from instruction `at`, and updates `at` to the instruction that stopped the loop.
    #[inline(never)]
    pub fn run(&mut self, at: &mut u32) -> Stop {
        use Instruction::*;
        let instructions = &self.code.instructions[..];
        let mut position = *at as usize;
        /// Continues at `$target` if `$taken` is `Some(true)`.
        macro_rules! jump {
            ($target:expr, $taken:expr) => {
                match $taken {
                    Some(true) => {
                        position = $target as usize;
                        continue;
                    }
                    taken => taken.map(drop),
                }
            };
        }
        let stop = loop {
            let done = match instructions[position] {
                Tick { .. } if self.machine.fuel.is_spent() => break Stop::OutOfFuel,
                Tick { fuel } => {
                    self.machine.fuel.consume(fuel);
                    self.machine.fuel.consume(meter::take_fuel_owed());
                    Some(())
                }
                Move { to, from } => self.move_operand(to, from),
                Copy { to, from } => self.copy_operand(to, from),
                Element { to, array, index } => self.load_element(to, array, index),
                Exists { to, variable, index } => self.check_exists(to, variable, index),
                Concat { long: false, to, parts } => {
                    self.concat_short(to, self.code.get_operands(parts))
                }
                Concat { long: true, to, parts } => {
                    self.concat_long(to, self.code.get_operands(parts))
                }

                Add { to, left, right } => self.apply_arithmetic(BinaryOp::Add, to, left, right),
                Subtract { to, left, right } => {
                    self.apply_arithmetic(BinaryOp::Subtract, to, left, right)
                }
                Multiply { to, left, right } => {
                    self.apply_arithmetic(BinaryOp::Multiply, to, left, right)
                }
                AddConstant { to, left, right } => {
                    self.apply_arithmetic_immediate(BinaryOp::Add, to, left, right)
                }
                Binary { op, to, left, right } => self.apply_arithmetic(op, to, left, right),
                BinaryBy { op, to, left, right } => {
                    self.apply_arithmetic_immediate(op, to, left, right)
                }
                Unary { op, to, from } => {
                    self.apply_unary(to, from, move |value| op.apply(value).ok())
                }
                Truth { to, from } => {
                    self.apply_unary(to, from, |value| value.as_bool().ok().map(Value::from))
                }
                Canonical { to, from } => self.canonicalize_operand(to, from),
                ListIndex { to, list, index } => self.index_list(to, list, index),
                ListLength { to, list } => {
                    self.apply_unary(to, list, |list| Some(list.try_as_list()?.len().into()))
                }
                Query { query, to, subject, key } => {
                    self.apply_binary(to, subject, key, move |subject, key| {
                        query.evaluate(subject, key)
                    })
                }
                Classify { class, to, from } => self.apply_unary(to, from, move |value| {
                    Some(class.find_fail_index(value).is_none().into())
                }),
                CheckList { list } => self.check_list(list),
                Pure { to, site } => self.call_pure(to, site),
                CallConsuming { to, site } => self.call_consuming(to, site),

                Increment { variable, amount } => self.increment_variable(variable, amount),
                ListSet { variable, index, item } => self.set_list_element(variable, index, item),
                Assign { list, variables } => {
                    self.assign_list(list, self.code.get_operands(variables))
                }
                Update { to, site } => self.update_variable(to, site),
                UpdateBy { change, variable, index, argument } => {
                    self.update_with_argument(change, [variable, index], argument, Operand::NONE)
                }
                Link { site, target } => jump!(target, Some(self.link_cached(site).is_some())),
                RememberLinks { site } => self.cache_links(site),
                LinkUp { level, pairs, target } => {
                    jump!(
                        target,
                        Some(self.link_upvar(level, self.code.get_operands(pairs)).is_some())
                    )
                }
                LinkFrom { words, target } => {
                    jump!(
                        target,
                        Some(self.link_namespace_upvar(self.code.get_operands(words)).is_some())
                    )
                }
                Fetch { to, name, target } => {
                    jump!(target, Some(self.read_by_name(to, name).is_some()))
                }
                Declare { name, target } => {
                    jump!(target, Some(self.declare_variable(name).is_some()))
                }

                Jump { target } => jump!(target, Some(true)),
                Branch { when, test, target } => {
                    jump!(target, self.test_condition(test).map(|truth| truth == when))
                }
                Compare { orders, left, right, target } => {
                    jump!(target, self.compare_operands(orders, left, right))
                }
                CompareWith { orders, left, right, target } => {
                    jump!(target, self.compare_immediate(orders, left, right))
                }
                CompareText { when, left, right, target } => {
                    jump!(target, self.has_same_text(left, right).map(|same| same == when))
                }
                Switch { subject, site } => {
                    let arm = self.find_switch_target(subject, site);
                    jump!(arm.flatten().unwrap_or(0), arm.map(|arm| arm.is_some()))
                }
                Iterate { site, target } => jump!(target, self.advance_loop(site)),
                Next { counter, variable, list, target } => {
                    jump!(target, self.advance_simple_loop(counter, variable, list))
                }
                Collect { list, item } => self.collect_item(list, item),
                Guard { is_try } => self.enter_guard(is_try),

                Call { to, site } => {
                    let call = &self.code.calls[site as usize];
                    match call.score.is_positive().then(|| self.call_frameless(call, to)) {
                        Some(Attempt::Returned) => Some(()),
                        Some(Attempt::Stopped) => break Stop::InCall,
                        _ if self.gather_words(call).is_some() => break Stop::Call(site),
                        _ => None,
                    }
                }
                End { result } => break Stop::End(result),
                Return { result } => break Stop::Return(result),
                Escape { breaks } => break if breaks { Stop::Break } else { Stop::Continue },
                Bailout => None,
            };
            if done.is_none() {
                break Stop::BailedOut;
            }
            position += 1;
        };
        *at = position as u32;
        stop
    }

    #[inline(always)]
    fn move_operand(&mut self, to: Operand, from: Operand) -> Option<()> {
        let value = self.get(from)?;
        self.store_operand(to, value)?;
        if from != to {
            self.release_operand(from);
        }
        Some(())
    }

    #[inline(never)]
    fn copy_operand(&mut self, to: Operand, from: Operand) -> Option<()> {
        self.store_operand(to, self.get(from)?)
    }

    #[inline(never)]
    fn check_list(&mut self, list: Operand) -> Option<()> {
        self.read_operands([list, Operand::NONE], |list, _| list.try_as_list().map(drop))
    }

    #[inline(always)]
    pub fn apply_unary(
        &mut self,
        to: Operand,
        from: Operand,
        function: impl FnOnce(&Value) -> Option<Value>,
    ) -> Option<()> {
        self.apply_binary(to, from, Operand::NONE, |value, _| function(value))
    }

    #[inline(never)]
    fn concat_short(&mut self, to: Operand, parts: &[Operand]) -> Option<()> {
        let mut packer = Packer::default();
        match parts.iter().try_for_each(|&part| packer.push(self.peek_operand(part)?)) {
            Some(()) => self.finish_instruction(to, packer.finish(), parts),
            None => self.concat_long(to, parts),
        }
    }

    #[inline(never)]
    fn concat_long(&mut self, to: Operand, parts: &[Operand]) -> Option<()> {
        let mut text = ArrayString::<{ Writer::INLINE_CAPACITY }>::new();
        let push = |&part: &Operand| match self.peek_operand(part)? {
            &Value(Repr::Int(int)) => text.try_push_str(itoa::Buffer::new().format(int)).ok(),
            value => text.try_push_str(value.get_original_text()?).ok(),
        };
        match parts.iter().try_for_each(push) {
            Some(()) => self.finish_instruction(to, text.as_str().into(), parts),
            None => self.concat_any(to, parts),
        }
    }

    #[inline(never)]
    fn concat_any(&mut self, to: Operand, parts: &[Operand]) -> Option<()> {
        self.apply_to_operands(to, parts, |parts| Some(Value::join(parts)))
    }

    #[inline(never)]
    fn call_pure(&mut self, to: Operand, site: u32) -> Option<()> {
        let (function, args) = self.code.pure_calls[site as usize];
        self.apply_to_operands(to, self.code.get_operands(args), |args| function(args).ok())
    }

    #[inline(always)]
    fn gather_words(&mut self, site: &CallSite) -> Option<()> {
        self.move_to_scratch(&site.words)?;
        if !site.expands.is_empty() {
            expand_words(&mut self.machine.scratch, &site.expands);
        }
        Some(())
    }

    #[inline(never)]
    fn find_switch_target(&mut self, subject: Operand, site: u32) -> Option<Option<u32>> {
        let arms = &self.code.switches[site as usize];
        self.consume_operands(subject, Operand::NONE, |subject, _| {
            Some(match arms {
                Arms::Exact(arms) => arms.find(subject).copied(),
                Arms::Glob { nocase, arms } => {
                    let text = subject.text();
                    let is_match =
                        |arm: &&(Value, u32)| glob_matches(&arm.0.text(), &text, *nocase);
                    arms.iter().find(is_match).map(|&(_, target)| target)
                }
            })
        })
    }

    #[inline(always)]
    fn index_list(&mut self, to: Operand, list: Operand, index: Operand) -> Option<()> {
        if !list.is(Bank::Temporary)
            && let (Some(list), Some(at)) = (self.peek_operand(list), self.peek_int(index))
            && let Some(items) = list.get_cached_elements()
            && let Some(item) = items.get(at as usize)
        {
            return self.store_operand(to, item.clone());
        }
        self.index_list_generic(to, list, index)
    }

    #[inline(never)]
    fn index_list_generic(&mut self, to: Operand, list: Operand, index: Operand) -> Option<()> {
        if list.is_variable()
            && let Some(at) = self.peek_int(index)
            && let Some(item) = self.with_variable(list, |variable| match &variable.content {
                Content::Scalar(list) => list.get_cached_elements()?.get(at as usize).cloned(),
                _ => None,
            })
        {
            return self.store_operand(to, item);
        }
        self.apply_binary(to, list, index, |list, index| {
            match (list.try_as_list(), index.try_as_index()) {
                (Some(items), Some(at)) => Some(
                    at.resolve_in_bounds(items.len()).map_or(Value::EMPTY, |at| items[at].clone()),
                ),
                _ => get_nested_element(list, std::slice::from_ref(index)).ok(),
            }
        })
    }
}

impl Query {
    #[inline(always)]
    fn evaluate(self, subject: &Value, key: &Value) -> Option<Value> {
        match self {
            Self::StringLength => Some(subject.char_count().into()),
            Self::StringIndex => string::get_char_at(subject, key).ok(),
            Self::DictGet => subject.as_dict().ok()?.find(key).cloned(),
            Self::DictExists => {
                Some(subject.as_dict().is_ok_and(|it| it.find(key).is_some()).into())
            }
        }
    }
}

/// Replaces each word whose `expands` flag is set with its elements.
#[inline(never)]
fn expand_words(words: &mut Vec<Value>, expands: &[bool]) {
    if let [others @ .., true] = expands
        && !others.contains(&true)
        && let Some(last) = words.pop()
    {
        return append_list_elements(words, &last);
    }
    for (at, &expands) in expands.iter().enumerate() {
        let word = std::mem::take(&mut words[at]);
        if expands {
            append_list_elements(words, &word);
        } else {
            words.push(word);
        }
    }
    words.drain(..expands.len());
}

fn append_list_elements(words: &mut Vec<Value>, list: &Value) {
    let items = list.try_as_list().unwrap_or_default();
    meter::reserve(size_of_val(items));
    words.extend_from_slice(items);
}
