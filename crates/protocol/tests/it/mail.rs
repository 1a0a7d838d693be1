//! Mail: addresses, following an agent, security facts and full queues.

use std::task::Poll;

use wayfare_engine::agent::{Address, Security};
use wayfare_protocol::{Error, InviteOptions, Limits, MAX_TEXT, NameError, RecordKind, State};

use crate::simulator::{DAY, Op, Recipient, SECOND, Simulator, jump_op, parse_name, send_op};

const RECEIVE: Op = Op::Receive(None);

fn build_address(host: &str, name: &str) -> Recipient {
    Recipient::At(host.into(), name.into())
}

fn set_small_limits(simulator: &mut Simulator) {
    for host in 0..simulator.hosts.len() {
        simulator.hosts[host].limits = Limits { unread: 4, undelivered: 2, ..Limits::default() };
        simulator.restart_host(host);
    }
}

#[test]
fn an_agent_can_be_addressed_by_name_or_by_number() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let answer = Op::Send(Recipient::LastSender, "answer".into());
    let service =
        simulator.launch_agent(1, vec![Op::Name("desk".into()), RECEIVE, answer, RECEIVE]);
    let ask = Op::Send(build_address("beta", "desk"), "by name".into());
    let client =
        simulator.run_script(0, vec![ask, Op::Receive(Some(build_address("beta", "desk")))]);
    assert_eq!(client.list_message_texts(), ["answer"]);
    simulator.run_script(
        0,
        vec![Op::Send(build_address("beta", &service.number.to_string()), "by number".into())],
    );
    assert_eq!(simulator.wait_for_agent(&service).list_message_texts(), ["by name", "by number"]);
}

#[test]
fn a_name_is_held_by_one_agent_until_it_leaves() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let claim = Op::Name("desk".into());
    let holder =
        simulator.launch_agent(0, vec![claim.clone(), Op::Sleep(SECOND), jump_op("beta"), RECEIVE]);
    simulator.run_for(100);
    simulator.restart_host(0);
    let errors = simulator.run_script(0, vec![claim.clone(), Op::Name("17".into())]).errors;
    assert_eq!(errors, [Error::AliasTaken { name: "desk".into(), holder }, Error::BadAlias]);
    simulator.run_for(2 * SECOND);
    assert_eq!(simulator.run_script(0, vec![claim]).errors, []);
}

#[test]
fn unknown_addressees_and_huge_messages_are_errors() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let ended = simulator.launch_agent(1, Vec::new());
    simulator.wait_for_agent(&ended);
    let ids =
        ["alpha/99", "beta/99", "beta/1", "omega/1", "desk"].map(|id| Recipient::Id(id.into()));
    let sends = ids
        .into_iter()
        .chain([build_address("beta", "desk")])
        .map(|to| Op::Send(to, String::new()));
    let expected = [
        Error::UnknownAgent("alpha/99".into()),
        Error::UnknownAgent("beta/99".into()),
        Error::UnknownAgent("beta/1".into()),
        Error::UnknownHost("omega".into()),
        NameError::Unknown(parse_name("desk")).into(),
        Error::UnknownAlias { host: parse_name("beta"), name: "desk".into() },
    ];
    assert_eq!(simulator.run_script(0, sends.collect()).errors, expected);

    let id = simulator.launch_agent(0, vec![RECEIVE]);
    let (me, huge) = (Address::Word(id.to_string()), "x".repeat(MAX_TEXT + 1));
    let sent = simulator.with_node(0, |node| node.send_message(&id, &me, 0, &huge));
    assert!(matches!(sent, Poll::Ready(Err(Error::TooLarge { .. }))));
}

#[test]
fn mail_finds_an_agent_whose_home_is_off() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma", "(laptop)"]);
    let id = simulator.launch_agent(3, vec![jump_op("beta"), jump_op("gamma"), RECEIVE, RECEIVE]);
    simulator.run_for(SECOND);
    simulator.stop_host(3);
    simulator.stop_host(1);
    simulator.run_script(0, vec![send_op(&id, "one"), send_op(&id, "two")]);
    simulator.wait_until(|simulator| simulator.get_node(2).list_local_agents().count() == 0);
    simulator.start_host(3);
    assert_eq!(simulator.wait_for_agent(&id).list_message_texts(), ["one", "two"]);
}

#[test]
fn mail_waits_for_days_and_outlives_its_sender() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator.launch_agent(1, vec![Op::Name("desk".into()), RECEIVE, RECEIVE]);
    simulator.run_for(SECOND);
    simulator.stop_host(1);
    simulator.run_script(0, vec![send_op(&id, "by id")]);
    let by_name =
        simulator.launch_agent(0, vec![Op::Send(build_address("beta", "desk"), "by name".into())]);
    simulator.run_for(SECOND);
    assert_eq!(simulator.get_status(&by_name).state, State::WaitingForHost);
    simulator.hosts.iter_mut().for_each(|machine| machine.clock_skew = 20 * DAY as i64);
    simulator.restart_host(0);
    simulator.start_host(1);
    assert_eq!(simulator.wait_for_agent(&id).list_message_texts(), ["by id", "by name"]);
}

