//! Closing the pool, and dropping its backlog.

use std::pin::Pin;
use std::task::Context;

use super::probes::{Fate, Gate, OpenOnDrop, Progress, Witness};
use super::{builder, clean_up, in_either_order, shut_down, start, start_asleep, start_held};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread::{self, JoinHandle};
use crate::models::check;

fn last_drop_against_a_worker_going_to_sleep(backend: Backend) -> usize {
    let (pool, progress) = (start(backend, 1), Progress::new());
    pool.execute(progress.job());
    let already = progress.wait_for(1);
    shut_down(pool);
    already
}
on_both_engines!(last_drop_against_a_worker_going_to_sleep, lock_free: 2, mutex: 3, 0..=1);

/// It does not wait for its job: that it runs all the same is the point.
fn last_drop_against_a_queued_job(backend: Backend) -> usize {
    let (pool, progress) = (start(backend, 1), Progress::new());
    pool.execute(progress.job());
    let already = progress.count();
    shut_down(pool);
    assert_eq!(progress.count(), 1, "the job was lost");
    already
}
on_both_engines!(last_drop_against_a_queued_job, lock_free: 2, mutex: 3, 0..=1);

/// Submits the witness's job from outside the pool, and returns whether it was accepted.
fn spawn_submitter(pool: &ThreadPool, witness: &Witness) -> JoinHandle<bool> {
    let (pool, job) = (pool.clone(), witness.job());
    thread::spawn(move || {
        let outcome = pool.try_execute(job);
        outcome.map_err(|why| assert!(why.is_closed())).is_ok()
    })
}

fn submit_against_close(backend: Backend) -> bool {
    let (pool, witness) = (start_asleep(builder(backend, 1)), Witness::default());
    let submitter = spawn_submitter(&pool, &witness);
    in_either_order();
    pool.close();
    let is_accepted = submitter.join().unwrap();
    // The handle lives on, so that nothing but the close ends the worker.
    thread::wait_until_at_most(0);
    assert_eq!(witness.fate() == Fate::Ran, is_accepted);
    clean_up(pool);
    is_accepted
}
on_both_engines!(submit_against_close, lock_free: 1, mutex: 4, [false, true]);

/// The worker is held, so a job that it runs has slipped past both the close and the discard.
fn submit_against_discard(backend: Backend) -> bool {
    let ((pool, gate), witness) = (start_held(builder(backend, 1)), Witness::default());
    let submitter = spawn_submitter(&pool, &witness);
    in_either_order();
    let discarded = pool.shutdown_now();
    let is_accepted = submitter.join().unwrap();
    assert_eq!(discarded, usize::from(is_accepted), "missed by the discard");
    loom::stop_exploring();
    gate.open();
    shut_down(pool);
    assert_eq!(witness.fate(), Fate::Dropped);
    is_accepted
}
on_both_engines!(submit_against_discard, lock_free: 3, mutex: 4, [false, true]);

/// A job may submit to a closed pool. Its child is dropped by the discard, or else on the spot.
fn a_job_submits_against_discard(backend: Backend) -> usize {
    let (pool, witness) = (start_asleep(builder(backend, 1)), Witness::default());
    let (started, swept) = (Gate::new(), Gate::new());
    pool.execute({
        let (pool, child) = (pool.clone(), witness.job());
        let (started, swept) = (started.clone(), swept.clone());
        move || {
            started.open();
            pool.execute(child);
            swept.wait();
        }
    });
    started.wait();
    in_either_order();
    let discarded = pool.shutdown_now();
    loom::stop_exploring();
    swept.open();
    shut_down(pool);
    assert_eq!(witness.fate(), Fate::Dropped, "missed by the discard");
    discarded
}
on_both_engines!(a_job_submits_against_discard, lock_free: 3, mutex: 5, 0..=1);

/// Either may take the job, and either may be the last to stop being busy.
fn discard_against_a_worker(backend: Backend) -> Fate {
    let (pool, witness) = (start_asleep(builder(backend, 1)), Witness::default());
    pool.execute(witness.job());
    in_either_order();
    let discarded = pool.shutdown_now();
    thread::wait_until_at_most(0);
    assert_eq!(discarded, usize::from(witness.fate() == Fate::Dropped));
    clean_up(pool);
    witness.fate()
}
on_both_engines!(discard_against_a_worker, lock_free: 2, mutex: 3, [Fate::Ran, Fate::Dropped]);

/// The first job's destructor sets the worker free, while the second is still in the queue.
fn discard_against_a_worker_that_it_frees(backend: Backend) -> usize {
    let (pool, gate, witness) = (
        start_asleep(builder(backend, 1)),
        Gate::new(),
        Witness::default(),
    );
    loom::stop_exploring();
    let (wait, opener) = (gate.clone(), OpenOnDrop(gate));
    pool.execute(move || wait.wait_in_order());
    thread::yield_now();
    loom::explore();
    pool.execute(move || drop(opener));
    pool.execute(witness.job());
    let discarded = pool.shutdown_now();
    thread::wait_until_at_most(0);
    assert_eq!(witness.fate(), Fate::Dropped);
    clean_up(pool);
    discarded
}
on_both_engines!(discard_against_a_worker_that_it_frees, lock_free: 2, mutex: 3, [2]);

/// The joiner may find the pool idle before the submit, and find it closed afterwards.
#[test]
fn a_joiner_against_a_submit_and_close() {
    check(2, [Fate::Ran], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let same_pool = pool.clone();
        thread::spawn(move || same_pool.join());
        in_either_order();
        pool.execute(witness.job());
        pool.close();
        thread::wait_until_at_most(0);
        clean_up(pool);
        witness.fate()
    });
}

/// The first poll starts the thread that joins the worker and wakes the future. Returns how many polls were pending.
#[test]
fn shutdown_async_against_the_last_workers_exit() {
    check(2, [1], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (mut ended, mut pending) = (pool.shutdown_async(), 0);
        in_either_order();
        loop {
            let woken = Gate::new();
            let poll = Pin::new(&mut ended).poll(&mut Context::from_waker(&woken.waker()));
            if poll.is_ready() {
                break;
            }
            pending += 1;
            woken.wait();
        }
        loom::stop_exploring();
        assert_eq!(pool.stats().threads, 0, "ended too early");
        drop(ended);
        shut_down(pool);
        pending
    });
}
