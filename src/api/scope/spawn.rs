//! A scope, and the handles of its jobs.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, mem, panic};

use super::state::{ScopeRef, ScopeState};
use crate::api::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::base::error::JobError;
use crate::base::spawn::spawn;
use crate::base::unwind;
use crate::sched::Pool;
use crate::task::RawHandle;
use crate::thread::lineage::CancelFlag;
use crate::wait::wait_list::WaitList;

/// # Jobs that borrow
impl ThreadPool {
    /// Calls `f` with a [`Scope`] whose jobs may borrow local data, and waits for all those jobs.
    ///
    /// This is [`std::thread::scope`] for a pool. It returns the value that `f` returns.
    ///
    /// Scopes can nest. If you open one on a worker of the same pool, or inside one of its forks,
    /// the scope's jobs take no room in the queue, and idle workers steal them in order. While that
    /// thread waits for the scope, it runs the scope's jobs and the work that comes from them, and
    /// never an unrelated job.
    ///
    /// # Panics
    ///
    /// Once every job has ended, this panics if:
    ///
    /// - `f` panicked. That panic is resumed.
    /// - A job panicked and its handle was not joined. Unless `f` panicked too, one such panic is
    ///   resumed. The others go to [`on_panic`](crate::Builder::on_panic).
    /// - The pool refused a job, or a shutdown discarded one, and the scope was not
    ///   [cancelled](Scope::cancel).
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let mut numbers = [1, 2, 3, 4];
    /// pool.scope(|s| {
    ///     for half in numbers.chunks_mut(2) {
    ///         s.spawn(|| half.reverse());
    ///     }
    /// });
    /// assert_eq!(numbers, [2, 1, 4, 3]);
    /// ```
    #[track_caller]
    pub fn scope<'env, F, T>(&self, f: F) -> T
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
    {
        require_all(self.scope_allowing_loss(f))
    }

    /// Also returns why the first job that was refused or discarded did not run.
    #[track_caller]
    pub(crate) fn scope_allowing_loss<'env, F, T>(&self, f: F) -> (T, Option<String>)
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
    {
        let (output, failures) = ScopeState::with(self, |state, frame| {
            let scope = Scope::new(state);
            let output = state.run(frame, || unwind::catch(|| f(&scope)));
            (output, state.group.failures())
        });
        failures.raise(&self.pool().config.reporter, output, false)
    }
}

#[track_caller]
pub(super) fn require_all<T>((output, lost): (T, Option<String>)) -> T {
    if let Some(why) = lost {
        panic!("a scope could not run all its jobs: {why}");
    }
    output
}

