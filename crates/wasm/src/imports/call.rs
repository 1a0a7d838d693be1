//! The context of an import call: its arguments, the module's memory and the host's answers.

use std::ops::Range;
use std::time::Duration;

use wayfare_engine::agent::{AgentReply, AgentRequest};
use wayfare_engine::os::{OsError, OsReply, OsRequest};
use wayfare_engine::{Answer, Ending, Fault, Reply, Request, meter, os_text};

use super::ImportState;
use crate::machine::Machine;

pub(super) type Result<T = ()> = std::result::Result<T, CallStop>;

/// 100 years: longer than any agent runs, and too short to overflow a clock.
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Only a damaged image holds an answer to some other request.
pub(super) const MISMATCH: CallStop = CallStop::Trap("its answer does not fit its request");

/// The reason why an import call stopped without a result.
pub(super) enum CallStop {
    /// It will run again when the host has answered this.
    Ask(Box<Request>),
    Fault(Fault),
    End(Box<Ending>),
    Trap(&'static str),
}

impl CallStop {
    /// Creates a fault with the POSIX `name`, and a `message` for `agent_error`.
    pub fn from_posix_name(name: &str, message: &str) -> Self {
        Self::Fault(Fault::Os(OsError {
            name: name.into(),
            message: message.into(),
            failed_operand: None,
        }))
    }

    pub fn has_posix_name(&self, name: &str) -> bool {
        matches!(self, Self::Fault(Fault::Os(error)) if error.name == name)
    }
}

/// Separates a fault, which an import may handle, from other stops, which it must propagate.
pub(super) fn catch_fault<T>(outcome: Result<T>) -> Result<Result<T>> {
    match outcome {
        Ok(_) | Err(CallStop::Fault(_)) => Ok(outcome),
        Err(stop) => Err(stop),
    }
}

pub(super) struct Call<'a> {
    machine: &'a mut Machine,
    pub state: &'a mut ImportState,
    args: &'a [u64],
    answers: std::slice::Iter<'a, Answer>,
}

impl<'a> Call<'a> {
    pub fn new(
        machine: &'a mut Machine,
        state: &'a mut ImportState,
        args: &'a [u64],
        answers: &'a [Answer],
    ) -> Self {
        Self { machine, state, args, answers: answers.iter() }
    }

    /// As many arguments as the import's signature has.
    pub fn get_args<const N: usize>(&self) -> [u64; N] {
        self.args.try_into().expect("the table has the right signature")
    }

    pub fn get_module_code(&self) -> &[u8] {
        &self.machine.module.code
    }

    pub fn request_agent(&mut self, request: AgentRequest) -> Result<&'a AgentReply> {
        let Reply::Agent(reply) = self.make_request(Request::Agent(request))? else {
            return Err(MISMATCH);
        };
        Ok(reply)
    }

    pub fn request_os(&mut self, request: OsRequest) -> Result<&'a OsReply> {
        let Reply::Os(reply) = self.make_request(Request::Os(request))? else {
            return Err(MISMATCH);
        };
        Ok(reply)
    }

    pub fn request_number(&mut self, request: OsRequest) -> Result<u64> {
        let &OsReply::Number(number) = self.request_os(request)? else { return Err(MISMATCH) };
        Ok(number)
    }

    fn make_request(&mut self, request: Request) -> Result<&'a Reply> {
        match self.answers.next() {
            Some(answer) => answer.as_ref().map_err(|fault| CallStop::Fault(fault.clone())),
            None => Err(CallStop::Ask(Box::new(request))),
        }
    }

    pub fn get_memory_slice(&mut self, pointer: u64, length: u64) -> Result<&mut [u8]> {
        let range = || -> Option<Range<usize>> {
            Some(pointer.try_into().ok()?..pointer.checked_add(length)?.try_into().ok()?)
        };
        let bytes = range().and_then(|range| self.machine.memory().get_mut(range));
        let bytes = bytes.ok_or(CallStop::Trap("it passed an address outside its memory"))?;
        meter::work(bytes.len() / 8);
        Ok(bytes)
    }

    pub fn read_bytes(&mut self, pointer: u64, length: u64) -> Result<Vec<u8>> {
        let bytes = self.get_memory_slice(pointer, length)?;
        meter::reserve(bytes.len());
        Ok(bytes.to_vec())
    }

    pub fn read_text(&mut self, pointer: u64, length: u64) -> Result<String> {
        String::from_utf8(self.read_bytes(pointer, length)?)
            .map_err(|_| CallStop::from_posix_name("EILSEQ", "names and messages must be UTF-8"))
    }

    /// Reads a path or the name of an environment variable, which need not be UTF-8.
    pub fn read_os_text(&mut self, pointer: u64, length: u64) -> Result<String> {
        Ok(os_text::decode_bytes(&self.read_bytes(pointer, length)?))
    }

    /// A little-endian number of `size` bytes.
    pub fn load_integer(&mut self, pointer: u64, size: u64) -> Result<u64> {
        let mut number = [0; 8];
        number[..size as usize].copy_from_slice(self.get_memory_slice(pointer, size)?);
        Ok(u64::from_le_bytes(number))
    }

    pub fn store_bytes(&mut self, pointer: u64, bytes: &[u8]) -> Result {
        self.get_memory_slice(pointer, bytes.len() as u64)
            .map(|destination| destination.copy_from_slice(bytes))
    }

    pub fn store_u32(&mut self, pointer: u64, number: usize) -> Result {
        self.store_bytes(pointer, &(number as u32).to_le_bytes())
    }

    /// Stores a structure whose fields each take 8 bytes, padding included.
    pub fn store_u64s(&mut self, pointer: u64, numbers: &[u64]) -> Result {
        self.store_bytes(
            pointer,
            &numbers.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>(),
        )
    }
}
