//! Simulated agents. A script is a list of operations, and an image is the serialized agent.

use std::task::Poll;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{Address, DeliveryOptions, Message};
use wayfare_protocol::{AgentExit, AgentId, Error, ExitKind, Image, Node, State, Stream};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    Jump(String, DeliveryOptions),
    Submit(String, DeliveryOptions, Vec<Op>),
    /// Submits repeatedly, with a longer timeout each time, until the child is spawned.
    SubmitUntilAccepted(String, DeliveryOptions, Vec<Op>),
    /// The message's code counts the sender's messages to that address, from 100.
    Send(Recipient, String),
    Receive(Option<Recipient>),
    Print(String),
    Name(String),
    Seal(String),
    Sleep(u64),
    /// Does nothing but make the image larger.
    Padding(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Op {
    /// Returns an operation with about `size` incompressible bytes.
    pub fn random_padding(rng: &mut super::TestRng, size: usize) -> Self {
        Self::Padding((0..size / 32).map(|_| rng.next_bytes()).collect::<Vec<_>>().concat())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Recipient {
    Id(String),
    At(String, String),
    Root,
    LastChild,
    LastSender,
}

const FIRST_CODE: i64 = 100;

pub fn jump_op(host: &str) -> Op {
    Op::Jump(host.into(), DeliveryOptions::default())
}

pub fn queued_jump_op(host: &str) -> Op {
    Op::Jump(host.into(), DeliveryOptions { wait: true, timeout: None })
}

pub fn with_deadline(millis: u64) -> DeliveryOptions {
    DeliveryOptions { wait: true, timeout: Some(Duration::from_millis(millis)) }
}

pub fn send_op(to: &AgentId, text: &str) -> Op {
    Op::Send(Recipient::Id(to.to_string()), text.into())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Agent {
    script: Vec<Op>,
    pub next: usize,
    /// The hosts that it has arrived at.
    pub ran_on: Vec<String>,
    pub received: Vec<Message>,
    pub errors: Vec<Error>,
    pub children: Vec<AgentId>,
    sent: Vec<(Address, i64)>,
    #[serde(skip)]
    asleep_until: Option<u64>,
}

pub enum Progress {
    Advanced,
    Waiting,
    Sleeping(u64),
    Ended,
}

impl Agent {
    pub fn new(script: Vec<Op>) -> Self {
        Self { script, ..Self::default() }
    }

    pub fn list_message_texts(&self) -> Vec<&str> {
        self.received.iter().map(|message| message.text.as_str()).collect()
    }

    pub fn is_at_jump(&self) -> bool {
        matches!(self.script.get(self.next), Some(Op::Jump(..)))
    }

    /// Returns the text that the whole script prints.
    pub fn get_expected_output(&self) -> String {
        let texts =
            self.script.iter().map(|op| if let Op::Print(text) = op { &**text } else { "" });
        texts.collect()
    }

    /// Checks that the latest message is the next from its sender, and does not follow its result.
    pub fn check_last_message(&self) -> Result<(), String> {
        let Some((last, earlier)) = self.received.split_last() else { return Ok(()) };
        let previous = earlier.iter().rfind(|message| message.from == last.from);
        let expected = previous.map_or(FIRST_CODE, |message| message.code + 1);
        if expected >= FIRST_CODE && (last.code == expected || last.code < FIRST_CODE) {
            return Ok(());
        }
        Err(format!("got message {} from {} in place of {expected}", last.code, last.from))
    }

    pub fn to_image(&self) -> Image {
        Image { language: "script".into(), bytes: postcard::to_stdvec(self).unwrap() }
    }

    pub fn run_step(&mut self, id: &AgentId, node: &mut Node, now: u64) -> Progress {
        let Some(op) = self.script.get(self.next).cloned() else {
            let ending = AgentExit::new(ExitKind::Returned, "finished");
            node.end_agent(id, AgentExit { detail: self.to_image().bytes, ..ending });
            return Progress::Ended;
        };
        if let Op::Sleep(duration) = op {
            node.set_activity(id, State::Sleeping);
            let remaining = self.asleep_until.get_or_insert(now + duration).saturating_sub(now);
            if remaining > 0 {
                return Progress::Sleeping(remaining);
            }
            self.asleep_until = None;
        }
        let Poll::Ready(result) = self.try_execute_op(&op, id, node) else {
            return Progress::Waiting;
        };
        node.set_activity(id, State::Running);
        self.next += usize::from(result.is_ok() || !matches!(op, Op::SubmitUntilAccepted(..)));
        self.errors.extend(result.err());
        Progress::Advanced
    }

    fn try_execute_op(
        &mut self,
        op: &Op,
        id: &AgentId,
        node: &mut Node,
    ) -> Poll<Result<(), Error>> {
        match op {
            Op::Jump(host, options) => poll_migration(id, node, |node| {
                node.start_jump(id, host, *options, self.to_image())
            })
            .map_ok(drop),
            Op::Submit(host, options, script) | Op::SubmitUntilAccepted(host, options, script) => {
                let child = Self::new(script.clone());
                let extra = Duration::from_millis(20 * self.errors.len() as u64);
                let options =
                    DeliveryOptions { timeout: options.timeout.map(|it| it + extra), ..*options };
                poll_migration(id, node, |node| {
                    node.submit_agent(id, host, options, None, child.to_image())
                })
                .map_ok(|child| self.children.push(child))
            }
            Op::Send(to, text) => {
                let address = self.resolve_address(to, id, node);
                let last = self.sent.iter().position(|(other, _)| *other == address);
                let code = last.map_or(FIRST_CODE, |index| self.sent[index].1 + 1);
                node.send_message(id, &address, code, text).map_ok(|()| {
                    self.sent.retain(|(other, _)| *other != address);
                    self.sent.push((address, code));
                })
            }
            Op::Receive(from) => {
                node.set_activity(id, State::Receiving);
                let from = from.as_ref().map(|from| self.resolve_address(from, id, node));
                let trust = |host: &_| if *host == super::parse_name("alpha") { 90 } else { 50 };
                node.receive_message(id, from.as_ref(), trust)
                    .map_ok(|message| self.received.push(message))
            }
            Op::Print(text) => node.write_output(id, Stream::Out, text.as_bytes()).map(Ok),
            Op::Name(name) => Poll::Ready(node.claim_alias(id, name)),
            Op::Seal(text) => Poll::Ready(node.append_seal(id, text)),
            Op::Sleep(_) | Op::Padding(_) => Poll::Ready(Ok(())),
        }
    }

    fn resolve_address(&self, to: &Recipient, id: &AgentId, node: &Node) -> Address {
        Address::Word(match to {
            Recipient::At(host, name) => {
                return Address::At { host: host.clone(), name: name.clone() };
            }
            Recipient::Id(id) => id.clone(),
            Recipient::Root => node.get_identity(id).unwrap().root,
            Recipient::LastChild => self.children.last().unwrap().to_string(),
            Recipient::LastSender => self.received.last().unwrap().from.clone(),
        })
    }
}

fn poll_migration(
    id: &AgentId,
    node: &mut Node,
    begin: impl FnOnce(&mut Node) -> Result<(), Error>,
) -> Poll<Result<AgentId, Error>> {
    if let Some(outcome) = node.poll_migration_outcome(id) {
        return outcome;
    }
    begin(node)?;
    node.poll_migration_outcome(id).unwrap()
}
