//! Receiving broker messages from an IMAP folder that may also hold other mail.
//!
//! Only e-mails whose subject has this host's mailbox id are read, without marking them as seen.
//! Only those that contain its messages are deleted, by UID.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use async_imap::types::UnsolicitedResponse;
use async_imap::{Client, Session};
use futures_util::TryStreamExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::client::TlsStream;
use wayfare_protocol::{Event, MAX_FRAME, OpaqueId};

use super::armour::{self, MAX_EMAIL_BYTES, Part};
use super::imap_settings::{Imap, Security};
use crate::{EventSink, add_context, tls, with_timeout};

/// The timeouts of a command and of fetching one e-mail.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const FETCH_TIMEOUT: Duration = Duration::from_secs(1200);
/// The polling interval in the absence of notifications. RFC 2177 lets a server drop an IDLE after
/// 30 minutes, and routers drop an idle connection much sooner.
const POLL_INTERVAL: Duration = Duration::from_secs(60);
/// After this time the sender of an incomplete bundle has retransmitted it.
const REASSEMBLY_TIMEOUT: Duration = Duration::from_secs(2 * 24 * 60 * 60);
/// Keeps a command under the 8,192 bytes that RFC 7162 asks servers to take.
const MAX_IDS_PER_COMMAND: usize = 500;
const MAX_COMPLETED_BUNDLES: usize = 256;

type Connection = Session<TlsStream<TcpStream>>;

pub(super) struct Inbox {
    session: Connection,
    can_idle: bool,
    /// Without UIDPLUS an expunge would also remove what somebody else has marked as deleted.
    can_expunge: bool,
}

/// What has been read from the folder in this session.
#[derive(Default)]
struct Reassembler {
    read: BTreeSet<u32>,
    incomplete: HashMap<OpaqueId, Bundle>,
    /// The bundles delivered to the node: their e-mail UIDs and the number of unacknowledged
    /// messages.
    delivered: HashMap<OpaqueId, (Vec<u32>, usize)>,
    bundle_by_message: HashMap<u64, OpaqueId>,
    /// The most recent multi-part bundles, so that a duplicate part does not wait for the others.
    completed: VecDeque<OpaqueId>,
    message_count: u64,
    deletable: Vec<u32>,
}

struct Bundle {
    created_at: Instant,
    emails: Vec<u32>,
    parts: BTreeMap<u32, Vec<u8>>,
}

async fn await_command<T>(
    command: impl Future<Output = async_imap::error::Result<T>>,
) -> io::Result<T> {
    with_timeout(COMMAND_TIMEOUT, async { command.await.map_err(io::Error::other) }).await
}

impl Inbox {
    pub async fn open(settings: &Imap, home: &Path) -> io::Result<Self> {
        let missing = || io::Error::other("[email.imap] in host.toml needs a `login`");
        let login = settings.login.as_ref().ok_or_else(missing)?;
        let certificate = settings.certificate.as_ref().map(|file| home.join(file));
        let connector = tls::create_connector(certificate.as_deref())?;
        let server = (settings.server.as_str(), settings.get_port());
        let mut socket = with_timeout(COMMAND_TIMEOUT, TcpStream::connect(server)).await?;
        socket.set_nodelay(true)?;
        if settings.security == Security::Starttls {
            let mut plain = Client::new(socket);
            with_timeout(COMMAND_TIMEOUT, plain.read_response()).await?;
            await_command(plain.run_command_and_check_ok("STARTTLS", None)).await?;
            socket = plain.into_inner();
        }
        let secured = tls::connect_tls(&connector, settings.server.clone(), socket);
        let mut client = Client::new(with_timeout(COMMAND_TIMEOUT, secured).await?);
        if settings.security == Security::Tls {
            with_timeout(COMMAND_TIMEOUT, client.read_response()).await?;
        }
        let login_request =
            async { client.login(&login.user, &login.password).await.map_err(|it| it.0) };
        let mut session =
            await_command(login_request).await.map_err(add_context("the login was refused"))?;
        let folder = settings.folder.as_deref().unwrap_or("INBOX");
        await_command(session.select(folder))
            .await
            .map_err(add_context(format!("can't open {folder}")))?;
        let capabilities = await_command(session.capabilities()).await?;
        Ok(Self {
            session,
            can_idle: capabilities.has_str("IDLE"),
            can_expunge: capabilities.has_str("UIDPLUS"),
        })
    }

    pub async fn close(mut self) {
        await_command(self.session.logout()).await.ok();
    }

    /// Delivers incoming messages to `sink`, and deletes those in `acknowledged` until that channel
    /// closes.
    pub async fn deliver_messages(
        mut self,
        mailbox: OpaqueId,
        mut acknowledged: mpsc::UnboundedReceiver<u64>,
        sink: &impl EventSink,
    ) -> io::Result<()> {
        let (mut reassembler, mut numbers) = (Reassembler::default(), Vec::new());
        loop {
            numbers.drain(..).for_each(|number| reassembler.acknowledge_message(number));
            reassembler.expire_incomplete_bundles();
            self.delete_emails(&std::mem::take(&mut reassembler.deletable)).await?;
            if acknowledged.is_closed() && acknowledged.is_empty() {
                self.close().await;
                return Ok(());
            }
            while self.session.unsolicited_responses.try_recv().is_ok() {}
            let query = format!("UNDELETED SMALLER {MAX_EMAIL_BYTES} SUBJECT {mailbox}");
            let present = BTreeSet::from_iter(await_command(self.session.uid_search(query)).await?);
            let earlier = std::mem::replace(&mut reassembler.read, present.clone());
            for &id in present.difference(&earlier) {
                sink.wait_for_capacity().await;
                if let Some(part) = self.fetch_part(id).await?.filter(|part| part.to == mailbox) {
                    reassembler.add_part(id, part, sink);
                }
            }
            if reassembler.deletable.is_empty() {
                self = self.wait_for_mail(acknowledged.recv_many(&mut numbers, usize::MAX)).await?;
            }
        }
    }

