//! The agent that sends a command to a repository and prints the reply verbatim.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{Address, AgentReply, AgentRequest, Message as Mail};
use wayfare_engine::{Answer, Ending, Reply};
use wayfare_kqml::Message;

use super::parts::{self, Reassembler};
use super::{IfSuspended, MESSAGE_LIMITS, NextStep, Role};
use crate::{Name, RepositoryError};

#[derive(Serialize, Deserialize)]
pub(super) struct RequestAgent {
    name: Name,
    if_asleep: IfSuspended,
    unsent: VecDeque<String>,
    /// The owner whose answer is awaited, if any is.
    awaited: Option<String>,
    assembly: Reassembler,
    unprinted: VecDeque<String>,
}

impl RequestAgent {
    pub fn launch(name: Name, command: Message, if_suspended: IfSuspended) -> (Role, NextStep) {
        let request = Message::new("request").with("receiver", &name).with("content", command);
        let first = AgentRequest::LookUp { name: name.to_string(), timeout: None }.into();
        let request_agent = Self {
            name,
            if_asleep: if_suspended,
            unsent: parts::split_message(&request.to_string(), &Message::new("part")),
            awaited: None,
            assembly: Reassembler::default(),
            unprinted: VecDeque::new(),
        };
        (Role::Client(request_agent), first)
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn handle_answer(&mut self, answer: Answer) -> NextStep {
        let name = &self.name;
        match answer {
            Err(fault) => return NextStep::fail(fault),
            Ok(Reply::Agent(AgentReply::Holder { owner, active, .. })) => {
                if !active && self.if_asleep == IfSuspended::Fail {
                    return NextStep::fail(format!(
                        "{name} is shut down: `wayfare repo wakeup {name}` wakes it"
                    ));
                }
                self.awaited = active.then_some(owner);
            }
            Ok(Reply::Agent(AgentReply::Message(mail))) => {
                if let Err(error) = self.handle_mail(mail) {
                    return NextStep::fail(format!("{} is not a repository: {error}", self.name));
                }
            }
            Ok(_) => {}
        }
        if let Some(text) = self.unsent.pop_front() {
            AgentRequest::Send { to: Address::Word(self.name.to_string()), code: 0, text }.into()
        } else if self.awaited.is_some() {
            AgentRequest::Receive { from: None, timeout: None }.into()
        } else {
            self.unprinted.pop_front().map_or(NextStep::End(Ending::Exited(0)), NextStep::print)
        }
    }

    fn handle_mail(
        &mut self,
        Mail { from, text, security, .. }: Mail,
    ) -> Result<(), RepositoryError> {
        if !security.owner_authenticated || self.awaited.as_ref() != Some(&security.owner) {
            return Ok(());
        }
        let message = Message::parse_with_limits(&text, MESSAGE_LIMITS)?;
        let full_text = match message.verb() {
            "part" => self.assembly.add_part(&message, &security.owner, &from)?,
            _ => Some(text),
        };
        if let Some(full_text) = full_text {
            (self.unprinted, self.awaited) = (parts::split_into_chunks(&full_text), None);
        }
        Ok(())
    }
}
