//! One lane.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::{iter, ptr};

use super::mutex::MutexQueue;
use super::room::Room;
use crate::base::config::{Backend, Config};
use crate::base::priority::Priority;
use crate::base::sync::local;
use crate::queue::{Cursor, EntryId, Queue, Tail};
use crate::store::blocks;
use crate::store::job::Job;
use crate::thread::membership::PoolId;

/// One thread's cursors at one end of each lane.
pub(super) type Cursors = [Cursor<Job>; Priority::COUNT];

local! {
    /// This thread's cursors at the tails of the lanes that it last pushed to.
    static TAILS: RefCell<Cursors> = {
        // The first submit is the only one that may lock.
        blocks::prepare();
        RefCell::default()
    };
}

#[expect(clippy::large_enum_variant, reason = "a box would slow every submit")]
pub(super) enum Fifo {
    LockFree(Queue<Job>),
    Mutex(MutexQueue),
}

pub(crate) struct Lane {
    pub(crate) priority: Priority,
    /// `None` if the pool is unbounded.
    pub(crate) room: Option<Arc<Room>>,
    /// As much again, for the jobs that wait behind others of their key.
    pub(crate) key_room: Option<Arc<Room>>,
    pub(super) fifo: Fifo,
}

impl Lane {
    pub(super) fn new(pool: PoolId, config: &Config, priority: Priority) -> Self {
        Self {
            priority,
            room: config.queue_capacity.map(|jobs| Room::new(pool, jobs)),
            key_room: config.queue_capacity.map(|jobs| Room::new(pool, jobs)),
            fifo: match config.backend {
                Backend::LockFree => Fifo::LockFree(Queue::new()),
                Backend::Mutex => Fifo::Mutex(MutexQueue::new()),
            },
        }
    }

    /// Names the lane, and so a pool and a priority, for as long as the pool lives.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    pub(super) fn lock_free(&self) -> Option<&Queue<Job>> {
        match &self.fifo {
            Fifo::LockFree(queue) => Some(queue),
            Fifo::Mutex(_) => None,
        }
    }

    /// Calls `f` with the current thread's cursor at this lane's tail.
    #[inline(always)]
    pub(super) fn with_cursor<R>(&self, mut f: impl FnMut(&mut Cursor<Job>) -> R) -> R {
        #[cold]
        #[inline(never)]
        fn with_new<R>(f: &mut dyn FnMut(&mut Cursor<Job>) -> R) -> R {
            f(&mut Cursor::default())
        }

        let with_own = TAILS.try_with(
            #[inline(always)]
            |cursors| f(&mut cursors.borrow_mut()[self.priority.index()]),
        );
        // A thread-local's destructor may submit a job after `TAILS` is gone.
        with_own.unwrap_or_else(|_| with_new(&mut f))
    }

    /// For jobs that have stopped waiting, or will not be queued after all.
    #[inline]
    pub(crate) fn release_room(&self, jobs: usize) {
        if let Some(room) = &self.room {
            room.release(jobs);
        }
    }

    /// For a thread that has just changed the pool's phase. From now on each push either shows in the
    /// lane, or sees the change.
    pub(super) fn flush(&self) {
        match &self.fifo {
            Fifo::LockFree(queue) => queue.flush(),
            Fifo::Mutex(queue) => queue.flush(),
        }
    }

    #[inline]
    pub(super) fn remove(&self, entry: EntryId) -> Option<Job> {
        match &self.fifo {
            Fifo::LockFree(queue) => self.with_cursor(|cursor| queue.remove(cursor, entry)),
            Fifo::Mutex(queue) => queue.remove(entry),
        }
    }

    /// Takes each entry in turn, until the lane has been empty.
    pub(super) fn drain(&self) -> impl Iterator<Item = Job> {
        let mut cursor = Cursor::default();
        iter::from_fn(move || match &self.fifo {
            Fifo::LockFree(queue) => queue.pop(&mut cursor),
            Fifo::Mutex(queue) => queue.pop(),
        })
    }

    /// False if none of these can be removed any more. They must lie in one segment.
    pub(crate) fn may_have_any(&self, entries: RangeInclusive<EntryId>) -> bool {
        match &self.fifo {
            Fifo::LockFree(queue) => queue.has_segment_of(*entries.start()),
            Fifo::Mutex(queue) => queue.has_any(entries),
        }
    }

    pub(crate) fn tail(&self) -> Tail {
        match &self.fifo {
            Fifo::LockFree(queue) => queue.tail(),
            Fifo::Mutex(queue) => queue.tail(),
        }
    }

    /// Whether a worker with this cursor would find anything. It does not miss a push that is under way.
    #[inline(always)]
    pub(super) fn has_entry(&self, head: &mut Cursor<Job>) -> bool {
        match &self.fifo {
            Fifo::LockFree(queue) => !queue.is_empty(head),
            Fifo::Mutex(queue) => queue.len() > 0,
        }
    }

    /// A quick upper bound on the entries that wait for a worker.
    #[inline]
    pub(crate) fn span(&self) -> u64 {
        match &self.fifo {
            Fifo::LockFree(queue) => self.with_cursor(|cursor| queue.span(cursor)),
            Fifo::Mutex(queue) => queue.len(),
        }
    }

    /// How many entries wait for a worker. It may stop counting once it has reached `limit`.
    pub(super) fn count_waiting(&self, limit: u64) -> u64 {
        match &self.fifo {
            Fifo::LockFree(queue) => queue.count_waiting(limit),
            Fifo::Mutex(queue) => queue.len(),
        }
    }

    /// Whether a burst has left memory that `trim` would give back.
    pub(super) fn is_worth_trimming(&self) -> bool {
        match &self.fifo {
            Fifo::LockFree(queue) => queue.is_worth_trimming(),
            Fifo::Mutex(queue) => queue.is_oversized(),
        }
    }

    pub(super) fn trim(&self) {
        match &self.fifo {
            Fifo::LockFree(queue) => queue.trim(),
            Fifo::Mutex(queue) => queue.shrink(),
        }
    }
}
