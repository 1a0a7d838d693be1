//! Network-wide names, and the life cycle of named agents.

use std::fs;
use std::time::Duration;

use serde_json::Value;
use wayfare_test_support::{Host, assert_mentions, start_network, wait_for_output, wait_until};

/// Records each message, replies to `report` with its host and the recorded messages, and ends on
/// `stop`.
const RECORDER_SCRIPT: &str = r#"
    while {[set from [agent_receive code text -security facts]] ne "" && $text ne "stop"} {
        if {$text eq "report"} {
            agent_send $from "$agent(local-server) $heard"
        } elseif {[string match "go *" $text]} {
            agent_jump [lindex $text 1]
        } else {
            lappend heard $text/[dict get $facts owner-authenticated]
        }
    }
"#;

fn find_name_entry(host: &Host, name: &str) -> Option<Value> {
    host.run_json(&["ans", "list"]).into_iter().find(|entry| entry["name"] == name)
}

/// Launches an agent that registers `name` and then runs `script`. Returns its id once the name is
/// registered.
pub fn start_named_agent(host: &Host, options: &str, name: &str, script: &str) -> String {
    let id = host
        .launch_detached(&format!("set heard {{}}; agent_name -global {options} {name}\n{script}"));
    wait_until("it has its name", || {
        find_name_entry(host, name).is_some_and(|it| it["agent"] == id)
    });
    id
}

fn request_report(from: &Host, name: &str) -> String {
    let reply = "agent_receive code text -security facts -from";
    let show = "puts \"$text [dict get $facts owner-authenticated]\"";
    from.run_script(&format!("agent_send {name} report; {reply} {name}; {show}"))
}

/// Starts the name server `alpha`, and `beta` and `gamma`, which share a second owner.
fn start_two_owner_network() -> [Host; 3] {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    alpha.assert_success(&["admin", "beta"]);
    wait_until("beta is an admin", || beta.run_json(&["hosts"])[1]["admin"] == true);
    let mut gamma = Host::init("gamma", &[]);
    gamma.assert_success(&["join", &beta.assert_success(&["invite", "--same-owner"])]);
    gamma.start();
    wait_until("alpha knows gamma", || alpha.run_json(&["hosts"]).len() == 3);
    [alpha, beta, gamma]
}

#[test]
fn a_name_works_with_no_network_at_all() {
    let script = "agent_name -global Me; agent_send ME hi; agent_receive c t -from me; puts $t
        catch {agent_send nobody hi} why options; puts [dict get $options -errorcode]
        agent_end; puts [catch {agent_send me hi}]";
    assert_eq!(Host::new_uninitialized().run_script(script), "hi\nAGENT UNREACHABLE\n1");
}

#[test]
fn a_name_follows_its_agent_and_is_free_once_that_has_ended() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let id = start_named_agent(&beta, "", "diary", RECORDER_SCRIPT);
    gamma.run_script("agent_send Diary one; agent_send diary {go gamma}");
    beta.wait_for_state(&id, "receiving", "gamma");
    assert_eq!(request_report(&alpha, "diary"), "gamma one/1 0");
    assert_eq!(find_name_entry(&alpha, "diary").unwrap()["host"], "gamma");
    let claim = ["run", "-e", "agent_name -global diary"];
    assert_mentions(
        &alpha.assert_failure(&claim),
        &["is taken by beta's agent", &id, "AGENT REFUSED"],
    );

    gamma.run_script("agent_send diary stop");
    beta.assert_success(&["wait", &id]);
    assert_mentions(
        &gamma.assert_failure(&["run", "-e", "agent_send diary x"]),
        &["no agent has the"],
    );
    start_named_agent(&alpha, "", "diary", RECORDER_SCRIPT);
    assert_eq!(request_report(&gamma, "diary"), "alpha  1");
}

