//! Keeps one worker process in service for one thread of the pool: retries, replaces and recycles.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cancel::KillableJob;
use super::child::Child;
use super::error::{Fault, ProcessError};
use super::frame::{self, Kind};
use super::settings::Settings;
use crate::base::unwind;

/// How many workers may die before they have begun a job, until that job or the build fails.
const ATTEMPTS: usize = 3;

pub(super) struct ChildSupervisor {
    settings: Settings,
    /// Missing only if the last attempt to start one failed, or the pool is ending.
    child: Option<Child>,
}

impl ChildSupervisor {
    pub(super) fn start(settings: Settings) -> Result<Self, ProcessError> {
        let mut supervisor = Self {
            settings,
            child: None,
        };
        let ((), child) = supervisor
            .with_ready_child(None, |_, _| Ok(()))
            .map_err(ProcessError)?;
        supervisor.child = Some(child);
        Ok(supervisor)
    }

    pub(super) fn call<Reply: DeserializeOwned>(
        &mut self,
        request: impl Serialize,
        killable: Option<&KillableJob>,
    ) -> Result<Reply, ProcessError> {
        let request = frame::encode(
            request,
            "request",
            self.settings.max_message_size,
            Vec::new(),
        );
        let request = request.map_err(|why| ProcessError(Fault::BadMessage(why)))?;
        let reply = self.run(request, killable);
        if self.child.is_none() && !killable.is_some_and(KillableJob::is_pool_discarding) {
            // The next job tries again, and reports why it cannot, even if `command` panics.
            let launched = unwind::catch(|| Child::launch(&self.settings).ok());
            self.child = launched.unwrap_or_default();
        }
        reply.map_err(ProcessError)
    }

    /// Keeps the worker only if it is fit for another job.
    fn run<Reply: DeserializeOwned>(
        &mut self,
        mut request: Vec<u8>,
        killable: Option<&KillableJob>,
    ) -> Result<Reply, Fault> {
        let (answer, mut child) = self.with_ready_child(killable, |child, settings| {
            child.exchange(&mut request, settings)
        })?;
        child.jobs_done += 1;
        let is_spent = Some(child.jobs_done) == self.settings.jobs_per_worker;
        if is_spent || answer.kind == Kind::Panic {
            child.stop();
        }
        let reply = match answer.kind {
            Kind::Message => Ok(answer.decode("reply").map_err(Fault::BadMessage)?),
            Kind::BadMessage => Err(Fault::BadMessage(answer.into_text())),
            Kind::Panic => return Err(Fault::Panicked(answer.into_text())),
            Kind::Ready => return Err(Fault::Garbled("it is a greeting".into())),
        };
        self.child = (!is_spent).then_some(child);
        reply
    }

    /// Takes the worker out for `action`, and goes on to another while nothing has begun.
    fn with_ready_child<R>(
        &mut self,
        killable: Option<&KillableJob>,
        mut action: impl FnMut(&mut Child, &Settings) -> Result<R, Fault>,
    ) -> Result<(R, Child), Fault> {
        let settings = &self.settings;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut child = self
                .child
                .take()
                .map_or_else(|| Child::launch(settings), Ok)?;
            let process = Arc::clone(&child.process);
            let mut attempt = || {
                child.wait_until_ready(settings)?;
                action(&mut child, settings)
            };
            let outcome = match killable {
                Some(job) => job.watch(process, attempt),
                None => attempt(),
            };
            match outcome {
                Err(Fault::DiedStarting(_) | Fault::DiedIdle(_)) if attempts < ATTEMPTS => {}
                outcome => return outcome.map(|output| (output, child)),
            }
        }
    }
}

impl Drop for ChildSupervisor {
    fn drop(&mut self) {
        self.child.as_mut().map(Child::stop);
    }
}
