//! A timer as it falls due. Its delay is zero, since no wait times out under loom.

use std::time::Duration;

use super::probes::{Fate, Witness};
use super::{builder, in_either_order, shut_down, start_asleep, start_held};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread;
use crate::models::check;

/// Checks the counters of a pool whose timer has ended, and waits for the timers' thread too.
fn audit(pool: ThreadPool, fate: Fate) -> Fate {
    pool.join();
    let stats = pool.stats();
    let cancelled = usize::from(fate == Fate::Dropped);
    assert_eq!(
        (stats.scheduled, stats.queued, stats.cancelled),
        (0, 0, cancelled)
    );
    shut_down(pool);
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
    check(1, [Fate::Ran, Fate::Dropped], || {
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
