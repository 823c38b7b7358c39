//! The jobs that a scope's jobs spawn, which wait in deques, and the threads that join them.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool as HiddenBool;
use std::sync::atomic::Ordering::Relaxed;

use super::forks::{fork_for_a_thief, start, this_thread};
use super::groups::NoteDrop;
use super::probes::{Borrowed, Fate, Gate, Progress, Witness};
use super::{as_guest, clean_up, in_either_order, shut_down};
use crate::api::pool::ThreadPool;
use crate::base::priority::Priority;
use crate::models::check;

/// The only worker waits until its child is dropped, so either the cancel finds the child or the spawn
/// sees the cancel. Returns whether it was the former.
fn cancel_against_a_spawn(in_order: bool) -> bool {
    let (pool, started, dropped, dropper) = (start(), Gate::new(), Gate::new(), OnceLock::new());
    loom::stop_exploring();
    pool.scope(|scope| {
        scope.spawn(|| {
            // This leaves an invitation, so the queue's lock does not order the next spawn and the cancel.
            assert!(scope.spawn(|| ()).cancel());
            loom::explore();
            started.open();
            let child = NoteDrop(&dropper, &dropped);
            scope.spawn_with(move || drop(child), in_order);
            dropped.wait();
        });
        started.wait();
        in_either_order();
        scope.cancel();
    });
    clean_up(pool);
    dropper.get() == Some(&this_thread())
}

#[test]
fn a_cancel_against_a_push_to_a_deque() {
    check(2, [false, true], || cancel_against_a_spawn(false));
}

#[test]
fn a_cancel_against_a_push_to_the_lane() {
    check(2, [false, true], || cancel_against_a_spawn(true));
}

/// The parent stays in its job, so only the discard or the spawn itself can drop the child. Returns how
/// many jobs the discard reported.
#[test]
fn a_discard_against_a_push_to_a_deque() {
    check(3, 0..=1, || {
        let (pool, witness) = (start(), Witness::default());
        let [started, spawned, checked] = [(); 3].map(|()| Gate::new());
        loom::stop_exploring();
        let (discarded, _) = pool.scope_allowing_loss(|scope| {
            scope.spawn(|| {
                assert!(scope.spawn(|| ()).cancel());
                loom::explore();
                started.open();
                scope.spawn(witness.job());
                spawned.open();
                checked.wait();
            });
            started.wait();
            in_either_order();
            let discarded = pool.shutdown_now();
            spawned.wait();
            assert_eq!(witness.fate(), Fate::Dropped);
            loom::stop_exploring();
            checked.open();
            discarded
        });
        shut_down(pool);
        discarded
    });
}

/// The owner does not help, so a child that the only worker leaves depends on the level's invitation.
/// Returns whether the urgent job overtook it.
#[test]
fn an_urgent_job_against_a_worker_with_a_deque() {
    check(2, [false, true], || {
        let (pool, spawned, urgent) = (start(), Gate::new(), Progress::new());
        loom::stop_exploring();
        let (high, mut was_overtaken) = (pool.with_priority(Priority::High), None);
        pool.scope(|scope| {
            scope.spawn(|| {
                scope.spawn(|| was_overtaken = Some(urgent.count() == 1));
                loom::explore();
                spawned.open();
                in_either_order();
            });
            spawned.wait();
            high.execute(urgent.job());
        });
        urgent.wait_for(1);
        loom::stop_exploring();
        drop(high);
        shut_down(pool);
        was_overtaken.unwrap()
    });
}

/// The thief leaves for a job that outlasts the scope, so the owner must run the child.
#[test]
fn a_thief_that_leaves_its_deque_against_the_owner() {
    check(1, [()], || {
        let (pool, started, has_ended) = (start(), Gate::new(), Gate::new());
        let (borrowed, owner) = (Borrowed::new(), this_thread());
        loom::stop_exploring();
        let high = pool.with_priority(Priority::High);
        as_guest(&pool, || {
            pool.scope(|scope| {
                scope.spawn(|| {
                    high.execute(has_ended.job());
                    loom::explore();
                    started.open();
                    scope.spawn(|| {
                        assert!(this_thread() == owner, "the thief stayed");
                        borrowed.touch();
                    });
                });
                started.wait();
                in_either_order();
            });
            assert_eq!(borrowed.touch(), 1, "the scope ended too early");
            loom::stop_exploring();
        });
        has_ended.open();
        drop(high);
        shut_down(pool);
    });
}

/// The worker joins a child that the scope's owner has stolen, and that then calls `child`. Returns whether
/// the child had finished first.
fn join_a_stolen_child(child: fn(&ThreadPool)) -> bool {
    let (pool, started, stolen) = (start(), Gate::new(), Gate::new());
    let (borrowed, mut had_finished) = (Borrowed::new(), false);
    loom::stop_exploring();
    as_guest(&pool, || {
        pool.scope(|scope| {
            scope.spawn(|| {
                started.open();
                let handle = scope.spawn(|| {
                    loom::explore();
                    stolen.open();
                    in_either_order();
                    child(&pool);
                    borrowed.touch();
                });
                stolen.wait();
                had_finished = handle.is_finished();
                handle.join().unwrap();
                assert_eq!(borrowed.touch(), 1, "the join ended too early");
                loom::stop_exploring();
            });
            started.wait();
        });
    });
    shut_down(pool);
    had_finished
}

#[test]
fn a_joiner_against_the_end_of_its_stolen_job() {
    check(2, [false, true], || join_a_stolen_child(|_| ()));
}

/// Nobody but the joiner can take the half, so the child cannot finish first.
#[test]
fn a_joiner_against_a_fork_in_its_stolen_job() {
    check(1, [false], || {
        join_a_stolen_child(|pool| fork_for_a_thief(pool, || ()))
    });
}

/// The joined job spawns another, which the join does not wait for. The thief goes on to that, and forks in
/// it. Returns whether the joined job had finished first.
#[test]
fn a_joiner_against_a_thief_that_moves_on() {
    check(2, [false, true], || {
        let (pool, stolen, joined) = (start(), Gate::new(), Gate::new());
        let (joiner, has_joined) = (this_thread(), HiddenBool::new(false));
        let stranger = || {
            let is_allowed = this_thread() != joiner || has_joined.load(Relaxed);
            assert!(is_allowed, "the joiner ran a stranger");
        };
        loom::stop_exploring();
        let had_finished = as_guest(&pool, || {
            pool.scope(|scope| {
                let handle = scope.spawn(|| {
                    scope.spawn(|| {
                        stranger();
                        pool.fork(|| joined.wait(), stranger);
                    });
                    loom::explore();
                    stolen.open();
                    in_either_order();
                });
                stolen.wait();
                let had_finished = handle.is_finished();
                handle.join().unwrap();
                loom::stop_exploring();
                has_joined.store(true, Relaxed);
                joined.open();
                had_finished
            })
        });
        shut_down(pool);
        had_finished
    });
}
