//! Keeps the first of several values, such as the first error among many jobs.

use crate::base::sync::Mutex;
use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::Relaxed;

/// No thread ever waits for another at the lock: only the winner takes it, and then the reader once
/// every setter has ended.
pub(crate) struct First<T> {
    /// Relaxed throughout: it only picks the winner.
    is_set: AtomicBool,
    value: Mutex<Option<T>>,
}

impl<T> First<T> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            is_set: AtomicBool::new(false),
            value: Mutex::new(None),
        }
    }

    /// Hands `value` back unless it is the first.
    pub(crate) fn set(&self, value: T) -> Option<T> {
        match self.is_set.swap(true, Relaxed) {
            true => Some(value),
            false => self.value.lock().replace(value),
        }
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<T> {
        self.is_set
            .load(Relaxed)
            .then(|| self.value.lock().take())?
    }
}
