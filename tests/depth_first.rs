//! The jobs that a scope's jobs spawn, and scopes that are very deep.

mod common;

use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use common::allocator::{Baseline, Counting, MIB};
use common::{Counter, DropCounter, Gate, eventually, in_own_process, occupy, on_both_engines};
use millpond::{Priority, Scope, ThreadPool, is_cancelled};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Calls `test` from outside the pool, and then in a job, where its scopes are nested.
fn outside_and_inside(pool: &ThreadPool, test: impl Fn() + Sync) {
    test();
    pool.join();
    pool.scope(|s| drop(s.spawn(&test)));
    pool.join();
}

/// Calls `bottom` inside this many scopes, and `each` on the way down and up.
fn nest(pool: &ThreadPool, depth: usize, each: &(dyn Fn() + Sync), bottom: &(dyn Fn() + Sync)) {
    each();
    match depth {
        0 => bottom(),
        _ => pool.scope(|s| drop(s.spawn(|| nest(pool, depth - 1, each, bottom)))),
    }
    each();
}

#[test]
fn the_bodys_jobs_go_in_order_and_each_is_followed_by_its_own_newest_first() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        outside_and_inside(&pool, || {
            let seen = Mutex::new(Vec::new());
            let see = |n| seen.lock().unwrap().push(n);
            pool.scope(|s| {
                for parent in [100, 200] {
                    s.spawn(move || {
                        see(parent);
                        s.spawn(move || see(parent + 99));
                        s.spawn(move || {
                            (1..=80)
                                .rev()
                                .for_each(|n| drop(s.spawn(move || see(parent + n))))
                        });
                    });
                }
            });
            let family = |parent| (parent..=parent + 80).chain([parent + 99]);
            assert_eq!(
                seen.into_inner().unwrap(),
                Vec::from_iter(family(100).chain(family(200)))
            );
        });
    });
}

#[test]
fn another_worker_takes_them_oldest_first() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        outside_and_inside(&pool, || {
            for jobs in [1, 32, 33, 500] {
                let (report, reports) = mpsc::channel();
                let report = &report;
                pool.scope(|s| {
                    s.spawn(move || {
                        (0..jobs).for_each(|n| drop(s.spawn(move || report.send(n).unwrap())));
                        assert!(reports.iter().take(jobs).eq(0..jobs));
                    });
                });
            }
        });
    });
}

#[test]
fn they_all_run_side_by_side_on_a_fixed_or_an_elastic_pool() {
    on_both_engines(|builder| {
        for min in [0, 12] {
            let pool = builder.clone().min_threads(min).num_threads(12).build();
            outside_and_inside(&pool, || {
                let (all, met) = (Barrier::new(12), Counter::new());
                let meet = || _ = (all.wait(), met.bump());
                pool.scope(|s| drop(s.spawn(|| (0..12).for_each(|_| drop(s.spawn(meet))))));
                assert_eq!(met.get(), 12);
            });
        }
    });
}

#[test]
fn they_take_no_room_and_can_be_joined_or_cancelled_in_any_order() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        outside_and_inside(&pool, || {
            let ran = Counter::new();
            pool.scope(|s| {
                s.spawn(|| {
                    let mut handles = Vec::from_iter((0..300).map(|_| s.spawn(ran.job())));
                    fastrand::Rng::with_seed(3).shuffle(&mut handles);
                    while let Some(handle) = handles.pop() {
                        let is_wanted = handles.len() % 2 == 0;
                        assert!(is_wanted || handle.cancel());
                        assert_eq!(
                            (handle.join().is_ok(), pool.queued_count()),
                            (is_wanted, handles.len())
                        );
                    }
                });
            });
            assert_eq!(ran.get(), 150);
        });
    });
}

