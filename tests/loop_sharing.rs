//! How a loop's items are shared between threads, when a worker leaves them, and how much stack they get.

mod common;

use std::collections::{HashMap, HashSet};
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use common::{Counter, Gate, eventually, occupy, on_both_engines, panic_message, panic_quietly};
use millpond::{Priority, ThreadPool, is_cancelled};

#[test]
fn a_row_of_slow_items_among_quick_ones_is_shared_out() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(4).build();
        for start in [0, 31_415, 99_900] {
            // The sleep is the load. A round in which the system holds a thread back is repeated.
            eventually("nearly every thread gets a slow item", || {
                let threads = Mutex::new(HashSet::new());
                pool.for_each(0..100_000, |n| {
                    if (start..start + 100).contains(&n) {
                        threads.lock().unwrap().insert(thread::current().id());
                        thread::sleep(Duration::from_millis(1));
                    }
                });
                threads.into_inner().unwrap().len() >= 4
            });
        }
    });
}

#[test]
fn a_thread_runs_at_most_32_items_before_it_shares_with_a_worker_that_has_run_dry() {
    const LEN: usize = 10_000;
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (busy, me, mine) = (occupy(&pool, 1), thread::current().id(), Counter::new());
        let theirs = Mutex::new(Vec::new());
        pool.for_each(0..LEN, |n| {
            if thread::current().id() != me {
                return theirs.lock().unwrap().push(n);
            }
            mine.bump();
            if n >= 1000 {
                // Lets the worker take all that is on offer.
                busy.open();
                thread::scope(|s| s.spawn(|| pool.join()).join().unwrap());
            }
        });
        assert_eq!(mine.get() + theirs.into_inner().unwrap().len(), LEN);
        // Each time, the caller runs a chunk and then gives half of the rest away.
        assert!(
            mine.get() <= 1000 + 32 + LEN.ilog2() as usize * 2,
            "{}",
            mine.get()
        );
    });
}

#[test]
fn the_slow_last_items_of_a_quick_loop_are_shared_out() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(8).build();
        // The sleep is the load. A round in which the system holds a thread back is repeated.
        eventually("no thread gets more than three of them", || {
            let counts = Mutex::new(HashMap::new());
            pool.for_each(0..100_000, |n| {
                if n >= 100_000 - 16 {
                    *counts
                        .lock()
                        .unwrap()
                        .entry(thread::current().id())
                        .or_insert(0) += 1;
                    thread::sleep(Duration::from_millis(10));
                }
            });
            counts.into_inner().unwrap().into_values().max() <= Some(3)
        });
    });
}

#[test]
fn workers_that_become_idle_later_run_every_item_beside_the_first() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(8).build();
        for items in [2, 8, 9] {
            let (busy, all, met) = (occupy(&pool, 8), Barrier::new(items), Counter::new());
            pool.for_each(0..items, |_| _ = (busy.open(), all.wait(), met.bump()));
            assert_eq!(met.get(), items);
        }
    });
}

#[test]
fn a_helper_leaves_for_an_urgent_job_after_one_item_and_the_caller_does_not() {
    const LEN: usize = 4000;
    on_both_engines(|builder| {
        let pool = builder.num_threads(4).build();
        let (low, high) = (
            pool.with_priority(Priority::Low),
            pool.with_priority(Priority::High),
        );
        let (held, started) = (Gate::new(), Counter::new());
        let caller = pool.submit({
            let (held, started) = (held.clone(), started.clone());
            move || low.map_collect(0..LEN, |n| (started.bump(), held.wait(), n).2)
        });
        held.wait_for_arrivals(4);
        let urgent = Gate::new();
        (0..4).for_each(|_| high.execute(urgent.job()));
        held.open();
        // The three helpers stay in their urgent jobs, and the caller ends the loop before it takes the fourth.
        assert_eq!(caller.join().unwrap(), Vec::from_iter(0..LEN));
        urgent.wait_for_arrivals(4);
        urgent.open();
        assert_eq!(started.get(), LEN);
    });
}

#[test]
fn a_helper_runs_one_chunk_at_most_while_an_urgent_job_waits_and_then_comes_back() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (me, high) = (thread::current().id(), pool.with_priority(Priority::High));
        let (theirs, urgent, is_back) = (Counter::new(), Mutex::new(None), Gate::new());
        pool.for_each(0..100_000, |_| {
            if thread::current().id() == me {
                return is_back.wait();
            }
            theirs.bump();
            let count = theirs.clone();
            match theirs.get() {
                1000 => *urgent.lock().unwrap() = Some(high.submit(move || count.get())),
                2000 => is_back.open(),
                _ => {}
            }
        });
        let seen = urgent.into_inner().unwrap().unwrap().join().unwrap();
        assert!((1000..1032).contains(&seen), "{seen}");
    });
}

