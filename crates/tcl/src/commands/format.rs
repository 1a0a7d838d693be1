//! `format`: text laid out by `%` fields, much as C's `printf` does it.

mod float;
mod integer;

use wayfare_engine::meter;

use super::string::MAX_SIZE;
use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::Builtin;
use crate::value::{Value, Writer};

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::pure("format", "formatString ?arg ...?", run_format)];

/// The flags, width, precision and size of a conversion specifier.
#[derive(Clone, Copy, Default)]
struct Field {
    left_justified: bool,
    zero_padded: bool,
    alternate: bool,
    /// What goes before a number that is not negative.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
    size: Size,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Size {
    Short,
    #[default]
    Wide,
    Unlimited,
}

/// The unread part of a template of `format` or `scan`.
pub(super) struct Template<'a>(pub &'a str);

impl Template<'_> {
    #[inline]
    pub fn consume_byte(&mut self, byte: u8) -> bool {
        let found = self.0.as_bytes().first() == Some(&byte);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    #[inline]
    pub fn next_char(&mut self) -> Option<char> {
        let mut characters = self.0.chars();
        let next = characters.next();
        self.0 = characters.as_str();
        next
    }

    #[inline]
    pub fn parse_number(&mut self) -> Option<usize> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    /// Parses the `n$` of a positional specifier.
    #[inline]
    pub fn parse_position(&mut self) -> Option<usize> {
        let mut ahead = Template(self.0);
        let position = ahead.parse_number().filter(|_| ahead.consume_byte(b'$'))?;
        self.0 = ahead.0;
        Some(position)
    }
}

/// Records in `style` whether specifiers are `positional`, and fails if a template mixes both
/// styles.
pub(super) fn check_specifier_style(style: &mut Option<bool>, positional: bool) -> Result<()> {
    if *style.get_or_insert(positional) != positional {
        bail!(
            ["TCL", "FORMAT", "MIXEDSPECTYPES"],
            "cannot mix \"%\" and \"%n$\" conversion specifiers"
        );
    }
    Ok(())
}

pub(super) fn build_position_error() -> Exception {
    Exception::error("\"%n$\" argument index out of range").with_code([
        "TCL",
        "FORMAT",
        "INDEXRANGE",
    ])
}

struct Arguments<'a> {
    values: &'a [Value],
    next: usize,
    positional: Option<bool>,
}

impl<'a> Arguments<'a> {
    fn start_field(&mut self, position: Option<usize>) -> Result<()> {
        check_specifier_style(&mut self.positional, position.is_some())?;
        self.next = position.map_or(self.next, |position| position.wrapping_sub(1));
        self.peek().map(drop)
    }

    fn peek(&self) -> Result<&'a Value> {
        match self.values.get(self.next) {
            Some(value) => Ok(value),
            None if self.positional == Some(true) => Err(build_position_error()),
            None => bail!(
                ["TCL", "FORMAT", "FIELDVARMISMATCH"],
                "not enough arguments for all format specifiers"
            ),
        }
    }

    fn take_next(&mut self) -> Result<&'a Value> {
        let value = self.peek()?;
        self.next += 1;
        Ok(value)
    }

    /// Reads a width or a precision: digits, or a `*` that stands for an argument.
    fn parse_amount(&mut self, template: &mut Template<'_>) -> Result<i64> {
        if let Some(amount) = template.parse_number() {
            return if amount > MAX_SIZE { Err(build_overflow_error()) } else { Ok(amount as i64) };
        }
        if !template.consume_byte(b'*') {
            return Ok(0);
        }
        let amount = self.take_next()?;
        self.peek()?;
        Ok(amount.as_i32()?.into())
    }
}

fn run_format(args: &[Value]) -> Result<Value> {
    let text = args[0].text();
    meter::work(text.len());
    let mut template = Template(&text);
    let mut arguments = Arguments { values: &args[1..], next: 0, positional: None };
    let mut out = Writer::default();
    while let Some(plain) = template.0.bytes().position(|byte| byte == b'%') {
        out.push_str(&template.0[..plain]);
        template.0 = &template.0[plain + 1..];
        if template.consume_byte(b'%') {
            out.push('%');
            continue;
        }
        arguments.start_field(template.parse_position())?;
        let field = Field::parse(&mut template, &mut arguments)?;
        field.write_value(template.next_char(), arguments.take_next()?, &mut out)?;
    }
    out.push_str(template.0);
    Ok(out.finish())
}

