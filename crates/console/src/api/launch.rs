//! Launching a script, as one agent or as a job.

use std::io;
use std::num::NonZero;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;
use wayfare_client::preload_job;
use wayfare_control::{Launch, RolloutOptions, request};
use wayfare_engine::Program;
use wayfare_host::{AgentId, ProcessEnvironment, policy};

use super::JsonResult;
use crate::Console;
use crate::api_error::{ApiError, Result};
use crate::input::{Body, DurationParameter, Path};

/// The options of `wayfare run`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LaunchRequest {
    script: String,
    args: Vec<String>,
    hops: Option<u32>,
    children: Option<u32>,
    expires: Option<DurationParameter>,
    allow: Vec<String>,
    on: Vec<String>,
    parallel: Option<NonZero<usize>>,
    max_failures: Option<usize>,
    deadline: Option<DurationParameter>,
    wait: bool,
    batch: Option<NonZero<usize>>,
    pause: Option<DurationParameter>,
    check: Option<String>,
}

impl LaunchRequest {
    pub fn from_script(script: String) -> Self {
        Self { script, ..Self::default() }
    }

    /// Launches the script, and returns the id of the agent or job.
    pub async fn start_agent(self, console: &Console) -> Result<String> {
        if self.script.trim().is_empty() {
            return Err(ApiError::bad_request("there is no script to run"));
        }
        // A client does not know the host's working directory, so paths must be absolute.
        let check = |grant: &String| policy::parse_launch_grant(grant).map(drop);
        self.allow.iter().try_for_each(check)?;
        let Self { parallel, max_failures, wait, batch, .. } = self;
        let (deadline, pause) = (self.deadline.map(|it| it.0), self.pause.map(|it| it.0));
        let rollout = RolloutOptions { parallel, max_failures, deadline, wait, batch, pause };
        let program = Program { file: None, code: self.script.into_bytes(), args: self.args };
        let mut launch = Box::new(Launch {
            hops: self.hops,
            children: self.children,
            lifetime: self.expires.map(|it| it.0),
            grants: self.allow,
            ..Launch::new("tcl", program, ProcessEnvironment::from_current_process())
        });
        if !self.on.is_empty() {
            let preload = move || preload_job(&mut launch, self.check).map(|()| launch);
            let launch = spawn_blocking(preload).await.map_err(io::Error::other).flatten();
            let launch = launch.map_err(|error| ApiError::bad_request(error.to_string()))?;
            console.send_request(request::LaunchJob { launch, targets: self.on, rollout }).await
        } else if rollout == RolloutOptions::default() && self.check.is_none() {
            console.send_request(request::LaunchAgent { launch }).await
        } else {
            Err(ApiError::bad_request(
                "a job's options need hosts to run it on: pick some, or give `on`",
            ))
        }
    }
}

pub(super) async fn handle_launch(
    State(console): State<Arc<Console>>,
    Body(request): Body<LaunchRequest>,
) -> JsonResult {
    Ok(Json(json!({"id": request.start_agent(&console).await?})))
}

pub(super) async fn handle_retry(
    State(console): State<Arc<Console>>,
    Path(id): Path<AgentId>,
) -> JsonResult {
    console.get_agent(&id).await?;
    let id: String =
        console.send_request(request::RetryJob { id, rollout: RolloutOptions::default() }).await?;
    Ok(Json(json!({"id": id})))
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::LaunchRequest>("launch")
            .assert_compatible_with("samples/0.1.0/api-launch.schema");
    }
}
