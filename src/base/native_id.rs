//! Names a thread by asking the system, which knows it to its very end.
//!
//! A thread-local cannot. Without native thread-locals, as on Android and MinGW, even one with no destructor
//! is destroyed, and in no promised order. `std::thread::current` is such a thread-local.

/// The system may give a joined thread's handle or number to the very next thread. Where it does, the second
/// word tells the two apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NativeId(u64, u64);

impl NativeId {
    /// The id of a thread's clock is made from the kernel's number for the thread.
    #[cfg(all(unix, not(target_vendor = "apple")))]
    pub(crate) fn current() -> Self {
        unsafe extern "C" {
            safe fn pthread_self() -> usize;
            fn pthread_getcpuclockid(thread: usize, clock: &mut i32) -> i32;
        }
        let (thread, mut clock) = (pthread_self(), 0);
        // SAFETY: the thread is alive, since it is this one.
        unsafe { pthread_getcpuclockid(thread, &mut clock) };
        Self(thread as u64, clock as u64)
    }

    #[cfg(target_vendor = "apple")]
    pub(crate) fn current() -> Self {
        unsafe extern "C" {
            fn pthread_threadid_np(thread: usize, id: &mut u64) -> i32;
        }
        let mut id = 0;
        // SAFETY: a null thread means the current one.
        unsafe { pthread_threadid_np(0, &mut id) };
        Self(id, 0)
    }

    #[cfg(windows)]
    pub(crate) fn current() -> Self {
        type Time = u64;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetCurrentThread() -> isize;
            safe fn GetCurrentThreadId() -> u32;
            fn GetThreadTimes(
                thread: isize,
                created: &mut Time,
                exited: &mut Time,
                kernel: &mut Time,
                user: &mut Time,
            ) -> i32;
        }
        let mut created = 0;
        // SAFETY: the handle is the current thread's, and a `u64` has room for a `FILETIME`.
        unsafe { GetThreadTimes(GetCurrentThread(), &mut created, &mut 0, &mut 0, &mut 0) };
        Self(GetCurrentThreadId().into(), created)
    }
}
