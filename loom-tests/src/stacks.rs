//! Reuses the stacks of loom's threads, by standing in for the C library's `mmap` and `munmap`.
//!
//! loom maps a new stack for each thread of each schedule, and the page faults that follow took nearly a
//! third of a run. Every other mapping is passed on to the kernel.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use libc::{MAP_FAILED, MAP_STACK, SYS_mmap, SYS_munmap, off_t, syscall};

#[derive(Clone, Copy)]
struct Stack {
    address: *mut c_void,
    len: usize,
    is_in_use: bool,
}

std::thread_local! {
    /// loom runs all the threads of a model on one real thread. These are never unmapped.
    static STACKS: [Cell<Option<Stack>>; loom::MAX_THREADS] =
        const { [const { Cell::new(None) }; loom::MAX_THREADS] };
}

/// Marks the first stack that `is_wanted`, and returns its address.
fn mark(is_in_use: bool, is_wanted: impl Fn(&Stack) -> bool) -> Option<*mut c_void> {
    STACKS.with(|stacks| {
        stacks.iter().find_map(|slot| {
            let stack = slot.get().filter(&is_wanted)?;
            slot.set(Some(Stack { is_in_use, ..stack }));
            Some(stack.address)
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    hint: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> *mut c_void {
    let is_stack = flags & MAP_STACK != 0;
    // A stack of the same length has its guard page in the same place.
    if let Some(address) = mark(true, |stack| {
        is_stack && !stack.is_in_use && stack.len == len
    }) {
        return address;
    }
    let [protection, flags, file] = [protection, flags, file].map(i64::from);
    // SAFETY: this is the call that the caller has asked for.
    let address = unsafe { syscall(SYS_mmap, hint, len, protection, flags, file, offset) };
    let address = ptr::with_exposed_provenance_mut(address as usize);
    if is_stack && address != MAP_FAILED {
        let is_in_use = true;
        STACKS.with(|stacks| {
            let vacant = stacks.iter().find(|slot| slot.get().is_none());
            vacant.inspect(|slot| {
                slot.set(Some(Stack {
                    address,
                    len,
                    is_in_use,
                }))
            });
        });
    }
    address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut c_void, len: usize) -> c_int {
    match mark(false, |stack| (stack.address, stack.len) == (address, len)) {
        Some(_) => 0,
        // SAFETY: as in `mmap`.
        None => unsafe { syscall(SYS_munmap, address, len) as c_int },
    }
}
