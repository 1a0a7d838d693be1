//! Returning unused default shares of the budget for children to the parent.
//!
//! A child's default share lets it have children of its own with no host to ask. What it has not
//! used returns when it ends, or earlier if its parent's budget runs out. A share is always
//! deducted durably before it is added, and added at most once, so a lost packet or a crash can
//! shrink a family's budget but never enlarge it.

use std::collections::BTreeSet;
use std::task::Poll;
use std::time::Duration;

use chacha20::rand_core::Rng;

use crate::node::components::AgentsMut;
use crate::node::network::path::Origin;
use crate::node::scheduler::Uptime;
use crate::wire::Packet;
use crate::{AgentId, Credentials, ExitKind, Name, Release};

/// How long a parent waits for other hosts to return shares.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(10);

/// One round in which a parent asks the hosts of its children for their unused shares.
pub(in crate::node) struct ReclaimRound {
    nonce: u64,
    deadline: Uptime,
    /// The hosts that have not been queried, because there is no network path to them yet.
    unqueried: BTreeSet<Name>,
    /// The hosts that have been asked and have not replied. Only their first reply counts.
    awaited: BTreeSet<Name>,
}

impl AgentsMut<'_> {
    /// See [`Node::reclaim_shares`](crate::Node::reclaim_shares).
    pub fn reclaim_shares(&mut self, parent: &AgentId, share: Option<u32>) -> Poll<()> {
        let mut round = match self.agents.reclaim_rounds.remove(parent) {
            Some(round) => round,
            None => match self.start_reclaim_round(parent, share) {
                Some(round) => round,
                None => return Poll::Ready(()),
            },
        };
        for host in std::mem::take(&mut round.unqueried) {
            match (self.network_mut().poll_reachability(&host), self.view().get_credentials(parent))
            {
                (Poll::Pending, _) => _ = round.unqueried.insert(host),
                (Poll::Ready(Ok(())), Some(credentials)) => {
                    let (credentials, nonce) = (Box::new(credentials.clone()), round.nonce);
                    self.network_mut()
                        .send_best_effort(&host, Packet::ReclaimShares { credentials, nonce });
                    round.awaited.insert(host);
                }
                (Poll::Ready(_), _) => {}
            }
        }
        let is_complete = round.unqueried.is_empty() && round.awaited.is_empty();
        if is_complete || round.deadline <= self.context.scheduler.now() {
            return Poll::Ready(());
        }
        self.agents.reclaim_rounds.insert(parent.clone(), round);
        Poll::Pending
    }

    /// Takes the shares that are on this host, and starts a round if they are not enough.
    fn start_reclaim_round(&mut self, id: &AgentId, share: Option<u32>) -> Option<ReclaimRound> {
        let is_insufficient =
            |credentials: &Credentials| credentials.children_left() <= share.unwrap_or(0);
        // With an outcome, the child of this call has been paid for before a restart.
        let credentials =
            &self.view().get_active_agent(id).ok().filter(|it| it.outcome.is_none())?.credentials;
        if !is_insufficient(credentials) || !credentials.may_have_given_default_shares() {
            return None;
        }
        let count = self.take_unused_shares(&credentials.clone());
        self.credit_shares(id, count);
        let credentials =
            self.view().get_credentials(id).filter(|credentials| is_insufficient(credentials))?;
        let contacts = self
            .context
            .records
            .contacts
            .iter_prefix(id)
            .map(|(_, contact)| &contact.location.host);
        let is_supported = |host: &&Name| {
            let member = self.context.records.directory.get_active_member(host);
            **host != self.context.name
                && member.is_some_and(|it| it.supports_release(Release::V0_2))
        };
        let hosts = contacts.chain(credentials.list_visited_hosts()).collect::<BTreeSet<_>>();
        let unqueried = hosts.into_iter().filter(is_supported).cloned().collect();
        let (nonce, deadline) =
            (self.context.rng.next_u64(), self.context.scheduler.now() + RECLAIM_TIMEOUT);
        Some(ReclaimRound { nonce, deadline, unqueried, awaited: BTreeSet::new() })
    }

    /// Deducts all that this host holds of the default shares of the children of `parent`.
    fn take_unused_shares(&mut self, parent: &Credentials) -> u32 {
        let has_unused_share = |child: &&Credentials| {
            child.parent() == Some(parent.id())
                && child.root() == parent.root()
                && child.get_unused_default_share() > 0
        };
        let local_credentials =
            self.context.records.local_agents.values().map(|local_agent| &local_agent.credentials);
        let children: Vec<_> =
            local_credentials.filter(has_unused_share).map(|it| it.id().clone()).collect();
        let is_home =
            self.view().get_status(parent.id()).is_some_and(|it| it.root == *parent.root());
        let returned =
            is_home.then(|| self.agents.tables.returned_shares.remove(parent.id())).flatten();
        let taken = children.iter().map(|child| self.take_local_agent_share(child));
        taken.fold(returned.unwrap_or(0), u32::saturating_add)
    }

    /// Adds `count` to the budget of local agent `id`. Returns false if it is absent or migrating.
    fn credit_shares(&mut self, id: &AgentId, count: u32) -> bool {
        let is_active = self.view().get_active_agent(id).is_ok();
        if is_active
            && count > 0
            && let Some(local_agent) = self.context.records.local_agents.get_mut(id)
        {
            local_agent.credentials.add_children(count);
        }
        is_active
    }

    /// Returns the share of a child that ends here, if its parent is here too.
    pub fn return_share_locally(&mut self, child: &mut Credentials, exit_kind: ExitKind) {
        let count = child.get_unused_default_share();
        // The home reads from the budget of a killed agent whether it has descendants to kill.
        if count > 0
            && exit_kind != ExitKind::Killed
            && child.parent().is_some_and(|parent| self.credit_shares(parent, count))
        {
            child.take_default_share();
        }
    }

    /// At the home: credits or records the share that a child had left when it ended.
    pub(super) fn return_share_at_home(&mut self, child: &Credentials) {
        self.agents.tables.returned_shares.remove(child.id());
        let count = child.get_unused_default_share();
        let Some(parent) = child.parent().filter(|_| count > 0) else { return };
        let is_running =
            self.view().get_status(parent).is_some_and(|status| status.final_status.is_none());
        if !self.credit_shares(parent, count) && is_running {
            let total = self.agents.tables.returned_shares.get_or_insert(parent.clone(), || 0);
            *total = total.saturating_add(count);
        }
    }

    pub fn handle_reclaim_request(&mut self, origin: &Origin, parent: &Credentials, nonce: u64) {
        if parent.verify(&origin.host, &mut self.context.records.directory).is_ok() {
            let (parent, count) = (parent.id().clone(), self.take_unused_shares(parent));
            self.network_mut().send_reply(origin, Packet::ReturnShares { parent, nonce, count });
        }
    }

    pub fn handle_returned_shares(
        &mut self,
        host: &Name,
        parent: &AgentId,
        nonce: u64,
        count: u32,
    ) {
        let round = self.agents.reclaim_rounds.get_mut(parent).filter(|round| round.nonce == nonce);
        if round.is_some_and(|round| round.awaited.remove(host)) {
            self.credit_shares(parent, count);
        }
    }

    /// Deducts and returns the unused default share of local agent `id`, unless another host may
    /// have the agent.
    fn take_local_agent_share(&mut self, id: &AgentId) -> u32 {
        let may_have_left = self
            .view()
            .get_outbound_migration(id)
            .is_some_and(|it| self.view().may_have_sent_offer(it));
        if may_have_left || self.view().is_agent_suspended(id) {
            return 0;
        }
        let Some(agent_record) = self.context.records.local_agents.get_mut(id) else { return 0 };
        if let Some(migration) = &mut agent_record.outbound_migration {
            migration.credentials.take_default_share();
        }
        agent_record.credentials.take_default_share()
    }
}
