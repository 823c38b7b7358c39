//! Jobs that run later, once or again and again.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::around::JobContext;
use crate::driver::{Driver, DriverOwner, Resumable};
use crate::error::{JobError, JobFault, RejectReason};
use crate::handle::JobHandle;
use crate::job::Work;
use crate::pool::ThreadPool;
use crate::runtime::{Denial, EntryId, HeldKind, Runtime, run_recorded};
use crate::task::{Promise, RawHandle};
use crate::timer_queue::{Time, Timer, TimerId, TimerOwner, TimerQueue};

/// # Timers
impl ThreadPool {
    /// Queues `job` after `delay`, and returns a handle to its result.
    ///
    /// The delay is measured on the monotonic clock, and the job never runs early. A delay of more
    /// than 584 years never ends. If the pool refuses the job, the handle returns the error.
    ///
    /// - A timer takes no room in the queue. [Cancelling](JobHandle::cancel) it frees its memory at
    ///   once.
    /// - [`join`](Self::join) does not wait for a timer until it is due.
    ///   [`shutdown`](Self::shutdown) does wait, however long that takes.
    /// - A pool's first timer starts one extra thread. An elastic pool keeps at least one worker
    ///   while it has a timer.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// let pool = millpond::ThreadPool::new(2);
    /// let (start, delay) = (Instant::now(), Duration::from_millis(10));
    /// let elapsed = pool.submit_after(delay, move || start.elapsed());
    /// assert!(elapsed.join()? >= delay);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn submit_after<F, T>(&self, delay: Duration, job: F) -> JobHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (runtime, timers) = (self.runtime(), self.timers());
        let due = timers.now().after(delay);
        let owner = TimerOwner::new(timers, due, runtime.priority());
        let (mut handle, entry, task) = RawHandle::new_owned(runtime, owner, job);
        handle.note_submitted(match timers.set(runtime, due, Timer::Job(entry, task)) {
            Ok(id) => Ok(Some(EntryId::new(id.number))),
            Err((Timer::Job(entry, _), denial)) => runtime
                .held(HeldKind::Woken)
                .deny(entry, denial)
                .map(|()| None),
            Err((Timer::Waker(_), _)) => unreachable!("a timer comes back as it went in"),
        });
        JobHandle(handle)
    }

    /// Runs `job` once every `period`, until it is cancelled or the pool is closed.
    ///
    /// The first run comes after one period. The schedule does not drift, however long each run
    /// takes. Runs never overlap, and any ticks that a slow run misses are skipped. If a run
    /// panics, the panic goes to [`on_panic`](crate::Builder::on_panic) and the schedule continues.
    ///
    /// The handle never returns `Ok`. Once the job has been stopped and its last run has ended, the
    /// handle reports it as cancelled. Dropping the handle does not stop the job, unless you have
    /// called [`cancel_on_drop`](JobHandle::cancel_on_drop).
    ///
    /// In other respects this is a timer like those of [`submit_after`](Self::submit_after).
    ///
    /// # Panics
    ///
    /// Panics if `period` is zero.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::ThreadPool::new(2);
    /// let (tick, ticks) = std::sync::mpsc::channel();
    /// let ticker = pool.submit_every(Duration::from_millis(1), move || tick.send(()).unwrap());
    /// assert_eq!(ticks.iter().take(3).count(), 3);
    /// ticker.cancel();
    /// assert!(ticker.join().unwrap_err().is_cancelled());
    /// ```
    #[track_caller]
    pub fn submit_every<F>(&self, period: Duration, job: F) -> JobHandle<()>
    where
        F: FnMut() + Send + 'static,
    {
        assert!(!period.is_zero(), "the period of a job must not be zero");
        let (runtime, timers) = (self.runtime().clone(), Arc::clone(self.timers()));
        let start = move |promise: Promise<(), DriverOwner>| {
            let task = promise.task().clone();
            let periodic = Periodic {
                job,
                context: promise.take_context(),
                promise,
                period,
                due: timers.now().after(period),
                timer: None,
                refusal: None,
                runtime,
                timers,
            };
            Driver::start_here(task, Box::new(periodic));
        };
        let owner = DriverOwner::new(self.runtime());
        let (handle, entry) = RawHandle::deferred(self.runtime(), owner, start);
        entry.run();
        JobHandle(handle)
    }
}

/// A periodic job is driven like a future that only its own timer wakes.
struct Periodic<F> {
    job: F,
    context: Option<JobContext>,
    promise: Promise<(), DriverOwner>,
    period: Duration,
    due: Time,
    /// `None` until the first timer is set.
    timer: Option<TimerId>,
    refusal: Option<RejectReason>,
    runtime: Runtime,
    timers: Arc<TimerQueue>,
}

impl<F> Periodic<F> {
    fn set_timer(&mut self, waker: &Waker) -> Poll<()> {
        match self
            .timers
            .set(&self.runtime, self.due, Timer::Waker(waker.clone()))
        {
            Ok(id) => {
                self.timer = Some(id);
                return Poll::Pending;
            }
            Err((_, Denial::Refused(RejectReason::Closed) | Denial::Discarded)) => {}
            Err((_, Denial::Refused(reason))) => self.refusal = Some(reason),
        }
        Poll::Ready(())
    }
}

impl<F: FnMut() + Send> Resumable for Periodic<F> {
    fn ends_at_close(&self) -> bool {
        true
    }

    fn resume(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.timer.is_some() {
            if let Err(payload) = run_recorded(self.context.as_ref(), &mut self.job) {
                self.runtime.reporter().report(payload);
            }
            self.due = self.due.next_tick(self.period, self.timers.now());
        }
        let set = self.set_timer(context.waker());
        set.map(|()| self.runtime.held(HeldKind::Woken).note_cancelled())
    }

    fn end(self: Box<Self>, fault: JobFault) {
        let held = self.runtime.held(HeldKind::Woken);
        drop(self.timer.and_then(|id| self.timers.remove(held, id)));
        let job = self.job;
        self.runtime.reporter().guard(|| drop(job));
        drop(self.context);
        (self.promise).fulfil(Err(self.refusal.map_or(JobError(fault), JobError::refused)));
    }
}
