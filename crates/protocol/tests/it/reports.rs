//! Status reports to an agent's home, and kill requests.

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{Error, ExitKind, RecordKind, Settlement, State};

use crate::simulator::{
    Op, Recipient, SECOND, Simulator, jump_op, parse_name, queued_jump_op, send_op,
};

const BLOCK_FOREVER: Op = Op::Receive(None);

fn build_print_op(text: &str) -> Op {
    Op::Print(text.into())
}

fn build_submit_op(host: &str, script: Vec<Op>) -> Op {
    Op::Submit(host.into(), DeliveryOptions { wait: true, timeout: None }, script)
}

fn list_states(simulator: &Simulator) -> Vec<State> {
    simulator.get_node(0).iter_statuses().map(|status| status.state).collect()
}

#[test]
fn the_home_knows_where_an_agent_is_and_has_been() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let script = vec![
        Op::Sleep(SECOND),
        jump_op("beta"),
        Op::Sleep(SECOND),
        jump_op("gamma"),
        BLOCK_FOREVER,
    ];
    let id = simulator.launch_agent(0, script);
    simulator.wait_until(|simulator| simulator.get_node(1).list_local_agents().count() == 1);
    simulator.stop_host(0);
    simulator.run_for(5 * SECOND);
    simulator.start_host(0);
    simulator.run_for(SECOND);
    let status = simulator.get_status(&id);
    assert_eq!((status.state, &status.host), (State::Receiving, &parse_name("gamma")));
    assert!(status.trace.iter().map(|stop| stop.host.as_str()).eq(["alpha", "beta", "gamma"]));
}

#[test]
fn output_does_not_wait_for_the_disk() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator.launch_agent(
        0,
        vec![jump_op("beta"), Op::Sleep(SECOND), build_print_op("live"), BLOCK_FOREVER],
    );
    simulator.wait_until(|simulator| simulator.count_frames_containing("Packet(Output(") == 1);
    assert_eq!(simulator.hosts[1].disk.agents[&id].next, 1);
}

#[test]
fn output_migrates_with_the_agent_when_its_host_cannot_reach_the_home() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let script = vec![
        jump_op("beta"),
        Op::Sleep(SECOND),
        build_print_op("one "),
        jump_op("gamma"),
        build_print_op("two"),
    ];
    let id = simulator.launch_agent(0, script);
    simulator.run_for(500);
    simulator.stop_host(0);
    simulator.run_for(5 * SECOND);
    simulator.stop_host(1);
    simulator.start_host(0);
    simulator.wait_for_agent(&id);
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[0].disk.get_output(&id), "one two");
}

#[test]
fn a_childs_output_shows_before_its_parent_reacts() {
    for network in [["alpha", "beta", "gamma"], ["beta", "(alpha)", "(gamma)"]] {
        let mut simulator = Simulator::new(&network);
        let home = network.iter().position(|host| host.contains("alpha")).unwrap();
        let child = vec![
            build_print_op("1"),
            build_print_op("2"),
            Op::Send(Recipient::Root, String::new()),
        ];
        simulator.run_script(
            home,
            vec![build_submit_op("gamma", child), Op::Receive(None), build_print_op("3")],
        );
        simulator.run_for(SECOND);
        let log = simulator.hosts[home].disk.log.iter().map(|(_, text)| text.as_str());
        assert_eq!(log.collect::<String>(), "123");
    }
}

#[test]
fn an_agent_that_prints_too_much_for_an_absent_home_waits() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.hosts[1].limits.output_bytes = 10;
    simulator.restart_host(1);
    let script =
        [vec![jump_op("beta"), Op::Sleep(SECOND)], vec![build_print_op("12345"); 9]].concat();
    let id = simulator.launch_agent(0, script);
    simulator.run_for(500);
    simulator.stop_host(0);
    simulator.run_for(5 * SECOND);
    assert_eq!(simulator.hosts[1].disk.agents[&id].next, 4);
    simulator.start_host(0);
    assert_eq!(simulator.wait_for_exit(&id).how, ExitKind::Returned);
}

#[test]
fn sealed_results_are_read_at_home_and_nowhere_else() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let seal = |text: &str| Op::Seal(text.into());
    let script =
        vec![jump_op("beta"), seal("12"), jump_op("gamma"), seal("9"), Op::Sleep(2 * SECOND)];
    let id = simulator.launch_agent(0, script);
    simulator.run_for(SECOND);
    assert_eq!(simulator.get_node(2).open_seals(&id), Err(Error::NotHome(parse_name("alpha"))));
    simulator.wait_for_agent(&id);
    let expected = vec![(parse_name("beta"), "12".into()), (parse_name("gamma"), "9".into())];
    assert_eq!(simulator.get_node(0).open_seals(&id), Ok(expected));
}

