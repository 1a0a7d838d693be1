use crate::node::fixture::{create_node, drain_actions, launch_agent};
use crate::wire::LaunchOrder;
use crate::{AgentExit, ExitKind};

#[test]
fn a_copy_starts_when_its_predecessor_has_ended() {
    let mut node = create_node("alpha");
    let copies = [launch_agent(&mut node), launch_agent(&mut node)];
    for id in &copies {
        let order = LaunchOrder {
            launched_at: node.context.now,
            has_waited: true,
            predecessors: Vec::new(),
        };
        node.job_queue_mut().enqueue_copy(id, order);
    }
    drain_actions(&mut node);
    assert!(node.job_queue().is_queue_head(&copies[0]));
    assert!(node.job_queue().is_queued(&copies[1]));
    node.end_agent(&copies[0], AgentExit::new(ExitKind::Returned, ""));
    drain_actions(&mut node);
    assert!(node.job_queue().is_queue_head(&copies[1]));
}
