//! How many workers a pool has and should have. This answers spawn, retire or wait, and does none of them.

use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::registry::{Registry, Workers};
use crate::base::config::Config;
use crate::base::deadline::Deadline;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::atomic::{AtomicBool, AtomicUsize};

const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(10);

/// What an idle worker does next.
pub(super) enum IdleAction {
    WaitUntil(Deadline),
    /// It would retire, but a submitter counts on it. The last submitter to leave wakes it.
    WaitForSubmitters,
    Retire,
}

pub(crate) struct Sizing {
    pub(super) registry: Registry,
    /// The fewest workers, or `None` for a fixed pool, which always keeps its maximum.
    min: Option<usize>,
    keep_alive: Duration,
    /// How many jobs may wait before a pool with no idle worker adds one.
    pub(super) grow_threshold: u64,
    /// The most workers. Relaxed throughout: whoever acts on it holds the registry's lock, as its
    /// writer does.
    pub(super) max: AtomicUsize,
    /// A copy of the registry's count, so that `stats` takes no lock. Relaxed throughout.
    worker_count: AtomicUsize,
    /// More workers are ready than `max`. One whose factory is running does not count, since that may
    /// fail. Relaxed throughout: it is written and confirmed under the registry's lock, and
    /// `Lanes::wake_all` carries it to those that sleep.
    has_surplus: AtomicBool,
    /// No worker is idle, and the pool is elastic and below its maximum. Written under the registry's lock.
    pub(super) can_grow: CachePadded<AtomicBool>,
    /// Used only if the minimum is 0; see `scaler`.
    pub(super) presence: CachePadded<AtomicUsize>,
}

impl Sizing {
    pub(super) fn new(config: &Config, max: usize) -> Self {
        // A full lane is past any threshold.
        let below_full = config.queue_capacity.unwrap_or(usize::MAX) - 1;
        Self {
            registry: Registry::new(),
            min: config.min_threads.filter(|&min| min < max),
            keep_alive: config.keep_alive.unwrap_or(DEFAULT_KEEP_ALIVE),
            grow_threshold: config.grow_threshold.min(below_full) as u64,
            max: AtomicUsize::new(0),
            worker_count: AtomicUsize::new(0),
            has_surplus: AtomicBool::new(false),
            can_grow: CachePadded::default(),
            presence: CachePadded::default(),
        }
    }

    #[inline]
    pub(super) fn is_elastic(&self) -> bool {
        self.min.is_some()
    }

    #[inline]
    pub(super) fn may_have_no_worker(&self) -> bool {
        self.min == Some(0)
    }

    #[inline]
    pub(crate) fn max(&self) -> usize {
        self.max.load(Relaxed)
    }

    pub(super) fn worker_count(&self) -> usize {
        self.worker_count.load(Relaxed)
    }

    #[inline]
    pub(crate) fn has_surplus(&self) -> bool {
        self.has_surplus.load(Relaxed)
    }

    /// How many workers the pool keeps, however idle they are.
    pub(super) fn required(&self, max: usize) -> usize {
        self.min.map_or(max, |min| min.min(max))
    }

    /// Brings the flags up to date, and returns `can_grow`. It must follow every change to `workers`.
    pub(super) fn publish(&self, workers: &Workers) -> bool {
        if self.worker_count() != workers.count() {
            self.worker_count.store(workers.count(), Relaxed);
        }
        store_if_changed(&self.has_surplus, workers.ready() > self.max());
        let none_is_idle = workers.idle_since().is_none();
        let can_grow = self.is_elastic() && none_is_idle && workers.count() < self.max();
        store_if_changed(&self.can_grow, can_grow);
        can_grow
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

/// Other threads read these flags for every job, so a needless store would cost each a cache miss.
fn store_if_changed(flag: &AtomicBool, value: bool) {
    // Relaxed: the registry's lock orders the writers, and each flag says what orders its readers.
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}
