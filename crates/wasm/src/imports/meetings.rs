//! The imports for meetings. A program identifies each meeting by a small integer.

use wayfare_engine::agent::meeting::{Audience, Meeting, MeetingReply, MeetingRequest};
use wayfare_engine::agent::{AgentReply, AgentRequest};

use super::agent::{build_timeout_error, decode_timeout, read_address};
use super::call::{Call, CallStop, MISMATCH, Result};

fn send_meeting_request<'a>(
    call: &mut Call<'a>,
    request: MeetingRequest,
) -> Result<&'a MeetingReply> {
    match call.request_agent(AgentRequest::Meeting(request))? {
        AgentReply::Meeting(MeetingReply::Closed(peer)) => {
            Err(CallStop::from_posix_name("EPIPE", &format!("{peer} has closed the meeting")))
        }
        AgentReply::Meeting(reply) => Ok(reply),
        _ => Err(MISMATCH),
    }
}

fn register_meeting(call: &mut Call, meeting: &Meeting) -> i32 {
    let meetings = &mut call.state.meetings;
    let number = (0..).find(|number| !meetings.contains_key(number)).unwrap_or_default();
    meetings.insert(number, meeting.clone());
    number
}

fn find_meeting(call: &Call, number: u64) -> Result<Meeting> {
    let meeting = call.state.meetings.get(&(number as i32)).cloned();
    meeting.ok_or_else(|| CallStop::from_posix_name("EBADF", "there is no such meeting"))
}

pub(super) fn handle_meet(call: &mut Call) -> Result<i32> {
    let [to, length, wait] = call.get_args();
    let to = read_address(call, to, length)?;
    match send_meeting_request(call, MeetingRequest::Meet { to, timeout: decode_timeout(wait) })? {
        MeetingReply::Met(meeting) => Ok(register_meeting(call, meeting)),
        _ => Err(MISMATCH),
    }
}

pub(super) fn handle_accept(call: &mut Call) -> Result<i32> {
    let ([wait], audience) = (call.get_args(), Audience::default());
    match send_meeting_request(
        call,
        MeetingRequest::Accept { audience, refuse: false, timeout: decode_timeout(wait) },
    )? {
        MeetingReply::Accepted(meeting, caller) => {
            (call.state.peer, call.state.security) = (caller.id.clone(), caller.security.clone());
            Ok(register_meeting(call, meeting))
        }
        MeetingReply::Nothing => {
            Err(build_timeout_error("nobody asked to meet in the time allowed"))
        }
        _ => Err(MISMATCH),
    }
}

pub(super) fn handle_read(call: &mut Call) -> Result<i32> {
    let [number, wait] = call.get_args();
    let request = MeetingRequest::Read {
        meeting: find_meeting(call, number)?,
        timeout: decode_timeout(wait),
    };
    let MeetingReply::Text(text) = send_meeting_request(call, request)? else {
        return Err(MISMATCH);
    };
    call.state.text = text.clone();
    Ok(0)
}

pub(super) fn handle_write(call: &mut Call) -> Result<i32> {
    let [number, text, length] = call.get_args();
    let (meeting, text) = (find_meeting(call, number)?, call.read_text(text, length)?);
    send_meeting_request(call, MeetingRequest::Write { meeting, text }).map(|_| 0)
}

pub(super) fn handle_close(call: &mut Call) -> Result<i32> {
    let [number] = call.get_args();
    let meeting = find_meeting(call, number)?;
    send_meeting_request(call, MeetingRequest::Close { meeting })?;
    call.state.meetings.remove(&(number as i32));
    Ok(0)
}
