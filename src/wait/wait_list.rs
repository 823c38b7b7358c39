//! Threads and tasks that wait for one condition, and are all woken when it may have come true.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::base::deadline::Deadline;
use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::base::sync::between_seq_cst;
use crate::base::unwind;
use crate::wait::handoff::{self, HandoffMutex};
use crate::wait::signal::Signal;
use crate::wait::spin;

/// The only request that a notifier leaves.
const WAKE_ALL: u8 = 1;

/// The key of the future that `register` is for.
const FUTURE: usize = 0;

/// Wakers by key. Most lists have one waiter at most, so the first is stored inline.
#[derive(Default)]
struct Wakers {
    inline: Option<(usize, Waker)>,
    #[expect(clippy::box_collection, reason = "a third of the size")]
    others: Option<Box<BTreeMap<usize, Waker>>>,
}

impl Wakers {
    fn is_empty(&self) -> bool {
        self.inline.is_none() && self.others.iter().all(|others| others.is_empty())
    }

    /// Returns the waker that had this key.
    fn insert(&mut self, key: usize, waker: Waker) -> Option<Waker> {
        let replaced = self.remove(key);
        match self.inline {
            None => self.inline = Some((key, waker)),
            Some(_) => _ = self.others.get_or_insert_default().insert(key, waker),
        }
        replaced
    }

    fn remove(&mut self, key: usize) -> Option<Waker> {
        match self.inline.take_if(|(inline, _)| *inline == key) {
            Some((_, waker)) => Some(waker),
            None => self.others.as_mut()?.remove(&key),
        }
    }

    fn wake_all(self) {
        let others = self.others.into_iter().flat_map(|others| *others);
        for (_, waker) in self.inline.into_iter().chain(others) {
            handoff::wake_quietly(waker);
        }
    }
}

/// A notifier never waits for a waiter.
#[derive(Default)]
pub(crate) struct WaitList {
    wakers: HandoffMutex<Wakers>,
    /// Whether there is a waker. Written under the lock.
    is_occupied: AtomicBool,
}

/// So one list can pass its notifications on to another.
impl Wake for WaitList {
    fn wake(self: Arc<Self>) {
        self.notify_all();
    }
}

impl WaitList {
    /// Spins, and then does as [`block_until`](Self::block_until).
    pub(crate) fn wait_until(&self, deadline: Deadline, condition: impl Fn() -> bool) -> bool {
        condition() || spin::until(deadline, &condition) || self.block_until(deadline, condition)
    }

    /// Blocks until `condition` holds or the deadline passes, and returns whether it holds.
    /// Whoever makes it true must then notify.
    pub(crate) fn block_until(&self, deadline: Deadline, condition: impl Fn() -> bool) -> bool {
        Signal::with(|signal| {
            let key = signal.key();
            let holds = loop {
                self.insert(key, signal.waker());
                let holds = condition();
                if holds || deadline.has_passed() {
                    break holds;
                }
                signal.wait(deadline);
                if condition() {
                    break true;
                }
            };
            self.remove(key);
            holds
        })
    }

    /// Makes `waker` the future's waker. The caller must look at its condition again afterwards.
    pub(crate) fn register(&self, waker: &Waker) {
        // Cloning a waker runs foreign code, so it is done outside the lock.
        self.insert(FUTURE, waker.clone());
    }

    /// Drops the future's waker, if there is one.
    pub(crate) fn deregister(&self) {
        self.remove(FUTURE);
    }

    /// Replaces the waker that has this key, if one has. The caller must look at its condition afterwards.
    pub(crate) fn insert(&self, key: usize, waker: Waker) {
        self.edit(|wakers| wakers.insert(key, waker));
    }

    pub(crate) fn remove(&self, key: usize) {
        self.edit(|wakers| wakers.remove(key));
    }

    /// Whether to notify, for a caller that has just made a condition true by a `SeqCst`
    /// read-modify-write, or under a lock that the condition takes too.
    #[inline]
    pub(crate) fn has_waiters(&self) -> bool {
        between_seq_cst();
        // SeqCst: pairs with the fence in `take_requests`, which a waiter passes before its last
        // look at the condition.
        self.is_occupied.load(SeqCst)
    }

    pub(crate) fn notify_all(&self) {
        self.wakers.request(WAKE_ALL);
        self.serve_requests();
    }

    fn edit(&self, change: impl FnOnce(&mut Wakers) -> Option<Waker>) {
        let mut wakers = self.wakers.lock();
        let removed = change(&mut wakers);
        // Relaxed: the fence in `take_requests` follows.
        self.is_occupied.store(!wakers.is_empty(), Relaxed);
        drop(wakers);
        self.serve_requests();
        unwind::drop_quietly(removed);
    }

    fn serve_requests(&self) {
        while let Some((mut wakers, _)) = self.wakers.take_requests() {
            let woken = mem::take(&mut *wakers);
            // Relaxed: a notifier that misses this only notifies in vain.
            self.is_occupied.store(false, Relaxed);
            drop(wakers);
            woken.wake_all();
        }
    }
}
