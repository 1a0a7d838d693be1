//! Resolves a stage's program and starts it.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access, access};
use rustix::io::Errno;
use wayfare_engine::os::{FailedOperand, Stage};
use wayfare_engine::os_text::encode_os_string;

use super::confine;
use super::process::Process;
use crate::error::{AccessError, Result};
use crate::files::Files;
use crate::permissions::PathComponents;
use crate::{
    Grant, Permission, Principal, ProcessAttributes, ProcessEnvironment, ProgramGrant,
    ResolvedGrant, background,
};

/// The search path for a visitor's programs. Its own `PATH` is ignored.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Resolves a visitor's bare program `name` to a path. A program that is not installed resolves to
/// `/usr/bin`, so that it is denied like any other.
pub fn find_system_program(name: &str) -> PathBuf {
    let default_path = Path::new("/usr/bin").join(encode_os_string(name));
    let found = search_executable(name, SYSTEM_PATH, Path::new("/"));
    // Where /usr/sbin is a link to /usr/bin, the usual spelling is the one that people know.
    let is_default = |path: &PathBuf| {
        path.parent().and_then(|f| f.canonicalize().ok()).as_deref() == default_path.parent()
    };
    found.filter(|path| !is_default(path)).unwrap_or(default_path)
}

fn search_executable(name: &str, path: &str, working_directory: &Path) -> Option<PathBuf> {
    let directories = path.split(':').map(|entry| working_directory.join(encode_os_string(entry)));
    let candidates = directories.map(|directory| directory.join(encode_os_string(name)));
    let files: Vec<_> = candidates.filter(|candidate| candidate.is_file()).collect();
    // A non-executable file produces a more useful error than no match.
    files.iter().find(|file| access(*file, Access::EXEC_OK).is_ok()).or(files.first()).cloned()
}

/// A stage that may be started.
pub(super) struct Launch {
    /// The program as the agent named it.
    pub name: String,
    program: PathBuf,
    arguments: Vec<String>,
    pub merge_errors: bool,
    granted: Option<ResolvedGrant>,
}

impl Launch {
    pub fn new(stage: &Stage, files: Files) -> Result<Self> {
        let (name, arguments) = stage.words.split_first().ok_or(Errno::INVAL)?;
        let found = resolve_program(name, arguments, files)
            .map_err(|e| e.with_failed_operand(FailedOperand::Program(name.clone())));
        let (program, granted) = found?;
        let (name, arguments) = (name.clone(), arguments.to_vec());
        Ok(Self { name, program, arguments, merge_errors: stage.merge_errors, granted })
    }

    pub fn granted(&self) -> Option<&ResolvedGrant> {
        self.granted.as_ref()
    }

    pub fn get_program_grant(&self) -> Option<&ProgramGrant> {
        match self.granted()?.grant() {
            Grant::Exec(grant) => Some(grant),
            _ => None,
        }
    }

    pub fn is_confined(&self) -> bool {
        self.get_program_grant().is_some_and(|grant| grant.confine)
    }

    pub fn prepare_command(&self, files: Files, grouped: bool) -> Result<PreparedCommand> {
        let mut command = Command::new(&self.program);
        command.args(self.arguments.iter().map(|argument| encode_os_string(argument)));
        let mut attributes = None;
        command.current_dir(&files.process_environment.working_directory).env_clear();
        if let (Principal::Visitor(lists), Some(grant)) =
            (files.principal, self.get_program_grant())
        {
            // The agent's variables are excluded: with LD_PRELOAD it could run its own code in any
            // program.
            command.envs(ProcessEnvironment::for_visitor().environment).envs(&grant.environment);
            confine::apply_sandbox(&mut command, grant, lists)?;
        } else {
            command.arg0(encode_os_string(&self.name));
            for (name, value) in &files.process_environment.environment {
                command.env(encode_os_string(name), encode_os_string(value));
            }
            attributes = files.process_environment.process.clone();
        }
        Ok(PreparedCommand {
            command,
            attributes,
            grouped,
            own: self.granted.is_none(),
            confined: self.is_confined(),
        })
    }
}

fn resolve_program(
    name: &str,
    arguments: &[String],
    files: Files,
) -> Result<(PathBuf, Option<ResolvedGrant>)> {
    let Files { process_environment, principal } = files;
    let path = process_environment.to_absolute_path(name)?;
    let is_bare = !name.contains('/');
    let Principal::Visitor(lists) = principal else {
        let search_path =
            process_environment.environment.get("PATH").map_or(SYSTEM_PATH, String::as_str);
        let found = if is_bare {
            search_executable(name, search_path, &process_environment.working_directory)
        } else {
            Some(path)
        };
        return Ok((found.ok_or(Errno::NOENT)?, None));
    };
    let program = normalize_path(&if is_bare { find_system_program(name) } else { path });
    let permission = Permission::Exec { program: program.clone(), arguments: arguments.to_vec() };
    let granted =
        lists.find_covering_grant(&permission).ok_or(AccessError::MissingPermission(permission))?;
    // The path in the grant is executed, because the agent's path might pass through links that it
    // controls.
    let program = match granted.grant() {
        Grant::Exec(ProgramGrant { program: Some(granted), .. }) => granted.clone(),
        _ => program,
    };
    Ok((program, Some(granted.clone())))
}

/// Resolves `..` lexically. Accessing the file system would reveal to a visitor which paths exist.
fn normalize_path(path: &Path) -> PathBuf {
    let mut steps = PathComponents::default();
    steps.prepend(path);
    steps.fold(PathBuf::from("/"), |mut path, step| {
        if step == ".." {
            path.pop();
        } else {
            path.push(step);
        }
        path
    })
}

pub(super) struct PreparedCommand {
    command: Command,
    attributes: Option<Box<ProcessAttributes>>,
    grouped: bool,
    own: bool,
    confined: bool,
}

impl PreparedCommand {
    pub async fn spawn(self, [input, output, errors]: [OwnedFd; 3]) -> Result<Process> {
        let Self { mut command, attributes, grouped, own, confined } = self;
        let spawn = async move {
            let start = |command: &mut Command| {
                command
                    .stdin(input.try_clone()?)
                    .stdout(output.try_clone()?)
                    .stderr(errors.try_clone()?);
                if grouped {
                    command.process_group(0);
                }
                if let Some(attributes) = &attributes {
                    attributes.apply_to_command(command);
                }
                command.spawn()
            };
            let child = match start(&mut command) {
                Err(error) if own && Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                    start(&mut wrap_in_shell(&command))
                }
                result => result,
            };
            Ok(Process::new(&child?, grouped, confined))
        };
        // A confined program is killed when the thread that started it ends, and only the
        // background thread lasts as long as the host.
        if confined { background::spawn_task(spawn).await } else { spawn.await }
    }
}

/// Runs a script that has no `#!` line, as `execvp` does.
fn wrap_in_shell(script: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg(script.get_program()).args(script.get_args()).env_clear();
    shell.envs(script.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(script.get_current_dir().unwrap_or(Path::new(".")));
    shell
}
