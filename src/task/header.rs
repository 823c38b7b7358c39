//! The part of a task that does not depend on its types, and the two references that need no more.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;

use super::group::Group;
use super::state::{DONE, STARTED, State};
use crate::base::around::JobContext;
use crate::base::deadline::Deadline;
use crate::base::error::{JobError, JobFault};
use crate::base::once_box::OnceBox;
use crate::base::priority::Priority;
use crate::base::sync::Mutex;
use crate::base::unwind::Payload;
use crate::queue::EntryId;
use crate::sched::{Fate, Pool};
use crate::store::blocks::Source;
use crate::store::job::{Kind, Work};
use crate::thread::stack::nest;
use crate::wait::spin;
use crate::wait::wait_list::WaitList;
use crate::wait::watcher::Watcher;

pub(super) struct Header {
    pub(super) state: State,
    pub(super) vtable: &'static TaskVtable,
    /// Made before the task is marked as awaited.
    pub(super) extras: OnceBox<Extras>,
    pub(super) source: Source,
}

/// What most tasks do without.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) waiters: WaitList,
    /// The address of the future that awaits the task's handle, or else 0. Relaxed throughout: that future's
    /// list of tasks orders it for a helper, and one that misses a later change only runs the job in vain.
    pub(super) awaiter: AtomicUsize,
    pub(super) helpers: OnceBox<Helpers>,
    /// What the `around_job` hook captured. Only the claimant takes this lock.
    pub(super) context: Option<Mutex<Option<JobContext>>>,
}

/// A task, with what its submit returned.
pub(super) type Awaited = (Task, Option<EntryId>);

/// What the threads that help a future need of it.
#[derive(Default)]
pub(super) struct Helpers {
    /// Notified when the future awaits another task, and when it is woken if it is `HELPED`. It has no foreign waker.
    pub(super) list: WaitList,
    /// By address. Among them are some whose handles it has given away.
    pub(super) awaited: Mutex<BTreeMap<usize, Awaited>>,
}

/// Whoever answers for a job besides its handle, and can reach it wherever it waits.
///
/// A panic in any method but `end` aborts the process.
pub(crate) trait Owner: Send + Sync {
    /// Gives the job its fate if it is still waiting, and returns whether it did. `entry` is what the job's
    /// submit returned. To `Help`, it runs as much as it can without blocking, and returns whether that was anything.
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool;

    /// Panics if the job cannot start until the current one has ended.
    #[inline]
    fn assert_joinable(&self, _: Option<EntryId>) {}

    /// Calls `f` with the job's pool, unless that has gone or the job needs one of its workers.
    fn lend_pool(&self, _: &mut dyn FnMut(&Pool)) {}

    /// For a thread that is about to help. The `watcher` must learn of each new task that this one awaits, and if the
    /// thread `may_run` the job, of each time that it could get further.
    fn watch(&self, _: &Task, _: &Watcher<'_>, _may_run: bool) {}

    /// Takes a panic that no handle will show.
    fn report(&self, payload: Payload);

    #[inline]
    fn group(&self) -> Option<&Group<'_>> {
        None
    }

    /// For the claimant, just before it drops a job that it has polled or will not run.
    #[inline]
    fn forget(&self, _: &Task) {}
}

/// The functions of one type of task. Each must be given a task of that type.
pub(super) struct TaskVtable {
    pub(super) run: unsafe fn(Claim),
    pub(super) abort: unsafe fn(Claim, JobError),
    pub(super) owner: unsafe fn(&Task) -> &dyn Owner,
    pub(super) take_result: unsafe fn(&Task, NonNull<()>),
    pub(super) dispose: unsafe fn(&Task),
    pub(super) deallocate: unsafe fn(NonNull<Header>),
}

/// A counted reference to a task of any type. It may outlive what the job borrowed, but by then the
/// job has ended.
pub(crate) struct Task(pub(super) NonNull<Header>);

