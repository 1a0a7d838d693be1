//! Executes admin commands from other hosts.
//!
//! An admin command originates only at a control socket, never from an agent's request. The
//! protocol verifies which host signed it and enforces the sequence. This module checks that the
//! owner of that host is among the `administrators` in `host.toml`, which is reread each time.

use std::path::Path;
use std::sync::Arc;

use wayfare_control::AdminInstruction;
use wayfare_protocol::{AdminOrder, Answer, Name};

use crate::home::Home;
use crate::runtime::Host;
use crate::store::{AuditEvent, build_audit_entry};

/// An error in authorizing or executing an admin command.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AdminError {
    #[error("{0} is not serving")]
    NotServing(Name),
    #[error("host {0} has been revoked")]
    Revoked(Name),
    #[error(
        "{host} takes no orders from {owner}. To permit it, set administrators = [\"{owner}\"] in host.toml on {host}"
    )]
    NotAdministrator { host: Name, owner: Name },
    #[error("it does not know this order: upgrade it")]
    UnknownInstruction,
    #[error("request {0} is not waiting")]
    NotPending(u32),
    #[error("no rule grants exactly request {0}: approve it once, or push a policy")]
    NoExactRule(u32),
    #[error(transparent)]
    Home(#[from] crate::home::HomeError),
    #[error(transparent)]
    Policy(#[from] wayfare_policy::PolicyError),
    #[error(transparent)]
    Task(tokio::task::JoinError),
}

/// Executes `command` from host `from`. The audit entry and the response are committed together.
pub(crate) async fn execute_admin_command(host: Arc<Host>, from: Name, command: AdminOrder) {
    let _guard = host.admin_command_lock.lock().await;
    let subject =
        format!("order {}, {}", command.number, AdminInstruction::describe_command(&command));
    let (executor, sender) = (host.clone(), from.clone());
    let outcome = tokio::task::spawn_blocking(move || {
        let home = authorize_administrator(&executor, &sender)?;
        let instruction =
            AdminInstruction::from_admin_command(&command).ok_or(AdminError::UnknownInstruction)?;
        let answer = execute_instruction(&executor, home.directory(), instruction);
        // Load an edit now, before a later one can make the file invalid.
        if let Some(live_policy) = executor.get_policy() {
            live_policy.get_current();
        }
        answer
    });
    let answer = outcome.await.unwrap_or_else(|error| Err(AdminError::Task(error)));
    let answer: Answer = answer.map_err(|error| error.to_string());
    host.update_state(|core| {
        let (event, detail) = match &answer {
            Ok(_) => (AuditEvent::Obeyed, subject),
            Err(reason) => (AuditEvent::Declined, format!("{subject}: {reason}")),
        };
        let owner = core.node.get_member(&from).map_or(&from, |member| member.owner());
        core.changes.add_audit_entry(build_audit_entry(owner, &from, event, &detail));
        core.node.complete_admin_command(answer);
    });
}

/// Returns this host's home if host `requester` may administer it.
pub(crate) fn authorize_administrator(
    host: &Arc<Host>,
    requester: &Name,
) -> Result<Home, AdminError> {
    let (me, owner) = host.update_state(|core| {
        (
            core.node.get_own_member().name().clone(),
            core.node.get_active_host_owner(requester).cloned(),
        )
    });
    let directory = host.get_policy().ok_or_else(|| AdminError::NotServing(me.clone()))?.home();
    let home = Home::locate(Some(directory.to_owned()))?;
    if *requester == me {
        return Ok(home);
    }
    let owner = owner.ok_or_else(|| AdminError::Revoked(requester.clone()))?;
    if home.load_config()?.administrators.contains(&owner) {
        return Ok(home);
    }
    Err(AdminError::NotAdministrator { host: me, owner })
}

fn execute_instruction(
    host: &Arc<Host>,
    home: &Path,
    instruction: AdminInstruction,
) -> Result<String, AdminError> {
    let edited = match instruction {
        AdminInstruction::Allow(it) => {
            wayfare_policy::allow_grant(home, &it.owner, &it.kind, &it.what, &it.via)
        }
        AdminInstruction::Disallow(it) => {
            wayfare_policy::disallow_grant(home, &it.owner, &it.kind, &it.what, &it.via)
        }
        AdminInstruction::Push(text) => wayfare_policy::replace_policy(home, &text),
        AdminInstruction::Approve { number, always: true } => {
            return approve_always(host, home, number);
        }
        AdminInstruction::Approve { number, always: false } => {
            return decide_approval(host, number, true);
        }
        AdminInstruction::Deny { number } => return decide_approval(host, number, false),
    };
    Ok(edited?)
}

fn decide_approval(host: &Arc<Host>, number: u32, approved: bool) -> Result<String, AdminError> {
    if !host.update_state(|core| core.decide_approval(number, approved)) {
        return Err(AdminError::NotPending(number));
    }
    Ok(format!("{} request {number}", if approved { "approved" } else { "denied" }))
}

fn approve_always(host: &Arc<Host>, home: &Path, number: u32) -> Result<String, AdminError> {
    let waiting = host.update_state(|core| core.approvals.list_pending());
    let approval = waiting.into_iter().find(|approval| approval.number == number);
    let approval = approval.ok_or(AdminError::NotPending(number))?;
    let (kind, what) = approval.rule.ok_or(AdminError::NoExactRule(number))?;
    decide_approval(host, number, true)?;
    wayfare_policy::allow_exact_grant(home, &approval.owner, &kind, &what, &approval.via)
        .map_err(AdminError::Policy)
}
