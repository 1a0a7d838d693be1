//! The data that a host reports in its responses.

pub(crate) mod access;
pub(crate) mod agent;
pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod names;
pub(crate) mod outcome;
pub(crate) mod overview;
pub(crate) mod usage;
