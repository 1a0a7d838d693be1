//! Stores that are rolled back or cloned, and faults that must not be mistaken for either.

use wayfare_protocol::{AgentId, ConflictKind, ExitKind};

use crate::simulator::{
    HOUR, Host, Op, SECOND, SimulatedHost, Simulator, jump_op, parse_name, queued_jump_op,
};

const TOPOLOGIES: [[&str; 3]; 3] =
    [["alpha", "beta", "gamma"], ["alpha", "(beta)", "gamma"], ["alpha", "(beta)", "(gamma)"]];
const HOST_NAMES: [&str; 3] = ["alpha", "beta", "gamma"];

fn create_simulator(seed: u64) -> Simulator {
    let template = Simulator::new(&TOPOLOGIES[seed as usize % TOPOLOGIES.len()]);
    let mut simulator = Simulator::from_hosts(
        template.hosts.iter().map(SimulatedHost::clone_stopped).collect(),
        seed,
    );
    (0..3).for_each(|host| start_host(&mut simulator, host, 0));
    simulator.run_for(SECOND);
    simulator
}

/// A `fingerprint` that differs from the last one stands for files that were copied.
fn start_host(simulator: &mut Simulator, host: Host, fingerprint: u64) {
    simulator.start_host(host);
    simulator.with_node(host, |node| node.set_store_fingerprint(fingerprint));
}

fn list_conflicts(simulator: &Simulator) -> Vec<Option<ConflictKind>> {
    let list_known =
        |host| HOST_NAMES.map(|member| simulator.get_node(host).get_conflict(&parse_name(member)));
    (0..3).flat_map(list_known).collect()
}

/// Runs one agent from each host to each other host, and returns their ids.
fn run_between_all_hosts(simulator: &mut Simulator) -> Vec<AgentId> {
    let pairs = (0..3).flat_map(|home| [(home, (home + 1) % 3), (home, (home + 2) % 3)]);
    let run_agent = |(home, destination): (Host, Host)| {
        let id = simulator.launch_agent(home, vec![queued_jump_op(HOST_NAMES[destination])]);
        assert_eq!(simulator.wait_for_agent(&id).ran_on, [HOST_NAMES[destination]]);
        id
    };
    pairs.map(run_agent).collect()
}

/// The invariant checker fails the seed if the agent in the snapshot executes a step twice.
#[test]
fn a_rolled_back_store_is_refused_and_reuses_no_id_after_recovery() {
    for seed in 0..60 {
        let mut simulator = create_simulator(seed);
        let (host, is_copied) = (simulator.rng.next_index(3), simulator.rng.one_in(2));
        let (home, next_host) = ((host + 1) % 3, HOST_NAMES[(host + 2) % 3]);
        let script = vec![jump_op(HOST_NAMES[host]), Op::Sleep(5 * SECOND), jump_op(next_host)];
        let visitor = simulator.launch_agent(home, script);
        simulator.run_for(2 * SECOND);
        let snapshot = simulator.hosts[host].disk.clone();
        if simulator.rng.one_in(2) {
            simulator.restart_host(host);
        }
        simulator.wait_for_agent(&visitor);
        let used_ids = run_between_all_hosts(&mut simulator);

        let keeps_power = simulator.rng.one_in(2);
        simulator.crash_host(host, keeps_power);
        simulator.hosts[host].disk = snapshot;
        // A hub that dials nobody has only the fingerprint to go by until a member reconnects.
        let dials_nobody = host == 0 && seed % 3 == 2;
        start_host(&mut simulator, host, u64::from(is_copied || dials_nobody || !keeps_power));
        simulator.wait_until(|simulator| simulator.get_node(host).is_refused());
        simulator.run_for(60 * SECOND);
        let conflict = simulator.get_node(home).get_conflict(&parse_name(HOST_NAMES[host]));
        assert_eq!(conflict, Some(ConflictKind::RolledBack), "seed {seed}");
        simulator.restart_host(host);
        assert!(simulator.get_node(host).is_refused(), "seed {seed}");

        let summary = simulator.with_node(host, |node| node.recover_store(false)).unwrap();
        assert_eq!(summary.stored_agents, std::slice::from_ref(&visitor));
        simulator.restart_host(host);
        simulator.run_for(60 * SECOND);
        let new_ids = run_between_all_hosts(&mut simulator);
        assert!(new_ids.iter().all(|id| !used_ids.contains(id)), "seed {seed}");
        assert_eq!(simulator.wait_for_exit(&visitor).how, ExitKind::Returned);
        assert_eq!(list_conflicts(&simulator), [None; 9], "seed {seed}");
    }
}