    /// Waits for new mail, or for `interruption`.
    async fn wait_for_mail(mut self, interruption: impl Future) -> io::Result<Self> {
        if !self.can_idle {
            tokio::time::timeout(POLL_INTERVAL, interruption).await.ok();
            return Ok(self);
        }
        let responses = self.session.unsolicited_responses.clone();
        let mut idling = self.session.idle();
        await_command(idling.init()).await?;
        // Mail that arrived since the search was announced in an unsolicited response, which is not
        // repeated.
        let is_lost = responses.is_full();
        let mut responses = std::iter::from_fn(move || responses.try_recv().ok());
        if !is_lost && !responses.any(|response| matches!(response, UnsolicitedResponse::Exists(_)))
        {
            let (notification, _keep_waiting) = idling.wait();
            tokio::select! {
                _ = notification => {}
                _ = tokio::time::timeout(POLL_INTERVAL, interruption) => {}
            }
        }
        self.session = await_command(idling.done()).await?;
        Ok(self)
    }

    async fn fetch_part(&mut self, id: u32) -> io::Result<Option<Part>> {
        let fetching = async {
            self.session
                .uid_fetch(id.to_string(), "BODY.PEEK[]")
                .await?
                .try_collect::<Vec<_>>()
                .await
        };
        let responses =
            with_timeout(FETCH_TIMEOUT, async { fetching.await.map_err(io::Error::other) }).await?;
        let read =
            move || responses.iter().find_map(|response| armour::parse_part(response.body()?));
        Ok(tokio::task::spawn_blocking(read).await?)
    }

    async fn delete_emails(&mut self, emails: &[u32]) -> io::Result<()> {
        for ids in emails.chunks(MAX_IDS_PER_COMMAND) {
            let ids = ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            let mark = format!("UID STORE {ids} +FLAGS.SILENT (\\Deleted)");
            await_command(self.session.run_command_and_check_ok(mark)).await?;
            if self.can_expunge {
                await_command(self.session.run_command_and_check_ok(format!("UID EXPUNGE {ids}")))
                    .await?;
            }
        }
        Ok(())
    }
}

impl Reassembler {
    fn add_part(&mut self, email: u32, part: Part, sink: &impl EventSink) {
        let Part { bundle: name, index, count, bytes, .. } = part;
        if let Some((emails, _)) = self.delivered.get_mut(&name) {
            return emails.push(email);
        }
        if self.completed.contains(&name) {
            return self.deletable.push(email);
        }
        let fresh =
            || Bundle { created_at: Instant::now(), emails: Vec::new(), parts: BTreeMap::new() };
        let bundle = self.incomplete.entry(name).or_insert_with(fresh);
        bundle.emails.push(email);
        bundle.parts.insert(index, bytes);
        if bundle.parts.len() < count as usize {
            return self.evict_oldest_bundle();
        }
        let Some(Bundle { emails, parts, .. }) = self.incomplete.remove(&name) else { return };
        let bundle_bytes = parts.into_values().collect::<Vec<_>>().concat();
        let Some(messages) =
            armour::decode_bundle(name, &bundle_bytes).filter(|messages| !messages.is_empty())
        else {
            return self.deletable.extend(emails);
        };
        if count > 1 {
            self.completed.truncate(MAX_COMPLETED_BUNDLES - 1);
            self.completed.push_front(name);
        }
        self.delivered.insert(name, (emails, messages.len()));
        for bytes in messages {
            self.message_count += 1;
            self.bundle_by_message.insert(self.message_count, name);
            sink.handle_event(Event::Message { number: Some(self.message_count), bytes });
        }
    }

    fn acknowledge_message(&mut self, number: u64) {
        let Some(name) = self.bundle_by_message.remove(&number) else { return };
        let Some((emails, remaining)) = self.delivered.get_mut(&name) else { return };
        *remaining -= 1;
        if *remaining == 0 {
            self.deletable.append(emails);
            self.delivered.remove(&name);
        }
    }

    /// Drops the oldest incomplete bundle if their total size exceeds the limit, since anyone can
    /// send parts that never complete.
    fn evict_oldest_bundle(&mut self) {
        let parts = self.incomplete.values().flat_map(|bundle| bundle.parts.values());
        if parts.map(Vec::len).sum::<usize>() > MAX_FRAME {
            let oldest = self.incomplete.values().map(|bundle| bundle.created_at).min();
            self.drop_incomplete(|created_at| Some(created_at) == oldest);
        }
    }

    fn expire_incomplete_bundles(&mut self) {
        self.drop_incomplete(|created_at| created_at.elapsed() > REASSEMBLY_TIMEOUT);
    }

    fn drop_incomplete(&mut self, should_drop: impl Fn(Instant) -> bool) {
        let dropped = self.incomplete.extract_if(|_, bundle| should_drop(bundle.created_at));
        self.deletable.extend(dropped.flat_map(|(_, bundle)| bundle.emails));
    }
}
