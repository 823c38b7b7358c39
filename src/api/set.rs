//! A group of jobs whose results are taken as they end.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, future};

use crate::api::pool::ThreadPool;
use crate::base::error::JobError;
use crate::task::Unordered;

/// # Sets of jobs
impl ThreadPool {
    /// Creates an empty [`JobSet`], which gives you its jobs' results as they finish.
    ///
    /// The set's jobs run on this pool, at the priority of this clone.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut set = millpond::global().job_set();
    /// for n in 1..=3 {
    ///     set.submit(move || n * n);
    /// }
    /// let mut sum = 0;
    /// while let Some(square) = set.join_next() {
    ///     sum += square?;
    /// }
    /// assert_eq!(sum, 14);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn job_set<T: Send + 'static>(&self) -> JobSet<T> {
        JobSet {
            jobs: Unordered::new(),
            pool: self.clone(),
        }
    }
}

/// A group of jobs whose results you take in the order in which they finish.
///
/// Create one with [`ThreadPool::job_set`]. Every job yields exactly one result, even if it panics,
/// is cancelled or is refused.
///
/// Dropping the set [cancels](Self::cancel_all) its jobs. Until then it keeps the pool open, as a
/// clone of the pool does.
///
/// # Examples
///
/// ```
/// let mut set = millpond::global().job_set();
/// set.submit(|| 1);
/// set.submit(|| panic!("out of ink"));
///
/// let results = Vec::from_iter(std::iter::from_fn(|| set.join_next()));
/// assert_eq!(results.len(), 2);
/// assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
/// ```
#[must_use = "dropping a set cancels its jobs"]
pub struct JobSet<T> {
    jobs: Unordered<'static, T>,
    pool: ThreadPool,
}

impl<T: Send + 'static> JobSet<T> {
    /// Queues `job`, and adds it to the set.
    ///
    /// If the queue is full, this blocks until there is room, as [`ThreadPool::submit`] does.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut set = millpond::global().job_set();
    /// set.submit(|| 6 * 7);
    /// assert_eq!(set.len(), 1);
    /// ```
    pub fn submit<F>(&mut self, job: F)
    where
        F: FnOnce() -> T + Send + 'static,
    {
        (self.jobs).insert(|notice| self.pool.submit(notice.attach(job)).0);
    }
}

impl<T> JobSet<T> {
    /// Blocks until any job has finished, removes it from the set and returns its result.
    ///
    /// Returns `None` if the set is empty.
    ///
    /// On a worker of the same pool, if no job has finished, this runs the set's oldest waiting job
    /// itself. It never runs a job from outside the set.
    ///
    /// # Errors
    ///
    /// The result is a [`JobError`] if the job panicked, was cancelled or discarded, or was refused
    /// by the pool.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut set = millpond::global().job_set();
    /// set.submit(|| 6 * 7);
    /// assert_eq!(set.join_next().transpose()?, Some(42));
    /// assert!(set.join_next().is_none());
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn join_next(&mut self) -> Option<Result<T, JobError>> {
        self.jobs.join_next()
    }

    /// Like [`join_next`](Self::join_next), but waits without blocking the thread.
    ///
    /// It works on any executor, and never runs a job itself. It is cancel-safe: if you drop the
    /// future, no result is lost.
    ///
    /// # Errors
    ///
    /// The result is a [`JobError`] in the same cases as for `join_next`.
    ///
    /// # Examples
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut set = millpond::global().job_set();
    /// set.submit(|| 6 * 7);
    /// assert_eq!(set.join_next_async().await.transpose()?, Some(42));
    /// assert!(set.join_next_async().await.is_none());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn join_next_async(&mut self) -> Option<Result<T, JobError>> {
        future::poll_fn(|context| self.jobs.poll_next(context)).await
    }

    /// [Cancels](crate::JobHandle::cancel) every job that is in the set now.
    ///
    /// The jobs stay in the set. One that had started yields its own result, and any other yields
    /// an error. Jobs that you submit later run as usual.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut set = millpond::global().job_set();
    /// set.submit(|| while !millpond::is_cancelled() {});
    /// set.cancel_all();
    /// assert!(set.join_next().is_some());
    /// ```
    pub fn cancel_all(&self) {
        self.jobs.cancel_all();
    }

    /// Returns the number of jobs whose results have not been taken yet.
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// Returns `true` if every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> fmt::Debug for JobSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobSet").field("len", &self.len()).finish()
    }
}

// As for a handle: it shows either a whole result or none.
impl<T> UnwindSafe for JobSet<T> {}
impl<T> RefUnwindSafe for JobSet<T> {}
