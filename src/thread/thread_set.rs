//! The threads that a shutdown waits for: a pool's workers, and their helpers.
//!
//! A thread is *running* until its function returns. It is then *exiting*, in the destructors of its
//! thread-locals, until it has been joined. Only a join shows that those have ended, since no destructor of ours
//! is sure to come last. Whoever cannot block in a join starts a *reaper* thread, which joins and then ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, Weak};
use std::time::Duration;
use std::{io, mem, ptr};

use super::context::Innermost;
use crate::base::deadline::Deadline;
use crate::base::native_id::NativeId;
use crate::base::spawn::spawn;
use crate::base::sync::thread::JoinHandle;
use crate::base::sync::{Condvar, Mutex, MutexGuard};
use crate::base::unwind;
use crate::wait::wait_list::WaitList;

/// How long a timed wait allows for threads that are exiting, even past its deadline.
const JOIN_GRACE: Duration = Duration::from_millis(50);

/// A thread keeps its stack until it is joined, so this many get a reaper even if nobody waits for them.
const MAX_UNCLAIMED: usize = 8;

/// Every set, by its address, so that a thread which has lost its context can find its own.
fn with_sets<R>(access: impl FnOnce(&mut BTreeMap<usize, Weak<ThreadSet>>) -> R) -> R {
    static SETS: std::sync::Mutex<BTreeMap<usize, Weak<ThreadSet>>> =
        std::sync::Mutex::new(BTreeMap::new());
    access(&mut SETS.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Who the current thread is. A helper thread assumes that of the thread that waits for it.
#[derive(Clone)]
pub(super) struct Identity {
    id: NativeId,
    running_in: Option<Arc<ThreadSet>>,
}

impl Identity {
    pub(super) fn current() -> Self {
        // SAFETY: only `assume` sets this, to a value that outlives the call that encloses this one.
        let assumed = unsafe { Innermost::Identity.get::<Self>().as_ref() };
        assumed.cloned().unwrap_or_else(|| Self {
            id: NativeId::current(),
            running_in: None,
        })
    }

    pub(super) fn assume<R>(&self, f: impl FnOnce() -> R) -> R {
        Innermost::Identity.set(Some(self), f)
    }

    /// The set in which the thread is running or exiting.
    pub(super) fn set(&self) -> Option<Arc<ThreadSet>> {
        self.running_in.clone().or_else(|| {
            let sets = with_sets(|sets| Vec::from_iter(sets.values().cloned()));
            let mut sets = sets.iter().filter_map(Weak::upgrade);
            sets.find(|set| set.threads.lock().exiting.contains(&self.id))
        })
    }
}

#[derive(Default)]
struct Threads {
    running: BTreeMap<u64, JoinHandle<()>>,
    next_key: u64,
    exiting: BTreeSet<NativeId>,
    /// The exiting threads that nobody has begun to join.
    handles: Vec<(NativeId, JoinHandle<()>)>,
    /// How many of those no reaper is coming for.
    unclaimed: usize,
    /// Whether a future waits, so that the last thread to exit must start a reaper.
    is_awaited: bool,
}

impl Threads {
    fn is_empty(&self) -> bool {
        self.running.is_empty() && self.exiting.is_empty()
    }

    fn has_current_exiting(&self) -> bool {
        self.exiting.contains(&Identity::current().id)
    }

    /// Whether the set cannot end until somebody joins threads.
    fn needs_joiner(&self) -> bool {
        self.running.is_empty() && self.unclaimed > 0
    }
}

pub(crate) struct ThreadSet {
    threads: Mutex<Threads>,
    /// The last running thread has begun to exit, or the last exiting thread has been joined.
    changed: Condvar,
    /// For the futures that wait until every thread has ended.
    pub(crate) ended: Arc<WaitList>,
    /// Relaxed throughout: missing it costs only a needless reaper.
    is_ending: AtomicBool,
}

impl ThreadSet {
    pub(crate) fn new() -> Arc<Self> {
        let this = Arc::new(Self {
            threads: Mutex::new(Threads::default()),
            changed: Condvar::new(),
            ended: Arc::default(),
            is_ending: AtomicBool::new(false),
        });
        with_sets(|sets| sets.insert(Arc::as_ptr(&this).addr(), Arc::downgrade(&this)));
        this
    }

    pub(crate) fn spawn(
        self: &Arc<Self>,
        name: Option<&str>,
        stack_size: usize,
        main: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let mut threads = self.threads.lock();
        let (this, key) = (Arc::clone(self), threads.next_key);
        let main = move || {
            let (id, running_in) = (NativeId::current(), Some(Arc::clone(&this)));
            let _exit = unwind::defer(|| this.begin_exit(key, id));
            Identity { id, running_in }.assume(main);
        };
        let handle = spawn(name, Some(stack_size), main)?;
        threads.running.insert(key, handle);
        threads.next_key += 1;
        Ok(())
    }

    /// For a pool that has finished. Its threads cannot pile up, so they are left to a waiter or to the set's drop.
    pub(crate) fn note_ending(&self) {
        self.is_ending.store(true, Relaxed);
    }

    fn begin_exit(self: &Arc<Self>, key: u64, id: NativeId) {
        let mut threads = self.threads.lock();
        let handle = threads.running.remove(&key).expect("the thread is running");
        threads.handles.push((id, handle));
        threads.exiting.insert(id);
        threads.unclaimed += 1;
        if threads.running.is_empty() {
            self.changed.notify_all();
        }
        let is_due = threads.is_awaited && threads.needs_joiner()
            || threads.unclaimed >= MAX_UNCLAIMED && !self.is_ending.load(Relaxed);
        if is_due && !self.start_reaper(&mut threads) {
            drop(threads);
            // A future that is polled again joins the threads itself.
            self.ended.notify_all();
        }
    }

    /// Whether the current thread is one of these, and in the destructors of its thread-locals.
    pub(crate) fn is_exiting(&self) -> bool {
        self.threads.lock().has_current_exiting()
    }

    /// Returns whether every thread ended in time. On one that is exiting, it returns false at once.
    pub(crate) fn wait(self: &Arc<Self>, deadline: Deadline) -> bool {
        let (mut threads, mut with_grace) = (self.threads.lock(), None);
        while !threads.is_empty() && !threads.has_current_exiting() {
            // A join has no timeout. With no thread to be had, a slow destructor makes this call late.
            if threads.needs_joiner() && (deadline.is_never() || !self.start_reaper(&mut threads)) {
                self.join_exiting(threads);
                threads = self.threads.lock();
                continue;
            }
            let limit = match threads.running.is_empty() {
                true => *with_grace.get_or_insert(deadline.later_of(Deadline::after(JOIN_GRACE))),
                false => deadline,
            };
            if limit.has_passed() {
                break;
            }
            threads = self.changed.wait(threads, limit.remaining());
        }
        threads.is_empty()
    }

    /// As `wait`, for a future. Returns whether that need wait no longer. If it must, `ended` will be notified.
    pub(crate) fn poll(self: &Arc<Self>) -> bool {
        let mut threads = self.threads.lock();
        if threads.is_empty() || threads.has_current_exiting() {
            return true;
        }
        threads.is_awaited = true;
        if threads.needs_joiner() && !self.start_reaper(&mut threads) {
            self.join_exiting(threads);
        }
        false
    }

    fn start_reaper(self: &Arc<Self>, threads: &mut Threads) -> bool {
        let this = Arc::clone(self);
        let reap = move || this.join_exiting(this.threads.lock());
        let spawned = spawn(Some("millpond-reaper"), None, reap);
        spawned.map(|_| threads.unclaimed = 0).is_ok()
    }

    fn join_exiting(&self, mut threads: MutexGuard<'_, Threads>) {
        let handles = mem::take(&mut threads.handles);
        threads.unclaimed = 0;
        drop(threads);
        for (id, handle) in handles {
            unwind::drop_quietly(handle.join());
            let mut threads = self.threads.lock();
            threads.exiting.remove(&id);
            if threads.is_empty() {
                self.changed.notify_all();
                drop(threads);
                self.ended.notify_all();
            }
        }
    }
}

impl Drop for ThreadSet {
    fn drop(&mut self) {
        with_sets(|sets| sets.remove(&ptr::from_ref(self).addr()));
    }
}
