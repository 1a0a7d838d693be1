//! The cluster's key-value store: the latest signed record of each member, admin record, kill and
//! name.
//!
//! Every host reads all entries and verifies each as if a peer had sent it. A host with a newer
//! record writes it back. Concurrent writers therefore lose no update, and a wiped store is
//! repopulated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chacha20::rand_core::Rng;
use serde::Serialize;

use crate::crypto::keys::Signed;
use crate::members::AdminRecordKey;
use crate::node::components::NetworkMut;
use crate::node::scheduler::TaskKey;
use crate::wire::KillRequest;
use crate::wire::codec::Digest;
use crate::{AgentId, Broker, Name};

/// When many hosts may detect the same stale entry, each waits up to this long, so that few rewrite
/// it.
const MAX_REPAIR_JITTER_MILLIS: u64 = 10_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(in crate::node) enum KvKey {
    Member(Name),
    Kill(AgentId, Name),
    Name(Name),
    Key(Name),
    AdminRecord(AdminRecordKey),
}

impl KvKey {
    pub fn from_kill_request(order: &Signed<KillRequest>) -> Self {
        Self::Kill(order.body.agent.clone(), order.body.signer.clone())
    }
}

#[derive(Default)]
pub(in crate::node) struct ClusterKv {
    /// The digest of each stored entry, and of this host's last write to it.
    pub seen: BTreeMap<KvKey, Digest>,
    pub written: BTreeMap<KvKey, Digest>,
    /// The keys for which this host may have a newer record.
    pub dirty_keys: BTreeSet<KvKey>,
}

impl NetworkMut<'_> {
    /// Schedules a comparison of `topics` with the local records: immediately, or with jitter if
    /// `shared`, because other hosts will compare them too.
    pub fn schedule_kv_reconciliation(
        &mut self,
        topics: impl IntoIterator<Item = KvKey>,
        shared: bool,
    ) {
        if self.view().get_open_broker_link(Broker::Cluster).is_none() {
            return;
        }
        self.network.brokers.cluster_kv.dirty_keys.extend(topics);
        if shared {
            let delay =
                Duration::from_millis(self.context.rng.next_u64() % MAX_REPAIR_JITTER_MILLIS);
            self.context.scheduler.schedule_after(delay, TaskKey::ClusterKv);
        } else {
            self.context.scheduler.schedule_now(TaskKey::ClusterKv);
        }
    }
}
