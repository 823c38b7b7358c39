//! The one thread of a pool that waits for time. It fires timers, ends sleeps, and expires the turns for room
//! that futures leave unused.
//!
//! The thread runs no job. It wakes a timer's task under the lock, so whoever holds the lock finds each
//! timer either here or runnable. It starts when it is first needed, and ends when the pool is closed and
//! has no timer or sleep left.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;
use std::{iter, mem};

use super::future::FutureTask;
use super::home::Home;
use super::timers::{Time, Timers, first_due};
use crate::base::deadline::Deadline;
use crate::base::error::RejectReason;
use crate::base::spawn::spawn;
use crate::base::sync::thread::Thread;
use crate::base::sync::{UNDER_LOOM, timeout};
use crate::lane::Room;
use crate::sched::{Fate, Keeper, Pool};
use crate::thread::membership;
use crate::wait::handoff::wake_quietly;

/// How many timers the thread fires before it lets others have the lock.
const BATCH: usize = 64;

/// Linux lets a sleep run over by this much, so the thread asks for that much less. If it wakes early
/// after all, it sleeps again.
const TIMER_SLACK: Duration = Duration::from_micros(50);

/// After a cancel the thread sleeps for no longer than this, and only an earlier timer wakes it. So
/// timeouts that are set and cancelled at a high rate do not each cost a wake-up. loom never ends a
/// timed sleep, and so goes without.
const SETTLE: Duration = Duration::from_millis(1);

/// A future's turn for room lasts for one or two of these.
const TICK: Duration = Duration::from_millis(1);

/// A task's place among the timers, which it gives up when it is dropped.
pub(crate) struct Timer {
    home: Arc<Home>,
    due: Time,
    /// 0 once the timer is known to have fired.
    number: u64,
}

impl Timer {
    /// It is not set yet.
    pub(super) fn new(home: &Arc<Home>, delay: Duration) -> Self {
        Self {
            home: Arc::clone(home),
            due: home.now().after(delay),
            number: home.timers_made.fetch_add(1, Relaxed) + 1,
        }
    }

    pub(super) fn key(&self) -> (Time, u64) {
        (self.due, self.number)
    }

    /// For a task that has been woken, which only its timer can do. This spares the drop the lock.
    pub(crate) fn end(mut self) {
        self.number = 0;
    }

    /// For such a task: sets the timer again, for its next tick. If the pool has closed, that leaves the task
    /// with no waker, and so ends it.
    pub(crate) fn repeat(&mut self, period: Duration, waker: &Waker) {
        self.due = self.due.next_tick(period, self.home.now());
        self.home.with_pool(|pool| {
            self.home
                .set_timer(pool, self.key(), &mut Some(waker.clone()))
        });
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if self.number != 0 {
            let mut timers = self.home.timers.lock_with_backoff();
            timers.has_cancelled |= timers.wakers.remove(&self.key()).is_some();
            self.home.publish(&mut timers);
        }
    }
}

impl Home {
    pub(super) fn now(&self) -> Time {
        Time(0).after(self.origin.elapsed())
    }

    /// How many timers are not yet due.
    pub(crate) fn scheduled(&self) -> usize {
        self.timers_waiting.load(Relaxed)
    }

    /// Takes the waker of a task, unless the timer is refused or the task has been stopped.
    pub(super) fn set_timer(
        self: &Arc<Self>,
        pool: &Pool,
        key: (Time, u64),
        waker: &mut Option<Waker>,
    ) -> Result<(), RejectReason> {
        let mut timers = self.timers.lock_with_backoff();
        let mut set = || {
            if timers.hold.is_none() {
                timers.hold = Some(pool.hold()?);
            }
            pool.admit()?;
            self.start_thread(&mut timers)?;
            // A task that is stopped later takes this lock to remove its timer.
            let waker = waker.take_if(|waker| !FutureTask::of_waker(waker, FutureTask::is_stopped));
            timers.wakers.extend(waker.map(|waker| (key, waker)));
            Ok(())
        };
        let outcome = set();
        self.publish(&mut timers);
        outcome
    }

    /// Returns the waker that the sleep had, and whether there is a thread to wake this one.
    pub(super) fn set_sleep(
        self: &Arc<Self>,
        key: (Time, u64),
        waker: Waker,
    ) -> (Option<Waker>, bool) {
        let mut timers = self.timers.lock_with_backoff();
        let replaced = timers.sleeps.insert(key, waker);
        self.publish(&mut timers);
        (replaced, self.start_thread(&mut timers).is_ok())
    }

    pub(super) fn remove_sleep(&self, key: (Time, u64)) -> Option<Waker> {
        let mut timers = self.timers.lock_with_backoff();
        let waker = timers.sleeps.remove(&key)?;
        timers.has_cancelled = true;
        self.publish(&mut timers);
        Some(waker)
    }

    /// For a future that must wait for room. `None` if there is no thread to be had.
    pub(crate) fn start_clock(self: &Arc<Self>) -> Option<Thread> {
        let mut timers = self.timers.lock();
        self.start_thread(&mut timers).ok()?;
        timers.thread.clone()
    }

    #[inline]
    fn start_thread(self: &Arc<Self>, timers: &mut Timers) -> Result<(), RejectReason> {
        if timers.thread.is_none() {
            // A sleep may outlive the pool.
            let (home, pool) = (Arc::clone(self), self.pool.upgrade());
            let spawned = spawn(Some("millpond-timer"), None, move || {
                home.keep_time(pool.as_deref())
            });
            timers.thread = Some(spawned.map_err(RejectReason::NoThread)?.thread().clone());
        }
        Ok(())
    }

