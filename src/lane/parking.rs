//! Who sleeps, who searches, and whom to wake.
//!
//! A worker is *working*, *searching* for work, or *asleep*. A submitter wakes somebody only if a
//! worker sleeps, none searches and none has the job's ticket, so a busy pool makes no system calls. A
//! worker that waits at its own slot, and is not the searcher, counts as working.
//!
//! # Why no wake-up is lost
//!
//! A submitter publishes its work and then reads the state. A worker that stops searching or
//! goes to sleep changes the state, fences, and then looks for work. So for each such change,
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

use std::iter;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::base::append_vec::AppendVec;
use crate::base::deadline::Deadline;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicU64, fence};
use crate::base::sync::between_seq_cst;
use crate::thread::record::Records;
use crate::wait::park_slot::ParkSlot;

/// How many workers each woken worker wakes.
const FAN_OUT: usize = 4;

// The units of the two counts in the state. They share a word, so that a submit needs one load.
const SEARCHER: u64 = 1;
const SLEEPER: u64 = 1 << 32;

const BITS: usize = u64::BITS as usize;

pub(crate) struct Parking {
    state: CachePadded<AtomicU64>,
    /// A bit for each worker, which only that worker sets and clears. If a waker cleared the
    /// bit and was then suspended, it would hide the worker from every other waker.
    asleep: AppendVec<CachePadded<AtomicU64>>,
    records: Arc<Records>,
}

impl Parking {
    pub(crate) fn new(records: Arc<Records>) -> Self {
        Self {
            state: CachePadded::default(),
            asleep: AppendVec::with_block_len(1),
            records,
        }
    }

    /// The current thread's side of the protocol. It is the worker with this index.
    pub(crate) fn parker(&self, worker: usize) -> Parker<'_> {
        let slot = &self.records.of_worker(worker).park_slot;
        slot.register_thread();
        Parker {
            parking: self,
            slot,
            asleep: self.asleep.get_or_grow(worker / BITS),
            bit: 1 << (worker % BITS),
            is_searching: false,
        }
    }

    /// Lowest index first, so that a trickle of jobs keeps one worker warm.
    fn sleepers(&self) -> impl Iterator<Item = &ParkSlot> {
        self.asleep
            .iter()
            .enumerate()
            .flat_map(move |(word, asleep)| {
                // Acquire: pairs with the Release in `Parker::sleep`, so that a waker finds the slot sleeping.
                let bits = iter::successors(Some(asleep.load(Acquire)), |bits| {
                    Some(bits & bits.wrapping_sub(1))
                });
                let indexes = bits.take_while(|&bits| bits != 0).map(u64::trailing_zeros);
                indexes
                    .map(move |bit| &self.records.of_worker(word * BITS + bit as usize).park_slot)
            })
    }

    /// Sees to it that a worker looks for the work which the caller has just published by a
    /// `SeqCst` read-modify-write, unless it `is_awaited`: some worker has its ticket already. Returns
    /// whether any worker sleeps.
    #[inline]
    pub(crate) fn notify(&self, is_awaited: impl FnOnce() -> bool) -> bool {
        between_seq_cst();
        // SeqCst: pairs with the fences in `Parker`, and acquires the sleepers' bits.
        let state = self.state.load(SeqCst);
        if state >= SLEEPER && state % SLEEPER == 0 && !is_awaited() {
            self.wake_first();
        }
        state >= SLEEPER
    }

    #[cold]
    fn wake_first(&self) {
        if let Some(slot) = self.sleepers().next() {
            slot.wake();
        }
    }

    /// Wakes one more worker, whoever may be searching or waking.
    #[cold]
    pub(crate) fn force_wake(&self) {
        for slot in self.sleepers() {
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
        for slot in self.sleepers() {
            slot.wake();
        }
    }
}

/// One worker's side of the protocol. It must not be searching when it is dropped.
pub(crate) struct Parker<'a> {
    parking: &'a Parking,
    slot: &'a ParkSlot,
    asleep: &'a AtomicU64,
    bit: u64,
    is_searching: bool,
}

impl Parker<'_> {
    /// Returns whether this worker is now searching. One searcher is enough.
    pub(crate) fn try_search(&mut self) -> bool {
        if !self.is_searching {
            // Relaxed: a submitter that misses this only wakes a worker too many.
            let join = |state| (state % SLEEPER == 0).then(|| state + SEARCHER);
            let state = &self.parking.state;
            self.is_searching = state.fetch_update(Relaxed, Relaxed, join).is_ok();
        }
        self.is_searching
    }

    pub(crate) fn sees_sleepers(&self) -> bool {
        // Relaxed: a worker that goes to sleep later looks for work itself.
        self.parking.state.load(Relaxed) >= SLEEPER
    }

    /// For a worker that has just woken and found `waiting` jobs, one of which it will take. Wakes some
    /// workers for the others, counting those that are on their way.
    pub(crate) fn wake_others(&self, waiting: u64) {
        let wanted = self
            .parking
            .sleepers()
            .take(waiting.saturating_sub(1) as usize);
        wanted
            .filter(|slot| slot.wake())
            .take(FAN_OUT)
            .for_each(drop);
    }

    /// Goes from searching, if it was, to working. Wakes a successor if there is `more_work`.
    #[inline(always)]
    pub(crate) fn stop_searching(&mut self, more_work: impl FnOnce() -> bool) {
        if self.is_searching {
            self.hand_over(more_work);
        }
    }

    #[inline(never)]
    fn hand_over(&mut self, more_work: impl FnOnce() -> bool) {
        self.is_searching = false;
        // AcqRel: pairs with itself, `sleep` and `notify`, so that whoever relies on this state
        // sees the bits of those who sleep, and not the bit of this worker.
        let before = self.parking.state.fetch_sub(SEARCHER, AcqRel);
        if before % SLEEPER == 1 && before >= SLEEPER {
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
        let (state, slot) = (&self.parking.state, self.slot);
        let searcher = u64::from(self.is_searching) * SEARCHER;

        let asleep = slot.prepare_park(deadline);
        // Release: pairs with the Acquire in `sleepers`.
        self.asleep.fetch_or(self.bit, Release);
        // Release: pairs with the loads of the state in `notify` and `hand_over`.
        state.fetch_add(SLEEPER - searcher, Release);
        // Pairs with the load in `notify` and the fence in `wake_all`.
        fence(SeqCst);
        if !should_stay_awake() {
            slot.sleep(asleep, deadline);
        }

        // Relaxed: this worker's next change to the state releases all three, and fences.
        state.fetch_sub(SLEEPER - SEARCHER, Relaxed);
        self.asleep.fetch_and(!self.bit, Relaxed);
        slot.finish_park(asleep);
        self.is_searching = true;
    }
}
