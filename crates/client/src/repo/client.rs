//! Reaches a repository, on whichever host it is, by launching an agent and reading what it prints.

use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;
use wayfare_co4::{
    IfSuspended, Kind, LANGUAGE, MESSAGE_LIMITS, Name, build_creation_program,
    build_request_program,
};
use wayfare_control::{
    AgentId, Client, ControlError, Launch, Log, Outcome, ProcessEnvironment, request,
};
use wayfare_engine::Program;
use wayfare_kqml::{Message, Value};

use super::{Change, RepoError, RepositoryCommand, ResponseRow, Result, Settings};

/// How long a request agent outlives the response timeout, so that it expires if its client has
/// exited.
const LIFETIME_MARGIN: Duration = Duration::from_secs(60);
/// A short timeout, since a listing is useful without the group's vote count.
const TALLY_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends commands and queries to repositories through a home's host.
#[derive(Clone, Copy)]
pub struct RepositoryClient<'a> {
    /// The home whose host launches the request agents.
    pub home: &'a Path,
    /// Timeout for a repository's response.
    pub response_timeout: Duration,
}

/// The result of listing a topic.
pub struct Listing {
    /// The listed rows.
    pub rows: Vec<ResponseRow>,
    /// The group, if it did not respond to the query for outstanding votes.
    pub unresponsive_group: Option<Name>,
}

/// An agent that has been launched, and how much of its output has been read.
struct LaunchedAgent<'a> {
    home: &'a Path,
    client: Client,
    id: AgentId,
    log_position: i64,
}

impl<'a> RepositoryClient<'a> {
    /// Creates a repository, and returns its agent id once it has registered `name`.
    pub async fn create_repository(
        self,
        name: &Name,
        kind: Kind,
        settings: Settings,
    ) -> Result<AgentId> {
        let program = build_creation_program(name, kind, settings.into_message());
        let mut repository = self.launch_agent(program, Launch::FOREVER).await?;
        match timeout(self.response_timeout, repository.read_next_output()).await {
            Ok(ready) => ready.map(|_| repository.id),
            Err(_) => Err(self.abort_request(name, &repository.id).await),
        }
    }

    /// Sends `command` to repository `name`, and returns the initiatives that it began. Returns
    /// `None` if the repository is suspended: the command is then in its mailbox.
    pub async fn send_command(
        self,
        name: &Name,
        command: RepositoryCommand,
        comment: Option<String>,
    ) -> Result<Option<Vec<ResponseRow>>> {
        let rows =
            self.send_request(name, command.into_message(comment), IfSuspended::Queue).await?;
        Ok(rows.map(|rows| rows.into_iter().filter(|row| row.get_kind() == "initiative").collect()))
    }

    /// Returns the ids of the proposals that can be answered. There are none if the repository is
    /// suspended.
    pub async fn list_unanswered_ids(self, name: &Name) -> Result<Vec<String>> {
        let rows = self.send_request(name, Message::new("proposals"), IfSuspended::Fail).await;
        let rows = match rows {
            Err(RepoError::Refused(_)) => None,
            other => other?,
        };
        let unanswered = rows.iter().flatten().filter(|row| row.get_text("status") == "new");
        Ok(unanswered.map(|row| row.get_text("id").to_owned()).collect())
    }

    /// Returns the content of repository `name` as sorted N-Triples.
    pub async fn fetch_content(self, name: &Name) -> Result<String> {
        Ok(self.query_one_row(name, Message::new("show")).await?.get_text("triples").to_owned())
    }

    /// Returns the status of repository `name`.
    pub async fn fetch_status(self, name: &Name) -> Result<ResponseRow> {
        self.query_one_row(name, Message::new("status")).await
    }

    /// Checks `change` against the repository's own content.
    pub async fn test_change(self, name: &Name, change: Change) -> Result<ResponseRow> {
        self.query_one_row(name, change.into_message("test")).await
    }

    /// Checks `change` against the content of the repository's group.
    pub async fn evaluate_change(self, name: &Name, change: Change) -> Result<ResponseRow> {
        self.query_one_row(name, change.into_message("evaluate")).await
    }

    /// Lists `topic`: `status`, `proposals`, `initiatives`, `log`, `history` or `members`.
    pub async fn list_topic(self, name: &Name, topic: &str) -> Result<Listing> {
        let mut rows = self.query_rows(name, Message::new(topic)).await?;
        // Only the group knows who has voted. It reports that only on request, to keep a vote's
        // message count linear.
        let open = rows.iter().find(|row| row.is_under_vote());
        let Some(group) = open.and_then(|row| row.get_text("group").parse().ok()) else {
            return Ok(Listing { rows, unresponsive_group: None });
        };
        let tally = Self { response_timeout: TALLY_TIMEOUT, ..self }
            .query_rows(&group, Message::new("tally"))
            .await;
        if let Ok(calls) = &tally {
            rows.iter_mut().for_each(|row| row.add_tally(name, calls));
        }
        Ok(Listing { rows, unresponsive_group: tally.is_err().then_some(group) })
    }

