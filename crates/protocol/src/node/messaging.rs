//! The operations by which an agent sends and receives messages.
//!
//! They resolve addresses, which may need the name service, and then use `delivery`.

mod address;
#[cfg(test)]
mod tests;

use std::task::Poll;

use wayfare_engine::agent::{Address, Message};

use self::address::Recipient;
use crate::node::components::{Messaging, MessagingMut};
use crate::types::limits::{MAX_CONTACTS, MAX_TEXT};
use crate::{AgentId, Error, Name, State};

impl Messaging<'_> {
    fn find_unread_message(self, id: &AgentId, from: Option<&Recipient>) -> Option<u64> {
        let mut unread = self.router.tables.unread.iter_prefix(id);
        let found = match from {
            None => unread.next(),
            Some(Recipient::Id(sender)) => {
                return self.router.mailboxes.get(id)?.find_first_from(sender);
            }
            Some(Recipient::Global(name)) => {
                return self
                    .router
                    .mailboxes
                    .get(id)?
                    .find_first_from(self.name_service().get_cached_name_holder(name)?);
            }
            Some(Recipient::Alias(host, alias)) => unread.find(|(_, message)| {
                message.content.server == *host && message.content.aliases.contains(alias)
            }),
        };
        found.map(|(&position, _)| position)
    }

    /// See [`Node::get_agent_state`](crate::Node::get_agent_state).
    pub fn get_agent_state(self, id: &AgentId) -> Option<State> {
        self.agents().compute_agent_state(id, self.get_awaited_host(id))
    }
}

impl MessagingMut<'_> {
    /// See [`Node::send_message`](crate::Node::send_message).
    pub fn send_message(
        &mut self,
        from: &AgentId,
        to: &Address,
        code: i64,
        text: &str,
    ) -> Poll<Result<(), Error>> {
        self.send_message_with_mode(from, to, code, text, true)
    }

    /// See [`Node::try_send_message`](crate::Node::try_send_message).
    pub fn try_send_message(
        &mut self,
        from: &AgentId,
        to: &Address,
        code: i64,
        text: &str,
    ) -> Poll<Result<(), Error>> {
        self.send_message_with_mode(from, to, code, text, false)
    }

    fn send_message_with_mode(
        &mut self,
        from: &AgentId,
        to: &Address,
        code: i64,
        text: &str,
        may_wait: bool,
    ) -> Poll<Result<(), Error>> {
        let credentials = self.agents().get_active_agent(from)?.credentials.clone();
        if text.len() > MAX_TEXT {
            return Poll::Ready(Err(Error::from_exceeded_limit(
                "the bytes of the message",
                MAX_TEXT,
            )));
        }
        let (to, location) = std::task::ready!(self.resolve_address(from, to))?;
        if !self.delivery().has_outbound_capacity(&to, from) {
            return if to == *from {
                Poll::Ready(Err(Error::OwnMailboxFull))
            } else if may_wait {
                self.context.block_agent(from)
            } else {
                Poll::Ready(Err(Error::QueueFull))
            };
        }
        match self.context.check_space(text.len()) {
            Err(error) if text.len() <= crate::MAX_SMALL_WRITE && may_wait => {
                return self.context.wait_for_space(from, &error);
            }
            result => result?,
        }
        if !self.delivery_mut().record_peer_location(from, &to, &location) {
            let error =
                Error::from_exceeded_limit("the agents that it exchanges mail with", MAX_CONTACTS);
            return Poll::Ready(Err(error));
        }
        self.delivery_mut().submit_envelope(credentials, to, code, text);
        self.context.charge_space(text.len());
        Poll::Ready(Ok(()))
    }

    /// See [`Node::receive_message`](crate::Node::receive_message).
    pub fn receive_message(
        &mut self,
        id: &AgentId,
        from: Option<&Address>,
        trust: impl Fn(&Name) -> u8,
    ) -> Poll<Result<Message, Error>> {
        self.agents().get_active_agent(id)?;
        let from = from.map(|address| self.view().parse_recipient(address)).transpose()?;
        if let Some(Recipient::Global(name)) = &from
            && self.view().find_unread_message(id, from.as_ref()).is_none()
        {
            std::task::ready!(self.name_service_mut().watch_name_holder(id, name))?;
        }
        let position = self.view().find_unread_message(id, from.as_ref());
        // The host writes the message again, into the agent's journal.
        let unread = position.and_then(|at| self.router.tables.unread.get(&(id.clone(), at)));
        if let Some(Err(error)) =
            unread.map(|message| self.context.check_move_space(message.size_in_bytes()))
        {
            return self.context.wait_for_space(id, &error);
        }
        let message = position
            .and_then(|at| Some((at, self.router.tables.unread.remove(&(id.clone(), at))?)));
        let (half_count, half_bytes) =
            (self.context.limits.unread.div_ceil(2), self.delivery().get_mailbox_capacity(id) / 2);
        let mut delivery = self.delivery_mut();
        let mailbox = delivery.get_mailbox_mut(id);
        if let Some((position, message)) = &message {
            mailbox.unread.remove(message.size_in_bytes());
            mailbox.by_sender.remove(&(message.from.clone(), *position));
        }
        if message.is_none() || mailbox.unread.is_below(half_count, half_bytes) {
            self.delivery_mut().notify_mailbox_available(id);
        }
        match message {
            Some((_, message)) => {
                Poll::Ready(Ok(self.delivery().decode_stored_message(id, message, trust)))
            }
            None => self.context.block_agent(id),
        }
    }
}
