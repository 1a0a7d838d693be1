//! The JSON that `wayfare --json` prints and the API returns.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Map, Value, json};
use wayfare_control::{
    AgentId, AgentView, Approval, AuditEntry, HopView, HostView, Outcome, TargetStatus,
};
use wayfare_engine::Call;

/// Converts `host` to JSON. `typed_link` is omitted, since it is not part of the documented output.
pub fn host_to_json(host: &HostView) -> Value {
    json!(HostView { typed_link: None, ..host.clone() })
}

/// Formats `millis` since the Unix epoch as an RFC 3339 timestamp.
pub fn format_time(millis: u64) -> String {
    // Another host's clock can have any value, and the formatter supports only years up to 9999.
    let since_1970 = Duration::from_millis(millis).min(Duration::from_secs(253_402_300_799));
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_1970).to_string()
}

/// Returns the process exit status that corresponds to `outcome`.
pub fn get_exit_status(outcome: &Outcome) -> u8 {
    match outcome {
        Outcome::Returned(_) => 0,
        // As the kernel does, keep the low byte.
        Outcome::Exited(status) => status.to_le_bytes()[0],
        Outcome::Failed(_) | Outcome::Stopped(_) => 1,
    }
}

/// Converts an agent's status to JSON.
pub fn agent_to_json(agent: &AgentView) -> Value {
    let (result, error) = match &agent.outcome {
        Some(Outcome::Returned(result)) => (Some(result), Value::Null),
        Some(Outcome::Failed(failure)) => (None, json!(failure)),
        Some(Outcome::Stopped(reason)) => (None, json!({"message": reason})),
        Some(Outcome::Exited(_)) | None => (None, Value::Null),
    };
    json!({
        "id": agent.id,
        "state": agent.state,
        "host": agent.host,
        "bound_for": agent.bound_for,
        "owner": agent.owner,
        "parent": agent.parent,
        "hops": agent.hops,
        "started": agent.started.map(format_time),
        "exit": agent.outcome.as_ref().map(get_exit_status),
        "result": result,
        "error": error,
        "kill_requested": agent.kill_requested,
    })
}

/// Converts the status of `job` on one host to JSON.
pub fn target_status_to_json(job: &AgentId, row: &TargetStatus, copy: Option<&AgentView>) -> Value {
    let copy = copy.map(agent_to_json).unwrap_or_default();
    let remark = row.remark.as_ref().map(|remark| json!({"message": remark}));
    json!({
        "job": job.to_string(),
        "host": row.host,
        "state": row.state,
        "id": row.get_deciding_agent().map(ToString::to_string),
        "exit": copy["exit"],
        "result": copy["result"],
        "error": remark.as_ref().unwrap_or(&copy["error"]),
        "queued_behind": row.queued_behind.as_ref().map(ToString::to_string),
        "retried_as": row.retried_as.as_ref().map(ToString::to_string),
    })
}

/// Converts one hop of an agent's route to JSON.
pub fn hop_to_json(stop: &HopView) -> Value {
    json!({"hop": stop.hop, "host": stop.host, "arrived": format_time(stop.at)})
}

/// Converts a stack frame and its variables to JSON.
pub fn call_to_json(Call { command, variables }: &Call) -> Value {
    let variables = variables.iter().map(|(name, value)| (name.clone(), json!(value)));
    json!({"command": command, "variables": variables.collect::<Map<_, _>>()})
}

/// Converts an approval request to JSON.
pub fn approval_to_json(it: &Approval) -> Value {
    json!({"number": it.number, "agent": it.agent.to_string(), "owner": it.owner,
           "asked": format_time(it.at), "via": it.via, "request": it.request})
}

/// Converts an audit log entry to JSON.
pub fn audit_entry_to_json(it: &AuditEntry) -> Value {
    json!({"time": format_time(it.at), "event": it.event, "owner": it.owner,
           "agent": it.agent, "detail": it.detail})
}