#[test]
fn recovery_does_not_fail_an_agent_that_lives_on_another_host() {
    let mut simulator = create_simulator(0);
    let script =
        vec![jump_op("beta"), Op::Sleep(5 * SECOND), jump_op("gamma"), Op::Sleep(600 * SECOND)];
    let id = simulator.launch_agent(0, script);
    simulator.run_for(2 * SECOND);
    let snapshot = simulator.hosts[1].disk.clone();
    simulator.run_for(10 * SECOND);
    simulator.stop_host(1);
    simulator.hosts[1].disk = snapshot;
    // The invariant checker would treat the stored copy as live from the start, and its end as the
    // agent's.
    simulator.hosts[1].disk.agents.clear();
    start_host(&mut simulator, 1, 1);
    simulator.wait_until(|simulator| simulator.get_node(1).is_refused());
    assert_eq!(
        simulator.with_node(1, |node| node.recover_store(false)).unwrap().stored_agents.len(),
        1
    );
    simulator.restart_host(1);
    assert_eq!(simulator.wait_for_agent(&id).ran_on, ["beta", "gamma"]);
}

#[test]
fn of_two_running_copies_the_original_stays() {
    for seed in 0..30 {
        let mut simulator = create_simulator(seed);
        let original = 1 + simulator.rng.next_index(2);
        let mut machine = simulator.hosts[original].clone_stopped();
        machine.address = machine.address.map(|_| "10.0.0.9:1".into());
        simulator.hosts.push(machine);
        if simulator.rng.one_in(2) {
            run_between_all_hosts(&mut simulator);
        }
        let fingerprint = simulator.rng.next_below(2);
        start_host(&mut simulator, 3, fingerprint);
        simulator.run_for(60 * SECOND);
        assert!(
            simulator.get_node(3).is_refused() && !simulator.get_node(original).is_refused(),
            "seed {seed}"
        );
        let member = parse_name(HOST_NAMES[original]);
        assert_eq!(
            simulator.get_node(0).get_conflict(&member),
            Some(ConflictKind::Cloned),
            "seed {seed}"
        );
        let address = simulator.get_node(0).get_member(&member).unwrap().address();
        assert_eq!(address, simulator.hosts[original].address.as_deref(), "seed {seed}");

        let greeting_count = simulator.count_frames_containing("Hello");
        simulator.run_for(60 * SECOND);
        assert_eq!(simulator.count_frames_containing("Hello"), greeting_count, "seed {seed}");
        run_between_all_hosts(&mut simulator);
    }
}

#[test]
fn crashes_partitions_replays_and_clock_steps_cause_no_conflict() {
    for seed in 0..150 {
        let mut simulator = create_simulator(seed);
        let tour = ["beta", "gamma", "alpha"].repeat(4).into_iter().map(queued_jump_op).collect();
        let id = simulator.launch_agent(0, tour);
        simulator.wait_until(|simulator| simulator.checker.has_seen(&id));
        simulator.has_random_delays = true;
        for _ in 0..40 {
            for _ in 0..simulator.rng.next_below(30) {
                simulator.run_step().unwrap();
            }
            let (host, is_noticed) = (simulator.rng.next_index(3), simulator.rng.one_in(2));
            match simulator.rng.next_below(6) {
                0..2 => {
                    simulator.crash_host(host, is_noticed);
                    start_host(&mut simulator, host, 0);
                }
                2 => simulator.partition_hosts(host, (host + 1) % 3, is_noticed),
                3 => simulator.heal_partitions(),
                4 => {
                    simulator.hosts[host].clock_skew =
                        simulator.rng.next_below(2 * HOUR) as i64 - HOUR as i64
                }
                _ => {
                    let index = simulator.rng.next_index(simulator.network.history.len());
                    simulator.replay_frame(index);
                }
            }
        }
        simulator.heal_partitions();
        assert_eq!(simulator.wait_for_agent(&id).ran_on.len(), 12, "seed {seed}");
        assert_eq!(list_conflicts(&simulator), [None; 9], "seed {seed}");
    }
}

#[test]
fn a_witness_that_missed_many_runs_still_detects_only_a_real_rollback() {
    let mut simulator = create_simulator(0);
    let snapshot = simulator.hosts[1].disk.clone();
    simulator.stop_host(2);
    for _ in 0..40 {
        simulator.restart_host(1);
        simulator.run_for(SECOND);
    }
    simulator.start_host(2);
    run_between_all_hosts(&mut simulator);
    assert_eq!(list_conflicts(&simulator), [None; 9]);
    simulator.stop_host(1);
    simulator.hosts[1].disk = snapshot;
    simulator.start_host(1);
    simulator.wait_until(|simulator| simulator.get_node(1).is_refused());
}
