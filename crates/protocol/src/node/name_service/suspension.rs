//! Suspending and resuming a named agent.
//!
//! Both are ordinary migrations, to and from the name server, so there is one live copy and mail is
//! forwarded. In between, the agent has a mailbox there but does not run.
//!
//! The name server may belong to another owner, and running on such a host removes an agent's owner
//! authentication. So the suspending host signs the image and the credentials. The owner's host
//! that resumes the agent verifies that signature and continues from those credentials, which omit
//! the name server.

use wayfare_engine::agent::DeliveryOptions;

use super::request::ReplyTarget;
use crate::crypto::keys::Statement;
use crate::node::action::Action;
use crate::node::components::{NameService, NameServiceMut};
use crate::node::migration::suspension::{SUSPENDED_LANGUAGE, SuspendManifest, SuspendedImage};
use crate::store::Blob;
use crate::wire::codec::{decode, encode};
use crate::{
    AgentExit, AgentId, Credentials, Error, ExitKind, Image, MigrationRejection, Name, NameError,
    NameResponse,
};

impl<'a> NameService<'a> {
    /// See [`Node::may_suspend_agent`](crate::Node::may_suspend_agent).
    pub fn may_suspend_agent(self, id: &AgentId) -> bool {
        self.agents().get_active_agent(id).is_ok_and(|agent_record| agent_record.outcome.is_none())
    }

    fn require_owner(self, host: &Name, credentials: &Credentials) -> Result<(), NameError> {
        let (agent, owner) = (credentials.id().clone(), credentials.owner().clone());
        let is_owner = self.context.records.directory.is_owned_by(host, &owner);
        is_owner.then_some(()).ok_or(NameError::NotOwner { agent, owner })
    }

    /// Returns the credentials of the suspended agent `id` if `host` belongs to its owner and it is
    /// not being resumed.
    fn authorize_suspended_agent_access(
        self,
        host: &Name,
        id: &AgentId,
    ) -> Result<&'a Credentials, NameError> {
        let credentials =
            self.agents().get_credentials(id).filter(|_| self.agents().is_agent_suspended(id));
        let credentials = credentials.ok_or_else(|| NameError::Active(id.clone()))?;
        self.require_owner(host, credentials)?;
        match self.agents().get_outbound_migration(id) {
            Some(it) => Err(NameError::Waking { agent: id.clone(), host: it.to.clone() }),
            None => Ok(credentials),
        }
    }
}

