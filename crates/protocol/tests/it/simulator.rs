//! A deterministic simulator for nodes.
//!
//! Every occurrence is an event in one queue, and every random choice derives from one seed, so a
//! history can be reproduced exactly. The [`InvariantChecker`] runs after each step.

mod agent;
mod invariant_checker;
mod network;
mod simulated_host;

use std::collections::{BTreeMap, BTreeSet};

pub use agent::{Agent, Op, Recipient, jump_op, queued_jump_op, send_op, with_deadline};
use chacha20::ChaCha8Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use invariant_checker::InvariantChecker;
use network::{Endpoint, Network};
pub use simulated_host::{InjectedBug, SimulatedHost};
use wayfare_protocol::{
    AgentExit, AgentId, Error, InboundMigration, InviteOptions, Launch, LinkId, MigrationRejection,
    Name, Node, Status,
};

pub const SECOND: u64 = 1000;
pub const HOUR: u64 = 3600 * SECOND;
pub const DAY: u64 = 24 * HOUR;

/// An index into [`Simulator::hosts`].
pub type Host = usize;

enum Event {
    /// A task for one run of one host, which a crash cancels.
    Local {
        host: Host,
        run: u64,
        task: Task,
    },
    Frame {
        to: Endpoint,
        frame: Vec<u8>,
    },
    Disconnect {
        to: Endpoint,
    },
}

enum Task {
    Timer,
    Commit,
    Connect(LinkId, String),
    DialFailed(LinkId),
    Load(Vec<u8>),
    Admit(Box<InboundMigration>),
    Run(AgentId),
}

pub struct TestRng(ChaCha8Rng);

impl TestRng {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn next_below(&mut self, bound: u64) -> u64 {
        self.0.next_u64() % bound
    }

    pub fn next_index(&mut self, length: usize) -> usize {
        self.next_below(length as u64) as usize
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.next_below(odds) == 0
    }

    pub fn next_bytes(&mut self) -> [u8; 32] {
        let mut bytes = [0; 32];
        self.0.fill_bytes(&mut bytes);
        bytes
    }
}

pub struct Simulator {
    /// True time, in milliseconds.
    pub now: u64,
    pub steps: u64,
    pub rng: TestRng,
    pub hosts: Vec<SimulatedHost>,
    pub network: Network,
    pub checker: InvariantChecker,
    pub injected_bug: Option<InjectedBug>,
    /// Whether disks, links and agents are sometimes very slow.
    pub has_random_delays: bool,
    /// The hosts whose policy rejects agents that jump there.
    pub rejecting_hosts: BTreeSet<Host>,
    events: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
}

pub fn parse_name(text: &str) -> Name {
    text.parse().unwrap()
}

impl Simulator {
    /// Creates a simulator of stopped `hosts`, at the time of their latest disk write.
    pub fn from_hosts(hosts: Vec<SimulatedHost>, seed: u64) -> Self {
        Self {
            now: hosts.iter().map(|simulated_host| simulated_host.disk.written).max().unwrap_or(0),
            steps: 0,
            rng: TestRng::new(seed),
            hosts,
            network: Network::default(),
            checker: InvariantChecker::default(),
            injected_bug: None,
            has_random_delays: false,
            rejecting_hosts: BTreeSet::new(),
            events: BTreeMap::new(),
            scheduled: 0,
        }
    }

    /// Creates a running network that the first host founded. A name in parentheses has outbound
    /// connections only.
    pub fn new(names: &[&str]) -> Self {
        let mut simulator = Self::from_hosts(Vec::new(), 0);
        for name in names {
            let host = simulator.add_host(name);
            if host > 0 {
                simulator.enrol_host(0, host, InviteOptions::default()).unwrap();
            }
        }
        simulator.run_for(SECOND);
        simulator
    }

    /// Starts a host that belongs to no network yet.
    pub fn add_host(&mut self, text: &str) -> Host {
        let address = (!text.starts_with('(')).then(|| format!("10.0.0.{}:1", self.hosts.len()));
        let key = self.rng.next_bytes();
        self.hosts.push(SimulatedHost::new(
            parse_name(text.trim_matches(['(', ')'])),
            address,
            key,
        ));
        self.start_host(self.hosts.len() - 1);
        self.hosts.len() - 1
    }

    pub fn enrol_host(
        &mut self,
        inviter: Host,
        host: Host,
        invite: InviteOptions,
    ) -> Result<(), Error> {
        let (_, token) = self.with_node(inviter, |node| node.create_invitation(invite))?;
        self.join_network(host, &token)
    }

    pub fn join_network(&mut self, host: Host, token: &str) -> Result<(), Error> {
        self.with_node(host, |node| node.join_network(token, None))?;
        self.wait_until(|simulator| simulator.hosts[host].joined.is_some());
        self.hosts[host].joined.take().unwrap()
    }

    pub fn get_node(&self, host: Host) -> &Node {
        &self.hosts[host].process.as_ref().expect("the host is running").node
    }

