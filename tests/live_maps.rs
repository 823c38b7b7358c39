//! Maps whose input is slow, blocks, or waits for their results.

mod common;

use std::sync::mpsc;
use std::time::Duration;
use std::{iter, thread};

use common::{
    Counter, DropCounter, Gate, eventually, on_both_engines, panic_message, panic_quietly,
};
use millpond::{Map, ThreadPool};

fn in_either_order<I: Iterator, T>(map: Map<'_, I, T>, is_ordered: bool) -> Map<'_, I, T> {
    if is_ordered { map } else { map.unordered() }
}

/// Calls `test` from outside the pool, and then on its only worker.
fn outside_and_inside(test: fn(&ThreadPool, bool)) {
    on_both_engines(move |builder| {
        let pool = builder.num_threads(1).queue_capacity(2).build();
        for is_ordered in [true, false] {
            test(&pool, is_ordered);
            pool.scope(|s| drop(s.spawn(|| test(&pool, is_ordered))));
        }
    });
}

#[test]
fn a_result_waits_for_at_most_one_more_slow_read() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(4).build();
        for (quick, is_ordered) in [(0, true), (0, false), (100, true), (100, false)] {
            let slow_reads = Counter::new();
            // The sleep is the load. Each slow read outlasts every job that has been submitted.
            let items = (0..quick + 20).inspect(|&n| {
                if n >= quick {
                    pool.join();
                    thread::sleep(Duration::from_millis(1));
                    slow_reads.bump();
                }
            });
            for (yielded, _) in in_either_order(pool.map(items, |n| n), is_ordered).enumerate() {
                let own_reads = (yielded + 1).saturating_sub(quick);
                assert!(
                    slow_reads.get() <= own_reads + 1,
                    "result {yielded} after {}",
                    slow_reads.get()
                );
            }
        }
    });
}

#[test]
fn in_the_background_every_result_comes_while_the_input_blocks_and_a_drop_does_not_wait() {
    outside_and_inside(|pool, is_ordered| {
        let (gate, drops) = (Gate::new(), DropCounter::new());
        let (blocks, token) = (gate.clone(), drops.token());
        let items = (0..3).chain(iter::from_fn(move || (blocks.wait(), &token, None).2));
        let mut map = in_either_order(pool.map(items, |n| n + 1), is_ordered).read_in_background();
        assert_eq!(map.by_ref().take(3).sum::<u32>(), 6);
        gate.wait_for_arrivals(1);
        drop(map);
        assert_eq!(drops.dropped(), 0);
        gate.open();
        eventually("the input is dropped", || drops.dropped() == 1);
    });
}

#[test]
fn in_the_background_the_input_may_wait_for_the_results() {
    outside_and_inside(|pool, is_ordered| {
        let (sender, items) = mpsc::channel();
        sender.send(0).unwrap();
        let map = in_either_order(pool.map(items, |n| n + 1), is_ordered).read_in_background();
        assert!(
            map.inspect(|&n| sender.send(n).unwrap())
                .take(200)
                .eq(1..=200)
        );
    });
}

#[test]
fn the_reader_starts_at_the_first_next_and_reads_just_the_look_ahead_while_the_caller_is_away() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        for look_ahead in [1, 2, 50] {
            let reads = Counter::new();
            let count = reads.clone();
            let items = (0..1000).inspect(move |_| count.bump());
            let mut map = pool
                .map(items, |n| n)
                .read_in_background()
                .look_ahead(look_ahead);
            assert_eq!((reads.get(), map.len()), (0, 1000));
            for n in 0..20 {
                assert_eq!((map.next(), map.len()), (Some(n), 999 - n));
                eventually("the reader is ahead", || reads.get() > n + look_ahead);
                assert_eq!(reads.get(), n + 1 + look_ahead);
            }
            assert!(map.eq(20..1000));
        }
    });
}

#[test]
fn the_inputs_panic_comes_after_the_earlier_results_or_else_goes_to_the_hook() {
    on_both_engines(|builder| {
        let reports = Counter::new();
        let count = reports.clone();
        let pool = builder
            .num_threads(2)
            .on_panic(move |_| count.bump())
            .build();
        let failing = || {
            pool.map((0..5).inspect(|&n| _ = (n == 3).then(panic_quietly)), |n| n)
                .read_in_background()
        };
        let mut map = failing();
        assert!(map.by_ref().take(3).eq(0..3));
        assert_eq!(panic_message(|| map.next()), "a deliberate panic");
        assert_eq!((map.next(), reports.get()), (None, 0));

        let (gate, sent) = (Gate::new(), iter::once(0));
        let fails = gate.clone();
        let items = sent.chain(iter::from_fn(move || {
            (fails.wait(), panic_quietly(), None).2
        }));
        let mut map = pool.map(items, |n| n).read_in_background();
        assert_eq!(map.next(), Some(0));
        gate.wait_for_arrivals(1);
        drop(map);
        gate.open();
        eventually("the hook has the panic", || reports.get() == 1);
    });
}

#[test]
fn a_scope_outlasts_a_read_of_an_input_that_borrows() {
    outside_and_inside(|pool, is_ordered| {
        let (words, gate, has_read) = (
            ["one", "three"].map(String::from),
            Gate::new(),
            Counter::new(),
        );
        pool.scope(|s| {
            let last =
                iter::from_fn(|| (gate.wait(), thread::yield_now(), has_read.bump(), None).3);
            let mut map = in_either_order(s.map(words.iter().chain(last), String::len), is_ordered)
                .read_in_background();
            assert_eq!(map.by_ref().take(2).sum::<usize>(), 8);
            gate.wait_for_arrivals(1);
            drop(map);
            gate.open();
        });
        assert_eq!(has_read.get(), 1);
    });
}

#[test]
fn in_the_background_the_input_may_be_another_map_of_the_pool() {
    outside_and_inside(|pool, is_ordered| {
        let inner = pool.map(0..20, |n| n + 1);
        assert_eq!(
            in_either_order(pool.map(inner, |n| 2 * n), is_ordered)
                .read_in_background()
                .sum::<u32>(),
            420
        );
    });
}

#[test]
fn a_cancel_ends_a_scopes_map_that_waits_for_its_reader() {
    on_both_engines(|builder| {
        let (pool, reading) = (builder.num_threads(1).build(), Gate::new());
        pool.scope(|s| {
            s.spawn(|| (reading.wait_for_arrivals(1), s.cancel()));
            let items = iter::repeat_with(|| reading.wait());
            assert_eq!(s.map(items, |()| ()).read_in_background().count(), 0);
            reading.open();
        });
    });
}

#[test]
fn an_item_that_is_read_after_the_drop_may_panic_in_its_destructor() {
    on_both_engines(|builder| {
        let (reports, reading) = (Counter::new(), Gate::new());
        let count = reports.clone();
        let pool = builder
            .num_threads(1)
            .on_panic(move |_| count.bump())
            .build();
        pool.scope(|s| {
            let late =
                iter::from_fn(|| Some((reading.wait(), Some(common::defer(panic_quietly))).1));
            let mut map = s
                .map(iter::once(None).chain(late), drop)
                .read_in_background();
            assert_eq!(map.next(), Some(()));
            reading.wait_for_arrivals(1);
            drop(map);
            reading.open();
        });
        assert_eq!(reports.get(), 1);
    });
}
