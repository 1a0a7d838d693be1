//! The shared part of a value: the form in which it was made, and the views derived from that.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use compact_str::CompactString;
use num_bigint::BigInt;
use wayfare_engine::meter;

use super::moves::overwrite_placeholder;
use super::number::{self, Number, WordNumber};
use super::{Dict, Repr, Value, list};
use crate::exception::Result;

/// Which view of an object is the original.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Text,
    List,
    Dict,
    Bytes,
    Big,
}

#[derive(Clone, Copy, Default)]
enum NumberKind {
    #[default]
    Unparsed,
    NoNumber,
    Int,
    Double,
}

#[derive(Default)]
pub(crate) struct Object {
    form: Form,
    /// The length in characters, or 0 if it has not been computed.
    pub(super) char_count: Cell<u32>,
    /// The cached result of parsing the text as a number. An integer or double is stored in `bits`.
    number_kind: Cell<NumberKind>,
    bits: Cell<u64>,
    text: OnceCell<CompactString>,
    list: OnceCell<Vec<Value>>,
    rare: OnceCell<Box<RareViews>>,
}

/// Rarely used representations, boxed separately so that a short string stays small.
#[derive(Default)]
pub(super) struct RareViews {
    dict: OnceCell<Dict>,
    bytes: OnceCell<Vec<u8>>,
    big: OnceCell<BigInt>,
    pub(super) checkpoints: RefCell<Vec<usize>>,
    cache: Cell<Option<Rc<dyn Any>>>,
}

impl Object {
    /// Allocates an object and calls `initialize` on it in place, which is faster than moving it.
    #[inline(always)]
    fn from_form(form: Form, initialize: impl FnOnce(&mut Self)) -> Rc<Self> {
        let mut shared = Rc::<Self>::default();
        let object = Rc::get_mut(&mut shared).expect("a new Rc is unshared");
        object.form = form;
        initialize(object);
        shared
    }

    #[inline]
    pub(super) fn from_text(text: CompactString) -> Rc<Self> {
        Self::from_form(Form::Text, |object| overwrite_placeholder(&mut object.text, text.into()))
    }

    #[inline]
    pub(super) fn from_list(items: Vec<Value>) -> Rc<Self> {
        Self::from_form(Form::List, |object| overwrite_placeholder(&mut object.list, items.into()))
    }

    pub(super) fn from_dict(dict: Dict) -> Rc<Self> {
        Self::from_form(Form::Dict, |object| _ = object.rare().dict.set(dict))
    }

    pub(super) fn from_bytes(bytes: Vec<u8>) -> Rc<Self> {
        Self::from_form(Form::Bytes, |object| _ = object.rare().bytes.set(bytes))
    }

    pub(super) fn from_big(big: BigInt) -> Rc<Self> {
        Self::from_form(Form::Big, |object| _ = object.rare().big.set(big))
    }

    #[inline]
    pub(super) fn form(&self) -> Form {
        self.form
    }

    pub(super) fn rare(&self) -> &RareViews {
        self.rare.get_or_init(Box::default)
    }

    pub(super) fn is_empty(&self) -> bool {
        match self.form {
            Form::Text => self.text().is_empty(),
            Form::List => self.list.get().is_none_or(Vec::is_empty),
            Form::Dict => self.dict().is_ok_and(Dict::is_empty),
            Form::Bytes => self.bytes().is_empty(),
            Form::Big => false,
        }
    }

    #[inline]
    pub(super) fn text(&self) -> &str {
        match self.text.get() {
            Some(text) => text,
            None => self.derive_text(),
        }
    }

    #[cold]
    fn derive_text(&self) -> &str {
        self.text.get_or_init(|| match self.form {
            Form::Text => CompactString::default(),
            Form::List | Form::Dict => {
                self.format_descendants();
                list::format_list(self.iter_children())
            }
            Form::Bytes => {
                meter::reserve(self.bytes().len() * 2);
                self.bytes().iter().map(|&byte| char::from(byte)).collect()
            }
            Form::Big => self.big().map(number::format_big).unwrap_or_default().into(),
        })
    }

    /// Formats nested collections innermost first, without recursion.
    fn format_descendants(&self) {
        let mut path = Vec::new();
        let mut current = (self, self.iter_children());
        loop {
            if let Some(child) = current.1.find_map(as_unformatted_collection) {
                path.push(std::mem::replace(&mut current, (child, child.iter_children())));
            } else if let Some(parent) = path.pop() {
                let (finished, _) = std::mem::replace(&mut current, parent);
                finished.text.get_or_init(|| list::format_list(finished.iter_children()));
            } else {
                return;
            }
        }
    }

