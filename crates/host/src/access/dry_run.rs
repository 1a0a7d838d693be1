//! Decides a request as [`AccessController::perform_request`] does, without performing it.

use wayfare_engine::Fault;
use wayfare_engine::os::OsRequest;
use wayfare_os::{AccessError, Permission, Principal, Session};

use super::AccessController;

/// The input of a dry run.
pub(crate) enum DryRunRequest {
    /// A request to run a program, whose name the session resolves.
    Run(OsRequest),
    /// Any other use. A path is not resolved yet.
    Use(Permission),
}

impl AccessController {
    /// Acquires the grants that `request` needs, and sets `last_permission` to each permission that
    /// it queries a manager for. After an error, [`AccessController::take_escalation`] shows
    /// whether the denial is final.
    pub(crate) fn check_request(
        &mut self,
        session: &Session,
        request: &DryRunRequest,
        last_permission: &mut Option<Permission>,
    ) -> Result<(), Fault> {
        loop {
            let result = match (request, self.get_principal()) {
                (DryRunRequest::Run(request), rights) => session
                    .find_missing_permission(request, rights)
                    .map(AccessError::MissingPermission)
                    .map_or(Ok(()), Err),
                (DryRunRequest::Use(permission), Principal::Visitor(lists)) => {
                    lists.check_permission(permission)
                }
                (DryRunRequest::Use(_), Principal::Own) => Ok(()),
            };
            match result {
                Ok(()) => return Ok(()),
                Err(AccessError::MissingPermission(permission)) => {
                    self.acquire_permission(last_permission.insert(permission).clone())?
                }
                Err(AccessError::Forbidden(reason)) => return Err(self.deny_with_reason(&reason)),
                Err(AccessError::Fault(fault)) => return Err(fault),
            }
        }
    }
}
