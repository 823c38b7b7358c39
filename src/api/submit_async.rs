//! Submitting from async code, which must not block its thread to wait for room.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use super::pool::ThreadPool;
use crate::base::error::{JobError, RejectReason};
use crate::base::priority::Priority;
use crate::lane::Waiter;
use crate::queue::EntryId;
use crate::sched::{Permit, Pool, hand_back};
use crate::store::job::Job;
use crate::task::{Claim, Home, Owner, RawHandle, TaskJob};

/// # Submitting from async code
impl ThreadPool {
    /// Returns a future that queues `job` and resolves to its result.
    ///
    /// Use this instead of [`submit`](Self::submit) in async code: if the queue is full, the future
    /// waits for room without blocking the thread. It works on any executor, and does not keep the
    /// pool open.
    ///
    /// Nothing is queued until the future is polled. If you drop the future before the job is
    /// queued, the job is dropped too. If you drop it later, the job still runs, unless you have
    /// called [`cancel_on_drop`](Submit::cancel_on_drop).
    ///
    /// # Errors
    ///
    /// The future resolves to a [`JobError`] if the job panicked, was cancelled or discarded, or
    /// was refused by the pool.
    ///
    /// # Examples
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = millpond::Builder::new().queue_capacity(100).build();
    /// assert_eq!(pool.submit_async(|| 6 * 7).await?, 42);
    /// # Ok(())
    /// # }
    /// ```
    pub fn submit_async<F, T>(&self, job: F) -> Submit<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit_job_async(Arc::clone(self.home()), job)
    }

    pub(crate) fn submit_job_async<T: Send + 'static>(
        &self,
        owner: impl Owner + 'static,
        job: impl TaskJob<T> + 'static,
    ) -> Submit<T> {
        Submit::new(self, owner, job, |pool, permit, job| pool.push(permit, job))
    }
}

/// Puts a job that has its room where it is to wait. A refused job stays with the caller.
type Enqueue =
    dyn FnOnce(&Pool, Permit<'_>, &mut Option<Job>) -> Result<Option<EntryId>, RejectReason> + Send;

/// A job that has yet to get room.
struct Unqueued {
    pool: Arc<Pool>,
    home: Arc<Home>,
    priority: Priority,
    waiter: Option<Waiter>,
    claim: Claim,
    /// The lock is never taken, and only makes the function `Sync`.
    enqueue: Mutex<Box<Enqueue>>,
}

/// A future that waits for room in the queue, and then for a job's result.
///
/// See [`ThreadPool::submit_async`], which returns it.
///
/// # Panics
///
/// Panics if it is polled again after it has returned the result.
#[must_use = "nothing is queued until the future is polled"]
pub struct Submit<T> {
    unqueued: Option<Unqueued>,
    handle: RawHandle<'static, T>,
}

impl<T> Submit<T> {
    pub(crate) fn new(
        pool: &ThreadPool,
        owner: impl Owner + 'static,
        job: impl TaskJob<T> + 'static,
        enqueue: impl FnOnce(
            &Pool,
            Permit<'_>,
            &mut Option<Job>,
        ) -> Result<Option<EntryId>, RejectReason>
        + Send
        + 'static,
    ) -> Self
    where
        T: Send + 'static,
    {
        let (handle, claim) = RawHandle::new(pool.pool(), pool.priority(), owner, job);
        let unqueued = Some(Unqueued {
            pool: pool.pool().to_arc(),
            home: Arc::clone(pool.home()),
            priority: pool.priority(),
            waiter: None,
            claim,
            enqueue: Mutex::new(Box::new(enqueue)),
        });
        Self { unqueued, handle }
    }

    /// Makes the future [cancel](crate::JobHandle::cancel) its job when it is dropped, even if the
    /// job is already queued.
    ///
    /// # Examples
    ///
    /// Here a timeout cancels the job too.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = millpond::ThreadPool::new(1);
    /// let endless = pool.submit_async(|| while !millpond::is_cancelled() {});
    /// let timeout = Duration::from_millis(10);
    /// assert!(tokio::time::timeout(timeout, endless.cancel_on_drop()).await.is_err());
    /// pool.join(); // Returns, because the job was cancelled.
    /// # Ok(())
    /// # }
    /// ```
    pub fn cancel_on_drop(mut self) -> Self {
        self.handle.cancel_on_drop();
        self
    }
}

impl<T> Future for Submit<T> {
    type Output = Result<T, JobError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(unqueued) = &mut self.unqueued {
            let pool = Arc::clone(&unqueued.pool);
            let (lane, start_clock) = (pool.lanes.get(unqueued.priority), || {
                unqueued.home.start_clock(&pool)
            });
            let permit =
                ready!(pool.poll_reserve(lane, &mut unqueued.waiter, context.waker(), start_clock));
            let Unqueued { claim, enqueue, .. } = self.unqueued.take().expect("it was just there");
            let enqueue = enqueue.into_inner().unwrap_or_else(PoisonError::into_inner);
            let mut job = Some(Job::new(claim));
            let submitted = permit.and_then(|permit| enqueue(&pool, permit, &mut job));
            self.handle
                .note_submitted(submitted.map_err(|reason| hand_back(job, reason)));
        }
        self.handle.poll(context)
    }
}

impl<T> fmt::Debug for Submit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submit")
            .field("is_queued", &self.unqueued.is_none())
            .field("is_finished", &self.handle.is_finished())
            .finish()
    }
}

// As for a handle: it shows either a whole result or none.
impl<T> UnwindSafe for Submit<T> {}
impl<T> RefUnwindSafe for Submit<T> {}
