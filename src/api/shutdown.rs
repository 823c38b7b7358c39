//! Waiting for a pool, and ending it.

use std::time::Duration;
use std::{future, mem};

use super::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::sched::Pool;

/// # Waiting and shutting down
impl ThreadPool {
    /// Blocks until no job is queued or running. The pool stays usable.
    ///
    /// When this returns, the values that the jobs captured have been dropped and the
    /// [counters](Self::stats) are up to date. If several threads are waiting, all of them return,
    /// even if the first to return submits more work.
    ///
    /// This waits for keyed jobs too. It does not wait for a timer that is not yet due, or for a
    /// future that has not been woken.
    ///
    /// # Panics
    ///
    /// Panics if called on one of this pool's own workers or inside one of its forks, where it
    /// would wait for itself.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let handle = pool.submit(|| 6 * 7);
    /// pool.join();
    /// assert!(handle.is_finished());
    /// ```
    #[track_caller]
    pub fn join(&self) {
        self.join_until(Deadline::NEVER);
    }

    /// Like [`join`](Self::join), but blocks for at most `timeout`.
    ///
    /// Returns `true` if the pool became idle in time.
    ///
    /// # Panics
    ///
    /// Panics if called on one of this pool's own workers or inside one of its forks.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.execute_batch((0..100).map(|_| || ()));
    /// while !pool.join_timeout(Duration::from_secs(1)) {
    ///     println!("{} jobs to go", pool.queued_count());
    /// }
    /// assert_eq!(pool.stats().completed, 100);
    /// ```
    #[track_caller]
    pub fn join_timeout(&self, timeout: Duration) -> bool {
        self.join_until(Deadline::after(timeout))
    }

    /// A timer that is due counts as queued, even if the timer thread has yet to get to it.
    #[track_caller]
    fn join_until(&self, deadline: Deadline) -> bool {
        let jobs_fired = || self.home().catch_up(self.pool());
        let mut fired = jobs_fired();
        while self.pool().join(deadline) {
            if mem::replace(&mut fired, jobs_fired()) == fired {
                return true;
            }
        }
        false
    }

    /// Stops accepting jobs, and returns at once.
    ///
    /// The workers run the jobs that were already accepted, and then exit. Meanwhile:
    ///
    /// - Callers that are waiting for room in the queue are refused.
    /// - The pool's own jobs may still submit more jobs.
    /// - Timers still run when they are due, and futures run to completion.
    /// - Periodic jobs are cancelled.
    ///
    /// # Panics
    ///
    /// Panics if this is the [global](crate::global()) pool.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let accepted = pool.submit(|| 1);
    /// pool.close();
    /// assert!(pool.submit(|| 2).join().unwrap_err().is_closed());
    /// assert_eq!(accepted.join()?, 1);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    #[track_caller]
    pub fn close(&self) {
        self.closable_pool().close();
    }

    #[track_caller]
    fn closable_pool(&self) -> &Pool {
        assert!(
            !self.pool().config.is_global,
            "the global pool cannot be closed, since other crates may rely on it"
        );
        self.pool()
    }

    /// Returns `true` if the pool has been closed or shut down.
    pub fn is_closed(&self) -> bool {
        !self.pool().is_open()
    }

    /// [Closes](Self::close) the pool, and blocks until its jobs have run and its workers have
    /// exited.
    ///
    /// This includes the destructors of the workers' thread-locals. On one of the pool's own
    /// workers, it only closes the pool and does not wait.
    ///
    /// You may call the shutdown methods more than once, and in any order.
    ///
    /// On Windows, do not call this from a thread-local's destructor. No thread can exit while such
    /// a destructor runs, so the call hangs, as a `join` of a thread does.
    ///
    /// # Panics
    ///
    /// Panics if this is the [global](crate::global()) pool.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.execute(|| ());
    /// pool.shutdown();
    /// assert_eq!((pool.stats().completed, pool.stats().threads), (1, 0));
    /// ```
    #[track_caller]
    pub fn shutdown(&self) {
        self.close();
        self.pool().wait_until_ended(Deadline::NEVER);
    }

    /// [Closes](Self::close) the pool now, and returns a future that ends when
    /// [`shutdown`](Self::shutdown) would return.
    ///
    /// The future works on any executor. Dropping it does not reopen the pool. On one of the pool's
    /// own workers, it ends at once.
    ///
    /// # Panics
    ///
    /// Panics if this is the [global](crate::global()) pool.
    ///
    /// # Examples
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.execute(|| ());
    /// pool.shutdown_async().await;
    /// assert_eq!((pool.stats().completed, pool.stats().threads), (1, 0));
    /// # }
    /// ```
    #[track_caller]
    pub fn shutdown_async(&self) -> impl Future<Output = ()> + Send + Sync + Unpin + use<> {
        self.close();
        let (pool, mut watch) = (self.pool().to_arc(), None);
        future::poll_fn(move |context| pool.poll_ended(&mut watch, context.waker()))
    }

    /// Like [`shutdown`](Self::shutdown), but blocks for at most `timeout`.
    ///
    /// Returns `true` if the workers have exited. If they have not, they go on running the
    /// remaining jobs. On one of the pool's own workers, this closes the pool and returns `false`
    /// at once.
    ///
    /// If every worker has reached its last step in time, the call gives the threads 50 ms to exit,
    /// even if that goes past `timeout`.
    ///
    /// # Panics
    ///
    /// Panics if this is the [global](crate::global()) pool.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.submit_after(Duration::from_secs(3600), || println!("an hour later"));
    ///
    /// // The timer keeps the workers from exiting, so give up on it.
    /// assert!(!pool.shutdown_timeout(Duration::from_millis(10)));
    /// assert_eq!(pool.shutdown_now(), 1);
    /// ```
    #[track_caller]
    pub fn shutdown_timeout(&self, timeout: Duration) -> bool {
        self.close();
        self.pool().wait_until_ended(Deadline::after(timeout))
    }

    /// Closes the pool, discards the jobs that are waiting, and returns how many there were.
    ///
    /// Timers, keyed jobs and pending futures are discarded too. The jobs are dropped on the
    /// calling thread, and their handles report them as cancelled. Anything that their destructors
    /// or the running jobs submit afterwards is also dropped.
    ///
    /// Running jobs are not interrupted, but [`is_cancelled`](crate::is_cancelled) returns `true`
    /// in them. To wait for them, call [`shutdown`](Self::shutdown) next.
    ///
    /// # Panics
    ///
    /// Panics if this is the [global](crate::global()) pool.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.execute_batch((0..100).map(|_| || ()));
    /// let dropped = pool.shutdown_now();
    /// pool.shutdown();
    /// assert_eq!(dropped + pool.stats().completed, 100);
    /// ```
    #[track_caller]
    pub fn shutdown_now(&self) -> usize {
        self.closable_pool().discard()
    }
}
