//! Serves requests about an agent's windows, subject to the screen manager.

use std::path::Path;
use std::time::Duration;

use wayfare_engine::agent::AgentReply;
use wayfare_engine::agent::meeting::Interest;
use wayfare_engine::agent::screen::{ScreenRequest, Window};
use wayfare_engine::{AgentFault, Fault, Reply};
use wayfare_os::Permission;

use super::system::{build_visitor, parse_launch_grants};
use crate::access::{AccessQuery, PolicyDecision, PolicyManager};
use crate::agent::journal::Fingerprint;
use crate::agent::{AgentTask, StopReason};
use crate::runtime::HostMode;
use crate::runtime::screen::{self, Screen, WindowError, WindowOwner};

/// How often the policy is asked again about a visitor's windows.
const POLICY_POLL_INTERVAL: Duration = Duration::from_secs(1);

impl AgentTask {
    pub(in crate::agent) async fn serve_screen(
        &mut self,
        fingerprint: Fingerprint,
        request: ScreenRequest,
    ) -> Result<(), StopReason> {
        let inputs = match request {
            ScreenRequest::Show(windows) => {
                let shown = self.show_windows(windows).await?;
                if shown.is_err() {
                    self.window_guard = None;
                }
                return self
                    .send_answer(fingerprint, &shown.map(|()| Reply::Agent(AgentReply::Done)));
            }
            ScreenRequest::Take => {
                self.host.wait_for_commit_capacity().await;
                self.window_guard.as_ref().and_then(|guard| guard.take_input()).map(Vec::from_iter)
            }
            ScreenRequest::Withdraw => {
                let guard = self.window_guard.take();
                Some(
                    guard
                        .map(|guard| self.host.screen.close_window_set(guard.serial()))
                        .unwrap_or_default(),
                )
            }
        };
        let lost = || Fault::agent(AgentFault::LeftBehind, "this host does not have the windows");
        self.send_answer(
            fingerprint,
            &inputs.map(|it| Reply::Agent(AgentReply::Inputs(it))).ok_or_else(lost),
        )?;
        // What a person has typed must outlast a crash.
        self.save_state()
    }

    async fn show_windows(
        &mut self,
        windows: Vec<Window>,
    ) -> Result<Result<(), Fault>, StopReason> {
        let limit = |error: WindowError| Fault::agent(AgentFault::Limit, error.to_string());
        self.window_guard
            .take_if(|it| windows.is_empty() || !self.host.screen.is_open(it.serial()));
        if windows.is_empty() {
            return Ok(Ok(()));
        }
        if let Err(excess) = screen::validate_windows(&windows) {
            return Ok(Err(limit(excess)));
        }
        if (self.window_guard.is_none() || self.system.gate.has_policy_changed())
            && let Err(denial) = self.require_screen_access().await?
        {
            return Ok(Err(denial));
        }
        if self.window_guard.is_none()
            && let Err(reason) = self.register_windows()?
        {
            return Ok(Err(limit(reason)));
        }
        self.window_guard
            .iter()
            .zip([windows])
            .for_each(|(guard, windows)| guard.show_windows(windows));
        Ok(Ok(()))
    }

    async fn require_screen_access(&mut self) -> Result<Result<(), Fault>, StopReason> {
        self.system.gate.expire_grants();
        loop {
            let result = self.system.gate.require_permission("screen", "", None, Path::new("/"));
            if let Some(result) = self.resolve_access_result(result).await? {
                return Ok(result);
            }
        }
    }

    fn register_windows(&mut self) -> Result<Result<(), WindowError>, StopReason> {
        let visitor_info = self.update_state(|core, id, _| {
            let credentials = core.node.get_credentials(id)?;
            Some((
                build_visitor(&core.node, credentials),
                parse_launch_grants(&core.node, credentials),
            ))
        })?;
        let (requester, grants) = visitor_info.ok_or(StopReason::Removed)?;
        let window_owner = WindowOwner::new(&self.id, requester.clone());
        Ok(self.host.screen.open_window_set(window_owner, self.signals.clone()).map(|guard| {
            if let Some(policy) = self.system.gate.get_visitor().and(self.host.get_policy()) {
                let manager = PolicyManager::new(policy.clone(), requester, grants);
                tokio::spawn(enforce_screen_policy(
                    self.host.screen.clone(),
                    guard.serial(),
                    manager,
                ));
            }
            self.window_guard = Some(Box::new(guard));
        }))
    }

    /// Returns an error if `interest` waits only for a window that no user can see.
    pub(in crate::agent) fn check_screen_wait(&self, interest: &Interest) -> Option<Fault> {
        let HostMode::Ephemeral { advice } = &self.host.mode else { return None };
        let message = format!("windows are shown in a host's console, and {advice}");
        let is_screen_only = *interest == Interest { screen: true, ..Interest::default() };
        is_screen_only.then(|| Fault::agent(AgentFault::Unreachable, message))
    }
}

/// Closes a visitor's windows once the policy denies them, regardless of the agent's state.
async fn enforce_screen_policy(screen: Screen, serial: u64, manager: PolicyManager) {
    while screen.is_open(serial) {
        if let PolicyDecision::Deny(_) = manager.decide_query(&AccessQuery::Use(Permission::Screen))
        {
            screen.close_window_set(serial);
        }
        tokio::time::sleep(POLICY_POLL_INTERVAL).await;
    }
}
