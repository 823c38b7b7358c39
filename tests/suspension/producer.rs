//! The victim is submitting. It may delay other jobs only while it is waking a worker.

use std::sync::Arc;
use std::thread;

use crate::common::Gate;
use crate::queue::SEGMENT_LEN;
use crate::trap::Trap;
use crate::trial::{CAPACITY, Scenario, Trial};

fn push(trial: &Trial, jobs: usize) {
    let jobs: Vec<_> = (0..jobs).map(|_| trial.victims_jobs.job()).collect();
    trial.run_victim(|pool| jobs.into_iter().for_each(|job| pool.execute(job)));
}

/// Two pushes, since a thread's first one takes the slow path.
fn push_to_busy_pool(position: usize, min_steps: usize, reaches: &'static [&'static str]) {
    let scenario = Scenario {
        workers: 2,
        may_delay: |_| 0,
        min_steps,
        reaches,
    };
    scenario.explore(move |trial| {
        trial.fill_to(position - 1);
        push(trial, 2);
    });
}

fn push_to_sleeping_pool(workers: usize, position: usize) {
    let scenario = Scenario {
        workers,
        may_delay: |site| {
            if site.is_in("parking.rs") || site.is_in("park_slot.rs") {
                SEGMENT_LEN
            } else {
                0
            }
        },
        min_steps: 10,
        // The sleepers have skipped slots, which the victim passes.
        reaches: &[
            "queue/segment.rs",
            "queue/slot.rs",
            "lane/parking.rs",
            "wait/park_slot.rs",
        ],
    };
    scenario.explore(move |trial| {
        trial.fill_to(position);
        trial.release_workers();
        trial.wait_for_sleepers(workers);
        push(trial, 1);
    });
}

#[test]
fn pushing_mid_segment() {
    push_to_busy_pool(10, 8, &["queue/segment.rs", "queue/slot.rs"]);
}

#[test]
fn linking_a_segment() {
    push_to_busy_pool(
        SEGMENT_LEN,
        25,
        &["queue/index.rs", "queue/list.rs", "queue/recycler.rs"],
    );
}

#[test]
fn pushing_to_a_bounded_pool_that_has_room() {
    let scenario = Scenario {
        workers: 2,
        may_delay: |_| 0,
        min_steps: 18,
        reaches: &["lane/room.rs", "lane/room_count.rs", "queue/slot.rs"],
    };
    scenario.explore_bounded(|trial| {
        // Submitters read how much room has come back only once they have used up the capacity.
        // That falls to the second push.
        for _ in trial.holds.len()..CAPACITY - 1 {
            assert!(trial.pool.submit(|| {}).cancel());
        }
        push(trial, 2);
    });
}

#[test]
fn waking_the_only_worker() {
    push_to_sleeping_pool(1, 10);
}

#[test]
fn waking_one_of_several_workers() {
    push_to_sleeping_pool(3, 10);
}

#[test]
fn linking_a_segment_and_waking() {
    push_to_sleeping_pool(2, SEGMENT_LEN);
}

/// Another thread spawns into the same scope while the victim is stopped.
#[test]
fn spawning_into_a_scope() {
    let scenario = Scenario {
        workers: 2,
        may_delay: |_| 0,
        min_steps: 20,
        reaches: &["scope/entries.rs", "queue/slot.rs"],
    };
    scenario.explore(|trial| {
        let (trap, jobs) = (
            Arc::clone(&trial.trap),
            [(); 2].map(|()| trial.victims_jobs.job()),
        );
        let (spawned, others) = (Gate::new(), trial.job_log.job());
        let meet = spawned.job();
        trial.spawn_caller(move |pool| {
            pool.scope(|s| {
                thread::scope(|threads| {
                    threads.spawn(|| {
                        meet();
                        s.spawn(others);
                    });
                    trap.arm();
                    jobs.into_iter().for_each(|job| _ = s.spawn(job));
                    Trap::disarm();
                });
            });
        });
        trial.wait_for_victim();
        spawned.open();
    });
}
