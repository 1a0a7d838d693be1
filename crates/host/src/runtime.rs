//! The state that all of a host's threads share, and the single way to change it.
//!
//! The protocol's [`Node`] and the uncommitted changes are behind one mutex. Everything done in one
//! call of [`Host::update_state`] is therefore committed together, which is how a message leaves a
//! mailbox and enters a journal atomically. Nothing slow runs under the mutex: agents execute,
//! images are decoded and the disk is synced outside it.

pub(crate) mod account;
mod agent_handle;
mod approvals;
mod commit;
mod email_quota;
mod file_cache;
pub(crate) mod job;
mod output;
mod reclaim;
mod remote_queries;
pub mod screen;
mod service_agent;
mod storage;
mod tables;
mod transports;
mod usage;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};
use wayfare_engine::Engine;
use wayfare_policy::LivePolicy;
use wayfare_protocol::{Action, AgentId, LinkId, Node};

pub(crate) use agent_handle::{AgentHandle, RemovalReason, Signals};
pub(crate) use commit::{CommitDelayGuard, CommitProgress};
pub(crate) use email_quota::QuotaExceeded;
pub(crate) use output::Logs;
pub use service_agent::ServiceAgent;
pub(crate) use transports::{TransportHandle, TransportReceiver, Transports};

use self::account::UsageTracker;
use self::job::Job;
use self::remote_queries::RemoteQueries;
use crate::store::{Changes, Store, StoreError};
use crate::util::{get_current_time, lock};

/// The maximum interval between timer checks. The protocol uses the wall clock, which can step.
const MAX_SLEEP: Duration = Duration::from_secs(5);
/// The protocol counts whole milliseconds, so a timer that has not moved can seem this much earlier.
const TICK: Duration = Duration::from_millis(1);

/// The least time between two returns of freed memory to the kernel.
const HEAP_RELEASE_INTERVAL: Duration = Duration::from_secs(1);

/// No engine of this host runs the language.
#[derive(Debug, thiserror::Error)]
#[error("this host does not run agents written in {0:?}")]
pub(crate) struct UnknownLanguage(String);

/// Why a host is running.
pub(crate) enum HostMode {
    /// The long-running host of a home.
    Serving(LivePolicy),
    /// The home's store is open for one command. No agent is resumed.
    OneShot,
    /// It runs one script and stores nothing. `advice` says how to get a host that agents can leave.
    Ephemeral { advice: String },
}

/// Executes one protocol action under the host's lock. Actions reach every higher layer, so
/// startup supplies the function.
pub(crate) type ActionHandler = fn(&Arc<Host>, &mut HostState, Action);

pub(crate) struct Host {
    pub mode: HostMode,
    pub engines: Vec<Arc<dyn Engine>>,
    pub services: &'static [ServiceAgent],
    pub usage_tracker: UsageTracker,
    /// `None` on an ephemeral host, which has no links and skips their setup.
    pub transports: Option<Transports>,
    pub email_quota: email_quota::Quota,
    pub file_cache: file_cache::FileCache,
    /// Notified when the serving process should restart.
    pub restart: Notify,
    pub screen: screen::Screen,
    /// Held while an admin command executes, or while none may.
    pub admin_command_lock: Arc<tokio::sync::Mutex<()>>,
    /// The threads on which agents and links run, so that a message need not change threads on its
    /// way between them. Commands and timers have another.
    pub workers: Handle,
    /// Every agent task holds a receiver, so the channel also signals when all have finished.
    stopping: watch::Sender<bool>,
    /// The runtime of control commands, timers and other work that no agent may block.
    pub network: Handle,
    action_handler: ActionHandler,
    core: Mutex<HostState>,
    /// Dropped before `store`, which can then checkpoint its WAL.
    reader: Option<Arc<Mutex<Store>>>,
    store: Mutex<Store>,
    /// Serializes readers. Otherwise each agent of a restarting host would block a thread of its
    /// own.
    reader_lock: tokio::sync::Mutex<()>,
    has_changes: Condvar,
    progress: watch::Sender<CommitProgress>,
    timer_changed: Notify,
}

pub(crate) struct HostState {
    pub node: Node,
    pub changes: Changes,
    pub local_agents: HashMap<AgentId, AgentHandle>,
    pub links: HashMap<LinkId, TransportHandle>,
    pub logs: Logs,
    pub approvals: approvals::Approvals,
    pub jobs: HashMap<AgentId, Job>,
    pub remote_queries: RemoteQueries,
    pub joining: Option<oneshot::Sender<Result<(), wayfare_protocol::Error>>>,
    disk: storage::DiskMonitor,
    /// How many batches have been handed to the store.
    batch_count: u64,
    urgency: commit::CommitUrgency,
    /// When the last [`CommitDelayGuard`] expires.
    commit_delay_ends: Option<Instant>,
    timer_deadline: Instant,
    is_closed: bool,
}

