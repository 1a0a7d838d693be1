//! Supervises one call into an agent, and charges its account while the call runs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use wayfare_engine::Restriction;
use wayfare_engine::meter::{self, Interrupt, MeterHook, Stop};

use super::cpu_timer::CpuTimer;
use crate::runtime::account::{Account, lock, now_micros};

/// Added to each call, for the host's side of it. So an agent that only makes requests pays too.
const CALL_OVERHEAD: Duration = Duration::from_micros(5);
/// A restriction waits for the end of the current command, unless the call has used this much.
const INTERRUPT_THRESHOLD: (Duration, isize) = (Duration::from_millis(20), 1 << 20);

/// The accounting options of one call.
#[derive(Clone, Copy)]
pub(super) struct CallOptions {
    /// False for work that has already been charged.
    pub charges_time: bool,
    /// False for work that the host needs completed.
    pub may_end: bool,
    /// See [`Account::charge_memory`].
    pub headroom_factor: u64,
    pub restriction: Option<Restriction>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct CallUsage {
    pub time: Duration,
    pub growth: isize,
}

pub(super) struct Supervisor {
    pub account: Arc<Account>,
    pub interrupt: Interrupt,
    call: Mutex<Option<Call>>,
}

struct Call {
    options: CallOptions,
    timer: CpuTimer,
    /// The usage that has been charged to the account so far.
    usage: CallUsage,
}

impl Supervisor {
    pub fn new(account: Arc<Account>, interrupt: Interrupt) -> Arc<Self> {
        Arc::new(Self { account, interrupt, call: Mutex::new(None) })
    }

    pub fn run_metered<T>(
        self: &Arc<Self>,
        options: CallOptions,
        body: impl FnOnce() -> T,
    ) -> (Result<T, Stop>, CallUsage) {
        *lock(&self.call) =
            Some(Call { options, timer: CpuTimer::start(), usage: CallUsage::default() });
        let watched = meter::watch_with_hook(usize::MAX, self.clone(), body);
        let mut call = lock(&self.call).take().expect("it was set above");
        let time = call.timer.take_elapsed_cpu_time() + CALL_OVERHEAD;
        let settled = self.charge_usage(&mut call, time, watched.growth);
        let result = match watched.result {
            // An agent may go on after this one, so its host's limits come first.
            Err(overrun @ Stop::Overrun(_)) => settled.and(Err(overrun)),
            result => result.and_then(|value| settled.map(|()| value)),
        };
        (result, call.usage)
    }

    fn charge_usage(&self, call: &mut Call, time: Duration, growth: isize) -> Result<(), Stop> {
        let CallOptions { charges_time, may_end, headroom_factor, .. } = call.options;
        call.usage.time += time;
        let computed = if charges_time { self.account.charge_cpu(time) } else { Ok(()) };
        if growth != call.usage.growth {
            self.account
                .charge_memory(growth.saturating_sub(call.usage.growth), headroom_factor)?;
            call.usage.growth = growth;
        }
        if may_end { computed } else { Ok(()) }
    }
}

impl MeterHook for Supervisor {
    fn check_usage(&self, growth: isize) -> Result<(), Stop> {
        if self.interrupt.is_raised() {
            return Err(Stop::Interrupted);
        }
        let mut call = lock(&self.call);
        let Some(call) = &mut *call else { return Ok(()) };
        let is_long = call.usage.time > INTERRUPT_THRESHOLD.0 || growth > INTERRUPT_THRESHOLD.1;
        let remaining = call
            .options
            .restriction
            .filter(|_| is_long)
            .map(|it| it.subtract_usage(call.usage.time, growth));
        if let Some(resource) =
            remaining.and_then(|remaining| remaining.find_exceeded_resource(now_micros()))
        {
            return Err(Stop::Overrun(resource));
        }
        let time = call.timer.take_elapsed_cpu_time();
        self.charge_usage(call, time, growth)?;
        call.timer.yield_if_quantum_expired();
        Ok(())
    }
}
