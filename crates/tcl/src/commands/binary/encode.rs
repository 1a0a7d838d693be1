//! `binary encode`.

use std::sync::LazyLock;

use data_encoding::{BASE64, Encoding, HEXLOWER, Specification};

use crate::commands::string::reserve_result;
use crate::exception::{Exception, Result, bail};
use crate::value::{Value, list};

pub(super) const USAGE: &str = "?-maxlen len? ?-wrapchar char? data";

/// The characters of uuencode, by value. A backquote stands in for the space.
const UU_SYMBOLS: &str = r##"`!"#$%&'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\]^_"##;

static UUENCODE: LazyLock<Encoding> = LazyLock::new(|| {
    let specification = Specification { symbols: UU_SYMBOLS.into(), ..Specification::new() };
    specification.encoding().expect("there are 64 distinct symbols")
});

pub(super) fn run_encode_hex(args: &[Value]) -> Result<Value> {
    let bytes = args[0].as_bytes();
    reserve_result(bytes.len() * 2)?;
    Ok(HEXLOWER.encode(&bytes).into())
}

pub(super) fn run_encode_base64(args: &[Value]) -> Result<Value> {
    let (line_length, wrap) = parse_options(args, 0, 0..=i32::MAX)?;
    let bytes = args[args.len() - 1].as_bytes();
    reserve_result(BASE64.encode_len(bytes.len()))?;
    let encoded = BASE64.encode(&bytes);
    if line_length == 0 {
        return Ok(encoded.into());
    }
    let wrap = wrap.text();
    reserve_result(encoded.len() + (encoded.len() / line_length).saturating_mul(wrap.len()))?;
    let mut wrapped = String::new();
    for start in (0..encoded.len()).step_by(line_length) {
        wrapped.push_str(if start == 0 { "" } else { &wrap });
        wrapped.push_str(&encoded[start..encoded.len().min(start + line_length)]);
    }
    Ok(wrapped.into())
}

pub(super) fn run_encode_uuencode(args: &[Value]) -> Result<Value> {
    let (line_length, wrap) = parse_options(args, 61, 5..=85)?;
    let (bytes, wrap) = (args[args.len() - 1].as_bytes(), wrap.text());
    if !wrap.bytes().all(|byte| byte != b' ' && list::is_space(byte)) {
        bail!(["TCL", "BINARY", "ENCODE", "WRAPCHAR"], "invalid wrapchar; will defeat decoding");
    }
    let lines = bytes.chunks((line_length - 1) / 4 * 3);
    reserve_result(lines.len().saturating_mul(line_length + wrap.len()))?;
    let mut encoded = String::new();
    for line in lines {
        encoded.push_str(&UU_SYMBOLS[line.len()..=line.len()]);
        UUENCODE.encode_append(line, &mut encoded);
        encoded.push_str(&wrap);
    }
    Ok(encoded.into())
}

/// Returns the line length and the line separator from `args`.
fn parse_options(
    args: &[Value],
    default_length: i32,
    lengths: std::ops::RangeInclusive<i32>,
) -> Result<(usize, Value)> {
    let (pairs, [_]) = args.as_chunks() else { return Err(Exception::usage(USAGE)) };
    let (mut length, mut wrap) = (default_length, Value::from('\n'));
    for [option, value] in pairs {
        match option.match_exact_keyword("option", &["-maxlen", "-wrapchar"])? {
            "-maxlen" => length = value.as_i32()?,
            _ => wrap = value.clone(),
        }
        if !lengths.contains(&length) {
            bail!(["TCL", "BINARY", "ENCODE", "LINE_LENGTH"], "line length out of range");
        }
    }
    Ok((length as usize, wrap))
}
