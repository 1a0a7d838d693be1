//! The event loop's interface to the screen.
//!
//! Tk is written in Tcl, and stores its widgets in variables. This module only decides when to
//! request a snapshot of them, and passes user input to Tk. `agent_screen HANDLER` marks the
//! snapshot as stale, and the handler is then called with one of these:
//!
//! | Words | Action |
//! |---|---|
//! | `draw` | Describe the windows, in the format of the engine's [`Window`] |
//! | `input ID ACT ARG...` | Handle an input |
//! | `keep ID ACT ARG...` | Save what an input typed or selected, before a jump |
//! | `linger` | Process window events until the windows close, after the script ends |

mod deserializer;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::screen::{Input, InputAction, ScreenRequest, Signal, Window};
use wayfare_engine::agent::{AgentReply, AgentRequest};

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::io::Callback;
use crate::io::replay::{ReplayContext, ReplayJob};
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

#[derive(Serialize, Deserialize)]
pub(crate) struct Screen {
    pub handler: Callback,
    is_stale: bool,
    is_showing: bool,
    /// The highest widget id in the last snapshot, or 0 if that had a dialog.
    newest: u64,
    /// The highest widget id that was visible while the script waited.
    awaited: u64,
}

fn get_screen(interp: &mut Interp) -> Option<&mut Screen> {
    interp.io_state.as_mut()?.screen.as_deref_mut()
}

pub(crate) fn run_agent_screen(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let handler = interp.create_callback(args[0].clone());
    match get_screen(interp) {
        Some(screen) if screen.handler.realm != handler.realm => {
            bail!(["TK", "IN_USE"], "only one of an agent's interpreters can have windows")
        }
        Some(screen) => (screen.handler, screen.is_stale) = (handler, true),
        None => {
            let new = Screen { handler, is_stale: true, is_showing: false, newest: 0, awaited: 0 };
            interp.get_io_state().screen = Some(Box::new(new));
        }
    }
    Ok(Value::EMPTY)
}

pub(super) fn is_showing(interp: &mut Interp) -> bool {
    get_screen(interp).is_some_and(|screen| screen.is_showing)
}

fn get_handler_if(
    context: &mut ReplayContext,
    predicate: fn(&Screen) -> bool,
) -> Result<Option<Callback>> {
    context.run_once(|context| {
        Ok(get_screen(context.interp)
            .filter(|it| predicate(it))
            .map(|screen| screen.handler.clone()))
    })
}

/// Shows the windows if they have changed. If `will_wait` is set, records that the script processes
/// their events itself.
pub(super) fn refresh_windows(context: &mut ReplayContext, will_wait: bool) -> Result<()> {
    if get_screen(context.interp).is_none() {
        return Ok(());
    }
    context.run_once(|context| {
        if let Some(handler) = get_handler_if(context, |screen| screen.is_stale)? {
            show_windows(context, &handler)?;
        }
        if let Some(screen) = get_screen(context.interp).filter(|_| will_wait) {
            screen.awaited = screen.awaited.max(screen.newest);
        }
        Ok(())
    })
}

fn show_windows(context: &mut ReplayContext, handler: &Callback) -> Result<()> {
    let snapshot = context.call_prefix(handler, &["draw".into()])??;
    let mut windows = Vec::<Window>::new();
    if !context.has_answer()
        && let Some(screen) = get_screen(context.interp)
    {
        windows = deserializer::deserialize_value(&snapshot)?;
        let ids = windows.iter().flat_map(|window| &window.widgets).map(|widget| widget.id);
        let has_dialog = windows.iter().any(|window| window.is_modal);
        screen.newest = ids.max().filter(|_| !has_dialog).unwrap_or_default();
        screen.is_showing = !windows.is_empty();
    }
    context.request_agent(|| AgentRequest::Screen(ScreenRequest::Show(windows)))?;
    get_screen(context.interp).into_iter().for_each(|screen| screen.is_stale = false);
    Ok(())
}

