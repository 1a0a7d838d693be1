//! Each limit terminates the agent that exceeds it, with an error that names the limit. Other
//! agents keep running.

use wayfare_test_support::guarded_hosts::{GuardedHosts, build_visit_script};
use wayfare_test_support::{assert_mentions, wait_until};

const LONG_COMMAND: &str = "string match *[string repeat ? 500000]b [string repeat a 1000000]";

#[test]
fn scripts_that_hang_or_crash_tclsh_return_a_result_or_hit_a_limit() {
    let host = GuardedHosts::new("cpu = \"1s/h\"");
    let puts = |script| host.assert_allowed(&format!("puts [{script}]"));
    assert_eq!(puts("string match *a*a*a*a*a*a*a*a*a*a*b [string repeat a 60]"), "0");
    let doubling =
        "set l x; for {set i 0} {$i < N} {incr i} {set l [list $l $l]}; string length $l";
    for (script, large, small, expected) in [
        (r"regexp {^(a*)(a*)(a*)(a*)\1\2\3\4b$} [string repeat a N]b", "201", "8", "1"),
        ("expr {(3**N) > 1}", "100000000", "1000", "1"),
        ("string length [format %Ns x]", "1000000000", "1000", "1000"),
        (doubling, "40", "2", "11"),
        ("llength [lrepeat N x]", "100000000", "3", "3"),
        ("string length [string repeat abc N]", "500000000", "3", "9"),
        ("llength [split [string repeat abcdefgh N] {}]", "2000000", "1", "8"),
        ("string length [join [lrepeat N [string repeat a N]] {}]", "100000", "3", "9"),
        (
            "string length [string map [list a [string repeat b N]] [string repeat a N]]",
            "40000",
            "3",
            "9",
        ),
        (
            "string length [regsub -all a [string repeat a N] [string repeat b N]]",
            "40000",
            "3",
            "9",
        ),
        ("string length [binary format xN]", "1000000000", "3", "3"),
    ] {
        host.assert_agent_stopped(&script.replace('N', large), &["AGENT LIMIT", "[owner.alpha]"]);
        assert_eq!(
            host.assert_allowed(&format!("puts [{}]", script.replace('N', small))),
            expected
        );
    }
    host.assert_agent_stopped("eval [string repeat {[} 100000]", &["too many nested"]);
}

#[test]
fn no_handler_catches_or_survives_a_kill() {
    let host = GuardedHosts::new("cpu = \"300ms/h\"\nmemory = \"4MiB\"");
    for wrapper in [
        "while 1 {catch {BODY}; puts survived; break}",
        "try {BODY} on error {} {puts survived} finally {puts survived}",
        "proc f {} {set v 1; trace add variable v unset {puts survived;#}; BODY}; catch f",
        "proc f {} {BODY}; trace add execution f leave {puts survived;#}; catch f",
        "proc unknown args {catch {BODY}; puts survived}; nonesuch",
        "proc bgerror e {}; after 0 {BODY}; after 1 {puts survived; set done 1}; vwait done",
        "interp create c; catch {c eval {BODY}}; puts survived",
        "coroutine c apply {{} {catch {BODY}; puts survived}}",
    ] {
        host.assert_limit_exceeded("cpu", &wrapper.replace("BODY", "while 1 {}"));
        host.assert_limit_exceeded("memory", &wrapper.replace("BODY", "string repeat x 9000000"));
        assert_eq!(
            host.assert_allowed(&wrapper.replace("BODY", "error x")).lines().next(),
            Some("survived")
        );
    }
}

#[test]
fn all_that_an_agent_holds_counts_against_its_memory() {
    let host = GuardedHosts::new("memory = \"1MiB\"");
    for body in [
        "proc p$i {} {}",
        "namespace eval n$i {}",
        "set a($i) 1",
        "after 100000 {}",
        "trace add variable v write [list list $i]",
        "interp create",
        "oo::object new",
        "coroutine c$i yield",
        "catch {error $i} message options($i)",
        "set s($i) [string repeat {a } 100]; llength $s($i)",
    ] {
        let repeated = |count| format!("for {{set i 0}} {{$i < {count}}} {{incr i}} {{{body}}}");
        host.assert_limit_exceeded("memory", &repeated(1_000_000));
        host.assert_allowed(&repeated(20));
    }
}

#[test]
fn a_jump_or_a_child_resets_no_budget() {
    let host = GuardedHosts::new("cpu = \"1s/h\"");
    // Bounded by the clock, so that one visit is within the budget on a machine of any speed.
    let work = "set end [expr {[clock milliseconds] + 200}]; while {[clock milliseconds] < $end} {string repeat xy 50000}";
    host.assert_allowed(work);
    host.assert_limit_exceeded(
        "cpu",
        &format!("while 1 {{{work}; agent_jump alpha -wait; agent_jump beta -wait}}"),
    );

    let host = GuardedHosts::new("output = \"10KiB\"");
    let print = "puts [string repeat x 6000]";
    host.assert_allowed(print);
    host.assert_limit_exceeded(
        "output",
        &format!("{print}; agent_jump alpha; agent_jump beta; {print}"),
    );
    let child =
        format!("{print}; agent_submit beta {{{print}}}; agent_receive code text; puts $text");
    assert_mentions(&host.assert_allowed(&child), &["`output` limit"]);
}

