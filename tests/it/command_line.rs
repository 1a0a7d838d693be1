//! The input and output of the CLI.

use std::fs::{self, File};
use std::io::{Read, Write};

use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::json;
use wayfare_test_support::{Host, RunningCommand, assert_mentions, start_network, wait_for_output};

/// Returns a host with no home, one that is not serving, and one that is serving.
fn create_hosts_in_every_mode() -> [Host; 3] {
    let [served] = start_network(["alpha"]);
    [Host::new_uninitialized(), Host::init("alpha", &[]), served]
}

#[test]
fn a_script_has_its_users_arguments_directory_environment_and_streams() {
    for user in create_hosts_in_every_mode() {
        user.write_file("data", "from the folder");
        let input = user.write_file("input", "typed\nrest");
        user.write_file(
            "job.tcl",
            "puts [list $argv0 $argv $env(COLOUR) [read [open data]] [gets stdin]]
             exec echo from a program >@stdout
             puts stderr grumble
             exit 7",
        );
        let mut command = user.build_command(&["run", "job.tcl", "--json", "two words"]);
        let run = wait_for_output(
            command.env("COLOUR", "teal").stdin(File::open(input).unwrap()).spawn().unwrap(),
        );
        let expected =
            "job.tcl {--json {two words}} teal {from the folder} typed\nfrom a program\n";
        assert_eq!(
            (run.stdout.as_str(), run.stderr.as_str(), run.status),
            (expected, "grumble\n", Some(7))
        );
    }
}

#[test]
fn a_child_at_home_has_its_parents_rights_and_directory() {
    for user in create_hosts_in_every_mode() {
        user.write_file("data", "inherited");
        let script = "agent_begin; agent_submit $agent(local-server) {puts [read [open data]]}
                      agent_receive code text; puts $code";
        assert_eq!(user.run_script(script), "inherited\n0");
    }
}

#[test]
fn a_script_can_come_from_standard_input() {
    let user = Host::new_uninitialized();
    let script = File::open(user.write_file("job", "puts $argv")).unwrap();
    assert_eq!(
        wait_for_output(user.build_command(&["run", "-", "a"]).stdin(script).spawn().unwrap())
            .stdout,
        "a\n"
    );
    assert!(!user.home.exists());
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let user = Host::new_uninitialized();
    user.write_file(
        "job.tcl",
        "\u{feff}puts [list a \\\r\n    b]\r\nputs [string length {x\r\ny}]\r\n",
    );
    assert_eq!(user.assert_success(&["run", "job.tcl"]), "a b\n3");
}

#[test]
fn without_a_serving_host_travel_and_detaching_say_what_to_start() {
    for user in [Host::new_uninitialized(), Host::init("alpha", &[])] {
        assert_mentions(
            &user.assert_failure(&["run", "-e", "agent_jump beta"]),
            &["AGENT UNREACHABLE", "wayfare serve"],
        );
        assert_mentions(&user.assert_failure(&["run", "--detach", "-e", ""]), &["wayfare serve"]);
    }
}

#[test]
fn a_detached_agent_can_be_watched_written_to_and_awaited() {
    let [mut alpha, beta] = start_network(["alpha", "beta"]);
    let id = alpha.launch_detached("puts here; agent_jump beta; puts there; agent_receive code text; puts bye; list $code $text");
    alpha.wait_for_state(&id, "receiving", "beta");
    assert_mentions(&alpha.assert_success(&["status", &id]), &["state: receiving", "host: beta"]);
    assert_mentions(&alpha.assert_success(&["ps"]), &[&id, "receiving"]);
    assert_eq!(beta.run_json(&["ps"])[0]["id"], id);

    let mut logs = RunningCommand::start(alpha.build_command(&["logs", "-f", &id]));
    assert_eq!([logs.read_line(), logs.read_line()], ["here", "there"]);
    alpha.assert_success(&["send", "--code", "-5", &id, "-dashed"]);
    assert_eq!(logs.finish().stdout, "bye\n");
    assert_eq!(alpha.assert_success(&["wait", &id]), "-5 -dashed");
    assert!(alpha.run_json(&["ps"]).is_empty());

    alpha.stop();
    assert_eq!(alpha.assert_success(&["wait", &id]), "-5 -dashed");
    assert_eq!(alpha.assert_success(&["logs", &id]), "here\nthere\nbye");
}

#[test]
fn send_finds_an_agent_that_this_host_has_never_seen() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let id = beta.launch_detached("agent_receive code text; set text");
    assert_mentions(&alpha.assert_failure(&["send", "beta/99", "hello"]), &["beta/99"]);
    alpha.assert_success(&["send", &id, "hello"]);
    assert_eq!(beta.assert_success(&["wait", &id]), "hello");
}

#[test]
fn wait_exits_as_run_would() {
    let [alpha] = start_network(["alpha"]);
    assert_eq!(alpha.run_cli(&["wait", &alpha.launch_detached("exit 9")]).status, Some(9));
    assert_mentions(
        &alpha.assert_failure(&["wait", &alpha.launch_detached("agent_jump nowhere")]),
        &["AGENT UNREACHABLE"],
    );
}

#[test]
fn json_wraps_output_and_the_exit_status() {
    for user in create_hosts_in_every_mode() {
        let lines = user.run_json(&["run", "-e", "puts hello; expr 6*7"]);
        assert_eq!((&lines[0]["stream"], &lines[0]["text"]), (&json!("stdout"), &json!("hello\n")));
        assert_eq!((&lines[1]["state"], &lines[1]["result"]), (&json!("done"), &json!("42")));
    }
}

