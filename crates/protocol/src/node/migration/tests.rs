use wayfare_engine::agent::DeliveryOptions;

use crate::node::event::NodeEvent;
use crate::node::fixture::{
    create_image, create_node, create_two_members, launch_agent, take_events,
};
use crate::wire::channel_packet::CloseReason;
use crate::{AgentExit, Error, ExitKind};

#[test]
fn ending_an_agent_reports_that_it_stopped_before_its_removal() {
    let mut node = create_node("alpha");
    let id = launch_agent(&mut node);
    node.migration_mut().end_agent(&id, AgentExit::new(ExitKind::Returned, ""));
    assert!(node.agents().get_credentials(&id).is_none());
    assert!(matches!(
        take_events(&mut node)[..],
        [NodeEvent::AgentStopped(_, CloseReason::Closed), .., NodeEvent::AgentRemoved(_)]
    ));
}

#[test]
fn a_migrating_agent_cannot_start_another_jump() {
    let (mut alpha, _) = create_two_members();
    let id = launch_agent(&mut alpha);
    let mut start_jump = || {
        alpha.migration_mut().start_jump(&id, "beta", DeliveryOptions::default(), create_image())
    };
    assert_eq!(start_jump(), Ok(()));
    assert_eq!(start_jump(), Err(Error::Busy(id.clone())));
}
