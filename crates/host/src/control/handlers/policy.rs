//! Queries about the policy. The host answers them, because only it has the policy in force and the
//! member directory.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;
use wayfare_control::{Explanation, PolicyQuery, Response};
use wayfare_policy::{LivePolicy, build_policy_summary};

use crate::agent::managers::explain_request;
use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::runtime::Host;

impl ControlSession {
    pub async fn answer_policy_query(&self, query: PolicyQuery) -> Result<Response> {
        let (host, (sender, receiver)) = (self.host.clone(), oneshot::channel());
        // These queries read the disk and may run a script, so they stay off the control thread.
        self.host.spawn_agent(async move { _ = sender.send(run_query(&host, query).await) });
        receiver.await.map_err(|_| CommandError::Stopping)?
    }
}

async fn run_query(host: &Arc<Host>, query: PolicyQuery) -> Result<Response> {
    let get_live_policy = || host.get_policy().ok_or(CommandError::NotServing);
    match query {
        PolicyQuery::Reload => {
            get_live_policy()?.get_current();
            Ok(Response::Done)
        }
        PolicyQuery::Outline => {
            let host_owner =
                host.update_state(|core| core.node.get_own_member().owner().to_string());
            Ok(Response::Policy(Box::new(build_policy_summary(get_live_policy()?, &host_owner))))
        }
        PolicyQuery::Explain { request, directory, home } => {
            let live_policy = match host.get_policy() {
                Some(live_policy) => live_policy.clone(),
                None => LivePolicy::open(PathBuf::from(OsString::from_vec(home)))?,
            };
            let result = explain_request(host, &live_policy, &request, Path::new(&directory)).await;
            Ok(Response::Explanation(match result {
                Ok(text) => Explanation::Decision(text),
                Err(error) => Explanation::InvalidRequest(error.to_string()),
            }))
        }
    }
}
