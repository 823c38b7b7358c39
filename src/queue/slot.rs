//! One slot of the queue.
//!
//! ```text
//!        +--> FULL
//!        |
//! EMPTY -+--> REMOVABLE --+--> SPENT
//!        |                |
//!        +-- it is skipped
//! ```
//!
//! Each step is one read-modify-write, and none is undone while the segment is shared. So a producer whose
//! slot was skipped knows that it still has its item, and only one thread takes a `REMOVABLE` item. A `FULL`
//! slot has no taker but the holder of its ticket, which therefore need not write to it.

use std::mem::MaybeUninit;
use std::ptr;

use super::entry::Item;
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::{UnsafeCell, WithMut};

const EMPTY: u64 = 0;
const FULL: u64 = 1;
const REMOVABLE: u64 = 2;
const SPENT: u64 = 3;

#[repr(C, align(64))]
pub(super) struct Slot<T> {
    item: UnsafeCell<MaybeUninit<T>>,
    state: AtomicU64,
}

impl<T> Slot<T> {
    pub(super) fn new() -> Self {
        Self {
            item: UnsafeCell::new(MaybeUninit::uninit()),
            state: AtomicU64::new(EMPTY),
        }
    }

    /// Makes a slot that holds no item empty again.
    pub(super) fn reset(&mut self) {
        self.state.with_mut(|state| *state = EMPTY);
    }

    /// Moves `item` in and returns true, or leaves it in place if the slot has been skipped.
    ///
    /// # Safety
    ///
    /// The caller has claimed this slot, and has not filled it yet.
    #[inline]
    pub(super) unsafe fn fill(&self, item: &mut Option<T>) -> bool
    where
        T: Item,
    {
        let source = item.as_ref().expect("nothing to push");
        // SAFETY: until the slot is filled, only the thread that claimed it touches the item. The
        // copy owns nothing until then.
        self.item
            .with_mut(|cell| unsafe { cell.cast::<T>().copy_from_nonoverlapping(source, 1) });
        let filled = if source.is_removable() {
            REMOVABLE
        } else {
            FULL
        };
        // Release: pairs with the Acquires in `take`, `take_if_full` and `remove`.
        let publish = self.state.compare_exchange(EMPTY, filled, Release, Relaxed);
        if publish.is_ok() {
            // SAFETY: the write is to a valid place. It forgets the original, which has moved.
            unsafe { ptr::write(item, None) };
        }
        publish.is_ok()
    }

    /// Moves the item into the empty `item`, and returns whether there was one. A slot that has yet
    /// to be filled is skipped.
    ///
    /// # Safety
    ///
    /// The caller gives up the slot's one ticket.
    #[inline]
    pub(super) unsafe fn take(&self, item: &mut Option<T>) -> bool {
        // Acquire: pairs with the Release in `fill`.
        let has_item = matches!(self.state.swap(SPENT, Acquire), FULL | REMOVABLE);
        if has_item {
            // SAFETY: the ticket wins a `FULL` slot, and the swap a `REMOVABLE` one.
            unsafe { self.move_into(item) };
        }
        has_item
    }

    /// As `take`, without a write. It leaves any slot alone that is not `FULL`.
    ///
    /// # Safety
    ///
    /// The caller has the slot's one ticket, and gives it up if this returns true.
    #[inline(always)]
    pub(super) unsafe fn take_if_full(&self, item: &mut Option<T>) -> bool {
        // Acquire: pairs with the Release in `fill`.
        let is_full = self.state.load(Acquire) == FULL;
        if is_full {
            // SAFETY: the ticket wins a `FULL` slot.
            unsafe { self.move_into(item) };
        }
        is_full
    }

    #[inline]
    pub(super) fn remove(&self) -> Option<T> {
        // Acquire: pairs with the Release in `fill`.
        (self
            .state
            .compare_exchange(REMOVABLE, SPENT, Acquire, Relaxed))
        .ok()?;
        let mut item = None;
        // SAFETY: only one thread takes a slot from `REMOVABLE`.
        unsafe { self.move_into(&mut item) };
        item
    }

    /// Items are large, so each is copied only this once.
    ///
    /// # Safety
    ///
    /// The caller has won the slot's item (rule 1).
    #[inline]
    unsafe fn move_into(&self, item: &mut Option<T>) {
        debug_assert!(item.is_none());
        // SAFETY: the item is the caller's, and `None` needs no drop.
        self.item
            .with_mut(|cell| unsafe { ptr::write(item, Some(cell.cast::<T>().read())) });
    }

    /// Returns whether the slot was still empty. If not, this has no effect.
    pub(super) fn skip(&self) -> bool {
        // Relaxed: a skip passes nothing on.
        self.state
            .compare_exchange(EMPTY, SPENT, Relaxed, Relaxed)
            .is_ok()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.peek() == EMPTY
    }

    pub(super) fn is_spent(&self) -> bool {
        self.peek() == SPENT
    }

    #[inline]
    fn peek(&self) -> u64 {
        // Relaxed: this hands no item over.
        self.state.load(Relaxed)
    }
}
