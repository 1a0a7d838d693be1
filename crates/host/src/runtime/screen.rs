//! The windows that agents display on this host, and the input that is queued for them.
//!
//! Nothing here is persisted. A window is part of its agent's state, and the agent displays it
//! again whenever the host lacks it.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::sync::watch;
use wayfare_engine::agent::screen::{Gesture, Input, InputAction, Window};
use wayfare_protocol::AgentId;

use super::Signals;
use crate::util::lock;

const MAX_WINDOWS: usize = 20;
const MAX_WIDGETS: usize = 2000;
/// Frames within frames. A browser's layout gets slow, and then fails, as they get deep.
const MAX_FRAME_DEPTH: usize = 32;
const MAX_GRID_TRACKS: u16 = 2100;
const MAX_ENCODED_BYTES: usize = 4 << 20;
const MAX_AGENTS_PER_OWNER: usize = 50;
const MAX_QUEUED_INPUTS: usize = 256;
const MAX_INPUT_BYTES: usize = 1 << 20;
const MAX_QUEUED_INPUT_BYTES: usize = 4 << 20;

/// A handle on the screen of a host.
#[derive(Clone, Default)]
pub struct Screen(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// By serial number, so the oldest comes first.
    window_sets: Mutex<BTreeMap<u64, WindowSet>>,
    /// Counts the changes.
    revision: watch::Sender<u64>,
}

struct WindowSet {
    view: WindowSetView,
    signals: Arc<Signals>,
    inputs: VecDeque<Input>,
    /// The number of inputs received, including the queued ones.
    received: u64,
    /// The number of each waiting input.
    numbers: VecDeque<u64>,
    taken: u64,
}

/// The agent that owns a window set. It comes from the agent's credentials, so the agent cannot
/// forge it.
#[derive(Clone, Debug, Serialize)]
pub struct WindowOwner {
    /// The agent's id.
    pub agent: String,
    /// The agent's owner.
    pub owner: String,
    /// The other owners' hosts that it has run on, any of which could have altered it.
    pub via: Vec<String>,
}

/// One agent's windows, from when it displays them until it closes them or leaves.
#[derive(Clone, Debug)]
pub struct WindowSetView {
    /// Identifies the window set.
    pub serial: u64,
    /// The agent that owns the windows.
    pub window_owner: WindowOwner,
    /// The screen's revision at the last update of the windows.
    pub revision: u64,
    /// The number of the last input that the agent had taken when it drew the windows.
    pub seen: u64,
    /// The windows.
    pub windows: Arc<[Window]>,
}

/// Why input was not queued.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InputError {
    /// The window set is closed.
    #[error("that window is gone: its agent has closed it, left or ended")]
    Gone,
    /// The agent's input queue is full.
    #[error("the agent is busy, and has not taken what was typed before: try again")]
    Busy,
    /// One input exceeds the size limit.
    #[error("a field takes at most {} MiB", MAX_INPUT_BYTES >> 20)]
    TooLarge,
}

/// Keeps an agent's windows registered until it is dropped.
pub(crate) struct WindowGuard {
    screen: Screen,
    serial: u64,
}

impl Screen {
    /// Returns every open window set, oldest first.
    pub fn list_window_sets(&self) -> Vec<WindowSetView> {
        lock(&self.0.window_sets).values().map(|window_set| window_set.view.clone()).collect()
    }

    /// Returns a receiver of a number that increases whenever [`Screen::list_window_sets`] changes.
    pub fn subscribe_to_revisions(&self) -> watch::Receiver<u64> {
        self.0.revision.subscribe()
    }

    /// Queues all of `inputs` or none, and returns the sequence number of the last.
    pub fn queue_inputs(&self, serial: u64, inputs: Vec<Input>) -> Result<u64, InputError> {
        if inputs.iter().any(|input| get_input_size(input) > MAX_INPUT_BYTES) {
            return Err(InputError::TooLarge);
        }
        let mut window_sets = lock(&self.0.window_sets);
        let window_set = window_sets.get_mut(&serial).ok_or(InputError::Gone)?;
        let mut queue: Vec<_> = window_set.inputs.iter().collect();
        for input in &inputs {
            queue.pop_if(|last| supersedes(input, last));
            queue.push(input);
        }
        let bytes: usize = queue.iter().copied().map(get_input_size).sum();
        if queue.len() > MAX_QUEUED_INPUTS || bytes > MAX_QUEUED_INPUT_BYTES {
            return Err(InputError::Busy);
        }
        for input in inputs {
            if window_set.inputs.pop_back_if(|last| supersedes(&input, last)).is_some() {
                window_set.numbers.pop_back();
            }
            window_set.received += 1;
            window_set.inputs.push_back(input);
            window_set.numbers.push_back(window_set.received);
        }
        window_set.signals.wake();
        Ok(window_set.received)
    }

    pub(crate) fn open_window_set(
        &self,
        window_owner: WindowOwner,
        signals: Arc<Signals>,
    ) -> Result<WindowGuard, WindowError> {
        let mut window_sets = lock(&self.0.window_sets);
        let owner = &window_owner.owner;
        let same_owner = window_sets.values().filter(|it| it.view.window_owner.owner == *owner);
        if same_owner.count() >= MAX_AGENTS_PER_OWNER {
            return Err(WindowError::TooManyAgents(owner.clone()));
        }
        // The serial number comes from the clock, so input for a window from before a restart
        // matches no new window.
        let serial = self.advance_revision();
        let view =
            WindowSetView { serial, window_owner, revision: 0, seen: 0, windows: Arc::new([]) };
        let (inputs, numbers, received, taken) = Default::default();
        window_sets.insert(serial, WindowSet { view, signals, inputs, numbers, received, taken });
        Ok(WindowGuard { screen: self.clone(), serial })
    }

