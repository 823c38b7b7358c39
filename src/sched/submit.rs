//! The way in: what becomes of a job when its lane is full or the pool is closed.
//!
//! A submit has two steps. It first gets a [`Permit`], which on a bounded pool is a unit of room, and
//! then it pushes. A permit that does not end up with a job gives its room back.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::pool::Pool;
use super::wrapped::hand_back;
use crate::base::deadline::Deadline;
use crate::base::error::{JobFault, RejectReason, Rejected};
use crate::lane::{Lane, Room, Waiter};
use crate::queue::EntryId;
use crate::store::job::{Job, Work};
use crate::thread::counts::Event;
use crate::thread::lineage::CancelFlag;
use crate::thread::membership::Role;
use crate::wait::wait_list::WaitList;
use crate::wait::watcher::Watch;

/// How long a submitter waits for room.
#[derive(Clone, Copy)]
pub(crate) enum WaitPolicy<'a> {
    Never,
    For(Duration),
    Forever,
    /// Until this flag is raised, after which the list is notified.
    Unless(CancelFlag<'a>, &'a Arc<WaitList>),
}

/// A unit of this room, unless the pool is unbounded.
pub(crate) struct Permit<'a>(Option<&'a Arc<Room>>);

impl<'a> Permit<'a> {
    /// Takes a unit that nobody in line needs. It wakes nobody, so the caller may hold a lock.
    pub(crate) fn try_new(room: &'a Option<Arc<Room>>) -> Option<Self> {
        (room.iter().all(|room| room.try_acquire_spare())).then(|| Self(room.as_ref()))
    }

    /// Leaves the room to a job, which gives it back when its wait ends.
    pub(crate) fn keep(self) {
        mem::forget(self);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.inspect(|room| room.release(1));
    }
}

impl Pool {
    /// Queues the work, or hands it back. There is no entry if a discard has dropped the work at once.
    #[inline]
    pub(crate) fn submit<W: Work>(
        &self,
        lane: &Lane,
        work: W,
        wait: WaitPolicy<'_>,
    ) -> Result<Option<EntryId>, Rejected<W>> {
        let mut job = None;
        self.pack_into(work, &mut job);
        // The usual case is kept apart, since a `RejectReason` is large enough to slow it down.
        if let Some(entry) = self.push_if_uncontested(lane, &mut job) {
            mem::forget(job);
            return Ok(Some(entry));
        }
        self.submit_job(lane, &mut job, wait)
            .map_err(|reason| hand_back(job, reason))
    }

    /// Queues the job if the pool is open, is sure to have a worker, and has room that nobody waits for.
    fn push_if_uncontested(&self, lane: &Lane, job: &mut Option<Job>) -> Option<EntryId> {
        if self.sizing.may_have_no_worker()
            || lane
                .room
                .as_ref()
                .is_some_and(|room| room.acquire_spare(1) == 0)
        {
            return None;
        }
        let entry = self.lanes.push(lane, job, || false);
        match entry {
            Some(_) => self.grow_if_due(),
            None => lane.release_room(1),
        }
        entry
    }

    /// Queues the jobs in order. After a refusal, the rest stay with the caller.
    pub(crate) fn submit_all(
        &self,
        lane: &Lane,
        mut jobs: &mut [Option<Job>],
    ) -> Result<(), RejectReason> {
        while !jobs.is_empty() {
            let push_some = || {
                let acquired = lane
                    .room
                    .as_ref()
                    .map_or(jobs.len(), |room| room.acquire_spare(jobs.len()));
                let pushed = self.lanes.push_all(lane, &mut jobs[..acquired]);
                if pushed < acquired {
                    lane.release_room(acquired - pushed);
                }
                Ok(pushed)
            };
            // If that fails, so does the submit of one job, which counts the refusal.
            let pushed = match self.with_worker(push_some).unwrap_or(0) {
                0 => self
                    .submit_job(lane, &mut jobs[0], WaitPolicy::Forever)
                    .map(|_| 1),
                pushed => Ok(pushed),
            };
            let refuse_rest = |_: &_| (1..jobs.len()).for_each(|_| self.record(Event::Rejected));
            let pushed = pushed.inspect_err(refuse_rest)?;
            jobs = &mut jobs[pushed..];
        }
        Ok(())
    }

    #[inline(never)]
    fn submit_job(
        &self,
        lane: &Lane,
        job: &mut Option<Job>,
        wait: WaitPolicy<'_>,
    ) -> Result<Option<EntryId>, RejectReason> {
        self.push(lane, self.reserve(&lane.room, wait)?, job)
    }

    /// Queues a job that has its room. A refused job stays with the caller.
    #[inline]
    pub(crate) fn push(
        &self,
        lane: &Lane,
        permit: Permit<'_>,
        job: &mut Option<Job>,
    ) -> Result<Option<EntryId>, RejectReason> {
        match self.push_entry(lane, job, false) {
            Ok(entry) => {
                permit.keep();
                Ok(Some(entry))
            }
            Err(reason) => {
                drop(permit);
                self.refuse(job, reason).map(|()| None)
            }
        }
    }

