//! Serves an agent's queries about the network, its owner's other agents, and the link to another
//! host.

use std::time::{Duration, Instant};

use wayfare_engine::agent::{AgentReply, Measurement, Topic};
use wayfare_engine::{Fault, Reply};
use wayfare_protocol::{AgentId, Credentials, Member, Node};

use crate::agent::journal::Fingerprint;
use crate::agent::{AgentTask, StopReason};

/// A host that exceeds this timeout for one echo counts as unreachable.
const ECHO_TIMEOUT: Duration = Duration::from_secs(10);
/// The latency is the least of this many round trips. The first may include a dial.
const PING_COUNT: usize = 4;
/// Bandwidth is measured with increasing payload sizes, until one takes long enough to be
/// significant.
const PAYLOAD_SIZES: [usize; 4] = [16 << 10, 64 << 10, 256 << 10, 1 << 20];
const MIN_MEASUREMENT_TIME: Duration = Duration::from_millis(100);

fn to_words_reply<T: ToString>(items: impl Iterator<Item = T>) -> AgentReply {
    AgentReply::Words(items.map(|item| item.to_string()).collect())
}

fn list_hosts(node: &Node, tag: Option<&str>) -> AgentReply {
    let has_tag = |member: &Member, tag: &str| {
        let tag = tag.strip_prefix("tag:").unwrap_or(tag);
        member.tags().iter().any(|it| it.as_str().eq_ignore_ascii_case(tag))
    };
    let members = node.iter_members().filter(|member| !member.is_revoked());
    to_words_reply(members.filter(|it| tag.is_none_or(|tag| has_tag(it, tag))).map(Member::name))
}

fn list_same_owner_agents(node: &Node, requester: &AgentId) -> AgentReply {
    let owner = |id| node.get_credentials(id).map(Credentials::owner);
    to_words_reply(node.list_local_agents().filter(|&id| owner(id) == owner(requester)))
}

impl AgentTask {
    pub(in crate::agent) async fn serve_info(
        &mut self,
        fingerprint: Fingerprint,
        topic: Topic,
    ) -> Result<(), StopReason> {
        let reply = match topic {
            Topic::Hosts { tag } => {
                Ok(self.update_state(|core, _, _| list_hosts(&core.node, tag.as_deref()))?)
            }
            Topic::Agents => {
                Ok(self.update_state(|core, id, _| list_same_owner_agents(&core.node, id))?)
            }
            Topic::Route => Ok(self.update_state(|core, id, _| {
                to_words_reply(
                    core.node
                        .get_credentials(id)
                        .into_iter()
                        .flat_map(Credentials::list_hosts_in_visit_order),
                )
            })?),
            Topic::Files => self.list_files().await?,
            Topic::Link { host } => self.describe_link(&host).await?.map(AgentReply::Link),
        };
        self.send_answer(fingerprint, &reply.map(Reply::Agent))
    }

    async fn describe_link(
        &mut self,
        host: &str,
    ) -> Result<Result<Option<Measurement>, Fault>, StopReason> {
        let is_here = self.update_state(|core, _, _| {
            core.node.find_host(host).map(|_| core.node.is_local_host(host))
        })?;
        Ok(match is_here {
            Ok(true) => Ok(Some(Measurement {
                round_trip: Duration::ZERO,
                bytes_per_second: f64::INFINITY,
            })),
            Ok(false) => Ok(self.measure_link(host).await?),
            Err(error) => Err(error.into()),
        })
    }

    async fn measure_link(&mut self, host: &str) -> Result<Option<Measurement>, StopReason> {
        let mut round_trip = Duration::MAX;
        for _ in 0..PING_COUNT {
            let Some(time) = self.measure_echo(host, 0).await? else { return Ok(None) };
            round_trip = round_trip.min(time);
        }
        let mut bytes_per_second = 0.0;
        for payload_size in PAYLOAD_SIZES {
            // A link that times out with this payload is still reachable.
            let time = self.measure_echo(host, payload_size).await?.unwrap_or(ECHO_TIMEOUT);
            // On a fast link with high latency the difference is mostly jitter, which must not be
            // read as bandwidth.
            let sending = time.saturating_sub(round_trip).max(time / 10);
            bytes_per_second = (payload_size as f64 / sending.as_secs_f64()).round();
            if sending >= MIN_MEASUREMENT_TIME {
                break;
            }
        }
        Ok(Some(Measurement { round_trip, bytes_per_second }))
    }

    /// Returns the time to send `size` bytes to `host` and receive the acknowledgement.
    async fn measure_echo(
        &mut self,
        host: &str,
        size: usize,
    ) -> Result<Option<Duration>, StopReason> {
        let started = Instant::now();
        let echoed = self
            .poll_with_timeout(Some(ECHO_TIMEOUT), |node, id| node.send_echo(id, host, size))
            .await?;
        let time = started.elapsed();
        self.cancel_pending_requests()?;
        Ok(matches!(echoed, Some(Ok(()))).then_some(time))
    }
}
