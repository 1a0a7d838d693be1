//! Migrations: jumps and spawned children, and each of their failure modes.

use std::time::Duration;

use wayfare_engine::AgentFault;
use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{
    AgentId, Error, ExitKind, Launch, MigrationRejection, RecordKind, Settlement, State,
};

use crate::simulator::{
    Agent, DAY, Op, Recipient, SECOND, Simulator, jump_op, parse_name, queued_jump_op,
    with_deadline,
};

const WAIT: DeliveryOptions = DeliveryOptions { wait: true, timeout: None };

fn create_three_hosts() -> Simulator {
    Simulator::new(&["alpha", "beta", "gamma"])
}

fn list_error_kinds(errors: &[Error]) -> Vec<AgentFault> {
    errors.iter().map(Error::kind).collect()
}

/// Launches a jump to beta, and crashes beta just as the offer reaches it.
fn launch_in_doubt_jump(simulator: &mut Simulator, options: DeliveryOptions) -> AgentId {
    let id = simulator.launch_agent(0, vec![Op::Jump("beta".into(), options)]);
    simulator.wait_until(|simulator| simulator.count_frames_containing("Offer(") > 0);
    simulator.crash_host(1, false);
    id
}

#[test]
fn an_agent_tours_hosts_by_name_and_by_address() {
    let mut simulator = create_three_hosts();
    let address = simulator.hosts[2].address.clone().unwrap();
    let agent = simulator
        .run_script(0, vec![jump_op("BETA"), jump_op("beta"), jump_op(&address), jump_op("alpha")]);
    assert_eq!(agent.ran_on, ["beta", "gamma", "alpha"]);
    assert_eq!(agent.errors, []);
}

#[test]
fn credentials_name_every_host_on_the_route_and_children_inherit_them() {
    let mut simulator = create_three_hosts();
    let launch = Launch { grants: vec!["read:/tmp".into()], ..Launch::new(b"") };
    let child = Op::Submit("alpha".into(), DeliveryOptions::default(), vec![Op::Receive(None)]);
    let script =
        vec![Op::Sleep(SECOND), jump_op("beta"), jump_op("alpha"), child, Op::Receive(None)];
    let id = simulator.launch_agent_with(0, launch, script);
    assert!(!simulator.get_node(0).get_credentials(&id).unwrap().has_left_home());
    simulator.run_for(2 * SECOND);
    assert_eq!(simulator.get_node(0).list_local_agents().count(), 2);
    for local_agent in simulator.get_node(0).list_local_agents() {
        let credentials = simulator.get_node(0).get_credentials(local_agent).unwrap();
        assert!(credentials.has_left_home());
        assert!(credentials.list_visited_hosts().eq([&parse_name("alpha"), &parse_name("beta")]));
        assert_eq!((credentials.hops(), credentials.root()), (2, &id));
        assert_eq!(credentials.grants(), ["read:/tmp"]);
    }
}

#[test]
fn a_jump_takes_two_commits_and_one_transfer() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let id = simulator.with_node(0, |node| node.launch_agent(Launch::new(b"")));
    simulator.run_for(500);
    let commits =
        |simulator: &Simulator| simulator.hosts.iter().map(|it| it.disk.commits).sum::<u64>();
    let (before, sent) = (commits(&simulator), simulator.network.history.len());
    let image = Agent::new(vec![jump_op("beta")]).to_image();
    simulator
        .with_node(0, |node| node.start_jump(&id, "beta", DeliveryOptions::default(), image))
        .unwrap();
    simulator
        .wait_until(|simulator| simulator.hosts[1].process.as_ref().unwrap().running.contains(&id));
    assert_eq!(commits(&simulator) - before, 2);
    let from_source = simulator.network.history[sent..].iter().filter(|(from, ..)| *from == 0);
    let descriptions: Vec<_> =
        from_source.map(|it| wayfare_protocol::describe_frame(&it.2).unwrap()).collect();
    assert_eq!(descriptions.len(), 2, "{descriptions:?}");
    assert!(descriptions[0].starts_with("Packet(Identity(Progress"));
    assert!(descriptions[1].starts_with("Packet(Offer"));
}

#[test]
fn a_crashed_or_unknown_host_fails_fast_and_the_agent_continues() {
    for (keeps_power, max_duration) in [(true, SECOND), (false, 6 * SECOND)] {
        let mut simulator = create_three_hosts();
        simulator.run_for(5 * SECOND);
        simulator.crash_host(1, keeps_power);
        let start_time = simulator.now;
        let agent =
            simulator.run_script(0, vec![jump_op("beta"), jump_op("nowhere"), jump_op("gamma")]);
        assert_eq!(list_error_kinds(&agent.errors), [AgentFault::Unreachable; 2]);
        assert_eq!(agent.ran_on, ["gamma"]);
        assert!(simulator.now - start_time < max_duration);
    }
}

