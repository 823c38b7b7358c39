//! One pool's timers in the order in which they fall due, and the thread that sleeps until the first.
//!
//! The thread runs no job. It moves a timer into the pool's queue under the lock, so whoever holds
//! the lock finds each timer in one place or the other. It starts with the first timer, and ends when
//! the pool is closed and has no timer left.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::deadline::Deadline;
use crate::error::{JobError, JobFault, RejectReason, Rejected};
use crate::handoff;
use crate::job::{Claim, Completion, Job, Work};
use crate::priority::Priority;
use crate::runtime::{
    Denial, EntryId, HeldJobs, HeldKind, Hold, Holder, Registration, Runtime, WeakRuntime,
};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Condvar, Mutex, MutexGuard, UNDER_LOOM, thread};
use crate::task::{OwnedTask, TaskEntry, TaskOwner, TaskRef};
use crate::unwind::{self, Payload};

/// How many timers the thread fires before it lets others have the lock.
const BATCH: usize = 64;

/// Linux lets a sleep run over by this much, so the thread asks for that much less. If it wakes early
/// after all, it sleeps again.
const TIMER_SLACK: Duration = Duration::from_micros(50);

/// After a cancel the thread sleeps for no longer than this, and only an earlier timer wakes it. So
/// timeouts that are set and cancelled at a high rate do not each cost a wake-up. loom never ends a
/// timed sleep, and so goes without.
const SETTLE: Duration = Duration::from_millis(1);

/// Nanoseconds since the queue was made. The last value, 584 years on, stands for never.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(u64);

impl Time {
    const NEVER: Self = Self(u64::MAX);

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self(
            self.0
                .saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX)),
        )
    }

    /// The first time after `now` that is a whole number of periods from this one.
    pub(crate) fn next_tick(self, period: Duration, now: Self) -> Self {
        let into_period = u128::from(now.0 - self.0) % period.as_nanos();
        now.after(period - Duration::from_nanos(into_period as u64))
    }
}

/// Timers that fall due together fire in the order in which they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerId {
    pub(crate) due: Time,
    pub(crate) number: u64,
}

pub(crate) enum Timer {
    /// Is queued when it falls due.
    Job(TaskEntry, OwnedTask<TimerOwner>),
    /// Is woken when it falls due.
    Waker(Waker),
}

#[derive(Default)]
struct State {
    timers: BTreeMap<TimerId, Timer>,
    timers_set: u64,
    /// How many jobs have been moved into the pool's queue.
    jobs_fired: u64,
    /// Present while there are timers.
    hold: Option<Hold>,
    /// Present while there is a thread.
    registration: Option<Registration>,
    /// The time until which the thread sleeps, unless it is awake or has been notified.
    sleeps_until: Option<Time>,
    /// Whether that sleep is bounded by `SETTLE`.
    is_settling: bool,
    /// Whether a timer has been removed early since the thread last went to sleep.
    has_cancelled: bool,
}

/// Each timer changes the reference count, so the alignment keeps that off the lock's cache line.
#[repr(align(128))]
pub(crate) struct TimerQueue {
    runtime: Arc<WeakRuntime>,
    origin: Instant,
    state: Mutex<State>,
    changed: Condvar,
}

