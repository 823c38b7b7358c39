//! Loops, with a caller and one worker. Each claims half of the items, and takes up to two at a time.
//!
//! As in the models of forks, some items wait for others, so that one which nobody comes for is a deadlock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool as HiddenBool, AtomicUsize as HiddenUsize};

use super::forks::{start, this_thread};
use super::probes::{Borrowed, Gate};
use super::{builder, clean_up, in_either_order, shut_down, start_asleep};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::priority::Priority;
use crate::models::check;

/// Calls `f` with each index, in items that borrow. Returns which of them a helper ran.
fn lend<const LEN: usize>(pool: &ThreadPool, f: impl Fn(usize) + Sync) -> [bool; LEN] {
    let (borrowed, caller) = ([(); LEN].map(|()| Borrowed::new()), this_thread());
    borrowed.iter().for_each(|item| _ = item.touch());
    let were_helped = pool.map_collect(0..LEN, |index| {
        f(index);
        borrowed[index].touch();
        this_thread() != caller
    });
    let uses = borrowed.each_ref().map(Borrowed::touch);
    assert_eq!(uses, [2; LEN], "an item did not run once");
    were_helped.try_into().unwrap()
}

/// Nobody is invited until the caller has the first item. Returns whether the helper got the second.
#[test]
fn a_claim_against_the_callers() {
    check(3, [false, true], || {
        let pool = start();
        let [_, was_helped] = lend(&pool, |_| ());
        clean_up(pool);
        was_helped
    });
}

/// Each thread has begun the first of its two items, and may take either of the others. Returns who did.
#[test]
fn a_steal_against_the_owner_taking_a_piece() {
    check(3, [(false, false), (false, true), (true, true)], || {
        let (pool, has_come, taken) = (start(), Gate::new(), HiddenUsize::new(0));
        loom::stop_exploring();
        let [_, second, _, fourth] = lend(&pool, |index| match index {
            0 => has_come.wait(),
            2 => {
                loom::explore();
                has_come.open();
                in_either_order();
            }
            _ if taken.fetch_add(1, Relaxed) == 1 => loom::stop_exploring(),
            _ => {}
        });
        shut_down(pool);
        (second, fourth)
    });
}

/// The caller's piece is items 0 and 1. The helper empties the caller's range, so that hands item 1 back.
/// Returns whether the helper got that too.
#[test]
fn a_hand_back_against_a_steal() {
    check(2, [false, true], || {
        let (pool, is_robbed) = (start(), Gate::new());
        loom::stop_exploring();
        let were_helped = lend::<5>(&pool, |index| match index {
            0 => is_robbed.wait(),
            2 => {
                loom::explore();
                is_robbed.open();
                in_either_order();
            }
            _ => {}
        });
        clean_up(pool);
        were_helped[1]
    });
}

/// The helper's piece is items 3 and 4, and item 5 is in its range. After item 3 it leaves for a job that
/// outlasts the loop, so the caller must run the rest. Returns whether that had stolen item 5 by then.
#[test]
fn a_helper_that_leaves_against_the_caller() {
    check(2, [false, true], || {
        let (pool, has_come, has_ended) = (start(), Gate::new(), Gate::new());
        let (has_last_run, was_robbed) = (HiddenBool::new(false), HiddenBool::new(false));
        loom::stop_exploring();
        let high = pool.with_priority(Priority::High);
        let were_helped = lend(&pool, |index| match index {
            0 => has_come.wait(),
            3 => {
                high.execute(has_ended.job());
                loom::explore();
                has_come.open();
                in_either_order();
                was_robbed.store(has_last_run.load(Relaxed), Relaxed);
            }
            5 => has_last_run.store(true, Relaxed),
            _ => {}
        });
        assert_eq!(were_helped, [false, false, false, true, false, false]);
        loom::stop_exploring();
        has_ended.open();
        drop(high);
        shut_down(pool);
        was_robbed.into_inner()
    });
}

/// Item 2 waits for item 3, which is in the range of whoever claimed both. The other thread may have found
/// nothing just before that range was filled. Returns whether item 3 went to the helper.
#[test]
fn a_filled_range_against_a_thread_that_goes_to_sleep() {
    check(3, [false, true], || {
        let (pool, has_last_run) = (start(), Gate::new());
        loom::stop_exploring();
        let [.., was_helped] = lend::<4>(&pool, |index| match index {
            0 => {}
            1 => {
                loom::explore();
                in_either_order();
            }
            2 => has_last_run.wait(),
            _ => {
                loom::stop_exploring();
                has_last_run.open();
            }
        });
        shut_down(pool);
        was_helped
    });
}

/// The caller invites one worker, and that must invite the next. Each item needs a thread of its own.
#[test]
fn a_helper_that_leaves_items_behind() {
    check(1, [()], || {
        let pool = start_asleep(builder(Backend::Mutex, 2));
        let gates = [(); 2].map(|()| Gate::new());
        lend::<3>(&pool, |index| match index {
            0 => gates[0].wait(),
            1 => gates.iter().for_each(Gate::open),
            _ => gates[1].wait(),
        });
        clean_up(pool);
    });
}

/// An item that uses its borrow when it is dropped.
struct Owned<'a>(usize, &'a Borrowed);

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        self.1.touch();
    }
}

/// Runs a loop in which the item at `failing` fails, and returns how many ran.
fn stop_at<const LEN: usize>(pool: &ThreadPool, failing: usize) -> usize {
    let borrowed = [(); LEN].map(|()| Borrowed::new());
    let have_run = [(); LEN].map(|()| HiddenBool::new(false));
    let items = Vec::from_iter((0..LEN).map(|index| Owned(index, &borrowed[index])));
    let result = pool.try_for_each(items, |item| {
        have_run[item.0].store(true, Relaxed);
        if item.0 != failing {
            return Ok(());
        }
        in_either_order();
        Err(failing)
    });
    assert_eq!(result, Err(failing));
    let drops = borrowed.each_ref().map(Borrowed::touch);
    assert_eq!(drops, [1; LEN], "an item was not dropped once");
    have_run.iter().filter(|item| item.load(Relaxed)).count()
}

/// The caller fails with another item in its piece, one in its range, and two that may be anywhere.
#[test]
fn a_stop_against_a_helper() {
    check(1, 1..=4, || {
        let pool = start();
        let ran = stop_at::<5>(&pool, 0);
        clean_up(pool);
        ran
    });
}

/// Either thread may be the one that fails.
#[test]
fn a_stop_in_the_second_share() {
    check(1, 2..=4, || {
        let pool = start();
        let ran = stop_at::<4>(&pool, 2);
        clean_up(pool);
        ran
    });
}

/// The first loop leaves its level stopped, and an invitation that the worker may be using up as the second
/// begins. That one needs a helper. Returns how many items of the first ran.
#[test]
fn a_second_loop_against_the_first_ones_invitation() {
    check(1, 1..=2, || {
        let (pool, has_come) = (start(), Gate::new());
        let ran = stop_at::<2>(&pool, 0);
        lend::<2>(&pool, |index| match index {
            0 => has_come.wait(),
            _ => has_come.open(),
        });
        clean_up(pool);
        ran
    });
}
