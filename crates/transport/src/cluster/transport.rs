//! The NATS transport of one member.
//!
//! Any failure ends the whole session, and the next starts from JetStream's state. The protocol
//! then retransmits unanswered packets, so this module needs no retries.

use std::collections::HashMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull, push};
use async_nats::{Client, RequestErrorKind, Subject, Subscriber};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use wayfare_protocol::{BrokerAddress, Event, OpaqueId, TransportCommand};

use super::stores::{MESSAGE_SUBJECT, Stores};
use super::{Cluster, REQUEST_TIMEOUT};
use crate::{CommandReceiver, EventSink, Transport, add_context, with_timeout};

/// A message that is not acknowledged within this time is redelivered, as is required after a
/// crash.
const ACK_WAIT: Duration = Duration::from_secs(5);
/// The maximum number of unacknowledged messages, and the number requested per pull.
const MAX_UNACKED_MESSAGES: i64 = 1024;
const BATCH_SIZE: usize = 64;
/// A new leader does not know of outstanding pull requests. Two missed heartbeats detect that.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A host that is reconnecting to another server is briefly absent.
const PRESENCE_ATTEMPTS: usize = 4;
const RETRY_DELAY: Duration = Duration::from_millis(250);

const LIVE_SUBJECT: &str = "wayfare.live";
const PRESENCE_SUBJECT: &str = "wayfare.here";

/// The [`Transport`] for NATS.
pub struct ClusterTransport {
    cluster: Cluster,
    address: BrokerAddress,
    /// The task that answers presence queries for this member, also between sessions.
    presence: JoinSet<()>,
}

struct Session<'a, T> {
    stores: Stores,
    address: BrokerAddress,
    sink: &'a T,
    /// The messages delivered to the node and not yet acknowledged, by stream sequence number.
    unacked: Mutex<HashMap<u64, PendingAck>>,
}

struct PendingAck {
    reply: Subject,
    /// The name and the version of the object that held it.
    object: Option<(String, String)>,
}

impl ClusterTransport {
    pub(super) fn new(cluster: Cluster, address: BrokerAddress) -> Self {
        Self { cluster, address, presence: JoinSet::new() }
    }

    async fn start_presence_responder(&mut self, client: &Client) -> io::Result<()> {
        if self.presence.is_empty() {
            let mut requests = subscribe_to_subject(
                client,
                format!("{PRESENCE_SUBJECT}.{}", self.address.mailbox),
            )
            .await?;
            let client = client.clone();
            self.presence.spawn(async move {
                while let Some(request) = requests.next().await {
                    if let Some(reply) = request.reply {
                        client.publish(reply, Default::default()).await.ok();
                    }
                }
            });
        }
        Ok(())
    }
}

impl Transport for ClusterTransport {
    async fn run(&mut self, commands: CommandReceiver, sink: &impl EventSink) -> io::Result<()> {
        let mut disconnects = self.cluster.0.disconnects.subscribe();
        let session = async {
            let (stores, address) = (self.cluster.open_stores().await?, self.address);
            let session = Session { stores, address, sink, unacked: Mutex::default() };
            let client = &session.stores.client;
            let live = futures_util::stream::select(
                subscribe_to_subject(client, format!("{LIVE_SUBJECT}.{}", address.mailbox)).await?,
                subscribe_to_subject(client, format!("{LIVE_SUBJECT}.{}", address.network)).await?,
            );
            let (inbox, queued_count) = session.open_inbox().await?;
            // Records are loaded first, so that a host receives a kill request before queued work.
            let records = session.load_records().await?;
            self.start_presence_responder(client).await?;
            let (queue, queued) = mpsc::unbounded_channel();
            tokio::select! {
                result = session.watch_records(records) => result,
                result = session.receive_live(live) => result,
                result = session.receive_stored(inbox, queued_count) => result,
                result = async { tokio::try_join!(session.execute_commands(commands, queue), session.store_messages(queued)) } => {
                    result.map(drop)
                }
            }
        };
        tokio::select! {
            result = session => result,
            _ = disconnects.changed() => Err(io::Error::other("the connection to NATS was lost")),
        }
    }
}

async fn subscribe_to_subject(client: &Client, subject: String) -> io::Result<Subscriber> {
    client.subscribe(subject).await.map_err(add_context("can't subscribe"))
}

fn create_stream_ended_error() -> io::Error {
    io::Error::other("NATS stopped delivering")
}

/// Returns the name of the object for `subject`. An oversized payload is stored as that object, and
/// its message is empty.
fn get_object_name(subject: &str) -> String {
    subject.strip_prefix(MESSAGE_SUBJECT).unwrap_or(subject).trim_start_matches('.').to_owned()
}

