//! The end of a job's wait, wherever it waited and whatever becomes of it.
//!
//! Each place that keeps jobs only takes them out, as a [`Taken`]. All else happens here: the counts, the
//! room, keeping the pool from looking idle meanwhile, the tally of a discard, and the guard on the stack.

use super::frame::as_root;
use super::pool::Pool;
use crate::base::around::JobContext;
use crate::base::error::JobFault;
use crate::base::unwind::{self, Payload};
use crate::lane::Lane;
use crate::queue::EntryId;
use crate::store::job::{Job, Kind};
use crate::thread::counts::{Counts, Event};
use crate::thread::membership;
use crate::thread::stack::nest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// The current thread is a worker between jobs, which has popped a proxy.
    Run,
    /// The current thread is about to wait for the job. If the pool may be waiting for this very thread, it
    /// runs or discards the job as the pool would have. Otherwise it leaves the job alone.
    Help,
    Cancel,
    Discard,
}

/// How a job has waited, which says what it holds.
#[derive(Clone, Copy)]
pub(crate) enum Waited<'a> {
    /// With a unit of this lane's room, in the lane or first in line for its key.
    WithRoom(&'a Lane),
    /// With a unit of this lane's room for keys.
    BehindKey(&'a Lane),
    /// On a scope's level.
    Nested,
    /// As a future that has been woken, or a timer that is due.
    Woken,
    /// As one that has not, and so does not count as queued.
    Asleep,
}

/// A job that has been taken from where it waited. Only this module can open it.
#[must_use]
pub(crate) struct Taken<'a> {
    job: Option<Job>,
    waited: Waited<'a>,
}

impl<'a> Taken<'a> {
    #[inline]
    pub(crate) fn new(job: Job, waited: Waited<'a>) -> Self {
        let job = Some(job);
        Self { job, waited }
    }
}

impl Pool {
    /// Calls `take`, and gives the job that it returns its `fate`. Returns whether there was one.
    ///
    /// `take` may lock, and may wake a submitter once it has unlocked. It is called with the current thread counted as busy.
    #[inline]
    pub(crate) fn end<'a>(&self, fate: Fate, take: impl FnOnce() -> Option<Taken<'a>>) -> bool {
        match fate {
            Fate::Cancel => self.drop_taken(JobFault::Cancelled, take),
            Fate::Help if !self.role().holds_up_jobs() => false,
            Fate::Discard => self.discard_taken(take),
            Fate::Help if self.is_discarding() => self.discard_taken(take),
            Fate::Help => {
                self.as_working(|| take().as_mut().map(|job| self.run_inside(job)).is_some())
            }
            Fate::Run => take().as_mut().map(|job| self.run_taken(job)).is_some(),
        }
    }

    /// As `end`, for the job at this entry of a lane.
    #[inline]
    pub(crate) fn end_entry(&self, fate: Fate, lane: &Lane, entry: EntryId) -> bool {
        self.end(fate, || {
            Some(Taken::new(
                self.lanes.remove(lane, entry)?,
                Waited::WithRoom(lane),
            ))
        })
    }

    /// For a job that may be running inside another, whose flags and stack it must not depend on.
    pub(super) fn run_inside(&self, taken: &mut Taken<'_>) {
        nest(|| as_root(self, || self.run_taken(taken)));
    }

    /// The job stays where it is, since a copy would stall on the stores that have just made it.
    #[inline(always)]
    fn run_taken(&self, Taken { job, waited }: &mut Taken<'_>) {
        membership::with(self.id, |member| {
            let member = member.expect("the thread is working");
            let lease = member.lease.expect("only workers and guests run jobs");
            let is_free =
                member.worker_index.is_some() && lease.counts.get(Event::Transition) % 2 == 0;
            self.run(job, *waited, &lease.counts, is_free, || ());
        });
    }

    /// The part of `end` that a worker needs for each entry that it pops. It is active meanwhile if it
    /// `is_free`, and calls `started` just before the job.
    #[inline(always)]
    pub(super) fn run(
        &self,
        job: &mut Option<Job>,
        waited: Waited<'_>,
        counts: &Counts,
        is_free: bool,
        started: impl FnOnce(),
    ) {
        let is_plain = job.as_ref().is_some_and(|job| job.kind() == Kind::Plain);
        counts.add(if is_free {
            Event::Transition
        } else {
            Event::Dequeued
        });
        // After the count, so that `stats` never shows more jobs than the capacity.
        self.release(waited);
        started();
        let outcome = unwind::catch(|| Job::run(job));
        if is_plain {
            counts.add(Event::Completed);
        }
        if let Err(payload) = outcome {
            counts.add(Event::Panicked);
            self.config.reporter.report(payload);
        }
        if is_free {
            counts.add(Event::Transition);
        }
    }

    /// Also adds the job to the number that `shutdown_now` returns.
    #[cold]
    fn discard_taken<'a>(&self, take: impl FnOnce() -> Option<Taken<'a>>) -> bool {
        self.drop_taken(JobFault::Discarded, || {
            self.lanes.lifecycle.count_discard(take)
        })
    }

    #[inline(never)]
    fn drop_taken<'a>(&self, fault: JobFault, take: impl FnOnce() -> Option<Taken<'a>>) -> bool {
        // Busy from before the job leaves, so that a `join` cannot return with the counts unfinished.
        let job = self.lanes.while_busy(|| {
            let Taken { job, waited } = take()?;
            if !matches!(waited, Waited::Asleep) {
                self.record(Event::Dequeued);
            }
            self.record(Event::Cancelled);
            self.release(waited);
            job
        });
        job.map(|job| self.abort(job, fault)).is_some()
    }

    /// The job's destructor may cancel or submit another job, and so on.
    pub(crate) fn abort(&self, job: Job, fault: JobFault) {
        nest(|| self.config.reporter.guard(|| job.abort(fault)));
    }

    /// This may wake a submitter, so the caller holds no lock.
    #[inline(always)]
    fn release(&self, waited: Waited<'_>) {
        match waited {
            Waited::WithRoom(lane) => lane.release_room(1),
            Waited::BehindKey(lane) => lane.key_room.iter().for_each(|room| room.release(1)),
            Waited::Nested => self.record(Event::Unnested),
            Waited::Woken | Waited::Asleep => {}
        }
    }
}

/// Runs a task's job, and counts it before anybody can see its result.
#[inline]
pub(crate) fn run_recorded<T>(
    context: Option<&JobContext>,
    job: impl FnOnce() -> T,
) -> Result<T, Payload> {
    let result = JobContext::run(context, job);
    membership::record(Event::Completed);
    result.inspect_err(|_| membership::record(Event::Panicked))
}
