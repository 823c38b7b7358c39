//! A range in one word, so that its owner can use one end while thieves take from the other.

use std::ops::Range;

use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Every change is a `SeqCst` read-modify-write. It pairs with the other changes, so that whoever takes
/// an index sees what it stands for, and it precedes the loads in `recruit`.
#[derive(Default)]
pub(crate) struct AtomicRange(AtomicU64);

impl AtomicRange {
    #[inline]
    pub(crate) fn load(&self) -> Range<u32> {
        // Relaxed: only a change hands anything over. A thread that must not miss one fences first.
        unpack(self.0.load(Relaxed))
    }

    /// It holds for a range that has wrapped round too.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let Range { start, end } = self.load();
        start == end
    }

    /// Applies `change` unless it returns `None`. Returns the ranges before and after.
    #[inline]
    pub(crate) fn update(
        &self,
        change: impl Fn(Range<u32>) -> Option<Range<u32>>,
    ) -> Option<(Range<u32>, Range<u32>)> {
        let mut after = 0..0;
        let before = self.0.fetch_update(SeqCst, Relaxed, |word| {
            after = change(unpack(word))?;
            Some(u64::from(after.end) << 32 | u64::from(after.start))
        });
        Some((unpack(before.ok()?), after))
    }
}

#[inline]
fn unpack(word: u64) -> Range<u32> {
    word as u32..(word >> 32) as u32
}
