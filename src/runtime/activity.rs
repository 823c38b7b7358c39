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

use crate::deadline::Deadline;
use crate::engine::Tail;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize};
use crate::sync::between_seq_cst;
use crate::wait_list::WaitList;

#[derive(Clone, Copy)]
struct ActivityState(u64);

impl ActivityState {
    const BUSY: u64 = 1;
    const HELD: u64 = 1 << 23;
    /// The count wraps at 2^40, which is more entries than fit in memory.
    const FINISHED: u64 = 1 << 24;

    #[inline]
    fn busy(self) -> u64 {
        self.0 % Self::HELD
    }

    fn is_held(self) -> bool {
        self.0 & Self::HELD != 0
    }

    fn has_finished(self, entries: u64) -> bool {
        self.0.wrapping_sub(entries.wrapping_mul(Self::FINISHED)) < Self::FINISHED
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Idleness {
    /// Somebody has yet to call `end_work`.
    Busy,
    IdleButHeld,
    Idle,
}

pub(super) struct Activity {
    state: CachePadded<AtomicU64>,
    /// Apart from the state, since workers read it as they spin.
    watchers: CachePadded<AtomicUsize>,
    /// The most slots that had been claimed when the pool was found idle. It never falls, so joiners
    /// leave together even if the first one out submits again.
    idle_at: AtomicU64,
    joiners: WaitList,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self {
            state: CachePadded::default(),
            watchers: CachePadded::default(),
            idle_at: AtomicU64::new(0),
            joiners: WaitList::new(),
        }
    }

    /// A thread that finds the pool open after this keeps it from finishing.
    pub(super) fn begin_work(&self) {
        self.begin(ActivityState::BUSY);
    }

    /// As `begin_work`. The pool must not be held already.
    pub(super) fn begin_hold(&self) {
        self.begin(ActivityState::HELD);
    }

    fn begin(&self, unit: u64) {
        // SeqCst: pairs with the load in `check`, and precedes the caller's load of the pool's phase.
        self.state.fetch_add(unit, SeqCst);
        between_seq_cst();
    }

    #[inline]
    pub(super) fn busy(&self) -> usize {
        // Relaxed: this is only a hint.
        ActivityState(self.state.load(Relaxed)).busy() as usize
    }

    /// For a busy thread that has taken an entry out of the queue, other than as a worker does.
    #[inline]
    pub(super) fn finish_entry(&self) {
        // Relaxed: the caller's `end_work` follows.
        self.state.fetch_add(ActivityState::FINISHED, Relaxed);
    }

    /// Reports this many entries as finished. Returns whether the caller must now `check`.
    #[must_use]
    pub(super) fn end_work(&self, finished: u64) -> bool {
        let change = finished.wrapping_mul(ActivityState::FINISHED);
        self.end(change.wrapping_sub(ActivityState::BUSY))
    }

    /// Returns whether the caller must now `check`.
    #[must_use]
    pub(super) fn end_hold(&self) -> bool {
        self.end(ActivityState::HELD.wrapping_neg())
    }

    fn end(&self, change: u64) -> bool {
        // SeqCst: releases the work to `check`. With the load below it pairs with `watch` and `check`, so
        // that either this thread sees the watcher, or the watcher sees this.
        let after = ActivityState(self.state.fetch_add(change, SeqCst).wrapping_add(change));
        between_seq_cst();
        after.busy() == 0 && self.watchers.load(SeqCst) > 0
    }

    /// The caller must `check` afterwards.
    pub(super) fn watch(&self) {
        // SeqCst: see `end`.
        self.watchers.fetch_add(1, SeqCst);
        between_seq_cst();
    }

    pub(super) fn unwatch(&self) {
        // Relaxed: missing this costs only a needless check.
        self.watchers.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        // Relaxed: a worker that misses a watcher reports when it stops spinning.
        self.watchers.load(Relaxed) > 0
    }

    /// If the pool is idle, this releases its joiners.
    pub(super) fn check(&self, tail: impl Fn() -> Tail) -> Idleness {
        // This comes first, so that it counts no slot that was claimed after the pool was idle.
        let claimed = tail().claimed;
        // SeqCst: see `end`. So the tail below counts the jobs that finished jobs submitted.
        let state = ActivityState(self.state.load(SeqCst));
        if state.busy() > 0 || !state.has_finished(tail().pushed) {
            return Idleness::Busy;
        }
        // Release: pairs with the Acquire in `wait_until_idle_at`.
        if self.idle_at.fetch_max(claimed, Release) < claimed {
            self.joiners.notify_all();
        }
        match state.is_held() {
            true => Idleness::IdleButHeld,
            false => Idleness::Idle,
        }
    }

    /// For a watcher. Returns whether the pool was idle in time, with at least this many slots claimed.
    pub(super) fn wait_until_idle_at(&self, claimed: u64, deadline: Deadline) -> bool {
        // Acquire: pairs with the Release in `check`.
        let was_idle = || self.idle_at.load(Acquire) >= claimed;
        self.joiners.wait_until(deadline, was_idle)
    }
}
