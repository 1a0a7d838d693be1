//! `binary format`.

use wayfare_engine::meter;

use super::{Count, Digits, Kind, Layout, build_missing_argument_error, parse_next_field};
use crate::commands::format::Template;
use crate::commands::string::{MAX_SIZE, reserve_result};
use crate::exception::{Result, bail};
use crate::value::{Number, Value};

pub(super) fn run_binary_format(args: &[Value]) -> Result<Value> {
    let text = args[0].text();
    meter::work(text.len());
    let (mut template, mut values) = (Template(&text), args[1..].iter());
    let mut value = || values.next().ok_or_else(build_missing_argument_error);
    let mut out = Packer::default();
    while let Some((kind, count)) = parse_next_field(&mut template)? {
        match kind {
            Kind::Bytes { padding } => out.pack_bytes(&value()?.as_bytes(), count, padding)?,
            Kind::Digits(packing) => out.pack_digits(&value()?.text(), count, packing)?,
            Kind::Number(layout) => out.pack_numbers(value()?, count, layout)?,
            Kind::Forward if count == Count::All => {
                bail!("cannot use \"*\" in format string with \"x\"")
            }
            Kind::Forward => out.pack_bytes(&[], count, 0)?,
            Kind::Back => out.offset = out.offset.saturating_sub(count.resolve(out.offset)),
            Kind::Seek => {
                let position = count.resolve(out.bytes.len());
                out.offset = 0;
                out.advance_cursor(position)?;
            }
        }
    }
    Ok(Value::bytes(out.bytes))
}

#[derive(Default)]
struct Packer {
    bytes: Vec<u8>,
    offset: usize,
}

impl Packer {
    /// Advances over the next `length` bytes and returns them, extending the buffer with zeros if
    /// needed.
    fn advance_cursor(&mut self, length: usize) -> Result<&mut [u8]> {
        let start = self.offset;
        self.offset += length;
        if self.offset > self.bytes.len() {
            reserve_result(if self.offset > MAX_SIZE {
                self.offset
            } else {
                self.offset - self.bytes.len()
            })?;
            self.bytes.resize(self.offset, 0);
        }
        Ok(&mut self.bytes[start..self.offset])
    }

    fn pack_bytes(&mut self, input: &[u8], count: Count, padding: u8) -> Result<()> {
        let buffer = self.advance_cursor(count.resolve(input.len()))?;
        meter::work(buffer.len() / 8);
        let (filled, padded) = buffer.split_at_mut(input.len().min(buffer.len()));
        filled.copy_from_slice(&input[..filled.len()]);
        padded.fill(padding);
        Ok(())
    }

    fn pack_digits(&mut self, input: &str, count: Count, pack_digits: Digits) -> Result<()> {
        let count = count.resolve(input.len());
        let buffer = self.advance_cursor(count.div_ceil(pack_digits.count_per_byte()))?;
        meter::work(buffer.len());
        buffer.fill(0);
        for (index, character) in input.chars().take(count).enumerate() {
            let Some(digit) = character.to_digit(1 << pack_digits.bits) else {
                let kind = if pack_digits.bits == 1 { "binary" } else { "hexadecimal" };
                bail!("expected {kind} string but got \"{input}\" instead")
            };
            buffer[index / pack_digits.count_per_byte()] |=
                (digit as u8) << pack_digits.compute_shift(index);
        }
        Ok(())
    }

    fn pack_numbers(&mut self, input: &Value, count: Count, layout: Layout) -> Result<()> {
        let items =
            if count == Count::Absent { std::slice::from_ref(input) } else { input.as_list()? };
        let Some(items) = items.get(..count.resolve(items.len())) else {
            bail!("number of elements in list does not match count")
        };
        let buffer = self.advance_cursor(items.len() * layout.size)?;
        for (item, slot) in items.iter().zip(buffer.chunks_exact_mut(layout.size)) {
            meter::work(1);
            slot.copy_from_slice(&encode_number(item, layout)?.to_le_bytes()[..layout.size]);
            if layout.is_big_endian {
                slot.reverse();
            }
        }
        Ok(())
    }
}

fn encode_number(value: &Value, layout: Layout) -> Result<u64> {
    if !layout.is_float {
        return value.as_int().map(i64::cast_unsigned);
    }
    let double = match value.to_number() {
        Some(Number::Double(double)) => double,
        _ => value.as_double()?,
    };
    if layout.size == 8 {
        return Ok(double.to_bits());
    }
    // What is too large for a float becomes the largest one, as in Tcl.
    Ok((double.clamp(f32::MIN.into(), f32::MAX.into()) as f32).to_bits().into())
}
