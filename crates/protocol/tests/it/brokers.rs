//! Broker messages: a committed sample, and corruptions of it.
//!
//! The transports themselves are tested with real servers, in the root crate.

use std::collections::BTreeMap;
use std::task::Poll;

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{
    Action, Broker, Config, Event, Image, InviteOptions, Launch, Limits, LinkId, Node, SecretKey,
    Time, TransportAddresses, TransportCommand, WIRE_VERSION,
};

use crate::formats::{load_sample, mutate_bytes};
use crate::simulator::{TestRng, parse_name};

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

/// Beta's records, the records of the key-value store, and the messages in beta's mailbox.
type Sample = (Rows, Vec<Vec<u8>>, Vec<Vec<u8>>);

struct Host {
    node: Node,
    link: LinkId,
    records: Rows,
}

impl Host {
    fn open(host: &str, records: Rows) -> Self {
        let (keys, entropy) = (vec![SecretKey::from_bytes([host.as_bytes()[0]; 32])], [9; 32]);
        let (name, limits) = (parse_name(host), Limits::default());
        let config = Config { owner: name.clone(), name, address: None, keys, entropy, limits };
        let mut node = Node::open(config, Time::from_millis(0), records.clone()).unwrap();
        node.set_transports(TransportAddresses { cluster: true, ..TransportAddresses::default() })
            .unwrap();
        let (link, _) = node.attach_broker(Broker::Cluster);
        Self { node, link, records }
    }

    /// Handles `events`, commits all resulting batches, and returns the node's actions.
    fn handle_events(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Action> {
        events.into_iter().for_each(|event| self.node.handle_transport_event(self.link, event));
        let mut actions = Vec::new();
        loop {
            actions.extend(std::iter::from_fn(|| self.node.poll_action()));
            let Some(batch) = self.node.take_batch() else { return actions };
            for write in batch.writes.iter().filter(|write| !write.blob) {
                match write.value.clone() {
                    Some(value) => self.records.insert(write.key.clone(), value),
                    None => self.records.remove(&write.key),
                };
            }
            self.node.handle_persisted(batch.into_persisted());
        }
    }
}

/// Returns the key-value records and the messages that `actions` send.
fn split_outgoing(actions: Vec<Action>) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let (mut records, mut messages) = (Vec::new(), Vec::new());
    for action in actions {
        match action {
            Action::Transport { command: TransportCommand::PutRecord { bytes, .. }, .. } => {
                records.extend(bytes)
            }
            Action::Transport { command: TransportCommand::Message { bytes, .. }, .. } => {
                messages.push(bytes)
            }
            _ => {}
        }
    }
    (records, messages)
}

fn to_message_events(messages: Vec<Vec<u8>>) -> impl Iterator<Item = Event> {
    (0..).zip(messages).map(|(number, bytes)| Event::Message { number: Some(number), bytes })
}

/// Beta joins through the cluster and goes off. Alpha then makes it an admin and sends it an agent.
fn load_broker_sample() -> Sample {
    load_sample(&format!("post-{WIRE_VERSION}.bin"), || {
        let [mut alpha, mut beta] = ["alpha", "beta"].map(|host| Host::open(host, Rows::new()));
        beta.node
            .join_network(&alpha.node.create_invitation(InviteOptions::default()).unwrap().1, None)
            .unwrap();
        let (mut kv_records, _) = split_outgoing(alpha.handle_events([Event::Open(Vec::new())]));
        let (_, application) = split_outgoing(beta.handle_events([Event::Open(Vec::new())]));
        let (records, mut messages) =
            split_outgoing(alpha.handle_events(to_message_events(application)));
        beta.handle_events(to_message_events(messages.clone()));
        kv_records.extend(records);

        alpha.node.grant_admin("beta").unwrap();
        assert_eq!(alpha.node.poll_reachability(&parse_name("beta")), Poll::Pending);
        kv_records.extend(
            split_outgoing(alpha.handle_events([Event::PresenceUpdate {
                host: parse_name("beta"),
                present: true,
            }]))
            .0,
        );
        let id = alpha.node.launch_agent(Launch::new(b""));
        let image = Image { language: "tcl".into(), bytes: b"state".to_vec() };
        alpha
            .node
            .start_jump(&id, "beta", DeliveryOptions { wait: true, timeout: None }, image)
            .unwrap();
        messages.extend(split_outgoing(alpha.handle_events([])).1);
        (beta.records, kv_records, messages)
    })
}

fn list_inbound_images(actions: &[Action]) -> Vec<&[u8]> {
    let images = actions.iter().filter_map(|action| match action {
        Action::Admit(migration) => Some(&migration.image.bytes[..]),
        _ => None,
    });
    images.collect()
}

#[test]
fn the_sample_messages_decode_unchanged_and_duplicates_are_ignored() {
    let (records, kv_records, messages) = load_broker_sample();
    let mut beta = Host::open("beta", records);
    assert!(beta.node.get_name_server_keys().is_none());
    beta.handle_events([Event::Open(kv_records)]);
    assert!(beta.node.get_name_server_keys().is_some());
    assert_eq!(
        list_inbound_images(
            &beta.handle_events(to_message_events([messages.clone(), messages].concat()))
        ),
        [b"state"]
    );
}

#[test]
fn an_altered_message_is_acknowledged_and_changes_nothing() {
    let (records, kv_records, messages) = load_broker_sample();
    let (mut beta, mut rng) = (Host::open("beta", records), TestRng::new(1));
    beta.handle_events([Event::Open(Vec::new())]);
    let before = beta.records.clone();
    for original in kv_records.iter().chain(&messages).cycle().take(400) {
        let bytes = mutate_bytes(&mut rng, original);
        if bytes != *original {
            let actions = beta.handle_events(
                [Event::RecordUpdated(bytes.clone())]
                    .into_iter()
                    .chain(to_message_events(vec![bytes])),
            );
            assert!(list_inbound_images(&actions).is_empty());
            assert!(matches!(
                actions.last(),
                Some(Action::Transport { command: TransportCommand::Acknowledge(0), .. })
            ));
        }
    }
    assert_eq!(beta.records, before);
}
