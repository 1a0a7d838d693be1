//! The name server's operations: the directory, registering and unregistering, files and mail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;
use wayfare_client::repo::{Change, RepositoryCommand, Settings, Turtle};
use wayfare_co4::Kind;
use wayfare_control::{ControlError, Export, Outcome, request};
use wayfare_host::{AgentId, Name};

use super::agents::MessageBody;
use super::launch::LaunchRequest;
use super::{JsonResult, build_list_response, build_message_response};
use crate::api_error::{ApiError, Result};
use crate::input::{self, Body, Path};
use crate::lookup::{AgentKind, parse_repository_name};
use crate::{Console, Routes};

const CLAIM_TIMEOUT: Duration = Duration::from_secs(30);
const CLAIM_POLL_INTERVAL: Duration = Duration::from_millis(25);

pub fn build_routes() -> Routes {
    Routes::new()
        .route("/api/names", get(handle_list_names).post(handle_register))
        .route("/api/names/{name}", get(handle_get_name).delete(handle_unregister))
        .route("/api/names/{name}/mail", post(add_mail))
        .route("/api/names/{name}/files/{file}", get(read_file).put(write_file).delete(delete_file))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Registration {
    name: Name,
    kind: Option<RepositoryKind>,
    script: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum RepositoryKind {
    Person,
    Group,
}

async fn handle_list_names(State(console): State<Arc<Console>>) -> JsonResult {
    build_list_response(console.list_names().await?, |entry| json!(entry))
}

async fn handle_get_name(
    State(console): State<Arc<Console>>,
    Path(name): Path<Name>,
) -> JsonResult {
    Ok(Json(json!(console.look_up_name(&name).await?)))
}

async fn handle_register(
    State(console): State<Arc<Console>>,
    Body(Registration { name, kind, script }): Body<Registration>,
) -> JsonResult {
    let id = match (kind, script) {
        (None, Some(script)) => launch_named_agent(&console, &name, &script).await?,
        (Some(repository_kind), None) => {
            let kind = if let RepositoryKind::Group = repository_kind {
                Kind::Group
            } else {
                Kind::Person
            };
            console
                .create_repository_client()
                .create_repository(&parse_repository_name(&name)?, kind, Settings::default())
                .await?
        }
        _ => return Err(ApiError::bad_request("give either a repository's `kind` or a `script`")),
    };
    Ok(Json(json!({"name": name, "id": id.to_string()})))
}

/// Launches `script`, prefixed with a command that claims `name`, and waits until it holds the
/// name.
async fn launch_named_agent(console: &Console, name: &Name, script: &str) -> Result<AgentId> {
    // A name is one plain word. The prefix adds no line, so line numbers in errors stay correct.
    let script = format!("agent_name -global {name}; {}", script.trim_start_matches('\u{feff}'));
    let id = LaunchRequest::from_script(script)
        .start_agent(console)
        .await?
        .parse()
        .map_err(|_| ControlError::InvalidResponse)?;
    let deadline = Instant::now() + CLAIM_TIMEOUT;
    while Instant::now() < deadline {
        let agent = console.get_agent(&id).await?;
        match agent.outcome {
            Some(Outcome::Failed(failure)) => {
                return Err(ControlError::Refused(failure.message).into());
            }
            Some(_) => return Ok(id),
            None if console.look_up_name(name).await.is_ok_and(|it| it.agent == agent.id) => {
                return Ok(id);
            }
            None => tokio::time::sleep(CLAIM_POLL_INTERVAL).await,
        }
    }
    Err(ApiError::new(StatusCode::GATEWAY_TIMEOUT, format!("{id} has not got the name {name} yet")))
}

async fn handle_unregister(
    State(console): State<Arc<Console>>,
    Path(name): Path<Name>,
) -> JsonResult {
    run_name_command(&console, |name| request::DeleteName { name }, &name, "deleted").await
}

async fn run_name_command<R: wayfare_control::Request<Response = ()>>(
    console: &Console,
    build_request: fn(Name) -> R,
    name: &Name,
    state: &str,
) -> JsonResult {
    console.look_up_name(name).await?;
    console.send_request(build_request(name.clone())).await?;
    build_message_response(format!("{name} is {state}"))
}

async fn add_mail(
    State(console): State<Arc<Console>>,
    Path(name): Path<Name>,
    Body(message): Body<MessageBody>,
) -> JsonResult {
    let id = console
        .look_up_name(&name)
        .await?
        .agent
        .parse()
        .map_err(|_| ControlError::InvalidResponse)?;
    message.send_to_agent(&console, id).await
}

async fn read_file(
    State(console): State<Arc<Console>>,
    Path((name, file)): Path<(Name, String)>,
) -> Result<Response> {
    let entry = console.look_up_name(&name).await?;
    if file == "knowledge"
        && matches!(console.detect_agent_kind(&entry).await, AgentKind::Repository(_))
    {
        return Ok(console
            .create_repository_client()
            .fetch_content(&parse_repository_name(&name)?)
            .await?
            .into_response());
    }
    let export: Export = console.send_request(request::ExportName { name }).await?;
    let found = wayfare_client::build_export_files(export).into_iter().find(|(it, _)| *it == file);
    let (_, bytes) = found.ok_or_else(|| build_file_error(""))?;
    let kind =
        if file == "knowledge" { "application/octet-stream" } else { "text/plain; charset=utf-8" };
    Ok(([(header::CONTENT_TYPE, kind)], bytes).into_response())
}

async fn write_file(
    State(console): State<Arc<Console>>,
    Path((name, file)): Path<(Name, String)>,
    request: Request,
) -> JsonResult {
    let bytes = input::read_body(request, &()).await?;
    let text =
        str::from_utf8(&bytes).map_err(|_| ApiError::bad_request("the body is not UTF-8"))?;
    match (file.as_str(), text.trim()) {
        ("active", "" | "true") => {
            run_name_command(&console, |name| request::ResumeName { name }, &name, "awake").await
        }
        ("active", "false") => {
            run_name_command(&console, |name| request::SuspendName { name }, &name, "shut down")
                .await
        }
        ("active", _) => Err(ApiError::bad_request("`active` holds true or false")),
        ("knowledge", _) => replace_knowledge(&console, &name, text).await,
        _ => Err(build_file_error(&file)),
    }
}

async fn delete_file(
    State(console): State<Arc<Console>>,
    Path((name, file)): Path<(Name, String)>,
) -> JsonResult {
    match file.as_str() {
        "active" => {
            run_name_command(&console, |name| request::SuspendName { name }, &name, "shut down")
                .await
        }
        "knowledge" => replace_knowledge(&console, &name, "").await,
        _ => Err(build_file_error(&file)),
    }
}

async fn replace_knowledge(console: &Console, name: &Name, turtle: &str) -> JsonResult {
    let (name, client) =
        (console.find_repository(name).await?.name, console.create_repository_client());
    let create_turtle = |text| Some(Turtle { origin: "knowledge".to_owned(), text, base: None });
    let change = Change::parse(
        create_turtle(client.fetch_content(&name).await?),
        create_turtle(turtle.to_owned()),
    )?;
    client.send_command(&name, RepositoryCommand::Add(change), None).await?;
    build_message_response(format!("the content of {name} is replaced"))
}

fn build_file_error(file: &str) -> ApiError {
    match file {
        "url" | "infos" | "mbox" => ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!(
                "the name server keeps `{file}` itself: only `active` and `knowledge` can be changed"
            ),
        ),
        _ => ApiError::not_found("a name's files are url, active, infos, mbox and knowledge"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::Registration>("registration")
            .assert_compatible_with("samples/0.1.0/api-names.schema");
    }
}