#[test]
fn the_security_facts_tell_who_could_have_written_a_message() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let device = simulator.add_host("delta");
    simulator
        .enrol_host(0, device, InviteOptions { same_owner: true, ..InviteOptions::default() })
        .unwrap();
    let id = simulator.launch_agent(1, vec![RECEIVE, RECEIVE, RECEIVE, jump_op("gamma"), RECEIVE]);
    let script = vec![
        send_op(&id, "from home"),
        jump_op("delta"),
        send_op(&id, "from another device"),
        jump_op("gamma"),
        send_op(&id, "from a stranger's host"),
        jump_op("alpha"),
        send_op(&id, "passed on"),
    ];
    simulator.run_script(0, script);
    let build_security =
        |server: &str, owner_authenticated, server_authenticated, confidence| Security {
            owner: "alpha".into(),
            server: server.into(),
            owner_authenticated,
            server_authenticated,
            confidence,
        };
    let seen: Vec<_> =
        simulator.wait_for_agent(&id).received.into_iter().map(|it| it.security).collect();
    let expected = [
        build_security("alpha", true, true, 90),
        build_security("delta", true, true, 50),
        build_security("gamma", false, true, 50),
        build_security("alpha", false, false, 50),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_full_mailbox_slows_its_sender_and_loses_nothing() {
    for sender_host in [0, 1] {
        let mut simulator = Simulator::new(&["alpha", "beta"]);
        set_small_limits(&mut simulator);
        let id =
            simulator.launch_agent(0, [vec![Op::Sleep(5 * SECOND)], vec![RECEIVE; 50]].concat());
        let sender = simulator.launch_agent(sender_host, vec![send_op(&id, "x"); 50]);
        simulator.run_for(4 * SECOND);
        assert!(simulator.hosts[sender_host].disk.agents[&sender].next <= 4 + 4 + 2);
        simulator.run_for(3 * SECOND);
        assert!(simulator.has_ended(&id), "the sender is told at once when there is room");
    }
}

#[test]
fn one_sender_cannot_starve_the_awaited_sender() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    set_small_limits(&mut simulator);
    let id = simulator.launch_agent(0, vec![Op::Receive(Some(build_address("beta", "friend")))]);
    simulator.launch_agent(1, vec![send_op(&id, "noise"); 50]);
    simulator.run_for(SECOND);
    simulator.run_script(1, vec![Op::Name("friend".into()), send_op(&id, "signal")]);
    assert_eq!(simulator.wait_for_agent(&id).list_message_texts(), ["signal"]);
}

#[test]
fn an_agent_that_fills_its_own_mailbox_gets_an_error_and_does_not_hang() {
    let mut simulator = Simulator::new(&["alpha"]);
    set_small_limits(&mut simulator);
    let errors =
        simulator.run_script(0, vec![Op::Send(Recipient::Root, "x".into()); 4 + 4 + 2 + 1]).errors;
    assert_eq!(errors, [Error::OwnMailboxFull]);
}

#[test]
fn nothing_is_kept_of_messages_that_have_been_read() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator.launch_agent(0, vec![RECEIVE; 301]);
    simulator.launch_agent(1, [vec![send_op(&id, "x"); 300], vec![RECEIVE]].concat());
    simulator.run_for(10 * SECOND);
    assert_eq!(simulator.hosts[0].disk.agents[&id].received.len(), 300);
    for machine in &simulator.hosts {
        let kinds =
            [RecordKind::Envelope, RecordKind::Unread, RecordKind::OutOfOrder, RecordKind::Contact];
        assert_eq!(kinds.map(|kind| machine.disk.count_records(kind)), [0, 0, 0, 1]);
    }
    assert_eq!(simulator.count_frames_containing("Packet(Envelope("), 300);
}

#[test]
fn mail_is_not_sent_to_a_host_that_may_yet_lose_the_agent() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma"]);
    let script = vec![jump_op("beta"), Op::Print("hello".into()), jump_op("gamma"), RECEIVE];
    let id = simulator.launch_agent(0, script);
    // Gamma passes on the output that came with the agent, before the arrival is on its disk.
    simulator.wait_until(|simulator| simulator.get_node(2).get_credentials(&id).is_some());
    simulator.run_for(3);
    assert!(
        simulator.count_frames_containing("Packet(Output(") == 2
            && simulator.hosts[2].disk.agents.is_empty()
    );
    assert_eq!(simulator.get_status(&id).host, parse_name("beta"));
}
