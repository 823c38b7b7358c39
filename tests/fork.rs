//! Fork-join: who runs each half, what a waiter helps with, and how a fork ends.

mod common;

use std::panic::resume_unwind;
use std::sync::{Arc, Barrier, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use common::waiting::blocked;
use common::{
    Counter, DropCounter, Gate, defer, drop_at_thread_exit, eventually, occupy, on_both_engines,
    panic_message, panic_quietly,
};
use millpond::{Builder, ThreadPool};

/// Counts the leaves of a full tree by forking at each of its nodes.
fn leaves(pool: &ThreadPool, depth: u32) -> usize {
    if depth == 0 {
        return 1;
    }
    let (left, right) = pool.fork(|| leaves(pool, depth - 1), || leaves(pool, depth - 1));
    left + right
}

/// A fork whose `a` starts only once another thread has taken `b`.
fn fork_stolen<A: Send, B: Send>(
    pool: &ThreadPool,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let both = Barrier::new(2);
    pool.fork(|| (both.wait(), a()).1, || (both.wait(), b()).1)
}

/// Calls `bottom` with `count` halves pending. Each calls `half` with its age, where 0 is the oldest.
fn with_pending(
    pool: &ThreadPool,
    count: usize,
    half: &(impl Fn(usize) + Sync),
    bottom: &(dyn Fn() + Sync),
) {
    match count.checked_sub(1) {
        None => bottom(),
        Some(age) => with_pending(pool, age, half, &|| _ = pool.fork(bottom, || half(age))),
    }
}

fn fail(message: &'static str) {
    resume_unwind(Box::new(message));
}

/// Also returns the messages that reach `on_panic`.
fn reporting(builder: Builder) -> (ThreadPool, mpsc::Receiver<&'static str>) {
    let (report, reports) = mpsc::channel();
    let hook = builder.on_panic(move |payload| report.send(*payload.downcast().unwrap()).unwrap());
    (hook.build(), reports)
}

#[test]
fn both_halves_borrow_and_their_results_come_back_in_order() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        let (mut left, mut right, text) = (vec![1], vec![2], String::from("borrowed"));
        let results = pool.fork(|| (left.push(3), &text[..3]), || (right.push(4), [7; 500]));
        assert_eq!(results, (((), "bor"), ((), [7; 500])));
        assert_eq!((left, right), (vec![1, 3], vec![2, 4]));
    });
}

#[test]
fn a_tree_of_forks_is_right_from_outside_and_on_a_worker() {
    on_both_engines(|builder| {
        for workers in [1, 2, 5] {
            let pool = builder.clone().num_threads(workers).build();
            assert_eq!(leaves(&pool, 12), 4096);
            let own = pool.clone();
            assert_eq!(pool.submit(move || leaves(&own, 12)).join().unwrap(), 4096);
        }
    });
}

#[test]
fn the_caller_runs_the_first_half_while_a_worker_takes_the_second() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        for _ in 0..200 {
            let (a, b) = fork_stolen(&pool, || thread::current().id(), || pool.worker_index());
            assert_eq!((a, b), (thread::current().id(), Some(0)));
        }
    });
}

#[test]
fn the_caller_runs_both_halves_on_a_pool_that_is_blocked_full_closed_or_ended() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).queue_capacity(1).build();
        let check = |queued| {
            let (me, who) = (thread::current().id(), || thread::current().id());
            assert_eq!(pool.fork(who, who), (me, me));
            assert_eq!(pool.fork(|| pool.queued_count(), || ()).0, queued);
            assert_eq!((leaves(&pool, 8), pool.queued_count()), (256, queued));
        };
        let gate = occupy(&pool, 2);
        check(0);
        pool.try_execute(|| ()).expect("forks take no room");
        assert!(pool.try_execute(|| ()).unwrap_err().is_full());
        check(1);
        pool.close();
        check(1);
        assert_eq!(pool.shutdown_now(), 1);
        check(0);
        gate.open();
        pool.shutdown();
        check(0);
    });
}

#[test]
fn a_million_small_forks_leave_the_queue_of_a_blocked_pool_empty() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let gate = occupy(&pool, 1);
        for _ in 0..1 << 14 {
            assert_eq!(leaves(&pool, 6), 64);
        }
        assert_eq!(pool.queued_count(), 0);
        assert_eq!(pool.shutdown_now(), 0);
        gate.open();
    });
}

#[test]
fn a_fork_is_not_a_job_in_the_stats() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        fork_stolen(&pool, || leaves(&pool, 8), || leaves(&pool, 8));
        panic_message(|| fork_stolen(&pool, || (), panic_quietly));
        pool.join();
        let stats = pool.stats();
        let counts = (stats.queued, stats.active, stats.completed, stats.panicked);
        assert_eq!(counts, (0, 0, 0, 0));
    });
}

