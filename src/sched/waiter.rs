//! A thread that waits for its thieves, and helps them meanwhile.
//!
//! It first looks where its work is likely to be: with the thief of its half, or wherever it last found some.
//! Only when it has nothing to do does it look at every thread, once. From then on, whoever offers work
//! that it may take tells it where.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::frame::Frame;
use super::pool::Pool;
use super::thief::Thief;
use crate::base::deadline::Deadline;
use crate::base::priority::Priority;
use crate::base::sync::UNDER_LOOM;
use crate::base::unwind;
use crate::thread::level::OpenLevel;
use crate::thread::place::Place;
use crate::wait::spin::{self, LONG_SPIN};

/// How many of a thread's newest levels a waiter looks at, so that a look costs the same at any depth. Idle
/// workers are invited to every level.
const LEVELS_IN_SIGHT: usize = 32;

/// The longest that a waiter gives an idle worker to come for a job.
const GIVE_WAY_FOR: Duration = Duration::from_millis(20);

impl Pool {
    /// For a waiter that may not need a job to end, and would be stuck beneath it. While that `is_waiting` and a
    /// worker is on its way to it, this leaves it to that worker.
    pub(crate) fn give_way(&self, is_waiting: impl Fn() -> bool) {
        let is_one_coming =
            || self.lanes.activity.busy() < self.sizing.worker_count() || self.lanes.span() == 0;
        let mut deadline = None;
        while !UNDER_LOOM && is_waiting() && is_one_coming() {
            if deadline
                .get_or_insert_with(|| Deadline::after(GIVE_WAY_FOR))
                .has_passed()
            {
                return;
            }
            std::thread::yield_now();
        }
    }

    /// For a thread that joins a scoped job, whose task has this address. If it is one of the pool's, it helps
    /// until the job `has_ended`, and gives `wake_at_end` the waker that must then be woken.
    #[inline]
    pub(crate) fn wait_for_job(
        &self,
        priority: Priority,
        address: usize,
        wake_at_end: impl FnOnce(&Waker),
        has_ended: impl Fn() -> bool,
    ) {
        let Some(record) = self.own_record().filter(|_| !has_ended()) else {
            return;
        };
        wake_at_end(&Waker::from(Arc::clone(
            &self.records.stack(record).sleeper,
        )));
        self.with_frame(priority, 0, |frame| {
            frame.wait(Place::job(record, address), record, has_ended)
        });
    }
}

impl Frame<'_> {
    /// Pops the newest half, which has been offered. Returns true if the caller is to run it, and false once a
    /// thief has.
    #[inline(never)]
    pub(crate) fn take_back_or_wait(&self, index: usize) -> bool {
        let halves = self.halves();
        let is_back = halves.take_back(index);
        if !is_back {
            let place = self.open.place_of_half(index);
            self.wait(place, halves.thief(index), || halves.is_finished(index));
            halves.clear_finished(index);
        }
        self.pop_offered(index);
        is_back
    }

    /// Returns once all of the frame's scope or loop has ended.
    #[inline]
    pub(crate) fn wait_for_pending(&self) {
        let (place, pending) = (self.open.place(), self.open.pending());
        if !pending.has_ended() {
            self.wait(place, place.waiter, || pending.has_ended());
        }
    }

    /// Helps with the work at `place` and what descends from it, until that `has_ended`. Whoever makes that
    /// true must notify this thread's sleeper. The first look is at the record `thief`.
    #[inline(never)]
    fn wait(&self, place: Place, thief: usize, has_ended: impl Fn() -> bool) {
        let (pool, record, is_free) = (self.pool, place.waiter, false);
        let (records, stack) = (&pool.records, pool.records.stack(record));
        let may_take = |open: OpenLevel<'_>| open.descends_from(place) && open.has_work();
        let steal =
            |open: OpenLevel<'_>| may_take(open) && pool.steal(open, Thief { record, is_free });
        // An unwind would free what the thief is using.
        unwind::forbid(|| {
            let mut lead = thief;
            while !has_ended() {
                let steal_from = |other| records.levels(other).any(LEVELS_IN_SIGHT, steal);
                if steal_from(thief) || lead != thief && steal_from(lead) {
                    continue;
                }
                stack.begin_wait(place);
                let mut others = records
                    .with_stacks(record)
                    .take_while(|_| !has_ended() && stack.lead().is_none());
                let found =
                    others.find(|&other| records.levels(other).any(LEVELS_IN_SIGHT, may_take));
                let is_over = || found.is_some() || has_ended() || stack.lead().is_some();
                if !is_over() && !spin::for_at_most(LONG_SPIN, Deadline::NEVER, is_over) {
                    stack.sleeper.block_until(Deadline::NEVER, is_over);
                }
                lead = found.or_else(|| stack.lead()).unwrap_or(lead);
                stack.end_wait();
            }
        });
    }
}
