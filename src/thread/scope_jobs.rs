//! The jobs of one scope that wait outside the lanes: its body's in order, and its jobs' depth first.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::deque::Deque;
use super::job_list::JobList;
use super::per_thread::PerThread;
use crate::base::once_box::OnceBox;
use crate::queue::{Cursor, EntryId};
use crate::store::job::{Job, Work};

/// Marks an entry in a deque. No queue's entries get this far.
const IN_DEQUE: u64 = 1 << 62;
/// Such an entry has the index of the deque's record above this many bits, and its slot below.
const SLOT_BITS: u32 = 36;

#[derive(Default)]
pub(crate) struct ScopeJobs {
    pub(crate) in_order: JobList,
    deques: OnceBox<PerThread<Deque>>,
    /// How many entries the scope's lane would have had, if nobody else had used it since the scope began. It is
    /// less for a nested scope. The models need not explore this hint.
    lane_entries: CachePadded<AtomicU64>,
}

impl ScopeJobs {
    pub(crate) fn is_in_deque(entry: EntryId) -> bool {
        entry.number() & IN_DEQUE != 0
    }

    #[inline]
    pub(crate) fn note_lane_entries(&self, count: u64) {
        self.lane_entries.fetch_add(count, Relaxed);
    }

    pub(crate) fn lane_entries(&self) -> u64 {
        self.lane_entries.load(Relaxed)
    }

    /// The deque of this record, unless no job has spawned another.
    #[inline]
    pub(crate) fn deque(&self, record: usize) -> Option<&Deque> {
        Some(self.deques.get()?.get(record))
    }

    /// # Safety
    ///
    /// The current thread has leased this record.
    #[inline]
    pub(crate) unsafe fn push_own(&self, record: usize, work: impl Work) -> EntryId {
        let deque = self.deques.get_or_init(PerThread::default).get(record);
        // SAFETY: the lease makes this thread the deque's owner.
        let slot = unsafe { deque.push(work) };
        EntryId::new(IN_DEQUE | (record as u64) << SLOT_BITS | slot as u64)
    }

    /// The oldest job in some deque, and that deque's record. The search starts `after` a record.
    pub(crate) fn steal(&self, after: usize) -> Option<(Job, usize)> {
        let mut deques = self.deques.get()?.iter_after(after);
        deques.find_map(|(deque, record)| Some((deque.steal()?, record)))
    }

    /// Takes the task that has this address, if it is still at its entry.
    pub(crate) fn remove(&self, entry: EntryId, address: usize) -> Option<Job> {
        if !Self::is_in_deque(entry) {
            return self.in_order.remove(entry);
        }
        let number = entry.number() - IN_DEQUE;
        let (record, slot) = (number >> SLOT_BITS, number % (1 << SLOT_BITS));
        self.deque(record as usize)?.remove(slot as usize, address)
    }

    /// Any job. A caller that takes many should keep its `cursor`.
    pub(crate) fn take_any(&self, cursor: &mut Cursor<Job>) -> Option<Job> {
        (self.in_order.pop(cursor)).or_else(|| Some(self.steal(0)?.0))
    }

    pub(crate) fn is_empty(&self) -> bool {
        let mut deques = self.deques.get().into_iter().flat_map(PerThread::iter);
        self.in_order.is_empty() && deques.all(|(deque, _)| deque.len() == 0)
    }

    /// Frees what the last scope needed.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.in_order.clear();
        self.deques.take();
        *self.lane_entries.get_mut() = 0;
    }
}
