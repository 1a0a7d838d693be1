//! The paths of the `wayfare` binary and of files in the repository.

use std::path::{Path, PathBuf};

/// Returns the absolute path of `path`, which is relative to the root of this repository.
pub fn get_source_path(path: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    root.join(path).to_str().unwrap().to_owned()
}

/// Returns the absolute path of the file `name` in this crate's `scripts` directory.
pub(crate) fn get_script_path(name: &str) -> String {
    format!("{}/scripts/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Returns `WAYFARE_TEST_BINARY` if it is set, or else the binary that Cargo built.
///
/// Cargo defines `CARGO_BIN_EXE_wayfare` only while it compiles a test or a benchmark, not a
/// library. Those executables are in `target/PROFILE/deps`, and the binary is in `target/PROFILE`.
pub(crate) fn find_binary() -> PathBuf {
    if let Some(binary) = std::env::var_os("WAYFARE_TEST_BINARY") {
        return binary.into();
    }
    let executable = std::env::current_exe().unwrap();
    let binary = executable.ancestors().nth(2).unwrap().join("wayfare");
    assert!(binary.is_file(), "{binary:?} does not exist: build it, or set WAYFARE_TEST_BINARY");
    binary
}
