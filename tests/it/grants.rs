//! The host applies access control to every visitor. The access controller has its own unit tests.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use wayfare_test_support::{Host, assert_mentions, start_network};

fn build_read_script(route: &str, path: &str) -> String {
    format!("foreach host {{{route}}} {{agent_jump $host}}; puts [read [open {path}]]")
}

#[test]
fn a_visitor_reads_a_file_only_while_it_has_a_grant() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let path = beta.write_file("notes", "for alpha");
    let read = ["run", "-e", &build_read_script("beta", &path)];
    assert_mentions(
        &alpha.assert_failure(&read),
        &["AGENT DENIED", "beta", "wayfare allow alpha read"],
    );
    beta.assert_success(&["allow", "alpha", "read", &path]);
    assert_eq!(alpha.assert_success(&read), "for alpha");
    beta.assert_success(&["disallow", "alpha", "read", &path]);
    assert_mentions(&alpha.assert_failure(&read), &["AGENT DENIED"]);
}

#[test]
fn a_grant_holds_only_on_a_trusted_route() {
    let [alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let path = beta.write_file("notes", "for alpha");
    let read = ["run", "-e", &build_read_script("gamma beta", &path)];
    beta.assert_success(&["allow", "alpha", "read", &path]);
    assert_mentions(&alpha.assert_failure(&read), &["AGENT DENIED", "--via gamma"]);
    beta.assert_success(&["allow", "alpha", "read", &path, "--via", "gamma"]);
    assert_eq!(alpha.assert_success(&read), "for alpha");
}

#[test]
fn an_agent_that_comes_home_has_only_what_it_was_launched_with() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let path = alpha.write_file("diary", "private");
    assert_eq!(alpha.run_script(&build_read_script("", &path)), "private");
    let returning = build_read_script("beta alpha", &path);
    assert_mentions(&alpha.assert_failure(&["run", "-e", &returning]), &["AGENT DENIED"]);
    assert_eq!(
        alpha.assert_success(&["run", "--allow", &format!("read:{path}"), "-e", &returning]),
        "private"
    );

    let through_a_child = format!(
        "agent_jump beta; agent_jump alpha; agent_submit alpha {{open {path}}}
         agent_receive code text; puts $code"
    );
    assert_eq!(alpha.run_script(&through_a_child), "1");
}

#[test]
fn a_visitor_runs_a_granted_program_and_its_output_comes_home() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let script = "agent_jump beta; puts one; exec /usr/bin/echo two >@stdout; puts three";
    assert_mentions(&alpha.assert_failure(&["run", "-e", script]), &["AGENT DENIED"]);
    beta.assert_success(&["allow", "alpha", "exec", "/usr/bin/echo"]);
    assert_eq!(alpha.run_script(script), "one\ntwo\nthree");
}

#[test]
fn a_host_accepts_no_agent_from_a_non_member() {
    let [alpha] = start_network(["alpha"]);
    let [non_member] = start_network(["stranger"]);
    let address = alpha.run_json(&["hosts"])[0]["address"].as_str().unwrap().to_owned();
    assert_mentions(
        &non_member.assert_failure(&["run", "-e", &format!("agent_jump {address}")]),
        &["AGENT UNREACHABLE"],
    );
    assert!(alpha.run_json(&["ps", "--all"]).is_empty());
}

#[test]
fn the_control_socket_answers_only_to_the_homes_secret() {
    let [alpha] = start_network(["alpha"]);
    let is_answered = |secret: &[u8]| {
        let mut socket = UnixStream::connect(alpha.home.join("control.sock")).unwrap();
        socket.write_all(&[secret, b"\0\0\0\x06\xa5Hosts"].concat()).unwrap();
        socket.read_exact(&mut [0; 4]).is_ok()
    };
    assert!(!is_answered(&[0; 32]));
    assert!(is_answered(&std::fs::read(alpha.home.join("control.key")).unwrap()));
}

#[test]
fn keys_and_the_store_are_private_to_their_user() {
    let mut alpha = Host::init("alpha", &[]);
    alpha.start();
    for name in ["", "host.key", "control.key", "store.db", "store.db-wal"] {
        let mode = alpha.home.join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}
