//! The event loop.
//!
//! Each iteration dispatches one [`Event`]. When none is queued, the sources are collected and the
//! host is asked, in one request, to wait for any of them. Idle scripts run only if no event
//! results.
//!
//! A new event source needs a variant of [`Event`], a line in [`collect_sources`] and an arm in
//! [`dispatch_event`].

mod agents;
mod channels;
pub(crate) mod copy;
pub(crate) mod schedule;
pub(crate) mod screen;

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{Direction, OsRequest, Watch};

pub(crate) use channels::{dispatch_channel_event as serve_channel, update_interest};

use crate::exception::{Code, Exception, Result, build_return_options};
use crate::interp::Interp;
use crate::interp::limit::enforce_time_limit;
use crate::interp::namespace::NamespaceId;
use crate::io::Callback;
use crate::io::replay::{ReplayContext, reply};
use crate::value::{Table, Value};
use schedule::Schedule;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Events {
    pub queue: VecDeque<Event>,
    pub schedule: Schedule,
    /// Background errors that have yet to be reported, each as its message and its options.
    errors: VecDeque<Callback>,
    /// The background copies, keyed by input channel name.
    pub copies: Table<copy::Copy>,
    /// For each `vwait` in progress, whether its variable has been written.
    pub waits: BTreeMap<u64, bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    /// Runs the timers that are due by `due`. Timers that they create have newer ids and wait for a
    /// later event.
    Timers {
        due: i64,
        older_than: u64,
    },
    Idle {
        older_than: u64,
    },
    Channel(Value, Direction),
    Agent(agents::Source),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WaitMode {
    Wait,
    NoWait,
    IdleOnly,
}

/// The events that are ready, and the handles to wait for.
#[derive(Default)]
struct PollSet {
    ready: Vec<Event>,
    watches: Vec<(Watch, Event)>,
}

impl Interp {
    pub(crate) fn get_events(&mut self) -> &mut Events {
        self.get_io_state().events.get_or_insert_default()
    }

    /// Queues `exception`, which no script can catch, to be reported when the loop is next idle.
    pub(crate) fn report_background_error(&mut self, realm: NamespaceId, exception: Exception) {
        let message = exception.value.clone();
        let script = Value::list([message, build_return_options(&Err(exception)).into()]);
        self.get_events().errors.push_back(Callback { realm, script });
    }
}

impl Events {
    fn has_idle_work(&self) -> bool {
        self.schedule.has_idle() || !self.errors.is_empty()
    }

    pub fn remove_interp_events(&mut self, realm: NamespaceId) {
        self.schedule.cancel_where(|callback| callback.realm == realm);
        self.errors.retain(|error| error.realm != realm);
    }
}

/// Dispatches one event, and returns whether there was one. With [`WaitMode::Wait`] it returns
/// false only if no event can ever occur.
pub(crate) fn process_event(context: &mut ReplayContext, process_event: WaitMode) -> Result<bool> {
    let Some(event) = context.run_once(|context| wait_for_next_event(context, process_event))?
    else {
        return Ok(false);
    };
    context.run_once(|context| dispatch_event(context, &event)).map(|()| true)
}

fn wait_for_next_event(context: &mut ReplayContext, mode: WaitMode) -> Result<Option<Event>> {
    context.run_loop(|context| {
        enforce_time_limit(context)?;
        screen::refresh_windows(context, mode == WaitMode::Wait)?;
        let mut has_sources = false;
        if mode != WaitMode::IdleOnly {
            if context.interp.get_events().queue.is_empty() {
                has_sources = poll_sources(context, mode == WaitMode::Wait)?;
            }
            if let Some(event) = context.interp.get_events().queue.pop_front() {
                return Ok(Break(Some(event)));
            }
        }
        let events = context.interp.get_events();
        let idle =
            events.has_idle_work().then(|| Event::Idle { older_than: events.schedule.next_id() });
        Ok(if idle.is_none() && has_sources && mode == WaitMode::Wait {
            Continue(())
        } else {
            Break(idle)
        })
    })
}

fn collect_sources(interp: &mut Interp) -> PollSet {
    let mut poll_set = PollSet::default();
    channels::collect_channel_sources(interp.get_io_state(), &mut poll_set);
    poll_set
}

/// Queues the pending events, first waiting if `may_wait` is set and there is no other work.
/// Returns whether more events can occur.
fn poll_sources(context: &mut ReplayContext, may_wait: bool) -> Result<bool> {
    let first_due = context.interp.get_events().schedule.get_next_due_time();
    let wake_at = first_due.into_iter().chain(context.interp.get_time_limit_deadline()).min();
    let mut now = if wake_at.is_some() { schedule::read_agent_time(context)? } else { 0 };
    let PollSet { mut ready, watches } = collect_sources(context.interp);
    let must_not_block =
        !may_wait || !ready.is_empty() || context.interp.get_events().has_idle_work();
    let timeout = if must_not_block {
        Some(Duration::ZERO)
    } else {
        wake_at.map(|due| schedule::compute_timeout(now, due))
    };
    let interest = agents::compute_interest(context.interp);
    let is_watching = !watches.is_empty() || interest.is_some();
    if is_watching || timeout.is_some_and(|timeout| !timeout.is_zero()) {
        let handles = watches.iter().map(|(watch, _)| *watch).collect();
        let (agent_sources, fired) = match interest {
            Some(interest) => {
                agents::poll_agents_and_channels(context, interest, handles, timeout)?
            }
            None => {
                let request = OsRequest::Poll { watches: handles, timeout };
                (
                    Vec::new(),
                    reply!(Ready, context.require_os(request, "couldn't wait for events")?),
                )
            }
        };
        if let (true, Some(timeout)) = (fired.is_empty() && agent_sources.is_empty(), timeout) {
            now = context.interp.get_events().schedule.record_wait(now, timeout);
        }
        // Ready watches are returned in request order.
        let mut fired = fired.iter().peekable();
        ready.extend(
            watches
                .iter()
                .filter(|(watch, _)| fired.next_if_eq(&watch).is_some())
                .map(|(_, event)| event.clone()),
        );
        ready.extend(agent_sources.into_iter().map(Event::Agent));
    }
    let events = context.interp.get_events();
    events.queue.extend(ready);
    if first_due.is_some_and(|due| due <= now) {
        events.queue.push_back(Event::Timers { due: now, older_than: events.schedule.next_id() });
    }
    Ok(wake_at.is_some() || is_watching)
}

fn dispatch_event(context: &mut ReplayContext, event: &Event) -> Result<()> {
    match *event {
        Event::Timers { due, older_than } => {
            run_scheduled_callbacks(context, |schedule| schedule.take_timer(due, older_than))
        }
        Event::Idle { older_than } => {
            context.run_once(report_errors)?;
            run_scheduled_callbacks(context, |schedule| schedule.take_idle(older_than))
        }
        Event::Channel(ref name, direction) => {
            channels::dispatch_channel_event(context, name, direction)
        }
        Event::Agent(ref source) => agents::dispatch_agent_event(context, source),
    }
}

fn run_scheduled_callbacks(
    context: &mut ReplayContext,
    take: impl Fn(&mut Schedule) -> Option<Callback>,
) -> Result<()> {
    context.run_loop(|context| {
        let Some(callback) =
            context.run_once(|context| Ok(take(&mut context.interp.get_events().schedule)))?
        else {
            return Ok(Break(()));
        };
        if let Err(exception) = context.evaluate_callback(&callback)? {
            context.interp.report_background_error(
                callback.realm,
                exception.with_context("\"after\" script"),
            );
        }
        Ok(Continue(()))
    })
}

/// Runs `handler` in the background, and returns whether it succeeded.
fn run_handler(context: &mut ReplayContext, handler: &Callback) -> Result<bool> {
    context.run_once(|context| {
        let outcome = context.evaluate_callback(handler)?;
        Ok(outcome
            .map_err(|exception| context.interp.report_background_error(handler.realm, exception))
            .is_ok())
    })
}

fn report_errors(context: &mut ReplayContext) -> Result<()> {
    context.run_loop(|context| {
        let call = context.run_once(|context| {
            let Some(error) = context.interp.get_events().errors.pop_front() else {
                return Ok(None);
            };
            let handler =
                context.interp.interps.get(&error.realm).and_then(|realm| realm.bgerror.clone());
            let handler = handler.unwrap_or_else(|| "::tcl::Bgerror".into());
            Ok(Some(Callback {
                script: [handler.as_list()?, error.script.as_list()?].concat().into(),
                ..error
            }))
        })?;
        let Some(call) = call else { return Ok(Break(())) };
        match context.evaluate_callback(&call)? {
            Err(stop) if stop.code() == Code::BREAK => {
                context.interp.get_events().errors.retain(|error| error.realm != call.realm)
            }
            Err(error) if error.is_error() && !context.interp.is_safe_interp(call.realm) => {
                let puts = Callback {
                    realm: context.interp.root,
                    script: "::tcl::chan::puts stderr".into(),
                };
                let message = format!("error in background error handler:\n{}", error.error_info());
                context.call_prefix(&puts, &[message.into()])?.ok();
            }
            _ => {}
        }
        Ok(Continue(()))
    })
}
