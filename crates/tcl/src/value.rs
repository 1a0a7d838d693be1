//! Tcl values.
//!
//! Every value *is* a string, but most are never used as one. Numbers and [`Short`] texts are
//! stored inline in the 16-byte [`Value`]. The rest share an [`Object`] that records the [`Form`]
//! in which it was created. Other representations (text, elements, a parsed script) are computed on
//! first use and cached beside the original, so each conversion happens once.
//!
//! Values are immutable to scripts. The `*_mut` methods change an object in place when it is
//! unshared, and copy it first otherwise.

mod chars;
pub(crate) mod convert;
mod index;
pub(crate) mod list;
pub(crate) mod moves;
pub(crate) mod number;
mod object;
pub(crate) mod precision;
mod short;
mod table;
mod writer;

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use arrayvec::ArrayString;
use compact_str::CompactString;
use num_bigint::BigInt;
use wayfare_engine::meter;

pub use index::Index;
pub use number::Number;
pub(crate) use number::WordNumber;
pub(crate) use object::Form;
use object::Object;
pub(crate) use short::Packer;
use short::Short;
pub(crate) use table::Key;
pub use table::Table;
pub(crate) use writer::Writer;

use crate::exception::Result;

/// A Tcl dictionary.
pub type Dict = Table<Value>;

/// `""` points at no memory, and libc's `memcmp` can be far slower on such a pointer.
const NO_TEXT: &str = " ".split_at(0).0;

/// A Tcl value. Cloning one is cheap.
#[derive(Default)]
pub struct Value(pub(crate) Repr);

#[derive(Default)]
pub(crate) enum Repr {
    #[default]
    Empty,
    Int(i64),
    Double(Bits),
    Short(Short),
    Heap(Rc<Object>),
}

impl Clone for Value {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Repr::Empty => Repr::Empty,
            Repr::Int(int) => Repr::Int(*int),
            Repr::Double(double) => Repr::Double(*double),
            Repr::Short(short) => Repr::Short(*short),
            Repr::Heap(object) => Repr::Heap(object.clone()),
        })
    }
}

/// A double, kept as an integer. When every payload is an integer or a pointer, a value is passed
/// in two registers instead of through memory, which more than doubles the speed of the VM.
#[derive(Clone, Copy)]
pub(crate) struct Bits(u64);

impl Bits {
    #[inline(always)]
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// A value's text. It derefs to `str`.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    /// Text borrowed from the value.
    Borrowed(&'a str),
    /// The formatted text of a number.
    Number(ArrayString<32>),
}

impl Value {
    /// The empty string.
    pub const EMPTY: Self = Self(Repr::Empty);

    #[inline]
    fn from_object(object: Rc<Object>) -> Self {
        Self(Repr::Heap(object))
    }

    /// Creates a list of `items`.
    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        items.into_iter().map(Into::into).collect::<Vec<Value>>().into()
    }

    /// Creates a byte string, in which each byte represents the character with that code.
    pub fn bytes(bytes: Vec<u8>) -> Self {
        Self::from_object(Object::from_bytes(bytes))
    }

    /// Creates a value from source `text`, stored as a number if that formats to the same text.
    pub(crate) fn from_literal(text: &str) -> Self {
        number::parse_canonical_int(text).map_or_else(|| text.into(), Self::from)
    }

    /// Creates a heap-allocated value, in which a parse of `text` can be cached.
    pub(crate) fn new_cacheable(text: &str) -> Self {
        match Self::from_literal(text) {
            Self(Repr::Short(_)) if text.len() > 1 => {
                Self::from_object(Object::from_text(text.into()))
            }
            other => other,
        }
    }

    /// Returns `text` as an inline value, if it needs no heap object.
    #[inline]
    fn try_immediate(text: &str) -> Option<Self> {
        match text.len() {
            0 => Some(Self::EMPTY),
            1..=Short::MAX_LENGTH => match number::parse_canonical_int(text) {
                Some(int) => Some(int.into()),
                None => Short::new(text).map(|short| Self(Repr::Short(short))),
            },
            _ => None,
        }
    }

