//! Message buffers and flow control for one endpoint of a meeting.
//!
//! A writer keeps each message until the other agent has *read* it. The read count drives both
//! retransmission after a path change and backpressure.

use std::collections::VecDeque;

use serde_bytes::ByteBuf;

use crate::wire::channel_packet::Segment;

/// The limit on unread bytes. Below it, a writer may add one more message of any size.
const WINDOW_BYTES: usize = 1 << 20;
/// The size charged per message besides its bytes, so that empty messages cannot exhaust memory.
const MESSAGE_OVERHEAD_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct FlowControl {
    outgoing: Queue,
    /// How many messages were sent on the current path, or read before it was selected.
    sent: u64,
    incoming: Queue,
    /// The charged bytes read since the last acknowledgement to the writer.
    unacknowledged_bytes: usize,
    has_gap: bool,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<ByteBuf>,
    /// How many have been taken off the front.
    taken: u64,
    charged_bytes: usize,
}

impl Queue {
    fn push(&mut self, message: ByteBuf) {
        self.charged_bytes += message.len() + MESSAGE_OVERHEAD_BYTES;
        self.messages.push_back(message);
    }

    fn pop(&mut self) -> Option<ByteBuf> {
        let message = self.messages.pop_front()?;
        self.charged_bytes -= message.len() + MESSAGE_OVERHEAD_BYTES;
        self.taken += 1;
        Some(message)
    }

    /// Returns how many messages were ever pushed.
    fn count_pushed(&self) -> u64 {
        self.taken + self.messages.len() as u64
    }
}

impl FlowControl {
    pub fn charged_bytes(&self) -> usize {
        self.outgoing.charged_bytes + self.incoming.charged_bytes
    }

    pub fn has_capacity(&self) -> bool {
        self.outgoing.charged_bytes < WINDOW_BYTES
    }

    pub fn has_written(&self) -> bool {
        self.outgoing.count_pushed() > 0
    }

    pub fn has_unread(&self) -> bool {
        !self.incoming.messages.is_empty()
    }

    /// Returns whether a [`Segment`] must be sent to the peer.
    pub fn has_pending_segment(&self) -> bool {
        self.sent < self.outgoing.count_pushed() || self.unacknowledged_bytes >= WINDOW_BYTES / 4
    }

    pub fn write(&mut self, message: Vec<u8>) {
        self.outgoing.push(message.into());
    }

    pub fn read(&mut self) -> Option<Vec<u8>> {
        let message = self.incoming.pop()?;
        self.unacknowledged_bytes += message.len() + MESSAGE_OVERHEAD_BYTES;
        Some(message.into_vec())
    }

    /// Marks every unacknowledged message for retransmission.
    pub fn rewind(&mut self) {
        self.sent = self.outgoing.taken;
    }

    pub fn drop_unread(&mut self) {
        while self.incoming.pop().is_some() {}
    }

    pub fn drop_written(&mut self) {
        while self.outgoing.pop().is_some() {}
        self.rewind();
    }

    pub fn take_segment(&mut self) -> Segment {
        let first = std::mem::replace(&mut self.sent, self.outgoing.count_pushed());
        let unsent = self.outgoing.messages.range((first - self.outgoing.taken) as usize..);
        self.unacknowledged_bytes = 0;
        let (read, has_gap) = (self.incoming.taken, std::mem::take(&mut self.has_gap));
        Segment { first, messages: unsent.cloned().collect(), read, has_gap }
    }

    /// Stores the new messages of `segment`. Returns whether this endpoint now has all that the
    /// peer has written.
    pub fn handle_segment(&mut self, segment: Segment) -> bool {
        while self.outgoing.taken < segment.read && self.outgoing.pop().is_some() {}
        if segment.has_gap || self.sent < self.outgoing.taken {
            self.rewind();
        }
        let known = self.incoming.count_pushed().checked_sub(segment.first);
        self.has_gap = known.is_none();
        let Some(known) = known else { return false };
        for message in segment.messages.into_iter().skip(known as usize) {
            // A conforming writer never exceeds the window.
            if self.incoming.charged_bytes >= WINDOW_BYTES {
                return false;
            }
            self.incoming.push(message);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(flow: &mut FlowControl) -> Vec<u8> {
        std::iter::from_fn(|| flow.read()).flatten().collect()
    }

    #[test]
    fn a_lost_segment_is_retransmitted_and_a_duplicate_is_read_once() {
        let (mut writer, mut reader) = (FlowControl::default(), FlowControl::default());
        let [first, _lost, third] = [1, 2, 3].map(|byte| {
            writer.write(vec![byte]);
            writer.take_segment()
        });
        assert!(reader.handle_segment(first.clone()));
        assert!(reader.handle_segment(first));
        assert!(!reader.handle_segment(third));
        assert_eq!(read_all(&mut reader), [1]);
        writer.handle_segment(reader.take_segment());
        assert!(reader.handle_segment(writer.take_segment()));
        assert_eq!(read_all(&mut reader), [2, 3]);
    }

    #[test]
    fn a_writer_regains_capacity_only_when_its_messages_are_read() {
        let (mut writer, mut reader) = (FlowControl::default(), FlowControl::default());
        while writer.has_capacity() {
            writer.write(Vec::new());
        }
        assert!(reader.handle_segment(writer.take_segment()));
        writer.handle_segment(reader.take_segment());
        assert!(!writer.has_capacity());
        read_all(&mut reader);
        assert!(reader.has_pending_segment());
        writer.handle_segment(reader.take_segment());
        assert_eq!(writer.charged_bytes(), 0);
    }

    #[test]
    fn messages_beyond_the_window_are_dropped() {
        let (mut writer, mut reader) = (FlowControl::default(), FlowControl::default());
        (0..3).for_each(|_| writer.write(vec![0; WINDOW_BYTES]));
        assert!(!reader.handle_segment(writer.take_segment()));
        assert_eq!(read_all(&mut reader).len(), WINDOW_BYTES);
    }
}
