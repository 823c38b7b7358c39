//! A node of the list: an array of slots, with a counter from which each end draws their indexes.

use std::ops::Range;
use std::{iter, ptr};

use crossbeam_utils::CachePadded;

use super::entry::{EntryId, Item, SEGMENT_LEN};
use super::slot::Slot;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicPtr, AtomicU64};
use crate::base::sync::{Arc, UNDER_LOOM, WithMut, arc_from_std, between_seq_cst, spin_loop};

/// How often a consumer looks at a claimed slot before it skips it. A producer that is running
/// needs a cache miss or two.
const SPINS_BEFORE_SKIP: usize = if UNDER_LOOM { 0 } else { 128 };

/// Where a segment stands. It changes only while the segment is unshared.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub(super) queue: u64,
    /// Rises along the list, and is never reused. A segment that loses the race to be linked has had a
    /// serial of its own, so they need not be consecutive.
    pub(super) serial: u64,
    /// How many slots the queue had before this segment.
    pub(super) start: u64,
}

pub(super) struct Segment<T> {
    /// The index that the next producer draws. It runs on past the last slot.
    claims: CachePadded<AtomicU64>,
    /// The same for consumers. It may be ahead of `claims`.
    tickets: CachePadded<AtomicU64>,
    /// The slots that need no consumer, and 1 more once there is a next segment.
    cleared: CachePadded<AtomicU64>,
    pub(super) label: Label,
    /// Null until every slot is claimed. The list keeps a flag in its lowest bit.
    pub(super) next: AtomicPtr<Self>,
    /// The serial of the segment before. Relaxed throughout: it is only a hint.
    pub(super) previous: AtomicU64,
    /// Links the segment into a chain of the recycler's, once it has left the list.
    pub(super) next_spare: AtomicPtr<Self>,
    slots: [Slot<T>; SEGMENT_LEN],
}

// SAFETY: a segment moves each item from one thread to one other, and never shares it.
unsafe impl<T: Send> Send for Segment<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Segment<T> {}

impl<T> Segment<T> {
    /// Built in place, since a worker's stack may be no larger than a segment.
    pub(super) fn new(label: Label) -> Arc<Self> {
        let mut memory = std::sync::Arc::<Self>::new_uninit();
        let unshared = std::sync::Arc::get_mut(&mut memory).expect("a new Arc is unshared");
        let this = unshared.as_mut_ptr();
        // SAFETY: `this` is valid for writes, and every field is written before `assume_init`.
        unsafe {
            (&raw mut (*this).claims).write(CachePadded::default());
            (&raw mut (*this).tickets).write(CachePadded::default());
            (&raw mut (*this).cleared).write(CachePadded::default());
            (&raw mut (*this).label).write(label);
            (&raw mut (*this).next).write(AtomicPtr::new(ptr::null_mut()));
            (&raw mut (*this).previous).write(AtomicU64::new(0));
            (&raw mut (*this).next_spare).write(AtomicPtr::new(ptr::null_mut()));
            for index in 0..SEGMENT_LEN {
                (&raw mut (*this).slots[index]).write(Slot::new());
            }
            arc_from_std(memory.assume_init())
        }
    }

    /// Makes a segment that holds no item as good as new.
    pub(super) fn reset(&mut self, label: Label) {
        self.claims.with_mut(|claims| *claims = 0);
        self.tickets.with_mut(|tickets| *tickets = 0);
        self.cleared.with_mut(|cleared| *cleared = 0);
        self.label = label;
        self.next.with_mut(|next| *next = ptr::null_mut());
        self.slots.iter_mut().for_each(Slot::reset);
    }

    #[inline]
    pub(super) fn slot(&self, index: usize) -> &Slot<T> {
        &self.slots[index]
    }

    #[inline]
    pub(super) fn entry(&self, index: usize) -> EntryId {
        EntryId::in_segment(self.label.serial, index)
    }

    /// Claims a slot and fills it. If that fails, it returns the index, which may be past the end.
    #[inline(always)]
    pub(super) fn push(
        &self,
        item: &mut Option<T>,
        is_open: impl Fn() -> bool,
    ) -> Result<EntryId, usize>
    where
        T: Item,
    {
        let index = self.claim(1);
        match usize::try_from(index)
            .ok()
            .and_then(|index| self.slots.get(index))
        {
            // SAFETY: the claim gave this slot to this call alone.
            Some(slot) if is_open() && unsafe { slot.fill(item) } => Ok(self.entry(index as usize)),
            _ => Err(index.min(SEGMENT_LEN as u64 + 1) as usize),
        }
    }

    /// Returns the slots that it claimed, and how many of the first items it moved into them.
    pub(super) fn push_many(
        &self,
        items: &mut [Option<T>],
        is_open: impl Fn() -> bool,
    ) -> (Range<usize>, usize)
    where
        T: Item,
    {
        let wanted = items.len().min(SEGMENT_LEN - self.claimed());
        let first = self.claim(wanted);
        let indexes = within_segment(first)..within_segment(first + wanted as u64);
        let mut pushed = 0;
        if is_open() {
            for slot in &self.slots[indexes.clone()] {
                // SAFETY: the claim gave this slot to this call alone.
                pushed += usize::from(unsafe { slot.fill(&mut items[pushed]) });
            }
        }
        (indexes, pushed)
    }