    /// Returns the string representation, generating it if necessary.
    #[inline]
    pub fn text(&self) -> Text<'_> {
        match &self.0 {
            Repr::Heap(object) => Text::Borrowed(object.text()),
            Repr::Short(short) => Text::Borrowed(short.as_str()),
            Repr::Empty => Text::Borrowed(NO_TEXT),
            Repr::Int(int) => Text::Number(number::format_int(*int)),
            Repr::Double(double) => Text::Number(number::format_double(double.get())),
        }
    }

    /// Returns whether the text is empty, without formatting a list or dictionary.
    #[inline]
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            Repr::Empty => true,
            Repr::Int(_) | Repr::Double(_) | Repr::Short(_) => false,
            Repr::Heap(object) => object.is_empty(),
        }
    }

    /// Returns the form in which the value was created. It may select a fast path, but must never
    /// affect a result.
    #[inline]
    pub(crate) fn form(&self) -> Form {
        match &self.0 {
            Repr::Heap(object) => object.form(),
            _ => Form::Text,
        }
    }

    /// Returns the elements, or an error if the value is not a valid list.
    #[inline]
    pub fn as_list(&self) -> Result<&[Value]> {
        match &self.0 {
            Repr::Heap(object) => object.list(),
            _ => self.get_immediate_elements("list"),
        }
    }

    /// Like [`Value::as_list`], but returns `None` instead of an error.
    #[inline(always)]
    pub(crate) fn try_as_list(&self) -> Option<&[Value]> {
        match self.get_cached_elements() {
            None => self.find_elements(),
            known => known,
        }
    }

    #[inline(never)]
    fn find_elements(&self) -> Option<&[Value]> {
        self.as_list().ok()
    }

    fn get_immediate_elements(&self, type_name: &str) -> Result<&[Value]> {
        let is_one = match &self.0 {
            Repr::Empty => false,
            Repr::Short(short) if short.as_str().len() == 1 => {
                list::Elements::new(short.as_str(), type_name).next_element()?.is_some()
            }
            _ => true,
        };
        Ok(if is_one { std::slice::from_ref(self) } else { &[] })
    }

    /// Returns the entries, or an error if the value is not a valid dictionary.
    #[inline]
    pub fn as_dict(&self) -> Result<&Dict> {
        const NO_ENTRIES: &Dict = &Dict::new();
        match &self.0 {
            Repr::Heap(object) => object.dict(),
            _ if self.get_immediate_elements("dict")?.is_empty() => Ok(NO_ENTRIES),
            _ => Err(list::build_missing_dict_value_error()),
        }
    }

    /// Returns the low eight bits of each character.
    pub fn as_bytes(&self) -> std::borrow::Cow<'_, [u8]> {
        match &self.0 {
            Repr::Heap(object) => object.bytes().into(),
            _ => self.text().as_bytes().to_vec().into(),
        }
    }

    /// Returns the elements for modification. An error leaves the value unchanged.
    #[inline]
    pub fn list_mut(&mut self) -> Result<&mut Vec<Value>> {
        if !self.is_unshared(Form::List) {
            let items = self.as_list()?;
            meter::reserve(size_of_val(items));
            *self = Self::from_object(Object::from_list(items.to_vec()));
        }
        Ok(self.as_unshared_object().list_mut())
    }

    /// Returns the elements if they can be modified without copying or invalidating anything.
    #[inline(always)]
    pub(crate) fn get_unshared_elements_mut(&mut self) -> Option<&mut Vec<Value>> {
        let Repr::Heap(object) = &mut self.0 else { return None };
        Rc::get_mut(object)?.get_sole_list_mut()
    }

    /// Returns the elements if the list representation already exists.
    #[inline(always)]
    pub(crate) fn get_cached_elements(&self) -> Option<&[Value]> {
        let Repr::Heap(object) = &self.0 else { return None };
        object.get_cached_list()
    }

    /// Returns the entries for modification. An error leaves the value unchanged.
    pub fn dict_mut(&mut self) -> Result<&mut Dict> {
        if !self.is_unshared(Form::Dict) {
            *self = Self::from_object(Object::from_dict(self.as_dict()?.clone()));
        }
        Ok(self.as_unshared_object().dict_mut())
    }

    /// Appends the text of `tail`, in place if possible. Two byte strings give a byte string.
    pub fn append(&mut self, tail: &Value) {
        if matches!(self.0, Repr::Empty) {
            *self = tail.clone();
        } else if self.form() == Form::Bytes && tail.form() == Form::Bytes {
            let tail = tail.as_bytes();
            meter::reserve(tail.len());
            if !self.is_unshared(Form::Bytes) {
                meter::reserve(self.as_bytes().len());
                *self = Self::bytes(self.as_bytes().into_owned());
            }
            self.as_unshared_object().bytes_mut().extend_from_slice(&tail);
        } else {
            self.push_str(&tail.text());
        }
    }

    /// Appends text, in place if possible.
    pub fn push_str(&mut self, tail: &str) {
        if tail.is_empty() {
            return;
        }
        meter::reserve(tail.len());
        if !self.is_unshared(Form::Text) {
            let head = self.text();
            meter::reserve(head.len());
            let mut text = CompactString::with_capacity(head.len() + tail.len());
            text.push_str(&head);
            *self = Self::from_object(Object::from_text(text));
        }
        self.as_unshared_object().push_str(tail);
    }

    /// Joins the texts of `parts`.
    pub fn join(parts: &[Value]) -> Self {
        // Scripts write `$list[set list {}]` to move a value without sharing it.
        if let [value, Self(Repr::Empty)] = parts {
            return value.clone();
        }
        if parts.iter().all(|part| part.form() == Form::Bytes) {
            let mut joined = Self::EMPTY;
            parts.iter().for_each(|part| joined.append(part));
            return joined;
        }
        let length = |part: &Value| if let Repr::Heap(it) = &part.0 { it.text().len() } else { 0 };
        let min_length = parts.iter().map(length).fold(0, usize::saturating_add);
        let mut text = Writer::default();
        if min_length > Writer::INLINE_CAPACITY {
            text.reserve(min_length.saturating_add(parts.len() * Short::MAX_LENGTH));
        }
        parts.iter().for_each(|part| text.push_value(part));
        text.finish()
    }

    /// Returns the cached `T`, such as a compiled pattern, if `is_valid` accepts it, and otherwise
    /// caches the result of `build`. The cache holds one entry, which must not reference this
    /// value.
    pub(crate) fn get_or_cache<T: Any>(
        &self,
        is_valid: impl FnOnce(&T) -> bool,
        build: impl FnOnce() -> Result<Rc<T>>,
    ) -> Result<Rc<T>> {
        let Repr::Heap(object) = &self.0 else { return build() };
        if let Some(cached) = object.get_cached::<T>().filter(|cached| is_valid(cached)) {
            return Ok(cached);
        }
        let built = build()?;
        object.set_cached(built.clone());
        Ok(built)
    }

    /// Returns the `T` cached by [`Value::get_or_cache`], if any.
    #[inline]
    pub(crate) fn get_cached<T: Any>(&self) -> Option<Rc<T>> {
        let Repr::Heap(object) = &self.0 else { return None };
        object.get_cached()
    }

    /// Returns an identity that is equal for all references to one object.
    pub(crate) fn get_address(&self) -> Option<usize> {
        match &self.0 {
            Repr::Heap(object) => Some(Rc::as_ptr(object).addr()),
            _ => None,
        }
    }

    /// Returns a number that no value with different text has while this value is alive.
    #[inline]
    pub(crate) fn get_identity(&self) -> Option<u64> {
        match &self.0 {
            // Unlike ASCII, this has its top bit set.
            Repr::Heap(object) => Some(!(Rc::as_ptr(object).addr() as u64 >> 1)),
            Repr::Short(short) => Some(short.to_bits()),
            _ => None,
        }
    }

    /// Returns whether the texts are equal, if the inline representations determine that.
    #[inline(always)]
    pub(crate) fn try_fast_eq(&self, other: &Self) -> Option<bool> {
        use Repr::{Empty, Int, Short};
        match (&self.0, &other.0) {
            (Short(left), Short(right)) => Some(left == right),
            (Int(left), Int(right)) => Some(left == right),
            (Empty, Empty) => Some(true),
            (Empty | Int(_) | Short(_), Empty | Int(_) | Short(_)) => Some(false),
            _ => None,
        }
    }

    fn has_same_text(&self, other: &Self) -> bool {
        let same = |left: &[u8], right: &[u8]| {
            if left.len() > 256 {
                meter::work(left.len() / 16);
            }
            left.len() == right.len() && left.last() == right.last() && left == right
        };
        match (&self.0, &other.0) {
            (Repr::Empty, _) => other.is_empty(),
            (_, Repr::Empty) => self.is_empty(),
            (Repr::Heap(left), Repr::Heap(right)) => match (left.form(), right.form()) {
                _ if Rc::ptr_eq(left, right) => true,
                (Form::Bytes, Form::Bytes) => same(left.bytes(), right.bytes()),
                _ => same(left.text().as_bytes(), right.text().as_bytes()),
            },
            (Repr::Heap(object), Repr::Short(short)) | (Repr::Short(short), Repr::Heap(object)) => {
                Short::pack_text(object.text()) == short.to_bits()
            }
            _ => same(self.text().as_bytes(), other.text().as_bytes()),
        }
    }

    /// Returns the text if it is the original representation, which needs no conversion.
    #[inline(always)]
    pub(crate) fn get_original_text(&self) -> Option<&str> {
        match &self.0 {
            Repr::Empty => Some(NO_TEXT),
            Repr::Short(short) => Some(short.as_str()),
            Repr::Heap(object) if object.form() == Form::Text => Some(object.text()),
            _ => None,
        }
    }

    /// Returns whether the text is one word that needs no quoting in a list or a script.
    pub(crate) fn is_plain_word(&self) -> bool {
        const MAX_LENGTH: usize = 200;
        match &self.0 {
            Repr::Int(_) => true,
            Repr::Short(short) => short::is_plain(short.as_str()),
            Repr::Heap(object) if object.form() == Form::Text => {
                (1..=MAX_LENGTH).contains(&object.text().len()) && short::is_plain(object.text())
            }
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn is_unshared(&self, form: Form) -> bool {
        matches!(&self.0, Repr::Heap(object) if Rc::strong_count(object) == 1 && object.form() == form)
    }

    #[inline]
    fn as_unshared_object(&mut self) -> &mut Object {
        match &mut self.0 {
            Repr::Heap(object) => Rc::get_mut(object),
            _ => None,
        }
        .expect("the caller made the object unshared")
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Number(text) => text,
        }
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        str::fmt(self, out)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(out)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&*self.text(), out)
    }
}

