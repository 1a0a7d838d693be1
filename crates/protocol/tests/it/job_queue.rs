//! The order in which the copies of jobs run on a host that they have waited for.

use std::time::Duration;

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{AgentId, ExitKind, RecordKind, State};

use crate::simulator::{Agent, HOUR, Host, Op, SECOND, Simulator, jump_op, parse_name};

const WAIT: DeliveryOptions = DeliveryOptions { wait: true, timeout: None };
const HOME: Host = 1;
const TARGET: Host = 2;
const NETWORKS: [[&str; 3]; 3] =
    [["hub", "home", "box"], ["hub", "(home)", "box"], ["hub", "(home)", "(box)"]];

/// Launches a job with one copy on `box`, and returns the ids of the job and the copy.
fn launch_job(
    simulator: &mut Simulator,
    home: Host,
    options: DeliveryOptions,
    script: Vec<Op>,
) -> [AgentId; 2] {
    let job = simulator.launch_agent(home, vec![Op::Sleep(1000 * HOUR)]);
    let image = Agent::new(script).to_image();
    let copy = simulator
        .with_node(home, |node| node.submit_job_copy(&job, "box", options, 0, image, false));
    [job, copy.unwrap()]
}

fn create_simulator_with_target_off() -> Simulator {
    let mut simulator = Simulator::new(&NETWORKS[0]);
    simulator.stop_host(TARGET);
    simulator
}

/// Returns how many steps `copy` has taken, if it is on the disk of `box`.
fn get_step_count(simulator: &Simulator, copy: &AgentId) -> Option<usize> {
    simulator.hosts[TARGET].disk.agents.get(copy).map(|agent| agent.next)
}

/// Runs for `span` milliseconds, and checks at each step that at most one of `copies` has begun,
/// and that none begins after a later one. `latest_begun` is the highest index that has begun.
fn run_checked(
    simulator: &mut Simulator,
    duration: u64,
    copies: &[AgentId],
    latest_begun: &std::cell::Cell<usize>,
) {
    let check_order = |simulator: &Simulator| {
        let has_begun = |index: &usize| get_step_count(simulator, &copies[*index]) > Some(0);
        let begun: Vec<_> = (0..copies.len()).filter(has_begun).collect();
        assert!(begun.len() <= 1, "the copies {begun:?} run at the same time");
        if let Some(&index) = begun.first() {
            assert!(index >= latest_begun.replace(index), "copy {index} runs after a later one");
        }
        false
    };
    simulator.run_until(simulator.now + duration, check_order).unwrap();
}

#[test]
fn queued_copies_run_one_at_a_time_in_launch_order_under_faults() {
    let enrolled = NETWORKS.map(|names| Simulator::new(&names).hosts);
    for seed in 0..90 {
        let machines = &enrolled[seed as usize % enrolled.len()];
        let mut simulator =
            Simulator::from_hosts(machines.iter().map(|it| it.clone_stopped()).collect(), seed);
        (0..TARGET).for_each(|host| simulator.start_host(host));
        let latest_begun = std::cell::Cell::new(0);
        let mut copies = Vec::new();
        for _ in 0..2 + simulator.rng.next_below(4) {
            let size = [0, 6000, 40_000][simulator.rng.next_index(3)];
            let script =
                vec![Op::random_padding(&mut simulator.rng, size), Op::Sleep(100), Op::Sleep(100)];
            let timeout = simulator.rng.one_in(4).then_some(Duration::from_millis(100 * HOUR));
            let [_, copy] =
                launch_job(&mut simulator, HOME, DeliveryOptions { wait: true, timeout }, script);
            copies.push(copy);
            simulator.run_for(10 + 3 * SECOND * u64::from(seed % 2 == 0));
        }
        simulator.run_for(20 * SECOND);
        let killed =
            simulator.rng.one_in(2).then(|| copies[simulator.rng.next_index(copies.len())].clone());
        if let Some(copy) = &killed {
            simulator.with_node(HOME, |node| node.kill_agent(copy)).unwrap();
            simulator.run_for(SECOND);
        }
        simulator.has_random_delays = true;
        for _ in 0..12 {
            let (host, keeps_power) = (simulator.rng.next_index(3), simulator.rng.one_in(2));
            if simulator.is_up(host) {
                simulator.crash_host(host, keeps_power)
            } else {
                simulator.start_host(host)
            }
            let duration = simulator.rng.next_below(300);
            run_checked(&mut simulator, duration, &copies, &latest_begun);
        }
        simulator.has_random_delays = false;
        for host in 0..3 {
            if !simulator.is_up(host) {
                simulator.start_host(host);
            }
        }
        run_checked(&mut simulator, 600 * SECOND, &copies, &latest_begun);
        for copy in &copies {
            let expected = if Some(copy) == killed.as_ref() { State::Killed } else { State::Done };
            let state = simulator.get_status(copy).state;
            assert!(state == expected || state == State::Done, "seed {seed}: {copy} is {state}");
        }
        assert_eq!(
            simulator.hosts[TARGET].disk.count_records(RecordKind::JobQueue),
            0,
            "seed {seed}"
        );
    }
}

