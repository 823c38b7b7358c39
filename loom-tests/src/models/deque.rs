//! One thread's deque, with no pool. Its first ring has two slots, numbered 2 and 3, and its second has four.

use std::iter;
use std::rc::Rc;

use super::{check, in_either_order};
use crate::base::sync::thread::{self, JoinHandle};
use crate::store::job::{Job, Kind, Work};
use crate::thread::deque::Deque;

/// The addresses of the tasks, in the order of their pushes.
const A: usize = 10;
const B: usize = 11;
const C: usize = 12;

struct Task(usize);

impl Work for Task {
    const KIND: Kind = Kind::Task;

    fn run(self) {}

    fn address(&self) -> usize {
        self.0
    }
}

/// Names each job by its address.
#[derive(Clone, Default)]
struct Shared(Rc<Deque>);

fn name(job: Option<Job>) -> Option<usize> {
    job.map(|job| job.address())
}

impl Shared {
    fn push(&self, address: usize) -> usize {
        // SAFETY: only a model's first thread pushes.
        unsafe { self.0.push(Task(address)) }
    }

    fn pop(&self) -> Option<usize> {
        name(self.0.pop())
    }

    fn remove(&self, slot: usize, address: usize) -> Option<usize> {
        name(self.0.remove(slot, address))
    }

    fn thief(&self) -> JoinHandle<Option<usize>> {
        let this = self.clone();
        thread::spawn(move || name(this.0.steal()))
    }

    /// Checks that each job was either `taken` once or can still be popped, newest first.
    fn audit(&self, taken: &[Option<usize>], pushed: &[usize]) {
        loom::stop_exploring();
        let mut jobs = Vec::from_iter(iter::from_fn(|| self.pop()));
        assert!(jobs.iter().rev().is_sorted(), "an older job came first");
        assert_eq!(self.0.len(), 0);
        jobs.extend(taken.iter().flatten());
        jobs.sort();
        assert_eq!(jobs, pushed, "a job was lost or taken twice");
    }
}

/// The thief may also come before the job, or its ring. Returns whether it won.
#[test]
fn a_pop_against_a_steal_of_the_last_job() {
    check(6, [false, true], || {
        let deque = Shared::default();
        let thief = deque.thief();
        deque.push(A);
        in_either_order();
        let (popped, stolen) = (deque.pop(), thief.join().unwrap());
        assert!(popped.or(stolen).is_some(), "both left the job");
        deque.audit(&[popped, stolen], &[A]);
        stolen.is_some()
    });
}

/// Returns what the owner got.
#[test]
fn a_pop_against_two_thieves() {
    check(3, [None, Some(B)], || {
        let deque = Shared::default();
        _ = [A, B].map(|job| deque.push(job));
        let thieves = [deque.thief(), deque.thief()];
        in_either_order();
        let popped = deque.pop();
        let [first, second] = thieves.map(|thief| thief.join().unwrap());
        let taken = [popped, first, second];
        assert_eq!(taken.iter().flatten().count(), 2, "a job was left");
        deque.audit(&taken, &[A, B]);
        popped
    });
}

/// If the pop finds the job gone, it must go on to the other one. Returns what it got.
#[test]
fn a_removal_against_a_pop() {
    check(6, [Some(A), Some(B)], || {
        let deque = Shared::default();
        let ([_, slot], same_deque) = ([A, B].map(|job| deque.push(job)), deque.clone());
        let remover = thread::spawn(move || same_deque.remove(slot, B));
        in_either_order();
        let popped = deque.pop();
        deque.audit(&[popped, remover.join().unwrap()], &[A, B]);
        popped
    });
}

/// Whoever finds the job gone must go on to the other one. Returns whether the removal won.
fn remove_against_a_steal_and_a_pop(job: usize) -> bool {
    let deque = Shared::default();
    let slot = [A, B].map(|job| deque.push(job))[job - A];
    let (thief, same_deque) = (deque.thief(), deque.clone());
    let remover = thread::spawn(move || same_deque.remove(slot, job));
    in_either_order();
    let taken = [deque.pop(), thief.join().unwrap(), remover.join().unwrap()];
    assert_eq!(taken.iter().flatten().count(), 2, "a job was left");
    deque.audit(&taken, &[A, B]);
    taken[2].is_some()
}

#[test]
fn removing_the_oldest_against_a_steal_and_a_pop() {
    check(3, [false, true], || remove_against_a_steal_and_a_pop(A));
}

#[test]
fn removing_the_newest_against_a_steal_and_a_pop() {
    check(3, [false, true], || remove_against_a_steal_and_a_pop(B));
}

/// The push gets the first job's slot only if the thief is done with that. Returns the slot that it got.
#[test]
fn a_push_that_wraps_round_against_a_slow_thief() {
    check(6, [2, 4], || {
        let deque = Shared::default();
        _ = [A, B].map(|job| deque.push(job));
        let thief = deque.thief();
        in_either_order();
        let slot = deque.push(C);
        assert_eq!(thief.join().unwrap(), Some(A));
        deque.audit(&[Some(A)], &[A, B, C]);
        slot
    });
}

/// A thief that has the position of a removed job may find the next job in its slot, even before that has
/// a position. Returns what it got.
#[test]
fn a_slot_reused_under_a_slow_thief() {
    check(5, [A, B, C].map(Some), || {
        let deque = Shared::default();
        let [slot, _] = [A, B].map(|job| deque.push(job));
        let thief = deque.thief();
        in_either_order();
        let removed = deque.remove(slot, A);
        deque.push(C);
        assert_eq!(deque.remove(slot, A), None, "a handle took another's job");
        let stolen = thief.join().unwrap();
        deque.audit(&[removed, stolen], &[A, B, C]);
        stolen
    });
}

/// The push closes the gap that the removal has left, as the thief moves the other end. Returns what that got.
#[test]
fn closing_a_gap_against_a_steal() {
    check(5, [Some(A)], || {
        let deque = Shared::default();
        let [_, slot] = [A, B].map(|job| deque.push(job));
        assert_eq!(deque.remove(slot, B), Some(B));
        let thief = deque.thief();
        in_either_order();
        assert_eq!(deque.push(C), slot, "the gap stayed open");
        let stolen = thief.join().unwrap();
        deque.audit(&[Some(B), stolen], &[A, B, C]);
        stolen
    });
}

/// The thief goes through both rings as the second is made. Returns the third job's slot, and whether the
/// thief got that job.
#[test]
fn a_second_ring_against_a_thief() {
    check(4, [(2, false), (2, true), (4, false), (4, true)], || {
        let deque = Shared::default();
        _ = [A, B].map(|job| deque.push(job));
        let same_deque = deque.clone();
        let thief = thread::spawn(move || [(); 3].map(|()| name(same_deque.0.steal())));
        in_either_order();
        let slot = deque.push(C);
        let removed = deque.remove(slot, C);
        let [first, second, third] = thief.join().unwrap();
        assert_eq!([first, second], [Some(A), Some(B)]);
        assert!(removed.or(third).is_some(), "both left the job");
        deque.audit(&[first, second, third, removed], &[A, B, C]);
        (slot, third.is_some())
    });
}
