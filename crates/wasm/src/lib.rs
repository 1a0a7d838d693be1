//! The engine for WebAssembly agents.
//!
//! The runtime's stack cannot be saved, so [`pack`] rewrites a module to serialize its own stack
//! into linear memory and to restore it. An image consists of the module, its globals, that stack
//! and the modified memory. None of these depends on the runtime, which is wasmi.
//!
//! A module performs I/O only through its imports, each of which translates arguments in linear
//! memory into host requests.

mod agent;
mod check;
mod image;
mod imports;
mod machine;
mod module;
mod pack;

use wayfare_engine::{Agent, Engine, LoadError, Program};

pub use check::{MAX_MODULE_BYTES, ModuleError};
pub use pack::{PackError, pack};

use crate::agent::WasmAgent;
use crate::module::ModuleCache;

/// The language name of WebAssembly agents.
pub const LANGUAGE: &str = "wasm";

/// The first bytes of every module.
pub const MAGIC: &[u8] = b"\0asm";

/// The engine for packed WebAssembly modules.
#[derive(Default)]
pub struct Wasm {
    modules: ModuleCache,
}

impl Engine for Wasm {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn launch(&self, program: &Program) -> Result<Box<dyn Agent>, LoadError> {
        let agent = self.modules.load(&program.code).and_then(|it| WasmAgent::launch(it, program));
        Ok(Box::new(agent.map_err(|error| LoadError::BadProgram(error.to_string()))?))
    }

    fn restore(&self, image: &[u8]) -> Result<Box<dyn Agent>, LoadError> {
        let image = image::decode_image(image)?;
        let module = self.modules.load(image.module);
        let agent = module.and_then(|module| WasmAgent::restore(module, image));
        Ok(Box::new(agent.map_err(|error| match error {
            ModuleError::Damaged(reason) => LoadError::Damaged(reason),
            error => LoadError::BadProgram(error.to_string()),
        })?))
    }
}
