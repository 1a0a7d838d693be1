//! The requests that concern the host process and its store.

use super::define_request;
use crate::{Command, HostMetrics, NetworkCommand, RecoverySummary, Response};

define_request! {
    /// Makes the serving process stop cleanly and start again.
    RestartHost -> ();
    command: Command::Restart;
    response: Response::Done => ();
}

define_request! {
    /// Returns the host's metrics.
    GetHostMetrics -> HostMetrics;
    command: Command::HostMetrics;
    response: Response::HostMetrics(value) => value;
}

define_request! {
    /// Ends the refusal of a store, from the next start.
    RecoverStore {
        /// Whether to resume the stored agents.
        resume: bool,
    } -> RecoverySummary;
    command: Command::Network(NetworkCommand::Recover { resume });
    response: Response::Recovery(value) => value;
}
