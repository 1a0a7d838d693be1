//! Enforces an owner's limits on undelivered results, output and mail.
//!
//! While the agent's home is reachable the data is draining, so an agent over the limit waits.
//! Otherwise it gets `AGENT LIMIT`, before anything is accepted that would have to be dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use wayfare_engine::agent::AgentRequest;
use wayfare_engine::meter::Stop;
use wayfare_engine::{AgentFault, Fault, Request};
use wayfare_protocol::{AgentExit, AgentId, Credentials, Name, Node};

use super::handlers::system;
use super::{AgentTask, StopReason, limits};
use crate::runtime::account::{Account, SHORT_ITEM_BYTES};
use crate::runtime::{Host, HostState, RemovalReason};
use crate::store::StateChange;

/// How long an agent over the limit waits while none of its owner's data is delivered.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// One wait for an owner's undelivered data to drain.
#[derive(Default)]
struct CapacityWait {
    /// The undelivered bytes at the last poll, and when they last decreased.
    progress: Option<(u64, Instant)>,
}

impl CapacityWait {
    fn poll_capacity(
        &mut self,
        node: &mut Node,
        account: &Account,
        home: &Name,
        new_bytes: u64,
    ) -> Poll<Result<(), Stop>> {
        let Err(stop) = account.check_undelivered(new_bytes) else { return Poll::Ready(Ok(())) };
        match node.poll_reachability(home) {
            Poll::Ready(Err(_)) => return Poll::Ready(Err(stop)),
            // An item that can leave at once may be of any size.
            Poll::Ready(Ok(())) if account.check_undelivered(0).is_ok() => {
                return Poll::Ready(Ok(()));
            }
            Poll::Ready(Ok(())) | Poll::Pending => {}
        }
        let bytes = account.get_undelivered_bytes();
        let stalled_since = match self.progress {
            Some((previous_bytes, since)) if bytes >= previous_bytes => since,
            _ => Instant::now(),
        };
        self.progress = Some((bytes, stalled_since));
        if stalled_since.elapsed() < STALL_TIMEOUT { Poll::Pending } else { Poll::Ready(Err(stop)) }
    }
}

/// Fails if the owner of an arriving agent or a new child is over the limit.
pub(super) async fn check_arrival(host: &Arc<Host>, credentials: &Credentials) -> Result<(), Stop> {
    if !credentials.has_left_home()
        || !host.usage_tracker.has_undelivered(credentials.owner().as_str())
    {
        return Ok(());
    }
    let visitor = host.read_state(|core| system::build_visitor(&core.node, credentials));
    let (account, mut wait) =
        (Account::open(host, credentials, visitor, None), CapacityWait::default());
    loop {
        match host.update_state(|core| {
            wait.poll_capacity(&mut core.node, &account, credentials.home(), 0)
        }) {
            Poll::Ready(result) => return result,
            Poll::Pending => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

impl AgentTask {
    /// Ends an agent whose program's output was dropped, once the buffered part is on its way.
    async fn check_dropped_output(&mut self) -> Result<(), StopReason> {
        if !self.signals.has_dropped_output.load(Ordering::Relaxed) {
            return Ok(());
        }
        while !self.update_state(|core, id, _| core.local_agents[id].backlog.is_empty())? {
            self.wait_for_wake().await;
        }
        let reason = "a program's output was dropped, because the agent's home did not take it \
                      in time. Redirect it to a file, or capture it and print it with `puts`";
        Err(Stop::Limit(reason.to_owned()).into())
    }

    /// Runs `action` in the same critical section as the check that `new_bytes` fit.
    async fn run_with_capacity(
        &mut self,
        new_bytes: u64,
        mut action: impl FnMut(&mut HostState, &AgentId),
    ) -> Result<Result<(), Stop>, StopReason> {
        let (account, mut wait) = (self.agent.account().clone(), CapacityWait::default());
        loop {
            let polled = self.update_state(|core, id, _| {
                let home =
                    core.node.get_credentials(id).map_or(&id.host, Credentials::home).clone();
                let polled = wait.poll_capacity(&mut core.node, &account, &home, new_bytes);
                polled.map_ok(|()| action(core, id))
            })?;
            match polled {
                Poll::Ready(result) => return Ok(result),
                Poll::Pending => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Ends the agent with `ending`, or at a limit if that does not fit. A short one always fits.
    pub(super) async fn record_ending(&mut self, ending: AgentExit) -> Result<(), StopReason> {
        Box::pin(self.check_dropped_output()).await?;
        let size = (ending.text.len() + ending.detail.len()) as u64;
        let mut ending = Some(ending);
        let mut end = |core: &mut HostState, id: &AgentId| {
            if let Some(ending) = ending.take() {
                core.node.end_agent(id, ending);
                core.remove_agent(id, RemovalReason::Left, StateChange::Remove);
            }
        };
        if size <= SHORT_ITEM_BYTES {
            return self.update_state(|core, id, _| end(core, id));
        }
        Ok(Box::pin(self.run_with_capacity(size, end)).await??)
    }

    /// Returns the bytes to check for a `request` that prints or sends, if they do not fit
    /// immediately. After output has been dropped, every request needs [`Self::wait_for_capacity`].
    pub(super) fn get_excess_bytes(&self, request: &Request) -> Option<u64> {
        if self.signals.has_dropped_output.load(Ordering::Relaxed) {
            return Some(0);
        }
        let new_bytes = match request {
            Request::Os(request) => limits::count_written_bytes(request).0,
            // A message may be for this host, so only what is undelivered already can refuse it.
            Request::Agent(
                AgentRequest::Send { text, .. }
                | AgentRequest::TrySend { text, .. }
                | AgentRequest::SendWithin { text, .. },
            ) => (text.len() as u64).clamp(1, SHORT_ITEM_BYTES + 1),
            Request::Agent(_) => 0,
        };
        (new_bytes > 0 && self.agent.account().check_undelivered(new_bytes).is_err())
            .then_some(new_bytes)
    }

    /// Waits until `new_bytes` fit. If they do not, a send gets a fault and a print ends the agent.
    pub(super) async fn wait_for_capacity(
        &mut self,
        request: &Request,
        new_bytes: u64,
    ) -> Result<Option<Fault>, StopReason> {
        self.check_dropped_output().await?;
        let checked = match request {
            Request::Agent(AgentRequest::TrySend { .. } | AgentRequest::SendWithin { .. }) => {
                self.agent.account().check_undelivered(new_bytes)
            }
            _ => self.run_with_capacity(new_bytes, |_, _| {}).await?,
        };
        match (checked, request) {
            (Ok(()), _) => Ok(None),
            (Err(Stop::Limit(limit)), Request::Agent(_)) => {
                Ok(Some(Fault::agent(AgentFault::Limit, limit)))
            }
            (Err(stop), _) => Err(stop.into()),
        }
    }
}
