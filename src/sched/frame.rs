//! The private side of the current thread's innermost level: all that the usual fork touches.
//!
//! A fork pushes its second half, and pops it when the first has returned. Only the oldest few halves
//! are on offer. The rest are private, and cost no read-modify-write.

use std::cell::Cell;
use std::iter;
use std::ptr::{self, NonNull};

use super::pool::Pool;
use crate::base::priority::Priority;
use crate::base::sync::UNDER_LOOM;
use crate::base::unwind;
use crate::thread::context::Innermost;
use crate::thread::halves::{CAPACITY, HalfHeader, Halves};
use crate::thread::level::{OpenLevel, Place};
use crate::thread::lineage::{Lineage, Link};
use crate::thread::membership::{self, Role};

/// How many halves stay on offer when no worker is idle. With one, a thread that computes for long
/// would keep only one thief busy.
const MIN_OFFERED: usize = if UNDER_LOOM { 1 } else { 2 };

/// The halves below `offered` have been offered, and those from there up to `len` are private.
pub(crate) struct Frame<'a> {
    pub(super) pool: &'a Pool,
    /// The address of its lane, which says in one word what each fork compares: the pool and the priority.
    lane: usize,
    pub(crate) open: OpenLevel<'a>,
    len: Cell<usize>,
    offered: Cell<usize>,
    /// A bit for one slot. The halves on offer are adjacent, so there are enough while that is among them.
    oldest_wanted: Cell<u32>,
    /// How many workers were idle when `oldest_wanted` was chosen.
    idle_workers: Cell<usize>,
    outer: Option<&'a Frame<'a>>,
}

