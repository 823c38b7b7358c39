//! Futures. Only their proxies know the engine, so most of these use the one with no fences.

use std::future;
use std::sync::atomic::AtomicUsize as HiddenUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::task::{Poll, Waker};

use super::probes::{Answer, Borrowed, Fate, Gate, Witness};
use super::{audit, builder, in_either_order, on_a_worker, settle, start_asleep};
use crate::api::handle::JobHandle;
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, fence};
use crate::base::sync::thread;
use crate::models::check;

/// The outside of a future: its first waker, which is kept until it is taken or the model ends.
#[derive(Clone)]
struct Remote {
    waker: Arc<OnceLock<Mutex<Option<Waker>>>>,
    /// Opened by each poll, just before it returns.
    polled: Gate,
    witness: Witness,
}

const NEVER_READY: usize = usize::MAX;

impl Remote {
    /// Spawns a future that ends once it `is_ready`, which is told how many polls have gone before.
    fn spawn(
        pool: &ThreadPool,
        is_ready: impl Fn(usize) -> bool + Send + 'static,
    ) -> (Self, JobHandle<()>) {
        let (waker, polled, witness) = (Arc::new(OnceLock::new()), Gate::new(), Witness::default());
        let (slot, gate, polls) = (Arc::clone(&waker), polled.clone(), Borrowed::new());
        let mut on_ready = Some(witness.job());
        let handle = pool.spawn_future(future::poll_fn(move |context| {
            if is_ready(polls.touch()) {
                on_ready.take().unwrap()();
                return Poll::Ready(());
            }
            if slot.set(Mutex::new(Some(context.waker().clone()))).is_ok() {
                // A real waker is ordered by the lock or the channel that it is passed through.
                fence(Release);
            }
            gate.open();
            Poll::Pending
        }));
        (
            Self {
                waker,
                polled,
                witness,
            },
            handle,
        )
    }

    /// Returns once there is a waker, which may be before the poll has ended.
    fn wait_for_poll(&self) {
        self.polled.wait();
        // The second look reads what `open` stored.
        self.polled.wait();
        fence(Acquire);
    }

    /// loom cannot see the lock, so only one thread may use the waker at a time.
    fn waker(&self) -> MutexGuard<'_, Option<Waker>> {
        self.waker.get().unwrap().try_lock().unwrap()
    }

    fn wake(&self) {
        self.waker().as_ref().unwrap().wake_by_ref();
    }

    fn take_waker(&self) -> Waker {
        self.waker().take().unwrap()
    }
}

/// A pool with one future.
struct Spawned {
    pool: ThreadPool,
    handle: JobHandle<()>,
    remote: Remote,
}

impl Spawned {
    fn new(pending_polls: usize) -> Self {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (remote, handle) = Remote::spawn(&pool, move |polls| polls == pending_polls);
        Self {
            pool,
            handle,
            remote,
        }
    }

    /// A future that has had its first poll, in one schedule only, and is never ready.
    fn pending() -> Self {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (remote, handle) = settle(|| Remote::spawn(&pool, |_| false));
        Self {
            pool,
            handle,
            remote,
        }
    }

    /// Lets the future's first poll end, and then calls `f` on another thread.
    fn elsewhere(&self, f: fn(&Remote)) {
        settle(|| self.pool.join());
        let remote = self.remote.clone();
        thread::spawn(move || f(&remote));
    }

    /// Waits for the future, and checks that it ended once and was counted once.
    fn finish(self) -> Fate {
        let is_cancelled = self.handle.join().is_err_and(|error| error.is_cancelled());
        assert_eq!(self.remote.witness.fate() == Fate::Dropped, is_cancelled);
        loom::stop_exploring();
        thread::wait_until_at_most(1);
        audit(self.pool, is_cancelled.into());
        thread::wait_until_at_most(0);
        self.remote.witness.fate()
    }
}

