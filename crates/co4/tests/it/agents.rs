//! Tests repositories through the `Engine` trait, on a minimal mock host.

use std::collections::VecDeque;

use wayfare_co4::{
    Co4, IfSuspended, Kind, MESSAGE_LIMITS, build_creation_program, build_request_program,
};
use wayfare_engine::agent::{
    Address, AgentReply, AgentRequest, Identity, Message as Mail, Security,
};
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{
    Agent, AgentFault, Engine, Fault, Fuel, LoadError, Program, Reply, Request, Step,
};
use wayfare_kqml::{Message, Value};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/group-1.bin");

struct LocalAgent {
    address: String,
    agent: Box<dyn Agent>,
    mailbox: VecDeque<Mail>,
    printed: Vec<u8>,
}

#[derive(Default)]
struct Host {
    agents: Vec<LocalAgent>,
    /// Whether each agent is captured and restored around every answer.
    restores_every_step: bool,
    /// The remaining capacity of the mailbox of `ann`, if it is limited.
    mailbox_capacity: Option<usize>,
    seconds: i64,
}

impl Host {
    fn add_agent(&mut self, address: &str, agent: Box<dyn Agent>) {
        let (address, mailbox, printed) = (address.to_owned(), VecDeque::new(), Vec::new());
        self.agents.push(LocalAgent { address, agent, mailbox, printed });
        while (0..self.agents.len()).filter(|&index| self.serve_request(index)).count() > 0 {}
    }

    fn launch_agent(&mut self, address: &str, program: &Program) {
        self.add_agent(address, Co4.launch(program).unwrap());
    }

    fn create_repository(&mut self, name: &str, kind: Kind, settings: &str) {
        self.launch_agent(
            name,
            &build_creation_program(&name.parse().unwrap(), kind, settings.parse().unwrap()),
        );
    }

    fn run_command(&mut self, name: &str, command: &str) -> String {
        let command = Message::parse_with_limits(command, MESSAGE_LIMITS).unwrap();
        self.launch_agent(
            "host/9",
            &build_request_program(&name.parse().unwrap(), command, IfSuspended::Fail),
        );
        String::from_utf8(self.agents.pop().unwrap().printed).unwrap()
    }

    /// Answers one request, unless the agent has ended or is waiting for mail.
    fn serve_request(&mut self, index: usize) -> bool {
        let mut fuel = Fuel::UNLIMITED;
        let Step::Request(request) = self.agents[index].agent.run(&mut fuel) else {
            return false;
        };
        let request = request.clone();
        let answer = if self.is_mailbox_full(&request) {
            Err(Fault::agent(AgentFault::Timeout, "no room"))
        } else {
            let Some(reply) = self.build_reply(index, request) else { return false };
            Ok(reply)
        };
        let agent = &mut self.agents[index].agent;
        if self.restores_every_step {
            *agent = Co4.restore(&agent.capture()).unwrap();
        }
        agent.reply(&answer);
        if self.restores_every_step {
            *agent = Co4.restore(&agent.capture()).unwrap();
        }
        true
    }

    fn is_mailbox_full(&mut self, request: &Request) -> bool {
        let Request::Agent(AgentRequest::SendWithin { to: Address::Word(to), .. }) = request else {
            return false;
        };
        let mailbox_capacity = self.mailbox_capacity.as_mut().filter(|_| to == "ann");
        mailbox_capacity.is_some_and(|mailbox_capacity| {
            std::mem::replace(mailbox_capacity, mailbox_capacity.saturating_sub(1)) == 0
        })
    }

    fn build_reply(&mut self, index: usize, request: Request) -> Option<Reply> {
        let (local_agent, owner) = (&mut self.agents[index], "olga".to_owned());
        Some(Reply::Agent(match request {
            Request::Os(OsRequest::Now) => {
                return Some(Reply::Os(OsReply::Time((1 << 50) + self.seconds * 1_000_000)));
            }
            Request::Os(OsRequest::Write { bytes, .. }) => {
                local_agent.printed.extend(bytes);
                return Some(Reply::Os(OsReply::Done));
            }
            Request::Agent(AgentRequest::Begin) => {
                AgentReply::Identity(Identity { owner, ..Identity::default() })
            }
            Request::Agent(AgentRequest::LookUp { name, .. }) => {
                AgentReply::Holder { owner, active: true, agent_id: name, host: "host".to_owned() }
            }
            Request::Agent(AgentRequest::Receive { .. }) => {
                AgentReply::Message(local_agent.mailbox.pop_front()?)
            }
            Request::Agent(
                AgentRequest::Send { to: Address::Word(to), text, .. }
                | AgentRequest::SendWithin { to: Address::Word(to), text, .. },
            ) => {
                assert!(text.len() < 2 << 20, "mail has a limit");
                let security = Security { owner, owner_authenticated: true, ..Security::default() };
                let mail = Mail { from: local_agent.address.clone(), code: 0, text, security };
                let recipient = self.agents.iter_mut().find(|it| it.address == to).unwrap();
                recipient.mailbox.push_back(mail);
                AgentReply::Done
            }
            _ => AgentReply::Done,
        }))
    }
}

