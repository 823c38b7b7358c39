//! Puts a plain job inside the `around_job` hook. A task keeps its context itself, since it may be
//! polled many times.

use std::panic;

use super::pool::Pool;
use crate::base::around::JobContext;
use crate::base::error::{RejectReason, Rejected};
use crate::store::job::{Job, Kind, Work};

struct Wrapped {
    job: Option<Job>,
    context: JobContext,
}

impl Work for Wrapped {
    fn run(mut self) {
        JobContext::run(Some(&self.context), || Job::run(&mut self.job))
            .unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
}

impl Pool {
    /// Puts the work into the empty `job`, with the current thread's context if the pool has a hook.
    /// Returning the job would copy it just after it is written, which stalls the processor for a large part
    /// of what a submit costs.
    #[inline]
    pub(crate) fn pack_into<W: Work>(&self, work: W, job: &mut Option<Job>) {
        *job = Some(Job::new(work));
        if W::KIND == Kind::Plain && self.config.around_job.is_some() {
            self.wrap(job);
        }
    }

    /// As `pack_into`, for each piece of work.
    #[inline]
    pub(crate) fn pack_all(
        &self,
        work: impl Iterator<Item = impl Work>,
        jobs: &mut Vec<Option<Job>>,
    ) {
        let bare = work.map(|work| Some(Job::new(work)));
        match self.config.around_job {
            None => jobs.extend(bare),
            Some(_) => bare.for_each(|mut job| {
                self.wrap(&mut job);
                jobs.push(job);
            }),
        }
    }

    #[inline(never)]
    fn wrap(&self, job: &mut Option<Job>) {
        if let Some(context) = self.capture_context() {
            let bare = job.take();
            *job = Some(Job::new(Wrapped { job: bare, context }));
        }
    }
}

/// Gives back the work of a job that has been refused. `pack_into` must have been given a `W`.
#[cold]
pub(crate) fn hand_back<W: Work>(job: Option<Job>, reason: RejectReason) -> Rejected<W> {
    let job = job.expect("a refused job stays put");
    let bare = if job.is::<Wrapped>() {
        job.into_inner::<Wrapped>().job
    } else {
        Some(job)
    };
    let job = bare.expect("the job has not run").into_inner();
    Rejected { job, reason }
}
