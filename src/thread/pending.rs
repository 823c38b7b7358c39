//! Counts what a level's owner waits for: the jobs of its scope, or the items of its loop.
//!
//! A shared write for each job would limit a scope to the speed of one cache line. So a thread that runs
//! the scope's body or its jobs holds *credit*: units that are in the count, and stand for no job. A spawn
//! spends one and a job's end earns one, and the thread returns what is left when it goes.

use std::cell::Cell;
use std::{iter, ptr};

use super::context::Innermost;
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::base::unwind::defer;
use crate::wait::wait_list::WaitList;

/// What a scope's count starts at: credit for its owner, which no body can use up.
pub(crate) const OWNERS_CREDIT: u64 = 1 << 62;

/// How much credit a thread takes when it has none.
const BATCH: u64 = 64;

/// How many nested scopes a thread looks through for its credit. Without it, a spawn only costs more.
const SEARCH_DEPTH: usize = 8;

struct Credit<'a> {
    count: &'a AtomicU64,
    units: Cell<u64>,
    /// Whether the thread is running the scope's jobs, rather than its body.
    is_runner: Cell<bool>,
    outer: Option<&'a Credit<'a>>,
}

#[inline]
fn with_innermost<R>(access: impl FnOnce(Option<&Credit<'_>>) -> R) -> R {
    // SAFETY: only `hold` sets this, to a value that outlives the call that encloses this one. `access`
    // takes any lifetimes, so it cannot keep the reference.
    access(unsafe { Innermost::Credit.get::<Credit<'_>>().as_ref() })
}

/// The count may be reused or freed as soon as it is 0. The wait list lasts as long as the pool.
#[derive(Clone, Copy)]
pub(crate) struct Pending<'a> {
    pub(super) count: &'a AtomicU64,
    pub(crate) owner: &'a WaitList,
}

impl Pending<'_> {
    #[inline]
    pub(crate) fn has_ended(self) -> bool {
        // Acquire: pairs with `release`, so the owner sees that all work is done with what it borrowed.
        self.count.load(Acquire) == 0
    }

    /// Counts a job that the scope's body, or a job that has not ended, is about to queue.
    #[inline]
    pub(crate) fn add_job(self) {
        // Relaxed throughout: the caller's own release comes later.
        self.with_credit(|credit| match credit.map(|credit| &credit.units) {
            Some(units) if units.get() > 0 => units.set(units.get() - 1),
            Some(units) => {
                self.count.fetch_add(BATCH, Relaxed);
                units.set(BATCH - 1);
            }
            None => _ = self.count.fetch_add(1, Relaxed),
        });
    }

    #[inline]
    pub(crate) fn end_job(self) {
        self.with_credit(|credit| match credit {
            Some(credit) => credit.units.set(credit.units.get() + 1),
            None => self.release(1),
        });
    }

    /// Takes units off the count, and wakes the owner if they were the last.
    #[inline]
    pub(crate) fn release(self, units: u64) {
        // SeqCst: releases to `has_ended`, and precedes `WaitList::has_waiters`.
        if units > 0 && self.count.fetch_sub(units, SeqCst) == units && self.owner.has_waiters() {
            self.owner.notify_all();
        }
    }

    /// For the owner of a scope, once. Calls `f` with `OWNERS_CREDIT`.
    #[inline]
    pub(crate) fn as_owner<R>(self, f: impl FnOnce() -> R) -> R {
        let (output, units) = self.hold(OWNERS_CREDIT, false, f);
        // Acquire: as in `has_ended`. If no job is left, nobody else can change the count.
        match self.count.load(Acquire) == units {
            true => self.count.store(0, Relaxed),
            false => self.release(units),
        }
        output
    }

    /// Calls `f`, which runs jobs of the scope and does not unwind. Once one of them has ended, the scope
    /// lasts until `f` returns.
    #[inline]
    pub(crate) fn as_runner<R>(self, f: impl FnOnce() -> R) -> R {
        self.with_credit(|credit| {
            if let Some(Credit { is_runner, .. }) = credit {
                let before = is_runner.replace(true);
                let _restore = defer(|| is_runner.set(before));
                return f();
            }
            let (output, units) = self.hold(0, true, f);
            self.release(units);
            output
        })
    }

    /// Whether the current thread is inside `as_runner`.
    #[inline]
    pub(crate) fn is_runner(self) -> bool {
        self.with_credit(|credit| credit.is_some_and(|credit| credit.is_runner.get()))
    }

    /// Also returns the credit that is left.
    #[inline]
    fn hold<R>(self, units: u64, is_runner: bool, f: impl FnOnce() -> R) -> (R, u64) {
        with_innermost(|outer| {
            let credit = Credit {
                count: self.count,
                units: Cell::new(units),
                is_runner: Cell::new(is_runner),
                outer,
            };
            (Innermost::Credit.set(Some(&credit), f), credit.units.get())
        })
    }

    #[inline]
    fn with_credit<R>(self, access: impl FnOnce(Option<&Credit<'_>>) -> R) -> R {
        with_innermost(|innermost| {
            let mut held = iter::successors(innermost, |credit| credit.outer).take(SEARCH_DEPTH);
            access(held.find(|credit| ptr::eq(credit.count, self.count)))
        })
    }
}
