//! Queries about a host's policy.

use serde::{Deserialize, Serialize};
use wayfare_policy::{GrantArguments, PolicyError};

/// A query about a host's policy.
#[derive(Debug, Serialize, Deserialize)]
pub enum PolicyQuery {
    /// Encodes [`ReloadPolicy`](crate::request::ReloadPolicy).
    Reload,
    /// Encodes [`GetPolicySummary`](crate::request::GetPolicySummary).
    Outline,
    /// Encodes [`ExplainRequest`](crate::request::ExplainRequest).
    Explain {
        /// The request to evaluate.
        request: GrantArguments,
        /// The directory from which a relative path in `request` starts.
        directory: String,
        /// The home from which a host that is not serving reads `policy.toml`.
        #[serde(with = "serde_bytes")]
        home: Vec<u8>,
    },
}

/// The answer to [`PolicyQuery::Explain`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Explanation {
    /// The decision and its reason.
    Decision(String),
    /// The request has a usage error, with this message.
    InvalidRequest(String),
}

impl Explanation {
    /// Returns the decision, or the usage error.
    pub fn into_result(self) -> Result<String, PolicyError> {
        match self {
            Self::Decision(text) => Ok(text),
            Self::InvalidRequest(message) => Err(PolicyError::Usage(message)),
        }
    }
}
