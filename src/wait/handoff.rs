//! A mutex that a worker can leave work at, and never has to wait for.

use std::task::Waker;

use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicU8, fence};
use crate::base::sync::{Mutex, MutexGuard};
use crate::base::unwind;

/// Guards a `T`, beside a word of *requests* whose bits the user defines.
///
/// A thread that must not block leaves a request and only tries the lock. Every thread calls
/// [`take_requests`](Self::take_requests) after it has left a request or held the lock, until that
/// returns `None`. So if the lock is taken, its holder serves the request.
#[derive(Default)]
pub(crate) struct HandoffMutex<T> {
    value: Mutex<T>,
    requests: AtomicU8,
}

impl<T> HandoffMutex<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock()
    }

    pub(crate) fn request(&self, bits: u8) {
        // Release: pairs with the swap in `take_requests`.
        self.requests.fetch_or(bits, Release);
    }

    /// The lock and the requests, unless there are none or another thread will see to them. The
    /// requests may be 0 if another thread has just served them. It begins with a `SeqCst` fence.
    pub(crate) fn take_requests(&self) -> Option<(MutexGuard<'_, T>, u8)> {
        // Pairs with itself: either the requester finds the lock free, or the lock's holder finds
        // the request after unlocking.
        fence(SeqCst);
        if self.requests.load(Relaxed) == 0 {
            return None;
        }
        let guard = self.value.try_lock()?;
        // Acquire: pairs with the Release in `request`.
        Some((guard, self.requests.swap(0, Acquire)))
    }
}

/// A waker is foreign code, so it is woken outside every lock, and its panic goes no further.
pub(crate) fn wake_quietly(waker: Waker) {
    unwind::drop_quietly(unwind::catch(|| waker.wake()));
}
