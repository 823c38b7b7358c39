//! The way in: what becomes of a job when the queue is full or the pool is closed.
//!
//! A submit has two steps. It first gets a [`Permit`], which on a bounded pool is a unit of room, and
//! then it pushes. A permit that does not end up with a job gives its room back.

use std::mem;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::context::Role;
use super::metrics::Event;
use super::room::{Closed, Room, Waiter};
use super::shared::Shared;
use super::{stack, wrapped};
use crate::deadline::Deadline;
use crate::engine::EntryId;
use crate::error::{RejectReason, Rejected};
use crate::job::{Job, Work};
use crate::priority::Priority;
use crate::sync::Arc;

/// How long a submitter waits for room.
#[derive(Clone, Copy)]
pub(crate) enum WaitPolicy {
    Never,
    For(Duration),
    Forever,
}

/// Where the job waits, or `None` if a discard has begun and the job was dropped at once.
pub(crate) type Accepted = Option<EntryId>;

/// Room for one job.
pub(crate) struct Permit<'a> {
    pool: &'a Arc<Shared>,
    priority: Priority,
}

impl Permit<'_> {
    /// Leaves the room to a job, which gives it back when it starts or is dropped.
    pub(crate) fn keep(self) {
        mem::forget(self);
    }

    /// Queues the job. A refused job stays with the caller.
    pub(crate) fn push(self, job: &mut Option<Job>) -> Result<Accepted, RejectReason> {
        let pool = self.pool;
        let pushed = push_entry(pool, job, self.priority, false);
        match job {
            None => self.keep(),
            Some(_) => drop(self),
        }
        if let Ok(None) = pushed {
            drop_unqueued(pool, job.take());
        }
        pushed.inspect_err(|_| pool.record(Event::Rejected))
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.pool.scheduler.release_room(self.priority);
    }
}

/// Drops a job that one of the pool's threads has submitted during a discard.
pub(super) fn drop_unqueued(pool: &Shared, job: impl Send) {
    pool.record(Event::Cancelled);
    // The job's destructor may submit another.
    stack::nest(|| pool.config.reporter.guard(|| drop(job)));
}

/// Queues the work, or hands it back.
#[inline]
pub(super) fn one<W: Work>(
    pool: &Arc<Shared>,
    priority: Priority,
    work: W,
    wait: WaitPolicy,
) -> Result<Accepted, Rejected<W>> {
    let mut job = None;
    wrapped::pack_into(pool, work, &mut job);
    // The usual case is kept apart, since a `RejectReason` is large enough to slow it down.
    if !pool.scaler.is_elastic() {
        if let Some(entry) = pool.scheduler.push_if_uncontested(&mut job, priority) {
            mem::forget(job);
            return Ok(Some(entry));
        }
    }
    submit_job(pool, priority, &mut job, wait).map_err(|reason| Rejected {
        job: wrapped::unpack(job.expect("a refused job stays put")),
        reason,
    })
}

/// Queues the jobs in order. After a refusal, the rest stay with the caller.
pub(super) fn all(
    pool: &Arc<Shared>,
    priority: Priority,
    mut jobs: &mut [Option<Job>],
) -> Result<(), RejectReason> {
    while !jobs.is_empty() {
        let push_many = || Ok(pool.scheduler.push_many(jobs, priority));
        // If that fails, so does the push of one job, which counts the refusal.
        let pushed = match pool.scaler.around_push(pool, push_many).unwrap_or(0) {
            0 => submit_job(pool, priority, &mut jobs[0], WaitPolicy::Forever).map(|_| 1),
            pushed => Ok(pushed),
        };
        let refuse_rest = |_: &_| (1..jobs.len()).for_each(|_| pool.record(Event::Rejected));
        let pushed = pushed.inspect_err(refuse_rest)?;
        jobs = &mut jobs[pushed..];
    }
    Ok(())
}

fn submit_job(
    pool: &Arc<Shared>,
    priority: Priority,
    job: &mut Option<Job>,
    wait: WaitPolicy,
) -> Result<Accepted, RejectReason> {
    reserve(pool, priority, wait)?.push(job)
}

#[inline]
pub(super) fn reserve(
    pool: &Arc<Shared>,
    priority: Priority,
    wait: WaitPolicy,
) -> Result<Permit<'_>, RejectReason> {
    if let Some(room) = pool.scheduler.room(priority) {
        acquire(pool, room, wait).inspect_err(|_| pool.record(Event::Rejected))?;
    }
    Ok(Permit { pool, priority })
}

