//! Parallel loops, over every kind of item.

mod common;

use std::fmt::Debug;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, OnceLock};
use std::thread;

use common::{
    Counter, DropCounter, defer, eventually, occupy, on_both_engines, panic_message, panic_quietly,
};
use millpond::{Items, ThreadPool, chunks};

/// Lengths on either side of a chunk, and some that are split many times.
const LENGTHS: [usize; 11] = [0, 1, 2, 3, 31, 32, 33, 64, 65, 1000, 4097];

fn on_three_workers(test: fn(&ThreadPool)) {
    on_both_engines(move |builder| test(&builder.num_threads(3).on_panic(drop).build()));
}

/// Checks that each of the five loops sees just the `expected` items.
#[track_caller]
fn check<I>(pool: &ThreadPool, items: I, expected: impl IntoIterator<Item = I::Item>)
where
    I: Items<Item: Ord + Debug> + Clone,
{
    let mut expected = Vec::from_iter(expected);
    assert_eq!(pool.map_collect(items.clone(), |item| item), expected);
    let append = |mut left: Vec<_>, right| (left.extend(right), left).1;
    let reduced = pool.map_reduce(items.clone(), |item| vec![item], append);
    assert_eq!(
        reduced.as_ref(),
        (!expected.is_empty()).then_some(&expected)
    );

    let push = |mut list: Vec<_>, item| (list.push(item), list).1;
    assert_eq!(pool.fold(items.clone(), Vec::new, push, append), expected);

    let (each, tried) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    pool.for_each(items.clone(), |item| each.lock().unwrap().push(item));
    let outcome = pool.try_for_each(items, |item| {
        tried.lock().map(|mut seen| seen.push(item)).map_err(drop)
    });
    assert_eq!(outcome, Ok(()));
    expected.sort();
    for seen in [each, tried] {
        let mut seen = seen.into_inner().unwrap();
        seen.sort();
        assert_eq!(seen, expected);
    }
}

/// Counts the drops of each of a range of values, so that a leak cannot hide a double drop.
struct DropLog(Vec<AtomicU8>);

struct Logged<'a> {
    id: usize,
    log: &'a DropLog,
}

impl DropLog {
    fn new(len: usize) -> Self {
        Self((0..len).map(|_| AtomicU8::new(0)).collect())
    }

    fn values(&self) -> Vec<Logged<'_>> {
        (0..self.0.len())
            .map(|id| Logged { id, log: self })
            .collect()
    }

    #[track_caller]
    fn assert_each_dropped_once(&self) {
        assert_eq!(
            self.0.iter().position(|drops| drops.load(Relaxed) != 1),
            None
        );
    }
}

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        self.log.0[self.id].fetch_add(1, Relaxed);
    }
}

#[test]
fn every_loop_sees_each_item_of_a_range_a_vec_or_a_shared_slice_once() {
    on_three_workers(|pool| {
        for len in LENGTHS {
            check(pool, 0..len, 0..len);
            check(pool, 1..=len, 1..=len);
            let words = Vec::from_iter((0..len).map(|n| n.to_string()));
            check(pool, &words, &words);
            check(pool, &words[len / 2..], &words[len / 2..]);
            check(pool, words.clone(), words);
        }
        check(pool, &[3, 1, 2], &[3, 1, 2]);
        check(pool, &[0_u8; 0], []);
    });
}

