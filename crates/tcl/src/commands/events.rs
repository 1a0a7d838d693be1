//! `after`, `vwait`, `update`, `fileevent` and `fcopy`.

use std::ops::ControlFlow::{Break, Continue};

use wayfare_engine::os::Direction;

use crate::events::schedule::{self, Entry};
use crate::events::{self, WaitMode, copy};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::variable_trace::{Operation, TraceStyle, VarTrace};
use crate::io::replay::ReplayContext;
use crate::value::{Number, Value, list};

const COPY: &str = "input output ?-size size? ?-command callback?";
const EVENT: &str = "channelId event ?script?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::replaying("after", "option ?arg ...?", run_after),
    Builtin::replaying("fcopy", COPY, run_fcopy),
    Builtin::replaying("fileevent", EVENT, run_fileevent),
    Builtin::replaying("update", "?idletasks?", run_update),
    Builtin::replaying("vwait", "name", run_vwait),
    Builtin::library("tcl::Bgerror", include_str!("library/bgerror.tcl")),
    Builtin::replaying("tcl::chan::copy", COPY, run_fcopy),
    Builtin::replaying("tcl::chan::event", EVENT, run_fileevent),
];

fn run_after(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (first, rest) = (&args[0], &args[1..]);
    if let Some(delay @ (Number::Int(_) | Number::Big(_))) = first.to_number() {
        let microseconds = (delay.to_double().max(0.0) * 1000.0) as i64;
        if rest.is_empty() && microseconds == 0 {
            return Ok(Value::EMPTY);
        }
        let due = schedule::read_agent_time(replay)?.saturating_add(microseconds);
        return match rest {
            [] => schedule::sleep_until(replay, due).map(|()| Value::EMPTY),
            _ => Ok(schedule_script(replay.interp, rest, Some(due))),
        };
    }
    let Ok(option) = first.match_keyword("argument", &["cancel", "idle", "info"]) else {
        bail!(
            ["TCL", "LOOKUP", "INDEX", "argument", first],
            "bad argument \"{first}\": must be cancel, idle, info, or an integer"
        );
    };
    match (option, rest) {
        ("cancel", []) => Err(Exception::usage("cancel id|command")),
        ("cancel", _) => Ok(cancel_after_event(replay.interp, &concat_words(rest))),
        ("idle", []) => Err(Exception::usage("idle script ?script ...?")),
        ("idle", _) => Ok(schedule_script(replay.interp, rest, None)),
        (_, []) => {
            let interp_id = replay.interp.global();
            let own = replay
                .interp
                .get_events()
                .schedule
                .iter_newest_first()
                .filter(|(_, entry)| entry.callback.realm == interp_id);
            Ok(Value::list(own.map(|(id, _)| format!("after#{id}"))))
        }
        (_, [id]) => match find_after_event(replay.interp, id) {
            Some((_, entry)) => Ok(Value::list([
                entry.callback.script.clone(),
                if entry.due.is_some() { "timer" } else { "idle" }.into(),
            ])),
            None => bail!(["TCL", "LOOKUP", "EVENT", id], "event \"{id}\" doesn't exist"),
        },
        _ => Err(Exception::usage("info ?id?")),
    }
}

fn concat_words(words: &[Value]) -> Value {
    if let [only] = words { only.clone() } else { list::concat_values(words) }
}

fn schedule_script(interp: &mut Interp, words: &[Value], due: Option<i64>) -> Value {
    let callback = interp.create_callback(concat_words(words));
    format!("after#{}", interp.get_events().schedule.add(Entry { callback, due })).into()
}

fn find_after_event<'a>(interp: &'a mut Interp, word: &Value) -> Option<(u64, &'a Entry)> {
    let (interp_id, id) = (interp.global(), word.text().strip_prefix("after#")?.parse().ok()?);
    Some((
        id,
        interp.get_events().schedule.get(id).filter(|entry| entry.callback.realm == interp_id)?,
    ))
}

fn cancel_after_event(interp: &mut Interp, word: &Value) -> Value {
    let (by_id, callback) =
        (find_after_event(interp, word).map(|(id, _)| id), interp.create_callback(word.clone()));
    let schedule = &mut interp.get_events().schedule;
    let by_script = || {
        schedule.iter_newest_first().find(|(_, entry)| entry.callback == callback).map(|(id, _)| id)
    };
    if let Some(id) = by_id.or_else(by_script) {
        schedule.cancel(id);
    }
    Value::EMPTY
}

/// Fails if the current interpreter has been cancelled, or has passed a limit.
fn check_interp_status(replay: &mut ReplayContext) -> Result<()> {
    replay.run_once(|replay| {
        let watch = &mut replay.interp.current_interp_mut().watch;
        let deletion =
            watch.is_deleted.then(crate::interp::child_interp::build_deleted_interp_error);
        deletion
            .or_else(|| watch.take_cancellation_error())
            .or_else(|| watch.limits.get_exceeded_error())
            .map_or(Ok(()), Err)
    })
}

