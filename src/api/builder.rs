//! The ways to make a pool.

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crate::api::pool::ThreadPool;
use crate::base::around::AroundJob;
use crate::base::config::{Backend, Config, OnDrop, ThreadName};
use crate::base::error::BuildError;
use crate::base::unwind::Reporter;
use crate::sched::Pool;

/// Configures and starts a [`ThreadPool`].
///
/// Every setting is optional. Finish with [`build`](Self::build), or with
/// [`try_build`](Self::try_build) to handle errors.
///
/// | Setting | Default |
/// |---|---|
/// | [`num_threads`](Self::num_threads) | One worker for each core |
/// | [`min_threads`](Self::min_threads) | Equal to `num_threads`, so the size is fixed |
/// | [`keep_alive`](Self::keep_alive) | 10 s |
/// | [`grow_threshold`](Self::grow_threshold) | 0 jobs |
/// | [`queue_capacity`](Self::queue_capacity) | No limit |
/// | [`on_drop`](Self::on_drop) | [`OnDrop::Detach`] |
/// | [`thread_name`](Self::thread_name), [`thread_name_fn`](Self::thread_name_fn) | No name |
/// | [`thread_stack_size`](Self::thread_stack_size) | That of [`std::thread`] |
/// | [`on_thread_start`](Self::on_thread_start), [`on_thread_stop`](Self::on_thread_stop), [`on_panic`](Self::on_panic), [`around_job`](Self::around_job) | No hook |
/// | [`backend`](Self::backend) | [`Backend::LockFree`] |
///
/// # Examples
///
/// ```
/// let pool = millpond::Builder::new()
///     .num_threads(8)
///     .queue_capacity(1000)
///     .thread_name("resizer".into())
///     .build();
/// assert_eq!(pool.max_count(), 8);
/// ```
#[derive(Clone, Default)]
pub struct Builder {
    pub(crate) config: Config,
}

/// # Configuring and starting a pool
impl Builder {
    /// Creates a builder with every setting at its default.
    pub fn new() -> Builder {
        Self::default()
    }

