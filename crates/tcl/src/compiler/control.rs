//! Inlining of the commands that evaluate scripts.

use std::rc::Rc;

use super::builder::{Builder, Jumps, LoopExits, Part};
use super::calls::Call;
use super::code::{Arms, Code, Continuation, Instruction, Operand, Traversal};
use crate::commands::loops::Phase;
use crate::commands::{branch, switch};
use crate::value::{Table, Value};
use crate::vm::{Body, Inlining};

/// Scripts nested deeper than this are compiled as separate units.
const MAX_NESTING: usize = 40;

/// The scripts of a `while` or a `for`.
struct LoopParts {
    args: Rc<[Value]>,
    start: Option<Part>,
    test: Part,
    body: Part,
    next: Option<Part>,
}

impl LoopParts {
    fn parse(args: Rc<[Value]>) -> Option<Self> {
        let part = |phase: Phase| Part::parse(phase.select_body(&args));
        let parse_for_part =
            |phase| if args.len() == 4 { part(phase).map(Some) } else { Some(None) };
        let (start, test, body, next) = (
            parse_for_part(Phase::Start)?,
            part(Phase::Test)?,
            part(Phase::Body)?,
            parse_for_part(Phase::Next)?,
        );
        Some(Self { args, start, test, body, next })
    }

    fn create_continuation(&self, phase: Phase) -> Continuation {
        Continuation::Loop { args: self.args.clone(), phase }
    }
}

