//! The way to make a process pool.

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::error::{Fault, ProcessError};
use super::pool::ProcessPool;
use super::settings::Settings;
use super::supervisor::ChildSupervisor;
use super::{STACK_SIZE, handshake};
use crate::base::config::Backend;
use crate::base::error::{BuildError, BuildFault};

/// Configures and starts a [`ProcessPool`].
///
/// The [module's example](super#examples) shows both the parent and the worker. In the examples
/// here, `worker_command` is a closure that returns the worker's [`Command`].
///
/// # Examples
///
/// ```standalone_crate
/// # if std::env::var_os("MILLPOND_WORKER").is_some() {
/// #     millpond::process::serve(|text: String| text.len());
/// # }
/// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
/// use std::time::Duration;
///
/// use millpond::process::{Builder, ProcessPool};
///
/// let pool: ProcessPool<String, usize> = Builder::new(worker_command)
///     .num_workers(4)
///     .queue_capacity(100)
///     .start_timeout(Duration::from_secs(60))
///     .job_timeout(Duration::from_secs(30))
///     .jobs_per_worker(1000)
///     .max_message_size(1 << 20)
///     .own_process_group(true)
///     .try_build()?;
/// assert_eq!(pool.stats().threads, 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Builder {
    threads: crate::Builder,
    settings: Settings,
    kill_on_cancel: bool,
}

