//! The public handle to a pool.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::base::config::{OnDrop, ThreadName};
use crate::base::deadline::Deadline;
use crate::base::priority::Priority;
use crate::base::stats::Stats;
use crate::lane::Lane;
use crate::sched::Pool;
use crate::task::Home;
use crate::thread::membership;

/// A pool of worker threads that run closures.
///
/// Cloning a `ThreadPool` is cheap, and the clones share one pool. By default, dropping the last
/// clone returns at once, and the workers exit after they have run the remaining jobs. To wait for
/// them, call [`shutdown`](Self::shutdown) or set [`Builder::on_drop`](crate::Builder::on_drop).
///
/// | To | Use |
/// |---|---|
/// | Create a pool | [`new`](Self::new), [`Builder`](crate::Builder), [`global`](crate::global()) |
/// | Run a job | [`execute`](Self::execute), [`try_execute`](Self::try_execute), [`execute_batch`](Self::execute_batch) |
/// | Get a job's result | [`submit`](Self::submit), [`try_submit`](Self::try_submit), [`submit_async`](Self::submit_async) |
/// | Get many results | [`map`](Self::map), [`job_set`](Self::job_set), [`run_graph`](Self::run_graph) |
/// | Borrow local data | [`scope`](Self::scope), [`try_scope`](Self::try_scope), [`fork`](Self::fork) |
/// | Loop in parallel | [`for_each`](Self::for_each), [`map_collect`](Self::map_collect), [`map_reduce`](Self::map_reduce) |
/// | Choose when a job runs | [`with_priority`](Self::with_priority), [`submit_after`](Self::submit_after), [`submit_every`](Self::submit_every), [`keyed`](Self::keyed) |
/// | Inspect or resize the pool | [`stats`](Self::stats), [`set_num_threads`](Self::set_num_threads) |
/// | Wait or stop | [`join`](Self::join), [`close`](Self::close), [`shutdown`](Self::shutdown), [`shutdown_now`](Self::shutdown_now) |
///
/// # Examples
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicUsize, Ordering};
///
/// let pool = millpond::ThreadPool::new(4);
/// let done = Arc::new(AtomicUsize::new(0));
/// for _ in 0..100 {
///     let done = Arc::clone(&done);
///     pool.execute(move || {
///         done.fetch_add(1, Ordering::Relaxed);
///     });
/// }
/// pool.join();
/// assert_eq!(done.load(Ordering::Relaxed), 100);
/// ```
#[derive(Clone)]
pub struct ThreadPool {
    /// Behind a pointer, so that a clone takes little of a closure's 48 bytes.
    handle: Arc<Handle>,
}

/// Shared by the clones that have one priority, and not by the workers.
struct Handle {
    pool: Arc<Pool>,
    home: Arc<Home>,
    priority: Priority,
    lane_address: usize,
    /// The handle that the builder made, unless this is that one. The pool closes when that is dropped.
    first: Option<Arc<Handle>>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.first.is_some() {
            return;
        }
        match self.pool.config.on_drop.unwrap_or_default() {
            OnDrop::Detach => return self.pool.close(),
            OnDrop::Drain => self.pool.close(),
            OnDrop::Discard => _ = self.pool.discard(),
        }
        self.pool.wait_until_ended(Deadline::NEVER);
    }
}

/// # Priorities, counters and size
impl ThreadPool {
    pub(crate) fn from_pool(pool: Arc<Pool>) -> Self {
        Self::from_parts(Home::new(&pool), pool, Priority::Normal, None)
    }

    fn from_parts(
        home: Arc<Home>,
        pool: Arc<Pool>,
        priority: Priority,
        first: Option<Arc<Handle>>,
    ) -> Self {
        let lane_address = pool.lanes.get(priority).address();
        let handle = Arc::new(Handle {
            pool,
            home,
            priority,
            lane_address,
            first,
        });
        Self { handle }
    }

    #[inline]
    pub(crate) fn pool(&self) -> &Pool {
        &self.handle.pool
    }

    #[inline]
    pub(crate) fn home(&self) -> &Arc<Home> {
        &self.handle.home
    }

