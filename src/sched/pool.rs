//! The state of one pool, which its handles and its workers share.

use std::sync::{Arc, Weak};

use super::keeper::Keepers;
use super::sizing::Sizing;
use crate::base::around::JobContext;
use crate::base::config::Config;
use crate::base::priority::Priority;
use crate::base::stats::Stats;
use crate::lane::{Lanes, Room};
use crate::thread::counts::Event;
use crate::thread::membership::{self, PoolId, Role};
use crate::thread::record::Records;
use crate::thread::thread_set::ThreadSet;
use crate::wait::stall::Stall;
use crate::wait::watcher::Watcher;

/// A reference to this does not keep the pool open. Only a `ThreadPool` does.
pub(crate) struct Pool {
    pub(crate) id: PoolId,
    this: Weak<Self>,
    pub(crate) config: Config,
    pub(crate) lanes: Lanes,
    pub(crate) records: Arc<Records>,
    pub(crate) keepers: Keepers,
    pub(crate) sizing: Sizing,
    pub(crate) stall: Arc<Stall>,
    pub(super) threads: Arc<ThreadSet>,
}

impl Pool {
    /// It has no worker until `resize` is called.
    pub(super) fn new(config: Config, max_workers: usize) -> Arc<Self> {
        let (id, records) = (PoolId::new(), Arc::<Records>::default());
        Arc::new_cyclic(|this| Self {
            id,
            this: this.clone(),
            lanes: Lanes::new(id, &config, Arc::clone(&records)),
            records,
            keepers: Keepers::default(),
            sizing: Sizing::new(&config, max_workers),
            stall: Arc::default(),
            threads: ThreadSet::new(),
            config,
        })
    }

    pub(crate) fn to_arc(&self) -> Arc<Self> {
        self.this.upgrade().expect("the pool is borrowed")
    }

    /// The current thread's role in this pool.
    #[inline]
    pub(crate) fn role(&self) -> Role {
        membership::role(self.id)
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.lanes.lifecycle.is_open()
    }

    /// Whether no more jobs may start.
    #[inline]
    pub(crate) fn is_discarding(&self) -> bool {
        self.lanes.lifecycle.is_discarding()
    }

    /// Counts `event`, on any thread.
    #[inline]
    pub(crate) fn record(&self, event: Event) {
        membership::with(self.id, |member| {
            match member.and_then(|member| member.lease) {
                Some(lease) => lease.counts.add(event),
                None => self.records.shared_counts.add_shared(event),
            }
        });
    }

    /// Calls `work` on a thread that holds up jobs, which counts as busy meanwhile and may run them.
    #[inline]
    pub(crate) fn as_working<R>(&self, work: impl FnOnce() -> R) -> R {
        if membership::is_working_in(self.id) {
            return work();
        }
        (self.lanes).while_busy(|| membership::enter_as(self.id, Role::Working, work))
    }

    /// For a thread that some pool's jobs may be waiting for. Returns whether it may run the jobs of this pool
    /// that it waits for. If not, the `watcher` learns when that changes.
    pub(crate) fn may_help(&self, watcher: Option<&Watcher<'_>>) -> bool {
        self.role().holds_up_jobs() || {
            watcher.inspect(|watcher| watcher.watch(&self.stall.watchers));
            self.stall.is_stalled()
        }
    }

    /// Calls `help` on a thread that `may_help`, in a role in which it does.
    pub(crate) fn as_guest<R: Send>(&self, help: impl FnOnce() -> R + Send) -> R {
        match self.role().holds_up_jobs() {
            true => help(),
            false => self.with_stack(|| self.with_record(Role::Guest, |_| help())),
        }
    }

    /// What the `around_job` hook captures on the current thread.
    #[inline]
    pub(crate) fn capture_context(&self) -> Option<JobContext> {
        self.config
            .around_job
            .as_ref()?
            .capture(&self.config.reporter)
    }

    /// The index of the current thread's record, if it is a worker or a guest.
    #[inline]
    pub(crate) fn own_record(&self) -> Option<usize> {
        membership::with(self.id, |member| {
            Some(
                member
                    .filter(|member| member.role.get().holds_up_jobs())?
                    .lease?
                    .index,
            )
        })
    }

    /// Whether a worker should leave what it has stolen at this priority, and go back to the lanes.
    #[inline]
    pub(crate) fn is_needed_elsewhere(&self, priority: Priority) -> bool {
        self.lanes.is_outranked(priority) || self.sizing.has_surplus()
    }

    /// For a thread that is done with the pool for now. While invitations wait, their levels stay, or else
    /// each deep recursion would add as many again.
    #[inline]
    pub(super) fn trim_levels(&self) {
        if self.records.has_deep_levels() && !self.lanes.has_more_than(0) {
            self.records.trim();
        }
    }

    /// All but `scheduled`, which the clock knows.
    pub(crate) fn stats(&self) -> Stats {
        let (threads, total) = (self.sizing.worker_count(), |event| {
            self.records.total(event)
        });
        let arrivals = || {
            let (kept, tail) = (total(Event::Kept) + total(Event::Nested), self.lanes.tail());
            (kept + tail.claimed, tail.claimed - tail.pushed)
        };
        let (arrived_before, _) = arrivals();
        let (mut left, mut active) = (total(Event::Dequeued) + total(Event::Proxied), 0);
        for transitions in self
            .records
            .counts()
            .map(|counts| counts.get(Event::Transition))
        {
            left += transitions.div_ceil(2);
            active += (transitions % 2) as usize;
        }
        let (arrived_after, wasted) = arrivals();
        // The first count never exceeds the capacity. The second never misses a job, even one that a job
        // has submitted just before its end.
        let [at_least, at_most] =
            [arrived_before, arrived_after].map(|n| n.saturating_sub(left + wasted));
        // A job that returns its panic as a value records `Panicked` before it has completed.
        let (panicked, completed) = (total(Event::Panicked), total(Event::Completed));
        Stats {
            threads,
            queued: at_least.max(at_most.min(1)) as usize,
            // The pool may have grown between the two reads.
            active: active.min(threads),
            blocked: self.lanes.rooms().map(Room::waiters).sum(),
            completed: completed as usize,
            panicked: panicked.min(completed) as usize,
            scheduled: 0,
            cancelled: total(Event::Cancelled) as usize,
            rejected: total(Event::Rejected) as usize,
        }
    }
}