#[test]
fn a_fork_neither_returns_nor_unwinds_before_its_stolen_half_has_ended() {
    on_both_engines(|builder| {
        for a_panics in [false, true] {
            let pool = builder.clone().num_threads(1).build();
            let (gate, ended) = (Gate::new(), Counter::new());
            let (wait, end, seen) = (gate.job(), ended.job(), ended.clone());
            let fork = blocked(move || {
                let a = || a_panics.then(panic_quietly);
                let fork = || fork_stolen(&pool, a, || (wait(), end()));
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(fork));
                (outcome.is_err(), seen.get())
            });
            gate.wait_for_arrivals(1);
            gate.open();
            assert_eq!(fork.finish(), (a_panics, 1));
        }
    });
}

#[test]
fn when_both_halves_panic_the_first_comes_back_and_the_second_is_reported() {
    on_both_engines(|builder| {
        let (pool, reports) = reporting(builder.num_threads(1));
        let b_is_unwinding = Gate::new();
        let a = || (b_is_unwinding.wait(), fail("a"));
        let b = || (defer(|| b_is_unwinding.open()), fail("b"));
        assert_eq!(panic_message(|| pool.fork(a, b)), "a");
        assert_eq!(Vec::from_iter(reports.try_iter()), ["b"]);

        let gate = occupy(&pool, 1);
        assert_eq!(panic_message(|| pool.fork(|| fail("a"), || fail("b"))), "a");
        assert_eq!(Vec::from_iter(reports.try_iter()), ["b"]);
        gate.open();
    });
}

#[test]
fn when_one_half_panics_the_other_runs_and_its_result_is_dropped_once() {
    on_both_engines(|builder| {
        let (pool, drops) = (builder.num_threads(1).build(), DropCounter::new());
        let (good, bad) = (|| drops.token(), || fail("bad"));
        assert_eq!(panic_message(|| fork_stolen(&pool, good, bad)), "bad");
        assert_eq!(panic_message(|| fork_stolen(&pool, bad, good)), "bad");
        assert_eq!(drops.dropped(), 2);

        let gate = occupy(&pool, 1);
        assert_eq!(panic_message(|| pool.fork(good, bad)), "bad");
        assert_eq!(panic_message(|| pool.fork(bad, good)), "bad");
        assert_eq!(drops.dropped(), 4);
        gate.open();
    });
}

#[test]
fn a_second_result_whose_destructor_panics_does_not_hide_the_first_panic() {
    on_both_engines(|builder| {
        let (pool, reports) = reporting(builder.num_threads(1));
        let fork = || fork_stolen(&pool, || fail("a"), || defer(|| fail("drop")));
        assert_eq!(panic_message(fork), "a");
        assert_eq!(Vec::from_iter(reports.try_iter()), ["drop"]);
    });
}

#[test]
fn the_two_oldest_halves_stay_on_offer_though_no_worker_was_idle() {
    on_both_engines(|builder| {
        for pending in [2, 10, 33, 100] {
            let pool = builder.clone().num_threads(2).build();
            let (busy, oldest, ran) = (occupy(&pool, 2), Barrier::new(3), Counter::new());
            let half = |age| {
                if age < 2 {
                    oldest.wait();
                }
                ran.bump();
            };
            with_pending(&pool, pending, &half, &|| _ = (busy.open(), oldest.wait()));
            assert_eq!(ran.get(), pending);
        }
    });
}

#[test]
fn workers_that_become_idle_later_run_every_leaf_beside_the_first() {
    fn tree(pool: &ThreadPool, size: usize, left: fn(usize) -> usize, leaf: &(dyn Fn() + Sync)) {
        let half = |size| tree(pool, size, left, leaf);
        match size {
            1 => leaf(),
            _ => _ = pool.fork(|| half(left(size)), || half(size - left(size))),
        }
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(16).build();
        for left in [|size| size / 2, |size| size - 1, |_| 1] {
            let (busy, all, met) = (occupy(&pool, 16), Barrier::new(16), Counter::new());
            tree(&pool, 16, left, &|| {
                _ = (busy.open(), all.wait(), met.bump())
            });
            assert_eq!(met.get(), 16);
        }
    });
}

