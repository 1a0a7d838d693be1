//! The protocol, as one state machine per repository.
//!
//! Every repository can be a *member*: it sends initiatives to its group, receives proposals to
//! answer and keeps a log of the group's changes. A *group* also has members, and opens a call for
//! each operation that needs their consent. Their votes take the role of a person's commands, which
//! is how groups nest.
//!
//! Mail must be reliable and ordered per sender. Nothing else is assumed, so votes on closed calls
//! and withdrawals of passed changes are normal.

mod calls;
mod challenges;
mod commands;
mod group;
mod initiatives;
mod log;
mod membership;
mod outbox;
mod peers;
mod proposals;
mod registry;
mod vote_result;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

pub use outbox::{OutgoingMessage, Recipient};
pub use peers::{LookupResult, NameHolder, Query};

use self::calls::Call;
use self::commands::{Settings, Waiter};
use self::initiatives::Initiative;
use self::log::{Entry, Event};
use self::outbox::Outbox;
use self::peers::PeerMonitor;
use self::proposals::Proposal;
use self::registry::Registry;
use crate::content::{Graph, KnowledgeBase};
use crate::motion::{Fields, Result};
use crate::{Name, RepositoryError};

/// The revision of the protocol's rules. A journal replays only under the rules that wrote it, so a
/// stored repository keeps its own revision until [`Repository::upgrade`]. Release 0.1.0 has revision 0.
pub(crate) const REVISION: u32 = 1;

/// The kind of a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// An individual's repository, which has no members.
    Person,
    /// A repository that has members.
    Group,
}

/// The sender information that the host has verified for a message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// The id of the agent that sent it.
    pub agent: String,
    /// That agent's owner, if authenticated.
    pub owner: Option<String>,
    /// The owner of the name that [`Repository::find_unknown_sender`] returned.
    pub name_owner: Option<String>,
}

/// A sender whose name has been checked against its owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Peer {
    name: Name,
    owner: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Parent {
    peer: Peer,
    /// The sequence number of the next expected tell, and the tells that arrived out of order.
    next_tell: u64,
    early_tells: BTreeMap<u64, Entry>,
}

/// The protocol state of one repository.
#[derive(Serialize, Deserialize)]
#[serde(bound(
    serialize = "K: Serialize, K::Receipt: Serialize",
    deserialize = "K: Deserialize<'de>, K::Receipt: Deserialize<'de>"
))]
pub struct Repository<K: KnowledgeBase = Graph> {
    name: Name,
    owner: String,
    kind: Kind,
    settings: Settings,
    /// Milliseconds since 1970.
    now: u64,
    /// The number of messages received.
    #[serde(rename = "heard")]
    message_count: u64,
    content: K,
    history: Vec<Event<K::Receipt>>,
    outbox: Outbox,

    parent: Option<Parent>,
    initiatives: Registry<Initiative>,
    proposals: Registry<Proposal>,
    log: Registry<Entry>,

    /// The owner of each member. Only that owner can vote for it.
    members: BTreeMap<Name, String>,
    calls: Registry<Call>,

    #[serde(default)]
    pub(crate) revision: u32,
    #[serde(default)]
    monitor: PeerMonitor,
    /// The group that was found to be gone, until the owner leaves it or joins another.
    #[serde(default)]
    lost_group: Option<Name>,
    /// A command that is answered once its message to this group has been sent, or has failed.
    #[serde(default)]
    pending_command: Option<(Name, Waiter)>,
}

impl<K: KnowledgeBase> Repository<K> {
    /// Creates an empty repository.
    pub fn new(name: Name, owner: String, kind: Kind) -> Self {
        Self {
            outbox: Outbox::new(name.clone()),
            name,
            owner,
            kind,
            settings: Settings::default(),
            now: 0,
            message_count: 0,
            content: K::default(),
            history: Vec::new(),
            parent: None,
            initiatives: Registry::default(),
            proposals: Registry::default(),
            log: Registry::default(),
            members: BTreeMap::new(),
            calls: Registry::default(),
            revision: REVISION,
            monitor: PeerMonitor::default(),
            lost_group: None,
            pending_command: None,
        }
    }

    /// Adopts the current rules, and resolves what the earlier ones left waiting. Returns whether the
    /// repository had an earlier revision.
    pub fn upgrade(&mut self) -> bool {
        if self.is_current() {
            return false;
        }
        self.revision = REVISION;
        self.complete_pending_departures();
        self.verify_memberships();
        self.process_ready_work();
        true
    }

    pub(crate) fn is_current(&self) -> bool {
        self.revision >= REVISION
    }

    /// Returns the repository's name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Returns whether message tracing is enabled.
    pub fn is_traced(&self) -> bool {
        self.settings.trace
    }

