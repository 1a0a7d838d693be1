//! Emits instructions while simulating the walker's stack.
//!
//! A stack entry is a constant, the temporary for its depth, or a *pending* variable that has not
//! been read yet, so that the consuming instruction can read it in place. Variables stay pending
//! only until the next side effect. That makes it safe to deoptimise to the lowest pending variable
//! and let the walker re-execute everything after it.

use std::rc::Rc;

use wayfare_engine::meter;

use super::Target;
use super::code::{
    Bank, Code, Context, Continuation, Instruction, List, Named, Operand, Point, Saved,
};
use crate::interp::procedure::Proc;
use crate::interp::{Interp, name};
use crate::syntax::Script;
use crate::value::{Table, Value};
use crate::vm::{Body, Inlining, Origin};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub operand: Operand,
    /// See [`Saved::array`].
    pub array: Operand,
    /// The context and the token that pushed it.
    pushed_at: (u32, u32),
}

/// The indices of jump instructions whose targets are not yet patched.
pub(super) type Jumps = Vec<usize>;

/// An inlined loop, for the `break` and `continue` in it.
#[derive(Default)]
pub(super) struct LoopExits {
    /// The stack depth in the loop body, while the body is being compiled.
    pub body_depth: Option<usize>,
    pub breaks: Jumps,
    pub continues: Jumps,
}

pub(super) struct Builder<'a> {
    pub interp: &'a mut Interp,
    pub code: Code,
    pub stack: Vec<Entry>,
    pub loops: Vec<LoopExits>,
    /// The walker's equivalent context. `position` is the token index in it.
    pub context: u32,
    pub position: u32,
    /// The number of enclosing inlined scripts.
    pub nesting: usize,
    /// The number of those that are scripts of `catch` or `try`.
    pub guards: usize,
    pub inlines_guards: bool,
    proc: Option<Rc<Proc>>,
    /// The index of each namespace variable in [`Code::named`].
    named: Table<usize>,
    /// The temporary of each depth that has needed one.
    temporaries: Vec<Option<Operand>>,
    /// The index of the last jump target.
    last_label: usize,
}

impl<'a> Builder<'a> {
    pub fn new(interp: &'a mut Interp, target: Target, inlines_guards: bool) -> Self {
        let (origin, inlining) = (Origin::Unknown, Inlining::Always);
        let unit = Context {
            parent: 0,
            call: 0,
            continuation: Continuation::None,
            script: None,
            origin,
            inlining,
            base: 0,
        };
        let code =
            Code { target, contexts: vec![unit], constants: vec![Value::EMPTY], ..Code::default() };
        let proc = interp.scope().proc.clone();
        Self {
            interp,
            code,
            stack: Vec::new(),
            loops: Vec::new(),
            context: 0,
            position: 0,
            nesting: 0,
            guards: 0,
            inlines_guards,
            proc,
            named: Table::new(),
            temporaries: Vec::new(),
            last_label: 0,
        }
    }

    pub fn compile_script_unit(mut self, script: &Script) -> Code {
        self.emit(Instruction::Tick { fuel: 1 });
        self.compile_script(script, true);
        self.finish()
    }

    /// Ends the unit with the value on top.
    pub fn finish(mut self) -> Code {
        self.emit(Instruction::End { result: self.peek_operand() });
        self.code
    }

    pub fn add_constant(&mut self, value: Value) -> Operand {
        self.code.constants.push(value);
        Operand::new(Bank::Constant, self.code.constants.len() - 1)
    }

    pub fn get_constant_value(&self, entry: &Entry) -> Option<&Value> {
        (entry.operand.is(Bank::Constant)).then(|| &self.code.constants[entry.operand.index()])
    }

    /// Returns the values of the entries from `depth` up, if all are constants.
    pub fn collect_constants(&self, depth: usize) -> Option<Rc<[Value]>> {
        self.stack[depth..].iter().map(|entry| self.get_constant_value(entry).cloned()).collect()
    }

    pub fn is_in_proc(&self) -> bool {
        self.proc.is_some()
    }

