//! `wayfare pack`: makes a WebAssembly module into an agent.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;
use wayfare_wasm::MAX_MODULE_BYTES;

use crate::error::{Error, Result};
use crate::{Context, output};

#[derive(clap::Args)]
pub struct PackArgs {
    /// A program compiled for wasm32-wasi
    #[arg(value_name = "IN.wasm")]
    input: PathBuf,
    /// Where to write the agent
    #[arg(short, long, value_name = "OUT.wasm")]
    output: PathBuf,
}

pub fn pack_module(context: &Context, args: PackArgs) -> Result<()> {
    let PackArgs { input, output } = args;
    let format_path = |path: &Path| path.display().to_string();
    let mut code = Vec::new();
    File::open(&input)
        .and_then(|file| file.take(MAX_MODULE_BYTES as u64 + 1).read_to_end(&mut code))
        .map_err(|cause| Error::Read { path: format_path(&input), cause })?;
    let packed = wayfare_wasm::pack(&code)
        .map_err(|cause| Error::Pack { path: format_path(&input), cause })?;
    fs::write(&output, &packed)
        .map_err(|cause| Error::Write { path: format_path(&output), cause })?;
    if context.json {
        output::write_line(json!({"file": format_path(&output), "bytes": packed.len()}))?;
    }
    Ok(())
}
