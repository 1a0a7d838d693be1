//! The agent API, which `sdk/c/wayfare.h` wraps.
//!
//! An input string is passed as a pointer and a length. An output string is retained until the
//! `text` import fetches it, so that a program can query its size first. A timeout is in
//! milliseconds, and a negative one is infinite.

use std::time::Duration;

use wayfare_engine::agent::{Address, AgentReply, AgentRequest, DeliveryOptions, Topic};
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{AgentFault, Fault, Program, meter, os_text};

use super::call::{Call, CallStop, MAX_TIMEOUT, MISMATCH, Result};
use super::{Body, Import, ImportState, meetings};

const fn define_import(
    name: &'static str,
    signature: &'static str,
    body: fn(&mut Call) -> Result<i32>,
) -> Import {
    Import { module: "wayfare", name, signature, body: Body::Agent(body) }
}

pub(super) const IMPORTS: &[Import] = &[
    define_import("accept", "I>i", meetings::handle_accept),
    define_import("checkpoint", ">i", handle_checkpoint),
    define_import("close", "i>i", meetings::handle_close),
    define_import("file", "ii>i", handle_file),
    define_import("fork", "iiI>i", handle_fork),
    define_import("getenv", "ii>i", handle_getenv),
    define_import("hosts", "ii>i", handle_hosts),
    define_import("jump", "iiI>i", handle_jump),
    define_import("kill", "ii>i", handle_kill),
    define_import("meet", "iiI>i", meetings::handle_meet),
    define_import("name", "iii>i", handle_name),
    define_import("read", "iI>i", meetings::handle_read),
    define_import("receive", "iiIi>i", handle_receive),
    define_import("result", "ii>i", handle_result),
    define_import("send", "iiIii>i", handle_send),
    define_import("sleep", "I>i", handle_sleep),
    define_import("submit", "iiiiiiii>i", handle_submit),
    define_import("text", "iii>i", handle_text),
    define_import("write", "iii>i", meetings::handle_write),
];

/// Stores the message of `fault` for `agent_error`, and returns its negative status.
pub(super) fn record_fault(state: &mut ImportState, fault: Fault) -> i32 {
    state.error = fault.to_string();
    match fault {
        Fault::Agent { kind: AgentFault::Unreachable, .. } => -1,
        Fault::Agent { kind: AgentFault::Refused, .. } => -2,
        Fault::Agent { kind: AgentFault::Denied, .. } => -3,
        Fault::Agent { kind: AgentFault::Limit, .. } => -4,
        Fault::Agent { kind: AgentFault::Timeout, .. } => -5,
        Fault::Agent { kind: AgentFault::LeftBehind, .. } => -6,
        Fault::Agent { kind: AgentFault::UnknownOutcome, .. } => -7,
        Fault::Os(error) if error.name == "EPIPE" => -8,
        Fault::Os(_) => -9,
    }
}

pub(super) fn decode_timeout(milliseconds: u64) -> Option<Duration> {
    let is_finite = milliseconds.cast_signed() >= 0;
    is_finite.then(|| Duration::from_millis(milliseconds).min(MAX_TIMEOUT))
}

/// Decodes a wait in `milliseconds`. With 0, an offline host is an error.
fn decode_delivery_options(milliseconds: u64) -> DeliveryOptions {
    let wait = milliseconds != 0;
    DeliveryOptions { wait, timeout: decode_timeout(milliseconds).filter(|_| wait) }
}

pub(super) fn build_timeout_error(message: &str) -> CallStop {
    CallStop::Fault(Fault::agent(AgentFault::Timeout, message))
}

/// Reads an address: an id, a network-wide name, or a host and a name separated by a space.
pub(super) fn read_address(call: &mut Call, pointer: u64, length: u64) -> Result<Address> {
    let text = call.read_text(pointer, length)?;
    Ok(match text.trim().split_once(' ') {
        Some((host, name)) => Address::At { host: host.into(), name: name.trim_start().into() },
        None => Address::Word(text.trim().into()),
    })
}

