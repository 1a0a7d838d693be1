//! Runs the commands of docs/tutorial.md, and checks their output against the document.

use std::path::Path;
use std::process::{Command, Stdio};

use wayfare_test_support::{Host, get_source_path, wait_for_output};

/// A tutorial command, the machine that it runs on, and its documented output.
struct Step<'a> {
    machine: &'a str,
    command: &'a str,
    expected_lines: Vec<&'a str>,
}

fn parse_steps(tutorial: &str) -> Vec<Step<'_>> {
    let blocks = tutorial.split("```console\n").skip(1);
    let mut steps: Vec<Step> = Vec::new();
    for line in blocks.flat_map(|block| block.lines().take_while(|line| *line != "```")) {
        match line.split_once("$ ") {
            Some((machine, command)) => {
                steps.push(Step { machine, command, expected_lines: Vec::new() })
            }
            None => steps.last_mut().unwrap().expected_lines.push(line),
        }
    }
    steps
}

/// Runs `command` on `host`. Returns its stdout and stderr, and whether it succeeded.
fn run_in_shell(host: &Host, command: &str) -> (String, bool) {
    let binary_directory = Path::new(env!("CARGO_BIN_EXE_wayfare")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).env("WAYFARE_HOME", &host.home);
    shell.env("PATH", format!("{}:/usr/bin:/bin", binary_directory.display()));
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let result = wait_for_output(shell.spawn().unwrap());
    (result.stdout + &result.stderr, result.status == Some(0))
}

#[test]
fn the_tutorial_does_what_it_shows() {
    let tutorial = std::fs::read_to_string(get_source_path("docs/tutorial.md")).unwrap();
    let (mut server, mut laptop, mut token) =
        (Host::new_uninitialized(), Host::new_uninitialized(), String::new());
    let steps = parse_steps(&tutorial);
    assert!(steps.len() > 10);
    for Step { machine, command, expected_lines } in steps {
        let host = match machine {
            "server" => &mut server,
            "laptop" => &mut laptop,
            other => panic!("the tutorial has no machine {other}"),
        };
        if command == "wayfare serve &" {
            host.start();
            continue;
        }
        // Tests use only loopback and a free port.
        let command_line =
            command.replace("0.0.0.0:7400", "127.0.0.1:0").replace("TOKEN", token.trim());
        let (printed, succeeded) = run_in_shell(host, &command_line);
        assert_eq!(succeeded, !expected_lines.concat().contains("failed"), "{command}:\n{printed}");
        let mut rest = printed.as_str();
        for part in expected_lines.iter().flat_map(|line| line.split("...")).map(str::trim) {
            let found = rest.split_once(part);
            rest = found.unwrap_or_else(|| panic!("{command}: no {part:?} in:\n{printed}")).1;
        }
        if command == "wayfare invite" {
            token = printed;
        }
    }
}
