//! The pool's workers: the index that each one holds, and waiting for them to start.
//!
//! A thread passes through these steps, in order:
//!
//! | Step | Called by | Meaning |
//! |---|---|---|
//! | [`Workers::add`] | its spawner | it is assigned the lowest free index, and counts as a worker |
//! | [`Registry::acquire_slot`] | itself | the last thread with that index has left it |
//! | [`Registry::finish_starting`] | itself | its factory has returned, if the pool has one |
//! | [`Workers::release_slot`] | itself | it is no longer a worker, and the index may be assigned again |
//! | [`Registry::leave_slot`] | itself | its stop hook has returned |

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use crate::base::deadline::Deadline;
use crate::base::error::BoxError;
use crate::base::sync::{Condvar, Mutex, MutexGuard, timeout};
use crate::base::unwind;

/// How long a new worker waits for the last thread to leave its slot, before it looks for another.
const SLOT_TIMEOUT: Duration = Duration::from_millis(50);

/// One worker index.
#[derive(Default)]
struct WorkerSlot {
    /// A worker has been given this index, and has not retired.
    is_assigned: bool,
    /// A thread uses this index. A retired worker still does, until its stop hook has returned.
    is_occupied: bool,
}

/// The registry's state, which its lock guards.
#[derive(Default)]
pub(super) struct Workers {
    slots: Vec<WorkerSlot>,
    /// How many slots are assigned.
    count: usize,
    /// How many of the workers have yet to hear from their factories.
    starting: usize,
    /// Element `n` is the time since which more than `n` workers have always been idle, whichever
    /// they were. A worker starts and retires idle. Only an elastic pool records the changes between.
    idle_since: VecDeque<Instant>,
    /// Why a factory last failed. Once the pool is built, this is only text.
    factory_error: Option<BoxError>,
    is_built: bool,
}

impl Workers {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn starting(&self) -> usize {
        self.starting
    }

    /// How many workers are sure to take jobs.
    pub(super) fn ready(&self) -> usize {
        self.count - self.starting
    }

    /// The time since which some worker has always been idle, or `None` if none is idle now.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        self.idle_since.front().copied()
    }

    pub(super) fn factory_error_text(&self) -> String {
        self.factory_error.iter().map(BoxError::to_string).collect()
    }

    /// Calls `spawn` with the lowest free index. If the pool `has_factory`, the new worker is not
    /// ready until it has called `finish_starting`.
    pub(super) fn add(
        &mut self,
        has_factory: bool,
        spawn: impl FnOnce(usize) -> io::Result<()>,
    ) -> io::Result<()> {
        let index = self.find_slot(|slot| !slot.is_assigned);
        spawn(index)?;
        self.slots[index].is_assigned = true;
        self.count += 1;
        self.starting += usize::from(has_factory);
        self.mark_idle();
        Ok(())
    }

    /// Retires an idle worker.
    pub(super) fn release_slot(&mut self, index: usize) {
        self.slots[index].is_assigned = false;
        self.count -= 1;
        self.idle_since.pop_front();
    }

    pub(super) fn mark_idle(&mut self) {
        self.idle_since.push_back(Instant::now());
    }

    pub(super) fn mark_busy(&mut self) {
        self.idle_since.pop_back();
    }

    /// The index of the first slot that is suitable, or else of a new one.
    fn find_slot(&mut self, is_suitable: impl Fn(&WorkerSlot) -> bool) -> usize {
        self.slots.iter().position(is_suitable).unwrap_or_else(|| {
            self.slots.push(WorkerSlot::default());
            self.slots.len() - 1
        })
    }

    /// Gives up `index` for one that nobody uses, if there is one below `max`.
    fn reassign(&mut self, index: usize, max: usize) -> usize {
        let unused = self.find_slot(|slot| !slot.is_assigned && !slot.is_occupied);
        if unused >= max {
            return index;
        }
        self.slots[unused].is_assigned = true;
        self.slots[index].is_assigned = false;
        unused
    }
}

pub(super) struct Registry {
    workers: Mutex<Workers>,
    /// A slot that is waited for has been left, a factory has returned, or the pool has closed.
    changed: Condvar,
}

impl Registry {
    pub(super) fn new() -> Self {
        Self {
            workers: Mutex::new(Workers::default()),
            changed: Condvar::new(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Workers> {
        self.workers.lock()
    }

    /// Waits until a factory has returned or the pool has closed. It may return for neither.
    pub(super) fn wait<'a>(&self, workers: MutexGuard<'a, Workers>) -> MutexGuard<'a, Workers> {
        self.changed.wait(workers, None)
    }

    /// Ends each `wait` by a caller that found the pool open.
    pub(super) fn notify_closed(&self) {
        // Such a caller holds the lock from finding the pool open until it waits.
        drop(self.lock());
        self.changed.notify_all();
    }

    /// Occupies the slot that the current thread was assigned, and returns its index. If the last
    /// thread is slow to leave that slot, this takes another below `max`.
    pub(super) fn acquire_slot(&self, mut index: usize, max: impl Fn() -> usize) -> usize {
        let mut workers = self.lock();
        let mut deadline = Deadline::after(timeout(SLOT_TIMEOUT));
        while workers.slots[index].is_occupied {
            if deadline.has_passed() {
                index = workers.reassign(index, max());
                deadline = Deadline::after(timeout(SLOT_TIMEOUT));
            } else {
                workers = self.changed.wait(workers, deadline.remaining());
            }
        }
        workers.slots[index].is_occupied = true;
        index
    }

    pub(super) fn leave_slot(&self, index: usize) {
        let slot = &mut self.lock().slots[index];
        slot.is_occupied = false;
        if slot.is_assigned {
            self.changed.notify_all();
        }
    }

    /// Records the `result` of a worker's factory. It then calls `update` under the same lock.
    pub(super) fn finish_starting(
        &self,
        result: Result<(), BoxError>,
        update: impl FnOnce(&mut Workers),
    ) {
        let mut workers = self.lock();
        workers.starting -= 1;
        let earlier_error = result
            .err()
            .and_then(|error| workers.factory_error.replace(error));
        update(&mut workers);
        drop(workers);
        self.changed.notify_all();
        unwind::drop_quietly(earlier_error);
    }

    /// Whether the builder has returned, and so can no longer take a factory's error.
    pub(super) fn is_built(&self) -> bool {
        self.lock().is_built
    }

    /// For the builder. Waits for every factory that is running, and returns the error of one.
    pub(super) fn finish_building(&self) -> Result<(), BoxError> {
        let mut workers = self.lock();
        while workers.starting > 0 {
            workers = self.wait(workers);
        }
        workers.is_built = true;
        workers.factory_error.take().map_or(Ok(()), Err)
    }
}
