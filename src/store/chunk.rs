//! A chunk: 4 KiB from which one thread cuts blocks.

use std::mem::{self, MaybeUninit};
use std::ptr::{self, NonNull};

use super::poison;
use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::{UNDER_LOOM, UnsafeCell};

/// Blocks are whole cache lines, so that a thread that fills one does not disturb one that reads another.
pub(super) const LINE: usize = 64;

/// The lines for blocks in a chunk. A chunk is the most that one surviving block keeps alive.
pub(super) const LINES: usize = if UNDER_LOOM { 2 } else { 63 };

#[repr(C, align(64))]
struct Lines([MaybeUninit<u8>; LINES * LINE]);

#[repr(C)]
pub(super) struct Chunk {
    pub(super) count: AtomicUsize,
    /// Belongs to the chunk's owner, and links it into a free list.
    pub(super) next: UnsafeCell<*mut Chunk>,
    lines: Lines,
}

impl Chunk {
    pub(super) fn allocate() -> NonNull<Self> {
        let chunk = NonNull::from(Box::leak(Box::<Self>::new_uninit())).cast::<Self>();
        // SAFETY: the memory is new, and its other field may stay uninitialized.
        unsafe {
            (&raw mut (*chunk.as_ptr()).count).write(AtomicUsize::new(0));
            (&raw mut (*chunk.as_ptr()).next).write(UnsafeCell::new(ptr::null_mut()));
            poison::forbid_use(Self::line(chunk, 0), LINES * LINE);
        }
        chunk
    }

    /// # Safety
    ///
    /// The chunk is alive, and `index` is at most `LINES`.
    #[inline]
    pub(super) unsafe fn line(chunk: NonNull<Self>, index: usize) -> NonNull<u8> {
        // SAFETY: the offset is within the chunk, or just past its end.
        unsafe {
            chunk
                .byte_add(mem::offset_of!(Self, lines) + index * LINE)
                .cast()
        }
    }
}
