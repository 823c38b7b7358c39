//! loom's primitives, under the names of those in `src/base/sync`.

pub(crate) mod atomic;
mod blocking;
pub(crate) mod futex;
#[allow(clippy::duplicate_mod)]
#[path = "../../../src/base/sync/lock.rs"]
mod lock;
mod mutex;
pub(crate) mod native_id;
pub(crate) mod spurious;
pub(crate) mod thread;

use std::cell::Cell;
use std::time::Duration;

pub(crate) use lock::{Condvar, Mutex};
pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::hint::spin_loop;
pub(crate) use loom::sync::{Arc, RwLock};
pub(crate) use mutex::{Condvar as RawCondvar, Mutex as RawMutex, MutexGuard};

pub(crate) const UNDER_LOOM: bool = true;

pub(crate) fn between_seq_cst() {
    atomic::fence(atomic::Ordering::SeqCst);
}

std::thread_local! {
    static TIMEOUT: Cell<Duration> = const { Cell::new(Duration::MAX) };
    static USES_CHUNKS: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn timeout(_: Duration) -> Duration {
    TIMEOUT.get()
}

/// Runs `model` with the pool's own timeouts expiring at once, where they otherwise never do.
pub(crate) fn with_instant_timeouts<R>(model: impl FnOnce() -> R) -> R {
    TIMEOUT.set(Duration::ZERO);
    let output = model();
    TIMEOUT.set(Duration::MAX);
    output
}

pub(crate) fn uses_chunks() -> bool {
    USES_CHUNKS.get()
}

/// Runs `model` with blocks cut from chunks. In other models, a chunk's count would order threads
/// that nothing else does, and hide a missing ordering.
pub(crate) fn with_chunks<R>(model: impl FnOnce() -> R) -> R {
    USES_CHUNKS.set(true);
    let output = model();
    USES_CHUNKS.set(false);
    output
}

pub(crate) fn arc_from_std<T>(arc: std::sync::Arc<T>) -> Arc<T> {
    Arc::from_std(arc)
}

/// loom's atomics have the method already.
pub(crate) trait WithMut {}

macro_rules! local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $init:expr;) => {
        static $name: $crate::base::sync::thread::LocalKey<$type> =
            $crate::base::sync::thread::LocalKey(|| $init);
    };
}
pub(crate) use local;

macro_rules! lazy {
    ($(pub($visibility:tt))? static $name:ident: $type:ty = $init:expr;) => {
        loom::lazy_static!($(pub($visibility))? static ref $name: $type = $init;);
    };
}
pub(crate) use lazy;
