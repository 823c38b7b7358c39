//! The list of segments. It grows at its tail as Michael and Scott's does, and shrinks anywhere as
//! Harris's does.
//!
//! A segment is done with once all its tickets are drawn, or all its items have been removed. If it has
//! a successor, it then leaves in three steps, with any of which another thread may help:
//!
//! 1. The tail moves past it.
//! 2. Its `next` is *frozen*, so that its successor cannot be unlinked through it.
//! 3. The link to it, which is the head or another segment's `next`, moves on to that successor.

use std::marker::PhantomData;
use std::sync::atomic::AtomicU64 as StaticAtomicU64;
use std::{iter, ptr};

use crossbeam_epoch::Guard;
use crossbeam_utils::CachePadded;

use super::entry::SEGMENT_LEN;
use super::epoch;
use super::index::Index;
use super::recycler::Recycler;
use super::segment::{Label, Segment};
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicPtr, AtomicU64};
use crate::base::sync::{Arc, UNDER_LOOM, WithMut, between_seq_cst};

/// The flag in a segment's `next`.
const FROZEN: usize = 1;

/// The most segments that a new index may leave to be found by a walk.
const MAX_UNINDEXED: usize = 16;

fn is_frozen<T>(link: *mut T) -> bool {
    link.addr() & FROZEN != 0
}

fn target<T>(link: *mut T) -> *mut T {
    link.map_addr(|address| address & !FROZEN)
}

/// A segment that was in the list, or in its index, at some time since the thread was pinned (rule 2).
pub(super) struct Pinned<'g, T> {
    /// From `Arc::into_raw`, so that it reaches the reference count too.
    raw: *mut Segment<T>,
    guard: &'g Guard,
}

impl<T> std::ops::Deref for Pinned<'_, T> {
    type Target = Segment<T>;

    fn deref(&self) -> &Segment<T> {
        // SAFETY: the list keeps its reference for as long as the guard lives (rule 2).
        unsafe { &*self.raw }
    }
}

impl<T> Pinned<'_, T> {
    /// Only for a segment that was reached through the list. One from the index may have left long ago,
    /// and its successor since.
    fn next(&self) -> Option<Self> {
        // Acquire: pairs with the CASes in `List::link` and `List::bypass`.
        let raw = target(self.next.load(Acquire));
        let guard = self.guard;
        (!raw.is_null()).then_some(Self { raw, guard })
    }

    /// A reference that outlives the pin (rule 3).
    pub(super) fn lease(&self) -> Arc<Segment<T>> {
        // SAFETY: the list's reference keeps the count above zero meanwhile (rule 2).
        unsafe {
            Arc::increment_strong_count(self.raw);
            Arc::from_raw(self.raw)
        }
    }
}

/// Drops no items: its owner drains it first.
pub(super) struct List<T> {
    head: CachePadded<AtomicPtr<Segment<T>>>,
    /// The last segment or the one before it.
    tail: CachePadded<AtomicPtr<Segment<T>>>,
    /// The `start` of a segment that has been the head. Relaxed throughout: it is only a lower bound.
    head_start: CachePadded<StaticAtomicU64>,
    next_serial: CachePadded<AtomicU64>,
    /// From a box. One that is replaced goes through the epoch.
    index: AtomicPtr<Index<Segment<T>>>,
    recycler: Arc<Recycler<T>>,
    _segments: PhantomData<Arc<Segment<T>>>,
}

