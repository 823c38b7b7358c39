//! A task's memory: a header, its owner, and first the job and then its result.

use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::header::{Claim, Extras, Header, Owner, Task, TaskVtable};
use super::state::{AWAITED, DETACHED, STARTED, State};
use crate::base::around::JobContext;
use crate::base::error::{JobError, JobFault};
use crate::base::once_box::OnceBox;
use crate::base::priority::Priority;
use crate::base::sync::{Mutex, UnsafeCell};
use crate::base::unwind;
use crate::sched::{run_recorded, with_link, with_link_under};
use crate::store::blocks::{self, Lifetime};
use crate::thread::counts::Event;
use crate::thread::lineage::Link;
use crate::thread::membership::record;
use crate::thread::pending::Pending;
use crate::thread::stack::nest;

/// What a task runs once. Unlike a closure, a type of our own can give back what it holds.
pub(crate) trait TaskJob<T>: Send {
    fn call(self) -> T;
}

impl<F: FnOnce() -> T + Send, T> TaskJob<T> for F {
    #[inline]
    fn call(self) -> T {
        self()
    }
}

enum Stage<F, T> {
    Pending(F),
    Finished(Result<T, JobError>),
    Empty,
}

/// The header and the owner come first, so their places do not depend on the job or its result.
///
/// Each unsafe function here must be given a task that is such a cell. One that takes a `&Task` also
/// requires that the caller have the stage.
#[repr(C)]
pub(super) struct Cell<F, T, O> {
    header: Header,
    owner: O,
    stage: UnsafeCell<Stage<F, T>>,
}

/// # Safety
///
/// The task's owner is an `O`, and the task outlives `'a`.
#[inline]
pub(super) unsafe fn owner<'a, O>(task: NonNull<Header>) -> &'a O {
    // SAFETY: the owner's offset is the same in every cell that has an `O`, and it never changes.
    unsafe {
        task.byte_add(mem::offset_of!(Cell<(), (), O>, owner))
            .cast()
            .as_ref()
    }
}

impl<F: TaskJob<T>, T: Send, O: Owner> Cell<F, T, O> {
    pub(super) const RUNS_ONCE: &'static TaskVtable = &Self::vtable(Self::run_once);

    unsafe fn run_once(claim: Claim) {
        let resolve = |task: &Task, owner: &O| {
            task.state().set(STARTED);
            let group = owner.group();
            if group.is_some_and(|group| group.cancelled.is_raised()) {
                record(Event::Cancelled);
                // SAFETY: the claim gives this thread the stage (rule 1).
                unsafe { Self::drop_job(task) };
                return Err(JobError(JobFault::Cancelled));
            }
            // SAFETY: as above. This job is never polled, so it may move (rule 5).
            let job = unsafe { Self::take_job(task) };
            let context = || task.context()?.lock().take();
            let run = || run_recorded(context().as_ref(), || job.call());
            let link = Link::Flag(task.state().cancel_flag());
            let result = match group {
                Some(group) => with_link_under(group.lineage, link, |_| run()),
                None => with_link(link, |_| run()),
            };
            result.map_err(JobError::panicked)
        };
        // SAFETY: `resolve` empties the stage.
        unsafe { Self::complete(claim, resolve) }
    }
}

impl<F: Future<Output = T> + Send, T: Send, O: Owner> Cell<F, T, O> {
    /// Polls the future, inside the `around_job` hook. Once it is ready, this has counted it.
    #[inline]
    pub(super) unsafe fn poll(task: &Task, context: &mut Context<'_>) -> Poll<Result<T, JobError>> {
        let poll_stage = |stage: *mut Stage<F, T>| {
            // SAFETY: the caller has the stage, and the future stays in it until it is dropped (rule 5).
            match unsafe { &mut *stage } {
                // SAFETY: as above.
                Stage::Pending(future) => unsafe { Pin::new_unchecked(future) }.poll(context),
                _ => unreachable!("a task has its job until it ends"),
            }
        };
        // SAFETY: the task is such a cell.
        let poll = || unsafe { Self::stage(task) }.with_mut(poll_stage);
        let result = match task.context() {
            None => unwind::catch(poll),
            Some(hook) => JobContext::run(hook.lock().as_ref(), poll),
        };
        let result = match result {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(output)) => Ok(output),
            Err(payload) => Err(JobError::panicked(payload)),
        };
        record(Event::Completed);
        Poll::Ready(result.inspect_err(|_| record(Event::Panicked)))
    }
}

impl<F: Send, T: Send, O: Owner> Cell<F, T, O> {
    pub(super) const fn vtable(run: unsafe fn(Claim)) -> TaskVtable {
        TaskVtable {
            run,
            // SAFETY: this is the vtable of such a cell.
            abort: |claim, error| unsafe { Self::end_with(claim, Err(error)) },
            owner: Self::dyn_owner,
            take_result: Self::take_result_into,
            dispose: Self::dispose,
            deallocate: Self::deallocate,
        }
    }

    /// A task with two references: the handle's and the claim's.
    #[inline]
    pub(super) fn allocate(
        vtable: &'static TaskVtable,
        lifetime: Lifetime,
        priority: Priority,
        context: Option<JobContext>,
        owner: O,
        job: F,
    ) -> NonNull<Header> {
        let extras = context.map(|context| {
            let context = Some(Mutex::new(Some(context)));
            Box::new(Extras {
                context,
                ..Extras::default()
            })
        });
        let (block, source) = blocks::allocate(lifetime);
        let header = Header {
            state: State::new(priority),
            vtable,
            extras: OnceBox::from(extras),
            source,
        };
        let stage = UnsafeCell::new(Stage::Pending(job));
        // SAFETY: the memory is new.
        unsafe {
            block.write(Self {
                header,
                owner,
                stage,
            })
        };
        block.cast()
    }