impl Builder<'_> {
    /// Compiles the remainder of a loop, starting at its test.
    pub fn compile_loop_unit(mut self, head: &[Value], body: Value) -> Option<Code> {
        let parts = LoopParts::parse(head.iter().cloned().chain([body]).collect())?;
        self.code.loop_head = head.to_vec();
        self.compile_inlined(&parts.test, parts.create_continuation(Phase::Test), |builder, _| {
            builder.emit(Instruction::Tick { fuel: 1 })
        });
        self.compile_conditional_loop(&LoopParts { start: None, ..parts });
        Some(self.finish())
    }

    pub fn compile_control_command(&mut self, name: &str, call: Call) -> Option<()> {
        (self.nesting < MAX_NESTING).then_some(())?;
        match name {
            "foreach" => return self.compile_iteration(call, Traversal::Elements),
            "lmap" => return self.compile_iteration(call, Traversal::Mapping),
            "tcl::dict::for" => return self.compile_iteration(call, Traversal::Entries),
            "switch" => return self.compile_switch(call),
            "catch" => return self.compile_catch(call),
            "try" => return self.compile_try(call),
            _ => {}
        }
        let args = self.collect_constants(call.first)?;
        match name {
            "if" => self.compile_if(args, call)?,
            "expr" => {
                let expression =
                    Part::parse(Body::from_expression(&args, 0)).filter(|_| args.len() == 1)?;
                self.stack.truncate(call.depth);
                self.compile_inlined(&expression, Continuation::None, |builder, script| {
                    builder.compile_script(script, true)
                });
                if !call.needs_result {
                    self.discard_top();
                }
            }
            _ => {
                let parts = LoopParts::parse(args)?;
                self.pop_words(call);
                self.compile_conditional_loop(&parts);
                self.push_if_needed(call.needs_result, Operand::NONE);
            }
        }
        Some(())
    }

    /// Pops the constant words of `call`, before code that branches.
    pub fn pop_words(&mut self, call: Call) {
        self.read_pending(call.depth);
        self.stack.truncate(call.depth);
    }

    /// Compiles one of the alternative scripts that produce the result of `call`. If `part` is
    /// `None` the result is the empty string.
    fn compile_arm(&mut self, part: Option<&Part>, call: Call) {
        let finish = |builder: &mut Self| {
            if call.needs_result {
                builder.materialize_entry(call.depth);
                builder.stack.pop();
            }
        };
        match part {
            Some(part) => self.compile_inlined(part, Continuation::None, |builder, script| {
                builder.compile_script(script, call.needs_result);
                finish(builder);
            }),
            None => {
                self.push_if_needed(call.needs_result, Operand::NONE);
                finish(self);
            }
        }
    }

    fn join_arms(&mut self, ends: Jumps, call: Call) {
        self.patch_jumps_to_next(ends);
        self.create_label();
        if call.needs_result {
            let result = self.get_temporary(call.depth);
            self.push(result);
        }
    }

    fn compile_if(&mut self, args: Rc<[Value]>, call: Call) -> Option<()> {
        let parse = |clause: &branch::Clause| {
            let condition =
                clause.condition.map(|at| Part::parse(Body::from_expression(&args, at)));
            Some((
                condition.map_or(Some(None), |part| part.map(Some))?,
                Part::parse(Body::from_argument(&args, clause.body, Inlining::Always))?,
            ))
        };
        let clauses: Vec<_> =
            branch::parse_clauses(&args).ok()?.iter().map(parse).collect::<Option<_>>()?;
        self.pop_words(call);
        let mut ends = Jumps::new();
        for (clause, (condition, body)) in clauses.iter().enumerate() {
            let Some(condition) = condition else { break };
            let continuation = Continuation::If { args: args.clone(), clause };
            let skips = self.compile_inlined(condition, continuation, |builder, script| {
                builder.compile_condition(script, false)
            });
            self.compile_arm(Some(body), call);
            if call.needs_result || clause + 1 < clauses.len() {
                ends.extend(self.emit_jump(Instruction::Jump { target: 0 }));
            }
            self.patch_jumps_to_next(skips);
        }
        self.compile_arm(
            clauses.last().filter(|(condition, _)| condition.is_none()).map(|(_, body)| body),
            call,
        );
        self.join_arms(ends, call);
        Some(())
    }

    fn compile_switch(&mut self, call: Call) -> Option<()> {
        let words = &self.stack[call.first..];
        let mut computed =
            (0..words.len()).filter(|&at| self.get_constant_value(&words[at]).is_none());
        let (Some(subject), None) = (computed.next(), computed.next()) else { return None };
        // The subject is the word before the list of arms, or the one after `--`.
        let follows_dashes = subject > 0
            && self.get_constant_value(&words[subject - 1]).is_some_and(|word| word == "--");
        (follows_dashes || subject == 0 && words.len() == 2).then_some(())?;
        let args: Vec<_> = words
            .iter()
            .map(|entry| self.get_constant_value(entry).cloned().unwrap_or_default())
            .collect();
        let switch::Plan { is_glob, nocase, arms } = switch::build_switch_plan(&args)?;
        let arms: Vec<_> = arms
            .into_iter()
            .map(|(pattern, body)| Some((pattern, Part::parse(body)?)))
            .collect::<Option<_>>()?;

        self.read_pending(call.depth);
        let site = self.code.switches.len();
        self.code.switches.push(match is_glob {
            true => Arms::Glob { nocase, arms: Vec::new() },
            false => Arms::Exact(Table::new()),
        });
        self.emit(Instruction::Switch {
            subject: self.stack[call.first + subject].operand,
            site: site as u32,
        });
        self.stack.truncate(call.depth);
        let mut unmatched = self.emit_jump(Instruction::Jump { target: 0 });
        let mut ends = Jumps::new();
        let mut patterns = Vec::new();
        for (position, (pattern, body)) in arms.iter().enumerate() {
            patterns.push(pattern);
            // Patterns that fall through to one body share its code.
            if arms.get(position + 1).is_some_and(|(_, next)| next.is_same_word_as(body)) {
                continue;
            }
            let label = self.create_label();
            for pattern in patterns.drain(..) {
                match (pattern, &mut self.code.switches[site]) {
                    (Some(pattern), Arms::Exact(arms)) => {
                        arms.get_or_insert_with(&pattern.text(), || (pattern.clone(), label));
                    }
                    (Some(pattern), Arms::Glob { arms, .. }) => arms.push((pattern.clone(), label)),
                    (None, _) => self.patch_jumps_to_next(std::mem::take(&mut unmatched)),
                }
            }
            self.compile_arm(Some(body), call);
            ends.extend(self.emit_jump(Instruction::Jump { target: 0 }));
        }
        self.patch_jumps_to_next(unmatched);
        self.compile_arm(None, call);
        self.join_arms(ends, call);
        Some(())
    }

    /// Compiles a `while` or `for`. The test comes last, so that an iteration takes one jump.
    fn compile_conditional_loop(&mut self, parts: &LoopParts) {
        self.loops.push(LoopExits::default());
        let statement = |builder: &mut Self, part: &Option<Part>, phase| {
            part.iter().for_each(|part| {
                builder.compile_inlined(
                    part,
                    parts.create_continuation(phase),
                    |builder, script| builder.compile_script(script, false),
                )
            });
        };
        statement(self, &parts.start, Phase::Start);
        let enter = self.emit_jump(Instruction::Jump { target: 0 });
        let top = self.create_label();
        let exits = self.compile_loop_body(|builder| {
            builder.compile_inlined(
                &parts.body,
                parts.create_continuation(Phase::Body),
                |builder, script| builder.compile_script(script, false),
            );
        });
        self.patch_jumps_to_next(exits.continues);
        statement(self, &parts.next, Phase::Next);
        self.patch_jumps_to_next(enter);
        let repeats = self.compile_inlined(
            &parts.test,
            parts.create_continuation(Phase::Test),
            |builder, script| {
                builder.emit(Instruction::Tick { fuel: builder.compute_fuel_since(top) });
                builder.compile_condition(script, true)
            },
        );
        self.patch_jumps(repeats, top);
        self.patch_jumps_to_next(exits.breaks);
        self.loops.pop();
    }

    pub fn compute_fuel_since(&self, label: u32) -> u32 {
        1 + (self.code.instructions.len() as u32 - label) / 8
    }

    /// Compiles the body of the innermost loop, and returns the jumps out of it.
    pub fn compile_loop_body(&mut self, body: impl FnOnce(&mut Self)) -> LoopExits {
        let innermost = self.loops.len() - 1;
        self.loops[innermost].body_depth = Some(self.stack.len());
        body(self);
        std::mem::take(&mut self.loops[innermost])
    }

    /// Compiles `return`, `break` or `continue`.
    pub fn compile_control_transfer(&mut self, name: &str, call: Call) -> Option<()> {
        let (count, breaks) = (self.stack.len() - call.first, name == "break");
        let jumps_within = self.loops.last().map(|exits| exits.body_depth == Some(call.depth));
        let instruction = match (name, count, jumps_within) {
            ("return", ..) if self.guards > 0 => return None,
            ("return", 0, _) => Instruction::Return { result: Operand::NONE },
            ("return", 1, _) => Instruction::Return { result: self.peek_operand() },
            ("return", ..) | (.., Some(false)) => return None,
            (.., Some(true)) => Instruction::Jump { target: 0 },
            (.., None) => Instruction::Escape { breaks },
        };
        self.read_pending(call.depth);
        let jump = self.emit_jump(instruction);
        if let (Instruction::Jump { .. }, Some(exits)) = (instruction, self.loops.last_mut()) {
            if breaks { &mut exits.breaks } else { &mut exits.continues }.extend(jump);
        }
        self.stack.truncate(call.depth);
        self.push_if_needed(call.needs_result, Operand::NONE);
        Some(())
    }
}
