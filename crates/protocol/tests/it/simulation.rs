//! Randomized simulation with fault injection.
//!
//! Each seed selects a network, some agents and a sequence of faults. The invariant checker runs
//! after every step. Then the faults stop, and every agent must finish and leave no records behind.
//!
//! `WAYFARE_SEEDS=17..18` repeats one seed, and `WAYFARE_SEEDS=0..100000` runs more than usual.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{AgentId, Error, ExitKind, Limits, RecordKind};

use crate::simulator::{
    Agent, HOUR, Host, InjectedBug, Op, Recipient, SECOND, SimulatedHost, Simulator, TestRng,
    queued_jump_op, send_op, with_deadline,
};

const NETWORKS: [&[&str]; 4] = [
    &["alpha", "beta"],
    &["alpha", "beta", "gamma"],
    &["alpha", "(beta)", "gamma"],
    &["alpha", "(beta)", "(gamma)"],
];

/// Enrolment is the same for every seed, so each network's disks are made once.
fn copy_enrolled_hosts(network: usize) -> Vec<SimulatedHost> {
    static ENROLLED_HOSTS: OnceLock<Vec<Vec<SimulatedHost>>> = OnceLock::new();
    let make =
        |names| Simulator::new(names).hosts.iter().map(SimulatedHost::clone_stopped).collect();
    ENROLLED_HOSTS.get_or_init(|| NETWORKS.map(make).into())[network]
        .iter()
        .map(SimulatedHost::clone_stopped)
        .collect()
}

struct Trial {
    simulator: Simulator,
    /// The agents that must run to their ends.
    workers: Vec<AgentId>,
    /// An agent that never ends unless it is killed, and its home.
    victim: Option<(Host, AgentId)>,
}

fn choose_host(rng: &mut TestRng, hosts: usize) -> String {
    ["alpha", "beta", "gamma"][rng.next_index(hosts)].into()
}

fn choose_delivery_options(rng: &mut TestRng) -> DeliveryOptions {
    match rng.next_below(5) {
        0 => DeliveryOptions::default(),
        1 => with_deadline(rng.next_below(100)),
        2 => with_deadline(rng.next_below(100 * SECOND)),
        _ => DeliveryOptions { wait: true, timeout: None },
    }
}

/// Puts jumps and prints at random between the operations.
fn insert_random_ops(
    rng: &mut TestRng,
    hosts: usize,
    mut script: Vec<Op>,
    max_count: u64,
) -> Vec<Op> {
    for count in 0..rng.next_below(max_count + 1) {
        let op = match rng.next_below(3) {
            // The sixth operation prints enough to be stored as a blob if its home is away.
            0 => Op::Print(format!("line {count};").repeat(if count == 5 { 700 } else { 1 })),
            _ => Op::Jump(choose_host(rng, hosts), choose_delivery_options(rng)),
        };
        script.insert(rng.next_index(script.len() + 1), op);
    }
    // Some agents carry a library, which is the same for all. The larger size triggers chunk
    // negotiation.
    if rng.one_in(6) {
        script.push(Op::random_padding(&mut TestRng::new(0), [6000, 20_000][rng.next_index(2)]));
    }
    script
}

impl Trial {
    fn new(seed: u64, injected_bug: Option<InjectedBug>) -> Self {
        let mut simulator =
            Simulator::from_hosts(copy_enrolled_hosts(seed as usize % NETWORKS.len()), seed);
        let has_small_limits = simulator.rng.one_in(3);
        for host in 0..simulator.hosts.len() {
            if has_small_limits {
                let limits = Limits { unread: 1, undelivered: 2, ..Limits::default() };
                simulator.hosts[host].limits = Limits { output_bytes: 10, ..limits };
            }
            simulator.start_host(host);
        }
        simulator.injected_bug = injected_bug;
        let mut trial = Self { simulator, workers: Vec::new(), victim: None };
        trial.launch_workers(has_small_limits);
        if trial.simulator.rng.one_in(4) {
            trial.launch_victim();
        }
        trial
    }

