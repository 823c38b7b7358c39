//! Forks: their thieves, their invitations and their waiters.
//!
//! A user's halves must not wait for each other. These do, so that a half that nobody comes for is a
//! deadlock, where otherwise its owner would run it and hide the loss.

use std::sync::atomic::AtomicBool as HiddenBool;
use std::sync::atomic::Ordering::Relaxed;

use super::probes::{Borrowed, Gate};
use super::{as_guest, builder, clean_up, in_either_order, shut_down, start_asleep, start_held};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread::{self, ThreadId};
use crate::models::check;

pub fn start() -> ThreadPool {
    start_asleep(builder(Backend::Mutex, 1))
}

pub fn this_thread() -> ThreadId {
    loom::thread::current().id()
}

/// Forks `a` and a half that borrows, and returns whether that was stolen.
fn lend(pool: &ThreadPool, a: impl FnOnce() + Send, b: impl FnOnce() + Send) -> bool {
    let borrowed = Borrowed::new();
    borrowed.touch();
    let ((), runner) = pool.fork(a, || {
        b();
        borrowed.touch();
        this_thread()
    });
    assert_eq!(borrowed.touch(), 2, "the half did not run once");
    runner != this_thread()
}

/// A fork whose half either thread may run. Returns whether it was stolen.
fn fork_freely(pool: &ThreadPool) -> bool {
    lend(pool, || (), || ())
}

/// A fork that ends only if another thread takes its half, which then calls `b`.
pub fn fork_for_a_thief(pool: &ThreadPool, b: impl FnOnce() + Send) {
    let taken = Gate::new();
    let b = || {
        taken.open();
        b();
    };
    assert!(lend(pool, || taken.wait(), b));
}

/// The second half reuses the slot of the first, and may be stolen on the first one's invitation.
#[test]
fn a_steal_against_the_owner_taking_its_half_back() {
    let outcomes = [(false, false), (false, true), (true, false), (true, true)];
    check(3, outcomes, || {
        let pool = start();
        let were_stolen = as_guest(&pool, || (fork_freely(&pool), fork_freely(&pool)));
        clean_up(pool);
        were_stolen
    });
}

/// The first fork leaves an invitation, which the worker may be using up as the second one offers.
fn an_offer_against_the_end_of_an_invitation(backend: Backend) -> bool {
    let pool = start_asleep(builder(backend, 1));
    let was_stolen = as_guest(&pool, || {
        let was_stolen = fork_freely(&pool);
        in_either_order();
        fork_for_a_thief(&pool, || ());
        was_stolen
    });
    clean_up(pool);
    was_stolen
}
on_both_engines!(an_offer_against_the_end_of_an_invitation, lock_free: 1, mutex: 2, [false, true]);

/// Two halves may have one invitation between them, and each needs a worker of its own.
#[test]
fn a_thief_that_leaves_a_half_behind() {
    check(1, [()], || {
        let pool = start_asleep(builder(Backend::Mutex, 2));
        let second_taken = Gate::new();
        pool.fork(
            || fork_for_a_thief(&pool, || second_taken.open()),
            || second_taken.wait(),
        );
        clean_up(pool);
    });
}

/// Returns whether the half was over before its owner came to wait for it.
#[test]
fn a_waiter_against_its_thief_finishing() {
    check(3, [false, true], || {
        let (pool, taken, is_over) = (start(), Gate::new(), HiddenBool::new(false));
        let mut was_over = false;
        let a = || {
            taken.wait();
            in_either_order();
            was_over = is_over.load(Relaxed);
        };
        let b = || {
            taken.open();
            // A step at which loom can switch threads.
            taken.wait();
            is_over.store(true, Relaxed);
        };
        assert!(lend(&pool, a, b));
        clean_up(pool);
        was_over
    });
}

/// The thief is the only worker, so nobody but the waiter can take what it offers.
#[test]
fn a_waiter_against_its_thief_offering_a_half() {
    check(2, [()], || {
        let pool = start();
        fork_for_a_thief(&pool, || fork_for_a_thief(&pool, || ()));
        clean_up(pool);
    });
}

