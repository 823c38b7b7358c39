//! The end of a scope. It does not know the engine, so these use the one with no fences.

use std::time::Duration;

use super::probes::{Borrowed, Fate, Gate, Progress, Witness};
use super::{as_guest, audit, builder, clean_up, in_either_order, settle, shut_down, start_asleep};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread;
use crate::models::check;

/// A result whose destructor still uses the borrow.
struct TouchOnDrop<'a>(&'a Borrowed);

impl Drop for TouchOnDrop<'_> {
    fn drop(&mut self) {
        self.0.touch();
    }
}

/// Runs a scope with one job that nobody joins, and returns whether that finished early.
fn lend(pool: &ThreadPool) -> bool {
    let borrowed = Borrowed::new();
    let was_finished = pool.scope(|scope| {
        let handle = scope.spawn(|| {
            borrowed.touch();
            TouchOnDrop(&borrowed)
        });
        in_either_order();
        handle.is_finished()
    });
    assert_eq!(borrowed.touch(), 2, "the scope ended too early");
    was_finished
}

#[test]
fn a_scope_ends_against_its_job() {
    check(4, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let was_finished = lend(&pool);
        clean_up(pool);
        was_finished
    });
}

/// An owner that is a worker runs the job itself, unless the other worker claims it first.
#[test]
fn a_scope_on_a_worker_against_another_worker() {
    check(2, [false, true], || on_one_of_two_workers(lend));
}

/// The count must not reach 0 between the parent and its child.
#[test]
fn a_scope_ends_against_a_job_that_spawns() {
    check(3, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let borrowed = Borrowed::new();
        let was_finished = pool.scope(|scope| {
            let parent = scope.spawn(|| drop(scope.spawn(|| borrowed.touch())));
            parent.is_finished()
        });
        assert_eq!(borrowed.touch(), 1, "the scope ended too early");
        clean_up(pool);
        was_finished
    });
}

/// The child may end before its parent, or at the same time.
#[test]
fn a_scope_ends_against_two_workers() {
    check(2, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 2));
        let [by_parent, by_child] = [(); 2].map(|()| Borrowed::new());
        let mut child_was_first = false;
        pool.scope(|scope| {
            scope.spawn(|| {
                child_was_first = scope.spawn(|| by_child.touch()).is_finished();
                by_parent.touch();
            });
        });
        let uses = (by_parent.touch(), by_child.touch());
        assert_eq!(uses, (1, 1), "the scope ended too early");
        clean_up(pool);
        child_was_first
    });
}

#[test]
fn a_spawn_against_another_spawn() {
    check(2, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let borrowed = Borrowed::new();
        let was_finished = pool.scope(|scope| {
            let parent = scope.spawn(|| drop(scope.spawn(|| borrowed.touch())));
            scope.spawn(|| borrowed.touch());
            parent.is_finished()
        });
        assert_eq!(borrowed.touch(), 2, "the scope ended too early");
        clean_up(pool);
        was_finished
    });
}

/// The parent waits for its child without running it. If the parent is on the other worker, only
/// the owner is left to do so, and it may be asleep by then.
#[test]
fn a_spawn_against_an_owner_that_helps() {
    check(2, [false, true], || {
        on_one_of_two_workers(|pool| {
            let mut runner = None;
            pool.scope(|scope| {
                scope.spawn(|| {
                    let child = scope.spawn(|| thread::current().id());
                    assert!(child.wait_timeout(Duration::MAX));
                    runner = child.join().ok();
                });
            });
            runner.unwrap() == thread::current().id()
        })
    });
}

/// The worker has the only job, and ends it as the owner returns its credit. Returns whether the job
/// was seen to finish first.
#[test]
fn the_owners_credit_against_the_last_job() {
    check(4, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (borrowed, started) = (Borrowed::new(), Gate::new());
        // An owner that stopped being busy with its scope would pass a fence before the last touch.
        let was_finished = pool.pool().as_working(|| {
            let was_finished = pool.scope(|scope| {
                let job = scope.spawn(|| {
                    started.open();
                    borrowed.touch();
                });
                started.wait();
                job.is_finished()
            });
            assert_eq!(borrowed.touch(), 1, "the scope ended too early");
            was_finished
        });
        clean_up(pool);
        was_finished
    });
}

/// The child is counted before or after the owner returns its credit. Returns whether the owner ran it.
#[test]
fn the_owners_credit_against_a_spawn() {
    check(2, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (by_parent, by_child, started) = (Borrowed::new(), Borrowed::new(), Gate::new());
        let mut runner = None;
        as_guest(&pool, || {
            pool.scope(|scope| {
                scope.spawn(|| {
                    started.open();
                    scope.spawn(|| {
                        by_child.touch();
                        runner = Some(thread::current().id());
                    });
                    by_parent.touch();
                });
                started.wait();
            });
        });
        let uses = (by_parent.touch(), by_child.touch());
        assert_eq!(uses, (1, 1), "the scope ended too early");
        clean_up(pool);
        runner == Some(thread::current().id())
    });
}