/// A group with content, history, a member and an open call.
fn create_busy_lab(restores_every_step: bool) -> Host {
    let mut host = Host { restores_every_step, ..Host::default() };
    host.create_repository("lab", Kind::Group, "(set :trace true)");
    host.create_repository("ann", Kind::Person, "(set :takes-all true)");
    host.run_command("lab", "(add :content \"[] <x:p> 1.50 .\")");
    host.run_command("ann", "(register :content lab)");
    host.run_command("ann", "(achieve :content \"<x:a> <x:p> <x:b> .\")");
    host
}

#[test]
fn an_agent_is_the_same_wherever_it_is_captured() {
    let [uninterrupted, restored] = [false, true].map(|restores_every_step| {
        let mut host = create_busy_lab(restores_every_step);
        host.run_command("ann", "(accept :id n2)");
        (
            host.run_command("ann", "(history)"),
            String::from_utf8(host.agents.remove(0).printed).unwrap(),
        )
    });
    assert_eq!(uninterrupted, restored);
    assert!(uninterrupted.0.contains("<x:a> <x:p> <x:b> ."), "{}", uninterrupted.0);
    assert!(
        uninterrupted.1.contains("\n<- (reply :content accept :in-reply-to n2 :sender ann"),
        "{}",
        uninterrupted.1
    );
}

#[test]
fn a_long_change_is_sent_in_parts_and_a_full_mailbox_blocks_no_other_member() {
    let mut host = create_busy_lab(false);
    let long = format!("<x:a> <x:long> \"{}\" .\n", "é".repeat(1_100_000));
    host.run_command("ann", "(set :accepts-all true)");
    host.mailbox_capacity = Some(1);
    host.run_command("ann", &format!("(achieve :content {})", Value::text(&long)));
    host.run_command("ann", "(achieve :retract \"<x:a> <x:p> <x:b> .\")");
    assert_eq!(host.run_command("lab", "(tally)").matches(":awaited (ann)").count(), 2);

    (host.mailbox_capacity, host.seconds) = (None, 100);
    host.run_command("lab", "(status)");
    let content = host.run_command("ann", "(show)");
    assert!(content.contains(&"é".repeat(1_100_000)) && !content.contains("<x:b>"));
}

/// `WAYFARE_BLESS=1` writes the sample, which is only right for a new version of the format.
#[test]
fn a_stored_image_still_works() {
    let mut host = create_busy_lab(false);
    if std::env::var_os("WAYFARE_BLESS").is_some() {
        std::fs::write(SAMPLE, host.agents[0].agent.capture()).unwrap();
    }
    host.agents[0].agent = Co4.restore(&std::fs::read(SAMPLE).unwrap()).unwrap();
    host.run_command("ann", "(accept :id n2)");
    let content = host.run_command("lab", "(show)");
    assert!(content.contains("1.50") && content.contains("<x:b>"), "{content}");
}

#[test]
fn a_stored_image_is_upgraded_once_and_keeps_its_open_call() {
    let mut host = create_busy_lab(false);
    assert!(!host.agents[0].agent.upgrade());
    let mut stored = Co4.restore(&std::fs::read(SAMPLE).unwrap()).unwrap();
    assert!(stored.upgrade());
    host.agents[0].agent = Co4.restore(&stored.capture()).unwrap();
    assert!(!host.agents[0].agent.upgrade());
    host.run_command("ann", "(accept :id n2)");
    assert!(host.run_command("lab", "(show)").contains("<x:b>"));
}

#[test]
fn a_damaged_image_is_refused_or_harmless() {
    let image = create_busy_lab(false).agents[0].agent.capture();
    assert!((0..image.len()).all(|length| Co4.restore(&image[..length]).is_err()));
    let newer = [&image[..4], &[2], &image[5..]].concat();
    assert_eq!(Co4.restore(&newer).err(), Some(LoadError::Version { found: 2, supported: 1 }));
    for index in 12..image.len() {
        let mut changed = image.clone();
        changed[index] ^= 0x11;
        assert!(Co4.restore(&changed).is_err());
        let checksum = crc32fast::hash(&changed[12..]);
        changed[8..12].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(agent) = Co4.restore(&changed) {
            let mut host = Host::default();
            host.add_agent("lab", agent);
            assert!(host.run_command("lab", "(history)").starts_with('('));
        }
    }
}
