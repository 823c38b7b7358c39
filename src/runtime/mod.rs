//! All that stands above the engines and serves both, behind one facade.
//!
//! Each module uses only those above it in this table, and the data that `steal` defines.
//!
//! | Module | Owns or does |
//! |---|---|
//! | [`metrics`] | the counts of what became of each job |
//! | [`context`] | the thread-local that says what the current thread is to a pool |
//! | [`lineage`] | the thread-local that says what the running code is a part of |
//! | [`stack`] | the guard against deep recursion from one job into the next |
//! | [`room`] | the capacity, and the line of those who wait for it |
//! | [`lifecycle`] | whether the pool is open, draining, discarding or finished |
//! | [`activity`] | the count of busy workers, which tells when the pool is idle |
//! | [`scheduler`] | the queue, with its `Room`, its `Lifecycle` and its `Activity` |
//! | [`registry`] | the threads, and their indexes |
//! | [`sizing`] | the policy for how many workers there should be |
//! | [`scaler`] | starts and retires workers by that policy |
//! | [`holders`] | the timers, keys and futures that keep work outside the queue |
//! | [`shared`] | one of each part, for one pool |
//! | [`wrapped`] | puts a job inside the `around_job` hook |
//! | [`submit`] | accepts a job, waits for room, or refuses |
//! | [`queue_ref`] | runs or drops a job out of turn, for its waiter or its canceller |
//! | [`steal`] | the halves of forks and the jobs of nested scopes, and their thieves |
//! | [`held`] | admits, counts and queues the work of a holder |
//! | [`worker`] | the loop that runs jobs |
//! | [`shutdown`] | closes, discards, and waits for the threads |

mod activity;
#[allow(unsafe_code)]
mod context;
mod held;
mod holders;
mod lifecycle;
#[allow(unsafe_code)]
mod lineage;
mod metrics;
mod queue_ref;
mod registry;
mod room;
mod scaler;
mod scheduler;
mod shared;
mod shutdown;
mod sizing;
#[allow(unsafe_code)]
mod stack;
#[allow(unsafe_code)]
mod steal;
mod submit;
mod worker;
mod wrapped;

use std::io;
use std::task::{Poll, Waker};

use crate::around::JobContext;
use crate::config::{Config, OnDrop, ThreadName};
use crate::deadline::Deadline;
pub(crate) use crate::engine::EntryId;
use crate::error::{BuildError, BuildFault, RejectReason, Rejected};
use crate::job::{Job, Work};
use crate::priority::Priority;
use crate::stats::Stats;
use crate::sync::{Arc, Weak, downgrade};
use crate::unwind::Reporter;
pub(crate) use context::{record, with_worker_state};
pub(crate) use held::{Denial, HeldJobs, Hold, Registration};
pub(crate) use holders::Holder;
pub(crate) use lineage::{CancelFlag, KeyId, Lineage, Link};
pub(crate) use metrics::{Event, HeldKind};
pub(crate) use queue_ref::{QueueRef, run_recorded};
use shared::Shared;
pub(crate) use stack::nest;
#[cfg(all(feature = "process", unix))]
pub(crate) use stack::stack_address;
use steal::frame::FrameKey;
pub(crate) use steal::frame::{Frame, with_link, with_link_under};
pub(crate) use steal::halves::HalfHeader;
pub(crate) use submit::{Accepted, Permit, RoomWaiter, WaitPolicy};
pub(crate) use wrapped::unpack;

/// A reference to a pool that does not keep it open, and the priority of what it submits.
#[derive(Clone)]
pub(crate) struct Runtime {
    shared: Arc<Shared>,
    priority: Priority,
    frame_key: FrameKey,
    /// Made once, so that each task needs one counted reference for both its pool and its reporter.
    weak: std::sync::Arc<WeakRuntime>,
}

impl Runtime {
    /// Starts the minimum of workers, or leaves none.
    pub(crate) fn start(config: Config) -> Result<Self, BuildError> {
        let max = config.validate()?;
        let runtime = Self::new(Arc::new(Shared::new(config, max)), Priority::Normal);
        let started = runtime.resize(max).map_err(BuildFault::NoThread);
        let built = runtime.shared.scaler.registry().finish_building();
        if let Err(fault) = started.and(built.map_err(BuildFault::Factory)) {
            runtime.close();
            // A start hook may be waiting in `global` for this very call to return.
            if !runtime.is_global() {
                runtime.wait_until_ended(Deadline::NEVER);
            }
            return Err(BuildError(fault));
        }
        Ok(runtime)
    }

