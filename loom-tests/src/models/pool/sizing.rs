//! Having enough workers, and no more. A keep-alive is zero or endless, so no clock decides.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize as HiddenUsize;
use std::time::Duration;

use super::probes::{Gate, Progress};
use super::{builder, clean_up, in_either_order, shut_down, start_asleep, start_two};
use crate::api::builder::Builder;
use crate::base::config::Backend;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::thread;

/// The first job cannot end until another worker has run the second.
fn two_jobs_need_two_workers(backend: Backend) -> usize {
    let (pool, progress) = (start_two(backend), Progress::new());
    let already = Arc::new(HiddenUsize::new(0));
    let (handle, record, finish) = (pool.clone(), Arc::clone(&already), progress.job());
    pool.execute(move || {
        let second = Progress::new();
        handle.execute(second.job());
        record.store(second.wait_for(1), Relaxed);
        finish();
    });
    progress.wait_for(1);
    clean_up(pool);
    already.load(Relaxed)
}
on_both_engines!(two_jobs_need_two_workers, lock_free: 1, mutex: 2, 0..=1);

/// The worker that the submitter counts on may be the one that retires.
fn shrink_against_a_submit(backend: Backend) -> usize {
    let (mut pool, progress) = (start_two(backend), Progress::new());
    pool.set_num_threads(1);
    pool.execute(progress.job());
    let already = progress.wait_for(1);
    loom::stop_exploring();
    assert_eq!(thread::wait_until_at_most(1), 1, "both workers retired");
    shut_down(pool);
    already
}
on_both_engines!(shrink_against_a_submit, lock_free: 1, mutex: 2, 0..=1);

/// No job comes to wake the worker that must retire.
fn shrink_an_idle_pool(backend: Backend) -> usize {
    let mut pool = start_two(backend);
    pool.set_num_threads(1);
    let workers = thread::wait_until_at_most(1);
    clean_up(pool);
    workers
}
on_both_engines!(shrink_an_idle_pool, lock_free: 1, mutex: 2, [1]);

/// The first job cannot end until the second has run. The submitter must add a worker if the first
/// job has started, and the worker that takes that job must if it has not.
fn two_jobs_grow_the_pool(backend: Backend) -> usize {
    let elastic = builder(backend, 2).min_threads(1).keep_alive(Duration::MAX);
    let (pool, progress, gate) = (start_asleep(elastic), Progress::new(), Gate::new());
    let (start, wait, finish) = (progress.job(), gate.job(), progress.job());
    pool.execute(|| {
        start();
        wait();
    });
    in_either_order();
    let already = progress.count();
    pool.execute(finish);
    progress.wait_for(2);
    loom::stop_exploring();
    gate.open();
    shut_down(pool);
    already
}
on_both_engines!(two_jobs_grow_the_pool, lock_free: 2, mutex: 3, 0..=1);

/// A pool whose only worker retires as soon as it has nothing to do.
fn fleeting(backend: Backend) -> Builder {
    builder(backend, 1)
        .min_threads(0)
        .keep_alive(Duration::ZERO)
}

/// The second job finds the first worker, or a new one. Returns how many were started.
fn last_worker_retires_against_a_submit(backend: Backend) -> usize {
    let started = Arc::new(HiddenUsize::new(0));
    let count = Arc::clone(&started);
    let hook = move |_| _ = count.fetch_add(1, Relaxed);
    let pool = fleeting(backend).on_thread_start(hook).build();
    let progress = Progress::new();
    for jobs in 1..=2 {
        pool.execute(progress.job());
        progress.wait_for(jobs);
    }
    loom::stop_exploring();
    thread::wait_until_at_most(0);
    shut_down(pool);
    started.load(Relaxed)
}
on_both_engines!(last_worker_retires_against_a_submit, lock_free: 2, mutex: 3, 1..=2);

/// With no thread to be had, the second job must either keep the first worker or be refused.
fn last_worker_retires_with_no_successor(backend: Backend) -> bool {
    let (pool, progress) = (fleeting(backend).build(), Progress::new());
    pool.execute(progress.job());
    progress.wait_for(1);
    let is_accepted = thread::out_of_threads(|| {
        let is_accepted = pool.try_execute(progress.job()).is_ok();
        thread::wait_until_at_most(0);
        is_accepted
    });
    let accepted = 1 + usize::from(is_accepted);
    assert_eq!(progress.count(), accepted, "a job was left with no worker");
    clean_up(pool);
    is_accepted
}
on_both_engines!(last_worker_retires_with_no_successor, lock_free: 2, mutex: 4, [false, true]);