    /// Chooses how jobs get to the workers. The default is [`Backend::LockFree`].
    ///
    /// # Examples
    ///
    /// ```
    /// use millpond::{Backend, Builder};
    ///
    /// let pool = Builder::new().backend(Backend::Mutex).build();
    /// assert_eq!(pool.submit(|| 6 * 7).join()?, 42);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn backend(mut self, backend: Backend) -> Builder {
        self.config.backend = backend;
        self
    }

    /// Sets the number of workers, or the maximum if the pool is [elastic](Self::min_threads).
    ///
    /// The default is the number of cores that this process may use.
    ///
    /// # Panics
    ///
    /// Panics if `num_threads` is 0.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().num_threads(3).build();
    /// assert_eq!(pool.stats().threads, 3);
    /// ```
    #[track_caller]
    pub fn num_threads(mut self, num_threads: usize) -> Builder {
        assert!(num_threads > 0);
        self.config.num_threads = Some(num_threads);
        self
    }

    /// Sets the minimum number of workers, so that the pool can grow and shrink with its load.
    ///
    /// The value may be from 0 up to [`num_threads`](Self::num_threads), which is the default.
    /// Anything less than `num_threads` makes the pool *elastic*. An elastic pool starts with
    /// `min_threads` workers, and adds one whenever jobs are waiting and no worker is idle. It
    /// retires the extra workers once they have been idle for the [`keep_alive`](Self::keep_alive)
    /// time.
    ///
    /// On Linux, a new worker inherits the CPU affinity and priority of the thread that starts it,
    /// which is usually a thread that submits a job. If those matter, set them in
    /// [`on_thread_start`](Self::on_thread_start).
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().min_threads(0).num_threads(64).build();
    /// assert_eq!(pool.stats().threads, 0);
    ///
    /// // The first job starts a worker.
    /// assert_eq!(pool.submit(|| 6 * 7).join()?, 42);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn min_threads(mut self, min_threads: usize) -> Builder {
        self.config.min_threads = Some(min_threads);
        self
    }

    /// Sets how long an [elastic](Self::min_threads) pool keeps a worker that it does not need.
    ///
    /// The default is 10 s.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::Builder::new()
    ///     .min_threads(0)
    ///     .keep_alive(Duration::from_secs(600))
    ///     .build();
    /// pool.execute(|| ());
    /// pool.join();
    /// assert!(pool.stats().threads > 0); // The worker stays for ten minutes.
    /// ```
    pub fn keep_alive(mut self, keep_alive: Duration) -> Builder {
        self.config.keep_alive = Some(keep_alive);
        self
    }

    /// Sets how many jobs may wait before an [elastic](Self::min_threads) pool adds a worker.
    ///
    /// The default is 0. A pool that has a full queue or no worker grows whatever the threshold is.
    ///
    /// With a threshold above 0, jobs that wait for each other can deadlock, because the pool may
    /// never add a worker for the last of them.
    ///
    /// # Examples
    ///
    /// ```
    /// let builder = millpond::Builder::new().min_threads(1).num_threads(8);
    /// let pool = builder.grow_threshold(100).build();
    /// for _ in 0..10 {
    ///     pool.execute(|| ());
    /// }
    /// pool.join();
    /// assert_eq!(pool.stats().threads, 1); // Ten jobs were too few to add a worker.
    /// ```
    pub fn grow_threshold(mut self, jobs: usize) -> Builder {
        self.config.grow_threshold = jobs;
        self
    }

    /// Limits the number of jobs that may wait in the queue.
    ///
    /// By default there is no limit. The limit must be at least 1, and each
    /// [priority](ThreadPool::with_priority) gets that much room of its own. When the queue is
    /// full, [`execute`](ThreadPool::execute) and [`submit`](ThreadPool::submit) block, and
    /// [`try_execute`](ThreadPool::try_execute) and [`try_submit`](ThreadPool::try_submit) return
    /// an error.
    ///
    /// - Jobs that wait for a worker or for their [key](ThreadPool::keyed) take room. Running jobs,
    ///   timers, forks and futures that have been woken do not.
    /// - A job frees its room at once if it is cancelled, or run by a worker that waits for it.
    /// - Threads and futures that wait for room are woken in the order in which they arrived.
    /// - The first future that has to wait starts the thread that also serves timers. If a waiting
    ///   future is no longer polled, that thread passes its turn on.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().queue_capacity(10).build();
    /// for _ in 0..1000 {
    ///     pool.execute(|| ()); // Blocks while ten jobs are waiting.
    /// }
    /// pool.join();
    /// assert_eq!(pool.stats().completed, 1000);
    /// ```
    pub fn queue_capacity(mut self, jobs: usize) -> Builder {
        self.config.queue_capacity = Some(jobs);
        self
    }

    /// Chooses what happens when the last clone of the pool is dropped.
    ///
    /// The default is [`OnDrop::Detach`] for a [`ThreadPool`], and [`OnDrop::Drain`] for a
    /// [`HandlerPool`](crate::HandlerPool). A drop on one of the pool's own workers never waits,
    /// whichever you choose.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().on_drop(millpond::OnDrop::Drain).build();
    /// let handle = pool.submit(|| ());
    /// drop(pool);
    /// assert!(handle.is_finished());
    /// ```
    pub fn on_drop(mut self, on_drop: OnDrop) -> Builder {
        self.config.on_drop = Some(on_drop);
        self
    }

    /// Sets a hook that each worker calls with its index, before its first job.
    ///
    /// A new worker gets the lowest index that is free. If the hook panics, the panic goes to
    /// [`on_panic`](Self::on_panic) and the worker carries on.
    ///
    /// The hook does not run on a [helper thread](Self::thread_stack_size).
    ///
    /// # Examples
    ///
    /// ```
    /// let (sender, started) = std::sync::mpsc::channel();
    /// let pool = millpond::Builder::new()
    ///     .num_threads(1)
    ///     .on_thread_start(move |index| sender.send(index).unwrap())
    ///     .build();
    /// assert_eq!(started.recv(), Ok(0));
    /// ```
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Builder {
        self.config.on_thread_start = Some(Arc::new(hook));
        self
    }

    /// Sets a hook that each worker calls with its index, after its last job.
    ///
    /// The index stays in use until the hook returns, so a slow hook can delay a new worker. If the
    /// hook panics, the panic goes to [`on_panic`](Self::on_panic).
    ///
    /// The hook does not run on a [helper thread](Self::thread_stack_size).
    ///
    /// # Examples
    ///
    /// ```
    /// let (sender, stopped) = std::sync::mpsc::channel();
    /// let pool = millpond::Builder::new()
    ///     .num_threads(2)
    ///     .on_thread_stop(move |index| sender.send(index).unwrap())
    ///     .build();
    /// pool.shutdown();
    /// assert_eq!(stopped.try_iter().count(), 2);
    /// ```
    pub fn on_thread_stop(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Builder {
        self.config.on_thread_stop = Some(Arc::new(hook));
        self
    }

    /// Sets a hook that receives each panic that no handle or scope reports.
    ///
    /// The panic may come from a job, another hook or a destructor. By the time `hook` is called,
    /// the process's own [panic hook](std::panic::set_hook) has printed the message.
    ///
    /// `hook` runs on a worker, or on the thread that dropped the handle or the job. In a deep
    /// chain of jobs it may run on a [helper thread](Self::thread_stack_size).
    ///
    /// # Examples
    ///
    /// ```
    /// let (sender, panics) = std::sync::mpsc::channel();
    /// let pool = millpond::Builder::new()
    ///     .on_panic(move |payload| sender.send(payload).unwrap())
    ///     .build();
    /// pool.execute(|| panic!("out of ink"));
    /// assert_eq!(panics.recv().unwrap().downcast_ref(), Some(&"out of ink"));
    /// ```
    pub fn on_panic(
        mut self,
        hook: impl Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    ) -> Builder {
        self.config.reporter = Reporter(Some(Arc::new(hook)));
        self
    }

    /// Wraps every job in a hook, for example to time it or to give it a `tracing` span.
    ///
    /// When a job is submitted, the pool calls `capture` on the submitting thread. When the job's
    /// turn comes, the pool calls `wrap` with the captured value and a function that runs the job.
    ///
    /// - `wrap` is called for every job, for each run of a periodic job and for each poll of a
    ///   future. It is not called for the halves of a fork or the items of a parallel loop.
    /// - The job runs exactly once, however often `wrap` calls it. If `wrap` never calls it, or
    ///   panics first, the job runs afterwards.
    /// - A job's panic does not unwind through `wrap`. A panic in `capture` or `wrap` goes to
    ///   [`on_panic`](Self::on_panic).
    ///
    /// # Examples
    ///
    /// This measures how long each job waits in the queue.
    ///
    /// ```
    /// use std::time::Instant;
    ///
    /// let (sender, waits) = std::sync::mpsc::channel();
    /// let pool = millpond::Builder::new()
    ///     .around_job(Instant::now, move |submitted, job| {
    ///         sender.send(submitted.elapsed()).unwrap();
    ///         job();
    ///     })
    ///     .build();
    /// pool.execute(|| ());
    /// pool.join();
    /// assert_eq!(waits.try_iter().count(), 1);
    /// ```
    pub fn around_job<C: Send + 'static>(
        mut self,
        capture: impl Fn() -> C + Send + Sync + 'static,
        wrap: impl Fn(&C, &mut dyn FnMut()) + Send + Sync + 'static,
    ) -> Builder {
        self.config.around_job = Some(AroundJob::new(capture, wrap));
        self
    }

    /// Gives every worker the same name. By default workers have no name.
    ///
    /// The name must not contain a NUL byte, or building the pool fails.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().thread_name("resizer".into()).build();
    /// let worker = pool.submit(std::thread::current).join()?;
    /// assert_eq!(worker.name(), Some("resizer"));
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn thread_name(mut self, name: String) -> Builder {
        self.config.thread_name = Some(ThreadName::Same(name));
        self
    }

    /// Names each worker by calling `name` with the worker's index.
    ///
    /// If you also call [`thread_name`](Self::thread_name), the later call wins.
    ///
    /// `name` runs on the thread that starts the worker, and must not use the pool. If it panics,
    /// or returns a name that contains a NUL byte, the worker fails to start.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new()
    ///     .num_threads(1)
    ///     .thread_name_fn(|index| format!("resizer-{index}"))
    ///     .build();
    /// let worker = pool.submit(std::thread::current).join()?;
    /// assert_eq!(worker.name(), Some("resizer-0"));
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn thread_name_fn(
        mut self,
        name: impl Fn(usize) -> String + Send + Sync + 'static,
    ) -> Builder {
        self.config.thread_name = Some(ThreadName::ByIndex(Arc::new(name)));
        self
    }

    /// Sets how many bytes of stack a job may use. The default is that of [`std::thread`].
    ///
    /// A worker's real stack is larger, to hold the pool's own frames and jobs that run inside
    /// other jobs. The pool adds 64 KiB to `size` and then doubles the sum, although the doubling
    /// adds at most 8 MiB.
    ///
    /// A worker that waits for a job may run that job itself, so a chain of jobs that each join the
    /// next one piles up on one stack. Once half of the stack is used, the chain continues on a
    /// *helper thread* while the worker waits. A helper thread has its own thread-locals, and runs
    /// neither the start hook nor the stop hook.
    ///
    /// The halves of a [fork](ThreadPool::fork) and the items of a loop get this much stack too. If
    /// it is over 2 MiB, a caller from outside the pool leaves its part to a helper thread.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().thread_stack_size(16 << 20).build();
    /// let job = pool.submit(|| std::hint::black_box(&[0_u8; 4 << 20]).len());
    /// assert_eq!(job.join()?, 4 << 20);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn thread_stack_size(mut self, size: usize) -> Builder {
        self.config.thread_stack_size = Some(size);
        self
    }

    /// Starts the pool.
    ///
    /// # Panics
    ///
    /// Panics if a setting is invalid or a thread cannot be started. [`try_build`](Self::try_build)
    /// returns an error instead.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::Builder::new().num_threads(2).build();
    /// assert_eq!(pool.max_count(), 2);
    /// ```
    #[track_caller]
    pub fn build(self) -> ThreadPool {
        match self.try_build() {
            Ok(pool) => pool,
            Err(error) => panic!("{error}"),
        }
    }

    /// Starts the pool, or returns the reason why it cannot.
    ///
    /// # Errors
    ///
    /// Returns an error, and leaves no thread running, if:
    ///
    /// - [`min_threads`](Self::min_threads) is above [`num_threads`](Self::num_threads);
    /// - [`queue_capacity`](Self::queue_capacity) is 0;
    /// - the [thread name](Self::thread_name) contains a NUL byte; or
    /// - a thread cannot be started.
    ///
    /// # Examples
    ///
    /// ```
    /// let error = millpond::Builder::new().queue_capacity(0).try_build().unwrap_err();
    /// assert_eq!(error.to_string(), "queue_capacity must be at least 1");
    /// ```
    pub fn try_build(self) -> Result<ThreadPool, BuildError> {
        Pool::start(self.config).map(ThreadPool::from_pool)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("backend", &self.config.backend)
            .field("num_threads", &self.config.num_threads)
            .field("min_threads", &self.config.min_threads)
            .field("queue_capacity", &self.config.queue_capacity)
            .finish_non_exhaustive()
    }
}

