//! An agent's outcome, and its conversion from and to the protocol's `AgentExit`.

use serde::{Deserialize, Serialize};
use wayfare_engine::Failure;
use wayfare_protocol::{AgentExit, ExitKind};

/// How an agent ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It returned this result.
    Returned(String),
    /// It exited with this status.
    Exited(i32),
    /// It raised an uncaught error.
    Failed(Failure),
    /// It was killed or it expired, for this reason.
    Stopped(String),
}

/// Converts `failure` to an `AgentExit`. The message, which a parent receives as mail, stays text,
/// and the rest is encoded as bytes.
pub fn encode_failure(mut failure: Failure) -> AgentExit {
    let text = std::mem::take(&mut failure.message);
    AgentExit { how: ExitKind::Failed, text, detail: crate::encode(&failure) }
}

impl From<&AgentExit> for Outcome {
    fn from(ending: &AgentExit) -> Self {
        let text = ending.text.clone();
        match ending.how {
            ExitKind::Returned => Self::Returned(text),
            ExitKind::Exited(status) => Self::Exited(status),
            ExitKind::Killed | ExitKind::Expired => Self::Stopped(text),
            // Failures that the protocol itself declares come with no detail.
            ExitKind::Failed => {
                let detail = rmp_serde::from_slice(&ending.detail).unwrap_or_default();
                Self::Failed(Failure { message: text, ..detail })
            }
        }
    }
}
