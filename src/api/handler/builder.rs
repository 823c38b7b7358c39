//! The way to make a handler pool.

use std::any::Any;
use std::error::Error;
use std::sync::Arc;

use super::pool::{Handler, HandlerPool};
use super::rebuild::Rebuilding;
use crate::api::builder::Builder;
use crate::api::pool::ThreadPool;
use crate::base::config::OnDrop;
use crate::base::error::{BoxError, BuildError};

/// # Starting a pool with state on each worker
impl Builder {
    /// Starts a [`HandlerPool`], in which each worker has its own handler for messages.
    ///
    /// Each worker calls `factory` with its index, and passes messages to the closure that
    /// `factory` returns. That handler is made, used and dropped on one thread, so it need not be
    /// `Send`. This call waits until the factories of the first workers have returned.
    ///
    /// If a handler panics, the panic is counted and goes to [`on_panic`](Self::on_panic). The same
    /// handler then takes the next message, unless you set
    /// [`rebuild_on_panic`](Self::rebuild_on_panic).
    ///
    /// If `factory` fails later, while the pool is growing, that worker fails to start. The error
    /// then goes to `on_panic`, as a `Box<dyn Error + Send + Sync>`.
    ///
    /// # Errors
    ///
    /// Returns an error for any of the reasons that [`try_build`](Self::try_build) does, or if
    /// `factory` fails for one of the first workers. The factory's own error is then the
    /// [`source`](Error::source).
    ///
    /// # Examples
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let pool = millpond::Builder::new().num_threads(2).build_handlers(|index| {
    ///     let mut log = std::io::BufWriter::new(std::io::stdout());
    ///     writeln!(log, "worker {index} is up")?;
    ///     Ok(move |line: String| writeln!(log, "{line}").unwrap())
    /// })?;
    /// pool.send("hello".into())?;
    /// pool.shutdown();
    /// assert_eq!(pool.stats().completed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build_handlers<M, F, H>(self, factory: F) -> Result<HandlerPool<M>, BuildError>
    where
        M: Send + 'static,
        F: Fn(usize) -> Result<H, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
        H: FnMut(M) + 'static,
    {
        self.build_replying(factory)
    }

    /// Like [`build_handlers`](Self::build_handlers), but the handlers return a reply.
    ///
    /// Use [`HandlerPool::submit`] to get a handle to the reply.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as `build_handlers`.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().num_threads(1).build_replying(|_index| {
    ///     let mut total = 0;
    ///     Ok(move |amount: u64| {
    ///         total += amount;
    ///         total
    ///     })
    /// })?;
    /// pool.send(40)?;
    /// assert_eq!(pool.submit(2).join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build_replying<M, R, F, H>(self, factory: F) -> Result<HandlerPool<M, R>, BuildError>
    where
        M: Send + 'static,
        R: Send + 'static,
        F: Fn(usize) -> Result<H, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
        H: FnMut(M) -> R + 'static,
    {
        let (rebuilds, reporter) = (self.config.rebuild_on_panic, self.config.reporter.clone());
        let factory = Arc::new(factory);
        let make = move |index| -> Result<Handler<M, R>, BoxError> {
            if !rebuilds {
                return Ok(Box::new(factory(index)?));
            }
            let factory = Arc::clone(&factory);
            let mut handler = Rebuilding::new(move || factory(index), reporter.clone())?;
            Ok(Box::new(move |message| handler.call(message)))
        };
        self.build_with_worker_state(make).map(HandlerPool::new)
    }

    /// Sets whether a handler that panics is dropped and replaced with a new one from the factory.
    ///
    /// Turn this on if a panic can leave a handler's state broken. The default is `false`. A plain
    /// [`ThreadPool`] ignores this setting.
    ///
    /// If the factory fails, its error goes to [`on_panic`](Self::on_panic), and the worker calls
    /// it again for its next message. If it fails again, that message fails with a panic that names
    /// the cause.
    ///
    /// # Examples
    ///
    /// ```
    /// let builder = millpond::Builder::new().num_threads(1).rebuild_on_panic(true);
    /// let pool = builder.build_replying(|_index| {
    ///     let mut seen = Vec::new();
    ///     Ok(move |n: u32| {
    ///         seen.push(n);
    ///         assert_ne!(n, 0);
    ///         seen.len()
    ///     })
    /// })?;
    /// assert!(pool.submit(0).join().unwrap_err().is_panic());
    /// assert_eq!(pool.submit(7).join()?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rebuild_on_panic(mut self, rebuild: bool) -> Builder {
        self.config.rebuild_on_panic = rebuild;
        self
    }

    /// A pool that drains by default, and whose jobs find an `S` through `with_worker_state`.
    pub(crate) fn build_with_worker_state<S: 'static>(
        mut self,
        factory: impl Fn(usize) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Result<ThreadPool, BuildError> {
        let erased = move |index| Ok(Box::new(factory(index)?) as Box<dyn Any>);
        self.config.factory = Some(Arc::new(erased));
        self.config.on_drop.get_or_insert(OnDrop::Drain);
        self.try_build()
    }
}
