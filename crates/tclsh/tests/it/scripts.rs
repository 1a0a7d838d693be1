//! Each `tests/scripts/TOPIC/NAME.tcl` must print `NAME.out` in every run mode.
//!
//! One mode is tclsh 8.6, so the expected output is tclsh's. A script that shows an intentional
//! difference is named `NAME.own.tcl`. A script that is too long to be captured after every command
//! sets the interval in its first line: `# recapture: 500`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libtest_mimic::Trial;

pub const SHELL: &str = env!("CARGO_BIN_EXE_wayfare-tclsh");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunMode {
    Plain,
    /// Captured and restored after each interval of this many commands.
    Recaptured(u32),
    /// Never compiled.
    Interpreted,
    /// Compiled at once, rather than when hot.
    Compiled,
    /// Compiled at once, and captured in the middle of the compiled code.
    CompiledAndRecaptured(u32),
    Tclsh,
}

impl RunMode {
    /// Runs `script` in an empty directory, asserts that it succeeds, and returns its output.
    pub fn run_script(self, script: &Path) -> String {
        let mut command = Command::new(if self == Self::Tclsh { "tclsh8.6" } else { SHELL });
        if let Self::Recaptured(interval) | Self::CompiledAndRecaptured(interval) = self {
            command.env("WAYFARE_RECAPTURE", interval.to_string());
        }
        if let Self::Compiled | Self::CompiledAndRecaptured(_) = self {
            command.env("WAYFARE_COMPILE", "always");
        }
        if self == Self::Interpreted {
            command.env("WAYFARE_COMPILE", "never");
        }
        let directory = tempfile::tempdir().unwrap();
        command.arg(script).current_dir(&directory).env("LC_ALL", "C.UTF-8").stdin(Stdio::null());
        let output = command.output().expect("the shell starts; scripts/test installs tclsh");
        let (printed, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{self:?} failed after printing:\n{printed}\n{errors}");
        printed.into_owned()
    }

    /// Fails at the first line that differs.
    pub fn assert_output(self, script: &Path, expected: &str) {
        let printed = self.run_script(script);
        for (number, (actual, expected_line)) in printed.lines().zip(expected.lines()).enumerate() {
            assert_eq!(actual, expected_line, "{self:?}, line {} of the output", number + 1);
        }
        assert_eq!(printed, expected, "{self:?}");
    }
}

fn list_sorted_entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn list_trials() -> Vec<Trial> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let scripts =
        list_sorted_entries(&root).into_iter().flat_map(|topic| list_sorted_entries(&topic));
    let trial = |script: PathBuf| {
        Trial::test(script.strip_prefix(&root).unwrap().display().to_string(), move || {
            check_script(&script);
            Ok(())
        })
    };
    scripts
        .filter(|path| path.extension().is_some_and(|extension| extension == "tcl"))
        .map(trial)
        .collect()
}

fn check_script(script: &Path) {
    let expected =
        fs::read_to_string(script.with_extension("out")).expect("a script has its .out file");
    assert!(!expected.is_empty(), "a script must print something");
    let source = String::from_utf8_lossy(&fs::read(script).unwrap()).into_owned();
    let interval = source.lines().next().and_then(|line| line.strip_prefix("# recapture: "));
    let interval = interval.map_or(1, |count| count.parse().unwrap());
    if !script.to_string_lossy().ends_with(".own.tcl") {
        RunMode::Tclsh.assert_output(script, &expected);
    }
    for mode in [
        RunMode::Plain,
        RunMode::Compiled,
        RunMode::Recaptured(interval),
        RunMode::CompiledAndRecaptured(interval * 7),
    ] {
        mode.assert_output(script, &expected);
    }
}
