//! How a handle reaches its job, wherever that waits.

use super::group::Group;
use super::header::Task;
use crate::base::unwind::Payload;
use crate::queue::EntryId;
use crate::sched::{Fate, Pool};
use crate::wait::watcher::Watcher;

/// Whoever answers for a job besides its handle. A panic in any method but `end` aborts the process.
pub(crate) trait Owner: Send + Sync {
    /// Gives the job its fate if it is still waiting, and returns whether it did. `entry` is what the job's
    /// submit returned. To `Help`, it runs as much as it can without blocking, and returns whether that was anything.
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool;

    /// Calls `f` with the job's pool, unless that has gone or the job needs one of its workers.
    fn lend_pool(&self, _: &mut dyn FnMut(&Pool)) {}

    /// For a thread that is about to help. The `watcher` must learn of each new task that this one awaits, and if the
    /// thread `may_run` the job, of each time that it could get further.
    fn watch(&self, _: &Task, _: &Watcher<'_>, _may_run: bool) {}

    /// Takes a panic that no handle will show.
    fn report(&self, payload: Payload);

    #[inline]
    fn group(&self) -> Option<&Group<'_>> {
        None
    }

    /// For the claimant, just before it drops a job that it has polled or will not run.
    #[inline]
    fn forget(&self, _: &Task) {}
}
