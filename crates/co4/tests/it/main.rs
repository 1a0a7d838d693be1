//! Tests of repositories, their content and their protocol.

mod agents;
mod content;
mod missing_peers;
mod protocol;
mod simulation;
mod simulator;
