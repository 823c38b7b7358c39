//! The limit on how deeply a message may nest.

use std::cell::Cell;
use std::{fmt, panic, thread};

use crate::base::unwind;
use crate::thread::stack::stack_address;

/// Few enough that an ordinary thread can drop the value, which is recursive too.
const MAX_LEVELS: u16 = 8192;

/// Of those levels, the sequences and maps, which take more stack to drop.
const MAX_COLLECTIONS: u16 = 1023;

/// A level's frames are as large as the user's type makes them, so counting levels is not enough.
/// The pool's threads have 8 MiB more than this, for the innermost level.
const MAX_STACK: usize = crate::process::STACK_SIZE;

thread_local! {
    /// The stack's address at the outermost level of the message that this thread is decoding.
    static DECODING_FROM: Cell<Option<usize>> = const { Cell::new(None) };
}

/// How far into a message the encoder or the decoder is.
#[derive(Clone, Copy)]
pub(super) struct Depth {
    levels: u16,
    collections: u16,
    /// The stack's address at the outermost level.
    base: usize,
}

impl Depth {
    pub(super) fn outermost() -> Self {
        Self {
            levels: 0,
            collections: 0,
            base: stack_address(),
        }
    }

    #[inline]
    pub(super) fn deeper(mut self, is_collection: bool) -> Result<Self, TooDeep> {
        self.levels += 1;
        self.collections += u16::from(is_collection);
        let is_within = self.levels <= MAX_LEVELS && self.collections <= MAX_COLLECTIONS;
        (is_within && !is_stack_spent(self.base))
            .then_some(self)
            .ok_or(TooDeep)
    }
}

#[inline]
fn is_stack_spent(base: usize) -> bool {
    base.abs_diff(stack_address()) > MAX_STACK
}

/// Calls `decode`, which [`escape_if_too_deep`] may cut short.
pub(super) fn guard<T>(decode: impl FnOnce(Depth) -> T) -> Result<T, TooDeep> {
    let depth = Depth::outermost();
    let outer = DECODING_FROM.replace(Some(depth.base));
    let decoded = unwind::catch(|| decode(depth));
    DECODING_FROM.set(outer);
    decoded.map_err(|payload| match payload.downcast() {
        Ok(too_deep) => *too_deep,
        Err(payload) => panic::resume_unwind(payload),
    })
}

/// Serde reads an untagged enum from a buffer of its own, and calls this crate only to make an error for
/// each variant that does not match. It discards that error and tries the next variant, which may be the
/// same enum again. So only unwinding can stop it.
pub(super) fn escape_if_too_deep() {
    if DECODING_FROM.get().is_some_and(is_stack_spent) && !thread::panicking() {
        panic::resume_unwind(Box::new(TooDeep));
    }
}

pub(super) struct TooDeep;

impl fmt::Display for TooDeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = MAX_STACK >> 20;
        write!(
            f,
            "it nests past the depth limit of {MAX_LEVELS} levels, {MAX_COLLECTIONS} collections \
             or {mebibytes} MiB of stack"
        )
    }
}