impl Host {
    /// Creates the host. Call it on the runtime that will handle control commands.
    pub fn new(
        mode: HostMode,
        action_handler: ActionHandler,
        (engines, services): (Vec<Arc<dyn Engine>>, &'static [ServiceAgent]),
        workers: Handle,
        node: Node,
        store: Store,
        transports: Option<Transports>,
    ) -> Result<Arc<Self>, StoreError> {
        let core = HostState {
            node,
            changes: Changes::default(),
            local_agents: HashMap::new(),
            links: HashMap::new(),
            logs: Logs::from_position(store.get_last_log_position()?),
            approvals: approvals::Approvals::load(&store)?,
            jobs: store.load_jobs()?,
            remote_queries: RemoteQueries::default(),
            joining: None,
            disk: storage::DiskMonitor::new(store.get_files()),
            batch_count: 0,
            urgency: commit::CommitUrgency::None,
            commit_delay_ends: None,
            timer_deadline: Instant::now(),
            is_closed: false,
        };
        Ok(Arc::new(Self {
            mode,
            action_handler,
            engines,
            services,
            usage_tracker: UsageTracker::default(),
            transports,
            email_quota: Default::default(),
            file_cache: Default::default(),
            restart: Notify::new(),
            screen: Default::default(),
            admin_command_lock: Arc::default(),
            workers,
            stopping: watch::Sender::new(false),
            network: Handle::current(),
            core: Mutex::new(core),
            reader: store.open_reader()?.map(|reader| Arc::new(reader.into())),
            store: Mutex::new(store),
            reader_lock: tokio::sync::Mutex::new(()),
            has_changes: Condvar::new(),
            progress: watch::Sender::default(),
            timer_changed: Notify::new(),
        }))
    }

    /// Applies `change` atomically, and executes the protocol actions that result.
    pub fn update_state<T>(self: &Arc<Self>, change: impl FnOnce(&mut HostState) -> T) -> T {
        let mut core = lock(&self.core);
        core.node.advance_time(get_current_time());
        core.refresh_free_space();
        let result = change(&mut core);
        while let Some(action) = core.node.poll_action() {
            (self.action_handler)(self, &mut core, action);
        }
        while let Some((owner, bytes)) = core.node.poll_undelivered_change() {
            self.usage_tracker.set_undelivered(owner.as_str(), bytes);
        }
        let instant = Instant::now();
        if instant + core.node.compute_next_timeout().min(MAX_SLEEP) + TICK < core.timer_deadline {
            self.timer_changed.notify_one();
        }
        let is_awaited =
            core.commit_delay_ends.is_none_or(|end| end < instant) && core.node.is_awaiting_batch();
        let should_notify = core.request_commit(is_awaited);
        drop(core);
        if should_notify {
            self.has_changes.notify_one();
        }
        result
    }

    /// Runs a read-only function that does not depend on the time. Faster than
    /// [`Host::update_state`].
    pub fn read_state<T>(&self, look: impl FnOnce(&HostState) -> T) -> T {
        look(&lock(&self.core))
    }

    /// Runs `query` on the committed contents of the store.
    pub async fn read_store<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        // A store in memory has no disk to wait for.
        let Some(reader) = self.reader.clone() else { return query(&lock(&self.store)) };
        let _guard = self.reader_lock.lock().await;
        let reading = self.network.spawn_blocking(move || query(&lock(&reader)));
        reading.await.map_err(std::io::Error::from)?
    }

    /// Advances the node whenever one of its timers expires.
    pub async fn run_timer_loop(self: Arc<Self>) {
        let mut heap_released_at = Instant::now();
        loop {
            self.update_state(|core| core.timer_deadline = Instant::now());
            if heap_released_at.elapsed() >= HEAP_RELEASE_INTERVAL {
                wayfare_os::Heap::release_free_memory();
                heap_released_at = Instant::now();
            }
            let sleep_time = {
                let mut core = lock(&self.core);
                let sleep_time = core.node.compute_next_timeout().min(MAX_SLEEP);
                core.timer_deadline = Instant::now() + sleep_time;
                sleep_time
            };
            crate::util::with_optional_timeout(Some(sleep_time), self.timer_changed.notified())
                .await;
        }
    }

    /// Runs `action` after `delay`, on a thread that no agent can block.
    pub fn schedule_after(&self, delay: Duration, action: impl FnOnce() + Send + 'static) {
        self.network.spawn(async move {
            tokio::time::sleep(delay).await;
            action();
        });
    }

    pub fn spawn_agent(&self, task: impl Future<Output = ()> + Send + 'static) {
        let running = self.stopping.subscribe();
        let task = Box::pin(task);
        self.workers.spawn(async move {
            task.await;
            drop(running);
        });
    }

    /// Asks every agent to save itself and stop, and waits until they have.
    pub async fn stop_agents(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }

    pub async fn wait_for_stop_request(&self) {
        self.stopping.subscribe().wait_for(|&stopping| stopping).await.ok();
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub fn find_engine(&self, language: &str) -> Result<&Arc<dyn Engine>, UnknownLanguage> {
        let engine = self.engines.iter().find(|engine| engine.language() == language);
        engine.ok_or_else(|| UnknownLanguage(language.to_owned()))
    }

    pub fn get_policy(&self) -> Option<&LivePolicy> {
        match &self.mode {
            HostMode::Serving(policy) => Some(policy),
            HostMode::OneShot | HostMode::Ephemeral { .. } => None,
        }
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self.mode, HostMode::Ephemeral { .. })
    }
}
