//! A global allocator that keeps the meter's count.
//!
//! `GlobalAlloc` is an unsafe trait. This is sound because every call goes to the inner allocator
//! with its arguments unchanged, and the counting touches only a thread-local integer, which
//! neither allocates nor unwinds.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use super::ALLOCATED;

/// Wraps an allocator so that [`watch`](super::watch) sees every byte that an agent holds.
#[derive(Debug)]
pub struct Counting<A>(pub A);

#[inline]
fn record_allocation(byte_delta: isize) {
    ALLOCATED.set(ALLOCATED.get().wrapping_add(byte_delta));
}

// SAFETY: see the module's comment.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size().cast_signed());
        // SAFETY: the caller's promises are the inner allocator's conditions.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size().cast_signed());
        // SAFETY: as for `alloc`.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record_allocation(-layout.size().cast_signed());
        // SAFETY: as for `alloc`.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record_allocation(new_size.cast_signed() - layout.size().cast_signed());
        // SAFETY: as for `alloc`.
        unsafe { self.0.realloc(block, layout, new_size) }
    }
}
