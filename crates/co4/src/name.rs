//! The name of a repository, or of any other member of a group.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wayfare_kqml::Value;

use crate::RepositoryError;

const MAX_LENGTH: usize = 63;

/// Names ignore case, so they are kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(String);

impl Name {
    /// Returns the name in lower case.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = RepositoryError;

    fn from_str(text: &str) -> Result<Self, RepositoryError> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        let has_valid_start = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if has_valid_start && text.len() <= MAX_LENGTH && text.chars().all(is_allowed) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(RepositoryError::BadName(text.chars().take(MAX_LENGTH).collect()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<&Name> for Value {
    fn from(name: &Name) -> Self {
        Self::word(name.as_str())
    }
}
