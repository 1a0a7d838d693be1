//! The features that a host offers to agents and clients on top of its runtime.

pub(crate) mod admin;
pub(crate) mod attachments;
pub(crate) mod email;
pub(crate) mod inspect;
pub(crate) mod jobs;
pub(crate) mod kqml;
pub mod page;
