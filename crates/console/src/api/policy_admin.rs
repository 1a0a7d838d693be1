//! API endpoints for approval requests, the policy and the audit log.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::routing::{delete, get, post};
use serde::Deserialize;
use serde_json::json;
use wayfare_client::{approve_always, json};
use wayfare_control::request;
use wayfare_host::policy::{self, GrantKind};
use wayfare_host::{GrantArguments, Name};

use super::{JsonResult, build_list_response, build_message_response};
use crate::api_error::ApiError;
use crate::input::{Body, Path, Query};
use crate::{Console, Routes};

const DEFAULT_ENTRY_COUNT: u32 = 100;
const MAX_ENTRY_COUNT: u32 = 10_000;

pub fn build_routes() -> Routes {
    Routes::new()
        .route("/api/approvals", get(handle_list_approvals))
        .route("/api/approvals/{number}/{verdict}", post(handle_decision))
        .route("/api/policy", get(handle_get_policy))
        .route("/api/policy/grants/{id}", delete(remove_grant))
        .route("/api/policy/{operation}", post(handle_policy_operation))
        .route("/api/audit", get(handle_audit))
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ApprovalDecision {
    Approve,
    Always,
    Deny,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Allow,
    Disallow,
    Explain,
    Refuse,
    Admit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grant {
    owner: String,
    #[serde(default)]
    kind: String,
    #[serde(default)]
    what: Vec<String>,
    #[serde(default)]
    via: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AuditQuery {
    owner: Option<Name>,
    last: Option<u32>,
}

async fn handle_list_approvals(State(console): State<Arc<Console>>) -> JsonResult {
    build_list_response(
        &console.send_request(request::ListApprovals).await?,
        json::approval_to_json,
    )
}

async fn handle_decision(
    State(console): State<Arc<Console>>,
    Path((number, decision)): Path<(u32, ApprovalDecision)>,
) -> JsonResult {
    if let ApprovalDecision::Always = decision {
        return build_message_response(
            approve_always(&mut console.connect().await?, &console.home, number).await?,
        );
    }
    let approved = matches!(decision, ApprovalDecision::Approve);
    console.send_request(request::DecideApproval { number, approved }).await?;
    build_message_response(format!(
        "request {number} is {}",
        if approved { "approved" } else { "denied" }
    ))
}

async fn handle_get_policy(State(console): State<Arc<Console>>) -> JsonResult {
    Ok(Json(json!(console.send_request(request::GetPolicySummary).await?)))
}

async fn remove_grant(State(console): State<Arc<Console>>, Path(id): Path<String>) -> JsonResult {
    finish_edit(&console, policy::remove_rule(console.home.directory(), &id)?).await
}

/// Makes the host reload the edited file, and responds with `report`.
async fn finish_edit(console: &Console, report: String) -> JsonResult {
    // This fails only while the host is stopping, and the edit is on disk already.
    console.send_request(request::ReloadPolicy).await.ok();
    build_message_response(report)
}

async fn handle_policy_operation(
    State(console): State<Arc<Console>>,
    Path(operation): Path<Operation>,
    Body(Grant { owner, kind, what, via }): Body<Grant>,
) -> JsonResult {
    let (home, owner) = (console.home.directory(), owner.trim());
    if let Some(what) = what.first().filter(|what| is_relative(&kind, what)) {
        return Err(ApiError::bad_request(format!("{what:?} must start with /")));
    }
    let report = match operation {
        Operation::Allow => policy::allow_grant(home, owner, &kind, &what, &via),
        Operation::Disallow => policy::disallow_grant(home, owner, &kind, &what, &via),
        Operation::Explain => {
            let request = GrantArguments { owner: owner.to_owned(), kind, what, via };
            let query = request::ExplainRequest::new(request, "/".as_ref(), home);
            return build_message_response(console.send_request(query).await?.into_result()?);
        }
        Operation::Refuse => policy::set_entry(home, owner, false),
        Operation::Admit => policy::set_entry(home, owner, true),
    }?;
    finish_edit(&console, report).await
}

/// Returns whether `what` is a relative path. An API client has no working directory to resolve it
/// against.
fn is_relative(kind: &str, what: &str) -> bool {
    let is_path = match GrantKind::parse(kind) {
        Ok(GrantKind::Read | GrantKind::Write) => true,
        Ok(GrantKind::Exec) => what.split(' ').next().is_some_and(|program| program.contains('/')),
        _ => false,
    };
    is_path && !what.starts_with(['/', '{', '['])
}

async fn handle_audit(
    State(console): State<Arc<Console>>,
    Query(AuditQuery { owner, last }): Query<AuditQuery>,
) -> JsonResult {
    let last = last.unwrap_or(DEFAULT_ENTRY_COUNT);
    if last > MAX_ENTRY_COUNT {
        return Err(ApiError::bad_request(format!("`last` is {MAX_ENTRY_COUNT} at most")));
    }
    build_list_response(
        &console.send_request(request::ReadAuditLog { owner, last }).await?,
        json::audit_entry_to_json,
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::ApprovalDecision>("decision")
            .with_root::<super::Operation>("operation")
            .with_root::<super::Grant>("grant")
            .with_root::<super::AuditQuery>("audit-query")
            .with_root::<wayfare_host::policy::PolicySummary>("policy")
            .assert_compatible_with("samples/0.1.0/api-oversight.schema");
    }
}
