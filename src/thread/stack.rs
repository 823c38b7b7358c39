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

/// A stack that the pool did not make is taken to have `std`'s size. But a chain does not end by itself, so one that
/// grows there must fit the smallest stack that is usual, which is musl's.
const SMALLEST_FOREIGN_SIZE: usize = 128 << 10;

/// A helper thread's stack is only address space until it is used, and a large one means fewer threads.
const MIN_HELPER_SIZE: usize = 16 << 20;

/// Steps that are no deeper than this stay on their thread, since the stack is then the user's doing.
const MIN_DEPTH: usize = 2;

#[derive(Clone, Copy)]
struct Nesting {
    /// How many calls of `nest` are under way.
    depth: usize,
    /// The address from which use of the stack is measured.
    base: usize,
    size: usize,
    /// Whether that size is only a guess.
    is_foreign: bool,
    /// How much was used when the innermost step began.
    used_before: usize,
    /// The most that one step has used. That is a local buffer, which is no sign of a chain.
    largest_step: usize,
}

impl Nesting {
    #[inline]
    fn current() -> Self {
        // SAFETY: only this module sets this, to a value that outlives the call that encloses this one.
        let outer = unsafe { Innermost::Nesting.get::<Self>().as_ref() };
        outer.copied().unwrap_or_else(|| Self::from_here(None))
    }

    #[inline]
    fn used(self) -> usize {
        self.base.abs_diff(stack_address())
    }

    /// The nesting of a step that begins here, or `None` if that must move. Steps use at most half of a stack.
    #[inline]
    fn deeper(mut self) -> Option<Self> {
        let used = self.used();
        let mut is_full = used > self.size / 2;
        if self.is_foreign {
            self.largest_step = self.largest_step.max(used.saturating_sub(self.used_before));
            self.used_before = used;
            is_full |= used > self.largest_step + SMALLEST_FOREIGN_SIZE / 2;
        }
        self.depth += 1;
        (self.depth <= MIN_DEPTH || !is_full || UNDER_LOOM).then_some(self)
    }

    #[inline]
    fn from_here(size: Option<usize>) -> Self {
        let (depth, base) = (0, stack_address());
        let (is_foreign, size) = (size.is_none(), size.unwrap_or(DEFAULT_STACK_SIZE));
        Self {
            depth,
            base,
            size,
            is_foreign,
            used_before: 0,
            largest_step: 0,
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

/// Calls `step`, on another thread if this one has used half of its stack.
#[inline]
pub(crate) fn nest<R: Send>(step: impl FnOnce() -> R + Send) -> R {
    let outer = Nesting::current();
    match outer.deeper() {
        Some(inner) => Innermost::Nesting.set(Some(&inner), step),
        None => continue_on_helper_thread(outer.size.max(MIN_HELPER_SIZE), step),
    }
}

/// Calls `work` where it has this much stack, and so has each step nested in it. That is on another thread if
/// need be, or if this stack is nearly full.
#[inline]
pub(crate) fn with_room<R: Send>(room: usize, work: impl FnOnce() -> R + Send) -> R {
    let outer = Nesting::current();
    let left = outer.size.saturating_sub(outer.used());
    let has_room = match outer.is_foreign {
        true => room <= outer.size,
        false => room <= left.min(outer.size / 2) && left > outer.size / 8,
    };
    if has_room || UNDER_LOOM {
        return work();
    }
    let size = room.saturating_add(RESERVE).checked_mul(2).unwrap_or(room);
    continue_on_helper_thread(size.max(outer.size).max(MIN_HELPER_SIZE), work)
}

#[cold]
#[inline(never)]
fn continue_on_helper_thread<R: Send>(size: usize, step: impl FnOnce() -> R + Send) -> R {
    let (mut step, mut output) = (Some(step), None);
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
