//! All that other threads need to see of one thread in a pool: its counts, where it sleeps, and the work
//! that it offers.
//!
//! A worker leases a record for its life, and a guest for one fork, loop or scope. Records are reused, and are freed only
//! with their pool. So an index is always safe to look up, even after its thread has exited.

use std::iter;
use std::ops::Deref;

use crossbeam_utils::CachePadded;

use super::context;
use super::counts::{Counts, Event};
use super::level::OpenLevel;
use super::per_thread::PerThread;
use super::place::Place;
use super::work_stack::{Levels, WorkStack};
use crate::base::once_box::OnceBox;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, AtomicUsize};
use crate::base::sync::between_seq_cst;
use crate::wait::park_slot::ParkSlot;

#[derive(Default)]
pub(crate) struct Record {
    /// Only the thread that has the lease writes these. They outlast it.
    pub(crate) counts: CachePadded<Counts>,
    pub(crate) park_slot: ParkSlot,
    is_leased: AtomicBool,
    /// Made at the first fork, loop or scope.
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
    records: PerThread<Record>,
    /// For the threads that have no record.
    pub(crate) shared_counts: CachePadded<Counts>,
    /// Relaxed throughout: it spares a sum to a thread that has not itself made a stack.
    has_stacks: AtomicBool,
    /// How many stacks have deep levels. Relaxed throughout: it only spares `trim` a search.
    deep_stacks: AtomicUsize,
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
            // The last record may have been another pool's, which had many more.
            let lease = iter::once(context.last_record.get())
                .filter(|last| self.records.has(2 * last + 1))
                .chain(0..)
                .find_map(try_lease);
            let lease = lease.expect("there are fewer threads than indexes");
            context.last_record.set(lease.index / 2);
            lease
        })
    }

    #[inline]
    fn get(&self, index: usize) -> &Record {
        self.records.get(index)
    }

    pub(crate) fn counts(&self) -> impl Iterator<Item = &Counts> {
        let own = self.records.iter().map(|(record, _)| &*record.counts);
        own.chain([&*self.shared_counts])
    }

    pub(crate) fn total(&self, event: Event) -> u64 {
        self.counts().map(|counts| counts.get(event)).sum()
    }

    #[inline]
    pub(crate) fn stack(&self, record: usize) -> &WorkStack {
        self.get(record).stack.get_or_init(|| {
            self.has_stacks.store(true, Relaxed);
            WorkStack::default()
        })
    }

    pub(crate) fn has_stacks(&self) -> bool {
        self.has_stacks.load(Relaxed)
    }

    #[inline]
    pub(crate) fn levels(&self, record: usize) -> Levels<'_> {
        Levels::new(record, self.stack(record), &self.deep_stacks)
    }

    /// The indexes of the records that may have levels, starting after this one.
    pub(crate) fn with_stacks(&self, after: usize) -> impl Iterator<Item = usize> {
        let records = self.records.iter_after(after);
        records.filter_map(|(record, index)| record.stack.get().map(|_| index))
    }

    /// Wakes up to `limit`, which is not 0, of the waiters that may take the work which the caller has just offered.
    #[inline]
    pub(crate) fn wake_waiters(&self, open: OpenLevel<'_>, mut limit: usize) {
        between_seq_cst();
        let record = open.id.record as usize;
        let tell = |place: Place| usize::from(self.stack(place.waiter).tell(place, record));
        limit -= tell(open.place());
        for &place in open.ancestors() {
            if limit == 0 {
                break;
            }
            limit -= tell(place);
        }
    }

    #[inline]
    pub(crate) fn has_deep_levels(&self) -> bool {
        self.deep_stacks.load(Relaxed) > 0
    }

    /// Frees the levels that only deep recursion needed.
    #[cold]
    pub(crate) fn trim(&self) {
        for record in self.with_stacks(0) {
            self.stack(record).trim(&self.deep_stacks);
        }
    }
}
