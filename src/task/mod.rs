//! A job with a result: what plain and scoped handles and maps all stand on.
//!
//! A task is one block of memory, with counted references from its [`RawHandle`] and from its entry
//! in the queue. Whoever takes that entry out has the *claim* on the job, and decides its fate.

mod cell;
mod promise;
mod raw_handle;
mod state;

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::deadline::Deadline;
use crate::error::{JobError, JobFault};
use crate::job::{Completion, Work};
use crate::runtime::{CancelFlag, EntryId, Lineage, QueueRef, WeakRuntime, nest};
use crate::spin;
use crate::unwind::Payload;
use crate::wait_list::WaitList;
use cell::{Extras, Header};
pub(crate) use promise::{OwnedTask, Promise};
pub(crate) use raw_handle::RawHandle;

/// What a task runs. Unlike a closure, a type of our own can give back what it holds.
pub(crate) trait TaskJob<T>: Send {
    fn call(self) -> T;
}

impl<F: FnOnce() -> T + Send, T> TaskJob<T> for F {
    #[inline]
    fn call(self) -> T {
        self()
    }
}

/// Whoever answers for a job besides its handle, and knows where the job waits. A panic in any method
/// but `help` aborts the process.
pub(crate) trait TaskOwner: Send + Sync {
    /// Is dropped when the job has ended, and only the handle can reach what the job borrowed.
    type EndGuard;

    fn end_guard(&self) -> Self::EndGuard;

    /// Drops the job unless it is running or has ended, and returns whether it did. `entry` is what the
    /// job's submit returned.
    fn cancel(&self, task: &TaskRef, entry: Option<EntryId>) -> bool;

    /// For a member of some pool that is about to wait for the task. Runs whatever it must, so that the
    /// wait does not depend on this very thread.
    fn help(&self, task: &TaskRef, entry: Option<EntryId>);

    /// What the job is a part of, unless that is only its pool.
    #[inline]
    fn lineage(&self) -> Option<Lineage<'_>> {
        None
    }

    /// Whether a job that has been claimed is to be dropped after all.
    #[inline]
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Takes a panic that no handle will show.
    fn report(&self, payload: Payload);

    /// The job has failed, and its handle does not know yet.
    fn note_failure(&self, _: &JobError) {}

    /// That failure has left the task, for the handle or for `report`.
    fn note_delivery(&self, _: &JobError) {}
}

/// The owner of a task that was submitted to the pool itself.
impl TaskOwner for Arc<WeakRuntime> {
    type EndGuard = ();

    #[inline]
    fn end_guard(&self) {}

    fn cancel(&self, task: &TaskRef, entry: Option<EntryId>) -> bool {
        let runtime = (!task.is_claimed()).then(|| self.upgrade()).flatten();
        runtime.is_some_and(|runtime| task.cancel_in(runtime.queue(), entry))
    }

    fn help(&self, task: &TaskRef, entry: Option<EntryId>) {
        if let Some(runtime) = (!task.is_claimed()).then(|| self.upgrade()).flatten() {
            task.help_in(runtime.queue(), entry);
        }
    }

    fn report(&self, payload: Payload) {
        self.reporter().report(payload);
    }
}

/// A counted reference to a task of any type. It may outlive what the job borrowed, but by then the
/// job has been claimed.
pub(crate) struct TaskRef(NonNull<Header>);

// SAFETY: the job and its result are `Send`, and have one user at a time (rules 1 and 2 in `cell`).
// The owner is `Send` and `Sync`.
unsafe impl Send for TaskRef {}
// SAFETY: as above.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    /// # Safety
    ///
    /// The caller gives up one reference to the task.
    #[inline]
    unsafe fn from_raw(task: NonNull<Header>) -> Self {
        Self(task)
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this reference keeps the task alive.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.header().state.load().is_claimed()
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.header().state.load().is_done()
    }

    #[inline]
    pub(crate) fn cancel_flag(&self) -> CancelFlag<'_> {
        self.header().state.cancel_flag()
    }

    /// `TaskOwner::cancel`, for a job that has an ordinary entry in `queue`.
    pub(crate) fn cancel_in(&self, queue: QueueRef<'_>, entry: Option<EntryId>) -> bool {
        let job = entry
            .filter(|_| !self.is_claimed())
            .and_then(|entry| queue.withdraw(entry));
        job.map(|job| job.into_inner::<TaskEntry>().cancel())
            .is_some()
    }

    /// `TaskOwner::help`, for a job that has an ordinary entry in `queue`.
    pub(crate) fn help_in(&self, queue: QueueRef<'_>, entry: Option<EntryId>) {
        if let Some(entry) = entry.filter(|_| !self.is_claimed()) {
            // If a worker has been quicker, it is about to say the same.
            if queue.help(entry) && !self.is_claimed() {
                self.header().state.claim();
            }
        }
    }

    /// For the thread that has the handle. Blocks until the job has finished, the deadline has passed,
    /// or `condition` holds. Whoever makes that true must call `notify`.
    pub(crate) fn wait_until(&self, deadline: Deadline, condition: impl Fn() -> bool) {
        let is_over = || self.is_finished() || condition();
        if !is_over() && !spin::until(deadline, is_over) {
            if let Some(waiters) = self.waiters() {
                waiters.block_until(deadline, is_over);
            }
        }
    }

    /// Makes a thread in `wait_until` look at its condition again.
    pub(crate) fn notify(&self) {
        self.extras().waiters.notify_all();
    }

    fn extras(&self) -> &Extras {
        self.header().extras.get_or_init(|| Extras::new(None))
    }

    /// A list that the job's end will notify, unless the job has ended already.
    fn waiters(&self) -> Option<&WaitList> {
        let waiters = (!self.is_finished()).then(|| &self.extras().waiters)?;
        self.header().state.mark_awaited().then_some(waiters)
    }
}

impl Clone for TaskRef {
    #[inline]
    fn clone(&self) -> Self {
        self.header().state.retain();
        Self(self.0)
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        let deallocate = self.header().vtable.deallocate;
        if self.header().state.release() {
            // SAFETY: that was the last reference.
            unsafe { deallocate(self.0) };
        }
    }
}

/// A task as the pool carries it, and the claim on its job. Dropping it discards the job.
pub(crate) struct TaskEntry(ManuallyDrop<TaskRef>);

impl TaskEntry {
    /// Drops the job with this error as its result.
    #[cold]
    pub(crate) fn abort(self, error: JobError) {
        // The job's destructor may cancel or submit another job, and so on.
        // SAFETY: `ManuallyDrop` rules out a second use.
        nest(|| unsafe { ManuallyDrop::new(self).abort_in_place(error) });
    }

    pub(crate) fn cancel(self) {
        self.abort(JobError(JobFault::Cancelled));
    }

    /// # Safety
    ///
    /// The entry is not used again.
    unsafe fn abort_in_place(&mut self, error: JobError) {
        self.0.header().state.claim();
        // SAFETY: the entry has the claim, and gives up its reference.
        unsafe { (self.0.header().vtable.abort)(self.0.0, error) }
    }
}

impl Work for TaskEntry {
    const IS_REMOVABLE: bool = true;

    #[inline]
    fn run(self) -> Completion {
        let task = &ManuallyDrop::new(self).0;
        task.header().state.claim();
        // SAFETY: the entry has the claim, and gives up its reference.
        unsafe { (task.header().vtable.run)(task.0) };
        Completion::Recorded
    }
}

impl Drop for TaskEntry {
    fn drop(&mut self) {
        // SAFETY: this is the entry's last use.
        unsafe { self.abort_in_place(JobError(JobFault::Discarded)) }
    }
}
