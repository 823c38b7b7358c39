//! An elastic pool grows when jobs wait, shrinks when workers idle, and strands nothing between.

mod common;

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use common::{Counter, Gate, eventually, occupy, on_both_engines};
use millpond::{Builder, ThreadPool};

const BRIEF: Duration = Duration::from_millis(1);

fn elastic(builder: Builder, min: usize, max: usize, keep_alive: Duration) -> Builder {
    let builder = builder.min_threads(min).num_threads(max);
    builder.keep_alive(keep_alive)
}

#[track_caller]
fn settles_at(pool: &ThreadPool, threads: usize) {
    let what = format!("the pool has {threads} threads");
    eventually(&what, || pool.stats().threads == threads);
}

#[track_caller]
fn stays_at(pool: &ThreadPool, threads: usize) {
    settles_at(pool, threads);
    // This sleep is the measurement: a longer one could only catch more.
    thread::sleep(20 * BRIEF);
    assert_eq!(pool.stats().threads, threads);
}

/// Jobs that finish only if `count` of them run at once.
fn meeting(count: usize) -> impl Iterator<Item = impl FnOnce() + Send> {
    let barrier = Arc::new(Barrier::new(count));
    let shares = vec![barrier; count].into_iter();
    shares.map(|barrier| {
        move || {
            barrier.wait();
        }
    })
}

#[test]
fn a_pool_starts_at_its_minimum_grows_to_its_maximum_and_comes_back() {
    on_both_engines(|builder| {
        for (min, keep_alive) in [(0, BRIEF), (2, BRIEF), (0, Duration::ZERO)] {
            let pool = elastic(builder.clone(), min, 5, keep_alive).build();
            assert_eq!((pool.stats().threads, pool.max_count()), (min, 5));
            for round in 1..=2 {
                let gate = occupy(&pool, 5);
                (0..10).for_each(|_| pool.execute(|| {}));
                stays_at(&pool, 5);
                gate.open();
                stays_at(&pool, min);
                assert_eq!(pool.stats().completed, 15 * round);
            }
        }
    });
}

#[test]
fn a_minimum_above_the_maximum_is_an_error_that_names_it() {
    on_both_engines(|builder| {
        let error = elastic(builder, 3, 2, BRIEF).try_build().unwrap_err();
        assert!(error.to_string().contains("min_threads"), "{error}");
    });
}

#[test]
fn an_endless_keep_alive_keeps_the_workers_until_shutdown() {
    on_both_engines(|builder| {
        let pool = elastic(builder, 0, 3, Duration::MAX).build();
        occupy(&pool, 3).open();
        pool.join();
        stays_at(&pool, 3);
        pool.shutdown();
        assert_eq!(pool.stats().threads, 0);
    });
}

#[test]
fn no_worker_retires_before_the_keep_alive_is_over() {
    on_both_engines(|builder| {
        let pool = elastic(builder, 0, 3, 50 * BRIEF).build();
        let gate = occupy(&pool, 3);
        let start = Instant::now();
        gate.open();
        eventually("a worker retires", || pool.stats().threads < 3);
        assert!(start.elapsed() >= 50 * BRIEF);
    });
}

#[test]
fn a_pool_with_no_thread_joins_and_shuts_down() {
    on_both_engines(|builder| {
        let pool = elastic(builder, 0, 2, BRIEF).build();
        assert!(pool.join_timeout(Duration::ZERO));
        pool.shutdown();
        assert!(pool.try_execute(|| {}).unwrap_err().is_closed());
        assert_eq!(pool.stats().threads, 0);
    });
}

#[test]
fn a_job_that_arrives_as_the_last_worker_retires_runs() {
    on_both_engines(|builder| {
        let mut random = fastrand::Rng::with_seed(1);
        for keep_alive in [BRIEF, Duration::ZERO] {
            let pool = elastic(builder.clone(), 0, 1, keep_alive).build();
            for n in 0..300 {
                assert_eq!(pool.submit(move || n).join().unwrap(), n);
                let gap = Duration::from_micros(random.u64(0..300));
                thread::sleep(keep_alive.mul_f64(0.85) + gap);
            }
        }
    });
}

