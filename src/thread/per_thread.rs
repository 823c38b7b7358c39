//! A value for each of a pool's threads, by the index of its record.

use crate::base::append_vec::AppendVec;

/// Workers have the even indexes, in the order of their own, and guests have the odd ones.
#[derive(Default)]
pub(crate) struct PerThread<T: Default>([AppendVec<T>; 2]);

impl<T: Default> PerThread<T> {
    #[inline]
    pub(crate) fn get(&self, record: usize) -> &T {
        self.0[record % 2].get_or_grow(record / 2)
    }

    /// Whether `get` would not have to grow for this record.
    pub(crate) fn has(&self, record: usize) -> bool {
        record / 2 < self.0[record % 2].len()
    }

    /// Each value with its index, including some that nobody has asked for.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&T, usize)> {
        let kinds = self.0.iter().zip(0..);
        kinds.flat_map(|(values, first)| values.iter().zip((first..).step_by(2)))
    }

    /// As `iter`, starting after `record` and going round. So thieves spread over their victims.
    pub(crate) fn iter_after(&self, record: usize) -> impl Iterator<Item = (&T, usize)> {
        let later = self.iter().filter(move |&(_, index)| index > record);
        later.chain(self.iter().filter(move |&(_, index)| index <= record))
    }
}
