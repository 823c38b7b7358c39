//! What the pool allocates, as seen by a counting global allocator.
//!
//! `cargo test --release --test memory` runs the long tests with ten million jobs.

mod common;

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use common::allocator::{ALLOCATIONS, Baseline, Counting, MIB};
use common::waiting::Task;
use common::{
    Counter, Gate, SEGMENT, eventually, in_own_process, occupy, on_both_engines, on_engine,
};
use millpond::{Backend, Builder, ThreadPool};

/// The most that one surviving job or handle, or one sleeping thread, may keep alive.
const CHUNK: usize = 4096;

/// Enough jobs that even a few bytes kept for each would pass every limit here.
const MANY: usize = if cfg!(debug_assertions) {
    500_000
} else {
    10_000_000
};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Submits `jobs` closures that capture `BYTES` bytes each.
fn submit<const BYTES: usize>(pool: &ThreadPool, jobs: usize) {
    for _ in 0..jobs {
        let capture = [0_u8; BYTES];
        pool.execute(move || {
            black_box(capture);
        });
    }
}

/// Queues a burst that is sure to take several times the 2 MiB allowed at rest, then releases it.
fn burst(pool: &ThreadPool, free_workers: usize, baseline: &Baseline) {
    let gate = occupy(pool, free_workers);
    submit::<16>(pool, 200_000);
    assert!(baseline.growth() > 4 * MIB);
    gate.open();
}

#[test]
fn a_small_job_makes_no_allocation_of_its_own() {
    const SEGMENTS: usize = 200;

    in_own_process(|| {
        on_engine(Backend::LockFree, |builder| {
            let pool = builder.num_threads(1).build();
            let gate = occupy(&pool, 1);

            let before = ALLOCATIONS.load(Relaxed);
            submit::<0>(&pool, SEGMENTS / 2 * SEGMENT);
            submit::<48>(&pool, SEGMENTS / 2 * SEGMENT);
            let queueing = ALLOCATIONS.load(Relaxed) - before;
            assert!(queueing <= SEGMENTS + 16, "{queueing} to queue the jobs");

            // Retiring a segment may allocate a record for the epoch collector.
            gate.open();
            pool.join();
            let running = ALLOCATIONS.load(Relaxed) - before - queueing;
            assert!(running <= SEGMENTS + 16, "{running} to run the jobs");
        });
    });
}

#[test]
fn a_small_message_makes_no_allocation_of_its_own() {
    const MESSAGES: usize = 100 * SEGMENT;
    // The queue takes a segment now and then, and the epoch collector a record for each.
    const FOR_THE_QUEUE: usize = 2 * MESSAGES / SEGMENT + 32;

    in_own_process(|| {
        on_both_engines(|builder| {
            let factory = |_| Ok(|message: [u64; 6]| _ = black_box(message));
            let pool = builder.num_threads(1).build_handlers(factory).unwrap();

            let before = ALLOCATIONS.load(Relaxed);
            (0..MESSAGES).for_each(|_| pool.send([7; 6]).unwrap());
            pool.join();
            let made = ALLOCATIONS.load(Relaxed) - before;
            assert_eq!(pool.stats().completed, MESSAGES);
            assert!(made <= FOR_THE_QUEUE, "{made} for {MESSAGES} messages");
        });
    });
}

/// Few enough jobs at a time that a pool at rest may keep all their chunks.
const GROUP: usize = 100;
const GROUPED_JOBS: usize = GROUP * SEGMENT;

/// The queue takes a segment now and then, and the epoch collector a record for each.
const FOR_THE_QUEUE: usize = 2 * GROUPED_JOBS / SEGMENT + 32;

/// Counts the allocations of `GROUPED_JOBS` jobs, of which `group` runs `GROUP` at each call.
fn allocations_in_groups(mut group: impl FnMut()) -> usize {
    let before = ALLOCATIONS.load(Relaxed);
    (0..GROUPED_JOBS / GROUP).for_each(|_| group());
    ALLOCATIONS.load(Relaxed) - before
}

#[track_caller]
fn assert_reuses_its_memory(bytes: usize, group: impl FnMut()) {
    let made = allocations_in_groups(group);
    // The first group has no chunks to reuse.
    assert!(
        made <= FOR_THE_QUEUE + GROUP,
        "{made} for {GROUPED_JOBS} jobs of {bytes} bytes"
    );
}

