//! Inspects the stack and variables of a local or remote agent.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use wayfare_control::InspectResult;
use wayfare_protocol::{AgentId, Error, Name, Node, ReplyHandle};

use crate::runtime::Host;

/// Timeout for an agent to finish its current command.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);
const PATH_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Returns `None` if agent `id` is not running here, or does not finish its command within
/// `STEP_TIMEOUT`.
pub(crate) async fn inspect_local_agent(host: &Arc<Host>, id: &AgentId) -> Option<InspectResult> {
    let inspection =
        host.update_state(|core| Some(core.local_agents.get(id)?.signals.request_inspection()))?;
    let inspection = timeout(STEP_TIMEOUT, inspection).await.ok()?.ok()?;
    Some(InspectResult { inspection, usage: host.update_state(|core| core.get_usage(id))? })
}

/// Inspects agent `id` on `host_name`. The caller applies any timeout.
pub(crate) async fn inspect_remote_agent(
    host: &Arc<Host>,
    host_name: &Name,
    id: &AgentId,
) -> Result<Option<InspectResult>, Error> {
    let view =
        query_host(host, host_name, |node, number| node.request_inspection(host_name, id, number))
            .await?;
    Ok(view.and_then(|view| rmp_serde::from_slice(&view).ok()))
}

/// Calls `send` with a new query number, and waits for the response from `host_name`.
pub(crate) async fn query_host(
    host: &Arc<Host>,
    host_name: &Name,
    send: impl Fn(&mut Node, u64) -> Poll<Result<(), Error>>,
) -> Result<Option<Vec<u8>>, Error> {
    // A random number can't be mistaken for one from before a restart.
    let number =
        u64::from_le_bytes(crate::util::compute_short_hash(&crate::util::generate_random_bytes()));
    let response = host.update_state(|core| {
        core.node.reset_reachability(host_name);
        core.remote_queries.register_query(host_name, number)
    });
    while host.update_state(|core| send(&mut core.node, number))? == Poll::Pending {
        sleep(PATH_POLL_INTERVAL).await;
    }
    Ok(response.await.ok().flatten())
}

pub(crate) async fn handle_inspect_request(
    host: Arc<Host>,
    id: AgentId,
    reply_handle: ReplyHandle,
) {
    let view = inspect_local_agent(&host, &id).await.map(|result| crate::util::encode(&result));
    host.update_state(|core| core.node.send_query_response(&reply_handle, view));
}
