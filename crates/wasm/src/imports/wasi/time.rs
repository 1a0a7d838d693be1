//! WASI clocks and polling. All times are in nanoseconds.

use std::time::Duration;

use wayfare_engine::agent::AgentRequest;
use wayfare_engine::meter;
use wayfare_engine::os::{Direction, OsReply, OsRequest, Watch};

use super::build_errno_fault;
use crate::imports::call::{Call, MAX_TIMEOUT, MISMATCH, Result};

const REAL_TIME: u64 = 0;
const MONOTONIC: u64 = 1;
const RESOLUTION: u64 = 1000;

const MAX_SUBSCRIPTIONS: u64 = 4096;
const SUBSCRIPTION_SIZE: u64 = 48;
const EVENT_SIZE: u64 = 32;
const ABSOLUTE: u64 = 1;

pub(super) fn get_real_time(call: &mut Call) -> Result<u64> {
    let &OsReply::Time(microseconds) = call.request_os(OsRequest::Now)? else {
        return Err(MISMATCH);
    };
    Ok(microseconds.max(0).cast_unsigned().saturating_mul(RESOLUTION))
}

/// Monotonic clocks are not comparable between hosts, so an agent's monotonic clock is the wall
/// clock, clamped so that it never decreases.
fn read_clock(call: &mut Call, clock: u64) -> Result<u64> {
    match clock {
        REAL_TIME => get_real_time(call),
        MONOTONIC => {
            call.state.clock = get_real_time(call)?.max(call.state.clock);
            Ok(call.state.clock)
        }
        _ => Err(build_errno_fault("EINVAL")),
    }
}

pub(super) fn handle_clock_time_get(call: &mut Call) -> Result {
    let [clock, _, address] = call.get_args();
    let time = read_clock(call, clock)?;
    call.store_u64s(address, &[time])
}

pub(super) fn handle_clock_res_get(call: &mut Call) -> Result {
    match call.get_args() {
        [REAL_TIME | MONOTONIC, address] => call.store_u64s(address, &[RESOLUTION]),
        _ => Err(build_errno_fault("EINVAL")),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Subscription {
    Time(Duration),
    File(Watch),
}

/// Loads the subscription at `address`. `time` caches the wall-clock time once a subscription has
/// needed it.
fn load_subscription(
    call: &mut Call,
    address: u64,
    time: &mut Option<u64>,
) -> Result<Subscription> {
    let direction = match call.load_integer(address + 8, 1)? {
        0 => {
            let mut wait = call.load_integer(address + 24, 8)?;
            if call.load_integer(address + 40, 2)? & ABSOLUTE != 0 {
                let start = time.map_or_else(|| get_real_time(call), Ok)?;
                wait = wait.saturating_sub(*time.insert(start));
            }
            return Ok(Subscription::Time(Duration::from_nanos(wait).min(MAX_TIMEOUT)));
        }
        1 => Direction::Read,
        2 => Direction::Write,
        _ => return Err(build_errno_fault("EINVAL")),
    };
    let number = call.load_integer(address + 16, 4)?;
    Ok(Subscription::File(Watch {
        handle: call.state.descriptors.get_file(number)?.handle,
        direction,
    }))
}

pub(super) fn handle_poll_oneoff(call: &mut Call) -> Result {
    let [subscriptions, events, count, count_address] = call.get_args();
    if !(1..=MAX_SUBSCRIPTIONS).contains(&count) {
        return Err(build_errno_fault("EINVAL"));
    }
    let (mut all, mut watches, mut timeout, mut time) = (Vec::new(), Vec::new(), None, None);
    for address in (0..count).map(|index| subscriptions + index * SUBSCRIPTION_SIZE) {
        let subscription = load_subscription(call, address, &mut time)?;
        match subscription {
            Subscription::Time(wait) => timeout = Some(wait.min(timeout.unwrap_or(wait))),
            Subscription::File(watch) => watches.push(watch),
        }
        all.push((
            call.load_integer(address, 8)?,
            call.load_integer(address + 8, 1)?,
            subscription,
        ));
    }
    let ready: &[Watch] = match timeout {
        Some(wait) if watches.is_empty() => {
            call.request_agent(AgentRequest::Sleep(wait)).map(|_| &[])?
        }
        _ => match call.request_os(OsRequest::Poll { watches, timeout })? {
            OsReply::Ready(ready) => ready,
            _ => return Err(MISMATCH),
        },
    };
    meter::work(all.len() * ready.len());
    all.retain(|(.., subscription)| match subscription {
        Subscription::Time(wait) => ready.is_empty() && timeout == Some(*wait),
        Subscription::File(watch) => ready.contains(watch),
    });
    for (index, (tag, kind, _)) in (0..).zip(&all) {
        // No error, and at least one byte to transfer.
        call.store_u64s(events + index * EVENT_SIZE, &[*tag, kind << 16, 1, 0])?;
    }
    call.store_u32(count_address, all.len())
}
