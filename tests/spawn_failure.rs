//! The operating system refuses to start a thread.

#![cfg(target_os = "linux")]

mod common;

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use common::{
    Counter, defer, eventually, in_own_process, in_own_process_with, linux, occupy,
    on_both_engines, panic_message,
};
use millpond::{ThreadPool, global};

/// Large enough that a limit on address space stops new threads and nothing else.
const STACK: usize = 256 << 20;

/// Runs `f` with address space left for at most `stacks` more threads of size `STACK`.
fn with_room_for(stacks: usize, f: impl FnOnce()) {
    // glibc maps its arenas 64 MiB at a time, so it cannot use up a margin of half that.
    with_margin(stacks * STACK + (32 << 20), f);
}

fn with_margin(margin: usize, f: impl FnOnce()) {
    fn set_limit(limit: libc::rlimit) {
        // SAFETY: the pointer is to a live `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    }

    let mut original = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to a live `rlimit` that nothing else borrows.
    let status = unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut original) };
    assert_eq!(status, 0);

    let bytes = linux::mapped_bytes() + margin;
    set_limit(libc::rlimit {
        rlim_cur: bytes.try_into().unwrap(),
        ..original
    });
    let _restore = defer(|| set_limit(original));
    f();
}

#[test]
fn a_build_with_an_absurd_stack_size_panics_and_leaves_no_thread() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let builder = builder.num_threads(4).thread_stack_size(usize::MAX << 20);
            panic_message(|| builder.build());
            assert_eq!(linux::threads_since(&before), []);
        });
    });
}

#[test]
fn a_build_that_fails_halfway_ends_the_workers_it_started() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let builder = builder.num_threads(8).thread_stack_size(STACK);
            with_room_for(2, || drop(panic_message(|| builder.build())));
            eventually("no worker is left", || {
                linux::threads_since(&before).is_empty()
            });
        });
    });
}

#[test]
fn a_pool_that_fails_to_grow_carries_on_and_grows_later() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let mut pool = builder.num_threads(1).thread_stack_size(STACK).build();
            let runs = Counter::new();
            pool.execute(runs.job());
            pool.join();

            with_room_for(0, || {
                // `threadpool` panics here too.
                panic_message(|| pool.set_num_threads(4));
                assert!(linux::threads_since(&before).len() < 4);

                pool.execute(runs.job());
                pool.join();
                assert_eq!(runs.get(), 2);
            });

            pool.set_num_threads(4);
            occupy(&pool, 4).open();
            assert_eq!(linux::threads_since(&before).len(), 4);

            drop(pool);
            eventually("no worker is left", || {
                linux::threads_since(&before).is_empty()
            });
        });
    });
}

#[test]
fn try_build_reports_the_cause_and_leaves_no_thread() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            let builder = builder.num_threads(8).thread_stack_size(STACK);
            with_room_for(2, || {
                let error = builder.min_threads(4).try_build().unwrap_err();
                assert!(error.source().unwrap().is::<io::Error>());
            });
            eventually("no worker is left", || {
                linux::threads_since(&before).is_empty()
            });
        });
    });
}

#[test]
fn a_job_that_nobody_could_run_is_refused_and_the_pool_recovers() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let builder = builder.min_threads(0).num_threads(2);
            let pool = builder.thread_stack_size(STACK).build();
            let runs = Counter::new();
            let mut handed_back = Vec::new();

            with_room_for(0, || {
                for rejected in [
                    pool.try_execute(runs.job()).unwrap_err(),
                    pool.execute_timeout(runs.job(), Duration::MAX).unwrap_err(),
                    pool.try_submit(runs.job()).unwrap_err(),
                ] {
                    assert!(!rejected.is_full() && !rejected.is_closed());
                    assert!(rejected.to_string().contains("thread"), "{rejected}");
                    handed_back.push(rejected.into_inner());
                }

                let error = pool.submit(runs.job()).join().unwrap_err();
                assert!(!error.is_panic() && !error.is_cancelled() && !error.is_closed());

                for message in [
                    error.to_string(),
                    panic_message(|| pool.execute(runs.job())),
                    panic_message(|| pool.execute_batch([runs.job(), runs.job()])),
                    panic_message(|| pool.scope(|s| drop(s.spawn(runs.job())))),
                    panic_message(|| pool.map([runs.job()], |job| job()).count()),
                ] {
                    assert!(message.contains("thread"), "{message}");
                }
                assert!(pool.join_timeout(Duration::ZERO));
                assert_eq!((pool.stats().threads, pool.queued_count()), (0, 0));
            });

            pool.execute_batch(handed_back);
            occupy(&pool, 2).open();
            pool.shutdown();
            assert_eq!(runs.get(), 3);
        });
    });
}

#[test]
fn an_elastic_pool_that_cannot_grow_leaves_the_backlog_to_its_workers() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let builder = builder.min_threads(0).num_threads(4);
            let builder = builder.keep_alive(Duration::MAX);
            let pool = builder.thread_stack_size(STACK).build();
            let runs = Counter::new();

            with_room_for(1, || {
                let gate = occupy(&pool, 1);
                (0..10).for_each(|_| pool.try_execute(runs.job()).unwrap());
                assert_eq!((pool.stats().threads, pool.queued_count()), (1, 10));
                gate.open();
                pool.join();
                assert_eq!(runs.get(), 10);
            });

            occupy(&pool, 4).open();
            pool.shutdown();
        });
    });
}

#[test]
fn a_chain_tries_again_after_a_helper_has_failed_to_start() {
    /// Drops the `limit` once the chain is well past half of the worker's stack.
    fn descend(pool: ThreadPool, foot: usize, left: usize, mut limit: Option<mpsc::Sender<()>>) {
        if foot.abs_diff(std::ptr::from_ref(&left).addr()) > 2500 << 10 {
            if let Some(limit) = limit.take() {
                drop(limit);
                eventually("a thread can start", || {
                    let thread = thread::Builder::new().stack_size(STACK);
                    thread.spawn(|| ()).is_ok()
                });
            }
        }
        if left > 0 {
            let own = pool.clone();
            let next = pool.submit(move || descend(own, foot, left - 1, limit));
            next.join().unwrap();
        }
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, (limit, lifted)) = (builder.num_threads(1).build(), mpsc::channel());
            let (own, gate) = (pool.clone(), occupy(&pool, 1));
            let chain = pool.submit(move || {
                let foot = 0_u8;
                descend(own, std::ptr::from_ref(&foot).addr(), 20_000, Some(limit));
            });
            with_margin(8 << 20, || (gate.open(), lifted.recv().unwrap_err()).0);
            chain.join().unwrap();
            pool.shutdown();
        });
    });
}

#[test]
fn the_global_pool_does_without_threads_until_it_can_start_them() {
    in_own_process_with(&[("RUST_MIN_STACK", &STACK.to_string())], || {
        common::watchdog("the global pool", || {
            with_room_for(0, || {
                let caller = thread::current().id();
                let threads = global().map_collect(0..1000, |_| thread::current().id());
                assert_eq!(threads, [caller; 1000]);
                assert_eq!(global().fork(|| 1, || 2), (1, 2));
                let error = global().submit(|| ()).join().unwrap_err();
                assert!(error.to_string().contains("thread"), "{error}");
            });
            occupy(global(), global().max_count()).open();
        });
    });
}
