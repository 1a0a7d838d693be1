use crate::node::fixture::{create_node, launch_agent, parse_name};
use crate::{Launch, State};

#[test]
fn a_launched_agent_has_a_status_immediately() {
    let mut node = create_node("alpha");
    let id = node.agents_mut().launch_agent(Launch::new(b""));
    assert_eq!(node.agents().get_status(&id).unwrap().state, State::Running);
}

#[test]
fn a_report_names_the_awaited_host() {
    let mut node = create_node("alpha");
    let id = launch_agent(&mut node);
    node.agents_mut().poll_report(&id, Some(parse_name("beta")));
    let status = node.agents().get_status(&id).unwrap();
    assert_eq!(status.state, State::WaitingForHost);
    assert_eq!(status.destination, Some(parse_name("beta")));
}
