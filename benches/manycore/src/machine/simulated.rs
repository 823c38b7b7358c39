//! The simulated machine, whose clocks and counters cost no time and no cache line.

use std::alloc::{GlobalAlloc, Layout, System};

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
    #[link_name = "sim_job_done"]
    pub safe fn job_done();
    #[link_name = "sim_jobs_done"]
    pub safe fn jobs_done() -> u64;
    #[link_name = "sim_last_job_done"]
    pub safe fn last_job_done() -> u64;
    #[link_name = "sim_now"]
    pub safe fn now() -> u64;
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
