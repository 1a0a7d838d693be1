//! Tests of an agent's host requests, and of the state that migrates with it.

use std::collections::BTreeMap;
use std::fs;

use tempfile::TempDir;
use wayfare_engine::agent::{AgentReply, AgentRequest, Identity};
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{
    AgentFault, Answer, Ending, Engine, Fault, Fuel, Program, Reply, Request, Step,
};
use wayfare_os::{ProcessEnvironment, Session, Streams};
use wayfare_tcl::Tcl;

const SECRET: &str = "correct-horse-battery-staple";
const HOUR: i64 = 3_600_000_000;

/// Simulated hosts in one process. Only `home` has files, and `down` is unreachable.
struct Simulator {
    directory: TempDir,
    session: Session,
    host: String,
    /// The wall-clock time, which advances only during sleeps.
    time: i64,
    /// The offset applied to the clock at the end of the next sleep.
    clock_jump: i64,
    slept: i64,
    requests: Vec<OsRequest>,
    /// The image of each jump.
    images: Vec<Vec<u8>>,
}

impl Simulator {
    fn new(files: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let variables = [("TOKEN", SECRET), ("TCLLIBPATH", directory.path().to_str().unwrap())];
        let environment =
            BTreeMap::from(variables.map(|(name, value)| (name.into(), value.into())));
        let session = Session::new(
            ProcessEnvironment {
                working_directory: directory.path().into(),
                environment,
                process: None,
            },
            Streams::default(),
        );
        Self {
            directory,
            session,
            host: "home".into(),
            time: 1000 * HOUR,
            clock_jump: 0,
            slept: 0,
            requests: Vec::new(),
            images: Vec::new(),
        }
    }

    fn run_to_exit(&mut self, script: &str) -> Ending {
        let mut agent =
            Tcl.launch(&Program { file: None, code: script.into(), args: Vec::new() }).unwrap();
        loop {
            let request = match agent.run(&mut Fuel::new(1 << 20)) {
                Step::Paused => continue,
                Step::Finished(ending) => return ending.clone(),
                Step::Request(request) => request.clone(),
            };
            if let Request::Agent(AgentRequest::Jump { host, .. }) = &request {
                self.images.push(agent.capture_for_migration());
                let stays = host == "down" || *host == self.host;
                let image =
                    if stays { agent.capture() } else { self.images.last().unwrap().clone() };
                agent = Tcl.restore(&image).unwrap();
            }
            agent.reply(&self.answer_request(request));
        }
    }

    #[track_caller]
    fn run_script(&mut self, script: &str) -> String {
        match self.run_to_exit(script) {
            Ending::Returned(result) => result,
            other => panic!("{other:#?}"),
        }
    }

    fn answer_request(&mut self, request: Request) -> Answer {
        match request {
            Request::Os(request) => return self.answer_os_request(request).map(Reply::Os),
            Request::Agent(AgentRequest::Jump { host, .. }) if host == "down" => {
                return Err(Fault::agent(AgentFault::Unreachable, "down is down"));
            }
            Request::Agent(AgentRequest::Jump { host, .. }) if host != self.host => {
                self.host = host;
                self.session = Session::new(ProcessEnvironment::for_visitor(), Streams::default());
            }
            Request::Agent(_) => {}
        }
        Ok(Reply::Agent(AgentReply::Identity(Identity {
            host: self.host.clone(),
            ..Identity::default()
        })))
    }

    fn answer_os_request(&mut self, request: OsRequest) -> Result<OsReply, Fault> {
        use OsRequest::{Access, List, Now, Open, Poll, RealPath, Stat};
        self.requests.push(request.clone());
        match request {
            Now => Ok(OsReply::Time(self.time)),
            Poll { watches, timeout: Some(pause) } if watches.is_empty() => {
                self.slept += pause.as_micros() as i64;
                self.time += pause.as_micros() as i64 + std::mem::take(&mut self.clock_jump);
                Ok(OsReply::Ready(Vec::new()))
            }
            Access { .. } | List { .. } | Open { .. } | RealPath { .. } | Stat { .. }
                if self.host != "home" =>
            {
                Err(Fault::agent(AgentFault::Denied, "no grant"))
            }
            _ => self.session.answer(&request),
        }
    }

    fn has_sent(&self, text: &str) -> bool {
        self.images.iter().any(|image| memchr::memmem::find(image, text.as_bytes()).is_some())
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }
}

#[test]
fn an_agent_that_only_computes_has_no_requests_or_io_state() {
    let mut simulator = Simulator::new(&[]);
    assert_eq!(simulator.run_script("set n 6; agent_jump far; expr {$n * 7}"), "42");
    assert_eq!(simulator.requests, []);
    assert!(!simulator.has_sent("outside") && !simulator.has_sent("auto_path"));
}

#[test]
fn the_environment_stays_at_home_however_it_was_used() {
    for usage in [
        "string length $env(TOKEN)",
        "array size env",
        "set env(MORE) 1; info exists env(X)",
        "clock format 0",
        "proc peek {} {global env; info exists env(X); agent_jump far}; peek",
        "interp create child; child eval {info exists env(TOKEN)}",
        "catch {agent_jump down}; string length $env(TOKEN)",
        "trace add variable env write list; upvar 0 env all; array names all",
    ] {
        let mut simulator = Simulator::new(&[]);
        assert_eq!(
            simulator.run_script(&format!("{usage}; agent_jump far; lsort [array names env]")),
            "HOME LANG PATH"
        );
        assert!(!simulator.has_sent(SECRET), "{usage}");
    }
    let mut simulator = Simulator::new(&[]);
    assert_eq!(simulator.run_script("set copy $env(TOKEN); agent_jump far; set copy"), SECRET);
    assert!(simulator.has_sent(SECRET));
}

