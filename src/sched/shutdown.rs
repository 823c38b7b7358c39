//! Waiting for a pool, closing it, dropping its backlog and waiting for its threads.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::end::{Fate, Taken, Waited};
use super::pool::Pool;
use crate::base::deadline::Deadline;
use crate::base::error::JobFault;
use crate::base::unwind;
use crate::store::job::Kind;
use crate::thread::membership::{self, Role};
use crate::thread::stack::nest;
use crate::thread::thread_set::ThreadSet;
use crate::wait::signal;
use crate::wait::watcher::Watch;

impl Pool {
    /// Returns whether the pool became idle in time.
    #[track_caller]
    pub(crate) fn join(&self, deadline: Deadline) -> bool {
        assert!(
            self.role() == Role::External,
            "a pool cannot be joined from its own worker or fork, which would wait for itself"
        );
        self.lanes.join(deadline)
    }

    /// Refuses jobs from outside. The workers end once the pool is idle.
    pub(crate) fn close(&self) {
        self.close_lanes();
        unwind::forbid(|| self.keepers.for_each(|keeper| keeper.close()));
    }

    fn close_lanes(&self) {
        self.lanes.close();
        if self.config.factory.is_some() {
            self.sizing.registry.notify_closed();
        }
    }

    /// Closes the pool, drops all that waits, and returns how many jobs that was.
    pub(crate) fn discard(&self) -> usize {
        // The keepers hear only of the discard, so that it counts the periodic jobs too.
        self.close_lanes();
        if self.role() == Role::Discarding {
            // This is a job's destructor, and the discard that is dropping it will see to the rest.
            return 0;
        }
        let drop_all = || membership::enter_as(self.id, Role::Discarding, || self.drop_each_job());
        // An unwind would leave jobs that nobody runs or drops. A job's destructor may discard another
        // pool's backlog, and so on.
        unwind::forbid(|| self.lanes.while_busy(|| nest(drop_all)))
    }

    /// Takes one job at a time, so that the backlog is never in memory twice. A destructor may set a
    /// worker free, but workers take no job once the discard has begun.
    fn drop_each_job(&self) -> usize {
        self.lanes.begin_discard();
        // These come first, since a keeper may be kept alive by nothing but its proxy.
        self.keepers.for_each(|keeper| keeper.discard());
        for lane in self.lanes.iter() {
            for job in self.lanes.drain(lane) {
                match job.kind() {
                    Kind::Proxy => self.abort(job, JobFault::Discarded),
                    _ => {
                        _ = self.end(Fate::Discard, || {
                            Some(Taken::new(job, Waited::WithRoom(lane)))
                        })
                    }
                }
            }
        }
        for record in self.records.with_stacks(0) {
            self.records.levels(record).any(usize::MAX, |level| {
                self.end_all_nested(Fate::Discard, level);
                false
            });
        }
        self.lanes.lifecycle.take_discard_count()
    }

    /// For a closed pool. Whoever found it open holds the registry's lock until it has started its worker.
    fn all_threads(&self) -> &Arc<ThreadSet> {
        drop(self.sizing.registry.lock());
        &self.threads
    }

    /// For a closed pool. Returns whether its threads ended in time. On one of those threads, or on one
    /// that is discarding the backlog, it returns false at once.
    pub(crate) fn wait_until_ended(&self, deadline: Deadline) -> bool {
        let wait = || self.all_threads().wait(deadline);
        self.role() == Role::External
            && if deadline.is_never() {
                signal::while_blocked(wait)
            } else {
                wait()
            }
    }

    /// As `wait_until_ended`, for a future, which keeps its `watch`.
    pub(crate) fn poll_ended(&self, watch: &mut Option<Watch>, waker: &Waker) -> Poll<()> {
        *watch = Some(Watch::new(Arc::clone(&self.threads.ended), waker.clone()));
        match self.role().holds_up_jobs() || self.all_threads().poll() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}