    pub fn launch_agent(&mut self, host: Host, script: Vec<Op>) -> AgentId {
        self.launch_agent_with(host, Launch::new(b"script"), script)
    }

    pub fn launch_agent_with(&mut self, host: Host, launch: Launch, script: Vec<Op>) -> AgentId {
        let id = self.with_node(host, |node| node.launch_agent(launch));
        self.install_agent(host, &id, Agent::new(script));
        self.start_agent(host, &id);
        id
    }

    pub fn find_home(&self, id: &AgentId) -> Host {
        let knows = |simulated_host: &SimulatedHost| {
            simulated_host
                .process
                .as_ref()
                .is_some_and(|process| process.node.get_status(id).is_some())
        };
        self.hosts.iter().position(knows).expect("the agent's home is running")
    }

    pub fn get_status(&self, id: &AgentId) -> &Status {
        self.get_node(self.find_home(id)).get_status(id).unwrap()
    }

    pub fn has_ended(&self, id: &AgentId) -> bool {
        self.hosts.iter().filter_map(|simulated_host| simulated_host.process.as_ref()).any(
            |process| process.node.get_status(id).is_some_and(|status| status.state.is_final()),
        )
    }

    /// Waits for an agent's home to have its ending.
    pub fn wait_for_exit(&mut self, id: &AgentId) -> AgentExit {
        self.wait_until(|simulator| simulator.read_ending(id).is_some());
        self.read_ending(id).unwrap()
    }

    /// Returns the complete ending of an agent, from its home's disk if it is large.
    pub fn read_ending(&self, id: &AgentId) -> Option<AgentExit> {
        self.hosts.iter().find_map(|simulated_host| {
            let node = &simulated_host.process.as_ref()?.node;
            let ending = node.get_status(id)?.ending()?;
            match node.get_stored_result(id) {
                Some(stored) => {
                    stored.decode_ending(simulated_host.disk.blobs.get(&stored.build_blob_key())?)
                }
                None => Some(ending.clone()),
            }
        })
    }

    /// Waits for agent `id` to finish its script, and returns its final state.
    pub fn wait_for_agent(&mut self, id: &AgentId) -> Agent {
        let ending = self.wait_for_exit(id);
        postcard::from_bytes(&ending.detail).unwrap_or_else(|_| panic!("it ended with {ending:?}"))
    }

    /// Launches a script and waits for its end.
    pub fn run_script(&mut self, host: Host, script: Vec<Op>) -> Agent {
        let id = self.launch_agent(host, script);
        self.wait_for_agent(&id)
    }

    pub fn run_for(&mut self, duration: u64) {
        let end = self.now + duration;
        self.run_until(end, |_| false).unwrap();
    }

    pub fn wait_until(&mut self, done: impl Fn(&Self) -> bool) {
        assert!(self.run_until(self.now + HOUR, done).unwrap(), "it did not happen in an hour");
    }

    /// Runs until `done` holds or the time reaches `end`. Returns whether `done` held.
    pub fn run_until(&mut self, end: u64, done: impl Fn(&Self) -> bool) -> Result<bool, String> {
        while !done(self) {
            if self.events.first_key_value().is_none_or(|(&(time, _), _)| time > end) {
                self.now = end;
                return Ok(false);
            }
            self.run_step()?;
        }
        Ok(true)
    }

    /// Processes the next event, and then checks the invariants.
    pub fn run_step(&mut self) -> Result<(), String> {
        if let Some(((time, _), event)) = self.events.pop_first() {
            self.now = time;
            self.steps += 1;
            match event {
                Event::Local { host, run, task } if self.is_current_run(host, run) => {
                    self.run_task(host, task);
                }
                Event::Local { .. } => {}
                Event::Frame { to, frame } => self.deliver_frame(to, frame),
                Event::Disconnect { to } => self.deliver_disconnect(to),
            }
        }
        self.checker.check_invariants(&self.hosts)
    }

    fn schedule_event(&mut self, time: u64, event: Event) {
        self.scheduled += 1;
        self.events.insert((time, self.scheduled), event);
    }

    fn schedule_task(&mut self, delay: u64, host: Host, task: Task) {
        let run = self.hosts[host].runs;
        self.schedule_event(self.now + delay, Event::Local { host, run, task });
    }

    /// Returns the duration of an operation that typically takes `typical_millis`.
    fn sample_delay(&mut self, typical_millis: u64) -> u64 {
        match self.has_random_delays {
            true if self.rng.one_in(30) => self.rng.next_below(3 * SECOND),
            true => self.rng.next_below(4 * typical_millis),
            false => typical_millis,
        }
    }

    fn decide_admission(
        &self,
        host: Host,
        migration: &InboundMigration,
    ) -> Result<Agent, MigrationRejection> {
        if self.rejecting_hosts.contains(&host) && !migration.is_new_child {
            return Err(MigrationRejection::Policy("no visitors today".into()));
        }
        postcard::from_bytes(&migration.image.bytes)
            .map_err(|error| MigrationRejection::Image(error.to_string()))
    }
}
