//! The counts of slots that got no item.

use super::client::{Client, Start};
use crate::models::check;

/// The idle check goes by this count, so a slot that is wasted meanwhile must not stand in for an item.
#[test]
fn the_tail_against_a_wasted_slot() {
    check(3, [()], || {
        let mut main = Client::after(1, 1);
        assert!(!main.take());
        let look = |c: &mut Client| assert!(c.queue.tail().pushed >= 1, "an item was missed");
        let racers = main.race(Start::Leased, [look, |c| c.push(1)]);
        main.audit(racers);
    });
}

/// The slot of a push that is refused needs no consumer, any more than that of a removed item.
#[test]
fn a_refusal_against_the_last_removal() {
    check(3, [()], || {
        let mut main = Client::after(0, 0);
        main.push_removable(1);
        let refused = |c: &mut Client| assert!(!c.try_push(false, || false));
        let racers = main.race(Start::Leased, [refused, |c| assert!(c.remove(0))]);
        main.push(1);
        assert!(!main.has_segment_of(0), "an empty segment stayed");
        main.audit(racers);
    });
}
