//! Timers and the clock's thread. No wait times out under loom, so a timer is due at once or never.

use std::time::Duration;

use super::probes::{Fate, Progress, Witness};
use super::{builder, in_either_order, on_a_worker, settle, start_asleep, start_held};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread;
use crate::models::check;

const DISTANT: Duration = Duration::from_secs(3600);

/// Checks the counters of a pool whose timer has ended, and waits for the clock's thread too.
fn audit(pool: ThreadPool, fate: Fate) -> Fate {
    super::audit(pool, usize::from(fate == Fate::Dropped));
    thread::wait_until_at_most(0);
    fate
}

#[test]
fn a_timer_against_cancel_and_a_worker() {
    check(2, [Fate::Ran, Fate::Dropped], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let handle = pool.submit_after(Duration::ZERO, witness.job());
        in_either_order();
        let is_cancelled = handle.cancel();
        assert!(handle.wait_timeout(Duration::MAX));
        assert_eq!(witness.fate() == Fate::Dropped, is_cancelled);
        loom::stop_exploring();
        // The handle outlives the pool, so that a hold which is left over is not dropped with the timers.
        let fate = audit(pool, witness.fate());
        assert_eq!(handle.join().is_err(), is_cancelled);
        fate
    });
}

/// The worker is held, so the cancel must find the job, among the timers or in the queue.
#[test]
fn a_timer_falls_due_against_cancel() {
    check(3, [Fate::Dropped], || {
        let ((pool, gate), witness) = (start_held(builder(Backend::Mutex, 1)), Witness::default());
        let handle = pool.submit_after(Duration::ZERO, witness.job());
        in_either_order();
        assert!(handle.cancel(), "missed by the cancel");
        loom::stop_exploring();
        gate.open();
        audit(pool, witness.fate())
    });
}

#[test]
fn a_timer_against_discard_and_a_worker() {
    check(2, [Fate::Ran, Fate::Dropped], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let handle = pool.submit_after(Duration::ZERO, witness.job());
        in_either_order();
        let discarded = pool.shutdown_now();
        loom::stop_exploring();
        thread::wait_until_at_most(0);
        assert_eq!(
            discarded,
            usize::from(handle.join().is_err()),
            "missed by the discard"
        );
        audit(pool, witness.fate())
    });
}

/// The clock may be on its way to sleep until the distant timer. Returns how many jobs had run by the wait.
#[test]
fn a_timer_against_a_sleeping_clock() {
    check(2, 0..=1, || {
        let (pool, progress) = (start_asleep(builder(Backend::Mutex, 1)), Progress::new());
        let distant = pool.submit_after(DISTANT, || {});
        in_either_order();
        let _handle = pool.submit_after(Duration::ZERO, progress.job());
        in_either_order();
        let already = progress.wait_for(1);
        loom::stop_exploring();
        assert!(distant.cancel());
        super::audit(pool, 1);
        already
    });
}

/// The clock may be late, so `join` fires the timer itself. Returns how many jobs had run before it.
#[test]
fn a_timer_against_join() {
    check(2, 0..=1, || {
        let (pool, progress) = (start_asleep(builder(Backend::Mutex, 1)), Progress::new());
        let _handle = pool.submit_after(Duration::ZERO, progress.job());
        in_either_order();
        let already = progress.count();
        pool.join();
        loom::stop_exploring();
        assert_eq!(progress.count(), 1, "joined too early");
        audit(pool, Fate::Ran);
        already
    });
}

/// A timer that is accepted runs, though the pool is idle and closed. Nothing else ends the two threads.
#[test]
fn a_timer_against_close() {
    check(2, [Fate::Ran, Fate::Dropped], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let same_pool = pool.clone();
        thread::spawn(move || same_pool.close());
        in_either_order();
        let handle = pool.submit_after(Duration::ZERO, witness.job());
        thread::wait_until_at_most(0);
        loom::stop_exploring();
        let is_refused = pool.stats().rejected == 1;
        assert_eq!(witness.fate() == Fate::Dropped, is_refused);
        assert_eq!(handle.join().is_err(), is_refused);
        super::audit(pool, 0);
        witness.fate()
    });
}

/// The timer is all that keeps a closed pool going, so its cancel must end the worker and the clock.
#[test]
fn a_distant_timer_is_cancelled() {
    check(2, [Fate::Dropped], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let handle = pool.submit_after(DISTANT, witness.job());
        pool.close();
        in_either_order();
        assert!(handle.cancel());
        thread::wait_until_at_most(0);
        loom::stop_exploring();
        audit(pool, witness.fate())
    });
}

/// The timer is refused, or else the discard finds it. Returns how many it found.
#[test]
fn a_distant_timer_against_discard() {
    check(2, 0..=1, || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let same_pool = pool.clone();
        let discarder = thread::spawn(move || same_pool.shutdown_now());
        in_either_order();
        let handle = pool.submit_after(DISTANT, witness.job());
        thread::wait_until_at_most(0);
        loom::stop_exploring();
        let discarded = discarder.join().unwrap();
        assert_eq!(discarded + pool.stats().rejected, 1, "not counted once");
        assert_eq!(witness.fate(), Fate::Dropped);
        assert!(handle.join().is_err());
        super::audit(pool, discarded);
        discarded
    });
}

/// The close may come before the job is known to its pool, or before its timer is set. Returns whether the
/// job had ended by the time that it had a handle.
#[test]
fn a_periodic_job_against_close() {
    check(1, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let same_pool = pool.clone();
        thread::spawn(move || same_pool.close());
        in_either_order();
        let handle = pool.submit_every(DISTANT, || {});
        let has_ended = handle.is_finished();
        thread::wait_until_at_most(0);
        loom::stop_exploring();
        assert!(handle.join().unwrap_err().is_cancelled());
        audit(pool, Fate::Dropped);
        has_ended
    });
}

/// The only worker must hear that the timer is due, and run it.
fn a_worker_waits_for_a_timer(backend: Backend) -> Fate {
    let (pool, witness) = (start_asleep(builder(backend, 1)), Witness::default());
    let (same_pool, job) = (pool.clone(), witness.job());
    let waiter = on_a_worker(&pool, move || {
        let handle = same_pool.submit_after(Duration::ZERO, job);
        in_either_order();
        handle.join().is_ok()
    });
    assert!(waiter.wait());
    loom::stop_exploring();
    audit(pool, witness.fate())
}
on_both_engines!(a_worker_waits_for_a_timer, lock_free: 1, mutex: 2, [Fate::Ran]);

/// Either thread may drop the timer, and the discard counts it all the same.
#[test]
fn a_worker_waits_for_a_timer_against_discard() {
    check(1, [1], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let handle = settle(|| pool.submit_after(DISTANT, witness.job()));
        let waiter = on_a_worker(&pool, || {
            handle.join().is_err_and(|error| error.is_cancelled())
        });
        in_either_order();
        let discarded = pool.shutdown_now();
        assert!(waiter.wait());
        loom::stop_exploring();
        audit(pool, witness.fate());
        discarded
    });
}
