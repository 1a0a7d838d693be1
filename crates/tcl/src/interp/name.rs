//! Parsing and sorting of names.

use crate::value::{Table, Value};

/// Returns whether `name` contains a namespace separator.
#[inline]
pub(crate) fn is_qualified(name: &str) -> bool {
    name.as_bytes().windows(2).any(|pair| pair == b"::")
}

/// Splits `a::b::c` into `a::b::` and `c`. The first part is empty for a simple name.
pub(crate) fn split_tail(name: &str) -> (&str, &str) {
    let last = name.as_bytes().windows(2).rposition(|pair| pair == b"::");
    name.split_at(last.map_or(0, |at| at + 2))
}

/// Returns the namespace names in `path`. Two or more colons separate them.
pub(crate) fn split_components(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = path;
    let next = move || {
        let end = rest.as_bytes().windows(2).position(|pair| pair == b"::");
        let (part, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after.trim_start_matches(':');
        (end.is_some() || !part.is_empty()).then_some(part)
    };
    std::iter::from_fn(next).filter(|part| !part.is_empty())
}

/// Sorts `names` lexicographically.
pub(crate) fn sort_names(names: &mut [Value]) {
    names.sort_by(|left, right| {
        wayfare_engine::meter::work(1);
        left.text().cmp(&right.text())
    });
}

/// Returns `names` without duplicates, in the order in which tclsh lists a hash table after
/// inserting them in sequence.
pub(crate) fn sort_names_like_tclsh(names: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let table: Table<()> = names.into_iter().map(|name| (name, ())).collect();
    table.list_in_tclsh_order().into_iter().map(|(name, ())| name.clone()).collect()
}

/// The name of a variable, or of an element of an array.
#[derive(Clone, Copy)]
pub struct VarName<'a> {
    /// The name of the scalar or array.
    pub name: &'a str,
    /// The array index, if this names an element.
    pub index: Option<&'a str>,
}

impl<'a> VarName<'a> {
    /// Returns the name of element `index` of `array`.
    pub fn element(array: &'a str, index: &'a str) -> Self {
        Self { name: array, index: Some(index) }
    }
}

impl<'a> From<&'a str> for VarName<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((array, index)) => Self::element(array, index),
            None => Self { name: text, index: None },
        }
    }
}

impl<'a> From<&'a crate::Text<'_>> for VarName<'a> {
    #[inline]
    fn from(text: &'a crate::Text<'_>) -> Self {
        Self::from(&**text)
    }
}

impl std::fmt::Display for VarName<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.index {
            Some(index) => write!(out, "{}({index})", self.name),
            None => out.write_str(self.name),
        }
    }
}
