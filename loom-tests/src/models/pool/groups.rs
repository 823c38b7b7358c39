//! Sets of jobs, and scopes that stop at their first error.

use std::sync::OnceLock;

use super::probes::{Fate, Gate, Progress, Witness};
use super::{audit, builder, clean_up, in_either_order, on_a_worker, start_asleep};
use crate::base::config::Backend;
use crate::base::sync::thread::{self, ThreadId};
use crate::models::check;

/// Returns how many jobs had run before the first `join_next`.
#[test]
fn jobs_end_against_join_next() {
    check(2, 0..=2, || {
        let (pool, progress) = (start_asleep(builder(Backend::Mutex, 1)), Progress::new());
        let mut set = pool.job_set();
        for index in 0..2 {
            let note_run = progress.job();
            set.submit(move || {
                note_run();
                index
            });
        }
        let already = progress.count();
        let results = [(); 3].map(|()| set.join_next().map(Result::unwrap));
        assert_eq!(results, [Some(0), Some(1), None]);
        drop(set);
        clean_up(pool);
        already
    });
}

/// The other worker comes for the job. Returns whether the waiter ran it.
fn a_worker_waits_for_a_set(backend: Backend) -> bool {
    let pool = start_asleep(builder(backend, 2));
    let mut set = pool.job_set();
    let waiter = on_a_worker(&pool, move || {
        set.submit(|| thread::current().id());
        in_either_order();
        set.join_next().unwrap().unwrap() == thread::current().id()
    });
    let has_helped = waiter.wait();
    loom::stop_exploring();
    audit(pool, 0);
    has_helped
}
on_both_engines!(a_worker_waits_for_a_set, lock_free: 1, mutex: 2, [false, true]);

/// The only worker runs the job, drops it, or hears that the discard has.
fn a_worker_waits_for_a_set_against_discard(backend: Backend) -> Fate {
    let (pool, witness) = (start_asleep(builder(backend, 1)), Witness::default());
    let (mut set, job) = (pool.job_set(), witness.job());
    let waiter = on_a_worker(&pool, move || {
        set.submit(job);
        set.join_next().unwrap().is_err()
    });
    in_either_order();
    pool.shutdown_now();
    let is_dropped = waiter.wait();
    loom::stop_exploring();
    assert_eq!(witness.fate() == Fate::Dropped, is_dropped);
    audit(pool, is_dropped.into());
    witness.fate()
}
on_both_engines!(a_worker_waits_for_a_set_against_discard, lock_free: 1, mutex: 2, [Fate::Ran, Fate::Dropped]);

/// Records which thread drops it, and opens the gate.
pub struct NoteDrop<'a>(pub &'a OnceLock<ThreadId>, pub &'a Gate);

impl Drop for NoteDrop<'_> {
    fn drop(&mut self) {
        self.0.set(thread::current().id()).unwrap();
        self.1.open();
    }
}

/// The only worker waits until its child is dropped, so either the cancel finds the child or the spawn
/// sees the cancel. Returns whether it was the former.
fn the_first_error_against_a_spawn(backend: Backend) -> bool {
    let pool = start_asleep(builder(backend, 1));
    let (started, dropped, dropper) = (Gate::new(), Gate::new(), OnceLock::new());
    let result = pool.try_scope(|scope| {
        loom::stop_exploring();
        scope.spawn(|| {
            loom::explore();
            started.open();
            let child = NoteDrop(&dropper, &dropped);
            scope.spawn(move || {
                drop(child);
                Ok(())
            });
            dropped.wait();
            Err("second")
        });
        started.wait();
        in_either_order();
        Err::<(), _>("first")
    });
    assert_eq!(result, Err("first"));
    clean_up(pool);
    dropper.get() == Some(&thread::current().id())
}
on_both_engines!(the_first_error_against_a_spawn, lock_free: 2, mutex: 3, [false, true]);
