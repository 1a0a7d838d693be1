//! Hosts that are offline, only dial out, change address, or are permanently lost.

use std::fs;

use rustix::process::{Signal, kill_process};
use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, start_network, wait_until,
};

#[test]
fn a_laptop_launches_through_a_hub_to_a_host_that_is_off_and_collects_later() {
    let [mut hub] = start_network(["hub"]);
    let mut far = create_dial_out_member("far", &hub);
    let mut laptop = create_dial_out_member("laptop", &hub);
    laptop.start();
    let output_file = far.write_file("guest-book", "");
    far.assert_success(&["allow", "laptop", "write", &output_file]);
    let id = laptop.launch_detached(&format!(
        "set secret needle-4711; agent_jump far -wait; puts arrived
         set book [open {output_file} a]; puts $book $secret; close $book
         set agent(local-server)"
    ));
    let count_blobs = || {
        hub.open_store()
            .query_row("SELECT count(*) FROM blobs", [], |row| row.get::<_, u32>(0))
            .unwrap()
    };
    wait_until("the hub holds the agent", || count_blobs() > 0);
    laptop.stop();
    hub.stop();
    let store = fs::read(hub.home.join("store.db")).unwrap();
    assert!(
        !store.windows(11).any(|bytes| bytes == b"needle-4711"),
        "the hub can read what it holds"
    );

    hub.start();
    far.start();
    wait_until("the agent has been", || {
        fs::read_to_string(&output_file).unwrap() == "needle-4711\n"
    });
    laptop.start();
    assert_eq!(laptop.assert_success(&["wait", &id]), "far");
    assert_eq!(laptop.assert_success(&["logs", &id]), "arrived");
}

#[test]
fn two_hosts_that_only_dial_out_reach_each_other_through_a_hub() {
    let [hub] = start_network(["hub"]);
    let mut members = ["left", "right"].map(|name| create_dial_out_member(name, &hub));
    members.iter_mut().for_each(Host::start);
    wait_until("left knows right", || members[0].run_json(&["hosts"]).len() == 3);
    assert_eq!(
        members[0].run_script("agent_jump right -wait; agent_jump left; puts $agent(hops)"),
        "2"
    );
}

#[test]
fn jumps_and_children_wait_on_disk_for_their_host() {
    let [mut alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.stop();
    let jumper = alpha.launch_detached("agent_jump beta -wait; set agent(local-server)");
    let parent = alpha
        .launch_detached("agent_submit beta -wait {expr 6*7}; agent_receive code text; set text");
    alpha.wait_for_state(&jumper, "waiting-for-host", "alpha");
    alpha.wait_for_state(&parent, "receiving", "alpha");
    alpha.restart();
    beta.start();
    assert_eq!(alpha.assert_success(&["wait", &jumper]), "beta");
    assert_eq!(alpha.assert_success(&["wait", &parent]), "42");
}

#[test]
fn a_wait_for_a_host_ends_at_its_deadline_even_across_a_restart() {
    let [mut alpha] = start_network(["alpha"]);
    Host::init("beta", &[]).join(&alpha);
    let id = alpha.launch_detached(
        "set kept 42; catch {agent_jump beta -wait -time 2}; list $kept {*}[lrange $errorCode 0 1]",
    );
    alpha.restart();
    assert_eq!(alpha.assert_success(&["wait", &id]), "42 AGENT TIMEOUT");
}

#[test]
fn a_result_is_kept_until_its_home_comes_back() {
    let [mut alpha, mut beta] = start_network(["alpha", "beta"]);
    let id = alpha.launch_detached(
        "agent_jump beta; agent_receive code text; puts $text; string toupper $text",
    );
    alpha.wait_for_state(&id, "receiving", "beta");
    alpha.stop();
    beta.assert_success(&["send", &id, "late"]);
    wait_until("it has ended", || beta.run_json(&["ps"]).is_empty());
    beta.restart();
    alpha.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "LATE");
    assert_eq!(alpha.assert_success(&["logs", &id]), "late");
}

#[test]
fn a_host_whose_port_was_taken_moves_and_stays_the_same_member() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let address = || alpha.run_json(&["hosts"])[1]["address"].as_str().unwrap().to_owned();
    let before = address();
    beta.stop();
    let _listener = std::net::TcpListener::bind(&before).unwrap();
    beta.start();
    wait_until("alpha has received the update", || address() != before);
    assert_eq!(alpha.run_script("agent_jump beta -wait; puts $agent(local-server)"), "beta");
}

#[test]
fn a_jump_with_no_answer_stays_in_doubt_until_its_owner_settles_it() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let script = "agent_receive code text; list [catch {agent_jump beta}] $agent(local-server)";
    let agents = [(); 2].map(|()| alpha.launch_detached(script));
    alpha.run_script("agent_jump beta");
    kill_process(beta.get_pid(), Signal::STOP).unwrap();
    for id in &agents {
        alpha.assert_success(&["send", id, "go"]);
    }
    for id in &agents {
        alpha.wait_for_state(id, "in-doubt", "alpha");
    }
    beta.crash();
    alpha.assert_success(&["settle", "--resume", &agents[0]]);
    assert_eq!(alpha.assert_success(&["wait", &agents[0]]), "1 alpha");
    alpha.assert_success(&["settle", "--abandon", &agents[1]]);
    assert_mentions(&alpha.assert_failure(&["wait", &agents[1]]), &[&agents[1]]);
}
