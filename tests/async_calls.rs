//! `sleep` and `shutdown_async`, which work on any executor.

mod common;

use std::time::{Duration, Instant};

use common::waiting::{Task, block_on, poll_with, waker};
use common::{
    Counter, Gate, defer, drop_at_thread_exit, eventually, occupy, on_both_engines, panic_message,
    panic_quietly,
};

const SHORT: Duration = Duration::from_millis(5);

#[test]
fn a_sleep_needs_no_worker_and_never_ends_early() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let busy = occupy(&pool, 1);
        pool.execute(|| ());
        for delay in [Duration::ZERO, Duration::from_micros(30), SHORT] {
            let start = Instant::now();
            block_on(pool.sleep(delay));
            assert!(start.elapsed() >= delay);
        }
        assert_eq!((pool.stats().scheduled, pool.stats().completed), (0, 0));
        busy.open();
    });
}

#[test]
fn timeouts_that_lose_their_race_leave_no_timer_and_no_waker() {
    on_both_engines(|builder| {
        let (pool, token) = (builder.num_threads(1).build(), std::sync::Arc::new(()));
        let held = token.clone();
        let waker = waker(move || _ = &held);
        let mut sleeps = Vec::from_iter((0..5000).map(|_| pool.sleep(Duration::MAX)));
        for sleep in sleeps.iter_mut() {
            assert!(poll_with(&waker, sleep).is_pending() && poll_with(&waker, sleep).is_pending());
        }
        assert_eq!(pool.stats().scheduled, 5000);
        drop((sleeps, waker));
        assert_eq!(
            (pool.stats().scheduled, std::sync::Arc::strong_count(&token)),
            (0, 1)
        );
    });
}

#[test]
fn a_sleep_holds_up_no_shutdown_and_outlives_it_and_the_pool() {
    on_both_engines(|builder| {
        for discards in [false, true] {
            let (pool, start) = (builder.clone().num_threads(1).build(), Instant::now());
            let [mut endless, mut polled, unpolled] =
                [Duration::MAX, 4 * SHORT, 8 * SHORT].map(|delay| pool.sleep(delay));
            let never = Task::pending_on(&mut endless);
            let _ = poll_with(&waker(|| ()), &mut polled);
            assert!(!discards || pool.shutdown_now() == 0);
            pool.shutdown();
            drop(pool);
            block_on(polled);
            assert!(start.elapsed() >= 4 * SHORT);
            assert_eq!(never.wakes(), 0);
            drop(endless);
            block_on(unpolled);
            assert!(start.elapsed() >= 8 * SHORT);
        }
    });
}

#[test]
fn a_sleeps_waker_may_panic_set_timers_and_submit_to_a_full_queue() {
    on_both_engines(|builder| {
        let (pool, ran) = (
            builder.num_threads(1).queue_capacity(1).build(),
            Counter::new(),
        );
        let (busy, own, count) = (occupy(&pool, 1), pool.clone(), ran.clone());
        pool.execute(|| ());
        let rude = waker(move || {
            own.submit_after(Duration::ZERO, count.job());
            own.execute(count.job());
            panic_quietly();
        });
        let mut sleep = pool.sleep(Duration::ZERO);
        // A round in which the system holds this thread back is repeated.
        eventually("a sleep is pending", || {
            sleep = pool.sleep(SHORT);
            poll_with(&rude, &mut sleep).is_pending()
        });
        eventually("the waker has submitted", || pool.queued_count() == 3);
        block_on(pool.sleep(SHORT));
        busy.open();
        pool.join();
        assert_eq!(ran.get(), 2);
    });
}

#[test]
fn an_async_shutdown_closes_at_once_and_ends_after_the_workers_thread_locals() {
    on_both_engines(|builder| {
        let (pool, job, exit) = (builder.num_threads(2).build(), Gate::new(), Gate::new());
        let (wait, wait_at_exit) = (job.job(), exit.job());
        pool.execute(move || {
            drop_at_thread_exit(defer(wait_at_exit));
            wait();
        });
        let (mut first, mut second) = (pool.shutdown_async(), pool.shutdown_async());
        assert!(pool.is_closed());
        Task::pending_on(&mut first);
        job.open();
        exit.wait_for_arrivals(1);
        let tasks = [Task::pending_on(&mut first), Task::pending_on(&mut second)];
        exit.open();
        tasks.iter().for_each(Task::wait_for_wake);
        [first, second, pool.shutdown_async()]
            .into_iter()
            .for_each(block_on);
        assert_eq!((pool.stats().threads, pool.stats().completed), (0, 1));
    });
}

#[test]
fn an_async_shutdown_waits_for_a_timer_until_that_is_discarded() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        pool.submit_after(Duration::MAX, || ());
        let mut ended = pool.shutdown_async();
        let task = Task::pending_on(&mut ended);
        assert_eq!((task.wakes(), pool.shutdown_now()), (0, 1));
        task.wait_for_wake();
        block_on(ended);
    });
}

#[test]
fn on_its_own_worker_an_async_shutdown_only_closes_and_the_global_pool_refuses_one() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let own = pool.clone();
        pool.submit(move || block_on(own.shutdown_async()))
            .join()
            .unwrap();
        assert!(pool.is_closed());
    });
    let message = panic_message(|| drop(millpond::global().shutdown_async()));
    assert!(
        message.contains("global pool cannot be closed"),
        "{message}"
    );
}