#[test]
fn a_shutdown_that_meets_starting_and_retiring_workers_loses_no_job() {
    on_both_engines(|builder| {
        for _ in 0..200 {
            let pool = elastic(builder.clone(), 0, 2, Duration::ZERO).build();
            let (runs, mut accepted) = (Counter::new(), 0);
            thread::scope(|threads| {
                threads.spawn(|| pool.shutdown());
                while pool.try_execute(runs.job()).is_ok() {
                    accepted += 1;
                    thread::yield_now();
                }
            });
            assert_eq!((runs.get(), pool.stats().threads), (accepted, 0));
        }
    });
}

#[test]
fn a_burst_on_one_idle_worker_gets_a_worker_for_each_job() {
    const N: usize = 6;
    let bursts: [fn(&ThreadPool); 5] = [
        |pool| meeting(N).for_each(|job| pool.execute(job)),
        |pool| pool.execute_batch(meeting(N)),
        |pool| pool.scope(|s| meeting(N).for_each(|job| drop(s.spawn(job)))),
        |pool| assert_eq!(pool.map(meeting(N), |job| job()).count(), N),
        |pool| {
            let inner = pool.clone();
            pool.execute(move || meeting(N).for_each(|job| inner.execute(job)));
        },
    ];
    on_both_engines(move |builder| {
        let pool = elastic(builder, 1, N, Duration::ZERO).build();
        for (round, burst) in bursts.iter().cycle().take(200).enumerate() {
            burst(&pool);
            pool.join();
            // Every other burst meets workers that are about to retire.
            if round % 2 == 0 {
                settles_at(&pool, 1);
            }
        }
    });
}

#[test]
fn a_worker_is_added_only_for_a_backlog_past_the_threshold() {
    on_both_engines(|builder| {
        let builder = elastic(builder, 0, 4, Duration::MAX);
        let pool = builder.grow_threshold(64).build();
        // With no worker at all, the threshold does not apply.
        let gate = occupy(&pool, 1);
        (0..64).for_each(|_| pool.execute(gate.job()));
        stays_at(&pool, 1);

        for workers in 2..=4 {
            pool.execute(gate.job());
            gate.wait_for_arrivals(workers);
            stays_at(&pool, workers);
            assert_eq!(pool.queued_count(), 64);
        }
        gate.open();
    });
}

#[test]
fn a_full_queue_adds_workers_below_the_threshold() {
    on_both_engines(|builder| {
        let builder = elastic(builder, 1, 4, Duration::MAX).queue_capacity(2);
        let pool = builder.grow_threshold(64).build();
        let gate = Gate::new();
        // Three running and two waiting would be a full queue.
        (0..5).for_each(|_| pool.execute(gate.job()));
        gate.wait_for_arrivals(4);
        assert_eq!(pool.queued_count(), 1);
        gate.open();
    });
}

#[test]
fn a_trickle_does_not_keep_the_workers_of_a_burst_alive() {
    on_both_engines(|builder| {
        let pool = elastic(builder, 0, 8, 100 * BRIEF).build();
        occupy(&pool, 8).open();
        eventually("the trickle has one worker", || {
            pool.execute(|| {});
            pool.join();
            thread::sleep(BRIEF);
            pool.stats().threads == 1
        });
    });
}

#[test]
fn a_new_worker_gets_the_lowest_free_index() {
    thread_local!(static INDEX: Cell<Option<usize>> = const { Cell::new(None) });

    /// Holds one more worker at a gate, and returns its index.
    fn hold(pool: &ThreadPool) -> (usize, Gate) {
        let (gate, (tx, rx)) = (Gate::new(), mpsc::channel());
        let wait = gate.job();
        pool.execute(move || {
            tx.send(INDEX.get().unwrap()).unwrap();
            wait();
        });
        (rx.recv().unwrap(), gate)
    }

    on_both_engines(|builder| {
        let builder = builder.on_thread_start(|index| INDEX.set(Some(index)));
        let pool = elastic(builder, 0, 4, BRIEF).build();
        let mut held = BTreeMap::from_iter((0..4).map(|_| hold(&pool)));
        assert!(held.keys().eq(&[0, 1, 2, 3]));

        for (index, left) in [(0, 3), (2, 2)] {
            held[&index].open();
            settles_at(&pool, left);
        }
        for expected in [0, 2] {
            let (index, gate) = hold(&pool);
            assert_eq!(index, expected);
            held.insert(index, gate);
        }
        held.values().for_each(Gate::open);
    });
}

