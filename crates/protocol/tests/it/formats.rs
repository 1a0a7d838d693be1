//! The wire and store formats: committed samples, and damage to them.
//!
//! The samples of a version are written once, by `WAYFARE_WRITE_SAMPLES=1 cargo test formats`, and
//! never changed. If these tests fail after a change to a type, the change needs a new version.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{
    AgentId, Attachment, FetchRequest, FetchTarget, InviteOptions, Launch, MAX_HANDSHAKE_FRAME,
    OpenError, RecordKind, STORE_VERSION, SecretKey, WIRE_VERSION, WireError, describe_frame,
    reencode_frame,
};

use crate::simulator::{
    Agent, HOUR, Op, Recipient, SECOND, SimulatedHost, Simulator, TestRng, jump_op, parse_name,
    queued_jump_op, send_op, with_deadline,
};

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

/// A host's name, address, key, records, blobs and agents.
type StoredHost = (String, Option<String>, [u8; 32], Rows, Rows, BTreeMap<AgentId, Agent>);

/// Returns a network with every kind of operation in progress, and with the laptop and the server
/// stopped.
fn create_busy_simulator() -> Simulator {
    let mut simulator = Simulator::new(&["alpha", "beta", "(laptop)", "(server)"]);
    simulator.with_node(0, |node| node.create_invitation(InviteOptions::default())).unwrap();
    let receive = Op::Receive(None);
    simulator.hosts[1].limits.unread = 1;
    simulator.restart_host(1);
    let desk = vec![Op::Name("desk".into()), Op::Sleep(SECOND), receive.clone(), receive.clone()];
    simulator.launch_agent(1, desk);
    simulator.run_script(
        0,
        vec![Op::Send(Recipient::At("beta".into(), "desk".into()), "hello".into()); 2],
    );
    let library = Op::Padding((0..20_000_u32).map(|n| (n % 97 * (n / 997)) as u8).collect());
    simulator.launch_agent(0, vec![library, jump_op("beta"), Op::Receive(None)]);
    let file_name = "notes.txt".to_owned().try_into().unwrap();
    let files = vec![Attachment { name: file_name, size: 9, mode: 0o644, checksum: [7; 32] }];
    let with_file = Launch { files, ..Launch::new(b"script") };
    let script = vec![jump_op("beta"), Op::Print("hello".into()), receive.clone()];
    let victim = simulator.launch_agent_with(0, with_file.clone(), script);
    simulator.run_for(2 * SECOND);
    simulator.with_node(1, |node| {
        let target = FetchTarget::File {
            credentials: node.get_credentials(&victim).unwrap().clone().into(),
            index: 0,
        };
        node.request_file_chunk(
            &parse_name("alpha"),
            FetchRequest { target, number: 1, offset: 5, length: 4 },
        );
    });
    simulator.run_for(SECOND);
    simulator.with_node(0, |node| node.kill_agent(&victim)).unwrap();
    let child = Op::Submit("alpha".into(), DeliveryOptions::default(), Vec::new());
    let tour =
        [jump_op("alpha"), jump_op("beta"), child, Op::Seal("42".into()), Op::Sleep(5 * SECOND)];
    let rest = [Op::Print("done".into()), queued_jump_op("server"), receive.clone(), receive];
    let mobile_agent = simulator.launch_agent_with(2, with_file, [&tour[..], &rest].concat());
    let stray =
        simulator.launch_agent(3, vec![jump_op("laptop"), jump_op("beta"), Op::Receive(None)]);
    simulator.run_for(SECOND);
    simulator.stop_host(2);
    simulator.stop_host(3);
    simulator.run_for(10 * SECOND);
    simulator.run_script(0, vec![send_op(&mobile_agent, "hello"), send_op(&stray, "found you")]);
    simulator.launch_agent(0, vec![Op::Jump("beta".into(), with_deadline(7))]);
    simulator
        .with_node(0, |node| {
            node.submit_admin_command(&[parse_name("beta"), parse_name("server")], "do".into())
        })
        .unwrap();
    assert!(
        simulator
            .with_node(0, |node| node.send_remote_query(&parse_name("beta"), b"well?", 1))
            .is_ready()
    );
    let (invitation, _) =
        simulator.with_node(0, |node| node.create_invitation(InviteOptions::default())).unwrap();
    simulator.with_node(0, |node| node.revoke_invitation(&invitation)).unwrap();
    simulator.with_node(0, |node| node.appoint_name_server("beta", false)).unwrap();
    simulator.run_for(20 * SECOND);
    simulator
}

