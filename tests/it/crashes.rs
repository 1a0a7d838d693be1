//! Recovery from hosts that are killed or stopped during an operation.

use std::fs;
use std::time::Duration;

use wayfare_test_support::{
    Host, RunningCommand, SeededRng, assert_mentions, start_network, wait_until,
};

#[test]
fn twenty_agents_report_a_hundred_jumps_each_while_hosts_are_killed() {
    let mut hosts = start_network(["alpha", "beta", "gamma"]);
    let collector = hosts[0].launch_detached(
        r#"proc rove {} {
            for {set jump 0} {$jump < 100} {incr jump} {
                set next [dict get {alpha beta beta gamma gamma alpha} $::agent(local-server)]
                agent_jump $next -wait
                agent_send $::agent(parent) 2 $jump
                puts "$::agent(local) $jump"
            }
        }
        for {set i 0} {$i < 20} {incr i} {agent_submit alpha -procs rove -script rove}
        for {set ended 0} {$ended < 20} {} {
            set rover [agent_receive code text]
            switch $code {2 {lappend reports($rover) $text} 0 {incr ended} default {error $text}}
        }
        join [lmap {rover jumps} [array get reports] {set jumps}] \n"#,
    );
    let mut rng = SeededRng::new(0x2545_f491_4f6c_dd1d);
    // Kills are triggered by the agents' progress, so their count is independent of the machine's
    // speed.
    for milestone in (50..2000).step_by(100) {
        wait_until("the agents reach the next milestone", || {
            hosts[0].assert_success(&["logs", &collector]).lines().count() >= milestone
        });
        std::thread::sleep(Duration::from_millis(rng.next_below(30) as u64));
        hosts[rng.next_below(3)].restart();
    }
    let jumps: Vec<_> = (0..100).map(|jump| jump.to_string()).collect();
    assert_eq!(
        hosts[0].assert_success(&["wait", &collector]),
        vec![jumps.join(" "); 20].join("\n")
    );

    let log = || hosts[0].assert_success(&["logs", &collector]);
    wait_until("all output is home", || log().lines().count() >= 2000);
    let mut printed = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (agent_id, jump) in log().lines().map(|line| line.split_once(' ').unwrap()) {
        printed.entry(agent_id.to_owned()).or_default().push(jump.to_owned());
    }
    assert_eq!(printed.into_values().collect::<Vec<_>>(), vec![jumps; 20]);
}

#[test]
fn a_restart_resumes_agents_with_their_mail_names_directories_and_output() {
    for end in [Host::crash, Host::stop] {
        let [mut alpha] = start_network(["alpha"]);
        fs::create_dir(alpha.resolve_path("work")).unwrap();
        alpha.write_file("work/data", "found");
        let id = alpha.launch_detached(
            "cd work; set env(MOOD) calm; set when [clock microseconds]
             puts $when
             agent_receive code text -from [agent_submit alpha {agent_name opener; agent_receive code text}]
             agent_receive code early
             puts $when
             list $early [read [open data]] $env(MOOD)",
        );
        wait_until("both wait", || alpha.assert_success(&["ps"]).matches("receiving").count() == 2);
        alpha.assert_success(&["send", &id, "unread"]);
        end(&mut alpha);
        alpha.start();
        alpha.run_script("agent_send {alpha opener} go");
        assert_eq!(alpha.assert_success(&["wait", &id]), "unread found calm");
        let log = alpha.assert_success(&["logs", &id]);
        assert!(
            matches!(log.lines().collect::<Vec<_>>()[..], [first, second] if first == second),
            "{log}"
        );
    }
}

#[test]
fn a_sleep_goes_on_across_a_restart() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(
        "set start [clock milliseconds]; puts asleep; agent_sleep 3
         expr {[clock milliseconds] - $start >= 2999}",
    );
    let long = alpha.launch_detached("agent_sleep 3600");
    alpha.wait_for_state(&long, "sleeping", "alpha");
    alpha.restart();
    assert_eq!(alpha.assert_success(&["wait", &id]), "1");
    alpha.wait_for_state(&long, "sleeping", "alpha");
}

#[test]
fn a_program_that_takes_the_host_down_is_not_run_again() {
    for signal in ["KILL", "TERM"] {
        let [mut alpha] = start_network(["alpha"]);
        let id = alpha.launch_detached(&format!(
            "agent_receive code text
             exec sh -c {{echo before >> runs}}
             catch {{exec sh -c {{echo reboot >> runs; kill -{signal} {}; exec sleep 8}}}}
             lrange $errorCode 0 1",
            alpha.get_pid().as_raw_pid()
        ));
        alpha.run_cli(&["send", &id, "go"]);
        alpha.wait_for_exit();
        alpha.start();
        assert_eq!(alpha.assert_success(&["wait", &id]), "AGENT UNKNOWN_OUTCOME");
        assert_eq!(fs::read_to_string(alpha.resolve_path("runs")).unwrap(), "before\nreboot\n");
    }
}

