//! Runtime errors of a module, with messages for its author.

use wasmi::TrapCode;
use wayfare_engine::{Ending, Failure};

#[derive(Debug)]
pub(crate) struct Trap(pub String);

impl Trap {
    /// Creates the trap for a module that failed to perform `operation`, which every packed module
    /// supports.
    pub(super) fn from_failed_operation(operation: &str) -> Self {
        Self(format!("the agent did not {operation}. Pack it again, and change nothing afterwards"))
    }
}

impl From<wasmi::Error> for Trap {
    fn from(error: wasmi::Error) -> Self {
        let reason = match error.as_trap_code() {
            Some(TrapCode::UnreachableCodeReached) => {
                "it aborted, or reached code that should be unreachable"
            }
            Some(TrapCode::MemoryOutOfBounds) => {
                "out of bounds memory access. If it has deep recursion or large local arrays, link it with -Wl,-z,stack-size=BYTES"
            }
            Some(TrapCode::StackOverflow) => "too many nested calls (endless recursion?)",
            Some(
                TrapCode::IndirectCallToNull | TrapCode::TableOutOfBounds | TrapCode::BadSignature,
            ) => "a call through a bad function pointer",
            _ => &error.to_string(),
        };
        Self(format!("the agent trapped: {reason}"))
    }
}

impl From<Trap> for Ending {
    fn from(Trap(message): Trap) -> Self {
        let (trace, code) = (message.clone(), "WASM TRAP".into());
        Self::Failed(Failure { message, code, trace, ..Failure::default() })
    }
}
