//! `agent_fork`, `agent_kill` and `agent_info`.

use wayfare_test_support::{Host, RunningCommand, start_network, wait_until};

use crate::meetings::{FAILURE_PROC, eval_script, launch_with_prelude};

#[test]
fn a_fork_has_the_stack_and_variables_but_no_mail_or_handles() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = r#"
        proc split_up {host original} {
            set copy [agent_fork $host]
            if {$copy ne "CHILD"} {return $copy}
            agent_send $::agent(parent) [list $::agent(local) [expr {$::agent(parent) eq $original}] \
                $::agent(local-server) [agent_receive code text -nonblocking] \
                [failure {gets $::file}] [failure {agent_write $::meeting x}]]
            exit
        }
        set file [open /dev/null]
        set meeting [agent_meet [agent_submit alpha {agent_read [agent_accept who]}]]
        agent_send $agent(local) unread
        foreach host {alpha beta} {
            set copy [split_up $host $agent(local)]
            agent_receive code text -from $copy
            puts [lreplace $text 0 0 [expr {[lindex $text 0] eq $copy}]]
        }
        gets $file; agent_write $meeting kept
        agent_receive code first; agent_receive code second; puts "$first $second""#;
    let expected_errors = "-1 {AGENT LEFT_BEHIND} {AGENT LEFT_BEHIND}";
    assert_eq!(
        eval_script(&alpha, script),
        format!("1 1 alpha {expected_errors}\n1 1 beta {expected_errors}\nunread kept")
    );
}

#[test]
fn a_fork_has_its_users_environment_and_rights_only_if_it_stays_at_home() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let path = alpha.write_file("diary", "private");
    let script = format!(
        "{FAILURE_PROC}proc report host {{
             if {{[agent_fork $host] eq {{CHILD}}}} {{
                 agent_send $::agent(parent) [list [info exists ::env(TOKEN)] [catch {{open {path}}}]]
                 exit
             }}
             agent_receive code text; puts $text
         }}
         puts $env(TOKEN); report alpha; report beta; puts $env(TOKEN)
         puts [failure {{agent_fork nowhere}}]
         agent_jump beta; agent_jump alpha; report alpha"
    );
    let mut command = alpha.build_command(&["run", "-e", &script]);
    command.env("TOKEN", "t0ken");
    let result = RunningCommand::start(command).finish();
    assert_eq!(result.stdout, "t0ken\n1 0\n0 1\nt0ken\nAGENT UNREACHABLE\n0 1\n", "{result:?}");
}

#[test]
fn forks_fork_again_within_the_budget_with_no_host_serving() {
    let script = "
        set here $agent(local-server)
        if {[agent_fork $here -children 1] ne {CHILD}} {
            agent_receive code text; set code
        } elseif {[agent_fork $here] ne {CHILD}} {
            agent_receive code text; list
        } else {
            puts [failure {agent_fork $here}]
        }";
    assert_eq!(eval_script(&Host::new_uninitialized(), script), "AGENT LIMIT\n0");
}

#[test]
fn a_fork_that_waits_for_its_host_is_made_once_across_restarts() {
    let [mut alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.stop();
    let id = alpha.launch_detached(
        "if {[agent_fork beta -wait] eq {CHILD}} {return $agent(local-server)}
         puts forked; agent_receive code text; list $text [agent_receive code text -time 0.3]",
    );
    alpha.wait_for_line(&id, "forked");
    alpha.restart();
    beta.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "beta -1");
}

#[test]
fn an_agent_kills_its_owners_agents_wherever_they_are() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let kill_script = "
        agent_jump $start
        foreach host {alpha beta gamma} {
            set child [agent_submit beta -vars host {
                agent_jump $host; agent_send $agent(parent) here; agent_sleep 1000
            }]
            agent_receive code text; agent_kill $child
            agent_receive code text; lappend codes $code
        }
        list $codes [failure {agent_kill gamma/99999}]";
    for start in ["alpha", "beta"] {
        assert_eq!(
            eval_script(&alpha, &format!("set start {start}{kill_script}")),
            "{1 1 1} {AGENT UNREACHABLE}"
        );
    }
    let unrelated_agent =
        alpha.launch_detached("agent_jump gamma; agent_name nap; puts ready; agent_sleep 1000");
    alpha.wait_for_line(&unrelated_agent, "ready");
    eval_script(&alpha, "agent_kill {gamma nap}");
    wait_until("it is killed", || {
        alpha.run_json(&["status", &unrelated_agent])[0]["state"] == "killed"
    });
    assert_ne!(alpha.run_cli(&["run", "-e", "agent_kill $agent(local); exit 0"]).status, Some(0));
}

#[test]
fn one_owner_can_neither_see_nor_kill_anothers_agents() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let waiting_agent = launch_with_prelude(&beta, "agent_receive code text; set text");
    let kill = format!("failure {{agent_kill {waiting_agent}}}");
    assert_eq!(eval_script(&alpha, &kill), "AGENT DENIED");
    assert_eq!(eval_script(&alpha, &format!("agent_jump beta; {kill}")), "AGENT DENIED");
    // An agent of the same owner is also denied after it has run on another owner's host.
    assert_eq!(eval_script(&beta, &format!("agent_jump alpha; {kill}")), "AGENT DENIED");
    assert_eq!(
        eval_script(&alpha, "agent_jump beta; expr {[agent_info agents] eq $agent(local)}"),
        "1"
    );
    assert_eq!(
        eval_script(&beta, &format!("expr {{{{{waiting_agent}}} in [agent_info agents]}}")),
        "1"
    );
    beta.assert_success(&["send", &waiting_agent, "alive"]);
    assert_eq!(beta.assert_success(&["wait", &waiting_agent]), "alive");
}

#[test]
fn an_agent_learns_of_hosts_its_route_and_the_links_that_it_orders_a_tour_by() {
    let [alpha, mut beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let tour = "agent_jump gamma; agent_jump beta; agent_jump gamma; agent_info route";
    assert_eq!(eval_script(&alpha, tour), "alpha gamma beta");
    beta.stop();
    let script = "
        puts [agent_info hosts]
        set link [agent_info link gamma]
        dict with link {puts [expr {$reachable && 0 < $latency && $latency < 1e4 && 0 < $bandwidth}]}
        puts [agent_info link beta]; puts [agent_info link alpha]
        puts [agent_route {beta gamma alpha} -bytes 1000]
        puts [list [failure {agent_info link nowhere}] [failure {agent_info weather}]]";
    let expected = "alpha beta gamma\n1\nreachable 0 latency Inf bandwidth 0\n\
                    reachable 1 latency 0.0 bandwidth Inf\nalpha gamma beta\n\
                    {AGENT UNREACHABLE} {TCL LOOKUP INDEX topic weather}";
    assert_eq!(eval_script(&alpha, script), expected);
    let db = Host::init("db", &[]);
    db.assert_success(&["join", &alpha.assert_success(&["invite", "--tag", "store"])]);
    assert_eq!(
        eval_script(&alpha, "list [agent_info hosts store] [agent_info hosts tag:store]"),
        "db db"
    );
}
