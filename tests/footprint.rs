//! The figures in `docs/memory.md` and `docs/threads.md` that no feature's own tests check.

#![cfg(target_os = "linux")]

mod common;

use std::hint::black_box;
use std::task::Waker;
use std::time::Duration;
use std::{fs, thread};

use common::allocator::{Baseline, Counting, MIB};
use common::waiting::{block_on, poll_with};
use common::{
    Gate, SEGMENT, eventually, in_own_process, linux, occupy, on_both_engines, on_engine,
};
use millpond::{Backend, Priority, ThreadPool};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const KIB: usize = 1 << 10;
const HOUR: Duration = Duration::from_secs(3600);
const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

#[test]
fn a_busy_pool_keeps_at_most_32_mib_each_of_spare_chunks_and_segments() {
    in_own_process(|| {
        on_engine(Backend::LockFree, |builder| {
            let (pool, baseline) = (builder.num_threads(1).build(), Baseline::now());
            let (first, last) = (occupy(&pool, 1), Gate::new());
            pool.execute_batch(
                (0..50_000)
                    .map(|_| [0_u8; KIB])
                    .map(|data| move || _ = black_box(data)),
            );
            pool.execute_batch((0..3000 * SEGMENT).map(|_| || ()));
            assert!(baseline.growth() > 90 * MIB);
            pool.execute(last.job());
            first.open();
            last.wait_for_arrivals(1);
            // The rest is the segments' headers, their index, and those that wait for an epoch.
            assert!(baseline.growth() < 68 * MIB, "{}", baseline.growth());
            last.open();
            eventually("the pool is at rest", || baseline.growth() < 512 * KIB);
        });
    });
}

#[test]
fn a_thread_that_has_submitted_keeps_two_chunks_and_a_segment_for_each_priority() {
    const THREADS: usize = 50;
    in_own_process(|| {
        on_both_engines(|builder| {
            let (pool, gate) = (builder.num_threads(1).build(), Gate::new());
            let baseline = Baseline::now();
            let submit = || {
                for pool in PRIORITIES.map(|priority| pool.with_priority(priority)) {
                    (0..2 * SEGMENT).for_each(|_| drop(pool.submit(|| ())));
                    #[cfg(feature = "futures")]
                    pool.spawn_future(async {});
                }
                gate.wait();
            };
            thread::scope(|threads| {
                let _open = common::defer(|| gate.open());
                for count in 1..=THREADS {
                    threads.spawn(submit);
                    gate.wait_for_arrivals(count);
                }
                // With their headers, and `std`'s record of the thread.
                let limit = THREADS * (2 * 4 * KIB + 3 * 17 * KIB + KIB) + 512 * KIB;
                eventually("only those are kept", || baseline.growth() < limit);
            });
        });
    });
}

#[test]
fn a_thread_keeps_2_kib_for_each_of_its_first_60_levels() {
    fn nest(pool: &ThreadPool, depth: usize) {
        if depth > 0 {
            pool.for_each(0..1, |_| nest(pool, depth - 1));
        }
    }

    in_own_process(|| {
        on_both_engines(|builder| {
            for (depth, kept) in [(12, 12), (60, 60), (300, 60)] {
                let pool = builder.clone().num_threads(1).build();
                pool.submit(|| ()).join().unwrap();
                let (own, baseline) = (pool.clone(), Baseline::now());
                pool.submit(move || nest(&own, depth)).join().unwrap();
                // The invitations may leave a spare segment.
                let limit = kept * 2 * KIB + 4 * 256 + 17 * KIB;
                eventually("only those are kept", || baseline.growth() <= limit);
                pool.shutdown();
            }
        });
    });
}

fn own_stack_size() -> usize {
    // SAFETY: `pthread_getattr_np` initializes the attributes, and each pointer is to a live value.
    unsafe {
        let (mut attributes, mut size) = (std::mem::zeroed(), 0);
        assert_eq!(
            libc::pthread_getattr_np(libc::pthread_self(), &mut attributes),
            0
        );
        libc::pthread_attr_getstacksize(&attributes, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
        size
    }
}

#[test]
fn a_workers_stack_has_64_kib_more_and_is_then_doubled_by_up_to_8_mib() {
    in_own_process(|| {
        on_both_engines(|builder| {
            // glibc may reuse a larger stack, so the pools stay until the end.
            let sizes = [(MIB, 2 * MIB + 128 * KIB), (32 * MIB, 40 * MIB + 64 * KIB)];
            let pools = sizes.map(|(asked, expected)| {
                let pool = builder
                    .clone()
                    .num_threads(1)
                    .thread_stack_size(asked)
                    .build();
                assert_eq!(pool.submit(own_stack_size).join().unwrap(), expected);
                pool
            });
            std::mem::forget(pools);
        });
    });
}

#[test]
fn a_helper_has_at_least_16_mib_of_stack() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).thread_stack_size(3 * MIB).build();
        assert!(pool.fork(own_stack_size, || ()).0 >= 16 * MIB);
    });
}

#[test]
fn each_extra_thread_starts_only_for_its_purpose_and_ends_with_that() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let before = linux::threads();
            // Linux keeps the first 15 bytes of a name.
            let name = |tid| fs::read_to_string(format!("/proc/self/task/{tid}/comm")).ok();
            let expect = |names: &[&str]| {
                eventually(&format!("the threads are {names:?}"), || {
                    let mut found =
                        Vec::from_iter(linux::threads_since(&before).into_iter().filter_map(name));
                    found.sort();
                    found
                        .iter()
                        .map(|name| name.trim_end())
                        .eq(names.iter().copied())
                });
            };
            let builder = builder.num_threads(1).queue_capacity(1);
            let pool = builder.thread_name("worker".into()).build();
            pool.scope(|s| s.map(0..10, |n| pool.map_collect(0..n, |n| n)).count());
            expect(&["worker"]);

            let (sender, input) = std::sync::mpsc::channel();
            let mut map = pool.map(input, |()| ()).read_in_background();
            sender.send(()).unwrap();
            map.next().unwrap();
            expect(&["millpond-reader", "worker"]);
            drop((map, sender));
            expect(&["worker"]);

            let gate = occupy(&pool, 1);
            let waits = PRIORITIES.map(|priority| {
                let pool = pool.with_priority(priority);
                pool.execute(|| ());
                let (mut room, mut sleep) = (Box::pin(pool.submit_async(|| ())), pool.sleep(HOUR));
                assert!(poll_with(Waker::noop(), &mut room).is_pending());
                assert!(poll_with(Waker::noop(), &mut sleep).is_pending());
                (room, sleep, pool.submit_after(HOUR, || ()).cancel_on_drop())
            });
            expect(&["millpond-timer", "worker"]);
            drop(waits);

            let mut ended = pool.shutdown_async();
            assert!(poll_with(Waker::noop(), &mut ended).is_pending());
            expect(&["worker"]);
            gate.open();
            block_on(ended);
            expect(&[]);
        });
    });
}
