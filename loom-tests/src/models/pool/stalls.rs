//! A worker that waits for the job of another pool, whose own worker blocks.

use std::sync::{Arc, OnceLock};

use super::probes::{Borrowed, Gate};
use super::{audit, builder, in_either_order, on_a_worker, settle, start_asleep};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::deadline::Deadline;
use crate::models::check;
use crate::wait::signal::Signal;

/// A worker does `wait_for_job` on another pool, and calls its second argument just before it waits. That pool's
/// only worker then blocks until the end, so the waiter must run the job. Returns whether the stall came first.
fn against_a_stall(wait_for_job: fn(&ThreadPool, &mut dyn FnMut())) -> bool {
    let [own, other] = [(); 2].map(|()| start_asleep(builder(Backend::Mutex, 1)));
    let (gate, waker) = (Gate::new(), Arc::new(OnceLock::new()));
    let (wait, slot) = (gate.job(), Arc::clone(&waker));
    settle(|| {
        other.execute(move || {
            Signal::with(|signal| {
                slot.set(signal.waker()).unwrap();
                wait();
                signal.wait(Deadline::NEVER);
            });
        })
    });
    let same_other = other.clone();
    let waiter = on_a_worker(&own, move || {
        let mut was_stalled = false;
        wait_for_job(&same_other, &mut || {
            gate.open();
            in_either_order();
            was_stalled = same_other.pool().stall.is_stalled();
        });
        was_stalled
    });
    let was_stalled = waiter.wait();
    loom::stop_exploring();
    own.join();
    waker.get().unwrap().wake_by_ref();
    audit(other, 0);
    audit(own, 0);
    was_stalled
}

#[test]
fn a_stall_against_a_join_from_another_pool() {
    check(2, [false, true], || {
        against_a_stall(|pool, begin| {
            let handle = pool.submit(|| 42);
            begin();
            assert_eq!(handle.join().unwrap(), 42);
        })
    });
}

#[test]
fn a_stall_against_a_scope_from_another_pool() {
    check(2, [false, true], || {
        against_a_stall(|pool, begin| {
            let borrowed = Borrowed::new();
            pool.scope(|scope| {
                scope.spawn(|| borrowed.touch());
                begin();
            });
            assert_eq!(borrowed.touch(), 1, "the scope ended too early");
        })
    });
}
