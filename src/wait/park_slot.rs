//! The word that one worker sleeps on.
//!
//! ```text
//!          the worker                a waker            after its system call
//! AWAKE --------------> SLEEPING --------------> WAKING ----------------------> WOKEN
//! ```
//!
//! The worker goes back to `AWAKE` from any state. `WAKING` is apart from `WOKEN` so that another
//! thread can finish the work of a waker that was suspended before its system call.
//!
//! The word orders nothing, and is Relaxed throughout. A worker that wakes learns why from the
//! queue, behind the fences in `Parking`.

use std::sync::PoisonError;

use crate::base::deadline::Deadline;
use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::thread::{self, Thread};
use crate::base::sync::{RwLock, futex};

const AWAKE: u32 = 0;
const SLEEPING: u32 = 1;
const WAKING: u32 = 2;
const WOKEN: u32 = 3;
const STATE: u32 = 0b11;

/// This sleep has a deadline. `atomic-wait` has no timed wait, so the thread parks instead.
const TIMED: u32 = 0b100;

/// The upper bits count sleeps, so that a late waker cannot mark a later sleep as `WOKEN`.
const ONE_SLEEP: u32 = 0b1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Word(u32);

impl Word {
    fn state(self) -> u32 {
        self.0 & STATE
    }

    fn with_state(self, state: u32) -> Self {
        Self(self.0 & !STATE | state)
    }

    fn is_timed(self) -> bool {
        self.0 & TIMED != 0
    }
}

#[derive(Default)]
pub(crate) struct ParkSlot {
    word: AtomicU32,
    /// Written only as a worker starts.
    thread: RwLock<Option<Thread>>,
}

impl ParkSlot {
    /// Makes this the slot of the current thread. Its last worker must have left.
    pub(crate) fn register_thread(&self) {
        *self.thread.write().unwrap_or_else(PoisonError::into_inner) = Some(thread::current());
    }

    pub(crate) fn prepare_park(&self, deadline: Deadline) -> Word {
        let count = self.word.load(Relaxed) & !(STATE | TIMED);
        let timed = if deadline.is_never() { 0 } else { TIMED };
        let word = count.wrapping_add(ONE_SLEEP) | timed | SLEEPING;
        self.word.store(word, Relaxed);
        Word(word)
    }

    /// Blocks until a waker changes the word, or until the deadline.
    pub(crate) fn sleep(&self, asleep: Word, deadline: Deadline) {
        while self.word.load(Relaxed) == asleep.0 && !deadline.has_passed() {
            if asleep.is_timed() {
                deadline.park();
            } else {
                futex::wait(&self.word, asleep.0);
            }
        }
    }

    pub(crate) fn finish_park(&self, asleep: Word) {
        self.word.store(asleep.with_state(AWAKE).0, Relaxed);
    }

    /// Wakes the worker. Returns false if it is awake, or if somebody else has begun to wake it.
    #[inline]
    pub(crate) fn wake(&self) -> bool {
        let word = Word(self.word.load(Relaxed));
        let is_ours = word.state() == SLEEPING && self.advance(word, WAKING);
        if is_ours {
            self.signal(word.with_state(WAKING));
        }
        is_ours
    }

    /// Makes the system call for a waker that may have been suspended before it.
    pub(crate) fn finish_waking(&self) {
        let word = Word(self.word.load(Relaxed));
        if word.state() == WAKING {
            self.signal(word);
        }
    }

    #[cold]
    fn signal(&self, waking: Word) {
        if !waking.is_timed() {
            futex::wake_one(&self.word);
        } else if let Ok(thread) = self.thread.try_read() {
            // The lock is refused only if a new worker is registering, and so the sleeper has left.
            thread.iter().for_each(Thread::unpark);
        }
        self.advance(waking, WOKEN);
    }

    fn advance(&self, from: Word, to: u32) -> bool {
        self.word
            .compare_exchange(from.0, from.with_state(to).0, Relaxed, Relaxed)
            .is_ok()
    }
}