    /// Returns the operand for the scalar or array `name`.
    pub fn resolve_variable(&mut self, name: &str) -> Operand {
        if let Some(proc) = self.proc.as_ref().filter(|_| !name::is_qualified(name)) {
            let slot = proc.layout.get_or_add_slot(name);
            self.code.locals = self.code.locals.max(slot + 1);
            return Operand::new(Bank::Local, slot);
        }
        let index = self.named.get_or_insert_with(name, || {
            self.code.named.push(Named { name: name.into(), ..Named::default() });
            (name.into(), self.code.named.len() - 1)
        });
        Operand::new(Bank::Named, *index)
    }

    pub fn add_operand_list(&mut self, operands: impl IntoIterator<Item = Operand>) -> List {
        let start = self.code.operands.len() as u32;
        self.code.operands.extend(operands);
        List { start, end: self.code.operands.len() as u32 }
    }

    /// Adds the operands of the entries from `depth` up as an operand list.
    pub fn add_stack_operands(&mut self, depth: usize) -> List {
        let operands: Vec<_> = self.stack[depth..].iter().map(|entry| entry.operand).collect();
        self.add_operand_list(operands)
    }

    pub fn peek_operand(&self) -> Operand {
        self.stack.last().map_or(Operand::NONE, |entry| entry.operand)
    }

    pub fn push(&mut self, operand: Operand) {
        self.stack.push(Entry {
            operand,
            array: Operand::NONE,
            pushed_at: (self.context, self.position),
        });
    }

    pub fn push_constant(&mut self, value: Value) {
        let constant = self.add_constant(value);
        self.push(constant);
    }

    pub fn get_temporary(&mut self, depth: usize) -> Operand {
        self.temporaries.resize(self.temporaries.len().max(depth + 1), None);
        *self.temporaries[depth].get_or_insert_with(|| {
            self.code.temporaries += 1;
            Operand::new(Bank::Temporary, self.code.temporaries - 1)
        })
    }

    /// Emits an instruction that replaces the entries from `depth` up with its result.
    pub fn emit_with_result(
        &mut self,
        depth: usize,
        instruction: impl FnOnce(Operand) -> Instruction,
    ) {
        let to = self.get_temporary(depth);
        self.emit(instruction(to));
        self.stack.truncate(depth);
        self.push(to);
    }

    /// Pops the top entry, whose value is unused.
    pub fn discard_top(&mut self) {
        match self.peek_operand() {
            from if from.is(Bank::Constant) => {}
            from => self.emit(Instruction::Move { to: Operand::NONE, from }),
        }
        self.stack.pop();
    }

    /// Moves the entry at `depth` into its temporary.
    pub fn materialize_entry(&mut self, depth: usize) {
        let (to, from) = (self.get_temporary(depth), self.stack[depth].operand);
        if to != from {
            self.emit(Instruction::Move { to, from });
            self.stack[depth].operand = to;
        }
    }

    /// Reads the pending variables below `depth`, as must be done before a side effect or a branch.
    pub fn read_pending(&mut self, depth: usize) {
        for below in 0..depth {
            if self.stack[below].operand.is_variable() {
                self.materialize_entry(below);
            }
        }
    }

    pub fn emit(&mut self, instruction: Instruction) {
        let point = match self.stack.iter().position(|entry| entry.operand.is_variable()) {
            Some(depth) => {
                let (context, position) = self.stack[depth].pushed_at;
                Point { context, position: Some(position), ..self.create_point(depth) }
            }
            None => self.create_point(self.stack.len()),
        };
        meter::reserve(size_of::<(Instruction, Point)>());
        self.code.instructions.push(instruction);
        self.code.points.push(point);
    }

    /// Creates a deoptimisation point at the current position, with the entries below `depth`.
    pub fn create_point(&mut self, depth: usize) -> Point {
        meter::work(depth);
        let entries = self.stack[..depth]
            .iter()
            .map(|entry| Saved { operand: entry.operand, array: entry.array });
        let saved = &mut self.code.saved;
        // Successive points usually have the same stack prefix, so they share it.
        let last = self.code.points.last().map_or(0, |point| point.stack.start as usize);
        let start = if entries.clone().zip(&saved[last..]).all(|(new, old)| new == *old) {
            last
        } else {
            saved.len()
        };
        saved.extend(entries.skip(saved.len() - start));
        Point {
            context: self.context,
            position: Some(self.position),
            stack: start as u32..(start + depth) as u32,
        }
    }

