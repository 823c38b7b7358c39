//! The handles of jobs whose results are taken as the jobs end: what a set and an unordered map share.
//!
//! Each job carries an [`EndNotice`], which puts the job's index on a lock-free stack when the job
//! returns or is dropped. The reader takes the whole stack at once, so it has no ABA problem.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crossbeam_utils::CachePadded;

use super::raw_handle::RawHandle;
use crate::base::append_vec::AppendVec;
use crate::base::deadline::Deadline;
use crate::base::error::JobError;
use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::thread::membership;
use crate::wait::spin;
use crate::wait::wait_list::WaitList;
use crate::wait::watcher::Watcher;

/// Ends the stack.
const NONE: usize = usize::MAX;

/// The slots that are worth keeping once every result has been taken.
const SLOTS_AT_REST: usize = 1024;

struct Ended {
    newest: CachePadded<AtomicUsize>,
    /// For each index on the stack, the one below it. Relaxed throughout: `newest` orders it.
    below: AppendVec<AtomicUsize>,
    reader: WaitList,
}

impl Ended {
    fn has_any(&self) -> bool {
        // Relaxed: `collect_ended` acquires. A reader that must not miss a job fences first.
        self.newest.load(Relaxed) != NONE
    }
}

pub(crate) struct EndNotice {
    ended: Arc<Ended>,
    index: usize,
}

impl EndNotice {
    /// A job that does what `job` does, and gives notice.
    pub(crate) fn attach<T>(self, job: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
        move || {
            let _notice = self;
            job()
        }
    }
}

impl Drop for EndNotice {
    #[inline]
    fn drop(&mut self) {
        let below = self.ended.below.get_or_grow(self.index);
        let push = |newest| {
            below.store(newest, Relaxed);
            Some(self.index)
        };
        // SeqCst: releases to `collect_ended`, and precedes `WaitList::has_waiters`.
        let _ = self.ended.newest.fetch_update(SeqCst, Relaxed, push);
        if self.ended.reader.has_waiters() {
            self.ended.reader.notify_all();
        }
    }
}

/// Dropping it cancels the jobs.
pub(crate) struct Unordered<'a, T> {
    slots: Vec<Option<RawHandle<'a, T>>>,
    free: Vec<usize>,
    /// Every job that has not started is here, oldest first, among some that have.
    unstarted: VecDeque<usize>,
    /// The jobs that have been taken off the stack, with the first to end last.
    ready: Vec<usize>,
    ended: Arc<Ended>,
}

impl<'a, T> Unordered<'a, T> {
    pub(crate) fn new() -> Self {
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            unstarted: VecDeque::new(),
            ready: Vec::new(),
            ended: Arc::new(Ended {
                newest: CachePadded::new(AtomicUsize::new(NONE)),
                below: AppendVec::default(),
                reader: WaitList::default(),
            }),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// Adds the job that `submit` makes, which must carry the notice. `submit` must not unwind.
    pub(crate) fn insert(&mut self, submit: impl FnOnce(EndNotice) -> RawHandle<'a, T>) {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        // This spares the worker the allocation.
        self.ended.below.get_or_grow(index);
        let ended = Arc::clone(&self.ended);
        self.slots[index] = Some(submit(EndNotice { ended, index }));
        self.unstarted.push_back(index);
    }

    pub(crate) fn cancel_all(&self) {
        for handle in self.slots.iter().flatten() {
            handle.cancel();
        }
    }

    pub(crate) fn join_next(&mut self) -> Option<Result<T, JobError>> {
        while self.len() > 0 {
            if let Some(index) = self.next_ready() {
                // The notice comes a moment before the result.
                return Some(self.remove(index).join());
            }
            if membership::holds_up_any() {
                self.help();
            } else {
                let Ended { reader, .. } = &*self.ended;
                reader.wait_until(Deadline::NEVER, || self.ended.has_any());
            }
        }
        None
    }

    /// Whether `join_next` has a result to return.
    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty() || self.ended.has_any()
    }

    /// As `RawHandle::help_or_watch`, for any of the jobs. It helps with the oldest that has not started.
    pub(crate) fn help_or_watch(&mut self, watcher: &Watcher<'_>) -> bool {
        watcher.watch_until_notified(&self.ended.reader);
        while !self.has_ready() {
            let Some(oldest) = self.oldest_unstarted() else {
                return false;
            };
            // If a worker has just taken that one, a later one may be needed first.
            if !oldest.help_or_watch(watcher) && !oldest.has_started() {
                return self.has_ready();
            }
        }
        true
    }

    fn next_ready(&mut self) -> Option<usize> {
        if self.ready.is_empty() && self.ended.has_any() {
            self.collect_ended();
        }
        self.ready.last().copied()
    }

    fn collect_ended(&mut self) {
        let Ended { newest, below, .. } = &*self.ended;
        let on_stack = |index| (index != NONE).then_some(index);
        let next = |&index: &usize| on_stack(below.get_or_grow(index).load(Relaxed));
        // Acquire: pairs with `EndNotice::drop`.
        (self.ready).extend(iter::successors(on_stack(newest.swap(NONE, Acquire)), next));
    }

    /// Takes out the job that `next_ready` has returned.
    fn remove(&mut self, index: usize) -> RawHandle<'a, T> {
        self.ready.pop();
        self.free.push(index);
        let handle = self.slots[index].take().expect("a job has one notice");
        self.oldest_unstarted();
        if self.len() == 0 && self.slots.len() > SLOTS_AT_REST {
            *self = Self::new();
        }
        handle
    }

    fn oldest_unstarted(&mut self) -> Option<&mut RawHandle<'a, T>> {
        let is_over = |&index: &usize| self.slots[index].iter().all(RawHandle::has_started);
        while self.unstarted.front().is_some_and(is_over) {
            self.unstarted.pop_front();
        }
        self.slots[*self.unstarted.front()?].as_mut()
    }

    /// For a thread that a pool may be waiting for. Runs a job, or else waits for one to end.
    fn help(&mut self) {
        let has_run = self
            .oldest_unstarted()
            .is_some_and(|handle| handle.begin_helping() && handle.has_started());
        if !has_run && !spin::until(Deadline::NEVER, || self.has_ready()) {
            Watcher::wait_unless(|watcher| self.help_or_watch(watcher));
        }
    }
}

impl<T> Unordered<'static, T> {
    /// A result leaves its slot only when this returns it.
    pub(crate) fn poll_next(&mut self, context: &Context<'_>) -> Poll<Option<Result<T, JobError>>> {
        if self.len() == 0 {
            return Poll::Ready(None);
        }
        let Some(index) = self.next_ready().or_else(|| {
            self.ended.reader.register(context.waker());
            self.next_ready()
        }) else {
            // Those before the first that is no news have been noted by an earlier poll.
            for &index in self.unstarted.iter().rev() {
                if self.slots[index]
                    .as_mut()
                    .is_some_and(|job| !job.has_started() && !job.note_awaited())
                {
                    break;
                }
            }
            return Poll::Pending;
        };
        let handle = self.slots[index].as_mut().expect("a job has one notice");
        let result = ready!(handle.poll(context));
        self.remove(index);
        Poll::Ready(Some(result))
    }
}

impl<T> Drop for Unordered<'_, T> {
    fn drop(&mut self) {
        self.ended.reader.deregister();
        self.cancel_all();
    }
}
