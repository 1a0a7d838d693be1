use crate::node::fixture::{clone_credentials, create_node, launch_agent, parse_name};
use crate::node::network::path::NetworkPath;

#[test]
fn an_agent_without_files_gets_no_relay_token() {
    let mut node = create_node("alpha");
    let id = launch_agent(&mut node);
    let (credentials, path) =
        (clone_credentials(&node, &id), NetworkPath::StoreAndForward(Vec::new()));
    assert!(node.attachments_mut().upload_files_to_relays(&credentials, &path).is_none());
}

#[test]
fn a_file_index_outside_the_credentials_is_not_served() {
    let mut node = create_node("alpha");
    let id = launch_agent(&mut node);
    let (credentials, host) = (clone_credentials(&node, &id), parse_name("alpha"));
    assert!(node.attachments_mut().authorize_file_access(&host, &credentials, 0).is_none());
}
