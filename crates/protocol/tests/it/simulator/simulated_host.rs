//! A simulated host: a disk that survives a crash, and a process that does not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;

use wayfare_protocol::{
    Action, AgentId, Batch, Config, Error, Limits, Name, Node, OpenError, RecordKind, SecretKey,
    Time, Write,
};

use super::agent::Progress;
use super::{Agent, Host, Simulator, Task};

/// The simulated clock starts in 2026.
const EPOCH: u64 = 1_767_225_600_000;

/// Deliberate host bugs that the simulator must detect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedBug {
    /// The disk does not keep the records of hops.
    NoHopRecord,
    /// Writes are reported as durable before they are.
    NoSync,
}

#[derive(Clone, Default)]
pub struct Disk {
    pub records: BTreeMap<Vec<u8>, Vec<u8>>,
    pub blobs: BTreeMap<Vec<u8>, Vec<u8>>,
    pub agents: BTreeMap<AgentId, Agent>,
    /// What this home has shown, in order.
    pub log: Vec<(AgentId, String)>,
    pub commits: u64,
    pub written: u64,
}

impl Disk {
    pub fn count_records(&self, kind: RecordKind) -> usize {
        let keys = self.records.keys().chain(self.blobs.keys());
        keys.filter(|key| RecordKind::from_key(key) == Some(kind)).count()
    }

    pub fn get_record_bytes(&self) -> usize {
        self.records.iter().chain(&self.blobs).map(|(key, value)| key.len() + value.len()).sum()
    }

    /// Returns the size of the records, the blobs, the agents and the log.
    pub fn get_used_bytes(&self) -> u64 {
        let agent_bytes: usize = self.agents.values().map(|it| it.to_image().bytes.len()).sum();
        let log_bytes: usize = self.log.iter().map(|(_, text)| text.len()).sum();
        (self.get_record_bytes() + agent_bytes + log_bytes) as u64
    }

    pub fn get_output(&self, id: &AgentId) -> String {
        self.log.iter().filter(|(agent, _)| agent == id).map(|(_, text)| text.as_str()).collect()
    }
}

/// What the host itself writes, beside the node's records.
pub enum Change {
    Save(AgentId, Agent),
    Delete(AgentId),
    Log(AgentId, String),
    /// For the invariant checker: an agent has executed this step of its script.
    Step(AgentId, usize),
    Ended(AgentId),
}

struct Commit {
    writes: Vec<Write>,
    changes: Vec<Change>,
    batch: Option<Batch>,
}

pub struct Process {
    pub node: Node,
    pub agents: BTreeMap<AgentId, Agent>,
    /// The agents that have been started.
    pub running: BTreeSet<AgentId>,
    changes: Vec<Change>,
    committing: VecDeque<Commit>,
    timer: u64,
}

pub struct SimulatedHost {
    pub name: Name,
    pub owner: Name,
    pub address: Option<String>,
    pub keys: Vec<SecretKey>,
    pub limits: Limits,
    /// The disk space that the host may use, if it is limited.
    pub disk_capacity: Option<u64>,
    /// The offset of the host's clock from true time, in milliseconds.
    pub clock_skew: i64,
    pub disk: Disk,
    pub process: Option<Process>,
    /// A host without power does not even refuse connections.
    pub powered: bool,
    pub runs: u64,
    pub joined: Option<Result<(), Error>>,
    pub notices: Vec<String>,
    /// The admin commands that the host has executed, including repeats.
    pub executed_commands: Vec<String>,
}

impl SimulatedHost {
    pub fn new(name: Name, address: Option<String>, key: [u8; 32]) -> Self {
        Self {
            owner: name.clone(),
            name,
            address,
            keys: vec![SecretKey::from_bytes(key)],
            limits: Limits::default(),
            disk_capacity: None,
            clock_skew: 0,
            disk: Disk::default(),
            process: None,
            powered: true,
            runs: 0,
            joined: None,
            notices: Vec::new(),
            executed_commands: Vec::new(),
        }
    }

    /// Returns a stopped copy of this host, with the same keys and disk.
    pub fn clone_stopped(&self) -> Self {
        let fresh = Self::new(self.name.clone(), self.address.clone(), [0; 32]);
        Self { keys: self.keys.clone(), disk: self.disk.clone(), ..fresh }
    }

