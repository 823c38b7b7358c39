//! The pending halves of one level's forks. Each lives in the stack frame of its `fork`.
//!
//! # Access rules
//!
//! 1. A slot and its half belong to the level's owner until it sets their bit in `offered`.
//! 2. They then belong to whoever clears that bit: the owner, or a thief.
//! 3. A thief gives them back by setting their bit in `finished`, and touches neither afterwards.

use std::ops::Range;
use std::ptr::NonNull;

use super::lineage::Lineage;
use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::base::sync::{UNDER_LOOM, UnsafeCell};

/// How many halves a level holds. A deeper fork opens another level.
pub(crate) const CAPACITY: usize = if UNDER_LOOM { 3 } else { u32::BITS as usize };

/// The first field of a half of any type.
pub(crate) struct HalfHeader {
    /// Runs the half and stores its result. It may be called once, on any thread, and never unwinds.
    pub(crate) run: unsafe fn(NonNull<HalfHeader>),
}

pub(crate) struct Halves {
    /// A bit for each slot. Those that are set are adjacent, since thieves take the lowest and the
    /// owner the highest.
    offered: AtomicU32,
    finished: AtomicU32,
    slots: [UnsafeCell<NonNull<HalfHeader>>; CAPACITY],
    /// Part of the slots, but written only for a half that is offered.
    /// The half's owner waits for it under that lineage.
    lineages: [UnsafeCell<Lineage<'static>>; CAPACITY],
    /// The record of each slot's last thief. It is only a hint, which the models need not explore.
    thieves: [std::sync::atomic::AtomicU32; CAPACITY],
}

// SAFETY: a slot has one user at a time (rules 1 to 3), and a half may run on any thread.
unsafe impl Send for Halves {}
// SAFETY: as above.
unsafe impl Sync for Halves {}

impl Halves {
    pub(crate) fn new() -> Self {
        Self {
            offered: AtomicU32::new(0),
            finished: AtomicU32::new(0),
            slots: [(); CAPACITY].map(|()| UnsafeCell::new(NonNull::dangling())),
            lineages: [(); CAPACITY].map(|()| UnsafeCell::new(Lineage::EMPTY)),
            thieves: Default::default(),
        }
    }

    /// # Safety
    ///
    /// The caller has the slot (rule 1), and `half` stays valid until the caller has it again.
    #[inline]
    pub(crate) unsafe fn store(&self, index: usize, half: NonNull<HalfHeader>) {
        // SAFETY: the slot is the owner's (rule 1).
        self.slots[index].with_mut(|slot| unsafe { slot.write(half) });
    }

    /// Returns whether no half was on offer before.
    ///
    /// # Safety
    ///
    /// The caller has stored a half in each of these slots, under its current lineage, and has them
    /// all (rule 1).
    pub(crate) unsafe fn offer(&self, indexes: Range<usize>) -> bool {
        for lineage in &self.lineages[indexes.clone()] {
            // SAFETY: the slot is the owner's (rule 1), who stays under this lineage until it has it again.
            lineage.with_mut(|lineage| unsafe { lineage.write(Lineage::current()) });
        }
        let bits = (1_u64 << indexes.end) - (1 << indexes.start);
        // SeqCst: releases the halves to `steal`, and precedes the loads in `recruit`.
        self.offered.fetch_or(bits as u32, SeqCst) == 0
    }

    #[inline]
    pub(crate) fn is_any_offered(&self, slots: u32) -> bool {
        self.offered_bits() & slots != 0
    }

    #[inline]
    pub(crate) fn has_offers(&self) -> bool {
        self.offered_bits() != 0
    }

    pub(crate) fn offered_count(&self) -> usize {
        self.offered_bits().count_ones() as usize
    }

    #[inline]
    fn offered_bits(&self) -> u32 {
        // Relaxed: only a read-modify-write hands a half over. A thread that must not miss an offer
        // fences first.
        self.offered.load(Relaxed)
    }

    /// For the owner. Returns false if a thief was quicker.
    pub(crate) fn take_back(&self, index: usize) -> bool {
        // Relaxed: if this succeeds, no other thread has touched the half.
        self.offered.fetch_and(!(1 << index), Relaxed) & (1 << index) != 0
    }

    /// Takes the oldest half on offer, for the thread that has the record `thief`.
    pub(crate) fn steal(&self, thief: usize) -> Option<StolenHalf<'_>> {
        let clear_lowest = |bits: u32| bits.checked_sub(1).map(|below| bits & below);
        // Acquire: pairs with `offer`.
        let bits = self
            .offered
            .fetch_update(Acquire, Relaxed, clear_lowest)
            .ok()?;
        let index = bits.trailing_zeros() as usize;
        self.thieves[index].store(thief as u32, Relaxed);
        Some(StolenHalf {
            halves: self,
            index,
        })
    }

    pub(crate) fn thief(&self, index: usize) -> usize {
        self.thieves[index].load(Relaxed) as usize
    }

    pub(crate) fn is_finished(&self, index: usize) -> bool {
        // Acquire: pairs with `StolenHalf::run`, which has stored the result.
        self.finished.load(Acquire) & (1 << index) != 0
    }

    /// For the owner, once it has seen that the half is finished.
    pub(crate) fn clear_finished(&self, index: usize) {
        // Relaxed: the slot's next `offer` orders this before its next thief.
        self.finished.fetch_and(!(1 << index), Relaxed);
    }
}

/// A half that a thief has won. Its owner waits until it has been run.
#[must_use]
pub(crate) struct StolenHalf<'a> {
    halves: &'a Halves,
    index: usize,
}

impl StolenHalf<'_> {
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    /// # Safety
    ///
    /// The current thread has no private half.
    pub(crate) unsafe fn run(self) {
        // SAFETY: the steal gave this thread the slot and its half (rule 2). The half's owner waits
        // for it under that lineage.
        unsafe {
            let half = self.halves.slots[self.index].with_mut(|slot| slot.read());
            let lineage = self.halves.lineages[self.index].with_mut(|lineage| lineage.read());
            Lineage::install(lineage, || (half.as_ref().run)(half));
        }
        // SeqCst: releases to `is_finished`, and precedes `WaitList::has_waiters`.
        self.halves.finished.fetch_or(1 << self.index, SeqCst);
    }
}
