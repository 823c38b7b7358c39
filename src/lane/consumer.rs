//! One worker's end of the lanes: which job it takes next, and how it waits for one.

use std::time::Duration;

use super::fairness::Fairness;
use super::lanes::{Lanes, OVERDUE_BACKLOG};
use super::mutex::MutexQueue;
use super::parking::Parker;
use super::single::{Cursors, Fifo, Lane};
use super::spinner::Spinner;
use crate::base::deadline::Deadline;
use crate::base::priority::Priority;
use crate::queue::Ticket;
use crate::store::free_list::Trimmer;
use crate::store::job::Job;

/// How long a worker sleeps before it takes a burst to be over and gives its memory back.
const TRIM_DELAY: Duration = Duration::from_millis(10);

/// What came of a worker's attempt to take a job.
pub(crate) enum Popped<'a> {
    From(&'a Lane),
    /// Nothing, but another attempt is worth while.
    Retry,
    Empty,
}

/// Dropping it passes on any wake-up that it has not acted on.
pub(crate) struct Consumer<'a> {
    lanes: &'a Lanes,
    heads: Cursors,
    fairness: Fairness,
    /// Where this worker last had a job.
    last_lane: &'a Lane,
    parker: Parker<'a>,
    spinner: Spinner,
    chunks: Trimmer,
}

impl<'a> Consumer<'a> {
    /// For the current thread, which is the worker with this index.
    pub(crate) fn new(lanes: &'a Lanes, worker: usize) -> Self {
        Self {
            lanes,
            heads: Cursors::default(),
            fairness: Fairness::default(),
            last_lane: &lanes.normal,
            parker: lanes.parking.parker(worker),
            spinner: Spinner::new(),
            chunks: Trimmer::new(),
        }
    }

