//! API endpoints for the queries and commands of `wayfare repo`. A repository's life cycle is that
//! of any name.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::json;
use wayfare_client::repo::{Change, GroupAction, RepositoryCommand, ResponseRow, Settings, Turtle};
use wayfare_co4::content::{BlankNodePolicy, Triples};
use wayfare_control::ControlError;
use wayfare_host::Name;

use super::{JsonResult, build_list_response};
use crate::api_error::{ApiError, Result};
use crate::input::{Body, DurationParameter, Path};
use crate::lookup::parse_repository_name;
use crate::{Console, Routes};

const MAX_UP_LEVELS: u8 = 32;

pub fn build_routes() -> Routes {
    Routes::new()
        .route("/api/repos/{name}", get(handle_status))
        .route("/api/repos/{name}/{verb}", get(handle_query).post(handle_command))
}

/// The parameters of every verb.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandParameters {
    id: Option<String>,
    assert: Option<String>,
    retract: Option<String>,
    base: Option<String>,
    comment: Option<String>,
    group: Option<Name>,
    member: Option<Name>,
    #[serde(default)]
    up: u8,
    accepts_all: Option<bool>,
    takes_all: Option<bool>,
    trace: Option<bool>,
    deadline: Option<DurationParameter>,
}

async fn handle_status(State(console): State<Arc<Console>>, Path(name): Path<Name>) -> JsonResult {
    let name = console.find_repository(&name).await?.name;
    Ok(Json(console.create_repository_client().fetch_status(&name).await?.to_json()))
}

async fn handle_query(
    State(console): State<Arc<Console>>,
    Path((name, topic)): Path<(Name, String)>,
) -> Result<Response> {
    let (name, client) =
        (console.find_repository(&name).await?.name, console.create_repository_client());
    let file = |kind: &str, bytes: Vec<u8>| {
        let name =
            format!("attachment; filename=\"{name}{}\"", topic.trim_start_matches("content"));
        ([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name.as_str())], bytes)
            .into_response()
    };
    Ok(match topic.as_str() {
        "proposals" | "initiatives" | "log" | "history" | "members" => {
            build_list_response(&client.list_topic(&name, &topic).await?.rows, ResponseRow::to_json)
                .into_response()
        }
        "content" => {
            build_list_response(client.fetch_content(&name).await?.lines(), |it| json!(it))
                .into_response()
        }
        "content.nt" => file("application/n-triples", client.fetch_content(&name).await?.into()),
        "content.ttl" => {
            let triples =
                Triples::parse(&client.fetch_content(&name).await?, BlankNodePolicy::Refuse);
            let mut turtle = Vec::new();
            triples
                .ok()
                .and_then(|it| it.write_turtle(&mut turtle).ok())
                .ok_or(ControlError::InvalidResponse)?;
            file("text/turtle", turtle)
        }
        _ => return Err(ApiError::not_found(format!("a repository has no {topic:?} to show"))),
    })
}

async fn handle_command(
    State(console): State<Arc<Console>>,
    Path((name, verb)): Path<(Name, String)>,
    Body(mut parameters): Body<CommandParameters>,
) -> JsonResult {
    let (name, client) =
        (console.find_repository(&name).await?.name, console.create_repository_client());
    let result = match verb.as_str() {
        "test" => client.test_change(&name, parameters.parse_change()?).await?,
        "evaluate" => client.evaluate_change(&name, parameters.parse_change()?).await?,
        _ => {
            let command = parameters.build_command(&verb)?;
            return match client.send_command(&name, command, parameters.comment).await?.as_deref() {
                None => {
                    let message = format!("{name} is shut down, and gets this when it wakes");
                    Ok(Json(json!({"queued": true, "message": message})))
                }
                Some([initiative, ..]) if !initiative.get_text("note").is_empty() => {
                    Ok(build_row_response(initiative, initiative.get_escaped_line("note")))
                }
                Some([initiative, ..]) => Ok(build_row_response(
                    initiative,
                    format!("sent as initiative {}", initiative.get_escaped_line("id")),
                )),
                Some([]) => Ok(Json(json!({}))),
            };
        }
    };
    Ok(build_row_response(&result, result.format_result()))
}

fn build_row_response(row: &ResponseRow, message: String) -> Json<serde_json::Value> {
    let mut response = row.to_json();
    response["message"] = message.into();
    Json(response)
}

impl CommandParameters {
    fn build_command(&mut self, verb: &str) -> Result<RepositoryCommand> {
        let missing_key_error =
            |key: &str| ApiError::bad_request(format!("`{verb}` needs `{key}`"));
        let id = self.id.clone().ok_or_else(|| missing_key_error("id"));
        let parse_name = |name: &Option<Name>, key| {
            parse_repository_name(name.as_ref().ok_or_else(|| missing_key_error(key))?)
        };
        let up = self.up;
        if up > MAX_UP_LEVELS {
            return Err(ApiError::bad_request(format!("`up` is {MAX_UP_LEVELS} at most")));
        }
        Ok(match verb {
            "accept" => RepositoryCommand::Accept { id: id? },
            "reject" if self.comment.is_none() => return Err(missing_key_error("comment")),
            "reject" => RepositoryCommand::Reject { id: id? },
            "challenge" => RepositoryCommand::Challenge { id: id?, change: self.parse_change()? },
            "register" => RepositoryCommand::Move {
                action: GroupAction::Register(parse_name(&self.group, "group")?),
                up,
            },
            "expel" => RepositoryCommand::Move {
                action: GroupAction::Expel(parse_name(&self.member, "member")?),
                up,
            },
            "leave" => RepositoryCommand::Move { action: GroupAction::Leave, up },
            "submit" => {
                RepositoryCommand::Move { action: GroupAction::Submit(self.parse_change()?), up }
            }
            "add" => RepositoryCommand::Add(self.parse_change()?),
            "deny" => RepositoryCommand::Deny { id: id? },
            "skip" => RepositoryCommand::Skip { id: id? },
            "take" => RepositoryCommand::Take { id: id.ok() },
            "set" => RepositoryCommand::Set(Settings {
                accepts_all: self.accepts_all,
                takes_all: self.takes_all,
                trace: self.trace,
                deadline: self.deadline.map(|it| it.0),
            }),
            _ => return Err(ApiError::not_found(format!("a repository can't {verb:?}"))),
        })
    }

    fn parse_change(&mut self) -> Result<Change> {
        let turtle = |origin: &str, text: &mut Option<String>| {
            let origin = format!("the triples to {origin}");
            Some(Turtle { origin, text: text.take()?, base: self.base.clone() })
        };
        match (turtle("retract", &mut self.retract), turtle("assert", &mut self.assert)) {
            (None, None) => Err(ApiError::bad_request("give triples to assert or to retract")),
            (retract, assert) => Ok(Change::parse(retract, assert)?),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::CommandParameters>("parameters")
            .assert_compatible_with("samples/0.1.0/api-repos.schema");
    }
}
