//! A pool's lanes, and all that follows from what they hold: whom to wake, idleness and the pool's end.

use std::slice;
use std::sync::Arc;

use super::activity::Activity;
use super::lifecycle::Lifecycle;
use super::mutex::MutexQueue;
use super::parking::Parking;
use super::room::Room;
use super::single::{Fifo, Lane};
use crate::base::config::Config;
use crate::base::deadline::Deadline;
use crate::base::once_box::OnceBox;
use crate::base::priority::Priority;
use crate::base::sync::atomic::Ordering::SeqCst;
use crate::base::sync::atomic::fence;
use crate::base::sync::{UNDER_LOOM, between_seq_cst};
use crate::base::unwind::defer;
use crate::queue::{EntryId, Queue, SEGMENT_LEN, Tail};
use crate::store::job::Job;
use crate::thread::membership::PoolId;
use crate::thread::record::Records;

/// With this many jobs waiting and a worker asleep, whoever should wake it may be suspended.
/// It is more than one under loom too, or a forced wake would make up for every lost one.
pub(super) const OVERDUE_BACKLOG: u64 = if UNDER_LOOM { 2 } else { SEGMENT_LEN / 2 } as u64;

/// How often a submitter checks for that. Even if one check falls on a skipped slot, no more than
/// a segment of jobs is held up.
const CHECK_INTERVAL: u64 = OVERDUE_BACKLOG.div_ceil(2);

pub(crate) struct Lanes {
    pub(super) normal: Lane,
    /// `Low` and `High`. A pool that does not use them pays for neither.
    pub(super) others: OnceBox<[Lane; 2]>,
    pub(super) parking: Parking,
    pub(crate) activity: Activity,
    pub(crate) lifecycle: Lifecycle,
}

impl Lanes {
    pub(crate) fn new(pool: PoolId, config: &Config, records: Arc<Records>) -> Self {
        Self {
            normal: Lane::new(pool, config, Priority::Normal),
            others: OnceBox::default(),
            parking: Parking::new(records),
            activity: Activity::default(),
            lifecycle: Lifecycle::default(),
        }
    }

    /// The lanes are published by a `SeqCst` read-modify-write. So a thread that fences and then finds
    /// none has not missed a job that it should have seen.
    pub(crate) fn enable_priorities(&self, pool: PoolId, config: &Config) {
        if self.others.get().is_some() {
            return;
        }
        let make =
            || [Priority::Low, Priority::High].map(|priority| Lane::new(pool, config, priority));
        self.others.get_or_init(make);
        between_seq_cst();
        // Pairs with the fence in `flush`: either `close` finds the new rooms, or this finds it has begun.
        if !self.lifecycle.is_open() {
            self.rooms().for_each(Room::close);
        }
        // A worker that waits with a ticket would take its job ahead of a more urgent one.
        self.normal
            .lock_free()
            .inspect(|queue| queue.recall_tickets());
    }

    #[inline]
    pub(crate) fn get(&self, priority: Priority) -> &Lane {
        if priority == Priority::Normal {
            return &self.normal;
        }
        let others = self.others.get().expect("priorities are enabled");
        &others[usize::from(priority == Priority::High)]
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.others().iter().chain([&self.normal])
    }

    #[inline]
    pub(super) fn others(&self) -> &[Lane] {
        self.others.get().map_or(&[], |others| others)
    }

    pub(crate) fn rooms(&self) -> impl Iterator<Item = &Room> {
        self.iter()
            .flat_map(|lane| [&lane.room, &lane.key_room])
            .filter_map(Option::as_deref)
    }

