//! A level: where a thread offers the halves of its forks, and the work of at most one scope or loop.
//!
//! # Access rules
//!
//! 1. Only the thread that has leased a stack's record opens and closes its levels.
//! 2. A level's contents are used only through an [`OpenLevel`]. That comes from the level's opener, or
//!    from a visit, which can begin only while the level is open.
//! 3. A level is not opened again while it has a visitor, nor cleared while one can use it. So if a visitor finds work, the
//!    level has been open throughout the visit, and the ancestors that it read are those of that work.

use std::ptr;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::halves::{self, Halves};
use super::pending::Pending;
use super::place::{Origin, Place};
use super::ranges::Ranges;
use super::scope_jobs::ScopeJobs;
use crate::base::once_box::OnceBox;
use crate::base::priority::Priority;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, fence};
use crate::base::sync::{UNDER_LOOM, UnsafeCell};
use crate::base::unwind::defer;
use crate::wait::wait_list::WaitList;

/// Below this depth, a level keeps a loop's ranges for the next loop. They take a cache line for each thread.
const KEEPS_RANGES: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) struct LevelId {
    pub(crate) record: u32,
    pub(crate) depth: u32,
}

/// The bit of `Level::users` that stands for the level's opener.
const OPEN: usize = 1;
/// The contents have not been cleared. Whoever finds nothing else in the word may take this bit, and clear them.
const DIRTY: usize = 2;
/// The unit in which the other bits count visitors.
const VISITOR: usize = 4;

#[derive(Default)]
struct Contents {
    priority: Priority,
    ancestors: Vec<Place>,
    jobs: ScopeJobs,
    ranges: OnceBox<Ranges>,
}

pub(crate) struct Level {
    users: CachePadded<AtomicUsize>,
    /// For each priority, at most how many invitations are in its lane. They outlast a close, and then serve
    /// the next opener. It is negative if some were for a level that has since been freed.
    invitations: CachePadded<[AtomicI32; Priority::COUNT]>,
    /// 0 unless the level has a scope or a loop.
    pending: CachePadded<AtomicU64>,
    /// Numbers the level's loops, above a bit that is set until the last has proved long. It is only a hint,
    /// which the models need not explore.
    loops: std::sync::atomic::AtomicU32,
    pub(crate) halves: Halves,
    contents: UnsafeCell<Contents>,
}

// SAFETY: the contents are `Sync`, and are borrowed exclusively only while the level has no user.
unsafe impl Sync for Level {}

impl Default for Level {
    fn default() -> Self {
        Self {
            users: CachePadded::default(),
            invitations: CachePadded::default(),
            pending: CachePadded::default(),
            loops: Default::default(),
            halves: Halves::new(),
            contents: UnsafeCell::new(Contents::default()),
        }
    }
}

