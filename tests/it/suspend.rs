//! Timers count the time for which the machine is suspended.
//!
//! Each timer is set for longer than the harness waits, so it fires only if the suspend counts.

use wayfare_test_support::clock::ShiftedClock;
use wayfare_test_support::{Host, RunningCommand, assert_mentions, start_and_join, wait_until};

const HOUR: i64 = 3600;

/// Starts a network of hosts that share `clock`.
fn start_network_with_clock<const N: usize>(clock: &ShiftedClock, names: [&str; N]) -> [Host; N] {
    start_and_join(names.map(|name| {
        let mut host = Host::init(name, &[]);
        clock.attach(&mut host);
        host
    }))
}

/// Launches `script`, and returns its id once it is about to run.
fn launch_agent(host: &Host, script: &str) -> String {
    let id = host.launch_detached(&format!("puts started; {script}"));
    host.wait_for_line(&id, "started");
    id
}

/// Lets the host's own clock run until idle agents have been written to the store.
fn wait_until_idle(host: &Host) {
    host.run_script("agent_sleep 2.5");
}

#[test]
fn every_kind_of_wait_ends_after_a_suspend() {
    let mut clock = ShiftedClock::create();
    let [host] = start_network_with_clock(&clock, ["laptop"]);
    let busy_agent = host.launch_detached("agent_receive code text");
    let trap = |script: &str| {
        format!(
            "try {{{script}}} on error {{- options}} {{lrange [dict get $options -errorcode] 0 1}}"
        )
    };
    let cases = [
        ("agent_sleep 1800; list woke".to_owned(), "woke"),
        // An agent inside `restrict` waits in memory.
        ("restrict {cpu 1h} {agent_sleep 1800}; list woke".to_owned(), "woke"),
        ("after 1800000; list woke".to_owned(), "woke"),
        ("after 1800000 {set done timer}; vwait done; set done".to_owned(), "timer"),
        ("agent_on message list; after 1800000 {set done timer}; vwait done; set done".to_owned(), "timer"),
        ("lassign [chan pipe] pipe; fileevent $pipe readable list; after 1800000 {set done timer}; vwait done; set done".to_owned(), "timer"),
        ("agent_receive code text -time 1800".to_owned(), "-1"),
        ("agent_accept caller -time 1800".to_owned(), "-1"),
        (trap(&format!("agent_meet {busy_agent} -time 1800")), "AGENT TIMEOUT"),
        (trap(&format!("agent_call -time 1800 {busy_agent} list")), "AGENT TIMEOUT"),
        (trap("restrict {wall 30min} {agent_receive code text}"), "AGENT LIMIT"),
    ];
    let ids = cases.each_ref().map(|(script, _)| launch_agent(&host, script));
    wait_until_idle(&host);
    clock.suspend(HOUR);
    for (id, (script, expected)) in ids.iter().zip(cases) {
        assert_eq!(host.assert_success(&["wait", id]), expected, "{script}");
    }
}

#[test]
fn a_script_with_no_host_wakes_after_a_suspend() {
    let (mut clock, mut host) = (ShiftedClock::create(), Host::new_uninitialized());
    clock.attach(&mut host);
    let script = "puts started; agent_sleep 1800; puts woke";
    let mut running = RunningCommand::start(host.build_command(&["run", "-e", script]));
    assert_eq!(running.read_line(), "started");
    wait_until_idle(&host);
    clock.suspend(HOUR);
    assert_eq!(running.finish().stdout, "woke\n");
}

#[test]
fn a_timer_fires_neither_on_a_shorter_suspend_nor_on_a_step_of_the_time_of_day() {
    let mut clock = ShiftedClock::create();
    let [host] = start_network_with_clock(&clock, ["laptop"]);
    let [short, long] =
        [1800, 5400].map(|seconds| launch_agent(&host, &format!("agent_sleep {seconds}")));
    wait_until_idle(&host);
    clock.step_time_of_day(3 * HOUR);
    wait_until_idle(&host);
    host.wait_for_state(&short, "sleeping", "laptop");

    clock.suspend(HOUR);
    host.assert_success(&["wait", &short]);
    wait_until_idle(&host);
    host.wait_for_state(&long, "sleeping", "laptop");
    clock.suspend(HOUR);
    host.assert_success(&["wait", &long]);
}

#[test]
fn jump_timeouts_lifetimes_and_job_timers_count_a_suspend() {
    let mut clock = ShiftedClock::create();
    let [laptop, _web1, _web2, mut absent] =
        start_network_with_clock(&clock, ["laptop", "web1", "web2", "absent"]);
    absent.stop();
    let detach = |options: &str, script| {
        let arguments =
            ["run", "--detach"].into_iter().chain(options.split(' ')).chain(["-e", script]);
        laptop.assert_success(&arguments.collect::<Vec<_>>())
    };
    let jumper = laptop.launch_detached("agent_jump absent -wait -time 1800");
    let expiring = detach("--expires 30m", "agent_receive code text");
    let with_deadline = detach("--on absent --wait --deadline 30m", "list");
    let with_pause = detach("--on web1,web2 --batch 1 --pause 30m", "list");
    laptop.wait_for_state(&jumper, "waiting-for-host", "laptop");
    wait_until("the first batch is done", || {
        laptop.assert_success(&["status", &with_pause]).contains("done")
    });
    wait_until_idle(&laptop);

    clock.suspend(HOUR);
    assert_mentions(&laptop.assert_failure(&["wait", &jumper]), &["AGENT TIMEOUT"]);
    assert_mentions(&laptop.assert_failure(&["wait", &expiring]), &["expired"]);
    assert_mentions(&laptop.assert_failure(&["wait", &with_deadline]), &["absent"]);
    laptop.assert_success(&["wait", &with_pause]);
}
