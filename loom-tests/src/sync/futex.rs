//! A futex that loses a wake which finds no waiter, like the real one.

use super::atomic::{AtomicU32, Ordering::Relaxed};
use super::blocking::{block, resume_one};
use super::spurious;

pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    // A read-modify-write sees the latest value, as the kernel does.
    if word.fetch_add(0, Relaxed) == expected && !spurious::should_wake() {
        block(word);
    }
}

pub(crate) fn wake_one(word: &AtomicU32) {
    resume_one(word);
}
