//! Watches the size of allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });
thread_local!(static TOTAL: Cell<usize> = const { Cell::new(0) });

/// Notes each thread's largest request, and the sum of all.
struct Watched;

// SAFETY: every call goes to the system's allocator unchanged, and the note-taking does not allocate.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        TOTAL.set(TOTAL.get().wrapping_add(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from the system's allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// The result of `work`, and the most bytes that it asked for at once on this thread.
pub fn largest_allocation<T>(work: impl FnOnce() -> T) -> (T, usize) {
    LARGEST.set(0);
    (work(), LARGEST.get())
}

/// The result of `work`, and all the bytes that it asked for on this thread.
pub fn allocated<T>(work: impl FnOnce() -> T) -> (T, usize) {
    TOTAL.set(0);
    (work(), TOTAL.get())
}
