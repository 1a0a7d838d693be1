//! Identity: message authentication, members and their keys, budgets, and sealed results.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

#[test]
fn a_message_carries_five_security_attributes() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let listener = beta.launch_detached(
        "agent_name listener
         while 1 {agent_receive code text -security facts; agent_send $text $facts}",
    );
    beta.wait_for_state(&listener, "receiving", "beta");
    let ask = "agent_send {beta listener} $agent(local); agent_receive code text; puts $text";
    let facts = |owner, server, owner_known, confidence| {
        format!(
            "owner {owner} server {server} owner-authenticated {owner_known} \
             server-authenticated 1 confidence {confidence}"
        )
    };
    assert_eq!(alpha.run_script(ask), facts("alpha", "alpha", 1, 100));
    assert_eq!(gamma.run_script(ask), facts("gamma", "gamma", 1, 50));
    beta.set_policy("[trust]\ngamma = 70");
    let by_gamma = format!("agent_jump gamma; set agent(owner) beta; {ask}");
    assert_eq!(alpha.run_script(&by_gamma), facts("alpha", "gamma", 0, 70));
}

#[test]
fn revoking_spreads_closes_links_and_outlasts_a_restart() {
    let [alpha, mut beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    gamma.run_script("agent_jump beta");
    let live_link = gamma.get_member("beta")["link"].clone();
    assert_mentions(&beta.assert_failure(&["revoke", "gamma"]), &["only an admin"]);
    alpha.assert_success(&["revoke", "gamma"]);
    wait_until("beta has received the update", || beta.get_member("gamma")["revoked"] == true);
    wait_until("the link is closed", || gamma.get_member("beta")["link"] != live_link);
    let assert_disconnected = |beta: &Host, gamma: &Host| {
        assert_mentions(&gamma.assert_failure(&["run", "-e", "agent_jump beta"]), &["AGENT "]);
        assert_mentions(&beta.assert_failure(&["run", "-e", "agent_jump gamma"]), &["revoked"]);
    };
    assert_disconnected(&beta, &gamma);
    beta.restart();
    gamma.restart();
    assert_disconnected(&beta, &gamma);
    alpha.run_script("agent_jump beta -wait");
}

#[test]
fn an_owners_devices_share_her_grants_and_nobody_else_gets_her_name() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let impostor = Host::init("impostor", &["--owner", "alpha"]);
    assert_mentions(
        &impostor.assert_failure(&["join", &alpha.assert_success(&["invite"])]),
        &["refused"],
    );
    let mut laptop = Host::init("laptop", &[]);
    laptop.assert_success(&["join", &alpha.assert_success(&["invite", "--same-owner"])]);
    laptop.start();
    beta.assert_success(&["allow", "alpha", "screen"]);
    let script = "agent_jump alpha; agent_jump beta -wait; require screen; puts $agent(owner)";
    assert_eq!(laptop.run_script(script), "alpha");
}

#[test]
fn admin_tags_decide_whether_a_route_is_trusted() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    beta.assert_success(&["allow", "alpha", "screen", "--via", "tag:db"]);
    let tour = ["run", "-e", "agent_jump gamma; agent_jump beta; require screen"];
    assert_mentions(&gamma.assert_failure(&["tag", "gamma", "db"]), &["only an admin"]);
    assert_mentions(&alpha.assert_failure(&tour), &["AGENT DENIED"]);
    alpha.assert_success(&["tag", "gamma", "db"]);
    wait_until("beta has received the update", || beta.get_member("gamma")["tags"][0] == "db");
    alpha.assert_success(&tour);
    alpha.assert_success(&["tag", "gamma"]);
    wait_until("beta has received the update", || beta.get_member("gamma")["tags"][0].is_null());
    assert_mentions(&alpha.assert_failure(&tour), &["AGENT DENIED"]);
}

