//! Reads large results from the store on demand, and lists agents a page at a time.

use std::sync::Arc;

use wayfare_control::{AgentPage, AgentView, FRAME_LIMIT, Outcome, PageRequest};
use wayfare_engine::Failure;
use wayfare_protocol::{AgentExit, AgentId, ExitKind, Name, Node, State, StoredResult};

use crate::control::error::{CommandError, Result};
use crate::control::views::{build_agent_view, build_visitor_view};
use crate::runtime::Host;

const MAX_PAGE_AGENTS: usize = 500;
/// The most results that fit a response with all agents, which is what release 0.1 asks for.
const MAX_UNPAGED_BYTES: usize = FRAME_LIMIT - (32 << 20);

/// An agent, and where its complete outcome is if the view has only a stub.
type ListedAgent = (AgentView, Option<StoredResult>);

fn select_page(
    node: &Node,
    request: &PageRequest,
    max_agents: usize,
) -> (Vec<ListedAgent>, Option<PageRequest>) {
    let (mut agents, mut page_bytes, mut last_id) = (Vec::new(), 0, request.after.as_ref());
    let statuses = node.list_statuses_after(request.after.clone());
    for status in statuses.filter(|status| request.include_ended || status.ending().is_none()) {
        let is_read = request.result_bytes.is_some() && status.ending().is_some();
        let stored = is_read.then(|| node.get_stored_result(&status.id)).flatten();
        let is_full = stored.is_some() && Some(page_bytes) >= request.result_bytes;
        if is_full || agents.len() == max_agents {
            return (agents, Some(PageRequest { after: last_id.cloned(), ..request.clone() }));
        }
        page_bytes += stored.as_ref().map_or(0, StoredResult::size);
        agents.push((build_agent_view(node, status), stored));
        last_id = Some(&status.id);
    }
    (agents, None)
}

pub(in crate::control) fn list_visitors(node: &Node) -> Vec<AgentView> {
    let visiting = node.list_local_agents().filter(|id| node.get_status(id).is_none());
    visiting.filter_map(|id| build_visitor_view(node, id)).collect()
}

/// Returns one page of the agents that were launched here, without visitors.
pub(in crate::control) async fn read_page(
    host: &Arc<Host>,
    request: &PageRequest,
) -> Result<AgentPage> {
    let (agents, next) =
        host.update_state(|core| select_page(&core.node, request, MAX_PAGE_AGENTS));
    Ok(AgentPage { agents: read_outcomes(host, agents).await?, visitors: Vec::new(), next })
}

/// Returns all agents that were launched here, with complete outcomes.
pub(in crate::control) async fn read_all_agents(
    host: &Arc<Host>,
    include_ended: bool,
) -> Result<Vec<AgentView>> {
    let request = PageRequest { include_ended, after: None, result_bytes: Some(MAX_UNPAGED_BYTES) };
    match host.update_state(|core| select_page(&core.node, &request, usize::MAX)) {
        (agents, None) => read_outcomes(host, agents).await,
        _ => Err(CommandError::ResultsTooLarge),
    }
}

async fn read_outcomes(host: &Arc<Host>, agents: Vec<ListedAgent>) -> Result<Vec<AgentView>> {
    let mut views = Vec::with_capacity(agents.len());
    for (mut view, stored) in agents {
        if let Some(stored) = stored {
            read_outcome(host, &mut view, &stored).await?;
        }
        views.push(view);
    }
    Ok(views)
}

/// Replaces the stub of a large outcome in the view of agent `id` by the complete outcome.
pub(in crate::control) async fn complete_view(
    host: &Arc<Host>,
    id: &AgentId,
    mut view: Box<AgentView>,
) -> Result<Box<AgentView>> {
    if view.outcome.is_some()
        && let Some(stored) = host.read_state(|core| core.node.get_stored_result(id))
    {
        read_outcome(host, &mut view, &stored).await?;
    }
    Ok(view)
}

/// A damaged result makes the agent show as failed, so that it does not fail a whole list.
async fn read_outcome(host: &Arc<Host>, view: &mut AgentView, stored: &StoredResult) -> Result<()> {
    let ending = read_blob(host, stored).await?.and_then(|blob| stored.decode_ending(&blob));
    view.outcome = Some(match ending {
        // This avoids a copy of up to 16 MiB.
        Some(AgentExit { how: ExitKind::Returned, text, .. }) => Outcome::Returned(text),
        Some(ending) => Outcome::from(&ending),
        None => {
            view.state = State::Failed.to_string();
            view.typed_state = Some(State::Failed);
            Outcome::Failed(Failure {
                message: CommandError::DamagedResult(view.id.clone()).to_string(),
                ..Failure::default()
            })
        }
    });
    Ok(())
}

pub(in crate::control) async fn read_seals(
    host: &Arc<Host>,
    id: &AgentId,
) -> Result<Vec<(Name, String)>> {
    let stored = host.update_state(|core| match core.node.get_stored_result(id) {
        Some(stored) => Ok(stored),
        None => Err(core.node.open_seals(id)),
    });
    let seals = match stored {
        Ok(stored) => {
            let blob = read_blob(host, &stored).await?.unwrap_or_default();
            let seals = host.read_state(|core| core.node.open_stored_seals(&stored, &blob));
            seals.ok_or_else(|| CommandError::DamagedResult(id.to_string()))?
        }
        Err(inline_seals) => inline_seals,
    };
    Ok(seals?)
}

async fn read_blob(host: &Arc<Host>, stored: &StoredResult) -> Result<Option<Vec<u8>>> {
    if let Some(blob) = read_committed_blob(host, stored.build_blob_key()).await? {
        return Ok(Some(blob));
    }
    // A result that has just arrived is readable once it is committed.
    let committed = host.wait_until_durable_or_error().await;
    committed.map_err(CommandError::CommitResult)?;
    read_committed_blob(host, stored.build_blob_key()).await
}

async fn read_committed_blob(host: &Arc<Host>, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
    let blob = host.read_store(move |store| store.read_blob(&key)).await;
    blob.map_err(CommandError::ReadResult)
}
