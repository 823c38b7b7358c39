//! The queue, and all that follows from its positions: room, idleness and the pool's end.
//!
//! Only the scheduler and its `Activity` read a position. The scheduler starts no thread and runs no job.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::activity::{Activity, Idleness};
use super::context::PoolId;
use super::lifecycle::Lifecycle;
use super::metrics::{HeldKind, Totals};
use super::room::Room;
use crate::config::Config;
use crate::deadline::Deadline;
use crate::engine::{Consumer, Engine, EntryId};
use crate::job::Job;
use crate::priority::{ByPriority, Priority};
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};

pub(super) struct Scheduler {
    engine: Engine,
    /// `None` if the pool is unbounded.
    rooms: Option<ByPriority<Arc<Room>>>,
    activity: Activity,
    lifecycle: Lifecycle,
    /// Whether the priorities other than `Normal` can be used.
    has_priorities: AtomicBool,
    /// Held while their rooms are made and while the pool is closed, so that a close misses none.
    enabling: Mutex<()>,
    /// How many of the queue's entries have not been ordinary jobs. It rises before the push. Relaxed
    /// throughout: it is only a statistic.
    uncounted: CachePadded<AtomicU64>,
}

impl Scheduler {
    pub(super) fn new(pool: PoolId, config: &Config) -> Self {
        let rooms = |capacity| ByPriority::new(Room::new(pool, capacity));
        Self {
            engine: Engine::new(config.backend),
            rooms: config.queue_capacity.map(rooms),
            activity: Activity::new(),
            lifecycle: Lifecycle::new(),
            has_priorities: AtomicBool::new(false),
            enabling: Mutex::new(()),
            uncounted: CachePadded::default(),
        }
    }

    pub(super) fn enable_priorities(&self) {
        // Acquire: pairs with the Release below.
        if self.has_priorities.load(Acquire) {
            return;
        }
        let _no_close = self.enabling.lock();
        if let Some(rooms) = &self.rooms {
            rooms.enable(|| rooms.normal().sibling(self.is_closed()));
        }
        self.engine.enable_priorities();
        self.has_priorities.store(true, Release);
    }

    #[inline]
    pub(super) fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    #[inline]
    pub(super) fn room(&self, priority: Priority) -> Option<&Arc<Room>> {
        self.rooms.as_ref().map(|rooms| rooms.get(priority))
    }

    fn rooms(&self) -> impl Iterator<Item = &Arc<Room>> {
        self.rooms.iter().flat_map(ByPriority::values)
    }

    /// Whether some priority has no room.
    pub(super) fn is_full(&self) -> bool {
        self.rooms().any(|room| room.is_full())
    }