#[test]
fn an_error_or_a_panic_raises_is_cancelled_in_the_other_items_only() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(3).build();
        for (bad, panics) in [(0, false), (3, false), (0, true), (2, true)] {
            let (all, saw_it) = (Barrier::new(4), Counter::new());
            let item = |n| {
                assert!(!is_cancelled());
                all.wait();
                if n == bad {
                    panics.then(panic_quietly);
                    return Err("the cause");
                }
                eventually("the item is cancelled", is_cancelled);
                assert_eq!(pool.fork(is_cancelled, is_cancelled), (true, true));
                saw_it.bump();
                Err("a consequence")
            };
            pool.scope(|_| {
                match panics {
                    true => _ = panic_message(|| pool.try_for_each(0..4, item)),
                    false => assert_eq!(pool.try_for_each(0..4, item), Err("the cause")),
                }
                assert!(!is_cancelled());
            });
            assert_eq!(saw_it.get(), 3);
        }
        assert_eq!(pool.map_collect(0..100, |_| is_cancelled()), [false; 100]);
    });
}

#[test]
fn a_large_local_or_a_large_value_fits_a_default_stack() {
    type Large = [u32; 8 << 10];
    fn add(mut left: Large, right: Large) -> Large {
        left[7] += right[7];
        left
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(8).build();
        let check = move || {
            let with_local = |n: usize| usize::from(black_box(&[1_u8; 200_000])[n]);
            assert_eq!(
                pool.map_reduce(0..3000, with_local, |a, b| a + b),
                Some(3000)
            );
            assert_eq!(
                pool.map_reduce(0..3000, |_| [1; 8 << 10], add).unwrap()[7],
                3000
            );
            let count = |mut bins: Large, _| (bins[7] += 1, bins).1;
            assert_eq!(pool.fold(0..3000, || [0; 8 << 10], count, add)[7], 3000);
        };
        let caller = thread::Builder::new().stack_size(2 << 20).spawn(check);
        caller.unwrap().join().unwrap();
    });
}

#[test]
fn items_and_halves_from_outside_get_the_stack_that_the_pool_asks_for() {
    #[inline(never)]
    fn use_four_mib() -> usize {
        let mut local = [0_u8; 4 << 20];
        black_box(&mut local).len()
    }
    fn check(pool: &ThreadPool) {
        assert_eq!(pool.map_collect(0..20, |_| use_four_mib()), [4 << 20; 20]);
        let add = |a: usize, b: usize| a + b + use_four_mib();
        assert_eq!(pool.map_reduce(0..3, |_| 0, add), Some(8 << 20));
        assert_eq!(pool.fork(use_four_mib, use_four_mib), (4 << 20, 4 << 20));
        assert_eq!(
            panic_message(|| pool.fork(panic_quietly, || ())),
            "a deliberate panic"
        );
    }
    on_both_engines(|builder| {
        let small = builder.clone().num_threads(1).build();
        let pool = builder.num_threads(2).thread_stack_size(32 << 20).build();
        check(&pool);
        small.scope(|s| drop(s.spawn(|| check(&pool))));
        pool.shutdown();
        check(&pool);
    });
}

#[test]
fn a_caller_keeps_the_work_if_the_pool_asks_for_no_more_stack_than_is_usual() {
    on_both_engines(|builder| {
        let (pool, who) = (builder.thread_stack_size(1 << 20).build(), || {
            thread::current().id()
        });
        assert_eq!(pool.fork(who, || ()).0, who());
    });
}

#[test]
fn a_job_recurses_through_loops_far_deeper_than_its_stack() {
    fn depth(pool: &ThreadPool, left: usize) -> usize {
        pool.map_reduce(0..left.min(1), |_| 1 + depth(pool, left - 1), usize::max)
            .unwrap_or(0)
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        assert_eq!(
            pool.scope(|s| s.spawn(|| depth(&pool, 5000)).join().unwrap()),
            5000
        );
        pool.shutdown();
    });
}

#[test]
fn the_results_of_slow_items_are_reduced_side_by_side() {
    on_both_engines(|builder| {
        let (pool, items, pairs) = (
            builder.num_threads(8).build(),
            Barrier::new(8),
            Barrier::new(2),
        );
        // The two reductions of four items each can end only together.
        let reduce = |a, b| ((a + b == 4).then(|| pairs.wait()), a + b).1;
        assert_eq!(
            pool.map_reduce(0..8, |_| (items.wait(), 1).1, reduce),
            Some(8)
        );
    });
}
