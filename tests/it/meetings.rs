//! Direct connections between agents, and the handlers that serve them.

use wayfare_test_support::{Host, assert_mentions, start_network, start_relayed_network};

/// Defines `failure SCRIPT`, which returns the error code of a script that must fail and stores the
/// message in `why`.
pub const FAILURE_PROC: &str = r#"proc failure script {
    if {![catch {uplevel 1 $script} ::why options]} {error "no error from: $script"}
    dict get $options -errorcode
}
"#;

/// Runs `script` with `failure` defined, and returns its output followed by its result.
#[track_caller]
pub fn eval_script(host: &Host, script: &str) -> String {
    host.run_script(&format!("{FAILURE_PROC}puts -nonewline [eval {{{script}}}]"))
}

pub fn launch_with_prelude(host: &Host, script: &str) -> String {
    host.launch_detached(&format!("{FAILURE_PROC}{script}"))
}

/// Asserts that an agent on `home` can exchange messages with a child on `host`, which echoes until
/// the meeting closes.
fn assert_meeting_works(home: &Host, host: &str) {
    let script = r#"
        set child [agent_submit $host {
            set h [agent_accept who]
            try {while 1 {agent_write $h [agent_read $h]}} trap {AGENT UNREACHABLE CLOSED} {} {}
            expr {$who eq $agent(parent)}
        }]
        set h [agent_meet $child]
        set messages [list "" "two\nlines" "\0 é \{ \[exit\]" [string repeat x 3000000] last]
        foreach message $messages {
            agent_write $h $message
            if {[agent_read $h] ne $message} {error "a message came back changed"}
        }
        for {set i 0} {$i < 500} {incr i} {agent_write $h $i}
        for {set i 0} {$i < 500} {incr i} {if {[agent_read $h] != $i} {error "out of order"}}
        set quiet [list [failure {agent_read $h -nonblocking}] [failure {agent_read $h -time 0.01}]]
        close $h
        agent_receive code text
        list $code $text {*}$quiet [failure {agent_read $h}]"#;
    let expected = "0 1 {AGENT TIMEOUT} {AGENT TIMEOUT} {TCL LOOKUP MEETING meeting1}";
    assert_eq!(eval_script(home, &format!("set host {host}{script}")), expected);
}

#[test]
fn whole_messages_pass_in_order_on_one_host_and_over_a_link() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    assert_meeting_works(&alpha, "alpha");
    assert_meeting_works(&alpha, "beta");
}

#[test]
fn agents_meet_with_no_host_serving() {
    assert_meeting_works(&Host::new_uninitialized(), "$agent(local-server)");
}

#[test]
fn a_meeting_works_through_a_relay_and_both_sides_detect_its_crash() {
    let [left, _right, mut hub] = start_relayed_network();
    assert_meeting_works(&left, "right");
    let id = launch_with_prelude(
        &left,
        "set h [agent_meet [agent_submit right -procs failure {
             set h [agent_accept who]; failure {agent_read $h}
         }]]
         puts met; puts [failure {agent_read $h}]
         agent_receive code text; set text",
    );
    left.wait_for_line(&id, "met");
    hub.crash();
    left.wait_for_line(&id, "AGENT UNREACHABLE");
    hub.start();
    assert_eq!(left.assert_success(&["wait", &id]), "AGENT UNREACHABLE");
}

#[test]
fn a_meeting_can_be_rejected_or_time_out() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "
        set child [agent_submit beta {list [agent_accept who -reject] [expr {$who eq $agent(parent)}]}]
        puts [failure {agent_meet $child}]
        agent_receive code text; puts $text
        puts [failure {agent_meet $child}]
        puts [failure {agent_meet {beta nobody}}]
        puts [failure {agent_meet $agent(local)}]
        puts [list [agent_accept who -nonblocking] [agent_accept who -time 0.01]]
        set deaf [agent_submit alpha {agent_receive code text; agent_accept who -nonblocking}]
        puts [failure {agent_meet $deaf -time 0.05}]
        agent_send $deaf now; agent_receive code text; puts $text";
    let expected = "AGENT REFUSED\n{} 1\nAGENT UNREACHABLE\nAGENT UNREACHABLE\nAGENT REFUSED\n-1 -1\n\
                    AGENT TIMEOUT\n-1";
    assert_eq!(eval_script(&alpha, script), expected);
}

