//! The supervisor of an upgrade: the old binary runs the candidate as a child process, then keeps
//! it or rolls back.

use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::oneshot;
use tokio::time::sleep;
use wayfare_control::text;
use wayfare_host::{Home, Service};

use super::binaries::{Binaries, Stage, exec_binary};
use super::error::{RollbackReason, TrialDecision};
use crate::create_engines;
use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The time limit for a serving candidate to save its agents and exit.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Completes any upgrade in progress, then executes the candidate if it is kept, or else
/// `current_binary`. Returns `Continue` if this process should serve, and `Break` if `stopped`
/// completed first.
pub async fn supervise_upgrade(
    home: &Home,
    current_binary: &Path,
    stopped: impl Future<Output = ()>,
) -> Result<ControlFlow<()>> {
    let binaries = Binaries::from_home(home);
    let (stage, timeout) = binaries.read_stage()?;
    // If another process holds the lock, it is the supervisor, and this one will find the home
    // served.
    let lock = if stage.is_in_progress() { binaries.try_lock()? } else { None };
    let Some(_lock) = lock else { return Ok(ControlFlow::Continue(())) };
    let decision = match (stage, humantime::parse_duration(&timeout)) {
        (Stage::Due, Ok(timeout)) => match run_trial(home, &binaries, timeout, stopped).await? {
            Some(decision) => decision,
            None => return Ok(ControlFlow::Break(())),
        },
        _ => Err(RollbackReason::HostStopped),
    };
    let (stage, detail) = match decision {
        Ok(()) => (Stage::Kept, String::new()),
        Err(reason) => choose_rollback_stage(home, &binaries, reason.to_string().trim()),
    };
    tracing::info!("the upgrade is {} {}", stage.as_str(), text::escape_line(&detail));
    if stage != Stage::RolledBack {
        binaries.promote_candidate()?;
    }
    binaries.set_stage(stage, &detail)?;
    binaries.remove_candidate();
    let next = if stage == Stage::RolledBack {
        current_binary.to_owned()
    } else {
        binaries.get_kept_path()
    };
    Err(exec_binary(&next, home))
}

/// Returns the final stage of a trial that failed for `reason`. The backup cannot be restored,
/// since the candidate may have migrated agents and run their programs. If only the candidate can
/// read the current store, it is kept.
fn choose_rollback_stage(home: &Home, binaries: &Binaries, reason: &str) -> (Stage, String) {
    match Service::run_dry_run(home, &create_engines()) {
        Err(error) if binaries.verify_candidate().is_ok() => {
            (Stage::Stuck, format!("{reason}, and the old binary can't take over: {error}"))
        }
        _ => (Stage::RolledBack, reason.to_owned()),
    }
}

/// Runs the candidate for up to `timeout`. Returns `None` if `stopped` completes first.
async fn run_trial(
    home: &Home,
    binaries: &Binaries,
    timeout: Duration,
    stopped: impl Future<Output = ()>,
) -> Result<Option<TrialDecision>> {
    binaries.set_stage(Stage::Starting, "")?;
    let candidate = Service::back_up_store(home).map_err(RollbackReason::Backup);
    let mut candidate = match candidate.and_then(|()| Candidate::start(binaries)) {
        Ok(candidate) => candidate,
        Err(reason) => return Ok(Some(Err(reason))),
    };
    let decision = tokio::select! {
        decision = candidate.wait_for_decision(binaries, timeout) => Some(decision),
        () = stopped => None,
    };
    candidate.stop().await;
    decision.transpose()
}

struct Candidate {
    process: Child,
    ready: oneshot::Receiver<()>,
    is_serving: bool,
}

impl Candidate {
    fn start(binaries: &Binaries) -> std::result::Result<Self, RollbackReason> {
        // The candidate's standard input closes when this process exits, for any reason.
        let mut command =
            binaries.build_candidate_command(&["serve", "--until-input-ends", "--on-trial"]);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn();
        let mut process = process.map_err(RollbackReason::Spawn)?;
        let (output, (ready_sender, ready)) = (process.stdout.take(), oneshot::channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output?).lines().map_while(|line| line.ok());
            lines.find(|line| line.starts_with("ready"))?;
            ready_sender.send(()).ok()
        });
        Ok(Self { process, ready, is_serving: false })
    }

    async fn wait_for_decision(
        &mut self,
        binaries: &Binaries,
        timeout: Duration,
    ) -> Result<TrialDecision> {
        let (start_time, limit) = (Instant::now(), humantime::format_duration(timeout));
        while start_time.elapsed() < timeout {
            if let Some(status) = self.process.try_wait()? {
                return Ok(Err(RollbackReason::Exited(status)));
            }
            if self.ready.try_recv().is_ok() {
                self.is_serving = true;
                binaries.set_stage(Stage::OnTrial, "")?;
            }
            if let Some(decision) =
                binaries.read_decision()?.filter(|it| self.is_serving || it.is_err())
            {
                return Ok(decision);
            }
            sleep(POLL_INTERVAL).await;
        }
        let reason =
            if self.is_serving { RollbackReason::NotKept } else { RollbackReason::NotReady };
        Ok(Err(reason(limit)))
    }

    async fn stop(mut self) {
        drop(self.process.stdin.take());
        let deadline = Instant::now() + if self.is_serving { STOP_TIMEOUT } else { Duration::ZERO };
        while let Ok(None) = self.process.try_wait() {
            if Instant::now() >= deadline {
                kill_process_group(Pid::from_child(&self.process), Signal::KILL).ok();
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
