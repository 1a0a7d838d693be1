//! The policy in force.
//!
//! The file is not watched. Each use compares its metadata with that of the last read, so any
//! change applies from the next request.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use wayfare_os::{Grant, ProtectedDirectory, ResolvedGrant};

use super::{Policy, PolicyError};

/// File timestamps are coarse, so a stamp is trusted only after it has been unchanged for this
/// long.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(50);

/// A shared handle on a home's policy, which is reloaded when its file changes.
#[derive(Clone)]
pub struct LivePolicy(Arc<Shared>);

struct Shared {
    file: PathBuf,
    protected_directory: Arc<ProtectedDirectory>,
    state: Mutex<State>,
}

struct State {
    policy: Arc<Policy>,
    /// The text that was last read, which may be invalid.
    text: String,
    stamp: Option<FileStamp>,
    /// When `stamp` was first seen. `None` once it is trusted.
    changed_at: Option<Instant>,
}

/// A file's inode, size and time of change.
type FileStamp = (u64, u64, i64, i64);

impl LivePolicy {
    /// Reads the policy of `home`. A missing file grants nothing.
    pub fn open(home: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let file = get_policy_path(home.as_ref());
        let text = read_policy_text(&file)?;
        let state = State {
            policy: Policy::parse(&text, &file)?.into(),
            text,
            stamp: None,
            changed_at: None,
        };
        Ok(Self(Arc::new(Shared {
            file,
            protected_directory: ProtectedDirectory::new(home.as_ref()).into(),
            state: state.into(),
        })))
    }

    /// Returns the latest valid policy. It is the same `Arc` until the file's text changes.
    pub fn get_current(&self) -> Arc<Policy> {
        let stamp =
            fs::metadata(&self.0.file).ok().map(|m| (m.ino(), m.size(), m.ctime(), m.ctime_nsec()));
        let mut state = self.lock_state();
        let is_new = stamp != state.stamp;
        if is_new {
            (state.stamp, state.changed_at) = (stamp, Some(Instant::now()));
        }
        if let Some(since) = state.changed_at {
            let is_stable = since.elapsed() >= TIMESTAMP_RESOLUTION;
            state.changed_at = (!is_stable).then_some(since);
            // An editor truncates the file briefly while saving, which must revoke nothing.
            let is_being_saved = !is_stable && self.was_just_emptied();
            if !is_being_saved && let Err(error) = self.load_if_changed(&mut state) {
                tracing::warn!("the previous policy stays in force: {error}");
            }
        }
        state.policy.clone()
    }

    /// Reloads the file immediately, and returns any error in it.
    pub fn reload(&self) -> Result<(), PolicyError> {
        let text = read_policy_text(&self.0.file)?;
        Policy::parse(&text, &self.0.file)?;
        self.load_if_changed(&mut self.lock_state())
    }

    /// Returns the directory that holds the policy.
    pub fn home(&self) -> &Path {
        self.0.protected_directory.real_path()
    }

    /// Returns the home directory, which visitors cannot access under any policy.
    pub fn protected_directory(&self) -> Arc<ProtectedDirectory> {
        self.0.protected_directory.clone()
    }

    fn was_just_emptied(&self) -> bool {
        let is_recent = |time: std::time::SystemTime| {
            time.elapsed().is_ok_and(|age| age < TIMESTAMP_RESOLUTION)
        };
        fs::metadata(&self.0.file)
            .is_ok_and(|file| file.size() == 0 && file.modified().is_ok_and(is_recent))
    }

    fn load_if_changed(&self, state: &mut State) -> Result<(), PolicyError> {
        let text = read_policy_text(&self.0.file)?;
        if text != state.text {
            state.text = text;
            state.policy = Policy::parse(&state.text, &self.0.file)?.into();
        }
        Ok(())
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn get_policy_path(home: &Path) -> PathBuf {
    home.join("policy.toml")
}

pub(super) fn read_policy_text(file: &Path) -> Result<String, PolicyError> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        result => result.map_err(|reason| PolicyError::File {
            verb: "read",
            file: file.to_owned(),
            reason,
        }),
    }
}

/// Resolves the paths of grants. Symbolic links in directories that visitors can write are not
/// trusted.
pub struct GrantResolver {
    writable: Vec<PathBuf>,
}

impl GrantResolver {
    /// Collects the writable paths from the grants of every owner in `policy`, and from `others`.
    pub fn new(policy: &Policy, others: &[Grant]) -> Self {
        let grants = policy
            .entries
            .values()
            .flat_map(|entry| &entry.rules)
            .map(|rule| &rule.grant)
            .chain(others);
        let writes = grants.filter(|grant| matches!(grant, Grant::Write(_)));
        Self {
            writable: writes
                .map(|grant| ResolvedGrant::new(grant.clone(), &[]).real_path().to_owned())
                .collect(),
        }
    }

    /// Resolves the path of `grant`.
    pub fn resolve_grant(&self, grant: &Grant) -> ResolvedGrant {
        ResolvedGrant::new(grant.clone(), &self.writable)
    }
}