pub fn load_sample<T: serde::Serialize + serde::de::DeserializeOwned>(
    file: &str,
    generate: fn() -> T,
) -> T {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(file);
    if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() && !path.exists() {
        std::fs::write(&path, postcard::to_stdvec(&generate()).unwrap()).unwrap();
    }
    postcard::from_bytes(&std::fs::read(path).unwrap()).unwrap()
}

/// Returns the variant names before the first field of `description`, such as `PacketOffer`.
fn parse_frame_kind(description: &str) -> String {
    description.split(['(', ' ']).take(1 + usize::from(description.starts_with("Packet"))).collect()
}

/// The longest frame of each kind, with its `Debug` text when the sample was written.
/// That text only labels a frame: Rust names are no part of the format.
fn load_sample_frames() -> Vec<(String, Vec<u8>)> {
    load_sample(&format!("wire-{WIRE_VERSION}.bin"), || {
        let mut frames: Vec<_> =
            create_busy_simulator().network.history.into_iter().map(|it| it.2).collect();
        frames.sort_by_key(Vec::len);
        let described = frames.into_iter().map(|frame| (describe_frame(&frame).unwrap(), frame));
        let kinds: BTreeMap<_, _> = described.map(|it| (parse_frame_kind(&it.0), it)).collect();
        kinds.into_values().collect()
    })
}

fn load_stored_hosts() -> Vec<SimulatedHost> {
    let hosts: Vec<StoredHost> = load_sample(&format!("store-{STORE_VERSION}.bin"), || {
        let stored = |SimulatedHost { name, address, keys, disk, .. }| {
            (name.to_string(), address, keys[0].to_bytes(), disk.records, disk.blobs, disk.agents)
        };
        create_busy_simulator().hosts.into_iter().map(stored).collect()
    });
    let machine = |(host, address, key, records, blobs, agents): StoredHost| {
        let mut machine = SimulatedHost::new(parse_name(&host), address, key);
        (machine.disk.records, machine.disk.blobs, machine.disk.agents) = (records, blobs, agents);
        machine.disk.written = 60 * SECOND;
        machine
    };
    hosts.into_iter().map(machine).collect()
}

pub fn mutate_bytes(rng: &mut TestRng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let index = rng.next_index(bytes.len());
    match rng.next_below(6) {
        0 => bytes.truncate(index),
        1 => bytes.insert(index, rng.next_bytes()[0]),
        // The largest numbers and lengths that fit in 32 and in 64 bits.
        2 => drop(bytes.splice(index..=index, [0xff, 0xff, 0xff, 0xff, 0x0f])),
        3 => drop(bytes.splice(index..=index, [0xff; 9].into_iter().chain([1]))),
        4 => bytes[index] = rng.next_below(4) as u8,
        _ => bytes[index] ^= 1 << rng.next_below(8),
    }
    bytes
}

#[test]
fn the_sample_frames_decode_and_encode_to_the_same_bytes() {
    let frames = load_sample_frames();
    assert_eq!(frames.len(), 38, "there is one of each kind of frame and packet");
    for (label, frame) in frames {
        assert_eq!(reencode_frame(&frame), Ok(frame), "{}", parse_frame_kind(&label));
    }
}

#[test]
fn the_sample_stores_open_and_their_agents_finish() {
    let mut simulator = Simulator::from_hosts(load_stored_hosts(), 0);
    (0..4).for_each(|host| simulator.start_host(host));
    let mobile_agent = "laptop/1".parse().unwrap();
    assert_eq!(simulator.wait_for_agent(&mobile_agent).list_message_texts(), ["finished", "hello"]);
    assert_eq!(
        simulator.get_node(2).open_seals(&mobile_agent),
        Ok(vec![(parse_name("beta"), "42".into())])
    );
    assert!(simulator.hosts.iter().all(|machine| machine.notices.is_empty()));
}

#[test]
fn truncated_padded_and_wrong_version_frames_are_rejected() {
    for (_, frame) in load_sample_frames() {
        assert!((0..frame.len()).all(|end| describe_frame(&frame[..end]).is_err()));
        assert_eq!(describe_frame(&[&frame[..], &[0]].concat()), Err(WireError::Damaged));
        let error = describe_frame(&[&[7, 0], &frame[2..]].concat()).unwrap_err().to_string();
        assert_eq!(error, "it speaks protocol version 7, and this host speaks version 1");
    }
}

