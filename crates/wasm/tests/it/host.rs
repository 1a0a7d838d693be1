//! A test host for one agent, which can restore it into a new instance at every step.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use tempfile::TempDir;
use wayfare_engine::agent::{AgentReply, AgentRequest, Identity};
use wayfare_engine::{Agent, Ending, Engine, Fuel, Program, Reply, Request, Step};
use wayfare_os::{ProcessEnvironment, Session, Stream, Streams};
use wayfare_test_support::toolchain::{compile_c, run_build_tool};
use wayfare_wasm::{Wasm, pack};

pub static ENGINE: LazyLock<Wasm> = LazyLock::new(Wasm::default);

pub fn get_source_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

pub fn build_packed_module(name: &str, flags: &[&str]) -> Vec<u8> {
    pack(&compile_c(get_source_path(name), flags)).unwrap()
}

/// Assembles a module from the WAT text `fields`, exporting `_start` and `memory`.
pub fn assemble_module(fields: &str) -> Vec<u8> {
    let temp_directory = tempfile::tempdir().unwrap();
    let file = temp_directory.path().join("module.wat");
    let exports = r#"(export "_start" (func $start)) (export "memory" (memory 0))"#;
    std::fs::write(&file, format!("(module {fields} {exports})")).unwrap();
    run_build_tool(Command::new("wasm-as").args(["--all-features", "--validate", "none"]).arg(file))
}

pub fn create_program(code: &[u8], args: &[&str]) -> Program {
    Program { file: None, code: code.to_vec(), args: args.iter().map(|&arg| arg.into()).collect() }
}

pub fn launch_agent(code: &[u8], args: &[&str]) -> Box<dyn Agent> {
    ENGINE.launch(&create_program(code, args)).unwrap()
}

/// Builds program `name` natively, runs it in an empty directory and returns its standard output.
pub fn run_native_build(name: &str, args: &[&str]) -> String {
    let (tools, directory) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let binary = tools.path().join("program");
    assert!(
        Command::new("cc")
            .arg(get_source_path(name))
            .arg("-o")
            .arg(&binary)
            .status()
            .unwrap()
            .success()
    );
    let run = Command::new(binary).args(args).current_dir(&directory).output().unwrap();
    assert!(run.status.success(), "{run:?}");
    String::from_utf8(run.stdout).unwrap()
}

/// What is done to an agent after each step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CaptureMode {
    None,
    Capture,
    Restore,
}

pub struct Host {
    pub directory: TempDir,
    pub fuel: u32,
    pub pauses: usize,
    session: Session,
    output: Arc<Mutex<Vec<u8>>>,
}

impl Host {
    pub fn new() -> Self {
        let (directory, output) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let sink = || {
            let output = output.clone();
            Stream::Sink(Arc::new(move |bytes| output.lock().unwrap().extend_from_slice(bytes)))
        };
        let streams = Streams { input: Stream::Null, output: sink(), errors: sink() };
        let environment = ProcessEnvironment {
            working_directory: directory.path().into(),
            ..ProcessEnvironment::for_visitor()
        };
        Self {
            directory,
            fuel: 1000,
            pauses: 0,
            session: Session::new(environment, streams),
            output,
        }
    }

    pub fn read_output(&self) -> String {
        String::from_utf8(self.output.lock().unwrap().clone()).unwrap()
    }

    pub fn run_agent(&mut self, mut agent: Box<dyn Agent>, capture_mode: CaptureMode) -> Ending {
        let apply_capture_mode = |agent: &mut Box<dyn Agent>| match capture_mode {
            CaptureMode::None => {}
            CaptureMode::Capture => drop(agent.capture()),
            CaptureMode::Restore => *agent = ENGINE.restore(&agent.capture()).unwrap(),
        };
        loop {
            apply_capture_mode(&mut agent);
            match agent.run(&mut Fuel::new(self.fuel)) {
                Step::Paused => self.pauses += 1,
                Step::Finished(ending) => return ending.clone(),
                Step::Request(request) => {
                    let request = request.clone();
                    apply_capture_mode(&mut agent);
                    let again = agent.run(&mut Fuel::new(self.fuel));
                    assert!(matches!(again, Step::Request(again) if *again == request));
                    agent.reply(&match request {
                        Request::Os(request) => self.session.answer(&request).map(Reply::Os),
                        Request::Agent(request) => Ok(Reply::Agent(build_reply(request))),
                    });
                }
            }
        }
    }
}

pub fn build_reply(request: AgentRequest) -> AgentReply {
    let identity_reply =
        |host| AgentReply::Identity(Identity { id: "a/1".into(), host, ..Default::default() });
    match request {
        AgentRequest::Begin => identity_reply("a".into()),
        AgentRequest::Jump { host, .. } => identity_reply(host),
        AgentRequest::Sleep(time) => {
            std::thread::sleep(time);
            AgentReply::Done
        }
        _ => AgentReply::Done,
    }
}

/// Runs `agent` until its first jump. It must make no other request.
pub fn run_until_jump(agent: &mut dyn Agent) {
    loop {
        match agent.run(&mut Fuel::new(1000)) {
            Step::Request(Request::Agent(AgentRequest::Begin)) => begin_agent(agent),
            Step::Request(Request::Agent(AgentRequest::Jump { .. })) => return,
            Step::Paused => {}
            step => panic!("{step:?}"),
        }
    }
}

pub fn begin_agent(agent: &mut dyn Agent) {
    assert!(matches!(agent.run(&mut Fuel::new(1)), Step::Request(_)));
    agent.reply(&Ok(Reply::Agent(build_reply(AgentRequest::Begin))));
}

#[track_caller]
pub fn assert_failure(ending: Ending, expected: &str) {
    assert!(matches!(&ending, Ending::Failed(it) if it.message.contains(expected)), "{ending:?}");
}