// A builder only holds its hooks, and never calls them.
impl UnwindSafe for Builder {}
impl RefUnwindSafe for Builder {}

/// # Creating a pool
impl ThreadPool {
    /// Starts a pool with `num_threads` workers.
    ///
    /// For other settings, use a [`Builder`].
    ///
    /// # Panics
    ///
    /// Panics if `num_threads` is 0, or if a thread cannot be started.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(4);
    /// assert_eq!(pool.max_count(), 4);
    /// ```
    #[track_caller]
    pub fn new(num_threads: usize) -> ThreadPool {
        Builder::new().num_threads(num_threads).build()
    }

    /// Starts a pool with `num_threads` workers, whose threads all have this `name`.
    ///
    /// # Panics
    ///
    /// Panics if `num_threads` is 0, if `name` contains a NUL byte, or if a thread cannot be
    /// started.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::with_name("resizer".into(), 2);
    /// let worker = pool.submit(std::thread::current).join()?;
    /// assert_eq!(worker.name(), Some("resizer"));
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    #[track_caller]
    pub fn with_name(name: String, num_threads: usize) -> ThreadPool {
        let builder = Builder::new().num_threads(num_threads);
        builder.thread_name(name).build()
    }

    /// The former name of [`with_name`](Self::with_name).
    ///
    /// # Panics
    ///
    /// Panics in the same cases as `with_name`.
    #[deprecated(note = "use ThreadPool::with_name")]
    #[track_caller]
    pub fn new_with_name(name: String, num_threads: usize) -> ThreadPool {
        Self::with_name(name, num_threads)
    }
}

/// The default pool has one worker for each core that this process may use. Creating it panics if a
/// thread cannot be started.
impl Default for ThreadPool {
    fn default() -> Self {
        Builder::new().build()
    }
}
