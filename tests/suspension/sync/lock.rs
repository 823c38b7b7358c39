//! The shipped locks, with a step for each lock, attempt to lock, unlock and notification.

use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::time::Duration;

use crate::shipped::base::sync as real;
use crate::trap::{step, step_at};

#[derive(Default)]
pub(crate) struct Mutex<T>(real::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(real::Mutex::new(value))
    }

    #[track_caller]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard::new(step(|| self.0.lock()))
    }

    #[track_caller]
    pub(crate) fn lock_with_backoff(&self) -> MutexGuard<'_, T> {
        MutexGuard::new(step(|| self.0.lock_with_backoff()))
    }

    #[track_caller]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard::new(step(|| self.0.try_lock())?))
    }
}

pub(crate) struct MutexGuard<'a, T> {
    /// `None` only once it has been unlocked, or handed to a condition variable.
    held: Option<real::MutexGuard<'a, T>>,
    /// A destructor cannot know its caller, so the unlock goes by the site of the lock.
    locked_at: &'static Location<'static>,
}

impl<'a, T> MutexGuard<'a, T> {
    #[track_caller]
    fn new(held: real::MutexGuard<'a, T>) -> Self {
        Self {
            held: Some(held),
            locked_at: Location::caller(),
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().unwrap()
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        if let Some(held) = self.held.take() {
            step_at(self.locked_at, || drop(held));
        }
    }
}

pub(crate) struct Condvar(real::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(real::Condvar::new())
    }

    #[track_caller]
    pub(crate) fn wait<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        let held = guard.held.take().unwrap();
        MutexGuard::new(step(|| self.0.wait(held, timeout)))
    }

    #[track_caller]
    pub(crate) fn notify_one(&self) {
        step(|| self.0.notify_one());
    }

    #[track_caller]
    pub(crate) fn notify_all(&self) {
        step(|| self.0.notify_all());
    }
}