    /// Sets the node's free space, net of every uncommitted write, as a real host does.
    fn update_free_space(&mut self) {
        let Some(process) = &mut self.process else { return };
        let free_bytes = self.disk_capacity.map_or(u64::MAX, |capacity| {
            let commits = || process.committing.iter();
            let writes = commits().flat_map(|it| &it.writes).filter_map(|it| it.value.as_ref());
            let changes = commits().flat_map(|it| &it.changes).chain(&process.changes);
            let change_sizes = changes.map(|change| match change {
                Change::Save(_, agent) => agent.to_image().bytes.len(),
                Change::Log(_, text) => text.len(),
                _ => 0,
            });
            let pending_bytes = writes.map(Vec::len).chain(change_sizes).sum();
            let pending_cost = wayfare_protocol::get_storage_cost(pending_bytes);
            capacity.saturating_sub(self.disk.get_used_bytes() + pending_cost)
        });
        process.node.set_free_space(free_bytes);
    }

    fn get_wall_time(&self, now: u64) -> Time {
        Time::from_millis((EPOCH + now).saturating_add_signed(self.clock_skew))
    }

    pub fn open_node(&self, now: u64, entropy: [u8; 32]) -> Result<Node, OpenError> {
        let config = Config {
            name: self.name.clone(),
            owner: self.owner.clone(),
            address: self.address.clone(),
            keys: self.keys.clone(),
            entropy,
            limits: self.limits,
        };
        Node::open(config, self.get_wall_time(now), self.disk.records.clone())
    }
}

impl Simulator {
    pub fn is_up(&self, host: Host) -> bool {
        self.hosts[host].process.is_some()
    }

    pub(super) fn is_current_run(&self, host: Host, run: u64) -> bool {
        self.is_up(host) && self.hosts[host].runs == run
    }

    fn get_process_mut(&mut self, host: Host) -> &mut Process {
        self.hosts[host].process.as_mut().expect("the host is running")
    }

    pub fn start_host(&mut self, host: Host) {
        let (entropy, simulated_host) = (self.rng.next_bytes(), &mut self.hosts[host]);
        let node = simulated_host.open_node(self.now, entropy).unwrap();
        let agents = simulated_host.disk.agents.clone();
        let ids: Vec<_> = agents.keys().cloned().collect();
        let (running, changes, committing) = Default::default();
        simulated_host.process =
            Some(Process { node, agents, running, changes, committing, timer: 0 });
        simulated_host.powered = true;
        simulated_host.runs += 1;
        for id in ids {
            self.start_agent(host, &id);
        }
        self.drive_node(host);
    }

    /// Stops `host` after all its commits complete, and lets its peers detect that.
    pub fn stop_host(&mut self, host: Host) {
        while !self.get_process_mut(host).committing.is_empty() {
            self.finish_commit(host);
        }
        self.crash_host(host, true);
        self.run_for(10);
    }

    pub fn restart_host(&mut self, host: Host) {
        self.stop_host(host);
        self.start_host(host);
    }

    /// Kills the process of `host`, and its power unless `keeps_power`. Commits in progress may or
    /// may not reach the disk.
    pub fn crash_host(&mut self, host: Host, keeps_power: bool) {
        let Some(process) = self.hosts[host].process.take() else { return };
        let durable_count = self.rng.next_index(process.committing.len() + 1);
        for commit in process.committing.into_iter().take(durable_count) {
            self.write_to_disk(host, commit.writes, commit.changes);
        }
        self.hosts[host].powered = keeps_power;
        self.drop_connections(host, keeps_power);
    }

    /// Runs `call` on the node as a real host would: advances its clock first, and executes its
    /// actions afterwards.
    pub fn with_node<T>(&mut self, host: Host, call: impl FnOnce(&mut Node) -> T) -> T {
        let result = call(self.advance_node(host));
        self.drive_node(host);
        result
    }

    fn advance_node(&mut self, host: Host) -> &mut Node {
        self.hosts[host].update_free_space();
        let time = self.hosts[host].get_wall_time(self.now);
        let node = &mut self.get_process_mut(host).node;
        node.advance_time(time);
        node
    }

    pub(super) fn install_agent(&mut self, host: Host, id: &AgentId, agent: Agent) {
        let process = self.get_process_mut(host);
        process.changes.push(Change::Save(id.clone(), agent.clone()));
        process.agents.insert(id.clone(), agent);
    }

    pub(super) fn start_agent(&mut self, host: Host, id: &AgentId) {
        self.get_process_mut(host).running.insert(id.clone());
        self.resume_agent(host, id);
    }

    fn resume_agent(&mut self, host: Host, id: &AgentId) {
        let delay = self.sample_delay(1);
        self.schedule_task(delay, host, Task::Run(id.clone()));
    }

