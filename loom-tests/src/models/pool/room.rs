//! Submitters that wait for a place in a queue that has only one.
//!
//! Each job that starts wakes a waiter, which would hide an earlier wake-up that was lost. So the job
//! that makes room does not end until the submitters have been served.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use super::probes::{Fate, Gate, Witness};
use super::{builder, in_either_order, shut_down, start_asleep, start_held};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread::{self, JoinHandle};
use crate::base::sync::with_instant_timeouts;
use crate::models::check;

/// A pool with one job running and one queued, each of which waits at a gate.
struct FullPool {
    pool: ThreadPool,
    gates: [Gate; 2],
}

impl FullPool {
    fn new(backend: Backend) -> Self {
        let (pool, running) = start_held(builder(backend, 1).queue_capacity(1));
        let queued = Gate::new();
        pool.execute(queued.job());
        let gates = [running, queued];
        Self { pool, gates }
    }

    /// Lets the worker take the queued job, and no more.
    fn make_room(&self) {
        self.gates[0].open();
        in_either_order();
    }

    /// Waits for room without end, and returns whether its job was accepted.
    fn spawn_submitter(&self) -> JoinHandle<bool> {
        let pool = self.pool.clone();
        thread::spawn(move || pool.execute_timeout(|| {}, Duration::MAX).is_ok())
    }

    /// Shuts down in one schedule only, once the `submitter` has been served.
    fn clean_up(self, submitter: Option<JoinHandle<bool>>) {
        loom::stop_exploring();
        self.gates.iter().for_each(Gate::open);
        assert!(submitter.is_none_or(|thread| thread.join().unwrap()));
        shut_down(self.pool);
        thread::wait_until_at_most(0);
    }
}

/// Returns whether the queue was still full at first.
fn room_against_a_blocked_submitter(backend: Backend) -> bool {
    let full = FullPool::new(backend);
    full.make_room();
    let refused = full.pool.try_execute(|| {}).err();
    let was_full = refused.map(|job| full.pool.execute(job.into_inner()));
    full.clean_up(None);
    was_full.is_some()
}
on_both_engines!(room_against_a_blocked_submitter, lock_free: 4, mutex: 4, [false, true]);

/// A caller that will not wait may take the room that a waiter was woken for. Returns whether it did.
fn a_woken_submitter_against_one_that_will_not_wait(backend: Backend) -> bool {
    let full = FullPool::new(backend);
    // It joins the line in one schedule only. `room_against_a_blocked_submitter` has the others.
    loom::stop_exploring();
    let patient = full.spawn_submitter();
    thread::yield_now();
    loom::explore();
    full.make_room();
    let has_won = full.pool.execute_timeout(|| {}, Duration::ZERO).is_ok();
    if has_won {
        full.clean_up(Some(patient));
    } else {
        assert!(patient.join().unwrap());
        full.clean_up(None);
    }
    has_won
}
on_both_engines!(a_woken_submitter_against_one_that_will_not_wait, lock_free: 1, mutex: 2, [false, true]);

/// The first future in line may be woken just as it is dropped. Returns whether the worker had
/// left its first job by then.
fn a_dropped_future_passes_room_on(backend: Backend) -> bool {
    let (full, witness, woken) = (FullPool::new(backend), Witness::default(), Gate::new());
    let mut first = Box::pin(full.pool.submit_async(|| {}));
    let mut second = Box::pin(full.pool.submit_async(witness.job()));
    join_line(first.as_mut(), Waker::noop());
    join_line(second.as_mut(), &woken.waker());
    full.make_room();
    let has_moved_on = full.pool.stats().completed > 0;
    drop(first);
    woken.wait();
    // It takes the room, and goes on to wait for its result.
    assert!(is_pending(second.as_mut(), Waker::noop()));
    drop(second);
    full.clean_up(None);
    assert_eq!(witness.fate(), Fate::Ran);
    has_moved_on
}
on_both_engines!(a_dropped_future_passes_room_on, lock_free: 2, mutex: 3, [false, true]);

/// Polls a future once and lets the expiry thread fall asleep, in one schedule only.
fn join_line(future: Pin<&mut impl Future>, waker: &Waker) {
    loom::stop_exploring();
    assert!(is_pending(future, waker));
    thread::yield_now();
    loom::explore();
}

fn is_pending(future: Pin<&mut impl Future>, waker: &Waker) -> bool {
    future.poll(&mut Context::from_waker(waker)).is_pending()
}

fn close_against_a_blocked_submitter(backend: Backend) -> bool {
    let full = FullPool::new(backend);
    let submitter = full.spawn_submitter();
    in_either_order();
    full.pool.close();
    let is_accepted = submitter.join().unwrap();
    full.clean_up(None);
    is_accepted
}
on_both_engines!(close_against_a_blocked_submitter, lock_free: 4, mutex: 4, [false]);

