//! Leader election for a cluster's name server. Every admin host is a standby.
//!
//! The name server is a node like this host's own, with its records in the cluster. The host that
//! last wrote them is the leader, and another admin takes over after `LEASE_TIMEOUT` without a
//! write. Each write is a compare-and-swap, and a message is sent only after a later write has
//! succeeded. So a replaced leader sends nothing, however long it was suspended and whatever its
//! clock reads.

mod replicated_log;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, mpsc};
use tokio::time::{Instant, sleep, timeout};
use wayfare_control::text;
use wayfare_protocol::{
    Action, Broker, Event, LinkId, MAX_FRAME, MigrationRejection, NameServerKeys, Node,
    TransportCommand,
};
use wayfare_transport::cluster::Cluster;
use wayfare_transport::{EventSink, Transport};

use crate::runtime::Host;
use crate::util::get_current_time;
use replicated_log::{RENEWAL_INTERVAL, ReplicatedLog};

/// How long the records must go unwritten before another admin takes over.
const LEASE_TIMEOUT: Duration = RENEWAL_INTERVAL.saturating_mul(3);
const LEADER_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How often a founder offers its remaining suspended agents to the cluster.
const HANDOVER_INTERVAL: Duration = Duration::from_secs(60);

/// Runs the name server whenever this host is eligible and there is no other leader. On a serving
/// host it never returns.
pub(crate) async fn run_standby_loop(host: &Arc<Host>, cluster: &Cluster) {
    if host.get_policy().is_none() {
        return;
    }
    let initialized = Notify::new();
    let hand_over = async {
        initialized.notified().await;
        loop {
            host.update_state(|core| core.node.finish_name_server_handover());
            sleep(HANDOVER_INTERVAL).await;
        }
    };
    let leadership = async {
        let mut last_error = String::new();
        loop {
            if let Some(keys) = host.update_state(|core| core.node.get_name_server_keys())
                && let Err(error) = run_as_leader(host, cluster, &keys, &initialized).await
                && std::mem::replace(&mut last_error, error.to_string()) != last_error
            {
                tracing::warn!(
                    "this host can't run the name server: {}",
                    text::escape_line(&last_error)
                );
            }
            sleep(LEADER_POLL_INTERVAL).await;
        }
    };
    tokio::join!(hand_over, leadership);
}

fn can_lead(host: &Arc<Host>) -> bool {
    host.update_state(|core| {
        core.node.get_own_member().is_admin() && !core.node.is_identity_invalid()
    })
}

async fn run_as_leader(
    host: &Arc<Host>,
    cluster: &Cluster,
    keys: &NameServerKeys,
    initialized: &Notify,
) -> io::Result<()> {
    let me = host.update_state(|core| core.node.get_own_member().clone());
    // The name server's enrolment must be durable before its records exist.
    host.wait_until_durable().await;
    let mut log = ReplicatedLog::open(cluster, keys.derive_cipher()).await?;
    let mut last_write_seen = Instant::now();
    loop {
        if !log.is_empty() {
            initialized.notify_one();
        }
        let is_free = log.leader().is_none_or(|leader| leader == me.name())
            || last_write_seen.elapsed() > LEASE_TIMEOUT;
        if !can_lead(host) {
            return Ok(());
        } else if is_free && (me.is_founder() || !log.is_empty()) {
            break;
        }
        sleep(LEADER_POLL_INTERVAL).await;
        if log.refresh_head().await? {
            last_write_seen = Instant::now();
        }
    }
    log.acquire_leadership(me.name().clone()).await?;
    if log.is_empty() {
        let first = host.update_state(|core| core.node.build_initial_name_server_records());
        log.commit(&first.unwrap_or_default()).await?;
        initialized.notify_one();
    }
    let node = Node::open(
        keys.build_config(crate::util::generate_random_bytes()),
        get_current_time(),
        log.iter_records(),
    );
    let mut node = node.map_err(io::Error::other)?;
    tracing::info!("this host keeps the name server");

    let (link, broker_address) = node.attach_broker(Broker::Cluster);
    let ((command_sender, commands), (event_sender, events)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (queue, mut transport) = (
        EventQueue { event_sender, busy: Mutex::new(()) },
        cluster.create_transport(broker_address),
    );
    let mut server = NameServer { node, link, log, command_sender };
    tokio::select! {
        ended = transport.run(commands, &queue) => ended,
        ended = server.serve_requests(host, &queue, events) => ended,
    }
}

/// Queues the cluster's events for the name server's next round.
struct EventQueue {
    event_sender: mpsc::UnboundedSender<Event>,
    busy: Mutex<()>,
}

impl EventSink for EventQueue {
    async fn wait_for_capacity(&self) -> usize {
        drop(self.busy.lock().await);
        MAX_FRAME
    }

    fn handle_event(&self, event: Event) {
        self.event_sender.send(event).ok();
    }
}

struct NameServer {
    node: Node,
    link: LinkId,
    log: ReplicatedLog,
    command_sender: mpsc::UnboundedSender<TransportCommand>,
}

impl NameServer {
    async fn serve_requests(
        &mut self,
        host: &Arc<Host>,
        queue: &EventQueue,
        mut events: mpsc::UnboundedReceiver<Event>,
    ) -> io::Result<()> {
        let mut received = Vec::new();
        while can_lead(host) {
            let sleep_time = self.node.compute_next_timeout().min(self.log.get_time_to_renewal());
            timeout(sleep_time, events.recv_many(&mut received, usize::MAX)).await.ok();
            let _busy = queue.busy.lock().await;
            self.node.advance_time(get_current_time());
            received.drain(..).for_each(|event| self.node.handle_transport_event(self.link, event));
            self.finish_round().await?;
        }
        Ok(())
    }

    /// Commits the writes and sends the commands that result from the received events.
    async fn finish_round(&mut self) -> io::Result<()> {
        let mut has_written = false;
        loop {
            let commands = self.take_commands().await?;
            let batch = self.node.take_batch();
            let needs_proof = !commands.is_empty() || self.log.get_time_to_renewal().is_zero();
            if batch.is_some() || needs_proof && !has_written {
                self.log.commit(batch.as_ref().map_or(&[], |batch| &batch.writes)).await?;
                has_written = true;
            }
            for order in commands {
                self.command_sender.send(order).ok();
            }
            let Some(batch) = batch else { return Ok(()) };
            self.node.handle_persisted(batch.into_persisted());
        }
    }

    async fn take_commands(&mut self) -> io::Result<Vec<TransportCommand>> {
        let mut commands = Vec::new();
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Transport { command, .. } => commands.push(command),
                Action::Load { key } => {
                    let blob = self.log.read_blob(&key).await?;
                    self.node.handle_blob_loaded(&key, blob);
                }
                Action::Admit(migration) => {
                    let rejection =
                        MigrationRejection::Policy("it keeps names, and runs no agents".into());
                    self.node.admit_migration(migration.migration_id, Err(rejection));
                }
                Action::Log(notice) => {
                    tracing::info!("name server: {}", text::escape_line(&notice))
                }
                // The other actions concern links and running agents, and the name server has
                // neither.
                _ => {}
            }
        }
        Ok(commands)
    }
}