#[test]
fn ranges_of_every_integer_type_are_right_at_their_extremes_and_empty_when_reversed() {
    macro_rules! check_types {
        ($pool:ident: $($type:ty),*) => {$({
            let (min, max) = (<$type>::MIN, <$type>::MAX);
            let middle = min / 2 + max / 2;
            let near = [(min, min + 70), (max - 70, max), (middle - 40, middle + 40)];
            for (start, end) in near.into_iter().chain([(min, min), (max, max), (max, min), (1, 0)]) {
                check($pool, start..end, start..end);
                check($pool, start..=end, start..=end);
            }
        })*};
    }
    on_three_workers(|pool| {
        check_types!(pool: u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
        check(pool, u8::MIN..=u8::MAX, u8::MIN..=u8::MAX);
        check(pool, i8::MIN..=i8::MAX, i8::MIN..=i8::MAX);
        check(pool, i8::MIN..i8::MAX, i8::MIN..i8::MAX);
    });
}

#[test]
fn an_inclusive_range_that_has_been_used_up_is_empty() {
    on_three_workers(|pool| {
        let mut range = 5..=5;
        assert_eq!(range.next(), Some(5));
        check(pool, range, []);
    });
}

#[test]
fn a_range_too_long_to_count_can_be_zipped_or_stopped() {
    on_three_workers(|pool| {
        check(pool, (0..=u64::MAX, 0..100), (0..=u64::MAX).zip(0..100));
        check(
            pool,
            (0..100, i128::MIN..=i128::MAX),
            (0..100).zip(i128::MIN..),
        );
        let fail_at = |n: u128| if n == 1000 { Err(n) } else { Ok(()) };
        assert_eq!(pool.try_for_each(0..=u128::MAX, fail_at), Err(1000));
        let zipped = pool.try_for_each((0..=u128::MAX, 0..=u64::MAX), |(a, b)| {
            assert_eq!(a, u128::from(b));
            fail_at(a)
        });
        assert_eq!(zipped, Err(1000));
    });
}

#[test]
fn collecting_more_results_than_fit_in_memory_panics() {
    on_three_workers(|pool| {
        let message = panic_message(|| pool.map_collect(0..=u64::MAX, |n| n));
        assert!(message.contains("capacity overflow"), "{message}");
    });
}

#[test]
fn a_mutable_slice_vec_or_array_is_changed_in_place() {
    on_three_workers(|pool| {
        for len in LENGTHS {
            let mut numbers = Vec::from_iter(0..len);
            pool.for_each(&mut numbers, |n| *n += 1);
            let references = pool.map_collect(&mut numbers[..], |n| n);
            pool.for_each(references, |n| *n *= 2);
            assert_eq!(numbers, Vec::from_iter((1..=len).map(|n| 2 * n)));
        }
        let mut array = [1; 100];
        pool.for_each(&mut array, |n| *n += 1);
        assert_eq!(array, [2; 100]);
    });
}

#[test]
fn a_pair_ends_with_its_shorter_side_and_may_hold_pairs() {
    on_three_workers(|pool| {
        for (left, right) in [(0, 5), (5, 0), (1, 2), (33, 32), (100, 1000), (1000, 100)] {
            let numbers = Vec::from_iter(0..right);
            check(pool, (0..left, &numbers), (0..left).zip(&numbers));
            let nested = (0..left).zip(numbers.clone()).zip(7..=70);
            check(pool, ((0..left, numbers), 7..=70), nested);
        }
    });
}

#[test]
fn the_owned_items_that_a_pair_leaves_over_are_dropped_once() {
    on_three_workers(|pool| {
        for (left, right) in [(0, 5), (5, 0), (33, 32), (100, 1000), (1000, 100)] {
            let logs = [left, right].map(DropLog::new);
            let pairs =
                pool.map_collect((logs[0].values(), logs[1].values()), |(a, b)| a.id == b.id);
            assert_eq!(pairs, vec![true; left.min(right)]);
            logs.iter().for_each(DropLog::assert_each_dropped_once);
        }
    });
}

#[test]
fn a_triple_ends_with_its_shortest_side_and_drops_what_is_over() {
    on_three_workers(|pool| {
        for (a, b, c) in [(0, 5, 5), (70, 33, 100), (1000, 1001, 999)] {
            let (numbers, log) = (Vec::from_iter(0..b), DropLog::new(c));
            let zipped = (0..a).zip(&numbers).zip(1..=c);
            check(
                pool,
                (0..a, &numbers, 1..=c),
                zipped.map(|((a, b), c)| (a, b, c)),
            );
            let ids = pool.map_collect((0..a, &numbers, log.values()), |(_, _, value)| value.id);
            assert_eq!(ids, Vec::from_iter(0..a.min(b).min(c)));
            log.assert_each_dropped_once();
        }
    });
}

#[test]
fn the_chunks_of_every_kind_of_items_are_those_of_a_slice() {
    fn all<I: Items>(pool: &ThreadPool, items: I) -> Vec<I::Item> {
        pool.map_collect(items, |item| item)
    }
    on_three_workers(|pool| {
        for (len, size) in LENGTHS
            .into_iter()
            .flat_map(|len| [1, 3, 32, usize::MAX].map(|size| (len, size)))
        {
            let numbers = Vec::from_iter(0..len);
            let expected = Vec::from_iter(numbers.chunks(size));
            assert_eq!(all(pool, chunks(&numbers, size)), expected);
            assert_eq!(all(pool, chunks(&mut numbers.clone(), size)), expected);
            assert_eq!(all(pool, chunks(numbers.clone(), size)), expected);
            assert_eq!(
                pool.map_collect(chunks(0..len, size), Vec::from_iter),
                expected
            );
            let from_zero =
                |chunk: std::ops::RangeInclusive<_>| Vec::from_iter(chunk.map(|n| n - 1));
            assert_eq!(pool.map_collect(chunks(1..=len, size), from_zero), expected);
            let pairs = Vec::from_iter(expected.chunks(2));
            assert_eq!(all(pool, chunks(chunks(&numbers, size), 2)), pairs);
        }
        assert_eq!(all(pool, chunks(250..=u8::MAX, 4)), [250..=253, 254..=255]);
        assert_eq!(
            all(pool, chunks(i8::MIN..i8::MAX, 200)),
            [-128..72, 72..127]
        );
    });
}

#[test]
fn the_chunks_of_a_tuple_have_sides_of_one_length() {
    on_three_workers(|pool| {
        let (log, mut pixels) = (DropLog::new(120), [0; 100]);
        let lengths = pool.map_collect(
            chunks((0..u64::MAX, &mut pixels, log.values()), 30),
            |(xs, row, values)| {
                row.fill(xs.start);
                [xs.count(), row.len(), values.len()]
            },
        );
        assert_eq!(lengths, [[30; 3], [30; 3], [30; 3], [10; 3]]);
        assert_eq!(pixels, std::array::from_fn(|x| x as u64 / 30 * 30));
        log.assert_each_dropped_once();
    });
}

#[test]
fn chunks_of_no_items_are_refused() {
    let message = panic_message(|| drop(chunks(0..10, 0)));
    assert_eq!(message, "the length of a chunk must be at least 1");
}

#[test]
fn a_loop_goes_on_past_two_billion_items() {
    on_three_workers(|pool| {
        let len = (1_u64 << 31) + 100;
        // An unoptimised build would take minutes, unless the loop is stopped.
        if cfg!(debug_assertions) {
            return assert_eq!(pool.try_for_each(0..len, |_| Err(())), Err(()));
        }
        assert_eq!(
            pool.map_reduce(0..len, |n| n, |a, b| a + b),
            Some(len * (len - 1) / 2)
        );
    });
}

#[test]
fn a_fold_makes_a_few_accumulators_for_each_thread() {
    on_three_workers(|pool| {
        // A round in which the system holds a thread back has more steals, and is repeated.
        eventually("four threads need few accumulators", || {
            let made = Counter::new();
            let count = |mut bins: Vec<u32>, n: usize| (bins[n % 10] += 1, bins).1;
            let add = |a: Vec<u32>, b: Vec<u32>| a.iter().zip(b).map(|(a, b)| a + b).collect();
            let bins = pool.fold(0..200_000, || (made.bump(), vec![0; 10]).1, count, add);
            assert_eq!(bins, [20_000; 10]);
            made.get() <= 4 * 6
        });
    });
}

#[test]
fn a_reduction_is_grouped_by_the_number_of_items_alone() {
    /// The left side has the largest power of two that leaves the right side something.
    fn tree<T: Clone>(values: &[T], reduce: fn(T, T) -> T) -> T {
        if let [value] = values {
            return value.clone();
        }
        let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
        reduce(tree(left, reduce), tree(right, reduce))
    }
    on_both_engines(|builder| {
        let mut random = fastrand::Rng::with_seed(22);
        let floats = Vec::from_iter((0..200_000).map(|_| random.f32() * 1e3));
        let (add, bracket) = (|a, b| a + b, |a, b| format!("({a} {b})"));
        for workers in [1, 2, 7] {
            let pool = builder.clone().num_threads(workers).build();
            for _ in 0..5 {
                let sum = pool.map_reduce(&floats, |&x| x, add).unwrap();
                assert_eq!(sum.to_bits(), tree(&floats, add).to_bits());
            }
            for len in LENGTHS.into_iter().skip(1).chain([random.usize(1..3000)]) {
                let words = Vec::from_iter((0..len).map(|n| n.to_string()));
                let slowly = |n: usize| (yield_now_and_then(n, 100), words[n].clone()).1;
                assert_eq!(
                    pool.map_reduce(0..len, slowly, bracket),
                    Some(tree(&words, bracket))
                );
            }
        }
    });
}

#[test]
fn zero_sized_items_and_results_are_each_seen_and_dropped_once() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct Nothing;
    impl Drop for Nothing {
        fn drop(&mut self) {
            DROPS.fetch_add(1, Relaxed);
        }
    }

    on_three_workers(|pool| {
        for len in LENGTHS {
            check(pool, vec![(); len], vec![(); len]);
            check(pool, &vec![(); len], vec![&(); len]);
            let made = pool.map_collect(0..len, |_| Nothing);
            let moved = pool.map_collect(made, |nothing| nothing);
            assert_eq!((moved.len(), DROPS.load(Relaxed)), (len, 0));
            assert_eq!(pool.try_for_each(moved, |_| Err(())).is_err(), len > 0);
            assert_eq!(DROPS.swap(0, Relaxed), len);
        }
    });
}

