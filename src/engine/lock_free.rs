//! The lock-free engine: the segmented queue, and workers that park on a futex.

use std::cell::RefCell;
use std::iter;
use std::ops::RangeInclusive;

use super::fairness::Fairness;
use super::spin::Spinner;
use super::{EntryId, Popped, TRIM_DELAY, Tail};
use crate::chunk;
use crate::deadline::Deadline;
use crate::job::Job;
use crate::park::{Parker, Parking};
use crate::priority::{ByPriority, Priority};
use crate::queue::{Cursor, Queue, SEGMENT_LEN, Ticket};
use crate::sync::{UNDER_LOOM, local};

/// With this many jobs waiting and a worker asleep, whoever should wake it may be suspended.
/// It is more than one under loom too, or a forced wake would make up for every lost one.
const OVERDUE_BACKLOG: u64 = if UNDER_LOOM { 2 } else { SEGMENT_LEN / 2 } as u64;

/// How often a submitter checks for that. Even if one check falls on a skipped slot, no more than
/// a segment of jobs is held up.
const CHECK_INTERVAL: u64 = OVERDUE_BACKLOG.div_ceil(2);

/// One thread's cursors at one end of each priority's queue.
struct Cursors([Cursor<Job>; Priority::COUNT]);

impl Cursors {
    fn new() -> Self {
        Self([const { Cursor::new() }; Priority::COUNT])
    }

    #[inline]
    fn of(&mut self, priority: Priority) -> &mut Cursor<Job> {
        &mut self.0[priority.index()]
    }
}

local! {
    /// This thread's cursors at the tails of the queues that it last pushed to.
    static PRODUCER: RefCell<Cursors> = {
        // The first submit is the only one that may lock.
        chunk::prepare();
        RefCell::new(Cursors::new())
    };
}

pub(crate) struct Engine {
    queues: ByPriority<Queue<Job>>,
    parking: Parking,
}

impl Engine {
    pub(super) fn new() -> Self {
        Self {
            queues: ByPriority::new(Queue::new()),
            parking: Parking::new(),
        }
    }

    /// The queues are published by a `SeqCst` read-modify-write. So a thread that fences and then
    /// finds none has not missed a job that it should have seen.
    pub(super) fn enable_priorities(&self) {
        self.queues.enable(Queue::new);
        // A worker that waits with a ticket would take its job ahead of a more urgent one.
        self.queues.normal().recall_tickets();
    }

