//! What `wayfare run` passes to an agent: arguments, process attributes, standard input and names
//! that are not UTF-8.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use wayfare_test_support::{
    CommandOutput, Host, assert_mentions, start_network, start_relayed_network, wait_for_output,
};

use crate::jobs::wait_for_states;

/// Builds a command that runs `script` in `sh`, where `$W` is the binary of `host`.
fn build_shell_command(host: &Host, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("W", &host.binary).env("WAYFARE_HOME", &host.home);
    shell.current_dir(host.resolve_path("")).stdin(Stdio::null());
    shell.stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

#[track_caller]
fn run_shell(host: &Host, script: &str) -> String {
    let CommandOutput { status, stdout, stderr } =
        wait_for_output(build_shell_command(host, script).spawn().unwrap());
    assert_eq!(status, Some(0), "{script}: {stdout}{stderr}");
    stdout.trim_end().to_owned()
}

fn get_mode(host: &Host, name: &str) -> String {
    format!("{:o}", host.resolve_path(name).metadata().unwrap().permissions().mode() & 0o777)
}

#[test]
fn an_option_of_run_after_the_script_is_a_usage_error() {
    let [laptop] = start_network(["laptop"]);
    laptop.write_file("x.tcl", "close [open marker w]");
    let result = laptop.run_cli(&["run", "x.tcl", "two words", "--on", "box"]);
    assert_eq!(result.status, Some(2));
    let forms = ["run --on box x.tcl 'two words'\n", "run x.tcl -- 'two words' --on box\n"];
    assert_mentions(&result.stderr, &forms);

    for arguments in [
        &["x.tcl", "--on=box"][..],
        &["x.tcl", "-v", "--detach"],
        &["x.tcl", "-d"],
        &["x.tcl", "--home", "elsewhere"],
        &["--on", "laptop", "x.tcl", "--batch", "1"],
        &["-", "--wait"],
        &["-e", "source x.tcl", "argument", "--on", "box"],
    ] {
        let result = laptop.run_cli(&[&["run"], arguments].concat());
        assert_eq!(result.status, Some(2), "{arguments:?}: {result:?}");
        assert_mentions(&result.stderr, &["is an option of `wayfare run`"]);
    }
    assert!(!laptop.resolve_path("marker").exists());
    assert!(laptop.run_json(&["ps", "--all"]).is_empty());
}

#[test]
fn other_arguments_and_those_after_a_separator_reach_the_script() {
    let host = Host::new_uninitialized();
    host.write_file("x.tcl", "puts $argv");
    for (arguments, expected) in [
        (&["x.tcl", "--", "--on", "box"][..], "--on box"),
        (&["--", "x.tcl", "--on", "box"], "--on box"),
        (&["x.tcl", "--", "--", "a"], "-- a"),
        (&["x.tcl", "rm", "--", "-d"], "rm -- -d"),
        (
            &["x.tcl", "-v", "--verbose", "-debug", "--online", "-1"],
            "-v --verbose -debug --online -1",
        ),
        (&["-e", "puts $argv", "--", "--on", "box"], "--on box"),
    ] {
        assert_eq!(host.assert_success(&[&["run"], arguments].concat()), expected, "{arguments:?}");
    }
}

const CREATE_FILES: &str = "cd $argv
    close [open file w]; file mkdir directory/nested; exec touch touched; exec true > redirected";

#[track_caller]
fn assert_created_modes(host: &Host, directory: &str, file_mode: &str, directory_mode: &str) {
    let names = ["file", "touched", "redirected", "directory", "directory/nested"];
    let modes = names.map(|name| get_mode(host, &format!("{directory}/{name}")));
    assert_eq!(modes, [file_mode, file_mode, file_mode, directory_mode, directory_mode]);
}

#[test]
fn the_umask_of_run_applies_to_its_agent_and_the_local_copy_of_a_job() {
    let [laptop] = start_network(["laptop"]);
    laptop.write_file("create.tcl", CREATE_FILES);
    for (umask, file_mode, directory_mode) in [("077", "600", "700"), ("000", "666", "777")] {
        for (kind, options) in [("agent", ""), ("job", "--on laptop")] {
            let directory = format!("{kind}{umask}");
            let run = format!("$W run {options} create.tcl {directory}");
            run_shell(&laptop, &format!("mkdir {directory}; umask {umask}; {run}"));
            assert_created_modes(&laptop, &directory, file_mode, directory_mode);
        }
    }
}

#[test]
fn the_umask_survives_a_restart_and_passes_to_children() {
    let [mut laptop] = start_network(["laptop"]);
    let child = format!("set argv output; {CREATE_FILES}");
    let receive = "agent_receive code text";
    laptop
        .write_file("parent.tcl", format!("{receive}; agent_submit laptop {{{child}}}; {receive}"));
    let id = run_shell(&laptop, "mkdir output; umask 027; $W run --detach parent.tcl");
    laptop.wait_for_state(&id, "receiving", "laptop");
    laptop.restart();
    laptop.assert_success(&["send", &id, "continue"]);
    laptop.assert_success(&["wait", &id]);
    assert_created_modes(&laptop, "output", "640", "750");
}

#[test]
fn programs_inherit_the_limits_niceness_affinity_and_signals_of_run() {
    let [laptop] = start_network(["laptop"]);
    laptop.write_file(
        "report.sh",
        "ulimit -Sn; ulimit -Hn; ulimit -t; nice; grep Cpus_allowed_list /proc/self/status
         kill -HUP $$; echo survived",
    );
    let setup = "ulimit -Sn 200; ulimit -Hn 300; ulimit -t 500; trap '' HUP
        cpu=$(awk -F'[^0-9]+' '/Cpus_allowed_list/ {print $2}' /proc/self/status)
        nice -n 3 taskset -c $cpu";
    let expected = run_shell(&laptop, &format!("{setup} sh report.sh"));
    assert_mentions(&expected, &["200\n300\n500\n", "survived"]);
    let actual = run_shell(&laptop, &format!("{setup} $W run -e 'puts [exec sh report.sh]'"));
    assert_eq!(actual, expected);
}

#[test]
fn device_paths_name_the_streams_of_run_and_not_those_of_the_host() {
    let [laptop] = start_network(["laptop"]);
    assert_eq!(laptop.run_cli(&["run", "-e", "exec echo first > /dev/stderr"]).stderr, "first\n");
    let script = "exec echo warning > /dev/stderr
        set output [open /dev/stdout w]; puts $output [read [open /dev/stdin]]; close $output";
    let result = laptop.run_with_input(&["run", "-e", script], "hello");
    assert_eq!((result.stdout.as_str(), result.stderr.as_str()), ("hello\n", "warning\n"));
}

#[test]
fn bytes_that_are_not_utf8_are_unchanged_with_and_without_a_host() {
    let mut laptop = Host::init("laptop", &[]);
    let directory =
        laptop.resolve_path("").canonicalize().unwrap().join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&directory).unwrap();
    let script = r#"puts [file tail [pwd]]; puts [info script]; puts [lindex $argv 0]
        puts $env([lindex [array names env NAME_?] 0])
        close [open [lindex $argv 0] w]; puts [glob argument*]
        cd [pwd]; flush stdout
        exec sh -c {basename "$(pwd -P)"; echo "$1"} sh [lindex $argv 0] >@stdout
        exec env | grep -a ^NAME_ >@stdout"#;
    fs::write(directory.join(OsStr::from_bytes(b"script\xff.tcl")), script).unwrap();
    // The valid sequence is the UTF-8 form of a character that represents an invalid byte.
    let argument = b"argument\xfe\xf4\x8f\xbb\xa9";
    let expected: [&[u8]; 9] = [
        b"caf\xe9",
        b"script\xff.tcl",
        argument,
        b"value\x80",
        argument,
        b"caf\xe9",
        argument,
        b"NAME_\xe9=value\x80",
        b"",
    ];
    for is_serving in [false, true] {
        if is_serving {
            laptop.start();
        }
        let mut run = laptop.build_command(&["run"]);
        run.args([&b"script\xff.tcl"[..], argument].map(OsStr::from_bytes)).current_dir(&directory);
        run.env(OsStr::from_bytes(b"NAME_\xe9"), OsStr::from_bytes(b"value\x80"));
        let output = run.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(output.stdout, expected.join(&b'\n'));
        fs::remove_file(directory.join(OsStr::from_bytes(argument))).unwrap();
    }
}

