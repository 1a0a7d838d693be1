//! Host operations shared by the command line and the console.
//!
//! This crate has the operations that take several control commands, and the JSON output of both.
//! It prints nothing and has no HTTP code.

mod approval;
mod export;
pub mod json;
mod kill;
mod provision;
pub mod repo;

use std::path::Path;
use std::time::{Duration, Instant};

use wayfare_control::Client;

pub use approval::{ApprovalError, approve_always};
pub use export::build_export_files;
pub use kill::{CONFIRMATION_TIMEOUT, KillResult, kill_and_confirm};
pub use provision::preload_job;

/// How long a command that follows an agent waits for a restarting host.
const RESTART_TIMEOUT: Duration = Duration::from_secs(30);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(50);

/// Waits up to 30 seconds for the stopped host of `home` to serve again, and connects to it.
pub async fn reconnect_to_host(home: impl AsRef<Path>) -> Option<Client> {
    let deadline = Instant::now() + RESTART_TIMEOUT;
    while Instant::now() < deadline {
        tokio::time::sleep(RECONNECT_INTERVAL).await;
        if let Ok(Some(client)) = Client::connect(&home, &[]).await {
            return Some(client);
        }
    }
    None
}