fn run_update(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let option =
        args.first().map(|option| option.match_keyword("option", &["idletasks"])).transpose()?;
    let turn = if option.is_some() { WaitMode::IdleOnly } else { WaitMode::NoWait };
    replay.run_loop(|replay| match events::process_event(replay, turn)? {
        true => check_interp_status(replay).map(Continue),
        false => Ok(Break(Value::EMPTY)),
    })
}

/// Creates the trace that notifies a `vwait` of a write. Its script is the id `wait`.
fn create_vwait_trace(wait: u64) -> VarTrace {
    VarTrace {
        operations: vec![Operation::Write, Operation::Unset],
        script: wait.cast_signed().into(),
        style: TraceStyle::Hidden,
    }
}

impl Interp {
    /// If `trace` belongs to a `vwait`, ends that wait and returns true.
    pub(crate) fn complete_vwait(&mut self, trace: &VarTrace) -> bool {
        let Some(wait) =
            (trace.style == TraceStyle::Hidden).then(|| trace.script.to_number()).flatten()
        else {
            return false;
        };
        if let Number::Int(wait) = wait {
            self.get_events()
                .waits
                .entry(wait.cast_unsigned())
                .and_modify(|is_over| *is_over = true);
        }
        true
    }
}

fn run_vwait(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, global) = (args[0].text(), replay.interp.global());
    let wait = replay
        .run_once(|replay| {
            let var = replay.interp.ensure_var_in_namespace(global, (&name).into(), "trace")?;
            let waits = &mut replay.interp.get_events().waits;
            let wait = waits.last_key_value().map_or(0, |(last, _)| last.wrapping_add(1));
            waits.insert(wait, false);
            var.get_mut().traces.push(create_vwait_trace(wait));
            Ok(wait.cast_signed())
        })?
        .cast_unsigned();
    let iteration = |replay: &mut ReplayContext| {
        if !events::process_event(replay, WaitMode::Wait)? {
            let has_tk = replay.interp.get_io_state().screen.is_some();
            let reason = if has_tk { ", as no window is open" } else { "" };
            bail!(
                ["TCL", "EVENT", "NO_SOURCES"],
                "can't wait for variable \"{name}\": would wait forever{reason}"
            );
        }
        check_interp_status(replay)?;
        Ok(if replay.interp.get_events().waits.get(&wait) == Some(&false) {
            Continue(())
        } else {
            Break(())
        })
    };
    let outcome = replay.try_once(|replay| replay.run_loop(iteration))?;
    replay.interp.get_events().waits.remove(&wait);
    if let Ok(var) = replay.interp.ensure_var_in_namespace(global, (&name).into(), "trace") {
        var.get_mut().traces.retain(|trace| *trace != create_vwait_trace(wait));
    }
    if outcome.is_err()
        && replay.interp.current_interp().watch.limits.get_exceeded_error().is_some()
    {
        bail!("limit exceeded");
    }
    outcome.map(|()| Value::EMPTY)
}

fn run_fileevent(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, interp_id) = (&args[0], replay.interp.global());
    let event = args[1].match_keyword("event name", &["readable", "writable"])?;
    let direction = if event == "readable" { Direction::Read } else { Direction::Write };
    let old = replay.run_once(|replay| {
        let new = args.get(2).map(|script| replay.interp.create_callback(script.clone()));
        let channel = replay.interp.get_channel(name)?;
        if !channel.allows_direction(direction) {
            bail!("channel is not {event}");
        }
        let old = channel
            .handlers
            .iter()
            .position(|(watched, handler)| (*watched, handler.realm) == (direction, interp_id));
        let Some(new) = new else {
            return Ok(old.map(|index| channel.handlers[index].1.script.clone()));
        };
        old.map(|index| channel.handlers.remove(index));
        if !new.script.is_empty() {
            channel.handlers.insert(old.unwrap_or(0), (direction, new));
        }
        Ok(None)
    })?;
    events::update_interest(replay, name).map(|()| old.unwrap_or_default())
}

fn run_fcopy(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (options, []) = args[2..].as_chunks() else { return Err(Exception::usage(COPY)) };
    if replay.is_first_run() {
        replay.interp.get_channel(&args[0])?.get_input(&args[0])?;
        replay.interp.get_channel(&args[1])?.get_output(&args[1])?;
    }
    let (mut size, mut callback) = (usize::MAX, None);
    for [option, value] in options {
        match option.match_keyword("option", &["-size", "-command"])? {
            "-size" => size = value.as_int()?.try_into().unwrap_or(usize::MAX),
            _ => callback = Some(replay.interp.create_callback(value.clone())),
        }
    }
    copy::start_copy(replay, &args[0], &args[1], size, callback)
}
