//! Closing a pool, dropping its backlog and waiting for its threads.

use super::context::{self, Role};
use super::metrics::{Event, HeldKind};
use super::queue_ref::QueueRef;
use super::registry::Registry;
use super::shared::Shared;
use super::stack;
use crate::deadline::Deadline;
use crate::job::Claim;
use crate::sync::Arc;
use crate::unwind;

pub(super) fn close(pool: &Shared) {
    close_queue(pool);
    unwind::forbid(|| pool.holders.for_each(|holder| holder.close()));
}

/// Closes the pool, drops all that waits, and returns how many jobs that was.
pub(super) fn discard(pool: &Arc<Shared>) -> usize {
    // The holders hear only of the discard, so that it counts the periodic jobs too.
    close_queue(pool);
    discard_backlog(pool)
}

fn close_queue(pool: &Shared) {
    pool.scheduler.close();
    if pool.config.factory.is_some() {
        pool.scaler.registry().notify_closed();
    }
}

fn discard_backlog(pool: &Arc<Shared>) -> usize {
    if pool.role() == Role::Discarding {
        // This is a job's destructor, and the discard that is dropping it will see to the rest.
        return 0;
    }
    let drop_all = || context::enter_as(pool.id, Role::Discarding, || drop_each_job(pool));
    // An unwind would leave jobs that nobody runs or drops. A job's destructor may discard another
    // pool's backlog, and so on.
    unwind::forbid(|| pool.scheduler.while_busy(|| stack::nest(drop_all)))
}

/// Takes one job at a time, so that the backlog is never in memory twice. A destructor may set a
/// worker free, but workers take no job once the discard has begun.
fn drop_each_job(pool: &Arc<Shared>) -> usize {
    let mut count = 0;
    pool.scheduler.begin_discard();
    // These come first, since a holder may be kept alive by nothing but its entry in the queue.
    pool.holders.for_each(|holder| holder.discard());
    pool.scheduler.take_each(|mut job, priority| {
        match job.claim() {
            Claim::Job => {
                count += 1;
                pool.scheduler.release_room(priority);
                pool.record(Event::Dropped);
            }
            Claim::Timer => {
                count += 1;
                pool.record(Event::Dropped);
                pool.record(Event::Released(HeldKind::Woken));
            }
            Claim::Proxy | Claim::Invitation(_) => {}
        }
        pool.config.reporter.guard(|| drop(job));
    });
    if let Some(stacks) = pool.stacks.get() {
        for visit in stacks.level_ids().filter_map(|id| stacks.visit(id)) {
            QueueRef::nested(pool, visit.level()).discard_nested();
        }
    }
    count + pool.scheduler.lifecycle().take_discard_count()
}

/// For a closed pool. Returns whether its threads ended in time. On one of those threads, or on one
/// that is discarding the backlog, it returns false at once.
pub(super) fn wait_until_ended(pool: &Shared, deadline: Deadline) -> bool {
    pool.role() == Role::External && Registry::wait_until_ended(pool.scaler.registry(), deadline)
}