    fn run(&mut self) -> Result<(), String> {
        self.await_launches()?;
        self.run_with_faults()?;
        self.heal_and_finish()
    }

    /// Two agents and perhaps a child. The first is written to by the others, and may write back.
    fn launch_workers(&mut self, has_small_limits: bool) {
        let (hosts, rng) = (self.simulator.hosts.len(), &mut self.simulator.rng);
        let (first_home, second_home) = (rng.next_index(hosts), rng.next_index(hosts));
        let (message_count, has_child) = (1 + rng.next_index(6), rng.one_in(2));
        // With tiny queues, two agents that write to each other could rightly wait for ever.
        let reply_count = if has_small_limits || has_child { 0 } else { rng.next_index(3) };
        let mut first = vec![Op::Receive(None); message_count + if has_child { 2 } else { 0 }];
        first.extend(vec![Op::Send(Recipient::LastSender, "answer".into()); reply_count]);
        if has_child {
            let child =
                insert_random_ops(rng, hosts, vec![Op::Send(Recipient::Root, "hello".into())], 2);
            first.insert(
                0,
                Op::SubmitUntilAccepted(
                    choose_host(rng, hosts),
                    choose_delivery_options(rng),
                    child,
                ),
            );
        }
        let first = insert_random_ops(rng, hosts, first, 7);
        let first = self.simulator.launch_agent(first_home, first);
        // A long message is stored as a blob while it is undelivered.
        let text = "letter".repeat(if self.simulator.rng.one_in(4) { 700 } else { 1 });
        let mut second = vec![send_op(&first, &text); message_count];
        second.extend(vec![Op::Receive(None); reply_count]);
        let second = insert_random_ops(&mut self.simulator.rng, hosts, second, 7);
        self.workers = vec![first, self.simulator.launch_agent(second_home, second)];
    }

    fn launch_victim(&mut self) {
        let (hosts, rng) = (self.simulator.hosts.len(), &mut self.simulator.rng);
        let child = insert_random_ops(rng, hosts, vec![Op::Receive(None)], 2);
        let submit = Op::Submit(choose_host(rng, hosts), choose_delivery_options(rng), child);
        let script = insert_random_ops(rng, hosts, vec![submit, Op::Sleep(100 * HOUR)], 3);
        let home = rng.next_index(hosts);
        self.victim = Some((home, self.simulator.launch_agent(home, script)));
    }

    /// A user has an agent's id only once the launch is durable.
    fn await_launches(&mut self) -> Result<(), String> {
        let ids: Vec<_> = self.workers.iter().chain(self.victim.iter().map(|it| &it.1)).collect();
        for id in ids {
            self.simulator
                .run_until(self.simulator.now + HOUR, |simulator| simulator.checker.has_seen(id))?;
        }
        Ok(())
    }

    fn kill_victim(&mut self) {
        if let Some((home, id)) =
            self.victim.as_ref().filter(|(home, _)| self.simulator.is_up(*home))
        {
            self.simulator.with_node(*home, |node| node.kill_agent(id)).unwrap();
        }
    }

    fn inject_fault(&mut self) {
        let simulator = &mut self.simulator;
        let hosts = simulator.hosts.len();
        let (host, other, is_noticed) = (
            simulator.rng.next_index(hosts),
            simulator.rng.next_index(hosts),
            !simulator.rng.one_in(3),
        );
        match simulator.rng.next_below(16) {
            0..5 if !simulator.is_up(host) => simulator.start_host(host),
            0..3 => {
                simulator.crash_host(host, is_noticed);
                simulator.start_host(host);
            }
            3..5 => simulator.crash_host(host, is_noticed),
            5..8 if host != other => simulator.partition_hosts(host, other, is_noticed),
            8..10 => simulator.heal_partitions(),
            10..13 if !simulator.network.history.is_empty() => {
                let sent = simulator.network.history.len();
                for _ in 0..4 {
                    let index = sent - 1 - simulator.rng.next_index(sent.min(40));
                    simulator.replay_frame(index);
                }
            }
            13 => {
                simulator.hosts[host].clock_skew =
                    simulator.rng.next_below(4 * HOUR) as i64 - 2 * HOUR as i64
            }
            14 if !simulator.rejecting_hosts.remove(&host) => {
                simulator.rejecting_hosts.insert(host);
            }
            15 => self.kill_victim(),
            _ => {}
        }
    }

