//! The VM's call stack.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Action, Body, Inlining, Origin, Task};
use crate::compiler::Code;
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::interp::namespace::NamespaceId;
use crate::interp::scope::Scope;
use crate::syntax::{Grammar, Script};
use crate::value::moves::{push, truncate};
use crate::value::{Form, Repr, Value};

/// The maximum number of frames of any kind for each level of the recursion limit.
const FRAMES_PER_LEVEL: usize = 100;

/// One stack of calls: the main one, or a coroutine's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Fiber {
    pub frames: Vec<Frame>,
    /// The values that script frames have computed and not yet used.
    pub stack: Vec<Value>,
    /// The first is the global level.
    #[expect(clippy::vec_box, reason = "a call moves a pointer, not a whole scope")]
    pub scopes: Vec<Box<Scope>>,
    /// The index of the current scope.
    pub scope: usize,
    /// The number of frames that count toward the recursion limit.
    pub depth: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Frame {
    Script(ScriptFrame),
    /// A built-in command that is waiting for an action of its own.
    Task(Task),
    CloseScope,
    RestoreScope(usize),
}

/// A script or an expression that is being evaluated.
pub(crate) struct ScriptFrame {
    pub script: Rc<Script>,
    /// If there is code, `position` is an instruction of it. Otherwise it is a token of the script.
    pub code: Option<Rc<Code>>,
    /// The current instruction or token. It stays on a call until the call's result arrives.
    pub position: u32,
    /// Where this frame's values start on the stack.
    pub base: u32,
    pub origin: Origin,
    pub inlining: Inlining,
}

impl ScriptFrame {
    /// Returns whether the result that this uncompiled frame is waiting for becomes its own result.
    #[inline]
    pub fn is_at_tail_call(&self) -> bool {
        self.position as usize + 1 == self.script.tokens.len()
            && !matches!(self.origin, Origin::Proc(_) | Origin::Program(_))
    }
}

impl Fiber {
    pub fn new(global: NamespaceId) -> Self {
        Self {
            scopes: vec![Box::new(Scope { namespace: global, ..Scope::default() })],
            ..Self::default()
        }
    }

    /// Returns the top frame, which must be a script frame.
    #[inline(always)]
    pub fn top_script_frame_mut(&mut self) -> &mut ScriptFrame {
        match self.frames.last_mut() {
            Some(Frame::Script(frame)) => frame,
            _ => unreachable!("only a script frame is ever run"),
        }
    }

    #[inline(always)]
    fn push_script(
        &mut self,
        script: Rc<Script>,
        code: Option<Rc<Code>>,
        position: u32,
        origin: Origin,
        inlining: Inlining,
    ) {
        self.depth += u32::from(inlining == Inlining::Never);
        let base = self.stack.len() as u32;
        push(
            &mut self.frames,
            Frame::Script(ScriptFrame { script, code, position, base, origin, inlining }),
        );
    }

    /// Pushes a frame with the registers and slots that its code uses.
    #[inline(always)]
    pub fn push_compiled(
        &mut self,
        script: Rc<Script>,
        code: Rc<Code>,
        origin: Origin,
        inlining: Inlining,
    ) {
        self.scopes[self.scope].ensure_slot_count(code.locals);
        self.push_code(script, code, origin, inlining);
    }

    /// Like [`Fiber::push_compiled`], in a scope that has the slots.
    #[inline(always)]
    pub fn push_code(
        &mut self,
        script: Rc<Script>,
        code: Rc<Code>,
        origin: Origin,
        inlining: Inlining,
    ) {
        let temporaries = code.temporaries;
        self.push_script(script, Some(code), 0, origin, inlining);
        self.stack.extend((0..temporaries).map(|_| Value::EMPTY));
    }
}

