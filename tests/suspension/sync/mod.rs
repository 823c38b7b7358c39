//! The shipped primitives, except that each atomic operation, fence, mutex operation and futex call
//! is a step.

#![allow(
    clippy::duplicate_mod,
    reason = "`shipped::base::sync` has this too, and goes unused"
)]

#[path = "../../../src/base/sync/native.rs"]
mod native;

// These, `MutexGuard` and `spin_loop` shadow their namesakes in `native`.
pub(crate) mod atomic;
pub(crate) mod futex;

mod lock;

pub(crate) use lock::{Condvar, Mutex, MutexGuard};
pub(crate) use native::*;

/// A search is bounded by time. A victim's pause outlasts it, so that the victim looks exactly once
/// and its n-th step is the same in every trial.
pub(crate) fn spin_loop() {
    match crate::trap::Trap::is_armed() {
        true => thread::sleep(std::time::Duration::from_micros(100)),
        false => native::spin_loop(),
    }
}