    /// Returns the instruction that computed the temporary on top, if it is the only possible
    /// producer.
    pub fn find_producer(&mut self) -> Option<&mut Instruction> {
        let (peek_operand, count) = (self.peek_operand(), self.code.instructions.len());
        let last = self.code.instructions.last_mut().filter(|_| self.last_label < count)?;
        (peek_operand.is(Bank::Temporary)
            && get_destination(last).is_some_and(|to| *to == peek_operand))
        .then_some(last)
    }

    /// Emits a jump whose target [`Builder::patch_jumps_to_next`] sets.
    pub fn emit_jump(&mut self, instruction: Instruction) -> Jumps {
        self.emit(instruction);
        vec![self.code.instructions.len() - 1]
    }

    /// Marks the next instruction as a jump target and returns its index.
    pub fn create_label(&mut self) -> u32 {
        self.last_label = self.code.instructions.len();
        self.last_label as u32
    }

    pub fn patch_jumps_to_next(&mut self, jumps: Jumps) {
        if !jumps.is_empty() {
            let next_label = self.create_label();
            self.patch_jumps(jumps, next_label);
        }
    }

    pub fn patch_jumps(&mut self, jumps: Jumps, label: u32) {
        use Instruction::*;
        for jump in jumps {
            if let Jump { target }
            | Branch { target, .. }
            | Compare { target, .. }
            | CompareWith { target, .. }
            | CompareText { target, .. }
            | Link { target, .. }
            | LinkUp { target, .. }
            | LinkFrom { target, .. }
            | Declare { target, .. }
            | Fetch { target, .. }
            | Next { target, .. }
            | Iterate { target, .. } = &mut self.code.instructions[jump]
            {
                *target = label;
            }
        }
    }

    /// Calls `compile` in a new context for `part`, a script of the current command, whose
    /// continuation is `waiter`.
    pub fn compile_inlined<T>(
        &mut self,
        part: &Part,
        continuation: Continuation,
        compile: impl FnOnce(&mut Self, &Script) -> T,
    ) -> T {
        let (parent, call) = (self.context, self.position);
        let (script, origin, inlining) =
            (Some(part.script.clone()), part.body.origin.clone(), part.body.inlining);
        self.code.contexts.push(Context {
            parent,
            call,
            continuation,
            script,
            origin,
            inlining,
            base: self.stack.len(),
        });
        (self.context, self.position) = (self.code.contexts.len() as u32 - 1, 0);
        self.nesting += 1;
        let result = compile(self, &part.script);
        self.nesting -= 1;
        (self.context, self.position) = (parent, call);
        result
    }
}

/// A script or an expression that is an argument of an inlined command.
pub(super) struct Part {
    body: Body,
    script: Rc<Script>,
}

impl Part {
    /// Returns `None` if `body` does not parse. The command then reports the error at run time.
    pub fn parse(body: Body) -> Option<Self> {
        Some(Self { script: Script::parse_cached(&body.source, body.grammar).ok()?, body })
    }

    pub fn is_same_word_as(&self, other: &Self) -> bool {
        let word = |part: &Self| match part.body.origin {
            Origin::Word { from_end, element } => Some((from_end, element)),
            _ => None,
        };
        word(self).is_some() && word(self) == word(other)
    }
}

/// Returns the result operand of `instruction`, if it has no side effects.
pub(super) fn get_destination(instruction: &mut Instruction) -> Option<&mut Operand> {
    use Instruction::*;
    match instruction {
        Element { to, .. }
        | Concat { to, .. }
        | Add { to, .. }
        | Subtract { to, .. }
        | Multiply { to, .. } => Some(to),
        Binary { to, .. } | Unary { to, .. } | Canonical { to, .. } | Pure { to, .. } => Some(to),
        BinaryBy { to, .. } | ListIndex { to, .. } | ListLength { to, .. } => Some(to),
        AddConstant { to, .. } | Query { to, .. } => Some(to),
        Classify { to, .. } | CallConsuming { to, .. } => Some(to),
        _ => None,
    }
}
