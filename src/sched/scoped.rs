//! The jobs that wait on a scope's level: how they get there, and how their own threads take them.

use super::end::{Fate, Taken, Waited};
use super::pool::Pool;
use crate::base::error::JobFault;
use crate::base::priority::Priority;
use crate::queue::{Cursor, EntryId};
use crate::store::job::{Job, Work};
use crate::thread::counts::Event;
use crate::thread::level::OpenLevel;
use crate::thread::pending::OWNERS_CREDIT;
use crate::thread::place::Origin;

/// After this many jobs from its deque, a worker lets other work of the same priority have a turn.
const JOBS_PER_TURN: u64 = 64;

impl Pool {
    /// Calls `f` with a level for a scope whose owner does not help, and so is no guest of the pool.
    pub(crate) fn with_outside_level<R>(
        &self,
        priority: Priority,
        f: impl FnOnce(OpenLevel<'_>) -> R,
    ) -> R {
        let mut output = None;
        let call = |open: OpenLevel<'_>| {
            open.jobs()
                .note_lane_entries(self.lanes.get(priority).tail().pushed);
            output = Some(f(open));
        };
        // SAFETY: this thread has leased the record.
        self.with_record(self.role(), |record| unsafe {
            (self.records.levels(record)).open(priority, Origin::NONE, OWNERS_CREDIT, call);
        });
        output.expect("`open` calls its function")
    }

    /// Adds a job to a scope's level: to the current thread's deque if it is `depth_first`, and otherwise in
    /// order. The scope's owner, or else the current thread, counts as busy. The job needs no room, and is
    /// published by a `SeqCst` read-modify-write. There is no entry if a discard has dropped it at once.
    #[inline]
    pub(crate) fn push_nested(
        &self,
        open: OpenLevel<'_>,
        job: impl Work,
        depth_first: bool,
    ) -> Option<EntryId> {
        if self.is_discarding() {
            self.record(Event::Cancelled);
            self.abort(Job::new(job), JobFault::Discarded);
            return None;
        }
        self.record(Event::Nested);
        let entry = match depth_first.then(|| self.own_record()).flatten() {
            // SAFETY: the record is this thread's.
            Some(record) => unsafe { open.jobs().push_own(record, job) },
            None => open.jobs().in_order.push(job),
        };
        self.recruit(open, 1, true);
        self.grow_if_due();
        if self.lanes.lifecycle.is_discarding_after_push() {
            self.end_all_nested(Fate::Discard, open);
        }
        Some(entry)
    }

    /// As `end`, for the task that has this address and was pushed at this entry of a level.
    #[inline]
    pub(crate) fn end_nested(
        &self,
        fate: Fate,
        open: OpenLevel<'_>,
        entry: EntryId,
        address: usize,
    ) -> bool {
        self.end(fate, || {
            Some(Taken::new(
                open.jobs().remove(entry, address)?,
                Waited::Nested,
            ))
        })
    }

    /// As `end`, for any job of a level. A thread that runs jobs takes its own newest first.
    pub(crate) fn end_one_nested(&self, fate: Fate, open: OpenLevel<'_>) -> bool {
        let own = || open.jobs().deque(self.own_record()?)?.pop();
        self.end(fate, || {
            let job = own().or_else(|| open.jobs().take_any(&mut Cursor::default()))?;
            Some(Taken::new(job, Waited::Nested))
        })
    }

    /// As `end`, for each job of a level in turn, until it has none.
    pub(crate) fn end_all_nested(&self, fate: Fate, open: OpenLevel<'_>) {
        let mut cursor = Cursor::default();
        while self.end(fate, || {
            Some(Taken::new(
                open.jobs().take_any(&mut cursor)?,
                Waited::Nested,
            ))
        }) {}
    }

    /// Runs the jobs in the current thread's deque, newest first. A worker that `is_free` leaves them to the
    /// level's invitation if it is needed elsewhere, or has had its turn.
    #[inline]
    pub(crate) fn run_own_jobs(&self, open: OpenLevel<'_>, record: usize, is_free: bool) {
        let Some(deque) = open.jobs().deque(record) else {
            return;
        };
        for count in 1.. {
            let has_had_turn = || count % JOBS_PER_TURN == 0 && self.has_other_entries(open);
            let take = || Some(Taken::new(deque.pop()?, Waited::Nested));
            if is_free && (self.is_needed_elsewhere(open.priority()) || has_had_turn())
                || !self.end(Fate::Help, take)
            {
                return;
            }
        }
    }

    /// Whether the lane may have entries that are not this scope's. Leaving for the scope's own would unfold
    /// it breadth first.
    fn has_other_entries(&self, open: OpenLevel<'_>) -> bool {
        let lane = self.lanes.get(open.priority());
        lane.span() > open.invitations() && lane.tail().pushed > open.jobs().lane_entries()
    }

    /// For the owner of a nested scope. Runs the body's jobs in order, each followed by those that it spawns.
    #[inline]
    pub(crate) fn run_body_jobs(&self, open: OpenLevel<'_>) {
        let (record, mut cursor) = (open.id.record as usize, Cursor::default());
        let mut take = || {
            let own = open.jobs().deque(record).and_then(|deque| deque.pop());
            let job = own.or_else(|| open.jobs().in_order.pop(&mut cursor))?;
            Some(Taken::new(job, Waited::Nested))
        };
        open.pending()
            .as_runner(|| while self.end(Fate::Help, &mut take) {});
    }
}
