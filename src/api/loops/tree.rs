//! Reduces along one binary tree over the indexes, however the items were shared out.
//!
//! A subtree covers 2^k items from a multiple of 2^k. Two subtrees are reduced as soon as they are siblings.
//! That leaves one for each bit of the number of items, and those are reduced from the right.

use crate::thread::ranges::MAX_CHUNK;

/// Up to this size, the values of a whole chunk are reduced in registers.
const SMALL: usize = 64;

struct Subtree<T> {
    start: u64,
    len: u64,
    value: T,
}

/// The largest subtrees of some adjacent items, from left to right.
pub(super) struct Forest<T>(Vec<Subtree<T>>);

impl<T> Default for Forest<T> {
    fn default() -> Self {
        Self(Vec::with_capacity(16))
    }
}

impl<T> Forest<T> {
    /// Adds the values of the next items, which begin at the index `start`.
    #[inline(always)]
    pub(super) fn extend(
        &mut self,
        start: u64,
        mut values: impl ExactSizeIterator<Item = T>,
        reduce: &impl Fn(T, T) -> T,
    ) {
        const { assert!(MAX_CHUNK == 1 << 5) };
        let len = u64::from(MAX_CHUNK);
        if size_of::<T>() <= SMALL && values.len() as u64 == len && start % len == 0 {
            let one = || values.next().expect("the chunk is whole");
            let value = twice(
                twice(twice(twice(twice(one, reduce), reduce), reduce), reduce),
                reduce,
            )();
            return self.push(Subtree { start, len, value }, reduce);
        }
        for (value, start) in values.zip(start..) {
            self.push(
                Subtree {
                    start,
                    len: 1,
                    value,
                },
                reduce,
            );
        }
    }

    /// Adds the subtrees of the next items.
    pub(super) fn append(mut self, next: Self, reduce: &impl Fn(T, T) -> T) -> Self {
        next.0
            .into_iter()
            .for_each(|subtree| self.push(subtree, reduce));
        self
    }

    pub(super) fn finish(self, reduce: &impl Fn(T, T) -> T) -> Option<T> {
        let values = self.0.into_iter().map(|subtree| subtree.value);
        values.rev().reduce(|right, left| reduce(left, right))
    }

    #[inline]
    fn push(&mut self, mut right: Subtree<T>, reduce: &impl Fn(T, T) -> T) {
        while right.start & right.len != 0
            && self.0.last().is_some_and(|left| left.len == right.len)
        {
            let Subtree { start, len, value } = self.0.pop().expect("there is a sibling");
            let (len, value) = (2 * len, reduce(value, right.value));
            right = Subtree { start, len, value };
        }
        self.0.push(right);
    }
}

/// Given what makes the value of the next subtree, returns what makes that of one twice as large.
#[inline]
fn twice<T>(mut next: impl FnMut() -> T, reduce: &impl Fn(T, T) -> T) -> impl FnMut() -> T {
    move || reduce(next(), next())
}
