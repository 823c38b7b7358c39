//! The private side of the current thread's innermost level: all that the usual fork touches.
//!
//! A fork pushes its second half, and pops it when the first has returned. Most halves are private, and cost
//! no read-modify-write. But a thread cannot offer anything while it computes, so it decides beforehand:
//!
//! - It offers every half near the root, down to where a balanced tree has a few for each worker.
//! - When it has nothing on offer, which is so at first and once thieves have taken all, it turns *eager*
//!   and offers every half until it next pops one. That covers a tree that leans to one side.
//! - Otherwise it keeps only the oldest few on offer.

use std::cell::Cell;
use std::iter;
use std::ptr::{self, NonNull};

use super::pool::Pool;
use crate::base::priority::Priority;
use crate::base::sync::UNDER_LOOM;
use crate::base::unwind;
use crate::thread::context::Innermost;
use crate::thread::halves::{CAPACITY, HalfHeader, Halves};
use crate::thread::level::OpenLevel;
use crate::thread::lineage::{Lineage, Link};
use crate::thread::membership::{self, Role};
use crate::thread::place::Origin;
use crate::thread::stack;

/// With one, a thread that computes for long would keep only one thief busy.
const MIN_OFFERED: usize = if UNDER_LOOM { 1 } else { 2 };

/// The halves below `offered` have been offered, and those from there up to `len` are private.
pub(crate) struct Frame<'a> {
    pub(crate) pool: &'a Pool,
    /// The address of its lane, which says in one word what each fork compares: the pool and the priority.
    lane: usize,
    pub(crate) open: OpenLevel<'a>,
    len: Cell<usize>,
    offered: Cell<usize>,
    /// A bit for one slot. The halves on offer are adjacent, so there are enough while that is among them.
    oldest_wanted: Cell<u32>,
    is_eager: Cell<bool>,
    /// How many second halves the thread is inside: those that it has taken back, and about one for each
    /// ancestor. With `len`, that is its depth in the tree.
    second_halves: Cell<usize>,
    outer: Option<&'a Frame<'a>>,
}

