//! The limits that are enforced outside the interpreter: while an agent waits, prints or writes
//! files.

use std::sync::Arc;
use std::time::Duration;

use wayfare_engine::agent::AgentRequest;
use wayfare_engine::os::{FileKind, Handle, OsReply, OsRequest};
use wayfare_engine::{Reply, Request, Resource};
use wayfare_protocol::{AgentId, State};

use super::signals::SignalsExt;
use super::{AgentTask, StopReason};
use crate::runtime::account::{Account, now_micros};
use crate::runtime::{Host, Signals};

/// The disk bytes charged for creating a file, a directory or a link.
const ENTRY_BYTES: u64 = 4096;
/// How often a waiting visitor's limits are compared with the policy.
const POLICY_REVIEW_INTERVAL: Duration = Duration::from_secs(60);
const MIGRATION_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Keeps a visitor's mailbox within its limit, and returns when its time on this host is up or
/// its programs have printed too much.
pub(super) async fn enforce_visitor_limits(
    host: &Arc<Host>,
    id: &AgentId,
    signals: &Signals,
    account: &Account,
) -> StopReason {
    loop {
        let Some(mail) = account.get_mail_limit() else { return std::future::pending().await };
        if let Err(reason) = signals.update_state(host, |core| core.node.set_mail_limit(id, mail)) {
            return reason;
        }
        let stop = match account.get_remaining_wall_time() {
            Ok(remaining) => {
                let sleep_time =
                    remaining.unwrap_or(POLICY_REVIEW_INTERVAL).min(POLICY_REVIEW_INTERVAL);
                let Some(stop) = crate::util::with_optional_timeout(
                    Some(sleep_time),
                    signals.wait_for_exceeded_limit(),
                )
                .await
                else {
                    continue;
                };
                stop
            }
            Err(stop) => stop,
        };
        // An agent that is leaving may be running on its next host already.
        if !host.update_state(|core| core.node.is_leaving(id)) {
            return stop.into();
        }
        tokio::time::sleep(MIGRATION_POLL_INTERVAL).await;
    }
}

/// Returns the bytes that `request` prints, and those that it writes to files. The size of a copy
/// is not included.
pub(super) fn count_written_bytes(request: &OsRequest) -> (u64, u64) {
    match request {
        OsRequest::Write { handle, bytes } | OsRequest::WriteSome { handle, bytes } => {
            match *handle {
                Handle::STDOUT | Handle::STDERR => (bytes.len() as u64, 0),
                Handle(number) if number & Handle::CHANGES_FILE != 0 => (0, bytes.len() as u64),
                _ => (0, 0),
            }
        }
        OsRequest::Open { options, .. } if options.changes_file() => (0, ENTRY_BYTES),
        OsRequest::OpenTemporary { .. }
        | OsRequest::MakeDirectory { .. }
        | OsRequest::MakeLink { .. } => (0, ENTRY_BYTES),
        _ => (0, 0),
    }
}

impl AgentTask {
    /// Charges a visitor for what a request is about to print or write.
    pub(super) async fn charge_request(&mut self, request: &OsRequest) -> Result<(), StopReason> {
        let account = self.agent.account().clone();
        match (request, count_written_bytes(request)) {
            (OsRequest::Copy { from, .. }, _) if account.is_visitor_account() => {
                let mut paths = vec![from.clone()];
                while let Some(path) = paths.pop() {
                    account.charge_writes(0, self.measure_copy_size(path, &mut paths).await?)?;
                }
                Ok(())
            }
            (_, (0, 0)) => Ok(()),
            (_, (output, disk)) => Ok(account.charge_writes(output, disk)?),
        }
    }

    /// Returns the disk bytes of a copy of `path`. A directory's entries are added to
    /// `pending_paths`.
    async fn measure_copy_size(
        &mut self,
        path: String,
        pending_paths: &mut Vec<String>,
    ) -> Result<u64, StopReason> {
        let stat = OsRequest::Stat { path: path.clone(), follow: false };
        let Ok(Reply::Os(OsReply::Metadata(metadata))) = self.perform_request(&stat).await? else {
            return Ok(0);
        };
        if metadata.kind == FileKind::Directory
            && let Ok(Reply::Os(OsReply::Entries(entries))) =
                self.perform_request(&OsRequest::List { path: path.clone() }).await?
        {
            pending_paths.extend(entries.iter().map(|entry| format!("{path}/{}", entry.name)));
        }
        Ok(metadata.size.max(ENTRY_BYTES))
    }

    /// Serves a request of a script that is inside `restrict`, until the deadline if it has one.
    pub(super) async fn serve_restricted(
        &mut self,
        mut request: Request,
        deadline: Option<i64>,
    ) -> Result<(), StopReason> {
        let remaining = deadline.map(|at| {
            Duration::from_micros(at.saturating_sub(now_micros()).max(0).cast_unsigned())
        });
        if !is_cancellable(&request) {
            // After a restart the agent must be at this very request, with no chance to overrun first.
            self.journal.require_image();
            if let Request::Agent(
                AgentRequest::Jump { delivery, .. }
                | AgentRequest::Fork { delivery, .. }
                | AgentRequest::Submit { delivery, .. }
                | AgentRequest::SubmitProgram { delivery, .. },
            ) = &mut request
            {
                delivery.timeout = delivery.timeout.into_iter().chain(remaining).min();
            }
            return self.serve_request(request).await;
        }
        match crate::util::with_optional_timeout(remaining, self.serve_request(request)).await {
            Some(served) => served,
            None => {
                self.agent.report_overrun(Resource::Wall)?;
                self.signals.set_in_effect(false);
                self.journal.abandon_request();
                self.cancel_pending_requests()?;
                self.update_state(|core, id, _| core.node.set_activity(id, State::Running))
            }
        }
    }
}

/// Returns whether `request` can be cancelled midway without an unknown outcome.
fn is_cancellable(request: &Request) -> bool {
    use AgentRequest::{Info, LookUp, Meeting, Receive, Require, Send, Sleep};
    let Request::Agent(request) = request else { return true };
    matches!(
        request,
        Info(_)
            | LookUp { .. }
            | Meeting(_)
            | Receive { .. }
            | Require { .. }
            | Send { .. }
            | Sleep(_)
    )
}
