//! The host's handle on an agent whose task runs elsewhere.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tokio::sync::{Notify, SetOnce, oneshot};
use wayfare_engine::Inspection;
use wayfare_engine::meter::{Interrupt, Stop};
use wayfare_os::ProcessEnvironment;
use wayfare_protocol::{AgentId, Stream};

use super::HostState;
use super::account::Account;
use crate::util::lock;

pub(crate) struct AgentHandle {
    pub signals: Arc<Signals>,
    /// An arriving agent runs only once its admission is durable.
    pub may_start: bool,
    /// Output of the agent's programs that the protocol has had no capacity for yet.
    pub backlog: VecDeque<(Stream, Vec<u8>)>,
    pub backlog_bytes: usize,
    /// The account that is charged for the output of the agent's programs.
    pub account: Weak<Account>,
    /// The working directory and environment that the agent's next child at home starts with.
    pub child_environment: Option<Box<ProcessEnvironment>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RemovalReason {
    /// It jumped away or finished.
    Left,
    /// The agent was forcibly ended, and so are its programs.
    Stopped,
}

pub(crate) struct Signals {
    pub interrupt: Interrupt,
    wake: Notify,
    /// Notified when the owner requests that the agent be suspended.
    pub shutdown: Notify,
    removal_reason: OnceLock<RemovalReason>,
    removal_notify: Notify,
    in_effect: AtomicBool,
    /// A member's attributes have changed since the agent's route was evaluated.
    has_member_changes: AtomicBool,
    /// Output of one of its programs did not fit the backlog.
    pub has_dropped_output: AtomicBool,
    inspectors: Mutex<Vec<oneshot::Sender<Inspection>>>,
    /// A limit that the agent exceeded outside its own task.
    exceeded_limit: SetOnce<Stop>,
}

impl AgentHandle {
    /// Charges for the output of one of its programs. If that passes a limit, the agent is to end.
    pub fn try_charge_output(&self, bytes: usize) -> bool {
        let charged = self.account.upgrade().map_or(Ok(()), |it| it.charge_writes(bytes as u64, 0));
        charged.map_err(|stop| self.signals.report_exceeded_limit(stop)).is_ok()
    }

    pub fn list_budgets(&self) -> Vec<wayfare_control::Budget> {
        self.account.upgrade().map(|account| account.list_budgets()).unwrap_or_default()
    }

    /// Inserts agent `id` into the host's table, and returns its signals.
    pub fn register(core: &mut HostState, id: &AgentId, may_start: bool) -> Arc<Signals> {
        let signals = Arc::new(Signals {
            interrupt: Interrupt::default(),
            wake: Notify::new(),
            shutdown: Notify::new(),
            removal_reason: OnceLock::new(),
            removal_notify: Notify::new(),
            in_effect: AtomicBool::new(false),
            has_member_changes: AtomicBool::new(false),
            has_dropped_output: AtomicBool::new(false),
            inspectors: Mutex::default(),
            exceeded_limit: SetOnce::new(),
        });
        let handle = Self {
            signals: signals.clone(),
            may_start,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            account: Weak::new(),
            child_environment: None,
        };
        core.local_agents.insert(id.clone(), handle);
        signals
    }
}

impl Signals {
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    /// Call this under the host's lock, as the agent leaves the table.
    pub fn signal_removal(&self, reason: RemovalReason) {
        self.removal_reason.set(reason).ok();
        self.interrupt.raise();
        self.removal_notify.notify_one();
    }

    /// Asks the agent's task for its stack and variables, which it gives between two steps.
    pub fn request_inspection(&self) -> oneshot::Receiver<Inspection> {
        let (sender, inspection) = oneshot::channel();
        let mut inspectors = lock(&self.inspectors);
        inspectors.retain(|inspector| !inspector.is_closed());
        inspectors.push(sender);
        self.wake();
        inspection
    }

    /// Removes and returns the pending inspection requests.
    pub fn take_inspectors(&self) -> Vec<oneshot::Sender<Inspection>> {
        std::mem::take(&mut *lock(&self.inspectors))
    }

    fn report_exceeded_limit(&self, stop: Stop) {
        self.exceeded_limit.set(stop).ok();
    }

    pub async fn wait_for_exceeded_limit(&self) -> Stop {
        self.exceeded_limit.wait().await.clone()
    }

    pub async fn wait_for_wake(&self) {
        self.wake.notified().await;
    }

    pub async fn wait_for_removal(&self) {
        self.removal_notify.notified().await;
    }

    pub fn removal_reason(&self) -> Option<RemovalReason> {
        self.removal_reason.get().copied()
    }

    pub fn mark_members_changed(&self) {
        self.has_member_changes.store(true, Ordering::Relaxed);
    }

    pub fn take_members_changed(&self) -> bool {
        self.has_member_changes.swap(false, Ordering::Relaxed)
    }

    pub fn is_in_effect(&self) -> bool {
        self.in_effect.load(Ordering::Relaxed)
    }

    pub fn set_in_effect(&self, in_effect: bool) {
        self.in_effect.store(in_effect, Ordering::Relaxed);
    }
}