#[inline(always)]
fn with_innermost<R>(access: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    // SAFETY: only `open` sets this, to a frame that outlives the call that encloses this one. `access` takes
    // any lifetimes, so it cannot keep the reference.
    access(unsafe { Innermost::Frame.get::<Frame<'_>>().as_ref() })
}

impl Pool {
    /// Calls `work`, which forks or loops, with the stack that the pool's settings ask for. A worker or a
    /// guest has been given that already.
    #[inline]
    pub(crate) fn with_stack<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        let asked = self.config.thread_stack_size;
        stack::with_room(
            asked.filter(|_| self.own_record().is_none()).unwrap_or(0),
            work,
        )
    }

    /// Calls `f` with the index of the current thread's record, and with the thread in this role. A thread from
    /// outside leases a record for its outermost call.
    pub(super) fn with_record<R>(&self, role: Role, f: impl FnOnce(usize) -> R) -> R {
        match membership::with(self.id, |member| Some(member?.lease?.index)) {
            Some(record) if role == self.role() => f(record),
            Some(record) => membership::enter_as(self.id, role, || f(record)),
            None => {
                let _trim = unwind::defer(|| self.trim_levels());
                let lease = self.records.lease();
                membership::enter(self.id, role, Some(&lease), None, |_| f(lease.index))
            }
        }
    }

    /// Calls `f` with a new level open, which has this much `pending` and descends from the work around it. A
    /// thread from outside is a guest of the pool meanwhile.
    #[inline]
    pub(crate) fn with_frame<R>(
        &self,
        priority: Priority,
        pending: u64,
        f: impl FnOnce(&Frame<'_>) -> R,
    ) -> R {
        let (mut f, mut output) = (Some(f), None);
        let mut call = |frame: &Frame<'_>| output = f.take().map(|f| f(frame));
        match self.own_record() {
            Some(record) => self.open(record, priority, None, pending, &mut call),
            None => self.open_as_guest(priority, pending, &mut call),
        }
        output.expect("`open` calls its function")
    }

    fn open_as_guest(&self, priority: Priority, pending: u64, f: &mut dyn FnMut(&Frame<'_>)) {
        let role = Some(self.role()).filter(|role| role.holds_up_jobs());
        let discard = Link::Flag(self.lanes.lifecycle.discard_flag());
        self.with_record(role.unwrap_or(Role::Guest), |record| {
            with_link(discard, |_| self.open(record, priority, None, pending, f));
        });
    }

    /// As `with_frame`, for a worker or a guest that has just stolen work.
    pub(super) fn with_thiefs_frame(
        &self,
        priority: Priority,
        origin: Origin<'_>,
        work: impl FnOnce(),
    ) {
        let (record, mut work) = (self.own_record().expect("a thief has a record"), Some(work));
        self.open(record, priority, Some(origin), 0, &mut |_| {
            _ = work.take().map(|work| work())
        });
    }

    /// The current thread has leased `record`.
    fn open(
        &self,
        record: usize,
        priority: Priority,
        stolen: Option<Origin<'_>>,
        pending: u64,
        f: &mut dyn FnMut(&Frame<'_>),
    ) {
        // Nothing will top up the outer level until this one has closed.
        offer_all();
        with_innermost(|outer| {
            let mut frames = iter::successors(outer, |frame| frame.outer);
            let origin = stolen.unwrap_or_else(|| {
                let around = frames.find(|frame| ptr::eq(frame.pool, self));
                let ancestors = around.map_or(&[][..], |frame| frame.open.ancestors());
                Origin {
                    ancestors,
                    ..Origin::NONE
                }
            });
            let enter_level = |open: OpenLevel<'_>| {
                let frame = Frame {
                    pool: self,
                    lane: self.lanes.get(priority).address(),
                    open,
                    len: Cell::new(0),
                    offered: Cell::new(0),
                    oldest_wanted: Cell::new(0),
                    is_eager: Cell::new(true),
                    second_halves: Cell::new(open.ancestors().len()),
                    outer,
                };
                Innermost::Frame.set(Some(&frame), || f(&frame));
            };
            // SAFETY: each caller has found or made this thread's lease of the record.
            unsafe {
                self.records
                    .levels(record)
                    .open(priority, origin, pending, enter_level)
            };
        });
    }
}

/// Leaves the current thread with no private half. Only its innermost frame can have any.
#[inline]
fn offer_all() {
    with_innermost(|frame| {
        _ = frame
            .filter(|frame| frame.has_private())
            .inspect(|frame| frame.offer(CAPACITY))
    });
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
    /// `half` stays valid until it has been popped, and any thief has finished it. The halves of
    /// a frame are popped in reverse order, before the frame ends.
    #[inline]
    pub(crate) unsafe fn push(&self, half: NonNull<HalfHeader>) -> usize {
        let index = self.len.get();
        // SAFETY: the slots from `len` up are the owner's, and the half stays valid until it is popped.
        unsafe { self.halves().store(index, half) };
        self.len.set(index + 1);
        if !self.has_enough_offers() {
            self.top_up();
        }
        index
    }

    /// Pops the newest half if it is private, and returns whether it was.
    #[inline]
    pub(crate) fn pop_private(&self, index: usize) -> bool {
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
        self.is_eager.set(false);
        self.choose_oldest_wanted();
    }

    /// Calls `half`, which has just been taken back.
    #[inline]
    pub(crate) fn run_taken_back<R>(&self, half: impl FnOnce() -> R) -> R {
        let before = self.second_halves.get();
        self.set_second_halves(before + 1);
        let _restore = unwind::defer(|| self.set_second_halves(before));
        half()
    }

    fn set_second_halves(&self, count: usize) {
        self.second_halves.set(count);
        self.choose_oldest_wanted();
    }

    #[inline]
    fn has_private(&self) -> bool {
        self.offered.get() < self.len.get()
    }

    #[inline]
    fn has_enough_offers(&self) -> bool {
        self.halves().is_any_offered(self.oldest_wanted.get())
    }

    #[cold]
    #[inline(never)]
    fn top_up(&self) {
        if !self.halves().has_offers() {
            self.is_eager.set(true);
        }
        self.offer(self.wanted(self.len.get()));
        self.choose_oldest_wanted();
    }

    /// How many halves should be on offer when this many are pending.
    fn wanted(&self, len: usize) -> usize {
        let near_root = 2 + self.pool.width().next_power_of_two().ilog2() as usize;
        match self.is_eager.get() || len + self.second_halves.get() <= near_root && !UNDER_LOOM {
            true => CAPACITY,
            false => MIN_OFFERED,
        }
    }

    fn choose_oldest_wanted(&self) {
        let index = self
            .offered
            .get()
            .checked_sub(self.wanted(self.len.get() + 1));
        self.oldest_wanted.set(index.map_or(0, |index| 1 << index));
    }

    /// Offers the oldest private halves, until `wanted` are on offer or none is private.
    fn offer(&self, wanted: usize) {
        let start = self.offered.get();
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
            let is_first = unsafe { self.halves().offer(start..end) };
            // Otherwise whoever takes the older halves recruits for these.
            if is_first {
                self.pool.recruit(self.open, 1, false);
            }
        });
    }
}
