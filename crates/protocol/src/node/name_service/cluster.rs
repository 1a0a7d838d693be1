//! The name server of a network that has a cluster.
//!
//! It is a virtual member. Its records are in the cluster, and one admin at a time, the *leader*,
//! runs an ordinary node on them. To other hosts a leader change looks like a restart, so names and
//! suspended agents need no special handling.
//!
//! It also publishes each name's holder in the cluster's key-value store, so names resolve while no
//! admin is online.

use std::collections::BTreeMap;

use super::NameHolder;
use crate::crypto::keys::{Signed, Statement};
use crate::members::{Enrolment, InvitationClaims, MemberEndpoints};
use crate::node::Config;
use crate::node::components::{NameService, NameServiceMut};
use crate::node::network::cluster_kv::KvKey;
use crate::node::records::Records;
use crate::wire::broker_message::{NetworkCipher, Sealed};
use crate::wire::naming::NameEntry;
use crate::{JoinRole, Member, Name, SecretKey, TransportAddresses, Write};

/// What an admin needs to run the name server.
#[derive(Clone)]
pub struct NameServerKeys {
    key: SecretKey,
}

impl NameServerKeys {
    /// Returns the cipher that encrypts the name server's records in the cluster.
    pub fn derive_cipher(&self) -> NetworkCipher {
        NetworkCipher::new(self.key.derive_secret("records", &()))
    }

    /// Returns the name server node's configuration, seeded with `entropy`.
    pub fn build_config(&self, entropy: [u8; 32]) -> Config {
        let (name, keys) = (Name::for_name_server(), vec![self.key.clone()]);
        let limits = Default::default();
        Config { owner: name.clone(), name, address: None, keys, entropy, limits }
    }
}

impl NameService<'_> {
    /// The founder can always derive the secret, so it does not store it.
    fn derive_name_server_key(self) -> Option<SecretKey> {
        let first =
            self.context.keys.first().filter(|_| self.context.get_own_member().is_founder())?;
        Some(SecretKey::from_bytes(first.derive_secret("name server", &())))
    }

    /// See [`Node::get_name_server_keys`](crate::Node::get_name_server_keys).
    pub fn get_name_server_keys(self) -> Option<NameServerKeys> {
        self.context
            .get_cluster_name_server()
            .filter(|_| self.context.get_own_member().is_admin())?;
        let key = self
            .derive_name_server_key()
            .or_else(|| self.network.brokers.name_server_key.clone())?;
        Some(NameServerKeys { key })
    }

    /// See
    /// [`Node::build_initial_name_server_records`](crate::Node::build_initial_name_server_records).
    pub fn build_initial_name_server_records(self) -> Option<Vec<Write>> {
        self.derive_name_server_key()?;
        let members = self.context.records.directory.members.iter();
        let mut records = Records::with_serial_start(self.context.now.as_millis());
        members.for_each(|(name, it)| records.directory.members.insert(name.clone(), it.clone()));
        let names: &BTreeMap<Name, NameHolder> = &self.context.records.names;
        names.iter().for_each(|(name, it)| records.names.insert(name.clone(), it.clone()));
        Some(records.into_initial_writes())
    }

    pub fn sign_name_entry(self, name: &Name) -> Option<Signed<NameEntry>> {
        let entry = || {
            NameEntry { name: name.clone(), holder: self.build_name_listing(name) }
                .sign(&self.context.key)
        };
        self.context.get_own_member().is_name_server().then(entry)
    }
}

impl NameServiceMut<'_> {
    pub fn seal_name_server_key_for(&mut self, admin: &Name) -> Option<Sealed> {
        self.context.get_cluster_name_server().filter(|_| *admin != self.context.name)?;
        let sealing = self.context.get_member(admin).filter(|it| it.is_admin())?.keys().sealing;
        Sealed::new(
            &self.view().get_name_server_keys()?.key.to_bytes(),
            &sealing,
            &mut self.context.rng,
        )
    }

    pub fn handle_name_server_key(&mut self, secret: &Sealed) {
        let key = secret.open(&self.context.keys).map(SecretKey::from_bytes);
        let public = self.context.get_cluster_name_server().map(Member::key);
        if let Some(key) = key.filter(|key| Some(key.public_key()) == public) {
            self.network.brokers.name_server_key = Some(key);
        }
    }

    /// Enrols the cluster's name server in place of the founder. The names are then frozen until
    /// they become its [initial records](crate::Node::build_initial_name_server_records).
    pub fn move_name_server_to_cluster(&mut self) {
        if !self.context.is_name_server() || self.view().get_pending_predecessor().is_some() {
            return;
        }
        let Some(key) = self.view().derive_name_server_key() else { return };
        let (name, by) = (Name::for_name_server(), self.context.name.clone());
        let transports = TransportAddresses { cluster: true, ..TransportAddresses::default() };
        let endpoints = MemberEndpoints { transports, ..MemberEndpoints::new(name.clone(), None) };
        let (enrolled_at, tags, role) = (self.context.now, Vec::new(), JoinRole::NameServer);
        let claims = InvitationClaims {
            key: key.public_key(),
            by,
            issued: enrolled_at,
            expires: enrolled_at,
            uses: 1,
            tags,
            role,
        };
        let invitation = Some(Box::new(claims.sign(&self.context.key)));
        let enrolment = Enrolment {
            owner: name.clone(),
            name,
            keys: key.derive_public_keys(),
            enrolled_at,
            invitation,
        };
        let member = Member::enrol(enrolment, endpoints.sign(&key), &key);
        self.replication_mut().handle_member_records(None, vec![member]);
    }

    /// See [`Node::finish_name_server_handover`](crate::Node::finish_name_server_handover).
    pub fn finish_name_server_handover(&mut self) {
        let Some(server) = self.context.get_cluster_name_server().map(|it| it.name().clone())
        else {
            return;
        };
        self.context.records.names.remove_where(|_, _| true);
        let suspended_agents = self
            .agents
            .tables
            .suspended_agents
            .iter()
            .filter(|(id, _)| !self.agents().is_leaving(id));
        for (id, image) in
            suspended_agents.map(|(id, it)| (id.clone(), it.clone())).collect::<Vec<_>>()
        {
            let Some(credentials) = self.agents().get_credentials(&id) else { continue };
            match credentials.with_hop(&self.context.name, &server, &self.context.key) {
                Ok(credentials) => self.migration_mut().migrate_suspended_agent(
                    credentials,
                    server.clone(),
                    image,
                    true,
                ),
                Err(error) => self
                    .context
                    .log_notice(format!("agent {id} can't move to the cluster: {error}")),
            }
        }
    }

    /// Schedules the changed names to be written to the cluster's key-value store.
    pub fn publish_changed_names(&mut self) {
        if self.context.records.names.changed_keys().next().is_some()
            && self.context.get_own_member().is_name_server()
        {
            let topics: Vec<_> =
                self.context.records.names.changed_keys().cloned().map(KvKey::Name).collect();
            self.network_mut().schedule_kv_reconciliation(topics, false);
        }
    }

    pub fn handle_name_entry(&mut self, entry: &Signed<NameEntry>) {
        let server = self
            .context
            .get_cluster_name_server()
            .filter(|server| *server.name() != self.context.name);
        if !server.is_some_and(|server| entry.is_signed_by(&server.key())) {
            return;
        }
        match &entry.body.holder {
            Some(listing) if self.cache_name_listing(listing) => {
                self.retry_blocked_name_lookups(&listing.name)
            }
            Some(_) => {}
            None => self.mark_name_as_free(&entry.body.name),
        }
    }
}
