//! An agent's messaging state: its meetings, handlers and exports.
//!
//! All of it is stored in the interpreter. Each request carries what the host needs, so handlers
//! and exports keep working after a jump or a restart.

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::meeting::{Audience, Caller, Meeting, MeetingReply, MeetingRequest};
use wayfare_engine::agent::{AgentReply, AgentRequest};
use wayfare_engine::meter;

use super::{copy_metered, meetings};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::namespace::NamespaceId;
use crate::io::Callback;
use crate::io::replay::ReplayContext;
use crate::value::{Table, Value};
use crate::vm::build_unexpected_reply_error;

pub(super) const ON_USAGE: &str = "message|meeting|handle ?command? ?-owners list?";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MessagingState {
    /// By the name of its handle.
    pub meetings: Table<Handle>,
    /// The number of meeting handles created so far.
    pub named: u64,
    pub on_message: Option<Callback>,
    pub on_meeting: Option<Callback>,
    /// The owners whose meeting requests the handler accepts.
    pub audience: Audience,
    /// Whether a message or a meeting has been taken since a handler was last started.
    pub has_taken: bool,
    pub exports: Table<Export>,
    /// Who made each call that is being served, innermost last.
    pub callers: Vec<Caller>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Handle {
    pub meeting: Meeting,
    /// The interpreter that may use it.
    pub realm: NamespaceId,
    pub handler: Option<Callback>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Export {
    pub command: Callback,
    pub audience: Audience,
}

impl Interp {
    pub(crate) fn get_messaging_state(&mut self) -> &mut MessagingState {
        self.get_io_state().messaging.get_or_insert_default()
    }

    pub(super) fn record_receipt(&mut self) {
        if let Some(messaging) =
            self.io_state.as_mut().and_then(|outside| outside.messaging.as_mut())
        {
            messaging.has_taken = true;
        }
    }
}

impl MessagingState {
    /// The name and number of each meeting that has a handler.
    pub fn iter_watched_meetings(&self) -> impl Iterator<Item = (&Value, u64)> {
        meter::work(self.meetings.len());
        let watched = self.meetings.iter().filter(|(_, handle)| handle.handler.is_some());
        watched.map(|(name, handle)| (name, handle.meeting.number))
    }

    /// Returns the union of all exports' audiences, or `None` if nothing is exported.
    pub fn compute_export_audience(&self) -> Option<Audience> {
        meter::work(self.exports.len());
        let owners = self.exports.values().flat_map(|export| &export.audience.0);
        (!self.exports.is_empty()).then(|| Audience(owners.cloned().collect()))
    }

    pub fn stop_watching_meetings(&mut self) {
        self.meetings.iter_mut().for_each(|(_, handle)| handle.handler = None);
    }

    pub fn remove_interp_callbacks(&mut self, interp_id: NamespaceId) {
        let meeting_handlers = self.meetings.iter_mut().map(|(_, handle)| &mut handle.handler);
        for handler in meeting_handlers.chain([&mut self.on_message, &mut self.on_meeting]) {
            handler.take_if(|handler| handler.realm == interp_id);
        }
        let removed = self.exports.iter().filter(|(_, export)| export.command.realm == interp_id);
        for name in removed.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.exports.remove(&name.text());
        }
    }
}

/// Sends a meeting `request` to the host and returns the reply.
pub(crate) fn request_meeting(
    replay: &mut ReplayContext,
    request: impl FnOnce() -> MeetingRequest,
) -> Result<MeetingReply> {
    match replay.request_agent(|| AgentRequest::Meeting(request()))? {
        AgentReply::Meeting(reply) => Ok(reply),
        _ => Err(build_unexpected_reply_error()),
    }
}

pub(super) fn parse_audience(owners: &Value) -> Result<Audience> {
    Ok(Audience(owners.as_list()?.iter().map(copy_metered).collect()))
}

pub(super) fn run_agent_on(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (source, command) = (&args[0], args.get(1));
    let owners = match args.get(2..).unwrap_or_default() {
        [] => Audience::default(),
        [option, owners] if option == "-owners" && source == "meeting" => parse_audience(owners)?,
        [option, _] if option == "-owners" => {
            bail!(["TCL", "ARGUMENT", "OWNERS"], "-owners applies only to the handler of meetings")
        }
        _ => return Err(Exception::usage(ON_USAGE)),
    };
    let new = command
        .map(|command| (!command.is_empty()).then(|| interp.create_callback(command.clone())));
    let slot = if meetings::is_name(source) {
        &mut meetings::find_handle(interp, source)?.handler
    } else if source == "message" {
        &mut interp.get_messaging_state().on_message
    } else if source == "meeting" {
        let messaging = interp.get_messaging_state();
        if new.is_some() {
            messaging.audience = owners;
        }
        &mut messaging.on_meeting
    } else {
        bail!(
            ["TCL", "LOOKUP", "INDEX", "event", source],
            "bad event \"{source}\": must be message, meeting, or the handle of a meeting"
        );
    };
    Ok(match new {
        Some(new) => {
            *slot = new;
            Value::EMPTY
        }
        None => slot.as_ref().map(|handler| handler.script.clone()).unwrap_or_default(),
    })
}
