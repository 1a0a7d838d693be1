//! The requests that launch, observe and control one agent.

use super::define_request;
use crate::{
    AgentId, AgentView, Command, HopView, InspectResult, Launch, LocalAttachment, Log, Name,
    Response, Usage,
};

define_request! {
    /// Launches an agent. The response is its id.
    LaunchAgent {
        /// The agent's parameters.
        launch: Box<Launch>,
    } -> String;
    command: Command::Launch(launch);
    response: Response::Text(value) => value;
}

define_request! {
    /// Copies a file that a launch will name into the host's cache. The connection's only stream is
    /// that file.
    ImportAttachment {
        /// The file to copy.
        attachment: LocalAttachment,
    } -> ();
    command: Command::ImportAttachment(attachment);
    response: Response::Done => ();
}

define_request! {
    /// Returns an agent's status: with `wait`, once the agent has ended.
    #[derive(Clone)]
    GetStatus {
        /// The agent.
        id: AgentId,
        /// Whether to wait for the agent's end.
        wait: bool,
    } -> AgentView;
    command: Command::Status { id, wait };
    response: Response::Agent(value) => *value;
}

define_request! {
    /// Returns the output after a position, which confirms that the earlier output has been shown.
    #[derive(Clone)]
    ReadLog {
        /// The agent.
        id: AgentId,
        /// The log position after which to read.
        after: i64,
        /// Whether to wait for output or for the agent's end.
        wait: bool,
    } -> Log;
    command: Command::Log { id, after, wait };
    response: Response::Log(value) => value;
}

define_request! {
    /// Returns the end of an agent's output.
    ReadLogTail {
        /// The agent.
        id: AgentId,
        /// The number of bytes to return from the end.
        bytes: u32,
    } -> Log;
    command: Command::Tail { id, bytes };
    response: Response::Log(value) => value;
}

define_request! {
    /// Returns an agent's most recent hops.
    GetTrace {
        /// The agent.
        id: AgentId,
    } -> Vec<HopView>;
    command: Command::Trace { id };
    response: Response::Route(value) => value;
}

define_request! {
    /// Returns an agent's stack, variables and usage.
    InspectAgent {
        /// The agent.
        id: AgentId,
    } -> InspectResult;
    command: Command::Inspect { id };
    response: Response::InspectResult(value) => value;
}

define_request! {
    /// Returns the usage of an agent of any owner that is on this host.
    GetUsage {
        /// The agent.
        id: AgentId,
    } -> Usage;
    command: Command::Usage { id };
    response: Response::Usage(value) => value;
}

define_request! {
    /// Returns each host that sealed a result for an agent, and the result.
    UnsealResults {
        /// The agent.
        id: AgentId,
    } -> Vec<(Name, String)>;
    command: Command::Unseal { id };
    response: Response::Seals(value) => value;
}

define_request! {
    /// Sends a message to an agent.
    SendMessage {
        /// The recipient.
        id: AgentId,
        /// The message code.
        code: i64,
        /// The message text.
        text: String,
    } -> ();
    command: Command::Send { id, code, text };
    response: Response::Done => ();
}

define_request! {
    /// Kills an agent and its descendants, or evicts a visitor.
    KillAgent {
        /// The agent.
        id: AgentId,
    } -> ();
    command: Command::Kill { id };
    response: Response::Done => ();
}

define_request! {
    /// Resumes or abandons an agent whose migration is in doubt.
    SettleMigration {
        /// The agent.
        id: AgentId,
        /// True to resume the agent here, false to abandon it.
        resume: bool,
    } -> ();
    command: Command::Settle { id, resume };
    response: Response::Done => ();
}

define_request! {
    /// Deletes the status and the log of an agent that has ended without leaving this host.
    ForgetAgent {
        /// The agent.
        id: AgentId,
    } -> ();
    command: Command::Forget { id };
    response: Response::Done => ();
}