#[test]
fn a_restart_resets_no_budget() {
    let mut host = GuardedHosts::new("output = \"10KiB\"");
    let print = "puts [string repeat x 6000]";
    for stop in [wayfare_test_support::Host::crash, wayfare_test_support::Host::stop] {
        let id = host.alpha.launch_detached(&build_visit_script(&format!(
            "{print}; agent_receive code text; {print}"
        )));
        host.alpha.wait_for_state(&id, "receiving", "beta");
        host.beta.sync_store();
        stop(&mut host.beta);
        host.beta.start();
        host.alpha.assert_success(&["send", &id, "go"]);
        assert_mentions(&host.alpha.assert_failure(&["wait", &id]), &["AGENT LIMIT", "`output`"]);
    }
    host.assert_canary_alive();
}

#[test]
fn wall_time_ends_an_agent_that_waits_or_computes() {
    let host = GuardedHosts::new("wall = \"300ms\"");
    for script in ["agent_receive code text", "after 1000000", "while 1 {}", LONG_COMMAND] {
        host.assert_limit_exceeded("wall", script);
    }
    host.set_policy("wall = \"1h\"");
    host.assert_allowed("agent_sleep 0.4");
}

#[test]
fn an_agent_too_large_to_migrate_stays_intact() {
    let host = GuardedHosts::new("memory = \"1MiB\"");
    let attempt = |value: &str| {
        host.alpha.run_script(&format!(
            "set load [{value}]
             try {{agent_jump beta}} trap {{AGENT LIMIT}} reason {{puts $reason}}
             puts $agent(local-server)"
        ))
    };
    assert_mentions(&attempt("string repeat x 1500000"), &["`memory` limit", "\nalpha"]);
    assert_mentions(&attempt("lrepeat 200000 1"), &["`memory` limit", "\nalpha"]);
    assert_mentions(&attempt("string repeat x 270000000"), &["image", "\nalpha"]);
    assert_eq!(attempt("string repeat x 500000"), "beta");
    let unsavable = "set load [string repeat x 540000000]
        try {agent_jump beta} trap {AGENT LIMIT} reason {unset load; puts $reason}";
    assert_mentions(&host.alpha.run_script(unsavable), &["image"]);
    host.assert_canary_alive();
}

#[test]
fn an_owners_agent_count_and_total_memory_are_limited() {
    let host = GuardedHosts::new("agents = 2\ntotal_memory = \"3MiB\"");
    let allocate_script = "set load [string repeat x 2000000]; list";
    let launch_waiting_agent = |script: &str| {
        let id = host
            .alpha
            .launch_detached(&build_visit_script(&format!("{script}; agent_receive code text")));
        host.alpha.wait_for_state(&id, "receiving", "beta");
        id
    };
    let first = launch_waiting_agent(allocate_script);
    host.assert_limit_exceeded("total_memory", allocate_script);
    wait_until("its slot is free", || {
        host.alpha.run_cli(&["run", "-e", &build_visit_script("")]).status == Some(0)
    });
    launch_waiting_agent("");
    host.assert_limit_exceeded("agents", "");
    host.alpha.assert_success(&["kill", &first]);
    wait_until("there is room", || {
        host.alpha.run_cli(&["run", "-e", &build_visit_script(allocate_script)]).status == Some(0)
    });
}

#[test]
fn an_owners_cpu_limit_ends_busy_agents_and_not_idle_ones() {
    let host = GuardedHosts::new("cpu = \"1h/h\"\ntotal_cpu = \"200ms/10s\"");
    let idle_agent =
        host.alpha.launch_detached(&build_visit_script("agent_receive code text; set text"));
    host.alpha.wait_for_state(&idle_agent, "receiving", "beta");
    host.assert_limit_exceeded("total_cpu", LONG_COMMAND);
    host.alpha.assert_success(&["send", &idle_agent, "spared"]);
    assert_eq!(host.alpha.assert_success(&["wait", &idle_agent]), "spared");
}

#[test]
fn output_is_capped_for_an_agent_its_programs_and_its_owner() {
    let host = GuardedHosts::new(
        "output = \"10KiB\"\ntotal_output = \"40KiB\"\nexec = [\"/usr/bin/seq\"]",
    );
    assert_eq!(host.assert_allowed("exec seq 2 >@stdout; puts 3"), "1\n2\n3");
    host.assert_limit_exceeded("output", "while 1 {puts stderr [string repeat x 999]}");
    host.assert_limit_exceeded("output", "while 1 {exec seq 1000 >@stdout}");
    host.set_policy("total_output = \"40KiB\"");
    host.assert_limit_exceeded("total_output", "puts [string repeat x 30000]");
}

