//! Serves `agent_info files`, once the attachments are on this host.

use wayfare_engine::Fault;
use wayfare_engine::agent::AgentReply;
use wayfare_engine::os_text::decode_os_str;
use wayfare_protocol::State;

use crate::agent::{AgentTask, StopReason};
use crate::services::attachments::fetch_attachment;

impl AgentTask {
    /// Returns the name and the path of each attachment. They are verified once per agent task.
    pub(in crate::agent) async fn list_files(
        &mut self,
    ) -> Result<Result<AgentReply, Fault>, StopReason> {
        if let Some(words) = &self.system.files {
            return Ok(Ok(AgentReply::Words(words.clone())));
        }
        let (credentials, hosts_owner) = self.update_state(|core, id, _| {
            (core.node.get_credentials(id).cloned(), core.node.get_own_member().owner().clone())
        })?;
        let (credentials, host) = (credentials.ok_or(StopReason::Removed)?, self.host.clone());
        // Only an owner can attach a file at launch, so the agents of the host's owner need no
        // limit.
        let foreign_visitor =
            self.system.gate.get_visitor().filter(|_| *credentials.owner() != hosts_owner);
        let limit = foreign_visitor.zip(host.get_policy());
        let limit = limit.map(|(visitor, policy)| {
            policy.get_current().compute_visitor_limits(visitor).total_files
        });
        let mut listing = std::pin::pin!(async {
            let mut words = Vec::new();
            for (index, file) in credentials.files().iter().enumerate() {
                let path = fetch_attachment(&host, &credentials, index, limit).await?;
                words.extend([file.name.as_str().to_owned(), decode_os_str(path)]);
            }
            Ok::<_, Fault>(words)
        });
        let words = loop {
            tokio::select! {
                words = &mut listing => break words,
                () = self.wait_for_wake() => {}
            }
        };
        self.update_state(|core, id, _| core.node.set_activity(id, State::Running))?;
        self.system.files = words.clone().ok();
        Ok(words.map(AgentReply::Words))
    }
}
