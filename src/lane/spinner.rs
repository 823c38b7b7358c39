//! How a worker that has found no job spins before it sleeps.
//!
//! It first pauses, with a ticket in hand. In a stream it then yields for a while, without one: a yield
//! may give the core away for a whole time slice, and the ticket's job would wait all that time.

use std::mem;
use std::time::{Duration, Instant};

use crate::base::sync::{UNDER_LOOM, thread};
use crate::wait::spin::{self, LONG_SPIN, SPIN, SpinHistory};

/// Each spin that finds a job earns the searcher credit for a longer one, so that it does not go to
/// sleep because its producer took an interrupt.
const CREDIT_PER_FIND: Duration = Duration::from_micros(4);
const MAX_CREDIT: Duration = Duration::from_micros(80);

/// Any other worker spins for this many times as long as it has just worked. So as many stay awake as
/// the jobs can occupy, and one that is hardly needed gets out of the way.
const SPIN_PER_WORK: u32 = 4;

/// Jobs that come closer together than this are a *stream*.
const STREAM_GAP: Duration = Duration::from_nanos(500);

/// Each look takes a cache line from a producer. So a worker that has caught up with a stream lets
/// it get ahead first, by one gap for each job in its last streak but the first, up to this.
const MAX_LEAD: Duration = Duration::from_micros(8);

/// A yield that lasts this long gave another thread a whole time slice. Unless a job a microsecond
/// arrived meanwhile, that thread was not a producer, and the slice was lost.
const SLOW_YIELD: Duration = Duration::from_micros(500);

/// After a lost slice, a worker does not yield for this many times as long. That bounds the loss to
/// about 3% of its time.
const YIELD_BAN_FACTOR: u32 = 30;

/// How long a worker remembers that it was not needed: about a time slice.
const SUPERFLUOUS_FOR: Duration = Duration::from_millis(2);

/// How many jobs had ever been pushed, and when.
#[derive(Clone, Copy)]
struct Arrivals {
    time: Instant,
    pushed: u64,
}

impl Arrivals {
    fn now(pushed: u64) -> Self {
        let time = Instant::now();
        Self { time, pushed }
    }

    fn are_closer_than(self, gap: Duration, earlier: Self) -> bool {
        let gaps = self.pushed.saturating_sub(earlier.pushed + 1);
        (self.time - earlier.time).as_nanos() < gap.as_nanos() * u128::from(gaps)
    }
}

pub(super) struct Spinner {
    /// Of the spins that pause. One that yields keeps nobody waiting, and is judged by its length.
    history: SpinHistory,
    /// The last lead that it gave, and whether its leads have paid.
    lead: Duration,
    leads: SpinHistory,
    /// The jobs that this worker has taken since it last ran out.
    streak: u64,
    /// When it last stopped spinning or sleeping.
    resumed_at: Instant,
    /// When it last ran out after no job, or only tiny ones.
    superfluous_at: Option<Instant>,
    /// How much longer than `SPIN` the next spin may last.
    credit: Duration,
    /// Whether it has stolen work since it last ran out.
    has_stolen: bool,
    last_arrivals: Arrivals,
    yield_ban_ends: Instant,
}

impl Spinner {
    pub(super) fn new() -> Self {
        let last_arrivals = Arrivals::now(0);
        Self {
            history: SpinHistory::new(),
            lead: Duration::ZERO,
            leads: SpinHistory::new(),
            streak: 0,
            resumed_at: last_arrivals.time,
            superfluous_at: None,
            credit: Duration::ZERO,
            has_stolen: false,
            last_arrivals,
            yield_ban_ends: last_arrivals.time,
        }
    }

    #[inline]
    pub(super) fn note_job(&mut self) {
        self.streak += 1;
    }

    pub(super) fn note_steal(&mut self) {
        self.has_stolen = true;
    }

