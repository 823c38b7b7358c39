//! A first-in, first-out queue from which any item can be removed by its number.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// It is not worth shrinking below this many items.
const MIN_CAPACITY: usize = 64;

/// The numbers rise along the queue. An item that is removed leaves a gap, since closing that at once
/// would take linear time. There is never a gap at either end, nor more gaps than items.
pub(crate) struct SparseDeque<T> {
    entries: VecDeque<(u64, Option<T>)>,
    gaps: usize,
}

impl<T> Default for SparseDeque<T> {
    fn default() -> Self {
        let entries = VecDeque::new();
        Self { entries, gaps: 0 }
    }
}

impl<T> SparseDeque<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len() - self.gaps
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub(crate) fn push(&mut self, number: u64, item: T) {
        self.entries.push_back((number, Some(item)));
    }

    #[inline]
    pub(crate) fn first_number(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.0)
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let (_, item) = self.entries.pop_front()?;
        if self.gaps > 0 {
            self.close_gaps();
        }
        item
    }

    pub(crate) fn has_any(&self, numbers: RangeInclusive<u64>) -> bool {
        let from = self.entries.range(self.index_of(*numbers.start())..);
        let mut within = from.take_while(|(number, _)| numbers.contains(number));
        within.any(|(_, item)| item.is_some())
    }

    pub(crate) fn remove(&mut self, number: u64) -> Option<T> {
        let index = self.index_of(number);
        let entry = self
            .entries
            .get_mut(index)
            .filter(|entry| entry.0 == number)?;
        let item = entry.1.take()?;
        self.gaps += 1;
        self.close_gaps();
        self.shrink();
        Some(item)
    }

    /// Whether `shrink` would free any memory.
    #[inline]
    pub(crate) fn is_oversized(&self) -> bool {
        self.entries.capacity() > MIN_CAPACITY.max(4 * self.entries.len())
    }

    #[inline]
    pub(crate) fn shrink(&mut self) {
        if self.is_oversized() {
            self.entries
                .shrink_to(MIN_CAPACITY.max(2 * self.entries.len()));
        }
    }

    /// The index of the first entry with at least this number.
    fn index_of(&self, number: u64) -> usize {
        self.entries.partition_point(|entry| entry.0 < number)
    }

    fn close_gaps(&mut self) {
        let (is_gap, len) = (
            |entry: &(u64, Option<T>)| entry.1.is_none(),
            self.entries.len(),
        );
        if 2 * self.gaps > len {
            self.entries.retain(|entry| !is_gap(entry));
        }
        while self.entries.front().is_some_and(is_gap) {
            self.entries.pop_front();
        }
        while self.entries.back().is_some_and(is_gap) {
            self.entries.pop_back();
        }
        self.gaps -= len - self.entries.len();
    }
}
