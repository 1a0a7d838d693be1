//! An agent's durable state: its last image, and the answers that it has had since.
//!
//! An agent is deterministic given its answers, so replaying them rebuilds it. Saving therefore
//! costs as much as the latest answers, however big the agent is. When the journal outgrows the
//! image, or would be slow to replay, a new image takes the place of both.
//!
//! Answers gather in memory and are saved only when something is about to depend on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::agent::meeting::MeetingRequest::{Read, Write};
use wayfare_engine::{Answer, Request};
use wayfare_os::ProcessEnvironment;
use wayfare_protocol::AgentId;

use crate::store::{Changes, StateChange};

/// A journal may always grow to this, or a tiny agent would be captured at every message.
const MIN_JOURNAL_LIMIT: usize = 32 << 10;

/// An image, with the host state that is needed to resume from it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedAgent {
    pub language: String,
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    #[serde(rename = "surroundings")]
    pub environment: ProcessEnvironment,
    /// It was launched with standard input, which no restart brings back.
    pub had_terminal: bool,
    /// Standard input that was read at launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<super::stdin::SavedStdin>,
    pub mark: Option<Mark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent: Option<crate::runtime::account::ResourceUsage>,
}

/// The progress of a request that has no answer yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mark {
    /// A program, a file change or a call may have begun, and must not begin again.
    Effect,
    /// A wait ends at this many milliseconds since 1970.
    Until(u64),
    Checkpoint,
    /// The request is the jump that brought the agent here.
    Arrived,
    /// The agent is a new child. If the request is a fork, it is the one that made it.
    Born,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry<A = Answer> {
    Answered {
        asked: Fingerprint,
        answer: A,
    },
    Marked {
        asked: Fingerprint,
        mark: Mark,
    },
    /// The offset in [`SavedAgent::stdin`] that the agent and its programs have reached.
    StdinOffset(u64),
}

/// A request's hash, which verifies that a replay makes the same requests as the original run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    pub fn from_request(request: &Request) -> Self {
        let bytes = match request {
            // Equal agents need not have equal images, so a child's is left out.
            Request::Agent(AgentRequest::Submit { host, .. }) => {
                crate::util::encode(&("Submit", host))
            }
            _ => crate::util::encode(request),
        };
        Self(u64::from_le_bytes(crate::util::compute_short_hash(&bytes)))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// False on an ephemeral host.
    is_enabled: bool,
    unsaved_image: Option<Vec<u8>>,
    unsaved_entries: Vec<u8>,
    image_size: usize,
    /// The size of the image and the entries in the store.
    saved_size: usize,
    /// The size of all entries since the image, saved or not.
    size: usize,
    /// Entries have been left out, so only an image can save the agent.
    has_gap: bool,
    mark: Option<Mark>,
    /// The mark that the last save ended with.
    saved_mark: Option<Mark>,
    /// The journal is only an image, and nothing has changed since it was loaded after a restart.
    is_unchanged_since_load: bool,
}

impl Journal {
    /// A journal that keeps nothing.
    pub fn new_disabled() -> Self {
        Self::default()
    }

    /// Creates a journal that continues from an image and entries that are already in the store.
    pub fn from_stored(image_size: usize, size: usize, mark: Option<Mark>) -> Self {
        Self {
            is_enabled: true,
            saved_size: image_size + size,
            image_size,
            size,
            mark,
            is_unchanged_since_load: size == 0,
            ..Self::default()
        }
    }

    /// Returns whether the last image is the agent's complete state.
    pub fn is_empty(&self) -> bool {
        self.size == 0 && !self.has_gap
    }

    pub fn is_unchanged_since_load(&self) -> bool {
        self.is_unchanged_since_load && self.is_empty()
    }

    /// Records that the agent has been woken since it was loaded.
    pub fn mark_changed(&mut self) {
        self.is_unchanged_since_load = false;
    }

    /// Returns the fingerprint of `request`, or the default if its answer will not be journaled.
    /// That is the case in a long exchange of messages, where the next image replaces the journal.
    pub fn compute_fingerprint(&self, request: &Request) -> Fingerprint {
        let is_meeting_io =
            matches!(request, Request::Agent(AgentRequest::Meeting(Read { .. } | Write { .. })));
        if !self.is_enabled || self.has_gap && is_meeting_io {
            Fingerprint::default()
        } else {
            Fingerprint::from_request(request)
        }
    }

    /// Returns the progress of the current request.
    pub fn mark(&self) -> Option<Mark> {
        self.mark
    }

    /// Whether a restart now would report an unknown outcome, rather than do anything again.
    pub fn is_saved_in_effect(&self) -> bool {
        self.saved_mark == Some(Mark::Effect)
    }

    pub fn set_mark(&mut self, fingerprint: Fingerprint, mark: Mark) {
        self.mark = Some(mark);
        self.append_entry(&Entry::Marked { asked: fingerprint, mark });
    }

    pub fn record_stdin_offset(&mut self, offset: u64) {
        self.append_entry(&Entry::StdinOffset(offset));
    }

    /// Adds an answer that is about to be saved.
    pub fn record_answer(&mut self, fingerprint: Fingerprint, answer: &Answer) {
        self.mark = None;
        self.append_entry(&Entry::Answered { asked: fingerprint, answer });
    }

    /// Records an `answer` that may never be saved. An agent that only reads and computes would
    /// accumulate these without bound, so they are dropped once an image would be smaller. An
    /// answer with the default fingerprint cannot be replayed, so it also requires an image.
    pub fn record_droppable_answer(&mut self, fingerprint: Fingerprint, answer: &Answer) {
        self.record_answer(fingerprint, answer);
        if self.is_oversized() || fingerprint == Fingerprint::default() {
            self.require_image();
        }
    }

