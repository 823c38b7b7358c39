//! The end of a task that gets its result.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::cell::{Cell, TaskJob};
use super::clock::Timer;
use super::future::{FutureOwner, FutureTask};
use super::header::{Claim, Header, Owner, Task};
use super::home::Home;
use super::state::{CANCELLED, CANCELS_ON_DROP, PERIODIC};
use crate::base::deadline::Deadline;
use crate::base::error::{JobError, RejectReason, Rejected};
use crate::base::priority::Priority;
use crate::queue::EntryId;
use crate::sched::{Fate, Pool};
use crate::store::blocks::Lifetime;
use crate::thread::{lineage, membership};
use crate::wait::watcher::Watcher;

/// What became of a task's submit: where it waits, unless a discard has dropped it at once.
type Submitted = Result<Option<EntryId>, Rejected<Claim>>;

/// Methods with `&self` leave the stage alone, or take the claim first.
///
/// It has two words, so that it is passed in registers. A third slowed `submit` and `map` measurably.
pub(crate) struct RawHandle<'a, T> {
    task: ManuallyDrop<Task>,
    /// Where the job waits, in the terms of the task's owner.
    entry: Option<EntryId>,
    /// Invariant in `T`. The handle is `Send` and `Sync`, since only a `T` that is `Send` gets one,
    /// and a shared handle never reaches it.
    _result: PhantomData<fn(T) -> T>,
    _borrows: PhantomData<&'a ()>,
}

impl<T: Send + 'static> RawHandle<'static, T> {
    /// A task that is yet to be queued.
    #[inline]
    pub(crate) fn new(
        pool: &Pool,
        priority: Priority,
        owner: impl Owner + 'static,
        job: impl TaskJob<T> + 'static,
    ) -> (Self, Claim) {
        // SAFETY: `'static` lasts.
        unsafe { Self::borrowing(pool, priority, owner, job) }
    }

    /// As `new`, for a future.
    #[inline]
    pub(crate) fn of_future<F>(
        pool: &Pool,
        priority: Priority,
        home: &Arc<Home>,
        lifetime: Lifetime,
        future: F,
    ) -> (Self, Claim)
    where
        F: Future<Output = T> + Send + 'static,
    {
        let (vtable, owner) = (Cell::<F, T, _>::IS_POLLED, FutureOwner::new(home));
        // SAFETY: the task is new, and borrows nothing.
        unsafe {
            Self::from_new(Cell::<F, T, _>::allocate(
                vtable,
                lifetime,
                priority,
                pool.capture_context(),
                owner,
                future,
            ))
        }
    }

    /// A future that is first polled when its timer fires. `make` gives it that timer to keep.
    pub(crate) fn of_timer<F>(
        pool: &Pool,
        priority: Priority,
        home: &Arc<Home>,
        delay: Duration,
        is_periodic: bool,
        make: impl FnOnce(Timer) -> F,
    ) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let timer = Timer::new(home, delay);
        let key = timer.key();
        let (handle, claim) = Self::of_future(pool, priority, home, Lifetime::Long, make(timer));
        if is_periodic {
            handle.task.state().set(PERIODIC);
        }
        // SAFETY: the task is a future's, and the handle keeps it alive.
        let future = unsafe { FutureTask::borrow(handle.task.0) };
        let mut waker = Some(Waker::clone(&future.lend_waker()));
        future.suspend(pool, claim, is_periodic);
        match home.set_timer(pool, key, &mut waker) {
            Ok(()) => {}
            Err(RejectReason::Closed) if is_periodic => _ = future.stop(pool, Fate::Cancel),
            Err(reason) => future.refuse(pool, reason),
        }
        handle
    }

    /// Makes a task and gives it to `queue`. If that refuses, the job comes back out of its task.
    pub(crate) fn try_submit<F: TaskJob<T> + 'static, O: Owner + 'static>(
        pool: &Pool,
        priority: Priority,
        owner: O,
        job: F,
        queue: impl FnOnce(Claim) -> Submitted,
    ) -> Result<Self, Rejected<F>> {
        let (mut handle, claim) = Self::new(pool, priority, owner, job);
        let task = handle.task.0;
        let take_back = |claim: Claim| {
            assert!(claim.task().0 == task, "the claim is another task's");
            // SAFETY: `new` made the task with these types, and the claim gives the stage (rule 1).
            let job = unsafe { Cell::<F, T, O>::take_job(claim.task()) };
            drop(Task(claim.into_raw()));
            job
        };
        match queue(claim) {
            Ok(entry) => handle.entry = entry,
            Err(rejected) => {
                let rejected = rejected.map(take_back);
                // The task has no claim left to free it, so the handle leaves as any other reference does.
                drop(Task(ManuallyDrop::new(handle).task.0));
                return Err(rejected);
            }
        }
        Ok(handle)
    }
}

impl<'a, T: Send + 'a> RawHandle<'a, T> {
    /// # Safety
    ///
    /// `'a` lasts until the task has left its owner's group, if it has one, and otherwise for ever. The owner
    /// may be used until then and for as long as the handle is, and may be dropped at any time after.
    #[inline]
    pub(crate) unsafe fn borrowing<F: TaskJob<T> + 'a, O: Owner>(
        pool: &Pool,
        priority: Priority,
        owner: O,
        job: F,
    ) -> (Self, Claim) {
        let (vtable, context) = (Cell::<F, T, O>::RUNS_ONCE, pool.capture_context());
        // SAFETY: the task is new, and what it borrows outlasts its job and its result (rules 3 and 4).
        unsafe {
            Self::from_new(Cell::<F, T, O>::allocate(
                vtable,
                Lifetime::Short,
                priority,
                context,
                owner,
                job,
            ))
        }
    }

    /// # Safety
    ///
    /// As for `borrowing`. The task's result is a `T`, and the caller gives up its two references.
    #[inline]
    unsafe fn from_new(task: NonNull<Header>) -> (Self, Claim) {
        let handle = Self {
            task: ManuallyDrop::new(Task(task)),
            entry: None,
            _result: PhantomData,
            _borrows: PhantomData,
        };
        // SAFETY: a new task's claim is its maker's.
        (handle, unsafe { Claim::from_raw(task) })
    }
}

