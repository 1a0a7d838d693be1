//! `agent_fork`: the host captures the agent as for a jump, and then answers both copies.

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{AgentReply, AgentRequest, DeliveryOptions};

use super::children::parse_child_count;
use super::parse_seconds;
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::{Action, Resume, build_unexpected_reply_error};

pub(super) const USAGE: &str = "host ?-children count? ?-wait? ?-time seconds?";

/// A pending fork: it prepares to be copied, then waits for the reply that identifies the parent or
/// the child.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fork {
    request: Option<AgentRequest>,
    /// The name of the original's host.
    from: Value,
}

pub(super) fn run_agent_fork(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (mut children, mut delivery) = (None, DeliveryOptions::default());
    let mut words = args[1..].iter();
    while let Some(word) = words.next() {
        let mut operand = || words.next().ok_or_else(|| Exception::usage(USAGE));
        match word.match_keyword("option", &["-children", "-time", "-wait"])? {
            "-children" => children = Some(parse_child_count(operand()?)?),
            "-time" => delivery.timeout = Some(parse_seconds(operand()?)?),
            _ => delivery.wait = true,
        }
    }
    let from = interp.machine.host.clone();
    let request = Some(AgentRequest::Fork { host: args[0].to_string(), children, delivery });
    interp.push_task(Fork { request, from });
    interp.prepare_migration()
}

impl Resume for Fork {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome?;
        if let Some(request) = self.request.take() {
            return interp.run_then_resume(self, request);
        }
        let identity = match interp.take_agent_reply()? {
            AgentReply::Id(copy) => return Ok(Action::done(copy)),
            AgentReply::Identity(identity) => identity,
            _ => return Err(build_unexpected_reply_error()),
        };
        if self.from == *identity.host {
            interp.invalidate_host_handles(&self.from);
        } else {
            interp.finish_migration(&self.from);
        }
        interp.publish_identity(identity);
        Ok(Action::done("CHILD"))
    }
}
