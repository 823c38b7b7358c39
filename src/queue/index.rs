//! Finds a segment by its serial, so that an item can be removed without a walk along the list.
//!
//! The index is a hash table that grows by adding blocks, and never moves an entry. A serial has one
//! possible bucket in each block, and takes the first of those that is free.

use std::ptr;

use crate::base::append_vec::AppendVec;
use crate::base::sync::UNDER_LOOM;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicPtr, AtomicU64};

/// No segment has this serial.
const FREE: u64 = 0;

/// The blocks that are not worth a timer to give back: 4 KiB.
const BLOCKS_AT_REST: usize = if UNDER_LOOM { 0 } else { 6 };

struct Bucket<S> {
    serial: AtomicU64,
    segment: AtomicPtr<S>,
}

impl<S> Default for Bucket<S> {
    fn default() -> Self {
        Self {
            serial: AtomicU64::new(FREE),
            segment: AtomicPtr::new(ptr::null_mut()),
        }
    }
}

pub(super) struct Index<S> {
    buckets: AppendVec<Bucket<S>>,
    /// Segments with lower serials may be missing, because they went into an index that this replaced.
    /// Relaxed throughout: it starts too high, which costs only a walk.
    pub(super) complete_from: AtomicU64,
}

impl<S> Index<S> {
    pub(super) fn new() -> Self {
        Self {
            buckets: AppendVec::default(),
            complete_from: AtomicU64::new(u64::MAX),
        }
    }

    /// Nobody may look for `serial` until this has returned.
    pub(super) fn insert(&self, serial: u64, segment: *mut S) {
        // Acquire: pairs with the Release in `remove`.
        let occupy = |bucket: &&Bucket<S>| {
            bucket.serial.load(Relaxed) == FREE
                && (bucket
                    .serial
                    .compare_exchange(FREE, serial, Acquire, Relaxed))
                .is_ok()
        };
        let mut buckets = self
            .buckets
            .blocks_growing()
            .map(|block| bucket(block, serial));
        let bucket = buckets.find(occupy).expect("a new block has room");
        // Release: pairs with the Acquire in `find`.
        bucket.segment.store(segment, Release);
    }

    /// The segment had not been removed at some moment during the call.
    pub(super) fn find(&self, serial: u64) -> Option<*mut S> {
        let bucket = self.bucket_of(serial)?;
        // Acquire: pairs with the Release in `insert`, so if the bucket has been reused, the serial shows it.
        let segment = bucket.segment.load(Acquire);
        (bucket.serial.load(Relaxed) == serial).then_some(segment)
    }

    pub(super) fn remove(&self, serial: u64) {
        if let Some(bucket) = self.bucket_of(serial) {
            // Release: pairs with the Acquire in `insert`, whose pointer must overwrite this one.
            bucket.serial.swap(FREE, Release);
        }
    }

    pub(super) fn is_large(&self) -> bool {
        self.buckets.blocks().nth(BLOCKS_AT_REST).is_some()
    }

    fn bucket_of(&self, serial: u64) -> Option<&Bucket<S>> {
        let mut buckets = self.buckets.blocks().map(|block| bucket(block, serial));
        // Relaxed: whoever told the caller of this serial had seen it inserted.
        buckets.find(|bucket| bucket.serial.load(Relaxed) == serial)
    }
}

/// The divisor is odd, so that segments which survive at regular intervals still spread out.
fn bucket<S>(block: &[Bucket<S>], serial: u64) -> &Bucket<S> {
    &block[(serial % (block.len() as u64 - 1)) as usize]
}