    fn run_with_faults(&mut self) -> Result<(), String> {
        self.simulator.has_random_delays = true;
        let max_steps_between_faults = 5 + self.simulator.rng.next_below(40);
        for _ in 0..self.simulator.rng.next_below(20) {
            for _ in 0..self.simulator.rng.next_below(max_steps_between_faults) {
                self.simulator.run_step()?;
            }
            self.inject_fault();
        }
        Ok(())
    }

    fn heal_and_finish(&mut self) -> Result<(), String> {
        self.simulator.heal_partitions();
        for host in 0..self.simulator.hosts.len() {
            if !self.simulator.is_up(host) {
                self.simulator.start_host(host);
            }
        }
        self.kill_victim();
        let end = self.simulator.now + HOUR;
        let is_done = |simulator: &Simulator| {
            simulator.steps.is_multiple_of(16) && find_leftover(simulator).is_none()
        };
        self.simulator.run_until(end, is_done)?;
        if let Some(leftover) = find_leftover(&self.simulator) {
            return Err(format!("an hour after healing, {leftover}"));
        }
        self.workers.iter().try_for_each(|id| self.check_worker(id))
    }

    fn check_worker(&self, id: &AgentId) -> Result<(), String> {
        let ending = self.simulator.read_ending(id);
        let ending = ending.filter(|it| it.how == ExitKind::Returned);
        let detail = &ending.ok_or(format!("{id} did not run to its end"))?.detail;
        let agent: Agent = postcard::from_bytes(detail).unwrap();
        let is_transient = |error: &&Error| match error {
            Error::Refused { rejection, .. } => rejection.to_string() == "no visitors today",
            error => matches!(error, Error::Unreachable { .. } | Error::Timeout(_)),
        };
        match agent.errors.iter().find(|error| !is_transient(error)) {
            Some(error) => Err(format!("{id} got an error: {error}")),
            None => Ok(()),
        }
    }
}

/// Returns a description of an unfinished agent, or of a record that should have been deleted.
fn find_leftover(simulator: &Simulator) -> Option<String> {
    use RecordKind::{
        Blob, Contact, Envelope, LocalAgent, OutOfOrder, Output, PendingReport, RelayedPacket,
        Unread,
    };
    (0..simulator.hosts.len()).find_map(|host| {
        let machine = &simulator.hosts[host];
        let node = simulator.get_node(host);
        let results = node.iter_statuses().filter_map(|status| node.get_stored_result(&status.id));
        let result_keys: Vec<_> = results.map(|result| result.build_blob_key()).collect();
        let blob_keys = machine.disk.blobs.keys().filter(|key| !result_keys.contains(key));
        let kinds = machine.disk.records.keys().chain(blob_keys);
        let mut kinds = kinds.filter_map(|key| RecordKind::from_key(key));
        let unexpected = [
            LocalAgent,
            Envelope,
            Unread,
            OutOfOrder,
            Contact,
            PendingReport,
            Output,
            RelayedPacket,
            Blob,
        ];
        let record = kinds.find(|kind| unexpected.contains(kind));
        let record = record.map(|kind| format!("{} has a {kind:?} record", machine.name));
        let unfinished =
            simulator.get_node(host).iter_statuses().find(|status| !status.state.is_final());
        record.or_else(|| unfinished.map(|status| format!("{} is {}", status.id, status.state)))
    })
}

