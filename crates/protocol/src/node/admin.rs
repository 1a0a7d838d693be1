//! Admin commands from an owner to other hosts, queued for those that are offline.
//!
//! A sender always sends *all* unanswered commands for a host as one signed batch. A relay
//! therefore stores only the latest batch, and no batch has a gap. The receiver stores each command
//! newer than the last and passes them to its host one at a time. The host authorizes the sender's
//! owner.

pub(super) mod inspect;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::tables::AdminTables;
use crate::crypto::keys::{Signed, Statement};
use crate::node::action::Action;
use crate::node::components::{Admin, AdminMut};
use crate::node::network::path::Origin;
use crate::node::network::peer_status::QueuedCounts;
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::types::limits::{
    MAX_ADMIN_COMMAND_BYTES, MAX_ADMIN_COMMANDS, MAX_ADMIN_RESPONSE_BYTES, RETENTION,
};
use crate::wire::Packet;
use crate::wire::admin_command::{AdminCommandBatch, AdminPacket};
use crate::{AdminOrder, AgentId, Answer, Error, Name};

/// An admin command that this host has received.
#[derive(Serialize, Deserialize)]
pub(super) enum ReceivedCommand {
    Pending(AdminOrder),
    /// Kept until a batch shows that the sender has the response. The last one is kept to detect
    /// duplicates.
    Done(Answer),
}

/// The state of admin commands.
#[derive(Default)]
pub(super) struct AdminCommandState {
    /// The command that the host is executing.
    current: Option<(Name, u64)>,
    /// The origin of each sender's latest batch.
    origins: BTreeMap<Name, Origin>,
    pub tables: AdminTables,
}

fn truncate_response(mut answer: Answer) -> Answer {
    let (Ok(text) | Err(text)) = &mut answer;
    text.truncate(text.floor_char_boundary(MAX_ADMIN_RESPONSE_BYTES));
    answer
}

impl<'a> Admin<'a> {
    /// See [`Node::iter_admin_commands`](crate::Node::iter_admin_commands).
    pub fn iter_admin_commands(self) -> impl Iterator<Item = &'a AdminOrder> {
        self.context.records.admin_commands.values()
    }

    /// See [`Node::iter_admin_responses`](crate::Node::iter_admin_responses).
    pub fn iter_admin_responses(
        self,
        number: u64,
    ) -> impl Iterator<Item = (&'a Name, Option<&'a Answer>)> {
        self.context.iter_members().filter_map(move |member| {
            let answer =
                self.admin_commands.tables.admin_responses.get(&(member.name().clone(), number))?;
            Some((member.name(), answer.as_ref()))
        })
    }

    fn iter_unanswered_admin_commands(
        self,
        host: &'a Name,
    ) -> impl Iterator<Item = &'a AdminOrder> {
        let unanswered = self
            .admin_commands
            .tables
            .admin_responses
            .iter_prefix(host)
            .filter(|(_, answer)| answer.is_none());
        unanswered.filter_map(move |(number, _)| self.context.records.admin_commands.get(number))
    }

    /// Returns the oldest pending command that is first in its sender's sequence.
    fn find_next_admin_command(self) -> Option<(&'a Name, &'a AdminOrder)> {
        let mut firsts = BTreeMap::new();
        for ((from, _), received) in self.context.records.received_commands.iter() {
            if let ReceivedCommand::Pending(command) = received {
                firsts.entry(from).or_insert(command);
            }
        }
        firsts.into_iter().min_by_key(|(_, command)| command.at)
    }

    pub fn is_executing_admin_command(self) -> bool {
        self.admin_commands.current.is_some()
    }

    /// See [`Node::count_queued_by_host`](crate::Node::count_queued_by_host).
    pub fn count_queued_by_host(self) -> BTreeMap<Name, QueuedCounts> {
        let mut remote_agents: BTreeMap<&Name, BTreeSet<&AgentId>> = BTreeMap::new();
        for status in self.agents().iter_statuses().filter(|status| !status.state.is_final()) {
            if let Some(host) = &status.destination {
                remote_agents.entry(host).or_default().insert(&status.id);
            }
        }
        let queued = |host: &Name| {
            let (mut agents, mut messages) = (remote_agents.remove(host).unwrap_or_default(), 0);
            for task in self.context.scheduler.iter_tasks_for(host) {
                match task {
                    TaskKey::Migration(id) => _ = agents.insert(id),
                    TaskKey::Envelope(_) => messages += 1,
                    _ => {}
                }
            }
            let orders = self.iter_unanswered_admin_commands(host).count();
            let relayed_packets = self.network.tables.relayed_packets.iter_prefix(host).count();
            (host.clone(), QueuedCounts { agents: agents.len(), messages, orders, relayed_packets })
        };
        self.context.iter_members().map(|member| member.name()).map(queued).collect()
    }
}

