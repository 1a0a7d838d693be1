//! Key extraction and key comparison for `lsort` and `lsearch`.

use std::cmp::Ordering;

use wayfare_engine::meter;

use crate::commands::matching::compare_nocase;
use crate::exception::{Exception, Result, bail};
use crate::unicode::to_lower;
use crate::value::{Index, Value};

/// The type as which keys are compared.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Ascii,
    Dictionary,
    Integer,
    Real,
}

impl Kind {
    pub fn from_option(option: &str) -> Option<Self> {
        match option {
            "-ascii" => Some(Self::Ascii),
            "-dictionary" => Some(Self::Dictionary),
            "-integer" => Some(Self::Integer),
            "-real" => Some(Self::Real),
            _ => None,
        }
    }

    /// Returns the comparison function for text keys.
    pub fn get_text_comparator(self, nocase: bool) -> fn(&str, &str) -> Ordering {
        match self {
            Self::Dictionary => compare_dictionary,
            _ if nocase => compare_nocase,
            _ => compare_ascii,
        }
    }

    /// Returns a fixed-size prefix of the key `text`. Unequal prefixes have the same order as their
    /// keys, so a sort rarely compares full keys.
    pub fn abbreviate_key(self, nocase: bool, mut text: &str) -> (u64, u64) {
        if self != Self::Dictionary && !nocase {
            let mut start = [0; 16];
            start.iter_mut().zip(text.bytes()).for_each(|(slot, byte)| *slot = get_byte_rank(byte));
            let prefix = u128::from_be_bytes(start);
            return ((prefix >> 64) as u64, prefix as u64);
        }
        let (mut prefix, mut remaining_bits) = (0u128, u128::BITS);
        while let Some(character) = text.chars().next().filter(|_| remaining_bits > 0) {
            let mut push = |bytes: &[u8]| {
                for &byte in bytes.iter().take(remaining_bits as usize / 8) {
                    remaining_bits -= 8;
                    prefix |= u128::from(byte) << remaining_bits;
                }
            };
            let mut length = character.len_utf8();
            if self == Self::Dictionary && character.is_ascii_digit() {
                let digits;
                (length, digits) = scan_digits(text);
                match u8::try_from(digits.len()) {
                    Ok(count) if count < u8::MAX => {
                        [&[b'0', count], digits].into_iter().for_each(push)
                    }
                    _ => [&[b'0'][..], &[u8::MAX; 15]].into_iter().for_each(push),
                }
            } else {
                push(to_lower(character).encode_utf8(&mut [0; 4]).as_bytes());
            }
            meter::work(length);
            text = &text[length..];
        }
        ((prefix >> 64) as u64, prefix as u64)
    }
}

/// Parses the value of `-index`.
pub(super) fn parse_path(word: Option<&Value>) -> Result<Vec<Index>> {
    let word = word.ok_or_else(|| build_missing_value_error("-index", "list index"))?;
    let parse = |index: &Value| match index.as_index()? {
        Index::FromStart(..0) | Index::FromEnd(1..) => bail!(
            ["TCL", "VALUE", "INDEXOUTOFRANGE"],
            "index \"{index}\" cannot select an element from any list"
        ),
        index => Ok(index),
    };
    let numbered = |(number, index)| {
        meter::work(1);
        parse(index)
            .map_err(|error| error.with_context(format!("-index option item number {number}")))
    };
    word.as_list()?.iter().enumerate().map(numbered).collect()
}

pub(super) fn build_missing_value_error(option: &str, description: &str) -> Exception {
    Exception::error(format!("\"{option}\" option must be followed by {description}"))
        .with_code(["TCL", "ARGUMENT", "MISSING"])
}

/// Returns the nested element of `element` at `path`.
#[inline]
pub(super) fn extract_key<'a>(element: &'a Value, path: &[Index]) -> Result<&'a Value> {
    meter::work(1 + path.len());
    path.iter().try_fold(element, |list, index| {
        let items = list.as_list()?;
        match index.resolve_in_bounds(items.len()) {
            Some(position) => Ok(&items[position]),
            None => bail!(
                ["TCL", "OPERATION", "LSORT", "INDEXFAILED"],
                "element {} missing from sublist \"{list}\"",
                index.resolve(items.len())
            ),
        }
    })
}

/// No key is NaN, and the two zeros are equal.
pub(super) fn compare_reals(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or(Ordering::Equal)
}

/// Returns the sort rank of `byte`: its value, except that tclsh sorts NUL after the rest of ASCII.
const fn get_byte_rank(byte: u8) -> u8 {
    if byte == 0 { 0xC0 } else { byte }
}

#[inline]
fn compare_ascii(left: &str, right: &str) -> Ordering {
    match left.bytes().zip(right.bytes()).find(|(left_item, right_item)| left_item != right_item) {
        Some((left_item, right_item)) => get_byte_rank(left_item).cmp(&get_byte_rank(right_item)),
        None => left.len().cmp(&right.len()),
    }
}

/// Digits compare as numbers and letters without their case. If that leaves a tie, the first
/// difference in case or in leading zeros breaks it.
fn compare_dictionary(left: &str, right: &str) -> Ordering {
    let start = compute_common_prefix_length(left, right);
    let (mut left, mut right) = (&left[start..], &right[start..]);
    let mut tie_break = Ordering::Equal;
    loop {
        let (Some(left_item), Some(right_item)) = (left.chars().next(), right.chars().next())
        else {
            return left.len().cmp(&right.len()).then(tie_break);
        };
        let (order, tie, lengths) = if left_item.is_ascii_digit() && right_item.is_ascii_digit() {
            let ((left_length, left_item), (right_length, right_item)) =
                (scan_digits(left), scan_digits(right));
            let order =
                left_item.len().cmp(&right_item.len()).then_with(|| left_item.cmp(right_item));
            (order, left_length.cmp(&right_length), (left_length, right_length))
        } else {
            let tie = match left_item == right_item {
                true => Ordering::Equal,
                false => left_item.is_lowercase().cmp(&right_item.is_lowercase()),
            };
            (
                to_lower(left_item).cmp(&to_lower(right_item)),
                tie,
                (left_item.len_utf8(), right_item.len_utf8()),
            )
        };
        if order.is_ne() {
            return order;
        }
        tie_break = tie_break.then(tie);
        (left, right) = (&left[lengths.0..], &right[lengths.1..]);
    }
}

/// Returns the length of a common prefix of `left` and `right` that does not end inside a character
/// or number.
fn compute_common_prefix_length(left: &str, right: &str) -> usize {
    let same = left
        .bytes()
        .zip(right.bytes())
        .take_while(|(left_item, right_item)| left_item == right_item)
        .count();
    let is_boundary = |byte: &u8| byte.is_ascii() && !byte.is_ascii_digit();
    left.as_bytes()[..same].iter().rposition(is_boundary).map_or(0, |last| last + 1)
}

/// Returns the number of leading digits of `text`, and those digits without leading zeros.
fn scan_digits(text: &str) -> (usize, &[u8]) {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    let zeros = text.bytes().take_while(|&digit| digit == b'0').count();
    (length, &text.as_bytes()[zeros..length])
}
