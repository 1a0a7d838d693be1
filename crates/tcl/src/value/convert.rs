//! Conversion of a value to a number, boolean or keyword, with Tcl's error messages.

use num_bigint::BigInt;

use super::{Number, Repr, Value, WordNumber, list};
use crate::exception::{Exception, Result};

impl Value {
    /// Returns the value as a number, or `None` if its text is not numeric.
    #[inline]
    pub fn to_number(&self) -> Option<Number> {
        match &self.0 {
            Repr::Int(int) => Some(Number::Int(*int)),
            Repr::Double(double) => Some(Number::Double(double.get())),
            Repr::Heap(object) => object.to_number(),
            Repr::Short(short) => short.to_number(),
            Repr::Empty => None,
        }
    }

    /// Returns the value as a number if that needs no parsing.
    #[inline(always)]
    pub(crate) fn get_cached_number(&self) -> Option<WordNumber> {
        match &self.0 {
            Repr::Int(int) => Some(WordNumber::Int(*int)),
            Repr::Double(double) => Some(WordNumber::Double(double.get())),
            Repr::Heap(object) => object.get_cached_number(),
            Repr::Short(_) | Repr::Empty => None,
        }
    }

    /// Returns the value as a 64-bit integer. As in Tcl, magnitudes up to 2^64 - 1 wrap around.
    #[inline]
    pub fn as_int(&self) -> Result<i64> {
        match self.to_number() {
            Some(Number::Int(int)) => Ok(int),
            Some(Number::Big(big)) if big.bits() > 64 => Err(build_overflow_error()),
            _ => self.as_low_bits(),
        }
    }

    /// Returns the low 64 bits of an integer of any size.
    #[inline]
    pub(crate) fn as_low_bits(&self) -> Result<i64> {
        match self.to_number() {
            None | Some(Number::Double(_)) => Err(self.build_integer_error()),
            Some(integer) => Ok(integer.to_low_bits()),
        }
    }

    /// Returns the value as a number of any type. NaN is an error.
    #[inline]
    pub(crate) fn as_number(&self) -> Result<Number> {
        match self.to_number() {
            Some(Number::Double(double)) if double.is_nan() => Err(build_nan_error()),
            number => number.ok_or_else(|| self.build_type_error("number")),
        }
    }

    /// Returns the value as a 32-bit integer. As in Tcl, magnitudes up to 2^32 - 1 wrap around.
    #[inline]
    pub fn as_i32(&self) -> Result<i32> {
        match self.0 {
            Repr::Int(int) if let Ok(int) = int.try_into() => Ok(int),
            _ => self.read_i32(),
        }
    }

    fn read_i32(&self) -> Result<i32> {
        let int = match self.to_number() {
            Some(Number::Int(int)) => int,
            Some(Number::Big(_)) => return Err(build_overflow_error()),
            _ => return Err(self.build_integer_error().with_code(["TCL", "VALUE", "INTEGER"])),
        };
        if int.unsigned_abs() > u64::from(u32::MAX) {
            Err(build_overflow_error())
        } else {
            Ok(int as i32)
        }
    }

    /// Returns the value as an integer of any size.
    pub fn as_big(&self) -> Result<BigInt> {
        self.to_number().and_then(Number::into_big).ok_or_else(|| self.build_integer_error())
    }

    /// Returns the value as a double. NaN is an error.
    #[inline]
    pub fn as_double(&self) -> Result<f64> {
        let number =
            self.to_number().ok_or_else(|| self.build_type_error("floating-point number"))?;
        Some(number.to_double()).filter(|double| !double.is_nan()).ok_or_else(build_nan_error)
    }

    /// Returns the value as a boolean: a number, or a word such as `true` or `off`.
    #[inline]
    pub fn as_bool(&self) -> Result<bool> {
        match self.to_number() {
            Some(Number::Int(int)) => Ok(int != 0),
            Some(Number::Double(double)) if double.is_nan() => Err(build_nan_error()),
            Some(number) => Ok(number.to_double() != 0.0),
            None => parse_boolean_word(&self.text())
                .ok_or_else(|| self.build_type_error("boolean value")),
        }
    }

