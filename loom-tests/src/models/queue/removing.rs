//! Removing items, and unlinking the segments that have none left.

use super::EITHER;
use super::client::{Client, Start};
use crate::models::check;
use crate::queue::SEGMENT_LEN;

/// A queue of removable items, in which only the last of each of the `cleared` segments is left.
fn with_removable(items: usize, cleared: &[usize]) -> Client {
    let mut main = Client::after(0, 0);
    main.push_removable(items);
    for segment in cleared {
        (0..SEGMENT_LEN - 1).for_each(|index| assert!(main.remove(segment * SEGMENT_LEN + index)));
    }
    main.release();
    main
}

fn clear<const SEGMENT: usize>(client: &mut Client) {
    client.remove((SEGMENT + 1) * SEGMENT_LEN - 1);
}

/// Returns who got the item.
#[test]
fn two_removers_and_a_consumer_reach_for_one_item() {
    check(3, 0..3, || {
        let main = with_removable(1, &[]);
        let remove = |c: &mut Client| _ = c.remove(0);
        let racers = main.race(Start::Leased, [remove, remove, |c| _ = c.take()]);
        let winner = racers
            .iter()
            .position(|c| c.removed.len() + c.popped.len() == 1);
        main.audit(racers);
        winner.unwrap()
    });
}

/// Only the slot orders the two threads.
#[test]
fn a_remover_against_the_push() {
    check(6, EITHER, || {
        let main = Client::after(0, 0);
        let racers = main.race(
            Start::Leased,
            [|c| c.push_removable(1), |c| _ = c.remove(0)],
        );
        let is_removed = !racers[1].removed.is_empty();
        main.audit(racers);
        is_removed
    });
}

/// Whichever comes second must unlink the segment.
#[test]
fn the_last_removal_against_the_link_after_it() {
    check(4, [()], || {
        let main = with_removable(2 * SEGMENT_LEN, &[1]);
        let racers = main.race(Start::Cold, [clear::<1>, |c| c.push(1)]);
        assert!(!main.has_segment_of(SEGMENT_LEN), "an empty segment stayed");
        assert_eq!(main.queue.count_waiting(9), SEGMENT_LEN as u64 + 1);
        main.audit(racers);
    });
}

/// An elastic pool retires its last worker by this count.
#[test]
fn a_count_against_a_link_misses_no_item() {
    check(3, [()], || {
        let main = with_removable(SEGMENT_LEN, &[0]);
        let count = |c: &mut Client| assert!(c.queue.count_waiting(9) > 0, "an item was missed");
        let racers = main.race(Start::Cold, [count, |c| c.queue.flush()]);
        main.audit(racers);
    });
}

/// Neither may be unlinked through the other, once that is leaving.
#[test]
fn two_neighbours_are_unlinked() {
    let pairs: [(usize, [fn(&mut Client); 2]); 2] =
        [(0, [clear::<0>, clear::<1>]), (1, [clear::<1>, clear::<2>])];
    for (first, scripts) in pairs {
        check(2, [()], move || {
            let main = with_removable(3 * SEGMENT_LEN + 1, &[first, first + 1]);
            let racers = main.race(Start::Cold, scripts);
            let stayed = |segment| main.has_segment_of(segment * SEGMENT_LEN);
            assert!(
                !stayed(first) && !stayed(first + 1),
                "an empty segment stayed"
            );
            main.audit(racers);
        });
    }
}

/// The head may move onto the segment, or past it, as it is unlinked. Returns whether the remover won.
#[test]
fn an_unlink_against_the_head_moving_on() {
    check(3, EITHER, || {
        let mut main = with_removable(2 * SEGMENT_LEN + 1, &[1]);
        main.pop(SEGMENT_LEN);
        let pop = |c: &mut Client| assert!(c.try_pop(), "a published item was out of reach");
        let racers = main.race(Start::Leased, [clear::<1>, pop]);
        let is_removed = !racers[0].removed.is_empty();
        main.audit(racers);
        is_removed
    });
}

/// The remover has the segment from the index, while the other thread unlinks it and looks for one to reuse.
#[test]
fn a_late_remover_against_reuse() {
    check(2, EITHER, || {
        let main = with_removable(SEGMENT_LEN, &[]);
        let churn = |c: &mut Client| {
            c.push_removable(SEGMENT_LEN + 1);
            c.drain();
            c.push_removable(SEGMENT_LEN);
        };
        let racers = main.race(Start::Cold, [|c| _ = c.remove(0), churn]);
        assert!(
            racers[0].removed.iter().all(|&id| id == 0),
            "another item was removed"
        );
        let is_removed = !racers[0].removed.is_empty();
        main.audit(racers);
        is_removed
    });
}

/// The new segment may go into either index, and must be found all the same.
#[test]
fn a_new_index_against_a_link() {
    check(4, [()], || {
        let main = with_removable(SEGMENT_LEN, &[]);
        let push_and_remove = |c: &mut Client| {
            c.push_removable(1);
            assert!(c.remove_entry(c.pushed[0].1), "a new item was not found");
            c.push_removable(1);
            c.release();
        };
        let mut racers = main.race(Start::Cold, [push_and_remove, |c| c.queue.trim()]);
        let last = racers[0].pushed[1].1;
        assert!(
            racers[1].remove(0) && racers[1].remove_entry(last),
            "an item was not found"
        );
        main.audit(racers);
    });
}

/// The head leaves the first segment only now, as the second is being unlinked through that.
#[test]
fn an_unlink_through_the_segment_that_the_head_leaves() {
    check(2, [()], || {
        let mut main = with_removable(2 * SEGMENT_LEN + 1, &[1]);
        main.pop(SEGMENT_LEN);
        let look = |c: &mut Client| assert!(!c.queue.is_empty(&mut Default::default()));
        let racers = main.race(Start::Cold, [clear::<1>, look]);
        assert!(!main.has_segment_of(SEGMENT_LEN), "an empty segment stayed");
        assert_eq!(main.queue.count_waiting(9), 1);
        main.audit(racers);
    });
}
