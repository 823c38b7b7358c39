//! How a close and a discard reach the jobs that wait outside the lanes: timers, keys and futures.

use std::sync::Weak;

use crate::base::sync::Mutex;

/// Either method may be called more than once.
pub(crate) trait Keeper: Send + Sync {
    /// The pool has been closed.
    fn close(&self) {}

    /// Ends each job that this keeps, with `Fate::Discard`. It takes them one at a time, so that a
    /// destructor which joins a later one finds that still waiting.
    fn discard(&self);
}

#[derive(Default)]
pub(crate) struct Keepers(Mutex<Vec<Weak<dyn Keeper>>>);

impl Keepers {
    /// Either a close or a discard finds the keeper, or the caller finds that it has begun.
    pub(crate) fn register(&self, keeper: Weak<dyn Keeper>) {
        let mut keepers = self.0.lock();
        if keepers.len() == keepers.capacity() {
            keepers.retain(|keeper| keeper.strong_count() > 0);
            // With room for as many again, each keeper is looked at only a few times.
            let kept = keepers.len();
            keepers.reserve(kept);
        }
        keepers.push(keeper);
    }

    /// Calls `visit` outside the lock, for each keeper that has registered by now.
    pub(super) fn for_each(&self, visit: impl Fn(&dyn Keeper)) {
        let keepers = self.0.lock().clone();
        keepers
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|keeper| visit(&*keeper));
    }
}
