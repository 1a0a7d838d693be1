//! Host queries shared by the pages and the API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;
use tokio::task::JoinSet;
use wayfare_client::repo::RepositoryClient;
use wayfare_control::{
    AgentView, InspectResult, NameView, Selected, Selection, TargetStatus, Usage, request,
};
use wayfare_host::{AgentId, Name, State};

use crate::Console;
use crate::api_error::{ApiError, Result};

/// Timeout for a repository's response.
const REPOSITORY_TIMEOUT: Duration = Duration::from_secs(30);
/// Timeout for inspecting an agent to detect its kind.
const INSPECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CONCURRENT_INSPECTIONS: usize = 50;

/// The query parameters that select agents.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// One state, or `active`, `ended` or `all`.
    pub state: Option<String>,
    #[serde(default)]
    pub q: String,
    pub host: Option<Name>,
    pub parent: Option<String>,
    #[serde(default)]
    pub offset: usize,
    pub limit: Option<usize>,
}

/// The variables of one of the owner's repositories, read by inspection, which sends it no mail.
pub struct RepositorySummary(BTreeMap<String, String>);

/// The kind of agent that holds a name.
pub enum AgentKind {
    Repository(RepositorySummary),
    Other,
    /// It belongs to another owner, is suspended, or did not respond.
    Unknown,
}

impl Filter {
    fn parse_states(&self) -> Result<Vec<State>> {
        let word = self.state.as_deref().unwrap_or("active").to_ascii_lowercase();
        let states: Vec<_> =
            State::ALL.into_iter().filter(|&it| matches_state_filter(it, &word)).collect();
        if states.is_empty() {
            let all = State::ALL.map(|state| state.to_string()).join(", ");
            return Err(ApiError::bad_request(format!(
                "{word:?} is not a state: use active, ended, all or one of {all}"
            )));
        }
        Ok(states)
    }
}

/// Returns whether `state` matches `word`, the `state` value of a [`Filter`].
pub fn matches_state_filter(state: State, word: &str) -> bool {
    match word {
        "all" => true,
        "active" => !state.is_final(),
        "ended" => state.is_final(),
        _ => state.to_string() == word,
    }
}

impl AgentKind {
    pub fn as_repository(&self) -> Option<&RepositorySummary> {
        match self {
            Self::Repository(summary) => Some(summary),
            Self::Other | Self::Unknown => None,
        }
    }
}

impl RepositorySummary {
    pub fn get_text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn get_number(&self, key: &str) -> usize {
        self.get_text(key).parse().unwrap_or_default()
    }

