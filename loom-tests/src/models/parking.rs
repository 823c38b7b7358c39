//! Models of sleeping and waking. A lost wake-up leaves a worker asleep for ever, which loom reports
//! as a deadlock.
//!
//! Most use a counter for a queue: the real one pins an epoch, which is a fence under loom and would
//! stand in for a missing one here. They share it by `std`'s `Arc`, which orders nothing under loom.

use std::sync::Arc;
use std::time::Duration;

use super::check;
use super::engine::{Engine, new_parking};
use super::pool::probes;
use crate::base::config::Backend;
use crate::base::deadline::Deadline;
use crate::base::priority::Priority;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicBool, AtomicUsize};
use crate::base::sync::thread::{self, JoinHandle};
use crate::lane::parking::{Parker, Parking};
use crate::lane::{Consumer, Popped};
use crate::wait::signal::Signal;
use crate::wait::wait_list::WaitList;

const EITHER: [bool; 2] = [false, true];
const EITHER_FOR_BOTH: [[bool; 2]; 4] =
    [[false, false], [false, true], [true, false], [true, true]];

struct Jobs {
    queued: AtomicUsize,
    parking: Parking,
}

impl Jobs {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            queued: AtomicUsize::new(0),
            parking: new_parking(),
        })
    }

    fn submit(&self) {
        self.queued.fetch_add(1, SeqCst);
        self.parking.notify(|| false);
    }

    fn any(&self) -> bool {
        self.queued.load(Relaxed) > 0
    }

    fn try_take(&self) -> bool {
        let take = |queued: usize| queued.checked_sub(1);
        self.queued.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    /// Waits for a job as a worker does, and returns whether that meant sleeping.
    fn take(&self, parker: &mut Parker<'_>, deadline: Deadline) -> bool {
        let mut has_slept = false;
        while !self.try_take() {
            parker.try_search();
            parker.sleep(deadline, || {
                let stay_awake = self.any();
                has_slept |= !stay_awake;
                stay_awake
            });
        }
        parker.stop_searching(|| self.any());
        has_slept
    }

    /// A worker that takes one job and no more, as if that job never ended.
    fn spawn_worker(self: &Arc<Self>, index: usize) -> JoinHandle<bool> {
        let jobs = Arc::clone(self);
        thread::spawn(move || jobs.take(&mut jobs.parking.parker(index), Deadline::NEVER))
    }
}

#[test]
fn submit_against_sleep() {
    check(6, EITHER, || {
        let jobs = Jobs::new();
        let worker = jobs.spawn_worker(0);
        jobs.submit();
        worker.join().unwrap()
    });
}

/// A sleep with a deadline parks the thread and leaves the futex alone.
#[test]
fn submit_against_a_timed_sleep() {
    check(6, EITHER, || {
        let jobs = Jobs::new();
        let worker = thread::spawn({
            let jobs = Arc::clone(&jobs);
            let distant = Deadline::after(Duration::from_secs(3600));
            move || jobs.take(&mut jobs.parking.parker(0), distant)
        });
        jobs.submit();
        worker.join().unwrap()
    });
}

/// The first wake may still be under way when the worker sleeps again.
#[test]
fn two_submits_against_two_sleeps() {
    check(4, EITHER_FOR_BOTH, || {
        let jobs = Jobs::new();
        let worker = thread::spawn({
            let jobs = Arc::clone(&jobs);
            move || {
                let mut parker = jobs.parking.parker(0);
                [(); 2].map(|()| jobs.take(&mut parker, Deadline::NEVER))
            }
        });
        jobs.submit();
        jobs.submit();
        worker.join().unwrap()
    });
}

/// A submitter that sees a searcher wakes nobody, so a searcher that leaves must.
#[test]
fn searcher_hands_over() {
    check(3, EITHER, || {
        let jobs = Jobs::new();
        let mut searcher = jobs.parking.parker(1);
        assert!(searcher.try_search());
        let worker = jobs.spawn_worker(0);
        let submitter = thread::spawn({
            let jobs = Arc::clone(&jobs);
            move || jobs.submit()
        });
        searcher.stop_searching(|| jobs.any());
        submitter.join().unwrap();
        worker.join().unwrap()
    });
}