#[test]
fn closures_and_messages_of_up_to_1_kib_stay_out_of_the_allocator() {
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Aligned {
        _bytes: [u8; 1024],
    }

    fn check<T: Copy + Send + 'static>(builder: &Builder, value: T) {
        let pool = builder.clone().build();
        assert_reuses_its_memory(size_of::<T>(), || {
            (0..GROUP).for_each(|_| pool.execute(move || _ = black_box(value)));
            pool.join();
        });

        let factory = |_| Ok(|message: T| _ = black_box(message));
        let pool = builder.clone().build_handlers(factory).unwrap();
        assert_reuses_its_memory(size_of::<T>(), || {
            (0..GROUP).for_each(|_| pool.send(value).unwrap());
            pool.join();
        });
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            let builder = builder.num_threads(1);
            check(&builder, [7_u8; 49]);
            check(&builder, 7_u128);
            check(&builder, Aligned { _bytes: [7; 1024] });
        });
    });
}

#[test]
fn a_job_with_a_handle_usually_makes_no_allocation() {
    fn check<const BYTES: usize>(pool: &ThreadPool) {
        let (capture, mut handles) = ([7_u8; BYTES], Vec::with_capacity(GROUP));
        assert_reuses_its_memory(BYTES, || {
            handles.extend((0..GROUP).map(|_| pool.submit(move || capture)));
            pool.join();
            (handles.drain(..)).for_each(|handle| assert_eq!(handle.join().unwrap(), capture));
        });
        pool.scope(|s| {
            assert_reuses_its_memory(BYTES, || {
                (0..GROUP).for_each(|_| drop(s.spawn(move || capture)));
                pool.join();
            });
        });
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            check::<0>(&pool);
            check::<1024>(&pool);
        });
    });
}

#[test]
fn a_job_with_a_handle_makes_at_most_one_allocation() {
    #[track_caller]
    fn check(group: impl FnMut()) {
        let made = allocations_in_groups(group);
        assert!(
            made <= GROUPED_JOBS + FOR_THE_QUEUE,
            "{made} for {GROUPED_JOBS} jobs"
        );
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            // Here the handle usually has to wait.
            let capture = [7_u8; 500];
            check(|| {
                for _ in 0..GROUP {
                    assert_eq!(pool.submit(move || capture).join().unwrap(), capture);
                }
            });

            // A growing backlog has no chunks to reuse.
            let gate = occupy(&pool, 1);
            check(|| (0..GROUP).for_each(|_| drop(pool.submit(move || capture))));
            gate.open();
            pool.join();

            let too_large = [7_u8; CHUNK];
            check(|| {
                (0..GROUP).for_each(|_| drop(pool.submit(move || too_large)));
                pool.join();
            });
        });
    });
}

#[test]
fn one_handle_kept_in_every_thousand_holds_at_most_one_chunk() {
    const KEPT: usize = MANY / 1000;

    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, mut kept) = (builder.num_threads(1).build(), Vec::with_capacity(KEPT));
            let baseline = Baseline::now();
            for n in 0..KEPT {
                kept.push(pool.submit(move || n));
                (1..1000).for_each(|_| drop(pool.submit(move || n)));
                pool.join();
            }
            let bytes = baseline.peak_growth();
            assert!(
                bytes < KEPT * CHUNK + MIB,
                "{bytes} bytes for {KEPT} handles"
            );

            assert!(kept.into_iter().map(|h| h.join().unwrap()).eq(0..KEPT));
            eventually("under 1 MiB is kept", || baseline.growth() < MIB);
        });
    });
}

#[test]
fn one_job_in_every_thousand_that_waits_in_a_blocked_pool_holds_at_most_one_chunk() {
    const WAITING: usize = MANY / 1000;
    // The mutex engine's deque may have room for twice its jobs, and is copied as it grows.
    const ENTRY: usize = 3 * 64;

    in_own_process(|| {
        on_both_engines(|builder| {
            let builder = builder.num_threads(1);
            let (running, blocked) = (builder.clone().build(), builder.build());
            let (gate, baseline) = (occupy(&blocked, 1), Baseline::now());
            for _ in 0..WAITING {
                submit::<128>(&blocked, 1);
                submit::<128>(&running, 999);
                running.join();
            }
            let (bytes, limit) = (baseline.peak_growth(), WAITING * (CHUNK + ENTRY) + MIB);
            assert!(bytes < limit, "{bytes} bytes for {WAITING} jobs");

            gate.open();
            blocked.join();
            eventually("under 2 MiB is kept", || baseline.growth() < 2 * MIB);
        });
    });
}