    async fn query_one_row(self, name: &Name, query: Message) -> Result<ResponseRow> {
        Ok(self.query_rows(name, query).await?.pop().ok_or(ControlError::InvalidResponse)?)
    }

    async fn query_rows(self, name: &Name, query: Message) -> Result<Vec<ResponseRow>> {
        Ok(self.send_request(name, query, IfSuspended::Fail).await?.unwrap_or_default())
    }

    async fn send_request(
        self,
        name: &Name,
        command: Message,
        if_suspended: IfSuspended,
    ) -> Result<Option<Vec<ResponseRow>>> {
        let lifetime = self.response_timeout.saturating_add(LIFETIME_MARGIN);
        let mut request_agent =
            self.launch_agent(build_request_program(name, command, if_suspended), lifetime).await?;
        let Ok(output) = timeout(self.response_timeout, request_agent.read_all_output()).await
        else {
            return Err(self.abort_request(name, &request_agent.id).await);
        };
        // The request agent is internal, and its log may be a copy of the whole repository.
        request_agent.client.send_request(request::ForgetAgent { id: request_agent.id }).await.ok();
        let output = Some(output?).filter(|output| !output.is_empty());
        output.map(|output| parse_rows(&String::from_utf8_lossy(&output))).transpose()
    }

    async fn launch_agent(self, program: Program, lifetime: Duration) -> Result<LaunchedAgent<'a>> {
        let not_serving = || RepoError::NotServing(self.home.display().to_string());
        let mut client = Client::connect(self.home, &[]).await?.ok_or_else(not_serving)?;
        let launch = Launch {
            children: Some(0),
            lifetime: Some(lifetime),
            ..Launch::new(LANGUAGE, program, ProcessEnvironment::for_visitor())
        };
        let id: String =
            client.send_request(request::LaunchAgent { launch: Box::new(launch) }).await?;
        let id = id.parse().map_err(|_| ControlError::InvalidResponse)?;
        Ok(LaunchedAgent { home: self.home, client, id, log_position: 0 })
    }

    /// Kills `agent` after a timeout, and returns the timeout error.
    async fn abort_request(self, name: &Name, agent: &AgentId) -> RepoError {
        if let Ok(Some(mut client)) = Client::connect(self.home, &[]).await {
            client.send_request(request::KillAgent { id: agent.clone() }).await.ok();
        }
        RepoError::TimedOut { name: name.clone(), time: self.response_timeout.into() }
    }
}

impl LaunchedAgent<'_> {
    /// Waits for more output, also across a host restart. Returns `None` once the agent has ended
    /// successfully.
    async fn read_next_output(&mut self) -> Result<Option<Vec<u8>>> {
        let next = request::ReadLog { id: self.id.clone(), after: self.log_position, wait: true };
        let Log { chunks, ended } = loop {
            match self.client.send_request(next.clone()).await {
                Err(lost @ ControlError::ConnectionLost(_)) => {
                    self.client = crate::reconnect_to_host(self.home).await.ok_or(lost)?;
                }
                answer => break answer?,
            }
        };
        if let Some(last) = chunks.last() {
            self.log_position = last.position;
            return Ok(Some(chunks.into_iter().flat_map(|chunk| chunk.bytes).collect()));
        }
        match ended.and_then(|agent| agent.outcome) {
            Some(Outcome::Failed(failure)) => Err(RepoError::Refused(failure.message)),
            Some(Outcome::Stopped(reason)) => Err(RepoError::Refused(reason)),
            _ => Ok(None),
        }
    }

    async fn read_all_output(&mut self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        while let Some(more) = self.read_next_output().await? {
            output.extend(more);
        }
        Ok(output)
    }
}

fn parse_rows(answer: &str) -> Result<Vec<ResponseRow>> {
    let mut answer = Message::parse_with_limits(answer, MESSAGE_LIMITS)
        .map_err(|_| ControlError::InvalidResponse)?;
    match answer.remove("content") {
        Some(Value::List(rows)) => {
            let row = |row: Value| {
                Ok(ResponseRow(row.try_into().map_err(|_| ControlError::InvalidResponse)?))
            };
            rows.into_iter().map(row).collect()
        }
        Some(Value::Text(reason)) => Err(RepoError::Refused(reason)),
        _ => Err(ControlError::InvalidResponse.into()),
    }
}
