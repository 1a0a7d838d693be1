//! Repository client: [`RepositoryClient`] sends a [`RepositoryCommand`] or a query, and returns
//! [`ResponseRow`]s.

mod client;
mod command;
mod file_url;
mod row;

use wayfare_co4::Name;
use wayfare_co4::content::SyntaxError;
use wayfare_control::ControlError;

pub use client::{Listing, RepositoryClient};
pub use command::{Change, GroupAction, RepositoryCommand, Settings, Turtle};
pub use file_url::get_file_url;
pub use row::ResponseRow;

/// An error in a repository operation.
#[derive(Debug, thiserror::Error)]
pub enum RepoError {
    /// No host is serving this home.
    #[error("repositories need a host: start `wayfare serve` for {0}")]
    NotServing(String),
    /// The Turtle text from `origin` is invalid.
    #[error("{origin}: {cause}")]
    Syntax {
        /// The file or parameter that holds the text.
        origin: String,
        /// The syntax error.
        cause: SyntaxError,
    },
    /// The repository rejected the request.
    #[error("{0}")]
    Refused(String),
    /// The repository did not respond in time.
    #[error(
        "{name} has not answered in {time}. It may still get the command: check before you repeat it"
    )]
    TimedOut {
        /// The repository's name.
        name: Name,
        /// The timeout that expired.
        time: humantime::Duration,
    },
    /// The control connection failed.
    #[error(transparent)]
    Control(#[from] ControlError),
}

type Result<T> = std::result::Result<T, RepoError>;