impl Level {
    /// For the thread that may open it. A visitor may have outstayed the last opener.
    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        // Acquire: pairs with the Release in `leave`.
        self.users.load(Acquire) == 0
    }

    /// Calls `f` with the level open, and with this much `pending`. All of its work must end before `f` does.
    ///
    /// # Safety
    ///
    /// The current thread has leased the level's stack (rule 1), and has just found that it `is_unused`.
    #[inline]
    pub(super) unsafe fn open(
        &self,
        (id, owner): (LevelId, &Arc<WaitList>),
        priority: Priority,
        origin: Origin<'_>,
        pending: u64,
        f: impl FnOnce(OpenLevel<'_>),
    ) {
        self.contents.with_mut(|contents| {
            // SAFETY: the level has no user, and only this thread can give it one (rules 1 and 2).
            let contents = unsafe { &mut *contents };
            contents.priority = priority;
            origin.write_ancestors(&mut contents.ancestors);
        });
        // Relaxed: the fence below follows.
        self.pending.store(pending, Relaxed);
        // Release: pairs with the Acquire in `visit`.
        self.users.fetch_add(OPEN | DIRTY, Release);
        // A thread that fences and then looks for work finds this level, or else is seen by its offers.
        fence(SeqCst);
        let _close = defer(|| {
            // Acquire: pairs with `leave`.
            match self
                .users
                .compare_exchange(OPEN | DIRTY, 0, Acquire, Relaxed)
            {
                // SAFETY: as above.
                Ok(_) => unsafe { self.clear(id) },
                Err(_) => self.leave(id, OPEN),
            }
        });
        let level = self;
        f(OpenLevel { id, level, owner });
    }

    /// Calls `f` and keeps the level from being reused meanwhile, unless it is closed.
    pub(super) fn visit<R>(
        &self,
        (id, owner): (LevelId, &Arc<WaitList>),
        f: impl FnOnce(OpenLevel<'_>) -> R,
    ) -> Option<R> {
        // Acquire: pairs with the Release in `open`. It is no compare-and-swap, since every worker may come
        // to a loop at once.
        let users = self.users.fetch_add(VISITOR, Acquire);
        let _leave = defer(|| self.leave(id, VISITOR));
        let level = self;
        (users & OPEN != 0).then(|| f(OpenLevel { id, level, owner }))
    }

    /// Stops being one of the level's users. The last clears it, so that an idle pool keeps nothing of a scope.
    fn leave(&self, id: LevelId, user: usize) {
        // Release: pairs with the Acquire below, and with the one at the end of `open`.
        let is_last = self.users.fetch_sub(user, Release) - user == DIRTY;
        if is_last
            && self
                .users
                .compare_exchange(DIRTY, VISITOR, Acquire, Relaxed)
                .is_ok()
        {
            // SAFETY: the level is closed, and this visitor keeps it from being opened (rules 2 and 3).
            unsafe { self.clear(id) };
            // Release: pairs with the Acquire in `is_unused`.
            self.users.fetch_sub(VISITOR, Release);
        }
    }

    /// # Safety
    ///
    /// No other thread uses the contents, or can begin to.
    #[inline]
    unsafe fn clear(&self, id: LevelId) {
        self.contents.with_mut(|contents| {
            // SAFETY: this thread has the contents to itself.
            let contents = unsafe { &mut *contents };
            contents.jobs.clear();
            if id.depth >= KEEPS_RANGES {
                contents.ranges.take();
            }
        });
    }

    /// Whether the level is worth a visit. A thread that must not miss any work fences first.
    #[inline]
    pub(super) fn may_have_work(&self) -> bool {
        // Relaxed: the visit orders all that is then used.
        self.halves.has_offers() || self.pending.load(Relaxed) > 0
    }

    pub(crate) fn note_new_loop(&self) {
        self.loops
            .store(self.loops.load(Relaxed).wrapping_add(2) | 1, Relaxed);
    }

    pub(crate) fn note_long_loop(&self) {
        let loops = self.loops.load(Relaxed);
        if loops & 1 == 1 {
            self.loops.store(loops - 1, Relaxed);
        }
    }

    /// A number for the level's loop, unless it has none or that has proved long.
    pub(crate) fn untried_loop(&self) -> Option<u32> {
        let has_loop = || (1..=u32::MAX.into()).contains(&self.pending.load(Relaxed));
        Some(self.loops.load(Relaxed)).filter(|loops| !UNDER_LOOM && loops & 1 == 1 && has_loop())
    }

    /// For a thread that has just offered work. Returns how many invitations it must queue, for the level
    /// to have as many as are `wanted`.
    #[inline]
    pub(crate) fn invite(&self, priority: Priority, wanted: i32) -> i32 {
        let invitations = &self.invitations[priority.index()];
        // SeqCst: pairs with the fence in `end_invitation`. The maximum only shares out the inviting.
        match invitations.load(SeqCst) < wanted {
            true => wanted - invitations.fetch_max(wanted, Relaxed),
            false => 0,
        }
    }

    /// Either the caller goes on to see an offer, or whoever made that offer sees one invitation fewer.
    pub(crate) fn end_invitation(&self, priority: Priority) {
        self.invitations[priority.index()].fetch_sub(1, Relaxed);
        // Pairs with the load in `invite`, and with the fence in `open`.
        fence(SeqCst);
    }
}

/// A level that will not be cleared during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct OpenLevel<'a> {
    pub(crate) id: LevelId,
    pub(crate) level: &'a Level,
    /// Where the level's owner sleeps.
    pub(crate) owner: &'a Arc<WaitList>,
}

impl<'a> OpenLevel<'a> {
    #[inline]
    fn contents(self) -> &'a Contents {
        // SAFETY: the level has a user throughout `'a`, so nobody changes the contents (rule 3).
        self.level.contents.with(|contents| unsafe { &*contents })
    }

    #[inline]
    pub(crate) fn priority(self) -> Priority {
        self.contents().priority
    }

    #[inline]
    pub(crate) fn ancestors(self) -> &'a [Place] {
        &self.contents().ancestors
    }

    #[inline]
    pub(crate) fn jobs(self) -> &'a ScopeJobs {
        &self.contents().jobs
    }

    #[inline]
    pub(crate) fn ranges(self) -> &'a OnceBox<Ranges> {
        &self.contents().ranges
    }

    #[inline]
    pub(crate) fn pending(self) -> Pending<'a> {
        let (count, owner) = (&*self.level.pending, self.owner);
        Pending { count, owner }
    }

    /// How many threads have come for the level's work, and have not left.
    pub(crate) fn visitors(self) -> usize {
        // Relaxed: this is only a hint.
        self.level.users.load(Relaxed) / VISITOR
    }

    pub(crate) fn invitations(self) -> u64 {
        // Relaxed: this is only a hint.
        self.level.invitations[self.priority().index()]
            .load(Relaxed)
            .max(0) as u64
    }

    pub(crate) fn place_of_half(self, index: usize) -> Place {
        Place {
            waiter: self.id.record as usize,
            address: ptr::from_ref(self.level).addr() + index,
            is_job: false,
        }
    }

    /// The place of the level's scope or loop.
    #[inline]
    pub(crate) fn place(self) -> Place {
        self.place_of_half(halves::CAPACITY)
    }

    /// Whether the waiter at `place` may take this level's work.
    pub(crate) fn descends_from(self, place: Place) -> bool {
        let is_it = |other: &Place| other.address == place.address;
        is_it(&self.place()) || self.ancestors().iter().any(is_it)
    }

    pub(crate) fn has_items(self) -> bool {
        self.ranges().get().is_some_and(|ranges| !ranges.is_empty())
    }

    pub(crate) fn has_work(self) -> bool {
        self.level.halves.has_offers() || !self.jobs().is_empty() || self.has_items()
    }
}