#[test]
fn a_failed_or_local_jump_preserves_the_agent_state() {
    for jump in ["catch {agent_jump down}", "agent_jump home"] {
        let script = format!(
            "set env(MINE) 1; set out [open out w]; set in [open in]; gets $in; puts $out a
             {jump}
             puts $out b; list [gets $in] $env(MINE) $env(TOKEN)"
        );
        let mut simulator = Simulator::new(&[("in", "one\ntwo\n")]);
        assert_eq!(simulator.run_script(&script), format!("two 1 {SECRET}"));
        assert_eq!(simulator.read_file("out"), "a\nb\n");
    }
}

#[test]
fn a_jump_flushes_files_and_invalidates_their_channels() {
    let mut simulator = Simulator::new(&[]);
    let result = simulator.run_script(
        "set f [open out w+]; puts $f kept; agent_jump far; agent_jump farther
         lmap use {{puts $f x} {gets $f} {eof $f} {close $f} {close $f}} {
             catch $use message options
             list [dict get $options -errorcode] [string match {*host \"home\"*} $message]
         }",
    );
    assert_eq!(result, "{{AGENT LEFT_BEHIND} 1} ".repeat(4) + "{{TCL LOOKUP CHANNEL file3} 0}");
    assert_eq!(simulator.read_file("out"), "kept\n");
}

#[test]
fn a_jump_does_not_truncate_a_compressed_file() {
    let result = Simulator::new(&[]).run_script(
        "set f [zlib push gzip [open out wb]]; puts -nonewline $f whole
         catch {agent_jump far} message; close $f
         set text [zlib gunzip [read [open out rb]]]; agent_jump far; list $text $errorCode",
    );
    assert_eq!(result, "whole {AGENT REFUSED}");
}

#[test]
fn files_are_flushed_however_the_program_ends() {
    for ending in [
        "",
        "return",
        "error boom",
        "exit 3",
        "break",
        "after 0 exit; vwait forever",
        "interp create c; c eval exit",
        "list {a}b",
    ] {
        let mut simulator = Simulator::new(&[]);
        simulator.run_to_exit(&format!("puts [open out w] kept; {ending}"));
        assert_eq!(simulator.read_file("out"), "kept\n", "{ending}");
    }
}

#[test]
fn a_package_bundles_only_the_files_it_loads_lazily() {
    let mut simulator = Simulator::new(&[
        (
            "lib/pkgIndex.tcl",
            "foreach p {lazy helper other} {package ifneeded $p 1.0 [list source [file join $dir $p.tcl]]}",
        ),
        (
            "lib/lazy.tcl",
            "package provide lazy 1.0; set here [file dirname [file normalize [info script]]]
             proc late kind {source [file join $::here kinds kind_$kind.tcl]}",
        ),
        ("lib/kinds/kind_a.tcl", "package require helper; help"),
        ("lib/helper.tcl", "package provide helper 1.0; proc help {} {return helped}"),
        ("lib/other.tcl", "package provide other 1.0"),
        ("lib/private.tcl", SECRET),
    ]);
    let result = simulator.run_script(
        "package require lazy; agent_jump far; agent_jump farther
         catch {package require other} message options
         list [late a] [dict get $options -errorcode] [string match {*package other*needs a grant*} $message]",
    );
    assert_eq!(result, "helped {AGENT DENIED} 1");
    assert!(!simulator.has_sent(SECRET));
}

#[test]
fn a_mistyped_command_on_a_remote_host_is_an_invalid_command_error() {
    let result = Simulator::new(&[]).run_script(
        "agent_jump far; catch {pust x} message; list $message [package require msgcat]",
    );
    assert_eq!(result, "{invalid command name \"pust\"} 1.6.1");
}

#[test]
fn timers_survive_migration_and_clock_jumps() {
    let script = "after 200000 {lappend log late; set done 1}; after 100 {lappend log early; agent_jump farther}
                  after idle {lappend log idle}; agent_jump far; vwait done; set log";
    for (clock_jump, slept) in [(0, 200_000_000), (-HOUR, 200_000_000), (HOUR, 100_000)] {
        let mut simulator = Simulator { clock_jump, ..Simulator::new(&[]) };
        assert_eq!(simulator.run_script(script), "idle early late");
        assert_eq!(simulator.slept, slept);
    }
}

#[test]
fn a_long_file_is_scanned_in_few_requests_and_little_memory() {
    let mut simulator = Simulator::new(&[("log", &"a line of a log\n".repeat(65_536))]);
    let script = "set f [open log]; while {[gets $f line] >= 0} {if {[incr n] == 60000} {agent_jump home}}; set n";
    assert_eq!(simulator.run_script(script), "65536");
    assert!(simulator.requests.len() < 25 && simulator.images[0].len() < 100_000);
}

#[test]
fn buffered_file_input_is_omitted_from_migration_images() {
    let mut simulator = Simulator::new(&[("notes", &format!("first\n{SECRET}\n"))]);
    let ending = simulator.run_to_exit("gets [open notes]; agent_jump away; return arrived");
    assert_eq!(ending, Ending::Returned("arrived".into()));
    assert!(!String::from_utf8_lossy(&simulator.images[0]).contains(SECRET));
}
