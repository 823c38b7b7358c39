//! Lock-free queues of jobs, stored one way or another.

use std::cell::RefCell;

use crate::queue::entry::Item;
use crate::queue::{Cursor, Queue};
use crate::races::queues::{Fifo, Textbook};
use crate::store::job::Job;
use crate::support::pools::BoxedJob;

pub(super) trait JobQueue: Fifo<Self::Job> {
    type Job;

    /// Publishes the job by a `SeqCst` read-modify-write.
    fn submit(&self, job: impl FnOnce() + Send + 'static);
    fn is_empty(&self, head: &mut Self::Cursor) -> bool;
    fn run(job: Self::Job);
}

impl JobQueue for Textbook<BoxedJob> {
    type Job = BoxedJob;

    fn submit(&self, job: impl FnOnce() + Send + 'static) {
        self.push(Box::new(job));
    }

    fn is_empty(&self, (): &mut ()) -> bool {
        Textbook::is_empty(self)
    }

    fn run(job: BoxedJob) {
        job();
    }
}

impl Item for BoxedJob {
    fn is_removable(&self) -> bool {
        false
    }
}

macro_rules! segmented {
    ($job:ty, $wrap:expr, $run:expr) => {
        impl JobQueue for Queue<$job> {
            type Job = $job;

            #[inline]
            fn submit(&self, job: impl FnOnce() + Send + 'static) {
                thread_local!(static TAIL: RefCell<Cursor<$job>> = RefCell::default());
                TAIL.with_borrow_mut(|tail| Fifo::<$job>::push(self, tail, $wrap(job)));
            }

            #[inline]
            fn is_empty(&self, head: &mut Cursor<$job>) -> bool {
                Queue::is_empty(self, head)
            }

            #[inline]
            fn run(job: $job) {
                $run(job);
            }
        }
    };
}

segmented!(BoxedJob, Box::new, |job: BoxedJob| job());
segmented!(Job, Job::new, |job| Job::run(&mut Some(job)));
