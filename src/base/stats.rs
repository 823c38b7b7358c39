//! A pool's counters.

/// A snapshot of a pool's counters, from [`ThreadPool::stats`](crate::ThreadPool::stats).
///
/// The fields are read one after another while the pool runs, so they may not agree with each
/// other. They are exact after [`join`](crate::ThreadPool::join). The totals wrap around at
/// `usize::MAX`.
///
/// # Examples
///
/// ```
/// let pool = millpond::ThreadPool::new(2);
/// pool.execute(|| ());
/// pool.execute(|| panic!("out of ink"));
/// pool.join();
/// let stats = pool.stats();
/// assert_eq!((stats.completed, stats.panicked), (2, 1));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The number of workers, busy or idle.
    pub threads: usize,
    /// The number of jobs that are waiting for a worker or for their key.
    pub queued: usize,
    /// The number of workers that are running a job.
    pub active: usize,
    /// The number of threads and async tasks that are waiting for room in the queue.
    pub blocked: usize,
    /// The total of jobs that have returned or panicked. A future counts once, and a periodic job
    /// counts once for each run.
    pub completed: usize,
    /// The total of jobs of any kind that have panicked.
    pub panicked: usize,
    /// The number of timers that are not yet due, including periodic jobs and sleeps.
    pub scheduled: usize,
    /// The total of jobs that were accepted and then cancelled or discarded. This includes futures
    /// and periodic jobs that were stopped.
    pub cancelled: usize,
    /// The total of jobs that were refused, because the queue was full, the pool was closed or no
    /// worker could be started.
    pub rejected: usize,
}