#[inline(always)]
fn with_innermost<R>(access: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    // SAFETY: only `open` sets this, to a frame that outlives the call that encloses this one. `access` takes
    // any lifetimes, so it cannot keep the reference.
    access(unsafe { Innermost::Frame.get::<Frame<'_>>().as_ref() })
}

impl Pool {
    /// Calls `f` with a new level open, for work that was `stolen_from` a place, or else descends from the
    /// work around it. A thread from outside is a guest of the pool meanwhile.
    pub(crate) fn with_frame<R>(
        &self,
        priority: Priority,
        stolen_from: Option<Place>,
        f: impl FnOnce(&Frame<'_>) -> R,
    ) -> R {
        let (mut f, mut output) = (Some(f), None);
        self.enter(priority, stolen_from, &mut |frame| {
            output = f.take().map(|f| f(frame))
        });
        output.expect("`enter` calls its function")
    }

    fn enter(&self, priority: Priority, stolen_from: Option<Place>, f: &mut dyn FnMut(&Frame<'_>)) {
        // Nothing will top up the outer level until this one has closed.
        offer_all();
        if let Some(record) = membership::with(self.id, |member| Some(member?.lease?.index)) {
            return self.open(record, priority, stolen_from, f);
        }
        let (lease, role) = (self.records.lease(), self.role());
        let role = if role.holds_up_jobs() {
            role
        } else {
            Role::Guest
        };
        let discard = Link::Flag(self.lanes.lifecycle.discard_flag());
        membership::enter(self.id, role, Some(&lease), None, |_| {
            with_link(discard, |_| {
                self.open(lease.index, priority, stolen_from, f)
            });
        });
    }

    fn open(
        &self,
        record: usize,
        priority: Priority,
        stolen_from: Option<Place>,
        f: &mut dyn FnMut(&Frame<'_>),
    ) {
        with_innermost(|outer| {
            let below = || {
                iter::successors(outer, |frame| frame.outer).find(|frame| ptr::eq(frame.pool, self))
            };
            let origin = stolen_from.or_else(|| below()?.open.level.origin());
            let enter_level = |open: OpenLevel<'_>| {
                let frame = Frame {
                    pool: self,
                    lane: self.lanes.get(priority).address(),
                    open,
                    len: Cell::new(0),
                    offered: Cell::new(0),
                    oldest_wanted: Cell::new(0),
                    idle_workers: Cell::new(0),
                    outer,
                };
                Innermost::Frame.set(Some(&frame), || f(&frame));
            };
            // SAFETY: `enter` has found or made this thread's lease of the record.
            unsafe {
                self.records
                    .stack(record)
                    .open(record, priority, origin, enter_level)
            };
        });
    }
}

/// Leaves the current thread with no private half. Only its innermost frame can have any.
#[inline]
fn offer_all() {
    with_innermost(|frame| _ = frame.inspect(|frame| frame.offer(CAPACITY)));
}

/// Calls `f` with `link` added to the current lineage.
#[inline]
pub(crate) fn with_link<R>(link: Link<'_>, f: impl FnOnce(Lineage<'_>) -> R) -> R {
    Lineage::with_current(|parent| with_link_under(parent, link, f))
}

/// Calls `work`, which sees no cancel flag but that of the pool's discard.
#[inline]
pub(super) fn as_root<R>(pool: &Pool, work: impl FnOnce() -> R) -> R {
    with_link(Link::Root(pool.lanes.lifecycle.discard_flag()), |_| work())
}

/// Calls `f` with `parent` and `link` in place of the current lineage.
#[inline]
pub(crate) fn with_link_under<R>(
    parent: Lineage<'_>,
    link: Link<'_>,
    f: impl FnOnce(Lineage<'_>) -> R,
) -> R {
    offer_all();
    // SAFETY: the thread has no private half.
    parent.extend(link, |lineage| unsafe { lineage.install(|| f(lineage)) })
}

impl Frame<'_> {
    /// Calls `access` with the innermost frame, if that is for the lane at this address and has room for a half.
    #[inline(always)]
    pub(crate) fn with_current<R>(lane: usize, access: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
        let is_usable = |frame: &&Frame<'_>| frame.lane == lane && frame.len.get() < CAPACITY;
        with_innermost(
            #[inline(always)]
            |frame| access(frame.filter(is_usable)),
        )
    }

    #[inline]
    pub(super) fn halves(&self) -> &Halves {
        &self.open.level.halves
    }

    /// Returns the half's index.
    ///
    /// # Safety
    ///
    /// `half` stays valid until `pop` has been called with that index and has returned. The halves of
    /// a frame are popped in reverse order, before the frame ends.
    #[inline]
    pub(crate) unsafe fn push(&self, half: NonNull<HalfHeader>) -> usize {
        let index = self.len.get();
        // SAFETY: the slots from `len` up are the owner's, and the half stays valid until its `pop`.
        unsafe { self.halves().store(index, half) };
        self.len.set(index + 1);
        if !self.has_enough_offers() || self.pool.idle_workers() != self.idle_workers.get() {
            self.top_up();
        }
        index
    }

    /// Pops the newest half if it is private, and returns whether it was.
    #[inline]
    pub(super) fn pop_private(&self, index: usize) -> bool {
        let offered = self.offered.get();
        if index < offered {
            return false;
        }
        self.len.set(index);
        // Without this, a tree that leans to one side would offer nothing on its way back up.
        if !self.has_enough_offers() && offered < index {
            self.top_up();
        }
        true
    }

    /// Pops the newest half, which was offered and has been taken back or finished.
    pub(super) fn pop_offered(&self, index: usize) {
        self.len.set(index);
        self.offered.set(index);
        self.choose_oldest_wanted();
    }

    /// Whether some half is on offer.
    #[inline]
    pub(crate) fn has_offers(&self) -> bool {
        self.halves().has_offers()
    }

    /// Whether there is a half on offer for each idle worker, and one to spare.
    pub(crate) fn has_offers_for_all(&self) -> bool {
        self.halves().offered_count() > self.pool.idle_workers()
    }

    #[inline]
    fn has_enough_offers(&self) -> bool {
        self.halves().is_any_offered(self.oldest_wanted.get())
    }

    #[cold]
    #[inline(never)]
    fn top_up(&self) {
        self.idle_workers.set(self.pool.idle_workers());
        self.offer(self.wanted());
        self.choose_oldest_wanted();
    }

    fn wanted(&self) -> usize {
        MIN_OFFERED + self.idle_workers.get().min(CAPACITY)
    }

    fn choose_oldest_wanted(&self) {
        let index = self.offered.get().checked_sub(self.wanted());
        self.oldest_wanted.set(index.map_or(0, |index| 1 << index));
    }

    /// Offers the oldest private halves, until `wanted` are on offer or none is private.
    fn offer(&self, wanted: usize) {
        let start = self.offered.get();
        if start == self.len.get() {
            return;
        }
        let missing = wanted.saturating_sub(self.halves().offered_count());
        let end = self.len.get().min(start + missing);
        if end == start {
            return;
        }
        self.offered.set(end);
        // An unwind would free a half that is on offer.
        unwind::forbid(|| {
            // SAFETY: these halves have been pushed, and were private until now. So the lineage has not
            // changed since.
            unsafe { self.halves().offer(start..end) };
            // An invitation could start a worker, which would fork as it retired, and so on for ever.
            match membership::has_retired_from(self.pool.id) {
                true => self.pool.records.wake_ancestors(self.open.id, 1),
                false => self.pool.recruit(self.open, false),
            }
        });
    }
}