#[test]
fn a_home_and_a_sent_file_may_have_names_that_are_not_utf8() {
    let [laptop] = start_network(["laptop"]);
    let mut target = Host::new_uninitialized();
    target.home = target.resolve_path("").join(OsStr::from_bytes(b"home\xe9"));
    target.assert_success(&["--json", "init", "--name", "box"]);
    wayfare_test_support::enrol_hosts(&laptop, &mut [&mut target]);
    target.assert_success(&["allow", "laptop", "exec", "*"]);
    laptop.write_file(
        "check.tcl",
        "lassign [agent_info files] name path
         list [exec cat $path] [binary encode hex [encoding convertto utf-8 [file tail $path]]]",
    );
    let table = run_shell(
        &laptop,
        r#"name=$(printf 'caf\351'); mkdir "$name"; cd "$name"; echo contents > "$name"
           $W run --on all --file "$name" ../check.tcl"#,
    );
    assert_eq!(table.matches("contents 636166e9").count(), 2, "{table}");
    let returning = r#"cd "$(printf 'caf\351')"; $W run --allow write:report \
        -e 'set path [pwd]/report; agent_jump box; agent_jump laptop; close [open $path w]'"#;
    run_shell(&laptop, returning);
    assert!(laptop.resolve_path("").join(OsStr::from_bytes(b"caf\xe9/report")).exists());
    for command in [&["doctor"][..], &["ps"], &["policy", "check"], &["upgrade", "verify"]] {
        target.assert_success(&[&["--json"], command].concat());
    }
}

