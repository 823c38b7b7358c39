//! Which waiting job goes first, and the room that each priority has.

mod common;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use common::waiting::block_on;
use common::{Counter, Gate, eventually, occupy, on_both_engines};
use millpond::Priority::{High, Low, Normal};
use millpond::{Builder, Graph, Priority, ThreadPool};

#[test]
fn a_flood_of_high_jobs_lets_one_of_each_lower_priority_through_after_32() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, (log, ran)) = (occupy(&pool, 1), mpsc::channel());
        for job in [(Low, 0), (Normal, 0)]
            .into_iter()
            .chain((0..100).map(|n| (High, n)))
        {
            let log = log.clone();
            pool.with_priority(job.0)
                .execute(move || log.send(job).unwrap());
        }
        gate.open();
        pool.join();
        let mut expected = Vec::from_iter((0..100).map(|n| (High, n)));
        expected.splice(32..32, [(Normal, 0), (Low, 0)]);
        assert_eq!(Vec::from_iter(ran.try_iter()), expected);
    });
}

#[test]
fn a_cancelled_job_neither_overtakes_a_lower_priority_nor_uses_up_its_turn() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, (log, ran)) = (occupy(&pool, 1), mpsc::channel());
        for (priority, jobs) in [(Low, 1), (High, 40)] {
            let pool = pool.with_priority(priority);
            let cancelled = Vec::from_iter((0..40).map(|_| pool.submit(|| ())));
            for log in vec![log.clone(); jobs] {
                pool.execute(move || log.send(priority).unwrap());
            }
            assert!(cancelled.iter().rev().all(|handle| handle.cancel()));
        }
        gate.open();
        pool.join();
        assert_eq!(ran.try_iter().position(|job| job == Low), Some(32));
    });
}

#[test]
fn each_priority_has_the_whole_capacity() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let gate = occupy(&pool, 1);
        for pool in [Low, Normal, High].map(|priority| pool.with_priority(priority)) {
            pool.try_execute(|| {}).unwrap();
            assert!(pool.try_execute(|| {}).unwrap_err().is_full());
        }
        assert_eq!((pool.stats().queued, pool.stats().rejected), (3, 3));
        assert_eq!(pool.shutdown_now(), 3);
        gate.open();
    });
}

#[test]
fn join_and_shutdown_wait_for_a_chain_that_changes_priority() {
    fn link(pool: &ThreadPool, runs: Counter, left: usize) {
        let own = pool.with_priority([Low, High, Normal][left % 3]);
        own.clone().execute(move || {
            runs.bump();
            if left > 1 {
                link(&own, runs, left - 1);
            }
        });
    }

    on_both_engines(|builder| {
        for wait in [ThreadPool::join, ThreadPool::shutdown].repeat(20) {
            let (pool, runs) = (builder.clone().num_threads(3).build(), Counter::new());
            link(&pool, runs.clone(), 300);
            wait(&pool);
            assert_eq!(runs.get(), 300);
        }
    });
}

#[test]
fn every_workers_high_job_joins_a_queued_low_one() {
    on_both_engines(|builder| {
        let (pool, gate) = (builder.num_threads(3).build(), Gate::new());
        let handles = [0, 1, 2].map(|n| {
            let (low, wait) = (pool.with_priority(Low), gate.job());
            pool.with_priority(High).submit(move || {
                wait();
                low.submit(move || n).join().unwrap()
            })
        });
        gate.wait_for_arrivals(3);
        gate.open();
        assert_eq!(handles.map(|handle| handle.join().unwrap()), [0, 1, 2]);
    });
}

#[test]
fn normal_and_low_jobs_keep_their_order_under_a_flood_of_high_ones() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, (log, ran)) = (occupy(&pool, 1), mpsc::channel());
        for n in 0..10 {
            for priority in [Low, Normal].into_iter().chain([High; 40]) {
                let log = log.clone();
                pool.with_priority(priority)
                    .execute(move || log.send((priority, n)).unwrap());
            }
        }
        gate.open();
        pool.join();

        let ran = Vec::from_iter(ran.try_iter());
        for priority in [Normal, Low] {
            let own = ran.iter().filter(|job| job.0 == priority);
            assert_eq!(Vec::from_iter(own.map(|job| job.1)), Vec::from_iter(0..10));
        }
        assert_eq!(ran.last(), Some(&(High, 9)), "they ran during the flood");
    });
}

type Job = Box<dyn Fn() + Send + Sync>;

/// The order of some work at `priority`, between two normal jobs that were submitted around it.
fn expected_order(priority: Priority) -> [&'static str; 3] {
    match priority {
        High => ["work", "before", "after"],
        Low => ["before", "after", "work"],
        _ => ["before", "work", "after"],
    }
}

