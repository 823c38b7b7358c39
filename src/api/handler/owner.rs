//! The owner of a task that needs its worker's state.

use std::sync::Arc;

use crate::base::unwind::Payload;
use crate::queue::EntryId;
use crate::sched::{Fate, Pool};
use crate::task::{Home, Owner, Task};
use crate::thread::membership::Role;

/// A waiter cannot run such a task itself, since its own state is in use.
pub(crate) struct ReplyOwner(pub(crate) Arc<Home>);

impl Owner for ReplyOwner {
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool {
        // Only a thread that is discarding the backlog may help: it drops the task.
        let would_run = |role: Role| role.holds_up_jobs() && role != Role::Discarding;
        assert!(
            fate != Fate::Help || !self.0.with_pool(Pool::role).is_some_and(would_run),
            "a handler cannot join an unfinished reply from its own pool, which may need that handler"
        );
        self.0.end(task, entry, fate)
    }

    fn report(&self, payload: Payload) {
        self.0.report(payload);
    }
}
