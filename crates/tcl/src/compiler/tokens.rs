//! Compiles words and expressions.

use std::ops::Range;

use super::builder::{Builder, Jumps};
use super::code::{Bank, Instruction, Operand, OrderingSet};
use crate::interp::name::VarName;
use crate::math::{self, BinaryOp, UnaryOp};
use crate::syntax::{Script, Token};
use crate::value::{Packer, Repr, Value};

/// A deeper stack makes points too costly to record, so the rest of such a script is walked.
const MAX_DEPTH: usize = 300;
/// The maximum nesting of `&&` and `||` in one condition that is compiled to jumps.
const MAX_LOGICAL_DEPTH: usize = 32;

/// A jump within an expression, to the token at `target`.
struct ForwardJump {
    target: u32,
    jumps: Jumps,
    /// Whether the jump leaves a value on the stack.
    has_value: bool,
}

impl Builder<'_> {
    /// Compiles a whole script or expression, and pushes its result if `needs_result` is set.
    pub fn compile_script(&mut self, script: &Script, needs_result: bool) {
        self.compile_tokens(script, 0..script.tokens.len() as u32, needs_result);
    }

    fn compile_tokens(&mut self, script: &Script, range: Range<u32>, needs_result: bool) {
        let depth = self.stack.len();
        let mut forwards = Vec::new();
        let mut next = range.start;
        while next < range.end {
            self.advance_to_token(&mut forwards, next);
            let token = &script.tokens[next as usize];
            next += 1;
            if self.stack.len() > MAX_DEPTH
                || matches!(token, Token::Fail(_))
                || script.get_link_point(next - 1).is_some()
            {
                self.emit(Instruction::Bailout);
                // Jumps into the uncompiled part also bail out, slightly earlier.
                forwards.iter().flat_map(|forward: &ForwardJump| &forward.jumps).for_each(
                    |&jump| {
                        self.code.instructions[jump] = Instruction::Bailout;
                    },
                );
                self.stack.truncate(depth);
                return self.push_if_needed(needs_result, Operand::NONE);
            }
            if let Token::Invoke(command) = token {
                let is_followed = matches!(script.tokens.get(next as usize), Some(Token::Discard));
                let is_last = next == range.end && forwards.is_empty();
                let is_result_used = !is_followed && (needs_result || !is_last);
                self.compile_command(&script.commands[*command as usize], is_result_used);
                next += u32::from(is_followed);
            } else {
                self.compile_token(script, token, &mut forwards);
            }
        }
        self.advance_to_token(&mut forwards, range.end);
        if !needs_result && self.stack.len() > depth {
            self.discard_top();
        }
    }

    pub fn push_if_needed(&mut self, needs_result: bool, operand: Operand) {
        if needs_result {
            self.push(operand);
        }
    }

    /// Moves to the token at `position`, and patches the jumps that target it.
    fn advance_to_token(&mut self, forwards: &mut Vec<ForwardJump>, position: u32) {
        self.position = position;
        let arriving: Vec<_> =
            forwards.extract_if(.., |forward| forward.target == position).collect();
        if arriving.iter().any(|forward| forward.has_value) {
            self.materialize_entry(self.stack.len() - 1);
        }
        arriving.into_iter().for_each(|forward| self.patch_jumps_to_next(forward.jumps));
    }

    fn compile_token(&mut self, script: &Script, token: &Token, forwards: &mut Vec<ForwardJump>) {
        let (from, top) = (self.peek_operand(), self.stack.len().saturating_sub(1));
        let constant = self.stack.last().and_then(|entry| self.get_constant_value(entry));
        match *token {
            Token::Literal(ref value) => self.push_constant(value.clone()),
            Token::Variable { ref name, .. } => self.compile_substitution((&name.text()).into()),
            Token::Element { ref name, .. } => {
                let array = self.resolve_variable(&name.text());
                self.emit_with_result(top, |to| Instruction::Element { to, array, index: from });
            }
            Token::Concat(count) => self.compile_concat(script, self.stack.len() - count as usize),
            Token::Expand => self.emit(Instruction::CheckList { list: from }),
            Token::Discard => self.discard_top(),
            Token::Unary(op) => match constant.and_then(|value| op.apply(value).ok()) {
                Some(folded) => self.replace_top(folded),
                None => self.emit_with_result(top, |to| Instruction::Unary { op, to, from }),
            },
            Token::Canonical => {
                match constant.and_then(|value| math::canonicalize_value(value).ok()) {
                    Some(folded) => self.replace_top(folded),
                    None => self.emit_with_result(top, |to| Instruction::Canonical { to, from }),
                }
            }
            Token::Binary(op) => self.compile_binary(op),
            Token::Truth => self.emit_with_result(top, |to| Instruction::Truth { to, from }),
            Token::ShortCircuit { deciding, end } => {
                self.read_pending(top);
                self.emit_with_result(top, |to| Instruction::Truth { to, from });
                let jumps = self.emit_jump(Instruction::Branch {
                    when: deciding,
                    test: self.peek_operand(),
                    target: 0,
                });
                self.stack.pop();
                forwards.push(ForwardJump { target: end, jumps, has_value: true });
            }
            Token::JumpUnless(target) => forwards.push(ForwardJump {
                target,
                jumps: self.emit_branch(false),
                has_value: false,
            }),
            Token::Jump(target) => {
                self.materialize_entry(top);
                forwards.push(ForwardJump {
                    target,
                    jumps: self.emit_jump(Instruction::Jump { target: 0 }),
                    has_value: true,
                });
                self.stack.pop();
            }
            Token::Begin(_) | Token::Invoke(_) | Token::Fail(_) => {}
        }
    }

    fn replace_top(&mut self, value: Value) {
        self.stack.pop();
        self.push_constant(value);
    }

    fn compile_substitution(&mut self, name: VarName<'_>) {
        let variable = self.resolve_variable(name.name);
        let Some(index) = name.index else { return self.push(variable) };
        let index = self.add_constant(index.into());
        self.emit_with_result(self.stack.len(), |to| Instruction::Element {
            to,
            array: variable,
            index,
        });
    }

    /// Concatenates the entries from `depth` up. In a word such as `a($i)` that names a command's
    /// variable, only the index is concatenated.
    fn compile_concat(&mut self, script: &Script, depth: usize) {
        let mut parts: Vec<_> = self.stack[depth..].iter().map(|entry| entry.operand).collect();
        let mut array = Operand::NONE;
        if let Some((name, first, last)) = self.split_element_word(script, depth) {
            array = self.add_constant(name);
            let inner = parts[1..parts.len() - 1].to_vec();
            let [first, last] =
                [first, last].map(|part| (!part.is_empty()).then(|| self.add_constant(part)));
            parts = first.into_iter().chain(inner).chain(last).collect();
        }
        match parts[..] {
            [from] => self.emit_with_result(depth, |to| Instruction::Move { to, from }),
            _ => {
                let constants = parts.iter().filter(|part| part.is(Bank::Constant));
                let mut constants = constants.map(|part| &self.code.constants[part.index()]);
                let mut packer = Packer::default();
                let long = constants.any(|constant| packer.push(constant).is_none());
                let parts = self.add_operand_list(parts);
                self.emit_with_result(depth, |to| Instruction::Concat { long, to, parts });
            }
        }
        self.stack[depth].array = array;
    }

    /// Returns the array name and the constant prefix and suffix of the index, if the word from
    /// `depth` up names an element.
    fn split_element_word(&self, script: &Script, depth: usize) -> Option<(Value, Value, Value)> {
        let command = script.find_command_at(self.position).filter(|command| !command.expands)?;
        let word =
            command.words.iter().take(3).position(|word| word.tokens.end == self.position + 1)?;
        let command_name = script.get_literal(&command.words[0])?.text();
        let names_variable = matches!(
            (&*command_name, word),
            ("set" | "incr" | "append" | "lappend" | "lset", 1) | ("info" | "dict", 2)
        );
        let (first, last) = (
            self.get_constant_value(&self.stack[depth])?.text(),
            self.get_constant_value(self.stack.last()?)?.text(),
        );
        let ((name, first), last) = (first.split_once('(')?, last.strip_suffix(')')?);
        names_variable.then(|| (name.into(), first.into(), last.into()))
    }

    fn compile_binary(&mut self, op: BinaryOp) {
        let depth = self.stack.len() - 2;
        let is_word =
            |entry| self.get_constant_value(entry).is_some_and(|it| it.to_number().is_none());
        let op = match op {
            BinaryOp::Equal if self.stack[depth..].iter().any(is_word) => BinaryOp::StringEqual,
            BinaryOp::NotEqual if self.stack[depth..].iter().any(is_word) => {
                BinaryOp::StringNotEqual
            }
            op => op,
        };
        let [left, right] = [depth, depth + 1].map(|at| {
            // Parse a constant such as `0xff` once, at compile time.
            let number = self
                .get_constant_value(&self.stack[at])
                .filter(|_| !op.is_predicate())
                .and_then(Value::to_number);
            number.map_or(self.stack[at].operand, |number| self.add_constant(number.into()))
        });
        let small = self.get_small_integer(right).filter(|_| !op.is_predicate());
        self.emit_with_result(depth, |to| match op {
            BinaryOp::Add if let Some(right) = small => {
                Instruction::AddConstant { to, left, right }
            }
            BinaryOp::Subtract if let Some(right @ 1..) = small => {
                Instruction::AddConstant { to, left, right: -right }
            }
            _ if let Some(right) = small => Instruction::BinaryBy { op, to, left, right },
            BinaryOp::Add => Instruction::Add { to, left, right },
            BinaryOp::Subtract => Instruction::Subtract { to, left, right },
            BinaryOp::Multiply => Instruction::Multiply { to, left, right },
            _ => Instruction::Binary { op, to, left, right },
        });
    }

    fn get_small_integer(&self, operand: Operand) -> Option<i32> {
        let constant = operand.is(Bank::Constant).then(|| &self.code.constants[operand.index()]);
        let Repr::Int(int) = constant?.0 else { return None };
        int.try_into().ok()
    }

    /// Pops the top entry, and emits a jump that is taken if its boolean value equals `when`.
    fn emit_branch(&mut self, when: bool) -> Jumps {
        use BinaryOp::{In, NotIn, StringEqual, StringNotEqual};
        self.read_pending(self.stack.len() - 1);
        let test = self.peek_operand();
        let jumps = match self.find_producer().copied() {
            Some(Instruction::Binary { op, left, right, .. })
                if op.is_predicate() && !matches!(op, In | NotIn) =>
            {
                let (orders, target) = (OrderingSet::from_operator(op, when), 0);
                *self.code.instructions.last_mut().expect("the producer is the last instruction") =
                    match (op, self.get_small_integer(right)) {
                        (StringEqual | StringNotEqual, _) => {
                            let when = when == (op == StringEqual);
                            Instruction::CompareText { when, left, right, target }
                        }
                        (_, Some(right)) => {
                            Instruction::CompareWith { orders, left, right, target }
                        }
                        (_, None) => Instruction::Compare { orders, left, right, target },
                    };
                vec![self.code.instructions.len() - 1]
            }
            _ => self.emit_jump(Instruction::Branch { when, test, target: 0 }),
        };
        self.stack.pop();
        jumps
    }

    /// Compiles `script` as an expression that jumps if its boolean value equals `when`. No
    /// variable may be pending.
    pub fn compile_condition(&mut self, script: &Script, when: bool) -> Jumps {
        let ends_in_value = matches!(script.tokens.last(), Some(Token::Canonical));
        self.compile_partial_condition(
            script,
            0..script.tokens.len() as u32 - u32::from(ends_in_value),
            when,
            0,
        )
    }

    fn compile_partial_condition(
        &mut self,
        script: &Script,
        range: Range<u32>,
        when: bool,
        nesting: usize,
    ) -> Jumps {
        let tokens = &script.tokens[range.start as usize..range.end as usize];
        wayfare_engine::meter::work(tokens.len());
        // The first jump to the end belongs to the outermost operator.
        let outermost = tokens.iter().zip(range.clone()).find(|(token, _)| {
            matches!(token, Token::ShortCircuit { end, .. } | Token::Jump(end) if *end == range.end)
        });
        if outermost.is_none()
            && nesting < MAX_LOGICAL_DEPTH
            && matches!(tokens.last(), Some(Token::Unary(UnaryOp::Not)))
        {
            return self.compile_partial_condition(
                script,
                range.start..range.end - 1,
                !when,
                nesting + 1,
            );
        }
        let Some((&Token::ShortCircuit { deciding, .. }, operator)) =
            outermost.filter(|_| nesting < MAX_LOGICAL_DEPTH)
        else {
            self.compile_tokens(script, range, true);
            return self.emit_branch(when);
        };
        let decided =
            self.compile_partial_condition(script, range.start..operator, deciding, nesting + 1);
        let mut jumps =
            self.compile_partial_condition(script, operator + 1..range.end - 1, when, nesting + 1);
        if deciding == when {
            jumps.extend(decided);
        } else {
            self.patch_jumps_to_next(decided);
        }
        jumps
    }
}
