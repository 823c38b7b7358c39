//! Retiring, reusing and freeing segments. Each retirement moves the epoch on by at most one, so a
//! segment reaches a free list when the next one is retired, at the earliest.

use std::rc::Rc;

use super::client::{Client, Start};
use super::{EITHER, item};
use crate::base::sync::thread;
use crate::models::check;
use crate::queue::SEGMENT_LEN;
use crate::queue::epoch::Epoch;

/// From a full segment, retires it and its successor, and then needs another one.
fn churn(client: &mut Client) {
    client.push(SEGMENT_LEN + 1);
    client.drain();
    client.push(SEGMENT_LEN);
}

/// The segment is wanted right after it is retired, when the other thread may still be reading it.
#[test]
fn a_retired_segment_waits_for_the_epoch() {
    check(8, [false], || {
        let main = Client::after(2 * SEGMENT_LEN, SEGMENT_LEN);
        let retire_and_link = |c: &mut Client| {
            c.pop(1);
            c.push(1);
        };
        let look = |c: &mut Client| assert!(c.queue.count_waiting(1) <= SEGMENT_LEN as u64 + 1);
        let racers = main.race(Start::Cold, [retire_and_link, look]);
        let has_reused = main.surplus_segments() < 0;
        main.audit(racers);
        has_reused
    });
}

/// The other thread may retire a segment that the tail has not left, and then look at the tail.
#[test]
fn recycling_against_a_pinned_thread() {
    check(2, EITHER, || {
        let main = Client::after(SEGMENT_LEN, SEGMENT_LEN);
        let look = |c: &mut Client| {
            c.pop(1);
            assert!(c.queue.tail().claimed >= SEGMENT_LEN as u64);
        };
        let racers = main.race(Start::Cold, [churn, look]);
        let has_reused = main.surplus_segments() < 0;
        main.audit(racers);
        has_reused
    });
}

/// The segment may be reused only if the other thread has let go of it by then.
#[test]
fn recycling_against_a_lease() {
    check(2, EITHER, || {
        let main = Client::after(SEGMENT_LEN, SEGMENT_LEN - 1);
        let look = |c: &mut Client| {
            c.pop(1);
            c.release();
        };
        let racers = main.race(Start::Leased, [churn, look]);
        let has_reused = main.surplus_segments() < 0;
        main.audit(racers);
        has_reused
    });
}

#[test]
fn a_producer_reuses_what_a_consumer_recycles() {
    check(6, EITHER, || {
        let main = Client::after(3 * SEGMENT_LEN, SEGMENT_LEN);
        let racers = main.race(Start::Cold, [|c| c.pop(SEGMENT_LEN + 1), |c| c.push(1)]);
        let has_reused = main.surplus_segments() < 0;
        main.audit(racers);
        has_reused
    });
}

/// What is left spans segments. loom reports a leaked segment itself.
#[test]
fn dropping_a_queue_that_is_not_empty() {
    check(5, EITHER, || {
        let main = Client::after(1, 0);
        let racers = main.race(Start::Leased, [|c| c.push(SEGMENT_LEN + 1), |c| c.pop(2)]);
        let has_skipped = main.skips() > 0;
        // The last client drops the queue first, and then its leases.
        drop((main, racers));
        item::assert_all_dropped();
        has_skipped
    });
}

/// The other thread may be in either segment of the batch as it is retired. Both of its
/// segments are reused, and no other. Returns how many segments were reused.
#[test]
fn a_batch_of_two_is_recycled_against_a_pinned_thread() {
    const BATCH: usize = 2 * SEGMENT_LEN;
    check(2, [0, 2], || {
        let main = Client::with_batch_len(2, 2 * BATCH + 1, SEGMENT_LEN);
        let retire_two_batches_and_link = |c: &mut Client| {
            c.drain();
            c.push(BATCH + SEGMENT_LEN);
        };
        let look = |c: &mut Client| assert!(c.queue.count_waiting(1) <= SEGMENT_LEN as u64);
        let racers = main.race(Start::Cold, [retire_two_batches_and_link, look]);
        let reused = -main.surplus_segments();
        main.audit(racers);
        reused
    });
}

/// With one participant, the second thread either borrows it after the first or registers its own.
#[test]
fn two_threads_share_an_epoch_participant() {
    check(2, [()], || {
        let epoch = Rc::new(Epoch::new(1));
        drop(epoch.pin());
        let other = thread::spawn({
            let epoch = Rc::clone(&epoch);
            move || assert!(epoch.pin().collector().is_some())
        });
        assert!(epoch.pin().collector().is_some());
        other.join().unwrap();
        loom::stop_exploring();
    });
}

/// Such a segment skips the epoch, whose fences would stand in for the orderings of the free list.
#[test]
fn a_segment_that_lost_the_link_is_reused() {
    check(3, 0..=1, || {
        let main = Client::after(SEGMENT_LEN, 0);
        let racers = main.race(
            Start::Leased,
            [|c| c.queue.flush(), |c| c.push(SEGMENT_LEN + 1)],
        );
        let surplus = main.surplus_segments();
        main.audit(racers);
        surplus
    });
}
