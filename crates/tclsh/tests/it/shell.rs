//! The shell starts, reads its input and ends as tclsh does.

use std::fs::{self, File};
use std::process::Command;

use libtest_mimic::Trial;

use crate::scripts::SHELL;

/// Each is run as a file, through `source`, and as standard input.
const SCRIPTS: [(&str, &[u8]); 8] = [
    ("an uncaught error", b"proc f {} {\n error boom\n}\nputs -nonewline before\nf\nputs after\n"),
    ("an exit status", b"fconfigure stdout -buffering full\nputs buffered\nexit 3\n"),
    ("a wrapped exit", b"rename exit leave\nproc exit {{status 0}} {puts bye; leave 4}\n"),
    ("crlf", b"puts [list a \\\r\n b]\r\nputs [string length {x\r\ny}]\r\n"),
    ("latin-1", b"puts [string length \"caf\xe9\"]caf\xe9\n"),
    ("reading on", b"puts <[gets stdin]>\nset data 1\nputs end"),
    (
        "order with programs",
        b"puts a\nexec echo b >@stdout\nputs c\nputs <[exec sh -c {echo d >&2} 2>@stdout]>\n",
    ),
    ("a background error", b"after 0 {error boom}\nupdate\nputs on\n"),
];

fn run_shell(shell: &str, script: &[u8], args: &[&str]) -> (Option<i32>, String, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("script.tcl"), script).unwrap();
    fs::write(directory.path().join("outer.tcl"), "source script.tcl").unwrap();
    let input = File::open(directory.path().join("script.tcl")).unwrap();
    let mut command = Command::new(shell);
    let output = command
        .args(args)
        .current_dir(&directory)
        .env("LC_ALL", "C.UTF-8")
        .stdin(input)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

pub fn list_trials() -> Vec<Trial> {
    let compare = |(name, script)| {
        Trial::test(format!("shell/{name}"), move || {
            for args in [&["script.tcl"][..], &["outer.tcl"], &[], &["missing.tcl"]] {
                assert_eq!(
                    run_shell(SHELL, script, args),
                    run_shell("tclsh8.6", script, args),
                    "{args:?}"
                );
            }
            Ok(())
        })
    };
    let bom_trial = Trial::test("shell/a byte-order mark", || {
        for args in [&["script.tcl"][..], &["outer.tcl"], &[]] {
            assert_eq!(
                run_shell(SHELL, "\u{feff}puts é\r\n".as_bytes(), args),
                (Some(0), "é\n".into(), String::new())
            );
        }
        Ok(())
    });
    SCRIPTS.into_iter().map(compare).chain([bom_trial]).collect()
}
