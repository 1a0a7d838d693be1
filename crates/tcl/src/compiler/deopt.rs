//! Converts a compiled frame into the equivalent walker frames.

use super::code::{
    Bank, Code, Context, Continuation, Instruction, Operand, Point, Saved, Traversal,
};
use crate::commands::branch::If;
use crate::commands::dict::DictLoop;
use crate::commands::errors::Catch;
use crate::commands::foreach::Foreach;
use crate::commands::handlers::{Stage, Try};
use crate::commands::loops::Loop;
use crate::exception::{self, Exception, Result};
use crate::interp::Interp;
use crate::syntax::Script;
use crate::value::Value;
use crate::vm::{Action, Fiber, Frame, ScriptFrame, Site, Task};

impl Code {
    /// Returns the point of a frame that is in a call, or paused, at `position`.
    fn get_suspension_point(&self, position: u32) -> &Point {
        match self.instructions[position as usize] {
            Instruction::Call { site, .. } => &self.calls[site as usize].waiting,
            _ => &self.points[position as usize],
        }
    }

    /// Returns the contexts of `point`, innermost first, each with its current token.
    fn iter_contexts_at(&self, point: &Point) -> impl Iterator<Item = (&Context, Option<u32>)> {
        let to_parent = |&(index, _): &(u32, _)| {
            let context = &self.contexts[index as usize];
            (index != 0).then_some((context.parent, Some(context.call)))
        };
        std::iter::successors(Some((point.context, point.position)), to_parent)
            // A loop compiled as its own unit has no enclosing script.
            .filter(|&(index, _)| index != 0 || self.loop_head.is_empty())
            .map(|(index, position)| (&self.contexts[index as usize], position))
    }

    /// Returns the commands that `frame` is running, innermost first.
    pub(crate) fn iter_sites(&self, frame: &ScriptFrame) -> impl Iterator<Item = Site> {
        let site = move |(context, position): (&Context, Option<u32>)| match &context.script {
            Some(script) => Site::new(script, position?, &context.origin),
            None => Site::new(&frame.script, position?, &frame.origin),
        };
        self.iter_contexts_at(self.get_suspension_point(frame.position)).filter_map(site)
    }

    /// Whether `point` is in a script of `catch` or `try`.
    fn is_guarded(&self, point: &Point) -> bool {
        use Continuation::{Catch, Finally, Try};
        self.iter_contexts_at(point)
            .any(|(it, _)| matches!(it.continuation, Catch { .. } | Try { .. } | Finally { .. }))
    }

    /// Returns whether a `return` from the call at `position` propagates through the frame
    /// uncaught.
    pub(crate) fn is_return_unguarded(&self, position: u32) -> bool {
        !self.is_guarded(self.get_suspension_point(position))
    }

    /// Records that a frame of `script` was deoptimised at `point`.
    fn record_deoptimisation(&self, script: &Script, point: &Point) {
        if self.is_guarded(point) && self.guards.record_failure() {
            self.is_invalidated.set(true);
            script.code.raises_often.set(true);
        }
    }

    fn restore_value(&self, saved: Saved, temporaries: &mut [Value]) -> Value {
        let value = match saved.operand.is(Bank::Temporary) {
            true => std::mem::take(&mut temporaries[saved.operand.index()]),
            false => self.constants[saved.operand.index()].clone(),
        };
        match saved.array {
            Operand::NONE => value,
            array => format!("{}({value})", self.constants[array.index()]).into(),
        }
    }
}

impl Continuation {
    /// Rebuilds the walker's task, popping its values from `stack`.
    fn restore_task(&self, stack: &mut Vec<Value>) -> Option<Task> {
        Some(match self {
            Self::None => return None,
            Self::If { args, clause } => If { args: args.to_vec(), clause: *clause }.into(),
            Self::Loop { args, phase } => Loop { args: args.to_vec(), phase: *phase }.into(),
            Self::Iteration { held, skip, traversal } => {
                let mut args = stack.split_off(stack.len() - held);
                let collected = args.pop().filter(|_| *traversal == Traversal::Mapping);
                let started = args.pop()?.as_int().ok()?.try_into().ok()?;
                args.drain(..*skip);
                match traversal {
                    Traversal::Entries => DictLoop::from_progress(&args, started).ok()?.into(),
                    _ => Foreach { args, started, collected }.into(),
                }
            }
            Self::Catch { result_var } => {
                Catch { result_var: result_var.clone(), options_var: None }.into()
            }
            Self::Try { args } => Try { args: args.to_vec(), stage: Stage::Body }.into(),
            Self::Finally { args } => {
                let stage = Stage::Finally { pending: Ok(stack.pop()?) };
                Try { args: args.to_vec(), stage }.into()
            }
        })
    }
}

