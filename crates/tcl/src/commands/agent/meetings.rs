//! `agent_meet`, `agent_accept`, `agent_read`, `agent_write`, and `close` on their handles.

use std::slice::Iter;
use std::time::Duration;

use wayfare_engine::agent::meeting::{Meeting, MeetingReply, MeetingRequest};

use super::mail::{format_security, parse_address};
use super::messaging::{Handle, parse_audience, request_meeting};
use super::{copy_metered, parse_seconds};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

pub(super) const MEET_USAGE: &str = "address ?-time seconds?";
pub(super) const ACCEPT_USAGE: &str =
    "idVar ?-blocking|-nonblocking|-time seconds? ?-reject? ?-owners list? ?-security varName?";
pub(super) const READ_USAGE: &str = "handle ?-blocking|-nonblocking|-time seconds?";

const PREFIX: &str = "meeting";

/// Whether a word has the form of a meeting's handle, which no channel's name has.
pub(crate) fn is_name(word: &Value) -> bool {
    word.text().strip_prefix(PREFIX).is_some_and(|number| number.parse::<u64>().is_ok())
}

pub(super) fn find_handle<'a>(interp: &'a mut Interp, name: &Value) -> Result<&'a mut Handle> {
    let interp_id = interp.global();
    match interp
        .get_messaging_state()
        .meetings
        .get_mut(&name.text())
        .filter(|handle| handle.realm == interp_id)
    {
        Some(handle) => Ok(handle),
        None => bail!(["TCL", "LOOKUP", "MEETING", name], "can not find meeting named \"{name}\""),
    }
}

fn add_handle(interp: &mut Interp, meeting: Meeting) -> Value {
    let handle = Handle { meeting, realm: interp.global(), handler: None };
    let messaging = interp.get_messaging_state();
    messaging.named = messaging.named.wrapping_add(1);
    let name = Value::from(format!("{PREFIX}{}", messaging.named));
    messaging.meetings.insert(name.clone(), handle);
    name
}

fn next_operand<'a>(words: &mut Iter<'a, Value>, usage: &str) -> Result<&'a Value> {
    words.next().ok_or_else(|| Exception::usage(usage))
}

/// Returns the timeout that `option` selects: `-blocking`, `-nonblocking` or `-time`.
fn parse_timeout_option(
    option: &str,
    words: &mut Iter<'_, Value>,
    usage: &str,
) -> Result<Option<Duration>> {
    Ok(match option {
        "-blocking" => None,
        "-nonblocking" => Some(Duration::ZERO),
        _ => Some(parse_seconds(next_operand(words, usage)?)?),
    })
}

/// Returns the timeout from `args`, which may contain only the timeout `options`.
fn parse_timeout_args(
    args: &[Value],
    options: &[&'static str],
    usage: &str,
) -> Result<Option<Duration>> {
    let (mut timeout, mut words) = (None, args.iter());
    while let Some(word) = words.next() {
        timeout = parse_timeout_option(word.match_keyword("option", options)?, &mut words, usage)?;
    }
    Ok(timeout)
}

pub(super) fn run_agent_meet(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (to, timeout) = (
        parse_address(&args[0])?,
        parse_timeout_args(&args[1..], &["-blocking", "-time"], MEET_USAGE)?,
    );
    match request_meeting(replay, || MeetingRequest::Meet { to, timeout })? {
        MeetingReply::Met(meeting) => Ok(add_handle(replay.interp, meeting)),
        _ => Err(build_unexpected_reply_error()),
    }
}

pub(super) fn run_agent_accept(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    const OPTIONS: [&str; 6] =
        ["-blocking", "-nonblocking", "-owners", "-reject", "-security", "-time"];
    let (mut owners, mut refuse, mut security_var, mut timeout) = (None, false, None, None);
    let mut words = args[1..].iter();
    while let Some(word) = words.next() {
        match word.match_keyword("option", &OPTIONS)? {
            "-owners" => owners = Some(parse_audience(next_operand(&mut words, ACCEPT_USAGE)?)?),
            "-reject" => refuse = true,
            "-security" => security_var = Some(next_operand(&mut words, ACCEPT_USAGE)?),
            option => timeout = parse_timeout_option(option, &mut words, ACCEPT_USAGE)?,
        }
    }
    // Accepting a meeting cannot be undone, so check first that the variables can be set.
    if replay.is_first_run() {
        for name in [&args[0]].into_iter().chain(security_var) {
            replay.interp.check_settable((&name.text()).into())?;
        }
    }
    let audience = owners.unwrap_or_else(|| replay.interp.get_messaging_state().audience.clone());
    let (meeting, caller) =
        match request_meeting(replay, || MeetingRequest::Accept { audience, refuse, timeout })? {
            MeetingReply::Accepted(meeting, caller) => (meeting, caller),
            MeetingReply::Nothing => return Ok((-1).into()),
            _ => return Err(build_unexpected_reply_error()),
        };
    replay.interp.record_receipt();
    replay.interp.set_var(&args[0].text(), caller.id)?;
    if let Some(name) = security_var {
        replay.interp.assign_named_var(name, format_security(caller.security))?;
    }
    Ok(if refuse { Value::EMPTY } else { add_handle(replay.interp, meeting) })
}

pub(super) fn run_agent_read(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let timeout =
        parse_timeout_args(&args[1..], &["-blocking", "-nonblocking", "-time"], READ_USAGE)?;
    send_meeting_request(replay, &args[0], |meeting| MeetingRequest::Read { meeting, timeout })
}

pub(super) fn run_agent_write(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    send_meeting_request(replay, &args[0], |meeting| MeetingRequest::Write {
        meeting,
        text: copy_metered(&args[1]),
    })
}

pub(crate) fn run_meeting_close(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    if args.len() > 1 {
        bail!(
            ["TCL", "OPERATION", "CLOSE", "HALF"],
            "a meeting can't be closed in one direction only"
        );
    }
    send_meeting_request(replay, &args[0], |meeting| MeetingRequest::Close { meeting })?;
    replay.interp.get_messaging_state().meetings.remove(&args[0].text());
    Ok(Value::EMPTY)
}

fn send_meeting_request(
    replay: &mut ReplayContext,
    name: &Value,
    request: impl FnOnce(Meeting) -> MeetingRequest,
) -> Result<Value> {
    let meeting = find_handle(replay.interp, name)?.meeting.clone();
    match request_meeting(replay, || request(meeting))? {
        MeetingReply::Nothing => Ok(Value::EMPTY),
        MeetingReply::Text(text) => {
            replay.interp.record_receipt();
            Ok(text.into())
        }
        MeetingReply::Closed(peer) => {
            bail!(["AGENT", "UNREACHABLE", "CLOSED"], "agent {peer} has closed the meeting")
        }
        _ => Err(build_unexpected_reply_error()),
    }
}
