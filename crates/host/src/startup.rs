//! Starts and stops a host.
//!
//! A host starts in one of three modes: serving a home, one-shot for a single command on a home
//! that is not being served, or ephemeral for one script. Commands reach all three through the same
//! control connection, so each is implemented once.

mod dry_run;

use std::io;
use std::num::NonZero;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use wayfare_control::socket::SocketPath;
use wayfare_control::{Client, ControlError};
use wayfare_engine::Engine;
use wayfare_policy::LivePolicy;
use wayfare_protocol::{Name, Node};

use crate::agent;
use crate::control;
use crate::home::{Home, Listen, Lock, StartError, build_node_config, wrap_io_error};
use crate::network::{link, transport};
use crate::runtime::{Host, HostMode, ServiceAgent, Transports};
use crate::services::{attachments, kqml};
use crate::store::Store;
use crate::util::get_current_time;

/// How long to wait for a home that another process is using without answering on its socket.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long a stopping host waits for agents to save images. One that is still inside a long
/// command by then is rebuilt from its journal at the next start.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const WORKER_SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(250);
const MEMBERSHIP_POLL_INTERVAL: Duration = Duration::from_secs(5);
const WORKER_STACK_BYTES: usize = 8 << 20;
const MAX_BLOCKING_THREADS: usize = 10_000;

/// A running host. Its commands run on the runtime that started it.
pub struct Service {
    host: Arc<Host>,
    workers: Workers,
    committer: JoinHandle<()>,
    tasks: JoinSet<()>,
    lock: Option<Lock>,
    home: Option<Home>,
}

/// How this process reaches a home's host.
pub enum Access {
    /// Another process is serving the home.
    Served(Client),
    /// No process was serving the home, so this one has opened it. Its agents do not run.
    OneShot(Service),
}

/// Whether a store in an older format is migrated when it is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreMigration {
    /// The store is migrated to the current format.
    Apply,
    /// The store keeps its format, so that the previous release can take over again.
    Defer,
}

enum HomeClaim {
    Served(Client),
    Locked(Lock),
}

impl Service {
    /// Serves a home: resumes its agents, and accepts links and commands.
    pub async fn serve(
        home: &Home,
        engines: Vec<Arc<dyn Engine>>,
        services: &'static [ServiceAgent],
    ) -> Result<Self, StartError> {
        Self::serve_with_migration(home, engines, services, StoreMigration::Apply).await
    }

    /// Like [`Service::serve`], with a choice of when a store in an older format is migrated.
    pub async fn serve_with_migration(
        home: &Home,
        engines: Vec<Arc<dyn Engine>>,
        services: &'static [ServiceAgent],
        migration: StoreMigration,
    ) -> Result<Self, StartError> {
        let config = home.load_config()?;
        let HomeClaim::Locked(lock) = claim_home(home).await? else {
            return Err(StartError::AlreadyServing(home.directory().to_owned()));
        };
        home.check_store_at_start()?;
        let mode = HostMode::Serving(LivePolicy::open(home.directory())?);
        let listener = home.bind_link_listener(&config)?;
        let mut service = Self::open(home, lock, mode, engines, services, migration)?;
        let host = service.host.clone();
        if let Err(cause) = host.wait_until_durable_or_error().await {
            return Err(StartError::Unwritable { path: home.get_store_path(), cause });
        }
        if let Some(listener) = listener {
            listener.set_nonblocking(true)?;
            let _on_workers = host.workers.enter();
            service.tasks.spawn(link::accept_links(host.clone(), TcpListener::from_std(listener)?));
        }
        service.tasks.spawn(transport::run_broker_transports(host.clone()));
        if let Some(Listen::On(address)) = config.kqml {
            let bound = TcpListener::bind(address).await;
            let listener = bound.map_err(|cause| StartError::Kqml { address, cause })?;
            tracing::info!("KQML clients can connect to {}", listener.local_addr()?);
            service.tasks.spawn(kqml::start_facilitator(&host, listener));
        }
        service.tasks.spawn(attachments::sweep_files(host.clone()));
        service.tasks.spawn(track_membership(home.clone(), host.clone()));
        let commands = bind_control_socket(home).map_err(wrap_io_error(home.directory()))?;
        service.tasks.spawn(control::accept_connections(host, commands, home.read_control_key()?));
        Ok(service)
    }