#[test]
fn a_job_launched_meanwhile_goes_behind_the_queue_and_its_home_knows_why() {
    let mut simulator = create_simulator_with_target_off();
    let [first_job, first] = launch_job(&mut simulator, HOME, WAIT, vec![Op::Sleep(30 * SECOND)]);
    let [second_job, second] = launch_job(&mut simulator, HOME, WAIT, vec![Op::Sleep(SECOND)]);
    simulator.run_for(SECOND);
    assert_eq!(simulator.get_node(HOME).get_blocking_job(&second), Some(&first_job));
    simulator.start_host(TARGET);
    simulator.run_for(10 * SECOND);
    let [_, third] = launch_job(&mut simulator, HOME, DeliveryOptions::default(), Vec::new());
    simulator.run_for(SECOND);
    assert_eq!(simulator.get_status(&first).state, State::Sleeping);
    assert_eq!([&second, &third].map(|id| simulator.get_status(id).state), [State::Queued; 2]);
    assert_eq!(simulator.get_node(HOME).get_blocking_job(&second), Some(&first_job));
    assert_eq!(simulator.get_node(HOME).get_blocking_job(&third), Some(&second_job));
    simulator.wait_for_agent(&third);
    assert!(simulator.has_ended(&first) && simulator.has_ended(&second));
}

#[test]
fn a_copy_that_is_idle_for_a_minute_in_total_lets_the_next_start() {
    for script in [vec![Op::Receive(None)], vec![Op::Sleep(7 * SECOND); 100]] {
        let mut simulator = create_simulator_with_target_off();
        let [_, first] = launch_job(&mut simulator, HOME, WAIT, script);
        let [_, second] = launch_job(&mut simulator, HOME, WAIT, Vec::new());
        simulator.run_for(SECOND);
        simulator.start_host(TARGET);
        simulator.run_for(55 * SECOND);
        assert_eq!(simulator.get_status(&second).state, State::Queued);
        simulator.run_for(15 * SECOND);
        assert!(simulator.has_ended(&second) && !simulator.has_ended(&first));
    }
}

#[test]
fn jobs_for_a_live_host_and_jobs_of_other_owners_are_not_queued() {
    let mut simulator = Simulator::new(&NETWORKS[0]);
    launch_job(&mut simulator, HOME, WAIT, vec![Op::Receive(None)]);
    let [_, concurrent] = launch_job(&mut simulator, HOME, WAIT, Vec::new());
    simulator.run_for(SECOND);
    assert!(simulator.has_ended(&concurrent));

    simulator.stop_host(TARGET);
    launch_job(&mut simulator, HOME, WAIT, vec![Op::Receive(None)]);
    simulator.run_for(SECOND);
    simulator.start_host(TARGET);
    simulator.run_for(20 * SECOND);
    let [_, other_owners] = launch_job(&mut simulator, 0, WAIT, Vec::new());
    simulator.run_for(SECOND);
    assert!(simulator.has_ended(&other_owners));
}

