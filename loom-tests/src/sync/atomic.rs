//! loom's atomics, with a futex word that keeps its writes in one order.

pub(crate) use loom::sync::atomic::*;

/// loom leaves a store unordered with an earlier read-modify-write that the storing thread has not
/// seen, so the overwritten value can come back. C++20 forbids that, and a swap avoids it.
#[derive(Default)]
pub(crate) struct AtomicU32(loom::sync::atomic::AtomicU32);

impl AtomicU32 {
    pub(crate) fn new(value: u32) -> Self {
        Self(value.into())
    }

    pub(crate) fn store(&self, value: u32, order: Ordering) {
        self.0.swap(value, order);
    }
}

impl std::ops::Deref for AtomicU32 {
    type Target = loom::sync::atomic::AtomicU32;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
