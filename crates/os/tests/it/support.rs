//! A test agent in a temporary directory, and request builders.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use wayfare_engine::Fault;
use wayfare_engine::os::{
    Handle, Input, OpenOptions, OsReply, OsRequest, Outcome, Output, Pipeline, Stage,
};
use wayfare_os::{
    AccessError, AccessLists, Grant, Permission, Principal, ProcessEnvironment, ProgramGrant,
    ProtectedDirectory, ResolvedGrant, Session, Streams,
};

pub type Answer = Result<OsReply, AccessError>;

/// An agent in a temporary directory that contains `data/file`, `data2/file`, `drop/`,
/// `secret/file` and a host's home in `state/home`.
pub struct Agent {
    pub session: Session,
    pub lists: Option<AccessLists>,
    pub root: PathBuf,
    _scratch: TempDir,
}

impl Agent {
    pub fn new_own() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for directory in ["data", "data2", "drop", "secret", "state/home"] {
            fs::create_dir_all(root.join(directory)).unwrap();
        }
        for file in ["data/file", "data2/file", "secret/file", "state/file", "state/home/key"] {
            fs::write(root.join(file), file).unwrap();
        }
        let process_environment = ProcessEnvironment {
            working_directory: root.clone(),
            ..ProcessEnvironment::for_visitor()
        };
        Self {
            session: Session::new(process_environment, Streams::default()),
            lists: None,
            root,
            _scratch: scratch,
        }
    }

    /// Creates a visitor with `read` and `write` grants, relative to the temporary directory.
    pub fn new_visitor(read: &[&str], write: &[&str]) -> Self {
        let mut agent = Self::new_own();
        agent.lists = Some(AccessLists::new(Arc::new(ProtectedDirectory::new(
            &agent.get_path("state/home"),
        ))));
        read.iter().for_each(|path| agent.add_grant(Grant::Read(agent.get_path(path))));
        write.iter().for_each(|path| agent.add_grant(Grant::Write(agent.get_path(path))));
        agent
    }

    pub fn add_grant(&mut self, grant: Grant) {
        self.lists.as_mut().unwrap().add(ResolvedGrant::new(grant, &[]));
    }

    /// Grants the system program `name`, with limits that `adjust` may change.
    pub fn with_program(mut self, name: &str, adjust: impl FnOnce(&mut ProgramGrant)) -> Self {
        let mut grant = ProgramGrant::new(Some(wayfare_os::find_system_program(name)), None);
        adjust(&mut grant);
        self.add_grant(Grant::Exec(grant));
        self
    }

    pub fn get_path(&self, path: &str) -> PathBuf {
        self.root.join(path).components().collect()
    }

    pub fn create_symlink(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.get_path(path)).unwrap();
    }

    pub fn read_from_disk(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.get_path(path)).ok()
    }

    pub async fn perform_request(&mut self, request: &OsRequest) -> Answer {
        self.session
            .perform_request(
                request,
                self.lists.as_ref().map_or(Principal::Own, Principal::Visitor),
            )
            .await
    }

    pub fn send_request(&mut self, request: OsRequest) -> Answer {
        async_io::block_on(self.perform_request(&request))
    }

    pub fn open_file(&mut self, path: &str, options: OpenOptions) -> Result<Handle, AccessError> {
        self.send_request(OsRequest::Open { path: path.into(), options }).map(extract_handle)
    }

    pub fn read_to_end(&mut self, handle: Handle) -> Result<String, AccessError> {
        let mut text = String::new();
        loop {
            match self.send_request(OsRequest::Read { handle, limit: 4096, wait: true })? {
                OsReply::Bytes(bytes) if bytes.is_empty() => return Ok(text),
                OsReply::Bytes(bytes) => text += &String::from_utf8_lossy(&bytes),
                other => panic!("{other:?}"),
            }
        }
    }

    pub fn read_file(&mut self, path: &str) -> Result<String, AccessError> {
        let handle = self.open_file(path, OpenOptions::READ)?;
        self.read_to_end(handle)
    }

    pub fn write_file(&mut self, path: &str, text: &str) -> Answer {
        let handle = self.open_file(path, OpenOptions::WRITE)?;
        self.send_request(OsRequest::Write { handle, bytes: text.into() })?;
        self.send_request(OsRequest::Close { handle })
    }

    pub fn run_pipeline(&mut self, pipeline: Pipeline) -> Result<Outcome, AccessError> {
        match self.send_request(OsRequest::Run(pipeline))? {
            OsReply::Outcome(outcome) => Ok(outcome),
            other => panic!("{other:?}"),
        }
    }

    /// Runs `command` in a shell and returns its combined output and errors.
    pub fn run_shell(&mut self, command: &str) -> String {
        String::from_utf8(
            self.run_pipeline(Pipeline {
                errors: Output::SameAsOutput,
                ..build_shell_pipeline(command)
            })
            .unwrap()
            .output,
        )
        .unwrap()
    }

    /// The process whose id a program writes to `drop/pid`.
    pub fn read_reported_pid(&self) -> Option<u32> {
        self.read_from_disk("drop/pid")?.strip_suffix('\n')?.parse().ok()
    }
}

pub fn build_pipeline(stages: &[&[&str]]) -> Pipeline {
    let stage = |words: &&[&str]| Stage {
        words: words.iter().map(|&word| word.into()).collect(),
        merge_errors: false,
    };
    let stages = stages.iter().map(stage).collect();
    Pipeline {
        stages,
        input: Input::Handle(Handle::STDIN),
        output: Output::Capture,
        errors: Output::Capture,
    }
}

pub fn build_shell_pipeline(command: &str) -> Pipeline {
    build_pipeline(&[&["sh", "-c", command]])
}

/// A shell with a child of its own, which reports its id and would run for long.
pub fn build_shell_with_child() -> Pipeline {
    build_shell_pipeline("sleep 600 & echo $! > drop/pid; wait")
}

pub fn extract_handle(reply: OsReply) -> Handle {
    match reply {
        OsReply::Handle(handle)
        | OsReply::Temporary { handle, .. }
        | OsReply::Accepted { handle, .. } => handle,
        other => panic!("{other:?}"),
    }
}

pub fn build_copy_request(from: &str, to: &str) -> OsRequest {
    OsRequest::Copy { from: from.into(), to: to.into(), replace: true }
}

pub fn build_rename_request(from: &str, to: &str) -> OsRequest {
    OsRequest::Rename { from: from.into(), to: to.into(), replace: true }
}

pub fn build_remove_request(path: &str) -> OsRequest {
    OsRequest::Remove { path: path.into(), recursive: true }
}

pub fn build_mkdir_request(path: &str) -> OsRequest {
    OsRequest::MakeDirectory { path: path.into(), parents: true }
}

/// The class of a result: `ok`, `needs`, `barred`, a POSIX name or an agent's error code.
pub fn classify_result<T>(result: Result<T, AccessError>) -> String {
    match result {
        Ok(_) => "ok".into(),
        Err(AccessError::MissingPermission(_)) => "needs".into(),
        Err(AccessError::Forbidden(_)) => "barred".into(),
        Err(AccessError::Fault(Fault::Os(error))) => error.name,
        Err(AccessError::Fault(Fault::Agent { kind, .. })) => kind.code().into(),
    }
}

pub fn build_missing_permission_error<T>(permission: Permission) -> Result<T, AccessError> {
    Err(AccessError::MissingPermission(permission))
}

pub fn wait_until<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "the condition never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn is_running(process: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn wait_for_exit(process: u32) {
    wait_until(|| (!is_running(process)).then_some(()));
}
