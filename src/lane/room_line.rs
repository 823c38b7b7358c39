//! Who waits for room, and whose turn it is. This is plain data, which `Room` keeps under a lock.

use std::collections::BTreeMap;
use std::task::Waker;

/// Each tick at which turns expire multiplies the number of waiters that the next such tick wakes.
/// Every other tick halves it. An expiry takes two ticks, so the number still grows if forgotten
/// futures and live ones alternate.
const BATCH_GROWTH: usize = 4;

/// A waiter's place in line, which it keeps if it is woken in vain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WaiterId {
    arrival: u64,
    /// A thread is sure to use a turn, once it is scheduled. A future may never be polled again.
    is_future: bool,
}

/// A waiter is *asleep*, or *has a turn*, or is a future whose turn has *expired*. The line forgets
/// such a future, which may still try for room whenever it is polled.
#[derive(Default)]
pub(super) struct RoomLine {
    arrivals: u64,
    asleep: BTreeMap<WaiterId, Waker>,
    /// The waiters that have been woken and have not yet tried for room, with the tick of waking.
    turns: BTreeMap<WaiterId, u64>,
    tick: u64,
    /// How many waiters the last expiry woke, halved for each tick since.
    batch: usize,
}

impl RoomLine {
    /// How many waiters a newcomer must leave room for.
    pub(super) fn len(&self) -> usize {
        self.asleep.len() + self.turns.len()
    }

    pub(super) fn has_sleepers(&self) -> bool {
        !self.asleep.is_empty()
    }

    pub(super) fn is_asleep(&self, id: WaiterId) -> bool {
        self.asleep.contains_key(&id)
    }

    pub(super) fn new_id(&mut self, is_future: bool) -> WaiterId {
        self.arrivals += 1;
        let arrival = self.arrivals;
        WaiterId { arrival, is_future }
    }

    /// Ends the waiter's turn, if it has one. Returns the waker that it had before.
    pub(super) fn sleep(&mut self, id: WaiterId, waker: Waker) -> Option<Waker> {
        self.turns.remove(&id);
        self.asleep.insert(id, waker)
    }

    pub(super) fn remove(&mut self, id: WaiterId) -> Option<Waker> {
        self.turns.remove(&id);
        self.asleep.remove(&id)
    }

    /// Gives turns in order, until there is one for each of `free` units of room and `at_least` have
    /// been given. A future's turn counts only if `futures_count`. Returns whether a future got one.
    pub(super) fn give_turns(
        &mut self,
        free: usize,
        at_least: usize,
        futures_count: bool,
        woken: &mut Vec<Waker>,
    ) -> bool {
        let mut wanted = free.saturating_sub(self.turns.len()).max(at_least);
        let mut has_future = false;
        while wanted > 0 {
            let Some((id, waker)) = self.asleep.pop_first() else {
                break;
            };
            woken.push(waker);
            if !id.is_future || futures_count {
                self.turns.insert(id, self.tick);
                has_future |= id.is_future;
                wanted -= 1;
            }
        }
        has_future
    }

    /// Forgets the futures that have had their turns since before the last tick, and wakes a growing
    /// number of waiters in their stead if `has_room`. Returns whether some future still has a turn.
    pub(super) fn tick(&mut self, has_room: bool, woken: &mut Vec<Waker>) -> bool {
        let (before, tick) = (self.turns.len(), self.tick);
        self.turns
            .retain(|id, woken_at| !id.is_future || *woken_at == tick);
        if self.turns.len() < before && has_room {
            self.batch = self.batch.max(1).saturating_mul(BATCH_GROWTH);
            // A thread that is woken will use the room, so there is no need to go past it.
            let is_future = |id: &&WaiterId| id.is_future;
            let futures = self
                .asleep
                .keys()
                .take(self.batch)
                .take_while(is_future)
                .count();
            self.give_turns(self.turns.len() + futures, 0, true, woken);
        } else {
            self.batch /= 2;
        }
        self.tick += 1;
        self.turns.keys().any(|id| id.is_future)
    }
}
