//! Takes work from another thread's level: a part of its loop, a half or a job.

use super::end::{Fate, Taken, Waited};
use super::pool::Pool;
use super::recruit::Invitation;
use crate::lane::Lane;
use crate::queue::Cursor;
use crate::thread::level::OpenLevel;
use crate::thread::place::{Origin, Place};
use crate::thread::stack::nest;

#[derive(Clone, Copy)]
pub(super) struct Thief {
    pub(super) record: usize,
    /// Whether it is a worker with nothing else under way, which can therefore leave for urgent work.
    pub(super) is_free: bool,
}

impl Pool {
    /// Returns whether the level still had work.
    pub(super) fn accept_invitation(&self, Invitation(id): Invitation, lane: &Lane) -> bool {
        let (levels, depth) = (self.records.levels(id.record as usize), id.depth as usize);
        self.let_short_loops_pass(levels.get(depth));
        levels.get(depth).end_invitation(lane.priority);
        let record = self.own_record().expect("a worker has a record");
        let is_free = true;
        levels.visit(depth, |open| self.steal(open, Thief { record, is_free })) == Some(true)
    }

    /// Runs some of the work of a level that the thief is visiting. Returns whether there was any.
    pub(super) fn steal(&self, open: OpenLevel<'_>, thief: Thief) -> bool {
        self.as_working(|| {
            nest(|| {
                self.help_with_loop(open, thief)
                    || self.steal_half(open, thief)
                    || self.steal_job(open, thief)
            })
        })
    }

    /// Calls `work` on a new level, which descends from these places of `victim`.
    pub(super) fn run_stolen(&self, victim: OpenLevel<'_>, places: &[Place], work: impl FnOnce()) {
        let ancestors = victim.ancestors();
        self.with_thiefs_frame(victim.priority(), Origin { places, ancestors }, work);
    }

    fn steal_half(&self, open: OpenLevel<'_>, thief: Thief) -> bool {
        let Some(half) = open.level.halves.steal(thief.record) else {
            return false;
        };
        self.recruit_for_rest(open, 0);
        // SAFETY: a new frame has no private half, and those of the one before have been offered.
        self.run_stolen(open, &[open.place_of_half(half.index())], || unsafe {
            half.run()
        });
        if open.owner.has_waiters() {
            open.owner.notify_all();
        }
        true
    }

    /// Runs a job, and then those that this thread has spawned.
    fn steal_job(&self, open: OpenLevel<'_>, thief: Thief) -> bool {
        if self.is_discarding() {
            self.end_all_nested(Fate::Discard, open);
            return false;
        }
        let (jobs, Thief { record, is_free }) = (open.jobs(), thief);
        let own = || Some((jobs.deque(record)?.pop()?, record));
        let in_order = || {
            Some((
                jobs.in_order.pop(&mut Cursor::default())?,
                open.place().waiter,
            ))
        };
        let Some((job, spawner)) = own().or_else(in_order).or_else(|| jobs.steal(record)) else {
            return false;
        };
        self.recruit_for_rest(open, jobs.deque(spawner).map_or(0, |deque| deque.len()));
        open.pending().as_runner(|| {
            self.run_stolen(
                open,
                &[Place::job(spawner, job.address()), open.place()],
                || {
                    self.run_inside(&mut Taken::new(job, Waited::Nested));
                },
            );
            if jobs.deque(record).is_some_and(|deque| deque.len() > 0) {
                self.run_stolen(open, &[open.place()], || {
                    self.run_own_jobs(open, record, is_free)
                });
            }
        });
        true
    }
}
