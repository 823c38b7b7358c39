//! The place where a job waits to start, and the ways in which it leaves other than to an idle worker.

use std::ops::RangeInclusive;

use super::context;
use super::metrics::{Event, HeldKind};
use super::shared::Shared;
use super::stack::nest;
use super::steal::frame::as_root;
use super::steal::level::OpenLevel;
use super::steal::recruit::{Offer, recruit};
use super::submit::{self, Accepted, WaitPolicy};
use crate::around::JobContext;
use crate::engine::EntryId;
use crate::error::Rejected;
use crate::job::{Job, Work};
use crate::priority::Priority;
use crate::queue::Cursor;
use crate::sync::Arc;
use crate::unwind::Payload;

/// The pool's own queue, or that of a scope which was opened inside the pool.
#[derive(Clone, Copy)]
pub(crate) struct QueueRef<'a> {
    pool: &'a Arc<Shared>,
    priority: Priority,
    nested: Option<OpenLevel<'a>>,
}

impl<'a> QueueRef<'a> {
    #[inline]
    pub(super) fn main(pool: &'a Arc<Shared>, priority: Priority) -> Self {
        Self {
            pool,
            priority,
            nested: None,
        }
    }

    /// The level's owner must count as busy while the level has jobs.
    #[inline]
    pub(super) fn nested(pool: &'a Arc<Shared>, level: OpenLevel<'a>) -> Self {
        Self {
            pool,
            priority: level.priority,
            nested: Some(level),
        }
    }

    /// Queues the work, and waits for room. A nested queue needs none, and refuses nothing. The job is
    /// published by a `SeqCst` read-modify-write.
    #[inline]
    pub(crate) fn submit<W: Work>(self, work: W) -> Result<Accepted, Rejected<W>> {
        match self.nested {
            None => submit::one(self.pool, self.priority, work, WaitPolicy::Forever),
            Some(level) => Ok(self.submit_nested(level, Job::new(work))),
        }
    }

    fn submit_nested(self, level: OpenLevel<'_>, job: Job) -> Accepted {
        let lifecycle = self.pool.scheduler.lifecycle();
        if lifecycle.is_discarding() {
            submit::drop_unqueued(self.pool, job);
            return None;
        }
        self.pool.record(Event::Held(HeldKind::Nested));
        let entry = level.jobs().push(job);
        recruit(self.pool, level, Offer::Job);
        if self.pool.scaler.is_elastic() {
            self.pool.scaler.grow_if_due(self.pool);
        }
        if lifecycle.is_discarding_after_push() {
            self.discard_nested();
        }
        Some(entry)
    }

    /// For a thread that is about to wait for the job at `entry`. If the pool may be waiting for this
    /// very thread, it runs or discards the job as the pool would have. Returns whether it tried to.
    pub(crate) fn help(self, entry: EntryId) -> bool {
        let holds_up_jobs = self.pool.role().holds_up_jobs();
        if holds_up_jobs {
            self.help_with(
                || self.remove(entry),
                |job| as_root(self.pool, || job.run_once()),
            );
        }
        holds_up_jobs
    }

    /// As `help`, on a thread that holds up jobs. Returns whether there was a job to `take`.
    #[inline]
    pub(super) fn help_with(
        self,
        take: impl FnOnce() -> Option<Job>,
        run: impl FnOnce(Job) + Send,
    ) -> bool {
        if self.pool.scheduler.lifecycle().is_discarding() {
            return self.discard(take);
        }
        self.pool.as_working(|| {
            let Some(job) = take() else { return false };
            context::record(Event::StartedByWaiter);
            self.note_taken();
            nest(|| run(job));
            true
        })
    }

    /// Takes the job at `entry` out of the pool, unless somebody has been quicker.
    pub(crate) fn withdraw(self, entry: EntryId) -> Option<Job> {
        self.withdraw_with(|| self.remove(entry))
    }

    /// Takes the first job of a nested queue out of the pool.
    pub(crate) fn withdraw_first(self) -> Option<Job> {
        self.withdraw_with(|| self.pop(&mut Cursor::new()))
    }

    fn withdraw_with(self, take: impl FnOnce() -> Option<Job>) -> Option<Job> {
        // Busy from before the job leaves, so that a `join` cannot return with the counters unfinished.
        self.pool.scheduler.while_busy(|| {
            let job = take()?;
            self.pool.record(Event::Dropped);
            self.note_taken();
            Some(job)
        })
    }

    /// Drops a job on behalf of a discard that has begun. Returns whether there was one to `take`.
    #[cold]
    fn discard(self, take: impl FnOnce() -> Option<Job>) -> bool {
        let job = self.withdraw_with(|| self.pool.scheduler.lifecycle().count_discard(take));
        job.map(|job| nest(|| drop(job))).is_some()
    }

    /// Drops every job of a nested queue, on behalf of a discard that has begun.
    pub(super) fn discard_nested(self) {
        let mut cursor = Cursor::new();
        while self.discard(|| self.pop(&mut cursor)) {}
    }

    /// Takes the first job of a nested queue. The caller must then call `note_taken`.
    #[inline]
    pub(super) fn pop(self, cursor: &mut Cursor<Job>) -> Option<Job> {
        self.nested?.jobs().pop(cursor)
    }

    #[inline]
    fn remove(self, entry: EntryId) -> Option<Job> {
        match self.nested {
            None => self.pool.scheduler.remove(self.priority, entry),
            Some(level) => level.jobs().remove(entry),
        }
    }

    #[inline]
    pub(super) fn note_taken(self) {
        match self.nested {
            None => self.pool.scheduler.release_room(self.priority),
            Some(_) => self.pool.record(Event::Released(HeldKind::Nested)),
        }
    }

    #[inline]
    pub(crate) fn is_nested(self) -> bool {
        self.nested.is_some()
    }

    /// For the pool's own queue. False if none of these entries, which lie in one segment, still waits.
    pub(crate) fn may_have_any(self, entries: RangeInclusive<EntryId>) -> bool {
        self.pool.scheduler.may_have_any(self.priority, entries)
    }

    /// Returns whether the running job may go straight on to a job that it would otherwise queue.
    /// It may if that overtakes nobody, escapes no shutdown or hook, and puts off no retirement. The
    /// work so far is then counted as a job of its own.
    pub(crate) fn try_bypass(self) -> bool {
        let Shared {
            scheduler, scaler, ..
        } = &**self.pool;
        let is_clear = match self.nested {
            None => scheduler.is_open_and_empty(),
            Some(level) => level.jobs().is_empty() && !scheduler.lifecycle().is_discarding(),
        };
        let may_bypass = is_clear && !scaler.has_surplus() && self.pool.config.around_job.is_none();
        if may_bypass {
            context::record(Event::Completed);
        }
        may_bypass
    }
}

/// Runs a job on a worker, and counts it before anybody can see its result.
#[inline]
pub(crate) fn run_recorded<T>(
    context: Option<&JobContext>,
    job: impl FnOnce() -> T,
) -> Result<T, Payload> {
    let result = JobContext::run(context, job);
    context::record(Event::Completed);
    result.inspect_err(|_| context::record(Event::Panicked))
}