impl Interp {
    /// Pushes a frame for `body`, and returns the action that starts it.
    pub(crate) fn enter_body(&mut self, body: Body) -> Result<Action> {
        let Body { source, grammar, origin, inlining } = body;
        if inlining == Inlining::Never {
            self.check_depth()?;
        } else if self.fiber.frames.len() > FRAMES_PER_LEVEL
            && self.fiber.frames.len()
                > self.current_interp().recursion_limit as usize * FRAMES_PER_LEVEL
        {
            return Err(build_recursion_error());
        }
        if let (Grammar::Expression, Repr::Int(_)) = (grammar, &source.0) {
            return Ok(Action::Done(source));
        }
        let script = Script::parse_cached(&source, grammar)?;
        if let (Grammar::Script, Form::List) = (grammar, source.form())
            && let Some(items @ [_, ..]) = source.get_cached_elements()
        {
            // A list is one command, and its words are ready.
            let (mut words, call) =
                (self.machine.take_word_buffer(), script.tokens.len() as u32 - 1);
            wayfare_engine::meter::reserve(size_of_val(items));
            words.extend_from_slice(items);
            self.fiber.push_script(script, None, call, origin, inlining);
            return self.invoke_words(words);
        }
        match self.get_or_compile_code(&script) {
            Some(code) => self.fiber.push_compiled(script, code, origin, inlining),
            None => self.fiber.push_script(script, None, 0, origin, inlining),
        }
        Ok(Action::Run)
    }

    /// Pushes the body of the procedure whose scope has just been opened, compiled if it is hot.
    #[inline(never)]
    pub(crate) fn prepare_body(&mut self) -> Result<()> {
        let proc = self.scope().proc.clone().expect("the scope is a procedure's");
        let script = match proc.script.get() {
            Some(script) => script.clone(),
            None => Script::parse_cached(&proc.body, Grammar::Script)
                .inspect_err(|_| self.close_scope())?,
        };
        proc.script.get_or_init(|| script.clone());
        let (code, origin) = (self.get_or_compile_code(&script), Origin::Proc(self.fiber.scope));
        proc.code.replace(code.clone());
        match code {
            Some(code) => self.fiber.push_compiled(script, code, origin, Inlining::Never),
            None => self.fiber.push_script(script, None, 0, origin, Inlining::Never),
        }
        Ok(())
    }

    /// Removes the script frame on top, with its values.
    #[inline(never)]
    pub(crate) fn drop_script(&mut self) {
        let ScriptFrame { origin, .. } = self.fiber.top_script_frame_mut();
        match origin {
            Origin::At(_) | Origin::File(_) | Origin::Program(_) => *origin = Origin::Unknown,
            Origin::Unknown | Origin::Passed | Origin::Proc(_) => {}
            Origin::Word { .. } | Origin::Part { .. } => {}
        }
        // Nothing here takes the address of the frame, so it is not copied to be dropped.
        let (base, inlining) = match self.fiber.frames.pop() {
            Some(Frame::Script(ScriptFrame { origin, script, code, base, inlining, .. })) => {
                std::mem::forget(origin);
                drop(code);
                drop(script);
                (base, inlining)
            }
            // `top_script_frame_mut` has ruled this out.
            other => return std::mem::forget(other),
        };
        self.fiber.depth -= u32::from(inlining == Inlining::Never);
        truncate(&mut self.fiber.stack, base as usize);
    }

    /// Fails if one more level would pass the recursion limit.
    #[inline(always)]
    pub(crate) fn check_depth(&mut self) -> Result<()> {
        if self.fiber.depth < self.machine.lowest_recursion_limit {
            Ok(())
        } else {
            self.check_recursion_limit()
        }
    }

    #[inline(never)]
    fn check_recursion_limit(&mut self) -> Result<()> {
        if self.machine.lowest_recursion_limit == 0 {
            let limits = self.interps.values().map(|realm| realm.recursion_limit);
            self.machine.lowest_recursion_limit = limits.min().unwrap_or(0);
        }
        if self.fiber.depth >= self.current_interp().recursion_limit {
            Err(build_recursion_error())
        } else {
            Ok(())
        }
    }

    /// Runs the script frame on top from where it is.
    pub(super) fn run_script(&mut self) -> Result<Action> {
        if self.fiber.top_script_frame_mut().code.is_some() {
            self.execute_compiled_frame(None)
        } else {
            self.interpret_tokens()
        }
    }

    /// Passes `result` to the top script frame and resumes it.
    pub(super) fn continue_script(&mut self, result: Value) -> Result<Action> {
        let frame = self.fiber.top_script_frame_mut();
        if frame.code.is_some() {
            return self.execute_compiled_frame(Some(result));
        }
        frame.position += 1;
        self.fiber.stack.push(result);
        self.interpret_tokens()
    }
}

pub(crate) fn build_recursion_error() -> Exception {
    Exception::error("too many nested evaluations (infinite loop?)")
        .with_code(["TCL", "LIMIT", "STACK"])
}
