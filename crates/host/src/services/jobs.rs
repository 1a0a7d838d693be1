//! Selects the hosts of a job, and launches or retries it.

use std::num::NonZero;
use std::sync::Arc;

use wayfare_control::{Launch, RolloutOptions, TargetStatus};
use wayfare_protocol::{AgentId, Member, Name, Node, find_closest_name};

use crate::runtime::job::Job;
use crate::runtime::{Host, HostState};

/// An error in selecting hosts, or in launching or retrying a job.
#[derive(Debug, thiserror::Error)]
pub(crate) enum JobError {
    #[error(transparent)]
    UnknownHost(wayfare_protocol::Error),
    #[error("unknown host \"{0}\": did you mean tag:{0}?")]
    TagWithoutPrefix(String),
    #[error("{0} is the cluster's name server, and not a machine")]
    NameServer(Name),
    #[error("--on names no host: give HOST,..., tag:TAG or all")]
    NoHosts,
    #[error("no host has the tag \"{tag}\": did you mean tag:{nearest}?")]
    MistypedTag { tag: String, nearest: String },
    #[error("no host has the tag \"{0}\": `wayfare hosts` lists the tags")]
    UnknownTag(String),
    #[error(
        "--children {children} is too large for a job on {host_count} {}: give at most {limit}",
        if *host_count == 1 { "host" } else { "hosts" }
    )]
    TooManyChildren { children: u32, host_count: usize, limit: u64 },
    #[error(transparent)]
    Storage(wayfare_protocol::StorageError),
    #[error("{0} is not a job: only what `wayfare run --on` started can be retried")]
    NotAJob(AgentId),
    #[error("{id} has been retried as {later}: `wayfare retry {later}` goes on from there")]
    AlreadyRetried { id: AgentId, later: String },
    #[error("no host of {0} is known to have failed yet: see `wayfare status {0}`")]
    NoFailureYet(AgentId),
    #[error("{0} succeeded on every host, so there is nothing to retry")]
    Succeeded(AgentId),
    #[error("can't read the script of {id}: {cause}")]
    ReadLaunch {
        id: AgentId,
        #[source]
        cause: crate::store::StoreError,
    },
}

