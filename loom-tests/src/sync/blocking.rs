//! The only user of loom's `park` and `unpark`.
//!
//! loom's `unpark` also resumes a thread that is blocked on a lock or a join, forgets its token when
//! that happens, and orders memory even if its target never parks. So it is only ever called on a
//! thread that is blocked here.
//!
//! loom switches threads just before an atomic access, never after. A check of an atomic and the
//! `block` that follows are therefore one step, as they are in the kernel.

use std::cell::RefCell;
use std::ptr;

use loom::thread::{self, Thread};

std::thread_local! {
    /// Hidden from loom, which runs all the threads of a model on one real thread.
    static BLOCKED: RefCell<Vec<(*const (), Thread)>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn block<T>(on: &T) {
    BLOCKED.with_borrow_mut(|blocked| blocked.push((ptr::from_ref(on).cast(), thread::current())));
    thread::park();
}

/// Returns whether there was a thread to resume.
pub(super) fn resume_one<T>(on: &T) -> bool {
    let first = BLOCKED.with_borrow_mut(|blocked| {
        let index = blocked.iter().position(|(key, _)| ptr::addr_eq(*key, on))?;
        Some(blocked.remove(index).1)
    });
    first.inspect(Thread::unpark).is_some()
}

pub(super) fn resume_all<T>(on: &T) {
    while resume_one(on) {}
}
