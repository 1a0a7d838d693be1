//! `wayfare upgrade`: switches a host to a new binary, with rollback.
//!
//! An agent cannot roll back a binary that fails to start, since no host would be running the
//! agent. The old binary therefore supervises the new one during a trial, and resumes serving
//! unless the upgrade is confirmed. These subcommands only write a decision for that supervisor and
//! read its status.

mod binaries;
mod error;
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use wayfare_control::{Client, compute_checksum, request};
use wayfare_host::{Home, Service};

use self::binaries::Stage;
pub use self::binaries::{Binaries, exec_binary};
pub use self::error::UpgradeError;
pub use self::trial::supervise_upgrade;
use crate::error::{Result, map_read_error};
use crate::{Context, create_engines, output};

#[derive(clap::Subcommand)]
pub enum UpgradeCommand {
    /// Verify a new binary, and restart the host with it on trial
    Start {
        binary: PathBuf,
        /// Roll back unless `upgrade keep` comes within this time
        #[arg(long, value_name = "TIME", default_value = "2min", value_parser = humantime::parse_duration)]
        trial: Duration,
    },
    /// Show the status of the latest upgrade
    Status,
    /// Keep the binary that is on trial
    Keep,
    /// Roll back the binary that is on trial
    Undo {
        #[arg(default_value = "it was undone by hand")]
        reason: String,
    },
    /// Check that this binary could serve the home, and change nothing
    Verify,
}

pub async fn run_subcommand(context: &Context, command: UpgradeCommand) -> Result<()> {
    let home = context.locate_home()?;
    home.check_initialized()?;
    let binaries = Binaries::from_home(&home);
    match command {
        UpgradeCommand::Start { binary, trial } => {
            let (stage, detail) = start_upgrade(&home, &binary, trial).await?;
            print_stage(context, stage, &detail)
        }
        UpgradeCommand::Status => {
            let (stage, detail) = binaries.read_stage()?;
            print_stage(context, stage, &detail)
        }
        UpgradeCommand::Keep => binaries.write_decision(Ok(())),
        UpgradeCommand::Undo { reason } => binaries.write_decision(Err(&reason)),
        UpgradeCommand::Verify => {
            let (agents, version) =
                (Service::run_dry_run(&home, &create_engines())?, env!("CARGO_PKG_VERSION"));
            let message = format!("wayfare {version} can serve this home, with {agents} agents");
            Ok(output::write_json_or_text(
                context.json,
                &json!({"version": version, "agents": agents}),
                message,
            )?)
        }
    }
}

fn print_stage(context: &Context, stage: Stage, detail: &str) -> Result<()> {
    let (stage, detail) = (stage.as_str(), wayfare_control::text::escape_line(detail));
    let text_line = if detail.is_empty() { stage.to_owned() } else { format!("{stage}: {detail}") };
    Ok(output::write_json_or_text(
        context.json,
        &json!({"stage": stage, "detail": detail}),
        text_line,
    )?)
}

async fn start_upgrade(home: &Home, binary: &Path, trial: Duration) -> Result<(Stage, String)> {
    let binaries = Binaries::from_home(home);
    let lock = binaries.try_lock()?;
    if lock.is_none() || binaries.read_stage()?.0.is_in_progress() {
        return Err(UpgradeError::InProgress.into());
    }
    let client = Client::connect(home, &[]).await?;
    let mut client = client.ok_or(UpgradeError::NotServing)?;
    if compute_checksum(binary).map_err(map_read_error(binary))?
        == compute_checksum(&std::env::current_exe()?)?
    {
        return Ok((Stage::Kept, "it is the host's binary already".to_owned()));
    }
    binaries.stage_candidate(binary)?;
    if let Err(cause) = binaries.verify_candidate() {
        binaries.remove_candidate();
        return Err(UpgradeError::Verify(cause).into());
    }
    let trial = humantime::format_duration(trial).to_string();
    binaries.set_stage(Stage::Due, &trial)?;
    drop(lock);
    client.send_request(request::RestartHost).await?;
    Ok((Stage::Due, trial))
}
