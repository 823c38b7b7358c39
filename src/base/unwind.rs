//! The one place that catches panics from user code.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{mem, process};

pub(crate) type Payload = Box<dyn Any + Send>;

/// Asserting unwind safety is as sound as it is for `thread::spawn`: what `f` owned is gone after a
/// panic, and what it shared is `Sync`.
#[inline]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Payload> {
    panic::catch_unwind(AssertUnwindSafe(f))
}

/// Calls `f`, and aborts the process if it unwinds.
///
/// For the pool's own code, where an unwind would free what a running job borrows, or leave a waiter
/// that nobody will wake. User code inside `f` must be under [`catch`].
#[inline]
pub(crate) fn forbid<R>(f: impl FnOnce() -> R) -> R {
    let abort = defer(|| process::abort());
    let output = f();
    mem::forget(abort);
    output
}

/// Calls `f` when the value that this returns is dropped, as it is in an unwind too.
#[inline(always)]
pub(crate) fn defer<F: FnOnce()>(f: F) -> Defer<F> {
    Defer(Some(f))
}

#[must_use]
pub(crate) struct Defer<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for Defer<F> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(f) = self.0.take() {
            f();
        }
    }
}

/// Drops a value whose destructor may panic, with a payload whose destructor may panic too.
pub(crate) fn drop_quietly<T>(value: T) {
    if let Err(payload) = catch(|| drop(value)) {
        if let Err(another) = catch(|| drop(payload)) {
            // Such a chain need never end.
            mem::forget(another);
        }
    }
}

/// Returns `output`, once the `rest` of the caller's values have been dropped. Rust leaks a function's result if
/// a local or an argument then panics in its destructor (rust-lang/rust#47949).
#[inline]
pub(crate) fn returning<R>(output: R, rest: impl Sized) -> R {
    drop(rest);
    output
}

/// The text that `panic!` was given.
pub(crate) fn message(payload: &Payload) -> &str {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    literal
        .or_else(formatted)
        .unwrap_or("(a payload that is not text)")
}

/// Where a panic goes when nobody else will see it: to the `on_panic` hook, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Reporter(pub(crate) Option<Arc<dyn Fn(Payload) + Send + Sync>>);

impl Reporter {
    pub(crate) fn report(&self, payload: Payload) {
        match &self.0 {
            Some(hook) => drop_quietly(catch(|| hook(payload))),
            None => drop_quietly(payload),
        }
    }

    /// Calls `f`, and reports its panic.
    pub(crate) fn guard(&self, f: impl FnOnce()) {
        if let Err(payload) = catch(f) {
            self.report(payload);
        }
    }
}