/// Checks that `start` gives its work the priority of the clone.
///
/// It gets the clone, the work, and a call to make once the work waits, which frees the only worker.
fn assert_inherits(
    builder: &Builder,
    way: &str,
    start: impl Fn(&ThreadPool, Job, &(dyn Fn() + Sync)),
) {
    let order_at = |priority| {
        let pool = builder.clone().num_threads(1).build();
        let (gate, (log, ran)) = (occupy(&pool, 1), mpsc::channel());
        let job = |name| -> Job {
            let log = log.clone();
            Box::new(move || log.send(name).unwrap())
        };
        pool.execute(job("before"));
        start(&pool.with_priority(priority), job("work"), &|| {
            pool.execute(job("after"));
            gate.open();
        });
        let ran = Vec::from_iter(ran.iter().take(3));
        pool.shutdown();
        ran
    };
    let place = |order: &[&str]| order.iter().position(|&name| name == "work");
    for priority in [High, Normal, Low] {
        // Work counts as queued a moment before a worker can take it. If the system holds its thread
        // back just then, the work is late, and the round is repeated. It can never be early.
        eventually(&format!("{way} runs in its place at {priority:?}"), || {
            let (ran, expected) = (order_at(priority), expected_order(priority));
            assert!(place(&ran) >= place(&expected), "{way} at {priority:?}");
            ran == expected
        });
    }
}

#[test]
fn scopes_maps_graphs_timers_and_keys_inherit_the_priority() {
    type Way = fn(&ThreadPool, Job);
    let ways: [(&str, Way); 9] = [
        ("a scope", |pool, job| pool.scope(|s| drop(s.spawn(job)))),
        ("a fallible scope", |pool, job| {
            let outcome = pool.try_scope(|s| {
                s.spawn(|| Ok::<_, ()>(()).map(|()| job()));
                Ok(())
            });
            outcome.unwrap();
        }),
        ("a map", |pool, job| {
            pool.map([job], |job| job()).for_each(drop)
        }),
        ("a scope's map", |pool, job| {
            pool.scope(|s| s.map([job], |job| job()).for_each(drop))
        }),
        ("a graph", |pool, job| {
            let graph = Graph::new([(0, [])]).unwrap();
            pool.run_graph(&graph, |_, _| Ok::<_, ()>(()).map(|()| job()));
        }),
        ("a timer", |pool, job| {
            drop(pool.submit_after(Duration::from_millis(1), job))
        }),
        ("a periodic job", |pool, job| {
            let mut once = Some(job);
            pool.submit_every(Duration::from_millis(1), move || {
                once.take().into_iter().for_each(|job| job())
            });
        }),
        ("a key", |pool, job| pool.keyed().execute(0, job)),
        ("a key's submit_async", |pool, job| {
            block_on(pool.keyed().submit_async(0, job)).unwrap();
        }),
    ];
    on_both_engines(move |builder| {
        for (name, way) in ways {
            assert_inherits(&builder, name, |pool, job, release| {
                // Most of these wait for their work.
                thread::scope(|threads| {
                    threads.spawn(|| way(pool, job));
                    eventually(&format!("{name} is queued"), || pool.queued_count() == 2);
                    release();
                });
            });
        }
    });
}

#[test]
fn a_fork_inherits_the_priority() {
    on_both_engines(|builder| {
        assert_inherits(&builder, "a fork", |pool, job, release| {
            // The first half keeps the caller busy, so that the worker has to take the second.
            let taken = Gate::new();
            pool.fork(|| (release(), taken.wait()), || (job(), taken.open()));
        });
    });
}

#[test]
fn the_later_jobs_of_a_key_keep_its_priority() {
    on_both_engines(|builder| {
        // A key's next turn goes behind whatever waits at its priority.
        for (priority, overtaken) in [(High, 2), (Normal, 1), (Low, 0)] {
            let pool = builder.clone().num_threads(1).build();
            let (keyed, gate) = (pool.with_priority(priority).keyed(), Gate::new());
            keyed.execute(0, gate.job());
            gate.wait_for_arrivals(1);
            let own = pool.clone();
            let still_queued = keyed.submit(0, move || own.queued_count());
            for other in [High, Normal, Low] {
                pool.with_priority(other).execute(|| {});
            }
            gate.open();
            assert_eq!(still_queued.join().unwrap(), overtaken, "at {priority:?}");
        }
    });
}

#[test]
fn a_handler_pool_takes_messages_by_priority() {
    on_both_engines(|builder| {
        let builder = builder.num_threads(1);
        let pool = builder.build_handlers(|_| Ok(|job: Job| job())).unwrap();
        for priority in [High, Normal, Low] {
            let (gate, (log, ran)) = (Gate::new(), mpsc::channel());
            let held = gate.clone();
            assert!(pool.send(Box::new(move || held.wait())).is_ok());
            gate.wait_for_arrivals(1);
            for (name, priority) in [("before", Normal), ("work", priority), ("after", Normal)] {
                let log = log.clone();
                let message = Box::new(move || log.send(name).unwrap());
                assert!(pool.with_priority(priority).send(message).is_ok());
            }
            gate.open();
            pool.join();
            assert_eq!(Vec::from_iter(ran.try_iter()), expected_order(priority));
        }
    });
}