#[test]
fn a_balanced_tree_reaches_every_worker_after_other_forks_too() {
    fn tree(pool: &ThreadPool, depth: u32, leaf: &(dyn Fn() + Sync)) {
        match depth {
            0 => leaf(),
            _ => {
                _ = pool.fork(
                    || tree(pool, depth - 1, leaf),
                    || tree(pool, depth - 1, leaf),
                )
            }
        }
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(16).build();
        let (busy, all, met) = (occupy(&pool, 16), Barrier::new(16), Counter::new());
        let later = || tree(&pool, 4, &|| _ = (busy.open(), all.wait(), met.bump()));
        pool.fork(|| (leaves(&pool, 6), later()), || ());
        assert_eq!(met.get(), 16);
    });
}

/// Each node's first half ends only once the next three nodes have begun, so every waiter must keep finding
/// the end of the list. A search that grew with the depth would not end in time.
#[test]
fn waiters_follow_a_long_list_whose_every_half_is_stolen() {
    const NODES: usize = 5000;
    fn list(pool: &ThreadPool, begun: &[Gate], node: usize) -> usize {
        begun[node].open();
        if node == NODES - 1 {
            return 1;
        }
        let wait = || begun[(node + 3).min(NODES - 1)].wait();
        1 + pool.fork(wait, || list(pool, begun, node + 1)).1
    }
    on_both_engines(|builder| {
        let begun = Vec::from_iter((0..NODES).map(|_| Gate::new()));
        assert_eq!(list(&builder.num_threads(3).build(), &begun, 0), NODES);
    });
}

#[test]
fn hundreds_of_pending_halves_each_run_once() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(3).build();
        for pending in [31, 32, 33, 64, 65, 300].repeat(10) {
            let ran = Mutex::new(Vec::new());
            let half = |age| ran.lock().unwrap().push(age);
            with_pending(&pool, pending, &half, &thread::yield_now);
            let mut ran = ran.into_inner().unwrap();
            ran.sort();
            assert_eq!(ran, Vec::from_iter(0..pending));
        }
    });
}

/// Sixteen leaves that meet at a barrier, which they can only if each has a thread.
#[cfg(target_os = "linux")]
mod on_sixteen_idle_workers {
    use super::*;
    use common::linux::{current_tid, wait_until_asleep};

    type Leaf<'a> = &'a (dyn Fn() + Sync);

    fn check(shape: fn(&ThreadPool, usize, Leaf)) {
        on_both_engines(move |builder| {
            let (started, tids) = mpsc::channel();
            let builder = builder.on_thread_start(move |_| started.send(current_tid()).unwrap());
            let pool = builder.num_threads(16).build();
            wait_until_asleep(&Vec::from_iter(tids.iter().take(16)));
            let (all, met) = (Barrier::new(16), Counter::new());
            shape(&pool, 16, &|| _ = (all.wait(), met.bump()));
            assert_eq!(met.get(), 16);
        });
    }

    /// A tree with `size` leaves, of which each node gives `left(size)` to its first half.
    fn tree(pool: &ThreadPool, size: usize, left: fn(usize) -> usize, leaf: Leaf) {
        if size == 1 {
            return leaf();
        }
        let half = |size| tree(pool, size, left, leaf);
        pool.fork(|| half(left(size)), || half(size - left(size)));
    }

    #[test]
    fn every_leaf_of_a_balanced_tree_gets_a_thread() {
        check(|pool, size, leaf| tree(pool, size, |size| size / 2, leaf));
    }

    #[test]
    fn every_leaf_of_a_comb_that_leans_left_gets_a_thread() {
        check(|pool, size, leaf| tree(pool, size, |size| size - 1, leaf));
    }

    #[test]
    fn every_leaf_of_a_comb_that_leans_right_gets_a_thread() {
        check(|pool, size, leaf| tree(pool, size, |_| 1, leaf));
    }

    #[test]
    fn every_item_of_a_loop_gets_a_thread() {
        check(|pool, size, leaf| pool.for_each(0..size, |_| leaf()));
    }
}

#[test]
fn a_comb_offers_more_halves_on_its_way_back_up() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (busy, taken, met) = (occupy(&pool, 1), Counter::new(), Barrier::new(2));
        // Half 2 is private at the bottom, and the caller cannot reach it from inside half 9.
        let half = |age| match age {
            0 | 1 => taken.bump(),
            2 | 9 => _ = met.wait(),
            _ => {}
        };
        with_pending(&pool, 10, &half, &|| {
            busy.open();
            eventually("both offers are taken", || taken.get() == 2);
        });
        assert_eq!(taken.get(), 2);
    });
}

