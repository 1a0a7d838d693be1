//! Hibernation of idle agents, which must be transparent to scripts.

use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

/// Waits until agent `id` has printed `ready` and its journal is replaced by an image. For so small
/// an agent, only hibernation does that.
fn wait_for_hibernation(home: &Host, host: &Host, id: &str) {
    home.wait_for_line(id, "ready");
    host.sync_store();
    let parts = "SELECT count(*) FROM states WHERE agent = ?1";
    wait_until("the agent has hibernated", || {
        host.open_store().query_row(parts, [id], |row| row.get(0)) == Ok(1)
    });
}

#[test]
fn a_hibernated_agent_keeps_its_files_meetings_and_environment() {
    let [alpha] = start_network(["alpha"]);
    alpha.write_file("lines", "one\ntwo\n");
    let with_handles = alpha.launch_detached(
        "set file [open lines]; read $file 4; set program [open |cat r+]
         set meeting [agent_meet [agent_submit alpha {
             set meeting [agent_accept who]; agent_write $meeting [agent_read $meeting]
         }]]
         puts ready; agent_receive code text
         seek $file 4; puts $program piped; flush $program; agent_write $meeting met
         list $text [gets $file] [gets $program] [agent_read $meeting]",
    );
    let without_handles = alpha.launch_detached(
        "set env(WORD) kept; file mkdir inner; cd inner
         puts ready; agent_receive code text
         puts again; list $text [exec printenv WORD] [file tail [exec pwd]]",
    );
    for (id, expected) in [(with_handles, "go two piped met"), (without_handles, "go kept inner")] {
        wait_for_hibernation(&alpha, &alpha, &id);
        alpha.wait_for_state(&id, "receiving", "alpha");
        alpha.assert_success(&["send", &id, "go"]);
        assert_eq!(alpha.assert_success(&["wait", &id]), expected);
    }
}

#[test]
fn a_hibernated_agent_is_called_inspected_shut_down_and_killed_across_restarts() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(
        "proc next {} {incr ::count}; agent_export next; agent_name -global counter
         puts ready; vwait forever",
    );
    let next = |alpha: &Host| alpha.run_script("puts [agent_call counter next]");
    wait_for_hibernation(&alpha, &alpha, &id);
    assert_eq!(next(&alpha), "1");
    alpha.stop();
    alpha.start();
    alpha.wait_for_state(&id, "receiving", "alpha");
    assert_mentions(&alpha.assert_success(&["inspect", &id]), &["count"]);
    alpha.restart();
    alpha.wait_for_state(&id, "receiving", "alpha");
    alpha.assert_success(&["ans", "shutdown", "counter"]);
    alpha.assert_success(&["ans", "wakeup", "counter"]);
    assert_eq!(next(&alpha), "2");
    alpha.stop();
    alpha.start();
    alpha.wait_for_state(&id, "receiving", "alpha");
    alpha.assert_success(&["kill", &id]);
    assert_eq!(alpha.run_json(&["status", &id])[0]["state"], "killed");
}

#[test]
fn a_hibernated_visitor_still_counts_against_its_owner() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy("[owner.alpha]\nagents = 1");
    let id = alpha
        .launch_detached("agent_jump beta; puts ready; agent_receive code text; agent_jump alpha");
    wait_for_hibernation(&alpha, &beta, &id);
    assert_mentions(&alpha.assert_failure(&["run", "-e", "agent_jump beta"]), &["`agents` limit"]);
    alpha.assert_success(&["send", &id, "go"]);
    alpha.assert_success(&["wait", &id]);
    wait_until("there is room", || {
        alpha.run_cli(&["run", "-e", "agent_jump beta"]).status == Some(0)
    });
}

#[test]
fn a_timer_fires_while_its_agent_is_hibernated() {
    let [alpha] = start_network(["alpha"]);
    let waits = ["agent_sleep 21", "agent_on message list; after 21000 {set done 1}; vwait done"];
    let ids = waits.map(|wait| {
        alpha.launch_detached(&format!(
            "set start [clock seconds]; puts ready; {wait}; expr {{[clock seconds] - $start}}"
        ))
    });
    // An inspection makes the agent repeat its request, which must not shorten the wait.
    wait_for_hibernation(&alpha, &alpha, &ids[0]);
    alpha.assert_success(&["inspect", &ids[0]]);
    for id in ids {
        assert!(alpha.assert_success(&["wait", &id]).parse::<u32>().unwrap() >= 21);
    }
}

#[test]
fn an_agent_with_a_window_or_near_its_memory_limit_does_not_hibernate() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy("[owner.alpha]\nmemory = \"1MiB\"");
    let tail = "puts ready; agent_receive code text; set text";
    let with_window =
        alpha.launch_detached(&format!("package require Tk; pack [entry .e]; update; {tail}"));
    let large =
        alpha.launch_detached(&format!("agent_jump beta; set x [string repeat x 600000]; {tail}"));
    // The control agent is as large, and becomes idle last.
    [&with_window, &large].iter().for_each(|id| alpha.wait_for_line(id, "ready"));
    let control_agent = alpha.launch_detached(&format!("set x [string repeat x 1500000]; {tail}"));
    wait_for_hibernation(&alpha, &alpha, &control_agent);
    let parts = "SELECT count(*) FROM states WHERE agent = ?1";
    for (host, id) in [(&alpha, &with_window), (&beta, &large)] {
        assert_ne!(host.open_store().query_row(parts, [id], |row| row.get(0)), Ok(1), "{id}");
    }
}

#[test]
fn a_timer_is_stored_with_its_start_and_shows_as_sleeping() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached("set start [clock milliseconds]; after 3000; set start");
    alpha.wait_for_state(&id, "sleeping", "alpha");
    alpha.sync_store();
    alpha.crash();
    let crashed = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    alpha.start();
    assert!(alpha.assert_success(&["wait", &id]).parse::<u128>().unwrap() < crashed);
}
