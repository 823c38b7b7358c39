//! Where a scope's jobs wait in the pool's queue, so that a cancel finds them at any length of queue.

use std::mem;
use std::ops::RangeInclusive;

use crate::append_vec::AppendVec;
use crate::once_box::OnceBox;
use crate::queue::SEGMENT_LEN;
use crate::runtime::EntryId;
use crate::sync::Mutex;

/// It divides the length of a segment.
const GROUP_LEN: u64 = if SEGMENT_LEN < 64 {
    SEGMENT_LEN as u64
} else {
    64
};

/// Some of the entries from `first` on, with a bit for each.
struct Group {
    first: u64,
    bits: u64,
}

impl Group {
    fn entries(self) -> impl Iterator<Item = EntryId> {
        let offsets = (0..GROUP_LEN).filter(move |offset| self.bits >> offset & 1 != 0);
        offsets.map(move |offset| EntryId::new(self.first + offset))
    }

    fn bounds(&self) -> RangeInclusive<EntryId> {
        let last = u64::from(self.bits.ilog2());
        EntryId::new(self.first)..=EntryId::new(self.first + last)
    }
}

struct Shard(Mutex<Vec<Group>>);

impl Default for Shard {
    fn default() -> Self {
        Self(Mutex::new(Vec::new()))
    }
}

/// Nobody ever waits for a shard's lock. A spawner that finds one taken uses another, and a canceller
/// leaves it to the spawner that has it.
pub(super) struct EntrySet(OnceBox<AppendVec<Shard>>);

impl EntrySet {
    #[inline]
    pub(super) fn new() -> Self {
        Self(OnceBox::new())
    }

    /// Rather than grow, it first forgets the groups of which the queue no longer `may_have_any`.
    #[inline]
    pub(super) fn insert(
        &self,
        entry: EntryId,
        may_have_any: impl Fn(RangeInclusive<EntryId>) -> bool,
    ) {
        let mut shards = self
            .0
            .get_or_init(AppendVec::new)
            .blocks_growing()
            .flatten();
        let mut groups =
            (shards.find_map(|shard| shard.0.try_lock())).expect("a new shard is free");
        let offset = entry.number() % GROUP_LEN;
        let (first, bits) = (entry.number() - offset, 1 << offset);
        if let Some(group) = groups.last_mut().filter(|group| group.first == first) {
            group.bits |= bits;
            return;
        }
        if groups.len() == groups.capacity() {
            groups.retain(|group| may_have_any(group.bounds()));
            // With room for as many again, each group is asked about only a few times.
            let kept = groups.len();
            groups.reserve(kept);
            groups.shrink_to(4 * kept + 8);
        }
        groups.push(Group { first, bits });
    }

    /// Takes the entries of every shard that is not locked.
    pub(super) fn drain(&self) -> impl Iterator<Item = EntryId> {
        let shards = self.0.get().into_iter().flat_map(AppendVec::iter);
        let taken = shards.filter_map(|shard| Some(mem::take(&mut *shard.0.try_lock()?)));
        taken.flatten().flat_map(Group::entries)
    }
}
