//! Builds WebAssembly modules from source, with the tools that `scripts/test` installs.

use std::path::Path;
use std::process::Command;

use crate::get_source_path;

/// Runs `command` with `-o FILE` appended, and returns the contents of that file.
pub fn run_build_tool(command: &mut Command) -> Vec<u8> {
    let temp_directory = tempfile::tempdir().unwrap();
    let file = temp_directory.path().join("output");
    let run = command.arg("-o").arg(&file).output().expect("scripts/test installs the tools");
    assert!(run.status.success(), "{command:?}: {}", String::from_utf8_lossy(&run.stderr));
    std::fs::read(file).unwrap()
}

/// Compiles a C file into a module that is not packed yet.
pub fn compile_c(source: impl AsRef<Path>, flags: &[&str]) -> Vec<u8> {
    let sdk = get_source_path("sdk/c");
    let mut clang = Command::new("clang");
    clang.args(["--target=wasm32-wasi", "-Wall", "-Wextra", "-Werror", "-I"]).arg(sdk);
    run_build_tool(clang.args(flags).arg(source.as_ref()))
}
