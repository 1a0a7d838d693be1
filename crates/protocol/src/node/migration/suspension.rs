//! Storing and verifying the image of a suspended agent. The name service decides when an agent
//! is suspended or resumed.

use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Signed, Statement};
use crate::node::agents::migration_record::MigrationOutcome;
use crate::node::components::{Migration, MigrationMut};
use crate::node::event::NodeEvent;
use crate::store::Blob;
use crate::types::limits::MAX_SUSPENDED_BYTES;
use crate::wire::channel_packet::CloseReason;
use crate::wire::codec::{Digest, decode};
use crate::{AgentId, Credentials, Error, Image, MigrationRejection, Name};

/// The language of an image whose bytes are a [`SuspendedImage`].
pub(in crate::node) const SUSPENDED_LANGUAGE: &str = "asleep";

/// The suspending host's signed description of the agent.
#[derive(Serialize, Deserialize)]
pub(in crate::node) struct SuspendManifest {
    pub by: Name,
    pub credentials: Credentials,
    pub language: String,
    pub image: Digest,
}

impl Statement for SuspendManifest {
    const PURPOSE: &str = "slumber";
}

#[derive(Serialize, Deserialize)]
pub(in crate::node) struct SuspendedImage {
    pub manifest: Signed<SuspendManifest>,
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
}

impl Migration<'_> {
    /// Fails if the name server would not store the agent.
    pub fn check_suspension_allowed(
        self,
        credentials: &Credentials,
        image: &Image,
    ) -> Result<(), MigrationRejection> {
        if !self.context.records.names.values().any(|holder| holder.agent == *credentials.id()) {
            return Err(MigrationRejection::Policy(
                "it has no network-wide name to be woken by".into(),
            ));
        }
        let is_owners = |id| {
            self.agents().get_credentials(id).is_some_and(|it| it.owner() == credentials.owner())
        };
        let kept = self.agents.tables.suspended_agents.iter().filter(|(id, _)| is_owners(id));
        let bytes: u64 = kept.map(|(_, image)| image.size as u64).sum();
        if bytes + image.bytes.len() as u64 > MAX_SUSPENDED_BYTES {
            return Err(MigrationRejection::Limit(format!(
                "it keeps at most {MAX_SUSPENDED_BYTES} bytes of one owner's agents: delete some"
            )));
        }
        Ok(())
    }
}

impl MigrationMut<'_> {
    pub fn store_suspended_agent(&mut self, id: &AgentId, image: Image) {
        let image = self.store_image(id, image);
        self.agents.tables.suspended_agents.insert(id.clone(), image);
        self.context.emit(NodeEvent::AgentStopped(id.clone(), CloseReason::Jumped));
        self.agents_mut().schedule_report(id);
    }

    pub(super) fn discard_suspended_agent(&mut self, id: &AgentId) {
        if let Some(image) = self.agents.tables.suspended_agents.remove(id) {
            self.context.records.blobs.remove(Blob::Image(id.clone(), image.blob));
            self.context.emit(NodeEvent::SuspendedImageDiscarded(id.clone()));
        }
    }

    /// Records why a migration to or from the name server failed. The script is not notified.
    pub(super) fn record_suspension_error(&mut self, id: &AgentId, error: Error) {
        if let Some(agent_record) = self.context.records.local_agents.get_mut(id) {
            agent_record.outcome.take_if(|outcome| matches!(outcome, MigrationOutcome::Pending));
        }
        self.migrations.suspend_errors.insert(id.clone(), error);
        self.context.wake_agent(id);
    }

    /// Verifies an agent that the name server offers, and returns the credentials and the image to
    /// run.
    pub fn verify_suspended_image(
        &mut self,
        offered: &Credentials,
        bytes: &[u8],
    ) -> Result<(Credentials, Image), MigrationRejection> {
        if !self.migrations.expected_resumes.contains(offered.id())
            || offered.owner() != self.context.get_own_member().owner()
        {
            return Err(MigrationRejection::Policy("it has not asked to wake this agent".into()));
        }
        let altered = || MigrationRejection::Image("it was altered while it was shut down".into());
        let SuspendedImage { manifest, image } = decode(bytes).ok_or_else(altered)?;
        // It takes a hop to the name server, one back, and one more if it has moved to a cluster.
        let max_hops = 2 + u32::from(self.context.get_cluster_name_server().is_some());
        let (SuspendManifest { by, credentials, language, image: hash }, directory) =
            (&manifest.body, &mut self.context.records.directory);
        // Older credentials with a higher hop count would let an earlier suspension pass the replay
        // check.
        let is_genuine = (credentials.id(), credentials.compute_family_digest())
            == (offered.id(), offered.compute_family_digest())
            && (credentials.hops()..=credentials.hops().saturating_add(max_hops))
                .contains(&offered.hops())
            && blake3::hash(&image) == *hash
            && directory.is_signed_by(by, &manifest)
            && credentials.verify(by, directory).is_ok();
        is_genuine.then_some(()).ok_or_else(altered)?;
        let credentials =
            credentials.with_resume_hop(&self.context.name, offered.hops(), &self.context.key);
        let credentials =
            credentials.map_err(|error| MigrationRejection::Limit(error.to_string()))?;
        Ok((credentials, Image { language: language.clone(), bytes: image }))
    }

    /// Resumes an agent on the name server itself.
    pub(super) fn resume_agent_locally(&mut self, credentials: Credentials) {
        let id = credentials.id().clone();
        if let Some(agent_record) = self.context.records.local_agents.get_mut(&id) {
            agent_record.credentials = credentials;
        }
        self.discard_suspended_agent(&id);
        self.mark_agent_resumed(&id);
        self.agents.activities.remove(&id);
        self.agents_mut().schedule_report(&id);
    }

    /// Removes `id` from the expected agents, so that its suspended image cannot be replayed here.
    pub(super) fn mark_agent_resumed(&mut self, id: &AgentId) {
        self.migrations.expected_resumes.remove(id);
    }
}
