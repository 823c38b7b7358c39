//! What can go wrong, and how it reads.

use std::any::Any;
use std::error::Error;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use crate::base::unwind::{self, Payload};

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// The reason why a pool could not be built.
///
/// The message names the invalid setting or the cause. If a worker could not be started,
/// [`source`](Error::source) returns the underlying error.
///
/// # Examples
///
/// ```
/// let builder = millpond::Builder::new().min_threads(8).num_threads(2);
/// let error = builder.try_build().unwrap_err();
/// assert_eq!(error.to_string(), "min_threads (8) is above num_threads (2)");
/// ```
#[derive(Debug)]
pub struct BuildError(pub(crate) BuildFault);

#[derive(Debug)]
pub(crate) enum BuildFault {
    MinAboveMax {
        min: usize,
        max: usize,
    },
    /// This setting must be at least 1.
    Zero(&'static str),
    NulInName,
    GlobalExists,
    NoThread(io::Error),
    Factory(BoxError),
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            BuildFault::MinAboveMax { min, max } => {
                write!(f, "min_threads ({min}) is above num_threads ({max})")
            }
            BuildFault::Zero(setting) => write!(f, "{setting} must be at least 1"),
            BuildFault::NulInName => f.write_str("thread_name must not contain a NUL"),
            BuildFault::GlobalExists => f.write_str("the global pool already exists"),
            BuildFault::Factory(error) => write!(f, "could not start a worker: {error}"),
            BuildFault::NoThread(error) => write!(f, "could not start a worker thread: {error}"),
        }
    }
}

impl Error for BuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            BuildFault::NoThread(error) => Some(error),
            BuildFault::Factory(error) => Some(&**error),
            _ => None,
        }
    }
}

/// Why a pool did not accept a job.
#[derive(Debug)]
pub(crate) enum RejectReason {
    Full,
    Closed,
    NoThread(io::Error),
}

impl RejectReason {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::NoThread(error) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for RejectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the pool's queue is full"),
            Self::Closed => f.write_str("the pool is closed"),
            Self::NoThread(error) => write!(f, "could not start a worker thread: {error}"),
        }
    }
}

/// The error for a job that the pool refused. It holds the job, which has not run.
///
/// The cause is that the queue was [full](Self::is_full), that the pool was
/// [closed](Self::is_closed), or otherwise that the pool had no worker and could not start one.
///
/// # Examples
///
/// ```
/// let pool = millpond::ThreadPool::new(1);
/// pool.close();
/// let rejected = pool.try_submit(|| 6 * 7).unwrap_err();
/// assert!(rejected.is_closed());
///
/// // Take the job back, and run it here.
/// let job = rejected.into_inner();
/// assert_eq!(job(), 42);
/// ```
pub struct Rejected<F> {
    pub(crate) job: F,
    pub(crate) reason: RejectReason,
}

impl<F> Rejected<F> {
    /// Returns `true` if the queue was full, or stayed full until the timeout.
    pub fn is_full(&self) -> bool {
        matches!(self.reason, RejectReason::Full)
    }

    /// Returns `true` if the pool was closed.
    pub fn is_closed(&self) -> bool {
        matches!(self.reason, RejectReason::Closed)
    }

    /// Returns the job or message that was refused.
    pub fn into_inner(self) -> F {
        self.job
    }

    /// Drops the job, and returns an error that is `Send + Sync + 'static`.
    ///
    /// Use this to pass the error on with `?` when the job is not `Sync`.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::error::Error;
    ///
    /// fn greet(pool: &millpond::ThreadPool) -> Result<(), Box<dyn Error + Send + Sync>> {
    ///     pool.try_execute(|| println!("hello")).map_err(|error| error.without_job())?;
    ///     Ok(())
    /// }
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// pool.close();
    /// assert_eq!(greet(&pool).unwrap_err().to_string(), "the pool is closed");
    /// ```
    pub fn without_job(self) -> Rejected<()> {
        self.map(drop)
    }