#[test]
fn a_file_that_was_open_at_a_crash_is_left_behind_and_not_written_twice() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(
        "set file [open ledger a]; puts $file once; flush $file
         agent_receive code text
         catch {puts $file twice; flush $file}
         lrange $errorCode 0 1",
    );
    alpha.wait_for_state(&id, "receiving", "alpha");
    alpha.sync_store();
    alpha.restart();
    alpha.assert_success(&["send", &id, "go"]);
    assert_eq!(alpha.assert_success(&["wait", &id]), "AGENT LEFT_BEHIND");
    assert_eq!(fs::read_to_string(alpha.resolve_path("ledger")).unwrap(), "once\n");
}

#[test]
fn a_checkpoint_returns_true_after_a_resume() {
    let [mut alpha] = start_network(["alpha"]);
    assert_eq!(alpha.run_script("puts [agent_checkpoint]"), "0");
    alpha.write_file("gate", "");
    let id = alpha.launch_detached(
        "if {[agent_checkpoint]} {return resumed}; set is_saved 1; while {[file exists gate]} {}",
    );
    wait_until("it is saved", || {
        alpha
            .run_json(&["inspect", &id])
            .iter()
            .any(|call| call["variables"].to_string().contains("is_saved"))
    });
    alpha.restart();
    assert_eq!(alpha.assert_success(&["wait", &id]), "resumed");
}

#[test]
fn a_clean_stop_leaves_images_and_nothing_to_replay() {
    let [mut alpha] = start_network(["alpha"]);
    let busy = alpha.launch_detached("puts counting; while 1 {incr n; clock clicks}");
    let idle = alpha.launch_detached("puts a; puts b; agent_sleep 3600");
    alpha.wait_for_state(&idle, "sleeping", "alpha");
    alpha.stop();
    let parts = "SELECT count(*), max(part) FROM states";
    assert_eq!(alpha.open_store().query_row(parts, [], |row| row.try_into()), Ok((2, 0)));
    alpha.start();
    alpha.wait_for_state(&idle, "sleeping", "alpha");
    alpha.wait_for_state(&busy, "running", "alpha");
}

#[test]
fn run_follows_its_agent_through_a_restart_of_the_host() {
    let [mut alpha, _beta] = start_network(["alpha", "beta"]);
    let script =
        "puts [agent_begin]; agent_jump beta; puts away; agent_receive code text; puts $text";
    let mut run = RunningCommand::start(alpha.build_command(&["run", "-e", script]));
    let id = run.read_line();
    assert_eq!(run.read_line(), "away");
    alpha.restart();
    alpha.assert_success(&["send", &id, "once"]);
    let end = run.finish();
    assert_eq!((end.status, end.stdout.as_str()), (Some(0), "once\n"), "{end:?}");
}

#[test]
fn input_truncated_by_a_restart_is_an_error() {
    let [mut alpha] = start_network(["alpha"]);
    let script = "puts [agent_begin]; catch {read stdin}; puts [lrange $errorCode 0 1]";
    let (input, _still_open) = std::io::pipe().unwrap();
    let mut command = alpha.build_command(&["run", "-e", script]);
    command.stdin(input);
    let mut run = RunningCommand::start(command);
    run.read_line();
    alpha.restart();
    assert_eq!(run.finish().stdout, "AGENT LEFT_BEHIND\n");
}

#[test]
fn an_agent_whose_buffered_output_is_lost_in_a_restart_fails() {
    let [mut alpha] = start_network(["alpha"]);
    let launch = |file: &str, before_restart: &str, after_restart: &str| {
        let id = alpha.launch_detached(&format!(
            "set f [open {file} w]; puts $f data; {before_restart}
            puts ready; agent_receive code text; {after_restart}"
        ));
        alpha.wait_for_line(&id, "ready");
        id
    };
    let returning = launch("a", "", "puts [open later w] kept");
    let exiting = launch("b", "", "exit 0");
    let flushed = launch("c", "flush $f", "");
    alpha.restart();
    for id in [&returning, &exiting, &flushed] {
        alpha.assert_success(&["send", id, "go"]);
    }
    for id in [&returning, &exiting] {
        assert_mentions(
            &alpha.assert_failure(&["wait", id]),
            &["AGENT LEFT_BEHIND", "buffered output"],
        );
    }
    alpha.assert_success(&["wait", &flushed]);
    let read = |file| fs::read_to_string(alpha.resolve_path(file)).unwrap();
    assert_eq!([read("c"), read("later")], ["data\n", "kept\n"]);
}
