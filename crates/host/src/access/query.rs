//! Queries to a resource manager.

use std::fmt;
use std::path::Path;

use wayfare_os::Permission;
use wayfare_policy::{
    Amount, GrantKind, Manager, PolicyError, ValueError, build_minimal_grant, format_plain_words,
};

/// A request for a permission or for a quantity of a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessQuery {
    /// Requests a permission.
    Use(Permission),
    /// Requests a quantity of time or memory.
    Have(Amount),
}

/// Invalid arguments of `require`.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// `time` was given without a quantity.
    #[error("say which time and how much, as in `time cpu 20s`")]
    MissingQuantity,
    /// This kind was given with a quantity.
    #[error("{0:?} takes no quantity")]
    UnexpectedQuantity(String),
    /// The command cannot be split into words.
    #[error("the command has an unclosed quote")]
    UnclosedQuote,
    /// The path contains `..`.
    #[error("give the path without `..`")]
    ParentDirectory,
    /// A question to a manager exceeds this number of bytes.
    #[error("a question has at most {0} bytes")]
    TooLong(usize),
    /// The quantity is invalid.
    #[error(transparent)]
    Value(#[from] ValueError),
    /// The kind or the subject is invalid.
    #[error(transparent)]
    Policy(#[from] PolicyError),
}

impl AccessQuery {
    /// Parses the arguments of `require KIND WHAT ?QUANTITY?`. A quantity is written `time cpu
    /// 20s`, or `cpu 20s` for short.
    pub fn parse(
        kind: &str,
        subject: &str,
        quantity: Option<&str>,
        directory: &Path,
    ) -> Result<Self, QueryError> {
        match (kind, quantity) {
            ("time", Some(quantity)) => Ok(Self::Have(Amount::parse(subject, quantity)?)),
            ("time", None) => Err(QueryError::MissingQuantity),
            ("cpu" | "wall" | "memory", None) => Ok(Self::Have(Amount::parse(kind, subject)?)),
            (_, Some(_)) => Err(QueryError::UnexpectedQuantity(kind.to_owned())),
            (_, None) => {
                let kind = GrantKind::parse(kind)?;
                let permission = kind.parse_permission(&parse_subject(kind, subject)?, directory);
                Ok(Self::Use(permission?))
            }
        }
    }

    /// Returns the manager that is responsible for this query.
    pub fn get_manager(&self) -> Manager {
        match self {
            Self::Use(permission) => Manager::from_grant(&build_minimal_grant(permission, true)),
            Self::Have(_) => Manager::Time,
        }
    }

    /// Returns the kind followed by the subject. A quantity is in seconds or bytes.
    pub fn to_words(&self) -> Vec<String> {
        match *self {
            Self::Use(ref permission) => format_plain_words(&build_minimal_grant(permission, true)),
            Self::Have(amount @ (Amount::Cpu(time) | Amount::Wall(time))) => {
                vec![amount.as_key().into(), time.as_secs_f64().to_string()]
            }
            Self::Have(amount @ Amount::Memory(bytes)) => {
                vec![amount.as_key().into(), bytes.to_string()]
            }
        }
    }
}

/// Splits `subject` into words that can be parsed without file system access, since a denial would
/// leak what was found there.
fn parse_subject(kind: GrantKind, subject: &str) -> Result<Vec<String>, QueryError> {
    let mut words = match kind {
        GrantKind::Exec => shlex::split(subject).ok_or(QueryError::UnclosedQuote)?,
        _ => Vec::from_iter((!subject.is_empty()).then(|| subject.to_owned())),
    };
    if words.first().is_some_and(|path| path.split('/').any(|part| part == "..")) {
        return Err(QueryError::ParentDirectory);
    }
    if kind == GrantKind::Exec && words.len() == 1 {
        words.push("**".into());
    }
    Ok(words)
}

impl fmt::Display for AccessQuery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Use(ref permission) => permission.fmt(f),
            Self::Have(amount @ (Amount::Cpu(time) | Amount::Wall(time))) => {
                write!(f, "have {} of {} time", humantime::format_duration(time), amount.as_key())
            }
            Self::Have(Amount::Memory(bytes)) => write!(f, "have {bytes} bytes of memory"),
        }
    }
}
