//! The indexes of one loop that no thread has begun.
//!
//! At first they are all *unclaimed*. A thread claims a share of those by one subtraction, and puts it in its
//! own range. It takes pieces from the front of that, and may put the rest of a piece back. Once nothing is
//! unclaimed, a thread whose range is empty steals the back half of another's.

use std::ops::Range;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

use super::atomic_range::AtomicRange;
use super::lineage::CancelFlag;
use super::per_thread::PerThread;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicI64, AtomicPtr, AtomicU32, AtomicU64};

/// The most items that a thread runs without a look at the others. It is enough for a tiny body to
/// vectorise, and few enough that slow items which come in a row are still shared out.
pub(crate) const MAX_CHUNK: u32 = 32;

/// Where to cut `range` near `index`: at a multiple of `MAX_CHUNK` if that leaves something before it.
#[inline]
pub(crate) fn cut_near(range: &Range<u32>, index: u32) -> u32 {
    Some(index - index % MAX_CHUNK)
        .filter(|&aligned| aligned > range.start)
        .unwrap_or(index)
}

/// It serves one loop after another. Each leaves nothing unclaimed, and every range empty.
#[derive(Default)]
pub(crate) struct Ranges {
    /// How many of the last indexes are unclaimed. Claims that come too late make it negative.
    unclaimed: CachePadded<AtomicI64>,
    claimed: PerThread<CachePadded<AtomicRange>>,
    // Relaxed throughout: `unclaimed` and the ranges order these for a thread that has taken an index.
    // To any other they are only hints.
    len: AtomicU32,
    share: AtomicU32,
    body: AtomicPtr<()>,
    is_stopped: AtomicU64,
    /// Whether a chunk of the items has lately taken only microseconds. The models need not explore this hint.
    is_quick: std::sync::atomic::AtomicBool,
}

impl Ranges {
    /// For the level's owner. Offers `len` indexes, in a share for each of `threads`.
    pub(crate) fn begin(&self, len: u32, threads: u32, body: NonNull<()>) {
        let share = match len.div_ceil(threads) {
            small if small < MAX_CHUNK * MAX_CHUNK => small,
            large => large.next_multiple_of(MAX_CHUNK),
        };
        self.len.store(len, Relaxed);
        self.share.store(share, Relaxed);
        self.body.store(body.as_ptr(), Relaxed);
        self.is_stopped.store(0, Relaxed);
        self.set_quick(false);
        // SeqCst: releases to `claim`, and precedes the loads in `recruit`.
        self.unclaimed.swap(len.into(), SeqCst);
    }

    /// What `begin` was given, for a thread that has taken an index.
    pub(crate) fn body(&self) -> *const () {
        self.body.load(Relaxed)
    }

    #[inline]
    pub(crate) fn stop_flag(&self) -> CancelFlag<'_> {
        CancelFlag::new(&self.is_stopped, 1)
    }

    pub(crate) fn is_quick(&self) -> bool {
        self.is_quick.load(Relaxed)
    }

    pub(crate) fn set_quick(&self, is_quick: bool) {
        // Every thread reads this line at every chunk.
        if self.is_quick() != is_quick {
            self.is_quick.store(is_quick, Relaxed);
        }
    }

    /// Only the thread that has this record moves the range's start, or adds to it.
    pub(crate) fn of_thread(&self, record: usize) -> &AtomicRange {
        self.claimed.get(record)
    }

    #[inline]
    pub(crate) fn unclaimed(&self) -> u32 {
        // Relaxed: `claim` decides. A thread that must not miss a loop fences first.
        self.unclaimed.load(Relaxed).max(0) as u32
    }

    pub(crate) fn unclaimed_shares(&self) -> u32 {
        self.unclaimed().div_ceil(self.share.load(Relaxed).max(1))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unclaimed() == 0 && self.claimed.iter().all(|(range, _)| range.is_empty())
    }

    /// Claims a share, or as many shares as have `wanted` indexes.
    pub(crate) fn claim(&self, wanted: u32) -> Option<Range<u32>> {
        let share = u64::from(self.share.load(Relaxed).max(1));
        let count = u64::from(wanted).next_multiple_of(share) as i64;
        // Acquire: pairs with `begin`.
        let before = self.unclaimed.fetch_sub(count, Acquire);
        (before > 0).then(|| {
            let start = self.len.load(Relaxed) - before as u32;
            start..start + before.min(count) as u32
        })
    }

    /// Takes the back half of some thread's range that has `at_least` this many indexes.
    pub(crate) fn steal_half(&self, after: usize, at_least: u32) -> Option<Range<u32>> {
        self.steal(after, |range| {
            let len = range.len() as u32;
            (len >= at_least.max(1)).then(|| range.start..cut_near(&range, range.start + len / 2))
        })
    }

    pub(crate) fn steal_whole(&self, after: usize) -> Option<Range<u32>> {
        self.steal(after, |range| {
            (!range.is_empty()).then_some(range.start..range.start)
        })
    }

    /// Takes the back of the first range of which `keep` returns the front. The search starts `after` a record.
    fn steal(
        &self,
        after: usize,
        keep: impl Fn(Range<u32>) -> Option<Range<u32>>,
    ) -> Option<Range<u32>> {
        let mut victims = self.claimed.iter_after(after);
        let (before, kept) = victims.find_map(|(range, _)| range.update(&keep))?;
        Some(kept.end..before.end)
    }
}