#[test]
fn a_waiter_helps_with_what_descends_from_its_stolen_half() {
    on_both_engines(|builder| {
        let (pool, who) = (builder.num_threads(1).build(), || thread::current().id());
        for _ in 0..100 {
            let ((), (thief, helper)) = fork_stolen(&pool, || (), || fork_stolen(&pool, who, who));
            assert_ne!(thief, who());
            assert_eq!(helper, who());
        }
    });
}

#[test]
fn a_waiter_leaves_a_long_unrelated_job_in_the_queue() {
    on_both_engines(|builder| {
        let (pool, long) = (builder.num_threads(2).build(), Gate::new());
        let (own, job) = (pool.clone(), long.job());
        let forker = pool.submit(move || {
            // Both workers are in the fork, so the job stays queued while the first waits.
            let b = || own.submit(job).wait_timeout(Duration::from_millis(20));
            fork_stolen(&own, || (), b).1
        });
        assert!(!forker.join().unwrap());
        long.open();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_waiter_sleeps_rather_than_take_the_half_of_an_unrelated_fork() {
    use common::linux::{current_tid, wait_until_asleep};

    on_both_engines(|builder| {
        let (pool, waiter) = (builder.num_threads(1).build(), current_tid());
        let (offered, ran) = (Barrier::new(2), Counter::new());
        // The only worker holds the waiter's half while a third thread has one on offer.
        let watch = || {
            offered.wait();
            wait_until_asleep(&[waiter]);
            ran.get()
        };
        let stranger = || thread::scope(|s| s.spawn(|| pool.fork(watch, ran.job()).0).join());
        let (_, ran_meanwhile) = fork_stolen(&pool, || offered.wait(), stranger);
        assert_eq!((ran_meanwhile.unwrap(), ran.get()), (0, 1));
    });
}

#[test]
fn forks_inside_a_lock_or_a_once_lock_that_other_halves_want_complete() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(4).build();
        for _ in 0..20 {
            let (total, once) = (Mutex::new(0), OnceLock::new());
            let half = |_| {
                let first = *once.get_or_init(|| leaves(&pool, 8));
                let mut total = total.lock().unwrap();
                *total += first + leaves(&pool, 5);
            };
            with_pending(&pool, 20, &half, &|| ());
            assert_eq!(total.into_inner().unwrap(), 20 * (256 + 32));
        }
    });
}

#[test]
fn joining_the_pool_panics_in_either_half_and_works_again_afterwards() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let join = || panic_message(|| pool.join());
        let stolen = fork_stolen(&pool, join, join);
        let gate = occupy(&pool, 1);
        let kept = pool.fork(join, join);
        for message in [stolen.0, stolen.1, kept.0, kept.1] {
            assert!(message.contains("join"), "{message}");
        }
        gate.open();
        assert!(pool.join_timeout(Duration::MAX));
    });
}

#[test]
fn a_shutdown_in_either_half_only_closes_the_pool() {
    on_both_engines(|builder| {
        for in_first in [true, false] {
            let pool = builder.clone().num_threads(2).build();
            let gate = occupy(&pool, 1);
            let half = |shuts_down: bool| shuts_down.then(|| pool.shutdown());
            fork_stolen(&pool, || half(in_first), || half(!in_first));
            assert!(pool.is_closed());
            gate.open();
            pool.shutdown();
            assert_eq!(pool.stats().threads, 0);
        }
    });
}

#[test]
fn a_discard_drops_no_half_and_counts_none() {
    on_both_engines(|builder| {
        let (pool, ran) = (builder.num_threads(1).build(), Counter::new());
        let gate = occupy(&pool, 1);
        with_pending(&pool, 40, &|_| ran.bump(), &|| {
            assert_eq!(pool.shutdown_now(), 0)
        });
        assert_eq!(ran.get(), 40);
        gate.open();
    });
}

#[test]
fn a_half_from_outside_submits_and_joins_on_a_pool_of_one_worker() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let sum = || {
            let handles = [1, 2, 3].map(|n| pool.submit(move || n));
            handles
                .into_iter()
                .flat_map(|handle| handle.join())
                .sum::<i32>()
        };
        // The worker is held in `b` until `a` has joined its jobs.
        let joined = Barrier::new(2);
        let (a, b) = (|| (sum(), joined.wait()).0, || (joined.wait(), sum()).1);
        assert_eq!(fork_stolen(&pool, a, b), (6, 6));
        for _ in 0..200 {
            assert_eq!(pool.fork(sum, sum), (6, 6));
        }
        pool.join();
        assert_eq!((pool.stats().completed, pool.queued_count()), (201 * 6, 0));
    });
}

