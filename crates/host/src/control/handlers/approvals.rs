//! The commands about approval requests and the audit log.

use wayfare_control::Response;
use wayfare_protocol::Name;

use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;

impl ControlSession {
    pub async fn list_approvals(&self) -> Result<Response> {
        let waiting = self.host.update_state(|core| core.approvals.list_pending());
        self.wait_for_commit().await.map(|()| Response::Approvals(waiting))
    }

    pub async fn read_audit_log(&self, owner: Option<Name>, last: u32) -> Result<Response> {
        self.host.wait_until_durable_or_error().await.ok();
        let owner = owner.map(|owner| owner.to_string());
        let entries =
            self.host.read_store(move |store| store.read_audit_log(owner.as_deref(), last)).await;
        entries.map(Response::Audit).map_err(CommandError::ReadLog)
    }

    pub async fn decide_approval(&self, number: u32, approved: bool) -> Result<()> {
        self.require_store()?;
        if !self.host.update_state(|core| core.decide_approval(number, approved)) {
            return Err(CommandError::NotPending(number));
        }
        self.wait_for_commit().await
    }
}
