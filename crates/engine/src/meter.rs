//! Counts the work and memory of whichever agent this thread is running, and stops it at its limit.
//!
//! Fuel lets an agent pause *between* commands. The meter covers what happens *inside* one: code
//! calls [`work`] in long loops and [`reserve`] before large allocations. No script may catch the
//! passing of a limit. So it unwinds to [`watch`] instead of travelling through
//! the `Result` of every function that prints a list or grows a string.

mod allocator;

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use allocator::Counting;

use crate::Resource;

/// How many steps of [`work`] cost one unit of fuel.
const STEPS_PER_FUEL: usize = 32;
/// The number of steps between two limit checks.
const STEPS_PER_CHECK: usize = 1 << 14;

thread_local! {
    /// Bytes allocated on this thread, less bytes freed on it.
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
    /// The value of `ALLOCATED` that the running agent must not pass.
    static ALLOCATION_LIMIT: Cell<isize> = const { Cell::new(isize::MAX) };
    static UNCHECKED_STEPS: Cell<usize> = const { Cell::new(0) };
    /// What `UNCHECKED_STEPS` would be if no fuel were owed. It wraps around below zero.
    static BILLED_STEPS: Cell<usize> = const { Cell::new(0) };
    /// The active hook, and the value of `ALLOCATED` when it was installed.
    static HOOK: RefCell<Option<(Arc<dyn MeterHook>, isize)>> = const { RefCell::new(None) };
}

/// A callback that is invoked periodically while watched code runs, also within a command.
pub trait MeterHook {
    /// Decides whether the code may continue. `growth` is its net allocation in bytes, including a
    /// pending reservation. This may block to yield the CPU.
    fn check_usage(&self, growth: isize) -> Result<(), Stop>;
}

/// A flag by which another thread ends an agent in the middle of a command.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Sets the flag.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns whether the flag is set.
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl MeterHook for AtomicBool {
    fn check_usage(&self, _: isize) -> Result<(), Stop> {
        if self.load(Ordering::Relaxed) { Err(Stop::Interrupted) } else { Ok(()) }
    }
}

/// Why watched code did not run to its end. Unless it overran, its agent can only be dropped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The memory limit was exceeded.
    #[error("it needs more memory than it is allowed")]
    Memory,
    /// The [`Interrupt`] was raised.
    #[error("it was interrupted")]
    Interrupted,
    /// The code panicked with this message.
    #[error("its interpreter failed: {0}")]
    Panicked(String),
    /// It exceeded the host limit that this message names.
    #[error("{0}")]
    Limit(String),
    /// It exceeded its own restriction.
    #[error("it passed its own restriction")]
    Overrun(Resource),
}

/// The result of [`watch`].
#[derive(Debug)]
pub struct Watched<T> {
    /// The return value of the code, or the reason why it was stopped.
    pub result: Result<T, Stop>,
    /// Bytes allocated less bytes freed. Always 0 unless the global allocator is [`Counting`].
    pub growth: isize,
}

/// Runs `body`, letting it allocate `headroom` more bytes than it frees.
pub fn watch<T>(headroom: usize, interrupt: &Interrupt, body: impl FnOnce() -> T) -> Watched<T> {
    watch_with_hook(headroom, interrupt.0.clone(), body)
}

/// Like [`watch`], but stops `body` when `hook` returns an error.
pub fn watch_with_hook<T>(
    headroom: usize,
    hook: Arc<dyn MeterHook>,
    body: impl FnOnce() -> T,
) -> Watched<T> {
    reset_step_count();
    let start = ALLOCATED.get();
    let outer_limit = ALLOCATION_LIMIT.replace(start.saturating_add_unsigned(headroom));
    let outer_hook = HOOK.replace(Some((hook, start)));
    let result = catch_unwind(AssertUnwindSafe(body));
    ALLOCATION_LIMIT.set(outer_limit);
    HOOK.set(outer_hook);
    let result = result.map_err(|payload| match payload.downcast::<Stop>() {
        Ok(stop) => *stop,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            Stop::Panicked(text.unwrap_or("no reason given").to_owned())
        }
    });
    Watched { result, growth: ALLOCATED.get().wrapping_sub(start) }
}

/// Records work of about `steps` bytes scanned or elements visited.
#[inline]
pub fn work(steps: usize) {
    record_steps(steps, 0);
}

