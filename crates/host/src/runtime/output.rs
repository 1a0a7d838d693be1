//! Routing of agents' output.
//!
//! All output goes to a log at the agent's home, which commands such as `run` and `logs` follow.
//! Output is therefore shown once and in order even if the home restarts, and a slow terminal costs
//! no memory. An agent that has left home prints through the protocol, which delivers the text to
//! the home. Any other writes to the log directly.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;

use tokio::sync::watch;
use wayfare_protocol::{AgentId, Stream};

use super::{Host, HostState};
use crate::store::OutputChunk;

/// A log is checked against its cap after this many new bytes.
const BYTES_PER_TRIM: usize = 16 << 20;
/// The maximum output of a visitor's programs that is buffered while its home is unreachable.
const MAX_BACKLOG_BYTES: usize = 16 << 20;

pub(crate) struct Logs {
    position: i64,
    feeds: HashMap<AgentId, LogFeed>,
}

/// The write and display positions of the log that an agent shares with its descendants.
#[derive(Default)]
struct LogFeed {
    /// The position of the newest chunk. Also notified when the root agent or a descendant ends.
    written: watch::Sender<i64>,
    /// The position that the launching terminal has displayed.
    shown: Option<watch::Receiver<i64>>,
    untrimmed_bytes: usize,
}

impl Logs {
    pub fn from_position(position: i64) -> Self {
        Self { position, feeds: HashMap::new() }
    }

    /// Returns a receiver that is notified of each append to the log of `root`.
    pub fn subscribe(&mut self, root: &AgentId) -> watch::Receiver<i64> {
        self.get_feed(root).written.subscribe()
    }

    /// Limits how far the writers of the log of `root` run ahead of a terminal, while the terminal
    /// is connected.
    pub fn attach_terminal(&mut self, root: &AgentId, shown: watch::Receiver<i64>) {
        self.get_feed(root).shown = Some(shown);
    }

    /// Returns how many bytes were added to the log of `root` since the start or its last trim.
    pub fn get_recent_bytes(&self, root: &AgentId) -> usize {
        self.feeds.get(root).map_or(0, |feed| feed.untrimmed_bytes)
    }

    fn get_feed(&mut self, root: &AgentId) -> &mut LogFeed {
        self.feeds.entry(root.clone()).or_default()
    }
}

impl LogFeed {
    fn get_terminal_position(&self) -> Option<&watch::Receiver<i64>> {
        self.shown.as_ref().filter(|shown| shown.has_changed().is_ok())
    }
}

impl HostState {
    /// Prints `bytes` for local agent `id`. Returns `Pending` while too much of its output is
    /// undelivered, or the disk is full.
    pub fn print_output(&mut self, id: &AgentId, stream: Stream, bytes: &[u8]) -> Poll<()> {
        if let Err(error) = self.check_output_space(id, bytes.len()) {
            return self.node.wait_for_space(id, &error);
        }
        match self.node.get_credentials(id) {
            Some(credentials) if credentials.has_left_home() => {
                return self.node.write_output(id, stream, bytes);
            }
            Some(credentials) => {
                self.append_log(&credentials.root().clone(), id, stream, false, bytes)
            }
            None => {}
        }
        Poll::Ready(())
    }

    /// Prints `bytes` for a program of local agent `id`, which cannot be blocked.
    pub fn print_for_program(&mut self, id: &AgentId, stream: Stream, bytes: &[u8]) {
        let Some(local_agent) = self.local_agents.get_mut(id) else { return };
        if local_agent.try_charge_output(bytes.len())
            && local_agent.backlog_bytes < MAX_BACKLOG_BYTES
        {
            local_agent.backlog_bytes += bytes.len();
            local_agent.backlog.push_back((stream, bytes.to_vec()));
            if local_agent.backlog_bytes >= MAX_BACKLOG_BYTES {
                local_agent.signals.has_dropped_output.store(true, Ordering::Relaxed);
                let notice =
                    b"\nwayfare: a disk is full or home is out of reach, so a program's output is cut here\n";
                local_agent.backlog.push_back((Stream::Err, notice.to_vec()));
            }
        }
        self.print_backlog(id);
    }

    pub fn print_backlog(&mut self, id: &AgentId) {
        while let Some((stream, bytes)) =
            self.local_agents.get_mut(id).and_then(|local_agent| local_agent.backlog.pop_front())
        {
            let printed = self.print_output(id, stream, &bytes);
            let Some(local_agent) = self.local_agents.get_mut(id) else { return };
            if printed.is_pending() {
                return local_agent.backlog.push_front((stream, bytes));
            }
            local_agent.backlog_bytes = local_agent.backlog_bytes.saturating_sub(bytes.len());
        }
    }

    pub fn append_log(
        &mut self,
        root: &AgentId,
        agent: &AgentId,
        stream: Stream,
        is_foreign: bool,
        bytes: &[u8],
    ) {
        if bytes.is_empty() {
            return;
        }
        let source = OutputChunk {
            position: self.logs.position,
            agent: agent.to_string(),
            is_error: stream == Stream::Err,
            is_foreign,
            bytes: Vec::new(),
        };
        let position = self.changes.append_output(root, source, bytes);
        self.logs.position = position;
        let feed = self.logs.get_feed(root);
        feed.written.send_replace(position);
        feed.untrimmed_bytes += bytes.len();
        if feed.untrimmed_bytes >= BYTES_PER_TRIM {
            feed.untrimmed_bytes = 0;
            self.changes.trim_log(
                root,
                feed.get_terminal_position().map_or(position, |shown| *shown.borrow()),
            );
        }
    }

    pub fn notify_agent_ended(&mut self, id: &AgentId) {
        let root = self.node.get_status(id).map_or(id, |status| &status.root);
        if let Some(feed) = self.logs.feeds.get(root) {
            feed.written.send_modify(|_| {});
        }
    }

    pub fn delete_log(&mut self, root: AgentId) {
        self.logs.feeds.remove(&root);
        self.jobs.remove(&root);
        self.changes.delete_log(root);
    }
}

impl Host {
    /// Waits until the terminal that launched `root`, if it is still there, has shown the whole log.
    pub async fn wait_until_displayed(&self, root: &AgentId) {
        let lagging = crate::util::lock(&self.core).logs.feeds.get(root).and_then(|feed| {
            feed.get_terminal_position().map(|shown| (shown.clone(), *feed.written.borrow()))
        });
        if let Some((mut shown, written)) = lagging {
            shown.wait_for(|&position| position >= written).await.ok();
        }
    }

    /// Returns an output stream for the programs that agent `id` runs.
    pub fn create_output_sink(
        self: &Arc<Self>,
        id: &AgentId,
        stream: Stream,
    ) -> wayfare_os::Stream {
        let (host, id) = (self.clone(), id.clone());
        wayfare_os::Stream::Sink(Arc::new(move |bytes| {
            host.update_state(|core| core.print_for_program(&id, stream, bytes));
        }))
    }
}
