//! The requests that start jobs and report their status.

use super::define_request;
use crate::{AgentId, Command, Launch, Response, RolloutOptions, TargetStatus};

define_request! {
    /// Starts a job on each of the `targets`: a host, `tag:TAG` or `all`. The response is its id.
    LaunchJob {
        /// What each copy runs.
        launch: Box<Launch>,
        /// The target selectors.
        targets: Vec<String>,
        /// The rollout options.
        rollout: RolloutOptions,
    } -> String;
    command: Command::LaunchJob { launch, targets, rollout };
    response: Response::Text(value) => value;
}

define_request! {
    /// Starts a job for the hosts on which an earlier job did not succeed, with that job's rollout
    /// options unless overridden. The response is its id.
    RetryJob {
        /// The earlier job.
        id: AgentId,
        /// The rollout options to override.
        rollout: RolloutOptions,
    } -> String;
    command: Command::Retry { id, rollout };
    response: Response::Text(value) => value;
}

define_request! {
    /// Returns a job's status on each target. The list is empty if the agent is not a job.
    #[derive(Clone)]
    ListTargetStatuses {
        /// The job.
        id: AgentId,
    } -> Vec<TargetStatus>;
    command: Command::Rows { id };
    response: Response::Rows(value) => value;
}
