//! The task that runs a job: it builds the copies' image, and then takes scheduling steps.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use wayfare_protocol::{AgentExit, AgentId, ExitKind, Image};

use super::start::{LaunchError, build_initial_image};
use super::stdin::attach_stdin;
use crate::runtime::Host;
use crate::runtime::job::{AgentTemplate, advance_job};
use crate::services::jobs::{JobError, load_launch};

/// Steps are at least this far apart, however fast the copies print.
const MIN_STEP_INTERVAL: Duration = Duration::from_millis(10);

/// The polling interval. No event signals that a host has become reachable.
const MAX_STEP_INTERVAL: Duration = Duration::from_millis(250);

/// An error that ends a job before it starts any copy.
#[derive(Debug, thiserror::Error)]
enum JobTaskError {
    #[error(transparent)]
    Load(#[from] JobError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
}

/// Runs a job that has been recorded.
pub(crate) fn resume_job(host: &Arc<Host>, id: AgentId) {
    let host = host.clone();
    host.clone().spawn_agent(async move {
        tokio::select! {
            () = host.wait_for_stop_request() => {}
            result = run_job(&host, &id) => {
                if let Err(reason) = result {
                    host.update_state(|core| core.node.end_agent(&id, AgentExit::new(ExitKind::Failed, reason.to_string())));
                }
            }
        }
    });
}

async fn run_job(host: &Arc<Host>, id: &AgentId) -> Result<(), JobTaskError> {
    host.wait_until_durable().await;
    let launch = load_launch(host, id).await?;
    let children = launch.to_launch_options().children;
    let image = match launch.image {
        Some(image) => image,
        None => {
            let bytes = build_initial_image(host, &launch.language, &launch.program)?;
            Image { language: launch.language, bytes }
        }
    };
    let stdin = launch.stdin;
    let build_template = |image| AgentTemplate { image: attach_stdin(image, &stdin), children };
    let (template, check) = (build_template(image), launch.check.map(build_template));
    drop(stdin);
    let mut log_updates = host.update_state(|core| core.logs.subscribe(id));
    while host.update_state(|core| advance_job(core, id, &template, check.as_ref())) {
        host.wait_until_durable().await;
        sleep(MIN_STEP_INTERVAL).await;
        timeout(MAX_STEP_INTERVAL, log_updates.changed()).await.ok();
    }
    Ok(())
}
