//! Routing of frames, packets, broker messages and loaded blobs to the components.

use crate::node::Node;
use crate::node::action::{Action, LinkId};
use crate::node::network::links::ConnectError;
use crate::node::network::path::Origin;
use crate::node::scheduler::TaskKey;
use crate::store::{Blob, PayloadKey};
use crate::wire::broker_message::{BrokerMessage, BrokerPayload};
use crate::wire::codec::sanitize_text;
use crate::wire::{self, Frame, Packet, WireError};
use crate::{Broker, Event, Name};

impl Node {
    /// Handles `event` from the transport of a link or a broker.
    pub fn handle_transport_event(&mut self, link: LinkId, event: Event) {
        match (event, self.network().find_broker_by_link(link)) {
            (Event::Frame(frame), _) => self.handle_frame_bytes(link, &frame),
            (Event::Progress, _) => self.network_mut().handle_receive_progress(link),
            (_, None) => {}
            (Event::Open(entries), Some(broker)) => {
                self.handle_broker_opened(broker, link, &entries)
            }
            (Event::Message { number, bytes }, _) => {
                self.handle_broker_message(link, number, bytes)
            }
            (Event::CaughtUp, Some(broker)) => self.network_mut().handle_broker_caught_up(broker),
            (Event::Confirmed(number), _) => self.network_mut().handle_broker_confirmation(number),
            (Event::PresenceUpdate { host, present }, _) => {
                self.network_mut().handle_presence_update(&host, present)
            }
            (Event::RecordUpdated(bytes), _) => {
                self.cluster_sync_mut().handle_kv_entries(link, &[bytes])
            }
        }
        self.dispatch_events();
    }

    fn handle_broker_opened(&mut self, broker: Broker, link: LinkId, entries: &[Vec<u8>]) {
        self.network_mut().mark_broker_as_open(broker);
        match broker {
            Broker::Cluster => {
                self.network_mut().start_initial_sync();
                self.cluster_sync_mut().initialize_cluster_kv(link, entries);
                self.dispatch_events();
                self.network_mut().send_checkpoints_to_cluster();
            }
            Broker::Email => self.network_mut().start_email_sync(),
        }
        self.context.scheduler.schedule_all_senders();
        self.context.scheduler.schedule_now(TaskKey::JoinRequest);
        self.network_mut().resume_deliveries();
    }

    fn handle_broker_message(&mut self, link: LinkId, number: Option<u64>, bytes: Vec<u8>) {
        let message = wire::decode(&bytes);
        drop(bytes);
        let item = match message {
            Ok(BrokerMessage::Handshake(key, handshake)) => {
                self.membership_mut().handle_join_message(link, key, &handshake);
                return self.network_mut().acknowledge_broker_message(link, number);
            }
            Ok(BrokerMessage::Encrypted(ciphertext, bulk)) => {
                self.network_mut().decrypt_broker_message(&ciphertext, bulk)
            }
            Err(error) => Err(error),
        };
        match item {
            Ok(BrokerPayload::SealedPacket(sender, packet)) => {
                self.replication_mut().handle_member_records(Some(link), vec![*sender]);
                self.dispatch_events();
                self.network_mut().record_broker_activity(link, &packet.session.body.from);
                if packet.session.body.to == self.context.name {
                    return self.network_mut().handle_sealed_packet(link, number, &packet);
                }
                let sender = packet.session.body.from.clone();
                let directory = &mut self.context.records.directory;
                if directory.get_active_member(&sender).is_some()
                    && directory.is_signed_by(&sender, &packet.session)
                {
                    self.network_mut().relay_packet(&sender, *packet);
                }
            }
            Ok(BrokerPayload::Members(records)) => {
                self.replication_mut().handle_member_records(Some(link), records)
            }
            Ok(BrokerPayload::AdminRecords(admin_records)) => {
                self.replication_mut().handle_admin_records(Some(link), admin_records)
            }
            Ok(BrokerPayload::Kills(orders)) => {
                self.supervisor_mut().handle_kill_requests(Some(link), orders)
            }
            Ok(BrokerPayload::StateDigest { from, members, kills }) => {
                self.replication_mut().handle_state_digest(link, *from, (members, kills));
            }
            Ok(BrokerPayload::Locate { agent, requester }) => {
                self.delivery_mut().handle_locate_request(
                    link,
                    &requester.clone(),
                    agent,
                    requester,
                );
            }
            Ok(BrokerPayload::Name(_) | BrokerPayload::Key { .. }) => {}
            // The message may have overtaken the join response. It will be redelivered.
            Err(_) if self.network.brokers.pending_join.is_some() => return,
            Err(error) => self.context.log_notice(format!("a broker message was dropped: {error}")),
        }
        self.network_mut().acknowledge_broker_message(link, number);
    }

