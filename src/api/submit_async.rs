//! Submitting from async code, which must not block its thread to wait for room.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use super::pool::ThreadPool;
use crate::base::error::{JobError, RejectReason};
use crate::lane::{Room, Waiter};
use crate::queue::EntryId;
use crate::sched::{Pool, hand_back};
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
        let (priority, mut waiter) = (self.priority(), None);
        let enqueue: Box<Enqueue> = Box::new(move |pool, job, waker, join_line| {
            let lane = pool.lanes.get(priority);
            let permit = ready!(pool.poll_reserve(&lane.room, &mut waiter, waker, join_line))?;
            Poll::Ready(pool.push(lane, permit, job))
        });
        Submit::new(self, owner, job, enqueue)
    }
}

/// Puts a job where it is to wait, once it has room. The last argument makes a place in a line for that. A refused
/// job stays with the caller.
pub(crate) type Enqueue = dyn FnMut(
        &Pool,
        &mut Option<Job>,
        &Waker,
        &dyn Fn(&Arc<Room>) -> Waiter,
    ) -> Poll<Result<Option<EntryId>, RejectReason>>
    + Send;

/// A job that has yet to get room.
struct Unqueued {
    pool: Arc<Pool>,
    home: Arc<Home>,
    /// It leaves the line before the job is dropped. The lock is never taken, and only makes the function `Sync`.
    enqueue: Mutex<Box<Enqueue>>,
    claim: Option<Claim>,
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
        enqueue: Box<Enqueue>,
    ) -> Self
    where
        T: Send + 'static,
    {
        let (handle, claim) = RawHandle::new(pool.pool(), pool.priority(), owner, job);
        let unqueued = Some(Unqueued {
            pool: pool.pool().to_arc(),
            home: Arc::clone(pool.home()),
            enqueue: Mutex::new(enqueue),
            claim: Some(claim),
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
        if let Some(Unqueued {
            pool,
            home,
            enqueue,
            claim,
        }) = &mut self.unqueued
        {
            let enqueue = enqueue.get_mut().unwrap_or_else(PoisonError::into_inner);
            let join_line = |room: &Arc<Room>| room.future_waiter(|| home.start_clock());
            let mut job = claim.take().map(Job::new);
            let Poll::Ready(submitted) = enqueue(pool, &mut job, context.waker(), &join_line)
            else {
                *claim = job.map(Job::into_inner);
                return Poll::Pending;
            };
            self.unqueued = None;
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