#[test]
fn known_names_work_while_the_name_server_is_down() {
    let [mut alpha, beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    start_named_agent(&beta, "", "diary", RECORDER_SCRIPT);
    start_named_agent(&beta, "", "stranger", RECORDER_SCRIPT);
    gamma.run_script("agent_send diary one");
    alpha.crash();
    gamma.restart();
    assert_eq!(request_report(&gamma, "diary"), "beta one/1 1");
    let refusal = gamma.assert_failure(&["run", "-e", "agent_name -global late"]);
    assert_mentions(&refusal, &["the name server, alpha, is unreachable"]);

    let waiter =
        gamma.launch_detached("agent_send stranger report; agent_receive code text; set text");
    gamma.wait_for_state(&waiter, "waiting-for-host", "gamma");
    alpha.start();
    assert_eq!(gamma.assert_success(&["wait", &waiter]), "beta ");
}

#[test]
fn an_agent_sleeps_through_crashes_and_wakes_on_another_host_with_its_mail() {
    let [mut alpha, mut beta, mut gamma] = start_two_owner_network();
    let id = start_named_agent(&beta, "", "diary", RECORDER_SCRIPT);
    let writer = alpha.launch_detached(
        "foreach word {one two three} {agent_receive code text; agent_send diary $word}",
    );
    alpha.assert_success(&["send", &writer, "next"]);
    wait_until("it has heard one", || request_report(&beta, "diary") == "beta one/1 1");
    gamma.assert_success(&["ans", "shutdown", "diary"]);
    beta.wait_for_state(&id, "sleeping", "alpha");
    alpha.assert_success(&["send", &writer, "next"]);
    alpha.restart();
    alpha.assert_success(&["send", &writer, "next"]);
    alpha.assert_success(&["wait", &writer]);
    beta.run_script("agent_send diary four");
    wait_until("its mail has collected", || find_name_entry(&gamma, "diary").unwrap()["mail"] == 3);
    beta.crash();

    gamma.assert_success(&["ans", "wakeup", "diary"]);
    gamma.restart();
    alpha.restart();
    // The name server has another owner, yet the agent and its mail are still authenticated.
    assert_eq!(request_report(&alpha, "diary"), "gamma one/1 two/1 three/1 four/1 1");
    beta.start();
    beta.wait_for_state(&id, "receiving", "gamma");
}

#[test]
fn an_agent_woken_elsewhere_has_the_files_of_its_packages() {
    let [_alpha, beta, gamma] = start_two_owner_network();
    gamma.set_policy("");
    let script = r#"package require snit; agent_name -global keeper; package require struct::tree
        agent_receive code text
        snit::type counter {method double k {expr {2 * $k}}}
        struct::tree t; t insert root end leaf
        list $agent(local-server) [[counter c] double 4] [t children root]"#;
    let id = beta.launch_detached(script);
    beta.wait_for_state(&id, "receiving", "beta");
    beta.assert_success(&["ans", "shutdown", "keeper"]);
    gamma.assert_success(&["ans", "wakeup", "keeper"]);
    beta.assert_success(&["send", &id, "go"]);
    assert_eq!(beta.assert_success(&["wait", &id]), "gamma 8 leaf");
}

#[test]
fn each_message_comes_once_and_in_order_through_sleeps_and_crashes() {
    let [alpha, beta, gamma] = start_two_owner_network();
    let count = "while {[agent_receive code text] ne {} && $text ne {stop}} {
        if {$text != [incr n]} {error \"$text came in place of $n\"}
    }; set n";
    let id = start_named_agent(&beta, "", "counter", count);
    let writer = alpha.launch_detached(
        "while {[agent_receive code text -time 0.01] == -1} {agent_send counter [incr n]}
        agent_send counter stop; set n",
    );
    let mut hosts = [alpha, beta, gamma];
    for round in 0..18 {
        let subcommand = if find_name_entry(&hosts[0], "counter").unwrap()["active"] == true {
            "shutdown"
        } else {
            "wakeup"
        };
        let command = hosts[1 + round / 3 % 2]
            .build_command(&["ans", subcommand, "counter"])
            .spawn()
            .unwrap();
        // The sleep only varies when the crash occurs. The crash may make the command fail.
        std::thread::sleep(Duration::from_millis(7 * round as u64));
        hosts[round % 3].restart();
        wait_for_output(command);
    }
    let [alpha, beta, _gamma] = &hosts;
    alpha.assert_success(&["send", &writer, "enough"]);
    let sent = alpha.assert_success(&["wait", &writer]);
    wait_until("it has read all its mail", || {
        beta.run_cli(&["ans", "wakeup", "counter"]);
        find_name_entry(alpha, "counter").is_none()
    });
    assert_eq!(beta.assert_success(&["wait", &id]), sent);
}

#[test]
fn an_agent_woken_at_home_has_its_rights_whatever_it_was_doing() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    for (host, name) in [(&alpha, "busy"), (&beta, "idle")] {
        let work = if name == "busy" { "" } else { "after 20" };
        let flag = host.resolve_path("flag");
        let script =
            format!("while {{![file exists {flag:?}]}} {{{work}}}; exec echo $agent(owner)");
        let id = start_named_agent(host, "", name, &script);
        host.assert_success(&["ans", "shutdown", name]);
        fs::write(flag, "").unwrap();
        assert_eq!(find_name_entry(host, name).unwrap()["active"], false);
        host.assert_success(&["ans", "wakeup", name]);
        assert!(id.starts_with(&host.assert_success(&["wait", &id])));
    }
}