#[test]
fn a_rotated_key_spreads_and_still_opens_what_was_sealed_for_the_old_one() {
    let [mut alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let id = alpha.launch_detached(
        r#"agent_jump gamma; agent_seal "12\nbeta: 1"; agent_jump beta; agent_seal 15
           agent_receive code text; agent_jump alpha -wait; agent_seal home"#,
    );
    alpha.wait_for_state(&id, "receiving", "beta");
    assert_mentions(&beta.assert_failure(&["unseal", &id]), &["only at the agent's home"]);
    assert_mentions(&alpha.assert_failure(&["rotate-key"]), &["stop it"]);
    alpha.stop();
    let key = alpha.assert_success(&["rotate-key"]);
    assert_ne!(beta.get_member("alpha")["key"], key);
    alpha.start();
    alpha.assert_success(&["send", &id, "go on"]);
    alpha.assert_success(&["wait", &id]);
    assert_eq!(beta.get_member("alpha")["key"], key);
    assert_eq!(
        alpha.assert_success(&["unseal", &id]),
        "gamma: 12\\nbeta: 1\nbeta: 15\nalpha: home"
    );
}

#[test]
fn a_host_does_not_start_with_a_key_that_others_can_read() {
    let alpha = Host::init("alpha", &[]);
    alpha.assert_success(&["rotate-key"]);
    fs::set_permissions(alpha.home.join("host.key"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_mentions(
        &alpha.assert_failure(&["serve", "--until-input-ends"]),
        &["host.key", "chmod 600"],
    );
}

#[test]
fn no_script_spreads_past_its_budgets() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let until_refused = |budget: &str, step: &str| {
        let script = format!(
            "set done 0; while {{![catch {{{step}}}]}} {{incr done}}; puts $done/[lindex $errorCode 1]"
        );
        alpha.assert_success(&["run", budget, "3", "-e", &script])
    };
    let bounce = "agent_jump [lindex {beta alpha} [expr {$done % 2}]]";
    assert_eq!(until_refused("--hops", bounce), "3/LIMIT");
    assert_eq!(until_refused("--children", "agent_submit beta -children 0 exit"), "3/LIMIT");

    let child_script = "agent_jump beta
        agent_submit beta {agent_jump alpha; catch {agent_jump beta}; lindex $errorCode 1}
        agent_receive code text; puts $text";
    assert_eq!(alpha.assert_success(&["run", "--hops", "2", "-e", child_script]), "LIMIT");

    let for_ever = "agent_jump beta; while 1 {catch {agent_sleep 1000}}";
    let id = alpha.assert_success(&["run", "--detach", "--expires", "3s", "-e", for_ever]);
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &["expired"]);
}

#[test]
fn no_child_fork_or_call_brings_back_a_right_that_was_lost() {
    let [alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    beta.assert_success(&["allow", "alpha", "screen"]);
    let denials = |route: &str, host: &str| {
        alpha.run_script(&format!(
            "proc denied {{}} {{catch {{require screen}}}}
             foreach host {{{route}}} {{agent_jump $host}}
             agent_submit {host} -procs denied -script denied; agent_receive code child
             if {{[agent_fork {host}] eq {{CHILD}}}} {{return [denied]}}
             agent_receive code fork
             set callee [agent_submit {host} -procs denied -script {{agent_export denied; vwait ever}}]
             puts $child$fork[agent_call $callee denied]"
        ))
    };
    for host in ["alpha", "beta"] {
        assert_eq!([denials("", host), denials("gamma alpha", host)], ["000", "111"], "{host}");
    }

    // An agent with full rights exposes only its exports, and can detect a caller that has run on
    // an untrusted host.
    let server_agent = alpha.launch_detached(
        "proc trusted {} {dict get [agent_info caller] owner-authenticated}
         agent_export trusted; vwait ever",
    );
    let call = format!(
        "puts [agent_call {server_agent} trusted][catch {{agent_call {server_agent} require screen}}]"
    );
    assert_eq!(alpha.run_script(&call), "11");
    assert_eq!(alpha.run_script(&format!("agent_jump gamma; agent_jump alpha; {call}")), "01");
}

#[test]
fn a_broken_policy_leaves_the_old_one_in_force() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let is_allowed = |what: &str| {
        alpha.run_script(&format!("agent_jump beta; puts [expr {{![catch {{require {what}}}]}}]"))
    };
    beta.set_policy("[owner.alpha]\nscreen = true");
    assert_eq!(is_allowed("screen"), "1");
    assert_mentions(
        &beta.assert_success(&["policy", "explain", "alpha", "screen"]),
        &["allowed", "line 2"],
    );
    let by_gamma = beta.assert_success(&["policy", "explain", "alpha", "screen", "--via", "gamma"]);
    assert_mentions(&by_gamma, &["denied", "--via gamma"]);

    beta.set_policy("[owner.alpha]\nread = ['/usr']\nscren = true");
    assert_mentions(&beta.assert_failure(&["policy", "check"]), &["3", "scren"]);
    assert_eq!([is_allowed("screen"), is_allowed("read /usr")], ["1", "0"]);
    assert_mentions(&beta.read_log(), &["the previous policy stays in force"]);

    beta.set_policy("[owner.alpha]\nwrite = ['/usr']\nexec = ['/usr/bin/echo']");
    assert_mentions(&beta.assert_success(&["policy", "check"]), &["warning", "/usr/bin/echo"]);
}

#[test]
fn an_agent_that_is_already_here_loses_what_rested_on_a_tag_or_a_revoked_host() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let secret = beta.write_file("secret", "");
    beta.assert_success(&["allow", "alpha", "read", &secret, "--via", "tag:db"]);
    alpha.assert_success(&["tag", "gamma", "db"]);
    wait_until("beta has received the update", || beta.get_member("gamma")["tags"][0] == "db");
    let reader = alpha.launch_detached(&format!(
        "agent_jump gamma -wait; agent_jump beta -wait; close [open {secret}]; puts ready
         agent_receive code text; open {secret}"
    ));
    alpha.wait_for_line(&reader, "ready");
    alpha.assert_success(&["tag", "gamma", "--remove", "db"]);
    wait_until("beta has received the update", || beta.get_member("gamma")["tags"][0].is_null());
    alpha.assert_success(&["send", &reader, "go"]);
    assert_mentions(&alpha.assert_failure(&["wait", &reader]), &["wayfare allow"]);

    let visitor = gamma.launch_detached("agent_jump beta -wait; agent_receive code text");
    gamma.wait_for_state(&visitor, "receiving", "beta");
    alpha.assert_success(&["revoke", "gamma"]);
    wait_until("its agent has gone", || beta.run_json(&["ps"]).is_empty());
    assert_mentions(&gamma.run_cli(&["doctor"]).stdout, &["this host has been revoked"]);
}

#[test]
fn a_visitor_cannot_take_the_facilitators_name_while_its_port_is_closed() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let refusal =
        alpha.assert_failure(&["run", "-e", "agent_jump beta -wait; agent_name facilitator"]);
    assert_mentions(&refusal, &["facilitator", "service"]);
}
