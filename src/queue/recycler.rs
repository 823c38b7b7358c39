//! Takes segments that have left the list through the epoch, and keeps them for reuse.
//!
//! Reuse keeps a busy pool out of the allocator, whose lock a suspended thread may hold.

use std::mem::ManuallyDrop;
// The counts decide nothing that a model checks, so they are kept out of loom's sight.
use std::sync::atomic::AtomicUsize;
use std::{iter, ptr};

use crossbeam_epoch::Guard;

use super::epoch;
use super::segment::{Label, Segment};
use crate::base::sync::atomic::AtomicPtr;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::{Arc, UNDER_LOOM};

/// The most segments that one queue keeps while it is in use: 32 MiB.
const SPARE_IN_USE: usize = 2048;

/// The spare segments that are not worth a timer to give back, for all queues together: 256 KiB.
const SPARE_AT_REST: usize = 15;

/// Bounds one trim, since a pinned thread can hold the epoch back for any length of time.
const FLUSHES_PER_TRIM: usize = if UNDER_LOOM { 0 } else { 64 };

/// The sum of every recycler's `spare`. Relaxed throughout: each queue reads it after its own changes.
static ALL_SPARE: AtomicUsize = AtomicUsize::new(0);

/// Owns a reference to each segment from this one up to a null `next_spare`. Relaxed throughout: a
/// [`Stack`] passes those links on.
struct Chain<T>(*mut Segment<T>);

impl<T> Chain<T> {
    fn of(segment: Arc<Segment<T>>) -> Self {
        segment.next_spare.store(ptr::null_mut(), Relaxed);
        Self(Arc::into_raw(segment).cast_mut())
    }

    fn end(&self) -> Option<&Segment<T>> {
        // SAFETY: the chain owns a reference to each of its segments.
        let follow = |raw: *mut Segment<T>| unsafe { raw.as_ref() };
        iter::successors(follow(self.0), |segment| {
            follow(segment.next_spare.load(Relaxed))
        })
        .last()
    }
}

impl<T> Iterator for Chain<T> {
    type Item = Arc<Segment<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: the chain owns this reference, and moves past it below.
        let first = (!self.0.is_null()).then(|| unsafe { Arc::from_raw(self.0) })?;
        self.0 = first.next_spare.load(Relaxed);
        Some(first)
    }
}

impl<T> Drop for Chain<T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

/// A shared [`Chain`]. It is only ever taken whole, by a swap, which has no ABA problem.
struct Stack<T>(AtomicPtr<Segment<T>>);

impl<T> Stack<T> {
    fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    fn push(&self, chain: Chain<T>) {
        let chain = ManuallyDrop::new(chain);
        // A taker that puts a long chain back usually finds the stack as it left it, and need not walk.
        // Release, both times: pairs with the Acquire in `take`.
        let fill = || (self.0).compare_exchange(ptr::null_mut(), chain.0, Release, Relaxed);
        if chain.0.is_null() || fill().is_ok() {
            return;
        }
        let last = &chain.end().expect("the chain is not empty").next_spare;
        let _ = self.0.fetch_update(Release, Relaxed, |first| {
            last.store(first, Relaxed);
            Some(chain.0)
        });
    }

    fn take(&self) -> Chain<T> {
        // Acquire: pairs with the Releases in `push`.
        Chain(self.0.swap(ptr::null_mut(), Acquire))
    }
}

pub(super) struct Recycler<T> {
    /// Segments that a pinned thread may still be reading.
    retired: Stack<T>,
    /// How many have ever been retired. Relaxed throughout: it only sizes the batches.
    retirements: AtomicUsize,
    batch_len: usize,
    /// Segments that only leases can reach.
    free: Stack<T>,
    /// The segments that are retired, wait for the epoch or are free. Relaxed throughout: it is a hint.
    spare: AtomicUsize,
}

impl<T> Recycler<T> {
    pub(super) fn new(batch_len: usize) -> Self {
        Self {
            retired: Stack::new(),
            retirements: AtomicUsize::new(0),
            batch_len,
            free: Stack::new(),
            spare: AtomicUsize::new(0),
        }
    }