/// Makes `request`, and stores the identity in its reply.
pub(super) fn request_identity(call: &mut Call, request: AgentRequest) -> Result<i32> {
    let AgentReply::Identity(identity) = call.request_agent(request)? else { return Err(MISMATCH) };
    call.state.update_identity(identity);
    Ok(0)
}

fn send_request(call: &mut Call, request: AgentRequest) -> Result<i32> {
    call.request_agent(request).map(|_| 0)
}

fn handle_text(call: &mut Call) -> Result<i32> {
    let [text_id, pointer, capacity] = call.get_args();
    let state = &mut *call.state;
    let (identity, security) = (&state.identity, &state.security);
    let text = match text_id {
        0 => &identity.id,
        1 => &identity.host,
        2 => &identity.address,
        3 => &identity.root,
        4 => identity.parent.as_deref().unwrap_or_default(),
        5 => &identity.home,
        6 => &identity.owner,
        7 => {
            state.unexplained = None;
            &state.error
        }
        8 => &state.peer,
        9 => &state.text,
        10 => &security.owner,
        11 => &security.server,
        _ => return Err(CallStop::from_posix_name("EINVAL", "there is no such text")),
    };
    let length = os_text::encode_bytes(text).len();
    if length as u64 <= capacity {
        // A message may be large, so it is released once the program has a copy.
        let text = if text_id == 9 { std::mem::take(&mut state.text) } else { text.to_owned() };
        call.store_bytes(pointer, &os_text::encode_bytes(&text))?;
    }
    Ok(length as i32)
}

fn handle_jump(call: &mut Call) -> Result<i32> {
    let [host, length, wait] = call.get_args();
    let host = call.read_text(host, length)?;
    request_identity(call, AgentRequest::Jump { host, delivery: decode_delivery_options(wait) })
}

/// Returns 1 in the copy, and 0 in the original.
fn handle_fork(call: &mut Call) -> Result<i32> {
    let [host, length, wait] = call.get_args();
    let host = call.read_text(host, length)?;
    match call.request_agent(AgentRequest::Fork {
        host,
        children: None,
        delivery: decode_delivery_options(wait),
    })? {
        AgentReply::Id(copy) => {
            call.state.peer = copy.clone();
            Ok(0)
        }
        AgentReply::Identity(identity) => {
            call.state.update_identity(identity);
            call.state.peer = identity.id.clone();
            Ok(1)
        }
        _ => Err(MISMATCH),
    }
}

/// Starts a child. With an empty language, it runs this module from the start. Each argument is
/// NUL-terminated.
fn handle_submit(call: &mut Call) -> Result<i32> {
    let [host, host_length, language, language_length, code, size, args, args_length] =
        call.get_args();
    let (host, language) =
        (call.read_text(host, host_length)?, call.read_text(language, language_length)?);
    let args = call.read_text(args, args_length)?;
    meter::reserve(args.len() + args.matches('\0').count() * size_of::<String>());
    let args = args.split_terminator('\0').map(String::from).collect();
    let (language, file, code) = match language.is_empty() {
        true => (
            crate::LANGUAGE.into(),
            call.state.args.first().cloned(),
            call.get_module_code().to_vec(),
        ),
        false => (language, None, call.read_bytes(code, size)?),
    };
    let (program, delivery) = (Box::new(Program { file, code, args }), DeliveryOptions::default());
    let request = AgentRequest::SubmitProgram { host, language, program, children: None, delivery };
    let AgentReply::Id(child) = call.request_agent(request)? else { return Err(MISMATCH) };
    call.state.peer = child.clone();
    Ok(0)
}

fn handle_send(call: &mut Call) -> Result<i32> {
    let [to, to_length, code, text, length] = call.get_args();
    let (to, text) = (read_address(call, to, to_length)?, call.read_text(text, length)?);
    send_request(call, AgentRequest::Send { to, code: code.cast_signed(), text })
}

