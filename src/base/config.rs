//! A pool's settings.

use std::any::Any;
use std::io;
use std::num::NonZero;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use crate::base::around::AroundJob;
use crate::base::error::{BoxError, BuildError, BuildFault};
use crate::base::unwind::{self, Reporter};

/// How a pool gets jobs to its workers.
///
/// Choose one with [`Builder::backend`](crate::Builder::backend). The two behave alike, except that
/// they differ in speed and only one is lock-free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// A lock-free queue, with workers that sleep on a futex. This is the default.
    #[default]
    LockFree,
    /// The classic pool of one `Mutex<VecDeque>` and one `Condvar`, as a baseline to compare with.
    Mutex,
}

/// What happens when the last clone of a pool is dropped.
///
/// Choose one with [`Builder::on_drop`](crate::Builder::on_drop). Every mode first
/// [closes](crate::ThreadPool::close) the pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnDrop {
    /// The drop returns at once. The workers run the remaining jobs and then exit, if the process
    /// lives that long.
    #[default]
    Detach,
    /// The drop waits until the remaining jobs have run and the workers have exited, as
    /// [`shutdown`](crate::ThreadPool::shutdown) does.
    Drain,
    /// The drop discards the jobs that have not started. It then waits until the running jobs have
    /// finished and the workers have exited.
    Discard,
}

/// A hook that is called on a worker, with that worker's index.
pub(crate) type ThreadHook = Arc<dyn Fn(usize) + Send + Sync>;

/// Makes the state that one worker's jobs need. It is called on that worker, with its index.
pub(crate) type Factory = Arc<dyn Fn(usize) -> Result<Box<dyn Any>, BoxError> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum ThreadName {
    Same(String),
    ByIndex(Arc<dyn Fn(usize) -> String + Send + Sync>),
}

impl ThreadName {
    pub(crate) fn for_worker(&self, index: usize) -> io::Result<String> {
        let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidInput, why);
        let make = match self {
            Self::Same(name) => return Ok(name.clone()),
            Self::ByIndex(make) => make,
        };
        match unwind::catch(|| make(index)) {
            Ok(name) if name.contains('\0') => Err(invalid(format!(
                "thread_name_fn returned {name:?}, which contains a NUL"
            ))),
            Ok(name) => Ok(name),
            Err(payload) => {
                let why = format!("thread_name_fn panicked: {}", unwind::message(&payload));
                unwind::drop_quietly(payload);
                Err(invalid(why))
            }
        }
    }
}

/// `None` stands for the default.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) backend: Backend,
    pub(crate) num_threads: Option<usize>,
    pub(crate) min_threads: Option<usize>,
    pub(crate) keep_alive: Option<Duration>,
    pub(crate) grow_threshold: usize,
    pub(crate) queue_capacity: Option<usize>,
    pub(crate) on_drop: Option<OnDrop>,
    pub(crate) thread_name: Option<ThreadName>,
    pub(crate) thread_stack_size: Option<usize>,
    pub(crate) on_thread_start: Option<ThreadHook>,
    pub(crate) on_thread_stop: Option<ThreadHook>,
    pub(crate) factory: Option<Factory>,
    pub(crate) rebuild_on_panic: bool,
    pub(crate) around_job: Option<AroundJob>,
    pub(crate) reporter: Reporter,
    pub(crate) is_global: bool,
}

impl Config {
    /// Returns the most workers, or an error that names the setting that is wrong.
    pub(crate) fn validate(&self) -> Result<usize, BuildError> {
        let cores = || available_parallelism().map_or(1, NonZero::get);
        let max = self.num_threads.unwrap_or_else(cores);
        let min = self.min_threads.unwrap_or(max);
        if min > max {
            return Err(BuildError(BuildFault::MinAboveMax { min, max }));
        }
        if self.queue_capacity == Some(0) {
            return Err(BuildError(BuildFault::Zero("queue_capacity")));
        }
        if matches!(&self.thread_name, Some(ThreadName::Same(name)) if name.contains('\0')) {
            return Err(BuildError(BuildFault::NulInName));
        }
        Ok(max)
    }
}
