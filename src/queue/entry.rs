//! What a queue carries, and how it names each item.

use std::num::NonZero;

use crate::base::sync::UNDER_LOOM;
use crate::store::job::{Job, Kind};

pub(crate) const SEGMENT_LEN: usize = if UNDER_LOOM { 2 } else { 256 };

pub(crate) trait Item: Send + 'static {
    /// Whether `Queue::remove` may take it. That costs its consumer a read-modify-write.
    fn is_removable(&self) -> bool;
}

impl Item for Job {
    #[inline]
    fn is_removable(&self) -> bool {
        self.kind() != Kind::Plain
    }
}

/// Names one item of one queue. Later items have higher ids, and none is ever reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EntryId(NonZero<u64>);

impl EntryId {
    /// Counted from 1, so that an `Option<EntryId>` fits in one register.
    #[inline]
    pub(crate) fn new(number: u64) -> Self {
        Self(NonZero::<u64>::MIN.saturating_add(number))
    }

    #[inline]
    pub(crate) fn number(self) -> u64 {
        self.0.get() - 1
    }

    #[inline]
    pub(super) fn in_segment(serial: u64, index: usize) -> Self {
        Self::new(serial * SEGMENT_LEN as u64 + index as u64)
    }

    pub(super) fn serial(self) -> u64 {
        self.number() / SEGMENT_LEN as u64
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.number() as usize % SEGMENT_LEN
    }
}
