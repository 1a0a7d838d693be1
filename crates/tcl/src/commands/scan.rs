//! `scan`: parses text with `%` fields, like C's `sscanf`.

mod template;

use num_traits::{Signed, ToPrimitive};
use wayfare_engine::meter;

use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::unicode::is_space;
use crate::value::{Number, Value, number};
use template::{Conversion, Directive, Field};

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::plain("scan", "string format ?varName ...?", run_scan)];

/// Why scanning ended before the template did.
#[derive(PartialEq)]
enum StopReason {
    Mismatch,
    OutOfInput,
}

fn run_scan(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (text, template, variables) = (args[0].text(), args[1].text(), &args[2..]);
    let (directives, count) = template::parse_template(&template, variables.len())?;
    let mut scanner =
        Scanner { text: &text, rest: &text, results: vec![None; count], has_converted: false };
    let outcome = directives.iter().try_for_each(|directive| scanner.apply_directive(directive));
    meter::work(text.len() - scanner.rest.len());
    if outcome == Err(StopReason::OutOfInput) && !scanner.has_converted {
        return Ok(if variables.is_empty() { Value::EMPTY } else { Value::from(-1) });
    }
    if variables.is_empty() {
        return Ok(Value::list(scanner.results.into_iter().map(Option::unwrap_or_default)));
    }
    // A variable that can't be set does not keep the later ones from being set.
    let (mut assigned, mut failure) = (0, None);
    for (variable, result) in variables.iter().zip(scanner.results) {
        let Some(value) = result else { continue };
        assigned += 1;
        failure = failure.or(interp.assign_named_var(variable, value).err());
    }
    failure.map_or(Ok(assigned.into()), Err)
}

struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    results: Vec<Option<Value>>,
    has_converted: bool,
}

impl Scanner<'_> {
    fn apply_directive(&mut self, directive: &Directive) -> Result<(), StopReason> {
        match directive {
            Directive::Space => self.rest = self.rest.trim_start_matches(is_space),
            Directive::Literal(_) if self.rest.is_empty() => return Err(StopReason::OutOfInput),
            Directive::Literal(expected) => {
                self.rest = self.rest.strip_prefix(*expected).ok_or(StopReason::Mismatch)?;
            }
            Directive::Field(field) => {
                let value = self.convert_field(field)?;
                self.has_converted = true;
                if let Some(target) = field.target {
                    self.results[target] = Some(value);
                }
            }
        }
        Ok(())
    }

    fn convert_field(&mut self, field: &Field) -> Result<Value, StopReason> {
        match field.conversion {
            Conversion::Offset => return Ok((self.text.len() - self.rest.len()).into()),
            Conversion::Character | Conversion::Set { .. } => {}
            _ => self.rest = self.rest.trim_start_matches(is_space),
        }
        let first = self.rest.chars().next().ok_or(StopReason::OutOfInput)?;
        let window = field.width.and_then(|width| {
            meter::work(width.min(self.rest.len()));
            self.rest.char_indices().nth(width)
        });
        let window = window.map_or(self.rest, |(end, _)| &self.rest[..end]);
        let adjust_for_width = |stop| match field.width {
            Some(width) if window.len() < width => StopReason::Mismatch,
            _ => stop,
        };
        let (value, length) = match &field.conversion {
            Conversion::Character | Conversion::Offset => {
                (u32::from(first).into(), first.len_utf8())
            }
            Conversion::Word => scan_while(window, |character| !is_space(character))?,
            Conversion::Set { ranges, is_negated } => scan_while(window, |character| {
                meter::work(ranges.len());
                ranges.iter().any(|range| range.contains(&character)) != *is_negated
            })?,
            Conversion::Double => scan_double(window).map_err(adjust_for_width)?,
            Conversion::Integer { kind, is_unlimited } => {
                scan_integer(window, *kind, *is_unlimited).map_err(adjust_for_width)?
            }
        };
        self.rest = &self.rest[length..];
        Ok(value)
    }
}

/// A value and the number of input bytes consumed.
type Converted = Result<(Value, usize), StopReason>;

fn scan_while(text: &str, predicate: impl Fn(char) -> bool) -> Converted {
    match text.find(|character| !predicate(character)).unwrap_or(text.len()) {
        0 => Err(StopReason::Mismatch),
        length => Ok((Value::from_literal(&text[..length]), length)),
    }
}

fn scan_integer(text: &str, kind: char, is_unlimited: bool) -> Converted {
    let parsed = number::parse_signed(text, |unsigned| {
        let prefixed = |letter: &str, radix| {
            let has_prefix = unsigned.get(..2)?.eq_ignore_ascii_case(letter);
            has_prefix.then(|| number::parse_digits_from(unsigned, 2, radix))?
        };
        let bare = |radix| number::parse_digits_from(unsigned, 0, radix);
        match kind {
            'b' => prefixed("0b", 2).or_else(|| bare(2)),
            'o' => bare(8),
            'x' | 'X' => prefixed("0x", 16).or_else(|| bare(16)),
            'i' if unsigned.starts_with('0') => prefixed("0x", 16).or_else(|| bare(8)),
            _ => bare(10),
        }
    });
    let (number, length) = parsed.ok_or_else(|| classify_number_failure(text, &[""]))?;
    let int = match number {
        Number::Int(int) => int,
        Number::Big(big) if !is_unlimited => match big.magnitude().to_u64() {
            Some(_) => Number::Big(big).to_low_bits(),
            None if big.is_negative() => i64::MIN,
            None => i64::MAX,
        },
        _ => return Ok((number.into(), length)),
    };
    Ok((if kind == 'u' { to_unsigned_value(int.cast_unsigned()) } else { int.into() }, length))
}

pub(super) fn to_unsigned_value(int: u64) -> Value {
    i64::try_from(int).map_or_else(|_| num_bigint::BigInt::from(int).into(), Value::from)
}

fn scan_double(text: &str) -> Converted {
    let parsed = number::parse_signed(text, |unsigned| number::parse_decimal(unsigned, 10));
    let (number, length) =
        parsed.ok_or_else(|| classify_number_failure(text, &[".", "inf", "nan"]))?;
    let double = number.to_double();
    if double.is_nan() { Err(StopReason::Mismatch) } else { Ok((double.into(), length)) }
}

/// Returns `OutOfInput` if `text` is at most a sign and the start of one of `prefixes`, and
/// otherwise `Mismatch`.
fn classify_number_failure(text: &str, prefixes: &[&str]) -> StopReason {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_truncated = prefixes.iter().any(|prefix| {
        prefix.get(..unsigned.len()).is_some_and(|head| head.eq_ignore_ascii_case(unsigned))
    });
    if is_truncated { StopReason::OutOfInput } else { StopReason::Mismatch }
}
