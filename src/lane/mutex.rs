//! The classic engine: a `Mutex` round a deque, a `Condvar`, and a notification for each job.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::deadline::Deadline;
use crate::base::sparse_deque::SparseDeque;
use crate::base::sync::{Condvar, Mutex};
use crate::queue::{EntryId, Tail};
use crate::store::job::Job;

pub(super) struct MutexQueue {
    /// With the number of jobs that have ever been pushed.
    jobs: Mutex<(SparseDeque<Job>, u64)>,
    /// Workers sleep on that of the `Normal` lane, whichever lane their next job comes from.
    has_job: Condvar,
    /// Spares a worker the lock on its way to sleep. Relaxed throughout: that worker has just popped.
    may_be_oversized: AtomicBool,
}

impl MutexQueue {
    pub(super) fn new() -> Self {
        Self {
            jobs: Mutex::default(),
            has_job: Condvar::new(),
            may_be_oversized: AtomicBool::new(false),
        }
    }

    /// Queues all the jobs and returns the entry of the last, or queues none unless the pool `is_open`.
    pub(super) fn push(
        &self,
        jobs: &mut [Option<Job>],
        is_open: impl Fn() -> bool,
    ) -> Option<EntryId> {
        let (deque, pushed) = &mut *self.jobs.lock();
        is_open().then(|| {
            for job in jobs {
                *pushed += 1;
                deque.push(*pushed, job.take().expect("nothing to push"));
            }
            EntryId::new(*pushed)
        })
    }

    pub(super) fn pop(&self) -> Option<Job> {
        let (deque, _) = &mut *self.jobs.lock();
        let job = deque.pop();
        if deque.is_oversized() && !self.may_be_oversized.load(Relaxed) {
            self.may_be_oversized.store(true, Relaxed);
        }
        job
    }

    pub(super) fn remove(&self, entry: EntryId) -> Option<Job> {
        self.jobs.lock().0.remove(entry.number())
    }

    pub(super) fn has_any(&self, entries: RangeInclusive<EntryId>) -> bool {
        (self.jobs.lock().0).has_any(entries.start().number()..=entries.end().number())
    }

    /// Waits for any push that is under way, and for any worker that is on its way to sleep.
    pub(super) fn flush(&self) {
        drop(self.jobs.lock());
    }

    pub(super) fn tail(&self) -> Tail {
        let pushed = self.jobs.lock().1;
        let claimed = pushed;
        Tail { claimed, pushed }
    }

    pub(super) fn len(&self) -> u64 {
        self.jobs.lock().0.len() as u64
    }

    pub(super) fn is_oversized(&self) -> bool {
        self.may_be_oversized.load(Relaxed)
    }

    pub(super) fn shrink(&self) {
        let (deque, _) = &mut *self.jobs.lock();
        deque.shrink();
        self.may_be_oversized.store(false, Relaxed);
    }

    /// For a thread that has held the lock since it gave these workers a reason to wake.
    pub(super) fn notify(&self, workers: usize) {
        match workers {
            1 => self.has_job.notify_one(),
            _ => self.has_job.notify_all(),
        }
    }

    /// Waits unless there is a job or the worker `should_stay_awake`. May return for no reason.
    pub(super) fn wait(&self, deadline: Deadline, should_stay_awake: impl FnOnce() -> bool) {
        let jobs = self.jobs.lock();
        if jobs.0.is_empty() && !should_stay_awake() && !deadline.has_passed() {
            drop(self.has_job.wait(jobs, deadline.remaining()));
        }
    }
}
