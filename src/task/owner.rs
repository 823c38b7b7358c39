//! How a handle reaches its job, wherever that waits.

use super::group::Group;
use super::header::Task;
use crate::base::unwind::Payload;
use crate::queue::EntryId;
use crate::sched::Fate;

/// Whoever answers for a job besides its handle. A panic in any method but `end` aborts the process.
pub(crate) trait Owner: Send + Sync {
    /// Gives the job its fate if it is still waiting, and returns whether it did. `entry` is what the job's
    /// submit returned. To `Help`, it runs whatever it must, so that a wait for the job does not depend on
    /// this very thread.
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool;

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
