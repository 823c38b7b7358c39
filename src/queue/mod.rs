//! A lock-free FIFO queue: a Michael-Scott list whose nodes are arrays of slots.
//!
//! Each end draws the index of its next slot by fetch-and-add, which cannot fail. A producer *claims* a
//! slot and fills it. A consumer draws a [`Ticket`] for a slot, even one that is yet to be claimed, and
//! may wait there. If it stops waiting it *skips* the slot, and the producer that claims that tries again
//! further on. So nobody depends on a thread that has stopped. A new segment is linked with an item
//! already in it, which cannot be skipped, so some push succeeds at least once per segment.
//!
//! An item can also be *removed* from its slot, by the [`EntryId`] that its push returned. A segment
//! whose items have all been removed leaves the list at once, unless it is the last.
//!
//! # Access rules
//!
//! 1. The item in a slot belongs to the producer that claimed the slot until that is full, and then to
//!    the one thread that takes it.
//! 2. The list holds a counted reference to each segment. It gives that up only after the segment has
//!    left the list and its index, and every thread that was pinned at the time has unpinned. So a
//!    pinned thread may follow `head`, `tail` and `next`.
//! 3. A [`Cursor`] holds a counted reference too, a *lease*, so that it pins once per segment and
//!    not once per item. A leased segment is neither freed nor reused, but its successors may be,
//!    so a lease never follows `next`. A stale lease runs out of slots, which sends its holder back to
//!    the list.
//! 4. No item is dropped, and no other foreign code runs, while pinned or holding a claim.

#![allow(unsafe_code)]

pub(crate) mod entry;
pub(crate) mod epoch;
mod fifo;
mod index;
mod list;
mod recycler;
mod segment;
mod slot;

pub(crate) use entry::{EntryId, SEGMENT_LEN};
pub(crate) use fifo::{Cursor, Queue, Tail};
pub(crate) use segment::Ticket;
