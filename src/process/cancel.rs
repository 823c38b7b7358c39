//! How a cancel or a discard reaches the worker of a running job, for `kill_on_cancel`.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::error::Fault;
use super::reap::Process;
use crate::api::cancel::is_cancelled;
use crate::api::handler::ReplyOwner;
use crate::base::sync::Mutex;
use crate::base::unwind::Payload;
use crate::queue::EntryId;
use crate::sched::{Fate, Keeper, Pool};
use crate::task::{Home, Owner, Task};

/// The worker of each job that is running.
pub(super) struct RunningJobs {
    /// Relaxed throughout: only uniqueness matters.
    next_id: AtomicU64,
    /// Whoever removes a job's entry before the job does has killed its worker.
    workers: Mutex<BTreeMap<u64, Arc<Process>>>,
    pool: AssertUnwindSafe<Arc<Pool>>,
}

impl RunningJobs {
    pub(super) fn new(pool: &Pool) -> Arc<Self> {
        let running = Arc::new(Self {
            next_id: AtomicU64::new(0),
            workers: Mutex::new(BTreeMap::new()),
            pool: AssertUnwindSafe(pool.to_arc()),
        });
        pool.keepers.register(Arc::downgrade(&running) as _);
        running
    }

    pub(super) fn new_job(self: &Arc<Self>) -> KillableJob {
        KillableJob {
            running: Arc::clone(self),
            id: self.next_id.fetch_add(1, Relaxed),
        }
    }
}

impl Keeper for RunningJobs {
    fn discard(&self) {
        let mut workers = self.workers.lock();
        while let Some((_, worker)) = workers.pop_first() {
            worker.kill();
        }
    }
}

pub(super) struct KillableJob {
    running: Arc<RunningJobs>,
    id: u64,
}

impl KillableJob {
    /// Calls `action`, and has `worker` killed if the current job is cancelled before that returns.
    pub(super) fn watch<R>(
        &self,
        worker: Arc<Process>,
        action: impl FnOnce() -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        self.running.workers.lock().insert(self.id, worker);
        // A canceller raises the flag before it takes the lock. So it finds the entry, or this finds
        // the flag.
        let outcome = (!is_cancelled()).then(action);
        let is_spared = self.running.workers.lock().remove(&self.id).is_some();
        (outcome.filter(|_| is_spared)).unwrap_or(Err(Fault::Killed))
    }

    pub(super) fn is_pool_discarding(&self) -> bool {
        self.running.pool.is_discarding()
    }
}

/// The owner of a process pool's task.
pub(super) struct RequestOwner {
    owner: ReplyOwner,
    /// Weak, so that a handle does not keep the pool's memory.
    killable: Option<(Weak<RunningJobs>, u64)>,
}

impl RequestOwner {
    pub(super) fn new(home: &Arc<Home>, killable: Option<&KillableJob>) -> Self {
        Self {
            owner: ReplyOwner(Arc::clone(home)),
            killable: killable.map(|job| (Arc::downgrade(&job.running), job.id)),
        }
    }

    fn kill_worker(&self) -> Option<()> {
        let (running, id) = self.killable.as_ref()?;
        let worker = running.upgrade()?.workers.lock().remove(id)?;
        worker.kill();
        Some(())
    }
}

impl Owner for RequestOwner {
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool {
        if fate == Fate::Cancel {
            self.kill_worker();
        }
        self.owner.end(task, entry, fate)
    }

    fn report(&self, payload: Payload) {
        self.owner.report(payload);
    }
}
