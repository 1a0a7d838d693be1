//! The host's end of the control protocol, which `wayfare-control` defines.

mod error;
mod handlers;
mod server;
mod session;
mod views;

pub(crate) use handlers::remote_query::handle_remote_query;
pub(crate) use server::{accept_connections, serve_connection};
pub use wayfare_control::{
    AdminCommandView, AgentCounts, AgentPage, AgentView, Client, Command, ControlError,
    Explanation, Export, HopView, HostMetrics, HostView, Launch, Log, NameCommand, NameView,
    NetworkCommand, PageRequest, PolicyQuery, RecentHops, RemoteQuery, Response, Selected,
    Selection,
};