#[test]
fn a_kill_reaches_descendants_that_are_offline_or_queued() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma", "delta"]);
    simulator.stop_host(3);
    let child = vec![
        build_submit_op("gamma", vec![BLOCK_FOREVER]),
        build_submit_op("delta", vec![build_print_op("ran")]),
        BLOCK_FOREVER,
    ];
    let id = simulator.launch_agent(
        0,
        vec![build_submit_op("beta", child), queued_jump_op("gamma"), BLOCK_FOREVER],
    );
    let bystander = simulator.launch_agent(1, vec![BLOCK_FOREVER]);
    simulator.run_for(SECOND);
    simulator.stop_host(2);
    simulator.with_node(0, |node| node.kill_agent(&id)).unwrap();
    simulator.run_for(SECOND);
    assert!(simulator.get_status(&id).kill_requested && !simulator.has_ended(&id));
    simulator.stop_host(0);
    (2..4).for_each(|host| simulator.start_host(host));
    simulator.run_for(SECOND);
    simulator.start_host(0);
    simulator.run_for(SECOND);
    assert_eq!(list_states(&simulator), [State::Killed; 4]);
    assert_eq!(simulator.hosts[0].disk.log, []);
    assert!(!simulator.has_ended(&bystander));
}

#[test]
fn a_killed_child_tells_its_parent() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator
        .launch_agent(0, vec![build_submit_op("beta", vec![BLOCK_FOREVER]), Op::Receive(None)]);
    simulator.run_for(SECOND);
    let child = simulator.get_node(1).list_local_agents().next().unwrap().clone();
    simulator.with_node(0, |node| node.kill_agent(&child)).unwrap();
    let message = simulator.wait_for_agent(&id).received.remove(0);
    assert_eq!((message.code, message.from), (1, child.to_string()));
}

#[test]
fn a_host_can_evict_but_not_kill_anothers_agent() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let id = simulator.launch_agent(
        0,
        vec![build_submit_op("gamma", vec![BLOCK_FOREVER]), jump_op("beta"), BLOCK_FOREVER],
    );
    simulator.run_for(SECOND);
    assert!(matches!(
        simulator.with_node(1, |node| node.kill_agent(&id)),
        Err(Error::NotOwner { .. })
    ));
    assert!(matches!(
        simulator.with_node(2, |node| node.kill_agent(&id)),
        Err(Error::UnknownAgent(_))
    ));
    simulator.with_node(1, |node| node.evict_agent(&id, "too noisy")).unwrap();
    assert_eq!(
        simulator.wait_for_exit(&id).text,
        "the agent was evicted from host beta: too noisy"
    );
    simulator.wait_until(|simulator| list_states(simulator) == [State::Killed; 2]);
}

#[test]
fn killing_an_agent_that_never_left_contacts_no_other_host() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator
        .launch_agent(0, vec![build_submit_op("alpha", vec![BLOCK_FOREVER]), BLOCK_FOREVER]);
    simulator.run_for(SECOND);
    simulator.with_node(0, |node| node.kill_agent(&id)).unwrap();
    simulator.run_for(SECOND);
    assert_eq!(list_states(&simulator), [State::Killed; 2]);
    assert_eq!(simulator.count_frames_containing("Kills"), 0);
}

#[test]
fn an_agent_on_a_lost_host_can_be_abandoned() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator.launch_agent(0, vec![jump_op("beta"), BLOCK_FOREVER]);
    simulator.run_for(SECOND);
    simulator.crash_host(1, false);
    simulator.with_node(0, |node| node.settle_migration(&id, Settlement::Abandon)).unwrap();
    assert_eq!(simulator.get_status(&id).state, State::Failed);
    simulator.start_host(1);
    simulator.wait_until(|simulator| simulator.get_node(1).list_local_agents().count() == 0);
}

#[test]
fn a_node_that_keeps_payloads_inline_leaves_the_store_version_alone() {
    for keeps_inline in [true, false] {
        let mut simulator = Simulator::new(&["alpha", "beta"]);
        let text = "x".repeat(5000);
        let reader = simulator.launch_agent(0, vec![BLOCK_FOREVER]);
        let script = vec![
            jump_op("beta"),
            Op::Sleep(2 * SECOND),
            build_print_op(&text),
            send_op(&reader, &text),
        ];
        let id = simulator.launch_agent(0, script);
        simulator.run_for(SECOND);
        simulator.stop_host(0);
        if keeps_inline {
            simulator.with_node(1, |node| node.keep_payloads_inline());
        }
        simulator.run_for(10 * SECOND);
        let payload_count = simulator.hosts[1].disk.count_records(RecordKind::Payload);
        assert_eq!(payload_count, if keeps_inline { 0 } else { 3 });
        simulator.start_host(0);
        if keeps_inline {
            simulator.with_node(0, |node| node.keep_payloads_inline());
        }
        assert_eq!(simulator.wait_for_agent(&reader).list_message_texts(), [text.as_str()]);
        assert_eq!(simulator.wait_for_agent(&id).get_expected_output(), text);
        for machine in &simulator.hosts {
            assert_eq!(
                machine.disk.count_records(RecordKind::Version),
                if keeps_inline { 1 } else { 2 }
            );
        }
    }
}
