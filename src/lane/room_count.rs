//! How much room a bounded pool has, in two counts so that submitters and workers write apart.

use crossbeam_utils::CachePadded;

use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Room guards no data, so every access is Relaxed but for the handshake in `release` and `undo`.
pub(super) struct RoomCount {
    pub(super) capacity: u64,
    /// How many units of room have ever been taken, or are about to be undone. 64 bits never wrap.
    acquired: CachePadded<AtomicU64>,
    /// How many units have ever been given back.
    released: CachePadded<AtomicU64>,
    /// The capacity plus a recent value of `released`, so that submitters read the real one only when they
    /// reach this. It is `SCARCE` from when the pool is found full until it is found half empty.
    known_limit: CachePadded<AtomicU64>,
}

const SCARCE: u64 = 0;

impl RoomCount {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity: capacity as u64,
            acquired: CachePadded::default(),
            released: CachePadded::default(),
            known_limit: CachePadded::new(AtomicU64::new(capacity as u64)),
        }
    }

    #[inline]
    pub(super) fn has_plenty(&self) -> bool {
        self.known_limit.load(Relaxed) != SCARCE
    }

    /// Takes a unit by fetch-and-add, which submitters cannot make each other repeat. Returns whether that
    /// was within the capacity. If not, the caller must `undo` it.
    #[inline]
    pub(super) fn acquire_unchecked(&self) -> bool {
        let taken = self.acquired.fetch_add(1, Relaxed);
        if taken < self.known_limit.load(Relaxed) {
            return true;
        }
        let limit = self.limit();
        self.known_limit
            .store(if taken < limit { limit } else { SCARCE }, Relaxed);
        taken < limit
    }

    /// This is no `release`, which would raise the limit for others who have gone over it too.
    pub(super) fn undo(&self) {
        // SeqCst: as in `release`.
        self.acquired.fetch_sub(1, SeqCst);
    }

    /// Takes up to `wanted` units, but leaves `spared` free. Returns how many it took.
    #[inline]
    pub(super) fn try_acquire(&self, wanted: usize, spared: usize) -> usize {
        let mut acquired = self.acquired.load(Relaxed);
        loop {
            let limit = self.limit();
            let free = limit.saturating_sub(acquired + spared as u64);
            if free > self.capacity / 2 + 1 && !self.has_plenty() {
                self.known_limit.store(limit, Relaxed);
            }
            let taken = free.min(wanted as u64);
            if taken == 0 {
                return 0;
            }
            match self
                .acquired
                .compare_exchange(acquired, acquired + taken, Relaxed, Relaxed)
            {
                Ok(_) => return taken as usize,
                Err(actual) => acquired = actual,
            }
        }
    }

    /// Takes a unit even if that goes over the capacity.
    pub(super) fn force_acquire(&self) {
        self.acquired.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn release(&self, units: usize) {
        // SeqCst: the store half of the handshake with those who wait; see `Room::release`.
        self.released.fetch_add(units as u64, SeqCst);
    }

    pub(super) fn free(&self) -> usize {
        let acquired = self.acquired.load(Relaxed);
        self.limit().saturating_sub(acquired).min(self.capacity) as usize
    }

    fn limit(&self) -> u64 {
        self.released.load(Relaxed).saturating_add(self.capacity)
    }
}
