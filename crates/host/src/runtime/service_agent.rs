//! The agents that a host runs as its own services, each under a name that no visitor can take.

use wayfare_engine::Program;

/// A program that is started when its name is first looked up. It is an agent of the host's owner
/// that never expires, and keeps its state across restarts like any other.
#[derive(Clone, Copy, Debug)]
pub struct ServiceAgent {
    /// The service's name.
    pub name: &'static str,
    /// The language of its code.
    pub language: &'static str,
    /// Its source code.
    pub code: &'static str,
}

impl ServiceAgent {
    pub(crate) fn to_program(self) -> Program {
        Program { file: None, code: self.code.into(), args: Vec::new() }
    }
}