/// The owner and a job race for the list's last slot, and the loser goes to the overflow queue.
#[test]
fn a_nested_spawn_against_another() {
    check(2, [false, true], || {
        let pool = start_asleep(builder(Backend::Mutex, 1));
        let (first, second, started) = (Borrowed::new(), Borrowed::new(), Gate::new());
        let was_finished = as_guest(&pool, || {
            pool.scope(|scope| {
                scope.spawn(|| {
                    started.open();
                    scope.spawn_with(|| first.touch(), true);
                });
                started.wait();
                scope.spawn(|| second.touch()).is_finished()
            })
        });
        assert_eq!((first.touch(), second.touch()), (1, 1), "a job was lost");
        clean_up(pool);
        was_finished
    });
}

/// The discard may also come before the scope has opened its level.
#[test]
fn a_nested_spawn_against_a_discard() {
    check(4, 0..=1, || spawn_against_a_discard(Invitation::None));
}

/// The level has an invitation already, so the queue's lock does not order the spawn and the discard.
#[test]
fn a_spawn_that_invites_nobody_against_a_discard() {
    check(3, 0..=1, || {
        spawn_against_a_discard(Invitation::FromThisScope)
    });
}

/// The same, while the level opens. The discard must not go by what it saw of the closed level.
#[test]
fn a_reopened_level_against_a_discard() {
    check(2, 0..=1, || {
        spawn_against_a_discard(Invitation::FromAnEarlierScope)
    });
}

/// What the level has in the lane when the race begins.
#[derive(Clone, Copy, PartialEq)]
enum Invitation {
    None,
    FromThisScope,
    FromAnEarlierScope,
}

/// The owner stays in the scope's body, so only the discard or the spawn itself can drop the job.
/// Returns how many jobs the discard reported.
fn spawn_against_a_discard(invitation: Invitation) -> usize {
    let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
    let [started, spawned, checked] = [(); 3].map(|()| Gate::new());
    pool.execute({
        let (pool, job) = (pool.clone(), witness.job());
        let (started, spawned, checked) = (started.clone(), spawned.clone(), checked.clone());
        move || {
            if invitation == Invitation::FromAnEarlierScope {
                pool.scope(|scope| assert!(scope.spawn(|| ()).cancel()));
            }
            if invitation != Invitation::FromThisScope {
                started.open();
            }
            pool.scope_allowing_loss(|scope| {
                if invitation == Invitation::FromThisScope {
                    assert!(scope.spawn(|| ()).cancel());
                    started.open();
                }
                scope.spawn(job);
                spawned.open();
                checked.wait();
            });
        }
    });
    started.wait();
    in_either_order();
    let discarded = pool.shutdown_now();
    spawned.wait();
    assert_eq!(witness.fate(), Fate::Dropped);
    loom::stop_exploring();
    checked.open();
    shut_down(pool);
    discarded
}

/// Calls `owner` in a job while the other worker sleeps. Only that call is explored.
fn on_one_of_two_workers(owner: fn(&ThreadPool) -> bool) -> bool {
    let pool = start_asleep(builder(Backend::Mutex, 2));
    loom::stop_exploring();
    let same_pool = pool.clone();
    let job = pool.submit(move || {
        loom::explore();
        let outcome = owner(&same_pool);
        loom::stop_exploring();
        outcome
    });
    let outcome = job.join().unwrap();
    shut_down(pool);
    outcome
}

/// The queue stays full, so only the cancel can end the spawn's wait. Returns how many cancels had returned before it.
#[test]
fn a_cancel_against_a_spawn_that_waits_for_room() {
    check(3, 0..=1, || {
        let pool = start_asleep(builder(Backend::Mutex, 1).queue_capacity(1));
        let (may_cancel, may_end) = (Gate::new(), Gate::new());
        let (cancels, witness) = (Progress::new(), Witness::default());
        let already = pool.scope(|scope| {
            settle(|| {
                scope.spawn(|| {
                    may_cancel.wait();
                    scope.cancel();
                    cancels.job()();
                    may_end.wait();
                });
            });
            pool.execute(|| {});
            may_cancel.open();
            in_either_order();
            let already = cancels.count();
            scope.spawn(witness.job());
            loom::stop_exploring();
            assert_eq!(witness.fate(), Fate::Dropped);
            may_end.open();
            already
        });
        audit(pool, 1);
        already
    });
}
