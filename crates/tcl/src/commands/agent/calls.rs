//! `agent_export` and `agent_call`.
//!
//! A call is a name and some strings. The name is only ever looked up among the exports, and the
//! strings become the words of a command as they are, so nothing that a caller sends is evaluated.

use wayfare_engine::agent::meeting::{
    Audience, Call, CallError, CallOutcome, Caller, MeetingReply, MeetingRequest,
};
use wayfare_engine::agent::{AgentReply, AgentRequest};

use super::mail::parse_address;
use super::messaging::{Export, parse_audience, request_meeting};
use super::{copy_metered, parse_seconds};
use crate::exception::{Exception, Result, abbreviate_text, bail};
use crate::interp::Interp;
use crate::io::Callback;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

pub(super) const EXPORT_USAGE: &str = "?-owners list? ?-remove? ?name ...?";
pub(super) const CALL_USAGE: &str = "?-time seconds? address name ?arg ...?";

pub(super) fn run_agent_export(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if args.is_empty() {
        return Ok(Value::list(interp.get_messaging_state().exports.keys()));
    }
    let (mut owners, mut is_removal, mut names) = (Audience::default(), false, Vec::new());
    let mut words = args.iter();
    while let Some(word) = words.next() {
        if !word.text().starts_with('-') {
            names.push(word);
        } else if word.match_keyword("option", &["-owners", "-remove"])? == "-remove" {
            is_removal = true;
        } else {
            owners = parse_audience(words.next().ok_or_else(|| Exception::usage(EXPORT_USAGE))?)?;
        }
    }
    if is_removal {
        names
            .iter()
            .for_each(|name| drop(interp.get_messaging_state().exports.remove(&name.text())));
        return Ok(Value::EMPTY);
    }
    let commands: Vec<_> =
        names.iter().map(|name| resolve_command(interp, name)).collect::<Result<_>>()?;
    for (name, command) in names.into_iter().zip(commands) {
        interp
            .get_messaging_state()
            .exports
            .insert(name.clone(), Export { command, audience: owners.clone() });
    }
    Ok(Value::EMPTY)
}

fn resolve_command(interp: &mut Interp, name: &Value) -> Result<Callback> {
    let Some(command) = interp.find_command(&name.text()) else {
        bail!(
            ["TCL", "LOOKUP", "COMMAND", name],
            "can't export \"{name}\": there is no such command, so define it first"
        );
    };
    Ok(interp.create_callback(Value::list([interp.get_full_command_name(command)])))
}

pub(super) fn run_agent_call(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (timeout, words) = match args {
        [option, time, rest @ ..] if option == "-time" => (Some(parse_seconds(time)?), rest),
        _ => (None, args),
    };
    let [to, name, words @ ..] = words else { return Err(Exception::usage(CALL_USAGE)) };
    let to = parse_address(to)?;
    let call = || Call { name: copy_metered(name), args: words.iter().map(copy_metered).collect() };
    match request_meeting(replay, || MeetingRequest::Call { to, call: call(), timeout })? {
        MeetingReply::Returned(Ok(result)) => Ok(result.into()),
        MeetingReply::Returned(Err(CallError { message, code })) => {
            let code = Value::from(code);
            Err(Exception::error(message).with_code(code.as_list().unwrap_or_default()))
        }
        _ => Err(build_unexpected_reply_error()),
    }
}

/// Takes the oldest pending call, executes it and sends the result.
pub(crate) fn serve_next_call(replay: &mut ReplayContext) -> Result<()> {
    let audience =
        replay.interp.get_messaging_state().compute_export_audience().unwrap_or_default();
    let MeetingReply::Called(meeting, caller, call) =
        request_meeting(replay, || MeetingRequest::TakeCall { audience })?
    else {
        return Ok(());
    };
    let outcome = replay.try_once(|replay| execute_call(replay, caller, call))?;
    request_meeting(replay, || MeetingRequest::Return {
        meeting,
        outcome: to_call_outcome(outcome),
    })
    .map(drop)
}

fn execute_call(replay: &mut ReplayContext, caller: Caller, call: Call) -> Result<Value> {
    let command = replay.run_once(|replay| {
        let command = find_export(replay, &caller, &call.name)?;
        replay.interp.get_messaging_state().callers.push(caller);
        Ok(Some(command))
    })?;
    let words: Vec<_> = call.args.into_iter().map(Value::from).collect();
    let outcome = replay.call_prefix(&command.ok_or_else(build_unexpected_reply_error)?, &words)?;
    replay.interp.get_messaging_state().callers.pop();
    outcome
}

/// Returns the command exported as `name` to `caller`. Errors do not reveal the other exports to
/// another owner.
fn find_export(replay: &mut ReplayContext, caller: &Caller, name: &str) -> Result<Callback> {
    let owner = &caller.security.owner;
    let export = replay.interp.get_messaging_state().exports.get(name);
    let export =
        export.map(|export| (export.command.clone(), export.audience.includes_owner(owner)));
    if let Some((command, true)) = export {
        return Ok(command);
    }
    // The host is asked, since the script can write to its `agent` array.
    let AgentReply::Identity(identity) = replay.request_agent(|| AgentRequest::Begin)? else {
        return Err(build_unexpected_reply_error());
    };
    let (id, name) = (identity.id, abbreviate_text(name, 100));
    match export {
        _ if identity.owner != *owner => bail!(
            ["AGENT", "DENIED"],
            "agent {id} does not export \"{name}\" to {owner}: it could with agent_export -owners"
        ),
        Some((command, _)) => Ok(command),
        None => {
            let names = Value::list(replay.interp.get_messaging_state().exports.keys());
            bail!(["AGENT", "REFUSED"], "agent {id} does not export \"{name}\": it exports {names}")
        }
    }
}

fn to_call_outcome(outcome: Result<Value>) -> CallOutcome {
    outcome.map(|result| copy_metered(&result)).map_err(|exception| {
        let error = exception.into_error();
        CallError { message: copy_metered(&error.value), code: copy_metered(&error.error_code()) }
    })
}
