//! What timers and keys allocate, as seen by a counting global allocator.
//!
//! `cargo test --release --test held_memory` runs the long tests with a million timers or keys.

mod common;

use std::time::Duration;

use common::allocator::{Baseline, Counting, MIB};
use common::{Counter, eventually, in_own_process, occupy, on_both_engines, on_engine};
use millpond::{Backend, Builder, JobHandle, Keyed, ThreadPool};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const HOUR: Duration = Duration::from_secs(3600);

/// Enough that a word kept for each would pass `FLAT`.
const MANY: usize = if cfg!(debug_assertions) {
    50_000
} else {
    1_000_000
};
const FLAT: usize = MIB / 4;

type Submit = fn(&ThreadPool, &Keyed<usize>, usize) -> Option<JobHandle<()>>;

/// Takes the chunks that the process keeps for reuse, so that the next jobs pay for their own.
fn use_up_spare_chunks(builder: Builder) -> impl Sized {
    let pool = builder.num_threads(1).build();
    let handles = Vec::from_iter((0..1000).map(|_| pool.submit(|| [0_u8; 1024])));
    pool.shutdown();
    handles
}

/// Checks what the jobs of `submit` cost while they wait, at two sizes, and that this is given back.
/// Of the `limit`, `in_queue` bytes are for an entry in the queue, whose memory only a worker frees.
fn assert_each_takes_at_most(limit: usize, in_queue: usize, builder: Builder, submit: Submit) {
    for jobs in [3_000, 30_000] {
        let _chunks = use_up_spare_chunks(builder.clone());
        let pool = builder.clone().num_threads(1).build();
        let (keyed, gate) = (pool.keyed(), occupy(&pool, 1));
        let mut handles = Vec::with_capacity(jobs);
        let baseline = Baseline::now();
        handles.extend((0..jobs).filter_map(|n| submit(&pool, &keyed, n)));
        let each = baseline.growth() / jobs;
        assert!(each <= limit, "{each} bytes for each of {jobs} jobs");
        assert_eq!(pool.stats().queued + pool.stats().scheduled, jobs);

        // A cancel frees its job at once, with no help from a worker.
        let has_handles = !handles.is_empty();
        assert!(handles.drain(..).all(|handle| handle.cancel()));
        assert!(!has_handles || baseline.growth() < 2 * MIB + jobs * in_queue);
        gate.open();
        pool.join();
        eventually("under 2 MiB is kept", || baseline.growth() < 2 * MIB);
        pool.shutdown();
    }
}

fn assert_each_takes_at_most_256_bytes(submit: Submit) {
    in_own_process(|| {
        on_both_engines(move |builder| assert_each_takes_at_most(256, 0, builder, submit))
    });
}

#[test]
fn a_pending_timer_takes_at_most_256_bytes() {
    assert_each_takes_at_most_256_bytes(|pool, _, _| Some(pool.submit_after(HOUR, || {})));
}

#[test]
fn a_job_that_waits_for_the_only_key_takes_at_most_256_bytes() {
    assert_each_takes_at_most_256_bytes(|_, keyed, _| Some(keyed.submit(0, || {})));
}

#[test]
fn a_job_that_waits_for_one_of_100_keys_takes_at_most_256_bytes() {
    assert_each_takes_at_most_256_bytes(|_, keyed, n| Some(keyed.submit(n % 100, || {})));
}

fn assert_each_with_own_key_takes_at_most(bytes: usize, submit: Submit) {
    // Each key has an entry in the queue, and the mutex engine's may have room for twice its entries.
    const ENTRY: usize = 64;

    in_own_process(|| {
        for (backend, spare) in [(Backend::LockFree, 0), (Backend::Mutex, ENTRY)] {
            on_engine(backend, move |builder| {
                assert_each_takes_at_most(bytes + spare, ENTRY + spare, builder, submit);
            });
        }
    });
}

#[test]
fn a_job_with_a_key_of_its_own_takes_at_most_256_bytes_and_the_spare_room_of_a_deque() {
    assert_each_with_own_key_takes_at_most(256, |_, keyed, n| {
        keyed.execute(n, || {});
        None
    });
}

/// Such a job needs a task, a record for its key and an entry in the queue.
#[test]
fn a_job_with_a_handle_and_a_key_of_its_own_takes_at_most_384_bytes_and_the_spare_room_of_a_deque()
{
    assert_each_with_own_key_takes_at_most(384, |_, keyed, n| Some(keyed.submit(n, || {})));
}

