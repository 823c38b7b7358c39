//! Sees that a thread comes for work that is on offer.
//!
//! # Why no work is left waiting
//!
//! A thread offers work by a `SeqCst` read-modify-write, and then reads whether its level has an
//! invitation. A worker that takes the invitation marks it as used, fences, and then looks for work.
//! So one of the two sees what the other did. A thief that leaves work behind recruits in its turn,
//! before it runs what it took. Sleeping waiters are found in the same way.

use super::pool::Pool;
use crate::store::job::{Kind, Work};
use crate::thread::level::{LevelId, OpenLevel};

/// A proxy that sends a worker to a level.
pub(super) struct Invitation(pub(super) LevelId);

impl Work for Invitation {
    const KIND: Kind = Kind::Proxy;

    fn run(self) {
        unreachable!("a worker accepts an invitation itself")
    }
}

impl Pool {
    /// For a thread that has just offered work on `open`. The owner of a half will run it if nobody comes.
    /// Other jobs may be waiting for a job, and its scope keeps the pool from finishing.
    pub(super) fn recruit(&self, open: OpenLevel<'_>, is_job: bool) {
        // A waiter that is woken may take something else, so a job does not rely on one.
        self.records
            .wake_ancestors(open.id, if is_job { usize::MAX } else { 1 });
        let invite = || self.push_proxy(self.lanes.get(open.priority), Invitation(open.id), is_job);
        // If the pool has no worker to give, the level's owner does the work.
        if open.level.try_invite(open.priority) && invite().is_err() {
            open.level.end_invitation(open.priority);
        }
    }

    /// For a thread that has taken some of a level's work.
    pub(super) fn recruit_for_rest(&self, open: OpenLevel<'_>) {
        let has_job = !open.jobs().is_empty();
        if has_job || open.level.halves.has_offers() {
            self.recruit(open, has_job);
        }
    }
}
