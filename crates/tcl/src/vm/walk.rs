//! The token interpreter, which is the reference implementation of script semantics.

use wayfare_engine::meter;

use super::{Action, Frame};
use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::name::VarName;
use crate::math;
use crate::syntax::{Command, Script, Token};
use crate::value::Value;
use crate::value::moves::push;

impl Interp {
    /// Runs the script frame on top until it ends or must wait for another action.
    pub(crate) fn interpret_tokens(&mut self) -> Result<Action> {
        let script = self.fiber.top_script_frame_mut().script.clone();
        let mut position = self.fiber.top_script_frame_mut().position;
        while let Some(token) = script.tokens.get(position as usize) {
            position += 1;
            if let Token::Literal(value) = token {
                push(&mut self.fiber.stack, value.clone());
                continue;
            }
            // Store the position, which error reporting and calls may need.
            self.fiber.top_script_frame_mut().position = position - 1;
            if let Some(point) = script.get_link_point(position - 1) {
                self.link_completed_pairs(point);
            }
            let action = match token {
                Token::Begin(_) if self.machine.fuel.is_spent() => return Ok(Action::Run),
                Token::Begin(_) => continue,
                Token::Invoke(command) => self.invoke_parsed_command(&script, *command),
                Token::Variable { name, .. } => {
                    if let Some(value) =
                        self.find_local_slot(name).and_then(|slot| slot.get_untraced_value())
                    {
                        push(&mut self.fiber.stack, value);
                        continue;
                    }
                    self.substitute_variable(VarName::from(&name.text()))
                }
                Token::Element { name, .. } => {
                    let index = self.pop_operand();
                    self.substitute_variable(VarName::element(&name.text(), &index.text()))
                }
                other => {
                    match self.evaluate_token(other) {
                        Ok(jump) => position = jump.unwrap_or(position),
                        // The frame must not be left at a token where it can't be captured.
                        Err(error) => return self.unwind_script(error),
                    }
                    continue;
                }
            };
            match action {
                Ok(Action::Done(value)) if self.is_result_awaited(&script, position - 1) => {
                    push(&mut self.fiber.stack, value);
                }
                other => return other,
            }
        }
        let result = self.pop_operand();
        self.leave_script(result)
    }

    /// Returns whether the result of the token at `position` goes directly to the top frame. A call
    /// may have deferred a task, pushed one or switched to a coroutine.
    fn is_result_awaited(&self, script: &Script, position: u32) -> bool {
        let Some(Frame::Script(frame)) = self.fiber.frames.last() else { return false };
        let is_same = frame.position == position && std::ptr::eq(&*frame.script, script);
        is_same && frame.code.is_none() && self.machine.deferred.is_empty()
    }

    fn pop_operand(&mut self) -> Value {
        self.fiber.stack.pop().unwrap_or_default()
    }

    /// Evaluates a `token` that makes no call. Returns the jump target, if any.
    fn evaluate_token(&mut self, token: &Token) -> Result<Option<u32>> {
        let value = match token {
            Token::Literal(value) => value.clone(),
            Token::Concat(count) => {
                let first = self.fiber.stack.len() - *count as usize;
                let joined = Value::join(&self.fiber.stack[first..]);
                self.fiber.stack.truncate(first);
                joined
            }
            Token::Expand => {
                let word = self.pop_operand();
                word.as_list()?;
                word
            }
            Token::Discard => {
                self.pop_operand();
                return Ok(None);
            }
            Token::Fail(error) => return Err(error.clone()),
            Token::Unary(op) => op.apply(&self.pop_operand())?,
            Token::Binary(op) => {
                let right = self.pop_operand();
                op.apply(&self.pop_operand(), &right)?
            }
            Token::ShortCircuit { deciding, end } => {
                let decided = self.pop_operand().as_bool()? == *deciding;
                self.fiber.stack.extend(decided.then(|| Value::from(*deciding)));
                return Ok(decided.then_some(*end));
            }
            Token::Truth => self.pop_operand().as_bool()?.into(),
            Token::JumpUnless(target) => {
                return Ok((!self.pop_operand().as_bool()?).then_some(*target));
            }
            Token::Jump(target) => return Ok(Some(*target)),
            Token::Canonical => math::canonicalize_value(&self.pop_operand())?,
            Token::Begin(_) | Token::Invoke(_) | Token::Variable { .. } | Token::Element { .. } => {
                return Ok(None);
            }
        };
        self.fiber.stack.push(value);
        Ok(None)
    }

    fn invoke_parsed_command(&mut self, script: &Script, command: u32) -> Result<Action> {
        let Command { words: syntax, expands, .. } = &script.commands[command as usize];
        let mut words = self.machine.take_word_buffer();
        let values = self.fiber.stack.drain(self.fiber.stack.len() - syntax.len()..);
        if *expands {
            for (value, word) in values.zip(syntax) {
                if word.expands {
                    meter::reserve(size_of_val(value.as_list()?));
                    words.extend_from_slice(value.as_list()?);
                } else {
                    words.push(value);
                }
            }
        } else {
            words.extend(values);
        }
        self.invoke_words(words)
    }
}
