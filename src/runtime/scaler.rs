//! Starts and retires workers, as [`Sizing`] and `set_num_threads` ask.
//!
//! # Why no job waits for a worker that could be started
//!
//! An elastic pool *can grow* while no worker is idle and it is below its maximum. It must grow
//! when it can and the backlog is past the threshold. A submitter raises the backlog and then reads
//! `can_grow`. Whoever sets `can_grow` fences and then reads the backlog. So one of the two sees
//! both. A new worker is idle until it takes a job, and then repeats the check.
//!
//! # Why no job is left without any worker
//!
//! Starting a thread can fail, which is too late to learn once a job is queued. So where the
//! minimum is 0, a submitter announces itself in `presence` and makes sure of a worker before it
//! pushes. The last worker retires only while no submitter is announced and the queue is empty. It
//! clears `HAS_WORKER` as it looks, so an announced submitter that finds the bit gone as it leaves
//! knows that the worker is waiting to look again.

use std::io;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::registry::{Registry, Workers};
use super::scheduler::Scheduler;
use super::sizing::{IdleAction, Sizing};
use crate::config::Config;
use crate::deadline::Deadline;
use crate::error::{BoxError, RejectReason};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sync::thread::JoinHandle;
use crate::sync::{Arc, between_seq_cst};

/// The bit of `Scaler::presence` that says that a worker is ready. Written under the registry's lock.
const HAS_WORKER: usize = 1;
/// The unit in which the other bits count announced submitters.
const SUBMITTER: usize = 2;

/// What a [`Scaler`] needs from its pool.
pub(super) trait Host {
    fn scheduler(&self) -> &Scheduler;

    /// Whether more jobs than this wait that another worker could take.
    fn has_demand_over(&self, jobs: u64) -> bool;

    /// Starts a thread that will be the worker with this index.
    fn spawn_thread(&self, index: usize) -> io::Result<JoinHandle<()>>;

    /// Whether the current thread may block until one of the pool's factories has returned.
    fn may_wait_for_factory(&self) -> bool;
}

pub(super) struct Scaler {
    /// In an `Arc` of its own, because a thread needs it to its very end.
    registry: Arc<Registry>,
    sizing: Sizing,
    has_factory: bool,
    /// The most workers. Relaxed throughout: whoever acts on it holds the registry's lock, as its
    /// writer does.
    max: AtomicUsize,
    /// A copy of the registry's count, so that `stats` takes no lock. Relaxed throughout.
    worker_count: AtomicUsize,
    /// More workers are ready than `max`. One whose factory is running does not count, since that may
    /// fail. Relaxed throughout: it is written and confirmed under the registry's lock, and
    /// `Scheduler::wake_workers` carries it to those that sleep.
    has_surplus: AtomicBool,
    /// Written under the registry's lock.
    can_grow: CachePadded<AtomicBool>,
    /// Used only if the minimum is 0.
    presence: CachePadded<AtomicUsize>,
}

impl Scaler {
    /// It has no worker until `resize` is called.
    pub(super) fn new(config: &Config, max: usize) -> Self {
        Self {
            registry: Arc::new(Registry::new()),
            sizing: Sizing::new(config, max),
            has_factory: config.factory.is_some(),
            max: AtomicUsize::new(0),
            worker_count: AtomicUsize::new(0),
            has_surplus: AtomicBool::new(false),
            can_grow: CachePadded::new(AtomicBool::new(false)),
            presence: CachePadded::new(AtomicUsize::new(0)),
        }
    }

    pub(super) fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    #[inline]
    pub(super) fn is_elastic(&self) -> bool {
        self.sizing.is_elastic()
    }

    #[inline]
    pub(super) fn max(&self) -> usize {
        self.max.load(Relaxed)
    }

    pub(super) fn worker_count(&self) -> usize {
        self.worker_count.load(Relaxed)
    }

    /// For a worker that was told to `WaitForSubmitters`.
    pub(super) fn have_submitters_left(&self) -> bool {
        // Relaxed: `Scheduler::wake_workers` carries the last one's leaving to the worker.
        self.presence.load(Relaxed) < SUBMITTER
    }

    #[inline]
    pub(super) fn has_surplus(&self) -> bool {
        self.has_surplus.load(Relaxed)
    }

