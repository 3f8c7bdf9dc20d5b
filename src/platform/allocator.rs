//! The allocator of the static builds. musl's own maps and unmaps pages for nearly every small buffer.

use std::alloc::{GlobalAlloc, Layout, System};

use dlmalloc::GlobalDlmalloc;

/// From here on musl gives a block pages of its own, which grow without a copy and go back to the system at once.
const LARGE_BYTES: usize = 128 << 10;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

fn owner(size: usize) -> &'static dyn GlobalAlloc {
    if size < LARGE_BYTES { &GlobalDlmalloc } else { &System }
}

// SAFETY: a block's size says which allocator it is from, and each call goes to that one with the caller's promises.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { owner(layout.size()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { owner(layout.size()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { owner(layout.size()).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above; the caller vouches that the new size makes a valid layout, and a new block overlaps no other.
        unsafe {
            if (layout.size() < LARGE_BYTES) == (size < LARGE_BYTES) {
                return owner(size).realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