    #[inline]
    unsafe fn stage(task: &Task) -> &UnsafeCell<Stage<F, T>> {
        // SAFETY: the task is such a cell, and the reference keeps it alive.
        unsafe { &(*task.0.cast::<Self>().as_ptr()).stage }
    }

    /// The job must never have been polled.
    #[inline]
    pub(super) unsafe fn take_job(task: &Task) -> F {
        // SAFETY: the caller has the stage.
        match unsafe { Self::stage(task).with_mut(|stage| stage.replace(Stage::Empty)) } {
            Stage::Pending(job) => job,
            _ => unreachable!("a task has its job until it ends"),
        }
    }

    /// Drops the job where it is (rule 5), and then its context.
    unsafe fn drop_job(task: &Task) {
        // SAFETY: the task is such a cell.
        let (stage, owner) = unsafe { (Self::stage(task), owner::<O>(task.0)) };
        owner.forget(task);
        stage.with_mut(|stage| {
            // SAFETY: the caller has the stage, which is written again whether or not the drop panics.
            let dropped = unwind::catch(|| unsafe { stage.drop_in_place() });
            // SAFETY: as above.
            unsafe { stage.write(Stage::Empty) };
            dropped.unwrap_or_else(|payload| owner.report(payload));
        });
        drop(task.context().and_then(|context| context.lock().take()));
    }

    /// Drops the job, and gives the task this result.
    pub(super) unsafe fn end_with(claim: Claim, result: Result<T, JobError>) {
        let resolve = |task: &Task, _: &O| {
            // SAFETY: the claim gives this thread the stage (rule 1).
            unsafe { Self::drop_job(task) };
            result
        };
        // SAFETY: `resolve` empties the stage.
        unsafe { Self::complete(claim, resolve) }
    }

    /// Gets the result from `resolve`, which must leave the stage empty, and hands it on.
    #[inline]
    unsafe fn complete(claim: Claim, resolve: impl FnOnce(&Task, &O) -> Result<T, JobError>) {
        // An unwind would leave the handle, and any scope, waiting for ever.
        unwind::forbid(|| {
            let task = ManuallyDrop::new(Task(claim.into_raw()));
            // SAFETY: the claim's reference keeps the task alive until `finish`.
            let owner = unsafe { owner::<O>(task.0) };
            let jobs = owner.group().map(|group| group.jobs);
            let result = resolve(&task, owner);
            if let (Err(error), Some(group)) = (&result, owner.group()) {
                group.note_failure(error);
            }
            // SAFETY: the claim still holds (rule 1), and an empty stage needs no drop.
            unsafe { Self::stage(&task).with_mut(|stage| stage.write(Stage::Finished(result))) };

            let before = task.state().finish();
            if before & (DETACHED | AWAITED) != 0 {
                let task = ManuallyDrop::into_inner(task);
                match before & DETACHED {
                    0 => task.extras().waiters.notify_all(),
                    // SAFETY: the handle left first, so the stage is still the claimant's (rule 2).
                    _ => unsafe { Self::dispose(&task) },
                }
            }
            // The group may be freed from here on (rule 4).
            jobs.into_iter().for_each(Pending::end_job);
        });
    }

    /// The caller need not have the stage.
    unsafe fn dyn_owner(task: &Task) -> &dyn Owner {
        // SAFETY: the task is such a cell, and the caller knows that what the owner borrows is still there.
        unsafe { mem::transmute::<&(dyn Owner + '_), &dyn Owner>(owner::<O>(task.0)) }
    }

    /// The result of a task that has finished, unless it has been taken.
    #[inline]
    unsafe fn take_result(task: &Task) -> Option<Result<T, JobError>> {
        // SAFETY: the caller has the stage (rule 2), which no longer holds a job.
        let stage = unsafe { Self::stage(task).with_mut(|stage| stage.replace(Stage::Empty)) };
        let Stage::Finished(result) = stage else {
            return None;
        };
        // SAFETY: the handle, or the claimant that has yet to leave the group, keeps that alive (rule 4).
        let group = unsafe { owner::<O>(task.0) }.group();
        Some(result.inspect_err(|error| {
            group
                .into_iter()
                .for_each(|group| group.note_delivery(error))
        }))
    }

    /// `output` must point to an `Option<Result<T, JobError>>` that is `None`.
    unsafe fn take_result_into(task: &Task, output: NonNull<()>) {
        // SAFETY: the caller has the stage, and `None` needs no drop.
        unsafe { output.cast().write(Self::take_result(task)) }
    }

    /// Drops a result that nobody wants.
    #[inline]
    unsafe fn dispose(task: &Task) {
        // SAFETY: the caller has the stage (rule 2).
        let (result, owner) = unsafe { (Self::take_result(task), owner::<O>(task.0)) };
        let report = |payload| unwind::forbid(|| owner.report(payload));
        match result {
            Some(Ok(_)) if !mem::needs_drop::<T>() => {}
            // The result may hold the handle of another job, whose result holds another, and so on.
            Some(result) => nest(|| match result.map_err(JobError::try_into_panic) {
                Ok(value) => unwind::catch(|| drop(value)).unwrap_or_else(report),
                Err(Ok(payload)) => report(payload),
                Err(Err(_)) => {}
            }),
            None => {}
        }
    }

    /// The caller must have given up the last reference.
    unsafe fn deallocate(task: NonNull<Header>) {
        let cell = task.cast::<Self>();
        // SAFETY: the task came from `allocate`, nobody else can reach it, and its stage is empty (rule 3).
        unsafe {
            // Freeing is a write, which loom would not otherwise see.
            cell.as_ref().stage.with_mut(|_| {});
            blocks::destroy(cell, task.as_ref().source);
        }
    }
}
