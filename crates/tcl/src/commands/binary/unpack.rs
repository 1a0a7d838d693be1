//! `binary scan`.

use wayfare_engine::meter;

use super::{Count, Digits, Kind, Layout, build_missing_argument_error, parse_next_field};
use crate::commands::format::Template;
use crate::commands::scan::to_unsigned_value;
use crate::exception::Result;
use crate::interp::Interp;
use crate::value::Value;

pub(super) fn run_binary_scan(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (bytes, text, variables) = (args[0].as_bytes(), args[1].text(), &args[2..]);
    meter::work(text.len());
    let (mut template, mut offset, mut assigned) = (Template(&text), 0, 0);
    while let Some((kind, count)) = parse_next_field(&mut template)? {
        let rest = &bytes[offset..];
        let unpacked = match kind {
            Kind::Bytes { padding } => unpack_string(rest, count, padding),
            Kind::Digits(packing) => unpack_digits(rest, count, packing),
            Kind::Number(layout) => unpack_numbers(rest, count, layout),
            Kind::Forward | Kind::Back | Kind::Seek => {
                offset = match (kind, count.resolve(bytes.len())) {
                    (Kind::Forward, distance) => offset + distance,
                    (Kind::Back, distance) => offset.saturating_sub(distance),
                    (_, position) => position,
                }
                .min(bytes.len());
                continue;
            }
        };
        let variable = variables.get(assigned).ok_or_else(build_missing_argument_error)?;
        let Some((value, length)) = unpacked else { break };
        interp.assign_named_var(variable, value)?;
        offset += length;
        assigned += 1;
    }
    Ok(assigned.into())
}

/// A value and the number of bytes consumed, or `None` if too few bytes remain.
type Unpacked = Option<(Value, usize)>;

fn unpack_string(bytes: &[u8], count: Count, padding: u8) -> Unpacked {
    let taken = bytes.get(..count.resolve(bytes.len()))?;
    meter::reserve(taken.len());
    let is_padding = |byte: &&u8| padding == b' ' && matches!(byte, b' ' | 0);
    let kept = taken.len() - taken.iter().rev().take_while(is_padding).count();
    Some((Value::bytes(taken[..kept].to_vec()), taken.len()))
}

fn unpack_digits(bytes: &[u8], count: Count, packing: Digits) -> Unpacked {
    let count = count.resolve(bytes.len() * packing.count_per_byte());
    let taken = bytes.get(..count.div_ceil(packing.count_per_byte()))?;
    meter::reserve(count);
    let digit = |index| {
        meter::work(1);
        let shifted =
            usize::from(taken[index / packing.count_per_byte()]) >> packing.compute_shift(index);
        char::from(b"0123456789abcdef"[shifted & ((1 << packing.bits) - 1)])
    };
    Some(((0..count).map(digit).collect::<String>().into(), taken.len()))
}

fn unpack_numbers(bytes: &[u8], count: Count, layout: Layout) -> Unpacked {
    let item_count = count.resolve(bytes.len() / layout.size);
    let taken = bytes.get(..item_count.checked_mul(layout.size)?)?;
    if count == Count::Absent {
        return Some((decode_number(taken, layout), taken.len()));
    }
    meter::reserve(item_count * size_of::<Value>());
    let items = taken.chunks_exact(layout.size).map(|chunk| decode_number(chunk, layout));
    Some((Value::list(items), taken.len()))
}

#[inline]
fn decode_number(bytes: &[u8], layout: Layout) -> Value {
    let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
    let bits = if layout.is_big_endian {
        bytes.iter().fold(0, append)
    } else {
        bytes.iter().rfold(0, append)
    };
    let unused = 64 - 8 * layout.size;
    match layout {
        Layout { is_float: true, size: 8, .. } => f64::from_bits(bits).into(),
        Layout { is_float: true, .. } => f64::from(f32::from_bits(bits as u32)).into(),
        Layout { is_unsigned: true, .. } => to_unsigned_value(bits),
        _ => ((bits << unused).cast_signed() >> unused).into(),
    }
}
