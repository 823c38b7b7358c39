//! Starts and retires workers, as `Sizing` and `set_num_threads` ask.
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
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pool::Pool;
use super::registry::Workers;
use super::sizing::IdleAction;
use super::worker;
use crate::base::config::Config;
use crate::base::deadline::Deadline;
use crate::base::error::{BoxError, BuildError, BuildFault, RejectReason};
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::fence;
use crate::base::sync::between_seq_cst;
use crate::base::unwind::defer;
use crate::lane::Lane;
use crate::thread::counts::Event;
use crate::thread::stack;
use crate::wait::signal::{self, Observer as _};

/// The bit of `Sizing::presence` that says that a worker is ready. Written under the registry's lock.
const HAS_WORKER: usize = 1;
/// The unit in which the other bits count announced submitters.
const SUBMITTER: usize = 2;

/// Keeps a pool from finishing, and from being left with no worker. A timer or a future that has been
/// accepted is like a submitter that takes its time: its push must not fail.
pub(crate) struct Hold(Arc<Pool>);

impl Drop for Hold {
    fn drop(&mut self) {
        if self.0.sizing.may_have_no_worker() {
            self.0.leave();
            // `hold` may have set `HAS_WORKER` under a worker that was waiting for another submitter, and
            // unlike a submit it has queued nothing that would wake that worker.
            self.0.lanes.wake_all();
        }
        self.0.lanes.end_hold();
    }
}

impl Pool {
    /// Starts the minimum of workers, or leaves none.
    pub(crate) fn start(config: Config) -> Result<Arc<Self>, BuildError> {
        let max = config.validate()?;
        let pool = Self::new(config, max);
        let started = pool.resize(max).map_err(BuildFault::NoThread);
        let built = pool.sizing.registry.finish_building();
        if let Err(fault) = started.and(built.map_err(BuildFault::Factory)) {
            pool.close();
            // A start hook may be waiting in `global` for this very call to return.
            if !pool.config.is_global {
                pool.wait_until_ended(Deadline::NEVER);
            }
            return Err(BuildError(fault));
        }
        Ok(pool)
    }

    /// The hold counts only if the pool is still open afterwards, or the caller is busy.
    pub(crate) fn hold(&self) -> Result<Hold, RejectReason> {
        if self.sizing.may_have_no_worker() {
            self.announce()?;
        }
        self.lanes.activity.begin_hold();
        Ok(Hold(self.to_arc()))
    }

    /// For a worker that was told to `WaitForSubmitters`.
    pub(super) fn have_submitters_left(&self) -> bool {
        // Relaxed: `Lanes::wake_all` carries the last one's leaving to the worker.
        self.sizing.presence.load(Relaxed) < SUBMITTER
    }

    /// Sets the maximum, and starts the workers that the pool must have. If one cannot be started,
    /// the maximum rises no further than those that could.
    pub(crate) fn resize(&self, max: usize) -> io::Result<()> {
        let (required, lifecycle) = (self.sizing.required(max), &self.lanes.lifecycle);
        let mut workers = self.sizing.registry.lock();
        let mut spawned = Ok(());
        while spawned.is_ok() && workers.count() < required && !lifecycle.is_finished() {
            spawned = self.spawn_worker(&mut workers);
        }
        let max = match spawned {
            Ok(()) => max,
            Err(_) => self.sizing.max().max(workers.count()),
        };
        self.sizing.max.store(max, Relaxed);
        self.adjust_workers(&mut workers);
        drop(workers);

        if self.sizing.has_surplus() {
            self.lanes.wake_all();
        }
        spawned
    }

    /// Calls `push` while the pool is sure to have a worker, and then grows the pool if need be.
    #[inline]
    pub(super) fn with_worker<R>(
        &self,
        push: impl FnOnce() -> Result<R, RejectReason>,
    ) -> Result<R, RejectReason> {
        let is_announced = self.sizing.may_have_no_worker();
        if is_announced {
            self.announce()?;
        }
        let pushed = push();
        if is_announced {
            self.leave();
        }
        self.grow_if_due();
        pushed
    }

    /// For a submitter, after a job has begun to wait or on finding its lane full.
    #[inline]
    pub(crate) fn grow_if_due(&self) {
        if self.sizing.is_elastic() {
            between_seq_cst();
            // SeqCst: pairs with the fence in `adjust_workers`.
            if self.sizing.can_grow.load(SeqCst) && self.should_spawn() {
                self.adjust_workers(&mut self.sizing.registry.lock());
            }
        }
    }

    /// For an idle worker of an elastic pool that has taken a job.
    pub(super) fn note_busy(&self) {
        let mut workers = self.sizing.registry.lock();
        workers.mark_busy();
        self.adjust_workers(&mut workers);
    }

    /// For a busy worker of an elastic pool that has found no job.
    pub(super) fn note_idle(&self) {
        let mut workers = self.sizing.registry.lock();
        workers.mark_idle();
        self.adjust_workers(&mut workers);
    }

    /// For a worker whose factory has returned. After an error, the worker has retired.
    pub(super) fn note_started(&self, index: usize, result: Result<(), BoxError>) {
        let has_failed = result.is_err();
        self.sizing.registry.finish_starting(result, |workers| {
            if has_failed {
                workers.release_slot(index);
            }
            // Not `adjust_workers`: a replacement would fail too, and so on for ever.
            self.sizing.publish(workers);
        });
    }

