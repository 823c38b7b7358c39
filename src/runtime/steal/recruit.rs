//! Sees that a thread comes for work that is on offer.
//!
//! # Why no work is left waiting
//!
//! A thread offers work by a `SeqCst` read-modify-write, and then reads whether its level has an
//! invitation. A worker that takes the invitation marks it as used, fences, and then looks for work.
//! So one of the two sees what the other did. A thief that leaves work behind recruits in its turn,
//! before it runs what it took. Sleeping waiters are found in the same way.

use super::level::{OpenLevel, Stacks};
use crate::job::{Claim, Completion, LevelId, Work};
use crate::runtime::shared::Shared;
use crate::runtime::submit;
use crate::sync::Arc;

/// An entry that sends a worker to a level. The worker's loop acts on the claim.
struct Invitation(LevelId);

impl Work for Invitation {
    const MUST_BE_CLAIMED: bool = true;

    fn claim(&mut self) -> Claim {
        Claim::Invitation(self.0)
    }

    fn run(self) -> Completion {
        unreachable!("an invitation is not a job")
    }
}

pub(super) fn stacks(pool: &Shared) -> &Stacks {
    pool.stacks.get_or_init(Stacks::new)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in super::super) enum Offer {
    /// Its owner will run it if nobody comes.
    Half,
    /// Other jobs may be waiting for it. Its scope keeps the pool from finishing.
    Job,
}

/// For a thread that has just offered work on `open`.
pub(in super::super) fn recruit(pool: &Arc<Shared>, open: OpenLevel<'_>, offer: Offer) {
    // A waiter that is woken may take something else, so a job does not rely on one.
    let sleepers = match offer {
        Offer::Half => 1,
        Offer::Job => usize::MAX,
    };
    stacks(pool).wake_ancestors(open.id, sleepers);
    if open.level.try_invite(open.priority) {
        let invitation = Invitation(open.id);
        // If the pool has no worker to give, the level's owner does the work.
        if submit::uncounted(pool, open.priority, invitation, offer == Offer::Job).is_err() {
            open.level.end_invitation(open.priority);
        }
    }
}

/// For a thread that has taken a level's invitation or some of its work.
pub(super) fn recruit_for_rest(pool: &Arc<Shared>, open: OpenLevel<'_>) {
    if !open.jobs().is_empty() {
        recruit(pool, open, Offer::Job);
    } else if open.level.halves.has_offers() {
        recruit(pool, open, Offer::Half);
    }
}