/// The same for a job, which is on a level above the one that the thief opened for the half.
#[test]
fn a_waiter_against_its_thief_spawning_a_job() {
    check(1, [()], || {
        let (pool, taken) = (start(), Gate::new());
        fork_for_a_thief(&pool, || {
            pool.scope(|scope| {
                scope.spawn(|| taken.open());
                taken.wait();
            });
        });
        clean_up(pool);
    });
}

/// Work that keeps a half on offer until it is `released`, and that the current thread must not run.
fn stranger(pool: &ThreadPool, released: &Gate) -> impl FnOnce() -> bool + Send + use<> {
    let (pool, released, waiter) = (pool.clone(), released.clone(), this_thread());
    move || pool.fork(|| released.wait(), this_thread).1 == waiter
}

/// Waits for a half that forks again, and whose thief has been given something to do next by
/// `distract`. Returns whether the waiter helped.
fn wait_for_a_busy_thief(pool: &ThreadPool, distract: impl FnOnce() + Send) -> bool {
    let (taken, distracted, mut has_helped) = (Gate::new(), Gate::new(), false);
    loom::stop_exploring();
    let a = || {
        taken.wait();
        distract();
        loom::explore();
        distracted.open();
        in_either_order();
    };
    let b = || {
        taken.open();
        distracted.wait();
        has_helped = fork_freely(pool);
    };
    assert!(lend(pool, a, b));
    has_helped
}

/// The thief ends the half and starts an unrelated job, which forks on the same stack. The waiter may
/// be anywhere between finding that the thief's level descends from its half and stealing from it.
#[test]
fn descent_against_a_thief_that_moves_on_to_a_job() {
    check(2, [false, true], || {
        let (pool, released, mut job) = (start(), Gate::new(), None);
        let stranger = stranger(&pool, &released);
        let has_helped = wait_for_a_busy_thief(&pool, || job = Some(pool.submit(stranger)));
        loom::stop_exploring();
        released.open();
        assert!(!job.unwrap().join().unwrap(), "the waiter ran a stranger");
        shut_down(pool);
        has_helped
    });
}

/// The same, but the thief goes on to another thread's half, so its level has an origin again.
#[test]
fn descent_against_a_thief_that_moves_on_to_another_fork() {
    check(2, [false, true], || {
        let (pool, released, other_released) = (start(), Gate::new(), Gate::new());
        let [go, offered] = [(); 2].map(|()| Gate::new());
        loom::stop_exploring();
        let other = thread::spawn({
            let (stranger, pool) = (stranger(&pool, &released), pool.clone());
            let (go, offered, released) = (go.clone(), offered.clone(), other_released.clone());
            move || {
                go.wait();
                let runner = || (stranger(), this_thread());
                let hold = || {
                    offered.open();
                    released.wait();
                };
                pool.fork(hold, runner).1
            }
        });
        loom::explore();
        let has_helped = wait_for_a_busy_thief(&pool, || {
            go.open();
            offered.wait();
        });
        loom::stop_exploring();
        released.open();
        other_released.open();
        let (ran_inner, runner) = other.join().unwrap();
        let ran_stranger = ran_inner || runner == this_thread();
        assert!(!ran_stranger, "the waiter ran a stranger");
        shut_down(pool);
        has_helped
    });
}

/// The invitation outlasts the thread that queued it. The worker finds its level closed, or open
/// again for another thread, which must get a thief either way.
fn an_invitation_from_a_thread_that_has_exited(backend: Backend) {
    let (pool, gate) = start_held(builder(backend, 1));
    loom::stop_exploring();
    let same_pool = pool.clone();
    let guest = thread::spawn(move || fork_freely(&same_pool));
    assert!(!guest.join().unwrap());
    loom::explore();
    gate.open();
    in_either_order();
    fork_for_a_thief(&pool, || ());
    clean_up(pool);
}
on_both_engines!(an_invitation_from_a_thread_that_has_exited, lock_free: 1, mutex: 3, [()]);

/// The worker comes while the guest closes its level and exits. The pool must still become idle.
#[test]
fn an_invitation_against_its_thread_exiting() {
    check(3, [false, true], || {
        let pool = start();
        let same_pool = pool.clone();
        let guest = thread::spawn(move || fork_freely(&same_pool));
        let was_stolen = guest.join().unwrap();
        loom::stop_exploring();
        pool.join();
        assert_eq!((pool.stats().queued, pool.stats().completed), (0, 0));
        shut_down(pool);
        was_stolen
    });
}