    /// Records that the agent abandoned its current request, which only an image can persist.
    pub fn abandon_request(&mut self) {
        self.mark = None;
        self.require_image();
    }

    pub fn require_image(&mut self) {
        self.has_gap = true;
        self.unsaved_image = None;
        self.unsaved_entries = Vec::new();
    }

    pub fn needs_image(&self, replay_is_slow: bool) -> bool {
        self.is_enabled && (self.has_gap || self.is_oversized() || replay_is_slow)
    }

    /// Replaces the journal with the image `saved`.
    pub fn reset_to_image(&mut self, saved: &SavedAgent) {
        // Spare capacity avoids reallocating the whole image for the fields after it.
        let size = saved.image.len() + saved.stdin.as_ref().map_or(0, |stdin| stdin.bytes.len());
        let image = crate::util::encode_with_capacity(saved, size + size / 64 + 512);
        let fresh = Self::from_stored(image.len(), 0, saved.mark);
        *self = Self {
            unsaved_image: Some(image),
            is_unchanged_since_load: false,
            saved_size: self.saved_size,
            ..fresh
        };
    }

    /// Adds the unsaved image and entries to `changes`, for the next commit.
    pub fn save(&mut self, agent: &AgentId, changes: &mut Changes) {
        debug_assert!(
            !(self.is_enabled && self.has_gap),
            "a journal with a gap must be reset to an image before it is saved"
        );
        self.saved_mark = self.mark;
        self.saved_size = self.image_size + self.size;
        if let Some(image) = self.unsaved_image.take() {
            changes.record_state_change(agent, StateChange::Image(image));
        }
        if !self.unsaved_entries.is_empty() {
            changes.record_state_change(
                agent,
                StateChange::Journal(std::mem::take(&mut self.unsaved_entries)),
            );
        }
    }

    pub fn get_saved_size(&self) -> usize {
        self.saved_size
    }

    pub fn get_unsaved_size(&self) -> usize {
        self.unsaved_image.as_ref().map_or(0, Vec::len) + self.unsaved_entries.len()
    }

    /// Returns whether the store has everything that the journal has recorded.
    pub fn is_saved(&self) -> bool {
        !self.has_gap && self.get_unsaved_size() == 0
    }

    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    fn is_oversized(&self) -> bool {
        self.size > self.image_size.max(MIN_JOURNAL_LIMIT)
    }

    fn append_entry(&mut self, entry: &Entry<&Answer>) {
        if self.is_enabled && !self.has_gap {
            let bytes = crate::util::encode(entry);
            self.size += bytes.len();
            self.unsaved_entries.extend(bytes);
        }
    }
}

/// Reads the entries in the stored parts of a journal.
pub(crate) fn decode_entries(
    parts: &[Vec<u8>],
) -> impl Iterator<Item = Result<Entry, rmp_serde::decode::Error>> {
    parts.iter().flat_map(|part| {
        let mut rest = part.as_slice();
        std::iter::from_fn(move || (!rest.is_empty()).then(|| rmp_serde::from_read(&mut rest)))
    })
}

/// Returns the remaining time of a wait that ends at `until`, capped at `total` in case the clock
/// was set back.
pub(crate) fn compute_remaining_time(until: u64, now: u64, total: Duration) -> Duration {
    Duration::from_millis(until.saturating_sub(now)).min(total)
}

#[cfg(test)]
mod tests {
    use wayfare_engine::Reply;
    use wayfare_engine::os::OsReply;

    use super::*;

    fn build_read_answer(size: usize) -> Answer {
        Ok(Reply::Os(OsReply::Bytes(vec![0; size])))
    }

    #[test]
    fn a_big_agent_keeps_its_journal_where_a_small_one_takes_an_image() {
        let needs_image = |image_size| {
            let mut journal = Journal::from_stored(image_size, 0, None);
            journal.record_droppable_answer(Fingerprint(1), &build_read_answer(100_000));
            journal.needs_image(false)
        };
        assert!(needs_image(1000));
        assert!(!needs_image(10_000_000));
    }

    #[test]
    fn unsaved_answers_do_not_accumulate() {
        let mut journal = Journal::from_stored(1000, 0, None);
        for _ in 0..1000 {
            journal.record_droppable_answer(Fingerprint(1), &build_read_answer(1000));
            assert!(journal.unsaved_entries.len() <= MIN_JOURNAL_LIMIT);
        }
    }

    #[test]
    fn an_answer_with_no_fingerprint_is_saved_only_in_an_image() {
        let mut journal = Journal::from_stored(1000, 0, None);
        journal.record_droppable_answer(Fingerprint::default(), &build_read_answer(1));
        assert!(journal.needs_image(false) && journal.unsaved_entries.is_empty());
    }

    #[test]
    fn entries_read_back_in_order() {
        let mut journal = Journal::from_stored(0, 0, None);
        journal.set_mark(Fingerprint(1), Mark::Effect);
        journal.record_answer(Fingerprint(1), &build_read_answer(3));
        let parts = [journal.unsaved_entries];
        let expected = [
            Entry::Marked { asked: Fingerprint(1), mark: Mark::Effect },
            Entry::Answered { asked: Fingerprint(1), answer: build_read_answer(3) },
        ];
        assert_eq!(decode_entries(&parts).collect::<Result<Vec<_>, _>>().unwrap(), expected);
    }

    #[test]
    fn a_step_of_the_clock_neither_loses_nor_stretches_a_wait() {
        let left = |now| compute_remaining_time(1_000_000, now, Duration::from_secs(60)).as_secs();
        assert_eq!(left(970_000), 30);
        assert_eq!(left(9_000_000), 0);
        assert_eq!(left(0), 60);
    }
}
