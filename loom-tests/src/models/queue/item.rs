//! An item that gives away a missing ordering, a leak and a double drop.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

std::thread_local! {
    // Hidden from loom, which runs all the threads of a model on one real thread.
    static CREATED: Cell<usize> = const { Cell::new(0) };
    static DROPPED: Cell<usize> = const { Cell::new(0) };
    static SEGMENTS: Cell<usize> = const { Cell::new(0) };
}

/// Its alignment, which segments inherit, is how the allocator tells them from everything else.
#[repr(align(256))]
pub struct Item {
    id: loom::cell::Cell<usize>,
    is_removable: bool,
}

impl Item {
    pub fn new(is_removable: bool) -> Self {
        let id = loom::cell::Cell::new(CREATED.replace(CREATED.get() + 1));
        Self { id, is_removable }
    }

    pub fn id(&self) -> usize {
        self.id.get()
    }
}

impl crate::queue::entry::Item for Item {
    fn is_removable(&self) -> bool {
        self.is_removable
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        DROPPED.set(DROPPED.get() + 1);
    }
}

pub fn reset_counts() {
    for count in [&CREATED, &DROPPED, &SEGMENTS] {
        count.set(0);
    }
}

pub fn assert_all_dropped() {
    assert!(DROPPED.get() == CREATED.get(), "not dropped once each");
}

/// An address would not show reuse, since the allocator hands out a freed one again.
pub fn segments_allocated() -> usize {
    SEGMENTS.get()
}

struct CountSegments;

#[global_allocator]
static ALLOCATOR: CountSegments = CountSegments;

// SAFETY: `System` does all the work.
unsafe impl GlobalAlloc for CountSegments {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() == align_of::<Item>() {
            SEGMENTS.set(SEGMENTS.get() + 1);
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}
