//! Image deduplication: chunks that a host has cached are not sent again, and correctness does not
//! depend on the cache.

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{AgentId, InviteOptions, describe_frame};

use crate::simulator::{Op, SECOND, Simulator, TestRng, jump_op, queued_jump_op};

const LIBRARY_SIZE: usize = 40_000;

fn create_library(size: usize) -> Op {
    Op::random_padding(&mut TestRng::new(1), size)
}

/// Returns the size of each offer since the last call.
fn take_offer_sizes(simulator: &mut Simulator) -> Vec<usize> {
    let frames = simulator.network.history.drain(..).map(|(.., frame)| frame);
    let is_offer = |frame: &Vec<u8>| describe_frame(frame).unwrap().starts_with("Packet(Offer");
    frames.filter(is_offer).map(|frame| frame.len()).collect()
}

/// Returns the number of libraries in each offer since the last call.
fn take_library_counts(simulator: &mut Simulator) -> Vec<usize> {
    let load = |size: usize| {
        assert!(size % LIBRARY_SIZE < LIBRARY_SIZE / 8, "an offer of {size} bytes");
        size / LIBRARY_SIZE
    };
    take_offer_sizes(simulator).into_iter().map(load).collect()
}

fn run_tour(simulator: &mut Simulator, home: usize, hosts: &[&str]) {
    let script =
        [create_library(LIBRARY_SIZE)].into_iter().chain(hosts.iter().map(|host| jump_op(host)));
    assert_eq!(simulator.run_script(home, script.collect()).ran_on, hosts);
}

#[test]
fn a_library_is_sent_to_each_host_once_on_any_route() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    run_tour(&mut simulator, 0, &["beta", "alpha", "beta"]);
    assert_eq!(take_library_counts(&mut simulator), [0, 1, 0, 0]);
    run_tour(&mut simulator, 0, &["gamma", "beta", "gamma"]);
    assert_eq!(take_library_counts(&mut simulator), [0, 1, 0, 0]);
    simulator.restart_host(0);
    run_tour(&mut simulator, 0, &["beta"]);
    assert_eq!(take_library_counts(&mut simulator).iter().sum::<usize>(), 0);
}

#[test]
fn a_small_agent_takes_one_offer() {
    for size in [0, 12_000] {
        let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
        simulator.run_script(
            0,
            vec![create_library(size), jump_op("beta"), jump_op("gamma"), jump_op("alpha")],
        );
        assert_eq!(take_offer_sizes(&mut simulator).len(), 3);
    }
}

#[test]
fn a_host_that_lost_its_cache_is_sent_the_library_again_immediately() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    run_tour(&mut simulator, 0, &["beta"]);
    simulator.restart_host(1);
    simulator.run_for(SECOND);
    take_offer_sizes(&mut simulator);
    let start_time = simulator.now;
    run_tour(&mut simulator, 0, &["beta"]);
    assert_eq!(take_library_counts(&mut simulator), [0, 1]);
    assert!(simulator.now - start_time < SECOND);
}

#[test]
fn concurrent_copies_send_their_code_once() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let options = DeliveryOptions { wait: true, timeout: None };
    let launch = |_| {
        simulator
            .launch_agent(0, vec![create_library(LIBRARY_SIZE), Op::Jump("beta".into(), options)])
    };
    let ids: Vec<AgentId> = (0..5).map(launch).collect();
    assert!(ids.iter().all(|id| simulator.wait_for_agent(id).ran_on == ["beta"]));
    assert_eq!(take_library_counts(&mut simulator).iter().sum::<usize>(), 1);
}

#[test]
fn one_owner_gains_nothing_from_what_another_has_sent() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let laptop = simulator.add_host("laptop");
    simulator
        .enrol_host(0, laptop, InviteOptions { same_owner: true, ..InviteOptions::default() })
        .unwrap();
    simulator.run_for(SECOND);
    run_tour(&mut simulator, 0, &["beta"]);
    take_offer_sizes(&mut simulator);
    run_tour(&mut simulator, 2, &["beta"]);
    assert_eq!(take_library_counts(&mut simulator), [0, 1]);
    run_tour(&mut simulator, laptop, &["beta"]);
    assert_eq!(take_library_counts(&mut simulator).iter().sum::<usize>(), 0);
}

#[test]
fn an_offer_that_waits_at_a_relay_needs_nothing_more_from_its_source() {
    // The relay either knows that the server has gone, or still takes its link to be alive.
    for is_noticed in [true, false] {
        let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
        run_tour(&mut simulator, 1, &["server"]);
        simulator.crash_host(2, is_noticed);
        simulator.run_for(SECOND);
        let script =
            vec![create_library(LIBRARY_SIZE), queued_jump_op("server"), Op::Receive(None)];
        let id = simulator.launch_agent(1, script);
        simulator.run_for(if is_noticed { SECOND } else { 3 * SECOND });
        simulator.stop_host(1);
        simulator.start_host(2);
        simulator.wait_until(|simulator| simulator.get_node(2).get_credentials(&id).is_some());
    }
}

#[test]
fn a_repeat_visit_through_a_relay_is_small_too() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
    let [first, second] = [(); 2].map(|()| {
        simulator.network.history.clear();
        simulator.run_script(1, vec![create_library(LIBRARY_SIZE), queued_jump_op("server")]);
        let sent = simulator.network.history.iter().filter(|(from, ..)| *from == 1);
        sent.map(|(.., frame)| frame.len()).sum::<usize>()
    });
    assert!(first > LIBRARY_SIZE && second < LIBRARY_SIZE / 8, "{first} and {second}");
}