#[test]
fn a_loop_that_fails_halfway_returns_one_error_and_drops_the_rest_once() {
    on_three_workers(|pool| {
        for first_bad in [0, 1, 31, 500, 999].repeat(10) {
            let log = DropLog::new(1000);
            let fail = |item| match item {
                Logged { id, .. } if id < first_bad => Ok(()),
                item => Err(item),
            };
            assert!(pool.try_for_each(log.values(), fail).unwrap_err().id >= first_bad);
            log.assert_each_dropped_once();
        }
    });
}

#[test]
fn a_loop_that_panics_halfway_drops_each_item_and_result_once() {
    on_three_workers(|pool| {
        for (bad, kind) in [0, 1, 31, 500, 999]
            .repeat(8)
            .into_iter()
            .zip((0..6).cycle())
        {
            let (log, made, results) = (DropLog::new(1000), Counter::new(), DropCounter::new());
            let map = |item: Logged| {
                if item.id % 500 == bad % 500 {
                    panic_quietly();
                }
                made.bump();
                results.token()
            };
            let message = panic_message(|| match kind {
                0 => pool.for_each(log.values(), |item| drop(map(item))),
                1 => {
                    _ = pool.try_for_each(log.values(), |item| {
                        Err::<(), _>(map(item)).or(Ok::<_, ()>(()))
                    })
                }
                2 => drop(pool.map_collect(log.values(), map)),
                3 => drop(pool.map_reduce(log.values(), map, |left, _| left)),
                4 => drop(pool.fold(log.values(), || None, |_, item| Some(map(item)), Option::or)),
                _ => pool.for_each(chunks(log.values(), 7), |chunk| {
                    chunk.into_iter().for_each(|item| drop(map(item)));
                }),
            });
            assert_eq!(message, "a deliberate panic");
            log.assert_each_dropped_once();
            assert_eq!(results.dropped(), made.get());
        }
    });
}

