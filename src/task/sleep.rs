//! A future that the clock wakes, on any executor.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use super::home::Home;
use super::timers::Time;
use crate::base::unwind;

/// Unlike a job's timer, it does not keep the pool from finishing, and outlives a discard.
pub(crate) struct Sleep {
    home: Arc<Home>,
    key: (Time, u64),
    /// Whether the clock may have a waker for it.
    is_set: bool,
}

impl Sleep {
    pub(crate) fn new(home: &Arc<Home>, delay: Duration) -> Self {
        Self {
            home: Arc::clone(home),
            key: (
                home.now().after(delay),
                home.timers_made.fetch_add(1, Relaxed),
            ),
            is_set: false,
        }
    }

    fn unset(&mut self) {
        if mem::take(&mut self.is_set) {
            // Dropping a waker runs foreign code, so it is done outside the lock.
            unwind::drop_quietly(self.home.remove_sleep(self.key));
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.home.now() >= self.key.0 {
            self.unset();
            return Poll::Ready(());
        }
        self.is_set = true;
        let (replaced, has_clock) = self.home.set_sleep(self.key, context.waker().clone());
        unwind::drop_quietly(replaced);
        if !has_clock {
            // No thread can be started, so the only way to end on time is to be polled again.
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.unset();
    }
}
