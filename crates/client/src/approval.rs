//! Permanent approval of a request.

use std::path::Path;

use wayfare_control::{Approval, Client, ControlError, request};
use wayfare_policy::{self as policy, PolicyError};

/// An error in approving a request permanently.
#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    /// No rule can express exactly this request.
    #[error("no rule grants exactly request {0}: approve it once, or edit policy.toml")]
    NoRule(u32),
    /// The host rejected a command, or the connection failed.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// The policy cannot be edited.
    #[error(transparent)]
    Policy(#[from] PolicyError),
}

/// Approves request `number`, and adds a rule that grants the same request in future. Returns the
/// report of the policy edit.
pub async fn approve_always(
    client: &mut Client,
    home: impl AsRef<Path>,
    number: u32,
) -> Result<String, ApprovalError> {
    let pending: Vec<Approval> = client.send_request(request::ListApprovals).await?;
    let Some(Approval { owner, rule, via, .. }) =
        pending.into_iter().find(|it| it.number == number)
    else {
        let advice = "`wayfare approvals` lists those that are";
        return Err(
            ControlError::Refused(format!("request {number} is not waiting: {advice}")).into()
        );
    };
    let (kind, what) = rule.ok_or(ApprovalError::NoRule(number))?;
    client.send_request(request::DecideApproval { number, approved: true }).await?;
    let report = policy::allow_exact_grant(home.as_ref(), &owner, &kind, &what, &via)?;
    // A host that is not serving refuses this, and reads the file when it starts.
    client.send_request(request::ReloadPolicy).await.ok();
    Ok(report)
}