impl NameServiceMut<'_> {
    pub(super) fn request_suspension(&mut self, host: &Name, id: &AgentId) -> Result<(), Error> {
        // If the agent has migrated, the requester detects that and retries.
        let Some(credentials) = self.agents().get_credentials(id) else { return Ok(()) };
        self.view().require_owner(host, credentials)?;
        if credentials.is_client() {
            return Err(NameError::Client(id.clone()).into());
        }
        if let Some(error) = self.migrations.suspend_errors.remove(id) {
            return Err(error);
        }
        if !self.agents().is_agent_suspended(id) && !self.agents().is_leaving(id) {
            self.context.action_queue.push_immediate(Action::Suspend(id.clone()));
        }
        Ok(())
    }

    /// See [`Node::suspend_agent`](crate::Node::suspend_agent).
    pub fn suspend_agent(&mut self, id: &AgentId, image: Image) {
        if let Err(error) = self.begin_suspension(id, image) {
            self.migrations.suspend_errors.insert(id.clone(), error);
        }
    }

    fn begin_suspension(&mut self, id: &AgentId, image: Image) -> Result<(), Error> {
        let credentials = self.agents().get_active_agent(id)?.credentials.clone();
        let Image { language, bytes } = image;
        let (by, hash) = (self.context.name.clone(), blake3::hash(&bytes).into());
        let manifest =
            SuspendManifest { by, credentials: credentials.clone(), language, image: hash }
                .sign(&self.context.key);
        let image = Image {
            language: SUSPENDED_LANGUAGE.into(),
            bytes: encode(&SuspendedImage { manifest, image: bytes }),
        };
        let server = self.context.get_name_server().clone();
        if server != self.context.name {
            return self.migration_mut().start_jump(
                id,
                server.as_str(),
                DeliveryOptions::default(),
                image,
            );
        }
        self.migration().validate_migration(id, server.as_str(), &image)?;
        self.migration()
            .check_suspension_allowed(&credentials, &image)
            .map_err(|rejection| Error::Refused { host: server, rejection })?;
        self.migration_mut().store_suspended_agent(id, image);
        self.context.action_queue.push_immediate(Action::Migrated(id.clone()));
        Ok(())
    }

    pub(super) fn begin_resuming_agent(&mut self, host: &Name, id: &AgentId) -> Result<(), Error> {
        let credentials = match self.view().authorize_suspended_agent_access(host, id) {
            Err(NameError::Waking { host: bound_for, .. }) if bound_for == *host => return Ok(()),
            Ok(credentials) if *host == self.context.name => credentials.clone(),
            credentials => credentials?.with_hop(&self.context.name, host, &self.context.key)?,
        };
        self.migrations.suspend_errors.remove(id);
        if let Some(image) = self.agents.tables.suspended_agents.get(id).cloned() {
            self.migration_mut().migrate_suspended_agent(credentials, host.clone(), image, false);
        }
        Ok(())
    }

    pub(super) fn delete_suspended_agent(
        &mut self,
        host: &Name,
        id: &AgentId,
    ) -> Result<(), Error> {
        self.view().authorize_suspended_agent_access(host, id)?;
        self.context.records.names.remove_where(|_, holder| holder.agent == *id);
        self.migration_mut().terminate_agent(
            id,
            AgentExit::new(ExitKind::Killed, "the agent was deleted by its owner"),
        );
        Ok(())
    }

    pub(super) fn export_suspended_agent(&mut self, caller: ReplyTarget, id: &AgentId) {
        if let Err(error) = self.view().authorize_suspended_agent_access(&caller.host, id) {
            return self.send_name_response(caller, Err(error.into()));
        }
        self.names.exports.entry(id.clone()).or_default().push(caller);
        if let Some(blob) = self.agents.tables.suspended_agents.get(id).map(|image| image.blob) {
            self.context.load_blob(&Blob::Image(id.clone(), blob));
        }
    }

    /// Responds to the callers that wait for the image of the suspended agent `id`.
    pub fn send_export_responses(&mut self, id: &AgentId, bytes: Option<&[u8]>) {
        for caller in self.names.exports.remove(id).unwrap_or_default() {
            let response = bytes.and_then(decode).map(|SuspendedImage { manifest, image }| {
                let messages =
                    self.router.tables.unread.iter_prefix(id).map(|(_, message)| message.clone());
                NameResponse::Exported {
                    image: Image { language: manifest.body.language, bytes: image },
                    mail: messages
                        .map(|message| self.delivery().decode_stored_message(id, message, |_| 100))
                        .collect(),
                }
            });
            let rejection =
                MigrationRejection::Image("its image is damaged, or is no longer there".into());
            self.send_name_response(
                caller,
                response.ok_or(Error::Refused { host: self.context.name.clone(), rejection }),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Launch, Limits, Node, SecretKey, Time};

    /// Returns a single-member network, and the credentials and stored bytes of an agent that it
    /// has suspended.
    fn create_node_with_suspended_agent() -> (Node, Credentials, Vec<u8>) {
        let name: Name = "alpha".parse().unwrap();
        let (keys, limits) = (vec![SecretKey::from_bytes([1; 32])], Limits::default());
        let config =
            Config { owner: name.clone(), name, address: None, keys, entropy: [2; 32], limits };
        let mut node = Node::open(config, Time::from_millis(0), []).unwrap();
        let id = node.launch_agent(Launch::new(b""));
        assert_eq!(node.claim_global_name(&id, "diary", false), std::task::Poll::Ready(Ok(())));
        node.suspend_agent(&id, Image { language: "tcl".into(), bytes: b"state".to_vec() });
        let blob = Blob::Image(id.clone(), node.agents.tables.suspended_agents[&id].blob);
        let (credentials, bytes) =
            (node.get_credentials(&id).cloned(), node.context.records.blobs.get_uncommitted(&blob));
        (node, credentials.unwrap(), bytes.unwrap())
    }

    #[test]
    fn a_host_wakes_only_what_it_asked_for_and_only_as_it_was_shut_down() {
        let (mut node, credentials, bytes) = create_node_with_suspended_agent();
        assert!(matches!(
            node.migration_mut().verify_suspended_image(&credentials, &bytes),
            Err(MigrationRejection::Policy(_))
        ));
        node.migrations.expected_resumes.insert(credentials.id().clone());
        assert_eq!(
            node.migration_mut().verify_suspended_image(&credentials, &bytes).unwrap().1.bytes,
            b"state"
        );
        for index in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[index] ^= 1;
            assert!(
                matches!(
                    node.migration_mut().verify_suspended_image(&credentials, &altered),
                    Err(MigrationRejection::Image(_))
                ),
                "{index}"
            );
        }
        let much_later =
            credentials.with_resume_hop(&node.context.name, 3, &node.context.key).unwrap();
        assert!(matches!(
            node.migration_mut().verify_suspended_image(&much_later, &bytes),
            Err(MigrationRejection::Image(_))
        ));
    }
}
