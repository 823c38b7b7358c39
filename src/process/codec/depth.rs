//! The limit on how deeply a message may nest.

use std::fmt;

use crate::thread::stack::stack_address;

/// Few enough that an ordinary thread can drop the value, which is recursive too.
const MAX_LEVELS: usize = 8192;

/// A level's frames are as large as the user's type makes them, so counting levels is not enough.
/// The pool's threads have 8 MiB more than this, for the innermost level.
const MAX_STACK: usize = crate::process::STACK_SIZE;

/// How far into a message the encoder or the decoder is.
#[derive(Clone, Copy)]
pub(super) struct Depth {
    levels: usize,
    /// The stack's address at the outermost level.
    base: usize,
}

impl Depth {
    pub(super) fn outermost() -> Self {
        let base = stack_address();
        Self { levels: 0, base }
    }

    #[inline]
    pub(super) fn deeper(self) -> Result<Self, TooDeep> {
        let levels = self.levels + 1;
        match levels <= MAX_LEVELS && self.base.abs_diff(stack_address()) <= MAX_STACK {
            true => Ok(Self { levels, ..self }),
            false => Err(TooDeep),
        }
    }
}

pub(super) struct TooDeep;

impl fmt::Display for TooDeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = MAX_STACK >> 20;
        write!(
            f,
            "it nests past the depth limit of {MAX_LEVELS} levels or {mebibytes} MiB of stack"
        )
    }
}
