//! Queries that the policy does not decide, and the grants that result from them.
//!
//! Such a query goes to a manager's script or to the host's owner. Either approves one use, so the
//! result is the narrowest grant that covers it, with a shorter lifetime than a rule's grant.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use wayfare_engine::os::OsRequest;
use wayfare_os::{AccessLists, Grant, ProgramGrant, ResolvedGrant};
use wayfare_policy::Manager;

use super::AccessQuery;

/// Lifetime of a script's grant. Its decision may depend on anything, including the time of day.
const SCRIPT_GRANT_TTL: Duration = Duration::from_secs(60);
/// The maximum number of script decisions cached for one agent.
const MAX_TEMPORARY_GRANTS: usize = 512;

/// A resource manager's decision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ManagerDecision {
    /// The request is allowed.
    Grant,
    /// The host's owner is to decide.
    Ask,
    /// The request is denied, with this message.
    Deny(String),
}

impl ManagerDecision {
    /// Returns `grant`, `ask` or `deny`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Grant => "grant",
            Self::Ask => "ask",
            Self::Deny(_) => "deny",
        }
    }
}

/// Who approved an escalation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grantor {
    /// A manager's script.
    Script,
    /// The host's owner.
    Owner,
}

/// A query that a manager's script or the host's owner must decide.
pub struct Escalation {
    /// The query to decide.
    pub query: AccessQuery,
    /// The manager's script, if it has been replaced by one.
    pub script: Option<PathBuf>,
    /// The policy's own decision.
    pub recommendation: ManagerDecision,
    /// The hosts that a rule for this would have to trust.
    pub untrusted: Vec<String>,
    /// The grant that an approval adds. `None` for a quantity.
    pub(super) grant: Option<ResolvedGrant>,
    /// The other grants that the policy gives a program.
    pub(super) additional_grants: Vec<ResolvedGrant>,
}

impl Escalation {
    /// Returns the grant that an approval adds, or `None` for a quantity.
    pub fn grant(&self) -> Option<&Grant> {
        self.grant.as_ref().map(ResolvedGrant::grant)
    }

    /// Returns the manager that is responsible for the query.
    pub fn get_manager(&self) -> Manager {
        self.query.get_manager()
    }

    /// Returns the kind and subject of what an approval would grant.
    pub fn to_words(&self) -> Vec<String> {
        self.grant().map_or_else(|| self.query.to_words(), wayfare_policy::format_plain_words)
    }
}

/// The expiring grants in a visitor's access lists, oldest first.
#[derive(Default)]
pub(super) struct TemporaryGrants(Vec<(Grant, Option<Instant>)>);

impl TemporaryGrants {
    pub fn add(&mut self, grant: &Grant, grantor: Grantor) {
        self.0.retain(|(other, _)| other != grant);
        let expires_at = (grantor == Grantor::Script).then(|| Instant::now() + SCRIPT_GRANT_TTL);
        if expires_at.is_some() || matches!(grant, Grant::Exec(_)) {
            self.0.push((grant.clone(), expires_at));
        }
    }

    /// Revokes the grants that have expired or exceed `MAX_TEMPORARY_GRANTS`. They are requested
    /// again at the next use.
    pub fn remove_expired(&mut self, lists: &mut AccessLists, now: impl Fn() -> Instant) {
        let excess = self.0.len().saturating_sub(MAX_TEMPORARY_GRANTS);
        self.0.drain(..excess).for_each(|(grant, _)| lists.remove_grant(&grant));
        let expired = self.0.extract_if(.., |(_, expires_at)| {
            expires_at.is_some_and(|expires_at| expires_at <= now())
        });
        expired.for_each(|(grant, _)| lists.remove_grant(&grant));
    }

    /// Revokes the grants for the programs that `request` ran: each is valid for one run.
    pub fn consume_exec_grants(&mut self, lists: &mut AccessLists, request: &OsRequest) {
        let (OsRequest::Run(pipeline) | OsRequest::Spawn(pipeline)) = request else { return };
        let was_used = |grant: &Grant| match grant {
            Grant::Exec(ProgramGrant { arguments: Some(arguments), .. }) => {
                pipeline.stages.iter().any(|stage| stage.words.get(1..) == Some(arguments))
            }
            _ => false,
        };
        let consumed = self.0.extract_if(.., |(grant, _)| was_used(grant));
        consumed.for_each(|(grant, _)| lists.remove_grant(&grant));
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use wayfare_os::{Permission, ProtectedDirectory};

    use super::*;

    #[test]
    fn a_script_grant_expires_and_an_owner_grant_does_not() {
        let mut lists = AccessLists::new(ProtectedDirectory::new(Path::new("/home")).into());
        let mut temporary_grants = TemporaryGrants::default();
        for (path, grantor) in [("/scripted", Grantor::Script), ("/approved", Grantor::Owner)] {
            let grant = Grant::Read(path.into());
            temporary_grants.add(&grant, grantor);
            lists.add(ResolvedGrant::new_exact(grant));
        }
        let mut held_after = |time| {
            temporary_grants.remove_expired(&mut lists, || Instant::now() + time);
            ["/scripted", "/approved"].map(|path| lists.covers(&Permission::Read(path.into())))
        };
        assert_eq!(held_after(Duration::ZERO), [true, true]);
        assert_eq!(held_after(SCRIPT_GRANT_TTL), [false, true]);
    }
}