#[test]
fn two_agents_that_ask_at_once_get_one_meeting() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = r#"
        proc greet other {
            set h [agent_meet $other]
            agent_write $h $::agent(local)
            list [expr {[agent_read $h] eq $other}] [agent_accept who -nonblocking]
        }
        foreach host [lrepeat 5 alpha beta] {
            lappend results [greet [agent_submit $host -procs greet {greet $agent(parent)}]]
            agent_receive code text; lappend results $text
        }
        lsort -unique $results"#;
    assert_eq!(eval_script(&alpha, script), "{1 -1}");
}

#[test]
fn another_owner_is_met_only_if_the_agent_says_so() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let id = launch_with_prelude(
        &beta,
        "agent_name desk; puts ready
         agent_accept who
         agent_accept who -owners {carol alpha} -security facts
         dict get $facts owner",
    );
    beta.wait_for_line(&id, "ready");
    let meet = ["run", "-e", "agent_meet {beta desk}"];
    assert_mentions(&alpha.assert_failure(&meet), &["AGENT DENIED", "-owners"]);
    beta.assert_success(&meet);
    alpha.assert_success(&meet);
    assert_eq!(beta.assert_success(&["wait", &id]), "alpha");
}

#[test]
fn a_writer_waits_for_its_reader_and_what_it_wrote_outlasts_it() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = r#"
        agent_submit beta {
            set h [agent_meet $agent(parent)]
            for {set i 1} {$i <= 12} {incr i} {
                agent_write $h [string repeat x 300000]
                if {$i in {4 5}} {agent_send $agent(parent) $i}
            }
            close $h
        }
        set h [agent_accept who]
        agent_receive code written
        puts [list $written [agent_receive code text -time 0.5]]
        for {set i 0} {$i < 10} {incr i} {agent_read $h}
        agent_receive code text; agent_receive code text
        puts [string length [agent_read $h][agent_read $h]]
        puts [list [failure {agent_read $h}] [failure {agent_write $h more}]]"#;
    let closed = "{AGENT UNREACHABLE CLOSED}";
    assert_eq!(eval_script(&alpha, script), format!("4 -1\n600000\n{closed} {closed}"));
}

#[test]
fn a_message_past_the_limit_is_refused_and_the_meeting_goes_on() {
    let script = "
        set h [agent_meet [agent_submit $agent(local-server) {agent_read [agent_accept who]}]]
        set code [failure {agent_write $h [string repeat x 17000000]}]
        agent_write $h small; agent_receive _ text; list $code $text";
    assert_eq!(eval_script(&Host::new_uninitialized(), script), "{AGENT LIMIT} small");
}

#[test]
fn messages_in_a_meeting_are_not_stored() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let id = launch_with_prelude(
        &alpha,
        "set h [agent_meet [agent_submit beta {
             set h [agent_accept who]
             agent_write $h [string length [agent_read $h]]; agent_read $h
         }]]
         agent_write $h needle-[expr {4710 + 1}]; puts [agent_read $h]; agent_read $h",
    );
    alpha.wait_for_line(&id, "11");
    beta.sync_store();
    for file in ["store.db", "store.db-wal"] {
        let bytes = std::fs::read(beta.home.join(file)).unwrap();
        assert!(!bytes.windows(11).any(|bytes| bytes == b"needle-4711"));
    }
}

#[test]
fn a_jump_closes_meetings_and_a_request_follows_the_agent() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let script = "
        set child [agent_submit beta -procs failure {
            set h [agent_accept who]
            catch {agent_jump nowhere}
            agent_write $h farewell
            agent_jump gamma
            set again [agent_accept who]
            agent_write $again [list [failure {agent_read $h}] [string match *beta* $why] [close $h]]
        }]
        set h [agent_meet $child]
        set again [agent_meet $child]
        list [agent_read $h] [failure {agent_read $h}] [agent_read $again]";
    assert_eq!(
        eval_script(&alpha, script),
        "farewell {AGENT UNREACHABLE} {{AGENT LEFT_BEHIND} 1 {}}"
    );
}