impl<T> RawHandle<'_, T> {
    /// Records what became of this task's submit. A refusal becomes the task's result.
    #[inline]
    pub(crate) fn note_submitted(&mut self, submitted: Submitted) {
        match submitted {
            Ok(entry) => self.entry = entry,
            Err(Rejected { job, reason }) => job.fail(JobError::refused(reason)),
        }
    }

    #[inline]
    fn end(&self, fate: Fate) -> bool {
        self.owner().end(&self.task, self.entry, fate)
    }

    #[inline]
    fn owner(&self) -> &dyn Owner {
        // SAFETY: this is the task's handle.
        unsafe { self.task.owner() }
    }

    pub(crate) fn cancel(&self) -> bool {
        if self.is_finished() {
            return false;
        }
        self.task.state().set(CANCELLED);
        let was_waiting = self.end(Fate::Cancel);
        if !was_waiting {
            lineage::note_cancel();
        }
        was_waiting
    }

    pub(crate) fn cancel_on_drop(&mut self) {
        self.task.state().set(CANCELS_ON_DROP);
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    pub(super) fn has_started(&self) -> bool {
        self.task.has_started()
    }

    /// Returns whether the job has finished.
    pub(crate) fn wait(&self, deadline: Deadline) -> bool {
        self.task.wait(deadline);
        self.is_finished()
    }

    /// For a thread that is about to wait for the job. Runs what it can of that, if it is one of the pool's own.
    /// Returns whether it is one of any pool's, and so must go on helping.
    #[inline]
    pub(super) fn begin_helping(&mut self) -> bool {
        membership::holds_up_any() && {
            self.forget_waker();
            if !self.end(Fate::Help) {
                self.owner().assert_joinable(self.entry);
            }
            true
        }
    }

    /// For a thread that waits for this job among other things. Returns whether the job has finished or this call
    /// has helped with it. If not, either will end the wait.
    pub(crate) fn help_or_watch(&mut self, watcher: &Watcher<'_>) -> bool {
        if self.begin_helping() {
            return self.task.help_or_watch(self.entry, watcher);
        }
        self.task
            .waiters()
            .inspect(|list| watcher.watch_until_notified(list));
        self.is_finished()
    }

    #[inline]
    pub(crate) fn join(mut self) -> Result<T, JobError> {
        if !self.is_finished() {
            match self.begin_helping() {
                true if self.is_finished() => {}
                true => self.task.help_until_finished(self.entry),
                false => self.task.wait(Deadline::NEVER),
            }
        }
        self.take_result()
    }

    /// As `join`, for a job of a scope. If another thread has the job, this one helps with what descends from it.
    #[inline]
    pub(crate) fn join_scoped(mut self) -> Result<T, JobError> {
        if self.is_finished() {
            return self.take_result();
        }
        if self
            .owner()
            .group()
            .is_some_and(|group| group.cancelled.is_raised())
        {
            // The canceller may be this very thread, in the destructor of an earlier job.
            self.end(Fate::Cancel);
        } else if self.begin_helping() {
            let task = &*self.task;
            let wake_at_end =
                |waker: &Waker| _ = task.waiters().inspect(|list| list.register(waker));
            self.owner().lend_pool(&mut |pool| {
                pool.wait_for_job(task.priority(), task.address(), wake_at_end, || {
                    task.is_finished()
                });
            });
        }
        self.join()
    }

    #[inline]
    fn forget_waker(&self) {
        if let Some(extras) = self.task.header().extras.get() {
            self.task.note_unawaited();
            extras.waiters.deregister();
        }
    }

    #[inline]
    fn take_result(&mut self) -> Result<T, JobError> {
        assert!(self.is_finished());
        let mut result: Option<Result<T, JobError>> = None;
        let take_result = self.task.header().vtable.take_result;
        // SAFETY: the task is done, its result is a `T`, and this is its handle, borrowed exclusively (rule 2).
        unsafe { take_result(&self.task, NonNull::from(&mut result).cast()) };
        result.expect("the job's result has already been awaited")
    }
}

impl<T> RawHandle<'static, T> {
    pub(crate) fn poll(&mut self, context: &Context<'_>) -> Poll<Result<T, JobError>> {
        if let Some(waiters) = self.task.waiters() {
            waiters.register(context.waker());
        }
        if self.is_finished() {
            self.task.note_unawaited();
            return Poll::Ready(self.take_result());
        }
        self.note_awaited();
        Poll::Pending
    }

    /// Tells the future that is being polled, if it is a pool's, that it waits for this job. Returns whether
    /// that is news.
    pub(super) fn note_awaited(&mut self) -> bool {
        self.task.note_awaited(self.entry)
    }
}

impl<T> Drop for RawHandle<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.task.state().has(CANCELS_ON_DROP) {
            self.cancel();
        }
        self.forget_waker();
        if !self.task.state().detach() {
            // SAFETY: the task is done, so the stage is the handle's (rule 2). This is its last act.
            unsafe {
                (self.task.header().vtable.dispose)(&self.task);
                ManuallyDrop::drop(&mut self.task);
            }
        }
    }
}