impl Field {
    fn parse(template: &mut Template<'_>, arguments: &mut Arguments<'_>) -> Result<Self> {
        let mut field = Self::default();
        loop {
            match template.0.as_bytes().first() {
                Some(b'-') => field.left_justified = true,
                Some(b'0') => field.zero_padded = true,
                Some(b'#') => field.alternate = true,
                Some(b'+') => field.plus = "+",
                Some(b' ') if field.plus.is_empty() => field.plus = " ",
                Some(b' ') => {}
                _ => break,
            }
            template.next_char();
        }
        let width = arguments.parse_amount(template)?;
        field.left_justified |= width < 0;
        field.width = width.unsigned_abs() as usize;
        let has_precision = template.consume_byte(b'.');
        field.precision =
            has_precision.then_some(arguments.parse_amount(template)?.max(0) as usize);
        if template.consume_byte(b'h') {
            field.size = Size::Short;
        } else if template.consume_byte(b'l') && template.consume_byte(b'l') {
            field.size = Size::Unlimited;
        }
        Ok(field)
    }

    fn write_value(self, conversion: Option<char>, value: &Value, out: &mut Writer) -> Result<()> {
        match conversion {
            Some('s') => {
                let text = value.text();
                let end = self.precision.map_or(text.len(), |limit| value.to_byte_offset(limit));
                self.write_justified(&text[..end], out)
            }
            Some('c') => {
                let character = char::from_u32(value.as_i32()?.cast_unsigned());
                let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
                self.write_justified(character.encode_utf8(&mut [0; 4]), out)
            }
            Some(kind @ ('d' | 'i' | 'u' | 'o' | 'x' | 'X' | 'b')) => {
                integer::write_integer(self, kind, value, out)
            }
            Some(kind @ ('e' | 'E' | 'f' | 'g' | 'G')) => {
                float::write_float(self, kind, value.as_double()?, out)
            }
            Some(other) => bail!(["TCL", "FORMAT", "BADTYPE"], "bad field specifier \"{other}\""),
            None => bail!(
                ["TCL", "FORMAT", "INCOMPLETE"],
                "format string ended in middle of field specifier"
            ),
        }
    }

    /// Writes text. Unlike C, Tcl pads that with zeros too, and on either side.
    fn write_justified(self, text: &str, out: &mut Writer) -> Result<()> {
        let length = if self.width == 0 { 0 } else { text.chars().count() };
        let padding = self.width.saturating_sub(length);
        reserve_output(out, text.len() + padding)?;
        self.write_padded(out, if self.zero_padded { ZEROS } else { SPACES }, padding, |out| {
            out.push_str(text);
        });
        Ok(())
    }

    /// Writes a number: `prefixes` (sign and radix), at least `zeros` leading zeros, and `digits`.
    fn write_number(
        self,
        prefixes: [&str; 2],
        zeros: usize,
        digits: &str,
        out: &mut Writer,
    ) -> Result<()> {
        let length = prefixes[0].len() + prefixes[1].len() + zeros + digits.len();
        let padding = self.width.saturating_sub(length);
        reserve_output(out, length + padding)?;
        let (zeros, padding) =
            if self.zero_padded { (zeros + padding, 0) } else { (zeros, padding) };
        self.write_padded(out, SPACES, padding, |out| {
            out.push_str(prefixes[0]);
            out.push_str(prefixes[1]);
            write_filler(out, ZEROS, zeros);
            out.push_str(digits);
        });
        Ok(())
    }

    fn write_padded(
        self,
        out: &mut Writer,
        filler: &str,
        padding: usize,
        content: impl FnOnce(&mut Writer),
    ) {
        let before = if self.left_justified { 0 } else { padding };
        write_filler(out, filler, before);
        content(out);
        write_filler(out, filler, padding - before);
    }
}

const ZEROS: &str = "00000000000000000000000000000000";
const SPACES: &str = "                                ";

fn write_filler(out: &mut Writer, filler: &str, mut count: usize) {
    while count > 0 {
        let piece = count.min(filler.len());
        meter::work(1);
        out.push_str(&filler[..piece]);
        count -= piece;
    }
}

fn reserve_output(out: &mut Writer, bytes: usize) -> Result<()> {
    if out.len() + bytes > MAX_SIZE {
        meter::reserve(bytes);
        return Err(build_overflow_error());
    }
    out.reserve(bytes);
    Ok(())
}

fn build_overflow_error() -> Exception {
    Exception::error("max size for a Tcl value exceeded").with_code(["TCL", "FORMAT", "OVERFLOW"])
}