#[test]
fn a_working_directory_that_is_not_utf8_survives_a_crash() {
    let [mut laptop] = start_network(["laptop"]);
    laptop.write_file("enter.tcl", "cd $argv; agent_receive code text; close [open marker w]");
    let id = run_shell(
        &laptop,
        r#"name=$(printf 'caf\351'); mkdir -p "$name/$name"; cd "$name"
           $W run --detach ../enter.tcl "$name""#,
    );
    laptop.wait_for_state(&id, "receiving", "laptop");
    laptop.sync_store();
    laptop.restart();
    laptop.assert_success(&["send", &id, "continue"]);
    laptop.assert_success(&["wait", &id]);
    assert!(laptop.resolve_path("").join(OsStr::from_bytes(b"caf\xe9/caf\xe9/marker")).exists());
}

#[test]
fn reserved_names_are_refused_with_the_cause() {
    for options in [
        &["--name", "all"][..],
        &["--name", "ALL"],
        &["--name", "Name-Server"],
        &["--name", "kqml.guest"],
        &["--name", "box", "--owner", "all"],
        &["--name", "box", "--owner", "kqml.guest"],
    ] {
        let host = Host::new_uninitialized();
        let result = host.run_cli(&[&["init"], options].concat());
        assert_eq!(result.status, Some(2), "{options:?}");
        assert_mentions(&result.stderr, &["is a reserved name"]);
        assert!(!host.home.exists());
    }
    let [hub] = start_network(["hub"]);
    for arguments in
        [&["tag", "hub", "All"][..], &["tag", "hub", "--add", "all"], &["invite", "--tag", "all"]]
    {
        assert_mentions(&hub.run_cli(arguments).stderr, &["`--on all` selects every host"]);
    }
    hub.assert_success(&["tag", "hub", "name-server"]);
}

#[test]
fn a_home_with_a_reserved_name_opens_but_cannot_join() {
    let [hub] = start_network(["hub"]);
    for (name, owner) in [("all", "ann"), ("box", "kqml.guest")] {
        let mut host = Host::init("placeholder", &[]);
        let config = format!("name = {name:?}\nowner = {owner:?}\nlisten = \"none\"\n");
        fs::write(host.home.join("host.toml"), config).unwrap();
        host.start();
        assert_eq!(host.run_script("puts $agent(local-server)"), name);
        assert_mentions(
            &host.assert_failure(&["join", &hub.assert_success(&["invite"])]),
            &["is a reserved name"],
        );
    }
    assert_eq!(hub.run_json(&["hosts"]).len(), 1);
}

/// Returns the result in each row of a job's `--json` output.
#[track_caller]
fn parse_results(output: &str) -> Vec<String> {
    let rows = output.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let rows = rows.filter(|row| row["job"].is_string());
    rows.map(|row| row["result"].as_str().unwrap_or_else(|| panic!("{row}")).to_owned()).collect()
}

#[test]
fn every_copy_of_a_job_gets_the_bytes_of_standard_input() {
    let [laptop, target] = start_network(["laptop", "box"]);
    target.assert_success(&["allow", "laptop", "exec", "*"]);
    let output = run_shell(&laptop, "echo hello | $W --json run --on all -e 'exec wc -c'");
    assert_eq!(parse_results(&output), ["6", "6"]);

    laptop.write_file("binary", (0..=255).cycle().take(300_000).collect::<Vec<u8>>());
    let checksum = run_shell(&laptop, "cksum < binary");
    let output = run_shell(&laptop, "$W --json run --on all -e 'exec cksum' < binary");
    assert_eq!(parse_results(&output), [checksum.as_str(); 2]);

    let read = "fconfigure stdin -translation binary; binary encode hex [read stdin]";
    let result =
        laptop.run_with_input(&["--json", "run", "--on", "all", "-e", read], b"\0\xff\r\n\x1a");
    assert_eq!(parse_results(&result.stdout), ["00ff0d0a1a"; 2]);
}

