//! How a thread blocks until a [`Waker`] is woken.
//!
//! The thread decides by a word of its own. It never parks, so it neither takes nor leaves the park
//! token that it shares with user code. Nor does it call `std::thread::current`, which panics late
//! in a thread's exit.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::base::deadline::Deadline;
use crate::base::spawn::spawn;
use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::{Condvar, Mutex, futex, local};
use crate::base::unwind::defer;

const EMPTY: u32 = 0;
const NOTIFIED: u32 = 1;
const ON_FUTEX: u32 = 2;
/// `atomic-wait` has no timed wait, so a thread with a deadline waits on a condition variable.
const ON_CONDVAR: u32 = 3;

local! {
    /// The last signal that this thread used, kept so that waiting does not allocate.
    static SPARE: Cell<Option<Arc<Signal>>> = const { Cell::new(None) };
}

local! {
    /// It has no destructor, since `observed_by` takes the observer out again.
    static OBSERVER: RefCell<ManuallyDrop<Option<Arc<dyn Observer>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// Is told whenever some threads block with no deadline.
pub(crate) trait Observer: Send + Sync {
    fn block(&self);
    fn unblock(&self);
}

pub(crate) fn observer() -> Option<Arc<dyn Observer>> {
    OBSERVER
        .try_with(|observer| Option::clone(&observer.borrow()))
        .ok()?
}

/// Calls `main` on a thread that has no observer.
pub(crate) fn observed_by<R>(observer: Option<Arc<dyn Observer>>, main: impl FnOnce() -> R) -> R {
    let set = |new| OBSERVER.with(|observer| **observer.borrow_mut() = new);
    set(observer);
    let _unset = defer(|| set(None));
    main()
}

/// Calls `wait`, which blocks with no deadline.
pub(crate) fn while_blocked<R>(wait: impl FnOnce() -> R) -> R {
    let observer = observer();
    observer.iter().for_each(|observer| observer.block());
    let _unblock = defer(|| observer.iter().for_each(|observer| observer.unblock()));
    wait()
}

pub(crate) struct Signal {
    state: AtomicU32,
    /// A timed waiter holds this from its last look at `state` until it waits on `condvar`.
    lock: Mutex<()>,
    condvar: Condvar,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        // AcqRel: releases to the swap in `Signal::wait`, and acquires its CAS.
        match self.state.swap(NOTIFIED, AcqRel) {
            ON_FUTEX => futex::wake_one(&self.state),
            ON_CONDVAR if self.lock.try_lock().is_some() => self.condvar.notify_one(),
            ON_CONDVAR => {
                // The waiter holds the lock for only a few instructions, but it may be suspended
                // there, and a worker must not wait for it. So a new thread does the waiting.
                let this = Arc::clone(&self);
                if spawn(Some("millpond-waker"), None, move || this.notify_condvar()).is_err() {
                    self.notify_condvar();
                }
            }
            _ => {}
        }
    }
}

impl Signal {
    /// Calls `f` with a signal for the current thread. A wait that begins inside another gets its own.
    pub(crate) fn with<R>(f: impl FnOnce(&Arc<Self>) -> R) -> R {
        let signal = SPARE
            .try_with(Cell::take)
            .ok()
            .flatten()
            .unwrap_or_else(|| {
                Arc::new(Self {
                    state: AtomicU32::new(EMPTY),
                    lock: Mutex::new(()),
                    condvar: Condvar::new(),
                })
            });
        let output = f(&signal);
        let _ = SPARE.try_with(|spare| spare.set(Some(signal)));
        output
    }

    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        Arc::clone(self).into()
    }

    /// Names the thread in a wait list. It is even, and not 0.
    pub(crate) fn key(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }

    fn notify_condvar(&self) {
        drop(self.lock.lock());
        self.condvar.notify_one();
    }

    /// Blocks until the waker has been woken or the deadline passes. A waker from one of this
    /// thread's earlier waits may end the wait too.
    pub(crate) fn wait(&self, deadline: Deadline) {
        let Self {
            state,
            lock,
            condvar,
        } = self;
        // Release: pairs with the swap in `wake`, so that a waker finds `lock` as it is by now.
        let announce = |asleep| _ = state.compare_exchange(EMPTY, asleep, Release, Relaxed);
        // Relaxed: the swap below acquires the notification.
        let is_asleep = || state.load(Relaxed) != NOTIFIED;
        if deadline.is_never() {
            while_blocked(|| {
                announce(ON_FUTEX);
                while is_asleep() {
                    futex::wait(state, ON_FUTEX);
                }
            });
        } else {
            let mut guard = lock.lock();
            announce(ON_CONDVAR);
            while is_asleep() && !deadline.has_passed() {
                guard = condvar.wait(guard, deadline.remaining());
            }
        }
        // Acquire: pairs with the swap in `wake`.
        state.swap(EMPTY, Acquire);
    }
}