#[test]
fn a_long_scope_with_few_jobs_outstanding_runs_in_flat_memory() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(1).build(), Baseline::now());
            let ran = Counter::new();
            pool.scope(|s| {
                for _ in 0..MANY / GROUP {
                    (1..GROUP).for_each(|_| drop(s.spawn(|| ran.bump())));
                    // The only worker takes this job last.
                    s.spawn(|| ran.bump()).join().unwrap();
                }
            });
            assert_eq!(ran.get(), MANY);
            let bytes = baseline.peak_growth();
            assert!(bytes < MIB, "{bytes} bytes");
        });
    });
}

#[test]
fn a_thread_that_submitted_and_sleeps_keeps_at_most_one_chunk_until_it_ends() {
    // Their chunks are several times what the process keeps for reuse.
    const THREADS: usize = 500;

    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, at_start) = (builder.num_threads(1).build(), Baseline::now());
            let (start, submitted) = (Barrier::new(THREADS + 1), Barrier::new(THREADS + 1));
            thread::scope(|threads| {
                // The threads pass each barrier twice, and are measured in between.
                let sleeper = || {
                    start.wait();
                    start.wait();
                    submit::<128>(&pool, 1);
                    drop(pool.submit(|| {}));
                    submitted.wait();
                    submitted.wait();
                };
                let sleepers = Vec::from_iter((0..THREADS).map(|_| threads.spawn(sleeper)));
                start.wait();
                let baseline = Baseline::now();
                start.wait();
                submitted.wait();
                pool.join();
                let bytes = baseline.growth();
                submitted.wait();
                // The end of a scope does not wait for the destructors of thread-locals.
                sleepers
                    .into_iter()
                    .for_each(|sleeper| sleeper.join().unwrap());
                assert!(bytes < THREADS * (CHUNK + 1024), "{bytes} bytes");
            });
            eventually("under 1 MiB is kept", || at_start.growth() < MIB);
        });
    });
}

#[test]
fn the_chunks_of_a_burst_are_given_back_whoever_releases_them() {
    // Large jobs, and so few entries: the queue keeps its own memory until a worker is at rest.
    const JOBS: usize = 5_000;

    in_own_process(|| {
        on_both_engines(|builder| {
            for workers in [1, 8] {
                let baseline = Baseline::now();
                let pool = builder.clone().num_threads(workers).build();
                let backlog = |pool: &ThreadPool| {
                    let gate = occupy(pool, workers);
                    submit::<1024>(pool, JOBS);
                    assert!(baseline.growth() > 4 * MIB);
                    gate
                };
                let is_given_back = || baseline.growth() < 2 * MIB;

                backlog(&pool).open();
                pool.join();
                eventually("workers at rest give them back", is_given_back);

                let handles = Vec::from_iter((0..JOBS).map(|_| pool.submit(|| [7_u8; 1024])));
                pool.join();
                assert!(baseline.growth() > 4 * MIB);
                drop(handles);
                eventually("the holder of the handles gives them back", is_given_back);

                let gate = backlog(&pool);
                assert_eq!(pool.shutdown_now(), JOBS);
                eventually("a discard gives them back", is_given_back);
                gate.open();

                let pool = builder.clone().num_threads(workers).build();
                backlog(&pool).open();
                pool.shutdown();
                eventually("workers that exit give them back", is_given_back);
            }
        });
    });
}

#[test]
fn waits_that_are_given_up_and_jobs_that_are_cancelled_leave_nothing_behind() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).queue_capacity(1).build();
            let (gate, baseline) = (occupy(&pool, 1), Baseline::now());
            let mut handle = pool.submit(|| {});
            for _ in 0..20_000 {
                Task::pending_on(&mut handle);
                Task::pending_on(&mut Box::pin(pool.submit_async(|| {})));
                assert!(!handle.wait_timeout(Duration::ZERO));
                assert!(!pool.join_timeout(Duration::ZERO));
                assert!(pool.execute_timeout(|| {}, Duration::ZERO).is_err());
            }
            assert!(baseline.growth() < MIB / 16, "{} bytes", baseline.growth());

            gate.open();
            for _ in 0..5000 {
                let capture = [0_u8; 1024];
                pool.submit(move || capture).cancel();
            }
            pool.join();
            eventually("under 1 MiB is kept", || baseline.growth() < MIB);
        });
    });
}

#[test]
fn a_waiting_small_job_takes_at_most_72_bytes_however_long_the_queue() {
    in_own_process(|| {
        on_engine(Backend::LockFree, |builder| {
            let baseline = Baseline::now();
            let pool = builder.num_threads(1).build();

            // Never opened: running the jobs would take seconds, and the process is about to end.
            let _gate = occupy(&pool, 1);
            for waiting in [1_000_000, 10_000_000] {
                submit::<16>(&pool, waiting - pool.queued_count());
                assert_eq!(pool.queued_count(), waiting);
                let bytes = baseline.growth();
                assert!(bytes <= 72 * waiting, "{bytes} bytes for {waiting} jobs");
            }
        });
    });
}

