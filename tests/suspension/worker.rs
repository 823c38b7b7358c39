//! The victim is a worker. It may delay the job that it took, and others only if it is searching.

use std::sync::Arc;

use crate::base::sync::futex;
use crate::common::{Gate, eventually};
use crate::queue::SEGMENT_LEN;
use crate::trap::Trap;
use crate::trial::{Scenario, Trial};

/// The queue retires this many segments at a time.
const BATCH_LEN: usize = 4;

/// The victim takes the jobs on either side of `position`, while the other worker is held.
fn pop_across(position: usize, min_steps: usize, reaches: &'static [&'static str]) {
    let scenario = Scenario {
        workers: 2,
        may_delay: |_| 1,
        min_steps,
        reaches,
    };
    scenario.explore(move |trial| {
        let trap = Arc::clone(&trial.trap);
        trial.fill_to(position - 2);
        trial.pool.execute(|| trap.arm());
        trial.submit(2);
        trial.pool.execute(Trap::disarm);
        trial.holds[0].open();
        trial.wait_for_victim();
    });
}

/// Puts every other worker to sleep, and then has `victim` call `last_job` and run out of work.
fn leave_awake(trial: &Trial, victim: usize, last_job: impl FnOnce() + Send + 'static) {
    let gate = Gate::new();
    let wait = gate.job();
    // A worker that has had a streak of jobs spins before it sleeps.
    trial.submit(2);
    trial.pool.execute(|| {
        wait();
        last_job();
    });
    trial.holds[victim].open();
    gate.wait_for_arrivals(1);
    trial.release_workers();
    trial.wait_for_sleepers(trial.holds.len() - 1);
    gate.open();
}

/// The first worker is woken, and finds a job with `more` behind it.
fn wake_up(workers: usize, more: usize, min_steps: usize) {
    let scenario = Scenario {
        workers,
        may_delay: |_| SEGMENT_LEN,
        min_steps,
        reaches: &["wait/park_slot.rs", "lane/parking.rs", "queue/slot.rs"],
    };
    scenario.explore(move |trial| {
        let (trap, submitted) = (Arc::clone(&trial.trap), Gate::new());
        let wait = submitted.job();
        leave_awake(trial, 0, || {
            futex::on_waking(|| {
                wait();
                trap.arm();
            });
        });
        trial.wait_for_sleepers(workers);
        trial.pool.execute(Trap::disarm);
        trial.submit(more);
        submitted.open();
        trial.wait_for_victim();
    });
}

#[test]
fn popping_mid_segment() {
    pop_across(10, 12, &["queue/segment.rs", "queue/slot.rs"]);
}

#[test]
fn crossing_to_the_next_segment() {
    pop_across(SEGMENT_LEN, 18, &["queue/list.rs"]);
}

#[test]
fn retiring_segments() {
    pop_across(BATCH_LEN * SEGMENT_LEN, 30, &["queue/recycler.rs"]);
}

#[test]
fn searching_and_going_to_sleep() {
    const WORKERS: usize = 2;
    // Wakers try the lowest index first, so the order of the sleepers matters.
    for victim in 0..WORKERS {
        let scenario = Scenario {
            workers: WORKERS,
            may_delay: |_| SEGMENT_LEN,
            min_steps: 15,
            reaches: &[
                "queue/segment.rs",
                "queue/slot.rs",
                "lane/parking.rs",
                "wait/park_slot.rs",
            ],
        };
        scenario.explore(move |trial| {
            let trap = Arc::clone(&trial.trap);
            leave_awake(trial, victim, || trap.arm());
            eventually("the victim stops or sleeps", || {
                trial.trap.has_stopped_or_ended() || futex::sleepers() == WORKERS
            });
        });
    }
}

#[test]
fn waking_up() {
    wake_up(2, 0, 12);
}

#[test]
fn waking_up_and_handing_over() {
    wake_up(2, 2, 18);
    wake_up(3, 2, 18);
}

#[test]
fn waking_up_and_waking_several_others() {
    wake_up(6, 5, 40);
}
