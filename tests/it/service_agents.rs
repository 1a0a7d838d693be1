//! The yellow pages and group messaging.

use std::fs;

use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

/// Defines `ask SERVICE WORD...`, which returns the service's response.
pub const ASK_PROC: &str = "proc ask {service args} {
    agent_send $service $args
    agent_receive code answer -from $service
    return $answer
}";

fn query_service(host: &Host, service: &str, arguments: &str) -> String {
    host.run_script(&format!("{ASK_PROC}; puts [ask {{alpha {service}}} {arguments}]"))
}

/// Starts an agent that sends `arguments` to `service` and then runs `rest`. Returns its id once it
/// has the response.
fn start_client_agent(host: &Host, service: &str, arguments: &str, rest: &str) -> String {
    let id = host.launch_detached(&format!(
        "{ASK_PROC}; puts ok[ask {{alpha {service}}} {arguments}]; {rest}"
    ));
    wait_until("it has an answer", || !host.assert_success(&["logs", &id]).is_empty());
    assert_eq!(host.assert_success(&["logs", &id]), "ok");
    id
}

/// Returns the agents that a yellow pages search for `arguments` finds.
fn find_offers(host: &Host, arguments: &str) -> String {
    let offers = format!("[ask {{alpha yellow-pages}} FIND {arguments}]");
    host.run_script(&format!("{ASK_PROC}; puts [lmap offer {offers} {{dict get $offer agent}}]"))
}

#[test]
fn an_offer_is_found_by_its_keywords_until_it_is_withdrawn() {
    let [mut alpha, beta] = start_network(["alpha", "beta"]);
    let withdraw = "agent_receive code text; ask {alpha yellow-pages} WITHDRAW";
    let printer = start_client_agent(
        &beta,
        "yellow-pages",
        "OFFER {Printer colour} -about {[exit]}",
        withdraw,
    );
    alpha.restart();
    assert_eq!(
        query_service(&beta, "yellow-pages", "find PRINTER"),
        format!(
            "{{owner beta server beta owner-authenticated 1 agent {printer} \
             keywords {{printer colour}} about {{[exit]}}}}"
        )
    );
    assert_eq!(find_offers(&beta, "{colour printer}"), printer);
    assert_eq!(find_offers(&beta, "{printer a3}"), "");
    beta.assert_success(&["send", &printer, "enough"]);
    beta.assert_success(&["wait", &printer]);
    assert_eq!(find_offers(&beta, "printer"), "");

    start_client_agent(&beta, "yellow-pages", "OFFER brief -for 1", "");
    wait_until("the offer has expired", || find_offers(&beta, "brief").is_empty());
}

#[test]
fn an_offer_reaches_another_owner_only_if_both_sides_agree() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    start_client_agent(&beta, "yellow-pages", "OFFER printer", "");
    let shared = start_client_agent(&beta, "yellow-pages", "OFFER printer -owners gamma", "");
    assert_eq!(find_offers(&gamma, "printer"), "");
    assert_eq!(find_offers(&gamma, "printer -owners beta"), shared);
    assert_eq!(find_offers(&alpha, "printer -owners *"), "");

    fs::write(alpha.home.join("policy.toml"), "[trust]\ngamma = 10\n").unwrap();
    assert_mentions(
        &query_service(&gamma, "yellow-pages", "FIND x"),
        &["takes no requests from gamma"],
    );
}

#[test]
fn a_bad_request_is_answered_and_the_service_goes_on() {
    let [alpha] = start_network(["alpha"]);
    let printer = start_client_agent(&alpha, "yellow-pages", "OFFER printer", "");
    for (arguments, expected) in [
        ("exit", "must be one of FIND, OFFER, WITHDRAW"),
        ("OFFER", "should be \"OFFER keywords ?arg ...?\""),
        ("OFFER \\{", "unmatched open brace"),
        ("OFFER x -fro 1", "must be one of -about, -for, -owners"),
        ("OFFER x -for {[exit]}", "whole seconds"),
        ("OFFER [string repeat x 1000]", "at most 1000 characters"),
    ] {
        assert_mentions(&query_service(&alpha, "yellow-pages", arguments), &[expected]);
    }
    assert_eq!(find_offers(&alpha, "printer"), printer);
}

#[test]
fn an_owner_that_fills_its_table_leaves_room_for_others() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let small = format!(
        "{}\nset leases::most_each 2\n{}",
        read_agent_source("service"),
        read_agent_source("groups")
    );
    let id = alpha.launch_detached(&format!("agent_name small\n{small}"));
    alpha.wait_for_state(&id, "receiving", "alpha");
    let joins = "puts [lmap group {a b a c} {ask {alpha small} JOIN $group}]";
    assert_mentions(
        &beta.run_script(&format!("{ASK_PROC}; {joins}")),
        &["{} {} {} {the table is full"],
    );
    assert_eq!(query_service(&alpha, "small", "JOIN c"), "");
}

fn read_agent_source(name: &str) -> String {
    fs::read_to_string(wayfare_test_support::get_source_path(&format!("agents/{name}.tcl")))
        .unwrap()
}

#[test]
fn a_post_reaches_each_member_wherever_it_has_moved() {
    let [mut alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let listen = "agent_receive code post -from {alpha groups}
        list $code [dict get $post group] [dict get $post owner] [dict get $post text]";
    let mover =
        start_client_agent(&beta, "groups", "JOIN deploy", &format!("agent_jump gamma; {listen}"));
    assert_mentions(&query_service(&gamma, "groups", "POST beta/deploy x"), &["not open to gamma"]);
    let host = start_client_agent(&beta, "groups", "JOIN Deploy -owners gamma", listen);
    let guest = start_client_agent(&gamma, "groups", "JOIN beta/deploy -owners *", listen);
    assert_mentions(&query_service(&alpha, "groups", "JOIN beta/deploy"), &["not open to alpha"]);
    let leaver =
        start_client_agent(&beta, "groups", "JOIN deploy", "ask {alpha groups} LEAVE deploy");
    beta.assert_success(&["wait", &leaver]);
    alpha.restart();

    assert_eq!(query_service(&gamma, "groups", "MEMBERS deploy"), "");
    let outcome = query_service(&gamma, "groups", "POST beta/deploy {go on}");
    assert_eq!(outcome, format!("sent {{{mover} {host} {guest}}} missed {{}}"));
    for (home, id) in [(&beta, mover), (&beta, host), (&gamma, guest)] {
        assert_eq!(home.assert_success(&["wait", &id]), "2 beta/deploy gamma {go on}");
    }
    wait_until("members that have ended are dropped", || {
        query_service(&beta, "groups", "POST deploy again") == "sent {} missed {}"
    });
}

#[test]
fn an_offline_member_does_not_block_a_group() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let away =
        start_client_agent(&alpha, "groups", "JOIN news", "agent_jump beta; agent_sleep 1000");
    alpha.wait_for_state(&away, "sleeping", "beta");
    beta.stop();
    let flood = "for {set i 0} {$i < 80} {incr i} {
        set outcome [ask {alpha groups} POST news [string repeat x 65000]]
    }";
    assert_eq!(
        alpha.run_script(&format!("{ASK_PROC}; {flood}; puts $outcome")),
        format!("sent {{}} missed {away}")
    );
}
