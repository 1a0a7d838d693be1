//! `kqml`: building, reading, sending and receiving KQML.
//!
//! A message, and each value in one, is its KQML text. Whatever a script supplies is parsed as
//! exactly one value and printed afresh, so it can't add keys to the message that it goes into.

use std::str::FromStr;

use wayfare_engine::agent::{Address, AgentRequest};
use wayfare_engine::meter;
use wayfare_kqml::{Limits, Message, Value as Term};

use super::{mail, send_agent_request};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::value::Value;
use crate::vm::Action;

/// The maximum size of a message between agents.
const MAX_BYTES: usize = 16 << 20;
const RECEIVE_USAGE: &str =
    "messageVar ?-blocking|-nonblocking|-time seconds? ?-from address? ?-security varName?";

pub(in crate::commands) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("kqml", "tcl::kqml"),
    Builtin::pure("tcl::kqml::build", "verb ?key value ...?", |args| {
        Ok(set_fields(Message::new(&args[0].text()), &args[1..])?.to_string().into())
    }),
    Builtin::pure("tcl::kqml::get", "message key ?default?", run_kqml_get),
    Builtin::pure("tcl::kqml::items", "list", run_kqml_items),
    Builtin::pure("tcl::kqml::matches", "pattern message", |args| {
        Ok(parse_message(&args[1])?.matches(&parse_term(&args[0])?).into())
    }),
    Builtin::pure("tcl::kqml::parse", "message", run_kqml_parse),
    Builtin::control("tcl::kqml::receive", RECEIVE_USAGE, mail::run_kqml_receive)
        .with_arity(1, UNBOUNDED),
    Builtin::control("tcl::kqml::reply", "message verb ?key value ...?", run_kqml_reply),
    Builtin::control("tcl::kqml::send", "address message", |interp, args| {
        send_message(interp, mail::parse_address(&args[0])?, &parse_message(&args[1])?)
    }),
    Builtin::pure("tcl::kqml::string", "text", |args| {
        Ok(Term::text(charge_text(&args[0].text())).to_string().into())
    }),
    Builtin::pure("tcl::kqml::verb", "message", |args| Ok(parse_message(&args[0])?.verb().into())),
];

fn charge_text(text: &str) -> &str {
    meter::work(1 + text.len());
    meter::reserve(text.len());
    text
}

fn build_syntax_error(error: wayfare_kqml::Error) -> Exception {
    Exception::error(format!("bad KQML at {error}")).with_code(["KQML", "SYNTAX"])
}

fn parse_message(text: &Value) -> Result<Message> {
    let limits = Limits { bytes: MAX_BYTES, ..Limits::default() };
    Message::parse_with_limits(charge_text(&text.text()), limits).map_err(build_syntax_error)
}

fn parse_term(text: &Value) -> Result<Term> {
    Term::from_str(charge_text(&text.text())).map_err(build_syntax_error)
}

/// Converts any mail `text` from agent `from` to KQML, as `kqml receive` does.
pub(super) fn convert_mail(text: &str, from: &str) -> String {
    Message::from_mail(charge_text(text), from, MAX_BYTES).to_string()
}

fn set_fields(mut message: Message, pairs: &[Value]) -> Result<Message> {
    for pair in pairs.chunks(2) {
        let [key, value] = pair else {
            bail!(["KQML", "SYNTAX"], "the key \"{}\" has no value", pair[0]);
        };
        meter::work(pairs.len());
        message.set(key.text().trim_start_matches(':'), parse_term(value)?);
    }
    Ok(message)
}

fn run_kqml_get(args: &[Value]) -> Result<Value> {
    let (message, key) = (parse_message(&args[0])?, args[1].text());
    match (message.get(key.trim_start_matches(':')), args.get(2)) {
        (Some(value), _) => Ok(render_term(value)),
        (None, Some(default)) => Ok(default.clone()),
        (None, None) => bail!(["KQML", "LOOKUP", "KEY"], "the message has no key \"{}\"", args[1]),
    }
}

/// The characters of a word or a string, and anything else as KQML.
fn render_term(term: &Term) -> Value {
    term.as_str().map_or_else(|| term.to_string().into(), Into::into)
}

fn run_kqml_items(args: &[Value]) -> Result<Value> {
    let Term::List(items) = parse_term(&args[0])? else {
        bail!(["KQML", "SYNTAX"], "expected a KQML list but got \"{}\"", args[0]);
    };
    Ok(Value::list(items.iter().map(render_term)))
}

fn run_kqml_parse(args: &[Value]) -> Result<Value> {
    let message = parse_message(&args[0])?;
    let fields = message.fields().flat_map(|(key, value)| [format!(":{key}"), value.to_string()]);
    Ok(Value::list([message.verb().to_owned()].into_iter().chain(fields).map(Value::from)))
}

fn send_message(interp: &mut Interp, to: Address, message: &Message) -> Result<Action> {
    send_agent_request(interp, AgentRequest::Send { to, code: 0, text: message.to_string() })
}

fn run_kqml_reply(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let request = parse_message(&args[0])?;
    let response = set_fields(request.create_reply(&args[1].text()), &args[2..])?;
    // Never reply to an error message: two agents would exchange errors forever.
    if request.is_error_reply() {
        return Ok(Action::EMPTY);
    }
    let Some(sender) = request.get_str("sender") else {
        bail!(["KQML", "LOOKUP", "KEY"], "the message has no :sender to reply to");
    };
    send_message(interp, Address::Word(sender.to_owned()), &response)
}
