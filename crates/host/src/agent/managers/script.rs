//! Runs a manager's script for one question.
//!
//! Each question gets a new interpreter with the user's own rights. An edit therefore takes effect
//! immediately, no state is shared between visitors' questions, and a slow answer delays only its
//! requester.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use wayfare_engine::agent::{AgentReply, AgentRequest, Identity};
use wayfare_engine::meter::{Interrupt, Stop};
use wayfare_engine::{AgentFault, Ending, Fault, Program, Reply, Request};
use wayfare_os::{ProcessEnvironment, Session, Stream, Streams};
use wayfare_protocol::MigrationRejection;

use crate::access::AccessController;
use crate::agent::metered::{MeteredAgent, Phase, StepOutcome};
use crate::runtime::account::Account;
use crate::runtime::{Host, UnknownLanguage};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(5);

/// A failure of a manager's script.
#[derive(Debug, thiserror::Error)]
pub(super) enum ScriptError {
    #[error(transparent)]
    Language(#[from] UnknownLanguage),
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error(transparent)]
    Load(#[from] MigrationRejection),
    #[error(transparent)]
    Stopped(#[from] Stop),
    #[error("it gave no answer within {SCRIPT_TIMEOUT:?}")]
    Timeout,
    #[error("it exited with no result")]
    Exited,
    /// The script raised an error with this message.
    #[error("{0}")]
    Failed(String),
}

/// Runs `file` with `args`, and returns its result.
pub(super) async fn run_script(
    host: &Arc<Host>,
    file: &Path,
    args: Vec<String>,
) -> Result<String, ScriptError> {
    let interrupt = Interrupt::default();
    // The timeout can't end a command that is under way, which an interrupt from elsewhere does.
    let (alarm, start_time) = (interrupt.clone(), tokio::time::Instant::now());
    host.schedule_after(SCRIPT_TIMEOUT, move || alarm.raise());
    match tokio::time::timeout(SCRIPT_TIMEOUT, evaluate_script(host, file, args, &interrupt)).await
    {
        Ok(result) if start_time.elapsed() < SCRIPT_TIMEOUT => result,
        _ => Err(ScriptError::Timeout),
    }
}

async fn evaluate_script(
    host: &Arc<Host>,
    file: &Path,
    args: Vec<String>,
    interrupt: &Interrupt,
) -> Result<String, ScriptError> {
    let engine = host.find_engine(&file.extension().unwrap_or_default().to_string_lossy())?;
    let code = std::fs::read(file)?;
    let program = Program { file: Some(file.to_string_lossy().into_owned()), code, args };
    let mut agent = MeteredAgent::load(Account::for_home_agent(host), Phase::Running, || {
        engine.launch(&program)
    })?;
    agent.set_interrupt(interrupt);
    let directory = file.parent().unwrap_or(file).to_owned();
    let streams =
        Streams { input: Stream::Null, output: create_log_stream(), errors: create_log_stream() };
    let mut session = Session::new(
        ProcessEnvironment {
            working_directory: directory,
            ..ProcessEnvironment::from_current_process()
        },
        streams,
    );
    loop {
        let answer = match agent.run().await? {
            StepOutcome::Paused | StepOutcome::Overran => continue,
            StepOutcome::Finished(Ending::Returned(result)) => return Ok(result),
            StepOutcome::Finished(Ending::Exited(_)) => {
                return Err(ScriptError::Exited);
            }
            StepOutcome::Finished(Ending::Failed(failure)) => {
                return Err(ScriptError::Failed(failure.message));
            }
            StepOutcome::Request(Request::Os(request)) => AccessController::for_owner()
                .perform_request(&mut session, &request)
                .await
                .map(Reply::Os),
            StepOutcome::Request(Request::Agent(AgentRequest::Begin)) => {
                Ok(Reply::Agent(AgentReply::Identity(build_identity(host))))
            }
            StepOutcome::Request(_) => {
                Err(Fault::agent(AgentFault::Refused, "a manager's script has no agent commands"))
            }
        };
        agent.reply(&answer)?;
    }
}

fn build_identity(host: &Arc<Host>) -> Identity {
    host.update_state(|core| {
        let (name, owner) = (
            core.node.get_own_member().name().to_string(),
            core.node.get_own_member().owner().to_string(),
        );
        Identity { host: name.clone(), home: name, owner, ..Identity::default() }
    })
}

fn create_log_stream() -> Stream {
    Stream::Sink(Arc::new(|bytes| {
        tracing::info!(
            "a manager: {}",
            wayfare_control::text::escape_line(String::from_utf8_lossy(bytes).trim_end())
        );
    }))
}
