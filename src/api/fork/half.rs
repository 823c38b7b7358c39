//! The second half of a fork, which lives in the stack frame of its caller.

use std::mem::ManuallyDrop;
use std::panic;
use std::ptr::NonNull;

use crate::base::sync::UnsafeCell;
use crate::base::unwind::{self, Payload};
use crate::sched::Frame;
use crate::thread::halves::HalfHeader;

/// Holds the work until that is taken, and then the result if it was a thief that took it.
union Stage<F, R> {
    work: ManuallyDrop<F>,
    result: ManuallyDrop<Result<R, Payload>>,
}

/// The header comes first, so that a pointer to either is a pointer to the other. A half has no
/// destructor: its owner always calls `finish`.
#[repr(C)]
pub(super) struct Half<F, R> {
    header: HalfHeader,
    stage: UnsafeCell<Stage<F, R>>,
}

impl<F: FnOnce() -> R + Send, R: Send> Half<F, R> {
    #[inline(always)]
    pub(super) fn new(work: F) -> Self {
        Self {
            header: HalfHeader {
                run: Self::run_stolen,
            },
            stage: UnsafeCell::new(Stage {
                work: ManuallyDrop::new(work),
            }),
        }
    }

    #[inline(always)]
    pub(super) fn header(&self) -> NonNull<HalfHeader> {
        NonNull::from(self).cast()
    }

    /// Pops the half, and runs it unless a thief has. Returns what it returned, or raises its panic.
    ///
    /// # Safety
    ///
    /// This half is the newest on `frame`, where it was pushed at `index`.
    #[inline(always)]
    pub(super) unsafe fn finish(&self, frame: &Frame<'_>, index: usize) -> R {
        // SAFETY: the half is the newest, and a private half has had no other user.
        unsafe {
            match frame.pop_private(index) {
                true => self.run(),
                false => self.finish_offered(frame, index),
            }
        }
    }

    /// # Safety
    ///
    /// As for `finish`.
    #[cold]
    #[inline(never)]
    unsafe fn finish_offered(&self, frame: &Frame<'_>, index: usize) -> R {
        // SAFETY: after `take_back_or_wait`, no other thread uses the half.
        unsafe {
            match frame.take_back_or_wait(index) {
                true => frame.run_taken_back(|| self.run()),
                false => self.take_result(),
            }
        }
    }

    /// # Safety
    ///
    /// The caller is the half's only user, and nobody has run it.
    #[inline(always)]
    unsafe fn run(&self) -> R {
        // SAFETY: the stage holds the work until this takes it.
        self.stage
            .with_mut(|stage| unsafe { ManuallyDrop::take(&mut (*stage).work) })()
    }

    /// # Safety
    ///
    /// As for `run`, and `header` comes from a half of this type.
    unsafe fn run_stolen(header: NonNull<HalfHeader>) {
        // SAFETY: the steal has made this thread the half's only user.
        unsafe {
            let half = header.cast::<Self>().as_ref();
            let result = ManuallyDrop::new(unwind::catch(|| half.run()));
            half.stage.with_mut(|stage| stage.write(Stage { result }));
        }
    }

    /// # Safety
    ///
    /// A thief has finished the half, and this is called once.
    #[inline]
    unsafe fn take_result(&self) -> R {
        // SAFETY: the thief has left its result in the stage.
        let result = self
            .stage
            .with_mut(|stage| unsafe { ManuallyDrop::take(&mut (*stage).result) });
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
