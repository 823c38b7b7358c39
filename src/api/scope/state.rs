//! Where a scope's jobs wait, and how it waits for them.

use std::iter;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

use super::entries::EntrySet;
use crate::api::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::base::error::JobFault;
use crate::base::sync::atomic::Ordering::SeqCst;
use crate::base::sync::atomic::{AtomicU64, fence};
use crate::base::sync::between_seq_cst;
use crate::base::unwind::{self, Payload};
use crate::lane::Lane;
use crate::queue::EntryId;
use crate::sched::{Fate, Frame, Pool, Taken, WaitPolicy, Waited, with_link};
use crate::store::job::{Job, Kind, Work};
use crate::task::{Claim, Group, Owner, RawHandle, Task};
use crate::thread::counts::Event;
use crate::thread::level::OpenLevel;
use crate::thread::lineage::{CancelFlag, Link};
use crate::thread::membership;
use crate::thread::pending::OWNERS_CREDIT;
use crate::thread::scope_jobs::ScopeJobs;
use crate::thread::stack::nest;
use crate::wait::spin;
use crate::wait::watcher::Watcher;

/// Lives on the stack of the scope's owner.
pub(super) struct ScopeState<'a> {
    pub(super) pool: &'a Pool,
    pub(super) lane: &'a Lane,
    /// Where the jobs wait that other jobs have spawned.
    pub(super) level: OpenLevel<'a>,
    /// Whether it was opened inside the pool. If so the body's jobs wait on the level too, and not in the lane.
    is_nested: bool,
    /// Which of the lane's entries are this scope's.
    entries: EntrySet,
    /// 1 once the scope has been cancelled.
    cancelled: &'a AtomicU64,
    pub(super) group: Group<'a>,
}

