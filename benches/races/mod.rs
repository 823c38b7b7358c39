//! Everything that is measured, for criterion and for the interleaved report alike.

#[cfg(target_os = "linux")]
mod busy_machine;
mod costs;
#[cfg(feature = "futures")]
mod executors;
mod features;
mod forks;
mod front_ends;
mod jobs;
mod keys;
mod loops;
mod priorities;
mod queues;
mod results;
mod steps;
mod timers;

// The shipped queue, job and parking are private, so the crate is compiled here a second time. Its
// files look for each other at the root, so each benchmark imports `shipped::*` there.
#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../src/lib.rs"]
pub mod shipped;

use std::fmt::Display;
use std::time::Duration;

use millpond::{Backend, Builder};

use crate::support::race::{Entrant, Measure, Race};
use crate::support::tiny_jobs;

/// The load that reads glibc's counters, and so means nothing with another allocator.
pub const GLIBC_ONLY: &str = "memory";

pub fn all() -> Vec<Race> {
    let system_only = [
        priorities::races(),
        timers::races(),
        keys::races(),
        vec![results::sets(), results::cancel_polls()],
        #[cfg(feature = "futures")]
        executors::races(),
    ];
    let system_only = system_only.into_iter().flatten();
    for_each_allocator()
        .into_iter()
        .chain(system_only)
        .collect()
}

/// The races that are repeated with mimalloc.
pub fn for_each_allocator() -> Vec<Race> {
    let groups = [
        tiny_jobs::races(),
        jobs::batches(),
        jobs::large(),
        jobs::timed(),
        jobs::trees(),
        features::bounded(),
        features::unused(),
        results::handles(),
        results::scopes(),
        results::maps(),
        forks::races(),
        loops::races(),
        front_ends::messages(),
        front_ends::graphs(),
        costs::latency(),
        #[cfg(target_os = "linux")]
        vec![costs::cpu(), loops::cpu()],
        #[cfg(target_os = "linux")]
        costs::worker_cpu(),
        #[cfg(target_os = "linux")]
        [
            busy_machine::joins(),
            busy_machine::round_trips(),
            busy_machine::streams(),
            busy_machine::placements(),
            vec![busy_machine::bystanders()],
        ]
        .into_iter()
        .flatten()
        .collect(),
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        vec![costs::memory()],
        queues::races(),
        steps::races(),
    ];
    groups.into_iter().flatten().collect()
}

fn ours(name: &'static str, time: impl Fn(u64) -> Duration + 'static) -> Entrant {
    Entrant {
        name,
        is_peer: false,
        measure: Measure::Rate(Box::new(time)),
    }
}

fn peer(name: &'static str, time: impl Fn(u64) -> Duration + 'static) -> Entrant {
    Entrant {
        is_peer: true,
        ..ours(name, time)
    }
}

fn cost(
    name: &'static str,
    is_peer: bool,
    unit: &'static str,
    sample: impl Fn() -> f64 + 'static,
) -> Entrant {
    Entrant {
        name,
        is_peer,
        measure: Measure::Cost(unit, Box::new(sample)),
    }
}

/// Both engines against the one peer that has the feature.
fn duel(
    load: &'static str,
    cell: impl Display,
    time: impl Fn(Builder, u64) -> Duration + Copy + 'static,
    peer: Entrant,
) -> Race {
    let on = |backend| move |jobs| time(Builder::new().backend(backend), jobs);
    let lock_free = ours("lock-free", on(Backend::LockFree));
    Race {
        load,
        cell: cell.to_string(),
        entrants: vec![lock_free, ours("mutex", on(Backend::Mutex)), peer],
    }
}