impl TimerQueue {
    pub(crate) fn new(runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.downgrade(),
            origin: Instant::now(),
            state: Mutex::new(State::default()),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn now(&self) -> Time {
        Time(0).after(self.origin.elapsed())
    }

    fn deadline(&self, time: Time) -> Deadline {
        match time {
            Time::NEVER => Deadline::NEVER,
            Time(nanos) => Deadline::since(self.origin, Duration::from_nanos(nanos)),
        }
    }

    /// Sets a timer, or hands it back.
    pub(crate) fn set(
        self: &Arc<Self>,
        runtime: &Runtime,
        due: Time,
        timer: Timer,
    ) -> Result<TimerId, (Timer, Denial)> {
        let held = runtime.held(HeldKind::Woken);
        let mut state = self.state.lock_with_backoff();
        let admitted = self.admit(&mut state, runtime).map(|()| {
            state.timers_set += 1;
            let number = state.timers_set;
            TimerId { due, number }
        });
        let set = match admitted {
            Ok(id) => {
                state.timers.insert(id, timer);
                Ok(id)
            }
            Err(denial) => Err((timer, denial)),
        };
        self.publish(&mut state, held);
        set
    }

    fn admit(self: &Arc<Self>, state: &mut State, runtime: &Runtime) -> Result<(), Denial> {
        let held = runtime.held(HeldKind::Woken);
        if state.hold.is_none() {
            state.hold = Some(held.hold().map_err(Denial::Refused)?);
        }
        if state.registration.is_some() {
            return held.admit();
        }
        let registration = held.register(Arc::downgrade(self) as _);
        held.admit()?;
        let (this, runtime) = (Arc::clone(self), runtime.clone());
        let builder = thread::Builder::new().name("millpond-timer".into());
        let spawned = builder.spawn(move || this.run(&runtime));
        spawned.map_err(|error| Denial::Refused(RejectReason::NoThread(error)))?;
        state.registration = Some(registration);
        Ok(())
    }

    /// `None` if the timer has fired or been discarded.
    pub(crate) fn remove(&self, held: HeldJobs<'_>, id: TimerId) -> Option<Timer> {
        let mut state = self.state.lock_with_backoff();
        let timer = state.timers.remove(&id)?;
        state.has_cancelled = true;
        self.publish(&mut state, held);
        Some(timer)
    }

    /// As `remove`, for a discard. The job is counted under the lock, so before that can end.
    fn remove_discarded(&self, held: HeldJobs<'_>, id: TimerId) -> Option<Timer> {
        let mut state = self.state.lock();
        let timer = held.count_discard(|| state.timers.remove(&id));
        self.publish(&mut state, held);
        timer
    }

    /// Brings the count, the hold and the thread up to date. It must follow every change to the timers.
    fn publish(&self, state: &mut State, held: HeldJobs<'_>) {
        held.set_scheduled(state.timers.len());
        if let Some(until) = state.sleeps_until {
            let first = Self::first_due(state);
            let is_wrong = first < until || first > until && !state.is_settling;
            if is_wrong || state.timers.is_empty() && !held.is_open() {
                state.sleeps_until = None;
                self.changed.notify_one();
            }
        }
        if state.timers.is_empty() {
            state.hold = None;
        }
    }

    fn first_due(state: &State) -> Time {
        let first = state.timers.first_key_value();
        first.map_or(Time::NEVER, |(id, _)| id.due)
    }

    fn run(&self, runtime: &Runtime) {
        let held = runtime.held(HeldKind::Woken);
        let mut state = self.state.lock();
        while held.is_open() || !state.timers.is_empty() {
            let first = Self::first_due(&state);
            // A discard will come for the timers, and then notify.
            let until = if held.is_discarding() {
                Time::NEVER
            } else {
                first
            };
            if until <= self.now() {
                let wakers = self.fire(&mut state, held);
                drop(state);
                wakers.into_iter().for_each(handoff::wake_quietly);
                state = self.state.lock_with_backoff();
            } else {
                state = self.sleep(state, until);
            }
        }
        state.registration = None;
    }

    fn sleep<'a>(&self, mut state: MutexGuard<'a, State>, until: Time) -> MutexGuard<'a, State> {
        state.is_settling = mem::take(&mut state.has_cancelled) && !UNDER_LOOM;
        let until = match state.is_settling {
            true => until.min(self.now().after(SETTLE)),
            false => until,
        };
        state.sleeps_until = Some(until);
        let early = |time: Duration| time.checked_sub(TIMER_SLACK).unwrap_or(time);
        let remaining = self.deadline(until).remaining();
        state = self.changed.wait(state, remaining.map(early));
        state.sleeps_until = None;
        state
    }

    /// Fires every timer that is due by now, since the thread may be late. Returns how many jobs have
    /// ever been fired.
    pub(crate) fn catch_up(&self, runtime: &Runtime) -> u64 {
        let (held, now) = (runtime.held(HeldKind::Woken), self.now());
        loop {
            let mut state = self.state.lock();
            if Self::first_due(&state) > now || held.is_discarding() {
                return state.jobs_fired;
            }
            let wakers = self.fire(&mut state, held);
            drop(state);
            wakers.into_iter().for_each(handoff::wake_quietly);
        }
    }

    fn pop_first(&self, held: HeldJobs<'_>) -> Option<Timer> {
        let mut state = self.state.lock();
        let first = state.timers.pop_first();
        self.publish(&mut state, held);
        first.map(|(_, timer)| timer)
    }

    /// Queues some of the jobs that are due, and returns the wakers among them.
    fn fire(&self, state: &mut State, held: HeldJobs<'_>) -> Vec<Waker> {
        let (now, mut wakers) = (self.now(), Vec::new());
        for _ in 0..BATCH {
            let Some(first) = state
                .timers
                .first_entry()
                .filter(|first| first.key().due <= now)
            else {
                break;
            };
            match first.remove_entry() {
                (_, Timer::Waker(waker)) => wakers.push(waker),
                (id, Timer::Job(job, task)) => {
                    // Before the job can run, so that the count is final once `join` has returned.
                    held.set_scheduled(state.timers.len());
                    match held.at(task.owner().priority).push(Due(job)) {
                        Ok(entry) => {
                            state.jobs_fired += 1;
                            held.note_waiting();
                            task.owner().set_entry(entry);
                        }
                        Err(Rejected { job: Due(job), .. }) => {
                            state.timers.insert(id, Timer::Job(job, task));
                            break;
                        }
                    }
                }
            }
        }
        self.publish(state, held);
        wakers
    }
}

