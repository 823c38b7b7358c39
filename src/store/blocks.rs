//! Memory for what does not fit a slot: large closures and messages, and tasks.
//!
//! One thread allocates these and another frees them, which is the slowest case for most allocators,
//! and takes their locks. So each thread cuts *blocks* from a *chunk* of its own, and whoever releases
//! a chunk's last block puts the chunk on a free list for any thread to use again.
//!
//! # Access rules
//!
//! 1. A chunk's count starts at [`CHARGE`], as if all its blocks had been cut already. So the thread
//!    that cuts them needs no atomic operation.
//! 2. Releasing a block subtracts 1. When the thread moves on, it subtracts what it did not use.
//! 3. Whoever brings the count to 0 owns the chunk.

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

use super::chunk::{Chunk, LINE, LINES};
use super::free_list::{self, FREE_LIST};
use super::poison;
use crate::base::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::base::sync::{UNDER_LOOM, local, uses_chunks};
use crate::base::unwind::defer;

/// Room for a task of 1 KiB. Anything larger goes to the allocator.
const MAX_BLOCK: usize = LINES.div_ceil(3) * LINE;

/// One more than the most blocks, so that the count cannot reach 0 while blocks are still being cut.
const CHARGE: usize = LINES + 1;

local! {
    static CUTTER: Cutter = const { Cutter::new() };
}

/// # Safety
///
/// The caller gives up this much of the chunk's count.
#[inline]
unsafe fn release_share(chunk: NonNull<Chunk>, count: usize) {
    // SAFETY: the caller's share keeps the chunk alive (rule 3). AcqRel: pairs with itself, so that every
    // use of a block comes before the chunk's next use.
    if unsafe { &(*chunk.as_ptr()).count }.fetch_sub(count, AcqRel) == count {
        // SAFETY: this thread owns the chunk (rule 3).
        unsafe { FREE_LIST.put(chunk) };
    }
}

/// One thread's current chunk.
struct Cutter {
    chunk: Cell<Option<NonNull<Chunk>>>,
    free_lines: Cell<usize>,
    blocks: Cell<usize>,
}

impl Cutter {
    const fn new() -> Self {
        Self {
            chunk: Cell::new(None),
            free_lines: Cell::new(0),
            blocks: Cell::new(0),
        }
    }

    #[inline]
    fn cut(&self, lines: usize) -> (NonNull<u8>, Source) {
        if self.free_lines.get() < lines {
            self.move_on();
        }
        let (chunk, free_lines) = (self.chunk.get(), self.free_lines.get());
        self.free_lines.set(free_lines - lines);
        self.blocks.set(self.blocks.get() + 1);
        // SAFETY: there are free lines, so there is a chunk, which the cutter's share keeps alive.
        (
            unsafe { Chunk::line(chunk.unwrap_unchecked(), LINES - free_lines) },
            Source(chunk),
        )
    }

    #[inline(never)]
    fn move_on(&self) {
        self.let_go();
        let chunk = FREE_LIST.take().unwrap_or_else(Chunk::allocate);
        // SAFETY: this thread owns the chunk. Relaxed: whatever passes on a block publishes this too.
        unsafe { &(*chunk.as_ptr()).count }.store(CHARGE, Relaxed);
        self.chunk.set(Some(chunk));
        self.free_lines.set(LINES);
    }

    fn let_go(&self) {
        self.free_lines.set(0);
        if let Some(chunk) = self.chunk.take() {
            // SAFETY: this is the part of the charge that no block stands for (rule 2).
            unsafe { release_share(chunk, CHARGE - self.blocks.take()) };
        }
    }
}

impl Drop for Cutter {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// Where a block came from: a chunk, or else the allocator.
#[derive(Clone, Copy)]
pub(crate) struct Source(Option<NonNull<Chunk>>);

// SAFETY: only `release` uses the pointer, and any thread may call that.
unsafe impl Send for Source {}
// SAFETY: as above.
unsafe impl Sync for Source {}

/// Sets up this thread's thread-local, which may lock, so that `allocate` never has to.
pub(crate) fn prepare() {
    if !UNDER_LOOM {
        free_list::prepare();
        let _ = CUTTER.try_with(|_| ());
    }
}

/// Uninitialized memory for a `T`.
#[inline]
pub(crate) fn allocate<T>() -> (NonNull<T>, Source) {
    if size_of::<T>() <= MAX_BLOCK && align_of::<T>() <= LINE && uses_chunks() {
        // A thread-local's destructor may submit a job after `CUTTER` is gone.
        let lines = size_of::<T>().div_ceil(LINE).max(1);
        if let Ok((block, source)) = CUTTER.try_with(|cutter| cutter.cut(lines)) {
            poison::allow_use(block, size_of::<T>());
            return (block.cast(), source);
        }
    }
    (
        NonNull::from(Box::leak(Box::<T>::new_uninit())).cast(),
        Source(None),
    )
}

/// Gives the memory back, and drops nothing.
///
/// # Safety
///
/// The two came from one call of `allocate`, and the memory is not used again.
#[inline]
unsafe fn release<T>(block: NonNull<T>, source: Source) {
    // SAFETY: a block of a chunk stands for 1 of its count (rule 2), and any other is a box.
    unsafe {
        match source.0 {
            Some(chunk) => {
                poison::forbid_use(block.cast(), size_of::<T>());
                release_share(chunk, 1);
            }
            None => drop(Box::from_raw(block.cast::<MaybeUninit<T>>().as_ptr())),
        }
    }
}

/// Drops the value, and gives the memory back even if that panics.
///
/// # Safety
///
/// As for [`release`], and the memory holds a `T`.
#[inline]
pub(crate) unsafe fn destroy<T>(block: NonNull<T>, source: Source) {
    // SAFETY: the block is not used after the drop below.
    let _release = defer(|| unsafe { release(block, source) });
    // SAFETY: the block holds a `T`, which nobody else uses.
    unsafe { block.drop_in_place() };
}

/// As a `Box`, in a block.
pub(crate) struct ChunkBox<T> {
    value: NonNull<T>,
    source: Source,
}

// SAFETY: it owns its value.
unsafe impl<T: Send> Send for ChunkBox<T> {}

impl<T> ChunkBox<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        let (block, source) = allocate();
        // SAFETY: the memory is new.
        unsafe { block.write(value) };
        Self {
            value: block,
            source,
        }
    }

    /// Releases the block at once, so that a long job keeps no chunk alive.
    #[inline]
    pub(crate) fn into_inner(self) -> T {
        let this = ManuallyDrop::new(self);
        // SAFETY: this owns the value and the block, and `ManuallyDrop` gives both up.
        unsafe {
            let value = this.value.read();
            release(this.value, this.source);
            value
        }
    }
}

impl<T> Drop for ChunkBox<T> {
    fn drop(&mut self) {
        // SAFETY: this owns the value and the block.
        unsafe { destroy(self.value, self.source) };
    }
}
