//! Names, time, limits and errors.

pub(crate) mod error;
pub(crate) mod limits;
pub(crate) mod name;
pub(crate) mod spelling;
pub(crate) mod time;
