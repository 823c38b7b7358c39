//! The policy for the number of workers. It answers spawn, retire or wait, and does none of them.

use std::time::{Duration, Instant};

use crate::config::Config;
use crate::deadline::Deadline;

const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(10);

/// What an idle worker does next.
pub(super) enum IdleAction {
    WaitUntil(Deadline),
    /// It would retire, but a submitter counts on it. The last submitter to leave wakes it.
    WaitForSubmitters,
    Retire,
}

pub(super) struct Sizing {
    /// The fewest workers, or `None` for a fixed pool, which always keeps its maximum.
    min: Option<usize>,
    keep_alive: Duration,
    grow_threshold: u64,
}

impl Sizing {
    pub(super) fn new(config: &Config, max: usize) -> Self {
        // A full queue is past any threshold.
        let below_full = config.queue_capacity.unwrap_or(usize::MAX) - 1;
        Self {
            min: config.min_threads.filter(|&min| min < max),
            keep_alive: config.keep_alive.unwrap_or(DEFAULT_KEEP_ALIVE),
            grow_threshold: config.grow_threshold.min(below_full) as u64,
        }
    }

    #[inline]
    pub(super) fn is_elastic(&self) -> bool {
        self.min.is_some()
    }

    pub(super) fn may_have_no_worker(&self) -> bool {
        self.min == Some(0)
    }

    /// How many workers the pool keeps, however idle they are.
    pub(super) fn required(&self, max: usize) -> usize {
        self.min.map_or(max, |min| min.min(max))
    }

    /// How many jobs may wait before a pool with no idle worker adds one.
    pub(super) fn grow_threshold(&self) -> u64 {
        self.grow_threshold
    }

    /// For a worker that has been idle since `own_idle_since`, in a pool of `ready` workers of which
    /// some, not always the same, have been idle ever since `idle_since`.
    pub(super) fn idle_action(
        &self,
        ready: usize,
        idle_since: Instant,
        own_idle_since: Instant,
    ) -> IdleAction {
        let expiry = |since| Deadline::since(since, self.keep_alive);
        match self.min {
            Some(min) if ready > min && expiry(idle_since).has_passed() => IdleAction::Retire,
            // Each worker waits out its own keep-alive. If all waited for the pool's next expiry,
            // each retirement would wake every one of them.
            Some(min) if ready > min => {
                IdleAction::WaitUntil(expiry(idle_since.max(own_idle_since)))
            }
            _ => IdleAction::WaitUntil(Deadline::NEVER),
        }
    }
}