    pub(super) fn consumer(&self, worker: usize) -> Consumer<'_> {
        self.engine.consumer(worker)
    }

    /// Makes every sleeping worker ask again whether it is still wanted.
    pub(super) fn wake_workers(&self) {
        self.engine.wake_all();
    }

    /// For a submitter that has found the queue full. A small queue never holds the backlog at which
    /// the engine would force a wake-up itself.
    pub(super) fn force_wake(&self) {
        self.engine.force_wake();
    }

    /// Queues an entry, unless the pool is closed and the caller is not `privileged`. A discard refuses
    /// everybody.
    pub(super) fn push(
        &self,
        job: &mut Option<Job>,
        priority: Priority,
        is_privileged: impl Fn() -> bool,
    ) -> Option<EntryId> {
        let lifecycle = &self.lifecycle;
        let is_open = || lifecycle.is_open() || is_privileged() && !lifecycle.is_discarding();
        let entry = self.engine.push(job, priority, is_open);
        if entry.is_none() {
            // The refused claim may have kept the pool from looking idle.
            self.while_busy(|| ());
        }
        entry
    }

    /// Calls `push` for an entry that is not an ordinary job.
    pub(super) fn push_uncounted<E>(
        &self,
        push: impl FnOnce() -> Result<EntryId, E>,
    ) -> Result<EntryId, E> {
        self.uncounted.fetch_add(1, Relaxed);
        push().inspect_err(|_| _ = self.uncounted.fetch_sub(1, Relaxed))
    }

    /// Queues the job if the pool is open and has room that nobody waits for.
    #[inline]
    pub(super) fn push_if_uncontested(
        &self,
        job: &mut Option<Job>,
        priority: Priority,
    ) -> Option<EntryId> {
        let room = self.room(priority);
        if room.is_some_and(|room| room.acquire_spare(1) == 0) {
            return None;
        }
        let entry = self.engine.push(job, priority, || self.lifecycle.is_open());
        if entry.is_none() {
            self.note_refusal(priority, 1);
        }
        entry
    }

    /// Gives back the room of jobs that a closed queue has refused. Their claims may have kept the pool
    /// from looking idle.
    #[cold]
    fn note_refusal(&self, priority: Priority, jobs: usize) {
        self.while_busy(|| ());
        self.room(priority).inspect(|room| room.release(jobs));
    }

    /// As `push_if_uncontested`, for some of the first jobs. Returns how many it queued.
    pub(super) fn push_many(&self, jobs: &mut [Option<Job>], priority: Priority) -> usize {
        let room = self.room(priority);
        let acquired = room.map_or(jobs.len(), |room| room.acquire_spare(jobs.len()));
        // The engine may take them in several parts, and room that is given back could make another
        // submitter find the pool full for nothing.
        let (mut pushed, is_open) = (0, || self.lifecycle.is_open());
        while pushed < acquired {
            let rest = &mut jobs[pushed..acquired];
            pushed += match self.engine.push_many(rest, priority, is_open) {
                0 if self.engine.push(&mut rest[0], priority, is_open).is_some() => 1,
                0 => break,
                count => count,
            };
        }
        if pushed < acquired {
            self.note_refusal(priority, acquired - pushed);
        }
        pushed
    }

    /// For a job that has started, or will not be queued after all.
    #[inline]
    pub(super) fn release_room(&self, priority: Priority) {
        if let Some(room) = self.room(priority) {
            room.release(1);
        }
    }

    /// Takes an entry out of the queue, unless a worker has been quicker. The caller counts as busy.
    #[inline]
    pub(super) fn remove(&self, priority: Priority, entry: EntryId) -> Option<Job> {
        let job = self.engine.remove(priority, entry)?;
        self.activity.finish_entry();
        Some(job)
    }

    /// False if none of these entries, which lie in one segment, can be removed any more.
    pub(super) fn may_have_any(
        &self,
        priority: Priority,
        entries: RangeInclusive<EntryId>,
    ) -> bool {
        self.engine.may_have_any(priority, entries)
    }

    /// Whether more entries than this wait for a worker.
    pub(super) fn has_more_than(&self, entries: u64) -> bool {
        self.engine.has_more_than(entries)
    }

    /// How many jobs wait, in the queue or elsewhere, given recent `totals`.
    pub(super) fn queued(&self, totals: &Totals) -> u64 {
        // This count never misses a job that is on its way from queued to active.
        let accepted = self.engine.tail().pushed + totals.ever_held();
        let queued = accepted.saturating_sub(totals.dequeued + self.uncounted.load(Relaxed));
        // But `dequeued` may be stale, and the count exceed the capacity. These two bounds are
        // current, and the 1 keeps the job that is on its way.
        let in_use = match self.rooms {
            Some(_) => self.rooms().map(|room| room.in_use()).sum(),
            None => u64::MAX,
        };
        let with_room = self.engine.span() + totals.now_held(HeldKind::Keyed);
        let without_room = totals.now_held(HeldKind::Nested) + totals.now_held(HeldKind::Woken);
        queued.min(with_room.min(in_use).max(1) + without_room)
    }

    /// How many threads count as busy.
    #[inline]
    pub(super) fn busy(&self) -> usize {
        self.activity.busy()
    }

    /// Whether an entry may be waiting at a higher priority.
    #[inline]
    pub(super) fn is_outranked(&self, priority: Priority) -> bool {
        // Relaxed: a submit that happens before this call has come after the store.
        self.has_priorities.load(Relaxed) && self.engine.has_entry_above(priority)
    }

    /// Whether the queue has no entry.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        match self.lifecycle.is_open() {
            true => self.engine.is_empty(),
            false => !self.has_more_than(0),
        }
    }

    /// Whether the pool is open, and no job or submitter waits.
    pub(super) fn is_open_and_empty(&self) -> bool {
        let has_waiters = self.rooms().any(|room| room.has_waiters());
        !has_waiters && self.engine.is_empty() && self.lifecycle.is_open()
    }

    /// Keeps the pool from finishing, if it is open or the caller is busy. It must not be held already.
    pub(super) fn begin_hold(&self) {
        self.activity.begin_hold();
    }

    pub(super) fn end_hold(&self) {
        if self.activity.end_hold() {
            self.check_idle();
        }
    }

    #[inline]
    pub(super) fn begin_work(&self) {
        self.activity.begin_work();
    }

    /// For a thread that has `finished` this many entries since `begin_work`.
    #[inline]
    pub(super) fn end_work(&self, finished: u64) {
        if self.activity.end_work(finished) {
            self.check_idle();
        }
    }

    /// Whether some thread waits for the pool to be idle.
    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.activity.is_watched()
    }

    /// Calls `work` with the current thread counted as busy, so that the pool is not idle.
    #[inline]
    pub(super) fn while_busy<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Busy<'a>(&'a Scheduler);

        impl Drop for Busy<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.end_work(0);
            }
        }

        self.begin_work();
        let _busy = Busy(self);
        work()
    }

    /// Returns whether the pool became idle in time.
    pub(super) fn join(&self, deadline: Deadline) -> bool {
        let claimed = self.engine.tail().claimed;
        self.activity.watch();
        self.check_idle();
        let was_idle = self.activity.wait_until_idle_at(claimed, deadline);
        self.activity.unwatch();
        was_idle
    }

    /// Refuses jobs from outside. The pool finishes once it is idle and not before, since a running
    /// job may still submit.
    pub(super) fn close(&self) {
        let no_new_rooms = self.enabling.lock();
        self.lifecycle.begin_closing();
        drop(no_new_rooms);
        self.engine.flush();
        self.rooms().for_each(|room| room.close());
        // The first closer stays a watcher for ever, so each last busy worker checks for idleness.
        if self.lifecycle.begin_drain() {
            self.activity.watch();
            self.check_idle();
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        !self.lifecycle.is_open()
    }

    /// Refuses every later push, even of the pool's own threads.
    pub(super) fn begin_discard(&self) {
        self.lifecycle.begin_discard();
        self.engine.flush();
    }

    /// Gives each entry to `take` in turn, until the queue is empty. The caller counts as busy.
    pub(super) fn take_each(&self, mut take: impl FnMut(Job, Priority)) {
        self.engine.take_each(|job, priority| {
            self.activity.finish_entry();
            take(job, priority);
        });
    }

    fn check_idle(&self) {
        // This comes first, since a pool that was open when it was idle may have accepted a job since.
        let is_draining = self.lifecycle.has_begun_drain();
        let is_idle = self.activity.check(|| self.engine.tail()) == Idleness::Idle;
        if is_draining && is_idle && self.lifecycle.finish() {
            self.engine.wake_all();
        }
    }
}
