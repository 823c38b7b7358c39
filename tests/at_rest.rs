//! An idle pool costs nothing, as the kernel counts it.

#![cfg(target_os = "linux")]

mod common;

use std::thread;
use std::time::Duration;

use common::linux::{self, Activity, Tid};
use common::{Counter, Gate, eventually, in_own_process, occupy, on_both_engines};
use millpond::{Builder, ThreadPool};

const HOUR: Duration = Duration::from_secs(3600);

/// Builds a pool and finds its threads, including any that are not workers.
fn build(builder: Builder, workers: usize) -> (ThreadPool, Vec<Tid>) {
    let before = linux::threads();
    let pool = builder.num_threads(workers).build();
    let threads = linux::threads_since(&before);
    assert!(threads.len() >= workers);
    (pool, threads)
}

/// Waits out the spinning and the one delayed trim that follow the last job.
fn wait_for_rest(threads: &[Tid]) -> Vec<Activity> {
    let mut activity = Vec::new();
    eventually("the pool comes to rest", || {
        linux::wait_until_asleep(threads);
        activity = linux::activity(threads);
        thread::sleep(Duration::from_millis(100));
        activity == linux::activity(threads)
    });
    activity
}

#[track_caller]
fn assert_comes_to_rest(threads: &[Tid]) {
    let at_rest = wait_for_rest(threads);
    // This sleep is the measurement: a longer one could only catch more.
    thread::sleep(Duration::from_millis(250));
    assert_eq!(linux::activity(threads), at_rest);
}

#[test]
fn a_pool_that_has_had_no_job_never_runs() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (_pool, threads) = build(builder, 4);
            assert_comes_to_rest(&threads);
        });
    });
}

#[test]
fn a_pool_stops_running_after_a_burst() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, threads) = build(builder, 4);
            let gate = occupy(&pool, 4);
            (0..50_000).for_each(|_| pool.execute(|| {}));
            gate.open();
            pool.join();
            assert_comes_to_rest(&threads);
        });
    });
}

#[test]
fn idle_workers_and_joiners_do_not_poll_while_a_job_blocks() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let pool = builder.num_threads(4).build();
            let gate = occupy(&pool, 1);
            let joiner = thread::spawn(move || pool.join());

            assert_comes_to_rest(&linux::threads_since(&before));
            gate.open();
            joiner.join().unwrap();
        });
    });
}

#[test]
fn one_job_wakes_one_worker() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, threads) = build(builder, 16);
            let mut before = wait_for_rest(&threads);
            for _ in 0..3 {
                pool.execute(|| {});
                pool.join();

                let after = wait_for_rest(&threads);
                let woken = before.iter().zip(&after).filter(|(a, b)| a != b).count();
                assert_eq!(woken, 1);
                before = after;
            }
        });
    });
}

// On one core, a worker that spins until another thread acts keeps that thread from running.
#[test]
fn sixteen_workers_on_one_core_sleep_between_the_jobs_of_a_trickle() {
    in_own_process(|| {
        on_both_engines(|builder| {
            linux::pin_to_one_core();
            let (pool, threads) = build(builder, 16);
            let runs = Counter::new();
            for round in 1..=20 {
                pool.execute(runs.job());
                pool.join();
                assert_eq!(runs.get(), round);
                linux::wait_until_asleep(&threads);
            }

            occupy(&pool, 16).open();
            assert_comes_to_rest(&threads);
        });
    });
}

#[test]
fn a_sleeping_pool_gives_a_job_to_worker_0_whichever_thread_started_first() {
    in_own_process(|| {
        for _ in 0..20 {
            let builder = Builder::new().thread_name_fn(|index| index.to_string());
            let (pool, threads) = build(builder, 8);
            pool.fork(|| (), || ());
            linux::wait_until_asleep(&threads);
            let name = pool.submit(|| thread::current().name().map(String::from));
            assert_eq!(name.join().unwrap().as_deref(), Some("0"));
        }
    });
}

#[test]
fn only_a_timer_adds_a_thread_and_that_sleeps_while_none_is_due() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let pool = builder.num_threads(2).build();
            pool.keyed().submit(0, || {}).join().unwrap();
            assert_eq!(linux::threads_since(&before).len(), 2);

            let timer = pool.submit_after(HOUR, || {});
            let threads = linux::threads_since(&before);
            assert_eq!(threads.len(), 3);
            assert_comes_to_rest(&threads);
            assert!(timer.cancel());
        });
    });
}

#[test]
fn a_pool_with_a_minimum_of_zero_sleeps_until_a_distant_timer() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            // A worker that woke at each keep-alive would do so many times while it is watched.
            let elastic = builder.min_threads(0).keep_alive(Duration::from_millis(1));
            let pool = elastic.num_threads(4).build();
            let timer = pool.submit_after(HOUR, || {});
            occupy(&pool, 4).open();
            eventually("one worker and the timers' thread are left", || {
                pool.stats().threads == 1 && linux::threads_since(&before).len() == 2
            });
            assert_comes_to_rest(&linux::threads_since(&before));

            assert!(timer.cancel());
            eventually("the last worker retires", || pool.stats().threads == 0);
            pool.shutdown();
        });
    });
}

#[test]
fn idle_workers_sleep_until_a_distant_timer_while_another_blocks() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let pool = builder.num_threads(4).build();
            let gate = occupy(&pool, 1);
            let _timers = [
                pool.submit_after(HOUR, || {}),
                pool.submit_every(HOUR, || {}),
            ];
            assert_comes_to_rest(&linux::threads_since(&before));
            assert_eq!(pool.shutdown_now(), 2);
            gate.open();
        });
    });
}

#[test]
fn jobs_that_wait_for_their_key_wake_no_worker() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, threads) = build(builder, 4);
            let (keyed, gate, ran) = (pool.keyed(), Gate::new(), Counter::new());
            keyed.execute(0, gate.job());
            gate.wait_for_arrivals(1);

            let before = wait_for_rest(&threads);
            (0..1000).for_each(|_| keyed.execute(0, ran.job()));
            assert_eq!(wait_for_rest(&threads), before);
            gate.open();
            pool.join();
            assert_eq!(ran.get(), 1000);
        });
    });
}
