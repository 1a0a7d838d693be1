//! `wayfare policy explain`: a dry run of one request by a hypothetical visitor.
//!
//! The visitor's route is built from the member directory, and its request goes through a real
//! [`AccessController`] and the managers' scripts. No decision is made here. The gate's audit events are discarded.

use std::path::Path;
use std::sync::Arc;

use wayfare_engine::Fault;
use wayfare_engine::os::{Input, OsRequest, Output, Pipeline, Stage};
use wayfare_os::{Grant, Permission, ProcessEnvironment, Session, Streams, can_confine};
use wayfare_policy::{
    GrantArguments, GrantKind, Hop, LivePolicy, Manager, Policy, PolicyError, Visitor,
    build_minimal_grant,
};
use wayfare_protocol::{AgentId, Name, Node};

use crate::access::{AccessController, DryRunRequest, Grantor, ManagerDecision};
use crate::agent::handlers::system::build_hop;
use crate::runtime::Host;

/// Returns the decision on the request in `words`, with its reason. A relative path starts from
/// `directory`. Call it on a worker thread, since it may run a manager's script.
pub(crate) async fn explain_request(
    host: &Arc<Host>,
    live_policy: &LivePolicy,
    words: &GrantArguments,
    directory: &Path,
) -> Result<String, PolicyError> {
    let request = parse_request(GrantKind::parse(&words.kind)?, &words.what, directory)?;
    let owner = wayfare_policy::parse_owner_name(&words.owner)?;
    let (visitor, owns_host, notes) = host.update_state(|core| {
        let mut notes = Vec::new();
        let visitor = build_visitor(&core.node, &owner, &words.via, &mut notes)?;
        Ok::<_, PolicyError>((visitor, core.node.get_own_member().owner().as_str() == owner, notes))
    })?;
    let mut lines = vec![decide_request(host, live_policy, &visitor, &request, directory).await];
    if !live_policy.get_current().is_owner_admitted(&owner, owns_host) {
        let refusal = format!(
            "denied: {owner}'s agents may not enter. To permit it, run on {}: wayfare admit {}",
            visitor.host,
            wayfare_policy::quote_shell_word(&owner)
        );
        lines = vec![refusal, format!("note: for an agent that is already here, {}", lines[0])];
    }
    lines.extend(notes);
    if owns_host && words.via.is_empty() {
        let host_name = &visitor.host;
        lines.push(format!("note: an agent that has never left {host_name} needs no grant"));
    }
    if let Err(error) = live_policy.reload() {
        lines.push(format!("warning: the previous policy stays in force: {error}"));
    }
    Ok(lines.join("\n"))
}

async fn decide_request(
    host: &Arc<Host>,
    live_policy: &LivePolicy,
    visitor: &Visitor,
    request: &DryRunRequest,
    directory: &Path,
) -> String {
    let environment = ProcessEnvironment {
        working_directory: directory.to_owned(),
        ..ProcessEnvironment::for_visitor()
    };
    let session = Session::new(environment, Streams::default());
    let mut gate = AccessController::for_visitor(live_policy.clone(), visitor.clone(), Vec::new());
    // Agents are numbered from 1, so a script can tell a dry run from a real request.
    let id: AgentId = format!("{}/0", visitor.host).parse().expect("the host's name is valid");
    let (mut last_permission, mut needs_approval) = (None, false);
    let os_error = loop {
        let fault = match gate.check_request(&session, request, &mut last_permission) {
            Ok(()) => break None,
            Err(Fault::Os(error)) if last_permission.is_some() => break Some(error),
            Err(fault) => fault,
        };
        let Some(escalation) = gate.take_escalation() else { return format!("denied: {fault}") };
        let grantor = match super::decide_escalation(host, &id, visitor, &escalation).await {
            ManagerDecision::Deny(reason) => return format!("denied: {reason}"),
            ManagerDecision::Grant => Grantor::Script,
            ManagerDecision::Ask => Grantor::Owner,
        };
        // The dry run continues as if approved, since the rest of the path may still be denied.
        needs_approval |= grantor == Grantor::Owner;
        if let Err(fault) = gate.apply_approval(escalation, grantor) {
            return format!("denied: {fault}");
        }
    };
    let Some(permission) = last_permission else {
        return match request {
            DryRunRequest::Use(_) => "allowed: this needs no grant".into(),
            DryRunRequest::Run(_) => "denied: the program's name is not a valid path".into(),
        };
    };
    let decision = describe_grant(&live_policy.get_current(), visitor, &permission, needs_approval);
    match os_error {
        Some(error) => format!("{decision}\nnote: the path can't be opened now: {error}"),
        None => decision,
    }
}

