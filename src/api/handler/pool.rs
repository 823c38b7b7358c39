//! A pool that takes typed messages, with state on each worker.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::owner::ReplyOwner;
use crate::api::forward::forward_lifecycle;
use crate::api::handle::JobHandle;
use crate::api::pool::ThreadPool;
use crate::api::submit_async::Submit;
use crate::base::error::Rejected;
use crate::sched::WaitPolicy;
use crate::store::job::Work;
use crate::task::TaskJob;
use crate::thread::context::with_worker_state;

pub(super) type Handler<M, R> = Box<dyn FnMut(M) -> R>;

/// As large as the message alone, since the handler is found through the worker.
struct Envelope<M, R>(M, PhantomData<fn() -> R>);

impl<M: Send + 'static, R: 'static> TaskJob<R> for Envelope<M, R> {
    #[inline]
    fn call(self) -> R {
        with_worker_state(|handler: &mut Handler<M, R>| handler(self.0))
    }
}

impl<M: Send + 'static, R: 'static> Work for Envelope<M, R> {
    #[inline]
    fn run(self) {
        self.call();
    }
}

/// A pool that takes messages instead of closures, and keeps state on each worker.
///
/// Each worker owns a *handler*: a closure that takes a message of type `M` and replies with an
/// `R`. A handler can own something that is costly to make, such as a database connection. Create
/// the pool with [`Builder::build_handlers`](crate::Builder::build_handlers), or with
/// [`build_replying`](crate::Builder::build_replying) if you want replies.
///
/// Clones share one pool. Dropping the last clone blocks until the remaining messages have been
/// handled and the handlers have been dropped. [`Builder::on_drop`](crate::Builder::on_drop) can
/// change that.
///
/// # Examples
///
/// ```
/// let pool = millpond::Builder::new().build_replying(|_index| {
///     let mut buffer = String::new(); // Each worker reuses its own buffer.
///     Ok(move |word: &str| {
///         buffer.clear();
///         buffer.extend(word.chars().rev());
///         buffer == word
///     })
/// })?;
/// assert!(pool.submit("level").join()?);
///
/// pool.shutdown();
/// assert_eq!(pool.stats().completed, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct HandlerPool<M, R = ()> {
    pool: ThreadPool,
    /// Invariant: a message is queued with exactly the types that the handlers have.
    _types: PhantomData<fn(Handler<M, R>)>,
}

