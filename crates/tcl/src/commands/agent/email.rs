//! `agent_email`.

use wayfare_engine::agent::{AgentRequest, Email};
use wayfare_engine::meter;

use super::send_agent_request;
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::Action;

pub(super) const USAGE: &str = "?-for owner? recipient subject body";

pub(super) fn run_agent_email(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    meter::reserve(args.iter().map(|word| word.text().len()).sum());
    let (on_behalf_of, words) = match args {
        [option, owner, words @ ..] if words.len() == 3 => {
            option.match_keyword("option", &["-for"])?;
            (Some(owner.to_string()), words)
        }
        words => (None, words),
    };
    let [to, subject, body] = words else { return Err(Exception::usage(USAGE)) };
    let (to, subject, body) = (to.to_string(), subject.to_string(), body.to_string());
    send_agent_request(
        interp,
        AgentRequest::Email(Box::new(Email { to, subject, body, on_behalf_of })),
    )
}
