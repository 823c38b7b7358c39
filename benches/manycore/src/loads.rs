//! The loads. Most grow with the number of cores, so that an ideal pool takes the same time on any.

use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;
use std::{future, thread};

use millpond::Priority;

use crate::machine::{Timing, from_producers, job, timed, until_done, work};
use crate::pools::Pool::{self, Chili, Millpond, Rayon, Tokio};
use crate::pools::Settings;

pub fn settings(load: &str, pool: &str, cores: usize) -> Settings {
    // The caller of a fork or a loop works too, and would have an extra core.
    let caller_works =
        matches!(pool, "millpond" | "mutex") && matches!(load, "fork" | "loop" | "short-loops");
    Settings {
        workers: cores - usize::from(caller_works),
        capacity: matches!(load, "bounded" | "overload").then_some(1024),
        min_workers: (load == "elastic").then_some(0),
    }
}

pub fn run(load: &str, pool: &'static Pool, cores: u64) -> Timing {
    let producers = (cores / 4).max(1);
    let submit = |nanos| pool.execute(move || job(nanos));
    match (load, pool) {
        ("tiny", _) => from_producers(1, 16384, |_| submit(0)),
        ("stream", _) => from_producers(1, cores * 256, |_| submit(2000)),
        ("priorities", Millpond(pool)) => {
            let all = [Priority::Low, Priority::Normal, Priority::High];
            let pools = all.map(|priority| pool.with_priority(priority));
            from_producers(producers, cores * 512, |n| {
                pools[n as usize % 3].execute(|| job(1000))
            })
        }
        ("handles", Millpond(pool)) => {
            from_producers(producers, cores * 512, |_| _ = pool.submit(|| job(1000)))
        }
        ("producers" | "bounded" | "elastic" | "priorities", _) | ("handles", Tokio(_)) => {
            from_producers(producers, cores * 512, |_| submit(1000))
        }
        ("overload", _) => from_producers(producers, cores * 128, |_| submit(10_000)),
        ("uneven", _) => {
            let nanos = |n| if n % 61 == 0 { 200_000 } else { 1000 };
            from_producers(producers, cores * 256, |n| submit(nanos(n)))
        }
        ("paced", _) => from_producers(1, 1024, |_| {
            work(1000);
            submit(cores * 500);
        }),
        ("fan-out", _) => until_done(cores, || (0..cores).for_each(|_| pool.execute(long_job))),
        ("bursts", _) => (0..10).map(|_| burst(pool, cores * 4)).sum(),
        ("batches", _) => timed(cores * 80, || {
            for _ in 0..20 {
                (0..cores * 4).for_each(|_| submit(5000));
                pool.join();
            }
        }),
        ("round-trips", _) => round_trips(pool, (cores / 2).max(1)),
        ("tree", _) => until_done(32767, || pool.execute(move || tree(pool, 14))),
        ("keys", Millpond(pool)) => {
            let keyed = pool.keyed();
            from_producers(producers, cores * 256, |key| {
                keyed.execute(key % 1024, || job(5000))
            })
        }
        ("scope", Millpond(pool)) => timed(cores * 128, || {
            pool.scope(|s| (0..cores * 128).for_each(|_| _ = s.spawn(|| job(5000))))
        }),
        ("scope", Rayon(pool)) => timed(cores * 128, || {
            pool.scope(|s| (0..cores * 128).for_each(|_| s.spawn(|_| job(5000))))
        }),
        ("map", Millpond(pool)) => timed(cores * 128, || {
            pool.map(0..cores * 128, |_| work(20_000)).for_each(drop)
        }),
        ("futures", _) => until_done(cores * 16, || {
            (0..cores * 16).for_each(|_| pool.spawn(yielding()))
        }),
        ("fork", Millpond(pool)) => timed(1 << FORK_DEPTH, || fork_millpond(pool, FORK_DEPTH)),
        ("fork", Rayon(pool)) => timed(1 << FORK_DEPTH, || pool.install(|| fork_rayon(FORK_DEPTH))),
        ("fork", Chili(pool)) => timed(1 << FORK_DEPTH, || {
            fork_chili(&mut pool.scope(), FORK_DEPTH)
        }),
        ("loop", _) => timed(1 << 18, || pool.for_each(1 << 18, |_| work(100))),
        ("short-loops", _) => timed(cores * 4000, || {
            (0..20).for_each(|_| pool.for_each(cores as u32 * 200, |_| work(100)))
        }),
        _ => panic!("this pool has no load called {load}"),
    }
}

/// In small steps, whose jitter averages out.
fn long_job() {
    (0..100).for_each(|_| work(2000));
    job(0);
}

/// The pause before it is long enough for the workers to fall asleep, and is not timed.
fn burst(pool: &Pool, jobs: u64) -> Timing {
    thread::sleep(Duration::from_micros(300));
    until_done(jobs, || {
        (0..jobs).for_each(|_| pool.execute(|| job(10_000)))
    })
}

/// Each client waits for one job's reply before it submits the next.
fn round_trips(pool: &Pool, clients: u64) -> Timing {
    from_producers(clients, clients * 100, |_| {
        let (reply, replies) = mpsc::sync_channel(1);
        pool.execute(move || {
            job(2000);
            reply.send(()).unwrap();
        });
        replies.recv().unwrap();
    })
}

fn tree(pool: &'static Pool, depth: u32) {
    for _ in 0..2 * depth.min(1) {
        pool.execute(move || tree(pool, depth - 1));
    }
    job(1000);
}

/// A future that computes and wakes itself, 32 times over.
fn yielding() -> impl Future<Output = ()> {
    let mut polls = 0;
    future::poll_fn(move |context| {
        work(1000);
        polls += 1;
        if polls == 32 {
            job(0);
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

const FORK_DEPTH: u32 = 18;
const LEAF_NANOS: u64 = 100;

fn fork_millpond(pool: &millpond::ThreadPool, depth: u32) {
    match depth.checked_sub(1) {
        None => work(LEAF_NANOS),
        Some(rest) => _ = pool.fork(|| fork_millpond(pool, rest), || fork_millpond(pool, rest)),
    }
}

fn fork_rayon(depth: u32) {
    match depth.checked_sub(1) {
        None => work(LEAF_NANOS),
        Some(rest) => _ = rayon::join(|| fork_rayon(rest), || fork_rayon(rest)),
    }
}

fn fork_chili(scope: &mut chili::Scope<'_>, depth: u32) {
    match depth.checked_sub(1) {
        None => work(LEAF_NANOS),
        Some(rest) => _ = scope.join(|s| fork_chili(s, rest), |s| fork_chili(s, rest)),
    }
}
