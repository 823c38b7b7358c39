//! The calls that submit a job under a key.

use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::admission::Admission;
use super::space::{KeyOwner, KeySpace};
use crate::api::execute::refused;
use crate::api::handle::JobHandle;
use crate::api::pool::ThreadPool;
use crate::api::submit_async::{Enqueue, Submit};
use crate::base::error::Rejected;
use crate::queue::EntryId;
use crate::sched::{WaitPolicy, hand_back};
use crate::store::job::Work;
use crate::task::RawHandle;
use crate::thread::stack::nest;

/// # Ordering jobs by key
impl ThreadPool {
    /// Creates a [`Keyed`], which runs jobs with the same key one at a time and in order.
    ///
    /// The jobs run on this pool, at the priority of this clone. Each call creates an independent
    /// set of keys, so clone the `Keyed` to share them.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(4);
    /// let accounts = pool.keyed();
    /// let opened = accounts.submit("ada", || println!("open Ada's account"));
    /// accounts.execute("bo", || println!("this may run at any time"));
    ///
    /// // A later job with the same key waits for the earlier one.
    /// assert!(accounts.submit("ada", move || opened.is_finished()).join()?);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn keyed<K>(&self) -> Keyed<K>
    where
        K: Hash + Eq + Clone + Send + 'static,
    {
        Keyed {
            space: KeySpace::new(self),
            hasher: RandomState::new(),
            pool: self.clone(),
        }
    }
}

/// Runs jobs with the same key one at a time, in the order in which they were submitted.
///
/// Create one with [`ThreadPool::keyed`]. Jobs with different keys run in parallel. Clones share
/// their keys, and keep the pool open.
///
/// - A job that is waiting for its key does not occupy a worker, and counts as queued.
/// - Jobs that wait behind others of their key have a [capacity](crate::Builder::queue_capacity) of
///   their own. So a key that is stuck never shuts out a job that could start at once.
/// - [`concurrency`](Self::concurrency) lets several jobs of a key run at once.
/// - Other work gets a turn between the jobs of one key.
/// - If a job panics or is cancelled, the next job of its key still runs.
/// - A key that has no jobs uses no memory.
///
/// A key's `Eq` runs under a lock, so it must not use this pool.
///
/// # Panics
///
/// A key's `Hash` and `Eq` run in the call that submits the job. If either panics, the job is
/// dropped and that call panics. A panic in a key's `Drop` goes to
/// [`on_panic`](crate::Builder::on_panic).
///
/// # Examples
///
/// ```
/// let files = millpond::global().keyed();
/// let (sender, log) = std::sync::mpsc::channel();
/// for step in ["create", "write", "close"] {
///     let sender = sender.clone();
///     files.execute("notes.txt", move || sender.send(step).unwrap());
/// }
/// assert_eq!(Vec::from_iter(log.iter().take(3)), ["create", "write", "close"]);
/// ```
pub struct Keyed<K> {
    space: Arc<KeySpace<K>>,
    hasher: RandomState,
    pool: ThreadPool,
}

