//! Closing, with room in the tail segment and without.

use super::EITHER;
use super::client::{Client, Start};
use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::models::check;
use crate::queue::SEGMENT_LEN;

loom::lazy_static! {
    static ref IS_OPEN: AtomicBool = AtomicBool::new(true);
}

fn try_push(client: &mut Client) -> bool {
    client.try_push(false, || IS_OPEN.load(SeqCst))
}

fn close(client: &mut Client) {
    IS_OPEN.swap(false, Relaxed);
    client.queue.flush();
}

/// A push is either refused or found by the closer's discard.
#[test]
fn close_against_push_from_outside() {
    for backlog in 0..=SEGMENT_LEN {
        check(4, EITHER, move || {
            assert!(IS_OPEN.load(Relaxed));
            let mut main = Client::after(backlog, 0);
            let close_and_discard = |c: &mut Client| {
                close(c);
                c.drain();
            };
            let racers = main.race(Start::Leased, [|c| _ = try_push(c), close_and_discard]);
            assert!(!main.try_pop(), "an item arrived after the discard");
            assert!(!try_push(&mut main), "a closed queue accepted");
            let is_accepted = !racers[0].pushed.is_empty();
            main.audit(racers);
            is_accepted
        });
    }
}

/// Pushes from inside go on into new segments, past the slots of those that are refused.
#[test]
fn close_against_pushes_from_inside() {
    for backlog in 0..=SEGMENT_LEN {
        check(3, [SEGMENT_LEN + 1], move || {
            assert!(IS_OPEN.load(Relaxed));
            let main = Client::after(backlog, 0);
            let close_and_push = |c: &mut Client| {
                close(c);
                assert!(!try_push(c), "a closed queue accepted");
            };
            let racers = main.race(Start::Leased, [|c| c.push(SEGMENT_LEN + 1), close_and_push]);
            let accepted = racers[0].pushed.len();
            main.audit(racers);
            accepted
        });
    }
}
