//! `restrict` stops a script at its own limit, and the agent continues.

use wayfare_test_support::{Host, assert_mentions, start_network};

const ATTEMPT_PROC: &str = "proc attempt {limits script} {
    try {uplevel 1 [list restrict $limits $script]} trap {AGENT LIMIT} {} {lindex $::errorCode 2}
}";

fn run_attempts(host: &Host, script: &str) -> String {
    host.run_script(&format!("{ATTEMPT_PROC}\n{script}")).replace('\n', " ")
}

#[test]
fn each_limit_is_raised_at_the_restrict() {
    let user = Host::new_uninitialized();
    for (limits, script, outcome) in [
        ("cpu 0.05", "while 1 {}", "cpu"),
        ("cpu 50ms", "string match *[string repeat ? 500000]b [string repeat a 1000000]", "cpu"),
        ("cpu 50ms", "while 1 {clock seconds}", "cpu"),
        ("{cpu 1h} {wall 0.05}", "while 1 {}", "wall"),
        ("wall 50ms", "agent_receive code text", "wall"),
        ("wall 50ms", "agent_sleep 1000", "wall"),
        ("wall 50ms", "agent_accept caller", "wall"),
        ("wall 50ms", "after 1000000 {set x 1}; vwait x", "wall"),
        ("wall 50ms", "exec sleep 1000", "wall"),
        ("memory 1MiB", "string repeat x 1000000000", "memory"),
        ("memory 1MiB", "while 1 {lappend l [incr i]}", "memory"),
        ("memory 10KiB", "set s [string repeat x 20000]", "memory"),
        ("cpu 1h wall 1h memory 1MiB", "agent_sleep 0.01; expr 6*7", "42"),
    ] {
        let script =
            format!("puts [attempt {{{limits}}} {{{script}}}]; after 1; puts [exec echo on]");
        assert_eq!(run_attempts(&user, &script), format!("{outcome} on"), "{script}");
    }
}

#[test]
fn nothing_inside_can_catch_it_and_the_stack_is_as_it_was() {
    let user = Host::new_uninitialized();
    for wrapper in [
        "while 1 {catch {BODY}}",
        "try {BODY} on error {} {puts caught} finally {puts finally}",
        "namespace eval a {apply {{} {uplevel #0 {lsort -command {apply {args {BODY}}} {1 2}}}}}",
        "coroutine c apply {{} {coroutine d apply {{} {BODY}}}}",
        "[interp create] eval {catch {BODY}}",
        "oo::objdefine [oo::object create o] method m {} {BODY}; o m",
        "after 0 {BODY}; vwait forever",
        "catch {restrict {cpu 1h memory 10GiB} {BODY}}; puts caught",
    ] {
        for (limit, body) in [("cpu 50ms", "while 1 {}"), ("memory 1MiB", "lrepeat 10000000 x")] {
            let script = format!(
                "proc f {{}} {{
                     foreach round {{1 2 3}} {{
                         catch {{rename o {{}}}}
                         set seen [list $round [attempt {{{limit}}} {{{}}}] [info level]]
                     }}
                     agent_checkpoint; puts $seen[info coroutine]
                 }}; f",
                wrapper.replace("BODY", body)
            );
            let name = limit.split(' ').next().unwrap();
            assert_eq!(run_attempts(&user, &script), format!("3 {name} 1"), "{script}");
        }
    }
}

#[test]
fn an_inner_limit_is_caught_within_an_outer_and_other_endings_pass_through() {
    let script = "puts [attempt {cpu 1h} {attempt {cpu 10ms} {while 1 {}}}]
        foreach n {1 2} {restrict {cpu 1h} {if {$n == 2} break; puts $n}}
        catch {restrict {} {error own}} message; puts $message
        catch {coroutine c restrict {cpu 1h} yield} message; puts $message";
    assert_eq!(
        run_attempts(&Host::new_uninitialized(), script),
        "cpu 1 own cannot yield out of restrict"
    );
}

#[test]
fn an_invalid_limit_is_reported() {
    for (limits, cause) in
        [("disk 1", "cpu, memory, or wall"), ("cpu", "such as"), ("wall soon", "soon")]
    {
        let error_output = Host::new_uninitialized().assert_failure(&[
            "run",
            "-e",
            &format!("restrict {{{limits}}} {{}}"),
        ]);
        assert_mentions(&error_output, &[cause]);
    }
}

#[test]
fn it_travels_with_a_jump_and_survives_a_crash() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let half = "[string repeat x 600000]";
    let script = format!(
        "puts [attempt {{memory 1MiB}} {{set a {half}; agent_jump beta; set b {half}y}}]
         puts $agent(local-server)"
    );
    assert_eq!(run_attempts(&alpha, &script), "memory beta");

    let id = alpha.launch_detached(&format!(
        "{ATTEMPT_PROC}
         set first [attempt {{cpu 10ms}} {{while 1 {{incr n}}}}]; agent_send $agent(local) $n
         agent_receive code before
         set second [attempt {{cpu 1s}} {{agent_jump beta; agent_receive code text; while 1 {{}}}}]
         list $first $second [expr {{$n == $before}}]"
    ));
    alpha.wait_for_state(&id, "receiving", "beta");
    beta.sync_store();
    beta.restart();
    alpha.assert_success(&["send", &id, "go"]);
    assert_eq!(alpha.assert_success(&["wait", &id]), "cpu cpu 1");
}
