//! Where a scope's jobs wait, and how it waits for them.

use std::ptr::NonNull;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::entries::EntrySet;
use crate::api::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::base::error::JobFault;
use crate::base::sync::atomic::Ordering::{Release, SeqCst};
use crate::base::sync::atomic::{AtomicU64, fence};
use crate::base::sync::between_seq_cst;
use crate::base::unwind::{self, Payload};
use crate::lane::Lane;
use crate::queue::EntryId;
use crate::sched::{Fate, Frame, Pool, WaitPolicy, with_link};
use crate::store::job::{Job, Work};
use crate::task::{Claim, Group, Owner, RawHandle, Task};
use crate::thread::counts::Event;
use crate::thread::level::{OpenLevel, Place};
use crate::thread::lineage::{CancelFlag, Link};
use crate::thread::membership;
use crate::thread::stack::nest;
use crate::wait::spin;
use crate::wait::wait_list::WaitList;

/// Lives on the stack of the scope's owner.
pub(super) struct ScopeState<'a> {
    pub(super) pool: &'a Pool,
    pub(super) lane: &'a Lane,
    /// Where the jobs wait, if the scope was opened inside the pool. Otherwise they wait in the lane.
    nested: Option<OpenLevel<'a>>,
    /// Which of the lane's entries are this scope's.
    entries: EntrySet,
    /// 1 once the scope has been cancelled.
    cancelled: &'a AtomicU64,
    pub(super) group: Group<'a>,
}

impl ScopeState<'_> {
    /// Calls `f` with a new scope, and with the frame that has its jobs if it is nested.
    #[inline]
    pub(super) fn with<R>(
        handle: &ThreadPool,
        f: impl FnOnce(&ScopeState<'_>, Option<&Frame<'_>>) -> R,
    ) -> R {
        let (pool, lane, role) = (handle.pool(), handle.lane(), handle.pool().role());
        let mut f = Some(f);
        let mut open = |frame: Option<&Frame<'_>>| {
            // Every job reads this, so it is kept off the lines that the owner writes.
            let cancelled = CachePadded::new(AtomicU64::new(0));
            let flag = CancelFlag::new(&cancelled, 1);
            with_link(Link::Flag(flag), |lineage| {
                let state = ScopeState {
                    pool,
                    lane,
                    nested: frame.map(|frame| frame.open),
                    entries: EntrySet::default(),
                    cancelled: &cancelled,
                    group: Group::new(flag, lineage, &pool.config.reporter),
                };
                f.take().expect("a scope runs once")(&state, frame)
            })
        };
        if !role.holds_up_jobs() {
            return with_link(Link::Flag(pool.lanes.lifecycle.discard_flag()), |_| {
                open(None)
            });
        }
        // The owner counts as busy throughout, so that the pool cannot finish under its jobs. If it
        // is too late for that, the lane refuses them.
        let nested = pool.as_working(|| {
            let is_in_time = role.is_busy() || pool.is_open();
            is_in_time.then(|| pool.with_frame(lane.priority, None, |frame| open(Some(frame))))
        });
        nested.unwrap_or_else(|| open(None))
    }

    pub(super) fn cancel(&self) {
        // Release: pairs with the Acquire in `CancelFlag::is_raised`.
        if self.cancelled.swap(1, Release) == 0 {
            // Pairs with the load in `submit`: either this finds a new job, or its spawner cancels it.
            fence(SeqCst);
            self.cancel_waiting_jobs();
        }
    }

    /// Takes one job at a time, so that a destructor which joins a later one finds that still waiting.
    #[cold]
    fn cancel_waiting_jobs(&self) {
        // An unwind would leave jobs that the scope waits for, and that nobody runs or drops.
        unwind::forbid(|| match self.nested {
            Some(level) => self.pool.end_all_nested(Fate::Cancel, level),
            None => self
                .entries
                .drain()
                .for_each(|entry| _ = self.pool.end_entry(Fate::Cancel, self.lane, entry)),
        });
    }

    /// Counts a new task of this scope, and queues it unless the scope is cancelled.
    #[inline]
    pub(super) fn submit<T>(&self, handle: &mut RawHandle<'_, T>, claim: Claim) {
        // A job that is counted and then never queued would keep the scope waiting for ever.
        unwind::forbid(|| {
            self.group.jobs.enter();
            if self.group.cancelled.is_raised() {
                self.pool.record(Event::Cancelled);
                return nest(|| claim.abort(JobFault::Cancelled));
            }
            let submitted = match self.nested {
                Some(level) => Ok(self.pool.push_nested(level, Job::new(claim))),
                None => self.pool.submit(self.lane, claim, WaitPolicy::Forever),
            };
            if let (Ok(Some(entry)), None) = (&submitted, self.nested) {
                self.entries
                    .insert(*entry, |entries| self.lane.may_have_any(entries));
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

    /// Returns whether the running job may go straight on to a job that it would otherwise spawn. It may if
    /// that overtakes nobody, escapes no cancel, shutdown or hook, and puts off no retirement. The work so
    /// far is then counted as a job of its own.
    pub(super) fn try_bypass(&self) -> bool {
        let pool = self.pool;
        let is_clear = match self.nested {
            Some(level) => level.jobs().is_empty() && !pool.is_discarding(),
            None => {
                !pool.lanes.rooms().any(|room| room.has_waiters())
                    && pool.lanes.span() == 0
                    && pool.is_open()
            }
        };
        let is_stopped = self.group.cancelled.is_raised() || pool.sizing.has_surplus();
        let may_bypass = is_clear && !is_stopped && pool.config.around_job.is_none();
        if may_bypass {
            membership::record(Event::Completed);
        }
        may_bypass
    }

    /// Returns once every job has ended.
    ///
    /// # Safety
    ///
    /// Only the owner calls this, once, with the frame that it was given by `with`.
    #[inline]
    pub(super) unsafe fn finish(&self, frame: Option<&Frame<'_>>) {
        let jobs = &self.group.jobs;
        let (has_ended, is_released) = (|| jobs.has_ended(), || jobs.is_released());
        // SAFETY: this is the owner, which merges once.
        let merge = |owner| unsafe { jobs.merge(owner) };
        // An unwind from here would free what the jobs borrow.
        unwind::forbid(|| {
            if let Some(frame) = frame {
                self.pool.end_all_nested(Fate::Help, frame.open);
                if !has_ended() && merge(frame.sleeper()) {
                    frame.wait(Place::jobs(frame.open.id), is_released);
                }
            } else if !has_ended() && !spin::until(Deadline::NEVER, has_ended) {
                let owner = Arc::<WaitList>::default();
                if merge(Arc::clone(&owner)) {
                    owner.block_until(Deadline::NEVER, is_released);
                }
            }
        });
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
        // SAFETY: a task uses its owner only before it leaves the group, or through its handle. The scope
        // outlasts both.
        unsafe { self.0.as_ref() }
    }
}

impl Owner for ScopeRef<'_> {
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool {
        let ScopeState {
            pool, lane, nested, ..
        } = self.state();
        entry
            .filter(|_| !task.has_started())
            .is_some_and(|entry| match *nested {
                Some(level) => pool.end_nested(fate, level, entry),
                None => pool.end_entry(fate, lane, entry),
            })
    }

    fn report(&self, payload: Payload) {
        self.state().group.report(payload);
    }

    #[inline]
    fn group(&self) -> Option<&Group<'_>> {
        Some(&self.state().group)
    }
}
