//! The three ways in which an agent's task starts: a launch, an inbound migration, and a restart of
//! the host.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::poll_immediate;
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::meter::Stop;
use wayfare_engine::os::OsRequest::{Entropy, Monotonic, Now};
use wayfare_engine::{Program, Request};
use wayfare_os::ProcessEnvironment;
use wayfare_protocol::{
    AgentId, InboundMigration, Launch, MigrationRejection, State, StorageError,
};

use super::handlers::system;
use super::journal::{self, Entry, Fingerprint, Journal, Mark, SavedAgent};
use super::metered::{MeteredAgent, Phase, StepOutcome};
use super::signals::SignalsExt;
use super::stdin::{OpenStdin, SavedStdin, StdinError, detach_stdin};
use super::{
    AgentTask, StopReason, SuspendedState, SystemSession, Terminal, limits, managers, undelivered,
};
use crate::runtime::account::Account;
use crate::runtime::{AgentHandle, CommitDelayGuard, Host, HostState, Signals, UnknownLanguage};

/// An error in launching an agent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchError {
    #[error("the agent can't start: {0}")]
    Stdin(#[from] StdinError),
    #[error(transparent)]
    Language(#[from] UnknownLanguage),
    #[error(transparent)]
    Load(#[from] MigrationRejection),
    #[error("the agent can't be saved: {0}")]
    Save(#[source] Stop),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// An agent that is in memory but not yet registered with the host.
struct LoadedAgent {
    language: &'static str,
    agent: MeteredAgent,
    journal: Journal,
    environment: ProcessEnvironment,
    had_terminal: bool,
    stdin: Option<OpenStdin>,
}

impl LoadedAgent {
    fn launch(
        host: &Host,
        language: &str,
        program: &Program,
        environment: ProcessEnvironment,
        had_terminal: bool,
        saved_stdin: Option<SavedStdin>,
    ) -> Result<Self, LaunchError> {
        let stdin = saved_stdin.as_ref().map(SavedStdin::open).transpose();
        let stdin = stdin?;
        let engine = host.find_engine(language)?;
        let mut agent = MeteredAgent::load(Account::for_home_agent(host), Phase::Running, || {
            engine.launch(program)
        })?;
        let mut journal = Journal::new_disabled();
        if !host.is_ephemeral() {
            let image = agent.capture().map_err(LaunchError::Save)?;
            let (language, environment) = (language.to_owned(), environment.clone());
            journal.reset_to_image(&SavedAgent {
                language,
                image,
                environment,
                had_terminal,
                stdin: saved_stdin,
                mark: None,
                spent: None,
            });
        }
        Ok(Self { language: engine.language(), agent, journal, environment, had_terminal, stdin })
    }

    fn restore(
        host: &Host,
        saved: SavedAgent,
        journal: Journal,
        account: Arc<Account>,
        phase: Phase,
    ) -> Result<Self, MigrationRejection> {
        let engine = host
            .find_engine(&saved.language)
            .map_err(|error| MigrationRejection::Image(error.to_string()))?;
        let agent = MeteredAgent::load(account, phase, || engine.restore(&saved.image))?;
        let stdin = saved.stdin.as_ref().map(SavedStdin::open).transpose();
        let stdin = stdin.map_err(|error| MigrationRejection::Limit(error.to_string()))?;
        let SavedAgent { environment, had_terminal, .. } = saved;
        Ok(Self { language: engine.language(), agent, journal, environment, had_terminal, stdin })
    }

    /// Registers an agent that the protocol has just accepted, and saves it in the same commit.
    fn register_task(
        mut self,
        host: &Arc<Host>,
        core: &mut HostState,
        id: &AgentId,
        may_start: bool,
    ) -> Box<AgentTask> {
        self.journal.save(id, &mut core.changes);
        core.audit_arrival(id);
        let signals = AgentHandle::register(core, id, may_start);
        self.into_task(host, core, id, signals)
    }

    fn into_task(
        mut self,
        host: &Arc<Host>,
        core: &mut HostState,
        id: &AgentId,
        signals: Arc<Signals>,
    ) -> Box<AgentTask> {
        if let Some(handle) = core.local_agents.get_mut(id) {
            handle.account = Arc::downgrade(self.agent.account());
        }
        let node = &core.node;
        let credentials =
            node.get_credentials(id).expect("an agent that has not been removed has credentials");
        self.agent.set_interrupt(&signals.interrupt);
        let mut system =
            SystemSession::new(host, node, credentials, self.environment, self.had_terminal);
        if let Some(stdin) = self.stdin {
            system.set_stdin(host, id, stdin);
        }
        Box::new(AgentTask {
            host: host.clone(),
            id: id.clone(),
            language: self.language,
            signals,
            agent: self.agent,
            is_admission_pending: false,
            idle: None,
            journal: self.journal,
            save_purpose: super::SavePurpose::Transaction,
            system,
            window_guard: None,
        })
    }
}

/// Starts an agent for this host's own user.
pub(crate) fn launch_agent(
    host: &Arc<Host>,
    language: &str,
    program: &Program,
    launch_options: Launch,
    environment: ProcessEnvironment,
    terminal: Option<Terminal>,
    stdin: Vec<u8>,
) -> Result<AgentId, LaunchError> {
    let loaded = LoadedAgent::launch(
        host,
        language,
        program,
        environment,
        terminal.is_some(),
        SavedStdin::new(stdin),
    )?;
    host.update_state(|core| {
        core.node.check_space(loaded.journal.get_unsaved_size())?;
        let id = core.node.launch_agent(launch_options);
        let mut task = loaded.register_task(host, core, &id, true);
        if let Some(terminal) = terminal {
            core.logs.attach_terminal(&id, terminal.shown.clone());
            task.system.attach_terminal(host, &id, terminal);
        }
        task.spawn();
        Ok(id)
    })
}

/// Returns the initial image of `program`, from which a job starts its copies.
pub(crate) fn build_initial_image(
    host: &Host,
    language: &str,
    program: &Program,
) -> Result<Vec<u8>, LaunchError> {
    let engine = host.find_engine(language)?;
    let mut agent = MeteredAgent::load(Account::for_home_agent(host), Phase::Running, || {
        engine.launch(program)
    })?;
    agent.capture().map_err(LaunchError::Save)
}

/// Admits a migrating agent or a new child, or rejects it, which leaves it intact at its source.
pub(crate) fn admit_agent(host: &Arc<Host>, core: &HostState, migration: InboundMigration) {
    let parent = migration.credentials.parent().filter(|_| !migration.credentials.has_left_home());
    let child_environment =
        parent.and_then(|parent| core.local_agents.get(parent)?.child_environment.clone());
    let parent = parent.cloned();
    let host = host.clone();
    host.clone().spawn_agent(async move {
        let environment = match child_environment {
            _ if migration.is_resumed && !migration.credentials.has_left_home() => {
                ProcessEnvironment::from_current_process()
            }
            Some(child_environment) => *child_environment,
            None => load_parent_environment(&host, parent)
                .await
                .unwrap_or_else(ProcessEnvironment::for_visitor),
        };
        if let Err(stop) = undelivered::check_arrival(&host, &migration.credentials).await {
            let rejection = MigrationRejection::Limit(stop.to_string());
            host.update_state(|core| {
                core.node.admit_migration(migration.migration_id, Err(rejection))
            });
            return;
        }
        let Some((mut task, commit_delay)) = load_inbound_agent(&host, migration, environment)
        else {
            return;
        };
        task.is_admission_pending = true;
        let mut task_future = pin!(async {
            let (id, signals) = (&task.id, &task.signals);
            let is_free = |core: &mut HostState| {
                core.local_agents[id].may_start || !core.node.is_execution_deferred(id)
            };
            let was_queued = host.read_state(|core| core.node.is_queued(id));
            if wait_until(&host, signals, is_free).await.is_ok() {
                if was_queued {
                    task.agent.account().reset_wall_time();
                }
                task.run_task().await;
            }
        });
        // Whatever it does before it first waits is committed with its admission.
        let has_ended = poll_immediate(&mut task_future).await.is_some();
        drop(commit_delay);
        if !has_ended {
            task_future.await;
        }
    });
}

fn load_inbound_agent(
    host: &Arc<Host>,
    migration: InboundMigration,
    mut environment: ProcessEnvironment,
) -> Option<(Box<AgentTask>, CommitDelayGuard)> {
    if host.reject_if_not_admitted(&migration) {
        return None;
    }
    let InboundMigration { migration_id, credentials, mut image, is_new_child, is_resumed, .. } =
        migration;
    let mut mark = Some(if is_new_child { Mark::Born } else { Mark::Arrived });
    if is_resumed {
        match SuspendedState::decode(&image.bytes) {
            Ok(packed) => {
                (image.bytes, mark) = (packed.image, packed.mark);
                if let Some(path) =
                    packed.working_directory.filter(|_| !credentials.has_left_home())
                {
                    environment.working_directory =
                        wayfare_engine::os_text::encode_os_string(&path).into();
                    environment.process = packed.process;
                }
            }
            Err(reason) => {
                host.update_state(|core| {
                    core.node.admit_migration(
                        migration_id,
                        Err(MigrationRejection::Image(reason.to_string())),
                    )
                });
                return None;
            }
        }
    }
    let stdin = match detach_stdin(&mut image) {
        Ok(stdin) => stdin,
        Err(error) => {
            host.update_state(|core| {
                core.node.admit_migration(
                    migration_id,
                    Err(MigrationRejection::Image(error.to_string())),
                )
            });
            return None;
        }
    };
    let visitor = host.read_state(|core| system::build_visitor(&core.node, &credentials));
    let account = Account::open(host, &credentials, visitor, None);
    let stdin_charge =
        stdin.as_ref().map_or(Ok(()), |it| account.charge_writes(0, it.bytes.len() as u64));
    let saved = SavedAgent {
        language: image.language,
        image: image.bytes,
        environment,
        had_terminal: false,
        stdin,
        mark,
        spent: account.snapshot_usage(),
    };
    let mut journal = Journal::new_disabled();
    if host.is_ephemeral() {
        journal.set_mark(Fingerprint::default(), Mark::Born);
    } else {
        journal.reset_to_image(&saved);
    }
    let capacity_check = account
        .check_agent_count()
        .and(stdin_charge)
        .map_err(|stop| MigrationRejection::Limit(stop.to_string()));
    match capacity_check
        .and_then(|()| LoadedAgent::restore(host, saved, journal, account, Phase::Resuming))
    {
        Ok(loaded) => host.update_state(|core| {
            let is_admitted = core.node.admit_migration(migration_id, Ok(()));
            is_admitted.then(|| {
                (loaded.register_task(host, core, credentials.id(), false), core.delay_commit(host))
            })
        }),
        Err(rejection) => {
            host.update_state(|core| core.node.admit_migration(migration_id, Err(rejection)));
            None
        }
    }
}

/// Returns the stored process environment of `parent`, for a child that it submitted just before a
/// restart.
async fn load_parent_environment(
    host: &Arc<Host>,
    parent: Option<AgentId>,
) -> Option<ProcessEnvironment> {
    let parent = parent?;
    if host.update_state(|core| core.jobs.contains_key(&parent)) {
        return crate::services::jobs::load_launch(host, &parent)
            .await
            .ok()
            .map(|launch| launch.environment);
    }
    let parts = host.read_store(move |store| store.read_state(&parent)).await.ok()?;
    rmp_serde::from_slice::<SavedAgent>(parts.first()?).ok().map(|saved| saved.environment)
}

/// Resumes the agents that were on this host when it last stopped.
pub(crate) fn resume_all_agents(host: &Arc<Host>, core: &mut HostState, stored: &HashSet<String>) {
    // A child that is still migrating to its first host is handled by the protocol alone.
    let is_ours = |id: &&AgentId| stored.contains(&id.to_string()) || !core.node.is_leaving(id);
    for id in core.node.list_local_agents().filter(is_ours).cloned().collect::<Vec<_>>() {
        if core.jobs.contains_key(&id) {
            super::resume_job(host, id);
        } else {
            resume_agent(host, core, id);
        }
    }
}

/// Runs agent `id` from its stored state, or from its program if it is a service with no state yet.
pub(crate) fn resume_agent(host: &Arc<Host>, core: &mut HostState, id: AgentId) {
    let signals = AgentHandle::register(core, &id, true);
    let (host, manager) = (host.clone(), managers::find_manager(&core.node, &id));
    host.clone().spawn_agent(async move {
        if let Some(manager) = manager {
            return Box::pin(managers::run_manager(&host, &id, &signals, manager)).await;
        }
        match Box::pin(rebuild_task(&host, &id, &signals)).await {
            Ok(task) => task.run_task().await,
            Err(reason) => signals.fail_agent(&host, &id, reason),
        }
    });
}

async fn rebuild_task(
    host: &Arc<Host>,
    id: &AgentId,
    signals: &Arc<Signals>,
) -> Result<Box<AgentTask>, StopReason> {
    // A migrating agent is needed here again only if its jump fails. Polling the outcome of a jump
    // in progress registers it for a wakeup.
    let is_staying = |core: &mut HostState| {
        !(core.node.is_leaving(id)
            && core.node.poll_migration_outcome(id).is_none_or(|it| it.is_pending()))
    };
    wait_until(host, signals, is_staying).await?;
    let was_queued = host.read_state(|core| core.node.is_queued(id));
    wait_until(host, signals, |core| core.node.try_resume_agent(id)).await?;
    let key = id.clone();
    let parts = host
        .read_store(move |store| store.read_state(&key))
        .await
        .map_err(StopReason::from_damage)?;
    let Some((image, entries)) = parts.split_first() else {
        return start_service(host, id, signals);
    };
    let saved: SavedAgent = rmp_serde::from_slice(image).map_err(StopReason::from_damage)?;
    let mark = saved.mark;
    let (credentials, visitor) = signals.update_state(host, |core| {
        let credentials = core
            .node
            .get_credentials(id)
            .expect("an agent that has not been removed has credentials");
        (credentials.clone(), system::build_visitor(&core.node, credentials))
    })?;
    let account = Account::open(host, &credentials, visitor, saved.spent.clone());
    if was_queued {
        account.reset_wall_time();
    }
    let loaded =
        LoadedAgent::restore(host, saved, Journal::new_disabled(), account, Phase::Replaying)?;
    let mut task = signals.update_state(host, |core| {
        core.node.set_activity(id, State::Running);
        loaded.into_task(host, core, id, signals.clone())
    })?;
    let mark = task.replay_journal(entries, mark).await?;
    task.agent.end_replay();
    task.journal = Journal::from_stored(image.len(), entries.iter().map(Vec::len).sum(), mark);
    Ok(task)
}

fn start_service(
    host: &Arc<Host>,
    id: &AgentId,
    signals: &Arc<Signals>,
) -> Result<Box<AgentTask>, StopReason> {
    let provided = |core: &mut HostState| {
        let name = core.node.find_service_name(id)?;
        host.services.iter().find(|service| service.name == name)
    };
    let service = signals
        .update_state(host, provided)?
        .ok_or_else(|| StopReason::from_damage("it has no saved state"))?;
    let environment = ProcessEnvironment::from_current_process();
    let loaded = LoadedAgent::launch(
        host,
        service.language,
        &service.to_program(),
        environment,
        false,
        None,
    )
    .map_err(StopReason::from_damage)?;
    signals.update_state(host, |core| loaded.into_task(host, core, id, signals.clone()))
}

/// Waits until `condition` holds, for an agent that has not run yet.
async fn wait_until(
    host: &Arc<Host>,
    signals: &Signals,
    condition: impl Fn(&mut HostState) -> bool,
) -> Result<(), StopReason> {
    while !signals.update_state(host, &condition)? {
        tokio::select! {
            () = signals.wait_for_wake() => {}
            () = signals.wait_for_removal() => return Err(StopReason::Removed),
            () = host.wait_for_stop_request() => return Err(StopReason::HostStopping),
        }
    }
    Ok(())
}

impl AgentTask {
    /// Blocks an arriving agent until its admission is durable, unless `outcome` has no observable
    /// effect. That holds while it computes, reads the clock or draws random numbers, and for a
    /// jump, which waits for a commit.
    pub(super) async fn await_start(&mut self, outcome: &StepOutcome) -> Result<(), StopReason> {
        if let StepOutcome::Paused
        | StepOutcome::Request(Request::Os(Now | Monotonic | Entropy))
        | StepOutcome::Request(Request::Agent(AgentRequest::Jump { .. })) = outcome
        {
            return Ok(());
        }
        self.is_admission_pending = false;
        wait_until(&self.host, &self.signals, |core| core.local_agents[&self.id].may_start).await
    }

    /// Replays the journal in `parts`, and returns the progress mark of the last request.
    async fn replay_journal(
        &mut self,
        parts: &[Vec<u8>],
        mut mark: Option<Mark>,
    ) -> Result<Option<Mark>, StopReason> {
        for entry in journal::decode_entries(parts) {
            match entry.map_err(StopReason::from_damage)? {
                Entry::Marked { asked: fingerprint, mark: reached } => {
                    self.replay_to_request(fingerprint).await?;
                    mark = Some(reached);
                }
                Entry::StdinOffset(offset) => {
                    if let Some(stdin) = &mut self.system.stdin {
                        stdin.restore_offset(offset).map_err(StopReason::from_damage)?;
                    }
                }
                Entry::Answered { asked: fingerprint, answer } => {
                    let request = self.replay_to_request(fingerprint).await?;
                    self.system.replay_request(&request, &answer);
                    if let Request::Os(request) = &request {
                        let (output, disk) = limits::count_written_bytes(request);
                        self.agent.account().charge_writes(output, disk).ok();
                    }
                    self.agent.reply(&answer)?;
                    mark = None;
                }
            }
        }
        Ok(mark)
    }

    /// Runs the agent to its next request, which must be the one that the journal has an entry for.
    async fn replay_to_request(&mut self, fingerprint: Fingerprint) -> Result<Request, StopReason> {
        loop {
            match self.agent.run().await? {
                StepOutcome::Request(request)
                    if Fingerprint::from_request(&request) == fingerprint =>
                {
                    return Ok(request);
                }
                StepOutcome::Request(_) | StepOutcome::Finished(_) | StepOutcome::Overran => {
                    return Err(StopReason::from_damage(
                        "on replay it did something other than its journal says",
                    ));
                }
                StepOutcome::Paused => {}
            }
        }
    }
}
