//! Counts the steps of operations whose cost must not depend on what others have done.

use std::cell::{Cell, RefCell};

use crate::api::builder::Builder;
use crate::common::{Gate, watchdog};
use crate::queue::{Cursor, Queue, SEGMENT_LEN};
use crate::store::job::Job;
use crate::trap::Trap;
use crate::trial;

/// Draws a ticket, and gives it up at once.
fn skip_a_slot(queue: &Queue<Job>, head: &mut Cursor<Job>) {
    if let Some(ticket) = queue.draw_ticket(head) {
        assert!(!ticket.redeem(&mut None));
    }
}

#[test]
fn a_producer_whose_every_slot_is_skipped_gets_in_within_a_segment() {
    let (queue, head, claims) = (Queue::new(), RefCell::new(Cursor::default()), Cell::new(0));
    // This is called between a claim and its fill, and again if the fill fails.
    let skip_the_claim = || {
        let head = &mut head.borrow_mut();
        if !queue.is_empty(head) {
            skip_a_slot(&queue, head);
            claims.set(claims.get() + 1);
        }
        true
    };
    let job = &mut Some(Job::new(|| ()));
    assert!(
        queue
            .push(&mut Cursor::default(), job, skip_the_claim)
            .is_some()
    );
    assert_eq!((claims.get(), queue.tail().pushed), (SEGMENT_LEN, 1));
    assert!(queue.pop(&mut head.borrow_mut()).is_some());
}

#[test]
fn a_producer_passes_skipped_slots_all_at_once() {
    let (queue, mut head, questions) = (Queue::new(), Cursor::default(), Cell::new(0));
    (0..100).for_each(|_| skip_a_slot(&queue, &mut head));
    let count = || questions.replace(questions.get() + 1) < usize::MAX;
    let entry = queue.push(&mut Cursor::default(), &mut Some(Job::new(|| ())), count);
    assert_eq!(entry.unwrap().number() as usize % SEGMENT_LEN, 100);
    // For the first claim, after its failure, and for the second claim.
    assert_eq!((questions.get(), queue.tail().pushed), (3, 1));
}

/// The steps to cancel a segment's worth of jobs, and to fail a scope, in the middle of this many others.
fn steps_to_remove(others: usize) -> (usize, usize) {
    let (pool, gate) = (Builder::new().num_threads(1).build(), Gate::new());
    pool.execute(gate.job());
    gate.wait_for_arrivals(1);
    let fill = || pool.execute_batch((0..others / 2).map(|_| || ()));
    fill();
    let handles = Vec::from_iter((0..2 * SEGMENT_LEN).map(|_| pool.submit(|| ())));
    let mut scope_steps = 0;
    pool.scope(|s| {
        s.spawn(|| ());
        fill();
        s.spawn(|| ());
        scope_steps = Trap::count_steps(|| s.cancel());
    });
    let steps = Trap::count_steps(|| assert!(handles.iter().all(|handle| handle.cancel())));
    pool.shutdown_now();
    gate.open();
    pool.shutdown();
    (steps / handles.len(), scope_steps)
}

/// Only the search of the index grows, by two steps each time that the queue doubles.
#[test]
fn removing_a_job_does_not_walk_the_queue() {
    let _turn = trial::take_turn();
    watchdog("removal", || {
        let [short, long] = [2, 2 << 10].map(|segments| steps_to_remove(segments * SEGMENT_LEN));
        assert!(long.0 <= short.0 + 2 * 10, "{short:?}, then {long:?}");
        assert!(long.1 <= short.1 + 2 * 2 * 10, "{short:?}, then {long:?}");
    });
}
