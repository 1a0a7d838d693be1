use crate::Action;
use crate::node::event::NodeEvent;
use crate::node::fixture::{create_node, drain_actions, launch_agent, parse_name, take_events};
use crate::store::Blob;

#[test]
fn a_blocked_agent_is_woken_once() {
    let mut node = create_node("alpha");
    let id = launch_agent(&mut node);
    assert!(node.context.block_agent::<()>(&id).is_pending());
    node.context.wake_agent(&id);
    node.context.wake_agent(&id);
    let actions = drain_actions(&mut node);
    assert_eq!(actions.iter().filter(|action| matches!(action, Action::Wake(_))).count(), 1);
}

#[test]
fn an_uncommitted_blob_is_loaded_by_an_event_and_a_committed_one_by_the_host() {
    let mut node = create_node("alpha");
    let blob = || Blob::SealedPacket(parse_name("beta"), 1);
    node.context.records.blobs.insert(blob(), vec![7]);
    node.context.load_blob(&blob());
    assert!(
        matches!(&take_events(&mut node)[..], [NodeEvent::BlobLoaded { bytes, .. }] if bytes == &[7])
    );
    drain_actions(&mut node);
    node.context.load_blob(&blob());
    assert!(matches!(drain_actions(&mut node)[..], [Action::Load { .. }]));
}

#[test]
fn a_charge_without_a_write_is_released() {
    let mut node = create_node("alpha");
    node.context.set_free_space(100_000);
    node.context.charge_space(50_000);
    assert!(node.context.check_space(1).is_err());
    assert!(node.poll_action().is_none());
    assert!(node.context.check_space(1).is_ok());
}
