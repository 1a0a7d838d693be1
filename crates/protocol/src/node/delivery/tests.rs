use crate::Error;
use crate::node::fixture::{create_node, launch_agent};

#[test]
fn an_alias_has_one_holder_until_it_is_released() {
    let mut node = create_node("alpha");
    let (first, second) = (launch_agent(&mut node), launch_agent(&mut node));
    let mut delivery = node.delivery_mut();
    delivery.claim_alias(&first, "shop").unwrap();
    assert!(matches!(delivery.claim_alias(&second, "shop"), Err(Error::AliasTaken { .. })));
    delivery.release_aliases(&first);
    assert_eq!(delivery.claim_alias(&second, "shop"), Ok(()));
}

#[test]
fn a_service_is_started_once() {
    let mut node = create_node("alpha");
    let mut delivery = node.delivery_mut();
    delivery.register_service("clock", b"");
    let id = delivery.resolve_alias_or_start_service("clock").unwrap();
    assert_eq!(delivery.resolve_alias_or_start_service("clock"), Some(id));
}