#[test]
fn a_panic_in_reduce_drops_each_item_once() {
    on_three_workers(|pool| {
        for bad in [1, 32, 500, 999] {
            let log = DropLog::new(1000);
            let reduce = |left, right: Logged| ((right.id == bad).then(panic_quietly), left).1;
            panic_message(|| pool.map_reduce(log.values(), |item| item, reduce));
            log.assert_each_dropped_once();
        }
    });
}

#[test]
fn an_unused_item_whose_destructor_panics_leaks_no_other() {
    on_three_workers(|pool| {
        let log = DropLog::new(200);
        let arm = |item: Logged| item.id == 150;
        let items = Vec::from_iter(
            log.values()
                .into_iter()
                .map(|item| defer(move || _ = arm(item).then(panic_quietly))),
        );
        assert_eq!(
            panic_message(|| pool.for_each((items, 0..100), drop)),
            "a deliberate panic"
        );
        log.assert_each_dropped_once();
    });
}

#[test]
fn a_loop_unwinds_only_after_every_call_that_started_has_ended() {
    on_three_workers(|pool| {
        for bad in [0, 1].repeat(20) {
            let (both, ended) = (Barrier::new(2), Counter::new());
            let body = |n| {
                both.wait();
                let _unwinding = defer(|| _ = both.wait());
                if n == bad {
                    panic_quietly();
                }
                defer(|| (thread::yield_now(), ended.bump()).1)
            };
            panic_message(|| pool.for_each(0..2, |n| drop(body(n))));
            assert_eq!(ended.get(), 1);
        }
    });
}

