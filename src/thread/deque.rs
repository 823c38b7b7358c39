//! The jobs that one thread has spawned from inside a scope's jobs. That thread takes the newest, thieves
//! take the oldest, and a handle can take its own job from anywhere. Nobody locks.
//!
//! As in a Chase-Lev deque, the jobs are in a ring. But they never move, so that a handle can find its job:
//! when a ring is full, newer jobs go into a larger one.
//!
//! # Access rules
//!
//! 1. An `EMPTY` slot belongs to the deque's owner, until that stores its job's address as the state.
//! 2. The slot then belongs to whoever changes the state to `TAKEN`, until that makes it `EMPTY`.
//!
//! So a ring's range says only where to look. It has the position of each job, unless somebody has taken
//! that position and is about to try its slot. A job that was removed leaves a gap.

use std::iter;
use std::ops::Range;

use crossbeam_utils::CachePadded;

use super::atomic_range::AtomicRange;
use crate::base::once_box::OnceBox;
use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::{UNDER_LOOM, UnsafeCell};
use crate::store::job::{Job, Work};

const FIRST_RING_LEN: usize = if UNDER_LOOM { 2 } else { 32 };

const EMPTY: usize = 0;
const TAKEN: usize = 1;

struct Slot {
    state: AtomicUsize,
    job: UnsafeCell<Option<Job>>,
}

// SAFETY: a slot has one user at a time (rules 1 and 2), and a job is `Send`.
unsafe impl Sync for Slot {}

impl Slot {
    #[inline]
    fn is_empty(&self) -> bool {
        // Acquire: pairs with the Release in `take`.
        self.state.load(Acquire) == EMPTY
    }

    #[inline]
    fn take_any(&self) -> Option<Job> {
        // Relaxed: `take` decides.
        self.take(self.state.load(Relaxed))
    }

    /// Takes the job, if it has this address.
    #[inline]
    fn take(&self, address: usize) -> Option<Job> {
        if address <= TAKEN {
            return None;
        }
        // Acquire: pairs with the Release in `Ring::push`.
        (self
            .state
            .compare_exchange(address, TAKEN, Acquire, Relaxed))
        .ok()?;
        // SAFETY: this thread has changed the state to `TAKEN` (rule 2).
        let job = self.job.with_mut(|job| unsafe { (*job).take() });
        // Release: pairs with the Acquire in `is_empty`.
        self.state.store(EMPTY, Release);
        job
    }
}

struct Ring {
    /// Positions wrap round. Only the owner changes the end.
    positions: CachePadded<AtomicRange>,
    /// The length is a power of two.
    slots: Box<[Slot]>,
    larger: OnceBox<Ring>,
}

impl Ring {
    fn new(len: usize) -> Self {
        let slot = || Slot {
            state: AtomicUsize::new(EMPTY),
            job: UnsafeCell::new(None),
        };
        Self {
            positions: CachePadded::default(),
            slots: iter::repeat_with(slot).take(len).collect(),
            larger: OnceBox::default(),
        }
    }

    #[inline]
    fn offset(&self, position: u32) -> usize {
        position as usize & (self.slots.len() - 1)
    }

    #[inline]
    fn slot(&self, position: u32) -> &Slot {
        &self.slots[self.offset(position)]
    }

    /// Returns the work's offset, or hands it back if the ring is full.
    ///
    /// # Safety
    ///
    /// The current thread is the deque's owner.
    #[inline]
    unsafe fn push<W: Work>(&self, work: W) -> Result<usize, W> {
        self.close_gaps();
        let Range { start, end } = self.positions.load();
        let slot = self.slot(end);
        if end.wrapping_sub(start) as usize == self.slots.len() || !slot.is_empty() {
            return Err(work);
        }
        let address = work.address();
        assert!(address > TAKEN, "only a task has an address");
        // SAFETY: the slot is empty, and this is the owner (rule 1).
        slot.job
            .with_mut(|slot| unsafe { slot.write(Some(Job::new(work))) });
        // Release: pairs with the Acquire in `Slot::take`.
        slot.state.store(address, Release);
        (self.positions).update(|before| Some(before.start..end.wrapping_add(1)));
        Ok(self.offset(end))
    }

    /// For the owner. Without this, jobs that are joined as they are spawned would fill ring after ring.
    #[inline]
    fn close_gaps(&self) {
        self.positions.update(|before| {
            let Range { mut start, mut end } = before;
            while start != end && self.slot(end.wrapping_sub(1)).is_empty() {
                end = end.wrapping_sub(1);
            }
            while start != end && self.slot(start).is_empty() {
                start = start.wrapping_add(1);
            }
            (before != (start..end)).then_some(start..end)
        });
    }

    #[inline]
    fn pop(&self) -> Option<Job> {
        let shorten =
            |Range::<u32> { start, end }| (start != end).then(|| start..end.wrapping_sub(1));
        iter::from_fn(|| self.positions.update(shorten))
            .find_map(|(_, after)| self.slot(after.end).take_any())
    }

    fn steal(&self) -> Option<Job> {
        let shorten =
            |Range::<u32> { start, end }| (start != end).then(|| start.wrapping_add(1)..end);
        iter::from_fn(|| self.positions.update(shorten))
            .find_map(|(before, _)| self.slot(before.start).take_any())
    }
}

/// It allocates nothing before its first job.
#[derive(Default)]
pub(crate) struct Deque(OnceBox<Ring>);

impl Deque {
    #[inline]
    fn rings(&self) -> impl Iterator<Item = &Ring> {
        iter::successors(self.0.get(), |ring| ring.larger.get())
    }

    /// The ring that has the newest job.
    #[inline]
    fn last_used(&self) -> Option<&Ring> {
        self.rings()
            .filter(|ring| !ring.positions.is_empty())
            .last()
    }

    /// Publishes a task by a `SeqCst` read-modify-write, and returns the number of its slot.
    ///
    /// # Safety
    ///
    /// The current thread is the deque's owner: no other pushes meanwhile.
    #[inline]
    pub(crate) unsafe fn push(&self, mut work: impl Work) -> usize {
        let first = || self.0.get_or_init(|| Ring::new(FIRST_RING_LEN));
        let mut ring = self.last_used().unwrap_or_else(first);
        loop {
            // SAFETY: this is the owner.
            match unsafe { ring.push(work) } {
                // Each ring is twice the last, so the highest bit names the ring.
                Ok(offset) => return ring.slots.len() + offset,
                Err(refused) => work = refused,
            }
            ring = ring.larger.get_or_init(|| Ring::new(2 * ring.slots.len()));
        }
    }

    /// The newest job, for the owner.
    #[inline]
    pub(crate) fn pop(&self) -> Option<Job> {
        iter::from_fn(|| self.last_used()).find_map(Ring::pop)
    }

    /// The oldest job.
    pub(crate) fn steal(&self) -> Option<Job> {
        self.rings().find_map(Ring::steal)
    }

    /// The task at this address, if it is still in the slot that `push` returned.
    pub(crate) fn remove(&self, slot: usize, address: usize) -> Option<Job> {
        let ring = self.rings().find(|ring| slot < 2 * ring.slots.len())?;
        ring.slots[slot - ring.slots.len()].take(address)
    }

    /// It counts gaps too.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        let len = |Range::<u32> { start, end }| end.wrapping_sub(start) as usize;
        self.rings().map(|ring| len(ring.positions.load())).sum()
    }
}
