//! Events from other agents: mail, meeting requests, meeting messages and calls.
//!
//! As with a file event, a handler gets no arguments. The event only means that its command will
//! not block.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::meeting::{Interest, MeetingReply, MeetingRequest};
use wayfare_engine::os::Watch;

use super::run_handler;
use crate::commands::agent::{MessagingState, request_meeting, serve_call};
use crate::exception::Result;
use crate::interp::Interp;
use crate::io::Callback;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Mail,
    Meeting,
    Call,
    Screen,
    Handle(Value),
}

/// Returns the events for which the agent has handlers or exports, if any.
pub(super) fn compute_interest(interp: &mut Interp) -> Option<Interest> {
    let screen = super::screen::is_showing(interp);
    let Some(messaging) = &interp.get_io_state().messaging else {
        return screen.then(|| Interest { screen, ..Interest::default() });
    };
    let interest = Interest {
        screen,
        mail: messaging.on_message.is_some(),
        meetings: messaging.on_meeting.as_ref().map(|_| messaging.audience.clone()),
        calls: messaging.compute_export_audience(),
        reads: messaging.iter_watched_meetings().map(|(_, number)| number).collect(),
    };
    (interest != Interest::default()).then_some(interest)
}

/// Waits for agent events and `watches` together, and returns those of each that are ready.
pub(super) fn poll_agents_and_channels(
    context: &mut ReplayContext,
    interest: Interest,
    watches: Vec<Watch>,
    timeout: Option<Duration>,
) -> Result<(Vec<Source>, Vec<Watch>)> {
    let MeetingReply::Ready(ready, fired) =
        request_meeting(context, || MeetingRequest::Poll { interest, watches, timeout })?
    else {
        return Err(build_unexpected_reply_error());
    };
    let flags = [
        (ready.mail, Source::Mail),
        (ready.meeting, Source::Meeting),
        (ready.call, Source::Call),
        (ready.screen, Source::Screen),
    ];
    let others = flags.into_iter().filter_map(|(is_ready, source)| is_ready.then_some(source));
    let readable: BTreeSet<_> = ready.reads.into_iter().collect();
    let handles = context
        .interp
        .get_messaging_state()
        .iter_watched_meetings()
        .filter(|(_, number)| readable.contains(number));
    Ok((others.chain(handles.map(|(name, _)| Source::Handle(name.clone()))).collect(), fired))
}

fn get_handler_mut<'a>(
    messaging: &'a mut MessagingState,
    source: &Source,
) -> Option<&'a mut Option<Callback>> {
    match source {
        Source::Mail => Some(&mut messaging.on_message),
        Source::Meeting => Some(&mut messaging.on_meeting),
        Source::Handle(name) => messaging.meetings.get_mut(&name.text()).map(|it| &mut it.handler),
        Source::Call | Source::Screen => None,
    }
}

pub(super) fn dispatch_agent_event(context: &mut ReplayContext, source: &Source) -> Result<()> {
    match source {
        Source::Call => return serve_call(context),
        Source::Screen => return super::screen::dispatch_screen_input(context),
        _ => {}
    }
    let handler = context.run_once(|context| {
        let messaging = context.interp.get_messaging_state();
        messaging.has_taken = false;
        // An earlier handler may have removed it.
        Ok(get_handler_mut(messaging, source).and_then(|handler| handler.clone()))
    })?;
    let Some(handler) = handler else { return Ok(()) };
    // A handler that fails without consuming anything is removed, because it would be called again
    // immediately and forever. One that fails after consuming is kept: a bad message must not stop
    // a service.
    if !run_handler(context, &handler)?
        && !context.interp.get_messaging_state().has_taken
        && let Some(slot) = get_handler_mut(context.interp.get_messaging_state(), source)
    {
        slot.take_if(|current| *current == handler);
    }
    Ok(())
}
