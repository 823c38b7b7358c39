//! One thread's way through a loop, with no chunk size to choose.
//!
//! | Unit | Is | Costs |
//! |---|---|---|
//! | A range | the thread's share, from which others can steal | a shared write |
//! | A piece | the front of that, which is private: a few microseconds of items | a read of the clock |
//! | A chunk | up to 32 items of the piece, and fewer near the loop's end | a few loads |
//!
//! A piece leaves something in the range, so an empty range means that a thief has been. If the piece is then
//! taking longer than it should, its items have turned slow, and the thread hands the rest back.

use std::ops::Range;
use std::ptr::NonNull;
use std::time::{Duration, Instant};
use std::{hint, mem};

use super::frame::{with_link, with_link_under};
use super::pace::{Pace, taper};
use super::pool::Pool;
use super::thief::Thief;
use crate::base::priority::Priority;
use crate::base::sync::UNDER_LOOM;
use crate::base::unwind;
use crate::thread::atomic_range::AtomicRange;
use crate::thread::level::{Level, OpenLevel};
use crate::thread::lineage::{Lineage, Link};
use crate::thread::ranges::{MAX_CHUNK, Ranges, cut_near};
use crate::wait::spin;

/// The most items in one call of `run_loop`.
pub(crate) const MAX_LOOP_LEN: u32 = 1 << 31;

/// How long a thread waits before it takes items that another is about to run. If they are gone by then, they
/// were not worth the cache misses.
const HOLD_BACK: Duration = Duration::from_micros(3);

/// How many short loops in a row an invited worker watches before it goes to the next one anyway.
const MAX_WATCHED: usize = 32;

/// Whether the compiler may know the length of a whole chunk. If it does, it unrolls the chunk, which suits a
/// reduction. But it vectorises writes that might overlap reads only in a loop that it has not unrolled.
#[derive(Clone, Copy)]
pub(crate) enum ChunkLen {
    Known,
    Hidden,
}

/// What a helper needs of the caller's stack.
struct Loop<'a> {
    body: &'a (dyn Fn(&mut LoopCursor<'_>) + Sync),
    lineage: Lineage<'a>,
}