    /// Iterates over the elements of a list, or the keys and values of a dictionary.
    fn iter_children(&self) -> impl Iterator<Item = &Value> {
        let items = self.list.get().filter(|_| self.form == Form::List);
        let dict = self.rare.get().and_then(|rare| rare.dict.get());
        let entries = dict.filter(|_| self.form == Form::Dict).into_iter().flat_map(Dict::iter);
        items.into_iter().flatten().chain(entries.flat_map(|(key, value)| [key, value]))
    }

    #[inline]
    pub(super) fn list(&self) -> Result<&[Value]> {
        match self.list.get() {
            Some(items) => Ok(items),
            None => self.derive_list("list"),
        }
    }

    #[inline(always)]
    pub(super) fn get_cached_list(&self) -> Option<&[Value]> {
        self.list.get().map(Vec::as_slice)
    }

    #[cold]
    fn derive_list(&self, type_name: &str) -> Result<&[Value]> {
        let items = match self.form {
            Form::Dict => {
                meter::reserve(self.dict()?.len() * 2 * size_of::<Value>());
                self.iter_children().cloned().collect()
            }
            _ => list::parse_list(self.text(), type_name)?,
        };
        Ok(self.list.get_or_init(|| items))
    }

    #[inline]
    pub(super) fn dict(&self) -> Result<&Dict> {
        match self.rare.get().and_then(|rare| rare.dict.get()) {
            Some(dict) => Ok(dict),
            None => self.derive_dict(),
        }
    }

    fn derive_dict(&self) -> Result<&Dict> {
        let items = self.list.get().map_or_else(|| self.derive_list("dict"), |items| Ok(items))?;
        let (pairs, []) = items.as_chunks() else {
            return Err(list::build_missing_dict_value_error());
        };
        meter::reserve(size_of_val(items));
        let dict = pairs.iter().map(|[key, value]| (key.clone(), value.clone())).collect();
        Ok(self.rare().dict.get_or_init(|| dict))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.rare().bytes.get_or_init(|| {
            meter::reserve(self.text().len());
            self.text().chars().map(|character| character as u8).collect()
        })
    }

    fn big(&self) -> Option<&BigInt> {
        self.rare.get()?.big.get()
    }

    #[inline]
    pub(super) fn to_number(&self) -> Option<Number> {
        match self.number_kind.get() {
            NumberKind::Unparsed => self.parse_number(),
            NumberKind::NoNumber => None,
            NumberKind::Int => Some(Number::Int(self.bits.get().cast_signed())),
            NumberKind::Double => Some(Number::Double(f64::from_bits(self.bits.get()))),
        }
    }

    /// Returns the number if it has already been parsed and fits in a word.
    #[inline(always)]
    pub(super) fn get_cached_number(&self) -> Option<WordNumber> {
        match self.number_kind.get() {
            NumberKind::Int => Some(WordNumber::Int(self.bits.get().cast_signed())),
            NumberKind::Double => Some(WordNumber::Double(f64::from_bits(self.bits.get()))),
            NumberKind::Unparsed | NumberKind::NoNumber => None,
        }
    }

    fn parse_number(&self) -> Option<Number> {
        if let Some(big) = self.big() {
            meter::reserve(usize::try_from(big.bits() / 8).unwrap_or(usize::MAX));
            return Some(Number::Big(big.clone()));
        }
        // Several elements are never a number, and printing them to find out would be slow.
        if matches!(self.form, Form::List | Form::Dict) && self.iter_children().nth(1).is_some() {
            return None;
        }
        let number = number::parse_number(self.text());
        let (number_kind, bits) = match &number {
            None => (NumberKind::NoNumber, 0),
            Some(Number::Int(int)) => (NumberKind::Int, int.cast_unsigned()),
            Some(Number::Double(double)) => (NumberKind::Double, double.to_bits()),
            Some(Number::Big(big)) => {
                self.rare().big.get_or_init(|| big.clone());
                return number;
            }
        };
        self.number_kind.set(number_kind);
        self.bits.set(bits);
        number
    }

