//! The joining host's side of joining, and rejoining under an existing name with an empty store.

use serde::{Deserialize, Serialize};

use crate::crypto::keys::Statement;
use crate::members::{
    AdminRecord, BootstrapEndpoint, Directory, Enrolment, JoinRequest, MemberEndpoints, Rotation,
    Token,
};
use crate::node::action::Action;
use crate::node::components::{Membership, MembershipMut};
use crate::node::network::bootstrap::JoinAttempt;
use crate::node::network::links::ConnectError;
use crate::wire::codec::{Digest, decode, encode};
use crate::{Broker, Error, JoinRole, Member, OpenError, PublicKey, RecordKind};

/// The state that a host needs, besides its keys, to restore its membership.
#[derive(Serialize, Deserialize)]
struct MembershipBackup {
    pub network: Digest,
    pub members: Vec<Member>,
    admin_records: Vec<AdminRecord>,
}

fn describe_missing_broker(broker: Broker) -> &'static str {
    match broker {
        Broker::Cluster => {
            "they are only on a cluster: make this home with `wayfare init --cluster URL`"
        }
        Broker::Email => "only e-mail reaches them: add [email.imap] to this home's host.toml",
    }
}

impl Membership<'_> {
    /// The request is deterministic, so two members that both receive it enrol the same record.
    pub(super) fn build_join_request(self, token: &Token) -> JoinRequest {
        let (me, claims, key) =
            (self.context.get_own_member(), &token.claims.body, Token::derive_key(&token.secret));
        let (name, keys) = (self.context.name.clone(), self.context.key.derive_public_keys());
        let invitation = Some(Box::new(token.claims.clone()));
        let owner = match &claims.role {
            JoinRole::NewOwner | JoinRole::NameServer => me.owner().clone(),
            JoinRole::DeviceOf(owner) => owner.clone(),
            JoinRole::Replacement { .. } => {
                let endpoints = MemberEndpoints {
                    reinstalled: Some(claims.issued),
                    ..me.endpoints.body.clone()
                };
                let rotation = Rotation { name, keys, invitation }.sign(&key);
                return JoinRequest::Reinstalled(
                    rotation.into(),
                    endpoints.sign(&self.context.key).into(),
                );
            }
        };
        let enrolled_at = me.enrolment.body.enrolled_at.max(claims.issued);
        let enrolment = Enrolment { name, owner, keys, enrolled_at, invitation };
        JoinRequest::NewMember(Box::new(Member::enrol(enrolment, me.endpoints.clone(), &key)))
    }

    /// See [`Node::export_membership`](crate::Node::export_membership).
    pub fn export_membership(self) -> Vec<u8> {
        let (members, admin_records) =
            (self.context.list_member_records(), self.context.list_admin_records());
        encode(&MembershipBackup {
            network: self.context.records.directory.compute_network_id(),
            members,
            admin_records,
        })
    }
}

impl MembershipMut<'_> {
    /// Starts joining with `token`, at the address `endpoint` if one is given.
    pub fn start_join(&mut self, mut token: Token, endpoint: Option<String>) {
        if let Some(endpoint) = endpoint {
            token.endpoints = vec![BootstrapEndpoint::Port { address: endpoint, websocket: None }];
        }
        // A broker that this host lacks is reported only if no other endpoint is usable.
        let transports = self.context.get_own_member().transports();
        let is_open = |endpoint: &BootstrapEndpoint| !matches!(endpoint, BootstrapEndpoint::Broker { broker, .. } if !transports.supports_broker(*broker));
        let failures = match token.endpoints.first() {
            Some(BootstrapEndpoint::Broker { broker, .. })
                if !token.endpoints.iter().any(is_open) =>
            {
                vec![describe_missing_broker(*broker).into()]
            }
            _ => Vec::new(),
        };
        token.endpoints.retain(is_open);
        self.network_mut().try_next_endpoint(JoinAttempt { token, failures });
    }

    /// Leaves this host's single-member network, if the member that authenticated with `key` is in
    /// the token's network.
    pub(super) fn handle_join_response(
        &mut self,
        attempt: JoinAttempt,
        key: PublicKey,
        members: Vec<Member>,
    ) {
        if self.context.iter_members().count() > 1 {
            return self.context.action_queue.push_immediate(Action::Joined(Err(
                Error::AlreadyMember(self.context.get_founder_name()),
            )));
        }
        let lists = |directory: &Directory, key: PublicKey| {
            directory
                .members
                .keys()
                .filter_map(|it| directory.get_active_member(it))
                .any(|it| it.key() == key)
        };
        let directory = Directory::from_records(&attempt.token.network, members);
        let directory =
            directory.filter(|it| lists(it, key) && self.replication().is_listed_in(it));
        let Some(directory) = directory else {
            let reason = "its answer was not properly signed".into();
            return self.network_mut().handle_join_failure(attempt, ConnectError::Network(reason));
        };
        let Member { enrolment, endpoints, .. } = self.context.get_own_member().clone();
        self.replication_mut().adopt_directory(&directory);
        // The network enrolled this key before this store existed, so an earlier store was lost.
        let is_former_member = self.context.get_own_member().enrolment.body.enrolled_at
            < enrolment.body.enrolled_at
            || self.context.get_own_member().endpoints.body.reinstalled
                < endpoints.body.reinstalled;
        if is_former_member
            && !matches!(attempt.token.claims.body.role, JoinRole::Replacement { .. })
        {
            self.replication_mut().resume_former_membership(endpoints.body);
        }
        if let Some(since) = self.context.get_own_member().endpoints.body.reinstalled {
            let now = since.max(self.context.now);
            self.replication_mut().skip_used_numbers(now);
        }
        self.network_mut().select_hubs();
        self.context.action_queue.push_after_commit(Action::Joined(Ok(())));
    }

    /// See [`Node::restore_membership`](crate::Node::restore_membership).
    pub fn restore_membership(&mut self, membership: &[u8]) -> Result<(), OpenError> {
        let damaged = OpenError::Damaged(RecordKind::Member);
        let MembershipBackup { network, members, admin_records } =
            decode(membership).ok_or(damaged.clone())?;
        let directory = Directory::from_records(&network, members).ok_or(damaged)?;
        if !self.replication().is_listed_in(&directory) {
            return Err(OpenError::WrongKey);
        }
        let endpoints = MemberEndpoints {
            reinstalled: Some(self.context.now),
            ..self.context.get_own_member().endpoints.body.clone()
        };
        self.replication_mut().adopt_directory(&directory);
        self.replication_mut().handle_admin_records(None, admin_records);
        let now = self.context.now;
        self.replication_mut().skip_used_numbers(now);
        let own_record = self.context.get_own_member().clone();
        self.network_mut().publish_endpoints(own_record, endpoints);
        Ok(())
    }
}
