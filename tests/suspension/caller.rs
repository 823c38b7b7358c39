//! The victim is outside the pool, reading its counters or cancelling a job. It may delay no job.

use crate::common::eventually;
use crate::queue::SEGMENT_LEN;
use crate::trial::{Scenario, Trial};

#[test]
fn reading_stats_while_another_thread_maps() {
    let scenario = Scenario {
        workers: 2,
        may_delay: |_| 0,
        min_steps: 10,
        reaches: &["thread/counts.rs"],
    };
    scenario.explore(|trial| {
        trial.run_victim(|pool| _ = pool.stats());
        trial.release_workers();
        let mapped = trial.job_log.job();
        trial.spawn_caller(|pool| {
            assert!(pool.map(0..4, |n| n * n).eq([0, 1, 4, 9]));
            mapped();
        });
        eventually("the map ends", || trial.job_log.pending() == 0);
    });
}

/// The job has `ahead` others before it, and some behind.
fn cancel(trial: &Trial, ahead: usize) {
    trial.submit(ahead);
    let handle = trial.pool.submit(|| {});
    trial.submit(2);
    trial.run_victim(move |_| _ = handle.cancel());
}

fn cancelling(reaches: &'static [&'static str]) -> Scenario {
    Scenario {
        workers: 2,
        may_delay: |_| 0,
        min_steps: 15,
        reaches,
    }
}

#[test]
fn cancelling_the_first_job() {
    cancelling(&["task/state.rs", "queue/slot.rs", "queue/segment.rs"])
        .explore(|trial| cancel(trial, 0));
}

#[test]
fn cancelling_a_job_behind_others() {
    cancelling(&["task/state.rs", "queue/slot.rs"]).explore(|trial| cancel(trial, 2));
}

#[test]
fn cancelling_in_a_bounded_pool() {
    cancelling(&["lane/room.rs", "lane/room_count.rs"]).explore_bounded(|trial| cancel(trial, 0));
}

/// The victim cancels the last job that a segment has, and so unlinks that from the middle of the list.
#[test]
fn unlinking_a_segment() {
    cancelling(&["queue/index.rs", "queue/list.rs", "queue/recycler.rs"]).explore(|trial| {
        trial.fill_to(SEGMENT_LEN);
        let mut handles = Vec::from_iter((0..SEGMENT_LEN).map(|_| trial.pool.submit(|| {})));
        trial.submit(2);
        let last = handles.pop().unwrap();
        assert!(handles.iter().all(|handle| handle.cancel()));
        trial.run_victim(move |_| _ = last.cancel());
    });
}