#[test]
fn a_panic_stops_a_loop_that_would_never_end() {
    on_three_workers(|pool| {
        let body = |n| _ = (n == 1000).then(panic_quietly);
        assert_eq!(
            panic_message(|| pool.for_each(0..u64::MAX, body)),
            "a deliberate panic"
        );
    });
}

#[test]
fn the_caller_runs_a_whole_loop_in_order_on_a_pool_that_is_full_or_ended() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let check = |queued| {
            let (me, calls) = (thread::current().id(), Counter::new());
            let outcome = pool.try_for_each(0..10_000, |n| {
                assert_eq!((thread::current().id(), calls.get()), (me, n));
                calls.bump();
                if n == 5000 { Err(n) } else { Ok(()) }
            });
            assert_eq!(
                (outcome, calls.get(), pool.queued_count()),
                (Err(5000), 5001, queued)
            );
        };
        let gate = occupy(&pool, 1);
        pool.execute(|| ());
        check(1);
        gate.open();
        pool.shutdown();
        check(0);
    });
}

/// Gives thieves a chance on a shared core. Each yield can cost a time slice, so they are few.
fn yield_now_and_then(item: usize, period: usize) {
    if item % period == 0 {
        thread::yield_now();
    }
}

#[test]
fn items_that_take_one_mutex_can_run_a_loop_inside_it() {
    on_three_workers(|pool| {
        let total = Mutex::new(0);
        pool.for_each(0..300, |outer: usize| {
            let mut total = total.lock().unwrap();
            let one = |n: usize| (yield_now_and_then(outer + n, 250), 1).1;
            *total += pool.map_reduce(0..100, one, |a, b| a + b).unwrap();
        });
        assert_eq!(total.into_inner().unwrap(), 30_000);
    });
}

#[test]
fn items_that_read_one_once_lock_can_run_a_loop_inside_it() {
    on_three_workers(|pool| {
        for _ in 0..50 {
            let table = OnceLock::new();
            let build = || pool.map_collect(0..40, |n| (yield_now_and_then(n, 20), n).1);
            let read = pool.map_collect(0..40_usize, |n| table.get_or_init(build)[n]);
            assert_eq!(read, Vec::from_iter(0..40));
        }
    });
}

#[test]
fn every_item_can_fork_on_a_second_pool_whose_halves_fork_on_the_first() {
    on_both_engines(|builder| {
        let builder = builder.num_threads(2).thread_stack_size(256 << 10);
        let (first, second) = (builder.clone().build(), builder.build());
        let back = || first.fork(|| 1, || 1).1;
        let item = |_| second.fork(back, back);
        assert_eq!(first.map_collect(0..20_000, item), vec![(1, 1); 20_000]);
    });
}
