use std::task::Poll;

use wayfare_engine::agent::Address;

use crate::node::fixture::{create_node, drain_actions, launch_agent};
use crate::{AgentExit, ExitKind};

#[test]
fn a_meeting_request_fails_when_its_callee_ends() {
    let mut node = create_node("alpha");
    let (caller, callee) = (launch_agent(&mut node), launch_agent(&mut node));
    let address = Address::Word(callee.to_string());
    assert!(node.channels_mut().request_meeting(&caller, &address).is_pending());
    drain_actions(&mut node);
    node.end_agent(&callee, AgentExit::new(ExitKind::Returned, ""));
    drain_actions(&mut node);
    assert!(matches!(node.channels_mut().request_meeting(&caller, &address), Poll::Ready(Err(_))));
}