#[test]
fn a_store_of_another_version_is_refused_with_both_numbers() {
    let mut machine = load_stored_hosts().remove(0);
    machine.disk.records.insert(vec![RecordKind::Version as u8, 7], Vec::new());
    assert_eq!(
        machine.open_node(0, [0; 32]).err(),
        Some(OpenError::Version { found: 7, supported: 1 })
    );
}

#[test]
fn a_non_member_is_served_nothing() {
    let mut simulator = Simulator::from_hosts(load_stored_hosts(), 0);
    simulator.start_host(0);
    simulator.run_for(SECOND);
    let (before, unknown_key) = (simulator.hosts[0].disk.commits, SecretKey::from_bytes([1; 32]));
    for (_, frame) in load_sample_frames() {
        simulator.with_node(0, |node| {
            let link = node.handle_accepted(unknown_key.public_key());
            node.handle_frame_bytes(link, &frame);
            assert_eq!(node.get_frame_limit(link), MAX_HANDSHAKE_FRAME);
        });
    }
    simulator.run_for(SECOND);
    assert_eq!(simulator.hosts[0].disk.commits, before);
}

/// Members send each other mutated frames, which reach the rules behind the decoder as well.
#[test]
fn mutated_frames_crash_no_host() {
    let frames = load_sample_frames();
    for seed in 0..40 {
        let mut simulator = Simulator::from_hosts(load_stored_hosts(), seed);
        (0..2).for_each(|host| simulator.start_host(host));
        let mut decoded = 0;
        for _ in 0..200 {
            let index = simulator.rng.next_index(frames.len());
            let frame = mutate_bytes(&mut simulator.rng, &frames[index].1);
            // A frame that does not decode only closes the link.
            if describe_frame(&frame).is_ok() {
                let from = simulator.rng.next_index(2);
                decoded += usize::from(simulator.inject_frame(from, 1 - from, frame));
                // A malicious member can violate the invariants, so the checker's result is
                // ignored.
                _ = simulator.run_until(simulator.now + 200, |_| false);
            }
        }
        assert!(decoded > 10);
    }
}

#[test]
fn a_damaged_record_is_quarantined_or_reported_and_crashes_no_host() {
    let mut opened = 0;
    for seed in 0..150 {
        let mut simulator = Simulator::from_hosts(load_stored_hosts(), seed);
        let host = simulator.rng.next_index(2);
        let records = &mut simulator.hosts[host].disk.records;
        let index = simulator.rng.next_index(records.len());
        let value = records.values_mut().nth(index).unwrap();
        let damaged = mutate_bytes(&mut simulator.rng, value);
        let is_damaged = std::mem::replace(value, damaged) != *value;
        if simulator.hosts[host].open_node(HOUR, [0; 32]).is_ok() {
            opened += 1;
            (0..4).for_each(|host| simulator.start_host(host));
            let noticed = simulator.hosts[host].notices.iter().any(|it| it.contains("set aside"));
            assert_eq!(noticed, is_damaged);
            _ = simulator.run_until(simulator.now + SECOND, |_| false);
        }
    }
    assert!((100..150).contains(&opened), "{opened}");
}

#[test]
fn an_agent_whose_mail_is_damaged_fails_and_other_agents_continue() {
    let mut simulator = Simulator::new(&["alpha", "beta"]);
    let script = vec![jump_op("beta"), Op::Sleep(9 * SECOND)];
    let (victim, neighbour) =
        (simulator.launch_agent(0, script.clone()), simulator.launch_agent(0, script));
    simulator.run_script(0, vec![send_op(&victim, "hello")]);
    simulator.run_for(SECOND);
    simulator.stop_host(1);
    let mut records = simulator.hosts[1].disk.records.iter_mut();
    records.find(|(key, _)| RecordKind::from_key(key) == Some(RecordKind::Unread)).unwrap().1[0] ^=
        1;
    simulator.start_host(1);
    assert!(simulator.wait_for_exit(&victim).text.ends_with("its Unread record is damaged"));
    assert_eq!(simulator.wait_for_agent(&neighbour).ran_on, ["beta"]);
}

/// `scripts/fuzz` starts from these.
#[test]
#[ignore = "writes the fuzzer's first inputs"]
fn write_fuzz_seeds() {
    let directory = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/corpus/wire");
    std::fs::create_dir_all(&directory).unwrap();
    for (description, frame) in load_sample_frames() {
        std::fs::write(directory.join(parse_frame_kind(&description)), frame).unwrap();
    }
}