#[test]
fn a_host_that_has_just_restarted_is_reachable() {
    let mut simulator = Simulator::new(&["alpha", "beta", "gamma", "delta", "omega"]);
    simulator.stop_host(4);
    simulator.launch_agent(3, vec![queued_jump_op("omega")]);
    simulator.run_for(100 * SECOND);
    simulator.start_host(4);
    assert_eq!(simulator.run_script(3, vec![jump_op("omega")]).errors, []);
}

#[test]
fn a_waiting_jump_survives_restarts_until_the_host_is_back() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.stop_host(1);
    let id = simulator.launch_agent(0, vec![queued_jump_op("beta")]);
    simulator.run_for(SECOND);
    simulator.restart_host(0);
    simulator.run_for(60 * SECOND);
    assert_eq!(simulator.get_status(&id).state, State::WaitingForHost);
    assert_eq!(simulator.get_status(&id).destination, Some(parse_name("beta")));
    simulator.start_host(1);
    assert_eq!(simulator.wait_for_agent(&id).ran_on, ["beta"]);
}

#[test]
fn a_deadline_is_kept_while_no_offer_has_left() {
    let mut simulator = create_three_hosts();
    simulator.stop_host(1);
    let start_time = simulator.now;
    let agent = simulator.run_script(0, vec![Op::Jump("beta".into(), with_deadline(2 * SECOND))]);
    assert_eq!(agent.errors, [Error::Timeout(parse_name("beta"))]);
    assert!((2 * SECOND..3 * SECOND).contains(&(simulator.now - start_time)));
}

#[test]
fn once_an_offer_has_left_only_the_destination_can_time_it_out() {
    let mut simulator = create_three_hosts();
    let id = launch_in_doubt_jump(&mut simulator, with_deadline(SECOND));
    simulator.run_for(600 * SECOND);
    assert!(simulator.get_node(0).is_leaving(&id));
    assert_eq!(simulator.get_status(&id).state, State::InDoubt);
    simulator.start_host(1);
    assert_eq!(simulator.wait_for_agent(&id).errors, [Error::Timeout(parse_name("beta"))]);
}

#[test]
fn an_owner_can_settle_a_jump_either_way() {
    let mut simulator = create_three_hosts();
    let id = launch_in_doubt_jump(&mut simulator, DeliveryOptions::default());
    simulator.with_node(0, |node| node.settle_migration(&id, Settlement::Resume)).unwrap();
    assert_eq!(list_error_kinds(&simulator.wait_for_agent(&id).errors), [AgentFault::Unreachable]);
    let again = simulator.with_node(0, |node| node.settle_migration(&id, Settlement::Resume));
    assert_eq!(again, Err(Error::NotInDoubt(id)));

    let mut simulator = create_three_hosts();
    let id = launch_in_doubt_jump(&mut simulator, DeliveryOptions::default());
    simulator.with_node(0, |node| node.settle_migration(&id, Settlement::Abandon)).unwrap();
    assert!(simulator.wait_for_exit(&id).text.contains("lost on host beta"));
}

#[test]
fn a_jump_that_was_settled_is_withdrawn_from_the_relays() {
    let mut simulator = create_three_hosts();
    simulator.stop_host(1);
    let id = simulator.launch_agent(0, vec![queued_jump_op("beta"), Op::Receive(None)]);
    simulator.run_for(SECOND);
    simulator.with_node(0, |node| node.settle_migration(&id, Settlement::Resume)).unwrap();
    simulator.run_for(SECOND);
    simulator.start_host(1);
    simulator.run_for(60 * SECOND);
    assert_eq!(simulator.get_node(1).list_local_agents().count(), 0);
}

#[test]
fn a_refusal_gives_its_reason() {
    let mut simulator = create_three_hosts();
    simulator.rejecting_hosts.insert(1);
    let agent = simulator.run_script(0, vec![queued_jump_op("beta")]);
    assert_eq!(agent.errors[0].to_string(), "host beta refused the agent: no visitors today");
}

#[test]
fn another_version_is_refused_with_both_numbers() {
    let mut simulator = create_three_hosts();
    simulator.stop_host(1);
    simulator.run_for(SECOND);
    simulator.network.other_version_host = Some(1);
    simulator.start_host(1);
    let error = simulator.run_script(0, vec![jump_op("beta")]).errors.remove(0);
    assert_eq!(error, Error::Version { host: "beta".into(), theirs: 2, ours: 1 });
    assert_eq!(error.kind(), AgentFault::Refused);
}

#[test]
fn an_image_damaged_on_disk_fails_the_jump() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    simulator.stop_host(1);
    let id = simulator.launch_agent(0, vec![queued_jump_op("beta")]);
    simulator.run_for(SECOND);
    simulator.hosts[0].disk.blobs.values_mut().for_each(|blob| blob[0] ^= 1);
    simulator.start_host(1);
    let errors = simulator.wait_for_agent(&id).errors;
    assert!(matches!(errors[..], [Error::Refused { rejection: MigrationRejection::Image(_), .. }]));
}