#[test]
fn a_wake_against_a_poll_that_is_ending() {
    check(2, [Fate::Ran], || {
        let spawned = Spawned::new(1);
        spawned.remote.wait_for_poll();
        spawned.remote.wake();
        spawned.finish()
    });
}

/// Returns whether the cancel ended the future itself, and did not leave that to the worker.
#[test]
fn a_wake_against_cancel() {
    check(2, [false, true], || {
        let spawned = Spawned::new(NEVER_READY);
        spawned.elsewhere(Remote::wake);
        in_either_order();
        let is_won = spawned.handle.cancel();
        assert_eq!(spawned.finish(), Fate::Dropped);
        is_won
    });
}

/// Three threads have too many schedules for a second preemption, so the next two models take them in pairs.
#[test]
fn a_wake_against_discard() {
    check(1, 0..=1, || {
        let spawned = Spawned::new(NEVER_READY);
        spawned.elsewhere(Remote::wake);
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}

/// The worker is held, so the discard must find the future, whether or not its proxy got in.
#[test]
fn a_wake_against_discard_alone() {
    check(3, [1], || {
        let (spawned, gate) = (Spawned::pending(), Gate::new());
        settle(|| spawned.pool.execute(gate.job()));
        let remote = spawned.remote.clone();
        let waking = thread::spawn(move || remote.wake());
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        waking.join().unwrap();
        settle(|| gate.open());
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}

#[test]
fn a_later_poll_against_discard() {
    check(2, 0..=1, || {
        let spawned = Spawned::pending();
        spawned.remote.wake();
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        settle(|| thread::wait_until_at_most(0));
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}

/// The future is not known to its handle until its first poll has ended.
#[test]
fn a_first_poll_against_cancel() {
    check(2, [false, true], || {
        let spawned = Spawned::new(NEVER_READY);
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
        let spawned = Spawned::new(NEVER_READY);
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}

/// Each wake follows a store that nothing else orders, and one of them may find the future woken already.
/// Returns how many polls it took to see both.
#[test]
fn two_wakes_against_a_poll() {
    check(1, 2..=3, || {
        let (pool, polls) = (
            start_asleep(builder(Backend::Mutex, 1)),
            Arc::new(HiddenUsize::new(0)),
        );
        let events = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (awaited, counter) = (events.clone(), polls.clone());
        let (remote, handle) = settle(|| {
            Remote::spawn(&pool, move |before| {
                counter.store(before + 1, Relaxed);
                awaited.iter().all(|event| event.load(Relaxed))
            })
        });
        let waker = remote.take_waker();
        let ([own, other], same_waker) = (events, waker.clone());
        thread::spawn(move || {
            other.store(true, Relaxed);
            same_waker.wake();
        });
        in_either_order();
        own.store(true, Relaxed);
        waker.wake();
        assert_eq!(
            Spawned {
                pool,
                handle,
                remote
            }
            .finish(),
            Fate::Ran
        );
        polls.load(Relaxed)
    });
}

/// The worker polls it again in place or in a chain, which may leave the proxy behind for the next wake.
#[test]
fn a_future_that_wakes_itself_against_cancel() {
    check(2, [Fate::Ran, Fate::Dropped], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let (polls, mut on_ready) = (Borrowed::new(), Some(witness.job()));
        let handle = pool.spawn_future(future::poll_fn(move |context| {
            if polls.touch() == 3 {
                on_ready.take().unwrap()();
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        }));
        in_either_order();
        let is_won = handle.cancel();
        loom::stop_exploring();
        let is_dropped = handle.join().is_err();
        assert_eq!(witness.fate() == Fate::Dropped, is_dropped);
        assert!(is_dropped || !is_won);
        audit(pool, is_dropped.into());
        witness.fate()
    });
}

/// Only the future's hold keeps the closed pool going until the wake, and only its end ends the worker.
#[test]
fn a_first_poll_against_close() {
    check(2, [Fate::Ran], || {
        let spawned = Spawned::new(1);
        in_either_order();
        spawned.pool.close();
        settle(|| spawned.pool.join());
        settle(|| {
            spawned.remote.wake();
            thread::wait_until_at_most(0);
        });
        spawned.finish()
    });
}

/// The worker is held, so whichever comes second must take the proxy out of the lane.
fn a_proxy_against_the_end_of_its_future(backend: Backend) -> Fate {
    let (pool, gate) = (start_asleep(builder(backend, 1)), Gate::new());
    let (remote, handle) = settle(|| Remote::spawn(&pool, |_| false));
    settle(|| pool.execute(gate.job()));
    let waker = remote.take_waker();
    let waking = thread::spawn(move || waker.wake());
    in_either_order();
    assert!(handle.cancel(), "missed by the cancel");
    waking.join().unwrap();
    loom::stop_exploring();
    assert!(!pool.pool().lanes.has_more_than(0), "a proxy was left");
    gate.open();
    audit(pool, 1);
    remote.witness.fate()
}
on_both_engines!(a_proxy_against_the_end_of_its_future, lock_free: 2, mutex: 3, [Fate::Dropped]);

/// Whichever comes second finds that nothing can wake the future.
#[test]
fn the_last_waker_is_dropped_against_a_poll_that_is_ending() {
    check(2, [Fate::Dropped], || {
        let spawned = Spawned::new(1);
        spawned.remote.wait_for_poll();
        drop(spawned.remote.take_waker());
        spawned.finish()
    });
}

/// A wake that uses up the last waker is still a wake.
#[test]
fn the_last_waker_is_used_against_a_poll_that_is_ending() {
    check(1, [Fate::Ran], || {
        let spawned = Spawned::new(1);
        spawned.remote.wait_for_poll();
        spawned.remote.take_waker().wake();
        spawned.finish()
    });
}

/// Returns whether the cancel ended the future itself.
#[test]
fn the_last_waker_is_dropped_against_cancel() {
    check(1, [false, true], || {
        let spawned = Spawned::new(1);
        spawned.elsewhere(|remote| drop(remote.take_waker()));
        in_either_order();
        let is_won = spawned.handle.cancel();
        assert_eq!(spawned.finish(), Fate::Dropped);
        is_won
    });
}

#[test]
fn the_last_waker_is_dropped_against_discard() {
    check(1, 0..=1, || {
        let spawned = Spawned::new(1);
        spawned.elsewhere(|remote| drop(remote.take_waker()));
        in_either_order();
        let discarded = spawned.pool.shutdown_now();
        assert_eq!(spawned.finish(), Fate::Dropped);
        discarded
    });
}

/// The future has ended, and whichever comes second frees the task. Returns how many tasks are left.
#[test]
fn the_last_waker_is_dropped_against_the_handle() {
    check(4, [0], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        // Each task has a reference to its home.
        let without_tasks = Arc::strong_count(pool.home());
        let (remote, handle) = settle(|| Remote::spawn(&pool, |_| false));
        assert!(settle(|| handle.cancel()));
        let waker = remote.take_waker();
        let dropper = thread::spawn(move || drop(waker));
        in_either_order();
        drop(handle);
        dropper.join().unwrap();
        loom::stop_exploring();
        let tasks = Arc::strong_count(pool.home()) - without_tasks;
        audit(pool, 1);
        tasks
    });
}

/// The only worker joins a future that is pending, while this thread does `act` to it.
fn with_a_waiter(backend: Backend, act: fn(&ThreadPool, &Remote)) -> Fate {
    let pool = start_asleep(builder(backend, 1));
    let (remote, handle) = settle(|| Remote::spawn(&pool, |polls| polls == 1));
    let waiter = on_a_worker(&pool, || handle.join().is_err());
    in_either_order();
    act(&pool, &remote);
    let is_dropped = waiter.wait();
    loom::stop_exploring();
    assert_eq!(remote.witness.fate() == Fate::Dropped, is_dropped);
    audit(pool, is_dropped.into());
    remote.witness.fate()
}

/// The only worker must hear of the wake, and poll the future.
fn a_worker_waits_for_a_future(backend: Backend) -> Fate {
    with_a_waiter(backend, |_, remote| remote.wake())
}
on_both_engines!(a_worker_waits_for_a_future, lock_free: 2, mutex: 2, [Fate::Ran]);

/// The other worker comes for the proxy, and only one of the two may poll.
fn a_worker_waits_for_a_future_against_its_proxy(backend: Backend) -> Fate {
    let pool = start_asleep(builder(backend, 2));
    let (remote, handle) = settle(|| Remote::spawn(&pool, |polls| polls == 1));
    let waker = remote.take_waker();
    let waiter = on_a_worker(&pool, || {
        waker.wake();
        in_either_order();
        handle.join().is_ok()
    });
    assert!(waiter.wait());
    loom::stop_exploring();
    audit(pool, 0);
    remote.witness.fate()
}
on_both_engines!(a_worker_waits_for_a_future_against_its_proxy, lock_free: 1, mutex: 1, [Fate::Ran]);

#[test]
fn a_worker_waits_for_a_future_whose_last_waker_is_dropped() {
    check(2, [Fate::Dropped], || {
        with_a_waiter(Backend::Mutex, |_, remote| drop(remote.take_waker()))
    });
}

#[test]
fn a_worker_waits_for_a_future_against_discard() {
    check(1, [Fate::Dropped], || {
        with_a_waiter(Backend::Mutex, |pool, _| assert_eq!(pool.shutdown_now(), 1))
    });
}

/// The second wake may change nothing in the task's state, and must still show its event to the next poll.
#[test]
fn a_wake_that_finds_the_future_woken() {
    check(2, [Fate::Ran], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let event = Arc::new(AtomicBool::new(false));
        let awaited = Arc::clone(&event);
        let (remote, handle) = settle(|| Remote::spawn(&pool, move |_| awaited.load(Relaxed)));
        remote.wake();
        event.store(true, Relaxed);
        remote.wake();
        // A wait for the handle would write to the state, and so stand in for the wake.
        thread::yield_now();
        let spawned = Spawned {
            pool,
            handle,
            remote,
        };
        spawned.finish()
    });
}

/// The worker that polls the future goes on to a job that does not end, so the joiner must hear of the job that
/// the future awaits, and run it. Returns whether it did.
#[test]
fn a_joiner_against_a_poll_that_begins_to_await() {
    check(1, [true], || {
        let pool = start_asleep(builder(Backend::Mutex, 2));
        let [may_join, may_await, other] = [(); 3].map(|()| Gate::new());
        let (wait_to_join, wait_to_await, endless) = (may_join.job(), may_await.job(), other.job());
        let (joiners_pool, futures_pool) = (pool.clone(), pool.clone());
        let joiner = settle(|| {
            Answer::of(&pool, move || {
                let handle = joiners_pool.spawn_future(async move {
                    futures_pool.execute(endless);
                    let job = futures_pool.submit(|| thread::current().id());
                    wait_to_await();
                    job.await.unwrap()
                });
                wait_to_join();
                may_await.open();
                in_either_order();
                handle.join().unwrap() == thread::current().id()
            })
        });
        may_join.open();
        let has_helped = joiner.wait();
        loom::stop_exploring();
        other.open();
        audit(pool, 0);
        has_helped
    });
}

/// The only worker must hear of the wake of a future that it does not join itself, and poll both.
#[test]
fn a_joiner_against_the_wake_of_an_awaited_future() {
    check(2, [Fate::Ran], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (remote, inner) = settle(|| Remote::spawn(&pool, |polls| polls == 1));
        let outer = settle(|| pool.spawn_future(inner));
        let joiner = on_a_worker(&pool, || matches!(outer.join(), Ok(Ok(()))));
        in_either_order();
        remote.wake();
        assert!(joiner.wait());
        loom::stop_exploring();
        audit(pool, 0);
        remote.witness.fate()
    });
}