#[test]
fn a_request_finds_an_agent_whose_forwarding_chain_includes_an_offline_host() {
    let [alpha, mut beta, _gamma, delta] = start_network(["alpha", "beta", "gamma", "delta"]);
    let id = beta.launch_detached(
        "agent_jump gamma; puts ready; agent_write [agent_accept who -owners alpha] $agent(local-server); agent_sleep 999",
    );
    beta.wait_for_line(&id, "ready");
    beta.stop();
    assert_eq!(eval_script(&alpha, &format!("agent_read [agent_meet {id}]")), "gamma");
    assert_eq!(eval_script(&delta, "failure {agent_meet beta/99}"), "AGENT UNREACHABLE");
}

#[test]
fn a_peer_that_fails_or_is_killed_is_an_error_even_for_a_blocked_writer() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "
        set h [agent_meet [agent_submit beta {agent_accept who; error oops}]]
        puts [failure {agent_read $h}]
        set victim [agent_submit beta {agent_accept who; agent_sleep 1000}]
        set h [agent_meet $victim]
        agent_submit alpha -vars victim {agent_sleep 0.2; agent_kill $victim}
        puts [failure {while 1 {agent_write $h [string repeat x 100000]}}]
        puts [failure {agent_meet [agent_submit beta {agent_sleep 0.2}]}]";
    assert_eq!(eval_script(&alpha, script), ["AGENT UNREACHABLE"; 3].join("\n"));
}

#[test]
fn a_crash_leaves_the_handle_behind_and_tells_the_other_side() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let id = launch_with_prelude(
        &alpha,
        "set child [agent_submit beta -procs failure {
             set h [agent_accept who]; list [failure {agent_read $h}] [string match *beta* $why]
         }]
         set h [agent_meet $child]
         puts met; puts [list [failure {agent_read $h}] [failure {agent_meet $child}]]
         agent_receive code text; set text",
    );
    alpha.wait_for_line(&id, "met");
    beta.sync_store();
    beta.crash();
    alpha.wait_for_line(&id, "{AGENT UNREACHABLE} {AGENT UNREACHABLE}");
    beta.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "{AGENT LEFT_BEHIND} 1");
}

#[test]
fn handlers_run_together_with_timers_and_file_events() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = r#"
        proc saw what {lappend ::seen $what}
        proc hear h {
            try {saw [agent_read $h]} trap {AGENT UNREACHABLE CLOSED} {} {close $h; saw closed}
        }
        lassign [chan pipe] in out
        fileevent $in readable {saw [gets $in]}
        agent_on message {agent_receive code text; saw $text; puts $out file; flush $out}
        agent_on meeting {set h [agent_accept who]; agent_on $h [list hear $h]}
        after 20 {saw timer}
        agent_submit beta {
            set h [agent_meet $agent(parent)]
            agent_write $h one; agent_write $h two; close $h
            return mail
        }
        set seen {}
        while {[llength $seen] < 6} {vwait seen}
        puts [lsort $seen]
        agent_send $agent(local) polled; update; puts [lrange $seen 6 end]
        close $in; agent_on message {}; agent_on meeting {}
        puts [failure {vwait forever}]"#;
    let expected = "closed file mail one timer two\npolled file\nTCL EVENT NO_SOURCES";
    assert_eq!(eval_script(&alpha, script), expected);
}

#[test]
fn handlers_travel_and_only_one_that_fails_without_taking_anything_is_removed() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "
        proc bgerror message {lappend ::errors $message}
        agent_on message {agent_receive code text; error $text}
        agent_jump beta
        agent_send $agent(local) first; agent_send $agent(local) second; update
        agent_on message {error stuck}
        agent_send $agent(local) third; update
        list $errors [agent_on message] [failure {agent_on mesage x}]";
    assert_eq!(
        eval_script(&alpha, script),
        "{first second stuck} {} {TCL LOOKUP INDEX event mesage}"
    );
}