impl Fiber {
    /// Replaces the compiled frame on top with the walker's frames for `point`.
    fn restore_walker_frames(&mut self, code: &Code, point: &Point) {
        let Some(Frame::Script(unit)) = self.frames.pop() else { return };
        let mut temporaries = self.stack.split_off(unit.base as usize);
        let saved = &code.saved[point.stack.start as usize..point.stack.end as usize];
        let mut values = saved.iter().map(|&saved| code.restore_value(saved, &mut temporaries));
        let contexts: Vec<_> = code.iter_contexts_at(point).collect();
        let mut taken = 0;
        let mut own_body =
            (!code.loop_head.is_empty()).then(|| Script::create_source_value(&unit.script));
        for (context, position) in contexts.into_iter().rev() {
            self.stack.extend(values.by_ref().take(context.base - taken));
            taken = context.base;
            let mut task = context.continuation.restore_task(&mut self.stack);
            // A loop's code holds only a copy of the body. The original is needed, because the code
            // is cached in it.
            if let (Some(body), Some(Task::Loop(outermost))) = (own_body.take(), &mut task) {
                outermost.args.pop();
                outermost.args.push(body);
            }
            self.frames.extend(task.map(Frame::Task));
            let (script, origin, inlining) = match &context.script {
                Some(script) => (script.clone(), context.origin.clone(), context.inlining),
                None => (unit.script.clone(), unit.origin.clone(), unit.inlining),
            };
            let base = self.stack.len() as u32;
            let frame = position.map(|position| ScriptFrame {
                script,
                code: None,
                position,
                base,
                origin,
                inlining,
            });
            self.frames.extend(frame.map(Frame::Script));
        }
        self.stack.extend(values);
    }

    fn deoptimise_top(&mut self) {
        if let Some(Frame::Script(ScriptFrame { code: Some(code), position, .. })) =
            self.frames.last()
        {
            let (code, position) = (code.clone(), *position);
            self.restore_walker_frames(&code, code.get_suspension_point(position));
        }
    }

    /// Converts every compiled frame into the equivalent walker frames.
    pub fn deoptimise(&mut self) {
        let (frames, mut stack) =
            (std::mem::take(&mut self.frames), std::mem::take(&mut self.stack));
        let with_values = |frame: Frame| match &frame {
            Frame::Script(script) => (stack.split_off(script.base as usize), frame),
            _ => (Vec::new(), frame),
        };
        let top_down: Vec<_> = frames.into_iter().rev().map(with_values).collect();
        for (values, mut frame) in top_down.into_iter().rev() {
            if let Frame::Script(script) = &mut frame {
                script.base = self.stack.len() as u32;
            }
            self.stack.extend(values);
            self.frames.push(frame);
            self.deoptimise_top();
        }
    }
}

impl Interp {
    /// Deoptimises the script frame on top, if it is compiled. It must be in a call, or paused.
    pub(crate) fn deoptimise_suspended_frame(&mut self) {
        let frame = self.fiber.top_script_frame_mut();
        if let Some(code) = &frame.code {
            code.record_deoptimisation(&frame.script, code.get_suspension_point(frame.position));
            self.fiber.deoptimise_top();
        }
    }

    /// Deoptimises the top frame, so that the walker executes the instruction that bailed out.
    #[cold]
    pub(super) fn bail_out_to_walker(&mut self) -> Result<Action> {
        let frame = self.fiber.top_script_frame_mut();
        let Some(code) = frame.code.clone() else { return self.interpret_tokens() };
        let point = &code.points[frame.position as usize];
        code.record_deoptimisation(&frame.script, point);
        self.fiber.restore_walker_frames(&code, point);
        // The walker may pause at its next command, so consume fuel here to keep a loop from
        // spinning without cost.
        self.machine.fuel.consume(1);
        match point.position {
            Some(_) => self.interpret_tokens(),
            None => Err(Exception::new(exception::Code::CONTINUE, 0, Value::EMPTY)),
        }
    }
}
