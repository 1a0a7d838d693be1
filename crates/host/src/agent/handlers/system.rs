//! Serves requests for files, programs, sockets and the time, through the access controller.
//!
//! A request with an external effect takes three steps: a mark is committed to record that it may
//! have begun, it is performed, and its answer is saved. A restarted host that finds the mark
//! without an answer does not perform it again. The script gets `UNKNOWN_OUTCOME` instead.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::sync::watch;
use wayfare_engine::os::{Handle, OsReply, OsRequest};
use wayfare_engine::{AgentFault, Answer, Fault, Reply, Request};
use wayfare_os::{Grant, ProcessEnvironment, Session, Streams};
use wayfare_protocol::{AgentId, Credentials, Name, Node, State, Stream};

use super::approval::ApprovalState;
use crate::access::AccessController;
use crate::agent::journal::{Fingerprint, Mark};
use crate::agent::signals::SignalsExt;
use crate::agent::stdin::{BufferedStdin, OpenStdin, SavedStdin};
use crate::agent::{AgentTask, LONG_WAIT_THRESHOLD, StopReason};
use crate::runtime::Host;

/// How far an agent at home may print ahead of its terminal.
const MAX_UNSHOWN_BYTES: usize = 1 << 20;

/// The standard streams of the `wayfare run` that is waiting for an agent.
pub(crate) struct Terminal {
    pub input: OwnedFd,
    /// Standard output and standard error, unless the command wants all output through the log.
    pub outputs: Option<(OwnedFd, OwnedFd)>,
    /// How much of the log the command has shown. It closes when the command goes away.
    pub shown: watch::Receiver<i64>,
}

pub(in crate::agent) struct SystemSession {
    session: Session,
    pub gate: AccessController,
    pub approvals: ApprovalState,
    /// The answer to `agent_info files`, once there has been one.
    pub files: Option<Vec<String>>,
    root: AgentId,
    terminal: Option<watch::Receiver<i64>>,
    pub had_terminal: bool,
    /// Standard input that was read at launch.
    pub stdin: Option<Box<BufferedStdin>>,
    /// With no store to keep it in, output skips the log.
    prints_directly: bool,
    unshown_bytes: usize,
}

impl SystemSession {
    pub fn new(
        host: &Arc<Host>,
        node: &Node,
        credentials: &Credentials,
        environment: ProcessEnvironment,
        had_terminal: bool,
    ) -> Self {
        let gate = if credentials.has_left_home() {
            let policy = host.get_policy().expect("only a serving host takes in visitors").clone();
            AccessController::for_visitor(
                policy,
                build_visitor(node, credentials),
                parse_launch_grants(node, credentials),
            )
            .with_attachments(crate::services::attachments::list_attachment_paths(
                host,
                credentials,
            ))
        } else {
            AccessController::for_owner()
        };
        Self {
            session: Session::new(environment, create_logged_streams(host, credentials.id())),
            gate,
            approvals: ApprovalState::default(),
            files: None,
            root: credentials.root().clone(),
            terminal: None,
            had_terminal,
            stdin: None,
            prints_directly: false,
            unshown_bytes: 0,
        }
    }

    pub fn set_stdin(&mut self, host: &Arc<Host>, id: &AgentId, (stdin, input): OpenStdin) {
        self.session.set_streams(Streams { input, ..create_logged_streams(host, id) });
        self.stdin = Some(stdin);
    }

    pub fn capture_stdin(&self) -> Option<SavedStdin> {
        self.stdin.as_deref().map(BufferedStdin::capture_state)
    }

    pub fn attach_terminal(&mut self, host: &Arc<Host>, id: &AgentId, terminal: Terminal) {
        let mut streams = create_logged_streams(host, id);
        streams.input = wayfare_os::Stream::Descriptor(terminal.input);
        if let Some((output, errors)) = terminal.outputs {
            streams.output = wayfare_os::Stream::Descriptor(output);
            streams.errors = wayfare_os::Stream::Descriptor(errors);
            self.prints_directly = host.is_ephemeral();
        }
        self.session.set_streams(streams);
        self.terminal = Some(terminal.shown);
    }

    /// Releases a terminal whose command has exited, so that its pipes can close.
    pub fn detach_terminal(&mut self, host: &Arc<Host>, id: &AgentId) {
        self.session.set_streams(create_logged_streams(host, id));
        self.terminal = None;
        self.prints_directly = false;
    }

