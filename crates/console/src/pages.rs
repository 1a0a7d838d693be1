//! The HTML pages. They are read-only: their forms call the API.

mod agent;
mod agents;
mod approvals;
mod audit;
mod components;
mod directory;
mod launch;
mod map;
mod policy;
mod repo;

use axum::routing::get;

pub use map::LinkStatus;

use crate::Routes;

pub fn build_routes() -> Routes {
    Routes::new()
        .route("/", get(map::render_map_page))
        .route("/agents", get(agents::render_agents_page))
        .route("/agent/{host}/{number}", get(agent::render_agent_page))
        .route("/agent/{host}/{number}/inside", get(agent::render_inspection))
        .route("/launch", get(launch::render_launch_page))
        .route("/approvals", get(approvals::render_approvals_page))
        .route("/policy", get(policy::render_policy_page))
        .route("/audit", get(audit::render_audit_page))
        .route("/directory", get(directory::render_directory_page))
        .merge(repo::routes())
}