    /// An empty, unshared segment.
    pub(super) fn obtain(&self, label: Label) -> Arc<Segment<T>> {
        let mut free = self.free.take();
        while let Some(mut segment) = free.next() {
            self.count_out(1);
            // A segment that is still leased is left to its last lease to free.
            if let Some(unshared) = Arc::get_mut(&mut segment) {
                self.free.push(free);
                unshared.reset(label);
                return segment;
            }
        }
        Segment::new(label)
    }

    /// Keeps a segment from `obtain` that was never linked.
    pub(super) fn give_back(&self, segment: Arc<Segment<T>>) {
        self.count_in(1);
        self.keep(Chain::of(segment));
    }

    /// Recycles the segment once no pinned thread can be looking at it.
    ///
    /// # Safety
    ///
    /// The caller gives up the list's reference. A thread that pins from now on cannot find the segment.
    pub(super) unsafe fn retire(this: &Arc<Self>, segment: *mut Segment<T>, guard: &Guard)
    where
        T: Send + 'static,
    {
        this.count_in(1);
        // SAFETY: the list's reference came from `Arc::into_raw`, and the caller gives it up.
        this.retired
            .push(Chain::of(unsafe { Arc::from_raw(segment) }));
        if (this.retirements.fetch_add(1, Relaxed) + 1) % this.batch_len == 0 {
            Self::defer_retired(this, guard);
        }
    }

    fn defer_retired(this: &Arc<Self>, guard: &Guard) {
        let (recycler, batch) = (Arc::clone(this), this.retired.take());
        // SAFETY: the closure owns all that it uses. The segments hold no item that a lease does not
        // answer for, so any thread may run it at any time.
        unsafe { guard.defer_unchecked(move || recycler.keep(batch)) };
        // The epoch counts objects, not bytes, and a thread that goes to sleep keeps its bag.
        guard.flush();
    }

    /// Calls `free` once no pinned thread can be looking at what it frees. Until then, that is worth a trim.
    ///
    /// # Safety
    ///
    /// Any thread may call `free` by then.
    pub(super) unsafe fn free_later(this: &Arc<Self>, free: impl FnOnce(), guard: &Guard) {
        let (recycler, weight) = (Arc::clone(this), SPARE_AT_REST + 1);
        this.count_in(weight);
        let free_and_count = move || {
            free();
            recycler.count_out(weight);
        };
        // SAFETY: the caller answers for `free`, and the closure owns all else that it uses.
        unsafe { guard.defer_unchecked(free_and_count) };
        guard.flush();
    }

    fn keep(&self, chain: Chain<T>) {
        match self.spare.load(Relaxed) > SPARE_IN_USE {
            true => self.count_out(chain.count()),
            false => self.free.push(chain),
        }
    }

    /// If each queue at rest trims when this says so, they keep no more than their share between them.
    pub(super) fn is_worth_trimming(&self) -> bool {
        self.spare.load(Relaxed) > 0 && ALL_SPARE.load(Relaxed) > SPARE_AT_REST
    }

    /// As `trim`, but leaves the epoch alone.
    pub(super) fn free_all(&self) {
        self.count_out(self.free.take().count());
    }

    /// Frees the spare segments, except those that a pinned thread holds back.
    pub(super) fn trim(this: &Arc<Self>) {
        let is_done = || this.spare.load(Relaxed) == 0;
        this.free_all();
        for flush in (0..FLUSHES_PER_TRIM).take_while(|_| !is_done()) {
            match flush {
                0 => Self::defer_retired(this, &epoch::pin()),
                _ => epoch::pin().flush(),
            }
            this.free_all();
        }
    }

    fn count_in(&self, segments: usize) {
        self.spare.fetch_add(segments, Relaxed);
        ALL_SPARE.fetch_add(segments, Relaxed);
    }

    fn count_out(&self, segments: usize) {
        self.spare.fetch_sub(segments, Relaxed);
        ALL_SPARE.fetch_sub(segments, Relaxed);
    }
}

/// The list has gone by now, so no thread is pinned in it.
impl<T> Drop for Recycler<T> {
    fn drop(&mut self) {
        self.count_out(self.retired.take().count() + self.free.take().count());
    }
}
