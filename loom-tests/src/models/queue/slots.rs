//! Claiming, publishing, skipping and taking slots.

use std::rc::Rc;

use loom::cell::Cell;

use super::EITHER;
use super::client::{Client, Start};
use crate::models::check;
use crate::queue::{Cursor, SEGMENT_LEN};

/// The item can be skipped in every slot of the segment, but not in the one that it is linked with.
#[test]
fn skip_against_publish() {
    check(8, 0..=SEGMENT_LEN as u64, || {
        let main = Client::after(0, 0);
        let racers = main.race(Start::Leased, [|c| c.push(1), |c| c.pop(1)]);
        let skips = main.skips();
        main.audit(racers);
        skips
    });
}

/// An item whose slot is skipped moves up to the next slot of the claim, ahead of those behind it.
#[test]
fn skip_against_a_batch() {
    loom::lazy_static! {
        static ref BATCHED: Cell<usize> = Cell::new(0);
    }
    check(6, 0..=SEGMENT_LEN, || {
        let main = Client::after(0, 0);
        BATCHED.set(0);
        let produce = |c: &mut Client| BATCHED.set(c.push_batch(SEGMENT_LEN));
        let racers = main.race(Start::Leased, [produce, |c| c.pop(2)]);
        assert_eq!(
            main.queue.tail().pushed,
            SEGMENT_LEN as u64,
            "skips miscounted"
        );
        main.audit(racers);
        BATCHED.get()
    });
}

#[test]
fn a_stalled_producer_hides_no_later_item() {
    check(8, EITHER, || {
        let main = Client::after(0, 0);
        let push_and_pop = |c: &mut Client| {
            c.push(1);
            assert!(c.try_pop(), "a published item was out of reach");
        };
        let racers = main.race(Start::Leased, [|c| c.push(1), push_and_pop]);
        let has_skipped = main.skips() > 0;
        main.audit(racers);
        has_skipped
    });
}

#[test]
fn two_producers_and_a_consumer() {
    let outcomes = (0..=2).flat_map(|popped| [(popped, false), (popped, true)]);
    check(2, outcomes, || {
        let main = Client::after(0, 0);
        let racers = main.race(Start::Leased, [|c| c.push(1), |c| c.push(1), |c| c.pop(2)]);
        let outcome = (racers[2].popped.len(), main.skips() > 0);
        main.audit(racers);
        outcome
    });
}

#[test]
fn a_producer_and_two_consumers() {
    check(2, [(0, 0), (0, 1), (1, 0), (1, 1)], || {
        let main = Client::after(0, 0);
        let take = |c: &mut Client| _ = c.take();
        let racers = main.race(Start::Leased, [|c| c.push(2), take, take]);
        let outcome = (racers[1].popped.len(), racers[2].popped.len());
        main.audit(racers);
        outcome
    });
}

/// The ticket may be drawn before the slot is claimed. A removable item is taken by a swap.
#[test]
fn a_ticket_ahead_of_its_producer() {
    let pushes: [fn(&mut Client); 2] = [|c| c.push(1), |c| c.push_removable(1)];
    for push in pushes {
        check(8, [(0, 1), (1, 0)], move || {
            let main = Client::after(0, 0);
            let racers = main.race(Start::Leased, [push, |c| _ = c.take()]);
            let outcome = (racers[1].popped.len(), main.skips());
            main.audit(racers);
            outcome
        });
    }
}

/// One may pass the second slot in bulk while the other claims it. Each slot is counted once.
#[test]
fn two_producers_pass_skipped_slots() {
    check(3, [SEGMENT_LEN as u64], || {
        let mut main = Client::after(0, 0);
        (0..SEGMENT_LEN).for_each(|_| assert!(!main.take()));
        let racers = main.race(Start::Leased, [|c| c.push(1), |c| c.push(1)]);
        let skips = main.skips();
        main.audit(racers);
        skips
    });
}

/// The holder of a recalled ticket gets no item that is pushed afterwards, and none is lost.
#[test]
fn a_recall_against_a_push() {
    check(6, EITHER, || {
        let main = Client::after(0, 0);
        let mut head = Cursor::default();
        let queue = Rc::clone(&main.queue);
        let ticket = queue.draw_ticket(&mut head).unwrap();
        let recall_and_push = |c: &mut Client| {
            c.queue.recall_tickets();
            c.push(1);
        };
        let mut racers = main.race(Start::Leased, [|c| c.push(1), recall_and_push]);
        let mut item = None;
        let has_item = ticket.redeem(&mut item);
        racers[0].popped.extend(item.map(|item| item.id()));
        assert!(
            !racers[0].popped.contains(&racers[1].pushed[0].0),
            "the ticket was not recalled"
        );
        main.audit(racers);
        has_item
    });
}
