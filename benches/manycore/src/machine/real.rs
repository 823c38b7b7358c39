//! The machine that the program runs on. Each thread counts its own jobs, so that counting shares no cache line.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use crossbeam_utils::CachePadded;

#[derive(Default)]
struct Progress {
    jobs: AtomicU64,
    last_job_done: AtomicU64,
}

static THREADS: Mutex<Vec<&CachePadded<Progress>>> = Mutex::new(Vec::new());

thread_local! {
    static PROGRESS: &'static Progress = {
        let progress = &*Box::leak(Box::default());
        THREADS.lock().unwrap().push(progress);
        progress
    };
}

/// From the fastest of many trials, which is the one that nothing interrupted.
static STEPS_PER_MILLISECOND: LazyLock<u64> = LazyLock::new(|| {
    const STEPS: u64 = 20_000;
    let trial = |_| {
        let start = now();
        compute(STEPS);
        now() - start
    };
    STEPS * 1_000_000 / (0..100).map(trial).min().unwrap()
});

/// Each step waits for the last one's multiply, so its time hardly depends on the code around it.
#[inline(never)]
fn compute(steps: u64) {
    black_box((0..steps).fold(black_box(3_u64), |n, _| n.wrapping_mul(n) | 2));
}

/// Computes for about this long. It does not watch the clock, which would count a preemption as work.
pub fn work(nanos: u64) {
    compute(nanos * *STEPS_PER_MILLISECOND / 1_000_000);
}

pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

pub fn job_done() {
    PROGRESS.with(|progress| {
        progress.last_job_done.store(now(), Relaxed);
        // Release: pairs with the Acquire in `jobs_done`, and publishes the time.
        progress
            .jobs
            .store(progress.jobs.load(Relaxed) + 1, Release);
    });
}

pub fn jobs_done() -> u64 {
    let threads = THREADS.lock().unwrap();
    threads.iter().map(|thread| thread.jobs.load(Acquire)).sum()
}

pub fn last_job_done() -> u64 {
    let threads = THREADS.lock().unwrap();
    let times = threads
        .iter()
        .map(|thread| thread.last_job_done.load(Relaxed));
    times.max().unwrap_or(0)
}
