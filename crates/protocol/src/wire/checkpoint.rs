//! Positions in the history of a host's store, and how two of them relate.
//!
//! A history is a list of *runs*, one for each start of the host that reached a peer. Each run has
//! a random id and counts its commits in *steps*. A host reveals a position only after it is
//! durable, so the true successor of a store contains every position that a peer has seen. A
//! position that it does not contain proves a fork: the store was rolled back or cloned.

use std::cmp::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::types::limits::RETENTION;
use crate::types::time::DAY;
use crate::wire::codec::at_most;
use crate::{Name, SecretKey, Time};

/// How many of its latest runs a host lists in a checkpoint.
pub(crate) const MAX_LISTED_RUNS: usize = 16;

/// A message authentication code under the host's first key, which every copy of its home has.
/// Without it, any member could make a host refuse itself.
type Mac = [u8; 16];

fn compute_mac(key: &SecretKey, purpose: &str, value: &impl Serialize) -> Mac {
    let mut mac = Mac::default();
    mac.copy_from_slice(&key.derive_secret(purpose, value)[..size_of::<Mac>()]);
    mac
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The index of the run in the store's history, from 1.
    pub number: u64,
    pub id: u64,
    pub started: Time,
    pub step: u64,
}

/// The step of a run, for a peer that already has a [`Checkpoint`] of that run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub run_id: u64,
    step: u64,
    mac: Mac,
}

impl Progress {
    pub fn new(run: &Run, key: &SecretKey) -> Self {
        let mac = compute_mac(key, "progress", &(run.id, run.step));
        Self { run_id: run.id, step: run.step, mac }
    }
}

/// A position in the history of a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// Identifies the MAC key. It changes only when the member is enrolled again with new keys.
    pub key_id: Mac,
    /// The time of the last `restore` or `recover`. A later epoch supersedes all earlier ones.
    pub epoch: Option<Time>,
    /// The latest runs, oldest first. The step of the last one is in `progress`.
    #[serde(deserialize_with = "at_most::<MAX_LISTED_RUNS, _, _>")]
    runs: Vec<Run>,
    mac: Mac,
    progress: Progress,
}

/// How one history relates to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// It is a strict prefix of the other.
    Ancestor,
    /// It equals or extends the other.
    Descendant,
    /// They have forked, and this branch takes precedence.
    WinningBranch,
    LosingBranch,
    /// They have no run number in common.
    Disjoint,
}

/// Compares two lists of runs. Of two branches, the one that continued first from the fork wins,
/// so every host that compares them picks the same one, and a restored snapshot loses.
pub(crate) fn compare_runs(left: &[Run], right: &[Run]) -> Relation {
    let choose_branch =
        |wins: bool| if wins { Relation::WinningBranch } else { Relation::LosingBranch };
    let last_number = |runs: &[Run]| runs.last().map(|run| run.number);
    let (left_end, right_end) = (last_number(left), last_number(right));
    let mut has_common_run = false;
    for other in right {
        let Some(run) = left.iter().find(|run| run.number == other.number) else { continue };
        has_common_run = true;
        if run.id != other.id {
            return choose_branch((run.started, run.id) < (other.started, other.id));
        }
        match run.step.cmp(&other.step) {
            Ordering::Equal => {}
            Ordering::Less if left_end == Some(run.number) => return Relation::Ancestor,
            Ordering::Greater if right_end == Some(run.number) => return Relation::Descendant,
            ordering => return choose_branch(ordering.is_gt()),
        }
    }
    match has_common_run {
        false => Relation::Disjoint,
        true if left_end < right_end => Relation::Ancestor,
        true => Relation::Descendant,
    }
}

impl Checkpoint {
    /// Returns `None` if `runs` is empty.
    pub fn new(epoch: Option<Time>, mut runs: Vec<Run>, key: &SecretKey) -> Option<Self> {
        let current = runs.last_mut()?;
        let progress = Progress::new(current, key);
        current.step = 0;
        let mac = compute_mac(key, "checkpoint", &(epoch, &runs));
        Some(Self { key_id: compute_mac(key, "key id", &()), epoch, runs, mac, progress })
    }

    /// Returns whether a holder of `key` created this checkpoint.
    pub fn is_authentic(&self, key: &SecretKey) -> bool {
        Self::new(self.epoch, self.list_runs(), key).as_ref() == Some(self)
    }

    pub fn list_runs(&self) -> Vec<Run> {
        let mut runs = self.runs.clone();
        if let Some(current) = runs.last_mut() {
            current.step = self.progress.step;
        }
        runs
    }

    pub fn run_id(&self) -> u64 {
        self.progress.run_id
    }

    pub fn run_number(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.number)
    }

    /// Moves the checkpoint forward within its run, and returns whether it moved.
    pub fn apply_progress(&mut self, progress: Progress) -> bool {
        let is_newer = progress.run_id == self.run_id() && progress.step > self.progress.step;
        if is_newer {
            self.progress = progress;
        }
        is_newer
    }
}

