//! Tells AddressSanitizer which parts of a chunk are in use, since it sees only whole allocations.
//!
//! `.ci/sanitize` sets `millpond_asan`. In any other build these do nothing.

use std::ptr::NonNull;

#[cfg(millpond_asan)]
unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: NonNull<u8>, len: usize);
    safe fn __asan_unpoison_memory_region(start: NonNull<u8>, len: usize);
}

#[inline]
pub(super) fn allow_use(_start: NonNull<u8>, _len: usize) {
    #[cfg(millpond_asan)]
    __asan_unpoison_memory_region(_start, _len);
}

#[inline]
pub(super) fn forbid_use(_start: NonNull<u8>, _len: usize) {
    // The sanitizer works in units of 8 bytes, and leaves a last part of one alone.
    #[cfg(millpond_asan)]
    __asan_poison_memory_region(_start, _len.next_multiple_of(8));
}