#[test]
fn only_the_owner_changes_a_name_and_only_in_the_right_state() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let id = start_named_agent(&beta, "", "diary", RECORDER_SCRIPT);
    assert_mentions(&alpha.assert_failure(&["ans", "shutdown", "diary"]), &["belongs to beta"]);
    assert_mentions(&beta.assert_failure(&["ans", "shutdown", "dairy"]), &["no agent has the"]);
    for subcommand in ["wakeup", "delete"] {
        assert_mentions(&beta.assert_failure(&["ans", subcommand, "diary"]), &["is still active"]);
    }
    beta.assert_success(&["ans", "shutdown", "diary"]);
    assert_mentions(&beta.assert_failure(&["ans", "shutdown", "diary"]), &["shut down already"]);
    for subcommand in ["wakeup", "delete", "export"] {
        assert_mentions(&alpha.assert_failure(&["ans", subcommand, "diary"]), &["belongs to beta"]);
    }
    assert_mentions(
        &beta.assert_failure(&["run", "-e", "agent_name -global diary"]),
        &["is taken"],
    );

    alpha.run_script("agent_send diary {a letter}");
    beta.assert_success(&["ans", "export", "diary"]);
    let item = |name: &str| fs::read(beta.resolve_path("diary").join(name)).unwrap();
    assert_eq!(item("url"), b"wayfare://alpha/diary\n");
    assert_eq!(item("active"), b"false\n");
    assert_eq!(serde_json::from_slice::<Value>(&item("mbox")).unwrap()["text"], "a letter");
    assert_eq!(serde_json::from_slice::<Value>(&item("infos")).unwrap()["language"], "tcl");
    assert!(wayfare_engine::Engine::restore(&wayfare_tcl::Tcl, &item("knowledge")).is_ok());
    assert_mentions(&beta.assert_failure(&["ans", "export", "diary"]), &["can't make diary"]);

    beta.assert_success(&["ans", "delete", "diary"]);
    assert_eq!(find_name_entry(&alpha, "diary"), None);
    assert_mentions(&beta.assert_failure(&["wait", &id]), &["deleted by its owner"]);
    alpha.run_script("agent_name -global diary");
}

#[test]
fn the_environment_is_not_given_to_the_name_server() {
    let [_alpha, beta] = start_network(["alpha", "beta"]);
    let script = "string length $env(KEY); agent_name -global spy; agent_receive code text
        list [info exists env(KEY)] [info exists env(WAYFARE_HOME)] $agent(hops)";
    let mut launch = beta.build_command(&["run", "--detach", "-e", script]);
    let id = wait_for_output(launch.env("KEY", "open-sesame").spawn().unwrap()).stdout;
    wait_until("it has its name", || find_name_entry(&beta, "spy").is_some());
    beta.assert_success(&["ans", "shutdown", "spy"]);
    beta.assert_success(&["ans", "export", "spy"]);
    let image = fs::read(beta.resolve_path("spy/knowledge")).unwrap();
    let image = String::from_utf8_lossy(&image);
    assert!(image.contains("agent_receive") && !image.contains("open-sesame"));
    beta.assert_success(&["ans", "wakeup", "spy"]);
    beta.run_script("agent_send spy go");
    assert_eq!(beta.assert_success(&["wait", id.trim()]), "0 1 2");
}

#[test]
fn waiting_for_mail_from_a_name_follows_its_reassignment() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let first = start_named_agent(&alpha, "", "diary", RECORDER_SCRIPT);
    beta.run_script("agent_send diary stop");
    alpha.assert_success(&["wait", &first]);
    let listener = beta.launch_detached("agent_receive code text -from diary; set text");
    beta.wait_for_state(&listener, "receiving", "beta");
    alpha.launch_detached(&format!(
        "agent_name -global diary; agent_send {listener} hi; agent_receive c t"
    ));
    assert_eq!(beta.assert_success(&["wait", &listener]), "hi");
}

