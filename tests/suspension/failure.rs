//! The victim is a worker whose job has just failed, in a graph or a scope that was opened outside
//! the pool. It may delay that graph or scope, and nothing else.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crate::api::graph::{Graph, Outcome};
use crate::api::pool::ThreadPool;
use crate::common::panic_quietly;
use crate::trap::Trap;
use crate::trial::Scenario;

/// `open` queues as many jobs as it is told, each of which calls the function with its index and
/// then fails. It waits for them all.
type Open = fn(&ThreadPool, usize, &(dyn Fn(usize) + Sync));

/// The victim takes the first job. Alone, it goes on to wake the owner. Otherwise the second worker
/// records the other failures, and would be lost too if it had to wait for the victim.
fn record_failure(open: Open, min_steps: usize, reaches: &'static [&'static str]) {
    for jobs in [1, 3] {
        let scenario = Scenario {
            workers: 2,
            may_delay: |_| 0,
            min_steps,
            reaches,
        };
        scenario.explore(move |trial| {
            let trap = Arc::clone(&trial.trap);
            trial.spawn_caller(move |pool| {
                open(pool, jobs, &|index| match index {
                    0 => Arc::clone(&trap).arm(),
                    _ => Trap::disarm(),
                });
            });
            // The workers are held, so this sleeper is the owner.
            trial.wait_for_sleepers(1);
            trial.pool.execute(Trap::disarm);
            trial.holds[0].open();
            trial.wait_for_victim();
        });
    }
}

fn unconnected(nodes: usize) -> Graph<usize> {
    Graph::new((0..nodes).map(|node| (node, []))).unwrap()
}

#[test]
fn recording_an_error_in_a_graph() {
    let open: Open = |pool, jobs, begin| {
        let outcomes = pool.run_graph(&unconnected(jobs), |&node, _: &[&()]| {
            begin(node);
            Err(())
        });
        assert!(outcomes.iter().all(|o| matches!(o, Outcome::Failed(()))));
    };
    record_failure(open, 10, &["task/state.rs", "thread/pending.rs"]);
}

#[test]
fn recording_a_panic_in_a_graph() {
    let open: Open = |pool, jobs, begin| {
        let outcomes = pool.run_graph(&unconnected(jobs), |&node, _: &[&()]| {
            begin(node);
            panic_quietly();
            Ok::<(), ()>(())
        });
        assert!(outcomes.iter().all(|o| matches!(o, Outcome::Aborted(_))));
    };
    record_failure(open, 10, &["task/state.rs", "thread/pending.rs"]);
}

#[test]
fn recording_a_panic_in_a_scope() {
    let open: Open = |pool, jobs, begin| {
        let scope = || {
            pool.scope(|s| {
                for index in 0..jobs {
                    s.spawn(move || {
                        begin(index);
                        panic_quietly();
                    });
                }
            });
        };
        let outcome = panic::catch_unwind(AssertUnwindSafe(scope));
        assert!(outcome.is_err(), "the scope lost its jobs' panics");
    };
    record_failure(
        open,
        15,
        &[
            "task/state.rs",
            "task/group.rs",
            "thread/pending.rs",
            "first.rs",
        ],
    );
}
