//! The agent commands. Each is a request to the host.

mod calls;
mod children;
mod email;
mod fork;
mod info;
pub(super) mod kqml;
mod mail;
mod meetings;
mod messaging;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::Reply;
use wayfare_engine::agent::{AgentReply, AgentRequest, DeliveryOptions, Identity};

pub(crate) use calls::serve_next_call as serve_call;
pub(crate) use fork::Fork;
pub(crate) use mail::Receive;
pub(crate) use meetings::{is_name as is_meeting_name, run_meeting_close as close_meeting};
pub(crate) use messaging::{MessagingState, request_meeting};

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::io::bundled_files;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::{Action, Body, Resume, build_unexpected_reply_error};

const PAGES: &str = include_str!("library/pages.tcl");
const JUMP_USAGE: &str = "host ?-wait? ?-time seconds?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::replaying("agent_accept", meetings::ACCEPT_USAGE, meetings::run_agent_accept)
        .with_arity(1, UNBOUNDED),
    Builtin::control("agent_begin", "", |interp, _| {
        send_agent_request(interp, AgentRequest::Begin)
    }),
    Builtin::replaying("agent_call", calls::CALL_USAGE, calls::run_agent_call),
    Builtin::control("agent_checkpoint", "", |interp, _| {
        send_agent_request(interp, AgentRequest::Checkpoint)
    }),
    Builtin::control("agent_email", email::USAGE, email::run_agent_email).with_arity(3, 5),
    Builtin::control("agent_end", "", |interp, _| send_agent_request(interp, AgentRequest::End)),
    Builtin::plain("agent_export", calls::EXPORT_USAGE, calls::run_agent_export),
    Builtin::library("agent_escape", PAGES),
    Builtin::control("agent_fork", fork::USAGE, fork::run_agent_fork),
    Builtin::replaying("agent_info", "topic ?host|tag?", info::run_agent_info),
    Builtin::control("agent_jump", JUMP_USAGE, run_agent_jump),
    Builtin::control("agent_kill", "address", |interp, args| {
        send_agent_request(interp, AgentRequest::Kill(mail::parse_address(&args[0])?))
    }),
    Builtin::replaying("agent_meet", meetings::MEET_USAGE, meetings::run_agent_meet),
    Builtin::replaying("agent_name", "?-global? ?-guests? name", run_agent_name),
    Builtin::plain("agent_on", messaging::ON_USAGE, messaging::run_agent_on),
    Builtin::replaying("agent_read", meetings::READ_USAGE, meetings::run_agent_read),
    Builtin::control("agent_receive", mail::RECEIVE_USAGE, mail::run_agent_receive)
        .with_arity(2, UNBOUNDED),
    Builtin::library("agent_route", include_str!("library/agent_route.tcl")),
    Builtin::plain("agent_screen", "handler", crate::events::screen::run_agent_screen),
    Builtin::control("agent_seal", "string", |interp, args| {
        send_agent_request(interp, AgentRequest::Seal { text: copy_metered(&args[0]) })
    }),
    Builtin::control("agent_send", mail::SEND_USAGE, mail::run_agent_send),
    Builtin::library("agent_serve", PAGES),
    Builtin::control("agent_sleep", "seconds", |interp, args| {
        send_agent_request(interp, AgentRequest::Sleep(parse_seconds(&args[0])?))
    }),
    Builtin::control("agent_submit", children::USAGE, children::run_agent_submit),
    Builtin::replaying("agent_write", "handle string", meetings::run_agent_write),
    Builtin::control("require", "kind ?what? ?quantity?", |interp, args| {
        let (what, quantity) =
            (args.get(1).map(copy_metered).unwrap_or_default(), args.get(2).map(copy_metered));
        send_agent_request(
            interp,
            AgentRequest::Require { kind: copy_metered(&args[0]), what, quantity },
        )
    }),
    Builtin::library("tcl::ServePage", PAGES),
];

impl Interp {
    /// Makes an idle interpreter request its identity and then run `body`.
    pub(crate) fn start_agent(&mut self, body: Body) {
        self.push_task(Launch(body));
        self.push_task(AwaitReply);
        self.start(AgentRequest::Begin);
    }

    /// Like [`Interp::start_agent`], for an agent that was prepared on its home host and may start
    /// on another.
    pub(crate) fn start_prepared_agent(&mut self, body: Body) {
        self.push_task(Launch(body));
        self.push_task(AwaitLocation);
        self.start(AgentRequest::Begin);
    }

    fn take_agent_reply(&mut self) -> Result<AgentReply> {
        match self.take_answer()? {
            Reply::Agent(reply) => Ok(reply),
            Reply::Os(_) => Err(build_unexpected_reply_error()),
        }
    }

    /// Updates the interpreter after a migration that the script did not request. Returns whether
    /// there was one.
    pub(crate) fn apply_relocation(&mut self, identity: &Identity) -> bool {
        let (from, hops) = (self.machine.host.clone(), self.machine.hops);
        if from != *identity.host {
            self.finish_migration(&from);
        } else if hops == identity.hops {
            return false;
        }
        self.publish_identity(identity.clone());
        true
    }

