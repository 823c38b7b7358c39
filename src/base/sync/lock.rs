//! Locks without poisoning. No critical section in this crate leaves its data half-changed.

use std::sync::{PoisonError, TryLockError};
use std::time::{Duration, Instant};

use super::{MutexGuard, RawCondvar, RawMutex, UNDER_LOOM, spin_loop};

/// The waits double, and together take about as long as a sleep and a wake-up.
const FIRST_BACKOFF: Duration = Duration::from_micros(2);
const BACKOFF_ROUNDS: u32 = if UNDER_LOOM { 0 } else { 3 };

pub(crate) struct Mutex<T>(RawMutex<T>);

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(RawMutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a lock that two threads take millions of times a second. One that finds it taken stays away
    /// for a while, so that the other does many rounds in its own cache, and neither goes to sleep.
    #[inline]
    pub(crate) fn lock_with_backoff(&self) -> MutexGuard<'_, T> {
        for round in 0..BACKOFF_ROUNDS {
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            let start = Instant::now();
            while start.elapsed() < FIRST_BACKOFF * (1 << round) {
                spin_loop();
            }
        }
        self.lock()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

pub(crate) struct Condvar(RawCondvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(RawCondvar::new())
    }

    /// Waits for a notification or for `timeout`, and may return for neither.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        match timeout {
            None => self.0.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(timeout) => {
                let woken = self.0.wait_timeout(guard, timeout);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
        }
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}
