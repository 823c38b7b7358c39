//! The one thread-local that says what the current thread is doing.
//!
//! It has no destructor, so the destructors of other thread-locals can still use a pool. Some platforms reset it
//! before those run, so it holds nothing that must outlast the thread's function.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::ptr;

use crate::base::sync::local;
use crate::base::unwind::defer;

/// A kind of value that lives in a stack frame, and that the code inside that frame can look up. Only the
/// module that defines a kind's type sets it or reads it.
#[derive(Clone, Copy)]
pub(crate) enum Innermost {
    Membership,
    Lineage,
    Frame,
    Credit,
    Chain,
    Future,
    Nesting,
    Identity,
}

impl Innermost {
    const COUNT: usize = 8;

    /// Null, or the value of a call of `set` that encloses this call.
    #[inline(always)]
    pub(crate) fn get<T>(self) -> *const T {
        CONTEXT.with(|context| context.innermost[self as usize].get().cast())
    }

    /// Calls `f` with `value` as the innermost of this kind.
    #[inline(always)]
    pub(crate) fn set<T, R>(self, value: Option<&T>, f: impl FnOnce() -> R) -> R {
        let replace = |new| CONTEXT.with(|context| context.innermost[self as usize].replace(new));
        let outer = replace(value.map_or(ptr::null(), ptr::from_ref).cast());
        let _restore = defer(move || _ = replace(outer));
        f()
    }
}

pub(super) struct Context {
    innermost: [Cell<*const ()>; Innermost::COUNT],
    /// Which of the guests' records is likely to be in this thread's cache.
    pub(super) last_record: Cell<usize>,
    /// What the pool's factory made on this worker, which takes it out again before it exits.
    worker_state: RefCell<ManuallyDrop<Option<Box<dyn Any>>>>,
}

local! {
    static CONTEXT: Context = const {
        Context {
            innermost: [const { Cell::new(ptr::null()) }; Innermost::COUNT],
            last_record: Cell::new(0),
            worker_state: RefCell::new(ManuallyDrop::new(None)),
        }
    };
}

#[inline]
pub(super) fn with<R>(access: impl FnOnce(&Context) -> R) -> R {
    CONTEXT.with(access)
}

/// What a thread is doing, for another thread that takes over its work for a while.
pub(super) struct Loan([*const (); Innermost::COUNT]);

// SAFETY: the values are not `Sync`, but `enter` requires that only one thread use them at a time.
unsafe impl Send for Loan {}

impl Loan {
    pub(super) fn new() -> Self {
        Self(with(|context| context.innermost.each_ref().map(Cell::get)))
    }

    /// Calls `f` on an idle thread, as if that were the lender.
    ///
    /// # Safety
    ///
    /// The lender does nothing from `new` until this has returned.
    pub(super) unsafe fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let set_all = |values: [_; Innermost::COUNT]| {
            with(|context| {
                context
                    .innermost
                    .iter()
                    .zip(values)
                    .for_each(|(cell, new)| cell.set(new))
            });
        };
        set_all(self.0);
        let _give_back = defer(|| set_all([ptr::null(); Innermost::COUNT]));
        f()
    }
}

pub(crate) fn replace_worker_state(state: Option<Box<dyn Any>>) -> Option<Box<dyn Any>> {
    with(|context| mem::replace(&mut **context.worker_state.borrow_mut(), state))
}

/// Lends a job what the pool's factory made on this worker, which must be an `S`.
#[inline]
pub(crate) fn with_worker_state<S: 'static, R>(job: impl FnOnce(&mut S) -> R) -> R {
    with(|context| {
        let mut state = context.worker_state.borrow_mut();
        let state = state.as_mut().and_then(|any| any.downcast_mut());
        job(state.expect("a job ran on a worker that has no state for it"))
    })
}
