use std::task::Poll;

use crate::node::fixture::{create_node, launch_agent};
use crate::{Error, NameError};

#[test]
fn a_name_has_one_holder_until_it_is_released() {
    let mut node = create_node("alpha");
    let (first, second) = (launch_agent(&mut node), launch_agent(&mut node));
    let mut names = node.name_service_mut();
    assert_eq!(names.claim_global_name(&first, "shop", false), Poll::Ready(Ok(())));
    assert!(matches!(
        names.claim_global_name(&second, "shop", false),
        Poll::Ready(Err(Error::Name(NameError::Taken { .. })))
    ));
    assert!(names.release_global_names(&first).is_ready());
    assert_eq!(names.claim_global_name(&second, "shop", false), Poll::Ready(Ok(())));
}