/// Cancels `MANY` jobs behind one that stays, so that none is freed just for being first in line.
fn assert_cancels_in_flat_memory(submit: fn(&ThreadPool, &Keyed<usize>, usize) -> JobHandle<()>) {
    in_own_process(|| {
        on_both_engines(move |builder| {
            let pool = builder.num_threads(1).build();
            let (keyed, gate) = (pool.keyed(), occupy(&pool, 1));
            let _first = submit(&pool, &keyed, 0);
            let baseline = Baseline::now();
            assert!((1..=MANY).all(|n| submit(&pool, &keyed, n).cancel()));
            let bytes = baseline.peak_growth();
            assert!(bytes < FLAT, "{bytes} bytes");
            assert_eq!(pool.shutdown_now(), 1);
            gate.open();
            pool.shutdown();
        });
    });
}

#[test]
fn distant_timers_that_are_each_cancelled_take_flat_memory() {
    assert_cancels_in_flat_memory(|pool, _, n| match n % 3 {
        0 => pool.submit_after(HOUR, || {}),
        1 => pool.submit_after(Duration::MAX, || {}),
        _ => pool.submit_every(HOUR, || {}),
    });
}

#[test]
fn jobs_of_one_key_that_are_each_cancelled_take_flat_memory() {
    assert_cancels_in_flat_memory(|_, keyed, _| keyed.submit(0, || {}));
}

#[test]
fn keys_that_are_used_once_are_freed() {
    const BATCH: usize = 250;

    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, ran) = (builder.num_threads(2).build(), Counter::new());
            let (keyed, baseline) = (pool.keyed(), Baseline::now());
            for batch in 0..MANY / BATCH {
                // A key that owns memory shows if it outlives its record.
                (0..BATCH).for_each(|n| keyed.execute(Box::new([batch, n, 0, 0]), ran.job()));
                pool.join();
            }
            assert_eq!(ran.get(), MANY);
            eventually("the keys are freed", || baseline.growth() < MIB);
        });
    });
}

/// Makes many long-lived things, each among enough short jobs to fill a chunk, and returns the bytes for each.
fn bytes_among_short_jobs<T>(builder: Builder, make: impl Fn(&ThreadPool) -> T) -> usize {
    const KEPT: usize = 4000;
    let pool = builder.num_threads(1).build();
    let mut kept = Vec::with_capacity(KEPT);
    let baseline = Baseline::now();
    // The first half are all made before any has run.
    let busy = occupy(&pool, 1);
    for n in 0..KEPT {
        kept.push(make(&pool));
        (0..40).for_each(|_| drop(pool.submit(|| ())));
        if n == KEPT / 2 {
            busy.open();
        }
    }
    pool.join();
    let at_rest = || baseline.growth() < 5 * MIB / 2;
    eventually(
        "the pool has given back what the short jobs needed",
        at_rest,
    );
    let with_kept = baseline.growth();
    pool.shutdown_now();
    drop(kept);
    (with_kept - baseline.growth().min(with_kept)) / KEPT
}

#[test]
fn a_timer_among_short_jobs_takes_at_most_256_bytes() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let bytes = bytes_among_short_jobs(builder, |pool| pool.submit_after(HOUR, || ()));
            assert!((1..=256).contains(&bytes), "{bytes}");
        });
    });
}

#[cfg(feature = "futures")]
#[test]
fn a_pending_future_among_short_jobs_takes_little_more_than_its_own_size() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let bytes = bytes_among_short_jobs(builder, |pool| pool.spawn_future(pool.sleep(HOUR)));
            assert!((1..=320).contains(&bytes), "{bytes}");
        });
    });
}

#[cfg(feature = "futures")]
#[test]
fn a_pending_future_keeps_nothing_of_a_job_that_it_has_awaited() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let bytes = bytes_among_short_jobs(builder, |pool| {
                let (own, sleep) = (pool.clone(), pool.sleep(HOUR));
                pool.spawn_future(async move {
                    (0..40).for_each(|_| drop(own.submit(|| ())));
                    own.submit(|| ()).await.unwrap();
                    sleep.await;
                })
            });
            assert!((1..=512).contains(&bytes), "{bytes}");
        });
    });
}