impl AdminMut<'_> {
    /// See [`Node::submit_admin_command`](crate::Node::submit_admin_command).
    pub fn submit_admin_command(&mut self, hosts: &[Name], body: Vec<u8>) -> Result<u64, Error> {
        for host in hosts {
            let queued = || self.view().iter_unanswered_admin_commands(host);
            if queued().count() >= MAX_ADMIN_COMMANDS {
                return Err(Error::from_exceeded_limit(
                    &format!("the orders for {host}"),
                    MAX_ADMIN_COMMANDS,
                ));
            }
            if queued().map(|it| it.body.len()).sum::<usize>() + body.len()
                > MAX_ADMIN_COMMAND_BYTES
            {
                let what = format!("the bytes of the orders for {host}");
                return Err(Error::from_exceeded_limit(&what, MAX_ADMIN_COMMAND_BYTES));
            }
        }
        let number = self.context.records.allocate_number(Counter::AdminCommand);
        self.context
            .records
            .admin_commands
            .insert(number, AdminOrder { number, at: self.context.now, body });
        for host in hosts {
            self.admin_commands.tables.admin_responses.insert((host.clone(), number), None);
            self.context.scheduler.schedule_now(TaskKey::AdminCommands(host.clone()));
        }
        Ok(number)
    }

    pub fn resume_admin_commands(&mut self) {
        for ((host, _), _) in
            self.admin_commands.tables.admin_responses.iter().filter(|(_, answer)| answer.is_none())
        {
            self.context.scheduler.schedule_now(TaskKey::AdminCommands(host.clone()));
        }
        self.start_next_admin_command();
    }

    pub fn poll_admin_commands(&mut self, host: &Name) {
        let task = TaskKey::AdminCommands(host.clone());
        let commands: Vec<_> = self.view().iter_unanswered_admin_commands(host).cloned().collect();
        let Some(last) = commands.last().map(|command| command.number) else {
            return self.context.scheduler.remove_task(&task);
        };
        if *host == self.context.name {
            return self.enqueue_admin_commands(host, commands);
        }
        if self.context.get_member(host).is_none_or(|member| member.is_revoked()) {
            let error = Err(Error::Revoked(host.clone()).to_string());
            let answers = commands.iter().map(|command| (command.number, error.clone())).collect();
            return self.handle_admin_responses(host, answers);
        }
        let size = commands.iter().map(|command| command.body.len()).sum();
        if let Some(path) = self.network_mut().resolve_path(&task, host).into_any_path()
            && self.context.scheduler.try_start_transmission(&task, &path, last, size)
        {
            let batch = AdminCommandBatch {
                sender: self.context.name.clone(),
                recipient: host.clone(),
                orders: commands,
            }
            .sign(&self.context.key);
            self.network_mut().send_packet(
                host,
                &path,
                Packet::Admin(Box::new(AdminPacket::Commands(batch))),
            );
        }
    }

    pub fn handle_admin_packet(&mut self, origin: &Origin, packet: AdminPacket) {
        match packet {
            AdminPacket::Commands(batch) => self.handle_admin_command_batch(origin, batch),
            AdminPacket::Results(answers) => self.handle_admin_responses(&origin.host, answers),
        }
    }

    fn handle_admin_command_batch(&mut self, origin: &Origin, batch: Signed<AdminCommandBatch>) {
        let AdminCommandBatch { sender, recipient, orders: commands } = &batch.body;
        if (sender, recipient) == (&origin.host, &self.context.name)
            && commands.iter().map(|command| command.body.len()).sum::<usize>()
                <= MAX_ADMIN_COMMAND_BYTES
            && self.context.records.directory.is_signed_by(sender, &batch)
        {
            // The sender retransmits an unanswered batch.
            let size = commands.iter().map(|command| command.body.len()).sum();
            if let Err(error) = self.context.check_space(size) {
                return self.context.log_notice(format!("orders stay on {sender}: {error}"));
            }
            self.admin_commands.origins.insert(sender.clone(), origin.clone());
            self.enqueue_admin_commands(&origin.host, batch.body.orders);
        }
    }

    fn enqueue_admin_commands(&mut self, from: &Name, commands: Vec<AdminOrder>) {
        let Some(low_watermark) = commands.first().map(|command| command.number) else { return };
        let received_commands = &mut self.context.records.received_commands;
        let mut last = received_commands.last_with_prefix(from).map(|(number, _)| number);
        let is_known = |number, received: &ReceivedCommand| {
            number < low_watermark && matches!(received, ReceivedCommand::Done(_))
        };
        received_commands.remove_where(|(sender, number), received| {
            sender == from && is_known(*number, received)
        });
        let remaining_capacity =
            MAX_ADMIN_COMMANDS.saturating_sub(received_commands.iter_prefix(from).count());
        let newer = commands.into_iter().filter(|command| {
            let is_new = Some(command.number) > last;
            last = last.max(Some(command.number));
            is_new
        });
        for command in newer.take(remaining_capacity) {
            received_commands
                .insert((from.clone(), command.number), ReceivedCommand::Pending(command));
        }
        self.start_next_admin_command();
        self.send_admin_responses(from);
    }

    fn start_next_admin_command(&mut self) {
        if self.admin_commands.current.is_none()
            && let Some((from, command)) = self.view().find_next_admin_command()
        {
            let (from, command) = (from.clone(), command.clone());
            self.admin_commands.current = Some((from.clone(), command.number));
            self.context
                .action_queue
                .push_after_commit(Action::ExecuteAdminCommand { from, command });
        }
    }

    /// See [`Node::complete_admin_command`](crate::Node::complete_admin_command).
    pub fn complete_admin_command(&mut self, answer: Answer) {
        let Some((from, number)) = self.admin_commands.current.take() else { return };
        self.context
            .records
            .received_commands
            .insert((from.clone(), number), ReceivedCommand::Done(truncate_response(answer)));
        self.send_admin_responses(&from);
        self.start_next_admin_command();
        self.context.scheduler.schedule_now(TaskKey::InitialSync);
    }

    /// Sends the responses to `to` once none of its commands is pending.
    fn send_admin_responses(&mut self, to: &Name) {
        let answer = |(&number, received): (&u64, &ReceivedCommand)| match received {
            ReceivedCommand::Done(answer) => Some((number, answer.clone())),
            ReceivedCommand::Pending(_) => None,
        };
        let Some(answers) =
            self.context.records.received_commands.iter_prefix(to).map(answer).collect()
        else {
            return;
        };
        if *to == self.context.name {
            return self.handle_admin_responses(to, answers);
        }
        let packet = Packet::Admin(Box::new(AdminPacket::Results(answers)));
        match self.admin_commands.origins.remove(to) {
            Some(origin) => self.network_mut().send_reply(&origin, packet),
            None => self.network_mut().send_best_effort(to, packet),
        }
    }

    fn handle_admin_responses(&mut self, host: &Name, answers: Vec<(u64, Answer)>) {
        for (number, answer) in answers {
            let key = (host.clone(), number);
            if self.admin_commands.tables.admin_responses.get(&key).is_some_and(Option::is_none) {
                self.admin_commands
                    .tables
                    .admin_responses
                    .insert(key, Some(truncate_response(answer)));
                self.context.scheduler.schedule_now(TaskKey::AdminCommands(host.clone()));
            }
        }
    }

    pub fn drop_expired_admin_commands(&mut self) {
        let is_expired = |command: &&AdminOrder| {
            command.at + RETENTION <= self.context.now
                && self
                    .view()
                    .iter_admin_responses(command.number)
                    .all(|(_, answer)| answer.is_some())
        };
        let expired: Vec<_> = self
            .view()
            .iter_admin_commands()
            .filter(is_expired)
            .map(|command| command.number)
            .collect();
        self.context
            .records
            .admin_commands
            .remove_where(|number, _| expired.binary_search(number).is_ok());
        self.admin_commands
            .tables
            .admin_responses
            .remove_where(|(_, number), _| expired.binary_search(number).is_ok());
    }
}
