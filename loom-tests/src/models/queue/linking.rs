//! Linking a segment, and moving the head and the tail to it.

use super::client::{Client, Start};
use crate::models::check;
use crate::queue::SEGMENT_LEN;

#[test]
fn push_against_pop_across_a_segment_boundary() {
    const ITEMS: usize = SEGMENT_LEN + 1;
    check(3, 0..=ITEMS, || {
        let main = Client::after(0, 0);
        let racers = main.race(Start::Leased, [|c| c.push(ITEMS), |c| c.pop(ITEMS)]);
        let popped = racers[1].popped.len();
        main.audit(racers);
        popped
    });
}

/// Either may come first, and the other may have built a segment in vain.
#[test]
fn two_producers_link_a_segment() {
    check(8, [(0, 0), (0, 1), (1, 0), (1, 1)], || {
        let main = Client::after(SEGMENT_LEN, 0);
        let racers = main.race(Start::Leased, [|c| c.push(1), |c| c.push(1)]);
        let winner = (0..2).min_by_key(|&racer| racers[racer].pushed[0].1);
        let outcome = (winner.unwrap(), main.surplus_segments());
        main.audit(racers);
        outcome
    });
}

/// The observer reaches the new segment through a head that a third thread has moved.
#[test]
fn the_head_passes_a_link_on() {
    check(3, 0..=1, || {
        let main = Client::after(SEGMENT_LEN, SEGMENT_LEN);
        let observe = |c: &mut Client| assert!(c.queue.count_waiting(1) <= 1);
        let racers = main.race(Start::Cold, [observe, |c| c.pop(1), |c| c.push(1)]);
        let popped = racers[1].popped.len();
        main.audit(racers);
        popped
    });
}

/// Both may find the head exhausted, but only one may retire it.
#[test]
fn two_consumers_leave_a_segment() {
    check(8, 0..=1, || {
        let main = Client::after(2 * SEGMENT_LEN, SEGMENT_LEN);
        let pop = |c: &mut Client| assert!(c.try_pop(), "a published item was out of reach");
        let racers = main.race(Start::Cold, [pop, pop]);
        let winner = (0..2).min_by_key(|&racer| racers[racer].popped[0]);
        main.audit(racers);
        winner.unwrap()
    });
}

/// The consumers' counter runs on past the end of the last segment, and must not cost a slot of the next.
#[test]
fn tickets_past_the_end_against_a_link() {
    check(3, 0..=1, || {
        let main = Client::after(SEGMENT_LEN, SEGMENT_LEN);
        let racers = main.race(Start::Leased, [|c| c.push(1), |c| _ = c.take() || c.take()]);
        assert_eq!(main.skips(), 0);
        let popped = racers[1].popped.len();
        main.audit(racers);
        popped
    });
}

/// A flush links a segment with no item. So no claim's fence stands in for the orderings of the link.
#[test]
fn an_empty_link_against_a_look_at_the_tail() {
    check(3, [()], || {
        let main = Client::after(SEGMENT_LEN, 0);
        let look = |c: &mut Client| assert_eq!(c.queue.tail().claimed, SEGMENT_LEN as u64);
        let racers = main.race(Start::Cold, [|c| c.queue.flush(), look]);
        main.audit(racers);
    });
}

/// The same for the head. Returns whether the first segment stayed.
#[test]
fn the_head_passes_an_empty_link_on() {
    check(2, [false, true], || {
        let main = Client::after(SEGMENT_LEN, SEGMENT_LEN);
        let observe = |c: &mut Client| {
            assert_eq!(c.queue.count_waiting(1), 0);
            // This look at the index makes loom try the one above just after the head has moved.
            c.has_segment_of(0);
        };
        let racers = main.race(Start::Cold, [|c| c.queue.flush(), |c| c.pop(1), observe]);
        let has_stayed = main.has_segment_of(0);
        main.audit(racers);
        has_stayed
    });
}
