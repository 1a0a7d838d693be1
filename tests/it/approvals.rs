//! A host owner's controls: entry, eviction, approvals and the audit log.

use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

const ASK_POLICY: &str = "[owner.alpha]\nask = { exec = ['*'] }\n";

/// Waits for a single pending request, asserts that it equals `request`, and returns its number.
#[track_caller]
fn wait_for_request(host: &Host, request: &str) -> String {
    wait_until("a request waits", || !host.run_json(&["approvals"]).is_empty());
    let [approval] = &host.run_json(&["approvals"])[..] else { panic!("there are several") };
    assert_eq!(approval["request"], request);
    approval["number"].to_string()
}

fn list_audit_events(host: &Host) -> Vec<String> {
    let entries = host.run_json(&["audit", "-n", "1000"]);
    entries.iter().map(|entry| entry["event"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_owner_can_be_refused_entry_and_an_agent_evicted() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let visitor = alpha.launch_detached("agent_jump beta; agent_receive code text");
    alpha.wait_for_state(&visitor, "receiving", "beta");
    beta.assert_success(&["refuse", "alpha"]);
    for script in ["agent_jump beta", "agent_submit beta {}"] {
        assert_mentions(
            &alpha.assert_failure(&["run", "-e", script]),
            &["AGENT REFUSED", "wayfare admit alpha"],
        );
    }
    gamma.run_script("agent_jump beta");
    beta.assert_success(&["kill", &visitor]);
    assert_mentions(&alpha.assert_failure(&["wait", &visitor]), &["the owner of beta ended it"]);
    assert_eq!(list_audit_events(&beta), ["arrived", "refused", "refused", "arrived", "evicted"]);

    beta.assert_success(&["refuse", "*"]);
    beta.assert_success(&["admit", "alpha"]);
    alpha.run_script("agent_jump beta");
    beta.run_script("agent_jump alpha; agent_jump beta");
    assert_mentions(&gamma.assert_failure(&["run", "-e", "agent_jump beta"]), &["AGENT REFUSED"]);
}

#[test]
fn an_approval_is_good_for_one_run_and_a_denial_is_an_error() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy(ASK_POLICY);
    let id = alpha.launch_detached(
        "agent_jump beta; list [exec echo {a b}] [catch {exec echo {a b}} why] $why",
    );
    alpha.wait_for_state(&id, "waiting-for-approval", "beta");
    let first = wait_for_request(&beta, "exec /usr/bin/echo \"a b\"");
    beta.assert_success(&["approve", &first]);
    let second = wait_for_request(&beta, "exec /usr/bin/echo \"a b\"");
    assert_mentions(&beta.assert_failure(&["approve", &first]), &["is not waiting"]);
    beta.assert_success(&["deny", &second]);
    assert_mentions(&alpha.assert_success(&["wait", &id]), &["{a b} 1 ", "owner said no"]);
    assert_eq!(list_audit_events(&beta), ["arrived", "asked", "granted", "asked", "denied"]);
}

#[test]
fn a_request_survives_a_restart_and_can_be_answered_while_the_host_is_off() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let path = beta.write_file("notes", "approved");
    beta.set_policy(&format!("[owner.alpha]\nask = {{ read = ['{path}'] }}"));
    let id = alpha.launch_detached(&format!("agent_jump beta; read [open {path}]"));
    let number = wait_for_request(&beta, &format!("read {path}"));
    beta.restart();
    beta.wait_for_state(&id, "waiting-for-approval", "beta");
    assert_eq!(wait_for_request(&beta, &format!("read {path}")), number);
    beta.stop();
    beta.assert_success(&["approve", &number]);
    beta.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "approved");
}

#[test]
fn approving_always_adds_a_rule_for_exactly_that() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy(ASK_POLICY);
    let id = alpha.launch_detached("agent_jump beta; exec echo a; exec echo a; exec echo *");
    beta.assert_success(&["approve", "--always", &wait_for_request(&beta, "exec /usr/bin/echo a")]);
    wait_until("it asks for the last", || beta.assert_success(&["approvals"]).contains('*'));
    let number = wait_for_request(&beta, "exec /usr/bin/echo *");
    assert_mentions(&beta.run_cli(&["approve", "--always", &number]).stderr, &["approve it once"]);
    assert_eq!(alpha.run_script("agent_jump beta; puts [exec echo a]"), "a");
    alpha.assert_success(&["kill", &id]);
    wait_until("its request goes with it", || beta.run_json(&["approvals"]).is_empty());
}

#[test]
fn a_change_of_policy_answers_a_waiting_request() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy(ASK_POLICY);
    let id = alpha.launch_detached("agent_jump beta; exec echo a; agent_receive code text");
    wait_for_request(&beta, "exec /usr/bin/echo a");
    beta.assert_success(&["allow", "alpha", "exec", "/usr/bin/echo"]);
    alpha.wait_for_state(&id, "receiving", "beta");
    assert!(beta.run_json(&["approvals"]).is_empty());
}

#[test]
fn an_agent_can_neither_forge_nor_flood_the_audit_log() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.assert_success(&["allow", "alpha", "read", "/usr"]);
    alpha.run_script(
        r#"agent_jump beta; file exists "/usr/\ngranted\x1b\[2J"; file exists /usr
           for {set i 0} {$i < 1000} {incr i} {catch {open "/x$i\ngranted"}}"#,
    );
    beta.restart();
    let events = list_audit_events(&beta);
    assert_eq!(events[..3], ["arrived", "granted", "denied"]);
    assert!(events.len() < 200 && events[2..].iter().all(|event| event == "denied"));
    let audit_output = beta.assert_success(&["audit", "-n", "1000"]);
    assert_eq!(audit_output.lines().count(), events.len() + 1);
    assert!(!audit_output.contains('\x1b'));
    assert!(beta.run_json(&["audit", "--owner", "beta"]).is_empty());
}
