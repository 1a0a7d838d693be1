//! Converts a module into an agent. This is the only part of the crate that performs I/O, and hosts
//! never run it.

mod instrument;

use std::io::{self, ErrorKind};
use std::process::Command;

use wasmparser::WasmFeatures;

use crate::check::{FEATURES, ModuleError, ModuleSummary};
use crate::machine::{START_UNWIND, STOP_FLAG};
use crate::module::Module;

/// Asyncify's output is several times slower unless it is optimised afterwards.
const WASM_OPT_FLAGS: [&str; 6] = [
    "--asyncify",
    "-O2",
    "--enable-mutable-globals",
    "--enable-sign-ext",
    "--enable-nontrapping-float-to-int",
    "--enable-bulk-memory",
];

/// An error from [`pack`].
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// The module is invalid or unsupported.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The module has already been transformed by asyncify.
    #[error("asyncify has already been applied to it. Build it without that step")]
    Asyncified,
    /// `wasm-opt` is not on the `PATH`.
    #[error(
        "`wasm-opt` is not on the PATH. Install Binaryen, for instance with `apt install binaryen`. Only packing needs it: hosts do not"
    )]
    NoWasmOpt,
    /// `wasm-opt` failed with this message.
    #[error("`wasm-opt` failed, and a newer Binaryen may do better: {0}")]
    WasmOpt(String),
    /// A temporary file operation failed.
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Validates `code` and makes its stack capturable. An already packed module is returned unchanged.
pub fn pack(code: &[u8]) -> Result<Vec<u8>, PackError> {
    // Newer compilers need reference types only for their encoding of `call_indirect`. Re-encoding
    // the module removes that use, and the second validation detects any other.
    let outline = ModuleSummary::parse(code, FEATURES | WasmFeatures::REFERENCE_TYPES)?;
    let packed = if outline.has_export(STOP_FLAG) {
        code.to_vec()
    } else if outline.has_export(START_UNWIND) {
        return Err(PackError::Asyncified);
    } else {
        let instrumented = instrument::instrument_module(code, &outline)?;
        ModuleSummary::parse(&instrumented, FEATURES)?;
        run_asyncify(&instrumented)?
    };
    Module::compile(&packed)?;
    Ok(packed)
}

fn run_asyncify(code: &[u8]) -> Result<Vec<u8>, PackError> {
    let temp_directory = tempfile::tempdir()?;
    let (input, output) =
        (temp_directory.path().join("in.wasm"), temp_directory.path().join("out.wasm"));
    std::fs::write(&input, code)?;
    match Command::new("wasm-opt").arg(input).args(WASM_OPT_FLAGS).arg("-o").arg(&output).output() {
        Ok(run) if run.status.success() => Ok(std::fs::read(output)?),
        Ok(run) => {
            let stderr = String::from_utf8_lossy(&run.stderr);
            let first = stderr.lines().next().unwrap_or_default();
            Err(PackError::WasmOpt(format!("{}. {first}", run.status)))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Err(PackError::NoWasmOpt),
        Err(error) => Err(PackError::WasmOpt(error.to_string())),
    }
}
