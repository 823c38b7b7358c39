//! A task's one state word, with a method for each transition.
//!
//! Every transition that hands anything over is `AcqRel`, and pairs with the others. So a handle sees the
//! result, and a poll sees all that the last poll did and all that was done before each wake.

use crate::base::priority::Priority;
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::thread::lineage::CancelFlag;

/// The lowest two bits hold the task's priority, which never changes.
const PRIORITY: u64 = 0b11;

/// The claim has left the place where it first waited, or is about to. This only spares a search.
pub(super) const STARTED: u64 = 1 << 2;
/// The result is stored, and belongs to the handle.
pub(super) const DONE: u64 = 1 << 3;
/// The handle has gone, so the result belongs to the claimant.
pub(super) const DETACHED: u64 = 1 << 4;
/// Somebody has used the task's wait list, and the claimant must notify it.
pub(super) const AWAITED: u64 = 1 << 5;
/// The handle has asked the job to stop.
pub(super) const CANCELLED: u64 = 1 << 6;
/// The handle will ask that when it is dropped.
pub(super) const CANCELS_ON_DROP: u64 = 1 << 7;

// The other flags are for futures.

/// The claim, with its reference, is here for whoever clears this bit.
pub(super) const SUSPENDED: u64 = 1 << 8;
/// The future wants a poll. If it is suspended too, it is *runnable* and counts as queued.
pub(super) const WOKEN: u64 = 1 << 9;
/// The future has a proxy in its lane, or is about to. One is enough for any number of wakes.
pub(super) const HAS_PROXY: u64 = 1 << 10;
/// Whoever has the claim, or takes it next, must drop the future.
pub(super) const STOPPED: u64 = 1 << 11;
/// One of the pool's threads waits for the result, and must hear of each wake.
pub(super) const HELPED: u64 = 1 << 12;
/// A discard can find the future, and a hold keeps the pool going for it.
pub(super) const REGISTERED: u64 = 1 << 13;
/// A close stops the future, where it otherwise lets it run to its end.
pub(super) const PERIODIC: u64 = 1 << 14;

/// The unit of the count of references. A task has a few, and at most one more for each thread.
const REF: u64 = 1 << 15;
/// The unit of the count of wakers, which keep the task's memory alive too.
const WAKER: u64 = 1 << 36;

#[inline]
pub(super) fn is_runnable(state: u64) -> bool {
    state & (SUSPENDED | WOKEN) == SUSPENDED | WOKEN
}

/// A transition that makes the future runnable also takes a reference, for the caller to schedule it with.
#[inline]
fn schedule_if_runnable(before: u64, after: u64) -> u64 {
    match !is_runnable(before) && is_runnable(after) {
        true => (after | HAS_PROXY) + REF,
        false => after,
    }
}

/// The state before and after a transition.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) before: u64,
    after: u64,
}

impl Change {
    /// If so, the caller has gained a reference, and must schedule the future.
    #[inline]
    pub(super) fn has_made_runnable(self) -> bool {
        !is_runnable(self.before) && is_runnable(self.after)
    }

    /// If so, the caller must free the task.
    #[inline]
    pub(super) fn has_left_unused(self) -> bool {
        self.after < REF
    }

    #[inline]
    pub(super) fn has_happened(self) -> bool {
        self.before != self.after
    }
}

pub(super) struct State(AtomicU64);

impl State {
    /// With two references: the handle's and the claim's.
    #[inline]
    pub(super) fn new(priority: Priority) -> Self {
        Self(AtomicU64::new(2 * REF + priority.index() as u64))
    }

    /// Whether any of these flags is set.
    #[inline]
    pub(super) fn has(&self, flags: u64) -> bool {
        self.load() & flags != 0
    }

    #[inline]
    pub(super) fn load(&self) -> u64 {
        self.0.load(Acquire)
    }

    #[inline]
    pub(super) fn set(&self, flags: u64) {
        self.0.fetch_or(flags, AcqRel);
    }

    #[inline]
    pub(super) fn priority(&self) -> Priority {
        // Relaxed: these bits never change.
        Priority::from_index((self.0.load(Relaxed) & PRIORITY) as usize)
    }