    /// Queues a proxy, or drops it. A closed pool takes it from a busy thread, and from any other if it
    /// stands for work that `is_held`. A pool that is discarding refuses it.
    pub(crate) fn push_proxy(
        &self,
        lane: &Lane,
        proxy: impl Work,
        is_held: bool,
    ) -> Result<EntryId, RejectReason> {
        self.record(Event::Proxied);
        let pushed = self.push_entry(lane, &mut Some(Job::new(proxy)), is_held);
        // This makes up for the count above, which had to come before the lane's.
        pushed.inspect_err(|_| self.record(Event::Kept))
    }

    #[inline]
    fn push_entry(
        &self,
        lane: &Lane,
        job: &mut Option<Job>,
        is_held: bool,
    ) -> Result<EntryId, RejectReason> {
        let is_privileged = || is_held || self.role().is_busy();
        self.with_worker(|| {
            self.lanes
                .push(lane, job, is_privileged)
                .ok_or(RejectReason::Closed)
        })
    }

    /// For a keeper that is about to take a job: whether the current thread may submit. If this is asked
    /// under the lock that the keeper's `discard` takes, that will find whatever is added before unlocking.
    #[inline]
    pub(crate) fn admit(&self) -> Result<(), RejectReason> {
        let is_admitted = self.is_open() || self.role().is_busy() && !self.is_discarding();
        is_admitted.then_some(()).ok_or(RejectReason::Closed)
    }

    /// Counts a job that has not got in. It stays with the caller, unless one of the pool's own threads has
    /// submitted it during a discard: then it is accepted, and dropped like the backlog.
    #[cold]
    pub(crate) fn refuse(
        &self,
        job: &mut Option<Job>,
        reason: RejectReason,
    ) -> Result<(), RejectReason> {
        if !(self.is_discarding() && self.role().is_busy()) {
            self.record(Event::Rejected);
            return Err(reason);
        }
        self.record(Event::Cancelled);
        job.take()
            .into_iter()
            .for_each(|job| self.abort(job, JobFault::Discarded));
        Ok(())
    }

    /// A refusal is counted, unless the caller has given up.
    #[inline]
    pub(crate) fn reserve<'a>(
        &self,
        room: &'a Option<Arc<Room>>,
        wait: WaitPolicy<'_>,
    ) -> Result<Permit<'a>, RejectReason> {
        if let Some(Err(reason)) = room.as_ref().map(|room| self.acquire(room, wait)) {
            if !matches!(
                (wait, &reason),
                (WaitPolicy::Unless(..), RejectReason::Full)
            ) {
                self.record(Event::Rejected);
            }
            return Err(reason);
        }
        Ok(Permit(room.as_ref()))
    }

    /// As `reserve`, without blocking. `waiter` keeps the caller's place in line, and `join_line` makes one.
    pub(crate) fn poll_reserve<'a>(
        &self,
        room: &'a Option<Arc<Room>>,
        waiter: &mut Option<Waiter>,
        waker: &Waker,
        join_line: &dyn Fn(&Arc<Room>) -> Waiter,
    ) -> Poll<Result<Permit<'a>, RejectReason>> {
        let acquired = room.as_ref().map_or(Poll::Ready(Ok(())), |room| {
            waiter.take_if(|waiter| !waiter.is_in(room));
            // A later poll may be on one of the pool's workers, though the first was not.
            if waiter.is_none() && room.acquire_spare(1) == 1
                || self.acquire_without_waiting(room)?
            {
                return Poll::Ready(Ok(()));
            }
            waiter
                .get_or_insert_with(|| join_line(room))
                .poll_acquire(waker)
        });
        acquired.map(|acquired| {
            *waiter = None;
            acquired.inspect_err(|_| self.record(Event::Rejected))?;
            Ok(Permit(room.as_ref()))
        })
    }

    fn acquire(&self, room: &Arc<Room>, wait: WaitPolicy<'_>) -> Result<(), RejectReason> {
        match wait {
            WaitPolicy::Never if room.try_acquire() || self.acquire_if_discarding(room)? => Ok(()),
            WaitPolicy::Never => Err(RejectReason::Full),
            _ if room.acquire_spare(1) == 1 || self.acquire_without_waiting(room)? => Ok(()),
            WaitPolicy::For(timeout) => room.acquire(Deadline::after(timeout), |_| false),
            WaitPolicy::Forever => room.acquire(Deadline::NEVER, |_| false),
            WaitPolicy::Unless(flag, list) => {
                let mut watch = None;
                room.acquire(Deadline::NEVER, |waker| {
                    watch = Some(Watch::new(Arc::clone(list), waker));
                    flag.is_raised()
                })
            }
        }
    }

    /// For a caller that is willing to wait and has found no room. The pool's own threads go over the
    /// capacity, since the room might have to come from themselves. Returns whether the caller did.
    fn acquire_without_waiting(&self, room: &Room) -> Result<bool, RejectReason> {
        if self.role() == Role::External {
            return self.acquire_if_discarding(room);
        }
        room.force_acquire();
        Ok(true)
    }

    /// For a caller that has found no room. A closed pool refuses or drops the job, full or not. An open
    /// one is made to use every worker that it can have.
    fn acquire_if_discarding(&self, room: &Room) -> Result<bool, RejectReason> {
        if !self.is_open() && !self.role().is_busy() {
            return Err(RejectReason::Closed);
        }
        if self.is_discarding() {
            room.force_acquire();
            return Ok(true);
        }
        // A small lane never holds the backlog at which a push would force a wake-up itself.
        self.lanes.force_wake();
        self.grow_if_due();
        Ok(false)
    }
}
