//! What a task keeps of its pool.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::header::{Owner, Task};
use super::timers::Timers;
use crate::base::once_box::OnceBox;
use crate::base::sync::{Mutex, UNDER_LOOM};
use crate::base::unwind::{Payload, Reporter};
use crate::queue::EntryId;
use crate::sched::{Fate, Hold, Pool};
use crate::store::blocks::Lifetime;
use crate::thread::membership::{self, PoolId};

pub(super) const SHARDS: usize = if UNDER_LOOM { 1 } else { 61 };

/// Some of the futures that have been pending and have not ended, by address, with a hold while there are any.
pub(super) type Shard = CachePadded<Mutex<(BTreeMap<usize, Task>, Option<Hold>)>>;

/// The way back to a pool, which does not keep it alive, with its `on_panic` hook and its sleeping tasks.
///
/// Each task changes the reference count, so the alignment keeps that off the fields' cache lines.
#[repr(align(128))]
pub(crate) struct Home {
    pub(super) pool: Weak<Pool>,
    pub(super) pool_id: PoolId,
    pub(crate) reporter: Reporter,
    pub(super) futures: OnceBox<Vec<Shard>>,
    /// When the clock was made.
    pub(super) origin: Instant,
    pub(super) timers: CachePadded<Mutex<Timers>>,
    /// Relaxed throughout: the first only tells timers apart, and the second is a statistic.
    pub(super) timers_made: AtomicU64,
    pub(super) timers_waiting: AtomicUsize,
}

impl Home {
    pub(crate) fn new(pool: &Arc<Pool>) -> Arc<Self> {
        let home = Arc::new(Self {
            pool: Arc::downgrade(pool),
            pool_id: pool.id,
            reporter: pool.config.reporter.clone(),
            futures: OnceBox::default(),
            origin: Instant::now(),
            timers: CachePadded::default(),
            timers_made: AtomicU64::new(0),
            timers_waiting: AtomicUsize::new(0),
        });
        pool.keepers.register(Arc::downgrade(&home) as _);
        home
    }

    /// Once one future has been left pending, the next may be too.
    #[cfg_attr(not(feature = "futures"), allow(dead_code))]
    #[inline]
    pub(crate) fn lifetime_of_futures(&self) -> Lifetime {
        self.futures
            .get()
            .map_or(Lifetime::Unknown, |_| Lifetime::Long)
    }

    /// Calls `f` unless the pool has gone. On one of the pool's own threads, that costs no shared write.
    #[inline]
    pub(crate) fn with_pool<R>(&self, f: impl FnOnce(&Pool) -> R) -> Option<R> {
        let has_lease = membership::with(self.pool_id, |member| {
            member.is_some_and(|m| m.lease.is_some())
        });
        let counted = if has_lease {
            None
        } else {
            Some(self.pool.upgrade()?)
        };
        // SAFETY: the pool is kept alive by `counted`, or else by the frame that borrowed the lease from it.
        let output = f(unsafe { &*self.pool.as_ptr() });
        drop(counted);
        Some(output)
    }
}

/// The owner of a task that waits in a lane.
impl Owner for Arc<Home> {
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool {
        let end = |entry| {
            self.with_pool(|pool| pool.end_entry(fate, pool.lanes.get(task.priority()), entry))
        };
        entry.filter(|_| !task.has_started()).and_then(end) == Some(true)
    }

    fn lend_pool(&self, f: &mut dyn FnMut(&Pool)) {
        self.with_pool(f);
    }

    fn report(&self, payload: Payload) {
        self.reporter.report(payload);
    }
}
