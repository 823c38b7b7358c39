//! The `around_job` hook: what it captures at a submit, and how it wraps the run.

use std::sync::Arc;

use crate::base::unwind::{self, Payload, Reporter};

/// The hook's second function, with the value that its first one captured.
type Wrap = Box<dyn Fn(&mut dyn FnMut()) + Send>;

#[derive(Clone)]
pub(crate) struct AroundJob(Arc<dyn Fn() -> Wrap + Send + Sync>);

impl AroundJob {
    pub(crate) fn new<C: Send + 'static>(
        capture: impl Fn() -> C + Send + Sync + 'static,
        wrap: impl Fn(&C, &mut dyn FnMut()) + Send + Sync + 'static,
    ) -> Self {
        let wrap = Arc::new(wrap);
        Self(Arc::new(move || {
            let (context, wrap) = (capture(), Arc::clone(&wrap));
            Box::new(move |job| wrap(&context, job))
        }))
    }

    /// `None` if the hook panics, so that the job runs bare.
    #[inline(never)]
    pub(crate) fn capture(&self, reporter: &Reporter) -> Option<JobContext> {
        let wrap = unwind::catch(|| self.0()).map_err(|payload| reporter.report(payload));
        Some(JobContext {
            wrap: Some(wrap.ok()?),
            reporter: reporter.clone(),
        })
    }
}

/// What the hook captured for one job.
pub(crate) struct JobContext {
    /// `None` only while this is being dropped.
    wrap: Option<Wrap>,
    reporter: Reporter,
}

impl JobContext {
    /// Calls `job` exactly once, inside the hook if there is a `context`, and catches its panic there.
    #[inline]
    pub(crate) fn run<R>(context: Option<&Self>, job: impl FnOnce() -> R) -> Result<R, Payload> {
        let Some(context) = context else {
            return unwind::catch(job);
        };
        let (mut job, mut result) = (Some(job), None);
        context.call(&mut || {
            if let Some(job) = job.take() {
                result = Some(unwind::catch(job));
            }
        });
        result.expect("`call` runs the job")
    }

    fn call(&self, job_once: &mut dyn FnMut()) {
        if let Some(wrap) = &self.wrap {
            self.reporter.guard(|| wrap(job_once));
        }
        job_once();
    }
}

impl Drop for JobContext {
    fn drop(&mut self) {
        self.reporter.guard(|| drop(self.wrap.take()));
    }
}
