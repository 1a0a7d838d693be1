//! An agent's credentials: its owner, its budgets and its route.
//!
//! The owner's host signs a *launch certificate*, which all descendants share. The host that
//! creates a child signs its *spawn certificate*. A host that sends an agent to a new host signs a
//! *hop certificate*, which covers all earlier ones. Returning to a host needs no new one, since
//! the link authenticates the sender. The credentials therefore grow with the number of distinct
//! hosts, not of hops.
//!
//! A malicious host can truncate the hop certificates after its own, but cannot remove itself or
//! any earlier hop. A route that names only trusted hosts is therefore the true route.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Signature, Signed, Statement};
use crate::members::Directory;
use crate::types::limits::{
    LIFETIME, MAX_GENERATIONS, MAX_GRANTS, MAX_HOP_CERTIFICATES, RETENTION,
};
use crate::wire::codec::{Digest, at_most, compute_digest};
use crate::{AgentId, Attachment, Error, MAX_ATTACHMENTS, Member, Name, SecretKey, Time};

/// The maximum default share: the descendants that a child may have unless its parent specifies a
/// number.
const DEFAULT_SHARE: u32 = 10;

/// The owner that is named for a KQML client with no token.
pub(crate) const GUEST: &str = "kqml.guest";
/// Sentinel code hashes in the launch certificate of a KQML client's proxy agent.
const GUEST_CODE: [u8; 32] = [0; 32];
const TOKEN_CODE: [u8; 32] = [1; 32];
/// The sentinel code hash of a proxy agent for a browser request.
const BROWSER_CODE: [u8; 32] = [2; 32];

/// What an owner allows a new agent and all its descendants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The hash of the launched code.
    pub code: [u8; 32],
    /// The maximum number of hops.
    pub hops: u32,
    /// The maximum number of descendants.
    pub children: u32,
    /// `None` is for services, which never expire.
    pub lifetime: Option<Duration>,
    /// What the agent may do when it comes home, each as `KIND:WHAT`.
    pub grants: Vec<String>,
    /// At most [`MAX_ATTACHMENTS`].
    pub files: Vec<Attachment>,
}

impl Launch {
    pub(crate) fn for_client(is_guest: bool) -> Self {
        let code = if is_guest { GUEST_CODE } else { TOKEN_CODE };
        Self { code, hops: 0, children: 0, lifetime: None, grants: Vec::new(), files: Vec::new() }
    }

    pub(crate) fn for_browser() -> Self {
        Self { code: BROWSER_CODE, ..Self::for_client(false) }
    }

