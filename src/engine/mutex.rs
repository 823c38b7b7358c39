//! The classic engine: one `Mutex` round a deque for each priority, one `Condvar`, and a notification per job.

use std::iter;
use std::ops::RangeInclusive;

use super::fairness::Fairness;
use super::{EntryId, Popped, TRIM_DELAY, Tail};
use crate::deadline::Deadline;
use crate::job::Job;
use crate::priority::Priority;
use crate::sparse_deque::SparseDeque;
use crate::sync::{Condvar, Mutex};

#[derive(Default)]
struct State {
    queues: [SparseDeque<Job>; Priority::COUNT],
    pushed: u64,
}

impl State {
    fn queue(&mut self, priority: Priority) -> &mut SparseDeque<Job> {
        &mut self.queues[priority.index()]
    }

    fn push(&mut self, job: &mut Option<Job>, priority: Priority) -> EntryId {
        let number = self.pushed;
        self.pushed += 1;
        (self.queue(priority)).push(number, job.take().expect("nothing to push"));
        EntryId::new(number)
    }

    fn len(&self) -> u64 {
        self.queues.iter().map(|queue| queue.len() as u64).sum()
    }

    fn trim(&mut self) {
        self.queues.iter_mut().for_each(SparseDeque::shrink);
    }
}

pub(crate) struct Engine {
    state: Mutex<State>,
    has_job: Condvar,
}

impl Engine {
    pub(super) fn new() -> Self {
        Self {
            state: Mutex::new(State::default()),
            has_job: Condvar::new(),
        }
    }

    /// An empty deque costs nothing, so all three exist from the start.
    pub(super) fn enable_priorities(&self) {}

    pub(super) fn consumer(&self) -> Consumer<'_> {
        Consumer {
            engine: self,
            fairness: Fairness::default(),
        }
    }

    pub(super) fn push(
        &self,
        job: &mut Option<Job>,
        priority: Priority,
        is_open: impl Fn() -> bool,
    ) -> Option<EntryId> {
        let mut state = self.state.lock();
        let entry = is_open().then(|| state.push(job, priority))?;
        drop(state);
        self.has_job.notify_one();
        Some(entry)
    }

    pub(super) fn push_many(
        &self,
        jobs: &mut [Option<Job>],
        priority: Priority,
        is_open: impl Fn() -> bool,
    ) -> usize {
        let mut state = self.state.lock();
        if !is_open() {
            return 0;
        }
        jobs.iter_mut()
            .for_each(|job| _ = state.push(job, priority));
        drop(state);
        match jobs.len() {
            1 => self.has_job.notify_one(),
            _ => self.has_job.notify_all(),
        }
        jobs.len()
    }

    pub(super) fn flush(&self) {
        drop(self.state.lock());
    }

    pub(super) fn remove(&self, priority: Priority, entry: EntryId) -> Option<Job> {
        self.state.lock().queue(priority).remove(entry.number())
    }

    pub(super) fn may_have_any(
        &self,
        priority: Priority,
        entries: RangeInclusive<EntryId>,
    ) -> bool {
        let numbers = entries.start().number()..=entries.end().number();
        self.state.lock().queue(priority).has_any(numbers)
    }

    pub(super) fn take_each(&self, mut take: impl FnMut(Job, Priority)) {
        for priority in Priority::HIGHEST_FIRST {
            let pop = || self.state.lock().queue(priority).pop();
            iter::from_fn(pop).for_each(|job| take(job, priority));
        }
    }

    /// Every push has notified a worker already.
    pub(super) fn force_wake(&self) {}

    pub(super) fn wake_all(&self) {
        // A worker holds the lock from asking whether it is interrupted until it waits.
        drop(self.state.lock());
        self.has_job.notify_all();
    }

    pub(super) fn tail(&self) -> Tail {
        let pushed = self.state.lock().pushed;
        let claimed = pushed;
        Tail { claimed, pushed }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.span() == 0
    }

    pub(super) fn has_entry_above(&self, floor: Priority) -> bool {
        let higher = &self.state.lock().queues[floor.index() + 1..];
        higher.iter().any(|queue| !queue.is_empty())
    }

    pub(super) fn span(&self) -> u64 {
        self.state.lock().len()
    }

    pub(super) fn has_more_than(&self, entries: u64) -> bool {
        self.span() > entries
    }
}

pub(crate) struct Consumer<'a> {
    engine: &'a Engine,
    fairness: Fairness,
}

impl Consumer<'_> {
    pub(super) fn pop(&mut self, job: &mut Option<Job>, _: impl FnMut(bool)) -> Popped {
        let mut state = self.engine.state.lock();
        let taken = self.fairness.order().find(|&priority| {
            *job = state.queue(priority).pop();
            job.is_some()
        });
        let Some(taken) = taken else {
            return Popped::Empty;
        };
        let waits = |priority| !state.queue(priority).is_empty();
        self.fairness.note_taken(taken, waits);
        Popped::Job(taken)
    }

    pub(super) fn step_aside(&mut self) -> bool {
        self.engine.is_empty()
    }

    pub(super) fn wait(&mut self, deadline: Deadline, interrupted: impl Fn() -> bool) {
        let mut state = self.engine.state.lock();
        if state.len() > 0 || interrupted() || deadline.has_passed() {
            return;
        }
        let trim_at = match state.queues.iter().any(SparseDeque::is_oversized) {
            true => Deadline::after(TRIM_DELAY),
            false => Deadline::NEVER,
        };
        let timeout = trim_at.earlier_of(deadline).remaining();
        state = self.engine.has_job.wait(state, timeout);
        if trim_at.has_passed() {
            state.trim();
        }
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.engine.state.lock().trim();
        self.engine.has_job.notify_one();
    }
}