    /// Moves an entry into the empty `job`. If there is none, it may spin for one, and then calls
    /// `while_spinning` again and again. That is told whether this worker is *on call*: the next job will
    /// count as waiting until this very worker has come for it.
    #[inline(always)]
    pub(crate) fn pop(
        &mut self,
        job: &mut Option<Job>,
        while_spinning: impl FnMut(bool),
    ) -> Popped<'a> {
        let lanes = self.lanes;
        let (mut lane, mut priority) = (&lanes.normal, Priority::Normal);
        if let Some([low, high]) = lanes.others.get() {
            let [at_low, at_normal, at_high] = &mut self.heads;
            // The usual case needs no choice, so that a pool which seldom uses priorities pays little.
            if at_high.sees_no_item() && at_low.sees_no_item() && at_normal.sees_item() {
                (self.fairness, self.last_lane) = (Fairness::default(), lane);
            } else {
                let waiting = [
                    low.has_entry(at_low),
                    lane.has_entry(at_normal),
                    high.has_entry(at_high),
                ];
                match self.fairness.choose(waiting) {
                    Some(priority) => self.last_lane = [low, lane, high][priority.index()],
                    None if lane.lock_free().is_none() => return Popped::Empty,
                    // The searcher watches every lane, so it holds no ticket. Each other worker waits
                    // where it last had a job, which spreads them over the lanes as the jobs are spread.
                    None if self.parker.try_search() => return self.search(while_spinning),
                    None => {}
                }
                (lane, priority) = (self.last_lane, self.last_lane.priority);
            }
        }
        let queue = match &lane.fifo {
            Fifo::LockFree(queue) => queue,
            Fifo::Mutex(queue) => return pop_locked(lane, queue, job),
        };
        let Some(ticket) = queue.draw_ticket(&mut self.heads[priority.index()]) else {
            return self.search(while_spinning);
        };
        if let Err(ticket) = ticket.try_redeem(job) {
            let (parker, spinner) = (&mut self.parker, &mut self.spinner);
            let has_more =
                ticket.is_ready() || wait_at(&ticket, lanes, parker, spinner, while_spinning);
            if !ticket.redeem(job) {
                self.fairness.undo();
                return if has_more {
                    Popped::Retry
                } else {
                    Popped::Empty
                };
            }
        }
        self.spinner.note_job();
        self.stop_searching();
        Popped::From(lane)
    }

    /// For a worker whose last entry has led it to another thread's work.
    pub(crate) fn note_steal(&mut self) {
        self.spinner.note_steal();
    }

    /// Spins without a ticket.
    #[inline(never)]
    fn search(&mut self, mut while_spinning: impl FnMut(bool)) -> Popped<'a> {
        let is_searcher = self.parker.try_search();
        let has_job = || is_any_ready(self.lanes, &mut self.heads);
        match self
            .spinner
            .pause_until(is_searcher, has_job, || while_spinning(is_searcher))
        {
            true => Popped::Retry,
            false => Popped::Empty,
        }
    }

    #[inline]
    fn stop_searching(&mut self) {
        self.parker
            .stop_searching(|| has_any_entry(self.lanes, &mut self.heads));
    }

    /// Waits until there may be a job, the deadline passes, or the worker is `interrupted`. May
    /// return for none of these.
    pub(crate) fn wait(&mut self, deadline: Deadline, interrupted: impl Fn() -> bool) {
        let lanes = self.lanes;
        let is_trim_due = self.chunks.is_due() || lanes.iter().any(Lane::is_worth_trimming);
        let trim_at = if is_trim_due {
            Deadline::after(TRIM_DELAY)
        } else {
            Deadline::NEVER
        };
        let deadline = trim_at.earlier_of(deadline);
        match &lanes.normal.fifo {
            Fifo::LockFree(_) => self.park(deadline, interrupted),
            Fifo::Mutex(normal) => normal.wait(deadline, || {
                lanes.others().iter().any(|lane| lane.span() > 0) || interrupted()
            }),
        }
        if trim_at.has_passed() && !has_any_entry(lanes, &mut self.heads) {
            // No submitter may count on this worker meanwhile.
            self.stop_searching();
            self.trim();
        }
    }

    fn park(&mut self, deadline: Deadline, interrupted: impl Fn() -> bool) {
        let (lanes, heads) = (self.lanes, &mut self.heads);
        let has_job = || is_any_ready(lanes, heads);
        if self.parker.try_search() && self.spinner.yield_until(has_job, || lanes.tail().pushed) {
            return;
        }
        self.parker.sleep(deadline, || {
            let stay_awake = has_any_entry(lanes, heads) || interrupted();
            if !stay_awake {
                // An idle thread should keep no segment alive.
                *heads = Cursors::default();
            }
            stay_awake
        });
        let may_need_others = self.spinner.note_woken();
        if self.parker.sees_sleepers() {
            let waiting = lanes.count_waiting(OVERDUE_BACKLOG);
            if may_need_others {
                self.parker.wake_others(waiting);
            }
            if waiting >= OVERDUE_BACKLOG {
                lanes.force_wake();
            }
        }
    }

    fn trim(&self) {
        self.chunks.trim();
        self.lanes
            .iter()
            .filter(|lane| lane.is_worth_trimming())
            .for_each(Lane::trim);
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.stop_searching();
        self.trim();
        if let Fifo::Mutex(normal) = &self.lanes.normal.fifo {
            normal.notify(1);
        }
    }
}

#[inline(never)]
fn pop_locked<'a>(lane: &'a Lane, queue: &MutexQueue, job: &mut Option<Job>) -> Popped<'a> {
    *job = queue.pop();
    job.as_ref().map_or(Popped::Empty, |_| Popped::From(lane))
}

/// Spins at the ticket's slot. Returns whether there is more to do than sleep.
#[inline(never)]
fn wait_at(
    ticket: &Ticket<'_, Job>,
    lanes: &Lanes,
    parker: &mut Parker<'_>,
    spinner: &mut Spinner,
    mut while_spinning: impl FnMut(bool),
) -> bool {
    // With one lane, the searcher's own slot is claimed before any other that it might have to look at.
    let is_searcher = parker.try_search();
    let has_more = || ticket.is_ready() || lanes.others.get().is_some() && parker.try_search();
    spinner.pause_until(is_searcher, has_more, || while_spinning(false))
}

fn has_any_entry(lanes: &Lanes, heads: &mut Cursors) -> bool {
    lanes
        .iter()
        .any(|lane| lane.has_entry(&mut heads[lane.priority.index()]))
}

/// A hint that a ticket would not have to wait. It leaves the producers' counters alone.
fn is_any_ready(lanes: &Lanes, heads: &mut Cursors) -> bool {
    lanes.iter().any(|lane| {
        (lane.lock_free()).is_some_and(|queue| queue.is_ready(&mut heads[lane.priority.index()]))
    })
}
