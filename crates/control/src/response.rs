//! The wire format of a host's responses.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_policy::PolicySummary;
use wayfare_protocol::{Invitation, Name, RecoverySummary};

use crate::{
    AdminCommandView, AgentCounts, AgentPage, AgentView, Approval, AuditEntry, Explanation, Export,
    HopView, HostMetrics, HostView, InspectResult, Log, NameView, Selected, TargetStatus, Usage,
};

/// A host's response to a [`Command`](crate::Command).
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// The command succeeded.
    Done,
    /// An id or a token.
    Text(String),
    /// Part of an agent's log.
    Log(Log),
    /// One agent.
    Agent(Box<AgentView>),
    /// A list of agents.
    Agents(Vec<AgentView>),
    /// The members of the network.
    Hosts(Vec<HostView>),
    /// An invitation's id and its token.
    Token {
        /// The invitation's id.
        id: String,
        /// The token with which to join.
        token: String,
    },
    /// The known invitations.
    Invitations(Vec<Invitation>),
    /// How long it is since the host heard from each member.
    Contacts(Vec<(Name, Duration)>),
    /// An encoded backup of the membership.
    Membership(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Admin commands and their results.
    Orders(Vec<AdminCommandView>),
    /// What each of several hosts answered.
    Each(Vec<(Name, Response)>),
    /// The requests that await approval.
    Approvals(Vec<Approval>),
    /// Entries of the audit log.
    Audit(Vec<AuditEntry>),
    /// Each host that sealed a result, and the result.
    Seals(Vec<(Name, String)>),
    /// One entry of the name service.
    Name(Box<NameView>),
    /// All entries of the name service.
    Names(Vec<NameView>),
    /// All that the name server stores for a name.
    Export(Box<Export>),
    /// The status of a job on each target.
    Rows(Vec<TargetStatus>),
    /// An agent's most recent hops.
    Route(Vec<HopView>),
    /// An agent's stack, variables and usage.
    #[serde(rename = "Examination")]
    InspectResult(InspectResult),
    /// An agent's budgets.
    Usage(Usage),
    /// The agents that match a selection.
    Selected(Selected),
    /// Agent counts by state and by host.
    #[serde(rename = "Census")]
    AgentCounts(AgentCounts),
    /// The host's metrics.
    #[serde(rename = "Vitals")]
    HostMetrics(HostMetrics),
    /// The command failed, with this reason.
    Refused(String),
    /// One page of agents.
    AgentPage(AgentPage),
    /// An outline of the policy in force.
    Policy(Box<PolicySummary>),
    /// The result of a policy dry run.
    Explanation(Explanation),
    /// The result of recovering a refused store.
    Recovery(RecoverySummary),
}
