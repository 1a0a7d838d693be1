//! Networks of hosts on loopback.

use crate::{Host, wait_until};

/// Starts a host for each of `names`, in a network that the first founds.
pub fn start_network<const N: usize>(names: [&str; N]) -> [Host; N] {
    start_and_join(names.map(|name| Host::init(name, &[])))
}

/// Starts the hosts as one network, which the first of them founds.
pub fn start_and_join<Hosts: AsMut<[Host]>>(mut hosts: Hosts) -> Hosts {
    let (founder, others) = hosts.as_mut().split_first_mut().unwrap();
    founder.start();
    enrol_hosts(founder, &mut others.iter_mut().collect::<Vec<_>>());
    hosts
}

/// Joins each of `others` to the network of the serving `founder`, and starts it.
pub fn enrol_hosts(founder: &Host, others: &mut [&mut Host]) {
    for host in others.iter_mut() {
        host.join(founder);
        host.start();
    }
    let count = founder.run_json(&["hosts"]).len();
    for host in others {
        wait_until("all members know each other", || host.run_json(&["hosts"]).len() == count);
    }
}

/// Creates member `name` of the network of `hub`. It has no listener and is not started.
pub fn create_dial_out_member(name: &str, hub: &Host) -> Host {
    let host = Host::init(name, &["--listen", "none"]);
    host.join(hub);
    host
}

/// Starts `left`, `right` and `hub`. The first two can reach each other only through `hub`.
pub fn start_relayed_network() -> [Host; 3] {
    let [hub] = start_network(["hub"]);
    let [mut left, mut right] = ["left", "right"].map(|name| create_dial_out_member(name, &hub));
    left.start();
    right.start();
    for host in [&left, &right] {
        wait_until("all members know each other", || host.run_json(&["hosts"]).len() == 3);
    }
    wait_until("left can reach right", || {
        left.run_script("puts [dict get [agent_info link right] reachable]") == "1"
    });
    [left, right, hub]
}