    /// Returns the sender's name if its owner must be looked up before `message` is received.
    pub fn find_unknown_sender(&self, message: &Message) -> Option<Name> {
        let sender = message.get_name("sender").ok().filter(|_| message.verb() != "request");
        sender.filter(|name| self.find_owner(name).is_none())
    }

    /// Processes `message` from `origin`, and queues any replies.
    pub fn receive_message(&mut self, message: &Message, origin: &Origin) {
        self.message_count += 1;
        let (requester, result) = if message.verb() == "request" {
            (Recipient::Agent(origin.agent.clone()), self.execute_command(message, origin))
        } else {
            match self.authenticate_sender(message, origin) {
                Ok(peer) => {
                    self.discard_stale_agent_id(&peer.name);
                    if message.verb() == "register" {
                        self.remove_replaced_member(&peer.name, &origin.agent);
                    }
                    (Recipient::Name(peer.name.clone()), self.handle_message(message, peer))
                }
                Err(reason) => (Recipient::Agent(origin.agent.clone()), Err(reason)),
            }
        };
        if let Err(reason) = result
            && !message.is_error_reply()
        {
            self.send_error(requester, message.get_word("reply-with").ok(), &reason);
        }
        self.process_ready_work();
    }

    /// Queues an `error` reply to `requester`.
    pub fn send_error(&mut self, requester: Recipient, id: Option<&str>, reason: &RepositoryError) {
        let error = Message::new("error").with("content", Value::text(reason.to_string()));
        self.outbox.send_reply(requester, id, error);
    }

    /// Returns whether `owner` owns this repository, its group or one of its members.
    pub fn is_known_owner(&self, owner: &str) -> bool {
        self.is_visible_to(owner) || self.parent.as_ref().is_some_and(|it| it.peer.owner == owner)
    }

    fn is_visible_to(&self, owner: &str) -> bool {
        self.owner == owner || self.members.values().any(|other| other == owner)
    }

    fn authenticate_sender(&self, message: &Message, origin: &Origin) -> Result<Peer> {
        let owner = origin.owner.clone().ok_or(RepositoryError::Unauthenticated)?;
        let name = message.get_name("sender")?;
        if self.find_owner(&name).or(origin.name_owner.as_ref()) != Some(&owner) {
            return Err(RepositoryError::SenderMismatch(name));
        }
        Ok(Peer { name, owner })
    }

    fn find_owner(&self, name: &Name) -> Option<&String> {
        let parent = self.parent.as_ref().filter(|parent| parent.peer.name == *name);
        parent.map(|parent| &parent.peer.owner).or_else(|| self.members.get(name))
    }

    fn get_group(&self) -> Option<&Name> {
        self.parent.as_ref().map(|parent| &parent.peer.name)
    }

    fn handle_message(&mut self, message: &Message, peer: Peer) -> Result<()> {
        if message.verb() == "error" && self.is_current() {
            self.handle_ping_reply(message, &peer);
            self.handle_membership_error(message, &peer);
        }
        let is_from_parent = self.get_group() == Some(&peer.name);
        match message.verb() {
            "notify" | "error" => self.handle_initiative_result(message, peer),
            "sorry" => Ok(()),
            "ask-all" if is_from_parent => self.handle_proposal(message),
            "pool-notify" | "pool-deny" if is_from_parent => self.handle_call_closed(message),
            "tell" if is_from_parent => self.handle_tell(message),
            // This is from an earlier membership. An error would end the next one.
            "ask-all" | "pool-notify" | "pool-deny" | "tell"
                if self.is_current() && self.get_pending_group() == Some(&peer.name) =>
            {
                Ok(())
            }
            "ask-all" | "pool-notify" | "pool-deny" | "tell" => {
                Err(RepositoryError::NotAMember { member: self.name.clone(), group: peer.name })
            }
            _ if self.kind == Kind::Person => Err(RepositoryError::NotAGroup(self.name.clone())),
            "reply" => self.handle_vote(message, peer),
            "deny" => self.handle_withdrawal(message, &peer),
            _ => self.handle_request(message, peer),
        }
    }

    /// Completes calls and applies log entries until no further progress is possible.
    fn process_ready_work(&mut self) {
        while self.complete_accepted_call() || self.process_next_log_entry() {}
        self.schedule_periodic_round();
    }

    /// Returns a unique string for the IRIs of the current message's blank nodes.
    fn build_blank_node_scope(&self) -> String {
        format!("{}:{:x}-{:x}", self.name, self.now, self.message_count)
    }
}

impl Repository {
    /// Returns whether a repository restored from an image is internally consistent.
    pub(crate) fn is_consistent(&self) -> bool {
        self.history.iter().all(|event| self.content.is_valid_delta(&event.receipt))
    }
}