    /// Brings the count, the hold and the thread up to date. It must follow every change to the timers.
    fn publish(&self, timers: &mut Timers) {
        self.timers_waiting.store(timers.len(), Relaxed);
        let _hold = timers.hold.take_if(|_| timers.wakers.is_empty());
        if let Some(until) = timers.sleeps_until {
            let first = first_due(&timers.wakers).min(first_due(&timers.sleeps));
            let is_wrong = first < until || first > until && !timers.is_settling;
            if is_wrong || timers.is_closed && timers.len() == 0 {
                timers.sleeps_until = None;
                timers.thread.iter().for_each(Thread::unpark);
            }
        }
    }

    fn keep_time(&self, pool: Option<&Pool>) {
        let rooms = || {
            pool.into_iter()
                .flat_map(|pool| pool.lanes.rooms())
                .filter(|room| room.needs_ticks())
        };
        let mut next_tick = None;
        loop {
            if next_tick
                .take_if(|tick: &mut Deadline| tick.has_passed())
                .is_some()
            {
                rooms().for_each(Room::tick);
            }
            let mut timers = self.timers.lock_with_backoff();
            timers.sleeps_until = None;
            timers.is_closed |= !pool.is_some_and(Pool::is_open);
            if timers.is_closed && timers.len() == 0 {
                timers.thread = None;
                return;
            }
            if next_tick.is_none() && rooms().next().is_some() {
                next_tick = Some(Deadline::after(timeout(TICK)));
            }
            let now = self.now();
            let has_fired = pool.is_some_and(|pool| self.fire(pool, &mut timers, now));
            let woken = self.take_due_sleeps(&mut timers, now);
            let deadline =
                (!has_fired && woken.is_empty()).then(|| self.prepare_sleep(pool, &mut timers));
            drop(timers);
            match deadline {
                Some(deadline) => deadline
                    .earlier_of(next_tick.unwrap_or(Deadline::NEVER))
                    .park(),
                None => {
                    membership::as_waker(self.pool_id, || woken.into_iter().for_each(wake_quietly))
                }
            }
        }
    }

    fn take_due_sleeps(&self, timers: &mut Timers, now: Time) -> Vec<Waker> {
        let take = || {
            Some(
                timers
                    .sleeps
                    .first_entry()
                    .filter(|first| first.key().0 <= now)?
                    .remove(),
            )
        };
        let due = Vec::from_iter(iter::from_fn(take).take(BATCH));
        self.timers_waiting.store(timers.len(), Relaxed);
        due
    }

    fn prepare_sleep(&self, pool: Option<&Pool>, timers: &mut Timers) -> Deadline {
        let mut first = first_due(&timers.sleeps);
        // A discard will come for the timers, and then unpark.
        if !pool.is_some_and(Pool::is_discarding) {
            first = first.min(first_due(&timers.wakers));
        }
        timers.is_settling = mem::take(&mut timers.has_cancelled) && !UNDER_LOOM;
        let now = self.now();
        let until = if timers.is_settling {
            first.min(now.after(SETTLE))
        } else {
            first
        };
        timers.sleeps_until = Some(until);
        if until == Time::NEVER {
            return Deadline::NEVER;
        }
        let remaining = Duration::from_nanos(until.0.saturating_sub(now.0));
        Deadline::after(remaining.checked_sub(TIMER_SLACK).unwrap_or(remaining))
    }

    /// Wakes some of the timers that are due by `now`, and returns whether there were any.
    fn fire(&self, pool: &Pool, timers: &mut Timers, now: Time) -> bool {
        let mut fired = 0;
        while fired < BATCH && first_due(&timers.wakers) <= now && !pool.is_discarding() {
            let (key, waker) = timers.wakers.pop_first().expect("a timer is due");
            // Before the job can run, so that the count is final once `join` has returned.
            self.timers_waiting.store(timers.len(), Relaxed);
            timers.fired += u64::from(!FutureTask::of_waker(&waker, FutureTask::is_periodic));
            fired += 1;
            waker.wake_by_ref();
            if pool.is_discarding() {
                // Its proxy may have been refused, so the discard must find it here.
                timers.wakers.insert(key, waker);
            }
        }
        if fired > 0 {
            self.publish(timers);
        }
        fired > 0
    }

    /// Fires every timer that is due by now, since the thread may be late. Returns how many that run once
    /// have ever been fired.
    pub(crate) fn catch_up(&self, pool: &Pool) -> u64 {
        // A pool that has never had a timer takes no lock.
        if self.timers_made.load(Relaxed) == 0 {
            return 0;
        }
        let now = self.now();
        loop {
            let mut timers = self.timers.lock();
            if !self.fire(pool, &mut timers, now) {
                return timers.fired;
            }
        }
    }

    fn pop_timer(&self) -> Option<Waker> {
        let mut timers = self.timers.lock();
        let first = timers.wakers.pop_first();
        self.publish(&mut timers);
        first.map(|(_, waker)| waker)
    }

    fn wake_clock(&self) {
        self.timers.lock().thread.iter().for_each(Thread::unpark);
    }
}

impl Keeper for Home {
    fn close(&self) {
        self.with_pool(|pool| self.stop_futures(pool, Fate::Cancel, FutureTask::is_periodic));
        self.wake_clock();
    }

    fn discard(&self) {
        self.with_pool(|pool| {
            while let Some(waker) = self.pop_timer() {
                FutureTask::of_waker(&waker, |future| future.stop(pool, Fate::Discard));
            }
            self.stop_futures(pool, Fate::Discard, |_| true);
        });
        self.wake_clock();
    }
}