    pub async fn wait_for_terminal_close(&mut self) {
        match &mut self.terminal {
            Some(shown) => while shown.changed().await.is_ok() {},
            None => std::future::pending().await,
        }
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Drops the session if it can be rebuilt from its process environment.
    pub fn hibernate(&mut self) {
        if !self.session.has_open_resources() && self.stdin.is_none() {
            self.session = Session::default();
        }
    }

    pub fn restore_session(
        &mut self,
        host: &Arc<Host>,
        id: &AgentId,
        environment: ProcessEnvironment,
    ) {
        if !self.session.has_open_resources() && self.stdin.is_none() {
            self.session = Session::new(environment, create_logged_streams(host, id));
        }
    }

    pub fn environment(&self) -> &ProcessEnvironment {
        self.session.process_environment()
    }

    /// Applies a replayed request to the working directory and the environment.
    pub fn replay_request(&mut self, request: &Request, answer: &Answer) {
        if let (Request::Os(request), Ok(Reply::Os(reply))) = (request, answer) {
            self.session.replay_request(request, reply);
        }
    }

    pub fn release_for_migration(&mut self) {
        self.session.release_resources();
    }

    pub(in crate::agent) async fn perform_request(&mut self, request: &OsRequest) -> Answer {
        // Truncated input must not be mistaken for complete input.
        if matches!(request, OsRequest::Read { handle: Handle::STDIN, .. })
            && self.had_terminal
            && self.terminal.is_none()
        {
            let message = "standard input was lost with the `wayfare run` that supplied it";
            return Err(Fault::agent(AgentFault::LeftBehind, message));
        }
        self.gate.perform_request(&mut self.session, request).await.map(Reply::Os)
    }
}

fn create_logged_streams(host: &Arc<Host>, id: &AgentId) -> Streams {
    Streams {
        input: wayfare_os::Stream::Null,
        output: host.create_output_sink(id, Stream::Out),
        errors: host.create_output_sink(id, Stream::Err),
    }
}

pub(in crate::agent) fn build_hop(node: &Node, host: &Name, owner: &str) -> wayfare_policy::Hop {
    let member = node.get_member(host).filter(|member| !member.is_revoked());
    wayfare_policy::Hop {
        host: host.to_string(),
        tags: member.iter().flat_map(|member| member.tags()).map(ToString::to_string).collect(),
        belongs_to_owner: member.is_some_and(|member| member.owner().as_str() == owner),
    }
}

pub(in crate::agent) fn build_visitor(
    node: &Node,
    credentials: &Credentials,
) -> wayfare_policy::Visitor {
    wayfare_policy::Visitor {
        owner: credentials.owner().to_string(),
        host: node.get_own_member().name().to_string(),
        route: credentials
            .list_visited_hosts()
            .map(|host| build_hop(node, host, credentials.owner().as_str()))
            .collect(),
    }
}

/// Returns the grants from `run --allow`, which apply only on the agent's home.
pub(in crate::agent) fn parse_launch_grants(node: &Node, credentials: &Credentials) -> Vec<Grant> {
    let is_home = credentials.home() == node.get_own_member().name();
    let grants = credentials.grants().iter().filter(|_| is_home);
    grants.filter_map(|grant| wayfare_policy::parse_launch_grant(grant).ok()).collect()
}

/// Returns the stream, the bytes and the reply if `request` writes to standard output or standard
/// error.
fn as_print(request: &OsRequest) -> Option<(Stream, &[u8], OsReply)> {
    let (handle, bytes, reply) = match request {
        OsRequest::Write { handle, bytes } => (handle, bytes, OsReply::Done),
        OsRequest::WriteSome { handle, bytes } => {
            (handle, bytes, OsReply::Number(bytes.len() as u64))
        }
        _ => return None,
    };
    match *handle {
        Handle::STDOUT => Some((Stream::Out, bytes, reply)),
        Handle::STDERR => Some((Stream::Err, bytes, reply)),
        _ => None,
    }
}

impl AgentTask {
    pub(in crate::agent) async fn serve_system(
        &mut self,
        fingerprint: Fingerprint,
        request: OsRequest,
    ) -> Result<(), StopReason> {
        if self.system.terminal.as_ref().is_some_and(|shown| shown.has_changed().is_err()) {
            self.system.detach_terminal(&self.host, &self.id);
        }
        self.charge_request(&request).await?;
        let print = as_print(&request);
        let may_write_to_terminal =
            print.is_some() || matches!(request, OsRequest::Run(_) | OsRequest::Spawn(_));
        if let Some((stream, bytes, reply)) = print.filter(|_| !self.system.prints_directly) {
            return self.serve_print(fingerprint, stream, bytes, reply).await;
        }
        if may_write_to_terminal && self.system.terminal.is_some() {
            self.host.wait_until_displayed(&self.system.root).await;
        }
        self.system.gate.expire_grants();
        if request.is_effect() && !self.host.is_ephemeral() {
            return self.run_effect(fingerprint, &request).await;
        }
        let sleeps = self.is_sleep(&request);
        if sleeps {
            self.update_state(|core, id, _| core.node.set_activity(id, State::Sleeping))?;
        }
        let answer = self.perform_request(&request).await?;
        if sleeps {
            self.update_state(|core, id, _| core.node.set_activity(id, State::Running))?;
        }
        self.send_answer(fingerprint, &answer)
    }