// SAFETY: the job and its result are `Send`, and have one user at a time (rules 1 and 2). The owner is
// `Send` and `Sync`.
unsafe impl Send for Task {}
// SAFETY: as above.
unsafe impl Sync for Task {}

impl Task {
    #[inline]
    pub(super) fn header(&self) -> &Header {
        // SAFETY: this reference keeps the task alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn state(&self) -> &State {
        &self.header().state
    }

    #[inline]
    pub(crate) fn priority(&self) -> Priority {
        self.state().priority()
    }

    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// If so, there is no need to look for the job where it first waited.
    #[inline]
    pub(crate) fn has_started(&self) -> bool {
        self.state().has(STARTED | DONE)
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.state().has(DONE)
    }

    /// # Safety
    ///
    /// What the owner borrows is still there, as it is for as long as the handle is.
    #[inline]
    pub(super) unsafe fn owner(&self) -> &dyn Owner {
        // SAFETY: the function is this task's.
        unsafe { (self.header().vtable.owner)(self) }
    }

    /// For the thread that has the handle. Blocks until the job has finished or the deadline has passed.
    pub(super) fn wait(&self, deadline: Deadline) {
        let is_over = || self.is_finished();
        if !is_over() && !spin::until(deadline, is_over) {
            if let Some(waiters) = self.waiters() {
                waiters.block_until(deadline, is_over);
            }
        }
    }

    pub(super) fn extras(&self) -> &Extras {
        self.header().extras.get_or_init(Extras::default)
    }

    /// A list that the job's end will notify, unless the job has ended already.
    pub(super) fn waiters(&self) -> Option<&WaitList> {
        let waiters = (!self.is_finished()).then(|| &self.extras().waiters)?;
        self.state().mark_awaited().then_some(waiters)
    }

    /// For the claimant.
    #[inline]
    pub(super) fn context(&self) -> Option<&Mutex<Option<JobContext>>> {
        self.header().extras.get()?.context.as_ref()
    }
}

impl Clone for Task {
    #[inline]
    fn clone(&self) -> Self {
        self.state().retain();
        Self(self.0)
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        let deallocate = self.header().vtable.deallocate;
        if self.state().release() {
            // SAFETY: that was the last reference, and no waker is left.
            unsafe { deallocate(self.0) };
        }
    }
}

/// The sole right to a task's job (rule 1), with a reference. Dropping it discards the job.
pub(crate) struct Claim(ManuallyDrop<Task>);

impl Claim {
    /// # Safety
    ///
    /// The caller has the claim and its reference, and gives up both.
    #[inline]
    pub(super) unsafe fn from_raw(task: NonNull<Header>) -> Self {
        Self(ManuallyDrop::new(Task(task)))
    }

    /// Leaves the claim and its reference to the caller.
    #[inline]
    pub(super) fn into_raw(self) -> NonNull<Header> {
        ManuallyDrop::new(self).0.0
    }

    #[inline]
    pub(super) fn task(&self) -> &Task {
        &self.0
    }

    /// Drops a job that the pool has not accepted, with this error as its result.
    #[cold]
    pub(crate) fn fail(self, error: JobError) {
        let abort = self.0.header().vtable.abort;
        // The job's destructor may cancel or submit another job, and so on.
        // SAFETY: the function is this task's.
        nest(|| unsafe { abort(self, error) });
    }
}

impl Work for Claim {
    const KIND: Kind = Kind::Task;

    #[inline]
    fn run(self) {
        // SAFETY: the function is this task's.
        unsafe { (self.0.header().vtable.run)(self) }
    }

    fn abort(self, fault: JobFault) {
        // SAFETY: the function is this task's.
        unsafe { (self.0.header().vtable.abort)(self, JobError(fault)) }
    }

    #[inline]
    fn address(&self) -> usize {
        self.0.address()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: this claim is not used again.
        unsafe { Self::from_raw(self.0.0) }.abort(JobFault::Discarded);
    }
}
