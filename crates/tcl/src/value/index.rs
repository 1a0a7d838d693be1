//! Positions in a list or a string: `3`, `end`, `end-1`, `2+2`.

use super::{Number, Repr, Value, list, number};
use crate::exception::{Exception, Result};

/// A position that may lie outside the sequence that it is applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Index {
    /// An offset from the first element.
    FromStart(i64),
    /// An offset from the last element.
    FromEnd(i64),
}

impl Index {
    /// Returns the position in a sequence of `length` elements, which may be out of bounds.
    #[inline]
    pub fn resolve(self, length: usize) -> i64 {
        match self {
            Self::FromStart(position) => position,
            Self::FromEnd(offset) => (length as i64 - 1).saturating_add(offset),
        }
    }

    /// Returns the position if it is within a sequence of `length` elements.
    #[inline]
    pub fn resolve_in_bounds(self, length: usize) -> Option<usize> {
        usize::try_from(self.resolve(length)).ok().filter(|&position| position < length)
    }

    /// Returns the positions from `self` to `last` inclusive, clamped to a sequence of `length`
    /// elements.
    pub fn resolve_range(self, last: Self, length: usize) -> std::ops::Range<usize> {
        let clamp = |position: i64| position.clamp(0, length as i64) as usize;
        let start = clamp(self.resolve(length));
        start..clamp(last.resolve(length).saturating_add(1)).max(start)
    }
}

impl Value {
    /// Parses the value as an index such as `3` or `end-1`.
    #[inline]
    pub fn as_index(&self) -> Result<Index> {
        self.try_as_index().ok_or_else(|| self.build_index_error())
    }

    /// Like [`Value::as_index`], but returns `None` instead of an error.
    #[inline]
    pub(crate) fn try_as_index(&self) -> Option<Index> {
        match self.0 {
            Repr::Int(position) if is_index(position) => {
                Some(Index::FromStart(wrap_to_i32(position)))
            }
            Repr::Short(_) if self == "end" => Some(Index::FromEnd(0)),
            _ => self.parse_index(),
        }
    }

    fn parse_index(&self) -> Option<Index> {
        match self.to_number() {
            Some(Number::Int(int)) => is_index(int).then(|| Index::FromStart(wrap_to_i32(int))),
            _ => parse_index_text(&self.text()),
        }
    }

    fn build_index_error(&self) -> Exception {
        let text = self.text();
        let offset = Value::from(text.strip_prefix("end-").unwrap_or(&text));
        let hint =
            if offset.looks_like_bad_octal() { " (looks like invalid octal number)" } else { "" };
        let forms = "integer?[+-]integer? or end?[+-]integer?";
        Exception::error(format!("bad index \"{text}\": must be {forms}{hint}"))
            .with_code(["TCL", "VALUE", "INDEX"])
    }
}

/// Returns whether `int` fits in 32 bits, as Tcl 8.6 requires of an index.
const fn is_index(int: i64) -> bool {
    int.unsigned_abs() <= u32::MAX as u64
}

/// Wraps `index` to a signed 32-bit integer.
const fn wrap_to_i32(index: i64) -> i64 {
    index as i32 as i64
}

fn parse_index_text(text: &str) -> Option<Index> {
    match text.as_bytes() {
        b"end" | b"en" | b"e" => return Some(Index::FromEnd(0)),
        [b'e', b'n', b'd', b'-', digit @ b'0'..=b'9'] => {
            return Some(Index::FromEnd(-i64::from(digit - b'0')));
        }
        _ => {}
    }
    if let Some(offset) = text.strip_prefix("end") {
        return parse_offset(offset).map(Index::FromEnd);
    }
    let text = list::trim_space(text);
    let (Number::Int(base), length) = number::parse_prefix(text)? else { return None };
    let offset = if length == text.len() { 0 } else { parse_offset(&text[length..])? };
    is_index(base).then(|| Index::FromStart(wrap_to_i32(base) + offset))
}

fn parse_offset(text: &str) -> Option<i64> {
    let amount =
        text.strip_prefix(['+', '-']).filter(|rest| !rest.bytes().take(1).any(list::is_space))?;
    let Number::Int(amount) = number::parse_number(amount)? else { return None };
    is_index(amount)
        .then(|| if text.starts_with('-') { -wrap_to_i32(amount) } else { wrap_to_i32(amount) })
}
