//! The commands that launch an agent, and read its status and its log.

use tokio::sync::{oneshot, watch};
use wayfare_control::{AgentView, Launch, Log, Response};
use wayfare_protocol::{AgentId, Node, find_closest_name};

use super::results;
use crate::agent::{self, Terminal};
use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::control::views::{build_agent_view, build_visitor_view};
use crate::runtime::HostMode;

impl ControlSession {
    pub async fn launch_agent(&mut self, launch: Launch) -> Result<Response> {
        self.require_store()?;
        let launch_options = launch.to_launch_options();
        let mut streams = std::mem::take(&mut self.streams).into_iter();
        let terminal = streams.next().map(|input| Terminal {
            input,
            outputs: streams.next().zip(streams.next()),
            shown: self.shown.subscribe(),
        });
        let (host, (sender, launched)) = (self.host.clone(), oneshot::channel());
        // Loading a big program takes a while, so it is kept off the thread that carries the commands.
        self.host.spawn_agent(async move {
            let Launch { language, program, environment, stdin, .. } = launch;
            sender
                .send(agent::launch_agent(
                    &host,
                    &language,
                    &program,
                    launch_options,
                    environment,
                    terminal,
                    stdin,
                ))
                .ok();
        });
        let id = launched.await.map_err(|_| CommandError::Stopping)??;
        self.confirm_launch(&id).await
    }

    pub async fn import_attachment(
        &mut self,
        attachment: wayfare_control::LocalAttachment,
    ) -> Result<()> {
        let contents = self.streams.pop().ok_or(CommandError::MissingFile)?;
        let source = attachment.source.display().to_string();
        let result = crate::services::attachments::import_attachment(
            &self.host,
            attachment,
            contents.into(),
        )
        .await;
        result.map_err(|cause| CommandError::Import { path: source, cause })
    }

    pub async fn confirm_launch(&self, id: &AgentId) -> Result<Response> {
        if let Err(error) = self.host.wait_until_durable_or_error().await {
            // The user is told that it failed, so it must not run when the disk recovers.
            self.host.update_state(|core| core.node.kill_agent(id)).ok();
            return Err(CommandError::Commit(error));
        }
        Ok(Response::Text(id.to_string()))
    }

    pub async fn get_agent_status(&self, id: &AgentId, wait: bool) -> Result<Box<AgentView>> {
        let mut updates = if wait { Some(self.subscribe_to_agent(id)?.1) } else { None };
        loop {
            let agent = self.get_agent_view(id)?;
            match &mut updates {
                Some(updates) if agent.outcome.is_none() => {
                    self.wait_for_update(id, updates).await?
                }
                Some(_) => {
                    self.host.wait_until_durable().await;
                    return Ok(agent);
                }
                None => return Ok(agent),
            }
        }
    }

    pub async fn read_log(&self, id: AgentId, after: i64, wait: bool) -> Result<Log> {
        self.shown.send_replace(after);
        let (root, mut updates) = self.subscribe_to_agent(&id)?;
        loop {
            let agent = self.get_agent_view(&id)?;
            if wait {
                self.host.wait_until_durable().await;
            } else {
                // What was logged before the disk filled up can still be read.
                self.host.wait_until_durable_or_error().await.ok();
            }
            let (family, member) = (root.clone(), id.clone());
            let chunks =
                self.host.read_store(move |store| store.read_log(&family, &member, after)).await;
            let chunks = chunks.map_err(CommandError::ReadLog)?;
            let ended = match chunks.is_empty() && agent.outcome.is_some() {
                true => Some(results::complete_view(&self.host, &id, agent).await?),
                false => None,
            };
            if !wait || !chunks.is_empty() || ended.is_some() {
                return Ok(Log { chunks, ended });
            }
            self.wait_for_update(&id, &mut updates).await?;
        }
    }

    pub async fn read_log_tail(&self, id: AgentId, bytes: u32) -> Result<Log> {
        let (root, _) = self.subscribe_to_agent(&id)?;
        let agent = results::complete_view(&self.host, &id, self.get_agent_view(&id)?).await?;
        let ended = Some(agent).filter(|agent| agent.outcome.is_some());
        self.host.wait_until_durable_or_error().await.ok();
        let chunks =
            self.host.read_store(move |store| store.read_log_tail(&root, &id, bytes)).await;
        Ok(Log { chunks: chunks.map_err(CommandError::ReadLog)?, ended })
    }

    /// Returns the root of agent `id`, and a receiver that is notified when the root or a
    /// descendant prints or ends.
    pub fn subscribe_to_agent(&self, id: &AgentId) -> Result<(AgentId, watch::Receiver<i64>)> {
        self.host.update_state(|core| {
            match (core.node.get_status(id), core.node.get_credentials(id)) {
                (Some(status), _) => Ok((status.root.clone(), core.logs.subscribe(&status.root))),
                (None, Some(credentials)) => {
                    Err(CommandError::Visitor { id: id.clone(), home: credentials.home().clone() })
                }
                (None, None) => Err(build_unknown_agent_error(&core.node, id)),
            }
        })
    }

    pub async fn wait_for_update(
        &self,
        id: &AgentId,
        updates: &mut watch::Receiver<i64>,
    ) -> Result<()> {
        self.require_identity()?;
        if matches!(self.host.mode, HostMode::OneShot) {
            return Err(CommandError::CannotWait(id.clone()));
        }
        // A refused host stops its agents, so no update can follow.
        let refusal = async {
            self.host.wait_for_stop_request().await;
            self.require_identity()
        };
        tokio::select! {
            changed = updates.changed() => changed.map_err(|_| CommandError::Forgotten(id.clone())),
            Err(reason) = refusal => Err(reason),
        }
    }

    /// Returns the view of agent `id`. A large outcome is truncated: see
    /// [`results::complete_view`].
    pub fn get_agent_view(&self, id: &AgentId) -> Result<Box<AgentView>> {
        self.host.update_state(|core| {
            let node = &core.node;
            let agent = node
                .get_status(id)
                .map(|status| build_agent_view(node, status))
                .or_else(|| build_visitor_view(node, id));
            agent.map(Box::new).ok_or_else(|| build_unknown_agent_error(node, id))
        })
    }
}

fn build_unknown_agent_error(node: &Node, id: &AgentId) -> CommandError {
    let me = node.get_own_member().name();
    if id.host != *me && node.get_member(&id.host).is_some() {
        return CommandError::LaunchedElsewhere { host: me.clone(), id: id.clone() };
    }
    let known = node.iter_statuses().map(|status| &status.id).chain(node.list_local_agents());
    let known: Vec<_> = known.map(ToString::to_string).collect();
    // Of two ids at the same edit distance, the newer is more likely.
    let suggestion = find_closest_name(&id.to_string(), known.iter().rev())
        .map(|id| format!("did you mean {id}? "));
    let suggestion = suggestion.unwrap_or_default();
    CommandError::UnknownAgent { host: me.clone(), id: id.clone(), suggestion }
}