    #[inline]
    pub(super) fn cancel_flag(&self) -> CancelFlag<'_> {
        CancelFlag::new(&self.0, CANCELLED)
    }

    /// Adds a reference, for a caller that keeps the task alive.
    #[inline]
    pub(super) fn retain(&self) {
        // Relaxed: whatever passes the new reference on publishes it.
        self.0.fetch_add(REF, Relaxed);
    }

    /// Gives up a reference, and returns whether the caller must free the task.
    #[inline]
    pub(super) fn release(&self) -> bool {
        // Nobody else can add to the last reference, so it needs no read-modify-write.
        self.load() < 2 * REF || self.0.fetch_sub(REF, AcqRel) < 2 * REF
    }

    /// For the claimant, once it has stored the result. Returns the state before. Unless that is `DETACHED`
    /// or `AWAITED`, this has also given up the claim's reference, which cannot be the last.
    #[inline]
    pub(super) fn finish(&self) -> u64 {
        let finish = |state| match state {
            _ if state & DETACHED != 0 => None,
            _ if state & AWAITED != 0 => Some(state | DONE),
            _ => Some((state | DONE) - REF),
        };
        self.update(finish).before
    }

    /// For the handle. Gives up its reference and returns true, unless the task is done. The claim's
    /// reference remains.
    #[inline]
    pub(super) fn detach(&self) -> bool {
        self.update(|state| (state & DONE == 0).then(|| (state | DETACHED) - REF))
            .has_happened()
    }

    /// For a waiter, before it uses the wait list. Returns false if the task is already done.
    pub(super) fn mark_awaited(&self) -> bool {
        self.update(|state| (state & DONE == 0).then_some(state | AWAITED))
            .before
            & DONE
            == 0
    }

    #[inline]
    pub(super) fn add_waker(&self) {
        // Relaxed: as in `retain`. As with an `Arc`, only leaked clones can get this far.
        if self.0.fetch_add(WAKER, Relaxed) > u64::MAX / 2 {
            std::process::abort();
        }
    }

    /// Wakes the future if `wakes`, and gives up a waker if `is_last_use`. If nothing could wake the future
    /// any more, this wakes it to be dropped.
    #[inline]
    pub(super) fn use_waker(&self, wakes: bool, is_last_use: bool) -> Change {
        // Even a wake that changes nothing writes, so that the next poll sees what came before it.
        self.update(|state| {
            let mut after = (state | (u64::from(wakes) * WOKEN)) - u64::from(is_last_use) * WAKER;
            if after < WAKER && after & (SUSPENDED | WOKEN) == SUSPENDED {
                after |= WOKEN | STOPPED;
            }
            Some(schedule_if_runnable(state, after))
        })
    }

    /// For the claimant. Returns whether the future has been woken and `may_continue`. If so, the claimant
    /// must poll it again.
    #[inline]
    pub(super) fn take_wake(&self, may_continue: impl FnOnce() -> bool) -> bool {
        let continues = self.load() & (WOKEN | STOPPED) == WOKEN && may_continue();
        if continues {
            self.0.fetch_and(!WOKEN, AcqRel);
        }
        continues
    }

    /// Gives the claim up. Nothing happens if the future has been stopped, or nothing could wake it.
    #[inline]
    pub(super) fn suspend(&self) -> Change {
        self.update(|state| {
            let may_go_on = state & STOPPED == 0 && (state >= WAKER || state & WOKEN != 0);
            may_go_on.then(|| schedule_if_runnable(state, state | SUSPENDED | STARTED))
        })
    }

    /// Returns whether the future was runnable, in which case the caller has the claim. A worker that has
    /// popped the future's proxy says so.
    #[inline]
    pub(super) fn resume(&self, has_popped_proxy: bool) -> bool {
        let used = if has_popped_proxy { HAS_PROXY } else { 0 };
        let resume = |state| match is_runnable(state) {
            true => Some(state & !(used | SUSPENDED | WOKEN)),
            false => has_popped_proxy.then_some(state & !used),
        };
        is_runnable(self.update(resume).before)
    }

    /// Returns the state before. If that is `SUSPENDED`, the caller has the claim.
    pub(super) fn stop(&self) -> u64 {
        self.update(|state| Some(state & !SUSPENDED | STOPPED))
            .before
    }

    /// Applies `change` unless it returns `None`.
    #[inline]
    fn update(&self, change: impl Fn(u64) -> Option<u64>) -> Change {
        let mut after = None;
        let before = self.0.fetch_update(AcqRel, Acquire, |state| {
            after = change(state);
            after
        });
        let before = before.unwrap_or_else(|state| state);
        let after = after.unwrap_or(before);
        Change { before, after }
    }
}
