//! Keeps the pool from overflowing a stack when it runs or drops one job inside another.
//!
//! A chain of jobs that each join, cancel or submit the next is flat in the user's code, but the
//! pool turns it into recursion. Every such step goes through [`nest`]. When the stack is getting
//! full, the next step runs on a helper thread, while the current one waits and lends it its context.

use std::{env, ptr};

use super::context::Innermost;
use super::helper;
use crate::base::sync::UNDER_LOOM;

/// `std`'s stack size, unless `RUST_MIN_STACK` is set.
const DEFAULT_STACK_SIZE: usize = 2 << 20;

/// Added to each worker's stack for the pool's own frames. Most are the epoch collector's, which
/// takes about 32 KiB in a debug build.
const RESERVE: usize = 64 << 10;

/// The most that is added for nested steps, since a very large stack may be near a limit already.
const MAX_ADDED: usize = 8 << 20;

/// A stack that the pool did not make is taken to have `std`'s size, unless a chain grows on it. A chain does not
/// end by itself, so it must fit the smallest stack that is usual, which is musl's.
const SMALLEST_FOREIGN_SIZE: usize = 128 << 10;

/// From this depth, nested steps are a chain.
const CHAIN_DEPTH: usize = 8;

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

    /// Whether the next step must move. Nested steps use at most half of a stack.
    #[inline]
    fn is_full(self) -> bool {
        let size = match self.is_foreign && self.depth >= CHAIN_DEPTH {
            true => SMALLEST_FOREIGN_SIZE,
            false => self.size,
        };
        self.depth >= MIN_DEPTH && self.used() > size / 2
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

/// Calls the `main` function of a thread that the pool has just started, with a stack of this size.
pub(crate) fn with_size<R>(size: usize, main: impl FnOnce() -> R) -> R {
    Innermost::Nesting.set(Some(&Nesting::from_here(Some(size))), main)
}

/// Calls `step`, on another thread if this one has used half of its stack.
#[inline]
pub(crate) fn nest<R: Send>(step: impl FnOnce() -> R + Send) -> R {
    let outer = Nesting::current();
    if outer.is_full() && !UNDER_LOOM {
        return continue_on_helper_thread(outer.size.max(MIN_HELPER_SIZE), step);
    }
    let depth = outer.depth + 1;
    Innermost::Nesting.set(Some(&Nesting { depth, ..outer }), step)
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
    helper::run(size, || with_size(size, step))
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
