//! Monitoring and killing an agent from another host of the same owner.

use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

#[test]
fn an_owners_other_device_sees_and_kills_her_agents_and_nobody_else_does() {
    let [hub, mut laptop] = start_network(["hub", "laptop"]);
    hub.assert_success(&["admin", "laptop"]);
    wait_until("the laptop is an admin", || laptop.get_member("laptop")["admin"] == true);
    let mut desk = Host::init("desk", &["--listen", "none"]);
    desk.assert_success(&["join", &laptop.assert_success(&["invite", "--same-owner"])]);
    desk.start();
    let script = "agent_jump hub; puts [agent_submit hub {agent_sleep 999}]; agent_receive code text; set text";
    let [first, second, third] = [(); 3].map(|()| laptop.launch_detached(script));
    for id in [&first, &second, &third] {
        laptop.wait_for_state(id, "receiving", "hub");
        wait_until("it has printed", || !laptop.assert_success(&["logs", id]).is_empty());
    }

    wait_until("the desk lists it", || desk.assert_success(&["ps"]).contains(&first));
    assert!(desk.run_json(&["ps", "--here"]).is_empty());
    assert_eq!(desk.run_json(&["status", &first])[0]["host"], "hub");
    assert_mentions(&desk.assert_success(&["trace", &first]), &["hub"]);
    assert_mentions(&desk.assert_success(&["inspect", &first]), &["agent(local-server) = hub"]);
    let child = desk.assert_success(&["logs", &first]);
    wait_until("it finds the child", || desk.run_cli(&["status", &child]).stdout.contains(&first));
    assert_mentions(&hub.assert_failure(&["logs", &first]), &["is a visitor"]);
    assert_mentions(&desk.assert_failure(&["status", "laptop/99"]), &["knows no agent"]);
    desk.assert_success(&["send", &first, "enough"]);
    assert_eq!(desk.assert_success(&["wait", &first]), "enough");
    desk.assert_success(&["kill", &second]);
    assert_mentions(&desk.assert_failure(&["wait", &second]), &["killed"]);

    laptop.stop();
    assert_mentions(&desk.assert_failure(&["status", &third]), &["laptop", "unreachable"]);
    assert_mentions(&desk.run_cli(&["ps"]).stderr, &["launched on laptop"]);
    assert_mentions(&desk.assert_success(&["kill", &third]), &["requested"]);
    wait_until("it has ended", || !hub.run_json(&["ps"]).iter().any(|agent| agent["id"] == *third));
}
