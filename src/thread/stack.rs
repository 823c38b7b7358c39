//! Keeps the pool from overflowing a stack when it runs or drops one job inside another.
//!
//! A chain of jobs that each join, cancel or submit the next is flat in the user's code, but the
//! pool turns it into recursion. Every such step goes through [`nest`]. When the stack is getting
//! full, the next step runs on a helper thread, while the current one waits and lends it its context.

use std::{env, panic, ptr};

use super::context::Innermost;
use super::helper;
use crate::base::native_id::NativeId;
use crate::base::sync::UNDER_LOOM;
use crate::base::unwind;

/// `std`'s stack size, unless `RUST_MIN_STACK` is set.
const DEFAULT_STACK_SIZE: usize = 2 << 20;

/// Added to each worker's stack for the pool's own frames. Most are the epoch collector's, which
/// takes about 32 KiB in a debug build.
const RESERVE: usize = 64 << 10;

/// The most that is added for nested steps, since a very large stack may be near a limit already.
const MAX_ADDED: usize = 8 << 20;

/// What a chain may use of a stack that the pool did not make: half of the smallest that is usual, which is musl's.
const FOREIGN_LIMIT: usize = 64 << 10;

/// A helper thread's stack is only address space until it is used, and a large one means fewer threads.
const MIN_HELPER_SIZE: usize = 16 << 20;

struct Nesting {
    /// The address from which use of the stack is measured.
    base: usize,
    /// `None` if the pool did not make the stack.
    size: Option<usize>,
    /// A step that begins with more than this used must move.
    limit: usize,
    /// On a stack of unknown size, how much was used when the innermost step began.
    used_before: usize,
}

impl Nesting {
    #[inline]
    fn with_current<R>(access: impl FnOnce(Option<&Self>) -> R) -> R {
        // SAFETY: only this module sets this, to a value that outlives the call that encloses this one.
        access(unsafe { Innermost::Nesting.get::<Self>().as_ref() })
    }

    #[inline]
    fn from_here(size: Option<usize>) -> Self {
        Self {
            base: stack_address(),
            size,
            limit: size.map_or(FOREIGN_LIMIT, |size| size / 2),
            used_before: 0,
        }
    }

    #[inline]
    fn used(&self) -> usize {
        self.base.abs_diff(stack_address())
    }

    /// For a step on a stack of unknown size. The largest step so far is a local buffer and no sign of a chain, so it
    /// does not count against the limit.
    #[inline]
    fn deeper(&self) -> Self {
        let used = self.used();
        Self {
            limit: (self.limit).max(FOREIGN_LIMIT + used.saturating_sub(self.used_before)),
            used_before: used,
            ..*self
        }
    }
}

/// The size of a worker's stack, given the size that the user asked for. Nested steps use at most
/// half, so a job that runs inside others still has all that was asked for, up to `MAX_ADDED`.
pub(crate) fn worker_stack_size(requested: Option<usize>) -> usize {
    let default = || env::var("RUST_MIN_STACK").ok()?.parse().ok();
    let size = requested.or_else(default).unwrap_or(DEFAULT_STACK_SIZE);
    let added = RESERVE + size.saturating_add(RESERVE).min(MAX_ADDED);
    // A size of `usize::MAX` can wrap to a tiny stack when the system rounds it up.
    size.checked_add(added).unwrap_or(size)
}

/// Calls `main` at the foot of a stack of this size, which the pool has made.
pub(crate) fn with_size<R>(size: usize, main: impl FnOnce() -> R) -> R {
    let _dismiss = unwind::defer(|| helper::dismiss(NativeId::current()));
    Innermost::Nesting.set(Some(&Nesting::from_here(Some(size))), main)
}

/// Calls `step`, on another thread if this one's stack is past its limit.
#[inline]
pub(crate) fn nest<R: Send>(step: impl FnOnce() -> R + Send) -> R {
    Nesting::with_current(|outer| {
        let foreign;
        let nesting = match outer {
            Some(own) if own.size.is_some() => own,
            _ => {
                foreign = outer.map_or_else(|| Nesting::from_here(None), Nesting::deeper);
                &foreign
            }
        };
        match nesting.used() > nesting.limit && !UNDER_LOOM {
            true => continue_on_helper_thread(nesting.size.unwrap_or(0), step),
            false => Innermost::Nesting.set(Some(nesting), step),
        }
    })
}

/// Calls `work` where it has this much stack, and so has each step nested in it. That is on another thread if
/// need be, or if this stack is nearly full. A thread that the pool did not start is taken to have `std`'s default.
#[inline]
pub(crate) fn with_room<R: Send>(room: usize, work: impl FnOnce() -> R + Send) -> R {
    let own = Nesting::with_current(|nesting| Some((nesting?.size?, nesting?.used())));
    let has_room = own.map_or(room <= DEFAULT_STACK_SIZE, |(size, used)| {
        let left = size.saturating_sub(used);
        room <= left.min(size / 2) && left > size / 8
    });
    if has_room || UNDER_LOOM {
        return work();
    }
    let size = room.saturating_add(RESERVE).checked_mul(2).unwrap_or(room);
    continue_on_helper_thread(size.max(own.map_or(0, |own| own.0)), work)
}

#[cold]
#[inline(never)]
fn continue_on_helper_thread<R: Send>(size: usize, step: impl FnOnce() -> R + Send) -> R {
    let (size, mut step, mut output) = (size.max(MIN_HELPER_SIZE), Some(step), None);
    let mut call = || {
        output = step
            .take()
            .map(|step| unwind::catch(|| with_size(size, step)))
    };
    match helper::run(size, &mut call) {
        Ok(()) => output
            .expect("the helper has made the call")
            .unwrap_or_else(|payload| panic::resume_unwind(payload)),
        // With no thread to be had, the rest of this stack is the best that there is. The next step tries again.
        Err(_) => step.expect("the call has not been made")(),
    }
}

/// The stack pointer itself where it can be read, since AddressSanitizer moves locals off the stack.
#[inline]
#[allow(unreachable_code)]
pub(crate) fn stack_address() -> usize {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: each instruction only copies the stack pointer to another register.
    unsafe {
        let address: usize;
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) address, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) address, options(nomem, nostack, preserves_flags));
        return address;
    }
    let local = 0_u8;
    ptr::from_ref(std::hint::black_box(&local)).addr()
}