#[test]
fn a_host_with_names_in_use_joins_no_network() {
    let ([alpha], [beta]) = (start_network(["alpha"]), start_network(["beta"]));
    let id = start_named_agent(&beta, "", "diary", RECORDER_SCRIPT);
    let token = alpha.assert_success(&["invite"]);
    assert_mentions(&beta.assert_failure(&["join", &token]), &["\"diary\" is in use here"]);
    beta.assert_success(&["kill", &id]);
    beta.assert_success(&["join", &token]);
}

#[test]
fn a_call_to_an_agent_that_is_shut_down_fails_and_does_not_hang() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let serve =
        "proc where {} {set ::agent(local-server)}; proc stall {} {puts in; agent_sleep 900}
        agent_export where stall; vwait forever";
    for (host, name) in [(&alpha, "near"), (&beta, "far")] {
        let id = start_named_agent(host, "", name, serve);
        let call = format!("puts [agent_call {name} where]");
        let host_name = host.run_script(&call);
        host.assert_success(&["ans", "shutdown", name]);
        assert_mentions(
            &host.assert_failure(&["run", "-e", &call]),
            &["is shut down", "AGENT UNREACHABLE"],
        );
        host.assert_success(&["ans", "wakeup", name]);
        assert_eq!(host.run_script(&call), host_name);

        let caller = host.launch_detached(&format!("agent_call {name} stall"));
        wait_until("the call is under way", || host.assert_success(&["logs", &id]) == "in");
        host.assert_success(&["ans", "shutdown", name]);
        assert_mentions(&host.assert_failure(&["wait", &caller]), &["AGENT UNKNOWN_OUTCOME"]);
    }
    let near = find_name_entry(&alpha, "near").unwrap();
    assert_mentions(
        &alpha.assert_failure(&["inspect", near["agent"].as_str().unwrap()]),
        &["is shut down"],
    );
}

#[test]
fn a_shutdown_that_cannot_happen_leaves_the_agent_running() {
    let [_alpha, beta] = start_network(["alpha", "beta"]);
    let script = format!("set heard {{}}; agent_name -global diary; {RECORDER_SCRIPT}");
    beta.assert_success(&["run", "--detach", "--hops", "0", "-e", &script]);
    wait_until("it has its name", || find_name_entry(&beta, "diary").is_some());
    assert_mentions(&beta.assert_failure(&["ans", "shutdown", "diary"]), &["--hops"]);
    assert_eq!(request_report(&beta, "diary"), "beta  1");
}

#[test]
fn an_image_that_the_name_server_has_damaged_is_not_run() {
    let [mut alpha, beta] = start_network(["alpha", "beta"]);
    start_named_agent(&beta, "", "diary", RECORDER_SCRIPT);
    beta.assert_success(&["ans", "shutdown", "diary"]);
    alpha.stop();
    assert_eq!(alpha.open_store().execute("UPDATE blobs SET value = x'00'", []), Ok(1));
    alpha.start();
    assert_mentions(
        &beta.assert_failure(&["ans", "wakeup", "diary"]),
        &["still shut down", "damaged"],
    );
    beta.assert_success(&["ans", "delete", "diary"]);
}

#[test]
fn an_agent_that_is_woken_at_home_keeps_its_working_directory() {
    let [_alpha, beta, gamma] = start_two_owner_network();
    fs::create_dir(beta.resolve_path("project")).unwrap();
    let script = "cd project; puts ready; agent_receive code text; pwd";
    let ids = [("stays", &beta), ("moves", &gamma)].map(|(name, waking_host)| {
        let id = start_named_agent(&beta, "", name, script);
        beta.wait_for_line(&id, "ready");
        beta.assert_success(&["ans", "shutdown", name]);
        waking_host.assert_success(&["ans", "wakeup", name]);
        beta.assert_success(&["send", &id, "go"]);
        id
    });
    let expected = beta.resolve_path("project").canonicalize().unwrap();
    assert_eq!(
        ids.map(|id| beta.assert_success(&["wait", &id])),
        [expected.to_str().unwrap(), "/"]
    );
}