    fn remove_agent(&mut self, host: Host, id: AgentId) {
        let process = self.get_process_mut(host);
        process.agents.remove(&id);
        process.running.remove(&id);
        process.changes.push(Change::Delete(id));
    }

    pub(super) fn run_task(&mut self, host: Host, task: Task) {
        self.advance_node(host);
        match task {
            Task::Timer => {}
            Task::Commit => self.finish_commit(host),
            Task::Connect(link, address) => self.connect_hosts(host, link, &address),
            Task::DialFailed(link) => {
                self.get_process_mut(host).node.handle_closed(link, "no answer")
            }
            Task::Load(key) => {
                let bytes = self.hosts[host].disk.blobs.get(&key).cloned();
                self.get_process_mut(host).node.handle_blob_loaded(&key, bytes);
            }
            Task::Admit(migration) => {
                let (decision, id) =
                    (self.decide_admission(host, &migration), migration.credentials.id());
                let admission = decision.as_ref().map(drop).map_err(Clone::clone);
                if self
                    .get_process_mut(host)
                    .node
                    .admit_migration(migration.migration_id, admission)
                {
                    let mut agent = decision.unwrap();
                    if !migration.is_new_child {
                        self.get_process_mut(host)
                            .changes
                            .push(Change::Step(id.clone(), agent.next));
                        agent.next += 1;
                    }
                    agent.ran_on.push(self.hosts[host].name.to_string());
                    self.install_agent(host, id, agent);
                    self.resume_agent(host, id);
                }
            }
            Task::Run(id) => self.run_agent(host, id),
        }
        self.drive_node(host);
    }

    fn run_agent(&mut self, host: Host, id: AgentId) {
        let now = self.now;
        let Process { node, agents, running, changes, .. } = self.get_process_mut(host);
        // As on a real host, an arriving agent may jump again before its admission is durable.
        let may_act = |it: &&mut Agent| running.contains(&id) || it.is_at_jump();
        let Some(agent) = agents.get_mut(&id).filter(may_act) else { return };
        if !node.try_resume_agent(&id) {
            return;
        }
        let step = agent.next;
        match agent.run_step(&id, node, now) {
            Progress::Waiting => {}
            Progress::Sleeping(duration) => self.schedule_task(duration, host, Task::Run(id)),
            Progress::Advanced => {
                changes.push(Change::Save(id.clone(), agent.clone()));
                changes.extend((agent.next > step).then(|| Change::Step(id.clone(), step)));
                if let Err(fault) = agent.check_last_message() {
                    self.checker.report_violation(format!("{id} {fault}"));
                }
                self.resume_agent(host, &id);
            }
            Progress::Ended => {
                changes.extend([Change::Step(id.clone(), step), Change::Ended(id.clone())]);
                self.remove_agent(host, id);
            }
        }
    }

    /// Executes the node's actions, begins a commit of its writes, and sets its timer.
    fn drive_node(&mut self, host: Host) {
        loop {
            while let Some(action) = self.get_process_mut(host).node.poll_action() {
                self.execute_action(host, action);
            }
            // Like a real host, it batches writes while a commit is in progress. A disk that skips
            // the sync is never busy.
            let skips_sync = self.injected_bug == Some(InjectedBug::NoSync);
            if !(skips_sync || self.get_process_mut(host).committing.is_empty())
                || !self.begin_commit(host, skips_sync)
            {
                break;
            }
        }
        let now = self.now;
        let process = self.get_process_mut(host);
        let due = now + process.node.compute_next_timeout().as_millis() as u64;
        if process.timer <= now || due < process.timer {
            process.timer = due;
            self.schedule_task(due - now, host, Task::Timer);
        }
    }

    fn begin_commit(&mut self, host: Host, skips_sync: bool) -> bool {
        let process = self.get_process_mut(host);
        let (mut batch, changes) = (process.node.take_batch(), take(&mut process.changes));
        if batch.is_none() && changes.is_empty() {
            return false;
        }
        let writes = batch.as_mut().map(|batch| take(&mut batch.writes)).unwrap_or_default();
        if let Some(batch) = batch.take_if(|_| skips_sync) {
            process.node.handle_persisted(batch.into_persisted());
        }
        process.committing.push_back(Commit { writes, changes, batch });
        let delay = self.sample_delay(5);
        self.schedule_task(delay, host, Task::Commit);
        true
    }

    fn finish_commit(&mut self, host: Host) {
        let Some(commit) = self.get_process_mut(host).committing.pop_front() else { return };
        self.write_to_disk(host, commit.writes, commit.changes);
        if let Some(batch) = commit.batch {
            self.get_process_mut(host).node.handle_persisted(batch.into_persisted());
        }
        self.drive_node(host);
    }

