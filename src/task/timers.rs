//! One pool's timers, in the order in which they fall due. This is plain data, which the clock keeps under a
//! lock.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use crate::base::sync::thread::Thread;
use crate::sched::Hold;

/// Nanoseconds since the clock was made. The last value, 584 years on, stands for never.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub(super) u64);

impl Time {
    pub(super) const NEVER: Self = Self(u64::MAX);

    pub(super) fn after(self, delay: Duration) -> Self {
        Self(
            self.0
                .saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX)),
        )
    }

    /// The first time after `now` that is a whole number of periods from this one.
    pub(super) fn next_tick(self, period: Duration, now: Self) -> Self {
        let into_period = u128::from(now.0 - self.0) % period.as_nanos();
        now.after(period - Duration::from_nanos(into_period as u64))
    }
}

#[derive(Default)]
pub(super) struct Timers {
    /// By their times and then their numbers, so that those which fall due together fire in the order in
    /// which they were set. Each waker is that of a task of this pool.
    pub(super) wakers: BTreeMap<(Time, u64), Waker>,
    /// The wakers of sleeps, likewise. They are foreign code.
    pub(super) sleeps: BTreeMap<(Time, u64), Waker>,
    /// How many that run once have been fired.
    pub(super) fired: u64,
    /// Present while a job has a timer.
    pub(super) hold: Option<Hold>,
    pub(super) thread: Option<Thread>,
    /// Whether the thread has found the pool closed, and so ends with the last timer.
    pub(super) is_closed: bool,
    /// The time until which the thread sleeps, unless it is awake or has been unparked.
    pub(super) sleeps_until: Option<Time>,
    /// Whether a cancel has shortened that sleep.
    pub(super) is_settling: bool,
    /// Whether a timer has been removed early since the thread last went to sleep.
    pub(super) has_cancelled: bool,
}

impl Timers {
    pub(super) fn len(&self) -> usize {
        self.wakers.len() + self.sleeps.len()
    }
}

pub(super) fn first_due(wakers: &BTreeMap<(Time, u64), Waker>) -> Time {
    wakers
        .first_key_value()
        .map_or(Time::NEVER, |((due, _), _)| *due)
}
