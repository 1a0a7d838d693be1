use std::task::Poll;

use wayfare_engine::agent::Address;

use crate::State;
use crate::node::fixture::{create_node, create_two_members, launch_agent};

#[test]
fn local_messages_arrive_in_order() {
    let mut node = create_node("alpha");
    let (sender, recipient) = (launch_agent(&mut node), launch_agent(&mut node));
    let (address, mut messaging) = (Address::Word(recipient.to_string()), node.messaging_mut());
    for code in [1, 2] {
        assert_eq!(messaging.send_message(&sender, &address, code, ""), Poll::Ready(Ok(())));
    }
    for expected in [Poll::Ready(Ok(1)), Poll::Ready(Ok(2)), Poll::Pending] {
        let received = messaging.receive_message(&recipient, None, |_| 100);
        assert_eq!(received.map_ok(|message| message.code), expected);
    }
}

#[test]
fn a_sender_waits_for_the_host_of_a_remote_alias() {
    let (mut alpha, _) = create_two_members();
    let id = launch_agent(&mut alpha);
    let address = Address::At { host: "beta".into(), name: "shop".into() };
    assert!(alpha.messaging_mut().send_message(&id, &address, 0, "").is_pending());
    assert_eq!(alpha.messaging().get_agent_state(&id), Some(State::WaitingForHost));
}
