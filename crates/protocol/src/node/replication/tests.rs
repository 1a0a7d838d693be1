use crate::node::event::NodeEvent;
use crate::node::fixture::{create_two_members, parse_name, take_events};

#[test]
fn a_known_member_record_emits_no_event() {
    let (mut alpha, beta) = create_two_members();
    alpha.replication_mut().handle_member_records(None, vec![beta.get_own_member().clone()]);
    assert!(take_events(&mut alpha).is_empty());
}

#[test]
fn a_new_epoch_of_a_member_is_reported() {
    let (mut alpha, mut beta) = create_two_members();
    beta.replication_mut().start_epoch(None);
    alpha.replication_mut().handle_member_records(None, vec![beta.get_own_member().clone()]);
    assert!(
        matches!(&take_events(&mut alpha)[..], [NodeEvent::EpochChanged(host), NodeEvent::DirectoryChanged { .. }] if *host == parse_name("beta"))
    );
}
