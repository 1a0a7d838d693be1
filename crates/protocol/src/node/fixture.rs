//! Nodes for the unit tests of the components.

use std::mem::take;

use super::event::NodeEvent;
use crate::{
    Action, AgentId, Config, Credentials, Image, InviteOptions, Launch, Limits, LinkId, Name, Node,
    SecretKey, Time,
};

pub(super) fn parse_name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Returns the founder of a single-member network, with no pending action, write or event.
pub(super) fn create_node(host: &str) -> Node {
    let seed = *blake3::hash(host.as_bytes()).as_bytes();
    let config = Config {
        name: parse_name(host),
        owner: parse_name(host),
        address: Some(format!("{host}:1")),
        keys: vec![SecretKey::from_bytes(seed)],
        entropy: seed,
        limits: Limits::default(),
    };
    let mut node = Node::open(config, Time::from_millis(1000), []).unwrap();
    drain_actions(&mut node);
    node
}

/// Commits the writes of `node` and returns all of its actions.
pub(super) fn drain_actions(node: &mut Node) -> Vec<Action> {
    let mut actions = Vec::new();
    loop {
        actions.extend(std::iter::from_fn(|| node.poll_action()));
        let Some(batch) = node.take_batch() else { return actions };
        node.handle_persisted(batch.into_persisted());
    }
}

/// Returns the events that a component has emitted, without dispatching them.
pub(super) fn take_events(node: &mut Node) -> Vec<NodeEvent> {
    take(&mut node.context.events)
}

pub(super) fn launch_agent(node: &mut Node) -> AgentId {
    node.launch_agent(Launch::new(b""))
}

pub(super) fn clone_credentials(node: &Node, id: &AgentId) -> Credentials {
    node.get_credentials(id).unwrap().clone()
}

pub(super) fn create_image() -> Image {
    Image { language: "tcl".into(), bytes: b"state".to_vec() }
}

/// Returns the founder `alpha` and the member `beta`, with no link between them.
pub(super) fn create_two_members() -> (Node, Node) {
    let (mut alpha, mut beta) = (create_node("alpha"), create_node("beta"));
    let (_, token) = alpha.create_invitation(InviteOptions::default()).unwrap();
    beta.join_network(&token, None).unwrap();
    let dialled = drain_actions(&mut beta).into_iter().find_map(|action| match action {
        Action::Dial { link, .. } => Some(link),
        _ => None,
    });
    let accepted = alpha.handle_accepted(beta.context.key.public_key());
    beta.handle_connected(dialled.unwrap(), alpha.context.key.public_key());
    forward_frames(&mut beta, &mut alpha, accepted);
    forward_frames(&mut alpha, &mut beta, dialled.unwrap());
    drain_actions(&mut beta);
    (alpha, beta)
}

fn forward_frames(sender: &mut Node, receiver: &mut Node, receiver_link: LinkId) {
    for action in drain_actions(sender) {
        if let Action::Send { frame, .. } = action {
            receiver.handle_frame_bytes(receiver_link, &frame);
        }
    }
}
