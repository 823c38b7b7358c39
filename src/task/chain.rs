//! Lets a worker go straight on to a future that it has just woken, for a while.
//!
//! The future's proxy stays in its lane, so idle workers always see it, and serves its later wakes too.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::header::Task;
use crate::base::priority::Priority;
use crate::base::sync::UNDER_LOOM;
use crate::sched::Pool;
use crate::thread::context::Innermost;
use crate::thread::membership::PoolId;

const MAX_POLLS: u32 = if UNDER_LOOM { 1 } else { 64 };

/// Slow polls gain nothing from skipping the lane, and would keep other jobs waiting for long.
const MAX_TIME: Duration = Duration::from_micros(50);

pub(super) struct Chain<'a> {
    pub(super) pool: &'a Pool,
    priority: Priority,
    /// The future that this worker has woken last.
    pub(super) next: Cell<Option<Task>>,
    polls: Cell<u32>,
    start: Cell<Option<Instant>>,
}

impl Chain<'_> {
    /// Calls `f` with a new chain, for the futures of this pool that have this priority.
    #[inline]
    pub(super) fn begin(pool: &Pool, priority: Priority, f: impl FnOnce(&Chain<'_>)) {
        let chain = Chain {
            pool,
            priority,
            next: Cell::new(None),
            polls: Cell::new(0),
            start: Cell::new(None),
        };
        Innermost::Chain.set(Some(&chain), || f(&chain));
    }

    /// Calls `access` with the current thread's chain, if that is for this pool and priority.
    #[inline]
    pub(super) fn with_current<R>(
        pool: PoolId,
        priority: Priority,
        access: impl FnOnce(Option<&Chain<'_>>) -> R,
    ) -> R {
        // SAFETY: only `begin` sets this, to a chain that outlives the call that encloses this one. `access`
        // takes any lifetimes, so it cannot keep the reference.
        let chain = unsafe { Innermost::Chain.get::<Chain<'_>>().as_ref() };
        access(chain.filter(|chain| chain.pool.id == pool && chain.priority == priority))
    }

    /// Returns whether there may be one more poll. There may not if more urgent work waits.
    #[inline]
    pub(super) fn may_continue(&self) -> bool {
        let polls = self.polls.get().saturating_add(1);
        self.polls.set(polls);
        // Reading the clock costs more than a quick poll, so it is done less and less often.
        if polls.is_power_of_two() && !UNDER_LOOM {
            self.check_time();
        }
        self.polls.get() <= MAX_POLLS && !self.pool.lanes.is_outranked(self.priority)
    }

    #[inline(never)]
    fn check_time(&self) {
        let now = Instant::now();
        let start = self.start.get().unwrap_or(now);
        self.start.set(Some(start));
        if now - start > MAX_TIME {
            self.polls.set(u32::MAX);
        }
    }
}
