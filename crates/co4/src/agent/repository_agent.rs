//! The agent that holds a repository.
//!
//! It runs one loop: send the repository's outgoing messages, wait for mail or a deadline, read the
//! time, look up the sender's name if it is unknown, and deliver the message. The repository's
//! queries about its peers take priority over its outgoing messages.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{AgentReply, AgentRequest, Message as Mail, Topic};
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{AgentFault, Answer, Fault, Reply, Request, meter};
use wayfare_kqml::Message;

use super::parts::Reassembler;
use super::sender::MessageSender;
use super::{MESSAGE_LIMITS, NextStep, Role};
use crate::motion::Fields;
use crate::repository::REVISION;
use crate::{
    Kind, LookupResult, Name, NameHolder, Origin, Query, Recipient, Repository, RepositoryError,
};

/// The maximum number of characters of a message in a trace.
const MAX_TRACE_CHARS: usize = 2000;
/// The name server takes up to two seconds if the holder's host is offline.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
/// The maximum number of consecutive non-KQML messages that get an error reply. Their sender may
/// reply to each error.
const MAX_SYNTAX_ERRORS: u32 = 100;

#[derive(Serialize, Deserialize)]
pub(super) enum RepositoryAgent {
    /// The owner is not known yet.
    New {
        name: Name,
        kind: Kind,
        settings: String,
        #[serde(default)]
        revision: u32,
    },
    Working(Box<ServerState>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct ServerState {
    repository: Repository,
    /// Mail that has been received, and is waiting for the time or a look-up.
    held: Option<Mail>,
    assembly: Reassembler,
    #[serde(rename = "post")]
    sender: MessageSender,
    unprinted: String,
    #[serde(default)]
    syntax_error_count: u32,
}

impl RepositoryAgent {
    pub fn launch(name: Name, kind: Kind, settings: &Message) -> (Role, NextStep) {
        let agent = Self::New { name, kind, settings: settings.to_string(), revision: REVISION };
        (Role::Server(Box::new(agent)), AgentRequest::Begin.into())
    }

    pub fn handle_answer(&mut self, pending_request: &Request, answer: Answer) -> NextStep {
        match (&mut *self, answer) {
            (Self::Working(state), answer) => state.handle_answer(pending_request, answer),
            (
                Self::New { name, kind, settings, revision },
                Ok(Reply::Agent(AgentReply::Identity(me))),
            ) => {
                let mut repository = Repository::new(name.clone(), me.owner, *kind);
                repository.revision = *revision;
                let settings = settings.parse().map_err(RepositoryError::Kqml);
                if let Err(error) = settings.and_then(|settings| repository.configure(&settings)) {
                    return NextStep::fail(error);
                }
                let claim = AgentRequest::GlobalName { name: name.to_string(), guests: false };
                *self = Self::Working(Box::new(ServerState::new(repository)));
                claim.into()
            }
            (Self::New { .. }, _) => NextStep::fail("the host did not say who owns the repository"),
        }
    }

    /// See [`Repository::upgrade`].
    pub fn upgrade(&mut self) -> bool {
        match self {
            Self::New { revision, .. } => std::mem::replace(revision, REVISION) != REVISION,
            Self::Working(state) => state.repository.upgrade(),
        }
    }

    pub fn is_consistent(&self) -> bool {
        !matches!(self, Self::Working(state) if !state.repository.is_consistent())
    }

    pub fn describe(&self) -> Message {
        match self {
            Self::New { name, .. } => Message::new("repository").with("name", name),
            Self::Working(state) => state.repository.build_summary_row(),
        }
    }
}

impl ServerState {
    fn new(repository: Repository) -> Self {
        Self {
            unprinted: format!("{} is ready\n", repository.name()),
            repository,
            held: None,
            assembly: Reassembler::default(),
            sender: MessageSender::default(),
            syntax_error_count: 0,
        }
    }

    fn handle_answer(&mut self, pending_request: &Request, answer: Answer) -> NextStep {
        match (pending_request, answer) {
            (Request::Agent(AgentRequest::Receive { .. }), Ok(reply)) => {
                if let Reply::Agent(AgentReply::Message(mail)) = reply {
                    self.held = Some(mail);
                }
                return NextStep::Ask(Request::Os(OsRequest::Now));
            }
            (_, Ok(Reply::Os(OsReply::Time(microseconds)))) => {
                let now = u64::try_from(microseconds / 1000).unwrap_or_default();
                self.repository.set_time(now);
                self.sender.set_time(now, &mut self.repository);
                if self.held.is_none() {
                    self.repository.run_timers();
                } else if let Some(name) = self.deliver_mail(NameOwner::NotQueried) {
                    return AgentRequest::LookUp { name: name.to_string(), timeout: None }.into();
                }
            }
            (Request::Agent(AgentRequest::LookUp { timeout: Some(_), .. }), answer) => {
                self.repository.handle_lookup(read_lookup_result(answer));
            }
            (Request::Agent(AgentRequest::Info(_)), answer) => {
                let is_reachable = matches!(answer, Ok(Reply::Agent(AgentReply::Link(Some(_)))));
                self.repository.handle_host_probe(is_reachable);
            }
            (
                Request::Agent(AgentRequest::LookUp { name, .. }),
                Ok(Reply::Agent(AgentReply::Holder { owner, agent_id, .. })),
            ) => {
                self.deliver_mail(NameOwner::Resolved(Some(owner)));
                if let (Ok(name), false) = (name.parse(), agent_id.is_empty()) {
                    self.repository.record_agent_id(&name, agent_id);
                }
            }
            (Request::Agent(AgentRequest::LookUp { .. }), _) => {
                drop(self.deliver_mail(NameOwner::Resolved(None)))
            }
            (Request::Agent(AgentRequest::SendWithin { .. }), answer) => {
                self.sender.handle_send_result(answer, &mut self.repository);
            }
            // A failure to print a trace must not terminate the repository.
            (Request::Os(OsRequest::Write { .. }), _) | (_, Ok(_)) => {}
            (_, Err(fault)) => return NextStep::fail(fault),
        }
        self.choose_next_step()
    }

    fn choose_next_step(&mut self) -> NextStep {
        if self.repository.get_next_query().is_none() {
            // Any mail that is still held is a command that waited for the queries.
            self.deliver_mail(NameOwner::Resolved(None));
        }
        match self.repository.get_next_query().filter(|_| self.sender.is_idle()) {
            Some(Query::LookUp(name)) => {
                let timeout = Some(LOOKUP_TIMEOUT);
                return AgentRequest::LookUp { name: name.to_string(), timeout }.into();
            }
            Some(Query::ProbeHost(host)) => return AgentRequest::Info(Topic::Link { host }).into(),
            None => {}
        }
        if self.sender.is_idle()
            && let Some(outgoing) = self.repository.peek_outgoing()
        {
            if matches!(outgoing.to, Recipient::Name(_)) {
                self.trace_message("->", &outgoing.text);
            }
            self.sender.start_message(self.repository.name(), outgoing);
        }
        if !self.unprinted.is_empty() {
            return NextStep::print(std::mem::take(&mut self.unprinted));
        }
        let retry = self.repository.has_postponed().then(|| self.sender.get_retry_timeout());
        let timeout = retry.into_iter().chain(self.repository.get_next_timeout()).min();
        self.sender
            .take_next_request()
            .unwrap_or(AgentRequest::Receive { from: None, timeout })
            .into()
    }

    /// Delivers the held mail to the repository, or retains it and returns the name to look up
    /// first.
    fn deliver_mail(&mut self, holder: NameOwner) -> Option<Name> {
        let mut mail = self.held.take()?;
        let message = self.reassemble_message(&mut mail)?;
        let owner = mail.security.owner_authenticated.then(|| mail.security.owner.clone());
        let name_owner = match (holder, self.repository.find_unknown_sender(&message)) {
            (NameOwner::NotQueried, Some(name)) if owner.is_some() => {
                self.held = Some(mail);
                return Some(name);
            }
            (NameOwner::NotQueried, _)
                if owner.is_some() && self.repository.queue_checks_before(&message) =>
            {
                self.held = Some(mail);
                return None;
            }
            (NameOwner::NotQueried, _) => None,
            (NameOwner::Resolved(name_owner), _) => name_owner,
        };
        if message.verb() != "request" {
            self.trace_message("<-", &mail.text);
        }
        self.repository.receive_message(&message, &Origin { agent: mail.from, owner, name_owner });
        None
    }

    /// Returns the message in `mail`. After the last part, `mail.text` is replaced by the
    /// reassembled text.
    fn reassemble_message(&mut self, mail: &mut Mail) -> Option<Message> {
        let message = self.parse_mail(mail)?;
        if message.verb() != "part" {
            return Some(message);
        }
        let security = &mail.security;
        let full_text =
            if security.owner_authenticated && self.repository.is_known_owner(&security.owner) {
                self.assembly.add_part(&message, &security.owner, &mail.from)
            } else {
                Err(RepositoryError::TooLong(MESSAGE_LIMITS.bytes >> 20))
            };
        let (requester, id) =
            (Recipient::Agent(mail.from.clone()), message.get_word("reply-with").ok());
        mail.text =
            full_text.map_err(|error| self.repository.send_error(requester, id, &error)).ok()??;
        self.parse_mail(mail)
    }

    fn parse_mail(&mut self, mail: &Mail) -> Option<Message> {
        meter::work(mail.text.len());
        let requester = Recipient::Agent(mail.from.clone());
        let message = Message::parse_with_limits(&mail.text, MESSAGE_LIMITS);
        self.syntax_error_count =
            if message.is_ok() { 0 } else { self.syntax_error_count.saturating_add(1) };
        if self.syntax_error_count > MAX_SYNTAX_ERRORS && self.repository.is_current() {
            return None;
        }
        message.map_err(|error| self.repository.send_error(requester, None, &error.into())).ok()
    }

    fn trace_message(&mut self, arrow: &str, text: &str) {
        if self.repository.is_traced() {
            self.unprinted.extend([arrow, " "]);
            for character in text.chars().take(MAX_TRACE_CHARS) {
                match character {
                    _ if character.is_control() => {
                        self.unprinted.extend(character.escape_default())
                    }
                    _ => self.unprinted.push(character),
                }
            }
            self.unprinted.push('\n');
        }
    }
}

fn read_lookup_result(answer: Answer) -> LookupResult {
    match answer {
        Ok(Reply::Agent(AgentReply::Holder { owner, active, agent_id, host })) => {
            LookupResult::Held(NameHolder { agent_id, owner, host, is_active: active })
        }
        Err(Fault::Agent { kind: AgentFault::Unreachable, message }) => LookupResult::Free(message),
        _ => LookupResult::Unavailable,
    }
}

/// The lookup state of the owner of a message's `:sender` name.
enum NameOwner {
    NotQueried,
    Resolved(Option<String>),
}