#[test]
fn a_cancel_or_a_discard_drops_them_while_their_spawner_runs() {
    on_both_engines(|builder| {
        for discards in [false, true] {
            let (pool, gate, drops) = (
                builder.clone().num_threads(1).build(),
                Gate::new(),
                DropCounter::new(),
            );
            pool.scope(|s| {
                s.spawn(|| {
                    for token in (0..100).map(|_| drops.token()) {
                        s.spawn(move || unreachable!("{}", size_of_val(&token)));
                    }
                    gate.wait();
                });
                gate.wait_for_arrivals(1);
                assert_eq!(pool.queued_count(), 100);
                assert!(!discards || pool.shutdown_now() == 100);
                s.cancel();
                assert_eq!((drops.dropped(), pool.queued_count()), (100, 0));
                gate.open();
            });
            assert_eq!(pool.stats().cancelled, 100);
        }
    });
}

#[test]
fn a_worker_leaves_them_for_an_urgent_job_and_comes_back_even_after_a_close() {
    on_both_engines(|builder| {
        let (pool, ran) = (builder.num_threads(1).build(), Counter::new());
        let (high, count) = (pool.with_priority(Priority::High), ran.clone());
        let urgent = pool.scope(|s| {
            let parent = s.spawn(|| {
                (0..100).for_each(|_| drop(s.spawn(ran.job())));
                pool.close();
                high.submit(move || count.get())
            });
            parent.join().unwrap()
        });
        assert_eq!((urgent.join().unwrap(), ran.get()), (0, 100));
    });
}

#[test]
fn an_endless_chain_of_them_starves_no_other_job() {
    fn poll<'s>(s: &'s Scope<'s, '_>, done: &'s Counter) {
        if done.get() < 2 {
            s.spawn(|| poll(s, done));
        }
    }
    on_both_engines(|builder| {
        let (pool, done) = (builder.num_threads(1).build(), Counter::new());
        pool.scope(|s| {
            s.spawn(|| poll(s, &done));
            pool.execute(done.job());
            pool.submit_after(Duration::from_millis(1), done.job());
        });
        assert_eq!(done.get(), 2);
    });
}

#[test]
fn a_worker_goes_back_to_the_queue_after_64_of_them() {
    on_both_engines(|builder| {
        let (pool, runs) = (builder.num_threads(1).build(), Counter::new());
        let other = pool.scope(|s| {
            let spawner = s.spawn(|| {
                (0..200).for_each(|_| _ = s.spawn(runs.job()));
                let runs = runs.clone();
                pool.submit(move || runs.get())
            });
            spawner.join().unwrap()
        });
        // The scope's invitation is ahead in the queue, and has one turn first.
        assert!(other.join().unwrap() <= 2 * 64);
    });
}

#[test]
fn an_idle_pool_keeps_nothing_of_a_burst_of_them_or_of_scopes_nested_outside() {
    fn nest_outside(pool: &ThreadPool, depth: usize) {
        pool.scope(|s| {
            (
                s.spawn(|| ()),
                (depth > 0).then(|| nest_outside(pool, depth - 1)),
            )
                .1
        });
    }
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(3).build(), Baseline::now());
            for _ in 0..5 {
                pool.scope(|s| drop(s.spawn(|| (0..30_000).for_each(|_| drop(s.spawn(|| ()))))));
                eventually("the memory is back", || baseline.growth() < MIB);
            }
            thread::scope(|threads| {
                let large = thread::Builder::new().stack_size(256 * MIB);
                large
                    .spawn_scoped(threads, || nest_outside(&pool, 5000))
                    .unwrap();
            });
            eventually("the memory is back", || baseline.growth() < MIB);
            pool.shutdown();
        });
    });
}

#[test]
fn a_tree_of_them_takes_memory_by_its_depth() {
    fn spread<'s>(s: &'s Scope<'s, '_>, depth: u32, ran: &'s Counter) {
        ran.bump();
        if depth > 0 {
            (0..4).for_each(|_| drop(s.spawn(move || spread(s, depth - 1, ran))));
        }
    }
    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(4).build();
            outside_and_inside(&pool, || {
                let (baseline, ran) = (Baseline::now(), Counter::new());
                pool.scope(|s| spread(s, 9, &ran));
                assert_eq!(ran.get(), 4_usize.pow(10) / 3);
                assert!(baseline.peak_growth() < MIB, "{}", baseline.peak_growth());
            });
            pool.shutdown();
        });
    });
}

