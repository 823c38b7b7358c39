//! What one of a pool's threads does while it waits for a task: it runs whatever that task is waiting for.
//!
//! That is the task's own job, and for a future the tasks whose handles it awaits, and so on. Each task has one
//! handle, so those form a tree. The thread runs the jobs of its own pools unless an idle worker does, and those of
//! another pool only while that is stalled. No step blocks, since any other task in the tree may be the one to end the
//! wait.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use super::header::{Awaited, Helpers, Task};
use crate::base::deadline::Deadline;
use crate::queue::EntryId;
use crate::sched::Fate;
use crate::thread::context::Innermost;
use crate::wait::spin;
use crate::wait::watcher::Watcher;

fn with_polled<R>(access: impl FnOnce(Option<&Task>) -> R) -> R {
    // SAFETY: only `while_polled` sets this, to a task that outlives the call that encloses this one.
    access(unsafe { Innermost::Future.get::<Task>().as_ref() })
}

impl Task {
    pub(super) fn helpers(&self) -> &Helpers {
        self.extras().helpers.get_or_init(Helpers::default)
    }

    /// For a future's claimant. Calls `poll`, and takes each handle that is left pending in it to be awaited.
    #[inline]
    pub(super) fn while_polled<R>(&self, poll: impl FnOnce() -> R) -> R {
        Innermost::Future.set(Some(self), poll)
    }

    /// For the thread that has this task's handle, and has just found it pending. Returns whether a future has
    /// begun to await it.
    pub(super) fn note_awaited(&self, entry: Option<EntryId>) -> bool {
        with_polled(|future| {
            let Some(future) = future else {
                self.note_unawaited();
                return false;
            };
            if self.extras().awaiter.swap(future.address(), Relaxed) == future.address() {
                return false;
            }
            let Helpers { list, awaited } = future.helpers();
            let mut awaited = awaited.lock();
            // Each task that comes checks another, so those that have been given away do not pile up.
            let other = awaited
                .range(self.address()..)
                .next()
                .or(awaited.first_key_value());
            let stale = other.filter(|(_, (task, _))| !task.is_awaited_by(future.address()));
            let removed = stale
                .map(|(&address, _)| address)
                .map(|address| awaited.remove(&address));
            awaited.insert(self.address(), (self.clone(), entry));
            // The last reference to a task may run foreign code.
            drop((awaited, removed));
            if list.has_waiters() {
                list.notify_all();
            }
            true
        })
    }

    /// For the thread that has this task's handle. If that is the awaiting future's, it forgets the task at once, and
    /// so keeps no chunk alive.
    #[inline(never)]
    pub(super) fn note_unawaited(&self) {
        let awaiter = self.awaiter();
        if awaiter == 0 {
            return;
        }
        self.extras().awaiter.store(0, Relaxed);
        with_polled(|future| {
            if let Some(future) = future.filter(|future| future.address() == awaiter) {
                let mut awaited = future.helpers().awaited.lock();
                awaited.remove(&self.address());
                if awaited.is_empty() {
                    *awaited = BTreeMap::new();
                }
            }
        });
    }

    /// For the claimant of a future that has ended.
    #[inline]
    pub(super) fn forget_awaited(&self) {
        if let Some(helpers) = self
            .header()
            .extras
            .get()
            .and_then(|extras| extras.helpers.get())
        {
            let awaited = mem::take(&mut *helpers.awaited.lock());
            for (task, _) in awaited.into_values() {
                // A handle may outlive this future, and come to another that has been given the same address.
                let awaiter = &task.extras().awaiter;
                _ = awaiter.compare_exchange(self.address(), 0, Relaxed, Relaxed);
            }
        }
    }

    /// The address of the future that awaits this task, or else 0.
    fn awaiter(&self) -> usize {
        (self.header().extras.get()).map_or(0, |extras| extras.awaiter.load(Relaxed))
    }

    fn is_awaited_by(&self, future: usize) -> bool {
        self.awaiter() == future && !self.is_finished()
    }

    /// For the thread that has the task's handle. Helps until the job has finished.
    #[inline(never)]
    pub(super) fn help_until_finished(&self, entry: Option<EntryId>) {
        while !self.is_finished() {
            if !self.help_tree(entry, None) && !spin::until(Deadline::NEVER, || self.is_finished())
            {
                Watcher::wait_unless(|watcher| self.help_or_watch(entry, watcher));
            }
        }
    }

    /// Returns whether the job has finished, or this call has run something. If not, either will end the wait.
    pub(super) fn help_or_watch(&self, entry: Option<EntryId>, watcher: &Watcher<'_>) -> bool {
        self.waiters()
            .inspect(|list| watcher.watch_until_notified(list));
        self.help_tree(entry, Some(watcher)) || self.is_finished()
    }

    /// Goes through the tree once, and returns whether it ran anything. A future gets a turn after each task
    /// that it awaits, since it may not need the others.
    fn help_tree(&self, entry: Option<EntryId>, watcher: Option<&Watcher<'_>>) -> bool {
        // Each future on the way down, with the tasks below it that are still to be visited.
        let mut path: Vec<(Awaited, Vec<Awaited>)> = Vec::new();
        let mut has_run = self.help(entry, watcher);
        let mut below_root = self.awaited();
        while !self.is_finished() {
            let (future, below) = match path.last_mut() {
                Some(((future, _), below)) => (&*future, below),
                None => (self, &mut below_root),
            };
            if let Some((task, entry)) = below.pop() {
                if task.is_awaited_by(future.address()) {
                    has_run |= task.help(entry, watcher);
                    let below = task.awaited();
                    path.push(((task, entry), below));
                }
            } else if path.pop().is_some() {
                has_run |= match path.last() {
                    Some(((future, entry), _)) => future.help(*entry, watcher),
                    None => self.help(entry, watcher),
                };
            } else {
                break;
            }
        }
        has_run
    }

    /// Newest first.
    fn awaited(&self) -> Vec<Awaited> {
        let helpers = self
            .header()
            .extras
            .get()
            .and_then(|extras| extras.helpers.get());
        let mut awaited = helpers.map_or_else(Vec::new, |helpers| {
            helpers.awaited.lock().values().cloned().collect()
        });
        awaited.sort_by_key(|(_, entry)| Reverse(*entry));
        awaited
    }

    /// Runs this one task as far as it can go now, if the current thread may. Returns whether it ran anything.
    fn help(&self, entry: Option<EntryId>, watcher: Option<&Watcher<'_>>) -> bool {
        // SAFETY: the task is the handle's, or else is one that a future awaits, which borrows nothing.
        let (owner, mut has_run) = (unsafe { self.owner() }, false);
        owner.lend_pool(&mut |pool| {
            let may_run = pool.may_help(watcher);
            if may_run && self.awaiter() != 0 {
                // The future may end without this job, as when it loses to a timeout.
                pool.give_way(|| !self.is_finished() && pool.lanes.span() > 0);
            }
            watcher.inspect(|watcher| owner.watch(self, watcher, may_run));
            has_run = may_run && pool.as_guest(|| owner.end(self, entry, Fate::Help));
        });
        has_run
    }
}
