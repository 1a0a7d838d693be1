//! The wire format of the commands that a host accepts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_protocol::{AgentId, InviteOptions, Name};

use crate::{
    AdminInstruction, Launch, LocalAttachment, PageRequest, PolicyQuery, RemoteQuery,
    RolloutOptions, Selection,
};

/// The encoded form of a [`Request`](crate::Request). Every response is sent after what it reports
/// is durable.
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// Encodes [`LaunchAgent`](crate::request::LaunchAgent).
    Launch(Box<Launch>),
    /// Encodes [`ImportAttachment`](crate::request::ImportAttachment).
    #[serde(rename = "Stow")]
    ImportAttachment(LocalAttachment),
    /// Encodes [`RestartHost`](crate::request::RestartHost).
    Restart,
    /// Encodes [`LaunchJob`](crate::request::LaunchJob).
    LaunchJob {
        /// What each copy runs.
        launch: Box<Launch>,
        /// The target selectors.
        targets: Vec<String>,
        /// The rollout options.
        #[serde(rename = "pace")]
        rollout: RolloutOptions,
    },
    /// Encodes [`RetryJob`](crate::request::RetryJob).
    Retry {
        /// The earlier job.
        id: AgentId,
        /// The rollout options to override.
        #[serde(rename = "pace")]
        rollout: RolloutOptions,
    },
    /// Encodes [`ListTargetStatuses`](crate::request::ListTargetStatuses).
    Rows {
        /// The job.
        id: AgentId,
    },
    /// Encodes [`ListLiveDescendants`](crate::request::ListLiveDescendants).
    #[serde(rename = "Survivors")]
    ListLiveDescendants {
        /// The agent.
        id: AgentId,
        /// How long to wait for them to end.
        #[serde(rename = "patience")]
        timeout: Duration,
    },
    /// Encodes [`GetTrace`](crate::request::GetTrace).
    Trace {
        /// The agent.
        id: AgentId,
    },
    /// Encodes [`InspectAgent`](crate::request::InspectAgent).
    Inspect {
        /// The agent.
        id: AgentId,
    },
    /// Encodes [`GetUsage`](crate::request::GetUsage).
    Usage {
        /// The agent.
        id: AgentId,
    },
    /// Encodes [`ReadLogTail`](crate::request::ReadLogTail).
    Tail {
        /// The agent.
        id: AgentId,
        /// The number of bytes to return from the end.
        bytes: u32,
    },
    /// Encodes [`ForgetAgent`](crate::request::ForgetAgent).
    Forget {
        /// The agent.
        id: AgentId,
    },
    /// Encodes [`SelectAgents`](crate::request::SelectAgents).
    Select(Selection),
    /// Encodes [`CountAgents`](crate::request::CountAgents).
    #[serde(rename = "Census")]
    AgentCounts,
    /// Encodes [`GetHostMetrics`](crate::request::GetHostMetrics).
    #[serde(rename = "Vitals")]
    HostMetrics,
    /// Encodes [`ProbeHosts`](crate::request::ProbeHosts).
    #[serde(rename = "CallRoll")]
    ProbeHosts,
    /// Encodes [`ReadLog`](crate::request::ReadLog).
    Log {
        /// The agent.
        id: AgentId,
        /// The log position after which to read.
        after: i64,
        /// Whether to wait for output or for the agent's end.
        wait: bool,
    },
    /// Encodes [`GetStatus`](crate::request::GetStatus).
    Status {
        /// The agent.
        id: AgentId,
        /// Whether to wait for the agent's end.
        wait: bool,
    },
    /// Encodes [`ListAllAgents`](crate::request::ListAllAgents).
    Agents {
        /// Whether to include ended agents.
        ended_too: bool,
    },
    /// Encodes [`KillAgent`](crate::request::KillAgent).
    Kill {
        /// The agent.
        id: AgentId,
    },
    /// Encodes [`SendMessage`](crate::request::SendMessage).
    Send {
        /// The recipient.
        id: AgentId,
        /// The message code.
        code: i64,
        /// The message text.
        text: String,
    },
    /// Encodes [`SettleMigration`](crate::request::SettleMigration).
    Settle {
        /// The agent.
        id: AgentId,
        /// True to resume the agent here, false to abandon it.
        resume: bool,
    },
    /// Encodes [`ListHosts`](crate::request::ListHosts).
    Hosts,
    /// A command about the network or its other hosts.
    Network(NetworkCommand),
    /// Encodes [`RevokeMember`](crate::request::RevokeMember).
    Revoke {
        /// The member's name.
        host: String,
    },
    /// Encodes [`GrantAdmin`](crate::request::GrantAdmin).
    NameAdmin {
        /// The member's name.
        host: String,
    },
    /// Encodes [`SetTags`](crate::request::SetTags).
    SetTags {
        /// The member's name.
        host: String,
        /// The new tags.
        tags: Vec<Name>,
    },
    /// Encodes [`ListApprovals`](crate::request::ListApprovals).
    Approvals,
    /// Encodes [`DecideApproval`](crate::request::DecideApproval).
    Decide {
        /// The request's number.
        number: u32,
        /// Whether it is approved.
        approved: bool,
    },
    /// Encodes [`ReadAuditLog`](crate::request::ReadAuditLog).
    Audit {
        /// Restricts the entries to this owner.
        owner: Option<Name>,
        /// The number of most recent entries.
        last: u32,
    },
    /// Encodes [`UnsealResults`](crate::request::UnsealResults).
    Unseal {
        /// The agent.
        id: AgentId,
    },
    /// A command for the name service.
    Names(NameCommand),
    /// Encodes [`ListAgents`](crate::request::ListAgents).
    ListAgents {
        /// The other device, or `None` for this host.
        device: Option<Name>,
        /// The page to return.
        request: PageRequest,
    },
    /// Encodes [`ListAgentsOfDevices`](crate::request::ListAgentsOfDevices).
    ListAgentsOfDevices(PageRequest),
    /// A query about the policy.
    Policy(PolicyQuery),
}

