use crate::Broker;
use crate::node::fixture::{create_two_members, parse_name};
use crate::node::network::cluster_kv::KvKey;

#[test]
fn a_member_entry_is_merged_and_a_damaged_entry_is_skipped() {
    let (mut alpha, mut beta) = create_two_members();
    let name = parse_name("beta");
    beta.start_epoch(None);
    let item = beta.cluster_sync_mut().build_kv_item(&KvKey::Member(name.clone())).unwrap();
    let entry = beta.network_mut().encrypt_broker_message(item);
    let (link, _) = alpha.attach_broker(Broker::Cluster);
    alpha.cluster_sync_mut().handle_kv_entries(link, &[vec![0xff], entry]);
    assert!(alpha.get_member(&name) == Some(beta.get_own_member()));
}