#[inline]
fn record_steps(steps: usize, bytes: usize) {
    let unchecked = UNCHECKED_STEPS.get().saturating_add(steps);
    UNCHECKED_STEPS.set(unchecked);
    if unchecked >= STEPS_PER_CHECK {
        check_limits(bytes);
    }
}

/// Records that `bytes` are about to be allocated and filled.
#[inline]
pub fn reserve(bytes: usize) {
    if ALLOCATED.get().saturating_add_unsigned(bytes) > ALLOCATION_LIMIT.get() {
        unwind_with_reason(Stop::Memory);
    }
    record_steps(bytes / 8, bytes);
}

/// Runs `body`, and returns its result with its net allocation in bytes.
pub fn measure_growth<T>(body: impl FnOnce() -> T) -> (T, isize) {
    let start = ALLOCATED.get();
    (body(), ALLOCATED.get().wrapping_sub(start))
}

/// Corrects the count where the allocator's is not the agent's, as for code that agents share.
pub fn adjust_allocated_bytes(bytes: isize) {
    ALLOCATED.set(ALLOCATED.get().wrapping_add(bytes));
}

/// Takes the fuel owed for the [`work`] done since the last call.
#[inline]
pub fn take_fuel_owed() -> u32 {
    let steps = UNCHECKED_STEPS.get().wrapping_sub(BILLED_STEPS.get());
    if steps < STEPS_PER_FUEL {
        return 0;
    }
    BILLED_STEPS.set(UNCHECKED_STEPS.get());
    u32::try_from(steps / STEPS_PER_FUEL).unwrap_or(u32::MAX)
}

/// Resets the step count for the next limit check, preserving the fuel owed.
fn reset_step_count() {
    let steps = UNCHECKED_STEPS.take().min(u32::MAX as usize);
    BILLED_STEPS.set(BILLED_STEPS.get().wrapping_sub(steps));
}

#[cold]
fn check_limits(reserved: usize) {
    reset_step_count();
    let allocated = ALLOCATED.get();
    if allocated > ALLOCATION_LIMIT.get() {
        unwind_with_reason(Stop::Memory);
    }
    let Some((hook, start)) = HOOK.with_borrow(Clone::clone) else { return };
    let decision =
        hook.check_usage(allocated.wrapping_sub(start).saturating_add_unsigned(reserved));
    // The hook's allocations are not charged to the agent.
    ALLOCATED.set(allocated);
    if let Err(reason) = decision {
        unwind_with_reason(reason);
    }
}

#[cold]
fn unwind_with_reason(reason: Stop) -> ! {
    resume_unwind(Box::new(reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: Counting<std::alloc::System> = Counting(std::alloc::System);

    #[test]
    fn growth_is_what_stays_allocated() {
        let watched = watch(1 << 20, &Interrupt::default(), || {
            drop(vec![1u8; 5000]);
            vec![1u8; 1000]
        });
        assert_eq!(watched.growth, 1000);
    }

    #[test]
    fn a_reservation_past_the_headroom_stops_before_allocating() {
        let attempt = |bytes| watch(1000, &Interrupt::default(), || reserve(bytes)).result;
        assert_eq!(attempt(1000), Ok(()));
        assert_eq!(attempt(1001), Err(Stop::Memory));
        assert_eq!(attempt(usize::MAX), Err(Stop::Memory));
    }

    #[test]
    fn fuel_is_owed_for_all_work_once() {
        take_fuel_owed();
        (0..100_000).for_each(|_| work(STEPS_PER_FUEL));
        assert_eq!([take_fuel_owed(), take_fuel_owed()], [100_000, 0]);
    }

    #[test]
    fn an_interrupt_ends_an_endless_loop() {
        let interrupt = Interrupt::default();
        interrupt.raise();
        let watched = watch(1000, &interrupt, || (0..u64::MAX).for_each(|_| work(1)));
        assert_eq!(watched.result, Err(Stop::Interrupted));
    }

    #[test]
    fn a_panic_is_reported_with_its_text() {
        let watched = watch(1 << 20, &Interrupt::default(), || panic!("broken"));
        assert_eq!(watched.result, Err::<(), _>(Stop::Panicked("broken".into())));
    }
}
