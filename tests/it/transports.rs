//! One suite of delivery guarantees, run on every transport.

use std::fs;

use rustix::process::{Signal, kill_process};
use wayfare_test_support::servers::{EmailServers, Nats, WebProxies, find_free_port};
use wayfare_test_support::{Host, create_dial_out_member, enrol_hosts, start_network, wait_until};

const NAMES: [&str; 3] = ["alpha", "beta", "gamma"];

#[test]
fn the_guarantees_hold_on_a_direct_link() {
    run_suite(start_network(NAMES), "direct");
}

#[test]
fn the_guarantees_hold_through_a_hub() {
    let [gamma] = start_network(["gamma"]);
    let [mut alpha, mut beta] = ["alpha", "beta"].map(|name| create_dial_out_member(name, &gamma));
    alpha.start();
    beta.start();
    wait_until("the hub has both", || alpha.run_script("puts [catch {agent_jump beta}]") == "0");
    run_suite([alpha, beta, gamma], "via gamma");
}

#[test]
fn the_guarantees_hold_over_websocket_through_a_web_proxy_and_a_reverse_proxy() {
    let port = find_free_port();
    let web = WebProxies::start(port);
    let listen = format!("127.0.0.1:{port}");
    let mut beta = Host::init("beta", &["--listen", &listen, "--websocket", &web.format_url()]);
    beta.start();
    let [mut alpha, mut gamma] =
        ["alpha", "gamma"].map(|name| web.create_host(name, "sesame", &["--listen", "none"]));
    enrol_hosts(&beta, &mut [&mut alpha, &mut gamma]);
    for name in ["alpha", "gamma"] {
        wait_until("both have connected", || beta.get_link_status(name) == "websocket");
    }
    run_suite([alpha, beta, gamma], "websocket");
}

#[test]
fn the_guarantees_hold_through_nats() {
    let nats = Nats::start(1);
    run_suite(nats.start_network(NAMES), "cluster");
}

#[test]
fn the_guarantees_hold_by_email() {
    let email_servers = EmailServers::start();
    run_suite(email_servers.start_network(NAMES), "e-mail");
}

fn run_suite([mut alpha, mut beta, _gamma]: [Host; 3], expected_link: &str) {
    check_tour(&alpha);
    assert_eq!(alpha.get_link_status("beta"), expected_link);
    check_mail(&alpha);
    check_large_agent(&alpha);
    check_crash_during_jump(&mut alpha, &mut beta);
    check_replay(&mut alpha, &beta);
}

fn check_tour(alpha: &Host) {
    let script = "foreach host {beta gamma alpha} {agent_jump $host; puts $agent(local-server)}";
    assert_eq!(alpha.run_script(script), "beta\ngamma\nalpha");
}

/// Checks that messages are forwarded in order to a migrating receiver, with their sender's
/// identity.
fn check_mail(alpha: &Host) {
    let script = "
        set reader [agent_submit beta {
            for {set n 0} {$n < 20} {incr n} {
                if {$n == 5} {agent_jump gamma}
                agent_receive code text -security facts
                lappend texts $text
            }
            list [dict get $facts owner] {*}$texts
        }]
        for {set n 0} {$n < 20} {incr n} {agent_send $reader $n}
        agent_receive code text
        puts $text";
    let numbers: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    assert_eq!(alpha.run_script(script), format!("alpha {}", numbers.join(" ")));
}

fn check_large_agent(alpha: &Host) {
    let mut payload = vec![0; 20 << 20];
    getrandom::fill(&mut payload).unwrap();
    let script = format!(
        "set load [read [open {} rb]]
         set before [zlib crc32 $load]
         agent_jump beta -wait
         puts [list $agent(local-server) [string length $load] [expr {{[zlib crc32 $load] == $before}}]]",
        alpha.write_file("load", payload)
    );
    assert_eq!(alpha.run_script(&script), "beta 20971520 1");
}

/// Pauses `beta` and starts the jump of an agent that will append to `output_file` there. Returns
/// the agent's id and the file's path.
fn begin_jump(alpha: &Host, beta: &Host, output_file: &str) -> (String, String) {
    let output_file = beta.write_file(output_file, "");
    beta.assert_success(&["allow", "alpha", "write", &output_file]);
    let id = alpha.launch_detached(&format!(
        "agent_receive code text
         agent_jump beta -wait
         set book [open {output_file} a]; puts $book here; close $book
         list $agent(local-server) $agent(hops)"
    ));
    alpha.run_script("agent_jump beta -wait");
    kill_process(beta.get_pid(), Signal::STOP).unwrap();
    alpha.assert_success(&["send", &id, "go"]);
    wait_until("the transfer has started", || is_leaving(alpha, &id));
    alpha.sync_store();
    (id, output_file)
}

fn is_leaving(home: &Host, id: &str) -> bool {
    let state = &home.run_json(&["status", id])[0]["state"];
    state == "in-doubt" || state == "waiting-for-host"
}

fn check_crash_during_jump(alpha: &mut Host, beta: &mut Host) {
    let (id, output_file) = begin_jump(alpha, beta, "crash");
    beta.crash();
    alpha.restart();
    beta.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "beta 1");
    assert_eq!(fs::read_to_string(output_file).unwrap(), "here\n");
}

/// Checks that a source that is rolled back to the middle of a jump is refused, and that its agent
/// does not run again.
fn check_replay(alpha: &mut Host, beta: &Host) {
    let (id, output_file) = begin_jump(alpha, beta, "replay");
    alpha.crash();
    let files = ["store.db", "store.db-wal"].map(|name| alpha.home.join(name));
    let backup = files.each_ref().map(|file| fs::read(file).unwrap());
    kill_process(beta.get_pid(), Signal::CONT).unwrap();
    alpha.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "beta 1");
    // The first offer may have left before the crash. This one shows beta the run that follows it.
    alpha.run_script("agent_jump beta -wait");

    alpha.crash();
    files.iter().zip(backup).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    alpha.start();
    wait_until("the rollback is detected", || {
        alpha.get_member("alpha")["conflict"] == "rolled-back"
    });
    wait_until("beta has no agent", || beta.run_json(&["ps"]).is_empty());
    assert_eq!(fs::read_to_string(output_file).unwrap(), "here\n");
}
