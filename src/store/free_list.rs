//! The chunks that no block uses, shared by every pool in the process.
//!
//! Reuse keeps a busy pool out of the allocator, whose lock a suspended thread may hold. A list is
//! only ever taken whole, by a swap, which has no ABA problem. The taker keeps the first chunk and puts
//! the rest back.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use crossbeam_utils::CachePadded;

use super::chunk::Chunk;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicPtr, AtomicUsize, fence};
use crate::base::sync::{UNDER_LOOM, lazy, local};

/// The most chunks kept while some pool is busy: 32 MiB.
const SPARE_IN_USE: usize = 8192;

/// The chunks that are not worth a timer to give back: 192 KiB. With the queues' spare segments and
/// the epoch collector's records, that is under the 512 KiB that an idle process may keep.
const SPARE_AT_REST: usize = 48;

/// How many takers can put their lists back at once. Any more free theirs.
const SHELVES: usize = if UNDER_LOOM { 1 } else { 16 };

lazy! {
    pub(super) static FREE_LIST: FreeList = FreeList::new();
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    /// This thread will not trim, so it keeps no more than a pool at rest may.
    None,
    WillTrim,
    MustTrim,
}

local! {
    static DUTY: Cell<Duty> = const { Cell::new(Duty::None) };
}

pub(super) fn prepare() {
    let _: &FreeList = &FREE_LIST;
}

/// Owns each chunk from this one up to a null `next`.
struct List(*mut Chunk);

impl List {
    fn take_from(head: &AtomicPtr<Chunk>) -> Option<Self> {
        // Relaxed: a list that is missed costs one allocation. Acquire: pairs with the Releases in
        // `put` and `put_back`.
        let first = (!head.load(Relaxed).is_null()).then(|| head.swap(ptr::null_mut(), Acquire))?;
        (!first.is_null()).then_some(Self(first))
    }
}

impl Iterator for List {
    type Item = NonNull<Chunk>;

    fn next(&mut self) -> Option<NonNull<Chunk>> {
        let first = NonNull::new(self.0)?;
        // SAFETY: the list owns the chunk, and moves past it.
        self.0 = unsafe { (*first.as_ptr()).next.with_mut(|next| *next) };
        Some(first)
    }
}

pub(super) struct FreeList {
    /// Where chunks are put, one at a time.
    released: CachePadded<AtomicPtr<Chunk>>,
    /// Where takers put back the rest of a list.
    shelves: CachePadded<[AtomicPtr<Chunk>; SHELVES]>,
    /// Relaxed throughout: it only bounds the memory.
    len: CachePadded<AtomicUsize>,
    /// How many workers must trim and have yet to begin. Relaxed throughout: see the fence in `trim`.
    pending_trims: CachePadded<AtomicUsize>,
}

impl FreeList {
    fn new() -> Self {
        let empty = || AtomicPtr::new(ptr::null_mut());
        Self {
            released: CachePadded::new(empty()),
            shelves: CachePadded::new([(); SHELVES].map(|()| empty())),
            len: CachePadded::default(),
            pending_trims: CachePadded::default(),
        }
    }

    /// # Safety
    ///
    /// The caller owns the chunk, and gives it up.
    #[inline(never)]
    pub(super) unsafe fn put(&self, chunk: NonNull<Chunk>) {
        let len = self.len.fetch_add(1, Relaxed);
        if len >= SPARE_AT_REST {
            if len >= SPARE_IN_USE || DUTY.with(Cell::get) == Duty::None {
                // SAFETY: this thread owns the chunk, and has just counted it.
                return unsafe { self.free(chunk) };
            }
            if DUTY.with(|duty| duty.replace(Duty::MustTrim)) == Duty::WillTrim {
                self.pending_trims.fetch_add(1, Relaxed);
            }
        }
        let link = |first| {
            // SAFETY: the chunk is the caller's until the update succeeds.
            unsafe { (*chunk.as_ptr()).next.with_mut(|next| *next = first) };
            Some(chunk.as_ptr())
        };
        // Release: pairs with the Acquire in `List::take_from`.
        let _ = self.released.fetch_update(Release, Relaxed, link);
    }

    pub(super) fn take(&self) -> Option<NonNull<Chunk>> {
        let mut list = self.heads().find_map(List::take_from)?;
        let first = list.next();
        self.put_back(list);
        if self.len.fetch_sub(1, Relaxed) > SPARE_AT_REST {
            // Pairs with the fence in `trim`, which may have missed the list that this thread held.
            fence(SeqCst);
            if self.pending_trims.load(Relaxed) == 0 {
                self.trim();
            }
        }
        first
    }

    fn heads(&self) -> impl Iterator<Item = &AtomicPtr<Chunk>> {
        self.shelves.iter().chain([&*self.released])
    }

    fn put_back(&self, list: List) {
        // Release: pairs with the Acquire in `List::take_from`.
        let fill = |shelf: &AtomicPtr<_>| {
            shelf.compare_exchange(ptr::null_mut(), list.0, Release, Relaxed)
        };
        if !list.0.is_null() && !self.shelves.iter().any(|shelf| fill(shelf).is_ok()) {
            self.free_all(list);
        }
    }

    fn trim(&self) {
        // Pairs with the fence in `take`: either this finds the list that a taker puts back, or the
        // taker finds that no trim is pending and does one itself.
        fence(SeqCst);
        if self.len.load(Relaxed) > SPARE_AT_REST {
            self.heads()
                .filter_map(List::take_from)
                .for_each(|list| self.free_all(list));
        }
    }

    fn free_all(&self, list: List) {
        // SAFETY: the list owns its chunks.
        list.for_each(|chunk| unsafe { self.free(chunk) });
    }

    /// # Safety
    ///
    /// The caller owns the chunk, which is counted in `len`.
    unsafe fn free(&self, chunk: NonNull<Chunk>) {
        self.len.fetch_sub(1, Relaxed);
        // SAFETY: the chunk came from a box, and its owner gives it up.
        drop(unsafe { Box::from_raw(chunk.as_ptr()) });
    }
}

/// A worker's promise to give back the spare chunks of a burst, once it is at rest or exits. Only
/// a thread that has made it may add to them.
pub(crate) struct Trimmer {
    _not_send: PhantomData<*const ()>,
}

impl Trimmer {
    pub(crate) fn new() -> Self {
        DUTY.with(|duty| duty.set(Duty::WillTrim));
        Self {
            _not_send: PhantomData,
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        DUTY.with(Cell::get) == Duty::MustTrim
    }

    pub(crate) fn trim(&self) {
        if DUTY.with(|duty| duty.replace(Duty::WillTrim)) == Duty::MustTrim {
            FREE_LIST.pending_trims.fetch_sub(1, Relaxed);
            FREE_LIST.trim();
        }
    }
}

impl Drop for Trimmer {
    fn drop(&mut self) {
        self.trim();
        DUTY.with(|duty| duty.set(Duty::None));
    }
}