/// Names the rule or the script that granted `need`, or that referred it to the host's owner.
fn describe_grant(
    policy: &Policy,
    visitor: &Visitor,
    permission: &Permission,
    needs_approval: bool,
) -> String {
    let (grant, rule) = match policy.find_deciding_rule(visitor, permission) {
        Some((rule, description)) => (rule.grant.clone(), Some(description)),
        None => (build_minimal_grant(permission, true), None),
    };
    if matches!(&grant, Grant::Exec(program) if program.confine) && !can_confine() {
        return format!("denied: the program must be confined, and {} can't confine", visitor.host);
    }
    let manager = Manager::from_grant(&grant);
    let script = policy
        .get_manager_script(manager)
        .map(|file| format!("by the {manager} manager, {file:?}"));
    let reasons: Vec<_> = script.into_iter().chain(rule).collect();
    let outcome = if needs_approval { "put to the host's owner" } else { "allowed" };
    format!("{outcome}: {}", reasons.join(". The policy says: "))
}

/// Builds the request that an agent would make. Paths are passed on as typed, for the gate to resolve.
fn parse_request(
    kind: GrantKind,
    arguments: &[String],
    directory: &Path,
) -> Result<DryRunRequest, PolicyError> {
    let run_program = |words: Vec<String>| {
        DryRunRequest::Run(OsRequest::Run(Pipeline {
            stages: vec![Stage { words, merge_errors: false }],
            input: Input::Bytes(Vec::new()),
            output: Output::Capture,
            errors: Output::SameAsOutput,
        }))
    };
    // `GrantKind::parse_permission` reads the long forms, and rejects `~`, `*` and an empty word with a reason.
    let is_literal = |word: &str| !word.is_empty() && !word.starts_with(['{', '[', '~', '*']);
    Ok(match (kind, arguments) {
        (GrantKind::Read, [path]) if is_literal(path) => {
            DryRunRequest::Use(Permission::Read(directory.join(path)))
        }
        (GrantKind::Write, [path]) if is_literal(path) => {
            DryRunRequest::Use(Permission::Write(directory.join(path)))
        }
        (GrantKind::Exec, [line]) if is_literal(line) => run_program(
            wayfare_policy::split_command(line, directory).unwrap_or_else(|| arguments.to_vec()),
        ),
        (GrantKind::Exec, [program, ..]) if is_literal(program) => run_program(arguments.to_vec()),
        _ => match kind.parse_permission(arguments, directory)? {
            Permission::Exec { program, arguments } => {
                run_program([vec![program.display().to_string()], arguments].concat())
            }
            permission => DryRunRequest::Use(permission),
        },
    })
}

/// Builds an agent of `owner` that has run on its home, on the hosts in `via` and on this host.
fn build_visitor(
    node: &Node,
    owner: &str,
    via: &[String],
    notes: &mut Vec<String>,
) -> Result<Visitor, PolicyError> {
    let host_name = node.get_own_member().name();
    let mut route = Vec::new();
    for word in via.iter().flat_map(|word| word.split(',')) {
        route.push(parse_hop(node, owner, word, notes)?);
    }
    let owned_hosts =
        node.iter_members().filter(|it| it.owner().as_str() == owner && !it.is_revoked());
    match owned_hosts.map(|member| member.name()).min_by_key(|name| *name == host_name) {
        Some(_) if route.iter().any(|hop| hop.belongs_to_owner) => {}
        Some(home) => route.push(build_hop(node, home, owner)),
        None if owner == "*" => {}
        None => notes.push(format!("note: no member of this network belongs to {owner}")),
    }
    route.push(build_hop(node, host_name, owner));
    // Credentials list their hosts sorted and without duplicates.
    route.sort_by(|left, right| left.host.cmp(&right.host));
    route.dedup();
    Ok(Visitor { owner: owner.to_owned(), host: host_name.to_string(), route })
}

/// Parses `HOST`, `HOST:TAG...` for a host with additional tags, `tag:TAG` for another owner's host
/// with that tag, or `*` for one with no tag.
fn parse_hop(
    node: &Node,
    owner: &str,
    word: &str,
    notes: &mut Vec<String>,
) -> Result<Hop, PolicyError> {
    if word == "*" {
        return Ok(Hop { host: word.to_owned(), ..Hop::default() });
    }
    let names: Result<Vec<Name>, _> = word.split(':').map(str::parse).collect();
    let names = names.map_err(|error| PolicyError::Usage(error.to_string()))?;
    let (name, tags) = (&names[0], names[1..].iter().map(Name::to_string));
    if name.as_str() == "tag" && names.len() > 1 {
        let host = format!("tag:{}", names[1]);
        return Ok(Hop { host, tags: tags.collect(), belongs_to_owner: false });
    }
    match node.get_member(name) {
        None => notes.push(format!("note: this network has no host named {name}")),
        Some(member) if member.is_revoked() => notes.push(format!("note: {name} is revoked")),
        Some(_) => {}
    }
    let mut member_hop = build_hop(node, name, owner);
    member_hop.tags.extend(tags);
    Ok(member_hop)
}