#[test]
fn set_num_threads_moves_the_maximum_and_caps_the_minimum() {
    on_both_engines(|builder| {
        let mut pool = elastic(builder, 2, 3, BRIEF).build();
        pool.set_num_threads(4);
        assert_eq!((pool.stats().threads, pool.max_count()), (2, 4));

        // A backlog gets the new workers with no further submit.
        let gate = occupy(&pool, 4);
        (0..2).for_each(|_| pool.execute(gate.job()));
        pool.set_num_threads(6);
        gate.wait_for_arrivals(6);
        gate.open();
        stays_at(&pool, 2);

        pool.set_num_threads(1);
        stays_at(&pool, 1);
        pool.set_num_threads(6);
        stays_at(&pool, 2);
    });
}

#[test]
fn a_fixed_pool_stays_fixed_when_resized() {
    on_both_engines(|builder| {
        let mut pool = elastic(builder, 2, 2, Duration::ZERO).build();
        for size in [5, 1, 3] {
            pool.set_num_threads(size);
            stays_at(&pool, size);
        }
    });
}

#[test]
fn rapid_resizing_loses_no_job_and_settles_at_the_target() {
    on_both_engines(|builder| {
        let mut pool = elastic(builder, 0, 2, Duration::ZERO).build();
        let (runs, mut resized) = (Counter::new(), pool.clone());
        thread::scope(|threads| {
            let submitter = threads.spawn(|| {
                for _ in 0..200 {
                    (0..20).for_each(|_| pool.execute(runs.job()));
                    pool.join();
                }
            });
            let mut random = fastrand::Rng::with_seed(2);
            while !submitter.is_finished() {
                resized.set_num_threads(random.usize(1..=6));
                thread::yield_now();
            }
        });
        assert_eq!(runs.get(), 200 * 20);

        pool.set_num_threads(2);
        settles_at(&pool, 0);
        let gate = occupy(&pool, 2);
        let backlog = Vec::from_iter((0..500).map(|_| pool.submit(|| thread::current().id())));
        pool.set_num_threads(1);
        gate.open();
        let ran_on = HashSet::<_>::from_iter(backlog.into_iter().map(|job| job.join().unwrap()));
        assert_eq!(ran_on.len(), 1);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_pool_back_at_its_minimum_sets_no_timer() {
    use common::linux;

    on_both_engines(|builder| {
        let (started, stopped) = (mpsc::channel(), mpsc::channel());
        let pool = elastic(builder, 1, 4, BRIEF)
            .on_thread_start(move |_| started.0.send(linux::current_tid()).unwrap())
            .on_thread_stop(move |_| _ = stopped.0.send(linux::current_tid()))
            .build();
        occupy(&pool, 4).open();
        settles_at(&pool, 1);
        let mut survivor = Vec::from_iter(started.1.try_iter());
        for retired in stopped.1.iter().take(survivor.len() - 1) {
            survivor.retain(|&tid| tid != retired);
        }
        eventually("it sleeps through a hundred keep-alives", || {
            linux::wait_until_asleep(&survivor);
            let before = linux::activity(&survivor);
            thread::sleep(100 * BRIEF);
            before == linux::activity(&survivor)
        });
    });
}

#[test]
fn cancelled_jobs_do_not_count_towards_the_threshold() {
    on_both_engines(|builder| {
        let pool = builder
            .min_threads(1)
            .num_threads(10)
            .grow_threshold(100)
            .build();
        let gate = occupy(&pool, 1);
        pool.execute(|| ());
        assert!((0..2000).all(|_| pool.submit(|| ()).cancel()));
        (1..100).for_each(|_| pool.execute(gate.job()));
        assert_eq!(pool.stats().threads, 1);

        pool.execute(gate.job());
        gate.wait_for_arrivals(2);
        gate.open();
    });
}
