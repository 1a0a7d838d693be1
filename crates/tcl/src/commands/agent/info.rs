//! `agent_info`.

use wayfare_engine::agent::{AgentReply, AgentRequest, Measurement, Topic};

use super::mail::format_security;
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

const TOPICS: [&str; 6] = ["agents", "caller", "files", "hosts", "link", "route"];

pub(super) fn run_agent_info(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let topic = match (args[0].match_keyword("topic", &TOPICS)?, args.get(1).map(Value::to_string))
    {
        ("agents", None) => Topic::Agents,
        ("caller", None) => return describe_caller(replay.interp),
        ("files", None) => Topic::Files,
        ("hosts", tag) => Topic::Hosts { tag },
        ("link", Some(host)) => Topic::Link { host },
        ("link", None) => return Err(Exception::usage("link host")),
        ("route", None) => Topic::Route,
        (topic, _) => return Err(Exception::usage(topic)),
    };
    match replay.request_agent(|| AgentRequest::Info(topic))? {
        AgentReply::Words(words) => Ok(Value::list(words)),
        AgentReply::Link(measurement) => Ok(format_link(measurement)),
        _ => Err(build_unexpected_reply_error()),
    }
}

fn describe_caller(interp: &mut Interp) -> Result<Value> {
    let Some(caller) = interp.get_messaging_state().callers.last().cloned() else {
        bail!(
            ["TCL", "OPERATION", "AGENT", "NO_CALLER"],
            "there is no caller: only a command that agent_call is running has one"
        );
    };
    let id = ["id".into(), caller.id.into()];
    Ok([&id[..], format_security(caller.security).as_list()?].concat().into())
}

/// Returns `measurement` as a dictionary. An unreachable host gets values that sort last.
fn format_link(measurement: Option<Measurement>) -> Value {
    let latency = measurement.map_or(f64::INFINITY, |it| it.round_trip.as_micros() as f64 / 1000.0);
    let bandwidth = measurement.map_or(0.0, |it| it.bytes_per_second);
    let bandwidth =
        if bandwidth.is_finite() { (bandwidth as i64).into() } else { bandwidth.into() };
    let entries: [(&str, Value); 3] = [
        ("reachable", measurement.is_some().into()),
        ("latency", latency.into()),
        ("bandwidth", bandwidth),
    ];
    Value::list(entries.into_iter().flat_map(|(key, value)| [key.into(), value]))
}
