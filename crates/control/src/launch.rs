//! The parameters with which an agent or a job is launched.

use std::num::NonZero;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::Program;
use wayfare_os::ProcessEnvironment;
use wayfare_protocol::Image;

use crate::LocalAttachment;

/// The most standard input that a launch may carry.
pub const MAX_STDIN_BYTES: usize = 16 << 20;

/// The parameters of a new agent or job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The program's language.
    pub language: String,
    /// The program and its arguments.
    pub program: Program,
    /// The working directory and environment variables.
    #[serde(rename = "surroundings")]
    pub environment: ProcessEnvironment,
    /// The hop budget, or `None` for the default.
    pub hops: Option<u32>,
    /// The budget of descendants, or `None` for the default.
    pub children: Option<u32>,
    /// The time until the agent expires, or `None` for the default.
    pub lifetime: Option<Duration>,
    /// What the agent may do when it comes back home, each as `KIND:WHAT`.
    pub grants: Vec<String>,
    /// The attachments, each of which has been imported with [`Command::ImportAttachment`].
    #[serde(default)]
    pub files: Vec<LocalAttachment>,
    /// For a job: what its copies start as, if that is more than the program.
    pub image: Option<Image>,
    /// For a job: an agent that must succeed on each host of a batch before the next batch starts.
    pub check: Option<Image>,
    /// Standard input for each copy and check of a job, or for a detached agent. It has at most
    /// [`MAX_STDIN_BYTES`].
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    pub stdin: Vec<u8>,
}

impl Launch {
    /// A launch with the default budgets and nothing else.
    pub fn new(language: &str, program: Program, environment: ProcessEnvironment) -> Self {
        Self {
            language: language.to_owned(),
            program,
            environment,
            hops: None,
            children: None,
            lifetime: None,
            grants: Vec::new(),
            files: Vec::new(),
            image: None,
            check: None,
            stdin: Vec::new(),
        }
    }

    /// The lifetime of an agent that never expires.
    pub const FOREVER: Duration = Duration::MAX;

    /// Returns the budgets, grants and attachments in the form that the protocol takes.
    pub fn to_launch_options(&self) -> wayfare_protocol::Launch {
        let mut options = wayfare_protocol::Launch::new(&self.program.code);
        options.hops = self.hops.unwrap_or(options.hops);
        options.children = self.children.unwrap_or(options.children);
        options.lifetime = self.lifetime.or(options.lifetime).filter(|it| *it != Self::FOREVER);
        options.grants.clone_from(&self.grants);
        options.files = self.files.iter().map(|attachment| attachment.file.clone()).collect();
        options
    }
}

/// Options that control how a job is rolled out to its hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RolloutOptions {
    /// The maximum number of concurrent copies.
    pub parallel: Option<NonZero<usize>>,
    /// No copy is started once this many have failed. Zero halts at the first, as one does.
    pub max_failures: Option<usize>,
    /// How long the whole job may take.
    pub deadline: Option<Duration>,
    /// Whether to wait for unreachable hosts.
    pub wait: bool,
    /// How many hosts go in each batch of a roll-out.
    pub batch: Option<NonZero<usize>>,
    /// How long to wait after each batch, before its hosts are checked.
    pub pause: Option<Duration>,
}

impl RolloutOptions {
    /// Returns these options, with the unset ones taken from `other`.
    pub fn with_defaults(self, other: Self) -> Self {
        Self {
            parallel: self.parallel.or(other.parallel),
            max_failures: self.max_failures.or(other.max_failures),
            deadline: self.deadline.or(other.deadline),
            wait: self.wait || other.wait,
            batch: self.batch.or(other.batch),
            pause: self.pause.or(other.pause),
        }
    }

    /// Returns the maximum number of concurrent copies. It is 1 if only `max_failures` is set,
    /// which would have no effect if every copy started at once.
    pub fn get_concurrency_limit(self) -> Option<usize> {
        self.parallel.or(self.batch).map(NonZero::get).or(self.max_failures.map(|_| 1))
    }

    /// Returns how many failures halt the job. A batched roll-out defaults to 1.
    pub fn get_failure_limit(self) -> Option<usize> {
        self.max_failures.or(self.batch.map(|_| 1)).map(|limit| limit.max(1))
    }
}
