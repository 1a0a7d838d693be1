//! The `wayfare` command.
//!
//! It parses its arguments, sends a request to a host and prints the response. Results go to
//! standard output and diagnostics to standard error.

mod account;
mod commands;
mod connection;
mod error;
mod output;
mod services;

use std::process::ExitCode;
use std::sync::Arc;

use wayfare_engine::Engine;
use wayfare_engine::meter::Counting;
use wayfare_host::{Home, HomeError};

use crate::commands::Args;
use crate::error::Error;

#[global_allocator]
static ALLOCATOR: Counting<wayfare_os::Heap> = Counting(wayfare_os::Heap);

/// The options that every command takes.
struct Context {
    home: Option<std::path::PathBuf>,
    json: bool,
}

impl Context {
    fn locate_home(&self) -> Result<Home, HomeError> {
        Home::locate(self.home.clone())
    }
}

/// Returns an engine for each supported agent language.
fn create_engines() -> Vec<Arc<dyn Engine>> {
    vec![
        Arc::new(wayfare_tcl::Tcl),
        Arc::new(wayfare_wasm::Wasm::default()),
        Arc::new(wayfare_co4::Co4),
    ]
}

fn main() -> ExitCode {
    wayfare_os::Heap::limit_malloc_retention();
    let Args { home, json, command } = match account::parse_as_owner() {
        Ok(args) => args,
        Err(error) => return error.report(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Error::from).and_then(|runtime| {
        let result = runtime.block_on(command.run(&Context { home, json }));
        // Dropping the runtime would wait for blocked threads, such as a DNS lookup.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(Error::report)
}
