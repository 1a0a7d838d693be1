//! Admin commands, and the initial sync that precedes queued work.

use wayfare_protocol::{Error, State};

use crate::simulator::{DAY, Host, Op, SECOND, Simulator, jump_op, parse_name, queued_jump_op};

fn send_admin_command(simulator: &mut Simulator, from: Host, to: &str, text: &str) -> u64 {
    simulator
        .with_node(from, |node| node.submit_admin_command(&[parse_name(to)], text.into()))
        .unwrap()
}

fn is_answered(simulator: &Simulator, host: Host, number: u64) -> bool {
    simulator.get_node(host).iter_admin_responses(number).all(|(_, answer)| answer.is_some())
}

#[test]
fn admin_commands_wait_at_a_hub_for_a_host_that_is_never_online_with_their_sender() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(box)"]);
    simulator.stop_host(2);
    let numbers =
        ["first", "second", "third"].map(|text| send_admin_command(&mut simulator, 1, "box", text));
    simulator.run_for(SECOND);
    assert_eq!(simulator.get_node(1).count_queued_by_host()[&parse_name("box")].orders, 3);
    assert_eq!(simulator.get_node(0).count_queued_by_host()[&parse_name("box")].relayed_packets, 1);
    simulator.stop_host(1);
    simulator.run_for(DAY);
    simulator.start_host(2);
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[2].executed_commands, ["first", "second", "third"]);
    simulator.stop_host(2);
    simulator.start_host(1);
    simulator
        .wait_until(|simulator| numbers.iter().all(|&number| is_answered(simulator, 1, number)));
    assert_eq!(simulator.get_node(1).count_queued_by_host()[&parse_name("box")].orders, 0);
}

#[test]
fn admin_commands_execute_in_order_through_crashes_and_replays() {
    for seed in 0..20 {
        let mut simulator = Simulator::new(&["hub", "(laptop)", "box"]);
        (simulator.rng, simulator.has_random_delays) = (crate::simulator::TestRng::new(seed), true);
        let mut last = 0;
        for count in 0..20 {
            last = send_admin_command(&mut simulator, 1, "box", &count.to_string());
            let delay = simulator.rng.next_below(40);
            simulator.run_for(delay);
            let frame = simulator.rng.next_index(simulator.network.history.len());
            simulator.replay_frame(frame);
            if simulator.rng.one_in(3) {
                let victim = [0, 2][simulator.rng.next_index(2)];
                simulator.crash_host(victim, true);
                simulator.start_host(victim);
            }
        }
        simulator.wait_until(|simulator| is_answered(simulator, 1, last));
        // Only the command that a crash interrupts may be executed twice.
        let mut executed = simulator.hosts[2].executed_commands.clone();
        executed.dedup();
        assert_eq!(executed, (0..20).map(|count| count.to_string()).collect::<Vec<_>>(), "{seed}");
    }
}

#[test]
fn a_queue_has_a_limit_and_ends_with_its_hosts_revocation() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.stop_host(1);
    let number = send_admin_command(&mut simulator, 0, "beta", &"x".repeat(10 << 20));
    let refusal = simulator
        .with_node(0, |node| node.submit_admin_command(&[parse_name("beta")], vec![0; 10 << 20]));
    assert!(matches!(refusal, Err(Error::TooLarge { .. })));
    simulator.with_node(0, |node| node.revoke_member("beta")).unwrap();
    let answers: Vec<_> =
        simulator.get_node(0).iter_admin_responses(number).map(|(_, it)| it.cloned()).collect();
    assert_eq!(answers, [Some(Err(Error::Revoked(parse_name("beta")).to_string()))]);
    simulator.run_for(31 * DAY);
    assert_eq!(simulator.get_node(0).iter_admin_commands().count(), 0);
}

#[test]
fn an_agent_that_was_killed_while_its_host_was_off_does_not_wake() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let script = vec![jump_op("beta"), Op::Sleep(9 * SECOND), Op::Print("woke".into())];
    let (victim, twin) =
        (simulator.launch_agent(0, script.clone()), simulator.launch_agent(0, script));
    simulator.run_for(SECOND);
    simulator.stop_host(1);
    simulator.with_node(0, |node| node.kill_agent(&victim)).unwrap();
    simulator.run_for(60 * SECOND);
    simulator.start_host(1);
    simulator.wait_until(|simulator| simulator.has_ended(&victim) && simulator.has_ended(&twin));
    assert_eq!(simulator.get_status(&victim).state, State::Killed);
    assert_eq!(simulator.hosts[0].disk.log, [(twin, "woke".to_owned())]);
}

#[test]
fn work_from_a_hub_that_missed_a_kill_waits_for_the_other_hubs() {
    let mut simulator = Simulator::new(&["near", "far", "(laptop)", "(box)"]);
    simulator.stop_host(3);
    let script = vec![queued_jump_op("box"), Op::Print("ran".into())];
    let (victim, twin) =
        (simulator.launch_agent(2, script.clone()), simulator.launch_agent(2, script));
    simulator.run_for(SECOND);
    simulator.partition_hosts(0, 1, true);
    simulator.partition_hosts(0, 2, true);
    simulator.with_node(2, |node| node.kill_agent(&victim)).unwrap();
    simulator.run_for(SECOND);
    simulator.stop_host(2);
    // The box's connection attempt to the hub that has the kill request is unanswered for a while.
    simulator.partition_hosts(1, 3, true);
    simulator.start_host(3);
    simulator.run_for(SECOND);
    assert!(
        simulator.get_node(3).get_credentials(&victim).is_some()
            && simulator.get_node(3).get_credentials(&twin).is_some()
    );
    simulator.heal_partitions();
    simulator.start_host(2);
    simulator.wait_until(|simulator| simulator.has_ended(&victim) && simulator.has_ended(&twin));
    assert_eq!(simulator.hosts[2].disk.log, [(twin, "ran".to_owned())]);
}