    pub(crate) fn map<G>(self, convert: impl FnOnce(F) -> G) -> Rejected<G> {
        Rejected {
            job: convert(self.job),
            reason: self.reason,
        }
    }
}

impl<F> fmt::Debug for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("reason", &self.reason)
            .finish_non_exhaustive()
    }
}

impl<F> fmt::Display for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl<F> Error for Rejected<F> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason.source()
    }
}

/// The reason why a job has no result.
///
/// The job [panicked](Self::is_panic), was [cancelled](Self::is_cancelled), or was refused by a
/// [closed](Self::is_closed) pool. If none of those is true, the pool had no worker and could not
/// start one.
///
/// A job is *discarded* if [`shutdown_now`](crate::ThreadPool::shutdown_now) or
/// [`OnDrop::Discard`](crate::OnDrop::Discard) drops it. Such a job counts as cancelled.
///
/// # Examples
///
/// ```
/// let pool = millpond::ThreadPool::new(1);
/// let error = pool.submit(|| panic!("out of ink")).join().unwrap_err();
/// assert!(error.is_panic());
/// assert_eq!(error.to_string(), "the job panicked: out of ink");
/// ```
pub struct JobError(pub(crate) JobFault);

pub(crate) enum JobFault {
    /// The lock only makes the payload `Sync`, and the box keeps every result small.
    Panicked(Box<Mutex<Payload>>),
    Cancelled,
    Discarded,
    Refused(Box<RejectReason>),
}

impl JobError {
    pub(crate) fn panicked(payload: Payload) -> Self {
        Self(JobFault::Panicked(Box::new(Mutex::new(payload))))
    }

    pub(crate) fn refused(reason: RejectReason) -> Self {
        Self(JobFault::Refused(Box::new(reason)))
    }

    /// Returns `true` if the job panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, JobFault::Panicked(_))
    }

    /// Returns `true` if the job was cancelled or discarded before it could run.
    ///
    /// This includes a future or a periodic job that was stopped between two runs.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.0, JobFault::Cancelled | JobFault::Discarded)
    }

    /// Returns `true` if the job was refused because the pool was closed.
    pub fn is_closed(&self) -> bool {
        matches!(&self.0, JobFault::Refused(reason) if matches!(**reason, RejectReason::Closed))
    }

    /// Returns the payload of the job's panic, which you can pass to [`std::panic::resume_unwind`].
    ///
    /// # Errors
    ///
    /// Returns `self` if the job did not panic.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(1);
    /// let error = pool.submit(|| panic!("out of ink")).join().unwrap_err();
    /// let payload = error.try_into_panic()?;
    /// assert_eq!(payload.downcast_ref(), Some(&"out of ink"));
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, JobError> {
        match self.0 {
            JobFault::Panicked(payload) => {
                Ok(payload.into_inner().unwrap_or_else(PoisonError::into_inner))
            }
            fault => Err(Self(fault)),
        }
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            JobFault::Panicked(payload) => {
                let payload = payload.lock().unwrap_or_else(PoisonError::into_inner);
                write!(f, "the job panicked: {}", unwind::message(&payload))
            }
            JobFault::Cancelled => f.write_str("the job was cancelled"),
            JobFault::Discarded => f.write_str("the job was cancelled: a shutdown discarded it"),
            JobFault::Refused(reason) => write!(f, "the job was refused: {reason}"),
        }
    }
}

impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobError").field(&self.to_string()).finish()
    }
}

impl Error for JobError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            JobFault::Refused(reason) => reason.source(),
            _ => None,
        }
    }
}

/// Lets you use `?` on a job's result in a function that returns an [`io::Result`].
///
/// The kind is always [`Other`](io::ErrorKind::Other). A cancelled job does not become
/// `Interrupted`, because callers retry on that kind.
impl From<JobError> for io::Error {
    fn from(error: JobError) -> Self {
        Self::other(error)
    }
}
