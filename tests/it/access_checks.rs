//! Access checks, tested from scripts. `wayfare-os` has more cases for paths and programs.

use std::fs;
use std::io::Read;
use std::net::TcpStream;

use wayfare_test_support::guarded_hosts::{GuardedHosts, build_visit_script};
use wayfare_test_support::{Host, assert_mentions, wait_until};

#[test]
fn tcls_own_commands_reveal_nothing_outside_a_grant() {
    let host = GuardedHosts::new("");
    let [granted, ungranted] = ["open", "shut"].map(|name| host.beta.resolve_path(name));
    for directory in [&granted, &ungranted] {
        fs::create_dir(directory).unwrap();
        fs::write(directory.join("a.tcl"), "set word found").unwrap();
        fs::write(directory.join("pkgIndex.tcl"), "package ifneeded p 1 {package provide p 1}")
            .unwrap();
    }
    host.set_policy(&format!("read = [{granted:?}]"));
    for (script, expected) in [
        ("glob -nocomplain -tails -directory PLACE a*", "a.tcl"),
        ("file exists PLACE/a.tcl", "1"),
        ("file size PLACE/a.tcl", "14"),
        ("source PLACE/a.tcl", "found"),
        ("lappend auto_path PLACE; package require p", "1"),
    ] {
        let answer = |directory_path: &std::path::Path| {
            let directory_path = directory_path.to_str().unwrap();
            let script = script.replace("PLACE", directory_path);
            host.assert_allowed(&format!("catch {{{script}}} answer; puts $answer"))
                .replace(directory_path, "PLACE")
        };
        assert_eq!(answer(&granted), expected);
        assert_eq!(answer(&ungranted), answer(&host.beta.resolve_path("absent")), "{script}");
    }
    let output = host.assert_allowed(
        "foreach ask {{array get env} {info nameofexecutable} {info library} pwd {file normalize ~}} {
             catch $ask answer; puts $answer
         }",
    );
    for secret in
        [host.beta.home.parent().unwrap().to_str().unwrap(), env!("CARGO_BIN_EXE_wayfare")]
    {
        assert!(!output.contains(secret), "{output}");
    }
    host.assert_canary_alive();
}

#[test]
fn a_redirection_or_a_pipe_in_an_argument_is_access_checked() {
    let host = GuardedHosts::new("exec = [\"/usr/bin/echo\"]");
    let target = host.beta.resolve_path("target");
    let path = target.display();
    for script in [
        format!("exec -- echo >{path}"),
        format!("exec echo <{}", host.beta.write_file("secret", "")),
        format!("exec echo | touch {path}"),
        format!("open {{|touch {path}}}"),
    ] {
        host.assert_agent_stopped(&script, &["AGENT DENIED", "wayfare allow"]);
    }
    assert_eq!(
        host.assert_allowed(&format!("puts [exec -literal echo >{path} |]")),
        format!(">{path} |")
    );
    assert!(!target.exists());
}

#[test]
fn an_agents_error_cannot_forge_a_line_of_the_hosts_log() {
    let host = GuardedHosts::new("");
    host.assert_agent_stopped(r"agent_name \x1b\[2J; error x\nforged\x1b\[2J", &[]);
    host.assert_agent_stopped(r"agent_jump x\nforged\x1b\[2J", &["AGENT UNREACHABLE"]);
    for log in [host.alpha.read_log(), host.beta.read_log()] {
        assert!(!log.contains("\nforged") && !log.contains('\x1b'), "{log}");
    }
}

#[test]
fn idle_clients_are_disconnected_and_members_can_still_connect() {
    let mut host = GuardedHosts::new("");
    let members = host.beta.run_json(&["hosts"]);
    let beta = members.iter().find(|member| member["name"] == "beta").unwrap();
    let call = |_| TcpStream::connect(beta["address"].as_str().unwrap()).unwrap();
    let clients: Vec<_> = (0..140).map(call).collect();
    host.assert_canary_alive();
    host.alpha.restart();
    for mut client in clients {
        assert_eq!(client.read(&mut [0]).unwrap_or(0), 0);
    }
    assert_eq!(host.assert_allowed("puts in"), "in");
}

#[test]
fn one_owner_cannot_end_or_read_anothers_agent() {
    let host = GuardedHosts::new("");
    let mut gamma = Host::init("gamma", &[]);
    gamma.join(&host.alpha);
    gamma.start();
    let id = host
        .alpha
        .launch_detached(&build_visit_script("puts secret; agent_receive code text; set text"));
    host.alpha.wait_for_state(&id, "receiving", "beta");
    for subcommand in ["kill", "logs"] {
        assert_mentions(&gamma.assert_failure(&[subcommand, &id]), &[&id]);
    }
    wait_until("its owner reads it", || host.alpha.assert_success(&["logs", &id]) == "secret");
    host.alpha.assert_success(&["send", &id, "unharmed"]);
    assert_eq!(host.alpha.assert_success(&["wait", &id]), "unharmed");
}