/// A submitter that still saw the first worker asleep would wake nobody.
#[test]
fn submit_against_a_worker_waking() {
    check(3, EITHER, || {
        let jobs = Jobs::new();
        let mut parker = jobs.parking.parker(0);
        let worker = jobs.spawn_worker(1);
        let submitter = thread::spawn({
            let jobs = Arc::clone(&jobs);
            move || jobs.submit()
        });
        parker.sleep(Deadline::NEVER, || true);
        parker.stop_searching(|| jobs.any());
        submitter.join().unwrap();
        worker.join().unwrap()
    });
}

/// Of two searchers only the last to stop fences, and it must not still see the other asleep.
#[test]
fn hand_over_against_a_worker_waking() {
    check(2, EITHER, || {
        let jobs = Jobs::new();
        let mut searcher = jobs.parking.parker(2);
        assert!(searcher.try_search());
        let worker = jobs.spawn_worker(1);
        let waking = thread::spawn({
            let jobs = Arc::clone(&jobs);
            move || {
                let mut parker = jobs.parking.parker(0);
                parker.sleep(Deadline::NEVER, || true);
                parker.stop_searching(|| jobs.any());
            }
        });
        jobs.submit();
        searcher.stop_searching(|| jobs.any());
        waking.join().unwrap();
        worker.join().unwrap()
    });
}

#[test]
fn two_jobs_need_two_sleepers() {
    check(2, EITHER_FOR_BOTH, || {
        let jobs = Jobs::new();
        let workers = [0, 1].map(|index| jobs.spawn_worker(index));
        jobs.submit();
        jobs.submit();
        workers.map(|worker| worker.join().unwrap())
    });
}

#[test]
fn forced_wake_passes_a_suspended_searcher() {
    check(6, EITHER, || {
        let jobs = Jobs::new();
        let mut searcher = jobs.parking.parker(1);
        assert!(searcher.try_search());
        let worker = jobs.spawn_worker(0);
        jobs.submit();
        jobs.parking.force_wake();
        worker.join().unwrap()
    });
}

/// Nothing but the tree wakes the two sleepers, since the searcher never stops. Returns whether each slept.
#[test]
fn a_woken_worker_wakes_others_for_the_jobs_that_it_leaves() {
    check(2, EITHER_FOR_BOTH, || {
        let jobs = Jobs::new();
        let mut woken = jobs.parking.parker(2);
        assert!(woken.try_search());
        let workers = [0, 1].map(|index| jobs.spawn_worker(index));
        super::in_either_order();
        (0..3).for_each(|_| jobs.submit());
        woken.wake_others(3);
        workers.map(|worker| worker.join().unwrap())
    });
}

#[test]
fn wake_all_against_two_sleepers() {
    check(3, EITHER_FOR_BOTH, || {
        let shared = Arc::new((new_parking(), AtomicBool::new(false)));
        let workers = [0, 1].map(|index| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || {
                let (parking, stop) = &*shared;
                let mut has_slept = false;
                parking.parker(index).sleep(Deadline::NEVER, || {
                    has_slept = !stop.load(Relaxed);
                    !has_slept
                });
                has_slept
            })
        });
        let (parking, stop) = &*shared;
        stop.store(true, Relaxed);
        parking.wake_all();
        workers.map(|worker| worker.join().unwrap())
    });
}

/// Takes one job, and returns whether it had to wait.
fn take_one(consumer: &mut Consumer<'_>) -> bool {
    let mut has_waited = false;
    loop {
        match consumer.pop(&mut None, |_| ()) {
            Popped::From(_) => return has_waited,
            Popped::Retry => {}
            Popped::Empty => {
                consumer.wait(Deadline::NEVER, || false);
                has_waited = true;
            }
        }
    }
}

fn spawn_consumer(engine: &Arc<Engine>, index: usize) -> JoinHandle<bool> {
    let engine = Arc::clone(engine);
    thread::spawn(move || take_one(&mut engine.consumer(index)))
}

#[test]
fn push_against_a_consumer_going_to_sleep() {
    for backend in [Backend::LockFree, Backend::Mutex] {
        check(3, EITHER, move || {
            let engine = Arc::new(Engine::new(backend));
            let consumer = spawn_consumer(&engine, 0);
            engine.push(Priority::Normal);
            consumer.join().unwrap()
        });
    }
}