/// Stores four numbers of 64 bits: the code, the confidence, and whether the owner and the server
/// are authenticated.
fn handle_receive(call: &mut Call) -> Result<i32> {
    let [from, length, wait, metadata_pointer] = call.get_args();
    let from = (length > 0).then(|| read_address(call, from, length)).transpose()?;
    let message = match call
        .request_agent(AgentRequest::Receive { from, timeout: decode_timeout(wait) })?
    {
        AgentReply::Message(message) => message,
        AgentReply::Done => return Err(build_timeout_error("no message came in the time allowed")),
        _ => return Err(MISMATCH),
    };
    let security = &message.security;
    let numbers = [
        message.code.cast_unsigned(),
        security.confidence.into(),
        security.owner_authenticated.into(),
        security.server_authenticated.into(),
    ];
    call.store_u64s(metadata_pointer, &numbers)?;
    (call.state.peer, call.state.text) = (message.from.clone(), message.text.clone());
    call.state.security = security.clone();
    Ok(0)
}

fn handle_name(call: &mut Call) -> Result<i32> {
    let [name, length, is_global] = call.get_args();
    let name = call.read_text(name, length)?;
    match is_global {
        0 => send_request(call, AgentRequest::Name { name }),
        _ => send_request(call, AgentRequest::GlobalName { name, guests: false }),
    }
}

fn handle_kill(call: &mut Call) -> Result<i32> {
    let [target, length] = call.get_args();
    let target = read_address(call, target, length)?;
    send_request(call, AgentRequest::Kill(target))
}

fn handle_checkpoint(call: &mut Call) -> Result<i32> {
    match call.request_agent(AgentRequest::Checkpoint)? {
        &AgentReply::Checkpoint { resumed } => Ok(resumed.into()),
        _ => Err(MISMATCH),
    }
}

fn handle_sleep(call: &mut Call) -> Result<i32> {
    let [time] = call.get_args();
    send_request(call, AgentRequest::Sleep(decode_timeout(time).unwrap_or(MAX_TIMEOUT)))
}

fn handle_hosts(call: &mut Call) -> Result<i32> {
    let [tag, length] = call.get_args();
    let tag = Some(call.read_text(tag, length)?).filter(|tag| !tag.is_empty());
    let AgentReply::Words(hosts) = call.request_agent(AgentRequest::Info(Topic::Hosts { tag }))?
    else {
        return Err(MISMATCH);
    };
    call.state.text = hosts.join(" ");
    Ok(0)
}

/// Returns 1 if the agent has an attachment with the given name.
fn handle_file(call: &mut Call) -> Result<i32> {
    let [name, length] = call.get_args();
    let name = call.read_text(name, length)?;
    let AgentReply::Words(words) = call.request_agent(AgentRequest::Info(Topic::Files))? else {
        return Err(MISMATCH);
    };
    let path = words.as_chunks().0.iter().find(|[it, _]| *it == name).map(|[_, path]| path);
    call.state.text = path.cloned().unwrap_or_default();
    Ok(path.is_some().into())
}

/// Returns 1 if the variable is set. Only this variable is copied to linear memory, which migrates
/// with the agent.
fn handle_getenv(call: &mut Call) -> Result<i32> {
    let [name, length] = call.get_args();
    let name = call.read_os_text(name, length)?;
    let OsReply::Variables(all) = call.request_os(OsRequest::Environment)? else {
        return Err(MISMATCH);
    };
    let value = all.iter().find(|variable| variable.0 == name).map(|variable| &variable.1);
    call.state.text = value.cloned().unwrap_or_default();
    Ok(value.is_some().into())
}

fn handle_result(call: &mut Call) -> Result<i32> {
    let [text, length] = call.get_args();
    call.state.result = call.read_text(text, length)?;
    Ok(0)
}