    /// Returns the entry of `names` that equals this value or has it as a unique prefix.
    /// `description` appears in the error message.
    pub fn match_keyword<'a>(&self, description: &str, names: &[&'a str]) -> Result<&'a str> {
        let text = self.text();
        if let Some(exact) = names.iter().find(|name| **name == &*text) {
            return Ok(exact);
        }
        let mut candidates = names.iter().filter(|name| name.starts_with(&*text));
        match (candidates.next(), candidates.next()) {
            (Some(only), None) if !text.is_empty() => Ok(only),
            (_, Some(_)) => Err(self.build_keyword_error("ambiguous", description, names)),
            _ => Err(self.build_keyword_error("bad", description, names)),
        }
    }

    /// Like [`Value::match_keyword`], without abbreviations.
    pub fn match_exact_keyword<'a>(&self, description: &str, names: &[&'a str]) -> Result<&'a str> {
        let exact = names.iter().copied().find(|name| self == name);
        exact.ok_or_else(|| self.build_keyword_error("bad", description, names))
    }

    fn build_keyword_error(&self, problem: &str, description: &str, names: &[&str]) -> Exception {
        let choices = match names {
            [] => "no valid options".to_owned(),
            [only] => format!("must be {only}"),
            [first, second] => format!("must be {first} or {second}"),
            [leading @ .., last] => format!("must be {}, or {last}", leading.join(", ")),
        };
        Exception::error(format!("{problem} {description} \"{self}\": {choices}")).with_code([
            "TCL",
            "LOOKUP",
            "INDEX",
            description,
            &self.text(),
        ])
    }

    /// Returns whether the text would be an integer but for an 8 or a 9 after a leading zero.
    pub(crate) fn looks_like_bad_octal(&self) -> bool {
        let text = self.text();
        let unsigned = list::trim_space(&text);
        let unsigned = unsigned.strip_prefix(['+', '-']).unwrap_or(unsigned);
        let Some(digits) = unsigned.strip_prefix('0') else { return false };
        let digits = digits.strip_prefix(['o', 'O']).unwrap_or(digits);
        digits.bytes().all(|byte| byte.is_ascii_digit()) && self.to_number().is_none()
    }

    fn build_integer_error(&self) -> Exception {
        let error =
            Exception::error(format!("expected integer but got \"{}\"", self.truncate_text(50)));
        error.with_code([
            "TCL",
            "VALUE",
            if self.to_number().is_some() { "INTEGER" } else { "NUMBER" },
        ])
    }

    /// Returns the error for a value that is not of the expected `kind`.
    pub(crate) fn build_type_error(&self, kind: &str) -> Exception {
        let hint =
            if self.looks_like_bad_octal() { " (looks like invalid octal number)" } else { "" };
        Exception::error(format!("expected {kind} but got \"{}\"{hint}", self.truncate_text(50)))
            .with_code(["TCL", "VALUE", "NUMBER"])
    }

    fn truncate_text(&self, bytes: usize) -> String {
        let text = self.text();
        text[..text.floor_char_boundary(bytes)].to_owned()
    }
}

/// Reads `true`, `no`, `on` and the like, in any case and abbreviated.
pub(crate) fn parse_boolean_word(text: &str) -> Option<bool> {
    const WORDS: [(&str, bool); 6] = [
        ("true", true),
        ("yes", true),
        ("on", true),
        ("false", false),
        ("no", false),
        ("off", false),
    ];
    let begins =
        |word: &str| word.get(..text.len()).is_some_and(|head| head.eq_ignore_ascii_case(text));
    let mut candidates = WORDS.iter().filter(|(word, _)| begins(word));
    candidates.next().filter(|_| candidates.next().is_none()).map(|&(_, truth)| truth)
}

pub(crate) fn build_overflow_error() -> Exception {
    let message = "integer value too large to represent";
    Exception::error(message).with_code(["ARITH", "IOVERFLOW", message])
}

pub(crate) fn build_nan_error() -> Exception {
    Exception::error("floating point value is Not a Number")
        .with_code(["TCL", "VALUE", "DOUBLE", "NAN"])
}