impl<T: Send + 'static> List<T> {
    pub(super) fn new(queue: u64, batch_len: usize) -> Self {
        let (serial, start) = (1, 0);
        let first = Arc::into_raw(Segment::new(Label {
            queue,
            serial,
            start,
        }))
        .cast_mut();
        let index = Index::new();
        index.insert(serial, first);
        index.complete_from.store(serial, Relaxed);
        Self {
            head: CachePadded::new(AtomicPtr::new(first)),
            tail: CachePadded::new(AtomicPtr::new(first)),
            head_start: CachePadded::default(),
            next_serial: CachePadded::new(AtomicU64::new(serial + 1)),
            index: AtomicPtr::new(Box::into_raw(Box::new(index))),
            recycler: Arc::new(Recycler::new(batch_len)),
            _segments: PhantomData,
        }
    }

    /// The first segment that has a ticket left, or else the last.
    pub(super) fn head<'g>(&'g self, guard: &'g Guard) -> Pinned<'g, T> {
        loop {
            let head = self.first(guard);
            if head.ticketed() < SEGMENT_LEN || head.is_last() {
                if self.head_start() < head.label.start {
                    self.head_start.store(head.label.start, Relaxed);
                }
                return head;
            }
            let next = self.freeze(&head);
            self.bypass(&self.head, &head, next);
        }
    }

    #[inline]
    pub(super) fn head_start(&self) -> u64 {
        self.head_start.load(Relaxed)
    }

    /// The last segment.
    pub(super) fn tail<'g>(&'g self, guard: &'g Guard) -> Pinned<'g, T> {
        // Acquire: pairs with the Release in `advance_tail`.
        let raw = self.tail.load(Acquire);
        let mut tail = Pinned { raw, guard };
        while let Some(next) = tail.next() {
            self.advance_tail(tail.raw, next.raw);
            tail = next;
        }
        tail
    }

    pub(super) fn iter<'g>(&'g self, guard: &'g Guard) -> impl Iterator<Item = Pinned<'g, T>> {
        iter::successors(Some(self.first(guard)), Pinned::next)
    }

    fn first<'g>(&'g self, guard: &'g Guard) -> Pinned<'g, T> {
        // Acquire: pairs with the CAS in `bypass`.
        let raw = self.head.load(Acquire);
        Pinned { raw, guard }
    }

    /// `None` if the segment has left the list. The caller knows that it was linked.
    pub(super) fn find<'g>(&'g self, serial: u64, guard: &'g Guard) -> Option<Pinned<'g, T>> {
        let index = self.index(guard);
        if serial >= index.complete_from.load(Relaxed) {
            return index.find(serial).map(|raw| Pinned { raw, guard });
        }
        let found = self
            .iter(guard)
            .find(|segment| segment.label.serial >= serial);
        found.filter(|segment| segment.label.serial == serial)
    }

    fn index<'g>(&'g self, _: &'g Guard) -> &'g Index<Segment<T>> {
        // SAFETY: an index that is replaced outlives every pin that could have loaded it. SeqCst: acquires
        // it from `trim`, and pairs with the load of the serial there.
        unsafe { &*self.index.load(SeqCst) }
    }

    /// An unshared segment that is ready to be linked after `tail`.
    pub(super) fn successor(&self, tail: &Pinned<'_, T>) -> Arc<Segment<T>> {
        // SeqCst: precedes the load of the index in `link`; see `trim`.
        let serial = self.next_serial.fetch_add(1, SeqCst);
        between_seq_cst();
        let successor = self.recycler.obtain(Label {
            queue: tail.label.queue,
            serial,
            start: tail.label.start + SEGMENT_LEN as u64,
        });
        successor.previous.store(tail.label.serial, Relaxed);
        successor
    }

    /// Links the `successor` of a `tail` that is fully claimed, or hands it back if another came first.
    pub(super) fn link<'g>(
        &'g self,
        tail: &Pinned<'g, T>,
        successor: Arc<Segment<T>>,
    ) -> Result<Pinned<'g, T>, Arc<Segment<T>>> {
        let (serial, guard) = (successor.label.serial, tail.guard);
        let raw = Arc::into_raw(successor).cast_mut();
        let index = self.index(guard);
        index.insert(serial, raw);
        // SeqCst: releases the segment to `Pinned::next`, and is the claim of its first slot; see
        // `Queue::push`.
        let link = tail
            .next
            .compare_exchange(ptr::null_mut(), raw, SeqCst, Relaxed);
        if link.is_err() {
            index.remove(serial);
            // SAFETY: this is the reference given up above. Nobody else knows the serial to find it by.
            return Err(unsafe { Arc::from_raw(raw) });
        }
        self.advance_tail(tail.raw, raw);
        self.count_cleared(tail);
        Ok(Pinned { raw, guard })
    }

    pub(super) fn give_back(&self, unlinked: Arc<Segment<T>>) {
        self.recycler.give_back(unlinked);
    }

    /// Counts a slot of `segment` that needs no consumer, and unlinks the segment after its last.
    #[inline]
    pub(super) fn count_cleared(&self, segment: &Segment<T>) {
        if segment.count_cleared() {
            self.unlink(segment.label.serial);
            // Every worker may be blocked, and so never come to trim.
            if self.is_worth_trimming() {
                self.shrink_index();
                self.recycler.free_all();
            }
        }
    }

    #[cold]
    fn unlink(&self, serial: u64) {
        let guard: &Guard = &epoch::pin();
        let Some(cleared) = self.find(serial, guard) else {
            return;
        };
        self.freeze(&cleared);
        // The hint is right unless it has raced with a neighbour's leaving. Then the walk starts from the head.
        let mut before = self.find(cleared.previous.load(Relaxed), guard);
        loop {
            let link = before.as_ref().map_or(&*self.head, |before| &before.next);
            // Acquire: as in `Pinned::next`. A link that is not frozen leads to a segment in the list.
            let raw = link.load(Acquire);
            if is_frozen(raw) {
                before = None;
                continue;
            }
            let current = Pinned { raw, guard };
            if current.label.serial > serial {
                let before = before.map_or(0, |before| before.label.serial);
                return current.previous.store(before, Relaxed);
            }
            // Acquire: pairs with `freeze`.
            match current.next.load(Acquire) {
                next if is_frozen(next) => self.bypass(link, &current, target(next)),
                _ => before = Some(current),
            }
        }
    }

    /// Steps 1 and 2, for a segment that has a successor. Returns that successor.
    fn freeze(&self, segment: &Pinned<'_, T>) -> *mut Segment<T> {
        let freeze = |next: *mut Segment<T>| {
            if is_frozen(next) {
                return None;
            }
            debug_assert!(!next.is_null(), "the last segment cannot leave");
            self.advance_tail(segment.raw, next);
            Some(next.map_addr(|address| address | FROZEN))
        };
        // AcqRel: pairs with `link`, `bypass` and itself, so a helper finds that the tail has moved.
        let next = segment.next.fetch_update(AcqRel, Acquire, freeze);
        target(next.unwrap_or_else(|frozen| frozen))
    }

    /// Step 3, unless `link` has changed.
    fn bypass(&self, link: &AtomicPtr<Segment<T>>, frozen: &Pinned<'_, T>, next: *mut Segment<T>) {
        // Release: passes `next` on to the Acquires in `first` and `Pinned::next`.
        let bypass = link.compare_exchange(frozen.raw, next, Release, Relaxed);
        if bypass.is_ok() {
            self.index(frozen.guard).remove(frozen.label.serial);
            // SAFETY: the tail has passed the segment, and only this CAS took it out of the list.
            unsafe { Recycler::retire(&self.recycler, frozen.raw, frozen.guard) };
        }
    }

    fn advance_tail(&self, from: *mut Segment<T>, to: *mut Segment<T>) {
        // Release: pairs with the Acquire in `tail`. Failure means that another thread has helped.
        let _ = self.tail.compare_exchange(from, to, Release, Relaxed);
    }

    pub(super) fn is_worth_trimming(&self) -> bool {
        // Under loom no timer expires, and the pin's fence could stand in for one that a sleeper needs.
        !UNDER_LOOM && (self.recycler.is_worth_trimming() || self.index(&epoch::pin()).is_large())
    }

    /// Frees what a burst has left: spare segments, and an index that has grown.
    pub(super) fn trim(&self) {
        self.shrink_index();
        Recycler::trim(&self.recycler);
    }

    fn shrink_index(&self) {
        let guard = epoch::pin();
        if self.index(&guard).is_large() && self.iter(&guard).nth(MAX_UNINDEXED).is_none() {
            self.replace_index(&guard);
        }
    }

    fn replace_index(&self, guard: &Guard) {
        let new = Box::into_raw(Box::new(Index::new()));
        // SeqCst, with the load below: a segment that goes into the old index drew its serial before.
        let old = self.index.swap(new, SeqCst);
        between_seq_cst();
        // SAFETY: this pin keeps the new index alive, and the old one is now out of reach.
        unsafe {
            (*new)
                .complete_from
                .store(self.next_serial.load(SeqCst), Relaxed);
            Recycler::free_later(&self.recycler, move || drop(Box::from_raw(old)), guard);
        }
    }
}

impl<T> Drop for List<T> {
    fn drop(&mut self) {
        let mut raw = self.head.with_mut(|head| *head);
        while !raw.is_null() {
            // SAFETY: the list has a reference to each segment that is linked, and no thread is in it.
            let segment = unsafe { Arc::from_raw(raw) };
            raw = target(segment.next.load(Relaxed));
        }
        // SAFETY: the index came from a box, and no thread is in the list.
        drop(unsafe { Box::from_raw(self.index.with_mut(|index| *index)) });
        Recycler::trim(&self.recycler);
    }
}