    /// For a worker that has slept. Returns whether more workers are likely to help. If it has lately found
    /// no job, or only tiny ones, they would just get in each other's way, however many jobs wait.
    pub(super) fn note_woken(&mut self) -> bool {
        self.resumed_at = Instant::now();
        (self.superfluous_at).is_none_or(|time| self.resumed_at - time > SUPERFLUOUS_FOR)
            || UNDER_LOOM
    }

    /// For a worker that has just run out of jobs. Returns whether `has_job` came true in time, and
    /// calls `meanwhile` at each pause. Under loom it looks once.
    pub(super) fn pause_until(
        &mut self,
        is_searcher: bool,
        mut has_job: impl FnMut() -> bool,
        mut meanwhile: impl FnMut(),
    ) -> bool {
        if UNDER_LOOM {
            meanwhile();
            return has_job();
        }
        let (now, streak) = (Instant::now(), mem::take(&mut self.streak));
        let worked = now - mem::replace(&mut self.resumed_at, now);
        let gaps = STREAM_GAP * streak.saturating_sub(1).try_into().unwrap_or(u32::MAX);
        let is_stream = worked < gaps;
        self.superfluous_at = (is_stream || streak == 0).then_some(now);
        if !self.lead.is_zero() {
            // A producer that waits for results, as a map's does, stops after a few jobs and loses the rest of the lead.
            self.leads.record(gaps > 2 * self.lead);
        }
        let lead = match is_stream && self.leads.is_due() {
            true => gaps.min(MAX_LEAD),
            false => Duration::ZERO,
        };
        self.lead = lead;
        let mut patience = match is_searcher {
            true => SPIN + self.credit,
            false => SPIN.min(worked.saturating_mul(SPIN_PER_WORK)),
        };
        if mem::take(&mut self.has_stolen) {
            // Forks and loops often come back to back.
            patience += LONG_SPIN.min(worked);
        }
        let relax = || {
            meanwhile();
            spin::pause();
        };
        let mut history = self.history;
        let has_found = history.try_spin(|| self.spin(lead, patience, relax, has_job));
        self.history = history;
        has_found
    }

    /// For a searcher that has paused in vain. A stream's producer may need this very core.
    pub(super) fn yield_until(
        &mut self,
        has_job: impl FnMut() -> bool,
        pushed: impl Fn() -> u64,
    ) -> bool {
        if UNDER_LOOM {
            return false;
        }
        let start = Arrivals::now(pushed());
        let last = mem::replace(&mut self.last_arrivals, start);
        // A yield can cost a whole time slice, which only a stream makes up for.
        if !start.are_closer_than(STREAM_GAP, last) || start.time < self.yield_ban_ends {
            return false;
        }
        self.resumed_at = start.time;
        let has_found = self.spin(
            Duration::ZERO,
            SPIN + self.credit,
            thread::yield_now,
            has_job,
        );
        let spun = self.resumed_at - start.time;
        let arrived = || Arrivals::now(pushed()).are_closer_than(Duration::from_micros(1), start);
        if spun > SLOW_YIELD && !arrived() {
            self.yield_ban_ends = start.time + spun.saturating_mul(YIELD_BAN_FACTOR + 1);
        }
        has_found
    }

    /// Looks for a job from `lead` after `resumed_at`, until its `patience` is used up.
    fn spin(
        &mut self,
        lead: Duration,
        patience: Duration,
        mut relax: impl FnMut(),
        mut has_job: impl FnMut() -> bool,
    ) -> bool {
        let (start, credit) = (self.resumed_at, mem::take(&mut self.credit));
        loop {
            relax();
            self.resumed_at = Instant::now();
            let spun = self.resumed_at - start;
            if spun >= lead.min(patience) && has_job() {
                let unspent = credit.saturating_sub(spun.saturating_sub(SPIN));
                self.credit = MAX_CREDIT.min(unspent + CREDIT_PER_FIND);
                return true;
            }
            if spun > patience {
                return false;
            }
        }
    }
}
