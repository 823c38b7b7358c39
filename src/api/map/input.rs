//! Reads a map's input on the caller's thread, and tells whether that is slow.

use std::iter::Fuse;
use std::time::{Duration, Instant};

use crate::base::sync::UNDER_LOOM;

/// A read that takes this long is waiting for something, and a finished result should not wait for the next.
const SLOW_READ: Duration = Duration::from_micros(200);

pub(super) struct Input<I> {
    pub(super) items: Fuse<I>,
    /// Whether the last read was slow, or may have been.
    pub(super) is_slow: bool,
    /// When the last read ended.
    ended_at: Option<Instant>,
    /// Whether that was soon after the one before. If so it also serves as the start of the next, so that a
    /// quick map reads the clock once for each item.
    is_quick: bool,
}

impl<I: Iterator> Input<I> {
    pub(super) fn new(items: I) -> Self {
        Self {
            items: items.fuse(),
            is_slow: false,
            ended_at: None,
            is_quick: false,
        }
    }

    #[inline]
    pub(super) fn read(&mut self) -> Option<I::Item> {
        let start = self
            .ended_at
            .filter(|_| self.is_quick)
            .unwrap_or_else(Instant::now);
        let (item, end) = (self.items.next(), Instant::now());
        self.is_slow = end - start >= SLOW_READ && !UNDER_LOOM;
        self.is_quick = self
            .ended_at
            .replace(end)
            .is_some_and(|before| end - before < SLOW_READ / 16);
        item
    }
}