    #[inline]
    pub(super) fn get_cached<T: Any>(&self) -> Option<Rc<T>> {
        let cache = &self.rare.get()?.cache;
        let entry = cache.take()?;
        cache.set(Some(entry.clone()));
        entry.downcast().ok()
    }

    pub(super) fn set_cached(&self, derived: Rc<dyn Any>) {
        self.rare().cache.set(Some(derived));
    }

    /// Returns the elements if there is no other representation that a change would invalidate.
    #[inline(always)]
    pub(super) fn get_sole_list_mut(&mut self) -> Option<&mut Vec<Value>> {
        if self.text.get().is_none() && self.rare.get().is_none() {
            self.list.get_mut()
        } else {
            None
        }
    }

    #[inline]
    pub(super) fn list_mut(&mut self) -> &mut Vec<Value> {
        if self.get_sole_list_mut().is_none() {
            let list = std::mem::take(&mut self.list);
            *self = Self::default();
            (self.form, self.list) = (Form::List, list);
        }
        self.list.get_mut().expect("a list has its elements")
    }

    pub(super) fn dict_mut(&mut self) -> &mut Dict {
        self.clear_derived_views().dict.get_mut().expect("a dictionary has its entries")
    }

    pub(super) fn bytes_mut(&mut self) -> &mut Vec<u8> {
        self.clear_derived_views().bytes.get_mut().expect("a byte string has its bytes")
    }

    fn clear_derived_views(&mut self) -> &mut RareViews {
        let rare = self.rare.get_mut().expect("the original is a rare view");
        if self.list.get().is_some() {
            self.list.take();
        }
        rare.cache.take();
        // Every other view is derived by way of the text.
        if self.text.get().is_some() {
            self.text.take();
            self.char_count.set(0);
            self.number_kind.take();
            let dict = std::mem::take(&mut rare.dict);
            let bytes = std::mem::take(&mut rare.bytes);
            **rare = match self.form {
                Form::Dict => RareViews { dict, ..RareViews::default() },
                _ => RareViews { bytes, ..RareViews::default() },
            };
        }
        rare
    }

    pub(super) fn push_str(&mut self, tail: &str) {
        self.number_kind.take();
        if self.list.get().is_some() {
            self.list.take();
        }
        if let Some(rare) = self.rare.get_mut() {
            **rare =
                RareViews { checkpoints: rare.checkpoints.take().into(), ..RareViews::default() };
        }
        if self.char_count.get() != 0 {
            let count = self.char_count.get() as usize + tail.chars().count();
            self.char_count.set(u32::try_from(count).unwrap_or(0));
        }
        self.text.get_mut().expect("a text has its characters").push_str(tail);
    }
}

fn as_unformatted_collection(value: &Value) -> Option<&Object> {
    let Repr::Heap(object) = &value.0 else { return None };
    (matches!(object.form, Form::List | Form::Dict) && object.text.get().is_none())
        .then_some(object)
}

type Contents = (Option<Vec<Value>>, Option<Box<RareViews>>);

/// Objects nested deeper than this are queued, and dropped once the stack has unwound.
const MAX_DROP_DEPTH: u32 = 64;

thread_local! {
    static DROP_DEPTH: Cell<u32> = const { Cell::new(0) };
    static HAS_DEFERRED_DROPS: Cell<bool> = const { Cell::new(false) };
    static DEFERRED_DROPS: RefCell<Vec<Contents>> = const { RefCell::new(Vec::new()) };
}

impl Drop for Object {
    #[inline]
    fn drop(&mut self) {
        if self.list.get().is_some() || self.rare.get().is_some() {
            drop_contents(self);
        }
    }
}

fn drop_contents(object: &mut Object) {
    let depth = DROP_DEPTH.get();
    if depth == MAX_DROP_DEPTH {
        HAS_DEFERRED_DROPS.set(true);
        return DEFERRED_DROPS
            .with_borrow_mut(|deferred| deferred.push((object.list.take(), object.rare.take())));
    }
    DROP_DEPTH.set(depth + 1);
    if let Some(items) = object.list.get_mut() {
        items.clear();
    }
    object.rare.take();
    if depth == 0 && HAS_DEFERRED_DROPS.get() {
        while let Ok(Some(next)) = DEFERRED_DROPS.try_with(|deferred| deferred.borrow_mut().pop()) {
            drop(next);
        }
        HAS_DEFERRED_DROPS.set(false);
    }
    DROP_DEPTH.set(depth);
}
