//! The jobs that the body of a nested scope spawns, first in, first out, without a lock.
//!
//! Most such scopes have a few jobs and last less time than it takes to make a [`Queue`]. So the
//! first jobs go into slots that are each used once, and only the rest into a queue.
//!
//! A slot belongs to the pusher that drew its number until that sets its bit in `full`, and then to
//! whoever clears the bit.

use crate::base::once_box::OnceBox;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicU32, AtomicUsize};
use crate::base::sync::{UNDER_LOOM, UnsafeCell};
use crate::queue::{Cursor, EntryId, Queue};
use crate::store::job::{Job, Work};

/// No more than a segment, so that a slot's index is below every id in the queue.
const SLOTS: usize = if UNDER_LOOM { 2 } else { 8 };

pub(crate) struct JobList {
    /// How many slot numbers have been drawn. Relaxed throughout: it only tells pushers apart.
    drawn: AtomicUsize,
    full: AtomicU32,
    overflow: OnceBox<Queue<Job>>,
    slots: [UnsafeCell<Option<Job>>; SLOTS],
}

// SAFETY: a slot has one user at a time, and a job is `Send`.
unsafe impl Sync for JobList {}

impl Default for JobList {
    fn default() -> Self {
        Self {
            drawn: AtomicUsize::new(0),
            full: AtomicU32::new(0),
            overflow: OnceBox::default(),
            slots: [(); SLOTS].map(|()| UnsafeCell::new(None)),
        }
    }
}

impl JobList {
    /// Publishes the job by a `SeqCst` read-modify-write.
    #[inline]
    pub(crate) fn push(&self, work: impl Work) -> EntryId {
        let draw = |drawn| (drawn < SLOTS).then(|| drawn + 1);
        let Ok(index) = self.drawn.fetch_update(Relaxed, Relaxed, draw) else {
            return self.push_to_overflow(Job::new(work));
        };
        // SAFETY: this thread drew the slot, which is empty.
        self.slots[index].with_mut(|slot| unsafe { slot.write(Some(Job::new(work))) });
        // SeqCst: releases the job to `take_slot`, and precedes the loads in `recruit`.
        self.full.fetch_or(1 << index, SeqCst);
        EntryId::new(index as u64)
    }

    fn push_to_overflow(&self, job: Job) -> EntryId {
        let overflow = self.overflow.get_or_init(Queue::new);
        let entry = overflow.push(&mut Cursor::default(), &mut Some(job), || true);
        entry.expect("the queue is never closed")
    }

    /// The first job. A caller that pops many should keep its `cursor`.
    #[inline]
    pub(crate) fn pop(&self, cursor: &mut Cursor<Job>) -> Option<Job> {
        loop {
            // This comes first, so that a pusher's earlier jobs are seen in their slots.
            let overflow = self.overflow.get();
            // Relaxed: `take_slot` decides. A thread that must not miss a job fences first.
            let job = match self.full.load(Relaxed) {
                0 => return overflow?.pop(cursor),
                bits => self.take_slot(bits.trailing_zeros() as usize),
            };
            if job.is_some() {
                return job;
            }
        }
    }

    #[inline]
    fn take_slot(&self, index: usize) -> Option<Job> {
        // Acquire: pairs with `push`.
        if self.full.fetch_and(!(1 << index), Acquire) & (1 << index) == 0 {
            return None;
        }
        // SAFETY: this thread cleared the slot's bit.
        self.slots[index].with_mut(|slot| unsafe { (*slot).take() })
    }

    pub(crate) fn remove(&self, entry: EntryId) -> Option<Job> {
        match entry.number() < SLOTS as u64 {
            true => self.take_slot(entry.number() as usize),
            false => self.overflow.get()?.remove(&Cursor::default(), entry),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        // Relaxed: as in `pop`.
        self.full.load(Relaxed) == 0
            && (self.overflow.get())
                .is_none_or(|overflow| overflow.is_empty(&mut Cursor::default()))
    }

    /// Drops the queue, and makes the slots ready for another scope.
    #[inline]
    pub(super) fn clear(&mut self) {
        if self.drawn.load(Relaxed) > 0 {
            self.overflow.take();
            self.drawn.store(0, Relaxed);
        }
    }
}
