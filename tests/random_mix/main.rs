#![cfg(feature = "futures")]
//! A seeded random mix of every call, from outside two pools and from inside their jobs, against every way
//! of ending. It is meant for the sanitizers above all.
//!
//! A seed fixes the settings and the calls, but not the schedule. `MILLPOND_SEEDS=100..5000` runs others.

mod calls;
#[path = "../common/mod.rs"]
mod common;
mod world;

use std::ops::Range;
use std::time::Duration;
use std::{env, panic, thread};

use common::waiting::block_on;
use common::{eventually, on_engine};
use fastrand::Rng;
use millpond::{Backend, Builder};
use world::{MAX_DEPTH, Step, World};

const CALLERS: usize = 3;
const CALLS_EACH: usize = 25;

#[test]
fn every_job_ends_once_and_every_result_is_right() {
    // Calls on a closed pool panic by the thousand. `World` checks each message instead.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let is_assertion = info.location().is_some_and(|place| place.file() == file!());
        if is_assertion || !world::is_refusal(info.payload()) {
            report(info);
        }
    }));
    for seed in seeds() {
        for backend in [Backend::LockFree, Backend::Mutex] {
            println!("seed {seed}");
            on_engine(backend, move |builder| run(builder, Rng::with_seed(seed)));
        }
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = env::var("MILLPOND_SEEDS") else {
        return 0..100;
    };
    let (start, end) = range.split_once("..").expect("a range such as 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

fn configure(mut builder: Builder, is_bounded: bool, rng: &mut Rng) -> Builder {
    builder = builder.num_threads(rng.usize(1..=4));
    if is_bounded {
        builder = builder.queue_capacity(rng.usize(1..=8));
    }
    if rng.bool() {
        builder = builder
            .min_threads(rng.usize(0..=1))
            .keep_alive(Duration::from_micros(rng.u64(..500)))
            .grow_threshold(rng.usize(..3));
    }
    if rng.bool() {
        builder = builder.around_job(|| Box::new(0), |_, job| job());
    }
    builder
}

fn run(builder: Builder, mut rng: Rng) {
    let is_bounded = rng.bool();
    let has_two_pools = !is_bounded && rng.u8(..3) > 0;
    let other = has_two_pools.then(|| builder.clone().num_threads(rng.usize(1..=2)));
    let world = World::new(configure(builder, is_bounded, &mut rng), other);
    let (ends_after, discards) = (rng.usize(..2 * CALLS_EACH), rng.bool());
    thread::scope(|s| {
        for caller in 0..CALLERS {
            let (world, mut rng) = (&world, rng.fork());
            s.spawn(move || {
                for call in 0..CALLS_EACH {
                    if (caller, call) == (0, ends_after) {
                        world.end(discards);
                    }
                    Step::new(world, rng.u64(..), MAX_DEPTH).run();
                }
            });
        }
    });
    if has_two_pools {
        // A closed pool takes jobs from its own workers, but not from the other pool's.
        world.expect_refusals();
    }
    world.pool.shutdown();
    block_on(world.other.shutdown_async());
    world.handlers.shutdown();

    assert_eq!(world.faults(), [""; 0]);
    for stats in [
        world.pool.stats(),
        world.other.stats(),
        world.handlers.stats(),
    ] {
        let left = [
            stats.threads,
            stats.queued,
            stats.active,
            stats.scheduled,
            stats.blocked,
        ];
        assert_eq!(left, [0; 5], "{stats:?}");
    }
    // A thread that has lost a race to cancel or to wake may still be on its way out.
    eventually("every job is dropped", || world.is_unshared());
}
