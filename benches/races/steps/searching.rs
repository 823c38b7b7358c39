//! Workers that sleep and wake as millpond's do, but whose searcher simply spins on the queue.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{hint, thread};

use super::job_queue::JobQueue;
use crate::base::deadline::Deadline;
use crate::lane::parking::Parking;
use crate::support::pools::Pool;

const SPIN: Duration = Duration::from_micros(20);

pub(super) struct Searching<Q>(Arc<Shared<Q>>);

struct Shared<Q> {
    queue: Q,
    parking: Parking,
    /// Relaxed: `Parking::wake_all` and `Parker::sleep` fence.
    is_closed: AtomicBool,
}

impl<Q: JobQueue> Searching<Q> {
    pub(super) fn start(workers: usize) -> Self {
        let shared = Arc::new(Shared {
            queue: Q::new(),
            parking: Parking::new(Arc::default()),
            is_closed: AtomicBool::new(false),
        });
        for index in 0..workers {
            let shared = Arc::clone(&shared);
            thread::spawn(move || shared.work(index));
        }
        Self(shared)
    }
}

impl<Q: JobQueue> Shared<Q> {
    fn work(&self, index: usize) {
        let mut head = Q::cursor();
        let mut parker = self.parking.parker(index);
        loop {
            if let Some(job) = self.queue.pop(&mut head) {
                parker.stop_searching(|| !self.queue.is_empty(&mut head));
                Q::run(job);
            } else if self.is_closed.load(Relaxed) {
                return parker.stop_searching(|| false);
            } else if !(parker.try_search() && self.spin(&mut head)) {
                parker.sleep(Deadline::NEVER, || {
                    !self.queue.is_empty(&mut head) || self.is_closed.load(Relaxed)
                });
            }
        }
    }

    /// Returns whether a job came in time.
    fn spin(&self, head: &mut Q::Cursor) -> bool {
        let deadline = Deadline::after(SPIN);
        while self.queue.is_empty(head) {
            if deadline.has_passed() {
                return false;
            }
            hint::spin_loop();
        }
        true
    }
}

impl<Q: JobQueue> Pool for Searching<Q> {
    #[inline]
    fn spawn<F: FnOnce() + Send + 'static>(&self, job: F) {
        self.0.queue.submit(job);
        self.0.parking.notify(|| false);
    }
}

impl<Q> Drop for Searching<Q> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Relaxed);
        self.0.parking.wake_all();
    }
}
