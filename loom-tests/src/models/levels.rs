//! A level's users, its jobs, its count and its waiters, with no pool, whose queue and idleness would order the threads.

use std::mem;
use std::rc::Rc;

use super::pool::probes::{Borrowed, Gate};
use super::{check, in_either_order};
use crate::base::deadline::Deadline;
use crate::base::priority::Priority;
use crate::base::sync::thread;
use crate::queue::Cursor;
use crate::thread::job_list::JobList;
use crate::thread::level::OpenLevel;
use crate::thread::pending::{OWNERS_CREDIT, Pending};
use crate::thread::place::{Origin, Place};
use crate::thread::record::Records;

/// Calls `f` as the only thread that opens levels on this record.
fn open(records: &Records, record: usize, origin: Origin<'_>, f: impl FnOnce(OpenLevel<'_>)) {
    // SAFETY: so it is as good as leased.
    unsafe { (records.levels(record)).open(Priority::Normal, origin, OWNERS_CREDIT, f) };
}

/// Whoever leaves last clears the level. Until then, the next opening must use another. Returns its depth.
#[test]
fn the_last_user_of_a_level_against_its_next_opening() {
    check(4, 0..=1, || {
        let records = Rc::new(Records::default());
        let use_a_level = || {
            let mut depth = 0;
            open(&records, 0, Origin::NONE, |level| {
                let jobs = &level.jobs().in_order;
                assert_eq!(jobs.push(|| ()).number(), 0, "the level was not cleared");
                jobs.pop(&mut Cursor::default());
                depth = level.id.depth;
            });
            depth
        };
        records.stack(0);
        let visitors = [(); 2].map(|()| {
            let records = Rc::clone(&records);
            thread::spawn(move || _ = records.levels(0).visit(0, |level| level.priority()))
        });
        use_a_level();
        let depth = use_a_level();
        for visitor in visitors {
            visitor.join().unwrap();
        }
        loom::stop_exploring();
        assert_eq!(use_a_level(), 0, "the level is still in use");
        depth
    });
}

/// Only the list orders the thief after the push. Returns whether it got the job.
#[test]
fn a_job_in_order_against_a_thief() {
    check(6, [false, true], || {
        let jobs = Rc::new(JobList::default());
        let same_jobs = Rc::clone(&jobs);
        let thief = thread::spawn(move || same_jobs.pop(&mut Cursor::default()).is_some());
        jobs.push(|| ());
        in_either_order();
        let is_back = jobs.pop(&mut Cursor::default()).is_some();
        let is_stolen = thief.join().unwrap();
        assert_ne!(is_back, is_stolen, "the job was lost or taken twice");
        is_stolen
    });
}

/// A scope with one job, which `run` must end on another thread after it has used both borrows. Returns
/// whether that was over when the owner gave up its credit.
fn scope(run: fn(Pending<'static>, Rc<[Borrowed; 2]>)) -> bool {
    let (borrowed, mut had_ended) = (Rc::new([(); 2].map(|()| Borrowed::new())), false);
    open(&Records::default(), 0, Origin::NONE, |level| {
        // SAFETY: the thread that gets this is joined while the level is open.
        let pending = unsafe { mem::transmute::<Pending<'_>, Pending<'static>>(level.pending()) };
        let runner = pending.as_owner(|| {
            pending.add_job();
            let borrowed = Rc::clone(&borrowed);
            let runner = thread::spawn(move || run(pending, borrowed));
            in_either_order();
            runner
        });
        had_ended = pending.has_ended();
        (pending.owner).wait_until(Deadline::NEVER, || pending.has_ended());
        let uses = borrowed.each_ref().map(Borrowed::touch);
        assert_eq!(uses, [1, 1], "the scope ended too early");
        runner.join().unwrap();
        assert!(pending.has_ended(), "the count went below 0");
    });
    had_ended
}

/// The runner ends a job, and spends what that has earned on a child of the next.
#[test]
fn a_runners_credit_against_the_owners() {
    check(6, [false, true], || {
        scope(|pending, borrowed| {
            pending.as_runner(|| {
                pending.add_job();
                pending.end_job();
                pending.add_job();
                for job in borrowed.iter() {
                    job.touch();
                    pending.end_job();
                }
            });
        })
    });
}

/// The child's thread may return its credit before the parent's does.
#[test]
fn a_stolen_child_against_its_parent_and_the_owner() {
    check(3, [false, true], || {
        scope(|pending, borrowed| {
            let end = move |borrowed: &Borrowed| {
                borrowed.touch();
                pending.end_job();
            };
            let thief = pending.as_runner(|| {
                pending.add_job();
                let same = Rc::clone(&borrowed);
                let thief = thread::spawn(move || pending.as_runner(|| end(&same[1])));
                in_either_order();
                end(&borrowed[0]);
                thief
            });
            thief.join().unwrap();
        })
    });
}

/// A thread that a job has started holds no credit, and nor does one that cancels a job.
#[test]
fn a_thread_without_credit_against_the_owner() {
    check(4, [false, true], || {
        scope(|pending, borrowed| {
            pending.add_job();
            for job in borrowed.iter() {
                job.touch();
                pending.end_job();
            }
        })
    });
}

/// A thief opens a level and offers a job. The waiter must find that or be told, and then see it where it
/// was told to look. Returns whether it was told.
#[test]
fn the_beginning_of_a_wait_against_an_offer() {
    const WAITER: usize = 1;
    const THIEF: usize = 2;
    check(4, [false, true], || {
        let (records, seen) = (Rc::new(Records::default()), Gate::new());
        let place = Place::job(WAITER, 8);
        let [stack, _] = [WAITER, THIEF].map(|record| records.stack(record));
        let (same_records, same_seen) = (Rc::clone(&records), seen.clone());
        let thief = thread::spawn(move || {
            let (places, ancestors) = (&[place], &[]);
            open(
                &same_records,
                THIEF,
                Origin { places, ancestors },
                |level| {
                    level.jobs().in_order.push(|| ());
                    same_records.wake_waiters(level, 1);
                    same_seen.wait();
                },
            );
        });
        let may_take = |level: OpenLevel<'_>| level.descends_from(place) && level.has_work();
        in_either_order();
        stack.begin_wait(place);
        let is_found = records.levels(THIEF).any(1, may_take);
        if !is_found {
            let is_told = || stack.lead().is_some();
            stack.sleeper.wait_until(Deadline::NEVER, is_told);
            assert_eq!(stack.lead(), Some(THIEF), "the lead is stale");
            assert!(records.levels(THIEF).any(1, may_take), "the work is hidden");
        }
        loom::stop_exploring();
        seen.open();
        thief.join().unwrap();
        !is_found
    });
}
