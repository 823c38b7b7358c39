//! Tells when the pool is idle, with no shared counter per job.
//!
//! A worker is *busy* from when it takes an entry until it reports how many it has finished, however
//! many that is. Other threads are busy while they remove entries, or run work that has none. The pool is
//! idle if nobody is busy, and every entry that has been pushed has been reported.
//!
//! A thread that cares registers as a *watcher* and checks. So does the last thread to stop being busy,
//! if there is a watcher. A worker that spins for its next job reports only if there is one, so in a
//! stream of jobs nobody writes here.
//!
//! The pool may also be *held*: it has a timer or a future that may yet queue a job. A held pool can be
//! idle, but cannot finish. The end of the hold is like the end of a worker's work.

use crossbeam_utils::CachePadded;

use crate::base::deadline::Deadline;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicU64, AtomicUsize};
use crate::base::sync::between_seq_cst;
use crate::queue::Tail;
use crate::wait::wait_list::WaitList;

// The units of the three counts in the state.
const BUSY: u64 = 1;
const HOLD: u64 = 1 << 20;
/// This count wraps at 2^36, which is more entries than fit in memory.
const FINISHED: u64 = 1 << 28;

#[derive(Default)]
pub(crate) struct Activity {
    state: CachePadded<AtomicU64>,
    /// Apart from the state, since workers read it as they spin.
    watchers: CachePadded<AtomicUsize>,
    /// The most slots that had been claimed when the pool was found idle. It never falls, so joiners
    /// leave together even if the first one out submits again.
    idle_at: AtomicU64,
    joiners: WaitList,
}

impl Activity {
    /// A thread that finds the pool open after this keeps it from finishing.
    pub(crate) fn begin_work(&self) {
        self.begin(BUSY);
    }

    /// As `begin_work`. A pool can have 255 holds.
    pub(crate) fn begin_hold(&self) {
        self.begin(HOLD);
    }

    fn begin(&self, unit: u64) {
        // SeqCst: pairs with the load in `check`, and precedes the caller's load of the pool's phase.
        self.state.fetch_add(unit, SeqCst);
        between_seq_cst();
    }

    pub(crate) fn busy(&self) -> usize {
        // Relaxed: this is only a hint.
        (self.state.load(Relaxed) % HOLD) as usize
    }

    /// For a busy thread that has taken an entry out of the queue, other than as a worker does.
    #[inline]
    pub(crate) fn finish_entry(&self) {
        // Relaxed: the caller's `end_work` follows.
        self.state.fetch_add(FINISHED, Relaxed);
    }

    /// Reports this many entries as finished. Returns whether the caller must now `check`.
    #[must_use]
    pub(crate) fn end_work(&self, finished: u64) -> bool {
        let change = finished.wrapping_mul(FINISHED);
        self.end(change.wrapping_sub(BUSY))
    }

    /// Returns whether the caller must now `check`.
    #[must_use]
    pub(crate) fn end_hold(&self) -> bool {
        self.end(HOLD.wrapping_neg())
    }

    fn end(&self, change: u64) -> bool {
        // SeqCst: releases the work to `check`. With the load below it pairs with `watch` and `check`, so
        // that either this thread sees the watcher, or the watcher sees this.
        let after = self.state.fetch_add(change, SeqCst).wrapping_add(change);
        between_seq_cst();
        after % HOLD == 0 && self.watchers.load(SeqCst) > 0
    }

    /// The caller must `check` afterwards.
    pub(crate) fn watch(&self) {
        // SeqCst: see `end`.
        self.watchers.fetch_add(1, SeqCst);
        between_seq_cst();
    }

    pub(crate) fn unwatch(&self) {
        // Relaxed: missing this costs only a needless check.
        self.watchers.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        // Relaxed: a worker that misses a watcher reports when it stops spinning.
        self.watchers.load(Relaxed) > 0
    }

    /// If the pool is idle, this releases its joiners. Returns whether it is idle and has no hold.
    pub(crate) fn check(&self, tail: impl Fn() -> Tail) -> bool {
        // This comes first, so that it counts no slot that was claimed after the pool was idle.
        let claimed = tail().claimed;
        // SeqCst: see `end`. So the tail below counts the jobs that finished jobs submitted.
        let state = self.state.load(SeqCst);
        let has_finished =
            |entries: u64| state.wrapping_sub(entries.wrapping_mul(FINISHED)) < FINISHED;
        if state % HOLD > 0 || !has_finished(tail().pushed) {
            return false;
        }
        // Release: pairs with the Acquire in `wait_until_idle_at`.
        if self.idle_at.fetch_max(claimed, Release) < claimed {
            self.joiners.notify_all();
        }
        state % FINISHED == 0
    }

    /// For a watcher. Returns whether the pool was idle in time, with at least this many slots claimed.
    pub(crate) fn wait_until_idle_at(&self, claimed: u64, deadline: Deadline) -> bool {
        // Acquire: pairs with the Release in `check`.
        let was_idle = || self.idle_at.load(Acquire) >= claimed;
        self.joiners.wait_until(deadline, was_idle)
    }
}
