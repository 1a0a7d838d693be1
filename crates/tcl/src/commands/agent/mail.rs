//! `agent_send` and `agent_receive`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{Address, AgentReply, AgentRequest, Message, Security};

use super::{parse_seconds, send_agent_request};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::{Action, Resume, build_unexpected_reply_error};

pub(super) const SEND_USAGE: &str = "?-nonblocking? address ?code? string";
pub(super) const RECEIVE_USAGE: &str =
    "codeVar stringVar ?-blocking|-nonblocking|-time seconds? ?-from address? ?-security varName?";

pub(super) fn parse_address(value: &Value) -> Result<Address> {
    match value.as_list() {
        Ok([word]) => Ok(Address::Word(word.to_string())),
        Ok([host, name]) => Ok(Address::At { host: host.to_string(), name: name.to_string() }),
        _ => bail!(
            ["TCL", "VALUE", "ADDRESS"],
            "bad address \"{value}\": must be an id such as alpha/17, a network-wide name, {{host name}} or {{host number}}"
        ),
    }
}

pub(super) fn run_agent_send(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let nonblocking = args[0] == *"-nonblocking";
    let args = &args[usize::from(nonblocking)..];
    let code = match args {
        [_, _] => 0,
        [_, code, _] => code.as_int()?,
        _ => return Err(Exception::usage(SEND_USAGE)),
    };
    let text = args[args.len() - 1].text();
    wayfare_engine::meter::reserve(text.len());
    let (to, text) = (parse_address(&args[0])?, text.to_string());
    if nonblocking {
        return send_agent_request(interp, AgentRequest::TrySend { to, code, text });
    }
    send_agent_request(interp, AgentRequest::Send { to, code, text })
}

/// An `agent_receive` that is waiting for a message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receive {
    /// `kqml receive` has none.
    code_var: Option<Value>,
    text_var: Value,
    security_var: Option<Value>,
}

pub(super) fn run_agent_receive(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    await_mail(interp, Some(args[0].clone()), &args[1..])
}

pub(super) fn run_kqml_receive(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    await_mail(interp, None, args)
}

fn await_mail(interp: &mut Interp, code_var: Option<Value>, args: &[Value]) -> Result<Action> {
    let mut task = Receive { code_var, text_var: args[0].clone(), security_var: None };
    let (mut from, mut timeout) = (None, None);
    let mut words = args[1..].iter();
    while let Some(word) = words.next() {
        let mut operand = || words.next().ok_or_else(|| Exception::usage(RECEIVE_USAGE));
        match word.match_keyword(
            "option",
            &["-blocking", "-from", "-nonblocking", "-security", "-time"],
        )? {
            "-blocking" => timeout = None,
            "-from" => from = Some(parse_address(operand()?)?),
            "-nonblocking" => timeout = Some(Duration::ZERO),
            "-security" => task.security_var = Some(operand()?.clone()),
            _ => timeout = Some(parse_seconds(operand()?)?),
        }
    }
    // A received message cannot be returned to the mailbox, so check first that the variables can
    // be set.
    for name in task.code_var.iter().chain([&task.text_var]).chain(&task.security_var) {
        interp.check_settable((&name.text()).into())?;
    }
    interp.run_then_resume(task, AgentRequest::Receive { from, timeout })
}

impl Resume for Receive {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        let Message { from, code, text, security } = match interp.take_agent_reply()? {
            AgentReply::Message(message) => message,
            AgentReply::Done => return Ok(Action::done(-1)),
            _ => return Err(build_unexpected_reply_error()),
        };
        interp.record_receipt();
        let text = match &self.code_var {
            Some(name) => interp.assign_named_var(name, code).map(|_| text)?,
            None => super::kqml::convert_mail(&text, &from),
        };
        interp.set_var(&self.text_var.text(), text)?;
        if let Some(name) = &self.security_var {
            interp.assign_named_var(name, format_security(security))?;
        }
        Ok(Action::done(from))
    }
}

pub(super) fn format_security(security: Security) -> Value {
    let entries: [(&str, Value); 5] = [
        ("owner", security.owner.into()),
        ("server", security.server.into()),
        ("owner-authenticated", security.owner_authenticated.into()),
        ("server-authenticated", security.server_authenticated.into()),
        ("confidence", u32::from(security.confidence).into()),
    ];
    Value::list(entries.into_iter().flat_map(|(key, value)| [key.into(), value]))
}
