//! Who sleeps, who searches, and whom to wake.
//!
//! A worker is *working*, *searching* for work, or *asleep*. A submitter wakes somebody only if a
//! worker sleeps, none searches and none has the job's ticket, so a busy pool makes no system calls. A
//! worker that waits at its own slot, and is not the searcher, counts as working.
//!
//! # Why no wake-up is lost
//!
//! A submitter publishes its work and then reads the [`IdleState`]. A worker that stops searching or
//! goes to sleep changes the `IdleState`, fences, and then looks for work. So for each such change,
//! either the submitter sees it or the worker sees the work. The submitter finds one of:
//!
//! - **A searcher.** The last searcher to stop will see the work. It either stays awake for it or,
//!   if it has other work by then, takes over the submitter's duty and notifies.
//! - **No searcher, but a sleeper.** It wakes the first sleeper, unless that one is waking
//!   already. A worker always wakes as a searcher, which is the case above.
//! - **Neither.** Every worker is working, and will see the work before it sleeps.
//!
//! # How wakes spread
//!
//! That alone would wake one worker after another. So a worker that wakes and finds several jobs first
//! wakes up to [`FAN_OUT`] more, and so does each of those. They all go through the sleepers in the same
//! order, and no further than there are jobs, so one job wakes one worker. Nothing relies on this.
//!
//! # Why a suspended thread silences nobody
//!
//! The first two cases above rely on another thread, which may be suspended. When work piles up,
//! submitters call [`Parking::force_wake`], which relies on nobody, and so does each worker that
//! wakes and finds such a pile.

mod sleepers;
mod slot;

use crossbeam_utils::CachePadded;

use crate::deadline::Deadline;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, fence};
use crate::sync::between_seq_cst;
use sleepers::{SleeperEntry, Sleepers};

/// How many workers each woken worker wakes.
const FAN_OUT: usize = 4;

/// How many workers search and how many sleep, in one word, so that a submit needs one load.
#[derive(Clone, Copy)]
pub(crate) struct IdleState(u64);

impl IdleState {
    const SEARCHER: u64 = 1;
    const SLEEPER: u64 = 1 << 32;

    #[inline]
    fn searchers(self) -> u64 {
        self.0 % Self::SLEEPER
    }

    #[inline]
    pub(crate) fn has_sleepers(self) -> bool {
        self.0 >= Self::SLEEPER
    }
}

pub(crate) struct Parking {
    state: CachePadded<AtomicU64>,
    sleepers: CachePadded<Sleepers>,
}

impl Parking {
    pub(crate) fn new() -> Self {
        Self {
            state: CachePadded::new(AtomicU64::new(0)),
            sleepers: CachePadded::new(Sleepers::new()),
        }
    }

    /// The current thread's side of the protocol, as the only worker with this index.
    pub(crate) fn parker(&self, worker: usize) -> Parker<'_> {
        let entry = self.sleepers.entry(worker);
        entry.slot.register_thread();
        Parker {
            parking: self,
            entry,
            is_searching: false,
        }
    }

    /// Sees to it that a worker looks for the work which the caller has just published by a
    /// `SeqCst` read-modify-write, unless it `is_awaited`: some worker has its ticket already.
    #[inline]
    pub(crate) fn notify(&self, is_awaited: impl FnOnce() -> bool) -> IdleState {
        between_seq_cst();
        // SeqCst: pairs with the fences in `Parker`, and acquires the sleepers' bits.
        let state = IdleState(self.state.load(SeqCst));
        if state.has_sleepers() && state.searchers() == 0 && !is_awaited() {
            self.wake_first();
        }
        state
    }

    fn wake_first(&self) {
        if let Some(slot) = self.sleepers.iter().next() {
            slot.wake();
        }
    }

    /// Wakes one more worker, whoever may be searching or waking.
    #[cold]
    pub(crate) fn force_wake(&self) {
        for slot in self.sleepers.iter() {
            if slot.wake() {
                return;
            }
            slot.finish_waking();
        }
    }

    /// Makes every worker see what the caller has stored, before it sleeps again.
    pub(crate) fn wake_all(&self) {
        // Pairs with the fence in `Parker::sleep`.
        fence(SeqCst);
        for slot in self.sleepers.iter() {
            slot.wake();
        }
    }
}

/// One worker's side of the protocol. It must not be searching when it is dropped.
pub(crate) struct Parker<'a> {
    parking: &'a Parking,
    entry: SleeperEntry<'a>,
    is_searching: bool,
}

impl Parker<'_> {
    /// Returns whether this worker is now searching. One searcher is enough.
    pub(crate) fn try_search(&mut self) -> bool {
        if !self.is_searching {
            // Relaxed: a submitter that misses this only wakes a worker too many.
            let join =
                |state| (IdleState(state).searchers() == 0).then(|| state + IdleState::SEARCHER);
            let state = &self.parking.state;
            self.is_searching = state.fetch_update(Relaxed, Relaxed, join).is_ok();
        }
        self.is_searching
    }

    pub(crate) fn sees_sleepers(&self) -> bool {
        // Relaxed: a worker that goes to sleep later looks for work itself.
        IdleState(self.parking.state.load(Relaxed)).has_sleepers()
    }

    /// For a worker that has just woken and found `waiting` jobs, one of which it will take. Wakes some
    /// workers for the others, counting those that are on their way.
    pub(crate) fn wake_others(&self, waiting: u64) {
        let wanted = self
            .parking
            .sleepers
            .iter()
            .take(waiting.saturating_sub(1) as usize);
        wanted
            .filter(|slot| slot.wake())
            .take(FAN_OUT)
            .for_each(drop);
    }

    /// Goes from searching, if it was, to working. Wakes a successor if there is `more_work`.
    #[inline]
    pub(crate) fn stop_searching(&mut self, more_work: impl FnOnce() -> bool) {
        if !self.is_searching {
            return;
        }
        self.is_searching = false;
        // AcqRel: pairs with itself, `sleep` and `notify`, so that whoever relies on this state
        // sees the bits of those who sleep, and not the bit of this worker.
        let before = IdleState(self.parking.state.fetch_sub(IdleState::SEARCHER, AcqRel));
        if before.searchers() == 1 && before.has_sleepers() {
            // Pairs with the load in `notify`.
            fence(SeqCst);
            if more_work() {
                self.parking.wake_first();
            }
        }
    }

    /// Sleeps until it is woken or the deadline passes, unless it `should_stay_awake`.
    /// Afterwards the worker is searching.
    pub(crate) fn sleep(&mut self, deadline: Deadline, should_stay_awake: impl FnOnce() -> bool) {
        let (state, slot) = (&self.parking.state, self.entry.slot);
        let searcher = u64::from(self.is_searching) * IdleState::SEARCHER;

        let asleep = slot.prepare_park(deadline);
        self.entry.set_bit();
        // Release: pairs with the loads of the `IdleState` in `notify` and `stop_searching`.
        state.fetch_add(IdleState::SLEEPER - searcher, Release);
        // Pairs with the load in `notify` and the fence in `wake_all`.
        fence(SeqCst);
        if !should_stay_awake() {
            slot.sleep(asleep, deadline);
        }

        // Relaxed: this worker's next change to the `IdleState` releases all three, and fences.
        state.fetch_sub(IdleState::SLEEPER - IdleState::SEARCHER, Relaxed);
        self.entry.clear_bit();
        slot.finish_park(asleep);
        self.is_searching = true;
    }
}