    /// Sets the maximum, and starts the workers that the pool must have. If one cannot be started,
    /// the maximum rises no further than those that could.
    pub(super) fn resize(&self, host: &impl Host, max: usize) -> io::Result<()> {
        let (required, lifecycle) = (self.sizing.required(max), host.scheduler().lifecycle());
        let mut workers = self.registry.lock();
        let mut spawned = Ok(());
        while spawned.is_ok() && workers.count() < required && !lifecycle.is_finished() {
            spawned = self.spawn_worker(host, &mut workers);
        }
        let max = match spawned {
            Ok(()) => max,
            Err(_) => self.max().max(workers.count()),
        };
        self.max.store(max, Relaxed);
        self.adjust_workers(host, &mut workers);
        drop(workers);

        if self.has_surplus() {
            host.scheduler().wake_workers();
        }
        spawned
    }

    /// Calls `push` while the pool is sure to have a worker, and then grows the pool if need be.
    #[inline]
    pub(super) fn around_push<R>(
        &self,
        host: &impl Host,
        push: impl FnOnce() -> Result<R, RejectReason>,
    ) -> Result<R, RejectReason> {
        if !self.is_elastic() {
            return push();
        }
        let pushed = match self.sizing.may_have_no_worker() {
            true => self.while_announced(host, push),
            false => push(),
        };
        self.grow_if_due(host);
        pushed
    }

    /// For a submitter, after a push or on finding the queue full.
    pub(super) fn grow_if_due(&self, host: &impl Host) {
        between_seq_cst();
        // SeqCst: pairs with the fence in `adjust_workers`.
        if self.can_grow.load(SeqCst) && self.should_spawn(host) {
            self.adjust_workers(host, &mut self.registry.lock());
        }
    }

    /// For an idle worker of an elastic pool that has taken a job.
    pub(super) fn note_busy(&self, host: &impl Host) {
        let mut workers = self.registry.lock();
        workers.mark_busy();
        self.adjust_workers(host, &mut workers);
    }

    /// For a busy worker of an elastic pool that has found no job.
    pub(super) fn note_idle(&self, host: &impl Host) {
        let mut workers = self.registry.lock();
        workers.mark_idle();
        self.adjust_workers(host, &mut workers);
    }

    /// For a worker whose factory has returned. After an error, the worker has retired.
    pub(super) fn note_started(&self, index: usize, result: Result<(), BoxError>) {
        let has_failed = result.is_err();
        self.registry.finish_starting(result, |workers| {
            if has_failed {
                workers.release_slot(index);
            }
            // Not `adjust_workers`: a replacement would fail too, and so on for ever.
            self.publish(workers);
        });
    }

    /// For a worker that has had no job since `since`. If this returns `Retire`, the worker has retired.
    pub(super) fn idle(&self, host: &impl Host, index: usize, since: Instant) -> IdleAction {
        let lifecycle = host.scheduler().lifecycle();
        if !self.is_elastic() && !self.has_surplus() && !lifecycle.is_finished() {
            // The workers of a fixed pool take no lock between jobs.
            return IdleAction::WaitUntil(Deadline::NEVER);
        }

        let mut workers = self.registry.lock();
        if !lifecycle.is_finished() && workers.ready() <= self.max() {
            let idle_since = workers.idle_since().expect("this worker is idle");
            let action = match self.sizing.idle_action(workers.ready(), idle_since, since) {
                IdleAction::Retire => self.confirm_retirement(host, &workers),
                wait => wait,
            };
            if !matches!(action, IdleAction::Retire) {
                return action;
            }
        }
        workers.release_slot(index);
        self.adjust_workers(host, &mut workers);
        IdleAction::Retire
    }

    /// Whether a pool with no idle worker should add one, if it is below its maximum.
    fn should_spawn(&self, host: &impl Host) -> bool {
        host.has_demand_over(self.sizing.grow_threshold())
    }

    fn spawn_worker(&self, host: &impl Host, workers: &mut Workers) -> io::Result<()> {
        workers.add(self.has_factory, |index| host.spawn_thread(index))
    }

    /// Publishes a change to `workers`, and adds a worker if one is due.
    fn adjust_workers(&self, host: &impl Host, workers: &mut Workers) {
        if self.publish(workers) {
            // Pairs with the load in `grow_if_due`.
            fence(SeqCst);
            // If the spawn fails, the present workers carry on and the next submit tries again.
            if self.should_spawn(host) && self.spawn_worker(host, workers).is_ok() {
                self.publish(workers);
            }
        }
    }

