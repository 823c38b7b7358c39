//! Jobs that run later, once or again and again.

use std::future;
use std::task::Poll;
use std::time::Duration;

use super::handle::JobHandle;
use super::pool::ThreadPool;
use crate::sched::run_recorded;
use crate::task::{RawHandle, Sleep, Timer};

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
    /// - A pool's timers share one extra thread. An elastic pool keeps at least one worker while it
    ///   has a timer.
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
    #[allow(
        clippy::missing_panics_doc,
        reason = "a task is not polled once it is ready"
    )]
    pub fn submit_after<F, T>(&self, delay: Duration, job: F) -> JobHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // In a pair, the timer is dropped before the job, whose destructor may wait for the pool to end.
        let once = |timer: Timer| {
            let mut waiting = Some((timer, job));
            future::poll_fn(move |_| {
                let (timer, job) = waiting.take().expect("a timer is polled once");
                timer.end();
                Poll::Ready(job())
            })
        };
        JobHandle(RawHandle::of_timer(
            self.pool(),
            self.priority(),
            self.home(),
            delay,
            false,
            once,
        ))
    }

    /// Returns a future that ends once `delay` has passed, counted from this call.
    ///
    /// It works on any executor, and needs no worker, so it ends on time however busy the pool is.
    /// Dropping it frees its timer. It never ends early, even after a shutdown, and does not itself
    /// hold one up.
    ///
    /// # Examples
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// use std::time::{Duration, Instant};
    ///
    /// let (start, delay) = (Instant::now(), Duration::from_millis(10));
    /// millpond::global().sleep(delay).await;
    /// assert!(start.elapsed() >= delay);
    /// # }
    /// ```
    pub fn sleep(&self, delay: Duration) -> impl Future<Output = ()> + Send + Sync + Unpin + use<> {
        Sleep::new(self.home(), delay)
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
        let repeat = |timer: Timer| {
            // As in `submit_after`, the timer is dropped first.
            let mut waiting = (timer, job);
            future::poll_fn(move |context| {
                let (timer, job) = &mut waiting;
                run_recorded(None, job)
                    .unwrap_or_else(|payload| timer.home().reporter.report(payload));
                timer.repeat(period, context.waker());
                Poll::Pending
            })
        };
        JobHandle(RawHandle::of_timer(
            self.pool(),
            self.priority(),
            self.home(),
            period,
            true,
            repeat,
        ))
    }
}
