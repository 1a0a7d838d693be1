//! The functions that a module can import, and the execution of a call to one.
//!
//! A call may need several requests, and may be captured between any two. So its only state is its
//! arguments and the answers so far, and it is replayed from the start after each answer. It must
//! therefore not modify anything that it reads until it has made its last request.

mod agent;
mod call;
mod import_state;
mod meetings;
mod wasi;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::{Answer, Ending, Request};

use self::call::{Call, CallStop, Result};
pub(crate) use self::import_state::ImportState;
use crate::check::ModuleError;
use crate::machine::{Machine, Trap};

/// The module of the imports that packing adds.
pub(crate) const RUNTIME: &str = "wayfare:runtime";
pub(crate) const PAUSE: &str = "pause";
pub(crate) const GROW: &str = "grow";
/// The call that every agent is in before its first instruction.
const BEGIN: &str = "begin";

pub(crate) struct Import {
    module: &'static str,
    name: &'static str,
    /// Parameters, `>` and results: `i` has 32 bits and `I` has 64.
    pub signature: &'static str,
    body: Body,
}

enum Body {
    /// A fault becomes a negative status.
    Agent(fn(&mut Call) -> Result<i32>),
    /// A fault becomes an `errno`.
    Wasi(fn(&mut Call) -> Result),
    Grow,
}

const fn define_runtime_import(name: &'static str, signature: &'static str, body: Body) -> Import {
    Import { module: RUNTIME, name, signature, body }
}

const RUNTIME_IMPORTS: &[Import] = &[
    define_runtime_import(
        BEGIN,
        ">",
        Body::Agent(|call| agent::request_identity(call, AgentRequest::Begin)),
    ),
    define_runtime_import(GROW, "i>i", Body::Grow),
    define_runtime_import(PAUSE, ">", Body::Agent(|_| Ok(0))),
];

pub(crate) fn find_import(module: &str, name: &str) -> Option<&'static Import> {
    let mut all = [wasi::IMPORTS, agent::IMPORTS, RUNTIME_IMPORTS].into_iter().flatten();
    all.find(|import| import.name == name && import.module == module)
}

/// A call that has not returned yet.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    #[serde(with = "by_name")]
    import: &'static Import,
    args: Vec<u64>,
    pub answers: Vec<Answer>,
}

pub(crate) enum Progress {
    Requests(Request),
    Returns(i32),
    Ends(Ending),
}

impl OpenCall {
    pub fn new(import: &'static Import, args: Vec<u64>) -> Self {
        Self { import, args, answers: Vec::new() }
    }

    pub fn begin() -> Self {
        Self::new(find_import(RUNTIME, BEGIN).expect("RUNTIME_IMPORTS contains BEGIN"), Vec::new())
    }

    /// Checks the argument count of a call that was restored from an image.
    pub fn validate_arity(self) -> std::result::Result<Self, ModuleError> {
        match self.import.signature.find('>') == Some(self.args.len()) {
            true => Ok(self),
            false => Err(ModuleError::from_damage("its call has the wrong number of arguments")),
        }
    }

    pub fn get_qualified_name(&self) -> String {
        format!("{}.{}", self.import.module, self.import.name)
    }

    /// Runs the call from the start with its recorded answers, until it returns or makes a new
    /// request.
    pub fn replay(
        &self,
        machine: &mut Machine,
        import_state: &mut ImportState,
    ) -> std::result::Result<Progress, Trap> {
        let mut call = Call::new(machine, import_state, &self.args, &self.answers);
        let outcome = match self.import.body {
            Body::Agent(body) => body(&mut call),
            Body::Wasi(body) => body(&mut call).map(|()| 0),
            Body::Grow => Ok(machine.grow_memory(self.args[0])?.map_or(-1, |old| old as i32)),
        };
        Ok(match outcome {
            Ok(result) => Progress::Returns(result),
            Err(CallStop::Ask(request)) => Progress::Requests(*request),
            Err(CallStop::End(ending)) => Progress::Ends(*ending),
            Err(CallStop::Fault(fault)) => Progress::Returns(match self.import.body {
                Body::Wasi(_) => wasi::record_fault(import_state, fault),
                _ => agent::record_fault(import_state, fault),
            }),
            Err(CallStop::Trap(reason)) => {
                return Err(Trap(format!(
                    "the agent trapped in {}: {reason}",
                    self.get_qualified_name()
                )));
            }
        })
    }
}

/// An image names an import as a module does.
mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Import;

    pub fn serialize<S: Serializer>(import: &&Import, to: S) -> Result<S::Ok, S::Error> {
        (import.module, import.name).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<&'static Import, D::Error> {
        let (module, name) = <(String, String)>::deserialize(from)?;
        super::find_import(&module, &name).ok_or_else(|| Error::custom("it is in an unknown call"))
    }
}