    /// Brings the flags up to date, and returns `can_grow`. It must follow every change to `workers`.
    fn publish(&self, workers: &Workers) -> bool {
        if self.worker_count() != workers.count() {
            self.worker_count.store(workers.count(), Relaxed);
        }
        store_if_changed(&self.has_surplus, workers.ready() > self.max());
        let none_is_idle = workers.idle_since().is_none();
        let can_grow = self.is_elastic() && none_is_idle && workers.count() < self.max();
        store_if_changed(&self.can_grow, can_grow);
        can_grow
    }

    fn while_announced<R>(
        &self,
        host: &impl Host,
        push: impl FnOnce() -> Result<R, RejectReason>,
    ) -> Result<R, RejectReason> {
        self.announce(host)?;
        let pushed = push();
        self.leave(host);
        pushed
    }

    /// Unless this fails, the pool has a worker until the caller calls `leave`.
    fn announce(&self, host: &impl Host) -> Result<(), RejectReason> {
        // Relaxed: this meets `confirm_retirement` on the one word.
        match self.presence.fetch_add(SUBMITTER, Relaxed) & HAS_WORKER {
            0 => self.ensure_worker(host).inspect_err(|_| self.leave(host)),
            _ => Ok(()),
        }
    }

    fn leave(&self, host: &impl Host) {
        // Release: pairs with the Acquire in `confirm_retirement`, which thus sees the job.
        if self.presence.fetch_sub(SUBMITTER, Release) == SUBMITTER {
            host.scheduler().wake_workers();
        }
    }

    /// Unless this fails, the pool has a worker until `end_hold`. A timer or a future is like a
    /// submitter that takes its time: it has been accepted, so its push must not fail.
    pub(super) fn begin_hold(&self, host: &impl Host) -> Result<(), RejectReason> {
        match self.sizing.may_have_no_worker() {
            true => self.announce(host),
            false => Ok(()),
        }
    }

    pub(super) fn end_hold(&self, host: &impl Host) {
        if self.sizing.may_have_no_worker() {
            self.leave(host);
            // `begin_hold` may have set `HAS_WORKER` under a worker that was waiting for another
            // submitter, and unlike a submit it has queued nothing that would wake that worker.
            host.scheduler().wake_workers();
        }
    }

    /// Returns once some worker is ready to take jobs, unless none will be.
    #[cold]
    fn ensure_worker(&self, host: &impl Host) -> Result<(), RejectReason> {
        let no_thread = |why: String| Err(RejectReason::NoThread(io::Error::other(why)));
        let mut workers = self.registry.lock();
        // The pool is asked under the lock, so that no thread starts after a shutdown has found none.
        if workers.count() == 0 && !host.scheduler().is_closed() {
            let spawned = self.spawn_worker(host, &mut workers);
            spawned.map_err(RejectReason::NoThread)?;
            self.adjust_workers(host, &mut workers);
        }
        while workers.ready() == 0 {
            if host.scheduler().is_closed() {
                return Err(RejectReason::Closed);
            }
            if !host.may_wait_for_factory() {
                return no_thread(
                    "a worker that is starting or stopping cannot wait for one".into(),
                );
            }
            if workers.starting() == 0 {
                return no_thread(workers.factory_error_text());
            }
            workers = self.registry.wait(workers);
        }
        // Relaxed: the bit publishes nothing.
        self.presence.fetch_or(HAS_WORKER, Relaxed);
        Ok(())
    }

    /// Returns `Retire` if an idle worker would strand no job by doing so. If that worker is the last,
    /// later submitters will take the registry's lock and start another.
    fn confirm_retirement(&self, host: &impl Host, workers: &Workers) -> IdleAction {
        // Acquire: pairs with the Release in `while_announced`. If the worker stays after all, the
        // next submitter sets the bit again in `ensure_worker`.
        if workers.ready() == 1 && self.presence.fetch_and(!HAS_WORKER, Acquire) >= SUBMITTER {
            return IdleAction::WaitForSubmitters;
        }
        match host.scheduler().has_more_than(0) {
            false => IdleAction::Retire,
            // The worker takes a job, or finds that somebody else has, and then asks again.
            true => IdleAction::WaitUntil(Deadline::after(Duration::ZERO)),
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
