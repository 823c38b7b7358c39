//! The simulated machine, as the loads see it. All times are in simulated nanoseconds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

// SAFETY: `machine/probes.h` defines these, and they touch only the simulator's own counters.
unsafe extern "C" {
    /// Computes for this long, give or take a quarter.
    #[link_name = "sim_work"]
    pub safe fn work(nanos: u64);
    #[link_name = "sim_reset_profile"]
    pub safe fn reset_profile();
    /// Prints how long each instruction waited for cache lines, to standard error.
    #[link_name = "sim_print_profile"]
    pub safe fn print_profile();
    safe fn sim_job_done();
    safe fn sim_jobs_done() -> u64;
    safe fn sim_last_job_done() -> u64;
    safe fn sim_now() -> u64;
}

/// The C allocator is not instrumented, so each call costs what a thread-caching allocator's does.
struct Allocator;

const ALLOCATOR_NANOS: u64 = 10;

// SAFETY: every call goes to `System`.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        work(ALLOCATOR_NANOS);
        // SAFETY: `System` has the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        work(ALLOCATOR_NANOS);
        // SAFETY: the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Computes for this long, and counts a job as done.
pub fn job(nanos: u64) {
    work(nanos);
    sim_job_done();
}

/// The time from the start of `submit` until that many jobs are done.
pub fn until_done(jobs: u64, submit: impl FnOnce()) -> u64 {
    let (goal, start) = (sim_jobs_done() + jobs, sim_now());
    submit();
    while sim_jobs_done() < goal {
        thread::sleep(Duration::from_micros(20));
    }
    sim_last_job_done() - start
}

pub fn timed(work: impl FnOnce()) -> u64 {
    let start = sim_now();
    work();
    sim_now() - start
}

/// As `until_done`, with the jobs' numbers shared out among new threads that each `submit` theirs.
pub fn from_producers(producers: u64, jobs: u64, submit: impl Fn(u64) + Sync) -> u64 {
    let (start_line, submit) = (&Barrier::new(producers as usize + 1), &submit);
    thread::scope(|scope| {
        for producer in 0..producers {
            scope.spawn(move || {
                start_line.wait();
                (producer * jobs / producers..(producer + 1) * jobs / producers).for_each(submit);
            });
        }
        until_done(jobs, || _ = start_line.wait())
    })
}