    /// Returns the default budgets for the program `code`.
    pub fn new(code: &[u8]) -> Self {
        let code = blake3::hash(code).into();
        Self {
            code,
            hops: 10_000,
            children: 1000,
            lifetime: Some(LIFETIME),
            grants: Vec::new(),
            files: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct LaunchCertificate {
    root: AgentId,
    owner: Name,
    #[serde(with = "serde_bytes")]
    code: [u8; 32],
    expires: Option<Time>,
    hops: u32,
    children: u32,
    #[serde(deserialize_with = "at_most::<MAX_GRANTS, _, _>")]
    grants: Vec<String>,
    #[serde(deserialize_with = "at_most::<MAX_ATTACHMENTS, _, _>")]
    files: Vec<Attachment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SpawnCertificate {
    #[serde(with = "serde_bytes")]
    launch_certificate: Digest,
    id: AgentId,
    /// From the root down to the parent. The parent is listed twice if `children` is a default
    /// share, which it may reclaim. Release 0.1 accepts such a list, and ignores the repetition.
    #[serde(deserialize_with = "at_most::<MAX_GENERATIONS, _, _>")]
    ancestors: Vec<AgentId>,
    children: u32,
}

impl Statement for LaunchCertificate {
    const PURPOSE: &str = "passport";
}

impl Statement for SpawnCertificate {
    const PURPOSE: &str = "birth";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct HopCertificate {
    /// The agent, or the ancestor from which it inherited this part of its route.
    agent: AgentId,
    by: Name,
    to: Name,
    signature: Signature,
}

fn compute_hop_digest(previous: &Digest, agent: &AgentId, by: &Name, to: &Name) -> Digest {
    compute_digest("visa", &(serde_bytes::Bytes::new(previous), agent, by, to))
}

/// Why credentials are rejected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CredentialError {
    /// Transient: it is resolved when the member's record arrives.
    #[error("it names host {0}, which is not known here")]
    UnknownHost(Name),
    #[error("its home, {0}, has been revoked")]
    Revoked(Name),
    #[error("it is not signed by a host of {0}")]
    NotSignedByOwner(Name),
    #[error("its record of birth is forged")]
    ForgedSpawnCertificate,
    #[error("its route is forged")]
    ForgedRoute,
    #[error("it was never sent to {0}")]
    NeverSentTo(Name),
    #[error("it has spent more than its budget")]
    BudgetExceeded,
}

/// An agent's identity, budgets and route. All credentials that a node returns have been verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    launch_certificate: Signed<LaunchCertificate>,
    spawn_certificate: Option<Signed<SpawnCertificate>>,
    #[serde(deserialize_with = "at_most::<MAX_HOP_CERTIFICATES, _, _>")]
    route: Vec<HopCertificate>,
    hops: u32,
    children_left: u32,
}

impl Credentials {
    pub(crate) fn issue(
        root: AgentId,
        owner: Name,
        launch: Launch,
        now: Time,
        key: &SecretKey,
    ) -> Self {
        let Launch { code, hops, children, lifetime, grants, files } = launch;
        let expires = lifetime.map(|lifetime| now + lifetime);
        let launch_certificate =
            LaunchCertificate { root, owner, code, expires, hops, children, grants, files }
                .sign(key);
        Self {
            launch_certificate,
            spawn_certificate: None,
            route: Vec::new(),
            hops: 0,
            children_left: children,
        }
    }

    /// Returns the agent's id.
    pub fn id(&self) -> &AgentId {
        self.spawn_certificate
            .as_ref()
            .map_or(self.root(), |spawn_certificate| &spawn_certificate.body.id)
    }

    /// Returns the name of the agent's owner.
    pub fn owner(&self) -> &Name {
        &self.launch_certificate.body.owner
    }

    /// The host where the root was launched, to which the whole family reports.
    pub fn home(&self) -> &Name {
        &self.root().host
    }

    /// The ancestor that a user launched.
    pub fn root(&self) -> &AgentId {
        &self.launch_certificate.body.root
    }

    /// Returns the id of the agent's parent, or `None` for a root.
    pub fn parent(&self) -> Option<&AgentId> {
        self.spawn_certificate.as_ref()?.body.ancestors.last()
    }

    /// The hash of the code that the root was launched with.
    pub fn code(&self) -> &[u8; 32] {
        &self.launch_certificate.body.code
    }

    /// The hops made so far, counting those of its ancestors before it was born.
    pub fn hops(&self) -> u32 {
        self.hops
    }

    /// Returns the hop budget that was granted at launch.
    pub fn hops_granted(&self) -> u32 {
        self.launch_certificate.body.hops
    }

    /// Returns the expiry time, or `None` for a service.
    pub fn expires(&self) -> Option<Time> {
        self.launch_certificate.body.expires
    }

    /// What the owner granted at launch.
    pub fn grants(&self) -> &[String] {
        &self.launch_certificate.body.grants
    }

    /// Returns the files that the owner attached at launch.
    pub fn files(&self) -> &[Attachment] {
        &self.launch_certificate.body.files
    }

    /// Returns whether another host has run the agent, or an ancestor before the spawn, and so
    /// could have altered it.
    pub fn has_left_home(&self) -> bool {
        self.route.iter().any(|hop| hop.to != *self.home())
    }

    /// Returns whether the agent is a proxy for a KQML client or a browser, with no program.
    pub(crate) fn is_client(&self) -> bool {
        [GUEST_CODE, TOKEN_CODE, BROWSER_CODE].contains(self.code())
    }

    /// Returns whether the agent is a proxy that lasts only as long as a connection.
    pub(crate) fn is_transient(&self) -> bool {
        [GUEST_CODE, BROWSER_CODE].contains(self.code())
    }

    pub(crate) fn is_guest(&self) -> bool {
        *self.code() == GUEST_CODE
    }

    /// Returns the owner on whose behalf the agent acts.
    pub(crate) fn get_principal(&self) -> Name {
        if self.is_guest() { GUEST.parse().expect("it is a name") } else { self.owner().clone() }
    }

    /// Returns whether this agent, as opposed to an ancestor, has been suspended and resumed.
    pub fn was_suspended(&self) -> bool {
        self.route.iter().any(|hop| hop.by == hop.to && hop.agent == *self.id())
    }

    /// Returns each host that has run the agent or its ancestors, including its home, without
    /// duplicates.
    pub fn list_visited_hosts(&self) -> impl Iterator<Item = &Name> {
        let destinations = self.route.iter().map(|hop| &hop.to);
        destinations.chain([self.home()]).collect::<BTreeSet<_>>().into_iter()
    }

    /// Returns the same hosts as [`Self::list_visited_hosts`], in order of first visit.
    pub fn list_hosts_in_visit_order(&self) -> impl Iterator<Item = &Name> {
        let mut seen = BTreeSet::new();
        let hosts = [self.home()].into_iter().chain(self.route.iter().map(|hop| &hop.to));
        hosts.filter(move |&host| seen.insert(host))
    }

    /// Returns whether this agent, as opposed to an ancestor, was created on `host` or sent there.
    pub(crate) fn was_at(&self, host: &Name) -> bool {
        let id = self.id();
        id.host == *host || self.route.iter().any(|hop| hop.to == *host && hop.agent == *id)
    }

    /// Returns the agent's ancestors from the root down, followed by its own id.
    pub(crate) fn list_lineage(&self) -> impl Iterator<Item = &AgentId> {
        self.spawn_certificate
            .iter()
            .flat_map(|spawn_certificate| &spawn_certificate.body.ancestors)
            .chain([self.id()])
    }

    pub(crate) fn has_expired(&self, now: Time) -> bool {
        self.expires().is_some_and(|expires| expires <= now)
    }

    /// Returns the time after which all records of the agent may be deleted.
    pub(crate) fn get_retention_deadline(&self) -> Option<Time> {
        self.expires().map(|expires| expires + RETENTION)
    }

    /// The digest that binds other statements to this family.
    pub(crate) fn compute_family_digest(&self) -> Digest {
        self.launch_certificate.compute_digest()
    }

    /// Returns the remaining budget of descendants.
    pub fn children_left(&self) -> u32 {
        self.children_left
    }

    /// Returns the initial budget of descendants.
    pub fn children_granted(&self) -> u32 {
        self.spawn_certificate
            .as_ref()
            .map_or(self.launch_certificate.body.children, |spawn_certificate| {
                spawn_certificate.body.children
            })
    }

    pub(crate) fn has_had_children(&self) -> bool {
        self.children_left < self.children_granted()
    }

    /// Returns the credentials after a migration from host `by` to host `to`.
    pub(crate) fn with_hop(&self, by: &Name, to: &Name, key: &SecretKey) -> Result<Self, Error> {
        if self.hops >= self.launch_certificate.body.hops {
            return Err(Error::NoHops(self.launch_certificate.body.hops));
        }
        let mut next = Self { hops: self.hops + 1, ..self.clone() };
        if !self.was_at(to) {
            next.add_hop_certificate(by, to, key)?;
        }
        Ok(next)
    }

    /// Returns the credentials with which `host` resumes a suspended agent. No host sent it there,
    /// so `host` signs the hop certificate itself.
    pub(crate) fn with_resume_hop(
        &self,
        host: &Name,
        hops: u32,
        key: &SecretKey,
    ) -> Result<Self, Error> {
        let mut next = Self { hops, ..self.clone() };
        if !self.was_suspended() || !self.was_at(host) {
            next.add_hop_certificate(host, host, key)?;
        }
        Ok(next)
    }

    fn add_hop_certificate(&mut self, by: &Name, to: &Name, key: &SecretKey) -> Result<(), Error> {
        if self.route.len() == MAX_HOP_CERTIFICATES {
            return Err(Error::from_exceeded_limit(
                "the hosts on the agent's route",
                MAX_HOP_CERTIFICATES,
            ));
        }
        let previous = self.route.iter().fold(self.compute_family_digest(), |previous, hop| {
            compute_hop_digest(&previous, &hop.agent, &hop.by, &hop.to)
        });
        let signature = Signature::new(key, &compute_hop_digest(&previous, self.id(), by, to));
        let (agent, by, to) = (self.id().clone(), by.clone(), to.clone());
        self.route.push(HopCertificate { agent, by, to, signature });
        Ok(())
    }

    /// Returns credentials for a child. The caller must then call [`Self::charge_for_child`].
    pub(crate) fn for_child(
        &self,
        id: AgentId,
        share: Option<u32>,
        key: &SecretKey,
    ) -> Result<Self, Error> {
        let remaining = self.children_left;
        let children = share.unwrap_or_else(|| self.get_default_share());
        if children >= remaining {
            return Err(Error::NoChildren { requested: u64::from(children) + 1, remaining });
        }
        let mut ancestors: Vec<_> = self.list_lineage().cloned().collect();
        ancestors.dedup();
        if share.is_none() && children > 0 && ancestors.len() < MAX_GENERATIONS {
            ancestors.push(self.id().clone());
        }
        if ancestors.len() > MAX_GENERATIONS {
            return Err(Error::from_exceeded_limit("the generations of children", MAX_GENERATIONS));
        }
        let spawn_certificate = SpawnCertificate {
            launch_certificate: self.compute_family_digest(),
            id,
            ancestors,
            children,
        }
        .sign(key);
        Ok(Self {
            spawn_certificate: Some(spawn_certificate),
            children_left: children,
            ..self.clone()
        })
    }

    /// Shares come only out of the upper half of the budget, so that they never starve a wide fan-out.
    fn get_default_share(&self) -> u32 {
        self.compute_default_share(self.children_left)
    }

    fn compute_default_share(&self, children_left: u32) -> u32 {
        let spare = children_left.saturating_sub(self.children_granted() / 2);
        (spare / 50).min(DEFAULT_SHARE)
    }

    pub(crate) fn may_have_given_default_shares(&self) -> bool {
        self.has_had_children() && self.compute_default_share(self.children_granted()) > 0
    }

    /// Whether its budget is a default share, and not one that its parent reserved by number.
    fn has_default_share(&self) -> bool {
        let ancestors = self
            .spawn_certificate
            .as_ref()
            .map(|spawn_certificate| spawn_certificate.body.ancestors.as_slice());
        matches!(ancestors, Some([.., previous, last]) if previous == last)
    }

    /// How much of its budget its parent may reclaim.
    pub(crate) fn get_unused_default_share(&self) -> u32 {
        if self.has_default_share() { self.children_left } else { 0 }
    }

    /// Deducts and returns [`get_unused_default_share`](Self::get_unused_default_share).
    pub(crate) fn take_default_share(&mut self) -> u32 {
        let count = self.get_unused_default_share();
        self.children_left -= count;
        count
    }

    /// Adds a returned share. The budget never exceeds the signed grant, whatever a host returns.
    pub(crate) fn add_children(&mut self, count: u32) {
        self.children_left = self.children_left.saturating_add(count).min(self.children_granted());
    }

    pub(crate) fn charge_for_child(&mut self, child: &Self) {
        self.children_left -= child.children_granted() + 1;
    }

    /// Refunds the budget that was charged for `child`, which never ran.
    pub(crate) fn refund_child(&mut self, child: &Self) {
        self.add_children(child.children_left.saturating_add(1));
    }

    /// Verifies every signature and budget, and that host `bearer` is on the agent's route.
    pub(crate) fn verify(
        &self,
        bearer: &Name,
        directory: &mut Directory,
    ) -> Result<(), CredentialError> {
        let (home, family_digest) = (self.home(), self.compute_family_digest());
        let mut hosts = self.route.iter().map(|hop| &hop.to).chain([home]);
        if let Some(unknown_host) = hosts.find(|host| !directory.members.contains_key(host)) {
            return Err(CredentialError::UnknownHost(unknown_host.clone()));
        }
        let owner = directory.get_active_member(home).map(Member::owner);
        if owner.ok_or_else(|| CredentialError::Revoked(home.clone()))? != self.owner()
            || !directory.verify_signature(home, &family_digest, &self.launch_certificate.signature)
        {
            return Err(CredentialError::NotSignedByOwner(self.owner().clone()));
        }
        if let Some(spawn_certificate) = &self.spawn_certificate
            && !(spawn_certificate.body.launch_certificate == family_digest
                && spawn_certificate.body.ancestors.first() == Some(self.root())
                && spawn_certificate.body.children < self.launch_certificate.body.children
                && directory.is_signed_by(&spawn_certificate.body.id.host, spawn_certificate))
        {
            return Err(CredentialError::ForgedSpawnCertificate);
        }
        self.check_route(family_digest, directory)?;
        if !self.was_at(bearer) {
            return Err(CredentialError::NeverSentTo(bearer.clone()));
        }
        let migration_count = self.route.iter().filter(|hop| hop.by != hop.to).count();
        let hops_allowed = migration_count as u32..=self.launch_certificate.body.hops;
        if !hops_allowed.contains(&self.hops) || self.children_left > self.children_granted() {
            return Err(CredentialError::BudgetExceeded);
        }
        Ok(())
    }

    fn check_route(
        &self,
        mut previous: Digest,
        directory: &mut Directory,
    ) -> Result<(), CredentialError> {
        let id = self.id();
        let mut hosts_of_family = BTreeSet::from([self.home()]);
        let mut hosts_of_agent = BTreeSet::from([&id.host]);
        for HopCertificate { agent, by, to, signature } in &self.route {
            previous = compute_hop_digest(&previous, agent, by, to);
            let is_authorized = if by == to {
                directory.is_owned_by(by, self.owner())
            } else {
                hosts_of_family.contains(by) && (agent != id || hosts_of_agent.contains(by))
            };
            if !is_authorized || !directory.verify_signature(by, &previous, signature) {
                return Err(CredentialError::ForgedRoute);
            }
            hosts_of_family.insert(to);
            if agent == id {
                hosts_of_agent.insert(to);
            }
        }
        if hosts_of_family.contains(&id.host) {
            Ok(())
        } else {
            Err(CredentialError::ForgedSpawnCertificate)
        }
    }
}

#[cfg(test)]
mod tests;
