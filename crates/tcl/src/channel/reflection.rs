//! Calling the handler of a channel that `chan create` made, or of a transform from `chan push`.

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{Direction, Whence};

use super::Chunk;
use crate::exception::{Exception, Result, bail};
use crate::io::Callback;
use crate::io::replay::ReplayContext;
use crate::value::Value;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reflection {
    pub handler: Callback,
    /// The channel name that is passed to the handler.
    pub name: Value,
    /// The list of methods that it offers.
    pub methods: Value,
    /// The directions in the latest `watch` call.
    pub interest: Vec<Direction>,
}

pub(crate) fn format_direction(direction: Direction) -> &'static str {
    if direction == Direction::Read { "read" } else { "write" }
}

impl Reflection {
    /// Calls the handler's `initialize` method, and checks that it returns a subset of the `known`
    /// methods.
    pub fn initialize(
        replay: &mut ReplayContext,
        handler: Callback,
        name: Value,
        directions: &[Direction],
        known: &[&str],
    ) -> Result<Self> {
        let mut reflection = Self { handler, name, methods: Value::EMPTY, interest: Vec::new() };
        let mode = Value::list(directions.iter().copied().map(format_direction));
        let offered = reflection.invoke_method(replay, "initialize", &[mode])?;
        let prefix = format!("chan handler \"{} initialize\"", reflection.handler.script);
        let Ok(methods) = offered.as_list() else { bail!("{prefix} returned non-list: {offered}") };
        let methods: Result<Vec<_>> = methods
            .iter()
            .rev()
            .map(|method| method.match_exact_keyword("method", known))
            .collect();
        let methods =
            methods.map_err(|error| Exception::error(format!("{prefix} returned {error}")))?;
        reflection.methods = Value::list(methods);
        Ok(reflection)
    }

    pub fn has_method(&self, method: &str) -> bool {
        self.methods.as_list().is_ok_and(|methods| methods.iter().any(|offered| offered == method))
    }

    /// Returns an error about the handler's set of methods, with `reason` in its message.
    pub fn fail_validation<T>(&self, reason: &str) -> Result<T> {
        bail!("chan handler \"{}\" {reason}", self.handler.script)
    }

    pub fn invoke_method(
        &self,
        replay: &mut ReplayContext,
        method: &str,
        args: &[Value],
    ) -> Result<Value> {
        self.try_invoke_method(replay, method, args)?
    }

    fn try_invoke_method(
        &self,
        replay: &mut ReplayContext,
        method: &str,
        args: &[Value],
    ) -> Result<Result<Value>> {
        if !replay.run_once(|replay| Ok(replay.interp.is_interp_alive(self.handler.realm)))? {
            return Ok(if method == "finalize" {
                Ok(Value::EMPTY)
            } else {
                Err(Exception::error("Owner lost"))
            });
        }
        let words = [&[method.into(), self.name.clone()], args].concat();
        Ok(replay.call_prefix(&self.handler, &words)?.map_err(|mut error| {
            if !error.is_error() {
                let bad_code_error =
                    Exception::error(format!("chan handler returned bad code: {}", error.code().0));
                return bad_code_error
                    .with_context(format_args!("chan handler subcommand \"{method}\""));
            }
            error.logged = false;
            error
        }))
    }

    /// Calls the `read` or `write` method. Returns `None` if the handler reports `EAGAIN`.
    fn invoke_transfer(
        &self,
        replay: &mut ReplayContext,
        method: &str,
        argument: Value,
    ) -> Result<Option<Value>> {
        match self.try_invoke_method(replay, method, &[argument])? {
            Err(error) if error.value == "EAGAIN" || error.value == "-11" => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(super) fn read(&self, replay: &mut ReplayContext, limit: usize) -> Result<Chunk> {
        let Some(data) = self.invoke_transfer(replay, "read", limit.into())? else {
            return Ok(Chunk::blocked());
        };
        let bytes = data.as_bytes().into_owned();
        if bytes.len() > limit {
            bail!("read delivered more than requested");
        }
        Ok(Chunk::from_device_read(bytes))
    }

    pub(super) fn write(&self, replay: &mut ReplayContext, bytes: Vec<u8>) -> Result<usize> {
        let offered = bytes.len();
        let Some(count) = self.invoke_transfer(replay, "write", Value::bytes(bytes))? else {
            return Ok(0);
        };
        match usize::try_from(count.as_i32()?) {
            Ok(0) => bail!("write wrote nothing"),
            Ok(count) if count <= offered => Ok(count),
            Ok(_) => bail!("write wrote more than requested"),
            Err(_) => bail!("write wrote a negative number of bytes"),
        }
    }

    pub(super) fn seek(
        &self,
        replay: &mut ReplayContext,
        offset: i64,
        whence: Whence,
    ) -> Result<i64> {
        let base = match whence {
            Whence::Start => "start",
            Whence::Current => "current",
            Whence::End => "end",
        };
        match self.invoke_method(replay, "seek", &[offset.into(), base.into()])?.as_int()? {
            ..0 => bail!("Tried to seek before origin"),
            position => Ok(position),
        }
    }
}
