//! A job that is cancelled, or run by its waiter, leaves no memory behind, wherever in the queue it was.

mod common;

use common::allocator::{Baseline, Counting, MIB};
use common::{SEGMENT, eventually, in_own_process, occupy, on_both_engines, on_engine};
use millpond::{Backend, Builder, ThreadPool};

/// An entry for each of these would pass every limit here several times over.
const MANY: usize = if cfg!(debug_assertions) {
    200_000
} else {
    2_000_000
};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs `load` on a new pool of each engine, which must never take more than 2 MiB.
fn in_flat_memory(workers: usize, load: fn(&ThreadPool)) {
    in_own_process(|| {
        on_both_engines(move |builder| {
            let (pool, baseline) = (builder.num_threads(workers).build(), Baseline::now());
            load(&pool);
            let peak = baseline.peak_growth();
            assert!(peak < 2 * MIB, "{peak} bytes");
            pool.shutdown();
        });
    });
}

#[test]
fn jobs_submit_and_join_behind_a_job_that_waits() {
    in_flat_memory(1, |pool| {
        let parents = [(); 3].map(|()| {
            let own = pool.clone();
            pool.submit(move || {
                (0..MANY)
                    .map(|n| own.submit(move || n).join().unwrap())
                    .max()
            })
        });
        for parent in parents {
            assert_eq!(parent.join().unwrap(), Some(MANY - 1));
        }
    });
}

/// A worker that is preempted while it is pinned holds back the other's segments for its time slice, so
/// this allows for a few of those.
#[test]
fn two_workers_submit_and_join_behind_a_job_that_waits() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(2).build(), Baseline::now());
            for _ in 0..3 {
                let own = pool.clone();
                pool.execute(move || (0..2 * MANY).for_each(|_| own.submit(|| ()).join().unwrap()));
            }
            pool.join();
            assert_eq!(pool.stats().completed, 3 + 6 * MANY);
            let peak = baseline.peak_growth();
            assert!(peak < 12 * MIB, "{peak} bytes");
        });
    });
}

#[test]
fn recursion_by_submit_and_join_takes_memory_by_its_depth() {
    fn fib(pool: &ThreadPool, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let own = pool.clone();
        let other = pool.submit(move || fib(&own, n - 2));
        fib(pool, n - 1) + other.join().unwrap()
    }

    in_flat_memory(1, |pool| {
        let own = pool.clone();
        assert_eq!(pool.submit(move || fib(&own, 27)).join().unwrap(), 196_418);
    });
}

#[test]
fn jobs_of_every_kind_are_cancelled_behind_a_job_that_waits() {
    in_flat_memory(1, |pool| {
        let (gate, keyed) = (occupy(pool, 1), pool.keyed());
        pool.execute(|| ());
        assert!((0..MANY).all(|_| pool.submit(|| ()).cancel()));
        assert!((0..MANY).all(|key| keyed.submit(key, || ()).cancel()));
        pool.scope(|s| assert!((0..MANY).all(|_| s.spawn(|| ()).cancel())));
        for _ in 0..MANY / 100 {
            pool.scope(|s| {
                (0..100).for_each(|_| _ = s.spawn(|| ()));
                s.cancel();
            });
        }
        gate.open();
    });
}

#[test]
fn a_nested_scope_joins_its_jobs_behind_one_that_waits() {
    in_flat_memory(1, |pool| {
        let own = pool.clone();
        let owner = pool.submit(move || {
            own.scope(|s| {
                (0..20).for_each(|_| _ = s.spawn(|| ()));
                (0..MANY).for_each(|_| s.spawn(|| ()).join().unwrap());
            });
        });
        owner.join().unwrap();
    });
}

#[test]
fn a_backlog_that_is_cancelled_in_any_order_is_freed_while_the_workers_are_blocked() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            let (gate, baseline) = (occupy(&pool, 1), Baseline::now());
            pool.execute(|| ());
            let mut handles = Vec::from_iter((0..MANY).map(|_| pool.submit(|| ())));
            pool.execute(|| ());
            fastrand::Rng::with_seed(7).shuffle(&mut handles);
            assert!(handles.into_iter().all(|handle| handle.cancel()));
            assert!(baseline.growth() < 2 * MIB, "{} bytes", baseline.growth());
            gate.open();
            pool.join();
            assert_eq!(pool.stats().completed, 3);
        });
    });
}

/// Each pool runs a backlog of `jobs` that capture `BYTES` each.
fn rest_after_backlogs<const BYTES: usize>(builder: Builder, pools: usize, jobs: usize) {
    let pools = Vec::from_iter((0..pools).map(|_| builder.clone().num_threads(1).build()));
    pools.iter().for_each(|pool| occupy(pool, 1).open());
    let baseline = Baseline::now();
    for pool in &pools {
        let (gate, capture) = (occupy(pool, 1), [0_u8; BYTES]);
        (0..jobs).for_each(|_| pool.execute(move || _ = std::hint::black_box(capture)));
        gate.open();
        pool.join();
    }
    eventually("at most 512 KiB is kept", || baseline.growth() <= MIB / 2);
}

#[test]
fn idle_pools_keep_at_most_512_kib_between_them() {
    in_own_process(|| {
        on_both_engines(|builder| {
            for jobs in [8 * SEGMENT, 8000] {
                rest_after_backlogs::<8>(builder.clone(), 8, jobs);
                rest_after_backlogs::<100>(builder.clone(), 8, jobs);
            }
            rest_after_backlogs::<8>(builder, 1, 10 * MANY);
        });
    });
}

#[test]
fn an_idle_pool_keeps_nothing_of_a_huge_backlog_that_was_cancelled() {
    in_own_process(|| {
        on_engine(Backend::LockFree, |builder| {
            let pool = builder.num_threads(1).build();
            let (gate, baseline) = (occupy(&pool, 1), Baseline::now());
            // Each segment has one job that is cancelled last, so that all are in the index at once.
            let last_of_each = |_| {
                assert!((1..SEGMENT).all(|_| pool.submit(|| ()).cancel()));
                pool.submit(|| ())
            };
            let handles = Vec::from_iter((0..5000).map(last_of_each));
            assert!(handles.into_iter().all(|handle| handle.cancel()));
            gate.open();
            eventually("the index is freed", || {
                baseline.growth() < MIB / 2 - 5000 * 16
            });
        });
    });
}
