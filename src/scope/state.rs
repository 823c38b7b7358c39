//! A scope's record of its jobs: how many have yet to end, and what went wrong.

use std::ptr::NonNull;
use std::sync::Arc;
use std::{iter, panic};

use crossbeam_utils::CachePadded;

use super::count::JobCount;
use super::entries::EntrySet;
use crate::deadline::Deadline;
use crate::error::{JobError, JobFault};
use crate::first::First;
use crate::job::Job;
use crate::runtime::{
    CancelFlag, EntryId, Frame, HeldKind, Lineage, Link, QueueRef, Runtime, with_link,
};
use crate::spin;
use crate::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicUsize, fence};
use crate::sync::between_seq_cst;
use crate::task::{RawHandle, TaskEntry, TaskOwner, TaskRef};
use crate::unwind::{self, Payload};
use crate::wait_list::WaitList;

pub(super) struct Failures {
    /// The first panic that no handle showed.
    pub(super) unjoined: Option<Payload>,
    /// Whether a panic is still in its task, because the handle was forgotten.
    has_undelivered: bool,
    /// Why the first job that was refused or discarded did not run.
    lost: Option<String>,
}

impl Failures {
    /// Raises the body's panic or else a job's, or returns the body's output and what was lost.
    #[inline]
    #[track_caller]
    pub(super) fn raise<T>(
        self,
        runtime: &Runtime,
        body: Result<T, Payload>,
    ) -> (T, Option<String>) {
        match (body, self.unjoined) {
            (Err(payload), unjoined) => {
                (unjoined.into_iter()).for_each(|other| runtime.reporter().report(other));
                panic::resume_unwind(payload)
            }
            (Ok(_), Some(payload)) => panic::resume_unwind(payload),
            (Ok(_), None) if self.has_undelivered => {
                panic!("a scoped job panicked, and its handle was forgotten")
            }
            (Ok(output), None) => (output, self.lost),
        }
    }
}

/// Lives on the stack of the scope's owner.
pub(super) struct ScopeState<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) queue: QueueRef<'a>,
    /// 1 once the scope has been cancelled.
    cancelled: &'a AtomicUsize,
    /// It ends with a link to `cancelled`.
    lineage: Lineage<'a>,
    jobs: JobCount,
    /// Stays empty if the queue is nested, since that has only this scope's jobs.
    entries: EntrySet,
    unjoined: First<Payload>,
    lost: First<String>,
    /// Panics that are still in their tasks. Relaxed throughout: the jobs' ends order it.
    undelivered: AtomicUsize,
}

