//! Invalid input produces an error that names the cause, and changes no state.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use wayfare_test_support::{Host, assert_mentions, start_network};

#[test]
fn a_syntax_error_is_named_with_its_line() {
    let user = Host::new_uninitialized();
    user.write_file("job.tcl", "set a 1\nif {$a} {\n    puts yes\n");
    assert_mentions(
        &user.assert_failure(&["run", "job.tcl"]),
        &["missing close-brace", "job.tcl:2"],
    );
}

#[test]
fn a_missing_script_or_home_is_named() {
    let user = Host::new_uninitialized();
    assert_mentions(&user.assert_failure(&["run", "absent.tcl"]), &["absent.tcl", "No such file"]);
    for command in [&["serve"][..], &["hosts"], &["allow", "ann", "read", "/tmp"]] {
        assert_mentions(&user.assert_failure(command), &["wayfare init"]);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let user = Host::new_uninitialized();
    for (command, cause) in [
        (&["init", "--name", "two words"][..], "two words"),
        (&["init", "--name", "a", "--listen", "7400"], "IP:PORT"),
        (&["run", "--expires", "soon", "-e", ""], "soon"),
        (&["run", "--allow", "fly:high", "-e", ""], "fly"),
        (&["status", "17"], "17"),
        (&["hots"], "hosts"),
    ] {
        let result = user.run_cli(command);
        assert_eq!(result.status, Some(2), "{result:?}");
        assert_mentions(&result.stderr, &[cause]);
    }
}

#[test]
fn a_second_init_keeps_the_first_ones_keys() {
    let alpha = Host::init("alpha", &[]);
    let before = alpha.run_json(&["hosts"]);
    assert_mentions(&alpha.assert_failure(&["init", "--name", "other"]), &["already holds a host"]);
    assert_eq!(alpha.run_json(&["hosts"]), before);
}

#[test]
fn an_unknown_agent_is_named() {
    let [alpha] = start_network(["alpha"]);
    for subcommand in ["status", "wait", "logs", "kill"] {
        assert_mentions(&alpha.assert_failure(&[subcommand, "alpha/99"]), &["alpha/99"]);
    }
    assert_mentions(&alpha.assert_failure(&["send", "alpha/99", "hello"]), &["alpha/99"]);
}

#[test]
fn a_jump_to_an_unknown_or_dead_host_leaves_the_agent_intact() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.stop();
    for host in ["nowhere", "beta"] {
        let output = alpha.run_script(&format!(
            "set kept 42; catch {{agent_jump {host}}} reason
             puts \"[lrange $errorCode 0 1] $kept $agent(local-server): $reason\""
        ));
        assert_mentions(&output, &["AGENT UNREACHABLE 42 alpha: ", host]);
    }
}

#[test]
fn a_used_expired_or_corrupt_invitation_reports_its_cause() {
    let [mut alpha] = start_network(["alpha"]);
    let token = alpha.assert_success(&["invite"]);
    let short_lived = alpha.assert_success(&["invite", "--expires", "1ms"]);
    Host::init("beta", &[]).assert_success(&["join", &format!(" {token}\r\n")]);
    alpha.restart();
    let gamma = Host::init("gamma", &[]);
    assert_mentions(&gamma.assert_failure(&["join", &token]), &["used"]);
    assert_mentions(&gamma.assert_failure(&["join", &short_lived]), &["expired"]);
    assert_mentions(&gamma.assert_failure(&["join", &token[..token.len() - 9]]), &["invitation"]);
    gamma.join(&alpha);
}

#[test]
fn a_port_in_use_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let alpha = Host::init("alpha", &["--listen", &address]);
    assert_mentions(&alpha.assert_failure(&["serve"]), &[&address, "in use", "host.toml"]);
}

#[test]
fn a_bad_line_of_settings_or_policy_is_named() {
    for (file, text, cause) in [
        ("host.toml", "name = \"alpha\"\nowner = \"ann\"\nlisen = \"none\"\n", "lisen"),
        ("host.toml", "name = \"alpha\"\nowner = \"ann\"\nlisten = \"everywhere\"\n", "everywhere"),
        ("policy.toml", "[owner.ann]\n\nraed = [\"/tmp\"]\n", "raed"),
    ] {
        let alpha = Host::init("alpha", &[]);
        fs::write(alpha.home.join(file), text).unwrap();
        assert_mentions(&alpha.assert_failure(&["serve"]), &[file, "line 3", cause]);
    }
}

#[test]
fn a_second_serve_is_refused_and_the_first_goes_on() {
    let [alpha] = start_network(["alpha"]);
    assert_mentions(&alpha.assert_failure(&["serve"]), &["already serving"]);
    assert_eq!(alpha.assert_success(&["wait", &alpha.launch_detached("expr 6*7")]), "42");
}

#[test]
fn a_client_that_is_not_a_host_is_disconnected() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let address = alpha.run_json(&["hosts"])[0]["address"].as_str().unwrap().to_owned();
    for words in [&b""[..], b"GET / HTTP/1.1\r\n\r\n"] {
        let mut client = TcpStream::connect(&address).unwrap();
        client.write_all(words).unwrap();
        let mut received = Vec::new();
        client.read_to_end(&mut received).ok();
        assert!(received.len() < 16, "more than a TLS alert: {received:?}");
    }
    assert_eq!(beta.run_script("agent_jump alpha; puts $agent(local-server)"), "alpha");
}

#[test]
fn a_script_in_utf_16_is_named_as_such() {
    let [alpha] = start_network(["alpha"]);
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, b"\xff\xfep\0").unwrap();
    assert_mentions(&alpha.assert_failure(&["run", script.path().to_str().unwrap()]), &["UTF-16"]);
}

#[test]
fn a_programs_option_in_a_grant_is_not_taken_for_help() {
    let [alpha] = start_network(["alpha"]);
    assert_eq!(alpha.run_cli(&["allow", "ann", "exec", "df", "-h"]).status, Some(2));
    assert_eq!(alpha.run_cli(&["allow", "ann", "exec", "--", "df", "-h"]).status, Some(0));
}
