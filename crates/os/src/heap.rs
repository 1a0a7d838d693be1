//! mimalloc, as the allocator of Wayfare's binaries.
//!
//! The `mimalloc` crate asks for every block by its alignment, which takes several times as long for
//! many small sizes. This is sound because any block of mimalloc's is aligned to a word, and those
//! that need more are asked for as that crate does.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use libmimalloc_sys as mi;

/// A global allocator backed by mimalloc.
#[derive(Debug)]
pub struct Heap;

const WORD: usize = size_of::<usize>();

// `libmimalloc-sys` links this function, but declares it only with its `extended` feature.
// SAFETY: this is its signature in `mimalloc.h`, and it has no precondition.
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

impl Heap {
    /// Returns freed memory to the kernel. mimalloc does that only during later allocations, so
    /// an idle process would otherwise stay at its peak.
    pub fn release_free_memory() {
        mi_collect(true);
    }

    /// Makes the C library's allocator, which SQLite uses, unmap large blocks when they are freed.
    /// By default glibc raises its thresholds to the largest block seen, and each thread that has
    /// read or written a large value then keeps twice its size.
    pub fn limit_malloc_retention() {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `mallopt` takes any value for these parameters, and locks the allocator's state.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        }
    }
}

// SAFETY: see the module's comment.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: these take any size, and any power of two as the alignment.
        unsafe {
            match layout.align() {
                ..=WORD => mi::mi_malloc(layout.size()).cast(),
                align => mi::mi_malloc_aligned(layout.size(), align).cast(),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        unsafe { mi::mi_zalloc_aligned(layout.size(), layout.align()).cast() }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller promises that the block is this allocator's.
        unsafe { mi::mi_free(block.cast()) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `alloc` and `dealloc`.
        unsafe { mi::mi_realloc_aligned(block.cast(), size, layout.align()).cast() }
    }
}
