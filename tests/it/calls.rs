//! Remote procedure calls between agents.

use wayfare_test_support::{Host, assert_mentions, start_network, start_relayed_network};

use crate::meetings::{eval_script, launch_with_prelude};

fn assert_child_calls_work(home: &Host, host: &str) {
    let script = r#"
        set server [agent_submit $host {
            proc echo args {return $args}
            proc fail {} {throw {BANK EMPTY 7} "no money"}
            proc secret {} {set ::leaked 1}
            namespace eval shop {
                proc who {} {dict get [agent_info caller] id}
                agent_export who
            }
            proc stop {} {set ::done [info exists ::leaked]}
            agent_export echo fail stop
            vwait done
        }]
        set words [list {[secret]} {$x; secret} "\{" "" "a\nb"]
        puts [expr {[agent_call $server echo {*}$words] eq $words}]
        puts [list [failure {agent_call $server fail}] $why]
        puts [failure {agent_call $server fail extra}]
        puts [lsort -unique [lmap name {secret exit ::echo {echo; secret}} {failure {agent_call $server $name}}]]
        puts [expr {[agent_call $server who] eq $agent(local)}]
        for {set i 0} {$i < 200} {incr i} {incr sum [agent_call $server echo $i]}
        puts [list $sum [string length [agent_call $server echo [string repeat x 3000000]]]]
        puts [agent_call $server stop]
        agent_receive code text
        puts [failure {agent_call $server echo}]"#;
    let expected = "1\n{BANK EMPTY 7} {no money}\nTCL WRONGARGS\n{AGENT REFUSED}\n1\n19900 3000000\n0\n\
                    AGENT UNREACHABLE";
    assert_eq!(eval_script(home, &format!("set host {host}{script}")), expected);
}

#[test]
fn calls_reach_only_exports_and_bring_back_results_and_errors() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    assert_child_calls_work(&alpha, "alpha");
    assert_child_calls_work(&alpha, "beta");
}

#[test]
fn a_network_wide_name_can_be_called() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "
        agent_submit beta {
            agent_name -global clerk; agent_export list; agent_send $agent(parent) ready; vwait forever
        }
        agent_receive code text
        list [agent_call clerk list found] [failure {agent_call nobody list}]";
    assert_eq!(eval_script(&alpha, script), "found {AGENT UNREACHABLE}");
}

#[test]
fn calls_go_through_a_relay() {
    let [left, _right, _hub] = start_relayed_network();
    assert_child_calls_work(&left, "right");
}

#[test]
fn another_owner_calls_only_what_is_opened_to_it_and_gains_no_rights() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let path = beta.write_file("diary", "private");
    let id = launch_with_prelude(
        &beta,
        &format!(
            "proc diary {{}} {{read [open {path}]}}
             proc who {{}} {{dict remove [agent_info caller] id}}
             proc open_up {{}} {{agent_export -owners * who}}
             set agent(owner) alpha
             agent_export diary who open_up; agent_name desk; puts ready; vwait forever"
        ),
    );
    beta.wait_for_line(&id, "ready");
    assert_eq!(eval_script(&alpha, "failure {agent_call {beta desk} who}"), "AGENT DENIED");
    eval_script(&beta, "agent_call {beta desk} open_up");
    assert_eq!(
        eval_script(&alpha, "agent_call {beta desk} who"),
        "owner alpha server alpha owner-authenticated 1 server-authenticated 1 confidence 100"
    );
    let denied = format!(
        "agent_jump beta; agent_call {{beta desk}} who
         list [failure {{agent_call {{beta desk}} diary}}] [failure {{open {path}}}]"
    );
    assert_eq!(eval_script(&alpha, &denied), "{AGENT DENIED} {AGENT DENIED}");
    assert_eq!(eval_script(&beta, "agent_call {beta desk} diary"), "private");
}

#[test]
fn a_visitor_gains_no_rights_from_being_called_by_an_agent_at_home() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let path = beta.write_file("diary", "private");
    let id = alpha.launch_detached(
        "agent_jump beta; agent_export -owners beta open; puts ready; vwait forever",
    );
    alpha.wait_for_line(&id, "ready");
    assert_eq!(
        eval_script(&beta, &format!("failure {{agent_call {id} open {path}}}")),
        "AGENT DENIED"
    );
}

#[test]
fn a_callee_that_ends_jumps_or_is_slow_is_an_error() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "
        proc server {} {agent_submit beta {agent_export exit agent_jump agent_sleep list; vwait forever}}
        puts [failure {agent_call [server] exit}]
        set mover [server]
        puts [list [failure {agent_call $mover agent_jump alpha}] [agent_call $mover list moved]]
        puts [failure {agent_call -time 0.1 $mover agent_sleep 1000}]
        puts [failure {agent_call $agent(local) list}]
        puts [list [failure {agent_export nothing}] [failure {agent_info caller}]]
        agent_export list join; agent_export -remove list; puts [agent_export]";
    let expected = "AGENT UNKNOWN_OUTCOME\n{AGENT UNKNOWN_OUTCOME} moved\nAGENT TIMEOUT\nAGENT REFUSED\n\
                    {TCL LOOKUP COMMAND nothing} {TCL OPERATION AGENT NO_CALLER}\njoin";
    assert_eq!(eval_script(&alpha, script), expected);
}

#[test]
fn a_call_in_flight_when_either_host_crashes_has_an_unknown_outcome_and_is_not_repeated() {
    for crash_index in 0..2 {
        let mut hosts = start_network(["alpha", "beta"]);
        let server = hosts[1].launch_detached(
            "proc work {} {incr ::count; puts working; agent_receive code text}
             proc count {} {set ::count}
             agent_export -owners alpha work count; puts ready; vwait forever",
        );
        hosts[1].wait_for_line(&server, "ready");
        let caller = launch_with_prelude(
            &hosts[0],
            &format!("list [failure {{agent_call {server} work}}] $why"),
        );
        hosts[1].wait_for_line(&server, "working");
        hosts[crash_index].restart();
        assert_mentions(
            &hosts[0].assert_success(&["wait", &caller]),
            &["AGENT UNKNOWN_OUTCOME", "may or may not"],
        );
        hosts[1].assert_success(&["send", &server, "go on"]);
        assert_eq!(eval_script(&hosts[0], &format!("agent_call {server} count")), "1");
    }
}
