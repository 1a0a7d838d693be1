use crate::node::fixture::{create_node, launch_agent};

#[test]
fn a_kill_ends_only_its_target() {
    let mut node = create_node("alpha");
    let (target, other) = (launch_agent(&mut node), launch_agent(&mut node));
    node.supervisor_mut().kill_agent(&target).unwrap();
    assert_eq!(node.agents().list_local_agents().collect::<Vec<_>>(), [&other]);
}

#[test]
fn a_store_that_is_not_refused_needs_no_recovery() {
    assert_eq!(create_node("alpha").supervisor_mut().recover_store(false), None);
}
