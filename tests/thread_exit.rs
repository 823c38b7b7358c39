//! Calls from the destructor of a thread-local, and from a pthread key's, which runs after `std` has let go of
//! the thread. `.ci/platforms` also runs these without native thread-locals, and on the oldest Rust.

#![cfg(target_os = "linux")]

mod common;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use common::linux::{self, at_late_exit};
use common::{Counter, Gate, defer, drop_at_thread_exit, eventually, occupy, on_both_engines};

/// Runs `call` late in a new thread's exit, and opens `gate` once the call is blocked.
fn blocks_late_in_exit<T: Send + 'static>(
    gate: Gate,
    call: impl FnOnce() -> T + Send + 'static,
) -> T {
    let ((started, tid), (returned, result)) = (mpsc::channel(), mpsc::channel());
    let caller = thread::spawn(move || {
        at_late_exit(move || {
            started.send(linux::current_tid()).unwrap();
            returned.send(call()).unwrap();
        });
    });
    linux::wait_until_asleep(&[tid.recv().unwrap()]);
    assert!(result.try_recv().is_err(), "the call did not wait");
    gate.open();
    caller.join().unwrap();
    result.recv().unwrap()
}

#[test]
fn a_scope_outlasts_a_job_that_borrows() {
    on_both_engines(|builder| {
        let (pool, gate) = (builder.num_threads(1).build(), Gate::new());
        let sum = blocks_late_in_exit(gate.clone(), move || {
            let (data, mut sum) = (vec![1, 2, 3], 0);
            pool.scope(|s| {
                s.spawn(|| {
                    gate.wait();
                    sum = data.iter().sum();
                });
            });
            sum
        });
        assert_eq!(sum, 6);
    });
}

#[test]
fn a_caller_can_wait_for_room_a_result_idleness_and_a_drain() {
    on_both_engines(|builder| {
        let calls: [fn(&millpond::ThreadPool); 5] = [
            |pool| assert!(pool.join_timeout(Duration::from_secs(3600))),
            |pool| (0..2).for_each(|_| pool.execute(|| {})),
            |pool| pool.submit(|| {}).join().unwrap(),
            |pool| pool.join(),
            |pool| pool.shutdown(),
        ];
        let (pool, returns) = (
            builder.num_threads(1).queue_capacity(1).build(),
            Counter::new(),
        );
        for call in calls {
            let (same_pool, returned) = (pool.clone(), returns.job());
            blocks_late_in_exit(occupy(&pool, 1), move || (call(&same_pool), returned()));
        }
        assert_eq!(returns.get(), 5);
    });
}

#[test]
fn a_timed_shutdown_keeps_its_limit_while_a_worker_is_in_a_key_destructor() {
    on_both_engines(|builder| {
        let (pool, gate) = (builder.num_threads(1).build(), Gate::new());
        let wait = gate.job();
        pool.execute(|| at_late_exit(wait));
        pool.close();
        gate.wait_for_arrivals(1);
        for _ in 0..2 {
            assert!(!pool.shutdown_timeout(Duration::from_millis(10)));
        }
        gate.open();
        assert!(pool.shutdown_timeout(Duration::from_secs(3600)));
    });
}

type Call = Box<dyn FnOnce() + Send>;

/// Has the current thread make a call as it ends: in a thread-local's destructor, or in a pthread key's.
const AT_EXIT: [fn(Call); 2] = [|call| drop_at_thread_exit(defer(call)), at_late_exit];

