//! Room that is taken by fetch-and-add, and undone if that was over the capacity. There is no pool here,
//! since its next job would wake a waiter that the undo has missed.

use std::sync::Arc;

use super::{check, in_either_order};
use crate::base::deadline::Deadline;
use crate::base::sync::thread;
use crate::lane::Room;
use crate::thread::membership::PoolId;

/// The overdraft may hide the one free unit from the waiter. Returns whether the newcomer got that unit.
#[test]
fn an_undo_against_a_blocked_submitter() {
    check(3, [false, true], || {
        let room = Room::new(PoolId::new(), 1);
        assert!(room.try_acquire());
        let same_room = Arc::clone(&room);
        let newcomer = thread::spawn(move || {
            let has_won = same_room.acquire_spare(1) == 1;
            if has_won {
                same_room.release(1);
            }
            has_won
        });
        in_either_order();
        room.release(1);
        assert!(room.acquire(Deadline::NEVER, |_| false).is_ok());
        newcomer.join().unwrap()
    });
}

/// Neither may take the other's overdraft, or its undo, for room. Returns whether this thread got the unit.
#[test]
fn two_overdrafts_race_for_one_unit() {
    for (free, outcomes) in [(0, &[false][..]), (1, &[false, true])] {
        check(4, outcomes.iter().copied(), move || {
            let room = Room::new(PoolId::new(), 1);
            assert!(free == 1 || room.try_acquire());
            let same_room = Arc::clone(&room);
            let other = thread::spawn(move || {
                // This write makes loom try a switch between the other's overdraft and its look at the limit.
                same_room.release(0);
                same_room.acquire_spare(1)
            });
            in_either_order();
            let taken = room.acquire_spare(1);
            assert_eq!(taken + other.join().unwrap(), free);
            taken == 1
        });
    }
}

/// A caller that will not wait takes room without an overdraft. Returns whether this thread got the unit.
#[test]
fn two_exact_takers_race_for_one_unit() {
    check(4, [false, true], || {
        let room = Room::new(PoolId::new(), 1);
        let same_room = Arc::clone(&room);
        let other = thread::spawn(move || same_room.try_acquire());
        in_either_order();
        let has_won = room.try_acquire();
        assert_ne!(has_won, other.join().unwrap());
        has_won
    });
}
