//! Compiles a command whose words are on the stack.

use std::cell::Cell;

use super::builder::{Builder, get_destination};
use super::code::{Bank, CallSite, Callee, Instruction, Operand, Query, UpdateKind, UpdateSite};
use super::frameless::CallScore;
use crate::commands::string::Class;
use crate::interp::builtin::{Builtin, BuiltinNamespace, ConsumingFn, Handler};
use crate::interp::name::{self, VarName};
use crate::math::BinaryOp;
use crate::syntax::Command;
use crate::value::Value;

/// A call of a known built-in with a valid argument count.
#[derive(Clone, Copy)]
pub(super) struct Call {
    /// The depth of its first word, and of its first argument.
    pub depth: usize,
    pub first: usize,
    pub needs_result: bool,
}

impl Builder<'_> {
    /// Replaces the words of `command` with its result, or with nothing if `needs_result` is false.
    pub fn compile_command(&mut self, command: &Command, needs_result: bool) {
        let depth = self.stack.len() - command.words.len();
        let builtin = self.find_known_builtin(command, depth);
        let plain = builtin
            .filter(|(builtin, skip)| {
                !command.expands && builtin.accepts_arg_count(command.words.len() - skip)
            })
            .map(|(builtin, skip)| (builtin, Call { depth, first: depth + skip, needs_result }));
        if plain.is_some_and(|(builtin, call)| self.try_inline_builtin(builtin, call).is_some()) {
            return;
        }
        self.join_element_names(depth);
        self.read_pending(depth);
        let fast_path = plain.and_then(|(builtin, call)| self.begin_fast_path(builtin.name, call));
        let callee = match builtin {
            Some((builtin, _))
                if builtin.name == "tailcall" && self.is_in_proc() && self.guards == 0 =>
            {
                Callee::Tail
            }
            Some((builtin, skip)) => Callee::Builtin(builtin, skip),
            None if self.stack[depth].operand.is(Bank::Constant) && !command.words[0].expands => {
                Callee::Named(Cell::default())
            }
            None => Callee::Computed,
        };
        let expands =
            command.words.iter().filter(|_| command.expands).map(|word| word.expands).collect();
        let site = CallSite {
            words: self.stack[depth..].iter().map(|entry| entry.operand).collect(),
            expands,
            score: CallScore::for_call(&callee, command),
            callee,
            waiting: self.create_point(depth),
        };
        self.code.calls.push(site);
        let site = self.code.calls.len() as u32 - 1;
        self.emit_with_optional_result(depth, needs_result, |to| Instruction::Call { to, site });
        if let Some(fast_path) = fast_path {
            self.end_fast_path(fast_path);
        }
    }

    /// Like [`Builder::emit_with_result`], but pushes no result if `needs_result` is false.
    fn emit_with_optional_result(
        &mut self,
        depth: usize,
        needs_result: bool,
        instruction: impl FnOnce(Operand) -> Instruction,
    ) {
        if needs_result {
            self.emit_with_result(depth, instruction);
        } else {
            self.emit(instruction(Operand::NONE));
            self.stack.truncate(depth);
        }
    }

    /// Returns the built-in that `command` statically resolves to, and the number of words in its
    /// name.
    fn find_known_builtin(
        &mut self,
        command: &Command,
        depth: usize,
    ) -> Option<(&'static Builtin, usize)> {
        let word = |builder: &Self, at: usize| {
            command.words.get(at).filter(|word| !word.expands)?;
            builder.get_constant_value(&builder.stack[depth + at]).cloned()
        };
        let name = word(self, 0)?;
        let name = name.text();
        let mut builtin = self.resolve_builtin(&name)?;
        // Only these names are monitored for shadowing by a command in another namespace.
        let is_watched = !name::is_qualified(builtin.name) || command.is_function;
        let may_be_shadowed = self.code.target.namespace.is_none()
            && self.interp.current_interp().shadowed.contains_key(builtin.get_tail());
        if !name.starts_with("::") && (!is_watched || may_be_shadowed) {
            return None;
        }
        let mut skip = 1;
        while let Handler::Ensemble(namespace) = builtin.handler {
            let subcommand =
                BuiltinNamespace::from_name(namespace)?.find_command(&word(self, skip)?.text())?;
            builtin = self.resolve_builtin(&format!("::{}", subcommand.resolve_target().name))?;
            skip += 1;
        }
        Some((builtin, skip))
    }

    /// Returns the built-in that `name` resolves to, if `name` is its original name.
    fn resolve_builtin(&mut self, name: &str) -> Option<&'static Builtin> {
        let command = self.interp.find_command(name)?;
        self.interp
            .get_untraced_builtin(command)
            .filter(|builtin| builtin.name == name.trim_start_matches("::"))
    }

    /// Inlines `call`. Emits nothing and returns `None` if it needs an ordinary call.
    fn try_inline_builtin(&mut self, builtin: &'static Builtin, call: Call) -> Option<()> {
        let args: Vec<_> = self.stack[call.first..].iter().map(|entry| entry.operand).collect();
        match (builtin.name, &args[..]) {
            ("set", [_]) => self.compile_read(call),
            ("set", _) => self.compile_update(call, UpdateKind::Set),
            ("incr", _) => self.compile_update(call, UpdateKind::Increment),
            ("append", [_, _, ..]) => self.compile_update(call, UpdateKind::Append),
            ("lappend", [_, _, ..]) => self.compile_update(call, UpdateKind::ListAppend),
            ("lset", _) => self.compile_update(call, UpdateKind::ListSet),
            ("tcl::dict::set", _) => self.compile_update(call, UpdateKind::DictSet),
            ("tcl::dict::unset", _) => self.compile_update(call, UpdateKind::DictUnset),
            ("tcl::dict::append", _) => self.compile_update(call, UpdateKind::DictAppend),
            ("tcl::dict::incr", _) => self.compile_update(call, UpdateKind::DictIncrement),
            ("tcl::dict::lappend", _) => self.compile_update(call, UpdateKind::DictListAppend),
            ("tcl::info::exists", _) => {
                let (variable, index) = self.resolve_variable_word(call.first)?;
                self.emit_with_optional_result(call.depth, call.needs_result, |to| {
                    Instruction::Exists { to, variable, index }
                });
                Some(())
            }
            ("lassign", _) => self.compile_lassign(call),
            ("tcl::string::is", &[ref words @ .., from]) => {
                let words = &self.stack[call.first..][..words.len()];
                let words: Option<Vec<_>> =
                    words.iter().map(|word| self.get_constant_value(word)).collect();
                let class = Class::from_words(&words?)?;
                self.emit_with_optional_result(call.depth, call.needs_result, |to| {
                    Instruction::Classify { class, to, from }
                });
                Some(())
            }
            ("error" | "throw", _) => None,
            ("return" | "break" | "continue", _) => {
                self.compile_control_transfer(builtin.name, call)
            }
            ("expr" | "if" | "switch" | "catch" | "try", _)
            | ("while" | "for" | "foreach" | "lmap" | "tcl::dict::for", _) => {
                self.compile_control_command(builtin.name, call)
            }
            _ => self.compile_pure_call(builtin, call),
        }
    }

    fn compile_pure_call(&mut self, builtin: &'static Builtin, call: Call) -> Option<()> {
        let function = match builtin.handler {
            Handler::Pure(function) => function,
            Handler::Consuming(function) => {
                self.compile_consuming_call(function, call);
                return Some(());
            }
            _ => return None,
        };
        if matches!(builtin.name, "list" | "tcl::dict::create")
            && let Some(Ok(folded)) = self.collect_constants(call.first).map(|args| function(&args))
        {
            let from = self.add_constant(folded);
            self.emit_with_optional_result(call.depth, call.needs_result, |to| Instruction::Move {
                to,
                from,
            });
            return Some(());
        }
        self.join_element_names(call.depth);
        let args = self.add_stack_operands(call.first);
        let (site, operands) =
            (self.code.pure_calls.len() as u32, self.code.get_operands(args).to_vec());
        self.code.pure_calls.push((function, args));
        let query = |query, to, subject, key| Instruction::Query { query, to, subject, key };
        self.emit_with_optional_result(call.depth, call.needs_result, |to| {
            match (builtin.name, &operands[..]) {
                ("tcl::string::length", &[text]) => {
                    query(Query::StringLength, to, text, Operand::NONE)
                }
                ("tcl::string::index", &[text, index]) => {
                    query(Query::StringIndex, to, text, index)
                }
                ("tcl::dict::get", &[dict, key]) => query(Query::DictGet, to, dict, key),
                ("tcl::dict::exists", &[dict, key]) => query(Query::DictExists, to, dict, key),
                ("tcl::string::equal", &[left, right]) => {
                    Instruction::Binary { op: BinaryOp::StringEqual, to, left, right }
                }
                ("lindex", &[list, index]) => Instruction::ListIndex { to, list, index },
                ("llength", &[list]) => Instruction::ListLength { to, list },
                _ => Instruction::Pure { to, site },
            }
        });
        Some(())
    }

    fn compile_consuming_call(&mut self, function: ConsumingFn, call: Call) {
        self.join_element_names(call.depth);
        let (site, args) =
            (self.code.consuming_calls.len() as u32, self.add_stack_operands(call.first));
        self.code.consuming_calls.push((function, args));
        self.emit_with_optional_result(call.depth, call.needs_result, |to| {
            Instruction::CallConsuming { to, site }
        });
    }

    /// Concatenates the words from `depth` up that are represented as an array and an index.
    pub fn join_element_names(&mut self, depth: usize) {
        for at in depth..self.stack.len() {
            let (array, to) = (self.stack[at].array, self.stack[at].operand);
            if array != Operand::NONE {
                // No point may hold a partly joined word, so instructions that can bail out come
                // first.
                self.read_pending(self.stack.len());
                let parts =
                    [array, self.add_constant("(".into()), to, self.add_constant(")".into())];
                let parts = self.add_operand_list(parts);
                self.emit(Instruction::Concat { long: true, to, parts });
                self.stack[at].array = Operand::NONE;
            }
        }
    }

    /// Returns the variable and index operands that the word at `depth` names, if known at compile
    /// time.
    fn resolve_variable_word(&mut self, depth: usize) -> Option<(Operand, Operand)> {
        let entry = self.stack[depth];
        if entry.array != Operand::NONE {
            let array = self.code.constants[entry.array.index()].clone();
            return Some((self.resolve_variable(&array.text()), entry.operand));
        }
        let word = self.get_constant_value(&entry)?.clone();
        let word = word.text();
        let VarName { name, index } = (&word).into();
        Some((
            self.resolve_variable(name),
            index.map_or(Operand::NONE, |index| self.add_constant(Value::from_literal(index))),
        ))
    }

    fn compile_read(&mut self, call: Call) -> Option<()> {
        let (variable, index) = self.resolve_variable_word(call.first)?;
        self.emit_with_optional_result(call.depth, call.needs_result, |to| match index {
            Operand::NONE => Instruction::Move { to, from: variable },
            _ => Instruction::Element { to, array: variable, index },
        });
        Some(())
    }

    fn compile_update(&mut self, call: Call, change: UpdateKind) -> Option<()> {
        let (variable, index) = self.resolve_variable_word(call.first)?;
        self.read_pending(call.depth);
        let given = self.stack.get(call.first + 1).map(|entry| entry.operand);
        match (change, index, call.needs_result) {
            (UpdateKind::Set, Operand::NONE, false) => {
                match self.find_producer().and_then(get_destination) {
                    Some(to) => *to = variable,
                    None => self.emit(Instruction::Move { to: variable, from: given? }),
                }
                self.stack.truncate(call.depth);
            }
            (UpdateKind::Set, Operand::NONE, true) => {
                self.read_pending(self.stack.len());
                let from = self.peek_operand();
                self.emit(Instruction::Copy { to: variable, from });
                self.emit_with_result(call.depth, |to| Instruction::Move { to, from });
            }
            (UpdateKind::ListSet, Operand::NONE, false) if self.stack.len() == call.first + 3 => {
                let (index, item) = (given?, self.peek_operand());
                self.emit_with_optional_result(call.depth, false, |_| Instruction::ListSet {
                    variable,
                    index,
                    item,
                });
            }
            (UpdateKind::Increment, Operand::NONE, false) => {
                let amount = given.unwrap_or_else(|| self.add_constant(1.into()));
                self.emit_with_optional_result(call.depth, false, |_| Instruction::Increment {
                    variable,
                    amount,
                });
            }
            (_, _, false) if self.stack.len() <= call.first + 2 => {
                // Only `incr` comes here without an argument.
                let argument = given.unwrap_or_else(|| self.add_constant(1.into()));
                let update = Instruction::UpdateBy { change, variable, index, argument };
                self.emit_with_optional_result(call.depth, false, |_| update);
            }
            _ => {
                let args = self.add_stack_operands(call.first + 1);
                self.code.updates.push(UpdateSite { change, variable, index, args });
                let site = self.code.updates.len() as u32 - 1;
                self.emit_with_optional_result(call.depth, call.needs_result, |to| {
                    Instruction::Update { to, site }
                });
            }
        }
        Some(())
    }
}
