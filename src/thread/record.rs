//! All that other threads need to see of one thread in a pool: its counts, where it sleeps, and the work
//! that it offers.
//!
//! A worker leases a record for its life, and a guest for one fork. Records are reused, and are freed only
//! with their pool. So an index is always safe to look up, even after its thread has exited.

use std::iter;
use std::ops::Deref;

use crossbeam_utils::CachePadded;

use super::context;
use super::counts::{Counts, Event};
use super::level::{LevelId, Place, Visit, WorkStack};
use crate::base::append_vec::AppendVec;
use crate::base::deadline::Deadline;
use crate::base::once_box::OnceBox;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::base::sync::between_seq_cst;
use crate::wait::park_slot::ParkSlot;

#[derive(Default)]
pub(crate) struct Record {
    /// Only the thread that has the lease writes these. They outlast it.
    pub(crate) counts: CachePadded<Counts>,
    pub(crate) park_slot: ParkSlot,
    is_leased: AtomicBool,
    /// Made at the first fork or nested scope.
    stack: OnceBox<WorkStack>,
}

/// The current thread's hold on a record.
pub(crate) struct Lease<'a> {
    record: &'a Record,
    pub(crate) index: usize,
}

impl Deref for Lease<'_> {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        self.record
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Records::lease`.
        self.is_leased.store(false, Release);
    }
}

/// The records of one pool.
#[derive(Default)]
pub(crate) struct Records {
    /// The workers', which have the even indexes in the order of the workers' own, and then the guests'.
    records: [AppendVec<Record>; 2],
    /// For the threads that have no record.
    pub(crate) shared_counts: CachePadded<Counts>,
    /// Relaxed throughout: it spares a sum to a thread that has not itself made a stack.
    has_stacks: AtomicBool,
    /// How many threads are in `sleep`, so that an offer usually need not look for one.
    waiters: CachePadded<AtomicUsize>,
}

impl Records {
    /// For the one thread that has this worker index. The registry's lock orders it after the last one.
    pub(crate) fn lease_for_worker(&self, worker: usize) -> Lease<'_> {
        let (record, index) = (self.of_worker(worker), 2 * worker);
        Lease { record, index }
    }

    pub(crate) fn of_worker(&self, worker: usize) -> &Record {
        self.get(2 * worker)
    }

    /// For a guest, which gets the record that it had last, or else the first that is free.
    pub(crate) fn lease(&self) -> Lease<'_> {
        let try_lease = |guest| {
            let index = 2 * guest + 1;
            let record = self.get(index);
            // Acquire: pairs with the Release in `Lease::drop`.
            let is_won = !record.is_leased.load(Relaxed) && !record.is_leased.swap(true, Acquire);
            is_won.then(|| Lease { record, index })
        };
        context::with(|context| {
            let lease = iter::once(context.last_record.get())
                .chain(0..)
                .find_map(try_lease);
            let lease = lease.expect("there are fewer threads than indexes");
            context.last_record.set(lease.index / 2);
            lease
        })
    }

    #[inline]
    fn get(&self, index: usize) -> &Record {
        self.records[index % 2].get_or_grow(index / 2)
    }

    /// Each record, with its index.
    fn iter(&self) -> impl Iterator<Item = (&Record, u32)> {
        let kinds = self.records.iter().zip(0..);
        kinds.flat_map(|(records, first)| records.iter().zip((first..).step_by(2)))
    }

    pub(crate) fn counts(&self) -> impl Iterator<Item = &Counts> {
        let own = self.iter().map(|(record, _)| &*record.counts);
        own.chain([&*self.shared_counts])
    }

    pub(crate) fn total(&self, event: Event) -> u64 {
        self.counts().map(|counts| counts.get(event)).sum()
    }

    pub(crate) fn stack_of(&self, id: LevelId) -> &WorkStack {
        self.stack(id.record as usize)
    }

    pub(crate) fn stack(&self, record: usize) -> &WorkStack {
        self.get(record).stack.get_or_init(|| {
            self.has_stacks.store(true, Relaxed);
            WorkStack::default()
        })
    }

    pub(crate) fn has_stacks(&self) -> bool {
        self.has_stacks.load(Relaxed)
    }

    /// `None` if the level is closed.
    pub(crate) fn visit(&self, id: LevelId) -> Option<Visit<'_>> {
        self.stack_of(id).level(id).visit(id)
    }

    /// Every level that may be open, lowest first on each stack.
    pub(crate) fn level_ids(&self) -> impl Iterator<Item = LevelId> {
        self.iter().flat_map(|(of_thread, record)| {
            let height = of_thread.stack.get().map_or(0, WorkStack::height);
            (0..height).map(move |depth| LevelId { record, depth })
        })
    }

    /// The places whose waiters may take this level's work, nearest first. Unless the level stays
    /// open meanwhile, this is only a hint.
    pub(crate) fn ancestors(&self, id: LevelId) -> impl Iterator<Item = Place> {
        iter::successors(Some(Place::jobs(id)), |place| {
            self.stack_of(place.level).level(place.level).origin()
        })
    }

    /// Blocks the owner of `place` until `condition` holds. `wake_ancestors` makes it look again.
    pub(crate) fn sleep(&self, place: Place, condition: impl Fn() -> bool) {
        let stack = self.stack_of(place.level);
        // Relaxed: the fence below follows.
        self.waiters.fetch_add(1, Relaxed);
        stack.sleeper.block_until(Deadline::NEVER, || {
            stack.awaited.store(Some(place));
            // Pairs with the loads in `wake_ancestors`, and with the fence in `WorkStack::open`.
            fence(SeqCst);
            condition()
        });
        stack.awaited.store(None);
        // Relaxed: missing this costs only a needless search.
        self.waiters.fetch_sub(1, Relaxed);
    }

    /// Wakes up to `limit` of the sleepers that may take the work which the caller has just offered.
    pub(crate) fn wake_ancestors(&self, id: LevelId, limit: usize) {
        between_seq_cst();
        // SeqCst: pairs with the fence in `sleep`.
        if self.waiters.load(SeqCst) == 0 {
            return;
        }
        let is_awaited = |&place: &Place| self.stack_of(place.level).awaited.clear_if(place);
        for place in self.ancestors(id).filter(is_awaited).take(limit) {
            self.stack_of(place.level).sleeper.notify_all();
        }
    }
}
