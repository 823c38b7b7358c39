//! A model of how idleness is detected, apart from the pool. In a whole pool, a worker passes a lock
//! or a fence after its last job, which under loom stands in for the orderings of the busy count.

use std::rc::Rc;
use std::time::Duration;

use loom::cell::Cell;

use super::check;
use super::engine::Engine;
use crate::base::config::Backend;
use crate::base::deadline::Deadline;
use crate::base::priority::Priority;
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::SeqCst;
use crate::base::sync::thread;
use crate::lane::Popped;
use crate::lane::activity::Activity;
use crate::queue::Tail;

/// One of the two finds the pool idle, and the joiner then sees what the job did.
#[test]
fn check_against_the_end_of_work() {
    check(4, [(false, true), (true, false), (true, true)], || {
        let engine = Engine::new(Backend::Mutex);
        engine.push(Priority::Normal);
        let shared = Rc::new((engine, Activity::default(), Cell::new(false)));
        let worker = thread::spawn({
            let shared = Rc::clone(&shared);
            move || {
                let (engine, activity, has_run) = &*shared;
                let mut consumer = engine.consumer(0);
                // The worker has the job before it counts as busy.
                let popped = consumer.pop(&mut None, |_| ());
                activity.begin_work();
                has_run.set(matches!(popped, Popped::From(_)));
                activity.end_work(1) && activity.check(|| engine.lanes.tail())
            }
        });

        let (engine, activity, has_run) = &*shared;
        activity.watch();
        let is_idle = activity.check(|| engine.lanes.tail());
        assert!(!is_idle || has_run.get(), "idle too early");
        assert!(activity.wait_until_idle_at(1, Deadline::NEVER));
        assert!(has_run.get(), "joined too early");
        (is_idle, worker.join().unwrap())
    });
}

/// The tail is a sum over queues that are read in turn. A slot that is wasted in the second must not stand
/// in for a job that enters the first.
#[test]
fn a_late_check_against_a_job_and_a_wasted_slot() {
    check(2, [false], || {
        let shared = Rc::new((Activity::default(), AtomicU64::new(0), AtomicU64::new(0)));
        let checker = thread::spawn({
            let shared = Rc::clone(&shared);
            move || {
                let (activity, jobs, wasted) = &*shared;
                activity.check(|| {
                    let pushed = jobs.load(SeqCst);
                    let claimed = pushed + wasted.load(SeqCst);
                    Tail { claimed, pushed }
                });
            }
        });
        let (activity, jobs, wasted) = &*shared;
        super::in_either_order();
        jobs.fetch_add(1, SeqCst);
        wasted.fetch_add(1, SeqCst);
        checker.join().unwrap();
        activity.wait_until_idle_at(1, Deadline::after(Duration::ZERO))
    });
}

/// The checker neither did the work nor fences, so only the mark that it leaves orders the job before the
/// joiner. Returns whether the joiner found that mark.
#[test]
fn a_third_thread_passes_idleness_on() {
    check(2, [false, true], || {
        let shared = Rc::new((Activity::default(), Cell::new(false)));
        let spawn = |script: fn(&Activity, &Cell<bool>)| {
            let shared = Rc::clone(&shared);
            thread::spawn(move || script(&shared.0, &shared.1))
        };
        let worker = spawn(|activity, has_run| {
            activity.begin_work();
            has_run.set(true);
            _ = activity.end_work(1);
        });
        let checker = spawn(|activity, _| {
            activity.check(|| Tail {
                claimed: 1,
                pushed: 1,
            });
        });
        let (activity, has_run) = &*shared;
        super::in_either_order();
        let is_idle = activity.wait_until_idle_at(1, Deadline::after(Duration::ZERO));
        assert!(!is_idle || has_run.get(), "joined too early");
        worker.join().unwrap();
        checker.join().unwrap();
        is_idle
    });
}

/// A pool that was idle while it was open may have a job by now. Returns whether it has finished.
#[test]
fn a_late_check_against_a_submit_and_close() {
    check(2, [false], || {
        let engine = Rc::new(Engine::new(Backend::Mutex));
        let same_engine = Rc::clone(&engine);
        let joiner = thread::spawn(move || same_engine.lanes.join(Deadline::after(Duration::ZERO)));
        super::in_either_order();
        engine.push(Priority::Normal);
        engine.lanes.close();
        joiner.join().unwrap();
        engine.lanes.lifecycle.is_finished()
    });
}
