//! One level's halves, with no pool. In a pool, a fence follows each offer and each steal, and loom
//! lets those stand in for the orderings of both.

use std::ptr::NonNull;
use std::rc::Rc;

use super::{check, in_either_order};
use crate::base::sync::{UnsafeCell, thread};
use crate::thread::halves::{HalfHeader, Halves};

#[repr(C)]
struct Half {
    header: HalfHeader,
    runs: UnsafeCell<usize>,
}

impl Half {
    fn new() -> Self {
        Self {
            header: HalfHeader {
                // SAFETY: the header is the first field of a half that outlives the thief.
                run: |header| _ = unsafe { header.cast::<Self>().as_ref() }.run(),
            },
            runs: UnsafeCell::new(0),
        }
    }

    /// Returns how often it has run before.
    fn run(&self) -> usize {
        // SAFETY: loom runs one thread at a time, and checks each access before it is made.
        self.runs
            .with_mut(|runs| unsafe { runs.replace(*runs + 1) })
    }
}

/// The thief takes from the old end and the owner from the new. Returns how many were stolen.
#[test]
fn two_offers_against_a_thief() {
    check(6, 0..=2, || {
        let halves = Rc::new(Halves::new());
        let same_halves = Rc::clone(&halves);
        let thief = thread::spawn(move || {
            // SAFETY: the thief has no half of its own.
            let steal = || same_halves.steal(1).map(|half| unsafe { half.run() });
            steal().into_iter().chain(steal()).count()
        });
        let pending = [Half::new(), Half::new()];
        for (index, half) in pending.iter().enumerate() {
            // SAFETY: the slot has not been offered yet, and the half outlives the thief.
            unsafe {
                halves.store(index, NonNull::from(half).cast());
                halves.offer(index..index + 1);
            }
        }
        in_either_order();
        for (index, half) in pending.iter().enumerate().rev() {
            if halves.take_back(index) {
                half.run();
            }
        }
        let stolen = thief.join().unwrap();
        let runs = pending.each_ref().map(Half::run);
        assert_eq!(runs, [1, 1], "a half did not run once");
        stolen
    });
}
