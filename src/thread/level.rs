//! The levels on which threads offer work, and the chain of origins between them.
//!
//! # Access rules
//!
//! 1. Only the thread that has leased a stack's record opens and closes its levels.
//! 2. A level's jobs are used only through an [`OpenLevel`]. That comes from the level's opener, or
//!    from a [`Visit`], which can begin only while the level is open.
//! 3. A level is not cleared or opened again while it has a visitor. So if a visitor finds work, the
//!    level has been open throughout the visit, and so has every level on its chain of origins. What
//!    the visitor read of that chain is therefore true of the work that it takes.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::halves::{self, Halves};
use super::job_list::JobList;
use crate::base::append_vec::AppendVec;
use crate::base::priority::Priority;
use crate::base::sync::UnsafeCell;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence};
use crate::base::unwind::defer;
use crate::wait::wait_list::WaitList;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LevelId {
    pub(crate) record: u32,
    pub(crate) depth: u32,
}

/// A place from which work is stolen, and at which its owner waits: one half, or all of a level's jobs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) level: LevelId,
    slot: u8,
}

impl Place {
    pub(crate) fn half(level: LevelId, index: usize) -> Self {
        Self {
            level,
            slot: index as u8,
        }
    }

    pub(crate) fn jobs(level: LevelId) -> Self {
        Self::half(level, halves::CAPACITY)
    }
}

/// An `Option<Place>` in one word. Relaxed throughout: each user says what orders it.
#[derive(Default)]
pub(super) struct AtomicPlace(AtomicU64);

impl AtomicPlace {
    /// The record gets 24 bits, which is more threads than any system runs.
    fn encode(place: Option<Place>) -> u64 {
        place.map_or(0, |Place { level, slot }| {
            u64::from(level.record) << 40 | u64::from(level.depth) << 8 | u64::from(slot + 1)
        })
    }

    fn load(&self) -> Option<Place> {
        let word = self.0.load(Relaxed);
        let (record, depth) = ((word >> 40) as u32, (word >> 8) as u32);
        let slot = (word as u8).checked_sub(1)?;
        Some(Place {
            level: LevelId { record, depth },
            slot,
        })
    }

    pub(super) fn store(&self, place: Option<Place>) {
        self.0.store(Self::encode(place), Relaxed);
    }

    /// Clears the word if it holds `place`, and returns whether it did.
    pub(super) fn clear_if(&self, place: Place) -> bool {
        let word = Self::encode(Some(place));
        // SeqCst: this is one of the loads in `recruit`.
        self.0.load(SeqCst) == word && self.0.compare_exchange(word, 0, Relaxed, Relaxed).is_ok()
    }
}

/// The bit of `Level::users` that stands for the level's opener.
const OPEN: usize = 1;
/// The unit in which the other bits count visitors.
const VISITOR: usize = 2;

pub(crate) struct Level {
    users: AtomicUsize,
    /// `None` while the level is closed. `users` orders it for visitors (rule 3).
    origin: AtomicPlace,
    /// The priority of the level's work, as an index. `users` orders it for visitors (rule 3).
    priority: AtomicU8,
    /// For each priority, whether an invitation is in its queue. One outlasts a close, and then serves
    /// the next opener.
    is_invited: [AtomicBool; Priority::COUNT],
    pub(crate) halves: Halves,
    jobs: UnsafeCell<JobList>,
}

// SAFETY: `jobs` is `Sync`, and is borrowed exclusively only while the level has no user.
unsafe impl Sync for Level {}

impl Default for Level {
    fn default() -> Self {
        Self {
            users: AtomicUsize::new(0),
            origin: AtomicPlace::default(),
            priority: AtomicU8::new(0),
            is_invited: Default::default(),
            halves: Halves::new(),
            jobs: UnsafeCell::new(JobList::new()),
        }
    }
}