impl Holder for TimerQueue {
    fn close(&self) {
        drop(self.state.lock());
        self.changed.notify_one();
    }

    fn discard(&self) {
        let Some(runtime) = self.runtime.upgrade() else {
            return;
        };
        let held = runtime.held(HeldKind::Woken);
        // One at a time, so that a destructor which joins a later timer finds it.
        while let Some(timer) = self.pop_first(held) {
            match timer {
                Timer::Job(job, _) => {
                    held.count_discarded();
                    held.note_cancelled();
                    job.abort(JobError(JobFault::Discarded));
                }
                // Its periodic job is a holder too, and is stopped in its turn.
                Timer::Waker(waker) => unwind::drop_quietly(waker),
            }
        }
    }
}

/// A timer's job in the pool's queue.
struct Due(TaskEntry);

impl Work for Due {
    const MUST_BE_CLAIMED: bool = true;

    fn claim(&mut self) -> Claim {
        Claim::Timer
    }

    fn run(self) -> Completion {
        self.0.run()
    }
}

/// The owner of a task that waits for a time. Its handle's entry is the timer's number.
pub(crate) struct TimerOwner {
    queue: Arc<TimerQueue>,
    due: Time,
    priority: Priority,
    /// One more than the job's number in the pool's queue, once it has one. Relaxed throughout: the
    /// timer queue's lock orders it.
    entry: AtomicU64,
}

impl TimerOwner {
    pub(crate) fn new(queue: &Arc<TimerQueue>, due: Time, priority: Priority) -> Self {
        Self {
            queue: Arc::clone(queue),
            due,
            priority,
            entry: AtomicU64::new(0),
        }
    }

    fn set_entry(&self, entry: EntryId) {
        self.entry.store(entry.number() + 1, Relaxed);
    }

    /// Claims the job wherever it waits, and leaves it counted as queued. The caller counts as busy.
    fn claim(&self, held: HeldJobs<'_>, number: EntryId) -> Option<TaskEntry> {
        let timer = self.queue.remove(held, self.id(number));
        self.claim_from(held, timer, |entry| held.remove(entry))
    }

    /// As `claim`, and adds the job to the number that `shutdown_now` returns.
    fn claim_discarded(&self, held: HeldJobs<'_>, number: EntryId) -> Option<TaskEntry> {
        let timer = self.queue.remove_discarded(held, self.id(number));
        self.claim_from(held, timer, |entry| {
            held.count_discard(|| held.remove(entry))
        })
    }

    fn id(&self, number: EntryId) -> TimerId {
        let (due, number) = (self.due, number.number());
        TimerId { due, number }
    }

    /// Takes the job from its `timer`, or else from the pool's queue by `remove`.
    fn claim_from(
        &self,
        held: HeldJobs<'_>,
        timer: Option<Timer>,
        remove: impl FnOnce(EntryId) -> Option<Job>,
    ) -> Option<TaskEntry> {
        if let Some(Timer::Job(job, _)) = timer {
            held.note_waiting();
            return Some(job);
        }
        // A job that is in neither place belongs to whoever has just removed it.
        let entry = EntryId::new(self.entry.load(Relaxed).checked_sub(1)?);
        Some(remove(entry)?.into_inner::<Due>().0)
    }

    fn with_pool<R>(
        &self,
        task: &TaskRef,
        number: Option<EntryId>,
        f: impl FnOnce(HeldJobs<'_>, EntryId) -> R,
    ) -> Option<R> {
        let number = number.filter(|_| !task.is_claimed())?;
        let runtime = self.queue.runtime.upgrade()?;
        Some(f(runtime.held(HeldKind::Woken).at(self.priority), number))
    }
}

impl TaskOwner for TimerOwner {
    type EndGuard = ();

    fn end_guard(&self) {}

    fn cancel(&self, task: &TaskRef, number: Option<EntryId>) -> bool {
        let job = self.with_pool(task, number, |held, number| {
            held.while_busy(|| self.claim(held, number).inspect(|_| held.note_withdrawn()))
        });
        job.flatten().map(TaskEntry::cancel).is_some()
    }

    fn help(&self, task: &TaskRef, number: Option<EntryId>) {
        self.with_pool(task, number, |held, number| {
            if held.is_discarder() {
                if let Some(job) = self.claim_discarded(held, number) {
                    held.note_withdrawn();
                    job.abort(JobError(JobFault::Discarded));
                }
                return;
            }
            held.help(|| {
                task.wait_until(self.queue.deadline(self.due), || false);
                if !task.is_finished() && !held.is_discarding() {
                    if let Some(job) = self.claim(held, number) {
                        held.start(|| _ = job.run());
                    }
                }
            });
        });
    }

    fn report(&self, payload: Payload) {
        self.queue.runtime.reporter().report(payload);
    }
}