#[test]
fn a_worker_that_shuts_its_pool_down_as_it_exits_does_not_wait_for_itself() {
    on_both_engines(|builder| {
        for at_exit in AT_EXIT {
            let (pool, gate) = (builder.clone().num_threads(2).build(), Gate::new());
            let (report, reports) = mpsc::channel();
            for _ in 0..2 {
                let (own, meet, report) = (pool.clone(), gate.job(), report.clone());
                let shut_down = move || {
                    own.shutdown();
                    let mut future = own.shutdown_async();
                    let poll = common::waiting::poll_with(std::task::Waker::noop(), &mut future);
                    let has_ended = own.shutdown_timeout(Duration::from_secs(3600));
                    report.send((poll.is_ready(), has_ended)).unwrap();
                };
                pool.execute(move || (at_exit(Box::new(shut_down)), meet()).1);
            }
            gate.wait_for_arrivals(2);
            gate.open();
            pool.shutdown();
            assert_eq!(Vec::from_iter(reports.try_iter()), [(true, false); 2]);
        }
    });
}

#[test]
fn a_shutdown_waits_for_a_worker_whose_index_others_have_had_since() {
    on_both_engines(|builder| {
        for at_exit in AT_EXIT {
            let builder = builder.clone().min_threads(0).num_threads(1);
            let (pool, gate) = (builder.keep_alive(Duration::ZERO).build(), Gate::new());
            let wait = gate.job();
            pool.execute(move || at_exit(Box::new(wait)));
            gate.wait_for_arrivals(1);
            for _ in 0..20 {
                pool.submit(|| ()).join().unwrap();
                eventually("the worker retires", || pool.stats().threads == 0);
            }
            assert!(!pool.shutdown_timeout(Duration::ZERO));
            gate.open();
            assert!(pool.shutdown_timeout(Duration::from_secs(3600)));
        }
    });
}

#[test]
fn the_stacks_of_retired_workers_do_not_pile_up_even_behind_a_slow_destructor() {
    common::in_own_process(|| {
        on_both_engines(|builder| {
            const STACK: usize = if usize::BITS < 64 {
                16 << 20
            } else {
                256 << 20
            };
            let builder = builder.min_threads(0).num_threads(60);
            let pool = (builder.keep_alive(Duration::ZERO).thread_stack_size(STACK)).build();
            let (before, slow) = (linux::mapped_bytes(), Gate::new());
            let wait = slow.job();
            pool.execute(|| drop_at_thread_exit(defer(wait)));
            slow.wait_for_arrivals(1);
            for _ in 0..60 {
                pool.submit(|| ()).join().unwrap();
                eventually("the worker retires", || pool.stats().threads == 0);
            }
            occupy(&pool, 60).open();
            eventually("most stacks are unmapped", || {
                linux::mapped_bytes() < before + 30 * STACK
            });
            slow.open();
            pool.shutdown();
        });
    });
}

// On Rust 1.85, `std` panics if it is asked for a thread once its own thread-locals have been destroyed.
#[test]
fn a_call_that_needs_a_thread_at_exit_gets_one_or_does_without() {
    on_both_engines(|builder| {
        let (report, reports) = mpsc::channel();
        let elastic = builder.clone().min_threads(0).num_threads(1).build();
        let pools = [(); 2].map(|()| builder.clone().num_threads(1).build());
        let caller = thread::spawn(move || {
            at_late_exit(move || {
                let submitted = elastic.submit(|| ()).join();
                let timer = elastic.submit_after(Duration::ZERO, || ()).join();
                let built = builder.num_threads(1).try_build().map(drop);
                let has_ended = pools[0].shutdown_timeout(Duration::from_secs(3600));
                let mut future = pools[1].shutdown_async();
                while common::waiting::poll_with(std::task::Waker::noop(), &mut future).is_pending()
                {
                    thread::yield_now();
                }
                let errors = [submitted, timer].map(|job| job.err().map(|error| error.to_string()));
                let build_error = built.err().map(|error| error.to_string());
                report.send((errors, build_error, has_ended)).unwrap();
            });
        });
        caller.join().unwrap();
        let (errors, build_error, has_ended) = reports.recv().unwrap();
        assert!(has_ended);
        for error in errors.into_iter().chain([build_error]).flatten() {
            assert!(error.contains("thread"), "{error}");
        }
    });
}
