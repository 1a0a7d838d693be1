//! The commands that `zlib stream` creates.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::{Settings, check_size, get_format, header};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::command::{CommandId, CommandKind};
use crate::value::Value;
use crate::zlib::{Compressor, Decompressor, Flush, Format};

pub(super) const MODES: [&str; 6] =
    ["compress", "decompress", "deflate", "gunzip", "gzip", "inflate"];
#[rustfmt::skip]
const METHODS: &[&str] = &[
    "add", "checksum", "close", "eof", "finalize", "flush", "fullflush", "get", "header", "put", "reset",
];
const ADD_OPTIONS: [&str; 5] = ["-buffer", "-dictionary", "-finalize", "-flush", "-fullflush"];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Stream {
    Compressing { compressor: Compressor, ready: VecDeque<u8> },
    Decompressing(Decompressor),
}

pub(super) fn run_stream(interp: &mut Interp, mode: &Value, pairs: &[[Value; 2]]) -> Result<Value> {
    let mode = mode.match_keyword("mode", &MODES)?;
    let compressing = |known| -> Result<Stream> {
        let compressor = Settings::parse(pairs, known)?.create_compressor(get_format(mode))?;
        Ok(Stream::Compressing { compressor, ready: VecDeque::new() })
    };
    let decompressing = |known| -> Result<Stream> {
        Ok(Stream::Decompressing(
            Settings::parse(pairs, known)?.create_decompressor(get_format(mode)),
        ))
    };
    let stream = match mode {
        "compress" | "deflate" => compressing(&["-dictionary", "-level"]),
        "gzip" => compressing(&["-header", "-level"]),
        "gunzip" => decompressing(&[]),
        _ => decompressing(&["-dictionary"]),
    }?;
    interp.current_interp_mut().zlib_streams += 1;
    let name = format!("streamcmd_{}", interp.current_interp().zlib_streams);
    let namespace = interp.ensure_namespace(interp.global(), "tcl::zlib");
    let command =
        interp.define_command(namespace, &name, CommandKind::ZlibStream(Box::new(stream)));
    Ok(interp.get_full_command_name(command))
}

pub(crate) fn call_stream(
    interp: &mut Interp,
    command: CommandId,
    words: &[Value],
) -> Result<Value> {
    let result = match &words[1..] {
        [] => Err(Exception::usage("option data ?...?")),
        [method, args @ ..] => {
            match (method.match_keyword("option", METHODS)?, &mut interp.commands[command].kind) {
                (method, CommandKind::ZlibStream(stream))
                    if method != "close" || !args.is_empty() =>
                {
                    stream.call_method(method, args)
                }
                _ => {
                    interp.delete_command(command);
                    Ok(Value::EMPTY)
                }
            }
        }
    };
    result.map_err(|mut error| {
        interp.complete_usage(&mut error, &words[..1]);
        error
    })
}

impl Stream {
    fn call_method(&mut self, method: &str, args: &[Value]) -> Result<Value> {
        match (method, args) {
            ("add", [options @ .., data]) => {
                self.put_with_options(options, &ADD_OPTIONS, data)?;
                return self.take_output(usize::MAX);
            }
            ("put", [options @ .., data]) => {
                self.put_with_options(options, &ADD_OPTIONS[1..], data)?
            }
            ("get", []) => return self.take_output(usize::MAX),
            ("get", [count]) => {
                return self.take_output(count.as_i32()?.try_into().unwrap_or(usize::MAX));
            }
            ("finalize" | "flush" | "fullflush", []) => {
                self.put_data(&[], parse_flush_mode(method))?
            }
            ("checksum" | "eof" | "header", []) => return self.get_property(method),
            ("reset", []) => match self {
                Self::Compressing { compressor, ready } => {
                    compressor.reset();
                    ready.clear();
                }
                Self::Decompressing(decompressor) => decompressor.reset(),
            },
            ("add" | "put", _) => {
                return Err(Exception::usage(&format!("{method} ?-option ...? data")));
            }
            ("get", _) => return Err(Exception::usage("get ?count?")),
            _ => return Err(Exception::usage(method)),
        }
        Ok(Value::EMPTY)
    }

    fn get_property(&self, name: &str) -> Result<Value> {
        Ok(match (name, self) {
            ("checksum", Self::Compressing { compressor, .. }) => compressor.get_checksum().into(),
            ("checksum", Self::Decompressing(decompressor)) => decompressor.get_checksum().into(),
            ("eof", _) => matches!(self, Self::Decompressing(it) if it.is_finished()).into(),
            (_, Self::Decompressing(it)) if it.get_format() == Format::Gzip => {
                header::to_dict(it.header()).into()
            }
            _ => {
                bail!(["TCL", "ZIP", "BADOP"], "only gunzip streams can produce header information")
            }
        })
    }

    fn put_with_options(&mut self, options: &[Value], known: &[&str], data: &Value) -> Result<()> {
        let (mut flush, mut dictionary, mut options) = (Flush::None, None, options.iter());
        while let Some(option) = options.next() {
            let option = option.match_keyword("option", known)?;
            let mut value = |name| match options.next() {
                Some(value) => Ok(value),
                None => {
                    bail!(["TCL", "ZIP", "NOVAL"], "\"{option}\" option must be followed by {name}")
                }
            };
            match option {
                "-buffer" => {
                    check_size("buffer size", 1, value("integer decompression buffersize")?)?
                }
                "-dictionary" => dictionary = Some(value("compression dictionary bytes")?),
                _ if flush == Flush::None => flush = parse_flush_mode(&option[1..]),
                _ => bail!(
                    ["TCL", "ZIP", "EXCLUSIVE"],
                    "\"-flush\", \"-fullflush\" and \"-finalize\" options are mutually exclusive"
                ),
            }
        }
        match (dictionary.filter(|given| !given.is_empty()).map(Value::as_bytes), &mut *self) {
            (Some(bytes), Self::Compressing { compressor, .. }) => {
                compressor.set_dictionary(&bytes)?
            }
            (Some(bytes), Self::Decompressing(decompressor)) => decompressor.set_dictionary(&bytes),
            (None, _) => {}
        }
        self.put_data(&data.as_bytes(), flush)
    }

    fn put_data(&mut self, data: &[u8], flush: Flush) -> Result<()> {
        match self {
            Self::Compressing { compressor, ready } => {
                let mut output = Vec::new();
                compressor.write_data(data, flush, &mut output)?;
                ready.extend(output);
            }
            Self::Decompressing(decompressor) => decompressor.push_input(data)?,
        }
        Ok(())
    }

    fn take_output(&mut self, max_length: usize) -> Result<Value> {
        let mut output = Vec::new();
        match self {
            Self::Compressing { ready, .. } => {
                meter::reserve(max_length.min(ready.len()));
                output.extend(ready.drain(..max_length.min(ready.len())));
            }
            Self::Decompressing(decompressor) => {
                decompressor.read_output(max_length, &mut output)?
            }
        }
        Ok(Value::bytes(output))
    }
}

fn parse_flush_mode(name: &str) -> Flush {
    match name {
        "finalize" => Flush::Finish,
        "fullflush" => Flush::Full,
        _ => Flush::Sync,
    }
}
