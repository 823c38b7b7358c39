//! One thread's levels, and the word by which others tell it of work while it waits.

use std::cell::OnceCell;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::level::{Level, LevelId, OpenLevel};
use super::place::{Origin, Place};
use crate::base::append_vec::AppendVec;
use crate::base::priority::Priority;
use crate::base::sync::Mutex;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicUsize, fence};
use crate::base::unwind::defer;
use crate::wait::wait_list::WaitList;

/// How many levels last as long as the pool, and need no lock. It fills four blocks of an `AppendVec`.
const SHALLOW: usize = 60;

#[derive(Default)]
pub(crate) struct WorkStack {
    /// No level at this depth or above is open. Relaxed throughout: see the fence in `Level::open`.
    height: AtomicUsize,
    shallow: AppendVec<Level>,
    /// The other levels. Whoever uses one has a reference to them all, so an idle pool can free them.
    deep: Mutex<Option<Arc<AppendVec<Level>>>>,
    /// The address of the place that the thread waits at, until somebody tells it of work. Otherwise 0.
    awaited: CachePadded<AtomicUsize>,
    /// The record whose levels had that work. Relaxed throughout: `awaited` orders it.
    lead: AtomicUsize,
    pub(crate) sleeper: Arc<WaitList>,
}

impl WorkStack {
    /// From now on, each offer of work that descends from `place` is either seen by the caller, or ends its wait.
    pub(crate) fn begin_wait(&self, place: Place) {
        self.awaited.store(place.address, Relaxed);
        // Pairs with the load in `tell`, and with the fence in `Level::open`.
        fence(SeqCst);
    }

    /// The record on which work has been offered since `begin_wait`, if any has.
    pub(crate) fn lead(&self) -> Option<usize> {
        // Acquire: pairs with the exchange in `tell`.
        (self.awaited.load(Acquire) == 0).then(|| self.lead.load(Relaxed))
    }

    pub(crate) fn end_wait(&self) {
        // Relaxed: missing this costs only a needless wake-up.
        self.awaited.store(0, Relaxed);
    }

    /// Tells the thread of work on this record, if it waits at `place`. Returns whether this call did.
    #[inline]
    pub(super) fn tell(&self, place: Place, record: usize) -> bool {
        // SeqCst: pairs with the fence in `begin_wait`.
        if self.awaited.load(SeqCst) != place.address {
            return false;
        }
        self.lead.store(record, Relaxed);
        // SeqCst: releases to `lead`, and precedes `WaitList::has_waiters`.
        let is_told = (self
            .awaited
            .compare_exchange(place.address, 0, SeqCst, Relaxed))
        .is_ok();
        if is_told && self.sleeper.has_waiters() {
            self.sleeper.notify_all();
        }
        is_told
    }

    /// Frees the deep levels, unless they are in use.
    pub(super) fn trim(&self, deep_stacks: &AtomicUsize) {
        let unused = self
            .deep
            .lock()
            .take_if(|deep| Arc::strong_count(deep) == 1);
        if unused.is_some() {
            deep_stacks.fetch_sub(1, Relaxed);
        }
    }
}

/// Access to the levels of one stack, which keeps them from being freed.
pub(crate) struct Levels<'a> {
    record: usize,
    stack: &'a WorkStack,
    deep: OnceCell<Arc<AppendVec<Level>>>,
    /// How many of the pool's stacks have deep levels.
    deep_stacks: &'a AtomicUsize,
}

impl<'a> Levels<'a> {
    #[inline]
    pub(super) fn new(record: usize, stack: &'a WorkStack, deep_stacks: &'a AtomicUsize) -> Self {
        let deep = OnceCell::new();
        Self {
            record,
            stack,
            deep,
            deep_stacks,
        }
    }

    #[inline]
    pub(crate) fn get(&self, depth: usize) -> &Level {
        match depth.checked_sub(SHALLOW) {
            None => self.stack.shallow.get_or_grow(depth),
            Some(index) => self
                .deep
                .get_or_init(|| self.share_deep())
                .get_or_grow(index),
        }
    }

    #[cold]
    fn share_deep(&self) -> Arc<AppendVec<Level>> {
        Arc::clone(self.stack.deep.lock().get_or_insert_with(|| {
            self.deep_stacks.fetch_add(1, Relaxed);
            Arc::default()
        }))
    }

    #[inline]
    fn name(&self, depth: usize) -> (LevelId, &Arc<WaitList>) {
        let (record, depth) = (self.record as u32, depth as u32);
        (LevelId { record, depth }, &self.stack.sleeper)
    }

    /// Calls `f` with a new level open, above all that are.
    ///
    /// # Safety
    ///
    /// The current thread has leased this stack's record.
    #[inline]
    pub(crate) unsafe fn open(
        &self,
        priority: Priority,
        origin: Origin<'_>,
        pending: u64,
        f: impl FnOnce(OpenLevel<'_>),
    ) {
        let height = &self.stack.height;
        let before = height.load(Relaxed);
        let mut levels = (before..).map(|depth| (depth, self.get(depth)));
        let unused = levels.find(|(_, level)| level.is_unused());
        let (depth, level) = unused.expect("there are fewer visitors than depths");
        height.store(depth + 1, Relaxed);
        let _restore = defer(|| height.store(before, Relaxed));
        // SAFETY: this thread has the lease, and the level is unused.
        unsafe { level.open(self.name(depth), priority, origin, pending, f) };
    }

    /// Calls `f` with the level at this depth, unless that is closed.
    pub(crate) fn visit<R>(&self, depth: usize, f: impl FnOnce(OpenLevel<'_>) -> R) -> Option<R> {
        self.get(depth).visit(self.name(depth), f)
    }

    /// Visits those of the top `limit` levels that may have work, lowest first, until `f` returns true.
    pub(crate) fn any(&self, limit: usize, mut f: impl FnMut(OpenLevel<'_>) -> bool) -> bool {
        let height = self.stack.height.load(Relaxed);
        let depths = height.saturating_sub(limit)..height;
        depths
            .filter(|&depth| self.get(depth).may_have_work())
            .any(|depth| self.visit(depth, &mut f) == Some(true))
    }
}
