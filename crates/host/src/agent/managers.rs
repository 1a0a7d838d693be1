//! The resource managers as agents, and the scripts that can replace them.
//!
//! The access controller reads the policy directly, so an ordinary access costs no message. A
//! manager's agent is created only when it is sent a message. It returns the decision that the
//! access controller would get, but has no access to the controller, so that decision changes no
//! grant list.

mod explain;
mod script;

use std::path::Path;
use std::sync::Arc;
use std::task::Poll;

use wayfare_engine::agent::{Address, Message};
use wayfare_policy::{Manager, Visitor};
use wayfare_protocol::{AgentId, Launch, Node, State};

pub(crate) use explain::explain_request;

use super::StopReason;
use super::handlers::system::{build_hop, build_visitor, parse_launch_grants};
use super::signals::SignalsExt;
use crate::access::{
    AccessQuery, Escalation, ManagerDecision, PolicyDecision, PolicyManager, QueryError,
};
use crate::runtime::{Host, Signals};

/// The code that a manager's launch certificate names.
const CODE: &[u8] = b"resource manager";
const MAX_QUESTION_BYTES: usize = 64 << 10;

pub(crate) fn register_services(node: &mut Node) {
    for manager in Manager::ALL {
        node.register_service(manager.name(), CODE);
    }
}

/// Returns the manager that agent `id` is, or `None` for a user's agent that has only taken its
/// name.
pub(super) fn find_manager(node: &Node, id: &AgentId) -> Option<Manager> {
    let manager = Manager::from_name(node.find_service_name(id)?)?;
    (*node.get_credentials(id)?.code() == Launch::new(CODE).code).then_some(manager)
}

/// Answers a manager's mail until the host stops.
pub(super) async fn run_manager(
    host: &Arc<Host>,
    id: &AgentId,
    signals: &Signals,
    manager: Manager,
) {
    tokio::select! {
        _ = answer_mail(host, id, signals, manager) => {}
        () = signals.wait_for_removal() => {}
        () = host.wait_for_stop_request() => {}
    }
}

async fn answer_mail(
    host: &Arc<Host>,
    id: &AgentId,
    signals: &Signals,
    manager: Manager,
) -> Result<(), StopReason> {
    signals.update_state(host, |core| core.node.set_activity(id, State::Receiving))?;
    loop {
        let received =
            signals.update_state(host, |core| core.node.receive_message(id, None, |_| 100))?;
        let Poll::Ready(Ok(message)) = received else {
            signals.wait_for_wake().await;
            continue;
        };
        // Other codes are errors, and two services must not answer each other's errors
        // indefinitely.
        if message.code == 0 {
            let (code, text) = match decide_question(host, manager, &message).await {
                ManagerDecision::Deny(reason) => (1, format!("deny {reason}")),
                decision => (0, decision.as_str().to_owned()),
            };
            // The answer is dropped if the sender's mailbox is full, so that it blocks no other
            // sender.
            let to = Address::Word(message.from);
            signals
                .update_state(host, |core| drop(core.node.send_message(id, &to, code, &text)))?;
        }
        host.wait_for_commit_capacity().await;
        tokio::task::yield_now().await;
    }
}

async fn decide_question(host: &Arc<Host>, manager: Manager, message: &Message) -> ManagerDecision {
    let question = match parse_question(&message.text) {
        Ok(question) if question.get_manager() == manager => question,
        Ok(question) => {
            return ManagerDecision::Deny(format!("ask the {} manager", question.get_manager()));
        }
        Err(error) => return ManagerDecision::Deny(error.to_string()),
    };
    let Ok(sender) = message.from.parse() else {
        return ManagerDecision::Deny("unknown sender".into());
    };
    let visitor_info = host.update_state(|core| match core.node.get_credentials(&sender) {
        Some(credentials) if !credentials.has_left_home() => None,
        Some(credentials) => Some((
            build_visitor(&core.node, credentials),
            parse_launch_grants(&core.node, credentials),
        )),
        None => Some((build_remote_visitor(&core.node, message), Vec::new())),
    });
    let Some(((requester, grants), policy)) = visitor_info.zip(host.get_policy()) else {
        return ManagerDecision::Grant;
    };
    match PolicyManager::new(policy.clone(), requester.clone(), grants).decide_query(&question) {
        PolicyDecision::Grant(_) => ManagerDecision::Grant,
        PolicyDecision::Deny(reason) => ManagerDecision::Deny(reason),
        PolicyDecision::Escalate(escalation) => {
            decide_escalation(host, &sender, &requester, &escalation).await
        }
    }
}

/// Returns the visitor that a remote sender would be if it came directly from the host where it
/// sent `message`.
fn build_remote_visitor(node: &Node, message: &Message) -> Visitor {
    let (owner, server) = (&message.security.owner, message.security.server.parse());
    Visitor {
        owner: owner.clone(),
        host: node.get_own_member().name().to_string(),
        route: server.iter().map(|server| build_hop(node, server, owner)).collect(),
    }
}

/// Reads the words that `require` takes, of which the second may be in braces.
fn parse_question(text: &str) -> Result<AccessQuery, QueryError> {
    if text.len() > MAX_QUESTION_BYTES {
        return Err(QueryError::TooLong(MAX_QUESTION_BYTES));
    }
    let (kind, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    let rest = rest.trim_start();
    let (target, quantity) = match rest.split_once(' ') {
        Some((target, quantity)) if kind == "time" => (target, Some(quantity)),
        _ => (rest.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(rest), None),
    };
    AccessQuery::parse(kind, target, quantity, Path::new("/"))
}

/// Returns the manager's decision on `escalation`: its script's result, or the policy's if there is
/// no script.
pub(super) async fn decide_escalation(
    host: &Arc<Host>,
    id: &AgentId,
    requester: &Visitor,
    escalation: &Escalation,
) -> ManagerDecision {
    let Some(file) = &escalation.script else { return escalation.recommendation.clone() };
    let route: Vec<_> = requester.route.iter().map(|hop| hop.host.as_str()).collect();
    let context_args = [
        requester.owner.clone(),
        id.to_string(),
        route.join(" "),
        escalation.recommendation.as_str().into(),
    ];
    let answer =
        script::run_script(host, file, [&context_args[..], &escalation.to_words()].concat()).await;
    let (Visitor { host, owner, .. }, manager) = (requester, escalation.get_manager());
    let refusal = |reason: &str| {
        let question = &escalation.query;
        format!("the {manager} manager of {host} does not let {owner}'s agent {question}{reason}")
    };
    let failure = match answer.as_deref().map(|text| text.trim().split_once(' ').ok_or(text.trim()))
    {
        Ok(Err("grant")) => return ManagerDecision::Grant,
        Ok(Err("ask")) => return ManagerDecision::Ask,
        Ok(Err("deny")) if matches!(escalation.recommendation, ManagerDecision::Deny(_)) => {
            return escalation.recommendation.clone();
        }
        Ok(Err("deny")) => return ManagerDecision::Deny(refusal("")),
        Ok(Ok(("deny", reason))) => return ManagerDecision::Deny(refusal(&format!(": {reason}"))),
        Ok(_) => "its result is not grant, ask or deny".to_owned(),
        Err(error) => error.to_string(),
    };
    // The script is the owner's, so what went wrong in it is not for a visitor to read.
    tracing::warn!(
        "the {manager} manager, {}: {}",
        file.display(),
        wayfare_control::text::escape_line(&failure)
    );
    ManagerDecision::Deny(refusal(": the manager failed, and the host's log says why"))
}