/// Runs one seed, and returns how many steps it took.
fn simulate_seed(seed: u64, injected_bug: Option<InjectedBug>) -> Result<u64, String> {
    let mut trial = Trial::new(seed, injected_bug);
    let outcome = trial.run();
    if outcome.is_err() && injected_bug.is_none() {
        trial.simulator.print_history();
    }
    outcome.map(|()| trial.simulator.steps)
}

fn get_seed_range() -> Range<u64> {
    let Ok(range) = std::env::var("WAYFARE_SEEDS") else { return 0..1000 };
    let (first, end) = range.split_once("..").expect("WAYFARE_SEEDS looks like 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_seed_preserves_the_invariants() {
    let mut steps = 0;
    for seed in get_seed_range() {
        match catch_unwind(|| simulate_seed(seed, None)).unwrap_or_else(|_| Err("a panic".into())) {
            Ok(taken) => steps += taken,
            Err(fault) => panic!("{fault}\nrepeat it with WAYFARE_SEEDS={seed}..{}", seed + 1),
        }
    }
    println!("seeds {:?} took {steps} steps", get_seed_range());
}

#[test]
fn a_seed_repeats_its_history_exactly() {
    let history = |seed| {
        let mut trial = Trial::new(seed, None);
        trial.run().unwrap();
        trial.simulator.network.history
    };
    assert!(history(7) == history(7));
    assert!(history(7) != history(11));
}

/// Asserts that some seed reproducibly fails with `symptom`, and passes without `injected_bug`.
fn assert_caught(injected_bug: InjectedBug, symptom: &str) {
    let shows =
        |&seed: &u64| simulate_seed(seed, Some(injected_bug)).is_err_and(|it| it.contains(symptom));
    let seed = (0..1000).find(shows).expect("the simulator missed the fault");
    assert!(shows(&seed));
    assert!(simulate_seed(seed, None).is_ok());
}

#[test]
fn without_the_hop_record_an_agent_is_duplicated() {
    assert_caught(InjectedBug::NoHopRecord, "is doubled");
}

#[test]
fn without_the_sync_an_agent_is_duplicated() {
    assert_caught(InjectedBug::NoSync, "is doubled");
}

#[test]
fn without_the_sync_an_agent_is_lost() {
    assert_caught(InjectedBug::NoSync, "is lost");
}

/// A tour with a child and mail, through a relay, with one crash at `step`.
fn run_tour_with_crash(step: u64, host: Host) -> Result<bool, String> {
    let mut simulator = Simulator::from_hosts(copy_enrolled_hosts(3), step);
    (0..3).for_each(|host| simulator.start_host(host));
    let child = vec![Op::Print("child;".into()), Op::Send(Recipient::Root, "hello".into())];
    let script = vec![
        Op::SubmitUntilAccepted("alpha".into(), DeliveryOptions::default(), child),
        queued_jump_op("gamma"),
        Op::Print("parent;".into()),
        Op::Receive(None),
        Op::Receive(None),
    ];
    let workers = vec![simulator.launch_agent(1, script)];
    let mut trial = Trial { simulator, workers, victim: None };
    trial.await_launches()?;
    let (step, end) = (trial.simulator.steps + step, trial.simulator.now + HOUR);
    trial.simulator.run_until(end, |simulator| {
        simulator.steps == step || find_leftover(simulator).is_none()
    })?;
    let in_time = trial.simulator.steps == step;
    trial.simulator.crash_host(host, true);
    trial.heal_and_finish().map(|()| in_time)
}

#[test]
fn a_crash_of_any_host_at_every_step_does_no_harm() {
    for host in 0..3 {
        let survives = |&step: &u64| {
            run_tour_with_crash(step, host).unwrap_or_else(|it| panic!("{host} at {step}: {it}"))
        };
        assert!((0..).take_while(survives).count() > 50);
    }
}