    fn new(shared: Arc<Shared>, priority: Priority) -> Self {
        let weak = std::sync::Arc::new(WeakRuntime {
            shared: downgrade(&shared),
            priority,
            frame_key: FrameKey::new(&shared, priority),
            reporter: shared.config.reporter.clone(),
        });
        Self::from_parts(shared, weak)
    }

    fn from_parts(shared: Arc<Shared>, weak: std::sync::Arc<WeakRuntime>) -> Self {
        Self {
            priority: weak.priority,
            frame_key: weak.frame_key,
            shared,
            weak,
        }
    }

    pub(crate) fn with_priority(&self, priority: Priority) -> Self {
        if priority != Priority::Normal {
            self.shared.scheduler.enable_priorities();
        }
        Self::new(Arc::clone(&self.shared), priority)
    }

    pub(crate) fn priority(&self) -> Priority {
        self.priority
    }

    /// Equal for two runtimes if they submit to the same pool at the same priority.
    #[inline]
    pub(crate) fn queue_key(&self) -> QueueKey {
        QueueKey(self.frame_key)
    }

    #[inline]
    pub(crate) fn downgrade(&self) -> std::sync::Arc<WeakRuntime> {
        self.weak.clone()
    }

    /// Queues the work, or hands it back.
    #[inline]
    pub(crate) fn submit<W: Work>(
        &self,
        work: W,
        wait: WaitPolicy,
    ) -> Result<Accepted, Rejected<W>> {
        submit::one(&self.shared, self.priority, work, wait)
    }

    /// Queues the jobs in order. After a refusal, the rest stay with the caller.
    pub(crate) fn submit_all(&self, jobs: &mut [Option<Job>]) -> Result<(), RejectReason> {
        submit::all(&self.shared, self.priority, jobs)
    }

    /// The work as a job, inside the `around_job` hook. [`unpack`] undoes this.
    #[inline]
    pub(crate) fn pack(&self, work: impl Work) -> Job {
        wrapped::pack(&self.shared, work)
    }

    /// As `pack`, for each piece of work.
    #[inline]
    pub(crate) fn pack_all(
        &self,
        work: impl Iterator<Item = impl Work>,
        jobs: &mut Vec<Option<Job>>,
    ) {
        wrapped::pack_all(&self.shared, work, jobs);
    }

    /// What the `around_job` hook captures on the current thread.
    #[inline]
    pub(crate) fn capture_context(&self) -> Option<JobContext> {
        self.shared.capture_context()
    }

