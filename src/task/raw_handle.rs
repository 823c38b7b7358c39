//! The end of a task that gets its result.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::cell::{Cell, Header};
use super::state::AfterDetach;
use super::{OwnedTask, Promise, TaskEntry, TaskJob, TaskOwner, TaskRef};
use crate::deadline::Deadline;
use crate::error::{JobError, Rejected};
use crate::runtime::{Accepted, EntryId, Runtime};
use crate::sync::atomic::Ordering::Relaxed;

/// A task has exactly one. Methods with `&self` leave the stage alone, or claim it first.
///
/// It has two words, so that it is passed in registers. A third slowed `submit` and `map` measurably.
pub(crate) struct RawHandle<'a, T> {
    task: ManuallyDrop<TaskRef>,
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
        runtime: &Runtime,
        owner: impl TaskOwner + 'static,
        job: impl TaskJob<T> + 'static,
    ) -> (Self, TaskEntry) {
        // SAFETY: `'static` lasts.
        unsafe { Self::borrowing(runtime, owner, job) }
    }

    /// As `new`, with a way to reach the owner.
    pub(crate) fn new_owned<O: TaskOwner + 'static>(
        runtime: &Runtime,
        owner: O,
        job: impl TaskJob<T> + 'static,
    ) -> (Self, TaskEntry, OwnedTask<O>) {
        let (handle, entry) = Self::new(runtime, owner, job);
        // SAFETY: the owner is an `O`.
        let task = unsafe { OwnedTask::new(TaskRef::clone(&handle.task)) };
        (handle, entry, task)
    }

    /// As `new`, for a job that only starts the work, and must not unwind.
    #[inline]
    pub(crate) fn deferred<O: TaskOwner + 'static>(
        runtime: &Runtime,
        owner: O,
        job: impl FnOnce(Promise<T, O>) + Send + 'static,
    ) -> (Self, TaskEntry) {
        let task = Cell::allocate_deferred(job, owner, runtime.capture_context());
        // SAFETY: the task is new, and borrows nothing.
        unsafe { Self::from_new(task) }
    }

    /// Makes a task and gives it to `queue`. If that refuses, the job comes back out of its task.
    pub(crate) fn try_submit<F, O>(
        runtime: &Runtime,
        owner: O,
        job: F,
        queue: impl FnOnce(TaskEntry) -> Result<Accepted, Rejected<TaskEntry>>,
    ) -> Result<Self, Rejected<F>>
    where
        F: TaskJob<T> + 'static,
        O: TaskOwner + 'static,
    {
        let (mut handle, entry) = Self::new(runtime, owner, job);
        let task = handle.task.0;
        let take_back = |entry: TaskEntry| {
            assert!(
                ManuallyDrop::new(entry).0.0 == task,
                "the entry is this task's"
            );
            // SAFETY: `new` made the task with these types. The entry had the claim and this reference.
            let (job, _reference) =
                unsafe { (Cell::<F, T, O>::take_job(task), TaskRef::from_raw(task)) };
            job
        };
        handle.entry = queue(entry).map_err(|rejected| rejected.map(take_back))?;
        Ok(handle)
    }
}

impl<'a, T: Send + 'a> RawHandle<'a, T> {
    /// # Safety
    ///
    /// `'a` lasts until the owner's end guard has been dropped. The owner may be used until then and
    /// for as long as the handle is, and may be dropped at any time after.
    #[inline]
    pub(crate) unsafe fn borrowing(
        runtime: &Runtime,
        owner: impl TaskOwner,
        job: impl TaskJob<T> + 'a,
    ) -> (Self, TaskEntry) {
        // SAFETY: the task is new, and the caller's promise.
        unsafe { Self::from_new(Cell::allocate(job, owner, runtime.capture_context())) }
    }

    /// # Safety
    ///
    /// As for `borrowing`. The task's result is a `T`, and the caller gives up its two references.
    #[inline]
    unsafe fn from_new(task: NonNull<Header>) -> (Self, TaskEntry) {
        // SAFETY: the caller's promise.
        let reference = || ManuallyDrop::new(unsafe { TaskRef::from_raw(task) });
        let handle = Self {
            task: reference(),
            entry: None,
            _result: PhantomData,
            _borrows: PhantomData,
        };
        let entry = TaskEntry(reference());
        (handle, entry)
    }
}

impl<T> RawHandle<'_, T> {
    /// Records what became of this task's submit. A refusal becomes the task's result.
    #[inline]
    pub(crate) fn note_submitted(&mut self, submitted: Result<Accepted, Rejected<TaskEntry>>) {
        match submitted {
            Ok(entry) => self.entry = entry,
            Err(Rejected { job, reason }) => job.abort(JobError::refused(reason)),
        }
    }

    pub(crate) fn cancel(&self) -> bool {
        if self.is_finished() {
            return false;
        }
        let header = self.task.header();
        header.state.raise_cancel_flag();
        // SAFETY: the owner may be used for as long as the handle is.
        unsafe { (header.vtable.cancel)(&self.task, self.entry) }
    }

    pub(crate) fn cancel_on_drop(&mut self) {
        self.task.extras().cancels_on_drop.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    pub(crate) fn has_started(&self) -> bool {
        self.task.is_claimed()
    }

    /// Returns whether the job has finished.
    pub(crate) fn wait(&self, deadline: Deadline) -> bool {
        self.task.wait_until(deadline, || false);
        self.is_finished()
    }

    /// Runs the job, if the current thread is one that its pool may be waiting for.
    #[inline]
    pub(crate) fn help(&mut self) {
        if Runtime::is_any_helper() {
            // SAFETY: the owner may be used for as long as the handle is.
            unsafe { (self.task.header().vtable.help)(&self.task, self.entry) };
        }
    }

    #[inline]
    pub(crate) fn join(mut self) -> Result<T, JobError> {
        if !self.is_finished() {
            self.help();
            self.wait(Deadline::NEVER);
        }
        self.take_result()
    }

    pub(crate) fn poll(&mut self, context: &Context<'_>) -> Poll<Result<T, JobError>> {
        if let Some(waiters) = self.task.waiters() {
            waiters.register(context.waker());
        }
        match self.is_finished() {
            true => Poll::Ready(self.take_result()),
            false => Poll::Pending,
        }
    }

    #[inline]
    fn take_result(&mut self) -> Result<T, JobError> {
        assert!(self.is_finished());
        let mut result: Option<Result<T, JobError>> = None;
        let take_result = self.task.header().vtable.take_result;
        // SAFETY: the task is done, its result is a `T`, and this is its handle, borrowed exclusively.
        unsafe { take_result(self.task.0, NonNull::from(&mut result).cast()) };
        result.expect("the job's result has already been awaited")
    }
}

impl<T> Drop for RawHandle<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let (header, vtable) = (self.task.header(), self.task.header().vtable);
        if let Some(extras) = header.extras.get() {
            if extras.cancels_on_drop.load(Relaxed) {
                self.cancel();
            }
            extras.waiters.deregister();
        }
        // SAFETY: this is the handle's last act, and each branch does what `detach` has left to it.
        unsafe {
            match header.state.detach() {
                AfterDetach::Nothing => {}
                AfterDetach::Deallocate => (vtable.deallocate)(self.task.0),
                AfterDetach::DisposeAndRelease => {
                    (vtable.dispose)(self.task.0);
                    ManuallyDrop::drop(&mut self.task);
                }
            }
        }
    }
}
