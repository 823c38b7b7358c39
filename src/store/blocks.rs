//! Memory for what does not fit a slot: large closures and messages, and tasks.
//!
//! One thread allocates these and another frees them, which is the slowest case for most allocators,
//! and takes their locks. So each thread cuts *blocks* from a *chunk* of its own, and whoever releases
//! a chunk's last block puts the chunk on a free list for any thread to use again. A block that
//! its own thread releases in time is cut again at once, so recursion touches no shared line.
//!
//! # Access rules
//!
//! 1. A chunk's count starts at [`CHARGE`], as if all its blocks had been cut already. So the thread
//!    that cuts them needs no atomic operation.
//! 2. Releasing a block subtracts 1, unless the thread that is cutting the chunk takes the block back. When
//!    that thread moves on, it subtracts all but 1 for each block that it has cut and not taken back.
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

/// How long a block is likely to last. One that outlives its neighbours keeps their chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// Until a worker gets to it.
    Short,
    /// That is not known yet. Such blocks share chunks only with each other.
    Unknown,
    /// It comes from the allocator.
    Long,
}

local! {
    /// For the first two lifetimes.
    static CUTTERS: [Cutter; 2] = const { [Cutter::new(), Cutter::new()] };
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
    /// A bit for each line.
    free_lines: Cell<u64>,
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
        let free = self.free_lines.get();
        let starts = (0..lines).fold(free, |starts, offset| starts & free >> offset);
        let first = match starts {
            0 => self.move_on(),
            _ => starts.trailing_zeros() as usize,
        };
        let chunk = self.chunk.get();
        self.free_lines
            .set(self.free_lines.get() ^ bits(first, lines));
        self.blocks.set(self.blocks.get() + 1);
        // SAFETY: there are free lines, so there is a chunk, which the cutter's share keeps alive.
        (
            unsafe { Chunk::line(chunk.unwrap_unchecked(), first) },
            Source(chunk),
        )
    }

    /// Returns whether the block is in the current chunk. If so, its lines can be cut again.
    #[inline]
    fn take_back(&self, chunk: NonNull<Chunk>, block: NonNull<u8>, lines: usize) -> bool {
        let is_own = self.chunk.get() == Some(chunk);
        if is_own {
            // SAFETY: the cutter's share keeps the chunk alive.
            let first = (block.addr().get() - unsafe { Chunk::line(chunk, 0) }.addr().get()) / LINE;
            self.free_lines
                .set(self.free_lines.get() | bits(first, lines));
            self.blocks.set(self.blocks.get() - 1);
        }
        is_own
    }

    /// Returns the first free line of the next chunk.
    #[inline(never)]
    fn move_on(&self) -> usize {
        self.let_go();
        let chunk = FREE_LIST.take().unwrap_or_else(Chunk::allocate);
        // SAFETY: this thread owns the chunk. Relaxed: whatever passes on a block publishes this too.
        unsafe { &(*chunk.as_ptr()).count }.store(CHARGE, Relaxed);
        self.chunk.set(Some(chunk));
        self.free_lines.set(bits(0, LINES));
        0
    }

    fn let_go(&self) {
        self.free_lines.set(0);
        if let Some(chunk) = self.chunk.take() {
            // SAFETY: this is the part of the charge that no block stands for (rule 2).
            unsafe { release_share(chunk, CHARGE - self.blocks.take()) };
        }
    }
}

#[inline]
fn bits(first: usize, count: usize) -> u64 {
    ((1 << count) - 1) << first
}

const fn lines_of<T>() -> usize {
    match size_of::<T>() {
        0 => 1,
        size => size.div_ceil(LINE),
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

/// Sets up this thread's thread-local, which may lock, so that no use of a block has to.
pub(crate) fn prepare() {
    if !UNDER_LOOM {
        free_list::prepare();
        let _ = CUTTERS.try_with(|_| ());
    }
}

/// Uninitialized memory for a `T`.
#[inline]
pub(crate) fn allocate<T>(lifetime: Lifetime) -> (NonNull<T>, Source) {
    if size_of::<T>() <= MAX_BLOCK
        && align_of::<T>() <= LINE
        && lifetime != Lifetime::Long
        && uses_chunks()
    {
        // A thread-local's destructor may submit a job after `CUTTERS` is gone.
        if let Ok((block, source)) =
            CUTTERS.try_with(|cutters| cutters[lifetime as usize].cut(lines_of::<T>()))
        {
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
                let take_back =
                    |cutter: &Cutter| cutter.take_back(chunk, block.cast(), lines_of::<T>());
                if !CUTTERS
                    .try_with(|[short, _]| take_back(short))
                    .unwrap_or(false)
                {
                    release_share(chunk, 1);
                }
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
        let (block, source) = allocate(Lifetime::Short);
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
