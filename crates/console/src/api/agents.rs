//! API endpoints for hosts and agents.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;
use wayfare_client::{json, kill_and_confirm};
use wayfare_control::text::Utf8Decoder;
use wayfare_control::{AgentView, Log, Selected, TargetStatus, Usage, request};
use wayfare_host::AgentId;

use super::{JsonResult, build_list_response, build_message_response, launch};
use crate::api_error::ApiError;
use crate::input::{Body, Path, Query};
use crate::lookup::Filter;
use crate::{Console, Routes};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

pub fn build_routes() -> Routes {
    let agent_routes = Routes::new()
        .route("/", get(handle_status))
        .route("/route", get(handle_route))
        .route("/output", get(handle_output))
        .route("/stack", get(handle_stack))
        .route("/budgets", get(handle_budgets))
        .route("/rows", get(handle_job_statuses))
        .route("/kill", post(handle_kill))
        .route("/mail", post(handle_mail))
        .route("/settle", post(handle_settle))
        .route("/retry", post(launch::handle_retry));
    Routes::new()
        .route("/api/hosts", get(handle_list_hosts))
        .route("/api/hosts/dial", post(handle_probe_hosts))
        .route("/api/agents", get(handle_list_agents).post(launch::handle_launch))
        .nest("/api/agents/{host}/{number}", agent_routes)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LogQuery {
    #[serde(default)]
    after: i64,
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MessageBody {
    #[serde(default)]
    text: String,
    #[serde(default)]
    code: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settlement {
    resume: bool,
}

async fn handle_list_hosts(State(console): State<Arc<Console>>) -> JsonResult {
    build_list_response(&console.send_request(request::ListHosts).await?, json::host_to_json)
}

async fn handle_probe_hosts(State(console): State<Arc<Console>>) -> JsonResult {
    build_list_response(&console.send_request(request::ProbeHosts).await?, json::host_to_json)
}

async fn handle_list_agents(
    State(console): State<Arc<Console>>,
    Query(filter): Query<Filter>,
) -> JsonResult {
    let limit = filter.limit.unwrap_or(DEFAULT_LIMIT);
    if limit > MAX_LIMIT {
        let advice = "use `offset` for the rest";
        return Err(ApiError::bad_request(format!("`limit` is {MAX_LIMIT} at most: {advice}")));
    }
    let Selected { agents, total } = console.select_agents(&filter, limit).await?;
    Ok(Json(
        json!({"total": total, "agents": agents.iter().map(json::agent_to_json).collect::<Vec<_>>()}),
    ))
}

async fn handle_status(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
    Query(LogQuery { wait, .. }): Query<LogQuery>,
) -> JsonResult {
    let mut agent = console.get_agent(&id).await?;
    if wait {
        agent = console.send_request(request::GetStatus { id, wait }).await?;
    }
    Ok(Json(json::agent_to_json(&agent)))
}

async fn handle_route(State(console): State<Arc<Console>>, Path(id): Path<AgentId>) -> JsonResult {
    console.get_agent(&id).await?;
    build_list_response(&console.send_request(request::GetTrace { id }).await?, json::hop_to_json)
}

async fn handle_output(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
    Query(LogQuery { mut after, mut wait }): Query<LogQuery>,
) -> JsonResult {
    console.get_agent(&id).await?;
    let mut client = console.connect().await?;
    let (mut decoders, mut output) = (<[Utf8Decoder; 2]>::default(), Vec::new());
    loop {
        let Log { chunks, ended } =
            client.send_request(request::ReadLog { id: id.clone(), after, wait }).await?;
        let is_last = chunks.is_empty();
        let is_continuation = !output.is_empty();
        for chunk in chunks {
            let text = decoders[usize::from(chunk.is_error)].decode(&chunk.bytes);
            let stream = if chunk.is_error { "stderr" } else { "stdout" };
            output.push(json!({"id": chunk.agent, "stream": stream, "text": text}));
            after = chunk.position;
            if is_continuation && decoders.iter().all(Utf8Decoder::is_at_char_boundary) {
                break;
            }
        }
        // A response must not end inside a character, since the next response could not decode its
        // remaining bytes.
        if is_last || is_continuation || decoders.iter().all(Utf8Decoder::is_at_char_boundary) {
            return Ok(Json(json!({"output": output, "after": after, "ended": ended.is_some()})));
        }
        wait = false;
    }
}

async fn handle_stack(State(console): State<Arc<Console>>, Path(id): Path<AgentId>) -> JsonResult {
    console.get_agent(&id).await?;
    build_list_response(
        &console.send_request(request::InspectAgent { id }).await?.inspection.calls,
        json::call_to_json,
    )
}

async fn handle_budgets(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
) -> JsonResult {
    console.get_agent(&id).await?;
    let Usage { budgets, expires, itinerary } = console.get_usage(&id).await?;
    Ok(Json(
        json!({"budgets": budgets, "expires": expires.map(json::format_time), "hosts": itinerary}),
    ))
}

async fn handle_job_statuses(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
) -> JsonResult {
    console.get_agent(&id).await?;
    let row = |(row, copy): (TargetStatus, Option<AgentView>)| {
        json::target_status_to_json(&id, &row, copy.as_ref())
    };
    build_list_response(console.list_job_statuses(&id).await?, row)
}

async fn handle_kill(State(console): State<Arc<Console>>, Path(id): Path<AgentId>) -> JsonResult {
    console.get_agent(&id).await?;
    let kill = kill_and_confirm(&mut console.connect().await?, &id).await?;
    let confirmed = kill.is_confirmed();
    Ok(Json(
        json!({"id": id.to_string(), "confirmed": confirmed, "message": kill.format_message(&id)}),
    ))
}

async fn handle_mail(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
    Body(message): Body<MessageBody>,
) -> JsonResult {
    message.send_to_agent(&console, id).await
}

impl MessageBody {
    pub async fn send_to_agent(self, console: &Console, id: AgentId) -> JsonResult {
        console
            .send_request(request::SendMessage { id: id.clone(), code: self.code, text: self.text })
            .await?;
        build_message_response(format!("sent to {id}"))
    }
}

async fn handle_settle(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
    Body(Settlement { resume }): Body<Settlement>,
) -> JsonResult {
    console.get_agent(&id).await?;
    console.send_request(request::SettleMigration { id: id.clone(), resume }).await?;
    build_message_response(format!(
        "{id} {}",
        if resume { "carries on here" } else { "is given up" }
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::LogQuery>("log-query")
            .with_root::<super::MessageBody>("message")
            .with_root::<super::Settlement>("settlement")
            .assert_compatible_with("samples/0.1.0/api-agents.schema");
    }
}