    /// Returns whether the agent counts as sleeping while it waits for `request`. For a copy that
    /// heads a job queue, every wait of its event loop counts, unless it has a program running.
    fn is_sleep(&self, request: &OsRequest) -> bool {
        let OsRequest::Poll { watches, timeout } = request else { return false };
        if watches.is_empty() && timeout.is_some_and(|timeout| timeout >= LONG_WAIT_THRESHOLD) {
            return true;
        }
        request.may_block()
            && (watches.is_empty() || !self.system.session.has_programs())
            && self.host.read_state(|core| core.node.is_queue_head(&self.id))
    }

    /// Re-evaluates a visitor's route, since a host on it may have been revoked or lost a tag.
    pub(in crate::agent) fn review_route(&mut self) -> Result<(), StopReason> {
        let current_visitor = self.update_state(|core, id, _| {
            Some(build_visitor(&core.node, core.node.get_credentials(id)?))
        })?;
        self.system.gate.update_route(current_visitor.ok_or(StopReason::Removed)?);
        Ok(())
    }

    pub(in crate::agent) async fn perform_request(
        &mut self,
        request: &OsRequest,
    ) -> Result<Answer, StopReason> {
        loop {
            let answer = self.perform_once(request).await;
            if let Some(answer) = self.resolve_access_result(answer).await? {
                if let Some(offset) = self.system.stdin.as_mut().and_then(|it| it.poll_offset()) {
                    self.journal.record_stdin_offset(offset);
                }
                return Ok(answer);
            }
        }
    }

    async fn serve_print(
        &mut self,
        fingerprint: Fingerprint,
        stream: Stream,
        bytes: &[u8],
        reply: OsReply,
    ) -> Result<(), StopReason> {
        if self.system.unshown_bytes > MAX_UNSHOWN_BYTES {
            self.host.wait_until_displayed(&self.system.root).await;
            self.system.unshown_bytes = 0;
        }
        self.system.unshown_bytes += bytes.len();
        let printed = |()| Ok(Reply::Os(reply.clone()));
        self.run_transaction(fingerprint, |core, id| {
            core.print_output(id, stream, bytes).map(printed)
        })
        .await
    }

    async fn run_effect(
        &mut self,
        fingerprint: Fingerprint,
        request: &OsRequest,
    ) -> Result<(), StopReason> {
        if self.journal.mark() == Some(Mark::Effect) {
            return self.send_answer(fingerprint, &Err(self.build_unknown_outcome_fault(request)));
        }
        loop {
            let admitted = self.system.gate.authorize_request(&self.system.session, request);
            match self.resolve_access_result(admitted).await? {
                Some(Ok(())) => break,
                Some(Err(denial)) => return self.send_answer(fingerprint, &Err(denial)),
                None => {}
            }
        }
        self.begin_effect(fingerprint).await?;
        let answer = self.perform_request(request).await?;
        self.end_effect(fingerprint, &answer)
    }

    pub(in crate::agent) async fn begin_effect(
        &mut self,
        fingerprint: Fingerprint,
    ) -> Result<(), StopReason> {
        self.signals.set_in_effect(true);
        self.journal.set_mark(fingerprint, Mark::Effect);
        self.save_state()?;
        self.host.wait_until_durable().await;
        Ok(())
    }

    pub(in crate::agent) fn end_effect(
        &mut self,
        fingerprint: Fingerprint,
        answer: &Answer,
    ) -> Result<(), StopReason> {
        self.send_answer(fingerprint, answer)?;
        self.signals.set_in_effect(false);
        self.save_state()
    }

    /// Performs `request` once, answering inspections while it waits, for example for a program
    /// that hangs.
    async fn perform_once(&mut self, request: &OsRequest) -> Answer {
        let mut performing = std::pin::pin!(self.system.perform_request(request));
        loop {
            tokio::select! {
                biased;
                answer = &mut performing => return answer,
                () = self.signals.wait_for_wake() => self.signals.answer_inspections(&mut self.agent),
            }
        }
    }

    fn build_unknown_outcome_fault(&self, request: &OsRequest) -> Fault {
        let host = self.host.update_state(|core| core.node.get_own_member().name().clone());
        let operation = match request {
            OsRequest::Run(_) | OsRequest::Spawn(_) => "a program, which may or may not have run",
            _ => "a change to a file, which may or may not have been made",
        };
        let message =
            format!("{host} restarted during {operation}. It was not repeated: check, then go on");
        Fault::agent(AgentFault::UnknownOutcome, message)
    }
}
