//! A panic, wherever it comes from, is counted and costs no worker.

mod common;

use std::collections::HashSet;
use std::panic;
use std::sync::mpsc;
use std::thread;

use common::waiting::{block_on, poll_with, waker};
use common::{
    Counter, DropCounter, defer, eventually, occupy, on_both_engines, panic_message, panic_quietly,
    watch_exits,
};
use millpond::{Builder, ThreadPool};

/// Checks that `submit`'s job counts as one panic and leaves the same workers in place.
fn assert_survives(submit: fn(&ThreadPool)) {
    const WORKERS: usize = 4;

    on_both_engines(move |builder| {
        let pool = builder.num_threads(WORKERS).build();
        let exits = watch_exits(&pool);
        for _ in 0..10 * WORKERS {
            submit(&pool);
        }
        pool.join();
        assert_eq!(pool.panic_count(), 10 * WORKERS);
        assert_eq!((pool.queued_count(), pool.active_count()), (0, 0));

        occupy(&pool, WORKERS).open();
        assert_eq!(exits.dropped(), 0);

        drop(pool);
        eventually("the workers end", || exits.dropped() == WORKERS);
    });
}

#[test]
fn workers_survive_a_job_that_panics() {
    assert_survives(|pool| pool.execute(panic_quietly));
}

#[test]
fn workers_survive_a_captured_value_whose_destructor_panics() {
    assert_survives(|pool| {
        let bomb = defer(panic_quietly);
        pool.execute(move || {
            let _borrowed = &bomb;
        });
    });
}

#[test]
fn workers_survive_a_payload_whose_destructor_panics() {
    assert_survives(|pool| pool.execute(|| panic::resume_unwind(Box::new(defer(panic_quietly)))));
}

#[test]
fn workers_survive_a_payload_whose_destructor_throws_another_like_it() {
    struct Hydra;

    impl Drop for Hydra {
        fn drop(&mut self) {
            panic::resume_unwind(Box::new(Hydra));
        }
    }

    assert_survives(|pool| pool.execute(|| panic::resume_unwind(Box::new(Hydra))));
}

#[test]
fn the_count_is_exact_and_the_payload_is_gone_when_join_returns() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        let payloads = DropCounter::new();
        for round in 1..=1000 {
            let payload = payloads.token();
            pool.execute(move || panic::resume_unwind(Box::new(payload)));
            pool.join();
            assert_eq!((pool.panic_count(), payloads.dropped()), (round, round));
        }
    });
}

#[test]
fn the_next_job_runs_on_the_same_thread_and_is_not_unwinding() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (tx, rx) = mpsc::channel();
        for _ in 0..3 {
            let tx = tx.clone();
            pool.execute(move || {
                tx.send((thread::current().id(), thread::panicking()))
                    .unwrap();
                panic_quietly();
            });
        }
        drop(tx);

        let (threads, unwinding): (HashSet<_>, Vec<_>) = rx.iter().unzip();
        assert_eq!(threads.len(), 1);
        assert_eq!(unwinding, [false; 3]);
    });
}

#[test]
fn a_panic_that_the_job_catches_is_not_counted() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        pool.execute(|| assert!(panic::catch_unwind(panic_quietly).is_err()));
        pool.join();
        assert_eq!(pool.panic_count(), 0);
    });
}

// A std mutex is poisoned by a guard that is dropped during a panic; the pool must not be.
#[test]
fn a_thread_that_is_unwinding_can_submit_and_join() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let runs = Counter::new();
        let submit_and_join = || {
            pool.execute(runs.job());
            pool.join();
        };

        panic_message(|| {
            let _cleanup = defer(submit_and_join);
            panic_quietly();
        });
        submit_and_join();
        assert_eq!((runs.get(), pool.panic_count()), (2, 0));
    });
}

#[test]
fn workers_survive_a_job_that_panics_whatever_becomes_of_its_handle() {
    assert_survives(|pool| drop(pool.submit(panic_quietly)));
    assert_survives(|pool| assert!(pool.submit(panic_quietly).join().unwrap_err().is_panic()));
}

#[test]
fn a_handle_reports_a_captured_value_whose_destructor_panics() {
    assert_survives(|pool| {
        let bomb = defer(panic_quietly);
        let handle = pool.submit(move || {
            let _borrowed = &bomb;
        });
        assert!(handle.join().unwrap_err().is_panic());
    });
}

/// A builder for one worker, and a count of the calls of its `on_panic`.
fn counting_reports(builder: Builder) -> (Builder, Counter) {
    let reports = Counter::new();
    let counted = reports.clone();
    (
        builder.num_threads(1).on_panic(move |_| counted.bump()),
        reports,
    )
}

#[test]
fn a_worker_survives_the_destructor_of_an_unclaimed_result_or_payload() {
    on_both_engines(|builder| {
        let (builder, reports) = counting_reports(builder);
        let pool = builder.build();
        let (exits, gate) = (watch_exits(&pool), occupy(&pool, 1));
        drop(pool.submit(|| defer(panic_quietly)));
        drop(pool.submit(|| panic::resume_unwind(Box::new(defer(panic_quietly)))));
        gate.open();

        assert_eq!(pool.submit(|| 7).join().unwrap(), 7);
        assert_eq!((pool.stats().completed, reports.get()), (5, 2));
        assert_eq!(exits.dropped(), 0);
        pool.shutdown();
    });
}