impl ScopeState<'_> {
    /// Calls `f` with a new scope, and with the frame that has its jobs if they are not in the pool's
    /// queue.
    #[inline]
    pub(super) fn with<R>(
        runtime: &Runtime,
        f: impl FnOnce(&ScopeState<'_>, Option<&Frame<'_>>) -> R,
    ) -> R {
        runtime.with_scope_frame(|frame| {
            // Every job reads this, so it is kept off the lines that the owner writes.
            let cancelled = CachePadded::new(AtomicUsize::new(0));
            with_link(Link::Flag(CancelFlag::new(&cancelled, 1)), |lineage| {
                let state = ScopeState {
                    runtime,
                    queue: frame.map_or(runtime.queue(), Frame::queue),
                    cancelled: &cancelled,
                    lineage,
                    jobs: JobCount::new(),
                    entries: EntrySet::new(),
                    unjoined: First::new(),
                    lost: First::new(),
                    undelivered: AtomicUsize::new(0),
                };
                f(&state, frame)
            })
        })
    }

    #[inline]
    pub(super) fn cancel_flag(&self) -> CancelFlag<'_> {
        CancelFlag::new(self.cancelled, 1)
    }

    pub(super) fn cancel(&self) {
        // Release: pairs with the Acquire in `CancelFlag::is_raised`.
        if self.cancelled.swap(1, Release) == 0 {
            // Pairs with the load in `submit`: either this finds a new job, or its spawner cancels it.
            fence(SeqCst);
            self.cancel_waiting_jobs();
        }
    }

    /// Takes one job at a time, so that a destructor which joins a later one finds that in the queue.
    #[cold]
    fn cancel_waiting_jobs(&self) {
        let nested = iter::from_fn(|| self.queue.withdraw_first());
        let queued = self
            .entries
            .drain()
            .filter_map(|entry| self.queue.withdraw(entry));
        let cancel = |job: Job| job.into_inner::<TaskEntry>().cancel();
        // An unwind would leave jobs that the scope waits for, and that nobody runs or drops.
        unwind::forbid(|| nested.chain(queued).for_each(cancel));
    }

    /// Counts a new task of this scope, and queues it unless the scope is cancelled.
    #[inline]
    pub(super) fn submit<T>(&self, handle: &mut RawHandle<'_, T>, entry: TaskEntry) {
        // A job that is counted and then never queued would keep the scope waiting for ever.
        unwind::forbid(|| {
            self.jobs.enter();
            if self.cancel_flag().is_raised() {
                self.runtime.held(HeldKind::Nested).note_cancelled();
                return entry.cancel();
            }
            let submitted = self.queue.submit(entry);
            if let (Ok(Some(entry)), false) = (&submitted, self.queue.is_nested()) {
                self.entries
                    .insert(*entry, |entries| self.queue.may_have_any(entries));
                // Pairs with the fence in `cancel`.
                fence(SeqCst);
            }
            handle.note_submitted(submitted);
            between_seq_cst();
            // SeqCst: pairs with the fence in `cancel`.
            if self.cancelled.load(SeqCst) != 0 {
                self.cancel_waiting_jobs();
            }
        });
    }

    /// Returns once every job has ended, with what went wrong.
    ///
    /// # Safety
    ///
    /// Only the owner calls this, once, with the frame that it was given by `with`.
    #[inline]
    pub(super) unsafe fn finish(&self, frame: Option<&Frame<'_>>) -> Failures {
        // SAFETY: the caller's promise. An unwind from here would free what the jobs borrow.
        unwind::forbid(|| unsafe { self.wait_for_jobs(frame) });
        Failures {
            unjoined: self.unjoined.take(),
            has_undelivered: self.undelivered.load(Relaxed) > 0,
            // Nobody misses a job of a scope that has been cancelled.
            lost: self.lost.take().filter(|_| !self.cancel_flag().is_raised()),
        }
    }

    /// # Safety
    ///
    /// As for `finish`.
    unsafe fn wait_for_jobs(&self, frame: Option<&Frame<'_>>) {
        let has_ended = || self.jobs.has_ended();
        let is_released = || self.jobs.is_released();
        // SAFETY: the caller's promise.
        let merge = |owner| unsafe { self.jobs.merge(owner) };
        if let Some(frame) = frame {
            frame.run_jobs();
            if !has_ended() && merge(frame.sleeper()) {
                frame.wait_for_jobs(is_released);
            }
        } else if !has_ended() && !spin::until(Deadline::NEVER, has_ended) {
            let owner = Arc::new(WaitList::new());
            if merge(Arc::clone(&owner)) {
                owner.block_until(Deadline::NEVER, is_released);
            }
        }
    }
}

/// Counts a job out when it is dropped.
pub(super) struct JobEnd(NonNull<JobCount>);

impl Drop for JobEnd {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: each task is entered before it is queued, and has one end guard.
        unsafe { JobCount::end(self.0) };
    }
}

/// A scope as the owner of a task. It is not a reference, since the task's memory may outlive the scope.
pub(super) struct ScopeRef<'a>(NonNull<ScopeState<'a>>);

// SAFETY: it is used as a `&ScopeState`, which is `Sync`.
unsafe impl Send for ScopeRef<'_> {}
// SAFETY: as above.
unsafe impl Sync for ScopeRef<'_> {}

impl<'a> ScopeRef<'a> {
    #[inline]
    pub(super) fn new(state: &ScopeState<'a>) -> Self {
        Self(NonNull::from(state))
    }

    #[inline]
    fn state(&self) -> &ScopeState<'a> {
        // SAFETY: a task uses its owner only before its end guard is dropped, or through its handle.
        // The scope outlasts both.
        unsafe { self.0.as_ref() }
    }
}

impl TaskOwner for ScopeRef<'_> {
    type EndGuard = JobEnd;

    #[inline]
    fn end_guard(&self) -> JobEnd {
        JobEnd(NonNull::from(&self.state().jobs))
    }

    fn cancel(&self, task: &TaskRef, entry: Option<EntryId>) -> bool {
        task.cancel_in(self.state().queue, entry)
    }

    fn help(&self, task: &TaskRef, entry: Option<EntryId>) {
        task.help_in(self.state().queue, entry);
    }

    #[inline]
    fn lineage(&self) -> Option<Lineage<'_>> {
        Some(self.state().lineage)
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        self.state().cancel_flag().is_raised()
    }

    fn report(&self, payload: Payload) {
        if let Some(payload) = self.state().unjoined.set(payload) {
            self.state().runtime.reporter().report(payload);
        }
    }

    fn note_failure(&self, error: &JobError) {
        let state = self.state();
        match error.0 {
            JobFault::Panicked(_) => _ = state.undelivered.fetch_add(1, Relaxed),
            JobFault::Cancelled => {}
            JobFault::Discarded | JobFault::Refused(_) => _ = state.lost.set(error.to_string()),
        }
    }

    fn note_delivery(&self, error: &JobError) {
        if error.is_panic() {
            self.state().undelivered.fetch_sub(1, Relaxed);
        }
    }
}
