//! Hosts with little or no disk space.

use wayfare_protocol::{AgentId, Error, ExitKind, MigrationRejection, RecordKind};

use crate::simulator::{
    HOUR, Host, Op, Recipient, SECOND, Simulator, TestRng, jump_op, queued_jump_op, send_op,
};

const KB: u64 = 1000;

fn set_free_space(simulator: &mut Simulator, host: Host, free_bytes: u64) {
    let simulated_host = &mut simulator.hosts[host];
    simulated_host.disk_capacity = Some(simulated_host.disk.get_used_bytes() + free_bytes);
}

fn build_payload(size: u64) -> Op {
    Op::random_padding(&mut TestRng::new(size), size as usize)
}

#[track_caller]
fn assert_refused_for_space(errors: &[Error], expected_host: &str) {
    let [Error::Refused { host, rejection: MigrationRejection::Limit(message) }] = errors else {
        panic!("expected one refusal, got {errors:?}");
    };
    assert_eq!(host.as_str(), expected_host);
    assert!(message.contains("not enough disk space"), "{message}");
}

#[test]
fn a_jump_that_does_not_fit_fails_at_its_sender_or_its_receiver() {
    for (host, host_name) in [(0, "alpha"), (1, "beta")] {
        let mut simulator = Simulator::new(&["alpha", "beta"]);
        set_free_space(&mut simulator, host, 100 * KB);
        let agent = simulator.run_script(0, vec![jump_op("beta"), build_payload(60 * KB)]);
        assert_refused_for_space(&agent.errors, host_name);
        assert!(agent.ran_on.is_empty());
        simulator.hosts[host].disk_capacity = None;
        assert_eq!(
            simulator.run_script(0, vec![jump_op("beta"), build_payload(60 * KB)]).ran_on,
            ["beta"]
        );
    }
}

#[test]
fn a_full_hub_holds_nothing_and_the_sender_delivers_later() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
    set_free_space(&mut simulator, 0, 0);
    simulator.stop_host(2);
    let id = simulator.launch_agent(1, vec![queued_jump_op("server"), build_payload(60 * KB)]);
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[0].disk.count_records(RecordKind::Blob), 0);
    simulator.start_host(2);
    assert_eq!(simulator.wait_for_agent(&id).ran_on, ["server"]);
}

#[test]
fn mail_and_output_wait_for_space_and_arrive_once_in_order() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let receiver = simulator.launch_agent(0, vec![Op::Receive(None); 2]);
    let script = vec![
        jump_op("beta"),
        Op::Sleep(10 * SECOND),
        Op::Print("first;".into()),
        send_op(&receiver, "one"),
        send_op(&receiver, "two"),
        Op::Print("second".into()),
    ];
    let sender = simulator.launch_agent(0, script);
    simulator.run_for(SECOND);
    set_free_space(&mut simulator, 0, 0);
    simulator.run_for(60 * SECOND);
    assert!(!simulator.has_ended(&receiver) && !simulator.has_ended(&sender));
    assert_eq!(simulator.hosts[0].disk.get_output(&sender), "");
    simulator.hosts[0].disk_capacity = None;
    assert_eq!(simulator.wait_for_agent(&receiver).list_message_texts(), ["one", "two"]);
    simulator.wait_for_agent(&sender);
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[0].disk.get_output(&sender), "first;second");
}

#[test]
fn a_kill_ends_an_agent_when_every_disk_is_full() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let script = vec![
        jump_op("beta"),
        Op::Sleep(10 * SECOND),
        Op::Print("lost".into()),
        Op::Sleep(100 * HOUR),
    ];
    let id = simulator.launch_agent(0, script);
    simulator.run_for(SECOND);
    (0..2).for_each(|host| set_free_space(&mut simulator, host, 0));
    simulator.run_for(60 * SECOND);
    simulator.with_node(0, |node| node.kill_agent(&id)).unwrap();
    assert_eq!(simulator.wait_for_exit(&id).how, ExitKind::Killed);
}

/// The invariant checker verifies after every step that no agent is lost or duplicated, and that
/// mail is in order.
#[test]
fn disks_that_fill_and_crash_at_random_lose_nothing() {
    let host_names = ["alpha", "beta", "gamma"];
    let machines = Simulator::new(&["alpha", "(beta)", "(gamma)"]).hosts;
    let mut refusal_count = 0;
    for seed in 0..40 {
        let mut simulator = Simulator::from_hosts(
            machines.iter().map(|simulated_host| simulated_host.clone_stopped()).collect(),
            seed,
        );
        (0..3).for_each(|host| simulator.start_host(host));
        let build_tour = |simulator: &mut Simulator, step: Op| {
            let mut script = vec![build_payload(8 * KB)];
            for index in 0..4 {
                let destination = host_names[simulator.rng.next_index(3)];
                let print = Op::Print(format!("{index};"));
                script.extend([
                    queued_jump_op(destination),
                    print,
                    step.clone(),
                    Op::Sleep(SECOND),
                ]);
            }
            script
        };
        let script = build_tour(&mut simulator, Op::Receive(None));
        let receiver = simulator.launch_agent(1, script);
        let script = build_tour(
            &mut simulator,
            Op::Send(Recipient::Id(receiver.to_string()), "text".into()),
        );
        let ids: [AgentId; 2] = [receiver, simulator.launch_agent(2, script)];
        simulator.wait_until(|simulator| ids.iter().all(|id| simulator.checker.has_seen(id)));
        for _ in 0..20 {
            let (host, free_bytes) =
                (simulator.rng.next_index(3), simulator.rng.next_below(4) * 20 * KB);
            set_free_space(&mut simulator, host, free_bytes);
            if simulator.rng.one_in(4) {
                simulator.crash_host(host, true);
                simulator.start_host(host);
            }
            let duration = simulator.rng.next_below(SECOND);
            simulator.run_for(duration);
        }
        simulator.hosts.iter_mut().for_each(|simulated_host| simulated_host.disk_capacity = None);
        let end = simulator.now + 3 * HOUR;
        let has_finished =
            simulator.run_until(end, |simulator| ids.iter().all(|id| simulator.has_ended(id)));
        assert_eq!(has_finished, Ok(true), "seed {seed}");
        let [receiver, sender] = ids.map(|id| simulator.wait_for_agent(&id));
        assert_eq!(receiver.received.len(), 4, "seed {seed}");
        refusal_count += receiver.errors.len() + sender.errors.len();
    }
    assert!(refusal_count > 0, "no disk was ever too full for a jump");
}