impl Level {
    /// `None` if the level is closed.
    pub(super) fn visit(&self, id: LevelId) -> Option<Visit<'_>> {
        let enter = |users| (users & OPEN != 0).then_some(users + VISITOR);
        // Acquire: pairs with the Release in `WorkStack::open`.
        self.users.fetch_update(Acquire, Relaxed, enter).ok()?;
        let (level, priority) = (
            self,
            Priority::from_index(self.priority.load(Relaxed).into()),
        );
        Some(Visit(OpenLevel {
            id,
            level,
            priority,
        }))
    }

    pub(crate) fn origin(&self) -> Option<Place> {
        self.origin.load()
    }

    /// For a thread that has just offered work. Returns whether it must queue an invitation.
    pub(crate) fn try_invite(&self, priority: Priority) -> bool {
        let is_invited = &self.is_invited[priority.index()];
        // SeqCst: pairs with the fence in `end_invitation`. The swap only picks one inviter.
        !is_invited.load(SeqCst) && !is_invited.swap(true, Relaxed)
    }

    /// Either the caller goes on to see an offer, or whoever made that offer invites again.
    pub(crate) fn end_invitation(&self, priority: Priority) {
        self.is_invited[priority.index()].swap(false, Relaxed);
        // Pairs with the load in `try_invite`, and with the fence in `WorkStack::open`.
        fence(SeqCst);
    }

    /// # Safety
    ///
    /// The caller has leased the level's stack, and the level has no user.
    unsafe fn clear(&self) {
        // SAFETY: only the caller can give the level a user again (rules 1 and 2).
        self.jobs.with_mut(|jobs| unsafe { (*jobs).clear() });
    }
}

/// One thread's levels, and the place where it sleeps while it waits for a thief.
#[derive(Default)]
pub(crate) struct WorkStack {
    /// No level at this depth or above is open. Relaxed throughout: see the fence in `open`.
    height: AtomicUsize,
    levels: AppendVec<CachePadded<Level>>,
    /// What the thread is asleep for, unless somebody has undertaken to wake it.
    pub(super) awaited: CachePadded<AtomicPlace>,
    pub(crate) sleeper: Arc<WaitList>,
}

impl WorkStack {
    pub(super) fn height(&self) -> u32 {
        self.height.load(Relaxed) as u32
    }

    pub(crate) fn level(&self, id: LevelId) -> &Level {
        self.levels.get_or_grow(id.depth as usize)
    }

    /// Calls `f` with a new level open, above all that are. All of its work must end before `f` does.
    ///
    /// # Safety
    ///
    /// The current thread has leased this stack's `record` (rule 1).
    pub(crate) unsafe fn open(
        &self,
        record: usize,
        priority: Priority,
        origin: Option<Place>,
        f: impl FnOnce(OpenLevel<'_>),
    ) {
        let height_before = self.height.load(Relaxed);
        let mut depth = height_before;
        // A visitor may have outstayed the last opener. Acquire: pairs with `Visit::drop`.
        while self.levels.get_or_grow(depth).users.load(Acquire) != 0 {
            depth += 1;
        }
        let level = self.levels.get_or_grow(depth);
        // SAFETY: this thread has the lease, and the level has no user.
        unsafe { level.clear() };
        level.origin.store(origin);
        level.priority.store(priority.index() as u8, Relaxed);
        // Release: pairs with the Acquire in `Level::visit`.
        level.users.store(OPEN, Release);
        self.height.store(depth + 1, Relaxed);
        // A thread that fences and then looks for work finds this level, or else is seen by its offers.
        fence(SeqCst);
        let _close = defer(|| {
            // The origins of closed levels could otherwise form a cycle.
            level.origin.store(None);
            self.height.store(height_before, Relaxed);
            // AcqRel: pairs with `Visit::drop`.
            if level.users.fetch_sub(OPEN, AcqRel) == OPEN {
                // SAFETY: this thread has the lease, and was the level's last user.
                unsafe { level.clear() };
            }
        });
        let (record, depth) = (record as u32, depth as u32);
        let id = LevelId { record, depth };
        f(OpenLevel {
            id,
            level,
            priority,
        });
    }
}

/// A level that will not be cleared during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct OpenLevel<'a> {
    pub(crate) id: LevelId,
    pub(crate) level: &'a Level,
    pub(crate) priority: Priority,
}

impl<'a> OpenLevel<'a> {
    #[inline]
    pub(crate) fn jobs(self) -> &'a JobList {
        // SAFETY: the level has a user throughout `'a`, so nobody calls `Level::clear`.
        self.level.jobs.with(|jobs| unsafe { &*jobs })
    }

    pub(crate) fn has_work(self) -> bool {
        self.level.halves.has_offers() || !self.jobs().is_empty()
    }
}

/// Keeps a level from being reused.
pub(crate) struct Visit<'a>(OpenLevel<'a>);

impl<'a> Visit<'a> {
    pub(crate) fn level(&self) -> OpenLevel<'_> {
        self.0
    }

    /// A stolen half keeps its level open, so it may outlast the visit.
    pub(crate) fn steal_half(&self) -> Option<halves::StolenHalf<'a>> {
        self.0.level.halves.steal()
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        // Release: pairs with the Acquires in `WorkStack::open`.
        self.0.level.users.fetch_sub(VISITOR, Release);
    }
}
