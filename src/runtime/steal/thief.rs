//! Steals work: for an idle worker that has an invitation, or for a thread that waits for a thief.

use std::sync::Arc as StdArc;

use super::frame::{self, Frame};
use super::halves::StolenHalf;
use super::level::{Place, Visit};
use super::recruit::{recruit_for_rest, stacks};
use crate::deadline::Deadline;
use crate::job::{Job, LevelId};
use crate::priority::Priority;
use crate::queue::Cursor;
use crate::runtime::queue_ref::QueueRef;
use crate::runtime::shared::Shared;
use crate::runtime::stack::nest;
use crate::sync::Arc;
use crate::wait_list::WaitList;
use crate::{spin, unwind};

/// For a worker that has taken an invitation. Runs one half, or gives one job to `run_job`.
pub(in super::super) fn accept_invitation(
    pool: &Arc<Shared>,
    id: LevelId,
    priority: Priority,
    run_job: impl FnOnce(Job),
) {
    stacks(pool).level(id).end_invitation(priority);
    let Some(visit) = stacks(pool).visit(id) else {
        return;
    };
    if let Some(half) = visit.steal_half() {
        return run_half(pool, visit, half);
    }
    let queue = QueueRef::nested(pool, visit.level());
    if let Some(job) = queue.pop(&mut Cursor::new()) {
        queue.note_taken();
        run_stolen(pool, visit, Place::jobs(id), || run_job(job));
    }
}

fn run_half(pool: &Arc<Shared>, visit: Visit<'_>, half: StolenHalf<'_>) {
    let id = visit.level().id;
    let from = Place::half(id, half.index());
    // SAFETY: `run_stolen` calls this on a new frame, having offered the halves of the one before.
    run_stolen(pool, visit, from, || unsafe { half.run() });
    let owner = &stacks(pool).stack(id).sleeper;
    if owner.has_waiters() {
        owner.notify_all();
    }
}

fn run_stolen(pool: &Arc<Shared>, visit: Visit<'_>, from: Place, work: impl FnOnce()) {
    recruit_for_rest(pool, visit.level());
    let priority = visit.level().priority;
    drop(visit);
    let mut work = Some(work);
    frame::enter(pool, priority, Some(from), &mut |_| {
        work.take().into_iter().for_each(|work| work())
    });
}

impl<'a> Frame<'a> {
    /// Pops the newest half. Returns true if the caller is to run it, and false once a thief has.
    #[inline]
    pub(crate) fn pop(&self, index: usize) -> bool {
        self.pop_private(index) || self.take_back_or_wait(index)
    }

    #[cold]
    #[inline(never)]
    fn take_back_or_wait(&self, index: usize) -> bool {
        let is_back = self.halves().take_back(index);
        if !is_back {
            self.wait(Place::half(self.open.id, index), || {
                self.halves().is_finished(index)
            });
            self.halves().clear_finished(index);
        }
        self.pop_offered(index);
        is_back
    }

    /// The queue for the jobs of a scope that has this frame to itself.
    pub(crate) fn queue(&self) -> QueueRef<'a> {
        QueueRef::nested(self.pool, self.open)
    }

    /// Runs the jobs in [`queue`](Self::queue), until it is empty.
    pub(crate) fn run_jobs(&self) {
        let mut cursor = Cursor::new();
        let queue = self.queue();
        while queue.help_with(|| queue.pop(&mut cursor), Job::run_once) {}
    }

    /// What must be notified when the condition of `wait_for_jobs` comes true.
    pub(crate) fn sleeper(&self) -> StdArc<WaitList> {
        StdArc::clone(&stacks(self.pool).stack(self.open.id).sleeper)
    }

    /// Helps with this frame's jobs and what descends from them, until they `have_ended`.
    pub(crate) fn wait_for_jobs(&self, have_ended: impl Fn() -> bool) {
        self.wait(Place::jobs(self.open.id), have_ended);
    }

    fn wait(&self, place: Place, has_ended: impl Fn() -> bool) {
        let should_wake = || has_ended() || self.find_descendant(place).is_some();
        // An unwind would free what the thief is using.
        unwind::forbid(|| {
            while !has_ended() {
                match self.find_descendant(place) {
                    Some(visit) if visit.level().id == self.open.id => self.run_jobs(),
                    Some(visit) => self.help(visit),
                    None if spin::until(Deadline::NEVER, should_wake) => {}
                    None => stacks(self.pool).sleep(place, should_wake),
                }
            }
        });
    }

    /// A level that has work and descends from `place`. The frame's own level comes first.
    fn find_descendant(&self, place: Place) -> Option<Visit<'a>> {
        let stacks = stacks(self.pool);
        let descends = |&id: &LevelId| stacks.ancestors(id).any(|ancestor| ancestor == place);
        let others = stacks
            .level_ids()
            .filter(|id| id.stack != self.open.id.stack);
        // The first check spares strangers a visit. Only the second one counts.
        let candidates = [self.open.id].into_iter().chain(others).filter(descends);
        let mut visits = candidates.filter_map(|id| stacks.visit(id));
        visits.find(|visit| visit.level().has_work() && descends(&visit.level().id))
    }

    fn help(&self, visit: Visit<'_>) {
        let pool = self.pool;
        if let Some(half) = visit.steal_half() {
            return pool.as_working(|| nest(|| run_half(pool, visit, half)));
        }
        let (queue, id) = (QueueRef::nested(pool, visit.level()), visit.level().id);
        let run = |job| {
            // The job keeps its level open, so a second visit cannot fail.
            let visit = stacks(pool).visit(id).expect("the level is open");
            run_stolen(pool, visit, Place::jobs(id), || Job::run_once(job));
        };
        queue.help_with(|| queue.pop(&mut Cursor::new()), run);
    }
}
