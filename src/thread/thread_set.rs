//! The threads that a shutdown waits for: a pool's workers, and their helpers.
//!
//! A thread is *running* until its function returns. It is then *exiting*, in the destructors of its
//! thread-locals, until it has been joined. Only a join shows that those have ended, since no destructor of ours
//! is sure to come last. Whoever cannot block in a join has a *reaper* thread do it.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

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

/// A thread keeps its stack until it is joined. With this many waiting for that, a spawn starts the reaper.
const MAX_UNJOINED: usize = 8;

/// Who the current thread is. A helper thread borrows that of the thread that waits for it.
#[derive(Clone)]
pub(super) struct Identity {
    id: NativeId,
    /// Present while the thread is running in a set.
    pub(super) set: Option<Arc<ThreadSet>>,
}

impl Identity {
    pub(super) fn current() -> Self {
        // SAFETY: only `assume` sets this, to a value that outlives the call that encloses this one.
        let assumed = unsafe { Innermost::Identity.get::<Self>().as_ref() };
        assumed.cloned().unwrap_or_else(|| Self {
            id: NativeId::current(),
            set: None,
        })
    }

    pub(super) fn assume<R>(&self, f: impl FnOnce() -> R) -> R {
        Innermost::Identity.set(Some(self), f)
    }
}

#[derive(Default)]
struct Threads {
    running: BTreeMap<u64, JoinHandle<()>>,
    next_key: u64,
    /// Oldest first. The first has no handle while it is being joined.
    exiting: VecDeque<(NativeId, Option<JoinHandle<()>>)>,
    has_reaper: bool,
    /// A future waits, so the reaper stays until every thread has ended.
    is_awaited: bool,
}

impl Threads {
    fn is_empty(&self) -> bool {
        self.running.is_empty() && self.exiting.is_empty()
    }

    fn is_exiting(&self, id: NativeId) -> bool {
        self.exiting.iter().any(|thread| thread.0 == id)
    }
}

pub(crate) struct ThreadSet {
    threads: Mutex<Threads>,
    /// The last running thread has begun to exit, or the last exiting thread has been joined.
    changed: Condvar,
    /// For the futures that wait until every thread has ended.
    pub(crate) ended: Arc<WaitList>,
}

impl ThreadSet {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            threads: Mutex::new(Threads::default()),
            changed: Condvar::new(),
            ended: Arc::default(),
        })
    }

    pub(crate) fn spawn(
        self: &Arc<Self>,
        name: Option<&str>,
        stack_size: usize,
        main: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let mut threads = self.threads.lock();
        if threads.exiting.len() >= MAX_UNJOINED {
            self.start_reaper(&mut threads);
        }
        let (this, key) = (Arc::clone(self), threads.next_key);
        let main = move || {
            let (id, set) = (NativeId::current(), Some(Arc::clone(&this)));
            let _exit = unwind::defer(|| this.begin_exit(key, id));
            Identity { id, set }.assume(main);
        };
        let handle = spawn(name, Some(stack_size), main)?;
        threads.running.insert(key, handle);
        threads.next_key += 1;
        Ok(())
    }

    fn begin_exit(&self, key: u64, id: NativeId) {
        let mut threads = self.threads.lock();
        let handle = threads.running.remove(&key);
        threads.exiting.push_back((id, handle));
        if threads.running.is_empty() {
            self.changed.notify_all();
        }
    }

    /// Whether the current thread is one of these, and in the destructors of its thread-locals.
    pub(crate) fn is_exiting(&self) -> bool {
        self.threads.lock().is_exiting(Identity::current().id)
    }

    /// Returns whether every thread ended in time. On one that is exiting, it returns false at once.
    pub(crate) fn wait(self: &Arc<Self>, deadline: Deadline) -> bool {
        let mut threads = self.threads.lock();
        if threads.is_exiting(Identity::current().id) {
            return false;
        }
        while !threads.running.is_empty() {
            if deadline.has_passed() {
                return false;
            }
            threads = self.changed.wait(threads, deadline.remaining());
        }
        // A join has no timeout. With no thread to be had, a slow destructor makes this call late.
        if deadline.is_never() || !threads.is_empty() && !self.start_reaper(&mut threads) {
            threads = self.join_exiting(threads);
        }
        let deadline = deadline.later_of(Deadline::after(JOIN_GRACE));
        while !threads.is_empty() && !deadline.has_passed() {
            threads = self.changed.wait(threads, deadline.remaining());
        }
        threads.is_empty()
    }

    /// As `wait`, for a future. Returns whether that need wait no longer. If it must, `ended` will be notified.
    pub(crate) fn poll(self: &Arc<Self>) -> bool {
        let mut threads = self.threads.lock();
        if threads.is_empty() || threads.is_exiting(Identity::current().id) {
            return true;
        }
        threads.is_awaited = true;
        if !self.start_reaper(&mut threads) {
            // With no thread to be had, the future is polled again and again, and joins the threads itself.
            drop(self.join_exiting(threads));
            self.ended.notify_all();
        }
        false
    }

    /// Returns whether there is a reaper.
    fn start_reaper(self: &Arc<Self>, threads: &mut Threads) -> bool {
        let this = Arc::clone(self);
        threads.has_reaper =
            threads.has_reaper || spawn(Some("millpond-reaper"), None, move || this.reap()).is_ok();
        threads.has_reaper
    }

    fn reap(&self) {
        let mut threads = self.join_exiting(self.threads.lock());
        while threads.is_awaited && !threads.is_empty() {
            threads = self.join_exiting(self.changed.wait(threads, None));
        }
        threads.has_reaper = false;
        drop(threads);
        self.ended.notify_all();
    }

    /// Joins each exiting thread, unless another caller is doing so.
    fn join_exiting<'a>(&'a self, mut threads: MutexGuard<'a, Threads>) -> MutexGuard<'a, Threads> {
        while let Some(handle) = threads.exiting.front_mut().and_then(|first| first.1.take()) {
            drop(threads);
            unwind::drop_quietly(handle.join());
            threads = self.threads.lock();
            threads.exiting.pop_front();
            if threads.is_empty() {
                self.changed.notify_all();
            }
        }
        threads
    }
}
