//! The public handle to a pool of processes.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cancel::{KillableJob, RequestOwner, RunningJobs};
use super::error::ProcessError;
use super::supervisor::ChildSupervisor;
use crate::api::forward::forward_lifecycle;
use crate::api::handle::JobHandle;
use crate::api::pool::ThreadPool;
use crate::api::submit_async::Submit;
use crate::base::error::Rejected;
use crate::task::TaskJob;
use crate::thread::context::with_worker_state;
use crate::thread::counts::Event;
use crate::thread::membership::record;

/// A pool that sends each `Request` to an idle worker process, and gets a `Reply` back.
///
/// Create one with a [`Builder`](super::Builder). The [module's example](super#examples) is a
/// complete program.
///
/// Clones share one pool. Dropping the last clone blocks until the remaining jobs have run and
/// every worker has been reaped.
///
/// In the pool's [`stats`](Self::stats), `threads` is the number of workers. `panicked` counts
/// panics, but not crashes or timeouts.
pub struct ProcessPool<Request, Reply> {
    /// A thread for each worker, whose state is a `ChildSupervisor`.
    pool: ThreadPool,
    /// Present under `kill_on_cancel`.
    running: Option<Arc<RunningJobs>>,
    _messages: PhantomData<fn(Request) -> Reply>,
}

impl<Request, Reply> ProcessPool<Request, Reply>
where
    Request: Serialize + Send + 'static,
    Reply: DeserializeOwned + Send + 'static,
{
    /// Queues `request`, and returns a handle to the reply.
    ///
    /// If the queue is full, this blocks until there is room.
    ///
    /// # Errors
    ///
    /// The handle's result has two layers:
    ///
    /// - The outer [`JobError`](crate::JobError) means that the job was refused or cancelled, or
    ///   that your code panicked in the parent.
    /// - The inner [`ProcessError`] says why the worker gave no reply.
    ///
    /// # Examples
    ///
    /// ```standalone_crate
    /// # if std::env::var_os("MILLPOND_WORKER").is_some() {
    /// #     millpond::process::serve(|text: String| text.len());
    /// # }
    /// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
    /// # let builder = millpond::process::Builder::new(worker_command).num_workers(1);
    /// # let pool = builder.try_build::<String, usize>()?;
    /// // Each worker replies with the length of the text.
    /// match pool.submit("four".into()).join()? {
    ///     Ok(length) => assert_eq!(length, 4),
    ///     Err(error) if error.is_timeout() => panic!("the job hung"),
    ///     Err(error) => panic!("the job failed: {error}"),
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit(&self, request: Request) -> JobHandle<Result<Reply, ProcessError>> {
        let (owner, call) = self.prepare(request);
        self.pool.submit_job(owner, call)
    }

    /// Like [`submit`](Self::submit), but queues `request` only if there is room now.
    ///
    /// # Errors
    ///
    /// Returns the request in a [`Rejected`] if the queue is full or the pool is closed.
    ///
    /// # Examples
    ///
    /// ```standalone_crate
    /// # if std::env::var_os("MILLPOND_WORKER").is_some() {
    /// #     millpond::process::serve(|text: String| text.len());
    /// # }
    /// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
    /// # let builder = millpond::process::Builder::new(worker_command).num_workers(1);
    /// # let pool = builder.try_build::<String, usize>()?;
    /// let length = pool.try_submit("four".into())?;
    /// assert_eq!(length.join()??, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_submit(
        &self,
        request: Request,
    ) -> Result<JobHandle<Result<Reply, ProcessError>>, Rejected<Request>> {
        let (owner, call) = self.prepare(request);
        let submitted = self.pool.try_submit_job(owner, call);
        submitted.map_err(|rejected| rejected.map(|call| call.request))
    }

    /// Returns a future that queues `request` and resolves to the reply.
    ///
    /// It waits for room without blocking the thread, as [`ThreadPool::submit_async`] does.
    ///
    /// # Errors
    ///
    /// The result has the same two layers of error as that of [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// With [`kill_on_cancel`](super::Builder::kill_on_cancel), this timeout also stops the job.
    ///
    /// ```standalone_crate
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # if std::env::var_os("MILLPOND_WORKER").is_some() {
    /// #     millpond::process::serve(|text: String| text.len());
    /// # }
    /// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
    /// # let builder = millpond::process::Builder::new(worker_command).num_workers(1);
    /// # let pool = builder.kill_on_cancel(true).try_build::<String, usize>()?;
    /// let job = pool.submit_async("four".into()).cancel_on_drop();
    /// let reply = tokio::time::timeout(Duration::from_secs(60), job).await??;
    /// assert_eq!(reply?, 4);
    /// # Ok(())
    /// # }
    /// ```
    pub fn submit_async(&self, request: Request) -> Submit<Result<Reply, ProcessError>> {
        let (owner, call) = self.prepare(request);
        self.pool.submit_job_async(owner, call)
    }

    fn prepare(&self, request: Request) -> (RequestOwner, Call<Request>) {
        let killable = self.running.as_ref().map(RunningJobs::new_job);
        let owner = RequestOwner::new(self.pool.home(), killable.as_ref());
        (owner, Call { request, killable })
    }
}

/// The job that a thread of the pool runs for one request.
struct Call<Request> {
    request: Request,
    killable: Option<KillableJob>,
}

impl<Request, Reply> TaskJob<Result<Reply, ProcessError>> for Call<Request>
where
    Request: Serialize + Send,
    Reply: DeserializeOwned,
{
    fn call(self) -> Result<Reply, ProcessError> {
        let reply = with_worker_state(|supervisor: &mut ChildSupervisor| {
            supervisor.call(self.request, self.killable.as_ref())
        });
        if reply.as_ref().is_err_and(ProcessError::is_panic) {
            record(Event::Panicked);
        }
        reply
    }
}

impl<Request, Reply> ProcessPool<Request, Reply> {
    pub(super) fn new(pool: ThreadPool, kill_on_cancel: bool) -> Self {
        Self {
            running: kill_on_cancel.then(|| RunningJobs::new(pool.pool())),
            pool,
            _messages: PhantomData,
        }
    }

    forward_lifecycle!();
}

impl<Request, Reply> Clone for ProcessPool<Request, Reply> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
            running: self.running.clone(),
            _messages: PhantomData,
        }
    }
}

impl<Request, Reply> fmt::Debug for ProcessPool<Request, Reply> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProcessPool").field(&self.stats()).finish()
    }
}
