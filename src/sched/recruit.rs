//! Sees that a thread comes for work that is on offer.
//!
//! # Why no work is left waiting
//!
//! A thread offers work by a `SeqCst` read-modify-write, and then reads how many invitations its level
//! has. A worker that takes one counts it as used, fences, and then looks for work.
//! So one of the two sees what the other did. A thief that leaves work behind recruits in its turn,
//! before it runs what it took. Waiters are found in the same way.

use super::pool::Pool;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::store::job::{Kind, Work};
use crate::thread::level::{LevelId, OpenLevel};
use crate::thread::membership;
use crate::thread::ranges::Ranges;

/// The most workers that a level invites at once. A pool may have no limit of its own.
const MAX_INVITED: usize = 256;

/// A proxy that sends a worker to a level.
pub(super) struct Invitation(pub(super) LevelId);

impl Work for Invitation {
    const KIND: Kind = Kind::Proxy;

    fn run(self) {
        unreachable!("a worker accepts an invitation itself")
    }
}

impl Pool {
    /// How many workers a level may count on.
    #[inline]
    fn most_thieves(&self) -> usize {
        self.sizing.max().min(MAX_INVITED)
    }

    /// How many threads can compute side by side, with a caller from outside among them.
    pub(super) fn width(&self) -> usize {
        self.most_thieves().max(2)
    }

    /// How many of the `wanted` helpers the level's loop can use. If its items are quick, a thread beyond the
    /// pool's width would only compete for a core. Slow ones may be waiting for something else.
    pub(super) fn useful_helpers(
        &self,
        open: OpenLevel<'_>,
        ranges: &Ranges,
        wanted: usize,
    ) -> usize {
        match ranges.is_quick() {
            true => wanted.min(self.width().saturating_sub(open.visitors() + 1)),
            false => wanted,
        }
    }

    /// For a thread that has just offered work on `open`, enough for `wanted` thieves. The owner of a half or a
    /// loop will run it if nobody comes. Other jobs may be waiting for a job, and its scope keeps the pool
    /// from finishing.
    #[inline]
    pub(super) fn recruit(&self, open: OpenLevel<'_>, mut wanted: usize, is_job: bool) {
        if wanted > 1 {
            wanted = wanted
                .min(self.most_thieves().saturating_sub(open.visitors()))
                .max(1);
        }
        // A waiter that is woken may take something else, so a job does not rely on one.
        (self.records).wake_waiters(open, if is_job { usize::MAX } else { wanted.max(1) });
        for _ in 0..open.level.invite(open.priority(), wanted as i32) {
            self.invite(open, is_job);
        }
    }

    /// Whether the current thread is a worker on its way out. Only a pool that can grow pays for the lock.
    fn has_retired(&self) -> bool {
        // Relaxed: a stale answer costs one worker, which retires in its turn.
        membership::has_retired_from(self.id)
            || self.sizing.can_grow.load(Relaxed) && self.threads.is_exiting()
    }

    #[inline(never)]
    fn invite(&self, open: OpenLevel<'_>, is_job: bool) {
        // An invitation could start a worker, which would fork as it retired, and so on for ever.
        let may_invite = is_job || !self.has_retired();
        let lane = self.lanes.get(open.priority());
        if is_job {
            open.jobs().note_lane_entries(1);
        }
        // If the pool has no worker to give, the level's owner does the work.
        if !may_invite || self.push_proxy(lane, Invitation(open.id), is_job).is_err() {
            open.level.end_invitation(lane.priority);
        }
    }

    /// For a thread that has taken some of a level's work. An owner invites one thief, since its work may be
    /// over at once. By now it has lasted, so this invites one for each half, and enough for the jobs and
    /// the items to double their thieves, if there are as many as `more`.
    pub(super) fn recruit_for_rest(&self, open: OpenLevel<'_>, more: usize) {
        let has_job = !open.jobs().is_empty();
        let mut shared = match more {
            0 => usize::from(has_job || open.has_items()),
            _ => more.min(open.visitors()).max(1),
        };
        if let Some(ranges) = open.ranges().get().filter(|_| !has_job) {
            shared = self.useful_helpers(open, ranges, shared);
        }
        match shared + open.level.halves.offered_count() {
            0 => {}
            wanted => self.recruit(open, wanted, has_job),
        }
    }
}
