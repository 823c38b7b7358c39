//! Takes work from a level: for an idle worker that has an invitation, for the level's owner, or for a thread
//! that waits for a thief.

use std::sync::Arc;

use super::end::{Fate, Taken, Waited};
use super::frame::Frame;
use super::pool::Pool;
use super::recruit::Invitation;
use crate::base::deadline::Deadline;
use crate::base::error::JobFault;
use crate::base::unwind;
use crate::lane::Lane;
use crate::queue::{Cursor, EntryId};
use crate::store::job::Job;
use crate::thread::counts::Event;
use crate::thread::halves::StolenHalf;
use crate::thread::level::{LevelId, OpenLevel, Place, Visit};
use crate::thread::stack::nest;
use crate::wait::spin;
use crate::wait::wait_list::WaitList;

impl Pool {
    /// Adds a job to a nested scope, whose owner counts as busy. It needs no room, and is published by a
    /// `SeqCst` read-modify-write. There is no entry if a discard has dropped it at once.
    pub(crate) fn push_nested(&self, level: OpenLevel<'_>, job: Job) -> Option<EntryId> {
        if self.is_discarding() {
            self.record(Event::Cancelled);
            self.abort(job, JobFault::Discarded);
            return None;
        }
        self.record(Event::Kept);
        self.record(Event::Nested);
        let entry = level.jobs().push(job);
        self.recruit(level, true);
        self.grow_if_due();
        if self.lanes.lifecycle.is_discarding_after_push() {
            self.end_all_nested(Fate::Discard, level);
        }
        Some(entry)
    }

    /// As `end`, for the job at this entry of a nested scope.
    #[inline]
    pub(crate) fn end_nested(&self, fate: Fate, level: OpenLevel<'_>, entry: EntryId) -> bool {
        self.end(fate, || {
            Some(Taken::new(level.jobs().remove(entry)?, Waited::Nested))
        })
    }

    /// As `end`, for each job of a nested scope in turn, until it has none.
    #[inline]
    pub(crate) fn end_all_nested(&self, fate: Fate, level: OpenLevel<'_>) {
        let mut cursor = Cursor::default();
        while self.end(fate, || {
            Some(Taken::new(level.jobs().pop(&mut cursor)?, Waited::Nested))
        }) {}
    }

    pub(super) fn accept_invitation(&self, Invitation(id): Invitation, lane: &Lane) {
        self.records
            .stack_of(id)
            .level(id)
            .end_invitation(lane.priority);
        if let Some(visit) = self.records.visit(id) {
            self.steal(visit);
        }
    }

    /// Runs one half or one job of the level, on a new level that descends from it.
    fn steal(&self, visit: Visit<'_>) {
        let OpenLevel { id, priority, .. } = visit.level();
        if let Some(half) = visit.steal_half() {
            return self.as_working(|| nest(|| self.run_half(visit, half)));
        }
        let take = || {
            let job = visit.level().jobs().pop(&mut Cursor::default())?;
            self.recruit_for_rest(visit.level());
            drop(visit);
            Some(Taken::new(job, Waited::Nested))
        };
        self.with_frame(priority, Some(Place::jobs(id)), |_| {
            self.end(Fate::Help, take)
        });
    }

    fn run_half(&self, visit: Visit<'_>, half: StolenHalf<'_>) {
        let OpenLevel { id, priority, .. } = visit.level();
        self.recruit_for_rest(visit.level());
        drop(visit);
        // SAFETY: a new frame has no private half, and those of the one before have been offered.
        self.with_frame(priority, Some(Place::half(id, half.index())), |_| unsafe {
            half.run()
        });
        let owner = &self.records.stack_of(id).sleeper;
        if owner.has_waiters() {
            owner.notify_all();
        }
    }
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

    /// What must be notified when the condition of `wait` comes true.
    pub(crate) fn sleeper(&self) -> Arc<WaitList> {
        Arc::clone(&self.pool.records.stack_of(self.open.id).sleeper)
    }

    /// Helps with the work at `place` and what descends from it, until that `has_ended`.
    pub(crate) fn wait(&self, place: Place, has_ended: impl Fn() -> bool) {
        let should_wake = || has_ended() || self.find_descendant(place).is_some();
        // An unwind would free what the thief is using.
        unwind::forbid(|| {
            while !has_ended() {
                match self.find_descendant(place) {
                    Some(visit) if visit.level().id == self.open.id => {
                        self.pool.end_all_nested(Fate::Help, self.open);
                    }
                    Some(visit) => self.pool.steal(visit),
                    None if spin::until(Deadline::NEVER, should_wake) => {}
                    None => self.pool.records.sleep(place, should_wake),
                }
            }
        });
    }

    /// A level that has work and descends from `place`. The frame's own level comes first.
    fn find_descendant(&self, place: Place) -> Option<Visit<'a>> {
        let records = &self.pool.records;
        let descends = |&id: &LevelId| records.ancestors(id).any(|ancestor| ancestor == place);
        let others = records
            .level_ids()
            .filter(|id| id.record != self.open.id.record);
        // The first check spares strangers a visit. Only the second one counts.
        let candidates = [self.open.id].into_iter().chain(others).filter(descends);
        let mut visits = candidates.filter_map(|id| records.visit(id));
        visits.find(|visit| visit.level().has_work() && descends(&visit.level().id))
    }
}
