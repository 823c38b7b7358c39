//! One loop's indexes, with no pool, whose fences would stand in for the orderings of a claim and a steal.

use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use super::pool::probes::Borrowed;
use super::{check, in_either_order};
use crate::base::sync::thread;
use crate::thread::ranges::Ranges;

const LEN: usize = 3;

struct Loop {
    ranges: Ranges,
    items: [Borrowed; LEN],
}

impl Loop {
    fn new() -> Rc<Self> {
        let (ranges, items) = (Ranges::default(), [(); LEN].map(|()| Borrowed::new()));
        Rc::new(Self { ranges, items })
    }

    fn begin(&self, threads: u32) {
        self.items.iter().for_each(|item| _ = item.touch());
        (self.ranges).begin(LEN as u32, threads, NonNull::from(self).cast());
    }

    /// Returns how many items that was.
    fn run(&self, indexes: Option<Range<u32>>) -> usize {
        let run = |index: &u32| {
            self.items[*index as usize].touch();
            assert_eq!(self.ranges.body(), NonNull::from(self).as_ptr().cast());
        };
        indexes.into_iter().flatten().inspect(run).count()
    }

    fn audit(&self) {
        let uses = self.items.each_ref().map(Borrowed::touch);
        assert_eq!(uses, [2; LEN], "an item did not run once");
        assert!(self.ranges.is_empty());
    }
}

/// The helper may come before the loop has begun. Returns how many items it got.
#[test]
fn a_claim_against_the_beginning_and_other_claims() {
    check(6, 0..=2, || {
        let shared = Loop::new();
        let same = Rc::clone(&shared);
        let helper = thread::spawn(move || same.run(same.ranges.claim(1)));
        shared.begin(2);
        in_either_order();
        while shared.run(shared.ranges.claim(1)) > 0 {}
        let helped = helper.join().unwrap();
        shared.audit();
        helped
    });
}

/// Only the range orders the thieves after the beginning. Returns how many items they got.
#[test]
fn two_thieves_against_a_range_being_filled_and_emptied() {
    check(3, [0, 2, 3], || {
        let shared = Loop::new();
        let thieves = [0, 2].map(|record| {
            let same = Rc::clone(&shared);
            thread::spawn(move || same.run(same.ranges.steal_half(record, 1)))
        });
        shared.begin(1);
        let claimed = shared.ranges.claim(1);
        shared.ranges.of_thread(1).update(|_| claimed.clone());
        in_either_order();
        shared.run(shared.ranges.steal_whole(1));
        let stolen = thieves.map(|thief| thief.join().unwrap());
        shared.audit();
        stolen.iter().sum::<usize>()
    });
}
