//! Executes the protocol's actions. Slow ones are spawned as tasks.

use std::sync::Arc;

use wayfare_protocol::{Action, LinkId, TransportCommand};

use crate::agent;
use crate::control;
use crate::network::link;
use crate::runtime::{Host, HostMode, HostState, RemovalReason, TransportHandle};
use crate::services::admin;
use crate::store::StateChange;

/// Executes `action` under the lock that guards `core`.
pub(crate) fn execute_action(host: &Arc<Host>, core: &mut HostState, action: Action) {
    match action {
        Action::Dial { link, address, websocket } => {
            dial_link(host, core, link, (address, websocket))
        }
        Action::Send { link, frame } => {
            core.send_transport_command(link, TransportCommand::Frame(frame))
        }
        Action::Transport { link, command } => core.send_transport_command(link, command),
        Action::Close { link } => drop(core.links.remove(&link)),
        // A one-shot host ignores the offer, which is handled when the host is serving.
        Action::Admit(_) if matches!(host.mode, HostMode::OneShot) => {}
        Action::Admit(migration) => agent::admit_agent(host, core, migration),
        Action::Start(id) => core.start_agent(&id),
        Action::StartService(id) => agent::resume_agent(host, core, id),
        Action::Wake(id) => core.wake_agent(&id),
        Action::Suspend(id) => {
            if let Some(agent) = core.local_agents.get(&id) {
                agent.signals.shutdown.notify_one();
            }
        }
        Action::MemberAttributesChanged => {
            core.local_agents.values().for_each(|it| it.signals.mark_members_changed())
        }
        Action::Migrated(id) => core.remove_agent(&id, RemovalReason::Left, StateChange::Remove),
        Action::Stop(id) => core.remove_agent(&id, RemovalReason::Stopped, StateChange::Remove),
        Action::Output { agent, root, stream, bytes } => {
            core.append_log(&root, &agent, stream, true, &bytes);
        }
        Action::Ended(id) => core.notify_agent_ended(&id),
        Action::DeleteLog(id) => core.delete_log(id),
        Action::Inspect { agent, reply_handle } => {
            host.network.spawn(crate::services::inspect::handle_inspect_request(
                host.clone(),
                agent,
                reply_handle,
            ));
        }
        Action::Inspected { host: sender, number, view } => {
            core.remote_queries.handle_response(sender, number, view)
        }
        Action::CacheBlob(blob) => drop(
            host.network.spawn(crate::services::attachments::cache_relay_blob(host.clone(), blob)),
        ),
        Action::ServeRange(request) => drop(
            host.network.spawn(crate::services::attachments::serve_range(host.clone(), request)),
        ),
        Action::FileChunk { host: sender, chunk } => {
            host.file_cache.downloads.handle_chunk(sender, chunk)
        }
        Action::RemoteQuery { from, query, reply_handle } => {
            host.network.spawn(control::handle_remote_query(
                host.clone(),
                from,
                query,
                reply_handle,
            ));
        }
        // The command is executed when the host is serving.
        Action::ExecuteAdminCommand { .. } if host.get_policy().is_none() => {}
        Action::ExecuteAdminCommand { from, command } => {
            host.network.spawn(admin::execute_admin_command(host.clone(), from, command));
        }
        Action::StoreRefused => {
            let host = host.clone();
            host.clone().network.spawn(async move { host.stop_agents().await });
        }
        Action::Load { key } => load_blob(host, key),
        Action::Joined(result) => {
            if let Some(joining) = core.joining.take() {
                joining.send(result).ok();
            }
        }
        Action::Log(text) => tracing::info!("{}", wayfare_control::text::escape_line(&text)),
    }
}

fn dial_link(
    host: &Arc<Host>,
    core: &mut HostState,
    link: LinkId,
    addresses: (String, Option<String>),
) {
    // A one-shot host dials only to join. Failing its other dials would fail the migrations
    // that wait for them.
    if host.get_policy().is_none() && core.joining.is_none() {
        return;
    }
    let (handle, receiver) = TransportHandle::new();
    core.links.insert(link, handle);
    host.workers.spawn(link::dial_link(host.clone(), link, addresses, receiver));
}

fn load_blob(host: &Arc<Host>, key: Vec<u8>) {
    let host = host.clone();
    host.clone().network.spawn(async move {
        let blob_key = key.clone();
        let blob = host.read_store(move |store| store.read_blob(&blob_key)).await.unwrap_or_else(
            |error| {
                tracing::error!("can't read from the store: {error}");
                None
            },
        );
        host.update_state(|core| core.node.handle_blob_loaded(&key, blob));
    });
}