#[test]
fn writing_copying_and_making_files_count_against_the_disk() {
    let host = GuardedHosts::new("");
    let directory = host.beta.resolve_path("drop");
    std::fs::create_dir(&directory).unwrap();
    let grants = format!("read = [{directory:?}]\nwrite = [{directory:?}]");
    host.set_policy(&format!("{grants}\ndisk = \"100KiB\""));
    let in_directory = |script| format!("cd {}; {script}", directory.display());
    host.assert_allowed(&in_directory(
        "file mkdir a; set f [open a/b w]; puts $f [string repeat x 60000]; close $f",
    ));
    host.assert_allowed(&in_directory("file copy a once"));
    for script in [
        "set f [open log w]; while 1 {puts $f [string repeat x 999]}",
        "file copy a twice; file copy a thrice",
        "while 1 {file mkdir [incr n]}",
    ] {
        host.assert_limit_exceeded("disk", &in_directory(script));
    }
    assert!(directory.join("log").metadata().unwrap().len() <= 100 << 10);
    assert!(!directory.join("thrice").exists());
    host.set_policy(&format!("{grants}\ntotal_disk = \"100KiB\""));
    host.assert_limit_exceeded("total_disk", &in_directory("file copy a thrice"));
}

#[test]
fn a_visitors_full_mailbox_blocks_its_sender_and_loses_nothing() {
    for entry in ["mail = \"1MiB\"", "total_mail = \"1MiB\""] {
        let host = GuardedHosts::new(entry);
        let reader = host.alpha.launch_detached(&build_visit_script(
            "agent_receive code text -from {beta gate}
             for {set n 0} {$n < 12} {incr n} {agent_receive code text}; set n",
        ));
        host.alpha.wait_for_state(&reader, "receiving", "beta");
        // Twelve messages fit in a mailbox with the default policy, and four in the sender's
        // outbound queue.
        let sent = host.beta.run_script(&format!(
            "set text [string repeat x 1048576]; set n 0
             catch {{restrict {{wall 3}} {{while {{$n < 12}} {{agent_send {reader} $text; incr n}}}}}}
             puts $n; agent_submit beta {{agent_name gate; agent_send {reader} go}}
             for {{}} {{$n < 12}} {{incr n}} {{agent_send {reader} $text}}"
        ));
        assert!(sent.parse::<u32>().unwrap() <= 6, "{entry}: {sent} were taken");
        assert_eq!(host.alpha.assert_success(&["wait", &reader]), "12");
    }
}

#[test]
fn long_commands_that_outnumber_the_cores_block_no_other_agent() {
    let host = GuardedHosts::new("cpu = \"1h/h\"\ntotal_cpu = \"1000h/h\"");
    let cores = std::thread::available_parallelism().unwrap().get();
    let runaway = build_visit_script(&format!("puts begun; {LONG_COMMAND}"));
    let ids: Vec<_> = (0..2 * cores + 2).map(|_| host.alpha.launch_detached(&runaway)).collect();
    for id in &ids {
        wait_until("it has started", || host.alpha.assert_success(&["logs", id]) == "begun");
    }
    host.assert_canary_alive();
    host.set_policy("cpu = \"1ms/h\"");
    for id in &ids {
        assert_mentions(&host.alpha.assert_failure(&["wait", id]), &["AGENT LIMIT", "`cpu`"]);
    }
}

#[test]
fn an_agent_at_home_has_no_visitors_limits_but_cannot_take_the_host_down() {
    let host = GuardedHosts::new("");
    assert_eq!(
        host.beta.run_script("puts [string length [string repeat x 100000000]]"),
        "100000000"
    );
    let error_output = host.beta.assert_failure(&["run", "-e", "catch {lrepeat 250000000 x}"]);
    assert_mentions(&error_output, &["AGENT LIMIT", "1536MiB", "more memory"]);
    host.assert_canary_alive();
}

#[test]
fn the_time_manager_can_raise_one_agents_limit() {
    let host = GuardedHosts::new("");
    std::fs::write(host.beta.home.join("time.tcl"), "return grant").unwrap();
    host.set_policy("memory = \"1MiB\"\n[managers]\ntime = \"time.tcl\"");
    let grow = "puts [string length [string repeat x 2000000]]";
    assert_eq!(host.assert_allowed(&format!("require time memory 4MiB; {grow}")), "2000000");
    host.assert_limit_exceeded("memory", grow);
}

#[test]
fn keys_that_collide_in_tclsh_stay_within_the_default_budget() {
    let script = "set keys {{}}
        for {set i 0} {$i < 15} {incr i} {set keys [concat [lmap k $keys {string cat $k aj}] [lmap k $keys {string cat $k ba}]]}
        foreach key $keys {set a($key) 1; dict set d $key 1}
        puts [llength [array names a]]/[dict size $d]";
    assert_eq!(GuardedHosts::new("").assert_allowed(script), "32768/32768");
}
