use crate::Error;
use crate::node::event::NodeEvent;
use crate::node::fixture::{create_two_members, parse_name, take_events};

#[test]
fn revoking_a_member_reports_changed_attributes() {
    let (mut alpha, _) = create_two_members();
    alpha.membership_mut().revoke_member("beta").unwrap();
    assert!(alpha.context.is_revoked(&parse_name("beta")));
    assert!(matches!(take_events(&mut alpha)[..], [NodeEvent::MemberAttributesChanged, ..]));
}

#[test]
fn an_ordinary_member_cannot_grant_admin() {
    let (_, mut beta) = create_two_members();
    assert!(matches!(beta.membership_mut().grant_admin("beta"), Err(Error::NotAdmin { .. })));
}