    fn write_to_disk(&mut self, host: Host, writes: Vec<Write>, changes: Vec<Change>) {
        let disk = &mut self.hosts[host].disk;
        disk.commits += 1;
        disk.written = self.now;
        for Write { key, value, blob } in writes {
            let is_hop_record = matches!(
                RecordKind::from_key(&key),
                Some(
                    RecordKind::MigrationDecision
                        | RecordKind::LowWatermark
                        | RecordKind::ForwardingEntry
                )
            );
            let table = if blob { &mut disk.blobs } else { &mut disk.records };
            match value {
                Some(_) if is_hop_record && self.injected_bug == Some(InjectedBug::NoHopRecord) => {
                    None
                }
                Some(value) => table.insert(key, value),
                None => table.remove(&key),
            };
        }
        for change in changes {
            match change {
                Change::Save(id, agent) => {
                    self.checker.record_stored(&id);
                    disk.agents.insert(id, agent);
                }
                Change::Delete(id) => drop(disk.agents.remove(&id)),
                Change::Log(id, text) => disk.log.push((id, text)),
                Change::Step(id, step) => self.checker.record_step(id, step),
                Change::Ended(id) => self.checker.record_ended(&id),
            }
        }
    }

    fn execute_action(&mut self, host: Host, action: Action) {
        match action {
            Action::Dial { link, address, .. } => {
                let delay = self.sample_delay(3);
                self.schedule_task(delay, host, Task::Connect(link, address));
            }
            Action::Send { link, frame } => self.send_frame(host, link, frame),
            Action::Close { link } => self.close_link(host, link),
            Action::Load { key } => {
                let delay = self.sample_delay(1);
                self.schedule_task(delay, host, Task::Load(key));
            }
            Action::Admit(migration) => {
                let delay = self.sample_delay(1);
                self.schedule_task(delay, host, Task::Admit(Box::new(migration)));
            }
            Action::Start(id) => self.start_agent(host, &id),
            Action::Wake(id) => self.resume_agent(host, &id),
            Action::Migrated(id) => self.remove_agent(host, id),
            Action::Stop(id) => {
                self.get_process_mut(host).changes.push(Change::Ended(id.clone()));
                self.remove_agent(host, id);
            }
            Action::Output { agent, bytes, .. } => {
                let text = String::from_utf8_lossy(&bytes).into_owned();
                self.get_process_mut(host).changes.push(Change::Log(agent, text));
            }
            Action::Ended(id) => {
                let simulated_host = &self.hosts[host];
                let ending = self.read_ending(&id);
                let agent = ending.and_then(|it| postcard::from_bytes::<Agent>(&it.detail).ok());
                if agent.is_some_and(|agent| {
                    agent.get_expected_output() != simulated_host.disk.get_output(&id)
                }) {
                    self.checker
                        .report_violation(format!("{id} ended with its output wrong or unshown"));
                }
            }
            Action::DeleteLog(id) => self.hosts[host].disk.log.retain(|(agent, _)| *agent != id),
            Action::Joined(outcome) => self.hosts[host].joined = Some(outcome),
            Action::StartService(id) => {
                unreachable!("{id} was summoned, but no service is offered")
            }
            Action::Suspend(id) => unreachable!("{id} is to shut down, but nobody asked"),
            Action::Inspect { reply_handle, .. } | Action::RemoteQuery { reply_handle, .. } => {
                self.get_process_mut(host).node.send_query_response(&reply_handle, None);
            }
            Action::Inspected { .. } => {}
            // `try_resume_agent` keeps every simulated agent from taking another step.
            Action::StoreRefused => self.get_process_mut(host).running.clear(),
            Action::ExecuteAdminCommand { command, .. } => {
                let text = String::from_utf8_lossy(&command.body).into_owned();
                self.hosts[host].executed_commands.push(text.clone());
                self.get_process_mut(host).node.complete_admin_command(Ok(text));
            }
            // Simulated hosts store no files, and serve zero bytes for every range.
            Action::ServeRange(request) => {
                let bytes = vec![0; request.length as usize];
                self.get_process_mut(host).node.send_file_chunk(&request, Some(bytes));
            }
            Action::CacheBlob(_) | Action::FileChunk { .. } | Action::MemberAttributesChanged => {}
            Action::Transport { .. } => unreachable!("no broker is attached"),
            Action::Log(text) => self.hosts[host].notices.push(text),
        }
    }
}