impl ScopeState<'_> {
    /// Calls `f` with a new scope, and with its frame if it is nested.
    #[inline]
    pub(super) fn with<R>(
        handle: &ThreadPool,
        f: impl FnOnce(&ScopeState<'_>, Option<&Frame<'_>>) -> R,
    ) -> R {
        let (pool, lane, role) = (handle.pool(), handle.lane(), handle.pool().role());
        let mut f = Some(f);
        let mut open = |level: OpenLevel<'_>, frame: Option<&Frame<'_>>| {
            // Every job reads this, so it is kept off the lines that the owner writes.
            let cancelled = CachePadded::new(AtomicU64::new(0));
            let flag = CancelFlag::new(&cancelled, 1);
            with_link(Link::Flag(flag), |lineage| {
                let state = ScopeState {
                    pool,
                    lane,
                    level,
                    is_nested: frame.is_some(),
                    entries: EntrySet::default(),
                    cancelled: &cancelled,
                    group: Group::new(flag, lineage, &pool.config.reporter, level.pending()),
                };
                f.take().expect("a scope runs once")(&state, frame)
            })
        };
        // The owner counts as busy throughout, so that the pool cannot finish under its jobs. If it
        // is too late for that, the lane refuses them.
        let nested = || {
            let is_in_time = role.is_busy() || pool.is_open();
            let open = |frame: &Frame<'_>| open(frame.open, Some(frame));
            is_in_time.then(|| pool.with_frame(lane.priority, OWNERS_CREDIT, open))
        };
        let output = role.holds_up_jobs().then(|| pool.as_working(nested));
        output.flatten().unwrap_or_else(|| {
            with_link(Link::Flag(pool.lanes.lifecycle.discard_flag()), |_| {
                pool.with_outside_level(lane.priority, |level| open(level, None))
            })
        })
    }

    pub(super) fn cancel(&self) {
        if self.group.cancelled.raise() {
            // Pairs with the load in `submit`: either this finds a new job, or its spawner cancels it.
            fence(SeqCst);
            // A spawn may be waiting for room, or a map for its reader.
            if self.level.owner.has_waiters() {
                self.level.owner.notify_all();
            }
            self.cancel_waiting_jobs();
        }
    }

    /// Takes one job at a time, so that a destructor which joins a later one finds that still waiting.
    #[cold]
    fn cancel_waiting_jobs(&self) {
        // An unwind would leave jobs that the scope waits for, and that nobody runs or drops.
        unwind::forbid(|| {
            self.pool.end_all_nested(Fate::Cancel, self.level);
            for entry in self.entries.drain() {
                self.pool.end_entry(Fate::Cancel, self.lane, entry);
            }
        });
    }

    /// Counts a new task of this scope, and queues it unless the scope is cancelled. What a job spawns goes
    /// depth first, unless it must be `in_order`.
    #[inline]
    pub(super) fn submit<T>(&self, handle: &mut RawHandle<'_, T>, claim: Claim, in_order: bool) {
        // A job that is counted and then never queued would keep the scope waiting for ever.
        unwind::forbid(|| {
            self.group.jobs.add_job();
            if self.group.cancelled.is_raised() {
                return self.cancel_new_job(claim);
            }
            let depth_first = !in_order && self.group.jobs.is_runner();
            if depth_first || self.is_nested {
                let entry = self.pool.push_nested(self.level, claim, depth_first);
                handle.note_submitted(Ok(entry));
            } else {
                self.submit_to_lane(handle, claim);
            }
            between_seq_cst();
            // SeqCst: pairs with the fence in `cancel`.
            if self.cancelled.load(SeqCst) != 0 {
                self.cancel_waiting_jobs();
            }
        });
    }

    #[inline]
    fn submit_to_lane<T>(&self, handle: &mut RawHandle<'_, T>, claim: Claim) {
        self.level.jobs().note_lane_entries(1);
        let job = InLane(claim, NonNull::from(self).cast());
        let wait = WaitPolicy::Unless(self.group.cancelled, self.level.owner);
        match self.pool.submit(self.lane, job, wait) {
            Ok(Some(entry)) => {
                (self.entries).insert(entry, |entries| self.lane.may_have_any(entries));
                // Pairs with the fence in `cancel`, and precedes `notify`.
                fence(SeqCst);
                self.pool.stall.notify();
                handle.note_submitted(Ok(Some(entry)));
            }
            Ok(None) => {}
            Err(rejected) if rejected.is_full() => self.cancel_new_job(rejected.job.0),
            Err(rejected) => handle.note_submitted(Err(rejected.map(|job| job.0))),
        }
    }

    #[cold]
    fn cancel_new_job(&self, claim: Claim) {
        self.pool.record(Event::Cancelled);
        nest(|| claim.abort(JobFault::Cancelled));
    }

    /// For an owner that is outside this pool, but that another pool's jobs may be waiting for.
    #[cold]
    fn wait_from_another_pool(&self) {
        let (pool, jobs) = (self.pool, self.group.jobs);
        let run_one = || {
            let mut from_lane = iter::from_fn(|| self.entries.pop());
            pool.end_one_nested(Fate::Help, self.level)
                || from_lane.any(|entry| self.end_in_lane(Fate::Help, entry))
        };
        while !jobs.has_ended() && !spin::until(Deadline::NEVER, || jobs.has_ended()) {
            Watcher::wait_unless(|watcher| {
                watcher.watch(self.level.owner);
                let mut has_run = false;
                while !jobs.has_ended()
                    && pool.may_help(Some(watcher))
                    && pool.as_guest(|| jobs.as_runner(run_one))
                {
                    has_run = true;
                }
                has_run || jobs.has_ended()
            });
        }
    }

    /// As `Pool::end_entry`. A waiter runs this job alone.
    fn end_in_lane(&self, fate: Fate, entry: EntryId) -> bool {
        self.pool.end(fate, || {
            let InLane(claim, _) = self.pool.lanes.remove(self.lane, entry)?.into_inner();
            Some(Taken::new(Job::new(claim), Waited::WithRoom(self.lane)))
        })
    }

    /// Returns whether the running job may go straight on to a job that it would otherwise spawn. It may if
    /// that overtakes nobody, escapes no cancel, shutdown or hook, and puts off no retirement. The work so
    /// far is then counted as a job of its own.
    pub(super) fn try_bypass(&self) -> bool {
        let pool = self.pool;
        let is_clear = match self.is_nested {
            true => self.level.jobs().is_empty() && !pool.is_discarding(),
            false => {
                !pool.lanes.rooms().any(|room| room.waiters() > 0)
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

    /// Calls the scope's `body`, which must not unwind, and returns once every job has ended. Only the owner
    /// calls this, once, with the frame that it was given by `with`.
    #[inline]
    pub(super) fn run<R>(&self, frame: Option<&Frame<'_>>, body: impl FnOnce() -> R) -> R {
        let jobs = self.group.jobs;
        // An unwind from here would free what the jobs borrow.
        unwind::forbid(|| {
            let output = jobs.as_owner(|| {
                let output = body();
                frame.inspect(|frame| self.pool.run_body_jobs(frame.open));
                output
            });
            match frame {
                Some(frame) => frame.wait_for_pending(),
                None if membership::holds_up_any() => self.wait_from_another_pool(),
                None => _ = jobs.owner.wait_until(Deadline::NEVER, || jobs.has_ended()),
            }
            output
        })
    }
}

/// A scope's job that waits in the lane. The worker that takes it goes on to the jobs that it spawns.
struct InLane(Claim, NonNull<ScopeState<'static>>);

// SAFETY: the pointer is used as a `&ScopeState`, which is `Sync`.
unsafe impl Send for InLane {}

impl Work for InLane {
    const KIND: Kind = Kind::Task;

    fn run(self) {
        let Self(claim, scope) = self;
        // SAFETY: the scope waits for this job, and then for the credit that `as_runner` holds.
        let state = move || unsafe { scope.as_ref() };
        state().group.jobs.as_runner(|| {
            claim.run();
            let ScopeState { pool, level, .. } = *state();
            pool.run_own_jobs(
                level,
                pool.own_record().expect("a worker has a record"),
                true,
            );
        });
    }

    fn abort(self, fault: JobFault) {
        self.0.abort(fault);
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
            pool,
            level,
            is_nested,
            ..
        } = *self.state();
        let Some(entry) = entry.filter(|_| !task.has_started()) else {
            return false;
        };
        if is_nested || ScopeJobs::is_in_deque(entry) {
            let end = || pool.end_nested(fate, level, entry, task.address());
            return if is_nested {
                level.pending().as_runner(end)
            } else {
                end()
            };
        }
        self.state().end_in_lane(fate, entry)
    }

    fn lend_pool(&self, f: &mut dyn FnMut(&Pool)) {
        f(self.state().pool);
    }

    fn report(&self, payload: Payload) {
        self.state().group.report(payload);
    }

    #[inline]
    fn group(&self) -> Option<&Group<'_>> {
        Some(&self.state().group)
    }
}
