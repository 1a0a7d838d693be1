//! Storing and dropping values without taking their address.
//!
//! A plain assignment drops the old value through a pointer, and may unwind while it holds the new
//! one. Either puts a value on the stack as two words, from where it is copied as one, and the
//! processor stalls on that. These keep values in registers.

use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::{Object, Repr, Value};

impl Value {
    /// Assigns `new` to this value, keeping it in registers.
    #[inline(always)]
    pub(crate) fn assign(&mut self, new: Value) {
        std::mem::replace(self, new).discard();
    }

    /// Drops this value without taking its address.
    #[inline(always)]
    pub(crate) fn discard(self) {
        if let Repr::Heap(object) = self.0 {
            if Rc::strong_count(&object) == 1 { drop_object(object) } else { drop(object) }
        }
    }
}

#[inline(never)]
fn drop_object(_: Rc<Object>) {}

/// Writes over a placeholder, which must own nothing.
#[inline(always)]
pub(crate) fn overwrite_placeholder<T>(placeholder: &mut T, new: T) {
    std::mem::forget(std::mem::replace(placeholder, new));
}

/// Equivalent to `Vec::push_mut`, but reserves capacity first, so that nothing can unwind while
/// `item` is live.
#[inline(always)]
pub(crate) fn push<T>(items: &mut Vec<T>, item: T) -> &mut T {
    let item = ManuallyDrop::new(item);
    while items.len() == items.capacity() {
        grow_vec(items);
    }
    items.push_mut(ManuallyDrop::into_inner(item))
}

#[cold]
#[inline(never)]
fn grow_vec<T>(items: &mut Vec<T>) {
    items.reserve(1);
}

/// Truncates `values` to `length`, like `Vec::truncate`.
#[inline(always)]
pub(crate) fn truncate(values: &mut Vec<Value>, length: usize) {
    while values.len() > length
        && let Some(value) = values.pop()
    {
        value.discard();
    }
}
