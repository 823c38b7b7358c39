//! How far a pool has got towards its end.
//!
//! ```text
//!      close                           shutdown_now               idle, with no hold
//! Open ------> Closing ----> Draining -------------> Discarding --------------------> Finished
//! ```
//!
//! A pool only moves to the right, and may skip a phase. Whoever moves it to `Closing` or `Discarding`
//! then flushes the lanes, so each push is either seen by that thread or refused by the phase.

use std::sync::PoisonError;

use crossbeam_utils::CachePadded;

use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use crate::base::sync::{RwLock, between_seq_cst};
use crate::thread::lineage::CancelFlag;

/// An open pool has reached none of these.
#[derive(Clone, Copy)]
enum Phase {
    /// A call of `close` has begun.
    Closing = 1,
    /// Only the pool's own jobs may submit, and what they submit runs.
    Draining,
    /// The backlog is dropped, and so is whatever the pool's own jobs submit.
    Discarding,
    /// No job can ever come, so the workers exit.
    Finished,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// `SeqCst` throughout: see `Lane::flush`.
    phase: AtomicU8,
    /// Held for reading around each change to `discarded`, so that none slips past its count.
    counting: CachePadded<RwLock<()>>,
    /// Jobs that were dropped for a discard and have not been reported. `counting` orders it.
    discarded: AtomicUsize,
    /// 1 once a discard has begun. The phase cannot tell, since a drained pool is `Finished` too.
    was_discarded: AtomicU64,
}

impl Lifecycle {
    pub(crate) fn begin_closing(&self) {
        self.advance_to(Phase::Closing);
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        !self.has_reached(Phase::Closing)
    }

    /// For a thread that has flushed the lanes. Returns whether it is the first.
    pub(crate) fn begin_drain(&self) -> bool {
        self.advance_to(Phase::Draining)
    }

    /// If this is true, the caller sees every job that was accepted from outside.
    pub(crate) fn has_begun_drain(&self) -> bool {
        self.has_reached(Phase::Draining)
    }

    #[inline]
    pub(crate) fn discard_flag(&self) -> CancelFlag<'_> {
        CancelFlag::new(&self.was_discarded, 1)
    }

    pub(crate) fn begin_discard(&self) {
        self.advance_to(Phase::Discarding);
        self.discard_flag().raise();
    }

    /// For a thread that has published a job outside the lanes, by a `SeqCst`
    /// read-modify-write. If this returns false, a discard will find the job.
    #[inline]
    pub(crate) fn is_discarding_after_push(&self) -> bool {
        between_seq_cst();
        // SeqCst: pairs with the fence in `Lanes::flush`.
        self.phase.load(SeqCst) >= Phase::Discarding as u8
    }

    /// Calls `take`, which runs no foreign code, and counts the job that it returns as discarded.
    pub(crate) fn count_discard<W>(&self, take: impl FnOnce() -> Option<W>) -> Option<W> {
        let _counting = self.counting.read().unwrap_or_else(PoisonError::into_inner);
        take().inspect(|_| _ = self.discarded.fetch_add(1, Relaxed))
    }

    /// The jobs that `count_discard` has counted since the last call.
    pub(crate) fn take_discard_count(&self) -> usize {
        let _no_counting = self
            .counting
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        self.discarded.swap(0, Relaxed)
    }

    /// Returns whether this call finished the pool.
    pub(crate) fn finish(&self) -> bool {
        self.advance_to(Phase::Finished)
    }

    /// Whether no more jobs may start. That holds for a finished pool too.
    #[inline]
    pub(crate) fn is_discarding(&self) -> bool {
        self.has_reached(Phase::Discarding)
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.has_reached(Phase::Finished)
    }

    #[inline]
    fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(SeqCst) >= phase as u8
    }

    fn advance_to(&self, phase: Phase) -> bool {
        self.phase.fetch_max(phase as u8, SeqCst) < phase as u8
    }
}
