//! Waiting for the pool to be idle.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize as HiddenUsize;

use super::{builder, clean_up, in_either_order, start, start_asleep};
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::priority::Priority;
use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::thread;

/// Counts the jobs that have run, with no ordering, so that loom shows a stale count unless the
/// pool supplies one.
#[derive(Clone, Default)]
struct Effects {
    visible: Arc<AtomicUsize>,
    actual: Arc<HiddenUsize>,
}

impl Effects {
    fn job(&self) -> impl FnOnce() + Send + use<> {
        let this = self.clone();
        move || {
            this.visible.fetch_add(1, Relaxed);
            this.actual.fetch_add(1, Relaxed);
        }
    }

    /// Joins the pool, and returns how many of the `jobs` had run before that.
    fn join(&self, pool: &ThreadPool, jobs: usize) -> usize {
        let already = self.actual.load(Relaxed);
        pool.join();
        assert_eq!(self.visible.load(Relaxed), jobs, "joined too early");
        already
    }
}

fn joiner_against_its_notifier(backend: Backend) -> usize {
    let (pool, effects) = (start(backend, 1), Effects::default());
    pool.execute(effects.job());
    let already = effects.join(&pool, 1);
    clean_up(pool);
    already
}
on_both_engines!(joiner_against_its_notifier, lock_free: 2, mutex: 3, 0..=1);

fn join_against_a_job_that_submits(backend: Backend) -> usize {
    let (pool, effects) = (start(backend, 1), Effects::default());
    let (handle, child) = (pool.clone(), effects.job());
    pool.execute(move || handle.execute(child));
    let already = effects.join(&pool, 1);
    clean_up(pool);
    already
}
on_both_engines!(join_against_a_job_that_submits, lock_free: 2, mutex: 3, 0..=1);

/// The queues are read one after another, and the child enters one that may have been read already.
fn join_against_a_change_of_priority(backend: Backend) -> usize {
    let (pool, effects) = (start_asleep(builder(backend, 1)), Effects::default());
    let (high, child) = (pool.with_priority(Priority::High), effects.job());
    let low = pool.with_priority(Priority::Low);
    low.execute(move || high.execute(child));
    drop(low);
    in_either_order();
    let already = effects.join(&pool, 1);
    clean_up(pool);
    already
}
on_both_engines!(join_against_a_change_of_priority, lock_free: 1, mutex: 3, 0..=1);

/// The cancel may empty the queue after the worker has looked, and must then release the joiner.
fn join_against_a_cancel(backend: Backend) -> bool {
    let pool = start_asleep(builder(backend, 1));
    let handle = pool.submit(|| {});
    let canceller = thread::spawn(move || handle.cancel());
    pool.join();
    assert_eq!(
        pool.queued_count(),
        0,
        "joined before the counters were final"
    );
    let is_cancelled = canceller.join().unwrap();
    clean_up(pool);
    is_cancelled
}
on_both_engines!(join_against_a_cancel, lock_free: 1, mutex: 2, [false, true]);
