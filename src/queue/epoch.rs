//! The crate's own epoch collector, so that a thread pinned by another library cannot hold our
//! memory.
//!
//! To advance the epoch, the collector visits every participant that is registered with it. If each
//! thread had one, a pool would slow down with every thread that had once submitted a job and now
//! sleeps. So there is a fixed set of participants, and a thread borrows one for each pin.

use std::cell::Cell;
use std::iter;
use std::ops::Deref;
use std::sync::atomic::AtomicUsize as StaticAtomicUsize;

use crossbeam_epoch::{Collector, Guard, LocalHandle};
use crossbeam_utils::CachePadded;

use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::{UNDER_LOOM, UnsafeCell, lazy, local};

/// Under loom there is one for each thread, since sharing would order threads that nothing else does.
const PARTICIPANTS: usize = if UNDER_LOOM { 5 } else { 32 };

lazy! {
    static EPOCH: Epoch = Epoch::new(PARTICIPANTS);
}

local! {
    /// The participant that this thread tries first.
    static PREFERRED: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Sets the collector up, which may lock, so that `pin` never has to.
pub(super) fn prepare() {
    let _: &Epoch = &EPOCH;
}

pub(super) fn pin() -> Pin<'static> {
    EPOCH.pin()
}

struct Participant {
    is_borrowed: AtomicBool,
    /// Registered at its first use.
    handle: UnsafeCell<Option<LocalHandle>>,
}

// SAFETY: only the thread that set `is_borrowed` touches the handle or a guard from it. A handle is
// not `Send` because it shares plain counters with its guards. It knows nothing of its thread, and
// no guard is left when it changes hands.
unsafe impl Sync for Participant {}
// SAFETY: as above.
unsafe impl Send for Participant {}

pub(crate) struct Epoch {
    participants: Box<[CachePadded<Participant>]>,
    collector: Collector,
    /// Spreads the threads over the participants. Relaxed throughout: any value will do.
    next_preferred: StaticAtomicUsize,
}

impl Epoch {
    pub(crate) fn new(participants: usize) -> Self {
        let participant = || {
            CachePadded::new(Participant {
                is_borrowed: AtomicBool::new(false),
                handle: UnsafeCell::new(None),
            })
        };
        Self {
            participants: iter::repeat_with(participant).take(participants).collect(),
            collector: Collector::new(),
            next_preferred: StaticAtomicUsize::new(0),
        }
    }

    pub(crate) fn pin(&self) -> Pin<'_> {
        let count = self.participants.len();
        let first = PREFERRED.with(Cell::get);
        let first = first.unwrap_or_else(|| self.next_preferred.fetch_add(1, Relaxed) % count);
        for index in (first..first + count).map(|index| index % count) {
            let Participant {
                is_borrowed,
                handle,
            } = &*self.participants[index];
            // Acquire: pairs with the Release in `Borrowed::drop`.
            if !is_borrowed.swap(true, Acquire) {
                PREFERRED.with(|preferred| preferred.set(Some(index)));
                let register = || self.collector.register();
                // SAFETY: this thread has just borrowed the participant.
                let pin = |handle: *mut Option<_>| unsafe {
                    (*handle).get_or_insert_with(register).pin()
                };
                return Pin {
                    guard: handle.with_mut(pin),
                    _borrowed: Some(Borrowed(&self.participants[index])),
                };
            }
        }
        // Their borrowers may all be suspended. This participant ends with its guard.
        Pin {
            guard: self.collector.register().pin(),
            _borrowed: None,
        }
    }
}

/// Keeps the current thread pinned.
pub(crate) struct Pin<'a> {
    /// Comes first, so that it is dropped before the participant is given back.
    guard: Guard,
    _borrowed: Option<Borrowed<'a>>,
}

impl Deref for Pin<'_> {
    type Target = Guard;

    fn deref(&self) -> &Guard {
        &self.guard
    }
}

struct Borrowed<'a>(&'a Participant);

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        // The guard has used the handle until now, where loom cannot see it.
        self.0.handle.with_mut(|_| {});
        // Release: pairs with the Acquire in `Epoch::pin`.
        self.0.is_borrowed.store(false, Release);
    }
}