impl Pool {
    /// Calls `body` on this thread and on each that helps, until all indexes below `len` have been handed out.
    /// It must use its cursor up, and must not unwind. Returns whether the loop was stopped.
    pub(crate) fn run_loop(
        &self,
        priority: Priority,
        len: u32,
        body: &(dyn Fn(&mut LoopCursor<'_>) + Sync),
    ) -> bool {
        assert!((1..=MAX_LOOP_LEN).contains(&len));
        self.with_frame(priority, len.into(), |frame| {
            let (open, ranges) = (frame.open, frame.open.ranges().get_or_init(Ranges::default));
            let (record, is_free) = (open.id.record as usize, false);
            // An unwind would free what the helpers are using.
            unwind::forbid(|| {
                with_link(Link::Flag(ranges.stop_flag()), |lineage| {
                    open.level.note_new_loop();
                    let shared = Loop { body, lineage };
                    ranges.begin(len, self.width() as u32, NonNull::from(&shared).cast());
                    let mut cursor = LoopCursor::new(self, open, ranges, Thief { record, is_free });
                    if cursor.take_piece() {
                        body(&mut cursor);
                        open.pending().release(cursor.taken.into());
                    }
                    frame.wait_for_pending();
                });
            });
            ranges.stop_flag().is_raised()
        })
    }

    /// For a worker that has an invitation to this level. Waits while the level has one short loop after another,
    /// which then need invite nobody else.
    pub(super) fn let_short_loops_pass(&self, level: &Level) {
        let mut watched = None;
        for _ in 0..MAX_WATCHED {
            let untried = level.untried_loop();
            if untried.is_none() || untried == watched || watched.is_some() && self.lanes.span() > 0
            {
                return;
            }
            watched = untried;
            hold_back(|| false);
        }
    }

    /// Runs items of the level's loop. Returns whether it had any.
    pub(super) fn help_with_loop(&self, open: OpenLevel<'_>, thief: Thief) -> bool {
        let Some(ranges) = open.ranges().get() else {
            return false;
        };
        let mut cursor = LoopCursor::new(self, open, ranges, thief);
        if !cursor.take_piece() {
            return false;
        }
        // SAFETY: the cursor has items, so the caller of `run_loop` waits until the `release` below.
        let Loop { body, lineage } = *unsafe { &*ranges.body().cast::<Loop<'_>>() };
        self.run_stolen(open, &[open.place()], || {
            with_link_under(lineage, Link::Flag(ranges.stop_flag()), |_| {
                body(&mut cursor)
            });
        });
        open.pending().release(cursor.taken.into());
        true
    }
}

fn hold_back(is_over: impl Fn() -> bool) {
    let start = Instant::now();
    while !UNDER_LOOM && !is_over() && start.elapsed() < HOLD_BACK {
        spin::pause();
    }
}

/// Hands out a loop's indexes to one thread, in *runs* of adjacent chunks. Each index goes to one thread, once.
pub(crate) struct LoopCursor<'a> {
    pool: &'a Pool,
    open: OpenLevel<'a>,
    ranges: &'a Ranges,
    own: &'a AtomicRange,
    thief: Thief,
    /// What is left of the piece.
    piece: Range<u32>,
    /// How many items were in the range, or unclaimed, when the piece was taken.
    beyond: u32,
    /// How many indexes this thread has taken, and not handed back.
    taken: u32,
    pace: Pace,
}

impl<'a> LoopCursor<'a> {
    fn new(pool: &'a Pool, open: OpenLevel<'a>, ranges: &'a Ranges, thief: Thief) -> Self {
        Self {
            pool,
            open,
            ranges,
            own: ranges.of_thread(thief.record),
            thief,
            piece: 0..0,
            beyond: 0,
            taken: 0,
            pace: Pace::UNKNOWN,
        }
    }

    /// The index of the current thread's record.
    pub(crate) fn record(&self) -> usize {
        self.thief.record
    }

    /// Makes every thread start no more chunks, and raises `is_cancelled` in the loop's items.
    pub(crate) fn stop(&self) {
        self.ranges.stop_flag().raise();
    }

    #[inline]
    fn is_stopped(&self) -> bool {
        self.ranges.stop_flag().is_raised()
    }

    /// The first index of the next run, if there is one.
    #[inline]
    pub(crate) fn next_run(&self) -> Option<u32> {
        (!self.piece.is_empty() && !self.is_stopped()).then_some(self.piece.start)
    }

    /// Passes `value` through `step` with the start and length of each chunk of that run.
    /// Also returns the index after the run's last.
    #[inline]
    pub(crate) fn try_fold_run<T, E>(
        &mut self,
        whole: ChunkLen,
        mut value: T,
        mut step: impl FnMut(T, u32, u32) -> Result<T, E>,
    ) -> Result<(T, u32), E> {
        let (own, stop, lanes) = (self.own, self.ranges.stop_flag(), &self.pool.lanes);
        let may_leave = self.thief.is_free;
        let whole_len = match whole {
            ChunkLen::Known => MAX_CHUNK,
            ChunkLen::Hidden => hint::black_box(MAX_CHUNK),
        };
        let is_disturbed =
            || own.is_empty() || stop.is_raised() || may_leave && lanes.has_priorities();
        loop {
            let mut next = self.piece.start;
            let whole_end = next + self.whole_chunks() * MAX_CHUNK;
            if next == whole_end {
                let (start, len) = (next, self.short_chunk());
                next += len;
                self.piece.start = next;
                value = step(value, start, len)?;
            }
            // Quick items spend their time here.
            while next < whole_end {
                next += MAX_CHUNK;
                self.piece.start = next;
                value = step(value, next - MAX_CHUNK, whole_len)?;
                if is_disturbed() {
                    break;
                }
            }
            if (self.piece.is_empty() || is_disturbed()) && !self.look_up() {
                return Ok((value, next));
            }
        }
    }

    /// Indexes that are not to be run, if the loop has been stopped.
    pub(crate) fn next_unwanted(&mut self) -> Option<Range<u32>> {
        if !self.is_stopped() {
            return None;
        }
        if !self.piece.is_empty() {
            return Some(mem::take(&mut self.piece));
        }
        let claim = || self.ranges.claim(MAX_LOOP_LEN);
        let rest = claim().or_else(|| self.ranges.steal_whole(self.thief.record))?;
        self.taken += rest.len() as u32;
        Some(rest)
    }

    /// How many chunks of `MAX_CHUNK` come next. They start at multiples of that, and stop short of the loop's end.
    #[inline]
    fn whole_chunks(&self) -> u32 {
        let len = self.piece.len() as u32;
        match self.piece.start % MAX_CHUNK {
            0 => len.min((len + self.beyond).saturating_sub(MAX_CHUNK)) / MAX_CHUNK,
            _ => 0,
        }
    }

    /// The length of the next chunk, if that is not whole.
    #[inline]
    fn short_chunk(&self) -> u32 {
        let len = self.piece.len() as u32;
        let longest = len.min(MAX_CHUNK - self.piece.start % MAX_CHUNK);
        match len + self.beyond {
            left if left < 2 * MAX_CHUNK => longest.min(taper(left)),
            _ => longest,
        }
    }

    /// Sees to whatever has happened since the last chunk. Returns whether the run goes on.
    #[inline(never)]
    fn look_up(&mut self) -> bool {
        let next = self.piece.start;
        if self.is_stopped() {
            return false;
        }
        if self.thief.is_free && self.pool.is_needed_elsewhere(self.open.priority()) {
            self.hand_back();
            self.pool.recruit_for_rest(self.open, 0);
            return false;
        }
        if self.piece.is_empty() {
            self.measure();
        } else if self.own.is_empty() && self.pace.is_late() {
            self.hand_back();
            self.invite(1);
            self.pace.restart();
        } else {
            return true;
        }
        self.take_piece() && self.piece.start == next
    }

    /// For the end of a piece. Invites as many workers as the rest of the loop is worth.
    fn measure(&mut self) {
        if self.beyond == 0 {
            return;
        }
        let left = self.own.load().len() as u32 + self.ranges.unclaimed();
        let workers = self.pace.end_piece(left).min(left);
        if let Some(is_quick) = self.pace.is_quick() {
            self.ranges.set_quick(is_quick);
        }
        if workers > 0 {
            self.open.level.note_long_loop();
            self.invite(workers as usize);
        }
    }

    fn invite(&self, wanted: usize) {
        let useful = self.pool.useful_helpers(self.open, self.ranges, wanted);
        self.pool.recruit(self.open, useful, false);
    }

    fn hand_back(&mut self) {
        let rest = mem::take(&mut self.piece);
        if !rest.is_empty() {
            // The range starts where the piece ends, since only this thread moves its start.
            self.own.update(|range| Some(rest.start..range.end));
            self.taken -= rest.len() as u32;
        }
        self.pace = Pace::UNKNOWN;
        self.ranges.set_quick(false);
    }

    /// Returns false if the loop has no items left to take.
    fn take_piece(&mut self) -> bool {
        let mut has_offered = self.taken == 0;
        loop {
            let unclaimed = self.ranges.unclaimed();
            let shorten = |range: Range<u32>| {
                let len = self.pace.piece_len(range.len() as u32 + unclaimed);
                let last = range.clone().next_back()?;
                let end = cut_near(&range, range.start + len).min(last);
                Some(end.max(range.start + 1)..range.end)
            };
            if let Some((before, after)) = self.own.update(shorten) {
                self.piece = before.start..after.start;
                self.beyond = after.len() as u32 + unclaimed;
                if has_offered {
                    self.recruit(after.len());
                    // That may have woken a worker, which is no measure of the items.
                    self.pace.restart();
                }
                self.taken += self.piece.len() as u32;
                self.pace.len = self.piece.len() as u32;
                return true;
            }
            let Some(range) = self.find_range(unclaimed > 0) else {
                return false;
            };
            self.own.update(|_| Some(range.clone()));
            has_offered = true;
        }
    }

    /// For a thread that has just come to the loop, or has filled its range, which now has this many items.
    fn recruit(&self, in_range: usize) {
        if self.taken == 0 {
            // Its first item may be slow, and so may the caller's, so nobody can wait to measure.
            let more = in_range + self.ranges.unclaimed_shares() as usize;
            self.pool.recruit_for_rest(self.open, more);
        } else if in_range > 0 {
            self.invite(1);
        }
    }

    fn find_range(&mut self, may_claim: bool) -> Option<Range<u32>> {
        if let Some(range) = may_claim
            .then(|| self.ranges.claim(self.pace.wanted))
            .flatten()
        {
            return Some(range);
        }
        let (ranges, record) = (self.ranges, self.thief.record);
        if ranges.is_empty() {
            return None;
        }
        let plenty = self.pace.items_in(2 * HOLD_BACK);
        // Their owner may have left these behind because they are slow.
        self.pace = Pace::UNKNOWN;
        ranges.steal_half(record, plenty).or_else(|| {
            hold_back(|| ranges.is_empty());
            ranges.steal_half(record, 1)
        })
    }
}