#[test]
fn standard_input_reaches_a_queued_copy_a_check_and_a_retry() {
    let [mut laptop, mut target, _hub] = start_relayed_network();
    target.stop();
    let launch = |options: &[&str]| {
        let arguments =
            [&["run", "--detach", "--on", "right"], options, &["-e", "gets stdin"]].concat();
        laptop.run_with_input(&arguments, "payload\n").stdout.trim().to_owned()
    };
    let queued = launch(&["--wait"]);
    let absent = launch(&["--check", "if {[gets stdin] ne {payload}} {error missing}"]);
    wait_for_states(&laptop, &absent, "right absent");
    laptop.restart();
    target.start();
    assert_eq!(parse_results(&laptop.assert_success(&["--json", "wait", &queued])), ["payload"]);
    assert_eq!(
        parse_results(&laptop.assert_success(&["--json", "retry", "--wait", &absent])),
        ["payload"]
    );
}

#[test]
fn the_offset_in_standard_input_survives_a_crash_and_a_clean_stop() {
    let [laptop, mut target] = start_network(["laptop", "box"]);
    target.assert_success(&["allow", "laptop", "exec", "*"]);
    let script = "foreach step {1 2} {
            lappend parts [exec dd bs=2 count=1 status=none]
            puts step$step; agent_receive code text
        }
        lappend parts [read stdin]";
    let job =
        laptop.run_with_input(&["run", "--detach", "--on", "box", "-e", script], "aabbcc").stdout;
    let job = job.trim();
    wait_for_states(&laptop, job, "box receiving");
    target.sync_store();
    target.restart();
    crate::jobs::unblock_copy(&laptop, job, 0);
    laptop.wait_for_line(job, "box | step2");
    target.stop();
    target.start();
    crate::jobs::unblock_copy(&laptop, job, 0);
    assert_eq!(parse_results(&laptop.assert_success(&["--json", "wait", job])), ["aa bb cc"]);
}

#[test]
fn a_detached_agent_gets_standard_input() {
    let [laptop] = start_network(["laptop"]);
    let id = run_shell(&laptop, "echo hello | $W run --detach -e 'exec wc -c'");
    assert_eq!(laptop.assert_success(&["wait", &id]), "6");
}

#[test]
fn detach_returns_although_standard_input_stays_open() {
    let [laptop] = start_network(["laptop"]);
    let mut command = laptop.build_command(&["run", "--detach", "-e", "return done"]);
    let mut process = command.stdin(Stdio::piped()).spawn().unwrap();
    let _open_pipe = process.stdin.take();
    let result = wait_for_output(process);
    assert_mentions(&result.stderr, &["no standard input"]);
    assert_eq!(laptop.assert_success(&["wait", result.stdout.trim()]), "done");
}

#[test]
fn a_script_cannot_open_a_descriptor_of_the_host_by_number() {
    let [laptop] = start_network(["laptop"]);
    let directory = format!("/proc/{}/fd", laptop.get_pid().as_raw_nonzero());
    let mut descriptors = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let is_store =
        |it: &fs::DirEntry| it.path().read_link().is_ok_and(|it| it.ends_with("store.db"));
    let number = descriptors.find(is_store).unwrap().file_name();
    for directory in ["/dev/fd", "/proc/self/fd"] {
        let script = format!("close [open {directory}/{} w]", number.display());
        assert_mentions(
            &laptop.assert_failure(&["run", "-e", &script]),
            &["descriptor of the host's process"],
        );
    }
    assert_eq!(laptop.run_script("puts intact"), "intact");
}

#[test]
fn standard_input_over_the_limit_is_refused_before_anything_runs() {
    let [laptop] = start_network(["laptop"]);
    let result = wait_for_output(
        build_shell_command(&laptop, "yes | $W run --on all -e list").spawn().unwrap(),
    );
    assert_eq!(result.status, Some(1));
    assert_mentions(&result.stderr, &["16 MiB", "--file"]);
    assert!(laptop.run_json(&["ps", "--all"]).is_empty());
}

#[test]
fn no_stdin_leaves_the_input_to_the_shell_and_a_piped_script_is_not_input() {
    let [laptop] = start_network(["laptop"]);
    let script = r#"printf 'a\nb\n' | while read word; do
            $W --json run -n --on all -e 'list $argv [read stdin]' $word
            $W run --no-stdin -e 'exec cat'
        done"#;
    assert_eq!(parse_results(&run_shell(&laptop, script)), ["a {}", "b {}"]);
    let result =
        laptop.run_with_input(&["--json", "run", "--on", "all", "-"], "string length [read stdin]");
    assert_eq!(parse_results(&result.stdout), ["0"]);
}

#[test]
fn a_job_waits_for_a_slow_pipe_and_says_so() {
    let [laptop] = start_network(["laptop"]);
    let mut command = laptop.build_command(&["--json", "run", "--on", "all", "-e", "read stdin"]);
    let mut process = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut notice = String::new();
    BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    assert_mentions(&notice, &["waiting for the end of standard input", "-n"]);
    process.stdin.take().unwrap().write_all(b"late").unwrap();
    assert_eq!(parse_results(&wait_for_output(process).stdout), ["late"]);
}
