//! The `zlib` command.

mod header;
mod push;
mod stream;

pub(crate) use push::Compression;
pub(crate) use stream::{Stream, call_stream};

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::zlib::{Compressor, Decompressor, Error, Flush, Format};

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::replaying("zlib", "command arg ?...?", run_zlib).with_arity(1, usize::MAX)];

/// Each subcommand and its arguments.
const SUBCOMMANDS: [(&str, &str); 10] = [
    ("adler32", "data ?startValue?"),
    ("compress", "data ?level?"),
    ("crc32", "data ?startValue?"),
    ("decompress", "data ?bufferSize?"),
    ("deflate", "data ?level?"),
    ("gunzip", "data ?-headerVar varName?"),
    ("gzip", "data ?-level level? ?-header header?"),
    ("inflate", "data ?bufferSize?"),
    ("push", "mode channel ?options...?"),
    ("stream", "mode ?-option value...?"),
];

fn run_zlib(context: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let name = args[0].match_keyword("command", &SUBCOMMANDS.map(|row| row.0))?;
    let (pairs, remainder) = args.get(2..).unwrap_or_default().as_chunks();
    match (name, &args[1..]) {
        ("adler32" | "crc32", [data, start @ ..]) if start.len() < 2 => {
            let format = if name == "crc32" { Format::Gzip } else { Format::Zlib };
            let start = start.first().map(Value::as_i32).transpose()?;
            let start = start.map_or(format.get_initial_checksum(), i32::cast_unsigned);
            Ok(format.update_checksum(start, &data.as_bytes()).into())
        }
        ("compress" | "deflate", [data, given @ ..]) if given.len() < 2 => {
            let level = given.first().map_or(Ok(Compressor::DEFAULT_LEVEL), parse_level)?;
            compress_data(Compressor::new(get_format(name), level, None), data)
        }
        ("decompress" | "inflate", [data, size @ ..]) if size.len() < 2 => {
            size.iter().try_for_each(|size| check_size("buffer size", 16, size))?;
            decompress_data(&mut Decompressor::new(get_format(name)), data).map(Value::bytes)
        }
        ("gzip", [data, ..]) if remainder.is_empty() && pairs.len() <= 2 => compress_data(
            Settings::parse(pairs, &["-header", "-level"])?.create_compressor(Format::Gzip)?,
            data,
        ),
        ("gunzip", [data, ..]) if remainder.is_empty() && pairs.len() <= 2 => {
            run_gunzip(context.interp, data, pairs)
        }
        ("push", [mode, channel, options @ ..]) => push::run_push(context, mode, channel, options),
        ("stream", [mode, ..]) if remainder.is_empty() => {
            stream::run_stream(context.interp, mode, pairs)
        }
        _ => {
            let usage = SUBCOMMANDS.iter().find(|row| row.0 == name).map_or("", |row| row.1);
            Err(Exception::usage(&format!("{name} {usage}")))
        }
    }
}

/// Returns the format for the subcommand or stream mode `mode`.
fn get_format(mode: &str) -> Format {
    match mode {
        "compress" | "decompress" => Format::Zlib,
        "gzip" | "gunzip" => Format::Gzip,
        _ => Format::Raw,
    }
}

fn parse_level(value: &Value) -> Result<u8> {
    match value.as_i32()? {
        level @ 0..=9 => Ok(level as u8),
        _ => bail!(["TCL", "VALUE", "COMPRESSIONLEVEL"], "level must be 0 to 9"),
    }
}

/// Validates `size`. It is otherwise unused, because buffers grow on demand.
fn check_size(label: &str, minimum: i32, size: &Value) -> Result<()> {
    if !(minimum..=65536).contains(&size.as_i32()?) {
        bail!(["TCL", "VALUE", "BUFFERSIZE"], "{label} must be {minimum} to 65536");
    }
    Ok(())
}

/// The options for starting to compress or decompress.
#[derive(Default)]
struct Settings<'a> {
    level: Option<u8>,
    header: Option<&'a Value>,
    dictionary: Option<&'a Value>,
}

impl<'a> Settings<'a> {
    fn parse(pairs: &'a [[Value; 2]], known: &[&str]) -> Result<Self> {
        let mut settings = Self::default();
        for [name, value] in pairs {
            match name.match_keyword("option", known)? {
                "-dictionary" => settings.dictionary = Some(value),
                "-header" => settings.header = Some(value),
                "-level" => {
                    let add_context = |error: Exception| error.with_context("in -level option");
                    settings.level = Some(parse_level(value).map_err(add_context)?);
                }
                _ => check_size("read ahead limit", 1, value)?,
            }
        }
        Ok(settings)
    }

    fn create_compressor(&self, format: Format) -> Result<Compressor> {
        let header = self.header.map(header::from_dict).transpose()?;
        let mut compressor =
            Compressor::new(format, self.level.unwrap_or(Compressor::DEFAULT_LEVEL), header);
        if let Some(dictionary) = self.dictionary {
            compressor.set_dictionary(&dictionary.as_bytes())?;
        }
        Ok(compressor)
    }

    fn create_decompressor(&self, format: Format) -> Decompressor {
        let mut decompressor = Decompressor::new(format);
        if let Some(dictionary) = self.dictionary {
            decompressor.set_dictionary(&dictionary.as_bytes());
        }
        decompressor
    }
}

fn compress_data(mut compressor: Compressor, data: &Value) -> Result<Value> {
    let mut output = Vec::new();
    compressor.write_data(&data.as_bytes(), Flush::Finish, &mut output)?;
    Ok(Value::bytes(output))
}

fn decompress_data(decompressor: &mut Decompressor, data: &Value) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    decompressor.push_input(&data.as_bytes())?;
    decompressor.read_output(i32::MAX as usize, &mut output)?;
    if decompressor.is_finished() { Ok(output) } else { Err(Error::Stream.into()) }
}

fn run_gunzip(interp: &mut Interp, data: &Value, pairs: &[[Value; 2]]) -> Result<Value> {
    let mut variable = None;
    for [name, value] in pairs {
        match name.match_keyword("option", &["-buffersize", "-headerVar"])? {
            "-headerVar" => variable = Some(value),
            _ => check_size("buffer size", 16, value)?,
        }
    }
    let mut decompressor = Decompressor::new(Format::Gzip);
    let output = decompress_data(&mut decompressor, data)?;
    if let Some(variable) = variable {
        let mut header = header::to_dict(decompressor.header());
        header.insert("size".into(), output.len().into());
        interp.assign_named_var(variable, header)?;
    }
    Ok(Value::bytes(output))
}