    /// Connects to the host of `home`, or opens it in one-shot mode if it is not serving.
    pub async fn access_host(home: &Home) -> Result<Access, StartError> {
        Self::access_host_with_engines(home, Vec::new()).await
    }

    /// Like [`Service::access_host`], but a host that is not serving can run managers' scripts on
    /// `engines`.
    pub async fn access_host_with_engines(
        home: &Home,
        engines: Vec<Arc<dyn Engine>>,
    ) -> Result<Access, StartError> {
        home.check_initialized()?;
        Ok(match claim_home(home).await? {
            HomeClaim::Served(client) => Access::Served(client),
            HomeClaim::Locked(lock) => Access::OneShot(Self::open(
                home,
                lock,
                HostMode::OneShot,
                engines,
                &[],
                StoreMigration::Defer,
            )?),
        })
    }

    /// Starts a host that stores nothing and has no links. The home need not exist.
    pub fn start_ephemeral(
        home: Option<&Home>,
        engines: Vec<Arc<dyn Engine>>,
        services: &'static [ServiceAgent],
    ) -> Result<Self, StartError> {
        let home = home.filter(|home| home.exists());
        let local: Name = "local".parse().expect("it is a valid name");
        let (name, owner, advice) = match home.map(Home::load_config).transpose()? {
            Some(config) => (config.name, config.owner, "start `wayfare serve`"),
            None => (local.clone(), local, "run `wayfare init --name HOST`, then `wayfare serve`"),
        };
        let mode = HostMode::Ephemeral { advice: format!("no host is serving here: {advice}") };
        let node = Node::open(
            build_node_config(name, owner, None, vec![crate::util::generate_random_bytes()]),
            get_current_time(),
            [],
        )?;
        Self::start(mode, engines, services, node, Store::new_ephemeral(), None)
    }

    fn open(
        home: &Home,
        lock: Lock,
        mode: HostMode,
        engines: Vec<Arc<dyn Engine>>,
        services: &'static [ServiceAgent],
        migration: StoreMigration,
    ) -> Result<Self, StartError> {
        let config = home.load_config()?;
        let address = home.get_advertised_address(&config)?;
        let wrap_store_error = |cause| StartError::Store { path: home.get_store_path(), cause };
        let mut store = Store::open(&home.get_store_path()).map_err(wrap_store_error)?;
        if migration == StoreMigration::Apply {
            store.migrate_payloads();
        }
        let keys = home.read_host_keys()?;
        store.set_host_keys(&keys).map_err(wrap_store_error)?;
        let transports =
            Transports::new(home, &config, keys.last().expect("a key file is never empty"))?;
        let published = config.get_transport_addresses();
        let config = build_node_config(config.name, config.owner, address, keys);
        let mut node = home.open_node(config, &mut store)?;
        if migration == StoreMigration::Defer {
            node.keep_payloads_inline();
        }
        node.set_transports(published)?;
        if migration == StoreMigration::Apply {
            store.encrypt_plaintext_rows().map_err(wrap_store_error)?;
        }
        Ok(Self {
            lock: Some(lock),
            home: Some(home.clone()),
            ..Self::start(mode, engines, services, node, store, Some(transports))?
        })
    }

    fn start(
        mode: HostMode,
        engines: Vec<Arc<dyn Engine>>,
        services: &'static [ServiceAgent],
        mut node: Node,
        store: Store,
        transports: Option<Transports>,
    ) -> Result<Self, StartError> {
        if !matches!(mode, HostMode::OneShot) {
            agent::managers::register_services(&mut node);
        }
        for service in services {
            node.register_service(service.name, service.code.as_bytes());
        }
        let stored = store.list_agent_ids().map_err(io::Error::other)?;
        let workers = Workers::start()?;
        let handle = workers.0.as_ref().expect("it is taken only on drop").handle().clone();
        let host = Host::new(
            mode,
            crate::dispatch::execute_action,
            (engines, services),
            handle,
            node,
            store,
            transports,
        )
        .map_err(io::Error::other)?;
        if host.get_policy().is_some() {
            host.update_state(|core| agent::resume_all_agents(&host, core, &stored));
        }
        let writer = host.clone();
        let committer = std::thread::Builder::new()
            .name("store".into())
            .spawn(move || writer.run_commit_loop())?;
        let mut tasks = JoinSet::new();
        tasks.spawn(host.clone().run_timer_loop());
        Ok(Self { host, workers, committer, tasks, lock: None, home: None })
    }

