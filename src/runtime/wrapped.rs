//! Puts a job that has no task inside the `around_job` hook. A task keeps its context itself, since
//! its waiter may run it without its entry.

use std::panic;

use super::shared::Shared;
use crate::around::JobContext;
use crate::job::{Completion, Job, Work};

struct Wrapped {
    job: Option<Job>,
    context: JobContext,
}

impl Work for Wrapped {
    fn run(mut self) -> Completion {
        JobContext::run(Some(&self.context), || Job::run(&mut self.job))
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// The work as a job, with the current thread's context if the pool has a hook.
#[inline]
pub(super) fn pack(pool: &Shared, work: impl Work) -> Job {
    let mut job = None;
    pack_into(pool, work, &mut job);
    job.expect("the job has just been packed")
}

/// As `pack`, for each piece of work.
#[inline]
pub(super) fn pack_all(
    pool: &Shared,
    work: impl Iterator<Item = impl Work>,
    jobs: &mut Vec<Option<Job>>,
) {
    match pool.config.around_job {
        None => jobs.extend(work.map(|work| Some(Job::new(work)))),
        Some(_) => jobs.extend(work.map(|work| Some(pack(pool, work)))),
    }
}

/// As `pack`, into the empty `job`. Returning the job would copy it just after it is written, which
/// stalls the processor for a large part of what a submit costs.
#[inline]
pub(super) fn pack_into<W: Work>(pool: &Shared, work: W, job: &mut Option<Job>) {
    *job = Some(Job::new(work));
    // Only tasks, and entries that are not jobs, are removable.
    if !W::IS_REMOVABLE && pool.config.around_job.is_some() {
        wrap(pool, job);
    }
}

#[inline(never)]
fn wrap(pool: &Shared, job: &mut Option<Job>) {
    if let Some(context) = pool.capture_context() {
        let bare = job.take();
        *job = Some(Job::new(Wrapped { job: bare, context }));
    }
}

/// Undoes `pack`, which must have been given a `W`.
pub(crate) fn unpack<W: Work>(job: Job) -> W {
    if !job.is::<Wrapped>() {
        return job.into_inner();
    }
    let bare = job.into_inner::<Wrapped>().job;
    bare.expect("the job has not run").into_inner()
}
