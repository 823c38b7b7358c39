//! Where a scope's jobs wait in the pool's queue, so that a cancel finds them at any length of queue.

use std::collections::VecDeque;
use std::mem;
use std::ops::RangeInclusive;

use crate::base::append_vec::AppendVec;
use crate::base::once_box::OnceBox;
use crate::base::sync::Mutex;
use crate::queue::{EntryId, SEGMENT_LEN};

/// It divides the length of a segment.
const SPAN_LEN: u64 = if SEGMENT_LEN < 64 {
    SEGMENT_LEN as u64
} else {
    64
};

/// Some of the entries from `first` on, with a bit for each.
struct Span {
    first: u64,
    bits: u64,
}

impl Span {
    fn entries(self) -> impl Iterator<Item = EntryId> {
        let offsets = (0..SPAN_LEN).filter(move |offset| self.bits >> offset & 1 != 0);
        offsets.map(move |offset| EntryId::new(self.first + offset))
    }

    fn bounds(&self) -> RangeInclusive<EntryId> {
        let last = u64::from(self.bits.ilog2());
        EntryId::new(self.first)..=EntryId::new(self.first + last)
    }
}

/// Nobody ever waits for a shard's lock. A spawner that finds one taken uses another, and a canceller
/// leaves it to the spawner that has it.
#[derive(Default)]
pub(super) struct EntrySet(OnceBox<AppendVec<Mutex<VecDeque<Span>>>>);

impl EntrySet {
    /// Rather than grow, it first forgets the spans of which the queue no longer `may_have_any`.
    #[inline]
    pub(super) fn insert(
        &self,
        entry: EntryId,
        may_have_any: impl Fn(RangeInclusive<EntryId>) -> bool,
    ) {
        let mut shards = self
            .0
            .get_or_init(AppendVec::default)
            .blocks_growing()
            .flatten();
        let mut spans = (shards.find_map(|shard| shard.try_lock())).expect("a new shard is free");
        let offset = entry.number() % SPAN_LEN;
        let (first, bits) = (entry.number() - offset, 1 << offset);
        if let Some(span) = spans.back_mut().filter(|span| span.first == first) {
            span.bits |= bits;
            return;
        }
        if spans.len() == spans.capacity() {
            spans.retain(|span| may_have_any(span.bounds()));
            // With room for as many again, each span is asked about only a few times.
            let kept = spans.len();
            spans.reserve(kept);
            spans.shrink_to(4 * kept + 8);
        }
        spans.push_back(Span { first, bits });
    }

    /// Takes the first entry of some shard that is not locked.
    pub(super) fn pop(&self) -> Option<EntryId> {
        self.0.get()?.iter().find_map(|shard| {
            let mut spans = shard.try_lock()?;
            let span = spans.front_mut()?;
            let entry = EntryId::new(span.first + u64::from(span.bits.trailing_zeros()));
            span.bits &= span.bits - 1;
            if span.bits == 0 {
                spans.pop_front();
            }
            Some(entry)
        })
    }

    /// Takes the entries of every shard that is not locked.
    pub(super) fn drain(&self) -> impl Iterator<Item = EntryId> {
        let shards = self.0.get().into_iter().flat_map(AppendVec::iter);
        let taken = shards.filter_map(|shard| Some(mem::take(&mut *shard.try_lock()?)));
        taken.flatten().flat_map(Span::entries)
    }
}