#[test]
fn halves_are_stolen_back_and_forth_far_deeper_than_a_small_stack() {
    fn bounce(pool: &ThreadPool, depth: usize) -> usize {
        match depth {
            0 => 0,
            _ => 1 + fork_stolen(pool, || (), || bounce(pool, depth - 1)).1,
        }
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).thread_stack_size(64 << 10).build();
        assert_eq!(bounce(&pool, 300), 300);
    });
}

#[test]
fn a_fork_grows_an_elastic_pool_that_has_no_worker() {
    on_both_engines(|builder| {
        let builder = builder.min_threads(0).num_threads(2);
        let pool = builder.keep_alive(Duration::from_millis(1)).build();
        for _ in 0..20 {
            eventually("no worker is left", || pool.stats().threads == 0);
            let (_, thief) = fork_stolen(&pool, || (), || pool.worker_index());
            assert!(thief.is_some());
        }
    });
}

#[test]
fn the_hooks_of_a_fixed_or_an_elastic_pool_can_fork_on_it() {
    on_both_engines(|builder| {
        for min in [0, 2] {
            let (slot, (report, reports)) = (Arc::new(OnceLock::new()), mpsc::channel());
            let built = Gate::new();
            let hook = |name: &'static str| {
                let (slot, built, report) = (Arc::downgrade(&slot), built.clone(), report.clone());
                move || {
                    built.wait();
                    let slot = slot.upgrade().unwrap();
                    report.send((name, leaves(slot.get().unwrap(), 6))).unwrap();
                }
            };
            let (start, panic, stop) = (hook("start"), hook("panic"), hook("stop"));
            let builder = builder.clone().min_threads(min).num_threads(2);
            let builder = builder
                .on_thread_start(move |_| start())
                .on_panic(move |_| panic());
            let pool = slot.get_or_init(|| builder.on_thread_stop(move |_| stop()).build());
            built.open();
            pool.execute(panic_quietly);
            pool.shutdown();
            let mut seen = Vec::from_iter(reports.try_iter());
            seen.sort();
            seen.dedup();
            assert_eq!(seen, [("panic", 64), ("start", 64), ("stop", 64)]);
        }
    });
}

#[test]
fn an_elastic_pool_whose_stop_hook_forks_comes_to_rest() {
    on_both_engines(|builder| {
        let (slot, stops) = (Arc::new(OnceLock::new()), Counter::new());
        let (own, counted) = (Arc::downgrade(&slot), stops.clone());
        let builder = builder
            .min_threads(0)
            .num_threads(1)
            .on_thread_stop(move |_| {
                assert_eq!(leaves(own.upgrade().unwrap().get().unwrap(), 3), 8);
                counted.bump();
            });
        let pool = slot.get_or_init(|| builder.keep_alive(Duration::from_millis(1)).build());
        pool.execute(|| ());
        eventually("the worker has gone", || {
            stops.get() > 0 && pool.stats().threads == 0
        });
        pool.shutdown();
        assert_eq!(stops.get(), 1);
    });
}

#[test]
fn the_destructor_of_a_thread_local_can_fork() {
    on_both_engines(|builder| {
        let (pool, (report, reports)) = (builder.num_threads(2).build(), mpsc::channel());
        let fork_at_exit = || {
            let (pool, own, report) = (pool.clone(), pool.clone(), report.clone());
            move || {
                drop_at_thread_exit(defer(move || report.send(leaves(&own, 8)).unwrap()));
                assert_eq!(leaves(&pool, 2), 4);
            }
        };
        thread::spawn(fork_at_exit()).join().unwrap();
        assert_eq!(reports.recv(), Ok(256));
        pool.execute(fork_at_exit());
        pool.shutdown();
        assert_eq!(reports.recv(), Ok(256));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_can_wait_for_a_thief_late_in_its_exit() {
    on_both_engines(|builder| {
        let (pool, (report, reports)) = (builder.num_threads(1).build(), mpsc::channel());
        let fork = move || {
            report
                .send(fork_stolen(&pool, || 1, || leaves(&pool, 10)))
                .unwrap()
        };
        thread::spawn(|| common::linux::at_late_exit(fork));
        assert_eq!(reports.recv(), Ok((1, 1024)));
    });
}

#[test]
fn threads_that_exit_with_an_invitation_queued_leave_the_pool_working() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let gate = occupy(&pool, 1);
        for _ in 0..20 {
            let pool = pool.clone();
            assert_eq!(thread::spawn(move || leaves(&pool, 3)).join().unwrap(), 8);
        }
        gate.open();
        assert_eq!(fork_stolen(&pool, || 1, || 2), (1, 2));
        pool.shutdown();
        assert_eq!(pool.stats().completed, 1);
    });
}