#[test]
fn a_pool_at_rest_gives_back_the_memory_of_each_burst() {
    in_own_process(|| {
        on_both_engines(|builder| {
            for workers in [1, 8] {
                let baseline = Baseline::now();
                let pool = builder.clone().num_threads(workers).build();
                for _ in 0..2 {
                    burst(&pool, workers, &baseline);
                    pool.join();
                    eventually("under 2 MiB is kept", || baseline.growth() < 2 * MIB);
                }
            }
        });
    });
}

// A thread that has used the queue and then blocks must not hold back reclamation.
#[test]
fn producers_that_live_on_do_not_keep_the_memory_of_a_burst() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let baseline = Baseline::now();
            let pool = builder.num_threads(2).build();
            let (workers, producers) = (occupy(&pool, 2), Gate::new());
            for _ in 0..4 {
                let (pool, producers) = (pool.clone(), producers.clone());
                thread::spawn(move || {
                    submit::<16>(&pool, 50_000);
                    producers.wait();
                });
            }
            producers.wait_for_arrivals(4);
            assert!(baseline.growth() > 4 * MIB);

            workers.open();
            pool.join();
            eventually("under 2 MiB is kept", || baseline.growth() < 2 * MIB);
            producers.open();
        });
    });
}

#[test]
fn memory_stays_level_while_one_job_blocks_and_falls_after_a_burst() {
    // Without reclamation, even the smaller number would hold 30 times the limit.
    const JOBS: usize = if cfg!(debug_assertions) {
        1_000_000
    } else {
        10_000_000
    };
    const BACKLOG: usize = 1000;

    in_own_process(|| {
        on_both_engines(|builder| {
            let baseline = Baseline::now();
            let pool = builder.num_threads(2).build();
            let blocked = occupy(&pool, 1);

            for batch in 0..JOBS / BACKLOG {
                submit::<16>(&pool, BACKLOG);
                let bytes = baseline.growth();
                assert!(bytes < 2 * MIB, "{bytes} bytes after batch {batch}");
                while pool.queued_count() > BACKLOG {
                    thread::yield_now();
                }
            }

            burst(&pool, 1, &baseline);
            blocked.open();
            pool.join();
            eventually("under 2 MiB is kept", || baseline.growth() < 2 * MIB);
        });
    });
}

#[test]
fn memory_does_not_grow_with_the_number_of_dropped_pools() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let baseline = Baseline::now();
            for _ in 0..1000 {
                let pool = builder.clone().num_threads(2).build();
                submit::<16>(&pool, SEGMENT);
                submit::<100>(&pool, 16);
                pool.join();
            }
            // The epoch collector holds the records of some ended threads, up to about 200 KiB.
            eventually("the pools are freed", || baseline.growth() < MIB / 2);
        });
    });
}

#[test]
fn an_open_scope_keeps_neither_a_burst_nor_large_results() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            let baseline = Baseline::now();
            pool.scope(|s| {
                let gate = occupy(&pool, 1);
                (0..50_000).for_each(|_| drop(s.spawn(|| ())));
                gate.open();
                eventually("the burst is freed", || baseline.growth() < 2 * MIB);

                for _ in s.map(0..300, |_| [1_u8; 32 << 10]).look_ahead(2) {
                    assert!(baseline.growth() < 3 * MIB);
                }
            });
        });
    });
}

#[test]
fn the_only_worker_joins_its_own_jobs_in_flat_memory() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(1).build(), Baseline::now());
            let own = pool.clone();
            let looping = pool.submit(move || {
                for _ in 0..MANY / 2 {
                    let (first, second) = (own.submit(|| 1), own.submit(|| 2));
                    assert_eq!((second.join().unwrap(), first.join().unwrap()), (2, 1));
                }
                own.queued_count()
            });
            assert_eq!(looping.join().unwrap(), 0);
            assert!(
                baseline.peak_growth() < 2 * MIB,
                "{} bytes",
                baseline.peak_growth()
            );
        });
    });
}

#[test]
fn a_discard_needs_no_memory_for_the_backlog() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            let gate = occupy(&pool, 1);
            submit::<16>(&pool, MANY);
            let baseline = Baseline::now();
            assert_eq!(pool.shutdown_now(), MANY);
            assert!(
                baseline.peak_growth() < MIB,
                "{} bytes",
                baseline.peak_growth()
            );
            gate.open();
        });
    });
}

