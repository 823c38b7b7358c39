//! The real primitives.

pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::{Arc, LazyLock, MutexGuard, RwLock, atomic};
pub(crate) use std::sync::{Condvar as RawCondvar, Mutex as RawMutex};
pub(crate) use std::{thread, thread_local as local};

pub(crate) use atomic_wait as futex;

/// Under loom, sizes shrink, nothing spins and no timer expires.
pub(crate) const UNDER_LOOM: bool = false;

/// Stands between a `SeqCst` read-modify-write and a `SeqCst` load, which are ordered as they are.
/// loom treats both as `AcqRel`, and needs a fence here.
#[inline]
pub(crate) fn between_seq_cst() {}

/// One of the pool's own timeouts. Under loom it is endless or zero, as the model chooses.
pub(crate) fn timeout(duration: std::time::Duration) -> std::time::Duration {
    duration
}

/// Under loom, blocks come from the allocator unless the model asks for chunks.
#[inline]
pub(crate) fn uses_chunks() -> bool {
    true
}

pub(crate) fn arc_from_std<T>(arc: std::sync::Arc<T>) -> Arc<T> {
    arc
}

/// `std`'s cell behind loom's interface, in which every access has a visible extent.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with<R>(&self, access: impl FnOnce(*const T) -> R) -> R {
        access(self.0.get())
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// loom's form of `get_mut`.
pub(crate) trait WithMut<T> {
    fn with_mut<R>(&mut self, access: impl FnOnce(&mut T) -> R) -> R;
}

impl WithMut<u64> for atomic::AtomicU64 {
    #[inline]
    fn with_mut<R>(&mut self, access: impl FnOnce(&mut u64) -> R) -> R {
        access(self.get_mut())
    }
}

impl<T> WithMut<*mut T> for atomic::AtomicPtr<T> {
    #[inline]
    fn with_mut<R>(&mut self, access: impl FnOnce(&mut *mut T) -> R) -> R {
        access(self.get_mut())
    }
}

/// Declares a static that is initialized on first use.
macro_rules! lazy {
    ($visibility:vis static $name:ident: $type:ty = $init:expr;) => {
        $visibility static $name: $crate::base::sync::LazyLock<$type> = $crate::base::sync::LazyLock::new(|| $init);
    };
}
pub(crate) use lazy;
