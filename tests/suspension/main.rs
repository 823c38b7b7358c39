//! Stops a thread at every step of an operation, and checks that the pool goes on without it.
//!
//! The crate is compiled here a second time, from the shipped files, on a `sync` module whose
//! atomics, fences, mutexes and futex calls can stop their caller. Steps inside `Arc`, `OnceLock`, the
//! epoch collector and the allocator are out of its reach: the `freeze` benchmarks cover those.

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../src/lib.rs"]
mod shipped;

/// The shipped module, except that our `sync` shadows its own.
mod base {
    pub(crate) use crate::shipped::base::*;
    pub(crate) use crate::sync;
}

mod caller;
#[path = "../common/mod.rs"]
mod common;
mod effort;
mod failure;
mod job_log;
mod producer;
#[allow(dead_code, unused_imports)]
mod sync;
mod trap;
mod trial;
mod worker;

// The shipped files look for each other at the root of the crate.
use shipped::*;