/// The future's turn expires, and no job starts or ends to wake the thread behind it.
#[test]
fn a_forgotten_future_against_a_blocked_submitter() {
    check(2, [true], || {
        with_instant_timeouts(|| {
            let full = FullPool::new(Backend::Mutex);
            let mut forgotten = Box::pin(full.pool.submit_async(|| {}));
            join_line(forgotten.as_mut(), Waker::noop());
            full.make_room();
            let is_accepted = full.pool.execute_timeout(|| {}, Duration::MAX).is_ok();
            full.clean_up(None);
            drop(forgotten);
            is_accepted
        })
    });
}

/// Whenever the room comes, the newcomer leaves it to the future in line, which then takes it.
#[test]
fn a_newcomer_against_the_first_in_line() {
    check(3, [false, true], || {
        let (full, woken) = (FullPool::new(Backend::Mutex), Gate::new());
        let (witness, late) = (Witness::default(), Witness::default());
        let mut first = Box::pin(full.pool.submit_async(witness.job()));
        join_line(first.as_mut(), &woken.waker());
        full.make_room();
        let has_moved_on = full.pool.stats().completed > 0;
        let mut newcomer = Box::pin(full.pool.submit_async(late.job()));
        assert!(is_pending(newcomer.as_mut(), Waker::noop()));
        woken.wait();
        assert!(is_pending(first.as_mut(), Waker::noop()));
        drop((newcomer, first));
        full.clean_up(None);
        assert_eq!((witness.fate(), late.fate()), (Fate::Ran, Fate::Dropped));
        has_moved_on
    });
}

/// Returns whether this thread got the one unit.
#[test]
fn two_submitters_race_for_one_unit_of_room() {
    check(3, [false, true], || {
        let (pool, gate) = start_held(builder(Backend::Mutex, 1).queue_capacity(1));
        let same_pool = pool.clone();
        let other = thread::spawn(move || same_pool.try_execute(|| {}).is_ok());
        in_either_order();
        let has_won = pool.try_execute(|| {}).is_ok();
        assert_ne!(has_won, other.join().unwrap());
        loom::stop_exploring();
        gate.open();
        shut_down(pool);
        has_won
    });
}

/// Each goes over the capacity for a moment, and neither may take the other's retreat for room.
#[test]
fn two_submitters_race_for_a_full_queue() {
    check(3, [[false; 2]], || {
        let (pool, gate) = start_held(builder(Backend::Mutex, 1).queue_capacity(1));
        loom::stop_exploring();
        pool.execute(|| {});
        loom::explore();
        let same_pool = pool.clone();
        let other = thread::spawn(move || same_pool.try_execute(|| {}).is_ok());
        in_either_order();
        let accepted = [pool.try_execute(|| {}).is_ok(), other.join().unwrap()];
        loom::stop_exploring();
        gate.open();
        shut_down(pool);
        accepted
    });
}

/// The cancelled job is behind another, so only the cancel itself can let the submitter in.
fn cancel_against_a_blocked_submitter(backend: Backend) -> bool {
    let (pool, gate) = start_held(builder(backend, 1).queue_capacity(2));
    pool.execute(|| {});
    let (handle, same_pool) = (pool.submit(|| {}), pool.clone());
    let submitter = thread::spawn(move || same_pool.execute(|| {}));
    in_either_order();
    let is_cancelled = handle.cancel();
    submitter.join().unwrap();
    loom::stop_exploring();
    gate.open();
    shut_down(pool);
    is_cancelled
}
on_both_engines!(cancel_against_a_blocked_submitter, lock_free: 2, mutex: 3, [true]);

/// Whoever wins the job or removes its entry, the room comes back once.
fn cancel_against_a_worker_frees_room_once(backend: Backend) -> bool {
    let pool = start_asleep(builder(backend, 1).queue_capacity(1));
    let handle = pool.submit(|| {});
    in_either_order();
    let is_cancelled = handle.cancel();
    pool.join();
    loom::stop_exploring();
    assert_eq!(pool.queued_count(), 0);
    let gate = Gate::new();
    assert!(pool.try_execute(gate.job()).is_ok(), "the room was lost");
    thread::yield_now();
    assert_eq!(pool.active_count(), 1);
    let accepted = [(); 2].map(|()| pool.try_execute(|| {}).is_ok());
    assert_eq!(accepted, [true, false]);
    gate.open();
    shut_down(pool);
    is_cancelled
}
on_both_engines!(cancel_against_a_worker_frees_room_once, lock_free: 2, mutex: 3, [false, true]);