/// Values are equal when their texts are.
impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.try_fast_eq(other).unwrap_or_else(|| self.has_same_text(other))
    }
}

impl Eq for Value {}

impl PartialEq<str> for Value {
    #[inline]
    fn eq(&self, other: &str) -> bool {
        match &self.0 {
            Repr::Short(short) => short.to_bits() == Short::pack_text(other),
            Repr::Heap(object) => object.text() == other,
            Repr::Empty => other.is_empty(),
            _ => *self.text() == *other,
        }
    }
}

impl PartialEq<&str> for Value {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl From<&Value> for Value {
    #[inline]
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl From<CompactString> for Value {
    fn from(text: CompactString) -> Self {
        Self::try_immediate(&text).unwrap_or_else(|| Self::from_object(Object::from_text(text)))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::try_immediate(text).unwrap_or_else(|| {
            meter::reserve(text.len());
            Self::from_object(Object::from_text(text.into()))
        })
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        CompactString::from(text).into()
    }
}

impl From<char> for Value {
    #[inline]
    fn from(character: char) -> Self {
        match (character.to_digit(10), Short::from_char(character)) {
            (Some(digit), _) => digit.into(),
            (_, Some(short)) => Self(Repr::Short(short)),
            _ => Self::from(&*character.encode_utf8(&mut [0; 4])),
        }
    }
}

impl From<i64> for Value {
    #[inline(always)]
    fn from(int: i64) -> Self {
        Self(Repr::Int(int))
    }
}

impl From<i32> for Value {
    #[inline]
    fn from(int: i32) -> Self {
        i64::from(int).into()
    }
}

impl From<u32> for Value {
    #[inline]
    fn from(int: u32) -> Self {
        i64::from(int).into()
    }
}

impl From<usize> for Value {
    #[inline]
    fn from(count: usize) -> Self {
        i64::try_from(count).map_or_else(|_| BigInt::from(count).into(), Self::from)
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(truth: bool) -> Self {
        i64::from(truth).into()
    }
}

impl From<f64> for Value {
    #[inline]
    fn from(double: f64) -> Self {
        Self(Repr::Double(Bits(double.to_bits())))
    }
}

impl From<BigInt> for Value {
    fn from(big: BigInt) -> Self {
        i64::try_from(&big).map_or_else(|_| Self::from_object(Object::from_big(big)), Self::from)
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        if items.is_empty() { Self::EMPTY } else { Self::from_object(Object::from_list(items)) }
    }
}

impl From<Dict> for Value {
    fn from(dict: Dict) -> Self {
        if dict.is_empty() { Self::EMPTY } else { Self::from_object(Object::from_dict(dict)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_two_words() {
        assert_eq!(size_of::<Value>(), 16);
    }

    #[test]
    fn mutating_a_shared_list_does_not_affect_other_references() {
        let original = Value::from("a  b");
        let mut changed = original.clone();
        changed.list_mut().unwrap().push("c d".into());
        assert_eq!(
            (original.to_string(), changed.to_string()),
            ("a  b".into(), "a b {c d}".into())
        );
    }

    #[test]
    fn a_very_deep_list_prints_and_drops() {
        let mut nested = Value::from("x");
        for _ in 0..200_000 {
            nested = Value::list([nested]);
        }
        assert_eq!(nested, "x");
    }
}
