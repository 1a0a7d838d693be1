//! A dry run that checks whether this binary can serve a home, without modifying it.

use std::path::Path;
use std::sync::Arc;

use wayfare_engine::Engine;
use wayfare_engine::meter::{self, Interrupt};
use wayfare_policy::LivePolicy;
use wayfare_protocol::{AgentId, Node};

use super::Service;
use crate::agent::journal::SavedAgent;
use crate::home::{Home, StartError, build_node_config};
use crate::store::{Store, backup};
use crate::util::get_current_time;

impl Service {
    /// Reads the configuration, keys and policy of `home`, and restores every agent from a copy of
    /// its store. Returns the number of agents. Another process may be serving the home meanwhile.
    pub fn run_dry_run(home: &Home, engines: &[Arc<dyn Engine>]) -> Result<usize, StartError> {
        let copy = home.directory().join(format!("rehearsal-{}.db", std::process::id()));
        let result = run_dry_run_on_copy(&copy, home, engines);
        std::fs::remove_file(copy).ok();
        result
    }

    /// Copies the store into the home's `backups`, under the version that last wrote it.
    pub fn back_up_store(home: &Home) -> Result<(), StartError> {
        let path = home.get_store_path();
        backup::create_backup(&path).map_err(|cause| StartError::Store { path, cause })
    }
}

fn run_dry_run_on_copy(
    copy: &Path,
    home: &Home,
    engines: &[Arc<dyn Engine>],
) -> Result<usize, StartError> {
    let config = home.load_config()?;
    LivePolicy::open(home.directory())?;
    let wrap_store_error = |cause| StartError::Store { path: home.get_store_path(), cause };
    let mut store = Store::open_copy(&home.get_store_path(), copy).map_err(wrap_store_error)?;
    store.set_host_keys(&home.read_host_keys()?).map_err(wrap_store_error)?;
    store.migrate_payloads();
    let config = build_node_config(config.name, config.owner, None, home.read_host_keys()?);
    let node =
        Node::open(config, get_current_time(), store.read_records().map_err(wrap_store_error)?)?;
    let mut count = 0;
    for id in node.list_local_agents() {
        if let Some(saved) = store.read_state(id).map_err(wrap_store_error)?.first() {
            restore_agent(id, saved, engines)?;
            count += 1;
        }
    }
    Ok(count)
}

fn restore_agent(
    id: &AgentId,
    saved: &[u8],
    engines: &[Arc<dyn Engine>],
) -> Result<(), StartError> {
    let build_error = |cause| StartError::Agent { id: id.to_string(), cause };
    let SavedAgent { language, image, .. } =
        rmp_serde::from_slice(saved).map_err(|error| build_error(error.into()))?;
    let engine = engines.iter().find(|engine| engine.language() == language);
    let engine =
        engine.ok_or_else(|| build_error(format!("it is written in {language:?}").into()))?;
    let restored =
        meter::watch(usize::MAX, &Interrupt::default(), || engine.restore(&image).map(drop));
    let restored = restored.result.map_err(|stop| build_error(stop.into()))?;
    restored.map_err(|error| build_error(error.into()))
}
