//! Waits against wake-ups that nobody sent. Each outcome is how many of those there were.

use std::sync::Arc;
use std::sync::atomic::AtomicBool as HiddenBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::check;
use super::engine::new_parking;
use crate::api::builder::Builder;
use crate::base::config::Backend;
use crate::base::deadline::Deadline;
use crate::base::sync::{spurious, thread};
use crate::wait::signal::Signal;

/// An untimed wait sleeps on a futex, and a timed one parks or waits on a condition variable.
fn with_each_deadline(model: fn(Deadline)) {
    for deadline in [Deadline::NEVER, Deadline::after(Duration::from_secs(3600))] {
        check(4, 0..=1, move || spurious::count_wakes(|| model(deadline)));
    }
}

#[test]
fn a_worker_sleeps_through_a_spurious_wake() {
    with_each_deadline(|deadline| {
        let shared = Arc::new((new_parking(), HiddenBool::new(false)));
        let waker = thread::spawn({
            let shared = Arc::clone(&shared);
            move || {
                shared.1.store(true, Relaxed);
                shared.0.wake_all();
            }
        });
        let (parking, is_wanted) = &*shared;
        parking
            .parker(0)
            .sleep(deadline, || is_wanted.load(Relaxed));
        assert!(is_wanted.load(Relaxed), "woke for nothing");
        waker.join().unwrap();
    });
}

#[test]
fn a_waiter_sleeps_through_a_spurious_wake() {
    with_each_deadline(|deadline| {
        Signal::with(|signal| {
            let is_sent = Arc::new(HiddenBool::new(false));
            let (waker, sent) = (signal.waker(), Arc::clone(&is_sent));
            let notifier = thread::spawn(move || {
                sent.store(true, Relaxed);
                waker.wake();
            });
            signal.wait(deadline);
            assert!(is_sent.load(Relaxed), "woke for nothing");
            notifier.join().unwrap();
        });
    });
}

/// The builder waits on a condition variable, first for the factory and then for its thread.
#[test]
fn a_builder_waits_through_a_spurious_wake() {
    check(3, 0..=1, || {
        spurious::count_wakes(|| {
            let builder = Builder::new().backend(Backend::Mutex).num_threads(1);
            let built = builder.build_handlers(|_| Err::<fn(()), _>("no handler".into()));
            assert!(built.is_err(), "built before the factory had returned");
        })
    });
}