impl Command {
    /// Returns the agent that the command concerns, if another device of its owner may send the
    /// command.
    pub fn get_agent_id(&self) -> Option<&AgentId> {
        match self {
            Self::Status { id, .. }
            | Self::Log { id, .. }
            | Self::ListLiveDescendants { id, .. }
            | Self::Rows { id }
            | Self::Trace { id }
            | Self::Inspect { id }
            | Self::Kill { id } => Some(id),
            _ => None,
        }
    }

    /// Returns whether the command waits for an update, and so is safe to repeat.
    pub fn is_long_poll(&self) -> bool {
        matches!(self, Self::Status { wait: true, .. } | Self::Log { wait: true, .. })
    }

    /// Whether a host can answer it for a visitor.
    pub fn is_valid_for_visitor(&self) -> bool {
        !self.is_long_poll() && !matches!(self, Self::Log { .. } | Self::Trace { .. })
    }
}

/// A command about the network or its other hosts.
#[derive(Debug, Serialize, Deserialize)]
pub enum NetworkCommand {
    /// Encodes [`CreateInvitation`](crate::request::CreateInvitation).
    Invite(InviteOptions),
    /// Encodes [`ListInvitations`](crate::request::ListInvitations).
    Invitations,
    /// Encodes [`WithdrawInvitation`](crate::request::WithdrawInvitation).
    Withdraw(String),
    /// Encodes [`JoinNetwork`](crate::request::JoinNetwork).
    Join {
        /// The invitation token.
        token: String,
        /// The address at which to join, if not one from the token.
        #[serde(rename = "door")]
        endpoint: Option<String>,
    },
    /// Encodes [`ListHostsWithContacts`](crate::request::ListHostsWithContacts).
    #[serde(rename = "Roster")]
    ListHosts,
    /// Encodes [`MoveNameServer`](crate::request::MoveNameServer).
    MoveNameServer {
        /// The new name server.
        host: String,
        /// Whether to proceed without the old name server's names.
        force: bool,
    },
    /// Encodes [`ExportMembership`](crate::request::ExportMembership).
    Membership,
    /// Encodes [`SendAdminCommand`](crate::request::SendAdminCommand).
    Order {
        /// The target selectors.
        targets: Vec<String>,
        /// The admin command.
        instruction: AdminInstruction,
    },
    /// Encodes [`ListAdminCommands`](crate::request::ListAdminCommands).
    Orders,
    /// Encodes [`QueryHosts`](crate::request::QueryHosts).
    Ask {
        /// The target selectors.
        targets: Vec<String>,
        /// The query.
        question: RemoteQuery,
    },
    /// Lists all agents of the owner's other devices. Only clients of release 0.1.0 send it.
    AgentsOfDevices {
        /// Whether to include ended agents.
        ended_too: bool,
    },
    /// Encodes [`RecoverStore`](crate::request::RecoverStore).
    Recover {
        /// Whether to resume the stored agents.
        resume: bool,
    },
}

/// A command for the name service.
#[derive(Debug, Serialize, Deserialize)]
pub enum NameCommand {
    /// Encodes [`ListNames`](crate::request::ListNames).
    List,
    /// Encodes [`LookUpName`](crate::request::LookUpName).
    Show(Name),
    /// Encodes [`SuspendName`](crate::request::SuspendName).
    Shutdown(Name),
    /// Encodes [`ResumeName`](crate::request::ResumeName).
    Wakeup(Name),
    /// Encodes [`DeleteName`](crate::request::DeleteName).
    Delete(Name),
    /// Encodes [`ExportName`](crate::request::ExportName).
    Export(Name),
    /// Encodes [`GetNameToken`](crate::request::GetNameToken).
    Token(Name),
    /// Encodes [`RevokeNameToken`](crate::request::RevokeNameToken).
    RevokeToken(Name),
}
