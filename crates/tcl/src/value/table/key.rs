//! Keys, in the one form that each text has in a table.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use wayfare_engine::meter;

use crate::value::{Repr, Short, Value, number, precision};

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A lookup key. Integers and short texts are never hashed or compared as text.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    Int(i64),
    Short(Short),
    /// Any other text. It may fit in a [`Short`], but checking would cost more than it saves.
    Text(&'a str),
}

impl<'a> Key<'a> {
    #[inline]
    pub fn from_text(text: &'a str) -> Self {
        number::parse_canonical_int(text).map_or(Self::Text(text), Self::Int)
    }

    /// Returns the key for `value`, or `None` for a double, which has no text to borrow.
    #[inline(always)]
    pub fn from_value(value: &'a Value) -> Option<Self> {
        Some(match &value.0 {
            Repr::Short(short) => Self::Short(*short),
            Repr::Int(int) => Self::Int(*int),
            Repr::Heap(object) => Self::from_text(object.text()),
            Repr::Empty => Self::Text(""),
            Repr::Double(_) => return None,
        })
    }

    #[inline(always)]
    pub(super) fn hash(self) -> u32 {
        let word = match self {
            Self::Int(int) => int.cast_unsigned(),
            Self::Short(short) => short.to_bits(),
            Self::Text(text) => match Short::pack_text(text) {
                0 => return hash_long(text),
                bits => bits,
            },
        };
        HASHER.hash_one(word) as u32
    }

    /// Returns whether this key equals `stored`, a result of [`Key::to_stored_value`]. `bits` is
    /// [`Key::to_short_bits`].
    #[inline(always)]
    pub(super) fn matches_stored(self, bits: u64, stored: &Value) -> bool {
        match (self, &stored.0) {
            (Self::Int(expected), Repr::Int(actual)) => expected == *actual,
            (Self::Short(_) | Self::Text(_), Repr::Short(actual)) => bits == actual.to_bits(),
            (Self::Text(expected), Repr::Heap(actual)) => {
                let actual = actual.text();
                std::ptr::eq(expected, actual) || expected == actual
            }
            (Self::Text(expected), Repr::Empty) => expected.is_empty(),
            _ => false,
        }
    }

    /// Returns the result of [`Short::pack_text`] for a non-integer key.
    #[inline(always)]
    pub(super) fn to_short_bits(self) -> u64 {
        match self {
            Self::Int(_) => 0,
            Self::Short(short) => short.to_bits(),
            Self::Text(text) => Short::pack_text(text),
        }
    }

    /// Returns the form in which a table stores `value`, which has this key's text.
    pub(super) fn to_stored_value(self, value: Value) -> Value {
        match self {
            Self::Int(int) => int.into(),
            Self::Short(short) => Value(Repr::Short(short)),
            Self::Text(text) if let Some(short) = Short::new(text) => Value(Repr::Short(short)),
            // A key's text must not change with `tcl_precision`.
            Self::Text(text)
                if matches!(value.0, Repr::Double(_)) || precision::get_digits() != 0 =>
            {
                text.into()
            }
            Self::Text(_) => value,
        }
    }
}

fn hash_long(text: &str) -> u32 {
    if text.len() > 256 {
        meter::work(text.len() / 16);
    }
    HASHER.hash_one(text) as u32
}
