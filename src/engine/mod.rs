//! The two ways to carry jobs to workers, behind one interface.
//!
//! An engine has a queue for each priority. Its tail and its counts are the sums over those queues.

mod fairness;
mod lock_free;
mod mutex;
mod spin;

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::config::Backend;
use crate::deadline::Deadline;
use crate::job::Job;
use crate::priority::Priority;
pub(crate) use crate::queue::{EntryId, Tail};

/// How long a worker sleeps before it takes a burst to be over and gives its memory back.
pub(crate) const TRIM_DELAY: Duration = Duration::from_millis(10);

/// What came of a worker's attempt to take a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Popped {
    Job(Priority),
    /// Nothing, but another attempt is worth while.
    Retry,
    Empty,
}

#[expect(clippy::large_enum_variant, reason = "a box would slow every submit")]
pub(crate) enum Engine {
    LockFree(lock_free::Engine),
    Mutex(mutex::Engine),
}

/// One worker's end of an engine. Dropping it passes on any wake-up that it has not acted on.
pub(crate) enum Consumer<'a> {
    LockFree(lock_free::Consumer<'a>),
    Mutex(mutex::Consumer<'a>),
}

macro_rules! dispatch {
    ($self:ident.$method:ident($($argument:expr),*)) => {
        match $self {
            Self::LockFree(inner) => inner.$method($($argument),*),
            Self::Mutex(inner) => inner.$method($($argument),*),
        }
    };
}

impl Engine {
    pub(crate) fn new(backend: Backend) -> Self {
        match backend {
            Backend::LockFree => Self::LockFree(lock_free::Engine::new()),
            Backend::Mutex => Self::Mutex(mutex::Engine::new()),
        }
    }

    /// Lets jobs be pushed at any priority.
    pub(crate) fn enable_priorities(&self) {
        dispatch!(self.enable_priorities());
    }

    /// For the current thread, as the only worker with this index.
    pub(crate) fn consumer(&self, worker: usize) -> Consumer<'_> {
        match self {
            Self::LockFree(engine) => Consumer::LockFree(engine.consumer(worker)),
            Self::Mutex(engine) => Consumer::Mutex(engine.consumer()),
        }
    }

    /// Queues the job and sees that a worker comes for it. Unless the pool `is_open`, the job stays with
    /// the caller. That must be a `SeqCst` load, and must not block.
    #[inline]
    pub(crate) fn push(
        &self,
        job: &mut Option<Job>,
        priority: Priority,
        is_open: impl Fn() -> bool,
    ) -> Option<EntryId> {
        dispatch!(self.push(job, priority, is_open))
    }

    /// Queues some of the first jobs, and returns how many. If that is not all of them, the caller must
    /// go on to push another.
    pub(crate) fn push_many(
        &self,
        jobs: &mut [Option<Job>],
        priority: Priority,
        is_open: impl Fn() -> bool,
    ) -> usize {
        dispatch!(self.push_many(jobs, priority, is_open))
    }

    /// For a thread that has just changed what `is_open` says. From now on each push either shows in
    /// the queue, or sees the change.
    pub(crate) fn flush(&self) {
        dispatch!(self.flush());
    }

    /// Takes a job out, unless a worker or another remover has been quicker.
    #[inline]
    pub(crate) fn remove(&self, priority: Priority, entry: EntryId) -> Option<Job> {
        dispatch!(self.remove(priority, entry))
    }

    /// False if none of these can be removed any more. They must lie in one segment.
    pub(crate) fn may_have_any(
        &self,
        priority: Priority,
        entries: RangeInclusive<EntryId>,
    ) -> bool {
        dispatch!(self.may_have_any(priority, entries))
    }

    /// Gives each job to `take` in turn, until every queue has been empty.
    pub(crate) fn take_each(&self, take: impl FnMut(Job, Priority)) {
        dispatch!(self.take_each(take));
    }

    /// Wakes a worker, even if another should already be on its way.
    pub(crate) fn force_wake(&self) {
        dispatch!(self.force_wake());
    }

    /// Makes every idle worker return from `pop` or `wait` before it takes a job that is pushed later.
    pub(crate) fn wake_all(&self) {
        dispatch!(self.wake_all());
    }

    pub(crate) fn tail(&self) -> Tail {
        dispatch!(self.tail())
    }

    /// Cheaper than `has_more_than`. It counts removed entries, and may miss others after a `flush`.
    pub(crate) fn is_empty(&self) -> bool {
        dispatch!(self.is_empty())
    }

    /// As `is_empty`, for the higher priorities.
    pub(crate) fn has_entry_above(&self, priority: Priority) -> bool {
        dispatch!(self.has_entry_above(priority))
    }

    /// An upper bound on the entries that wait. Pushes that overlap the call may be missed.
    pub(crate) fn span(&self) -> u64 {
        dispatch!(self.span())
    }

    /// Whether more entries than this wait, with no worker for them yet.
    pub(crate) fn has_more_than(&self, entries: u64) -> bool {
        dispatch!(self.has_more_than(entries))
    }
}

impl Consumer<'_> {
    /// Moves a job into the empty `job`. If there is none, it may spin for one, and then calls
    /// `while_spinning` again and again. The argument says whether the next job will count as waiting
    /// until this very worker has come for it.
    #[inline]
    pub(crate) fn pop(
        &mut self,
        job: &mut Option<Job>,
        while_spinning: impl FnMut(bool),
    ) -> Popped {
        dispatch!(self.pop(job, while_spinning))
    }

    /// For a worker that has woken and has a chore. Returns false if there is a job, and otherwise
    /// sees to it that no submitter counts on this worker meanwhile.
    pub(crate) fn step_aside(&mut self) -> bool {
        dispatch!(self.step_aside())
    }

    /// Waits until there may be a job, the deadline passes, or the worker is `interrupted`. May
    /// return for none of these.
    pub(crate) fn wait(&mut self, deadline: Deadline, interrupted: impl Fn() -> bool) {
        dispatch!(self.wait(deadline, interrupted));
    }
}
