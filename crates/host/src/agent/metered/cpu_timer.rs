//! Prevents busy agents and long commands from delaying links and other agents.
//!
//! A command cannot be suspended, so it keeps its thread, and that thread's task queue moves to a
//! new one. Such commands are then time-sliced, with at most one running per core.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A call that takes longer than this is a long one.
const LONG_CALL_THRESHOLD: Duration = Duration::from_millis(2);
const MAX_QUANTUM: Duration = Duration::from_millis(16);
/// The time for another thread to take over the queue. If none does, the next yield offers it
/// again.
const HANDOVER_DELAY: Duration = Duration::from_micros(100);
/// An interval up to this length is measured with the wall clock, which is much cheaper to read.
const MAX_WALL_CLOCK_INTERVAL: Duration = Duration::from_millis(1);

/// Limits the number of long commands that run concurrently.
static LONG_CALL_PERMITS: LazyLock<Semaphore> = LazyLock::new(create_per_core_semaphore);
/// Limits how many agents that have used up a time slice are in the workers' queues.
static BUSY_AGENT_PERMITS: LazyLock<Semaphore> = LazyLock::new(create_per_core_semaphore);

thread_local! {
    /// A recent reading of this thread's processor time, and when it was taken.
    static LAST_CPU_READING: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// Times one call into an agent.
pub(super) struct CpuTimer {
    interval_start: Instant,
    quantum_start: Instant,
    quantum: Duration,
    permit: Option<SemaphorePermit<'static>>,
}

impl CpuTimer {
    pub fn start() -> Self {
        let now = Instant::now();
        if LAST_CPU_READING.get().is_none_or(|(at, _)| now - at > MAX_WALL_CLOCK_INTERVAL) {
            LAST_CPU_READING.set(Some((now, read_thread_cpu_time())));
        }
        Self { interval_start: now, quantum_start: now, quantum: LONG_CALL_THRESHOLD, permit: None }
    }

    /// Returns the CPU time since the previous call, excluding time for which the thread was
    /// descheduled.
    pub fn take_elapsed_cpu_time(&mut self) -> Duration {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.interval_start, now);
        if elapsed <= MAX_WALL_CLOCK_INTERVAL {
            return elapsed;
        }
        let reading = read_thread_cpu_time();
        let before =
            LAST_CPU_READING.replace(Some((now, reading))).map_or(reading, |(_, time)| time);
        elapsed.min(reading - before)
    }

    /// Yields the core if the quantum has expired, and blocks until this call may continue. Call it
    /// right after [`Self::take_elapsed_cpu_time`].
    pub fn yield_if_quantum_expired(&mut self) {
        if self.interval_start - self.quantum_start < self.quantum {
            return;
        }
        self.permit = None;
        let permit = run_blocking(|workers| {
            std::thread::sleep(HANDOVER_DELAY);
            workers.block_on(LONG_CALL_PERMITS.acquire()).ok()
        });
        let quantum = (self.quantum * 2).min(MAX_QUANTUM);
        *self = Self { permit: permit.flatten(), quantum, ..Self::start() };
    }
}

/// Waits behind the other busy agents. However many they are, a link or an agent that has just been
/// woken finds only a few of them ahead of it.
pub(super) async fn yield_to_busy_agents() {
    let _permit = BUSY_AGENT_PERMITS.acquire().await;
    tokio::task::yield_now().await;
}

/// Runs `work` while another thread serves this worker's queue. Outside a worker it returns `None`
/// without running it.
pub(in crate::agent) fn run_blocking<T>(work: impl FnOnce(&Handle) -> T) -> Option<T> {
    let is_workers = |handle: &Handle| handle.runtime_flavor() == RuntimeFlavor::MultiThread;
    let workers = Handle::try_current().ok().filter(is_workers)?;
    Some(tokio::task::block_in_place(|| work(&workers)))
}

fn create_per_core_semaphore() -> Semaphore {
    Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get))
}

fn read_thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