impl<K: Hash + Eq + Clone + Send + 'static> Keyed<K> {
    /// Lets up to `jobs` of each key run at once. They still start in order.
    ///
    /// The default is 1. The setting is shared with every clone. A key that has jobs already keeps
    /// its old limit until it has none.
    ///
    /// # Panics
    ///
    /// Panics if `jobs` is 0.
    ///
    /// # Examples
    ///
    /// ```
    /// let tenants = millpond::ThreadPool::new(8).keyed().concurrency(3);
    /// // At most three workers render Ada's pages, so five are left for everybody else.
    /// let pages = Vec::from_iter((0..20).map(|page| tenants.submit("ada", move || page)));
    /// assert_eq!(pages.into_iter().flat_map(|page| page.join()).count(), 20);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn concurrency(self, jobs: usize) -> Self {
        assert!(jobs > 0, "concurrency must be at least 1");
        (self.space.concurrency).store(jobs.try_into().unwrap_or(u32::MAX), Relaxed);
        self
    }

    /// Queues `job` to run after the earlier jobs of `key`.
    ///
    /// If the queue is full, this blocks until there is room, as [`ThreadPool::execute`] does.
    ///
    /// # Panics
    ///
    /// Panics if the pool is closed, or if it has no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// pool.keyed().execute("notes.txt", || println!("write"));
    /// pool.join();
    /// assert_eq!(pool.stats().completed, 1);
    /// ```
    #[track_caller]
    pub fn execute<F>(&self, key: K, job: F)
    where
        F: FnOnce() + Send + 'static,
    {
        let hash = self.hasher.hash_one(&key);
        if let Err(rejected) = self.queue(hash, key, job, WaitPolicy::Forever) {
            // The job's destructor may submit another, which is refused too, and so on.
            refused(nest(|| rejected.without_job()).reason);
        }
    }

    /// Like [`execute`](Self::execute), but queues `job` only if there is room now.
    ///
    /// # Errors
    ///
    /// Returns the job in a [`Rejected`] if the queue is full, the pool is closed, or the pool has
    /// no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let files = pool.keyed();
    /// assert!(files.try_execute("notes.txt", || ()).is_ok());
    /// pool.close();
    /// assert!(files.try_execute("notes.txt", || ()).unwrap_err().is_closed());
    /// ```
    pub fn try_execute<F>(&self, key: K, job: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let hash = self.hasher.hash_one(&key);
        self.queue(hash, key, job, WaitPolicy::Never).map(drop)
    }

    /// Queues `job` to run after the earlier jobs of `key`, and returns a handle to its result.
    ///
    /// As with [`ThreadPool::submit`], this blocks while the queue is full, and the handle returns
    /// the error if the pool refuses the job.
    ///
    /// # Examples
    ///
    /// ```
    /// let files = millpond::global().keyed();
    /// files.execute("notes.txt", || println!("write"));
    /// assert_eq!(files.submit("notes.txt", || "read").join()?, "read");
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn submit<F, T>(&self, key: K, job: F) -> JobHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (hash, owner) = self.hash_and_owner(&key);
        let (mut handle, claim) =
            RawHandle::new(self.pool.pool(), self.pool.priority(), owner, job);
        handle.note_submitted(self.queue(hash, key, claim, WaitPolicy::Forever));
        JobHandle(handle)
    }

    /// Like [`submit`](Self::submit), but queues `job` only if there is room now.
    ///
    /// # Errors
    ///
    /// Returns the job in a [`Rejected`] if the queue is full, the pool is closed, or the pool has
    /// no worker and cannot start one.
    ///
    /// # Examples
    ///
    /// ```
    /// let files = millpond::global().keyed();
    /// assert_eq!(files.try_submit("notes.txt", || "read")?.join()?, "read");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_submit<F, T>(&self, key: K, job: F) -> Result<JobHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (hash, owner) = self.hash_and_owner(&key);
        let queue = |claim| self.queue(hash, key, claim, WaitPolicy::Never);
        RawHandle::try_submit(self.pool.pool(), self.pool.priority(), owner, job, queue)
            .map(JobHandle)
    }

    /// Returns a future that queues `job` under `key` and resolves to its result.
    ///
    /// It works like [`ThreadPool::submit_async`]. The job takes its place among the jobs of `key`
    /// only when the future has been polled and has found room.
    ///
    /// # Errors
    ///
    /// The future resolves to a [`JobError`](crate::JobError) if the job panicked, was cancelled or
    /// discarded, or was refused by the pool.
    ///
    /// # Examples
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let files = millpond::global().keyed();
    /// assert_eq!(files.submit_async("notes.txt", || "read").await?, "read");
    /// # Ok(())
    /// # }
    /// ```
    pub fn submit_async<F, T>(&self, key: K, job: F) -> Submit<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let ((hash, owner), space) = (self.hash_and_owner(&key), Arc::clone(&self.space));
        let mut admission = Admission::new(hash, key);
        let enqueue: Box<Enqueue> =
            Box::new(move |_, job, waker, join_line| admission.poll(&space, job, waker, join_line));
        Submit::new(&self.pool, owner, job, enqueue)
    }

    fn hash_and_owner(&self, key: &K) -> (u64, KeyOwner<K>) {
        let hash = self.hasher.hash_one(key);
        (hash, KeyOwner::new(&self.space, hash))
    }

    #[inline]
    fn queue<W: Work>(
        &self,
        hash: u64,
        key: K,
        work: W,
        wait: WaitPolicy<'_>,
    ) -> Result<Option<EntryId>, Rejected<W>> {
        let (pool, mut job) = (self.pool.pool(), None);
        pool.pack_into(work, &mut job);
        let waits = !matches!(wait, WaitPolicy::Never);
        let submitted = Admission::new(hash, key).submit(&self.space, &mut job, waits);
        submitted.map_err(|reason| hand_back(job, reason))
    }
}

impl<K> Clone for Keyed<K> {
    fn clone(&self) -> Self {
        Self {
            space: Arc::clone(&self.space),
            hasher: self.hasher.clone(),
            pool: self.pool.clone(),
        }
    }
}

impl<K> fmt::Debug for Keyed<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyed").field(&self.pool).finish()
    }
}

// No panic, in a job or in a key's methods, leaves the keys half-changed.
impl<K> UnwindSafe for Keyed<K> {}
impl<K> RefUnwindSafe for Keyed<K> {}
