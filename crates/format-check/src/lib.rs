//! Test support for formats that store fields and variants by name.
//!
//! The compiler accepts a renamed field, and serde then ignores the stored value if the field has a
//! default or is an `Option`. Two checks catch that, and both tolerate additions:
//!
//! - [`Schema`] traces every name that a type's `Deserialize` impl accepts, and compares the names
//!   with a release's. It needs no values, so it covers state that no sample can reach.
//! - [`check_samples`] decodes and re-encodes values that a release wrote.
//!
//! Paths are relative to the package under test, which is a test's working directory.

mod placeholder;
mod probe;
mod samples;
mod schema;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use samples::{Sample, check_samples};
pub use schema::Schema;

/// Reads the snapshot at `path`. If `WAYFARE_WRITE_SAMPLES` is set and the file does not exist,
/// `current` is written first. An existing snapshot is never overwritten.
pub fn read_snapshot(path: &str, current: &str) -> String {
    if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() && !Path::new(path).exists() {
        std::fs::write(path, current).unwrap_or_else(|error| panic!("{path}: {error}"));
    }
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}