impl<T: EventSink> Session<'_, T> {
    fn lock_unacked(&self) -> MutexGuard<'_, HashMap<u64, PendingAck>> {
        self.unacked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn format_record_subject(&self, topic: impl std::fmt::Display) -> String {
        format!("{}board.{}.{topic}", self.stores.table.prefix, self.address.network)
    }

    /// Returns the mailbox's message stream and the number of queued messages.
    async fn open_inbox(&self) -> io::Result<(pull::Stream, u64)> {
        let name = self.address.mailbox.to_string();
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: format!("{MESSAGE_SUBJECT}.{name}.*"),
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            max_ack_pending: MAX_UNACKED_MESSAGES,
            ..Default::default()
        };
        let context = "can't open this host's mailbox";
        let consumer = self.stores.messages.get_or_create_consumer(&name, config).await;
        let consumer = consumer.map_err(add_context(context))?;
        let request = consumer.stream().max_messages_per_batch(BATCH_SIZE).heartbeat(HEARTBEAT);
        let info = consumer.cached_info();
        Ok((
            request.messages().await.map_err(add_context(context))?,
            info.num_pending + info.num_ack_pending as u64,
        ))
    }

    /// Delivers all current records of the key-value store to the node, and returns the stream of
    /// updates.
    async fn load_records(&self) -> io::Result<push::Ordered> {
        let config = push::OrderedConfig {
            deliver_subject: self.stores.client.new_inbox(),
            filter_subject: self.format_record_subject("*"),
            ..Default::default()
        };
        let context = "cannot read the key-value store";
        let consumer =
            self.stores.table.stream.create_consumer(config).await.map_err(add_context(context))?;
        let mut pending = consumer.cached_info().num_pending;
        let mut items = consumer.messages().await.map_err(add_context(context))?;
        let mut records = Vec::new();
        while pending > 0 {
            let next = async {
                items
                    .next()
                    .await
                    .ok_or_else(create_stream_ended_error)?
                    .map_err(add_context(context))
            };
            let item = with_timeout(REQUEST_TIMEOUT, next).await?;
            pending = item.info().map_err(add_context(context))?.pending;
            records.push(item.message.payload.into());
        }
        self.sink.handle_event(Event::Open(records));
        Ok(items)
    }

    async fn watch_records(&self, mut items: push::Ordered) -> io::Result<()> {
        while let Some(item) = items.next().await {
            let item = item.map_err(add_context("cannot watch the key-value store"))?;
            self.sink.handle_event(Event::RecordUpdated(item.message.payload.into()));
        }
        Err(create_stream_ended_error())
    }

    async fn receive_live(
        &self,
        mut live: futures_util::stream::Select<Subscriber, Subscriber>,
    ) -> io::Result<()> {
        while let Some(message) = live.next().await {
            self.sink.wait_for_capacity().await;
            self.sink.handle_event(Event::Message { number: None, bytes: message.payload.into() });
        }
        Err(create_stream_ended_error())
    }

    async fn receive_stored(&self, mut inbox: pull::Stream, queued_count: u64) -> io::Result<()> {
        let context = "cannot receive this host's messages";
        let mut queued_count = Some(queued_count);
        loop {
            if queued_count.take_if(|count| *count == 0).is_some() {
                self.sink.handle_event(Event::CaughtUp);
            }
            let delivery = inbox.next().await.ok_or_else(create_stream_ended_error)?;
            // The mailbox is between leaders, or has a new one. Nothing has been lost.
            let Ok(delivery) = delivery else {
                tokio::time::sleep(RETRY_DELAY).await;
                (inbox, _) = self.open_inbox().await?;
                continue;
            };
            queued_count = queued_count.map(|count| count - 1);
            let number = delivery.info().map_err(add_context(context))?.stream_sequence;
            let async_nats::Message { subject, reply, payload, .. } = delivery.message;
            let Some(reply) = reply.filter(|_| !self.lock_unacked().contains_key(&number)) else {
                continue;
            };
            let limit = self.sink.wait_for_capacity().await;
            let (bytes, object) = if payload.is_empty() {
                let name = get_object_name(&subject);
                let Some((bytes, version)) = self.stores.large_payloads.get(&name, limit).await?
                else {
                    self.acknowledge_message(PendingAck { reply, object: None }).await?;
                    continue;
                };
                (bytes, Some((name, version)))
            } else {
                (payload.into(), None)
            };
            self.lock_unacked().insert(number, PendingAck { reply, object });
            self.sink.handle_event(Event::Message { number: Some(number), bytes });
        }
    }

    async fn acknowledge_message(
        &self,
        PendingAck { reply, object }: PendingAck,
    ) -> io::Result<()> {
        self.publish_message(reply.to_string(), b"+ACK".into()).await?;
        if let Some((name, version)) = object {
            self.stores.large_payloads.delete(&name, Some(&version)).await;
        }
        Ok(())
    }

    async fn publish_message(&self, subject: String, bytes: Vec<u8>) -> io::Result<()> {
        self.stores.client.publish(subject, bytes.into()).await.map_err(add_context("can't send"))
    }

    /// Executes the commands that need no storage and queues the rest, so that a large agent does
    /// not delay liveness probes.
    async fn execute_commands(
        &self,
        mut commands: CommandReceiver,
        queue: mpsc::UnboundedSender<TransportCommand>,
    ) -> io::Result<()> {
        let mut presence_queries = FuturesUnordered::new();
        loop {
            let command = tokio::select! {
                command = commands.recv() => command,
                Some(presence_update) = presence_queries.next() => {
                    self.sink.handle_event(presence_update);
                    continue;
                }
            };
            match command {
                None => return Ok(()),
                Some(TransportCommand::Message { to, dedup_key: None, bytes })
                    if bytes.len() <= self.stores.get_max_message_size() =>
                {
                    self.publish_message(format!("{LIVE_SUBJECT}.{}", to.id), bytes).await?;
                }
                Some(TransportCommand::Broadcast(bytes)) => {
                    self.publish_message(format!("{LIVE_SUBJECT}.{}", self.address.network), bytes)
                        .await?;
                }
                Some(TransportCommand::QueryPresence { host, mailbox }) => {
                    presence_queries.push(async move {
                        Event::PresenceUpdate { host, present: self.is_present(mailbox).await }
                    })
                }
                Some(command) => drop(queue.send(command)),
            }
        }
    }

    async fn is_present(&self, mailbox: OpaqueId) -> bool {
        for _ in 0..PRESENCE_ATTEMPTS {
            match self
                .stores
                .client
                .request(format!("{PRESENCE_SUBJECT}.{mailbox}"), Default::default())
                .await
            {
                Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                answer => return answer.is_ok(),
            }
        }
        false
    }

    /// Stores messages in batches, and then executes the commands that must follow them.
    async fn store_messages(&self, mut queued: CommandReceiver) -> io::Result<()> {
        let context = "JetStream did not take a message";
        let mut commands = Vec::new();
        while queued.recv_many(&mut commands, BATCH_SIZE).await > 0 {
            let (mut stored, mut deferred) = (Vec::new(), Vec::new());
            for command in commands.drain(..) {
                let (subject, bytes) = match command {
                    TransportCommand::Message { to, dedup_key, bytes } => {
                        self.prepare_message(to.id, dedup_key, bytes).await?
                    }
                    TransportCommand::PutRecord { topic, bytes: Some(bytes) } => {
                        (self.format_record_subject(topic), bytes)
                    }
                    command => {
                        deferred.push(command);
                        continue;
                    }
                };
                let sent = self.stores.context.publish(subject, bytes.into()).await;
                stored.push(sent.map_err(add_context(context))?.into_future());
            }
            try_join_all(stored).await.map_err(add_context(context))?;
            for command in deferred {
                self.execute_deferred_command(command).await?;
            }
        }
        self.stores.client.flush().await.map_err(add_context("can't send"))
    }

    async fn prepare_message(
        &self,
        to: OpaqueId,
        dedup_key: Option<OpaqueId>,
        bytes: Vec<u8>,
    ) -> io::Result<(String, Vec<u8>)> {
        let dedup_key =
            dedup_key.unwrap_or_else(|| OpaqueId::derive("slot", &self.stores.client.new_inbox()));
        let subject = format!("{MESSAGE_SUBJECT}.{to}.{dedup_key}");
        if bytes.len() <= self.stores.get_max_message_size() {
            return Ok((subject, bytes));
        }
        self.stores.large_payloads.put(get_object_name(&subject), &bytes).await?;
        Ok((subject, Vec::new()))
    }

    async fn execute_deferred_command(&self, command: TransportCommand) -> io::Result<()> {
        match command {
            TransportCommand::Acknowledge(number) => {
                let pending_ack = self.lock_unacked().remove(&number);
                if let Some(pending_ack) = pending_ack {
                    self.acknowledge_message(pending_ack).await?;
                }
            }
            TransportCommand::Confirm(number) => self.sink.handle_event(Event::Confirmed(number)),
            TransportCommand::PutRecord { topic, .. } => {
                let purge =
                    self.stores.table.stream.purge().filter(self.format_record_subject(topic));
                purge
                    .await
                    .map_err(add_context("cannot delete a record from the key-value store"))?;
            }
            _ => {}
        }
        Ok(())
    }
}
