//! `zlib push`: a transform that compresses what a channel writes, or decompresses what it reads.

use serde::{Deserialize, Serialize};
use wayfare_engine::os::Direction;

use super::stream::MODES;
use super::{Settings, check_size, get_format, header};
use crate::channel::transform::{self, Transform, TransformOperation};
use crate::channel::{Channel, flow};
use crate::exception::{Result, bail};
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::zlib::{Compressor, Decompressor, Flush, Format};

const OPTIONS: [&str; 4] = ["-dictionary", "-header", "-level", "-limit"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Compression {
    codec: Codec,
    format: Format,
    dictionary: Value,
}

#[derive(Serialize, Deserialize)]
enum Codec {
    Compressing(Compressor),
    Decompressing(Decompressor),
}

pub(super) fn run_push(
    context: &mut ReplayContext,
    mode: &Value,
    name: &Value,
    words: &[Value],
) -> Result<Value> {
    let mode = mode.match_keyword("mode", &MODES)?;
    let (format, compresses) = (get_format(mode), matches!(mode, "compress" | "deflate" | "gzip"));
    let channel = context.interp.get_channel(name)?;
    if compresses && !channel.allows_direction(Direction::Write) {
        bail!(["TCL", "ZIP", "UNWRITABLE"], "compression may only be applied to writable channels");
    }
    if !compresses && !channel.allows_direction(Direction::Read) {
        bail!(
            ["TCL", "ZIP", "UNREADABLE"],
            "decompression may only be applied to readable channels"
        );
    }
    let known = if compresses { &OPTIONS[..3] } else { &OPTIONS };
    let (pairs, remainder) = words.as_chunks();
    let settings = Settings::parse(pairs, known)?;
    if let [option] = remainder {
        bail!(
            ["TCL", "ZIP", "NOVAL"],
            "value missing for {} option",
            option.match_keyword("option", known)?
        );
    }
    if format == Format::Gzip && settings.dictionary.is_some() {
        bail!(
            ["TCL", "ZIP", "BADOPT"],
            "a compression dictionary may not be set in the gzip format"
        );
    }
    let codec = match compresses {
        true => Codec::Compressing(settings.create_compressor(format)?),
        false => Codec::Decompressing(settings.create_decompressor(format)),
    };
    let compression =
        Compression { codec, format, dictionary: settings.dictionary.cloned().unwrap_or_default() };
    transform::push_transform(context, name, Transform::Zlib(Box::new(compression)))?;
    Ok(name.clone())
}

impl Compression {
    /// Runs one transform `step`. Bytes after the end of the compressed data are returned to
    /// `unread`, for reading after `chan pop`.
    pub fn apply(
        &mut self,
        step: TransformOperation,
        name: &Value,
        unread: &mut Vec<u8>,
    ) -> Result<Value> {
        let mut output = Vec::new();
        match (step, &mut self.codec) {
            (TransformOperation::Write(data), Codec::Compressing(it)) => {
                it.write_data(&data.as_bytes(), Flush::None, &mut output)?
            }
            (TransformOperation::Flush, Codec::Compressing(it)) => {
                it.write_data(&[], Flush::Finish, &mut output)?
            }
            (TransformOperation::Read(data), Codec::Decompressing(it)) => {
                it.push_input(&data.as_bytes())?;
                it.read_output(usize::MAX, &mut output)?;
                unread.splice(..0, it.get_trailing_input().iter().copied());
            }
            (TransformOperation::Limit, Codec::Decompressing(it)) if it.is_finished() => {
                return Ok(0.into());
            }
            (TransformOperation::Read(data) | TransformOperation::Write(data), _) => {
                return Ok(data.clone());
            }
            (TransformOperation::Clear, _) => {
                bail!(
                    ["POSIX", "EINVAL", "invalid argument"],
                    "error during seek on \"{name}\": invalid argument"
                )
            }
            _ => {}
        }
        Ok(Value::bytes(output))
    }

    /// Returns the depth of the topmost zlib transform on `channel`, and the transform.
    pub fn find_on_channel(channel: &mut Channel) -> Option<(usize, &mut Self)> {
        channel.layers.iter_mut().enumerate().rev().find_map(|(depth, layer)| {
            match &mut layer.transform {
                Transform::Zlib(compression) => Some((depth, &mut **compression)),
                _ => None,
            }
        })
    }

    /// Returns the names and values of the options that the transform adds to `fconfigure`.
    pub fn list_options(&self) -> Vec<(&'static str, Value)> {
        let (checksum, header) = match &self.codec {
            Codec::Compressing(it) => (it.get_checksum(), None),
            Codec::Decompressing(it) => {
                (it.get_checksum(), Some(("-header", header::to_dict(it.header()).into())))
            }
        };
        let extra_option = if self.format == Format::Gzip {
            header
        } else {
            Some(("-dictionary", self.dictionary.clone()))
        };
        [("-checksum", checksum.into())].into_iter().chain(extra_option).collect()
    }

    /// Returns the options that `fconfigure` can set on the transform.
    pub fn list_settable_options(&self) -> &'static [&'static str] {
        let names: &[&str] = match self.codec {
            Codec::Compressing(_) => &["-dictionary", "-flush"],
            Codec::Decompressing(_) => &["-dictionary", "-limit"],
        };
        &names[usize::from(self.format == Format::Gzip)..]
    }

    /// Sets `option`, one of [`Self::list_settable_options`], on the channel `name`.
    pub fn configure_channel(
        context: &mut ReplayContext,
        name: &Value,
        option: &Value,
        value: &Value,
    ) -> Result<()> {
        flow::flush_channel(context, name, "flushing")?;
        let output = context.run_once(|context| {
            match Self::find_on_channel(context.interp.get_any_channel(name)?) {
                Some((_, compression)) => {
                    compression.set_option(&option.text(), value).map(Value::bytes)
                }
                None => Ok(Value::EMPTY),
            }
        })?;
        let depth = Self::find_on_channel(context.interp.get_any_channel(name)?)
            .map_or(0, |(depth, _)| depth);
        flow::write_through_layers(context, name, "flushing", depth, output)
    }

    /// Sets `option` to `value` and returns the bytes that are ready to be written.
    fn set_option(&mut self, option: &str, value: &Value) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        match (option, &mut self.codec) {
            ("-dictionary", codec) => {
                match codec {
                    Codec::Compressing(it) => it.set_dictionary(&value.as_bytes())?,
                    Codec::Decompressing(it) => it.set_dictionary(&value.as_bytes()),
                }
                self.dictionary = value.clone();
            }
            // Read-ahead is safe, because the bytes after the compressed data are pushed back.
            (_, Codec::Decompressing(_)) => check_size("-limit", 1, value)?,
            (_, Codec::Compressing(it)) => match value.match_keyword("type", &["full", "sync"]) {
                Ok("full") => it.write_data(&[], Flush::Full, &mut output)?,
                Ok(_) => it.write_data(&[], Flush::Sync, &mut output)?,
                Err(_) => bail!(
                    ["TCL", "VALUE", "FLUSH"],
                    "unknown -flush type \"{value}\": must be full or sync"
                ),
            },
        }
        Ok(output)
    }
}