impl Builder {
    /// Creates a builder that calls `command` each time it has to start a worker.
    ///
    /// The program that the command starts must call [`serve`](super::serve). Its stdin is empty.
    /// It shares the parent's stdout and stderr, unless the command redirects them.
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self {
            threads: crate::Builder::new().thread_stack_size(STACK_SIZE),
            settings: Settings {
                command: Arc::new(command),
                job_timeout: Duration::MAX,
                start_timeout: Duration::from_secs(10),
                jobs_per_worker: None,
                max_message_size: 256 << 20,
                own_process_group: false,
            },
            kill_on_cancel: false,
        }
    }

    /// Sets the number of worker processes, which must be at least 1.
    ///
    /// The default is the number of cores that this process may use.
    pub fn num_workers(mut self, workers: usize) -> Self {
        self.threads.config.num_threads = Some(workers);
        self
    }

    /// Sets how long a job may run before the pool kills its worker.
    ///
    /// By default there is no limit. Time in the queue and the time that a worker takes to start do
    /// not count. Sending the request and reading the reply each get a separate limit of the same
    /// length.
    ///
    /// # Examples
    ///
    /// ```standalone_crate
    /// # use std::time::Duration;
    /// # use millpond::process::{Builder, ProcessPool};
    /// # if std::env::var_os("MILLPOND_WORKER").is_some() {
    /// #     millpond::process::serve(|seconds| std::thread::sleep(Duration::from_secs(seconds)));
    /// # }
    /// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
    /// // Each worker sleeps for the number of seconds that it is sent.
    /// let builder = Builder::new(worker_command).job_timeout(Duration::from_millis(50));
    /// let pool: ProcessPool<u64, ()> = builder.num_workers(1).try_build()?;
    /// assert!(pool.submit(3600).join()?.unwrap_err().is_timeout());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn job_timeout(mut self, timeout: Duration) -> Self {
        self.settings.job_timeout = timeout;
        self
    }

    /// Sets how long a new worker may take to call [`serve`](super::serve). The default is 10 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.settings.start_timeout = timeout;
        self
    }

    /// Replaces each worker after it has run this many jobs, for example to contain a leak.
    ///
    /// The number must be at least 1. By default there is no limit.
    pub fn jobs_per_worker(mut self, jobs: usize) -> Self {
        self.settings.jobs_per_worker = Some(jobs);
        self
    }

    /// Sets the size limit for each encoded request and reply. The default is 256 MiB.
    ///
    /// The limit must be at least 1. A job whose request or reply is larger fails with a
    /// [`ProcessError`].
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.settings.max_message_size = bytes;
        self
    }

    /// Sets whether cancelling a running job kills its worker.
    ///
    /// If this is `true`, [`cancel`](crate::JobHandle::cancel) and
    /// [`shutdown_now`](ProcessPool::shutdown_now) kill the worker, and the job fails with an error
    /// for which [`is_killed`](ProcessError::is_killed) is `true`. The default is `false`, which
    /// lets a running job finish.
    ///
    /// # Examples
    ///
    /// ```standalone_crate
    /// # use std::time::Duration;
    /// # use millpond::process::{Builder, ProcessPool};
    /// # if std::env::var_os("MILLPOND_WORKER").is_some() {
    /// #     millpond::process::serve(|seconds| std::thread::sleep(Duration::from_secs(seconds)));
    /// # }
    /// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
    /// // Each worker sleeps for the number of seconds that it is sent.
    /// let builder = Builder::new(worker_command).kill_on_cancel(true);
    /// let pool: ProcessPool<u64, ()> = builder.num_workers(1).try_build()?;
    /// let job = pool.submit(3600);
    /// job.cancel();
    /// match job.join() {
    ///     Ok(reply) => assert!(reply.unwrap_err().is_killed()), // It had started.
    ///     Err(error) => assert!(error.is_cancelled()),          // It had not.
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn kill_on_cancel(mut self, kill: bool) -> Self {
        self.kill_on_cancel = kill;
        self
    }

    /// Sets whether each worker leads a process group of its own. The default is `false`.
    ///
    /// Turning this on has three effects:
    ///
    /// - Ctrl-C at a terminal reaches only the parent.
    /// - A worker may write to the terminal, even under `stty tostop`, but reading from it fails.
    /// - When a worker ends for any reason, the programs that its jobs started are killed too,
    ///   unless they have left its group. If the parent ignores `SIGCHLD`, it can kill them only
    ///   while the worker is still alive.
    pub fn own_process_group(mut self, own: bool) -> Self {
        self.settings.own_process_group = own;
        self
    }

    /// Limits the number of jobs that may wait in the queue. By default there is no limit.
    ///
    /// The rules are those of the thread pool's [`queue_capacity`](crate::Builder::queue_capacity).
    pub fn queue_capacity(mut self, jobs: usize) -> Self {
        self.threads = self.threads.queue_capacity(jobs);
        self
    }

    /// Chooses the queue that holds the waiting jobs. The default is [`Backend::LockFree`].
    pub fn backend(mut self, backend: Backend) -> Self {
        self.threads = self.threads.backend(backend);
        self
    }

    /// Starts the workers, and waits until each of them has called [`serve`](super::serve).
    ///
    /// # Errors
    ///
    /// Returns an error, and leaves no process running, if:
    ///
    /// - `num_workers`, `jobs_per_worker`, `max_message_size` or `queue_capacity` is 0;
    /// - a worker cannot be started, or does not call `serve` in time;
    /// - a worker encodes messages differently from the parent; or
    /// - this process is itself a worker and has not called `serve` yet. This stops a program that
    ///   runs itself from starting copies without end.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::process::Command;
    ///
    /// let builder = millpond::process::Builder::new(|| Command::new("/no/such/worker"));
    /// let error = builder.try_build::<String, usize>().unwrap_err();
    /// assert!(error.to_string().contains("/no/such/worker"));
    /// ```
    pub fn try_build<Request, Reply>(self) -> Result<ProcessPool<Request, Reply>, BuildError> {
        let Self {
            threads,
            settings,
            kill_on_cancel,
        } = self;
        let counts = [
            ("num_workers", threads.config.num_threads),
            ("jobs_per_worker", settings.jobs_per_worker),
            ("max_message_size", Some(settings.max_message_size)),
        ];
        if let Some((setting, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            return Err(BuildError(BuildFault::Zero(setting)));
        }
        if handshake::is_awaited() {
            let error = ProcessError(Fault::BuiltBeforeServing);
            return Err(BuildError(BuildFault::Factory(error.into())));
        }
        let factory = move |_| Ok(ChildSupervisor::start(settings.clone())?);
        threads
            .build_with_worker_state(factory)
            .map(|pool| ProcessPool::new(pool, kill_on_cancel))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("num_workers", &self.threads.config.num_threads)
            .field("job_timeout", &self.settings.job_timeout)
            .field("jobs_per_worker", &self.settings.jobs_per_worker)
            .finish_non_exhaustive()
    }
}
