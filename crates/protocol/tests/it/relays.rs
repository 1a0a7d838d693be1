//! Hosts with outbound connections only, and the members that relay for them.

use wayfare_protocol::{Error, LinkState, RecordKind};

use crate::simulator::{DAY, Op, SECOND, Simulator, jump_op, parse_name, queued_jump_op, send_op};

#[test]
fn a_job_goes_between_hosts_that_are_never_online_together() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
    simulator.stop_host(2);
    let script = vec![queued_jump_op("server"), Op::Receive(None), Op::Print("top secret".into())];
    let id = simulator.launch_agent(1, script);
    simulator.run_for(SECOND);
    simulator.stop_host(1);
    simulator.restart_host(0);
    simulator.start_host(2);
    simulator.run_for(SECOND);
    simulator.run_script(2, vec![send_op(&id, "go")]);
    simulator.run_for(SECOND);
    simulator.stop_host(2);
    simulator.restart_host(0);
    let hub = &simulator.hosts[0].disk;
    let mut stored = hub.blobs.values().chain(hub.records.values());
    assert!(!stored.any(|bytes| bytes.windows(6).any(|word| word == b"secret")));
    simulator.start_host(1);
    assert_eq!(simulator.wait_for_agent(&id).ran_on, ["server"]);
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[1].disk.get_output(&id), "top secret");
    simulator.start_host(2);
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[0].disk.count_records(RecordKind::Blob), 0);
}

#[test]
fn a_jump_that_does_not_wait_needs_its_destination_to_be_online() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
    assert_eq!(simulator.run_script(1, vec![jump_op("server")]).ran_on, ["server"]);
    assert_eq!(
        simulator.get_node(1).get_link_state(&parse_name("server")),
        LinkState::Relayed(parse_name("hub"))
    );
    simulator.run_for(5 * SECOND);
    simulator.crash_host(2, false);
    let errors = simulator.run_script(1, vec![jump_op("server")]).errors;
    assert!(matches!(errors[..], [Error::Unreachable { .. }]));
}

#[test]
fn any_member_that_both_reach_will_relay() {
    let mut simulator = Simulator::new(&["a", "b", "c", "d", "e", "(laptop)", "(server)"]);
    (0..4).for_each(|hub| simulator.partition_hosts(hub, 6, true));
    simulator.run_for(60 * SECOND);
    assert_eq!(simulator.run_script(5, vec![jump_op("server")]).ran_on, ["server"]);
    assert_eq!(
        simulator.get_node(5).get_link_state(&parse_name("server")),
        LinkState::Relayed(parse_name("e"))
    );
}

#[test]
fn a_relay_that_alters_what_it_holds_only_causes_delay() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
    simulator.stop_host(2);
    let id = simulator.launch_agent(1, vec![queued_jump_op("server")]);
    simulator.run_for(SECOND);
    simulator.stop_host(1);
    simulator.hosts[0].disk.blobs.values_mut().for_each(|blob| *blob.last_mut().unwrap() ^= 1);
    simulator.start_host(2);
    simulator.run_for(SECOND);
    assert!(simulator.hosts[2].notices.iter().any(|notice| notice.contains("cannot decrypt")));
    simulator.start_host(1);
    assert_eq!(simulator.wait_for_agent(&id).ran_on, ["server"]);
}

#[test]
fn a_relay_limits_the_size_and_age_of_stored_packets() {
    let mut simulator = Simulator::new(&["hub", "(laptop)", "(server)"]);
    simulator.hosts[0].limits.relayed_bytes = 10_000;
    simulator.restart_host(0);
    simulator.stop_host(2);
    let ids = [(); 5].map(|()| simulator.launch_agent(1, vec![queued_jump_op("server")]));
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[0].disk.count_records(RecordKind::RelayedPacket), 2);
    simulator.stop_host(1);
    simulator.hosts[0].clock_skew = 31 * DAY as i64;
    simulator.run_for(60 * SECOND);
    assert_eq!(simulator.hosts[0].disk.count_records(RecordKind::Blob), 0);
    (1..3).for_each(|host| simulator.start_host(host));
    assert!(ids.iter().all(|id| simulator.wait_for_agent(id).ran_on == ["server"]));
}