// The collector visits each of its records to advance the epoch, and a record takes 2 KiB.
#[test]
fn threads_that_once_submitted_leave_no_record_in_the_epoch_collector() {
    const THREADS: usize = 200;
    // Threads that are all in mid-submit at once do need a record each, until the next collection.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    in_own_process(|| {
        on_engine(Backend::LockFree, |builder| {
            let pool = builder.num_threads(1).build();
            let (start, submitted) = (Gate::new(), Gate::new());
            for _ in 0..THREADS {
                let (pool, start, submitted) = (pool.clone(), start.clone(), submitted.clone());
                thread::spawn(move || {
                    start.wait();
                    let turn = ONE_AT_A_TIME.lock().unwrap();
                    pool.execute(|| {});
                    drop(turn);
                    submitted.wait();
                });
            }
            start.wait_for_arrivals(THREADS);
            let baseline = Baseline::now();
            start.open();
            submitted.wait_for_arrivals(THREADS);
            assert!(
                baseline.growth() < THREADS * 1024,
                "{} bytes",
                baseline.growth()
            );
            submitted.open();
        });
    });
}

#[test]
fn forks_and_loops_allocate_only_for_results_once_their_thread_has_forked_and_looped() {
    fn leaves(pool: &ThreadPool, depth: u32) -> usize {
        if depth == 0 {
            return 1;
        }
        let (left, right) = pool.fork(|| leaves(pool, depth - 1), || leaves(pool, depth - 1));
        left + right
    }

    fn allocations(pool: &ThreadPool) -> usize {
        leaves(pool, 10);
        pool.for_each(0..10, drop);
        let before = ALLOCATIONS.load(Relaxed);
        assert_eq!(leaves(pool, 17), 1 << 17);
        (0..10_000).for_each(|n| assert_eq!(pool.fork(|| n, || [n; 100]).0, n));
        (0..1_000).for_each(|len| pool.for_each(0..len, drop));
        ALLOCATIONS.load(Relaxed) - before
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            let own = pool.clone();
            let gate = occupy(&pool, 1);
            // The harness and the watchdog allocate as they begin to wait.
            #[cfg(target_os = "linux")]
            {
                use common::linux::{current_tid, threads_since, wait_until_asleep};
                wait_until_asleep(&threads_since(&[current_tid()].into()));
            }
            assert_eq!(allocations(&pool), 0, "from outside");
            let before = ALLOCATIONS.load(Relaxed);
            assert_eq!(
                pool.map_reduce(0..100_000, |_| 1, |a, b| a + b),
                Some(100_000)
            );
            assert!(ALLOCATIONS.load(Relaxed) - before <= 8);
            gate.open();
            // Invitations take a segment now and then, and a thief needs levels of its own.
            let shared = allocations(&pool);
            assert!(shared < 200, "{shared} with a thief");

            let start = Gate::new();
            let started = start.job();
            let on_worker = pool.submit(move || (started(), allocations(&own)).1);
            start.wait_for_arrivals(1);
            start.open();
            eventually("the job has ended", || on_worker.is_finished());
            assert_eq!(on_worker.join().unwrap(), 0, "on a worker");
            pool.shutdown();
        });
    });
}

#[test]
fn recursion_by_nested_scopes_takes_memory_by_its_depth() {
    fn fib(pool: &ThreadPool, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let (mut a, mut b) = (0, 0);
        pool.scope(|s| {
            s.spawn(|| a = fib(pool, n - 1));
            s.spawn(|| b = fib(pool, n - 2));
        });
        a + b
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            for workers in [1, 2] {
                let pool = builder.clone().num_threads(workers).build();
                let baseline = Baseline::now();
                // A queue entry for each of its 150,000 jobs would take 9 MiB.
                assert_eq!(fib(&pool, 24), 46_368);
                let bytes = baseline.peak_growth();
                assert!(bytes < MIB, "{bytes} bytes on {workers} workers");
            }
        });
    });
}

#[test]
fn a_nested_scope_on_the_only_worker_joins_its_jobs_in_flat_memory() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, baseline) = (builder.num_threads(1).build(), Baseline::now());
            let own = pool.clone();
            let looping = pool.submit(move || {
                own.scope(|s| {
                    for _ in 0..MANY / 10 {
                        let (first, second) = (s.spawn(|| 1), s.spawn(|| 2));
                        assert_eq!((second.join().unwrap(), first.join().unwrap()), (2, 1));
                    }
                    assert_eq!(s.map(0..MANY / 10, |n| n).count(), MANY / 10);
                    own.queued_count()
                })
            });
            assert_eq!(looping.join().unwrap(), 0);
            let bytes = baseline.peak_growth();
            assert!(bytes < 2 * MIB, "{bytes} bytes");
        });
    });
}