#[test]
fn cancel_and_shutdown_now_outlast_destructors_that_panic() {
    on_both_engines(|builder| {
        let (builder, reports) = counting_reports(builder);
        let (pool, drops) = (builder.build(), DropCounter::new());
        let job = || {
            let captured = (defer(panic_quietly), drops.token());
            move || drop(captured)
        };
        let gate = occupy(&pool, 1);
        let handles = [(); 3].map(|()| {
            pool.execute(job());
            pool.submit(job())
        });

        assert!(handles[0].cancel());
        assert_eq!(pool.shutdown_now(), 5);
        assert_eq!((drops.dropped(), reports.get()), (6, 6));
        for handle in handles {
            assert!(handle.join().unwrap_err().is_cancelled());
        }
        gate.open();
        pool.shutdown();
        assert_eq!(pool.stats().completed, 1);
    });
}

#[test]
fn each_hook_can_panic_and_leave_workers_and_counters_intact() {
    let hooks: [fn(Builder) -> Builder; 4] = [
        |builder| builder.on_thread_start(|_| panic_quietly()),
        |builder| builder.on_thread_stop(|_| panic_quietly()),
        |builder| builder.on_panic(|_| panic_quietly()),
        |builder| builder.on_panic(|payload| panic::resume_unwind(payload)),
    ];
    on_both_engines(move |builder| {
        for with_hook in hooks {
            let pool = with_hook(builder.clone()).num_threads(3).build();
            let exits = watch_exits(&pool);
            pool.execute_batch([panic_quietly; 30]);
            occupy(&pool, 3).open();
            assert_eq!(exits.dropped(), 0);

            pool.shutdown();
            let stats = pool.stats();
            assert_eq!((stats.completed, stats.panicked), (36, 30));
            assert_eq!((stats.threads, exits.dropped()), (0, 3));
        }
    });
}

#[test]
fn the_panics_of_thread_hooks_go_to_on_panic() {
    on_both_engines(|builder| {
        let (builder, reports) = counting_reports(builder);
        let builder = builder.on_thread_start(|_| panic_quietly());
        builder
            .on_thread_stop(|_| panic_quietly())
            .build()
            .shutdown();
        assert_eq!(reports.get(), 2);
    });
}

#[test]
fn a_worker_survives_wakers_that_panic() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let (exits, gate) = (watch_exits(&pool), occupy(&pool, 1));
        let mut queued = pool.submit(|| 1);
        let mut waiting = Box::pin(pool.submit_async(|| 2));
        assert!(poll_with(&waker(panic_quietly), &mut queued).is_pending());
        assert!(poll_with(&waker(panic_quietly), &mut waiting).is_pending());

        gate.open();
        pool.join();
        assert_eq!((queued.join().unwrap(), block_on(waiting).unwrap()), (1, 2));
        assert_eq!(exits.dropped(), 0);
    });
}

// Rust leaks a function's result if one of its other values panics as the function returns.
#[test]
fn a_result_is_dropped_if_a_destructor_panics_as_the_call_returns() {
    use common::{DropCounter, DropToken};
    use millpond::{Graph, ThreadPool};

    type Bomb = common::Defer<fn()>;
    /// The closure owns the bomb, and so panics when it is dropped.
    fn holding<A, R>(bomb: Bomb, f: impl Fn(A) -> R + Sync) -> impl Fn(A) -> R + Sync {
        move |argument| (&bomb, f(argument)).1
    }

    type Call = fn(&ThreadPool, Bomb, &(dyn Fn() -> DropToken + Sync));
    let calls: [Call; 8] = [
        |pool, bomb, make| {
            // The loop drops the rest of the failed item's chunk.
            let mut items = Vec::from_iter((0..10_000).map(|_| None));
            items[5001] = Some(bomb);
            let gate = common::occupy(pool, 1);
            let _open = common::defer(|| gate.open());
            _ = pool.try_for_each((0..10_000, items), |(n, _)| match n {
                5000 => Err(make()),
                _ => Ok(()),
            });
        },
        |pool, bomb, make| _ = pool.try_for_each(0..1, holding(bomb, |_| Err(make()))),
        |pool, bomb, make| _ = pool.map_collect(0..1, holding(bomb, |_| make())),
        |pool, bomb, make| _ = pool.map_reduce(0..1, holding(bomb, |_| make()), |a, _| a),
        |pool, bomb, make| _ = pool.fold(0..1, make, move |a, _| (&bomb, a).1, |a, _| a),
        |pool, bomb, make| {
            let (graph, step) = (Graph::new([(0, [])]).unwrap(), holding(bomb, |()| make()));
            pool.run_graph(&graph, move |_, _| Ok::<_, ()>(step(())));
        },
        |pool, bomb, make| {
            let graph = Graph::new([(0, vec![]), (1, vec![0])]).unwrap();
            let bomb = std::sync::Mutex::new(Some(bomb));
            _ = pool.try_run_graph(&graph, |_, _| bomb.lock().unwrap().take().ok_or_else(make));
        },
        |pool, bomb, make| {
            _ = pool.try_scope(|s| {
                s.spawn(|| Err(make()));
                Ok(bomb)
            });
        },
    ];
    on_both_engines(move |builder| {
        let pool = builder.num_threads(1).build();
        for (index, call) in calls.into_iter().enumerate() {
            let (drops, bomb) = (
                DropCounter::new(),
                common::defer(common::panic_quietly as fn()),
            );
            common::panic_message(|| call(&pool, bomb, &|| drops.token()));
            assert_eq!(drops.dropped(), 1, "call {index}");
        }
    });
}
