//! Futures as jobs.

use futures_task::{FutureObj, Spawn, SpawnError};

use super::handle::JobHandle;
use super::pool::ThreadPool;
use crate::sched::WaitPolicy;
use crate::task::RawHandle;

/// # Running futures
impl ThreadPool {
    /// Runs `future` on the pool's workers, and returns a handle to its output.
    ///
    /// To sleep, a future can await [`sleep`](Self::sleep). The pool has no I/O reactor,
    /// so async sockets must come from a runtime that has one.
    ///
    /// - Until its first poll, the future is an ordinary job, so this waits for room as
    ///   [`submit`](Self::submit) does. After that it takes no room, and a wake-up is never
    ///   refused.
    /// - [`join`](Self::join) does not wait for a future that has not been woken.
    ///   [`shutdown`](Self::shutdown) waits until the future completes.
    /// - A pending future whose wakers have all been dropped is cancelled.
    /// - A worker that [joins](JobHandle::join) the handle polls the future, and runs the jobs whose
    ///   handles it awaits.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let six = pool.submit(|| 6);
    /// let answer = pool.spawn_future(async { six.await.unwrap() * 7 });
    /// assert_eq!(answer.join()?, 42);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn spawn_future<F>(&self, future: F) -> JobHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.queue_future(future).0
    }

    /// Also returns whether the pool has accepted the future.
    #[inline]
    fn queue_future<F>(&self, future: F) -> (JobHandle<F::Output>, bool)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (mut handle, claim) = RawHandle::of_future(
            self.pool(),
            self.priority(),
            self.home(),
            self.home().lifetime_of_futures(),
            future,
        );
        let submitted = self.pool().submit(self.lane(), claim, WaitPolicy::Forever);
        let is_accepted = submitted.is_ok();
        handle.note_submitted(submitted);
        (JobHandle(handle), is_accepted)
    }
}

/// Spawning blocks while the queue is full, and returns an error if the pool refuses the future. If
/// the future panics, the panic goes to [`on_panic`](crate::Builder::on_panic).
impl Spawn for ThreadPool {
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.queue_future(future)
            .1
            .then_some(())
            .ok_or_else(SpawnError::shutdown)
    }

    fn status(&self) -> Result<(), SpawnError> {
        self.pool().admit().map_err(|_| SpawnError::shutdown())
    }
}