    /// For a worker that has had no job since `since`. If this returns `Retire`, the worker has retired.
    pub(super) fn idle(&self, index: usize, since: Instant) -> IdleAction {
        let lifecycle = &self.lanes.lifecycle;
        if !self.sizing.is_elastic() && !self.sizing.has_surplus() && !lifecycle.is_finished() {
            // The workers of a fixed pool take no lock between jobs.
            return IdleAction::WaitUntil(Deadline::NEVER);
        }

        let mut workers = self.sizing.registry.lock();
        if lifecycle.is_finished() {
            self.threads.note_ending();
        } else if workers.ready() <= self.sizing.max() {
            let idle_since = workers.idle_since().expect("this worker is idle");
            let action = match self.sizing.idle_action(workers.ready(), idle_since, since) {
                IdleAction::Retire => self.confirm_retirement(&workers),
                wait => wait,
            };
            if !matches!(action, IdleAction::Retire) {
                return action;
            }
        }
        workers.release_slot(index);
        self.adjust_workers(&mut workers);
        IdleAction::Retire
    }

    /// Whether a pool with no idle worker should add one, if it is below its maximum.
    fn should_spawn(&self) -> bool {
        let threshold = self.sizing.grow_threshold;
        // A lane may have as many jobs as its capacity and few entries, if they wait for their keys. That is past
        // any threshold.
        let is_full = |lane: &Lane| {
            lane.room
                .iter()
                .zip(&lane.key_room)
                .any(|(room, for_keys)| room.free() <= for_keys.used())
        };
        let is_bounded = self.config.queue_capacity.is_some();
        if threshold == 0 || is_bounded && self.lanes.iter().any(is_full) {
            return self.lanes.has_more_than(0);
        }
        // The jobs of a nested scope have one entry between them.
        let nested = match self.records.has_stacks() {
            true => [Event::Unnested, Event::Nested].map(|event| self.records.total(event)),
            false => [0, 0],
        };
        self.lanes
            .has_more_than(threshold.saturating_sub(nested[1].saturating_sub(nested[0] + 1)))
    }

    fn spawn_worker(&self, workers: &mut Workers) -> io::Result<()> {
        workers.add(self.config.factory.is_some(), |index| {
            let stack_size = stack::worker_stack_size(self.config.thread_stack_size);
            let name = self.config.thread_name.as_ref();
            let name = name.map(|name| name.for_worker(index)).transpose()?;
            let pool = self.to_arc();
            let main = move || {
                let _retired = defer(|| pool.stall.block());
                signal::observed_by(Some(Arc::clone(&pool.stall) as _), || {
                    worker::main(&pool, index)
                });
            };
            self.stall.unblock();
            let main = move || stack::with_size(stack_size, main);
            (self.threads.spawn(name.as_deref(), stack_size, main))
                .inspect_err(|_| self.stall.block())
        })
    }

    /// Publishes a change to `workers`, and adds a worker if one is due.
    fn adjust_workers(&self, workers: &mut Workers) {
        if self.sizing.publish(workers) {
            // Pairs with the load in `grow_if_due`.
            fence(SeqCst);
            // If the spawn fails, the present workers carry on and the next submit tries again.
            if self.should_spawn() && self.spawn_worker(workers).is_ok() {
                self.sizing.publish(workers);
            }
        }
    }

    /// Unless this fails, the pool has a worker until the caller calls `leave`.
    fn announce(&self) -> Result<(), RejectReason> {
        // Relaxed: this meets `confirm_retirement` on the one word.
        match self.sizing.presence.fetch_add(SUBMITTER, Relaxed) & HAS_WORKER {
            0 => self.ensure_worker().inspect_err(|_| self.leave()),
            _ => Ok(()),
        }
    }

    fn leave(&self) {
        // Release: pairs with the Acquire in `confirm_retirement`, which thus sees the job.
        if self.sizing.presence.fetch_sub(SUBMITTER, Release) == SUBMITTER {
            self.lanes.wake_all();
        }
    }

    /// Returns once some worker is ready to take jobs, unless none will be.
    #[cold]
    fn ensure_worker(&self) -> Result<(), RejectReason> {
        let no_thread = |why: String| Err(RejectReason::NoThread(io::Error::other(why)));
        let mut workers = self.sizing.registry.lock();
        // The pool is asked under the lock, so that no thread starts after a shutdown has found none.
        if workers.count() == 0 && self.is_open() {
            let spawned = self.spawn_worker(&mut workers);
            spawned.map_err(RejectReason::NoThread)?;
            self.adjust_workers(&mut workers);
        }
        while workers.ready() == 0 {
            if !self.is_open() {
                return Err(RejectReason::Closed);
            }
            if self.role().holds_up_jobs() {
                return no_thread(
                    "a worker that is starting or stopping cannot wait for one".into(),
                );
            }
            if workers.starting() == 0 {
                return no_thread(workers.factory_error_text());
            }
            workers = self.sizing.registry.wait(workers);
        }
        // Relaxed: the bit publishes nothing.
        self.sizing.presence.fetch_or(HAS_WORKER, Relaxed);
        Ok(())
    }

    /// Returns `Retire` if an idle worker would strand no job by doing so. If that worker is the last,
    /// later submitters will take the registry's lock and start another.
    fn confirm_retirement(&self, workers: &Workers) -> IdleAction {
        // Acquire: pairs with the Release in `leave`. If the worker stays after all, the
        // next submitter sets the bit again in `ensure_worker`.
        if workers.ready() == 1 && self.sizing.presence.fetch_and(!HAS_WORKER, Acquire) >= SUBMITTER
        {
            return IdleAction::WaitForSubmitters;
        }
        match self.lanes.has_more_than(0) {
            false => IdleAction::Retire,
            // The worker takes a job, or finds that somebody else has, and then asks again.
            true => IdleAction::WaitUntil(Deadline::after(Duration::ZERO)),
        }
    }
}