    /// Returns the first of `count` indexes.
    #[inline]
    fn claim(&self, count: usize) -> u64 {
        // SeqCst: precedes the loads that `Queue::push` lets its caller make.
        let first = self.claims.fetch_add(count as u64, SeqCst);
        between_seq_cst();
        first
    }

    /// For a producer whose claim, which ended at `end`, was skipped. Claims the skipped slots that
    /// come next, all at once, and returns how many.
    pub(super) fn pass_skipped(&self, end: usize) -> usize {
        let slots = self.slots[end..].iter();
        let skipped = slots.take_while(|slot| slot.is_spent()).count();
        let (from, to) = (end as u64, (end + skipped) as u64);
        // Relaxed: no item goes into these. If another producer has drawn meanwhile, it does this.
        let pass = || self.claims.compare_exchange(from, to, Relaxed, Relaxed);
        if skipped > 0 && pass().is_ok() {
            skipped
        } else {
            0
        }
    }

    /// `None` if every ticket has been drawn.
    #[inline]
    pub(super) fn draw_ticket(&self) -> Option<usize> {
        // Relaxed: the slot hands the item over.
        let index = within_segment(self.tickets.fetch_add(1, Relaxed));
        (index < SEGMENT_LEN).then_some(index)
    }

    /// How many slots have been claimed.
    #[inline]
    pub(super) fn claimed(&self) -> usize {
        // Relaxed: the count publishes no item. A caller that needs a fresh one fences first.
        within_segment(self.claims.load(Relaxed))
    }

    /// How many slots have a consumer, or have had one.
    #[inline]
    pub(super) fn ticketed(&self) -> usize {
        // Relaxed: a stale count only makes the queue look longer.
        within_segment(self.tickets.load(Relaxed))
    }

    /// Whether every claimed slot has a ticket, and some slot has none.
    #[inline(always)]
    pub(super) fn is_caught_up(&self) -> bool {
        // Relaxed: as in `ticketed` and `claimed`.
        let tickets = self.tickets.load(Relaxed);
        tickets < SEGMENT_LEN as u64 && self.claims.load(Relaxed) <= tickets
    }

    #[inline]
    pub(super) fn is_last(&self) -> bool {
        // Relaxed: the caller does not follow the link.
        self.next.load(Relaxed).is_null()
    }

    /// Counts a slot that needs no consumer, or the link to the next segment. Returns whether the
    /// caller must now unlink this one.
    #[must_use]
    pub(super) fn count_cleared(&self) -> bool {
        // AcqRel: pairs with itself and `waiting`, so that whoever sees the link counted sees the link.
        self.cleared.fetch_add(1, AcqRel) == SEGMENT_LEN as u64
    }

    /// How many items have no consumer yet, counting those whose push is under way.
    pub(super) fn waiting(&self) -> usize {
        // Acquire: pairs with `count_cleared`. In this order the answer can be too high, but not too low.
        let cleared =
            (self.cleared.load(Acquire) as usize).saturating_sub(usize::from(!self.is_last()));
        let indexes = self.ticketed()..self.claimed();
        match cleared {
            0 => indexes.len(),
            _ if indexes.start == 0 => indexes.len().saturating_sub(cleared),
            // Consumers do not count the cleared slots that they pass.
            _ => indexes
                .filter(|&index| !self.slots[index].is_spent())
                .count(),
        }
    }
}

#[inline]
fn within_segment(index: u64) -> usize {
    index.min(SEGMENT_LEN as u64) as usize
}

/// One consumer's right to one slot, which may not have been filled yet. No other consumer will come
/// for that slot, so the holder must `redeem` this soon.
#[must_use]
pub(crate) struct Ticket<'a, T> {
    segment: &'a Segment<T>,
    index: usize,
}

impl<'a, T> Ticket<'a, T> {
    /// # Safety
    ///
    /// `draw_ticket` returned this index for this segment, and no other ticket is made of it.
    #[inline]
    pub(super) unsafe fn new(segment: &'a Segment<T>, index: usize) -> Self {
        Self { segment, index }
    }

    /// Whether there is no more to wait for. Nobody else looks at this cache line.
    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        !self.segment.slots[self.index].is_empty()
    }

    /// As `redeem` in the usual case, in which the item is there and is not removable. Otherwise it hands the
    /// ticket back.
    #[inline(always)]
    pub(crate) fn try_redeem(self, item: &mut Option<T>) -> Result<(), Self> {
        // SAFETY: this is the slot's one ticket, and is given up if it wins.
        match unsafe { self.segment.slots[self.index].take_if_full(item) } {
            true => Ok(()),
            false => Err(self),
        }
    }

    /// Moves the slot's item into the empty `item`, and returns whether there was one. If none has come
    /// yet, the slot is skipped.
    #[inline]
    pub(crate) fn redeem(self, item: &mut Option<T>) -> bool {
        if !self.is_ready() {
            self.wait_for_producer();
        }
        let slot = &self.segment.slots[self.index];
        // SAFETY: this is the slot's one ticket.
        unsafe { slot.take_if_full(item) || slot.take(item) }
    }

    /// Gives a producer that has claimed the slot a moment to fill it.
    #[cold]
    fn wait_for_producer(&self) {
        if self.segment.claimed() > self.index {
            let looks = iter::repeat_n((), SPINS_BEFORE_SKIP).take_while(|()| !self.is_ready());
            looks.for_each(|()| spin_loop());
        }
    }
}