    #[inline]
    pub(crate) fn reserve(&self, wait: WaitPolicy) -> Result<Permit<'_>, RejectReason> {
        submit::reserve(&self.shared, self.priority, wait)
    }

    /// As `reserve`, without blocking the thread.
    pub(crate) fn poll_reserve(
        &self,
        waiter: &mut RoomWaiter,
        waker: &Waker,
    ) -> Poll<Result<Permit<'_>, RejectReason>> {
        submit::poll_reserve(&self.shared, self.priority, waiter, waker)
    }

    #[inline]
    pub(crate) fn held(&self, kind: HeldKind) -> HeldJobs<'_> {
        HeldJobs {
            pool: &self.shared,
            priority: self.priority,
            kind,
        }
    }

    /// The pool's own queue.
    #[inline]
    pub(crate) fn queue(&self) -> QueueRef<'_> {
        QueueRef::main(&self.shared, self.priority)
    }

    /// Whether the current thread may have to help in any pool. This is cheaper than finding the pool.
    #[inline]
    pub(crate) fn is_any_helper() -> bool {
        context::is_member()
    }

    /// Calls `f` with the frame on which a fork can push its half, if one is open.
    #[inline(always)]
    pub(crate) fn with_current_frame<R>(&self, f: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
        steal::frame::with_current(self.frame_key, f)
    }

    pub(crate) fn with_new_frame<R>(&self, f: impl FnOnce(&Frame<'_>) -> R) -> R {
        steal::frame::with_new(&self.shared, self.priority, f)
    }

    /// Calls `f` for a new scope, with a frame for its jobs if the current thread may have to run them.
    pub(crate) fn with_scope_frame<R>(&self, f: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
        let pool = &self.shared;
        let role = pool.role();
        if !role.holds_up_jobs() {
            let discard = Link::Flag(pool.scheduler.lifecycle().discard_flag());
            return with_link(discard, |_| f(None));
        }
        let mut f = Some(f);
        let mut call = |frame: Option<&Frame<'_>>| f.take().expect("a scope runs once")(frame);
        // The owner counts as busy throughout, so that the pool cannot finish under its jobs. If it
        // is too late for that, the pool's own queue refuses them.
        let nested = pool.as_working(|| {
            let is_in_time = role.is_busy() || !pool.scheduler.is_closed();
            is_in_time.then(|| self.with_new_frame(|frame| call(Some(frame))))
        });
        nested.unwrap_or_else(|| call(None))
    }

    pub(crate) fn worker_index(&self) -> Option<usize> {
        context::worker_index(self.shared.id)
    }

    /// Whether the pool may need the current thread to run its jobs.
    pub(crate) fn is_current_thread_needed(&self) -> bool {
        let role = self.shared.role();
        role.holds_up_jobs() && role != context::Role::Discarding
    }

    pub(crate) fn is_global(&self) -> bool {
        self.shared.config.is_global
    }

    /// Returns whether the pool became idle in time.
    #[track_caller]
    pub(crate) fn join(&self, deadline: Deadline) -> bool {
        assert!(
            self.shared.role().may_join(),
            "a pool cannot be joined from its own worker or fork, which would wait for itself"
        );
        self.shared.scheduler.join(deadline)
    }

    /// Refuses jobs from outside. The workers end once the pool is idle.
    pub(crate) fn close(&self) {
        shutdown::close(&self.shared);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.shared.scheduler.is_closed()
    }

    /// Closes the pool, drops all that waits, and returns how many jobs that was.
    pub(crate) fn discard(&self) -> usize {
        shutdown::discard(&self.shared)
    }

    /// For a closed pool. Returns whether its threads ended in time. On one of those threads, or on
    /// one that is discarding the backlog, it returns false at once.
    pub(crate) fn wait_until_ended(&self, deadline: Deadline) -> bool {
        shutdown::wait_until_ended(&self.shared, deadline)
    }

    /// Ends the pool as its `on_drop` setting says.
    pub(crate) fn drop_last_handle(&self) {
        match self.shared.config.on_drop.unwrap_or_default() {
            OnDrop::Detach => return self.close(),
            OnDrop::Drain => self.close(),
            OnDrop::Discard => _ = self.discard(),
        }
        self.wait_until_ended(Deadline::NEVER);
    }

    /// Sets the most workers, and starts those that the pool must have.
    pub(crate) fn resize(&self, max: usize) -> io::Result<()> {
        self.shared.scaler.resize(&self.shared, max)
    }

    pub(crate) fn max_workers(&self) -> usize {
        self.shared.scaler.max()
    }

    pub(crate) fn stats(&self) -> Stats {
        let threads = self.shared.scaler.worker_count();
        let totals = self.shared.metrics.totals();
        Stats {
            threads,
            queued: self.shared.scheduler.queued(&totals) as usize,
            // The pool may have grown between the two reads.
            active: totals.active.min(threads),
            completed: totals.completed as usize,
            panicked: totals.panicked as usize,
            scheduled: self.shared.metrics.scheduled(),
            cancelled: totals.cancelled as usize,
            rejected: totals.rejected as usize,
        }
    }

    pub(crate) fn thread_name(&self) -> Option<&str> {
        match self.shared.config.thread_name.as_ref()? {
            ThreadName::Same(name) => Some(name),
            ThreadName::ByIndex(_) => None,
        }
    }

    /// Where a panic goes when no handle or scope will report it.
    #[inline]
    pub(crate) fn reporter(&self) -> &Reporter {
        &self.shared.config.reporter
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueKey(FrameKey);

/// What a handle keeps of its pool: the way back to it, and its `on_panic` hook.
pub(crate) struct WeakRuntime {
    shared: Weak<Shared>,
    priority: Priority,
    frame_key: FrameKey,
    reporter: Reporter,
}

impl WeakRuntime {
    pub(crate) fn upgrade(self: &std::sync::Arc<Self>) -> Option<Runtime> {
        Some(Runtime::from_parts(self.shared.upgrade()?, self.clone()))
    }

    pub(crate) fn queue_key(&self) -> QueueKey {
        QueueKey(self.frame_key)
    }

    pub(crate) fn reporter(&self) -> &Reporter {
        &self.reporter
    }
}