    /// Opens a control connection within this process. For `streams`, see [`Client::connect`].
    pub async fn connect(&self, streams: &[BorrowedFd<'_>]) -> Result<Client, ControlError> {
        let (client_end, server_end) = UnixStream::pair()?;
        let secret = crate::util::generate_random_bytes();
        tokio::spawn(control::serve_connection(self.host.clone(), server_end, secret));
        Ok(Client::from_stream(client_end, &secret, streams).await?)
    }

    /// Returns a handle on the windows that agents display on this host.
    pub fn screen(&self) -> crate::runtime::screen::Screen {
        self.host.screen.clone()
    }

    /// Returns a client that requests pages from named agents.
    pub fn create_page_client(&self) -> crate::services::page::PageClient {
        crate::services::page::PageClient::new(self.host.clone())
    }

    /// Returns the host's name and its advertised address.
    pub fn get_name_and_address(&self) -> (Name, Option<String>) {
        self.host.update_state(|core| {
            let me = core.node.get_own_member();
            (me.name().clone(), me.address().map(ToOwned::to_owned))
        })
    }

    /// Waits until the host is told to [restart](control::Command::Restart).
    pub async fn wait_for_restart_request(&self) {
        self.host.restart.notified().await;
    }

    /// Saves every agent as an image, and closes the store.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        tokio::time::timeout(STOP_TIMEOUT, self.host.stop_agents()).await.ok();
        self.host.close();
        self.committer.join().ok();
        if let Some(home) = &self.home {
            home.save_membership(&self.host.read_state(|core| core.node.export_membership()));
        }
        drop((self.workers, self.lock));
    }
}

/// The threads on which agents and links run.
struct Workers(Option<Runtime>);

impl Workers {
    fn start() -> io::Result<Self> {
        // At least two threads, so that a slow system call does not block all agents on one core.
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).max(2);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name("agents").thread_stack_size(WORKER_STACK_BYTES);
        // Each agent that is inside a long command has a thread, and the queues need some too.
        builder.max_blocking_threads(MAX_BLOCKING_THREADS);
        // The defaults suit tasks of microseconds. Between slices, mail and timers come first.
        builder.global_queue_interval(2).event_interval(4).enable_all();
        Ok(Self(Some(builder.build()?)))
    }
}

impl Drop for Workers {
    /// Waits for the workers, since one that is in the TLS library at process exit can crash it.
    /// The wait is short, since a worker may be in a command that never ends. It must not run on a
    /// runtime's thread.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            std::thread::spawn(move || runtime.shutdown_timeout(WORKER_SHUTDOWN_TIMEOUT))
                .join()
                .ok();
        }
    }
}

/// Locks `home` or connects to its host. Retries while the lock's holder is starting or running a
/// one-shot command.
async fn claim_home(home: &Home) -> Result<HomeClaim, StartError> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while Instant::now() < deadline {
        if let Some(lock) = home.try_lock()? {
            return Ok(HomeClaim::Locked(lock));
        }
        if let Some(client) = Client::connect(home, &[]).await? {
            return Ok(HomeClaim::Served(client));
        }
        tokio::time::sleep(LOCK_POLL_INTERVAL).await;
    }
    Err(StartError::Busy(home.directory().to_owned()))
}

/// Binds the control socket. The caller holds the home's lock, so an existing socket file is stale.
fn bind_control_socket(home: &Home) -> io::Result<UnixListener> {
    let path = SocketPath::from_home(home.directory())?;
    match std::fs::remove_file(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => UnixListener::bind(&path),
    }
}

/// Keeps the `membership` file up to date while `host` serves.
async fn track_membership(home: Home, host: Arc<Host>) {
    let mut saved_revision = 0;
    loop {
        tokio::time::sleep(MEMBERSHIP_POLL_INTERVAL).await;
        let revision = host.read_state(|core| core.node.get_membership_revision());
        if std::mem::replace(&mut saved_revision, revision) != revision {
            let (home, membership) =
                (home.clone(), host.read_state(|core| core.node.export_membership()));
            tokio::task::spawn_blocking(move || home.save_membership(&membership)).await.ok();
        }
    }
}
