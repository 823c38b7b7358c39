//! The tasks of one scope: how many have yet to end, and what went wrong.

use std::panic;

use crate::base::error::{JobError, JobFault};
use crate::base::first::First;
use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::unwind::{Payload, Reporter};
use crate::thread::lineage::{CancelFlag, Lineage};
use crate::thread::pending::Pending;

/// Lives on the stack of the scope's owner, which waits until every task has left it.
pub(crate) struct Group<'a> {
    pub(crate) cancelled: CancelFlag<'a>,
    /// It ends with a link to `cancelled`.
    pub(super) lineage: Lineage<'a>,
    reporter: &'a Reporter,
    pub(crate) jobs: Pending<'a>,
    /// The first panic that no handle showed.
    unjoined: First<Payload>,
    /// Why the first job that was refused or discarded did not run.
    lost: First<String>,
    /// Panics that are still in their tasks. Relaxed throughout: the jobs' ends order it.
    undelivered: AtomicUsize,
}

impl<'a> Group<'a> {
    #[inline]
    pub(crate) fn new(
        cancelled: CancelFlag<'a>,
        lineage: Lineage<'a>,
        reporter: &'a Reporter,
        jobs: Pending<'a>,
    ) -> Self {
        Self {
            cancelled,
            lineage,
            reporter,
            jobs,
            unjoined: First::new(),
            lost: First::new(),
            undelivered: AtomicUsize::new(0),
        }
    }

    /// Takes a panic that no handle will show.
    pub(crate) fn report(&self, payload: Payload) {
        if let Some(payload) = self.unjoined.set(payload) {
            self.reporter.report(payload);
        }
    }

    /// A job has failed, and its handle does not know yet.
    pub(super) fn note_failure(&self, error: &JobError) {
        match error.0 {
            JobFault::Panicked(_) => _ = self.undelivered.fetch_add(1, Relaxed),
            JobFault::Cancelled => {}
            JobFault::Discarded | JobFault::Refused(_) => _ = self.lost.set(error.to_string()),
        }
    }

    /// That failure has left its task, for the handle or for `report`.
    pub(super) fn note_delivery(&self, error: &JobError) {
        if error.is_panic() {
            self.undelivered.fetch_sub(1, Relaxed);
        }
    }

    /// For the owner, once every job has ended.
    #[inline]
    pub(crate) fn failures(&self) -> Failures {
        let (unjoined, has_undelivered) =
            (self.unjoined.take(), self.undelivered.load(Relaxed) > 0);
        // Nobody misses a job of a scope that has been cancelled.
        let lost = self.lost.take().filter(|_| !self.cancelled.is_raised());
        let has_any = unjoined.is_some() || has_undelivered || lost.is_some();
        Failures(has_any.then(|| {
            Box::new(Details {
                unjoined,
                has_undelivered,
                lost,
            })
        }))
    }
}

/// It has one word, since copying more out of every scope slows small ones measurably.
pub(crate) struct Failures(Option<Box<Details>>);

#[derive(Default)]
struct Details {
    unjoined: Option<Payload>,
    /// Whether a panic is still in its task, because the handle was forgotten.
    has_undelivered: bool,
    lost: Option<String>,
}

impl Failures {
    /// Raises the panic of the scope's `body`, or else that of a job unless an error `came_first`. Otherwise it
    /// returns the body's output, and why a job was lost.
    #[inline]
    #[track_caller]
    pub(crate) fn raise<T>(
        self,
        reporter: &Reporter,
        body: Result<T, Payload>,
        came_first: bool,
    ) -> (T, Option<String>) {
        let mut details = self.0.map_or_else(Details::default, |details| *details);
        if let Some(later) = details.unjoined.take_if(|_| came_first || body.is_err()) {
            reporter.report(later);
        }
        match (body, details.unjoined) {
            (Err(payload), _) | (_, Some(payload)) => panic::resume_unwind(payload),
            _ if details.has_undelivered => {
                panic!("a scoped job panicked, and its handle was forgotten")
            }
            (Ok(output), None) => (output, details.lost),
        }
    }
}