    pub(super) fn consumer(&self, worker: usize) -> Consumer<'_> {
        Consumer {
            engine: self,
            heads: Heads {
                queues: &self.queues,
                cursors: Cursors::new(),
            },
            fairness: Fairness::default(),
            last_priority: Priority::Normal,
            parker: self.parking.parker(worker),
            spinner: Spinner::new(),
        }
    }

    #[inline]
    pub(super) fn push(
        &self,
        job: &mut Option<Job>,
        priority: Priority,
        is_open: impl Fn() -> bool,
    ) -> Option<EntryId> {
        let queue = self.queues.get(priority);
        with_producer(
            priority,
            #[inline(always)]
            |cursor| {
                let entry = queue.push(cursor, job, &is_open)?;
                let idle = self.parking.notify(|| cursor.is_awaited(entry));
                if idle.has_sleepers() && self.is_check_due(entry) {
                    self.wake_if_overdue();
                }
                Some(entry)
            },
        )
    }

    pub(super) fn push_many(
        &self,
        jobs: &mut [Option<Job>],
        priority: Priority,
        is_open: impl Fn() -> bool,
    ) -> usize {
        let queue = self.queues.get(priority);
        let pushed = with_producer(priority, |cursor| queue.push_many(cursor, jobs, &is_open));
        if pushed > 0 && self.parking.notify(|| false).has_sleepers() {
            self.wake_if_overdue();
        }
        pushed
    }

    pub(super) fn force_wake(&self) {
        self.parking.force_wake();
    }

    /// Each queue counts its own entries, so with three of them each checks more often.
    #[inline]
    fn is_check_due(&self, entry: EntryId) -> bool {
        entry.number() % CHECK_INTERVAL.div_ceil(4) == 0
            && (entry.number() % CHECK_INTERVAL == 0 || self.queues.is_enabled())
    }

    #[cold]
    fn wake_if_overdue(&self) {
        if self.count_waiting(OVERDUE_BACKLOG) >= OVERDUE_BACKLOG {
            self.parking.force_wake();
        }
    }

    pub(super) fn flush(&self) {
        // `Normal` comes first, since its fence is what shows whether there are others.
        self.queues.normal().flush();
        self.queues.others().for_each(Queue::flush);
    }

    #[inline]
    pub(super) fn remove(&self, priority: Priority, entry: EntryId) -> Option<Job> {
        with_producer(priority, |cursor| {
            self.queues.get(priority).remove(cursor, entry)
        })
    }

    pub(super) fn may_have_any(
        &self,
        priority: Priority,
        entries: RangeInclusive<EntryId>,
    ) -> bool {
        self.queues.get(priority).has_segment_of(*entries.start())
    }

    pub(super) fn take_each(&self, mut take: impl FnMut(Job, Priority)) {
        for (priority, queue) in self.queues.iter() {
            let mut cursor = Cursor::new();
            iter::from_fn(|| queue.pop(&mut cursor)).for_each(|job| take(job, priority));
        }
    }

    pub(super) fn wake_all(&self) {
        self.parking.wake_all();
        self.queues.values().for_each(Queue::recall_tickets);
    }

    pub(super) fn tail(&self) -> Tail {
        let tails = self.queues.values().map(Queue::tail);
        tails.fold(Tail::default(), |sum, tail| Tail {
            claimed: sum.claimed + tail.claimed,
            pushed: sum.pushed + tail.pushed,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        (self.queues.iter())
            .all(|(priority, queue)| with_producer(priority, |tail| queue.is_empty_at_tail(tail)))
    }

    pub(super) fn has_entry_above(&self, floor: Priority) -> bool {
        self.queues.iter().any(|(priority, queue)| {
            priority > floor && !with_producer(priority, |tail| queue.is_empty_at_tail(tail))
        })
    }

    pub(super) fn span(&self) -> u64 {
        self.queues.values().map(Queue::span).sum()
    }

    pub(super) fn has_more_than(&self, entries: u64) -> bool {
        self.span() > entries && self.count_waiting(entries + 1) > entries
    }

    fn count_waiting(&self, limit: u64) -> u64 {
        self.queues
            .values()
            .map(|queue| queue.count_waiting(limit))
            .sum()
    }

    fn trim(&self) {
        self.queues.values().for_each(Queue::trim);
    }
}

#[inline]
fn with_producer<R>(priority: Priority, mut push: impl FnMut(&mut Cursor<Job>) -> R) -> R {
    // A thread-local's destructor may submit a job after `PRODUCER` is gone.
    PRODUCER
        .try_with(|cursors| push(cursors.borrow_mut().of(priority)))
        .unwrap_or_else(|_| push(&mut Cursor::new()))
}

/// One worker's view of the queues.
struct Heads<'a> {
    queues: &'a ByPriority<Queue<Job>>,
    cursors: Cursors,
}

impl Heads<'_> {
    #[inline(always)]
    fn draw_ticket(&mut self, priority: Priority) -> Option<Ticket<'_, Job>> {
        (self.queues.get(priority)).draw_ticket(self.cursors.of(priority))
    }

    #[inline]
    fn has_entry(&mut self, priority: Priority) -> bool {
        !self
            .queues
            .get(priority)
            .is_empty(self.cursors.of(priority))
    }

    #[inline]
    fn is_ready(&mut self) -> bool {
        (self.queues.iter()).any(|(priority, queue)| queue.is_ready(self.cursors.of(priority)))
    }

    fn is_empty(&mut self) -> bool {
        (self.queues.iter()).all(|(priority, queue)| queue.is_empty(self.cursors.of(priority)))
    }
}

pub(crate) struct Consumer<'a> {
    engine: &'a Engine,
    heads: Heads<'a>,
    fairness: Fairness,
    /// The queue in which this worker waits, if it has a choice.
    last_priority: Priority,
    parker: Parker<'a>,
    spinner: Spinner,
}