#[test]
fn replayed_transfers_are_refused_after_a_restart() {
    let mut simulator = create_three_hosts();
    simulator
        .run_script(0, vec![jump_op("beta"), jump_op("alpha"), jump_op("beta"), jump_op("gamma")]);
    (0..3).for_each(|host| simulator.restart_host(host));
    simulator.run_for(SECOND);
    let offers = simulator.count_frames_containing("Offer(");
    (0..simulator.network.history.len()).for_each(|index| simulator.replay_frame(index));
    assert_eq!(simulator.count_frames_containing("Offer("), 2 * offers);
    simulator.run_for(SECOND);
    assert!((0..3).all(|host| simulator.get_node(host).list_local_agents().count() == 0));
}

#[test]
fn budgets_for_hops_and_children_run_out() {
    let mut simulator = create_three_hosts();
    let launch = Launch { hops: 2, children: 2, ..Launch::new(b"") };
    let child = Op::Submit("gamma".into(), DeliveryOptions::default(), Vec::new());
    let mut script = vec![jump_op("beta"), jump_op("gamma"), jump_op("alpha")];
    script.extend(vec![child; 3]);
    let id = simulator.launch_agent_with(0, launch, script);
    let agent = simulator.wait_for_agent(&id);
    assert_eq!(agent.errors, [Error::NoHops(2), Error::NoChildren { requested: 1, remaining: 0 }]);
    assert_eq!(list_error_kinds(&agent.errors), [AgentFault::Limit; 2]);
}

#[test]
fn a_failed_spawn_costs_no_budget() {
    let mut simulator = create_three_hosts();
    simulator.stop_host(1);
    let child = |host: &str| Op::Submit(host.into(), DeliveryOptions::default(), Vec::new());
    let launch = Launch { children: 1, ..Launch::new(b"") };
    let id = simulator.launch_agent_with(
        0,
        launch,
        vec![child("beta"), child("gamma"), Op::Receive(None)],
    );
    let agent = simulator.wait_for_agent(&id);
    assert_eq!(list_error_kinds(&agent.errors), [AgentFault::Unreachable]);
    assert_eq!((agent.received[0].code, agent.list_message_texts()), (0, vec!["finished"]));
    assert_eq!(simulator.get_node(0).iter_statuses().count(), 2);
}

#[test]
fn the_default_budget_reaches_five_hundred_children() {
    let mut simulator = Simulator::new(&["alpha"]);
    let agent = simulator.run_script(0, vec![Op::Submit("alpha".into(), WAIT, Vec::new()); 500]);
    assert_eq!(agent.children.len(), 500);
}

#[test]
fn a_queued_child_does_not_block_its_parent_and_gets_its_mail() {
    let mut simulator = create_three_hosts();
    simulator.stop_host(1);
    let child = vec![Op::Receive(None), Op::Send(Recipient::Root, "got it".into())];
    let submit = Op::Submit("beta".into(), WAIT, child);
    let id = simulator.launch_agent(
        0,
        vec![submit, Op::Send(Recipient::LastChild, "hi".into()), Op::Receive(None)],
    );
    simulator.run_for(SECOND);
    let states: Vec<_> = simulator.get_node(0).iter_statuses().map(|status| status.state).collect();
    assert_eq!(states, [State::Receiving, State::WaitingForHost]);
    simulator.start_host(1);
    assert_eq!(simulator.wait_for_agent(&id).list_message_texts(), ["got it"]);
}

#[test]
fn an_agent_expires_wherever_it_is_and_is_forgotten_in_time() {
    let mut simulator = create_three_hosts();
    let launch = Launch { lifetime: Some(Duration::from_secs(5)), ..Launch::new(b"") };
    let id = simulator.launch_agent_with(0, launch, vec![jump_op("beta"), Op::Receive(None)]);
    assert_eq!(simulator.wait_for_exit(&id).how, ExitKind::Expired);
    // The clock step closes the links, and a report that is not acknowledged by then is repeated.
    simulator.run_for(SECOND);
    simulator.hosts.iter_mut().for_each(|machine| machine.clock_skew = 31 * DAY as i64);
    simulator.run_for(60 * SECOND);
    assert_eq!(simulator.get_node(0).get_status(&id), None);
    assert!(
        simulator
            .hosts
            .iter()
            .all(|machine| machine.disk.count_records(RecordKind::ForwardingEntry) == 0)
    );
}

#[test]
fn nothing_grows_with_the_number_of_hops() {
    let size_after = |rounds| {
        let mut simulator = create_three_hosts();
        let mut script = vec![[jump_op("beta"), jump_op("gamma")]; rounds].concat();
        script.push(Op::Receive(None));
        let id = simulator.launch_agent(0, script);
        simulator.wait_until(|simulator| simulator.get_status(&id).hops as usize == 2 * rounds);
        simulator.run_for(SECOND);
        simulator.hosts.iter().map(|machine| machine.disk.get_record_bytes()).sum::<usize>()
    };
    // Only the numbers themselves get longer.
    assert!(size_after(200) < size_after(70) * 11 / 10);
}
