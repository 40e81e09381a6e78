//! An allocator that asks for huge pages under large blocks.
//!
//! A decoder's window and indexes span thousands of small pages, and are visited at random.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

pub struct HugePages;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    let skip = block.addr().wrapping_neg() % HUGE_PAGE;
    if !block.is_null() && size >= skip + HUGE_PAGE {
        let whole = (size - skip) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the block, and the advice leaves its contents alone.
        unsafe { libc::madvise(block.add(skip).cast(), whole, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises carry over.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
