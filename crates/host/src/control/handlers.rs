//! The handlers of control commands, with one module for each family of commands.

mod agents;
mod approvals;
mod devices;
mod fleet;
mod mail;
pub(super) mod names;
mod network;
pub(super) mod overview;
mod policy;
pub(super) mod remote_query;
pub(super) mod results;
