//! `info frame`: the commands that are running, and where they were written.
//!
//! tclsh has one level for each script that it compiles, so the body of an `if` or a loop shares
//! the level of the script around it.

use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::command::CommandKind;
use crate::interp::scope::ScopeKind;
use crate::value::Value;
use crate::vm::{Action, Fiber, Frame, Inlining, Origin, ScriptFrame, Site};

/// A script frame.
struct RunningScript {
    /// The index of the frame's fiber among the active fibers.
    fiber: usize,
    index: usize,
    /// The newest scope when the frame started. `uplevel` does not change it.
    scope: usize,
    site: Site,
    /// Whether tclsh would inline the script into the enclosing script, if it is a literal word
    /// there.
    is_inlinable: bool,
}

/// One level: a command of one running script.
struct Level {
    /// Indices into the running scripts: `inner` is the command's script, and `outer` the outermost
    /// script that tclsh would have compiled together with it.
    inner: usize,
    outer: usize,
}

pub(super) fn run_frame(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    interp.deoptimise_active_fibers();
    let fibers = interp.iter_active_fibers().enumerate();
    let scripts: Vec<_> =
        fibers.flat_map(|(number, fiber)| list_running_scripts(interp, fiber, number)).collect();
    let levels = compute_levels(&scripts);
    let Some(word) = args.first() else { return Ok(Action::done(levels.len())) };
    let number = word.as_i32()?;
    let distance = number.unsigned_abs() as usize;
    let outward = if number > 0 { levels.len().checked_sub(distance) } else { Some(distance) };
    match outward.and_then(|outward| levels.get(outward)) {
        Some(level) => Ok(Action::done(describe_level(interp, &scripts, level))),
        None => bail!(["TCL", "LOOKUP", "LEVEL", word], "bad level \"{word}\""),
    }
}

/// Returns the script frames of `fiber` that belong to the current interpreter, innermost first.
fn list_running_scripts(interp: &Interp, fiber: &Fiber, number: usize) -> Vec<RunningScript> {
    wayfare_engine::meter::work(fiber.frames.len());
    let is_in_current_interp =
        |scope: usize| interp.namespaces[fiber.scopes[scope].namespace].global == interp.global();
    let (mut scripts, mut current, mut newest) = (Vec::new(), fiber.scope, fiber.scopes.len() - 1);
    for (index, frame) in fiber.frames.iter().enumerate().rev() {
        if let Frame::Script(frame) = frame
            && is_in_current_interp(current)
            && let Some(site) = Site::new(&frame.script, frame.position, &frame.origin)
        {
            let scope = if is_in_current_interp(newest) { newest } else { current };
            let is_inlinable = match frame.inlining {
                Inlining::Never => matches!(frame.origin, Origin::Part { .. }),
                Inlining::InProcs => fiber.scopes[current].proc.is_some(),
                Inlining::Always => true,
            };
            scripts.push(RunningScript { fiber: number, index, scope, site, is_inlinable });
        }
        match frame {
            Frame::CloseScope | Frame::Script(ScriptFrame { origin: Origin::Proc(_), .. }) => {
                (current, newest) = (fiber.scopes[newest].caller, newest.saturating_sub(1));
            }
            Frame::RestoreScope(previous) => current = *previous,
            _ => {}
        }
    }
    scripts
}

/// Returns the offset in `parent` of the script of `running`, if tclsh would have inlined it.
fn find_inlined_offset(running: &RunningScript, parent: &RunningScript) -> Option<usize> {
    let (site, outer) = (&running.site, &parent.site);
    outer
        .script
        .get_literal(outer.get_command().words.first()?)
        .filter(|_| running.is_inlinable && running.fiber == parent.fiber && !outer.is_program)?;
    outer.find_body_offset(&site.origin, &site.script.source)
}

/// Groups `scripts` into levels, innermost first.
fn compute_levels(scripts: &[RunningScript]) -> Vec<Level> {
    let (mut levels, mut inner) = (Vec::new(), 0);
    for (outer, running) in scripts.iter().enumerate() {
        let parent = scripts.get(outer + 1);
        if parent.and_then(|parent| find_inlined_offset(running, parent)).is_some() {
            continue;
        }
        levels.push(Level { inner, outer });
        inner = outer + 1;
    }
    levels
}

fn describe_level(interp: &mut Interp, scripts: &[RunningScript], level: &Level) -> Value {
    let RunningScript { fiber: number, index, scope, site, .. } = &scripts[level.inner];
    let command = site.get_command();
    let fiber = interp.iter_active_fibers().nth(*number).unwrap_or(&interp.fiber);
    let anchor = fiber.resolve_anchor(fiber.iter_sites(*index), &site.origin, &site.script.source);
    // File paths are hidden from a safe interpreter.
    let anchor =
        anchor.filter(|anchor| !anchor.file.is_empty() && !interp.current_interp().is_safe);
    let mut entries: Vec<(&str, Value)> = match anchor {
        Some(anchor) => {
            let line = anchor.to_file_line(command.span.start, command.line);
            vec![("type", "source".into()), ("line", line.into()), ("file", anchor.file)]
        }
        None => {
            let lines_before = scripts[level.inner..=level.outer].windows(2).filter_map(|pair| {
                Some(pair[1].site.compute_line_at(find_inlined_offset(&pair[0], &pair[1])?) - 1)
            });
            let is_proc = matches!(scripts[level.outer].site.origin, Origin::Proc(_));
            let line = command.line + lines_before.sum::<u32>();
            vec![("type", if is_proc { "proc" } else { "eval" }.into()), ("line", line.into())]
        }
    };
    entries.push(("cmd", site.script.quote_command(command, usize::MAX).into()));
    let (current, own) = (interp.scope().level, fiber.scopes[*scope].level);
    match &fiber.scopes[*scope].kind {
        ScopeKind::Method(call) => entries.extend(interp.get_method_frame_entries(&call.clone())),
        _ => entries.extend(find_procedure_entry(interp, *number, *scope)),
    }
    let is_caller = |found| (*number, found) == (0, *scope) || own == 0;
    if interp.find_scope_at_level(own).is_some_and(is_caller) {
        entries.push(("level", (current - own).into()));
    }
    Value::list(entries.into_iter().flat_map(|(key, value)| [key.into(), value]))
}

/// Returns the `proc` or `lambda` entry for the scope at `index` in `fiber`.
fn find_procedure_entry(
    interp: &mut Interp,
    fiber: usize,
    index: usize,
) -> Option<(&'static str, Value)> {
    let scope = &interp.iter_active_fibers().nth(fiber)?.scopes[index];
    let proc = scope.proc.clone()?;
    if matches!(scope.kind, ScopeKind::Lambda) {
        return Some(("lambda", scope.words.get(1)?.clone()));
    }
    let is_same_proc = |interp: &Interp, id| matches!(&interp.commands[id].kind, CommandKind::Proc(other) if std::rc::Rc::ptr_eq(other, &proc));
    let (namespace, called) = (scope.namespace, scope.words.first()?.clone());
    let by_name =
        interp.find_command_in(namespace, crate::interp::name::split_tail(&called.text()).1);
    // It may have been called through an import, or renamed since.
    let mut candidates = by_name.into_iter().chain(interp.commands.keys());
    let command = candidates.find(|&id| is_same_proc(interp, id))?;
    Some(("proc", interp.get_full_command_name(command)))
}