    /// Queues the job and sees that a worker comes for it. The job stays with the caller if the pool is
    /// discarding, or is closed and the caller is not `privileged`. That question must not block.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        lane: &Lane,
        job: &mut Option<Job>,
        is_privileged: impl Fn() -> bool,
    ) -> Option<EntryId> {
        let lifecycle = &self.lifecycle;
        let is_open = || lifecycle.is_open() || is_privileged() && !lifecycle.is_discarding();
        let entry = match &lane.fifo {
            Fifo::Mutex(queue) => self.push_locked(lane, queue, slice::from_mut(job), &is_open),
            Fifo::LockFree(queue) => lane.with_cursor(
                #[inline(always)]
                |cursor| {
                    let entry = queue.push(cursor, job, is_open)?;
                    if self.parking.notify(|| cursor.is_awaited(entry)) && self.is_check_due(entry)
                    {
                        self.wake_if_overdue();
                    }
                    Some(entry)
                },
            ),
        };
        if entry.is_none() {
            self.note_refusal();
        }
        entry
    }

    /// Queues the jobs in order for as long as the pool is open, and returns how many that was.
    pub(crate) fn push_all(&self, lane: &Lane, jobs: &mut [Option<Job>]) -> usize {
        let (is_open, mut pushed) = (|| self.lifecycle.is_open(), 0);
        while pushed < jobs.len() {
            let rest = &mut jobs[pushed..];
            let count = match &lane.fifo {
                Fifo::Mutex(queue) => self
                    .push_locked(lane, queue, rest, &is_open)
                    .map_or(0, |_| rest.len()),
                Fifo::LockFree(queue) => {
                    let count = lane.with_cursor(|cursor| queue.push_many(cursor, rest, is_open));
                    if count > 0 && self.parking.notify(|| false) {
                        self.wake_if_overdue();
                    }
                    count
                }
            };
            pushed += match count {
                0 if self.push(lane, &mut rest[0], || false).is_some() => 1,
                0 => break,
                count => count,
            };
        }
        pushed
    }

    #[inline(never)]
    fn push_locked(
        &self,
        lane: &Lane,
        queue: &MutexQueue,
        jobs: &mut [Option<Job>],
        is_open: &dyn Fn() -> bool,
    ) -> Option<EntryId> {
        let entry = queue.push(jobs, is_open)?;
        if let Fifo::Mutex(normal) = &self.normal.fifo {
            if lane.priority != Priority::Normal {
                normal.flush();
            }
            normal.notify(jobs.len());
        }
        Some(entry)
    }

    /// The refused claim may have kept the pool from looking idle.
    #[cold]
    fn note_refusal(&self) {
        self.while_busy(|| ());
    }

    /// Each lane counts its own entries, so with three of them each checks more often.
    #[inline]
    fn is_check_due(&self, entry: EntryId) -> bool {
        entry.number() % CHECK_INTERVAL.div_ceil(4) == 0
            && (entry.number() % CHECK_INTERVAL == 0 || self.others.get().is_some())
    }

    #[cold]
    fn wake_if_overdue(&self) {
        if self.count_waiting(OVERDUE_BACKLOG) >= OVERDUE_BACKLOG {
            self.force_wake();
        }
    }

    /// Wakes a worker, even if another should already be on its way. On the mutex engine every push has
    /// done that, and no worker is parked.
    pub(crate) fn force_wake(&self) {
        self.parking.force_wake();
    }

    /// Makes every idle worker ask again whether it is still wanted, before it takes a job that is pushed
    /// later.
    pub(crate) fn wake_all(&self) {
        if let Fifo::Mutex(normal) = &self.normal.fifo {
            normal.flush();
            return normal.notify(usize::MAX);
        }
        self.parking.wake_all();
        self.iter()
            .filter_map(Lane::lock_free)
            .for_each(Queue::recall_tickets);
    }

    /// Takes an entry out, unless a worker or another remover has been quicker. The caller counts as busy.
    #[inline]
    pub(crate) fn remove(&self, lane: &Lane, entry: EntryId) -> Option<Job> {
        lane.remove(entry).inspect(|_| self.activity.finish_entry())
    }

    /// Takes each entry in turn, until the lane has been empty. The caller counts as busy.
    pub(crate) fn drain<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = Job> {
        lane.drain().inspect(|_| self.activity.finish_entry())
    }

    /// The sum over the lanes.
    pub(crate) fn tail(&self) -> Tail {
        self.iter()
            .map(Lane::tail)
            .fold(Tail::default(), |sum, tail| Tail {
                claimed: sum.claimed + tail.claimed,
                pushed: sum.pushed + tail.pushed,
            })
    }

    /// A quick upper bound on the entries that wait.
    #[inline]
    pub(crate) fn span(&self) -> u64 {
        self.normal.span() + self.others().iter().map(Lane::span).sum::<u64>()
    }

    #[inline]
    pub(crate) fn has_priorities(&self) -> bool {
        self.others.get().is_some()
    }

    /// Whether an entry may be waiting at a higher priority.
    #[inline]
    pub(crate) fn is_outranked(&self, priority: Priority) -> bool {
        self.has_priorities()
            && self
                .iter()
                .any(|lane| lane.priority > priority && lane.span() > 0)
    }

    /// Whether more entries than this wait for a worker.
    #[inline]
    pub(crate) fn has_more_than(&self, entries: u64) -> bool {
        self.span() > entries && self.count_waiting(entries + 1) > entries
    }

    pub(super) fn count_waiting(&self, limit: u64) -> u64 {
        self.iter().map(|lane| lane.count_waiting(limit)).sum()
    }

    /// Calls `work` with the current thread counted as busy, so that the pool is not idle.
    #[inline]
    pub(crate) fn while_busy<R>(&self, work: impl FnOnce() -> R) -> R {
        self.activity.begin_work();
        let _end = defer(|| self.end_work(0));
        work()
    }

    /// For a thread that has `finished` this many entries since it began to work.
    #[inline]
    pub(crate) fn end_work(&self, finished: u64) {
        if self.activity.end_work(finished) {
            self.check_idle();
        }
    }

    pub(crate) fn end_hold(&self) {
        if self.activity.end_hold() {
            self.check_idle();
        }
    }

    /// Returns whether the pool became idle in time.
    pub(crate) fn join(&self, deadline: Deadline) -> bool {
        let claimed = self.tail().claimed;
        self.activity.watch();
        self.check_idle();
        let was_idle = self.activity.wait_until_idle_at(claimed, deadline);
        self.activity.unwatch();
        was_idle
    }

    /// Refuses jobs from outside. The pool finishes once it is idle and not before, since a running
    /// job may still submit.
    pub(crate) fn close(&self) {
        self.lifecycle.begin_closing();
        self.flush();
        self.rooms().for_each(Room::close);
        // The first closer stays a watcher for ever, so each last busy worker checks for idleness.
        if self.lifecycle.begin_drain() {
            self.activity.watch();
            self.check_idle();
        }
    }

    /// Refuses every later push, even of the pool's own threads.
    pub(crate) fn begin_discard(&self) {
        self.lifecycle.begin_discard();
        self.flush();
    }

    fn flush(&self) {
        // Pairs with `enable_priorities`, and with `Lifecycle::is_discarding_after_push`.
        fence(SeqCst);
        self.iter().for_each(Lane::flush);
    }

    fn check_idle(&self) {
        // This comes first, since a pool that was open when it was idle may have accepted a job since.
        let is_draining = self.lifecycle.has_begun_drain();
        if self.activity.check(|| self.tail()) && is_draining && self.lifecycle.finish() {
            self.wake_all();
        }
    }
}
