//! What one of a pool's threads does while it waits for a task: it runs whatever that task is waiting for.
//!
//! That is the task's own job, and for a future the tasks whose handles it awaits, and so on. Each task has one
//! handle, so those form a tree. The thread runs the jobs of its own pools at once, and those of another pool
//! only while that is stalled. No step blocks, since any other task in the tree may be the one to end the wait.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use super::header::{Awaited, Helpers, Task};
use crate::base::deadline::Deadline;
use crate::queue::EntryId;
use crate::sched::Fate;
use crate::thread::context::Innermost;
use crate::wait::spin;
use crate::wait::watcher::Watcher;

impl Task {
    pub(super) fn helpers(&self) -> &Helpers {
        self.extras().helpers.get_or_init(Helpers::default)
    }

    /// For a future's claimant. Calls `poll`, and takes each handle that is left pending in it to be awaited.
    #[inline]
    pub(super) fn while_polled<R>(&self, poll: impl FnOnce() -> R) -> R {
        Innermost::Future.set(Some(self), poll)
    }

    /// For the thread that has this task's handle, and has just found it pending.
    pub(super) fn note_awaited(&self, entry: Option<EntryId>) {
        // SAFETY: only `while_polled` sets this, to a task that outlives the call that encloses this one.
        let future = unsafe { Innermost::Future.get::<Self>().as_ref() };
        let address = future.map_or(0, Self::address);
        let is_new = self.extras().awaiter.swap(address, Relaxed) != address;
        let Some(future) = future.filter(|_| is_new) else {
            return;
        };
        let Helpers { list, awaited } = future.helpers();
        let mut awaited = awaited.lock();
        if awaited.len() == awaited.capacity() {
            awaited.retain(|(task, _)| task.is_awaited_by(address));
            // With room for as many again, each task is looked at only a few times.
            let kept = awaited.len();
            awaited.reserve(kept);
        }
        awaited.push((self.clone(), entry));
        drop(awaited);
        if list.has_waiters() {
            list.notify_all();
        }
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
            drop(awaited);
        }
    }

    /// The address of the future that awaits this task, or else 0.
    pub(crate) fn awaiter(&self) -> usize {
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
        helpers.map_or_else(Vec::new, |helpers| {
            helpers.awaited.lock().iter().rev().cloned().collect()
        })
    }

    /// Runs this one task as far as it can go now, if the current thread may. Returns whether it ran anything.
    fn help(&self, entry: Option<EntryId>, watcher: Option<&Watcher<'_>>) -> bool {
        // SAFETY: the task is the handle's, or else is one that a future awaits, which borrows nothing.
        let (owner, mut has_run) = (unsafe { self.owner() }, false);
        owner.lend_pool(&mut |pool| {
            let may_run = pool.may_help(watcher);
            watcher.inspect(|watcher| owner.watch(self, watcher, may_run));
            has_run = may_run && pool.as_guest(|| owner.end(self, entry, Fate::Help));
        });
        has_run
    }
}
