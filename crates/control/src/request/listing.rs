//! The requests that list and count agents.

use std::time::Duration;

use super::{HostResults, define_request, extract_each};
use crate::{
    AgentCounts, AgentId, AgentPage, AgentView, Command, Name, PageRequest, Response, Selected,
    Selection,
};

define_request! {
    /// Returns the agent and its descendants that have not ended, once there are none or `timeout`
    /// has expired.
    #[derive(Clone)]
    ListLiveDescendants {
        /// The agent.
        id: AgentId,
        /// How long to wait for them to end.
        timeout: Duration,
    } -> Vec<AgentView>;
    command: Command::ListLiveDescendants { id, timeout };
    response: Response::Agents(value) => value;
}

define_request! {
    /// Returns all agents in one response, or is refused if that would be too large. To list ended
    /// agents, use [`ListAgents`].
    ListAllAgents {
        /// Whether to include ended agents.
        ended_too: bool,
    } -> Vec<AgentView>;
    command: Command::Agents { ended_too };
    response: Response::Agents(value) => value;
}

define_request! {
    /// Returns one page of the agents of this host, or of another device of its owner.
    ListAgents {
        /// The other device, or `None` for this host.
        device: Option<Name>,
        /// The page to return.
        request: PageRequest,
    } -> AgentPage;
    command: Command::ListAgents { device, request };
    response: Response::AgentPage(value) => value;
}

define_request! {
    /// Returns the agents that match a filter.
    SelectAgents {
        /// The filter and the page.
        selection: Selection,
    } -> Selected;
    command: Command::Select(selection);
    response: Response::Selected(value) => value;
}

define_request! {
    /// Counts the agents by state and by host.
    CountAgents -> AgentCounts;
    command: Command::AgentCounts;
    response: Response::AgentCounts(value) => value;
}

define_request! {
    /// Returns a page of agents from each other device of the host's owner.
    ListAgentsOfDevices {
        /// The page to return.
        request: PageRequest,
    } -> HostResults<AgentPage>;
    command: Command::ListAgentsOfDevices(request);
    response: Response::Each(responses) => extract_each::<ListAgents>(responses);
}
