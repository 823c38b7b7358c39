//! Keeps a terminal from stopping a worker that has a process group of its own.
//!
//! A terminal signals a background group that uses it, and nothing would continue the worker. With
//! those signals blocked or ignored, a write goes through and a read fails.

use std::mem::MaybeUninit;
use std::ptr;

use crate::base::unwind;

const STOPS: [libc::c_int; 2] = [libc::SIGTTOU, libc::SIGTTIN];

/// For a worker. Its children inherit this, whereas `dash` clears the mask that it started with.
pub(super) fn ignore_stops() {
    for signal in STOPS {
        // SAFETY: ignoring a signal runs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Until the result is dropped, a child of this thread starts with them blocked.
pub(super) fn block_stops() -> impl Sized {
    let [mut stops, mut before] = [MaybeUninit::<libc::sigset_t>::zeroed(); 2];
    // SAFETY: each pointer is to a `sigset_t`, and `stops` is emptied before it is read.
    unsafe {
        libc::sigemptyset(stops.as_mut_ptr());
        for signal in STOPS {
            libc::sigaddset(stops.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, stops.as_ptr(), before.as_mut_ptr());
    }
    // SAFETY: the call above has filled `before`, and the last pointer may be null.
    unwind::defer(move || unsafe {
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    })
}