/// Handles one input. The rest stay queued at the host, so none migrates with the agent to another
/// user.
pub(super) fn dispatch_screen_input(context: &mut ReplayContext) -> Result<()> {
    // The next snapshot also acknowledges the input to the console.
    context.try_once(|context| deliver_inputs(context, ScreenRequest::Take, "input"))?.ok();
    get_screen(context.interp).into_iter().for_each(|screen| screen.is_stale = true);
    Ok(())
}

/// Withdraws the windows before a jump, saving the input typed into them.
pub(crate) fn withdraw_windows(context: &mut ReplayContext, _: &[Value]) -> Result<Value> {
    if get_handler_if(context, |screen| screen.is_showing)?.is_some() {
        context.run_once(|context| deliver_inputs(context, ScreenRequest::Withdraw, "keep"))?;
        if let Some(screen) = get_screen(context.interp) {
            (screen.is_stale, screen.is_showing) = (true, false);
        }
    }
    let next = context.interp.prepare_migration()?;
    context.finish_with_action(next)
}

fn deliver_inputs(
    context: &mut ReplayContext,
    request: ScreenRequest,
    subcommand: &str,
) -> Result<()> {
    let Some(handler) = get_handler_if(context, |_| true)? else { return Ok(()) };
    let AgentReply::Inputs(inputs) = context.request_agent(|| AgentRequest::Screen(request))?
    else {
        return Err(build_unexpected_reply_error());
    };
    context.for_each(&inputs, |context, input| {
        if let Err(exception) =
            context.call_prefix(&handler, &build_input_words(subcommand, input))?
        {
            context.interp.report_background_error(handler.realm, exception);
        }
        Ok(())
    })
}

fn build_input_words(subcommand: &str, Input { widget, act }: &Input) -> Vec<Value> {
    let act: Vec<Value> = match act {
        InputAction::Close => vec!["close".into()],
        InputAction::Invoke => vec!["invoke".into()],
        InputAction::Edit { text, cursor: (from, to) } => {
            vec!["edit".into(), text.as_str().into(), (*from).into(), (*to).into()]
        }
        InputAction::Select(items) => vec!["select".into(), Value::list(items.iter().copied())],
        InputAction::Slide(value) => vec!["slide".into(), (*value).into()],
        InputAction::Signal(Signal { gesture, detail, held, count, x, y, shape }) => vec![
            "signal".into(),
            format!("{gesture:?}").into(),
            detail.as_str().into(),
            (*held).into(),
            u32::from(*count).into(),
            i64::from(*x).into(),
            i64::from(*y).into(),
            shape.map(|id| id.cast_signed().into()).unwrap_or_default(),
        ],
    };
    [subcommand.into(), widget.cast_signed().into()].into_iter().chain(act).collect()
}

impl Interp {
    /// Returns the action that prepares the agent for a jump.
    pub(crate) fn prepare_for_jump(&mut self) -> Result<crate::vm::Action> {
        match get_screen(self) {
            Some(_) => self.start_replay(ReplayJob::LeaveScreen, &[]),
            None => self.prepare_migration(),
        }
    }

    /// Keeps a program whose script has ended running for its windows, as wish does.
    pub(crate) fn defer_window_loop(&mut self) {
        if get_screen(self).is_some() {
            self.defer_task(ReplayJob::Linger.into_task(Vec::new()));
            self.defer_task(ReplayJob::WindUp.into_task(Vec::new()));
        }
    }
}

pub(crate) fn run_window_loop(context: &mut ReplayContext, _: &[Value]) -> Result<Value> {
    refresh_windows(context, false)?;
    match get_handler_if(context, |screen| screen.newest > screen.awaited)? {
        Some(handler) => context.call_prefix(&handler, &["linger".into()])?,
        None => Ok(Value::EMPTY),
    }
}

fn build_draw_error(reason: impl std::fmt::Display) -> Exception {
    Exception::error(format!("the windows can't be drawn: {reason}")).with_code(["TK", "PICTURE"])
}
