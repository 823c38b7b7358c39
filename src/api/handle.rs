//! Jobs with a result.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::api::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::base::error::{JobError, Rejected};
use crate::sched::WaitPolicy;
use crate::task::{Owner, RawHandle, TaskJob};

/// # Getting a job's result
impl ThreadPool {
    /// Queues `job`, and returns a handle to its result.
    ///
    /// If the queue is full, this blocks until there is room, as [`execute`](Self::execute) does.
    /// If the pool refuses the job, the handle returns the error.
    ///
    /// The call allocates at most once. It usually does not allocate at all if `job` and its result
    /// each take up to 1 KiB and are aligned to at most 64.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let handle = pool.submit(|| 6 * 7);
    /// assert_eq!(handle.join()?, 42);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn submit<F, T>(&self, job: F) -> JobHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit_job(Arc::clone(self.home()), job)
    }

    #[inline]
    pub(crate) fn submit_job<T: Send + 'static>(
        &self,
        owner: impl Owner + 'static,
        job: impl TaskJob<T> + 'static,
    ) -> JobHandle<T> {
        let (mut handle, claim) = RawHandle::new(self.pool(), self.priority(), owner, job);
        handle.note_submitted(self.pool().submit(self.lane(), claim, WaitPolicy::Forever));
        JobHandle(handle)
    }

    /// Queues `job` if there is room now, and returns a handle to its result.
    ///
    /// # Errors
    ///
    /// Returns the job in a [`Rejected`] if the queue is full, the pool is closed, or the pool has
    /// no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().queue_capacity(100).build();
    /// let handle = pool.try_submit(|| 6 * 7)?;
    /// assert_eq!(handle.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_submit<F, T>(&self, job: F) -> Result<JobHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.try_submit_job(Arc::clone(self.home()), job)
    }

    pub(crate) fn try_submit_job<F, T>(
        &self,
        owner: impl Owner + 'static,
        job: F,
    ) -> Result<JobHandle<T>, Rejected<F>>
    where
        F: TaskJob<T> + 'static,
        T: Send + 'static,
    {
        let queue = |claim| self.pool().submit(self.lane(), claim, WaitPolicy::Never);
        RawHandle::try_submit(self.pool(), self.priority(), owner, job, queue).map(JobHandle)
    }
}

/// A handle to a job's result, which you can [`join`](Self::join), or `.await` on any executor.
///
/// Dropping the handle does not cancel the job, unless you have called
/// [`cancel_on_drop`](Self::cancel_on_drop). If a job without a handle panics, the panic goes to
/// [`on_panic`](crate::Builder::on_panic).
///
/// A handle does not keep the pool open. It can keep up to 4 KiB allocated, because its job shares
/// a chunk of memory with other jobs.
///
/// # Examples
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = millpond::ThreadPool::new(2);
/// let handle = pool.submit(|| 6 * 7);
/// assert_eq!(handle.await?, 42);
/// # Ok(())
/// # }
/// ```
pub struct JobHandle<T>(pub(crate) RawHandle<'static, T>);

impl<T> JobHandle<T> {
    /// Blocks until the job has finished, and returns its result.
    ///
    /// A job may join another job of the same pool. If the other job has not started, the waiting
    /// worker runs it, and never runs an unrelated job. That worker runs a timer once it is due, a
    /// keyed job after the earlier jobs of its key, and a future each time it is woken.
    ///
    /// The worker does not run the jobs that such a future awaits, so they need a free worker. If
    /// every worker is joining such a future, the pool deadlocks.
    ///
    /// # Errors
    ///
    /// Returns a [`JobError`] if the job panicked, was cancelled or discarded, or was refused by
    /// the pool.
    ///
    /// # Panics
    ///
    /// Panics if `.await` has already taken the result. It also panics in two cases where the wait
    /// could never end:
    ///
    /// - The job is waiting for the [key](crate::Keyed) that the caller is running under.
    /// - The caller is a [handler](crate::HandlerPool), and this is an unfinished reply from its
    ///   own pool.
    ///
    /// # Examples
    ///
    /// One worker is enough for a job that waits for another.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(1);
    /// let same_pool = pool.clone();
    /// let parent = pool.submit(move || same_pool.submit(|| 20).join().unwrap() + 1);
    /// assert_eq!(parent.join()?, 21);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn join(self) -> Result<T, JobError> {
        self.0.join()
    }

    /// Blocks for at most `timeout`, and returns `true` if the job has finished.
    ///
    /// Unlike [`join`](Self::join), this never runs the job itself.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let pool = millpond::ThreadPool::new(1);
    /// let handle = pool.submit(|| 6 * 7);
    /// while !handle.wait_timeout(Duration::from_secs(1)) {
    ///     println!("still working");
    /// }
    /// assert_eq!(handle.join()?, 42);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.0.wait(Deadline::after(timeout))
    }

    /// Cancels the job, and returns `true` if this call dropped it.
    ///
    /// A job that has not started is dropped on the calling thread, and its room in the queue is
    /// free at once. [`ThreadPool::join`] does not wait for that drop.
    ///
    /// A job that is running is not interrupted. It can check [`is_cancelled`](crate::is_cancelled)
    /// and return early.
    ///
    /// A future or a periodic job is dropped by this call if it is between two runs. Otherwise it
    /// is dropped when its current run returns.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let pool = millpond::ThreadPool::new(1);
    /// let handle = pool.submit_after(Duration::from_secs(3600), || 6 * 7);
    /// assert!(handle.cancel());
    /// assert!(handle.join().unwrap_err().is_cancelled());
    /// ```
    pub fn cancel(&self) -> bool {
        self.0.cancel()
    }

    /// Makes the handle [`cancel`](Self::cancel) its job when the handle is dropped.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let pool = millpond::ThreadPool::new(1);
    /// let reminder = pool.submit_after(Duration::from_secs(60), || ()).cancel_on_drop();
    /// drop(reminder);
    /// assert_eq!(pool.stats().scheduled, 0);
    /// ```
    #[must_use = "the job is cancelled as soon as the handle is dropped"]
    pub fn cancel_on_drop(mut self) -> Self {
        self.0.cancel_on_drop();
        self
    }

    /// Returns `true` if the job has finished, so that [`join`](Self::join) would not block.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

/// Awaiting the handle gives the same result as [`join`](JobHandle::join), but never runs the job
/// itself. Polling it again after it has returned the result panics.
impl<T> Future for JobHandle<T> {
    type Output = Result<T, JobError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context)
    }
}

impl<T> fmt::Debug for JobHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobHandle")
            .field("is_finished", &self.is_finished())
            .finish()
    }
}

// A handle shows either a whole result or none.
impl<T> UnwindSafe for JobHandle<T> {}
impl<T> RefUnwindSafe for JobHandle<T> {}