    /// Decodes and handles a complete `frame` from `link`.
    pub fn handle_frame_bytes(&mut self, link: LinkId, frame: &[u8]) {
        let fits = frame.len() <= self.network().get_frame_limit(link);
        let decoded = if fits { wire::decode(frame) } else { Err(WireError::Damaged) };
        self.network_mut().handle_receive_progress(link);
        match (decoded, self.network().get_link_host(link).cloned()) {
            (Ok(Frame::Close(reason)), _) => {
                self.network_mut().close_link(link, ConnectError::Refused(sanitize_text(&reason)))
            }
            (Ok(frame), Some(host)) => self.handle_frame(link, host, frame),
            (Ok(frame), None) => self.membership_mut().handle_handshake_frame(link, frame),
            (Err(WireError::Version(theirs)), _) => {
                // The peer cannot decode the frame, but its first two bytes give this host's
                // version.
                self.context
                    .log_notice(format!("a peer was refused: {}", WireError::Version(theirs)));
                self.network_mut().send_frame_immediately(link, &Frame::Close(String::new()));
                self.network_mut().close_link(link, ConnectError::Version(theirs));
            }
            (Err(error), _) => {
                self.network_mut().close_link(link, ConnectError::Network(error.to_string()))
            }
        }
        self.dispatch_events();
    }

    fn handle_frame(&mut self, link: LinkId, host: Name, frame: Frame) {
        self.network_mut().record_peer_activity(&host);
        match frame {
            Frame::KeepAlive => return,
            Frame::Members(records) => {
                return self.replication_mut().handle_member_records(Some(link), records);
            }
            Frame::AdminRecords(admin_records) => {
                return self.replication_mut().handle_admin_records(Some(link), admin_records);
            }
            Frame::SyncComplete => return self.network_mut().handle_sync_complete(&host),
            Frame::Kills(requests) => {
                return self.supervisor_mut().handle_kill_requests(Some(link), requests);
            }
            Frame::Packet(packet) => {
                self.handle_packet(Origin::from_direct_link(host, link), packet)
            }
            Frame::PresenceQuery(sought) => self.network_mut().handle_presence_query(link, &sought),
            Frame::PresenceUpdate { host, linked } => {
                self.network_mut().handle_relay_presence(link, &host, linked)
            }
            Frame::Forward(packet) => self.network_mut().relay_packet(&host, *packet),
            Frame::Deliver { number, sealed_packet: packet } => {
                self.network_mut().handle_sealed_packet(link, number, &packet)
            }
            Frame::RelayAck(number) => self.network_mut().handle_relay_ack(&host, number),
            Frame::Locate { agent, requester } => {
                self.delivery_mut().handle_locate_request(link, &host, agent, requester)
            }
            Frame::Hello(_) | Frame::Apply(_) | Frame::Welcome(_) | Frame::Close(_) => {
                self.network_mut()
                    .close_link_with_reason(link, "it sent a handshake frame on an open link");
            }
        }
        self.network_mut().record_link_use(link);
    }

    fn handle_loaded_payload(&mut self, key: PayloadKey, blob_number: u64, bytes: Option<Vec<u8>>) {
        let Some(entry) = self.context.get_payload(&key).filter(|it| it.blob_number == blob_number)
        else {
            return;
        };
        // A read error may be transient, and the task reads again when its transfer times out.
        if bytes.is_none() && entry.size > 0 {
            return self
                .context
                .log_notice(format!("the stored payload {key:?} could not be read"));
        }
        let bytes = bytes.filter(|bytes| entry.matches(bytes));
        if bytes.is_none() {
            self.context
                .log_notice(format!("the stored payload {key:?} does not match its checksum"));
        }
        match key {
            PayloadKey::Result(_) => {}
            PayloadKey::Report(id) => self.agents_mut().send_loaded_report(&id, bytes),
            PayloadKey::Output(id) => self.agents_mut().send_loaded_output(&id, bytes),
            PayloadKey::Envelope(key) => self.delivery_mut().send_loaded_envelope(&key, bytes),
        }
    }

    /// Answers [`Action::Load`].
    pub fn handle_blob_loaded(&mut self, key: &[u8], bytes: Option<Vec<u8>>) {
        match Blob::from_key(key) {
            Some(Blob::Image(id, number)) => {
                self.name_service_mut().send_export_responses(&id, bytes.as_deref());
                self.migration_mut().handle_image_loaded(&id, number, bytes);
            }
            Some(Blob::SealedPacket(to, number)) => {
                self.network_mut().handle_queued_packet_loaded(to, number, bytes)
            }
            Some(Blob::Payload(key, number)) => self.handle_loaded_payload(key, number, bytes),
            None => {}
        }
        self.dispatch_events();
    }