/// Returns the members that `words` name, in the order given and without duplicates.
pub(crate) fn resolve_hosts(node: &Node, words: &[String]) -> Result<Vec<Name>, JobError> {
    let members: Vec<_> = node.iter_members().filter(|member| !member.is_revoked()).collect();
    let mut hosts = Vec::new();
    for word in words.iter().map(|word| word.trim()).filter(|word| !word.is_empty()) {
        let lower = word.to_ascii_lowercase();
        let named = match lower.strip_prefix("tag:") {
            Some(tag) => find_tagged_hosts(&members, tag)?,
            None if lower == "all" => members.iter().map(|member| member.name().clone()).collect(),
            None => vec![node.find_host(word).map_err(|error| {
                match find_tagged_hosts(&members, &lower) {
                    Ok(_) => JobError::TagWithoutPrefix(lower.clone()),
                    Err(_) => JobError::UnknownHost(error),
                }
            })?],
        };
        for host in named {
            if host == *node.get_name_server() && members.iter().all(|it| *it.name() != host) {
                return Err(JobError::NameServer(host));
            }
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
    }
    if hosts.is_empty() {
        return Err(JobError::NoHosts);
    }
    Ok(hosts)
}

fn find_tagged_hosts(members: &[&Member], tag: &str) -> Result<Vec<Name>, JobError> {
    let has_tag = |member: &&&Member| member.tags().iter().any(|it| it.as_str() == tag);
    let hosts: Vec<_> = members.iter().filter(has_tag).map(|it| it.name().clone()).collect();
    if !hosts.is_empty() {
        return Ok(hosts);
    }
    Err(match find_closest_name(tag, members.iter().flat_map(|member| member.tags())) {
        Some(nearest) => {
            JobError::MistypedTag { tag: tag.to_owned(), nearest: nearest.to_string() }
        }
        None => JobError::UnknownTag(tag.to_owned()),
    })
}

/// The encoded inputs of a job. They are prepared outside the host's lock, since a script may be
/// large.
pub(crate) struct PreparedJob {
    parameters: wayfare_protocol::Launch,
    launch: Vec<u8>,
    has_check: bool,
}

impl PreparedJob {
    /// The budgets in `launch` apply to each copy. The migration to its host does not count as a
    /// hop.
    pub fn new(launch: &Launch) -> Self {
        let mut parameters = launch.to_launch_options();
        (parameters.hops, parameters.children) = (parameters.hops.saturating_add(1), u32::MAX);
        Self { parameters, launch: crate::util::encode(launch), has_check: launch.check.is_some() }
    }

    pub fn check_space(&self, core: &HostState) -> Result<(), JobError> {
        core.node.check_space(self.launch.len()).map_err(JobError::Storage)
    }

    /// Records the job. Nothing starts until [`resume_job`] is called.
    pub fn launch_job(
        self,
        core: &mut HostState,
        hosts: Vec<Name>,
        mut rollout: RolloutOptions,
    ) -> AgentId {
        let has_check = self.has_check;
        if has_check || rollout.pause.is_some() {
            rollout.batch.get_or_insert(NonZero::<usize>::MIN);
        }
        let id = core.node.launch_agent(self.parameters);
        hosts.iter().for_each(|host| core.node.reset_reachability(host));
        let job = Job::new(hosts, rollout, has_check);
        core.changes.record_job_launch(&id, self.launch);
        core.changes.record_job(&id, &job);
        core.jobs.insert(id.clone(), job);
        id
    }

    /// Creates a job for the hosts on which `earlier` has not succeeded. A host is retried only
    /// once, and never while its copy may still be running.
    pub fn retry_job(
        self,
        core: &mut HostState,
        earlier: &AgentId,
        rollout: RolloutOptions,
    ) -> Result<AgentId, JobError> {
        let mut job =
            core.jobs.get(earlier).cloned().ok_or_else(|| JobError::NotAJob(earlier.clone()))?;
        let rows = job.list_target_statuses(&core.node, earlier);
        let hosts: Vec<_> =
            rows.iter().filter(|row| row.can_retry()).map(|row| row.host.clone()).collect();
        if hosts.is_empty() {
            return Err(build_nothing_to_retry_error(earlier, &rows));
        }
        self.check_space(core)?;
        let id = self.launch_job(core, hosts, rollout.with_defaults(job.rollout()));
        job.mark_retried(&rows, &id);
        core.changes.record_job(earlier, &job);
        core.jobs.insert(earlier.clone(), job);
        Ok(id)
    }
}

/// A job's copies and checks share one budget of 2^32 descendants, and this much is for the copies.
const MAX_TOTAL_CHILDREN: u32 = 2_000_000_000;

/// Fails if a job cannot give each of `host_count` copies the children that `launch` asks for.
pub(crate) fn check_child_budget(launch: &Launch, host_count: usize) -> Result<(), JobError> {
    let limit = u64::from(MAX_TOTAL_CHILDREN) / host_count.max(1) as u64;
    match launch.children {
        Some(children) if u64::from(children) > limit => {
            Err(JobError::TooManyChildren { children, host_count, limit })
        }
        _ => Ok(()),
    }
}

fn build_nothing_to_retry_error(id: &AgentId, rows: &[TargetStatus]) -> JobError {
    match rows.iter().filter_map(|row| row.retried_as.as_ref()).max() {
        Some(later) => JobError::AlreadyRetried { id: id.clone(), later: later.to_string() },
        None if rows.iter().any(|row| row.result.is_none()) => JobError::NoFailureYet(id.clone()),
        None => JobError::Succeeded(id.clone()),
    }
}

pub(crate) async fn load_launch(host: &Arc<Host>, id: &AgentId) -> Result<Launch, JobError> {
    let key = id.clone();
    let launch = host.read_store(move |store| store.read_job_launch(&key)).await;
    launch.map_err(|cause| JobError::ReadLaunch { id: id.clone(), cause })
}
