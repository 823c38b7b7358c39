//! A job against its handle. Neither knows the engine, so these use the one with no fences, which
//! would stand in for a missing ordering.

use std::panic;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::probes::{Fate, Gate, Witness};
use super::{builder, clean_up, in_either_order, start_asleep};
use crate::api::handle::JobHandle;
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread;
use crate::models::check;

fn start() -> ThreadPool {
    start_asleep(builder(Backend::Mutex, 1))
}

#[test]
fn cancel_against_start() {
    check(4, [Fate::Ran, Fate::Dropped], || {
        let (pool, witness) = (start(), Witness::default());
        let handle = pool.submit(witness.job());
        in_either_order();
        if handle.cancel() {
            assert_eq!(witness.fate(), Fate::Dropped);
            assert!(handle.join().unwrap_err().is_cancelled());
        } else {
            handle.join().unwrap();
            assert_eq!(witness.fate(), Fate::Ran);
        }
        clean_up(pool);
        witness.fate()
    });
}

/// The result passes through a loom cell in the task, which gives away a missing ordering.
#[test]
fn completion_against_a_waiter() {
    check(4, [false, true], || {
        let pool = start();
        let handle = pool.submit(|| 42);
        let was_finished = handle.is_finished();
        assert_eq!(handle.join().unwrap(), 42);
        clean_up(pool);
        was_finished
    });
}

/// Each poll has a new waker, and only the last is listened to. Returns how many were pending.
#[test]
fn completion_against_a_waker() {
    check(4, 0..=2, || {
        let pool = start();
        let mut handle = pool.submit(|| 42);
        let mut pending = 0;
        let result = loop {
            let woken = Gate::new();
            let waker = woken.waker();
            match Pin::new(&mut handle).poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => break result,
                Poll::Pending => pending += 1,
            }
            if pending > 1 {
                woken.wait();
            }
        };
        assert_eq!(result.unwrap(), 42);
        drop(handle);
        clean_up(pool);
        pending
    });
}

/// Both waiters may make a wait list for the task, and the job may end at any point in that. Returns
/// whether it had ended before this thread began to wait.
#[test]
fn completion_against_two_waiters_that_make_its_list() {
    check(2, [false, true], || {
        let pool = start();
        let handle = Arc::new(pool.submit(|| 42));
        let same_handle = Arc::clone(&handle);
        let other = thread::spawn(move || same_handle.wait_timeout(Duration::MAX));
        let was_finished = handle.is_finished();
        assert!(handle.wait_timeout(Duration::MAX));
        assert!(other.join().unwrap());
        clean_up(pool);
        was_finished
    });
}

/// Gives `abandon` the handle of a job that panics. Returns whether each report of that panic was
/// made on this thread.
fn reports_after(abandon: impl FnOnce(JobHandle<()>)) -> Vec<bool> {
    let (reports, owner) = (Arc::new(Mutex::new(Vec::new())), thread::current().id());
    let record = Arc::clone(&reports);
    let hook = move |_| record.lock().unwrap().push(thread::current().id() == owner);
    let pool = start_asleep(builder(Backend::Mutex, 1).on_panic(hook));
    abandon(pool.submit(|| panic::resume_unwind(Box::new(()))));
    pool.join();
    clean_up(pool);
    reports.lock().unwrap().clone()
}

/// Whichever comes second reports the job's panic. Returns whether that was the handle.
#[test]
fn a_dropped_handle_against_completion() {
    check(4, [false, true], || {
        let reports = reports_after(|handle| {
            in_either_order();
            drop(handle);
        });
        assert_eq!(reports.len(), 1, "not reported once");
        reports[0]
    });
}

/// The same for a handle that has left a waker in the task's wait list, which the job's end may be
/// notifying. Returns `None` if the poll got the panic.
#[test]
fn a_polled_and_dropped_handle_against_completion() {
    check(3, [None, Some(false), Some(true)], || {
        let mut is_pending = false;
        let reports = reports_after(|mut handle| {
            let poll = Pin::new(&mut handle).poll(&mut Context::from_waker(Waker::noop()));
            is_pending = poll.is_pending();
            in_either_order();
        });
        assert_eq!(reports.len(), usize::from(is_pending), "not shown once");
        reports.first().copied()
    });
}
