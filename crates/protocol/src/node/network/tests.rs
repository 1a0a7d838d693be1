use std::task::Poll;

use crate::node::fixture::{create_node, create_two_members, parse_name};
use crate::{Error, LinkState};

#[test]
fn a_host_that_is_not_a_member_is_unreachable() {
    let mut node = create_node("alpha");
    let reachability = node.network_mut().poll_reachability(&parse_name("beta"));
    assert!(matches!(reachability, Poll::Ready(Err(Error::Unreachable { .. }))));
}

#[test]
fn a_failed_dial_ends_the_search_and_is_reported() {
    let (mut alpha, _) = create_two_members();
    let beta = parse_name("beta");
    assert!(alpha.network_mut().poll_reachability(&beta).is_pending());
    let link = *alpha.network.links.all.keys().next().unwrap();
    alpha.network_mut().handle_closed(link, "refused");
    assert_eq!(alpha.network().get_link_state(&beta), LinkState::Down("refused".into()));
    assert!(matches!(alpha.network_mut().poll_reachability(&beta), Poll::Ready(Err(_))));
}