    /// Handles a packet whose sender was authenticated by a link or by a sealed packet's session.
    pub(super) fn handle_packet(&mut self, origin: Origin, packet: Packet) {
        let host = &origin.host;
        if let Some(reply) = self.agents().get_reply_to_stale_report(&packet) {
            self.network_mut().send_reply(&origin, reply);
            return self.network_mut().acknowledge_relayed_packet(&origin);
        }
        match packet {
            Packet::Identity(packet) => {
                self.replication_mut().handle_identity_packet(&origin, *packet)
            }
            Packet::Offer(attempt, offer) => {
                return self.migration_mut().handle_migration_offer(origin, attempt, *offer, None);
            }
            Packet::JobOffer(attempt, offer, order) => {
                return self.migration_mut().handle_migration_offer(
                    origin,
                    attempt,
                    *offer,
                    Some(order),
                );
            }
            Packet::NextHopQuery(agent) => self.agents_mut().handle_next_hop_query(&origin, agent),
            Packet::NextHop { agent, next_hop } => {
                self.agents_mut().handle_next_hop(host, agent, next_hop)
            }
            Packet::QueuedBehind { agent, blocker } => {
                self.job_queue_mut().handle_queue_report(host, agent, blocker)
            }
            Packet::Naming(naming) => {
                return self.name_service_mut().handle_name_packet(origin, *naming);
            }
            Packet::Cancel(attempt) => {
                self.migration_mut().handle_migration_cancel(&origin, attempt)
            }
            Packet::Decision { number, decision } => {
                self.migration_mut().handle_migration_decision(host, number, decision)
            }
            Packet::MissingChunks { number, missing } => {
                self.migration_mut().handle_missing_chunks(host, number, missing)
            }
            Packet::Probe => self.network_mut().send_reply(&origin, Packet::Alive),
            Packet::Alive => self.network_mut().handle_probe_response(host),
            Packet::Envelope(envelope) => self.delivery_mut().handle_envelope(&origin, *envelope),
            Packet::MessageAck { key, hops, status: delivery_status } => {
                self.delivery_mut().handle_message_ack(host, &key, hops, delivery_status)
            }
            Packet::MailboxAvailable(agent) => self.delivery_mut().handle_mailbox_available(&agent),
            Packet::Lookup { requester, nonce, query } => {
                let found = self.messaging_mut().resolve_query_locally(&query);
                if found.is_none()
                    && let Some(hint) = self.messaging().build_hint_packet(host, &requester, &query)
                {
                    self.network_mut().send_reply(&origin, hint);
                }
                self.network_mut().send_reply(&origin, Packet::Found { requester, nonce, found });
            }
            Packet::Found { requester, nonce, found } => {
                self.messaging_mut().handle_lookup_response(host, &requester, nonce, found)
            }
            Packet::Hint { requester, query, nearest } => {
                self.messaging_mut().handle_alias_hint(host, &requester, &query, &nearest)
            }
            Packet::Inspect { agent, number } => {
                self.admin_mut().handle_inspect_request(&origin, agent, number)
            }
            Packet::RemoteQuery { number, query } => {
                self.admin_mut().handle_remote_query(&origin, number, query)
            }
            Packet::Admin(ordering) => self.admin_mut().handle_admin_packet(&origin, *ordering),
            Packet::Inspected { number, view } => {
                self.context.action_queue.push_immediate(Action::Inspected {
                    host: host.clone(),
                    number,
                    view,
                });
            }
            Packet::Channel(live) => {
                if let Some(answer) = self.channels_mut().handle_channel_packet(host, *live) {
                    self.network_mut().send_reply(&origin, Packet::Channel(Box::new(answer)));
                }
            }
            Packet::CacheBlob(blob) => self.attachments_mut().handle_cache_blob_request(host, blob),
            Packet::Fetch(fetch) => self.attachments_mut().handle_fetch_request(&origin, *fetch),
            Packet::FileChunk(chunk) => self
                .context
                .action_queue
                .push_immediate(Action::FileChunk { host: host.clone(), chunk }),
            Packet::Located(credentials) => {
                self.delivery_mut().handle_locate_response(host, &credentials)
            }
            Packet::Output(output) => self.agents_mut().handle_output(&origin, *output),
            Packet::OutputAck { agent, acked_offset, has_gap } => {
                self.agents_mut().handle_output_ack(host, &agent, acked_offset, has_gap)
            }
            Packet::Report(credentials, update) => {
                self.agents_mut().handle_report(&origin, &credentials, *update)
            }
            Packet::ReclaimShares { credentials, nonce } => {
                self.agents_mut().handle_reclaim_request(&origin, &credentials, nonce);
            }
            Packet::ReturnShares { parent, nonce, count } => {
                self.agents_mut().handle_returned_shares(host, &parent, nonce, count);
            }
            Packet::ReportAck { agent, hops, revision } => {
                self.agents_mut().handle_report_ack(host, &agent, hops, revision);
            }
        }
        self.network_mut().acknowledge_relayed_packet(&origin);
    }
}
