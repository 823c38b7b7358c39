//! Jobs without a result.

use std::panic;
use std::time::Duration;

use super::pool::ThreadPool;
use crate::base::error::{RejectReason, Rejected};
use crate::base::unwind;
use crate::sched::WaitPolicy;
use crate::thread::stack::nest;

/// How many jobs of a batch are pulled before they are queued.
const CHUNK_LEN: usize = 128;

/// # Running jobs
impl ThreadPool {
    /// Queues `job` to run on a worker.
    ///
    /// If the queue is [full](crate::Builder::queue_capacity), this blocks until there is room. The
    /// pool's own workers never block here: their jobs go over the capacity instead.
    ///
    /// If the job panics, [`panic_count`](Self::panic_count) rises and the worker carries on. To
    /// get the job's result or its panic, use [`submit`](Self::submit).
    ///
    /// Small closures need no allocation of their own. One of up to 48 bytes, aligned to at most 8,
    /// is stored in the queue itself. One of up to 1 KiB, aligned to at most 64, goes into memory
    /// that the pool reuses. Any other is boxed.
    ///
    /// # Panics
    ///
    /// Panics if the pool is closed, or if it has no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// pool.execute(move || sender.send(6 * 7).unwrap());
    /// assert_eq!(receiver.recv(), Ok(42));
    /// ```
    #[inline]
    #[track_caller]
    pub fn execute<F>(&self, job: F)
    where
        F: FnOnce() + Send + 'static,
    {
        if let Err(rejected) = self.pool().submit(self.lane(), job, WaitPolicy::Forever) {
            // The job's destructor may submit another, which is refused too, and so on.
            refused(nest(|| rejected.without_job()).reason);
        }
    }

    /// Queues `job` if there is room now, without blocking.
    ///
    /// # Errors
    ///
    /// Returns the job in a [`Rejected`] if the queue is full, the pool is closed, or the pool has
    /// no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().num_threads(1).queue_capacity(1).build();
    /// let (release, gate) = std::sync::mpsc::channel();
    /// pool.execute(move || gate.recv().unwrap()); // Occupies the worker.
    /// pool.execute(|| ()); // Fills the queue.
    ///
    /// let rejected = pool.try_execute(|| println!("hello")).unwrap_err();
    /// assert!(rejected.is_full());
    /// rejected.into_inner()(); // Run the job on this thread instead.
    /// release.send(())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_execute<F>(&self, job: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.pool()
            .submit(self.lane(), job, WaitPolicy::Never)
            .map(drop)
    }

    /// Queues `job`, and blocks for at most `timeout` if the queue is full.
    ///
    /// The timeout limits only the wait for room, not the job. As with [`execute`](Self::execute),
    /// the pool's own workers go over the capacity instead of waiting.
    ///
    /// # Errors
    ///
    /// Returns the job in a [`Rejected`] if the queue is still full after `timeout`, the pool is
    /// closed, or the pool has no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::Builder::new().queue_capacity(100).build();
    /// let queued = pool.execute_timeout(|| println!("hello"), Duration::from_millis(50));
    /// assert!(queued.is_ok());
    /// ```
    pub fn execute_timeout<F>(&self, job: F, timeout: Duration) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.pool()
            .submit(self.lane(), job, WaitPolicy::For(timeout))
            .map(drop)
    }

    /// Queues many jobs, at less cost than calling [`execute`](Self::execute) for each.
    ///
    /// The jobs share the work of claiming queue slots and waking workers. Otherwise each is queued
    /// as by `execute`.
    ///
    /// This takes up to 128 jobs from the iterator before it queues any of them, so the iterator
    /// must not wait for a job that it has yielded.
    ///
    /// # Panics
    ///
    /// Panics if the pool is closed, or if it has no worker and cannot start one. The jobs that
    /// have not been queued by then are dropped.
    ///
    /// If the iterator panics, the jobs that it has yielded are still queued, and then the panic
    /// continues.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.execute_batch((0..1000).map(|n| move || assert!(n < 1000)));
    /// pool.join();
    /// assert_eq!(pool.stats().completed, 1000);
    /// ```
    #[track_caller]
    pub fn execute_batch<I>(&self, jobs: I)
    where
        I: IntoIterator,
        I::Item: FnOnce() + Send + 'static,
    {
        let mut jobs = jobs.into_iter();
        let mut chunk = Vec::new();
        loop {
            let next = jobs.by_ref().take(CHUNK_LEN);
            let pulled = unwind::catch(|| self.pool().pack_all(next, &mut chunk));
            if let Err(reason) = self.pool().submit_all(self.lane(), &mut chunk) {
                nest(|| chunk.into_iter().for_each(unwind::drop_quietly));
                refused(reason);
            }
            if let Err(payload) = pulled {
                panic::resume_unwind(payload);
            }
            if chunk.len() < CHUNK_LEN {
                return;
            }
            chunk.clear();
        }
    }
}

#[cold]
#[track_caller]
pub(crate) fn refused(reason: RejectReason) -> ! {
    panic!("the job was refused: {reason}");
}