    /// Closes window set `serial` and wakes its agent. Returns the inputs that were still queued.
    pub(crate) fn close_window_set(&self, serial: u64) -> Vec<Input> {
        let mut window_sets = lock(&self.0.window_sets);
        let Some(window_set) = window_sets.remove(&serial) else { return Vec::new() };
        self.advance_revision();
        window_set.signals.wake();
        window_set.inputs.into()
    }

    pub(crate) fn is_open(&self, serial: u64) -> bool {
        lock(&self.0.window_sets).contains_key(&serial)
    }

    /// Returns whether the agent has queued input, or must display its windows again.
    pub(crate) fn has_pending_events(&self, serial: Option<u64>) -> bool {
        let window_sets = lock(&self.0.window_sets);
        serial.and_then(|serial| window_sets.get(&serial)).is_none_or(|it| !it.inputs.is_empty())
    }

    /// Increases the revision and returns it. Call it under the lock. Revisions increase across
    /// restarts too.
    fn advance_revision(&self) -> u64 {
        let now = crate::util::get_current_time().as_millis() * 1000;
        self.0.revision.send_modify(|revision| *revision = now.max(*revision + 1));
        *self.0.revision.borrow()
    }
}

impl WindowGuard {
    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub fn show_windows(&self, windows: Vec<Window>) {
        let windows = windows.into();
        if let Some(WindowSet { view, taken, .. }) =
            lock(&self.screen.0.window_sets).get_mut(&self.serial)
        {
            (view.windows, view.seen, view.revision) =
                (windows, *taken, self.screen.advance_revision());
        }
    }

    /// Dequeues the oldest input, if any. The outer `Option` is `None` if the window set is closed.
    pub fn take_input(&self) -> Option<Option<Input>> {
        let mut window_sets = lock(&self.screen.0.window_sets);
        let window_set = window_sets.get_mut(&self.serial)?;
        window_set.taken = window_set.numbers.pop_front().unwrap_or(window_set.taken);
        Some(window_set.inputs.pop_front())
    }
}

impl Drop for WindowGuard {
    fn drop(&mut self) {
        self.screen.close_window_set(self.serial);
    }
}

impl WindowOwner {
    pub(crate) fn new(agent: &AgentId, visitor: wayfare_policy::Visitor) -> Self {
        let others = visitor.route.into_iter().filter(|hop| !hop.belongs_to_owner);
        let via = others.map(|hop| hop.host).filter(|host| *host != visitor.host).collect();
        Self { agent: agent.to_string(), owner: visitor.owner, via }
    }
}

/// Returns whether `new` makes the preceding input `old` redundant.
fn supersedes(new: &Input, old: &Input) -> bool {
    new.widget == old.widget
        && match (&new.act, &old.act) {
            (InputAction::Edit { .. }, InputAction::Edit { .. })
            | (InputAction::Slide(_), InputAction::Slide(_)) => true,
            (InputAction::Signal(new), InputAction::Signal(old)) => {
                new.gesture == old.gesture && matches!(new.gesture, Gesture::Motion | Gesture::Drag)
            }
            _ => false,
        }
}

fn get_input_size(input: &Input) -> usize {
    match &input.act {
        InputAction::Edit { text, .. } => text.len(),
        InputAction::Select(items) => size_of_val(items.as_slice()),
        InputAction::Signal(signal) => signal.detail.len(),
        InputAction::Close | InputAction::Invoke | InputAction::Slide(_) => 0,
    }
}

/// An error in showing an agent's windows.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WindowError {
    #[error("{MAX_AGENTS_PER_OWNER} of {0}'s agents are showing windows here, which is the limit")]
    TooManyAgents(String),
    #[error("an agent can show at most {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("a widget must come after its parent")]
    WidgetOrder,
    #[error("each widget must have an id of its own")]
    DuplicateId,
}

/// Fails if `windows` exceed a size limit, or their widgets are out of order.
pub(crate) fn validate_windows(windows: &[Window]) -> Result<(), WindowError> {
    let too_many = |what, limit| Err(WindowError::TooMany { what, limit });
    if windows.len() > MAX_WINDOWS {
        return too_many("windows", MAX_WINDOWS);
    }
    if windows.iter().map(|window| window.widgets.len()).sum::<usize>() > MAX_WIDGETS {
        return too_many("widgets", MAX_WIDGETS);
    }
    let mut ids = HashSet::new();
    for window in windows {
        let mut depths = BTreeMap::new();
        for widget in &window.widgets {
            let depth = match depths.get(&widget.place.parent) {
                Some(depth) => depth + 1,
                None if depths.is_empty() => 0,
                None => return Err(WindowError::WidgetOrder),
            };
            if !ids.insert(widget.id) {
                return Err(WindowError::DuplicateId);
            }
            if depth > MAX_FRAME_DEPTH {
                return too_many("frames within each other", MAX_FRAME_DEPTH);
            }
            if widget.place.rows.1.max(widget.place.columns.1) > MAX_GRID_TRACKS {
                return too_many("rows or columns in a frame", MAX_GRID_TRACKS.into());
            }
            depths.insert(widget.id, depth);
        }
    }
    if crate::util::encode(&windows).len() > MAX_ENCODED_BYTES {
        return too_many("bytes of text and shapes", MAX_ENCODED_BYTES);
    }
    Ok(())
}