#[test]
fn kill_ends_an_agent_on_another_host_even_inside_catch() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let id = alpha.launch_detached("agent_jump beta; while 1 {catch {while 1 {}}}");
    alpha.wait_for_state(&id, "running", "beta");
    assert_mentions(&alpha.assert_success(&["kill", &id]), &["kill", &id]);
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &["killed"]);
    assert_mentions(&alpha.assert_success(&["kill", &id]), &["already ended"]);
}

#[test]
fn a_hosts_owner_can_end_a_visitor() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let id = alpha.launch_detached("agent_jump beta; agent_sleep 600");
    alpha.wait_for_state(&id, "sleeping", "beta");
    beta.assert_success(&["kill", &id]);
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &["owner of beta"]);
}

#[test]
fn ctrl_c_kills_the_agent_and_says_so() {
    for user in create_hosts_in_every_mode() {
        let mut run = RunningCommand::start(user.build_command(&[
            "run",
            "-e",
            "puts [agent_begin]; flush stdout; while 1 {}",
        ]));
        let id = run.read_line();
        run.send_signal(Signal::INT);
        let end = run.finish();
        assert_eq!(end.status, Some(130));
        assert_mentions(&end.stderr, &["interrupted", "kill", &id]);
    }
}

#[test]
fn an_agent_survives_a_killed_run_command_and_closes_its_pipes() {
    let [alpha] = start_network(["alpha"]);
    let script = "puts [agent_begin]; agent_receive code text; puts $text";
    let mut run = RunningCommand::start(alpha.build_command(&["run", "-e", script]));
    let id = run.read_line();
    run.send_signal(Signal::KILL);
    assert_eq!(run.finish().stdout, "");
    alpha.assert_success(&["send", &id, "still here"]);
    assert_eq!(alpha.assert_success(&["logs", "-f", &id]), format!("{id}\nstill here"));
}

/// Opens a pseudoterminal, and returns its master and slave ends.
fn open_pty() -> (File, File) {
    let pty_master =
        openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&pty_master).and_then(|()| unlockpt(&pty_master)).unwrap();
    let name = ptsname(&pty_master, Vec::new()).unwrap().into_string().unwrap();
    (pty_master.into(), File::options().read(true).write(true).open(name).unwrap())
}

#[test]
fn the_prompt_follows_its_agent_and_keeps_a_history() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let (mut keyboard, terminal) = open_pty();
    let state = tempfile::tempdir().unwrap();
    keyboard.write_all(b"set x 6\nagent_jump beta\nexpr {$x * 7}\nnosuch\nexit 3\n").unwrap();
    let mut run = alpha.build_command(&["run"]);
    run.env("TERM", "dumb").env("XDG_STATE_HOME", state.path()).stdin(terminal);
    let ran = wait_for_output(run.spawn().unwrap());
    assert_eq!(ran.stdout, "alpha% 6\nalpha% beta% 42\nbeta% beta% ");
    assert_eq!((ran.status, &*ran.stderr), (Some(3), "invalid command name \"nosuch\"\n"));
    assert!(
        std::fs::read_to_string(state.path().join("wayfare-history"))
            .unwrap()
            .contains("agent_jump beta")
    );
}

#[test]
fn text_from_another_host_cannot_drive_a_terminal_but_reaches_a_pipe_intact() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = r"puts \033home; agent_jump beta; puts \033away; error \033error";
    let piped = alpha.run_cli(&["run", "-e", script]);
    assert_eq!(piped.stdout, "\x1bhome\n\x1baway\n");
    assert!(!piped.stderr.contains('\x1b'), "{piped:?}");

    let (mut pty_master, terminal) = open_pty();
    let run = alpha.build_command(&["run", "-e", script]).stdout(terminal).spawn().unwrap();
    wait_for_output(run);
    let mut terminal_output = String::new();
    // Reading the master after the slave has closed returns an error instead of EOF.
    pty_master.read_to_string(&mut terminal_output).ok();
    assert_eq!(terminal_output, "\x1bhome\r\n\\u{1b}away\r\n");
}

#[test]
fn megabytes_of_output_arrive_whole() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let output = alpha.run_script(
        "proc flood letter {foreach _ [lrepeat 60 {}] {puts -nonewline [string repeat $letter 100000]}}
         flood a; agent_jump beta; flood b",
    );
    assert!(output == "a".repeat(6_000_000) + &"b".repeat(6_000_000), "{} bytes", output.len());
}

#[test]
fn a_home_path_may_exceed_the_socket_path_limit() {
    let mut alpha = Host::new_uninitialized();
    alpha.home = alpha.resolve_path(&"deep/".repeat(40));
    alpha.assert_success(&["init", "--name", "Alpha"]);
    alpha.start();
    assert_eq!(
        alpha.assert_success(&["wait", &alpha.launch_detached("agent_begin; set agent(home)")]),
        "alpha"
    );
}

#[test]
fn settings_saved_on_windows_are_read_like_any_others() {
    let alpha = Host::init("alpha", &[]);
    fs::write(alpha.home.join("host.toml"), "\u{feff}name = \"alpha\"\r\n\r\nowner = \"ann\"\r\n")
        .unwrap();
    assert_eq!(alpha.run_json(&["hosts"])[0]["owner"], "ann");
}
