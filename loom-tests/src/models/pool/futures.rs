//! Futures. They do not know the engine, so these use the one with no fences.

use std::future;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::probes::{Borrowed, Fate, Gate, Witness};
use super::{builder, in_either_order, shut_down, start_asleep};
use crate::api::handle::JobHandle;
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::atomic::Ordering::{Acquire, Release};
use crate::base::sync::atomic::fence;
use crate::base::sync::thread;
use crate::models::check;

/// A pool with one future, whose first waker is kept until the model ends.
struct Spawned {
    pool: ThreadPool,
    handle: JobHandle<()>,
    waker: Arc<OnceLock<Waker>>,
    /// Opened by each poll, just before it returns.
    polled: Gate,
    witness: Witness,
}

impl Spawned {
    const NEVER_READY: usize = usize::MAX;

    fn new(pending_polls: usize) -> Self {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (waker, polled, witness) = (Arc::new(OnceLock::new()), Gate::new(), Witness::default());
        let (slot, gate, polls) = (Arc::clone(&waker), polled.clone(), Borrowed::new());
        let mut on_ready = Some(witness.job());
        let handle = pool.spawn_future(future::poll_fn(move |context| {
            if polls.touch() == pending_polls {
                on_ready.take().unwrap()();
                return Poll::Ready(());
            }
            if slot.set(context.waker().clone()).is_ok() {
                // A real waker is ordered by the lock or the channel that it is passed through.
                fence(Release);
            }
            gate.open();
            Poll::Pending
        }));
        Self {
            pool,
            handle,
            waker,
            polled,
            witness,
        }
    }

    /// Lets the future's first poll end, and then wakes it from another thread.
    fn wake_elsewhere(&self) {
        loom::stop_exploring();
        self.pool.join();
        thread::yield_now();
        loom::explore();
        let waker = Arc::clone(&self.waker);
        thread::spawn(move || waker.get().unwrap().wake_by_ref());
    }

    /// Waits for the future, and checks that it ended once and was counted once.
    fn finish(self) -> Fate {
        let is_cancelled = self.handle.join().is_err_and(|error| error.is_cancelled());
        assert_eq!(self.witness.fate() == Fate::Dropped, is_cancelled);
        loom::stop_exploring();
        thread::wait_until_at_most(1);
        self.pool.join();
        let stats = self.pool.stats();
        assert_eq!(
            (stats.queued, stats.cancelled),
            (0, usize::from(is_cancelled))
        );
        shut_down(self.pool);
        thread::wait_until_at_most(0);
        self.witness.fate()
    }
}

#[test]
fn a_wake_against_a_poll_that_is_ending() {
    check(2, [Fate::Ran], || {
        let spawned = Spawned::new(1);
        spawned.polled.wait();
        // The second look reads what `open` stored.
        spawned.polled.wait();
        fence(Acquire);
        spawned.waker.get().unwrap().wake_by_ref();
        spawned.finish()
    });
}

/// Returns whether the cancel ended the future itself, and did not leave that to the worker.
#[test]
fn a_wake_against_cancel() {
    check(2, [false, true], || {
        let spawned = Spawned::new(Spawned::NEVER_READY);
        spawned.wake_elsewhere();
        in_either_order();
        let is_won = spawned.handle.cancel();
        assert_eq!(spawned.finish(), Fate::Dropped);
        is_won
    });
}

#[test]
fn a_wake_against_discard() {
    check(2, 0..=1, || {
        let spawned = Spawned::new(Spawned::NEVER_READY);
        spawned.wake_elsewhere();
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}

/// The future is not known to its handle until its first poll has ended.
#[test]
fn a_first_poll_against_cancel() {
    check(2, [false, true], || {
        let spawned = Spawned::new(Spawned::NEVER_READY);
        in_either_order();
        let is_won = spawned.handle.cancel();
        assert_eq!(spawned.finish(), Fate::Dropped);
        is_won
    });
}

/// Nor is it known to its pool.
#[test]
fn a_first_poll_against_discard() {
    check(2, 0..=1, || {
        let spawned = Spawned::new(Spawned::NEVER_READY);
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}