impl Consumer<'_> {
    #[inline]
    pub(super) fn pop(
        &mut self,
        job: &mut Option<Job>,
        while_spinning: impl FnMut(bool),
    ) -> Popped {
        let popped = match self.engine.queues.is_enabled() {
            false => self.pop_from(Priority::Normal, job, while_spinning),
            true => self.pop_by_priority(job, while_spinning),
        };
        if let Popped::Job(_) = popped {
            self.spinner.note_job();
            self.stop_searching();
        }
        popped
    }

    #[inline(never)]
    fn pop_by_priority(
        &mut self,
        job: &mut Option<Job>,
        while_spinning: impl FnMut(bool),
    ) -> Popped {
        let first = self
            .fairness
            .order()
            .find(|&priority| self.heads.has_entry(priority));
        // The searcher watches every queue, so it holds no ticket. Each other worker waits where it last
        // had a job, which spreads them over the queues as the jobs are spread.
        if first.is_none() && self.parker.try_search() {
            return self.search(while_spinning);
        }
        let popped = self.pop_from(first.unwrap_or(self.last_priority), job, while_spinning);
        if let Popped::Job(taken) = popped {
            self.last_priority = taken;
            (self.fairness).note_taken(taken, |priority| self.heads.has_entry(priority));
        }
        popped
    }

    #[inline(always)]
    fn pop_from(
        &mut self,
        priority: Priority,
        job: &mut Option<Job>,
        while_spinning: impl FnMut(bool),
    ) -> Popped {
        let Some(ticket) = self.heads.draw_ticket(priority) else {
            return self.search(while_spinning);
        };
        let has_waited_enough = ticket.is_ready()
            || wait_at(
                &ticket,
                self.engine,
                &mut self.parker,
                &mut self.spinner,
                while_spinning,
            );
        match ticket.redeem(job) {
            true => Popped::Job(priority),
            false if has_waited_enough => Popped::Retry,
            false => Popped::Empty,
        }
    }

    /// Spins without a ticket.
    #[inline(never)]
    fn search(&mut self, mut while_spinning: impl FnMut(bool)) -> Popped {
        let is_searcher = self.parker.try_search();
        match self.spinner.pause_until(
            is_searcher,
            || self.heads.is_ready(),
            || while_spinning(is_searcher),
        ) {
            true => Popped::Retry,
            false => Popped::Empty,
        }
    }

    #[inline]
    fn stop_searching(&mut self) {
        self.parker.stop_searching(|| !self.heads.is_empty());
    }

    pub(super) fn wait(&mut self, deadline: Deadline, interrupted: impl Fn() -> bool) {
        let engine = self.engine;
        if self.parker.try_search()
            && (self.spinner).yield_until(|| self.heads.is_ready(), || engine.tail().pushed)
        {
            return;
        }

        let trim_at = match engine.queues.values().any(Queue::is_worth_trimming) {
            true => Deadline::after(TRIM_DELAY),
            false => Deadline::NEVER,
        };
        self.parker.sleep(trim_at.earlier_of(deadline), || {
            let stay_awake = !self.heads.is_empty() || interrupted();
            if !stay_awake {
                self.heads.cursors.0.iter_mut().for_each(Cursor::release);
            }
            stay_awake
        });

        let is_needed = self.spinner.note_woken();
        if self.parker.sees_sleepers() {
            let waiting = engine.count_waiting(OVERDUE_BACKLOG);
            if is_needed {
                self.parker.wake_others(waiting);
            }
            if waiting >= OVERDUE_BACKLOG {
                engine.force_wake();
            }
        }
        if trim_at.has_passed() && self.step_aside() {
            engine.trim();
        }
    }

    pub(super) fn step_aside(&mut self) -> bool {
        let is_empty = self.heads.is_empty();
        if is_empty {
            self.stop_searching();
        }
        is_empty
    }
}

/// Spins at the ticket's slot. Returns whether there is more to do than sleep.
#[inline(never)]
fn wait_at(
    ticket: &Ticket<'_, Job>,
    engine: &Engine,
    parker: &mut Parker<'_>,
    spinner: &mut Spinner,
    mut while_spinning: impl FnMut(bool),
) -> bool {
    // With one queue, the searcher's own slot is filled before any that it might have to look at.
    let is_searcher = parker.try_search();
    let must_search = |parker: &mut Parker<'_>| engine.queues.is_enabled() && parker.try_search();
    spinner.pause_until(
        is_searcher,
        || ticket.is_ready() || must_search(parker),
        || while_spinning(false),
    )
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.stop_searching();
        self.engine.trim();
    }
}