#[test]
fn copies_for_a_host_whose_link_has_gone_silent_are_queued() {
    let mut simulator = Simulator::new(&NETWORKS[0]);
    simulator.run_script(HOME, vec![jump_op("box")]);
    simulator.crash_host(TARGET, false);
    let [first_job, _] = launch_job(&mut simulator, HOME, WAIT, Vec::new());
    let [_, second] = launch_job(&mut simulator, HOME, WAIT, Vec::new());
    simulator.run_for(3 * SECOND);
    assert_eq!(simulator.get_node(HOME).get_blocking_job(&second), Some(&first_job));
}

#[test]
fn revoking_a_host_ends_the_copies_that_wait_for_it_or_run_on_it() {
    let mut simulator = Simulator::new(&NETWORKS[0]);
    let [_, running] = launch_job(&mut simulator, HOME, WAIT, vec![Op::Receive(None)]);
    simulator.run_for(SECOND);
    simulator.stop_host(TARGET);
    let [_, waiting] = launch_job(&mut simulator, HOME, WAIT, Vec::new());
    simulator.run_for(SECOND);
    simulator.with_node(0, |node| node.revoke_member("box")).unwrap();
    for copy in [running, waiting] {
        let ending = simulator.wait_for_exit(&copy);
        assert_eq!(ending.how, ExitKind::Failed);
        assert!(ending.text.contains("host box has been revoked"), "{ending:?}");
    }
}

#[test]
fn a_jump_in_doubt_about_a_revoked_host_can_be_killed() {
    let mut simulator = create_simulator_with_target_off();
    let id = simulator.launch_agent(HOME, vec![crate::simulator::queued_jump_op("box")]);
    simulator.run_for(SECOND);
    simulator.with_node(0, |node| node.revoke_member("box")).unwrap();
    simulator.run_for(60 * SECOND);
    let status = simulator.get_status(&id);
    assert_eq!((status.state, &status.destination), (State::InDoubt, &Some(parse_name("box"))));
    simulator.with_node(HOME, |node| node.kill_agent(&id)).unwrap();
    assert_eq!(simulator.wait_for_exit(&id).how, ExitKind::Killed);
}

#[test]
fn an_agent_that_reached_a_revoked_host_unreported_is_found_and_ended() {
    let mut simulator = Simulator::new(&["hub", "home", "box", "db"]);
    let script = vec![jump_op("db"), Op::Sleep(5 * SECOND), jump_op("box"), Op::Receive(None)];
    let id = simulator.launch_agent(HOME, script);
    simulator.run_for(SECOND);
    simulator.stop_host(HOME);
    simulator.stop_host(0);
    simulator.run_for(20 * SECOND);
    simulator.stop_host(TARGET);
    simulator.start_host(0);
    simulator.with_node(0, |node| node.revoke_member("box")).unwrap();
    simulator.start_host(HOME);
    assert!(simulator.wait_for_exit(&id).text.contains("host box has been revoked"));
}

#[test]
fn an_agent_that_had_left_a_revoked_host_still_delivers_its_result() {
    let mut simulator = Simulator::new(&["hub", "home", "box", "db"]);
    let script =
        vec![jump_op("box"), Op::Sleep(5 * SECOND), jump_op("db"), Op::Print("late".into())];
    let id = simulator.launch_agent(HOME, script);
    simulator.run_for(SECOND);
    simulator.stop_host(HOME);
    simulator.stop_host(0);
    simulator.run_for(20 * SECOND);
    [TARGET, 3].into_iter().for_each(|host| simulator.stop_host(host));
    [0, HOME].into_iter().for_each(|host| simulator.start_host(host));
    simulator.with_node(0, |node| node.revoke_member("box")).unwrap();
    assert_eq!(simulator.wait_for_exit(&id).how, ExitKind::Failed);
    simulator.start_host(3);
    simulator.wait_until(|simulator| simulator.get_status(&id).state == State::Done);
    assert_eq!(simulator.hosts[HOME].disk.get_output(&id), "late");
}
