//! Synchronizing the two endpoints of a meeting and detecting a lost peer.
//!
//! A meeting survives a path change, because unread messages are retransmitted. It ends when no
//! path exists, when the other host disconnects it, or when a relayed path times out.

use std::time::Duration;

use super::error::ChannelError;
use super::{ChannelEndpoint, PeerClose, Stage};
use crate::Name;
use crate::node::components::ChannelsMut;
use crate::node::network::path::{NetworkPath, Reachability};
use crate::node::scheduler::{SLOW_LINK_BYTES_PER_SECOND, TaskKey, Uptime};
use crate::wire::Packet;
use crate::wire::channel_packet::{ChannelData, ChannelPacket, CloseReason, Purpose};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(60);

impl ChannelEndpoint {
    /// Until the caller has sent data, its host may not know this endpoint's id.
    fn may_send(&self) -> bool {
        self.close_reason.is_some() || !matches!(self.stage, Stage::Offered(_))
    }

    fn has_pending_data(&self) -> bool {
        self.transport.has_pending_update || self.flow.has_pending_segment()
    }

    fn build_data_packet(&mut self, from: u64, now: Uptime) -> ChannelPacket {
        (self.transport.has_pending_update, self.transport.last_sent) = (false, now);
        let (is_accepted, segment) = (matches!(self.stage, Stage::Open), self.flow.take_segment());
        ChannelPacket::ChannelData(ChannelData {
            to: self.peer.number,
            from,
            is_accepted,
            segment,
            close_reason: self.close_reason,
        })
    }

    fn has_timed_out(&self, now: Uptime) -> bool {
        // A direct link has its own liveness check, which also works during a long message.
        let is_watched = matches!(self.transport.path, Some(NetworkPath::Direct(_)))
            && matches!(self.stage, Stage::Open)
            && self.close_reason.is_none();
        let transfer_time =
            Duration::from_secs(self.flow.charged_bytes() as u64 / SLOW_LINK_BYTES_PER_SECOND);
        !is_watched && self.transport.last_received + RECEIVE_TIMEOUT + transfer_time <= now
    }

    fn is_connected_to(&self, host: &Name, number: u64) -> bool {
        self.peer.host == *host && self.peer.number == number && self.peer_close.is_none()
    }
}

impl ChannelsMut<'_> {
    pub fn poll_meeting(&mut self, number: u64) {
        let now = self.context.scheduler.now();
        let endpoint = self.meetings.endpoints.get_mut(&number);
        let Some(endpoint) = endpoint.filter(|endpoint| endpoint.peer_close.is_none()) else {
            return;
        };
        if endpoint.peer.host != self.context.name {
            let host = endpoint.peer.host.clone();
            return self.send_channel_data(&host, number);
        }
        if endpoint.has_pending_data() {
            let data = endpoint.build_data_packet(number, now);
            self.deliver_channel_packet_locally(data);
        }
    }

    fn send_channel_data(&mut self, host: &Name, number: u64) {
        let (task, now) = (TaskKey::Meeting(number), self.context.scheduler.now());
        let path = match self.network_mut().resolve_path(&task, host).require_low_latency() {
            Reachability::Live(path) => Some(path),
            Reachability::Searching => None,
            Reachability::Absent { error, .. } => {
                let reason = error.into_error(host).to_string();
                return self.handle_peer_close(number, PeerClose::Disconnected(reason));
            }
        };
        let Some(endpoint) = self.meetings.endpoints.get_mut(&number) else { return };
        if endpoint.has_timed_out(now) {
            let reason = format!("host {host} has fallen silent");
            return self.handle_peer_close(number, PeerClose::Disconnected(reason));
        }
        if std::mem::replace(&mut endpoint.transport.path, path.clone())
            .is_some_and(|old| path != Some(old))
        {
            endpoint.flow.rewind();
            endpoint.transport.has_pending_update = true;
        }
        self.context.scheduler.schedule_after(HEARTBEAT_INTERVAL / 2, task);
        if let Some(path) = path
            && endpoint.may_send()
            && (endpoint.has_pending_data()
                || endpoint.transport.last_sent + HEARTBEAT_INTERVAL <= now)
        {
            let data = endpoint.build_data_packet(number, now);
            self.network_mut().send_packet(host, &path, Packet::Channel(Box::new(data)));
        }
    }

    pub(super) fn handle_channel_data(
        &mut self,
        host: &Name,
        data: ChannelData,
    ) -> Option<ChannelPacket> {
        let ChannelData { to: number, from, is_accepted, segment, close_reason } = data;
        let disconnect = Some(ChannelPacket::Disconnect { to: from, from: number });
        let endpoint = self.meetings.endpoints.get_mut(&number);
        let Some(endpoint) = endpoint.filter(|endpoint| endpoint.is_connected_to(host, from))
        else {
            return disconnect;
        };
        endpoint.transport.last_received = self.context.scheduler.now();
        if is_accepted && matches!(endpoint.stage, Stage::Requesting) {
            endpoint.stage = Stage::Open;
        }
        let before = endpoint.flow.charged_bytes();
        let has_all = endpoint.flow.handle_segment(segment);
        if endpoint.close_reason.is_some() {
            endpoint.flow.drop_unread();
        }
        if endpoint.flow.has_pending_segment() {
            self.context.scheduler.schedule_now(TaskKey::Meeting(number));
        }
        let endpoint = self.meetings.endpoints.get(&number)?;
        if self.meetings.exceeds_byte_limit(endpoint, before, endpoint.flow.charged_bytes()) {
            return self.close_overflowed_endpoint(number);
        }
        if let Some(close_reason) = close_reason.filter(|_| has_all) {
            self.handle_peer_close(number, PeerClose::Closed(close_reason));
            return disconnect;
        }
        self.notify_endpoint_agent(number);
        None
    }

    /// Notifies the agent that endpoint `number` has received data.
    fn notify_endpoint_agent(&mut self, number: u64) {
        let endpoint = self.meetings.endpoints.get_mut(&number);
        let Some(endpoint) = endpoint.filter(|endpoint| endpoint.close_reason.is_none()) else {
            return;
        };
        if let Stage::Offered(security) = &mut endpoint.stage
            && (endpoint.purpose == Purpose::Meeting || endpoint.flow.has_unread())
        {
            endpoint.stage = Stage::Waiting(std::mem::take(security));
            let queue = self.meetings.waiting.entry((endpoint.agent.clone(), endpoint.purpose));
            queue.or_default().push_back(number);
        }
        let id = endpoint.agent.clone();
        self.context.wake_agent(&id);
    }

    /// Closes a meeting that exceeds its agent's limit on unread bytes.
    fn close_overflowed_endpoint(&mut self, number: u64) -> Option<ChannelPacket> {
        let endpoint = self.meetings.endpoints.get_mut(&number)?;
        endpoint.flow.drop_unread();
        let mut data = endpoint.build_data_packet(number, self.context.scheduler.now());
        if let ChannelPacket::ChannelData(data) = &mut data {
            data.close_reason = Some(CloseReason::Overflowed);
        }
        let reason = ChannelError::Overflow(endpoint.agent.clone()).to_string();
        self.handle_peer_close(number, PeerClose::Disconnected(reason));
        Some(data)
    }

    pub(super) fn handle_channel_disconnect(&mut self, host: &Name, number: u64, from: u64) {
        if self
            .meetings
            .endpoints
            .get(&number)
            .is_some_and(|endpoint| endpoint.is_connected_to(host, from))
        {
            let reason = format!("host {host} has restarted, or has lost touch with this one");
            self.handle_peer_close(number, PeerClose::Disconnected(reason));
        }
    }
}