/// Spawns jobs that may borrow anything that outlives the call to [`ThreadPool::scope`].
///
/// As in [`std::thread::Scope`], `'scope` is the lifetime of the scope itself, and `'env` is that
/// of the data that its jobs borrow. See [`spawn`](Self::spawn) for an example.
pub struct Scope<'scope, 'env: 'scope> {
    state: &'scope ScopeState<'scope>,
    /// Invariant, so that neither lifetime can shrink to let a job borrow from inside the scope.
    _lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// The caller may lend the scope only to the body of `ScopeState::run`.
    pub(super) fn new(state: &'scope ScopeState<'scope>) -> Self {
        let _lifetimes = PhantomData;
        Self { state, _lifetimes }
    }

    /// Queues `job`, and returns a handle to its result.
    ///
    /// If the queue is full, this blocks until there is room, as [`ThreadPool::execute`] does.
    ///
    /// A job may spawn more jobs in the same scope. Those need no room, and go depth first: the
    /// job's thread takes the newest, and other threads take the oldest.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let text = String::from("one two three");
    /// let words = pool.scope(|s| s.spawn(|| text.split(' ').count()).join())?;
    /// assert_eq!(words, 3);
    /// # Ok::<(), millpond::JobError>(())
    /// ```
    pub fn spawn<F, T>(&'scope self, job: F) -> ScopedJobHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        self.spawn_with(job, false)
    }

    /// As `spawn`. A job that is `in_order` waits behind those of the scope's body, whoever spawns it.
    #[inline]
    pub(crate) fn spawn_with<F, T>(
        &'scope self,
        job: F,
        in_order: bool,
    ) -> ScopedJobHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let (owner, priority) = (ScopeRef::new(self.state), self.state.lane.priority);
        // SAFETY: `'scope` lasts until `ScopeState::run` returns, which waits for every job that
        // has entered the group. Only the body and unended jobs can reach this method, so the count
        // cannot rise again after that.
        let (mut handle, claim) =
            unsafe { RawHandle::borrowing(self.pool(), priority, owner, job) };
        self.state.submit(&mut handle, claim, in_order);
        ScopedJobHandle(handle)
    }

    /// Drops the scope's jobs that have not started, and any that are spawned later.
    ///
    /// Running jobs are not interrupted, but [`is_cancelled`](crate::is_cancelled) returns `true`
    /// in them. The scope still waits for them, and then returns the value of its closure as usual.
    ///
    /// The scope's [maps](Self::map) end early. A call to `spawn` that is waiting for room drops its
    /// job and returns.
    ///
    /// # Examples
    ///
    /// ```
    /// let found = std::sync::OnceLock::new();
    /// millpond::global().scope(|s| {
    ///     for n in 1..10_000 {
    ///         let found = &found;
    ///         s.spawn(move || {
    ///             if n * n == 1764 {
    ///                 found.get_or_init(|| n);
    ///                 s.cancel();
    ///             }
    ///         });
    ///     }
    /// });
    /// assert_eq!(found.get(), Some(&42));
    /// ```
    pub fn cancel(&self) {
        self.state.cancel();
    }

    /// The flag that a cancel raises, and the list that it then notifies.
    pub(crate) fn cancellation(&self) -> (CancelFlag<'scope>, Arc<WaitList>) {
        (
            self.state.group.cancelled,
            Arc::clone(self.state.level.owner),
        )
    }

    /// Starts a thread that the scope waits for, as for a job. `main` must not unwind.
    pub(crate) fn spawn_thread(
        &'scope self,
        name: &str,
        main: impl FnOnce() + Send + 'scope,
    ) -> io::Result<()> {
        let (jobs, pool) = (self.state.group.jobs, self.pool().to_arc());
        jobs.add_job();
        let main: Box<dyn FnOnce() + Send + 'scope> = Box::new(move || {
            unwind::forbid(main);
            jobs.end_job();
            // The owner's wait list is the pool's.
            drop(pool);
        });
        // SAFETY: the scope has counted the thread, which has dropped all that it borrows before it is counted out.
        let main: Box<dyn FnOnce() + Send> = unsafe { mem::transmute(main) };
        spawn(Some(name), None, main)
            .map(drop)
            .inspect_err(|_| jobs.end_job())
    }

    pub(crate) fn pool(&self) -> &'scope Pool {
        self.state.pool
    }

    /// Returns whether the running job may go straight on to one that it would otherwise spawn.
    pub(crate) fn try_bypass(&self) -> bool {
        self.state.try_bypass()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

// As for `std::thread::Scope`: no panic leaves the state half-changed.
impl panic::RefUnwindSafe for Scope<'_, '_> {}

/// A handle to the result of a job in a [`Scope`].
///
/// Dropping the handle does not cancel the job. If the job panics and you have not joined it, the
/// scope panics when it ends.
pub struct ScopedJobHandle<'scope, T>(pub(crate) RawHandle<'scope, T>);

impl<T> ScopedJobHandle<'_, T> {
    /// Blocks until the job has finished, and returns its result.
    ///
    /// On a worker of the same pool this may run the job, as
    /// [`JobHandle::join`](crate::JobHandle::join) does. If another thread has the job, the worker
    /// that spawned it helps with the forks, loops and scopes inside it.
    ///
    /// # Errors
    ///
    /// Returns a [`JobError`] if the job panicked, was cancelled or discarded, or was refused by
    /// the pool. A panic that is returned here does not make the scope panic.
    ///
    /// # Examples
    ///
    /// ```
    /// millpond::global().scope(|s| {
    ///     let job = s.spawn(|| panic!("out of ink"));
    ///     assert!(job.join().unwrap_err().is_panic());
    /// });
    /// ```
    pub fn join(self) -> Result<T, JobError> {
        self.0.join_scoped()
    }

    /// Blocks for at most `timeout`, and returns `true` if the job has finished.
    ///
    /// It works like [`JobHandle::wait_timeout`](crate::JobHandle::wait_timeout), and never runs
    /// the job itself.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.0.wait(Deadline::after(timeout))
    }

    /// Cancels the job, and returns `true` if this call dropped it before it could run.
    ///
    /// It works like [`JobHandle::cancel`](crate::JobHandle::cancel). A cancelled job does not make
    /// the scope panic.
    ///
    /// # Examples
    ///
    /// ```
    /// millpond::global().scope(|s| {
    ///     let guess = s.spawn(|| 6 * 7);
    ///     if guess.cancel() {
    ///         assert!(guess.join().unwrap_err().is_cancelled());
    ///     }
    /// });
    /// ```
    pub fn cancel(&self) -> bool {
        self.0.cancel()
    }

    /// Returns `true` if the job has finished, so that [`join`](Self::join) would not block.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> fmt::Debug for ScopedJobHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJobHandle")
            .field("is_finished", &self.is_finished())
            .finish()
    }
}