/// A future's place in the line for room, once it has had to take one.
#[derive(Default)]
pub(crate) struct RoomWaiter(Option<Waiter>);

/// As `reserve`, without blocking the thread.
pub(super) fn poll_reserve<'a>(
    pool: &'a Arc<Shared>,
    priority: Priority,
    RoomWaiter(waiter): &mut RoomWaiter,
    waker: &Waker,
) -> Poll<Result<Permit<'a>, RejectReason>> {
    let acquired = pool
        .scheduler
        .room(priority)
        .map_or(Poll::Ready(Ok(())), |room| {
            // A later poll may be on one of the pool's workers, though the first was not.
            let is_first = waiter.is_none();
            if is_first && room.acquire_spare(1) == 1 || acquire_without_waiting(pool, room)? {
                return Poll::Ready(Ok(()));
            }
            let waiter = waiter.get_or_insert_with(|| room.future_waiter());
            waiter.poll_acquire(waker).map_err(RejectReason::from)
        });
    acquired.map(|acquired| {
        *waiter = None;
        acquired.inspect_err(|_| pool.record(Event::Rejected))?;
        Ok(Permit { pool, priority })
    })
}

impl From<Closed> for RejectReason {
    fn from(Closed: Closed) -> Self {
        Self::Closed
    }
}

fn acquire(
    pool: &Arc<Shared>,
    room: &std::sync::Arc<Room>,
    wait: WaitPolicy,
) -> Result<(), RejectReason> {
    let has_room = match wait {
        WaitPolicy::Never => room.try_acquire() || acquire_if_discarding(pool, room)?,
        _ if room.acquire_spare(1) == 1 || acquire_without_waiting(pool, room)? => true,
        WaitPolicy::For(timeout) => room.acquire(Deadline::after(timeout))?,
        WaitPolicy::Forever => room.acquire(Deadline::NEVER)?,
    };
    has_room.then_some(()).ok_or(RejectReason::Full)
}

/// For a caller that is willing to wait and has found no room. The pool's own threads go over the
/// capacity, since the room might have to come from themselves. Returns whether the caller did.
fn acquire_without_waiting(pool: &Arc<Shared>, room: &Room) -> Result<bool, RejectReason> {
    if pool.role() == Role::External {
        return acquire_if_discarding(pool, room);
    }
    room.force_acquire();
    Ok(true)
}

/// For a caller that has found no room. A closed pool refuses or drops the job, full or not. An open
/// one is made to use every worker that it can have.
fn acquire_if_discarding(pool: &Arc<Shared>, room: &Room) -> Result<bool, RejectReason> {
    if pool.scheduler.is_closed() && !pool.role().is_busy() {
        return Err(RejectReason::Closed);
    }
    if pool.scheduler.lifecycle().is_discarding() {
        room.force_acquire();
        return Ok(true);
    }
    pool.scheduler.force_wake();
    pool.scaler.grow_if_due(pool);
    Ok(false)
}

/// Queues an entry that is not an ordinary job, and takes no room. A closed pool takes it from a busy
/// thread, and from any other if the entry `is_accepted` work that keeps the pool from finishing. A
/// pool that is discarding refuses it.
pub(super) fn uncounted<W: Work>(
    pool: &Arc<Shared>,
    priority: Priority,
    work: W,
    is_accepted: bool,
) -> Result<EntryId, Rejected<W>> {
    let mut entry = Some(Job::new(work));
    let push = || push_entry(pool, &mut entry, priority, is_accepted)?.ok_or(RejectReason::Closed);
    let pushed = pool.scheduler.push_uncounted(push);
    pushed.map_err(|reason| Rejected {
        job: entry.expect("a refused entry stays put").into_inner(),
        reason,
    })
}

/// Unless this returns an entry's id, the entry stays with the caller.
fn push_entry(
    pool: &Arc<Shared>,
    entry: &mut Option<Job>,
    priority: Priority,
    is_accepted: bool,
) -> Result<Accepted, RejectReason> {
    // Who is calling matters only once the pool is closed.
    let is_privileged = || is_accepted || pool.role().is_busy();
    let push = || (pool.scheduler.push(entry, priority, is_privileged)).ok_or(RejectReason::Closed);
    match pool.scaler.around_push(pool, push) {
        Err(RejectReason::Closed)
            if is_privileged() && pool.scheduler.lifecycle().is_discarding() =>
        {
            Ok(None)
        }
        pushed => pushed.map(Some),
    }
}