/// A submitter wakes nobody for a job whose ticket is drawn, so the other job must still get a worker.
#[test]
fn two_pushes_against_two_consumers_with_tickets() {
    for priorities in [[Priority::Normal; 2], [Priority::Normal, Priority::High]] {
        check(1, EITHER, move || {
            loom::stop_exploring();
            let engine = Arc::new(Engine::new(Backend::LockFree));
            if priorities.contains(&Priority::High) {
                engine.enable_priorities();
            }
            // The two threads join and leave the epoch collector outside the race. That would take up most of
            // the schedules, and a consumer that leaves passes a wake-up on.
            let [go, has_job, sleeper_may_end, submitter_may_end] =
                [(); 4].map(|()| probes::Gate::new());
            let sleeper = thread::spawn({
                let (engine, has_job, may_end) = (
                    Arc::clone(&engine),
                    has_job.clone(),
                    sleeper_may_end.clone(),
                );
                move || {
                    let mut consumer = engine.consumer(0);
                    take_one(&mut consumer);
                    has_job.open();
                    may_end.wait();
                }
            });
            thread::yield_now();
            let submitter = thread::spawn({
                let (engine, go, may_end) =
                    (Arc::clone(&engine), go.clone(), submitter_may_end.clone());
                move || {
                    engine.lanes.tail();
                    go.wait();
                    for priority in priorities {
                        engine.push(priority);
                    }
                    may_end.wait();
                }
            });
            thread::yield_now();
            let mut consumer = engine.consumer(1);
            engine.lanes.tail();
            go.open();
            loom::explore();
            let has_waited = take_one(&mut consumer);
            // Each worker is as if in a job that never ends, once it has one.
            has_job.wait();
            loom::stop_exploring();
            for (thread, may_end) in [(sleeper, sleeper_may_end), (submitter, submitter_may_end)] {
                may_end.open();
                thread.join().unwrap();
            }
            has_waited
        });
    }
}

/// The consumer may not have seen that there is a queue for this priority.
#[test]
fn a_first_urgent_push_against_a_consumer_going_to_sleep() {
    for backend in [Backend::LockFree, Backend::Mutex] {
        check(2, EITHER, move || {
            let engine = Arc::new(Engine::new(backend));
            let consumer = spawn_consumer(&engine, 0);
            engine.enable_priorities();
            engine.push(Priority::High);
            consumer.join().unwrap()
        });
    }
}

/// A wait list, and a condition that has no ordering of its own.
struct Gate {
    is_open: AtomicBool,
    waiters: WaitList,
}

impl Gate {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            is_open: AtomicBool::new(false),
            waiters: WaitList::default(),
        })
    }

    fn open(&self) {
        self.is_open.store(true, Relaxed);
        self.waiters.notify_all();
    }

    /// Returns whether the waiter found the gate shut.
    fn spawn_waiter(self: &Arc<Self>) -> JoinHandle<bool> {
        let gate = Arc::clone(self);
        thread::spawn(move || {
            let is_open = || gate.is_open.load(Relaxed);
            !is_open() && gate.waiters.wait_until(Deadline::NEVER, is_open)
        })
    }
}

#[test]
fn notify_against_a_waiter() {
    check(5, EITHER, || {
        let gate = Gate::new();
        let waiter = gate.spawn_waiter();
        gate.open();
        waiter.join().unwrap()
    });
}

/// The notifier may find the lock held by one waiter, who must then wake the other.
#[test]
fn notify_against_two_waiters() {
    check(2, EITHER_FOR_BOTH, || {
        let gate = Gate::new();
        let waiters = [gate.spawn_waiter(), gate.spawn_waiter()];
        gate.open();
        waiters.map(|waiter| waiter.join().unwrap())
    });
}

/// The waker may find the waiter holding its lock, about to wait. Returns whether it left that to a
/// new thread.
#[test]
fn wake_against_a_timed_wait() {
    check(4, EITHER, || {
        Signal::with(|signal| {
            let waker = signal.waker();
            let notifier = thread::spawn(move || {
                waker.wake();
                thread::wait_until_at_most(usize::MAX) > 1
            });
            signal.wait(Deadline::after(Duration::from_secs(3600)));
            notifier.join().unwrap()
        })
    });
}