    /// Returns a string that changes when the repository's summary changes.
    pub fn compute_fingerprint(&self) -> String {
        self.0.values().map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

impl Console {
    pub async fn get_agent(&self, id: &AgentId) -> Result<AgentView> {
        self.send_request(request::GetStatus { id: id.clone(), wait: false })
            .await
            .map_err(map_to_not_found)
    }

    pub async fn select_agents(&self, filter: &Filter, limit: usize) -> Result<Selected> {
        let parent = filter.parent.as_deref().map(str::parse).transpose();
        self.send_request(request::SelectAgents {
            selection: Selection {
                states: filter.parse_states()?,
                text: filter.q.trim().to_lowercase(),
                host: filter.host.clone(),
                parent: parent.map_err(ApiError::bad_request)?,
                offset: filter.offset,
                limit,
            },
        })
        .await
    }

    /// Returns the status of job `id` on each host, with its copy. Results are truncated.
    pub async fn list_job_statuses(
        &self,
        id: &AgentId,
    ) -> Result<Vec<(TargetStatus, Option<AgentView>)>> {
        let rows: Vec<TargetStatus> =
            self.send_request(request::ListTargetStatuses { id: id.clone() }).await?;
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        // A host may have had a health check besides its copy.
        let selection =
            Selection { parent: Some(id.clone()), limit: 2 * rows.len(), ..Selection::default() };
        let Selected { agents, .. } =
            self.send_request(request::SelectAgents { selection }).await?;
        let mut copies: BTreeMap<_, _> = agents.into_iter().map(|it| (it.id.clone(), it)).collect();
        let with_copy = |row: TargetStatus| {
            let copy = row.get_deciding_agent().and_then(|id| copies.remove(&id.to_string()));
            (row, copy)
        };
        Ok(rows.into_iter().map(with_copy).collect())
    }

    /// Returns the resource usage of agent `id`. A host's owner may see a visitor's usage, but not
    /// its variables.
    pub async fn get_usage(&self, id: &AgentId) -> Result<Usage> {
        match self.send_request(request::GetUsage { id: id.clone() }).await {
            Ok(usage) => Ok(usage),
            Err(_) => Ok(self.send_request(request::InspectAgent { id: id.clone() }).await?.usage),
        }
    }

    pub async fn list_names(&self) -> Result<Vec<NameView>> {
        self.send_request(request::ListNames).await
    }

    pub async fn look_up_name(&self, name: &Name) -> Result<NameView> {
        match self.send_request(request::LookUpName { name: name.clone() }).await {
            Ok(entry) => Ok(entry),
            // The name server refuses only a name that is free, if it can be reached at all.
            Err(error) => self.list_names().await.and(Err(map_to_not_found(error))),
        }
    }

    pub fn is_host_owner(&self, owner: &str) -> bool {
        owner == self.config.owner.as_str()
    }

    pub async fn detect_agent_kind(&self, entry: &NameView) -> AgentKind {
        let id =
            entry.agent.parse().ok().filter(|_| entry.active && self.is_host_owner(&entry.owner));
        let Some(id) = id else { return AgentKind::Unknown };
        match tokio::time::timeout(INSPECT_TIMEOUT, self.send_request(request::InspectAgent { id }))
            .await
        {
            Ok(Ok(InspectResult { mut inspection, .. })) => match inspection.calls.pop() {
                // The outermost call of a script has no command.
                Some(call) if call.command == "repository" => {
                    AgentKind::Repository(RepositorySummary(call.variables.into_iter().collect()))
                }
                _ => AgentKind::Other,
            },
            _ => AgentKind::Unknown,
        }
    }

    /// Detects the kinds of the agents in `entries` concurrently.
    pub async fn detect_agent_kinds(
        self: &Arc<Self>,
        entries: &[NameView],
    ) -> BTreeMap<String, AgentKind> {
        let mut kinds = BTreeMap::new();
        for batch in entries.chunks(MAX_CONCURRENT_INSPECTIONS) {
            let inspect = |entry: &NameView| {
                let (console, entry) = (self.clone(), entry.clone());
                async move { (entry.name.clone(), console.detect_agent_kind(&entry).await) }
            };
            kinds.extend(batch.iter().map(inspect).collect::<JoinSet<_>>().join_all().await);
        }
        kinds
    }

    /// Looks up repository `name`. Queries are sent as mail, so this fails for an agent that is
    /// known to be something else.
    pub async fn find_repository(&self, name: &Name) -> Result<Repository> {
        let entry = self.look_up_name(name).await?;
        let summary = match self.detect_agent_kind(&entry).await {
            AgentKind::Repository(summary) => Some(summary),
            AgentKind::Unknown => None,
            AgentKind::Other => {
                return Err(ApiError::not_found(format!("{name} is not a repository")));
            }
        };
        Ok(Repository { name: parse_repository_name(name)?, entry, summary })
    }

    pub fn create_repository_client(&self) -> RepositoryClient<'_> {
        RepositoryClient { home: self.home.directory(), response_timeout: REPOSITORY_TIMEOUT }
    }
}

pub struct Repository {
    pub name: wayfare_co4::Name,
    pub entry: NameView,
    pub summary: Option<RepositorySummary>,
}

pub fn parse_repository_name(name: &Name) -> Result<wayfare_co4::Name> {
    name.as_str().parse().map_err(ApiError::bad_request)
}

fn map_to_not_found(error: ApiError) -> ApiError {
    match error.status {
        StatusCode::CONFLICT => ApiError::not_found(error.message),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_names_are_kept() {
        wayfare_format_check::Schema::default()
            .with_root::<super::Filter>("filter")
            .assert_compatible_with("samples/0.1.0/lookup.schema");
    }
}
