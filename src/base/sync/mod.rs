//! Atomics, cells, locks, threads and the futex.

mod lock;
mod native;

pub(crate) use lock::{Condvar, Mutex};
pub(crate) use native::*;
