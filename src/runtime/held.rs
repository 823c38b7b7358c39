//! What a [`Holder`] asks of its pool: admission, accounting, and a place in the queue.

use std::sync::Weak;

use super::context;
use super::holders::Holder;
use super::metrics::{Event, HeldKind};
use super::shared::Shared;
use super::stack::nest;
use super::steal::frame::as_root;
use super::submit;
use crate::engine::EntryId;
use crate::error::{RejectReason, Rejected};
use crate::job::{Job, Work};
use crate::priority::Priority;
use crate::sync::Arc;

/// Lets a close and a discard reach a holder.
pub(crate) struct Registration {
    pool: Arc<Shared>,
    id: u64,
}

impl Registration {
    #[cfg(all(feature = "process", unix))]
    pub(crate) fn is_discarding(&self) -> bool {
        self.pool.scheduler.lifecycle().is_discarding()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.pool.holders.deregister(self.id);
    }
}

/// Keeps the pool from finishing, and from being left with no worker.
pub(crate) struct Hold(Arc<Shared>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holders.end_hold(&self.0, &self.0.scaler);
    }
}

/// Why new work is not to be held.
pub(crate) enum Denial {
    Refused(RejectReason),
    /// One of the pool's own threads has submitted it during a discard.
    Discarded,
}

/// A pool, as seen by the holders of one kind of job at one priority.
#[derive(Clone, Copy)]
pub(crate) struct HeldJobs<'a> {
    pub(super) pool: &'a Arc<Shared>,
    pub(super) priority: Priority,
    pub(super) kind: HeldKind,
}

impl HeldJobs<'_> {
    pub(crate) fn at(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    pub(crate) fn register(self, holder: Weak<dyn Holder>) -> Registration {
        let (pool, id) = (Arc::clone(self.pool), self.pool.holders.register(holder));
        Registration { pool, id }
    }

    /// The hold counts only if `admit` succeeds afterwards.
    pub(crate) fn hold(self) -> Result<Hold, RejectReason> {
        self.pool.holders.begin_hold(self.pool, &self.pool.scaler)?;
        Ok(Hold(Arc::clone(self.pool)))
    }

    /// Whether the current thread may submit. If this is asked under the lock that the holder's
    /// `discard` takes, that will find whatever the caller adds before unlocking.
    #[inline]
    pub(crate) fn admit(self) -> Result<(), Denial> {
        match self.is_open() {
            true => Ok(()),
            false if !self.pool.role().is_busy() => Err(Denial::Refused(RejectReason::Closed)),
            false if self.is_discarding() => Err(Denial::Discarded),
            false => Ok(()),
        }
    }

    /// Counts work that has been denied, and drops it or hands it back.
    pub(crate) fn deny<W: Send>(self, work: W, denial: Denial) -> Result<(), Rejected<W>> {
        match denial {
            Denial::Discarded => {
                submit::drop_unqueued(self.pool, work);
                Ok(())
            }
            Denial::Refused(reason) => {
                self.pool.record(Event::Rejected);
                Err(Rejected { job: work, reason })
            }
        }
    }

    #[inline]
    pub(crate) fn is_open(self) -> bool {
        self.pool.scheduler.lifecycle().is_open()
    }

    #[inline]
    pub(crate) fn is_discarding(self) -> bool {
        self.pool.scheduler.lifecycle().is_discarding()
    }

    /// Whether the current thread must drop a held job before it waits for it. That goes for the thread
    /// that drops the backlog, and for the workers too, since a destructor on that thread may be
    /// waiting for one of them.
    pub(crate) fn is_discarder(self) -> bool {
        self.is_discarding() && self.pool.role().is_busy()
    }

    /// For a submitter whose job has taken room without a push, and may have filled the queue.
    #[inline]
    pub(crate) fn grow_if_due(self) {
        if self.pool.scaler.is_elastic() {
            self.pool.scaler.grow_if_due(self.pool);
        }
    }

    /// A job has begun to wait, and counts as queued until it is run or withdrawn.
    #[inline]
    pub(crate) fn note_waiting(self) {
        self.pool.record(Event::Held(self.kind));
    }

    /// A job that did not count as queued has been stopped.
    pub(crate) fn note_cancelled(self) {
        self.pool.record(Event::Cancelled);
    }

    /// Adds a job to the number that `shutdown_now` returns. The caller holds the lock that the
    /// holder's `discard` takes, or is in that call.
    pub(crate) fn count_discarded(self) {
        self.count_discard(|| Some(()));
    }

    /// As `count_discarded`, for a job that no lock guards, if `claim` wins it. That must not block.
    pub(crate) fn count_discard<W>(self, claim: impl FnOnce() -> Option<W>) -> Option<W> {
        self.pool.scheduler.lifecycle().count_discard(claim)
    }

    pub(crate) fn set_scheduled(self, timers: usize) {
        self.pool.metrics.set_scheduled(timers);
    }

    /// Queues an entry that stands for held work. A discard refuses it. A closed pool refuses only a
    /// key's, and only from outside, since timers and futures have a hold.
    pub(crate) fn push<W: Work>(self, entry: W) -> Result<EntryId, Rejected<W>> {
        submit::uncounted(
            self.pool,
            self.priority,
            entry,
            self.kind == HeldKind::Woken,
        )
    }

    /// Takes such an entry out of the queue, unless a worker has been quicker.
    pub(crate) fn remove(self, entry: EntryId) -> Option<Job> {
        self.while_busy(|| self.pool.scheduler.remove(self.priority, entry))
    }

    /// Whether a worker may go straight on to another held job, since nothing else waits for it.
    #[inline]
    pub(crate) fn may_continue(self) -> bool {
        self.pool.scheduler.is_empty() && !self.pool.scaler.has_surplus()
    }

    /// Whether a worker must go back to the queue, since work of a higher priority waits there.
    #[inline]
    pub(crate) fn is_outranked(self) -> bool {
        self.pool.scheduler.is_outranked(self.priority)
    }

    /// Calls `f` such that `join` cannot return meanwhile, with the counters unfinished.
    pub(crate) fn while_busy<R>(self, f: impl FnOnce() -> R) -> R {
        self.pool.scheduler.while_busy(f)
    }

    /// A job that was waiting has been taken, to be dropped. This may wake a submitter, so the caller
    /// holds no lock.
    pub(crate) fn note_withdrawn(self) {
        self.pool.record(Event::Dropped);
        self.release();
    }

    /// Calls `start` for a job that was waiting and has been taken. It must count the job's end, and
    /// not unwind. The current thread is a worker, or is inside `help`.
    #[inline]
    pub(crate) fn start(self, start: impl FnOnce()) {
        context::with_counts(|counts| {
            if counts.is_in_job() {
                counts.record(Event::StartedByWaiter);
                self.release();
                return start();
            }
            counts.begin_job();
            self.release();
            start();
            counts.end_job();
        });
    }

    /// As `start`, for a job of any kind.
    #[inline]
    pub(crate) fn run(self, job: &mut Option<Job>) {
        self.start(|| context::with_counts(|counts| self.pool.run_job(job, counts)));
    }

    #[inline]
    fn release(self) {
        self.pool.record(Event::Released(self.kind));
        if self.kind == HeldKind::Keyed {
            self.pool.scheduler.release_room(self.priority);
        }
    }

    /// For a thread that is about to wait for a held job. If the pool may be waiting for this very
    /// thread, it calls `help`, which may start jobs.
    pub(crate) fn help(self, help: impl FnOnce() + Send) {
        if self.pool.role().holds_up_jobs() {
            self.pool.as_working(|| as_root(self.pool, || nest(help)));
        }
    }
}
