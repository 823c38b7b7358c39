//! A vector that grows through a shared reference, without a lock.

use std::iter;

use crate::base::once_box::OnceBox;

const FIRST_BLOCK_LEN: usize = 4;

/// A chain of blocks, each twice as long as the one before. Elements never move.
pub(crate) struct AppendVec<T> {
    block: Box<[T]>,
    next: OnceBox<Self>,
}

impl<T: Default> Default for AppendVec<T> {
    fn default() -> Self {
        Self::with_block_len(FIRST_BLOCK_LEN)
    }
}

impl<T: Default> AppendVec<T> {
    pub(crate) fn with_block_len(len: usize) -> Self {
        Self {
            block: iter::repeat_with(T::default).take(len).collect(),
            next: OnceBox::default(),
        }
    }

    #[inline]
    pub(crate) fn get_or_grow(&self, mut index: usize) -> &T {
        let mut rest = self;
        while index >= rest.block.len() {
            index -= rest.block.len();
            rest = rest.next_or_grow();
        }
        &rest.block[index]
    }

    #[inline]
    fn next_or_grow(&self) -> &Self {
        self.next
            .get_or_init(|| Self::with_block_len(2 * self.block.len()))
    }

    pub(crate) fn len(&self) -> usize {
        self.blocks().map(<[T]>::len).sum()
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &[T]> {
        iter::successors(Some(self), |rest| rest.next.get()).map(|rest| &*rest.block)
    }

    /// As `blocks`, without end. A block is made only when it is asked for.
    pub(crate) fn blocks_growing(&self) -> impl Iterator<Item = &[T]> {
        let mut last: Option<&Self> = None;
        iter::repeat_with(move || &*last.insert(last.map_or(self, Self::next_or_grow)).block)
    }

    /// Every element, including those that nobody has asked for yet.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.blocks().flatten()
    }
}
