//! Builds the control API's views of agents and hosts.

use wayfare_control::{AgentView, HostView, Outcome};
use wayfare_protocol::{AgentExit, AgentId, Member, Node, Status};

use crate::util::get_current_time;

pub(super) fn build_agent_view(node: &Node, status: &Status) -> AgentView {
    build_agent_view_with(node, status, |ending| ending.into())
}

pub(super) fn build_agent_view_with(
    node: &Node,
    status: &Status,
    outcome: fn(&AgentExit) -> Outcome,
) -> AgentView {
    AgentView {
        id: status.id.to_string(),
        state: status.state.to_string(),
        typed_state: Some(status.state),
        host: status.host.to_string(),
        bound_for: status.destination.as_ref().map(ToString::to_string),
        owner: node.get_own_member().owner().to_string(),
        parent: status.parent.as_ref().map(ToString::to_string),
        hops: status.hops,
        started: Some(status.started.as_millis()),
        outcome: status.ending().map(outcome),
        kill_requested: status.ending().is_none()
            && iter_lineage(node, status).any(|status| status.kill_requested),
    }
}

pub(super) fn build_visitor_view(node: &Node, id: &AgentId) -> Option<AgentView> {
    let credentials = node.get_credentials(id)?;
    let state = node.get_agent_state(id)?;
    Some(AgentView {
        id: id.to_string(),
        state: state.to_string(),
        typed_state: Some(state),
        host: node.get_own_member().name().to_string(),
        bound_for: None,
        owner: credentials.owner().to_string(),
        parent: credentials.parent().map(ToString::to_string),
        hops: credentials.hops(),
        started: None,
        outcome: None,
        kill_requested: false,
    })
}

pub(super) fn list_host_views(node: &Node) -> Vec<HostView> {
    let queued = node.count_queued_by_host();
    let view = |member: &Member| HostView {
        name: member.name().to_string(),
        owner: member.owner().to_string(),
        address: member.address().map(ToOwned::to_owned),
        link: node.get_link_state(member.name()).to_string(),
        typed_link: Some(node.get_link_state(member.name()).into()),
        tags: member.tags().iter().map(ToString::to_string).collect(),
        admin: member.is_admin(),
        revoked: member.is_revoked(),
        key: member.key().to_string(),
        name_server: member.name() == node.get_name_server(),
        version: member.version().to_owned(),
        last_contact: (member.name() != node.get_own_member().name())
            .then(|| {
                Some((get_current_time() - node.get_last_contact_age(member.name())?).as_millis())
            })
            .flatten(),
        conflict: node.get_conflict(member.name()),
        queued: queued.get(member.name()).copied().unwrap_or_default(),
    };
    node.iter_members().map(view).collect()
}

/// Returns `status` followed by those of its ancestors. Their number is capped, since other hosts
/// report them.
pub(super) fn iter_lineage<'a>(
    node: &'a Node,
    status: &'a Status,
) -> impl Iterator<Item = &'a Status> {
    const MAX_GENERATIONS: usize = 256;
    let parent = move |status: &&'a Status| node.get_status(status.parent.as_ref()?);
    // The root is appended in case the home has no status for an intermediate generation.
    std::iter::successors(Some(status), parent)
        .take(MAX_GENERATIONS)
        .chain(node.get_status(&status.root))
}