impl<M: Send + 'static, R: Send + 'static> HandlerPool<M, R> {
    /// Queues `message` for the next free handler, and ignores the reply.
    ///
    /// If the queue is full, this blocks until there is room. The message is stored in the same way
    /// as a closure is by [`ThreadPool::execute`].
    ///
    /// If an elastic pool has no worker, this first waits until a new worker's factory has
    /// returned. So does every other method that queues a message.
    ///
    /// # Errors
    ///
    /// Returns the message in a [`Rejected`] if the pool is closed, or if it has no worker and
    /// cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().build_handlers(|_| Ok(|n: u32| println!("{n}")))?;
    /// pool.send(1)?;
    /// pool.close();
    /// assert_eq!(pool.send(2).unwrap_err().into_inner(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn send(&self, message: M) -> Result<(), Rejected<M>> {
        self.post(message, WaitPolicy::Forever)
    }

    /// Like [`send`](Self::send), but queues `message` only if there is room now.
    ///
    /// # Errors
    ///
    /// Returns the message in a [`Rejected`] if the queue is full, the pool is closed, or the pool
    /// has no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let builder = millpond::Builder::new().queue_capacity(100);
    /// let pool = builder.build_handlers(|_| Ok(|n: u32| println!("{n}")))?;
    /// assert!(pool.try_send(7).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_send(&self, message: M) -> Result<(), Rejected<M>> {
        self.post(message, WaitPolicy::Never)
    }

    /// Like [`send`](Self::send), but blocks for at most `timeout` if the queue is full.
    ///
    /// # Errors
    ///
    /// Returns the message in a [`Rejected`] if the queue is still full after `timeout`, the pool
    /// is closed, or the pool has no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let builder = millpond::Builder::new().queue_capacity(100);
    /// let pool = builder.build_handlers(|_| Ok(|n: u32| println!("{n}")))?;
    /// assert!(pool.send_timeout(7, Duration::from_millis(50)).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send_timeout(&self, message: M, timeout: Duration) -> Result<(), Rejected<M>> {
        self.post(message, WaitPolicy::For(timeout))
    }

    /// Queues `message`, and returns a handle to the reply.
    ///
    /// If the queue is full, this blocks until there is room. If the handler panics, or the message
    /// is cancelled or refused, the handle returns an error that says which.
    ///
    /// A handler may submit to its own pool, but must not wait for the reply:
    /// [`join`](JobHandle::join) panics there unless the reply is already finished.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().build_replying(|_| Ok(|text: String| text.len()))?;
    /// assert_eq!(pool.submit("four".into()).join()?, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit(&self, message: M) -> JobHandle<R> {
        let envelope = Envelope(message, PhantomData);
        self.pool.submit_job(self.owner(), envelope)
    }

    /// Like [`submit`](Self::submit), but queues `message` only if there is room now.
    ///
    /// # Errors
    ///
    /// Returns the message in a [`Rejected`] if the queue is full, the pool is closed, or the pool
    /// has no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let builder = millpond::Builder::new().queue_capacity(100);
    /// let pool = builder.build_replying(|_| Ok(|n: u32| n * n))?;
    /// assert_eq!(pool.try_submit(7)?.join()?, 49);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_submit(&self, message: M) -> Result<JobHandle<R>, Rejected<M>> {
        let envelope = Envelope(message, PhantomData);
        let submitted = self.pool.try_submit_job(self.owner(), envelope);
        submitted.map_err(|rejected| rejected.map(|envelope| envelope.0))
    }

    /// Returns a future that queues `message` and resolves to the reply.
    ///
    /// It waits for room without blocking the thread, as [`ThreadPool::submit_async`] does.
    ///
    /// # Errors
    ///
    /// The future resolves to a [`JobError`](crate::JobError) if the handler panicked, or if the
    /// message was cancelled, discarded or refused.
    ///
    /// # Examples
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = millpond::Builder::new().build_replying(|_| Ok(|n: u32| n * n))?;
    /// assert_eq!(pool.submit_async(7).await?, 49);
    /// # Ok(())
    /// # }
    /// ```
    pub fn submit_async(&self, message: M) -> Submit<R> {
        let envelope = Envelope(message, PhantomData);
        self.pool.submit_job_async(self.owner(), envelope)
    }

    fn owner(&self) -> ReplyOwner {
        ReplyOwner(Arc::clone(self.pool.home()))
    }

    #[inline]
    fn post(&self, message: M, wait: WaitPolicy<'_>) -> Result<(), Rejected<M>> {
        let envelope = Envelope::<M, R>(message, PhantomData);
        let posted = self.pool.pool().submit(self.pool.lane(), envelope, wait);
        posted
            .map(drop)
            .map_err(|rejected| rejected.map(|envelope| envelope.0))
    }
}

impl<M, R> HandlerPool<M, R> {
    pub(super) fn new(pool: ThreadPool) -> Self {
        let _types = PhantomData;
        Self { pool, _types }
    }

    /// Changes the number of workers, as [`ThreadPool::set_num_threads`] does.
    ///
    /// This does not wait for the factories of the new workers. If a factory fails, its error goes
    /// to [`on_panic`](crate::Builder::on_panic) and the other workers carry on. When the pool
    /// shrinks, each surplus worker finishes its current message and then drops its handler.
    ///
    /// # Panics
    ///
    /// Panics if `num_threads` is 0, or if a thread cannot be started.
    ///
    /// # Examples
    ///
    /// ```
    /// let builder = millpond::Builder::new().num_threads(1);
    /// let mut pool = builder.build_handlers(|_| Ok(|_: u32| ()))?;
    /// pool.set_num_threads(4);
    /// assert_eq!(pool.stats().threads, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn set_num_threads(&mut self, num_threads: usize) {
        self.pool.set_num_threads(num_threads);
    }

    forward_lifecycle!();
}

impl<M, R> Clone for HandlerPool<M, R> {
    fn clone(&self) -> Self {
        Self::new(self.pool.clone())
    }
}

impl<M, R> fmt::Debug for HandlerPool<M, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HandlerPool").field(&self.stats()).finish()
    }
}