    #[inline]
    pub(crate) fn priority(&self) -> Priority {
        self.handle.priority
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Lane {
        self.pool().lanes.get(self.priority())
    }

    #[inline(always)]
    pub(crate) fn lane_address(&self) -> usize {
        self.handle.lane_address
    }

    /// Returns a clone of this pool that gives `priority` to all work submitted through it.
    ///
    /// A worker takes the waiting job with the highest priority. So that no job starves, once 32
    /// jobs in a row have overtaken a lower priority, the worker takes one job of that priority. A
    /// running job is never interrupted. Of two jobs that reach a pool with idle workers within
    /// microseconds of each other, the less urgent one may start first.
    ///
    /// Each priority has the whole [capacity](crate::Builder::queue_capacity) to itself, so a queue
    /// that is full of bulk work never refuses an urgent job.
    ///
    /// # Examples
    ///
    /// ```
    /// use millpond::{Priority, ThreadPool};
    ///
    /// let pool = ThreadPool::new(1);
    /// let low = pool.with_priority(Priority::Low);
    /// let high = pool.with_priority(Priority::High);
    ///
    /// let (sender, order) = std::sync::mpsc::channel();
    /// let sender2 = sender.clone();
    /// pool.execute(move || {
    ///     // The only worker is busy here, so both jobs have to wait.
    ///     low.execute(move || sender.send("bulk").unwrap());
    ///     high.execute(move || sender2.send("urgent").unwrap());
    /// });
    /// assert_eq!(Vec::from_iter(order), ["urgent", "bulk"]);
    /// ```
    #[must_use = "the priority belongs to the clone that this returns"]
    pub fn with_priority(&self, priority: Priority) -> ThreadPool {
        let Handle {
            pool, home, first, ..
        } = &*self.handle;
        if priority == self.priority() {
            return self.clone();
        }
        pool.lanes.enable_priorities(pool.id, &pool.config);
        let first = Arc::clone(first.as_ref().unwrap_or(&self.handle));
        Self::from_parts(Arc::clone(home), Arc::clone(pool), priority, Some(first))
    }

    /// Returns a snapshot of the pool's counters.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.execute(|| ());
    /// pool.join();
    /// let stats = pool.stats();
    /// assert_eq!((stats.threads, stats.queued, stats.completed), (2, 0, 1));
    /// ```
    pub fn stats(&self) -> Stats {
        let scheduled = self.home().scheduled();
        Stats {
            scheduled,
            ..self.pool().stats()
        }
    }

    /// Returns the number of jobs that are waiting to run, which is [`Stats::queued`].
    pub fn queued_count(&self) -> usize {
        self.stats().queued
    }

    /// Returns the number of workers that are running a job, which is [`Stats::active`].
    pub fn active_count(&self) -> usize {
        self.stats().active
    }

    /// Returns the maximum number of workers.
    pub fn max_count(&self) -> usize {
        self.pool().sizing.max()
    }

    /// Returns the number of jobs that have panicked, which is [`Stats::panicked`].
    pub fn panic_count(&self) -> usize {
        self.stats().panicked
    }

    /// Returns the current thread's index, or `None` if it is not one of this pool's workers.
    ///
    /// No two workers have the same index at the same time. A thread that calls
    /// [`fork`](Self::fork) from outside the pool takes part in the work, but has no index.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(1);
    /// assert_eq!(pool.worker_index(), None);
    ///
    /// let same_pool = pool.clone();
    /// assert_eq!(pool.submit(move || same_pool.worker_index()).join()?, Some(0));
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn worker_index(&self) -> Option<usize> {
        membership::with(self.pool().id, |member| member?.worker_index)
    }

    /// Changes the number of workers, or the maximum if the pool is elastic.
    ///
    /// When the pool shrinks, each surplus worker finishes its current job first. A pool of fixed
    /// size stays fixed, at the new size. An [elastic](crate::Builder::min_threads) pool keeps its
    /// minimum, as far as the new maximum allows.
    ///
    /// # Panics
    ///
    /// Panics if `num_threads` is 0, or if a thread cannot be started.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut pool = millpond::ThreadPool::new(2);
    /// pool.set_num_threads(8);
    /// assert_eq!(pool.max_count(), 8);
    /// ```
    #[track_caller]
    pub fn set_num_threads(&mut self, num_threads: usize) {
        assert!(num_threads >= 1);
        if let Err(error) = self.pool().resize(num_threads) {
            panic!("could not start a worker thread: {error}");
        }
    }

    /// The former name of [`set_num_threads`](Self::set_num_threads).
    ///
    /// # Panics
    ///
    /// Panics in the same cases as `set_num_threads`.
    #[deprecated(note = "use ThreadPool::set_num_threads")]
    #[track_caller]
    pub fn set_threads(&mut self, num_threads: usize) {
        self.set_num_threads(num_threads);
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.pool().config.thread_name {
            Some(ThreadName::Same(name)) => Some(name),
            _ => None,
        };
        f.debug_struct("ThreadPool")
            .field("name", &name)
            .field("queued_count", &self.queued_count())
            .field("active_count", &self.active_count())
            .field("max_count", &self.max_count())
            .finish()
    }
}

/// Two values are equal if they are clones of one pool, whatever their priorities.
impl PartialEq for ThreadPool {
    fn eq(&self, other: &Self) -> bool {
        self.pool().id == other.pool().id
    }
}

impl Eq for ThreadPool {}

// No panic, in a job or in a caller, leaves the pool half-changed.
impl UnwindSafe for ThreadPool {}
impl RefUnwindSafe for ThreadPool {}