    /// Fills the `agent` array.
    fn publish_identity(&mut self, identity: Identity) {
        let Identity { id, host, address, root, parent, home, owner, hops } = identity;
        (self.machine.host, self.machine.hops) = (host.as_str().into(), hops);
        let entries = [
            ("local", id),
            ("local-server", host),
            ("local-ip", address),
            ("root", root),
            ("parent", parent.unwrap_or_default()),
            ("home", home),
            ("owner", owner),
            ("hops", hops.to_string()),
        ];
        for (key, value) in entries {
            self.set_global(&format!("agent({key})"), Value::from_literal(&value));
        }
    }
}

/// An agent's program, waiting for the agent to be registered.
#[derive(Serialize, Deserialize)]
pub(crate) struct Launch(Body);

impl Resume for Launch {
    fn resume(self: Box<Self>, _: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome.map(|_| self.0.into())
    }
}

/// An agent that was prepared on its home host and is waiting for its identity.
#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitLocation;

impl Resume for AwaitLocation {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        let AgentReply::Identity(identity) = interp.take_agent_reply()? else {
            return Err(build_unexpected_reply_error());
        };
        if identity.host != identity.home {
            interp.finish_migration(&identity.home.as_str().into());
        }
        interp.publish_identity(identity);
        Ok(Action::EMPTY)
    }
}

/// A command whose result follows from the host's reply alone.
#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitReply;

fn send_agent_request(interp: &mut Interp, request: AgentRequest) -> Result<Action> {
    interp.run_then_resume(AwaitReply, request)
}

impl Resume for AwaitReply {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        Ok(match interp.take_agent_reply()? {
            AgentReply::Done => Action::EMPTY,
            AgentReply::Id(id) => Action::done(id),
            AgentReply::Checkpoint { resumed } => Action::done(resumed),
            AgentReply::Identity(identity) => {
                let id = Action::done(&*identity.id);
                interp.publish_identity(identity);
                id
            }
            _ => return Err(build_unexpected_reply_error()),
        })
    }
}

fn run_agent_name(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (options, name) = (&args[..args.len() - 1], args[args.len() - 1].to_string());
    let (mut global, mut guests) = (false, false);
    for option in options {
        match option.match_keyword("option", &["-global", "-guests"])? {
            "-global" => global = true,
            _ => guests = true,
        }
    }
    let request = match (global, guests) {
        (true, _) => {
            replay.run_once(bundled_files::enable_eager_bundling)?;
            AgentRequest::GlobalName { name, guests }
        }
        (false, false) if name != "-global" => AgentRequest::Name { name },
        _ => return Err(Exception::usage("?-global ?-guests?? name")),
    };
    let action = send_agent_request(replay.interp, request)?;
    replay.finish_with_action(action)
}

/// A pending jump: it prepares to migrate, then waits for the agent's new identity.
#[derive(Serialize, Deserialize)]
pub(crate) struct Jump {
    request: Option<AgentRequest>,
    /// The name of the host that it starts from.
    from: Value,
}

fn run_agent_jump(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let mut delivery = DeliveryOptions::default();
    let mut words = args[1..].iter();
    while let Some(word) = words.next() {
        match word.match_keyword("option", &["-time", "-wait"])? {
            "-time" => {
                delivery.timeout =
                    Some(parse_seconds(words.next().ok_or_else(|| Exception::usage(JUMP_USAGE))?)?)
            }
            _ => delivery.wait = true,
        }
    }
    let from = interp.machine.host.clone();
    let request = Some(AgentRequest::Jump { host: args[0].to_string(), delivery });
    interp.push_task(Jump { request, from });
    interp.prepare_for_jump()
}

impl Resume for Jump {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome?;
        if let Some(request) = self.request.take() {
            return interp.run_then_resume(self, request);
        }
        let AgentReply::Identity(identity) = interp.take_agent_reply()? else {
            return Err(build_unexpected_reply_error());
        };
        if self.from != *identity.host {
            interp.finish_migration(&self.from);
        }
        interp.publish_identity(identity);
        Ok(Action::EMPTY)
    }
}

/// Copies the text of `value` for a request, charging the agent for the memory first.
fn copy_metered(value: &Value) -> String {
    let text = value.text();
    wayfare_engine::meter::reserve(text.len());
    text.to_string()
}

fn parse_seconds(value: &Value) -> Result<Duration> {
    /// A century: longer than any agent runs, and too small to overflow a clock.
    const MAX_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;
    match value.as_double() {
        Ok(seconds) if seconds >= 0.0 => Ok(Duration::from_secs_f64(seconds.min(MAX_SECONDS))),
        _ => bail!(
            ["TCL", "VALUE", "NUMBER"],
            "expected a number of seconds, 0 or more, but got \"{value}\""
        ),
    }
}