/// What one host stores about the history of another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ObservedHistory {
    pub accepted: Checkpoint,
    /// The latest checkpoint of a branch that lost to `accepted`.
    pub rejected: Option<Checkpoint>,
}

/// Sent only to members that run release 0.2 or later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum IdentityPacket {
    /// The sender's position. It is answered with `Observed`.
    Checkpoint(Checkpoint),
    Progress(Progress),
    /// Answers a `Progress` of an unknown run. It is answered with `Checkpoint`.
    CheckpointRequest,
    /// What the sender has stored about the receiver.
    Observed(ObservedHistory),
    /// A conflict that the sender has detected for a third host. It is only displayed.
    Conflict(Name, Conflict),
}

/// Why a copy of a host's home is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConflictKind {
    /// The copy lacks commits that a peer has seen, and no other copy is known to be in use.
    RolledBack,
    /// Another copy took over the identity with `restore` or `recover`.
    Superseded,
    /// One copy is in use, and a second one was refused.
    Cloned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Conflict {
    pub kind: ConflictKind,
    /// The member's latest known epoch. A later one resolves the conflict.
    pub epoch: Option<Time>,
    pub rejected_run_id: u64,
    pub detected: Time,
}

impl ConflictKind {
    /// How long hosts other than the refused copy report the conflict.
    pub(crate) fn get_reporting_period(self) -> Duration {
        if self == Self::Cloned { DAY } else { RETENTION }
    }

    /// Returns the cause and the remedy. `is_local` says that `host` is the host that reports them.
    pub fn describe(self, host: &str, is_local: bool) -> String {
        let location = if is_local { "here".to_owned() } else { format!("on {host}") };
        let remedy = format!(
            "If another copy is in use, stop this copy and delete it. Otherwise run `wayfare recover` {location}, which ends the agents stored in this copy; with --resume they run again"
        );
        match self {
            Self::RolledBack => format!(
                "a copy of {host} is refused: its home was rolled back to a snapshot or cloned, and its peers have seen a later state. {remedy}"
            ),
            Self::Superseded => format!(
                "a copy of {host} is refused: its home was rolled back or cloned from before another copy took over with `wayfare restore` or `wayfare recover`. {remedy}"
            ),
            Self::Cloned => format!(
                "the home of {host} was cloned or rolled back: one copy is in use, and a second copy was refused. Stop the refused copy, on which `wayfare doctor` reports a problem, and delete its home. Give each machine its own home with `wayfare init`"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each tuple is the id, which is also the start time, and the step of a run.
    fn build_runs(first_number: u64, runs: &[(u64, u64)]) -> Vec<Run> {
        let build_run =
            |(number, &(id, step))| Run { number, id, started: Time::from_millis(id), step };
        (first_number..).zip(runs).map(build_run).collect()
    }

    #[test]
    fn comparison_is_antisymmetric() {
        use Relation::{Ancestor, Descendant, Disjoint, LosingBranch, WinningBranch};
        let left = build_runs(1, &[(10, 5), (20, 3)]);
        let cases = [
            (build_runs(1, &[(10, 5), (20, 3)]), Descendant, Descendant),
            (build_runs(1, &[(10, 4)]), Descendant, Ancestor),
            (build_runs(2, &[(20, 3), (30, 0)]), Ancestor, Descendant),
            (build_runs(1, &[(10, 5), (30, 9)]), WinningBranch, LosingBranch),
            (build_runs(1, &[(10, 4), (15, 9)]), WinningBranch, LosingBranch),
            (build_runs(3, &[(30, 0)]), Disjoint, Disjoint),
        ];
        for (right, expected, expected_inverse) in cases {
            assert_eq!(compare_runs(&left, &right), expected, "{right:?}");
            assert_eq!(compare_runs(&right, &left), expected_inverse, "{right:?}");
        }
    }

    #[test]
    fn an_altered_checkpoint_is_not_authentic() {
        let (key, other_key) = (SecretKey::from_bytes([1; 32]), SecretKey::from_bytes([2; 32]));
        let mut checkpoint = Checkpoint::new(None, build_runs(1, &[(10, 5)]), &key).unwrap();
        assert!(checkpoint.is_authentic(&key) && !checkpoint.is_authentic(&other_key));
        assert!(checkpoint.apply_progress(Progress::new(&build_runs(1, &[(10, 6)])[0], &key)));
        assert!(checkpoint.is_authentic(&key));
        let later_epoch = Checkpoint { epoch: Some(Time::from_millis(1)), ..checkpoint.clone() };
        assert!(!later_epoch.is_authentic(&key));
        checkpoint.progress.step += 1;
        assert!(!checkpoint.is_authentic(&key));
    }
}
