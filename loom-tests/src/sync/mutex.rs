//! A mutex and a condition variable on loom's atomics.
//!
//! loom's own mutex offers no switch at an unlock, so `try_lock` never finds it held over a critical
//! section without atomics.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::{LockResult, TryLockError, TryLockResult};
use std::time::Duration;

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicBool, AtomicUsize};
use super::blocking::{block, resume_all, resume_one};
use super::spurious;

pub(crate) struct Mutex<T> {
    is_locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the one guard reaches the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            is_locked: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    pub(crate) fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        loop {
            match self.try_lock() {
                Ok(guard) => return Ok(guard),
                Err(_) => block(&self.is_locked),
            }
        }
    }

    pub(crate) fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        // Acquire: pairs with the Release in the guard's `drop`.
        let locked = self
            .is_locked
            .compare_exchange(false, true, Acquire, Relaxed);
        locked
            .map(|_| MutexGuard(self))
            .map_err(|_| TryLockError::WouldBlock)
    }
}

pub(crate) struct MutexGuard<'a, T>(&'a Mutex<T>);

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        self.0.is_locked.swap(false, Release);
        resume_all(&self.0.is_locked);
    }
}

/// The same algorithm as `std`'s on Linux. Relaxed throughout: the mutex does the ordering.
pub(crate) struct Condvar {
    notifications: AtomicUsize,
}

impl Condvar {
    pub(crate) fn new() -> Self {
        Self {
            notifications: AtomicUsize::new(0),
        }
    }

    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let latest = || self.notifications.fetch_add(0, Relaxed);
        let (mutex, before) = (guard.0, latest());
        drop(guard);
        if latest() == before && !spurious::should_wake() {
            block(self);
        }
        mutex.lock()
    }

    /// Never times out, so that a timer cannot hide a lost wake-up.
    pub(crate) fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, ())> {
        Ok((self.wait(guard).unwrap(), ()))
    }

    pub(crate) fn notify_one(&self) {
        self.notifications.fetch_add(1, Relaxed);
        resume_one(self);
    }

    pub(crate) fn notify_all(&self) {
        self.notifications.fetch_add(1, Relaxed);
        resume_all(self);
    }
}