#[test]
fn a_job_that_streams_through_a_map_keeps_its_memory_flat() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(1).build(), Baseline::now());
            pool.scope(|s| {
                s.spawn(|| {
                    s.spawn(|| ());
                    assert_eq!(s.map(0..200_000, |n| n % 2).sum::<u32>(), 100_000);
                });
            });
            assert!(baseline.peak_growth() < MIB, "{}", baseline.peak_growth());
            pool.shutdown();
        });
    });
}

#[test]
fn a_worker_that_joins_a_stolen_job_helps_with_its_loop() {
    fn spawn_and_join<'s>(s: &'s Scope<'s, '_>, pool: &'s ThreadPool) {
        let stolen = Gate::new();
        let is_stolen = stolen.clone();
        let job = s.spawn(move || {
            is_stolen.open();
            let both = Barrier::new(2);
            pool.map_collect(0..2, |_| (both.wait(), thread::current().id()).1)
        });
        stolen.wait();
        assert!(job.join().unwrap().contains(&thread::current().id()));
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        for _ in 0..50 {
            pool.scope(|s| drop(s.spawn(|| spawn_and_join(s, &pool))));
            pool.scope(|s| drop(s.spawn(|| pool.scope(|s| spawn_and_join(s, &pool)))));
        }
    });
}

#[test]
fn a_worker_that_joins_a_stolen_job_leaves_what_that_spawns_alone() {
    on_both_engines(|builder| {
        let (pool, stolen, ran) = (builder.num_threads(2).build(), Gate::new(), Counter::new());
        pool.scope(|s| {
            s.spawn(|| {
                let job = s.spawn(|| {
                    stolen.open();
                    s.spawn(ran.job()).wait_timeout(Duration::from_millis(20))
                });
                stolen.wait();
                assert!(!job.join().unwrap());
            });
        });
        assert_eq!(ran.get(), 1);
    });
}

/// With a walk over every scope at each call, this would take hours.
#[test]
fn is_cancelled_costs_the_same_at_any_depth_and_sees_a_distant_cancel() {
    on_both_engines(|builder| {
        let (pool, seen) = (builder.num_threads(1).build(), Counter::new());
        let poll = || {
            let expected = seen.get() > 0;
            assert!((0..20).all(|_| is_cancelled() == expected));
        };
        pool.scope(|outermost| {
            let (pool, seen, poll) = (&pool, &seen, &poll);
            outermost
                .spawn(move || nest(pool, 20_000, poll, &|| (outermost.cancel(), seen.bump()).1));
        });
        assert_eq!(seen.get(), 1);
    });
}

#[test]
fn a_deep_job_sees_its_handles_cancel_and_a_discard() {
    on_both_engines(|builder| {
        for discards in [false, true] {
            let (pool, gate) = (builder.clone().num_threads(1).build(), Gate::new());
            let seen = Mutex::new(Vec::new());
            let look = || seen.lock().unwrap().push(is_cancelled());
            pool.scope(|s| {
                let job = s.spawn(|| nest(&pool, 30, &|| (), &|| (look(), gate.wait(), look()).0));
                gate.wait_for_arrivals(1);
                match discards {
                    true => assert_eq!(pool.shutdown_now(), 0),
                    false => assert!(!job.cancel()),
                }
                gate.open();
            });
            assert_eq!(seen.into_inner().unwrap(), [false, true]);
        }
    });
}

#[test]
fn an_idle_pool_gives_back_what_deep_scopes_needed() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(2).build(), Baseline::now());
            let deep = || {
                nest(&pool, 20_000, &|| (), &|| {
                    assert!(baseline.growth() > 10 * MIB)
                })
            };
            let expect_rest = || eventually("the memory is back", || baseline.growth() < MIB);
            deep();
            expect_rest();
            pool.fork(deep, || ());
            expect_rest();
            let busy = occupy(&pool, 2);
            pool.fork(deep, || ());
            busy.open();
            expect_rest();
            pool.shutdown();
        });
    });
}
