//! Models of the whole pool.

/// Declares a test per engine, each with its preemption bound.
macro_rules! on_both_engines {
    ($model:ident, lock_free: $lock_free:literal, mutex: $mutex:literal, $expected:expr) => {
        mod $model {
            use super::*;
            use crate::models::check;

            #[test]
            fn lock_free() {
                check($lock_free, $expected, || $model(Backend::LockFree));
            }

            #[test]
            fn mutex() {
                check($mutex, $expected, || $model(Backend::Mutex));
            }
        }
    };
}

mod depth_first;
mod forks;
mod futures;
mod groups;
mod handles;
mod joining;
mod keys;
mod loops;
pub mod probes;
mod room;
mod scopes;
mod shutdown;
mod sizing;
mod stalls;
mod timers;

use std::sync::Arc;

use super::in_either_order;
use crate::api::builder::Builder;
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::deadline::Deadline;
use crate::base::sync::thread;
use probes::{Answer, Gate};

fn builder(backend: Backend, workers: usize) -> Builder {
    Builder::new().backend(backend).num_threads(workers)
}

fn start(backend: Backend, workers: usize) -> ThreadPool {
    builder(backend, workers).build()
}

/// Starts a pool and lets its workers fall asleep, in one schedule only.
fn start_asleep(builder: Builder) -> ThreadPool {
    loom::stop_exploring();
    let pool = builder.build();
    thread::yield_now();
    loom::explore();
    pool
}

/// Two lock-free workers have too many ways to start.
fn start_two(backend: Backend) -> ThreadPool {
    match backend {
        Backend::LockFree => start_asleep(builder(backend, 2)),
        Backend::Mutex => start(backend, 2),
    }
}

/// Starts a pool whose one worker is held in a job until the gate opens, in one schedule only.
fn start_held(builder: Builder) -> (ThreadPool, Gate) {
    loom::stop_exploring();
    let (pool, gate) = (builder.build(), Gate::new());
    pool.execute(gate.job());
    thread::yield_now();
    assert_eq!(pool.active_count(), 1);
    loom::explore();
    (pool, gate)
}

/// Calls `f` and lets the other threads go as far as they can, in one schedule only.
fn settle<R>(f: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let output = f();
    thread::yield_now();
    loom::explore();
    output
}

/// Has a worker take `job` in one schedule only, and sets it going.
fn on_a_worker<T: Copy + Send + Sync + 'static>(
    pool: &ThreadPool,
    job: impl FnOnce() -> T + Send + 'static,
) -> Answer<T> {
    let go = Gate::new();
    let wait = go.job();
    let answer = settle(|| {
        Answer::of(pool, || {
            wait();
            job()
        })
    });
    go.open();
    answer
}

/// Checks that no job is left, and that this many were dropped. Then it shuts down.
fn audit(pool: ThreadPool, cancelled: usize) {
    pool.join();
    let stats = pool.stats();
    assert_eq!(
        (stats.scheduled, stats.queued, stats.cancelled),
        (0, 0, cancelled)
    );
    shut_down(pool);
}

/// Calls `f` as if inside a fork. Its own forks then share one level, and its scopes are nested.
fn as_guest<R>(pool: &ThreadPool, f: impl FnOnce() -> R) -> R {
    pool.pool().with_frame(pool.priority(), 0, |_| f())
}

/// Drops the handle and waits for the workers to end. This wakes them all, so a model must have
/// waited for its jobs by now, or a lost wake-up would go unseen.
fn shut_down(pool: ThreadPool) {
    let shared = pool.pool().to_arc();
    thread::keep_to_the_end((Arc::clone(&shared), Arc::clone(pool.home())));
    drop(pool);
    assert!(shared.wait_until_ended(Deadline::NEVER));
}

/// Shuts down in one schedule only, for a model that is about something else.
fn clean_up(pool: ThreadPool) {
    loom::stop_exploring();
    shut_down(pool);
}
