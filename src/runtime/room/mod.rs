//! The capacity of a bounded pool, and the one line in which threads and futures wait for it.
//!
//! A job holds a unit of room from its submit until it starts or is dropped. A submitter that finds
//! none joins the [`Line`], and is woken in turn. A turn is not a reservation: the waiter must still
//! take the room, and keeps its place if somebody else was quicker. A newcomer that is willing to
//! wait takes room only if that leaves some for everyone in line.
//!
//! # Why no room goes unused while somebody waits
//!
//! After every change to the line or the count, `serve_requests` wakes waiters until there are as
//! many turns as free units. A waiter changes the line, fences and then reads the count. A worker
//! changes the count and then reads `has_sleepers`. So one of the two sees what the other did.
//!
//! That leaves turns that are never used, because a future is not polled again. No event reveals
//! that, and every worker may be blocked or gone, so it takes a clock and a thread. The first future
//! that waits starts the *expiry thread*. While some future has a turn, that thread ticks, and
//! expires the turns that have gone unused. At all other times it sleeps, until the pool closes.

mod count;
mod line;

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::context::{self, PoolId, Role};
use super::stack;
use crate::deadline::Deadline;
use crate::handoff::{self, HandoffMutex};
use crate::signal::Signal;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sync::{MutexGuard, between_seq_cst, thread, timeout};
use crate::wait_list::WaitList;
use crate::{spin, unwind};
use count::RoomCount;
use line::{Line, WaiterId, WaiterKind};

/// A future's turn lasts for one or two of these.
const TICK: Duration = Duration::from_millis(1);

/// A request to match the turns to the free room.
const RECOUNT: u8 = 0b01;
/// The same, and to wake one waiter even if there are turns enough, since those may go unused.
const WAKE_NEXT: u8 = 0b10;

/// The pool closed while a submitter waited for room.
pub(super) struct Closed;

#[derive(Default)]
struct State {
    line: Line,
    /// Until there is one, a future's turn counts for nothing, since nobody would expire it.
    has_expiry_thread: bool,
}

/// What submitters and workers read for every job, without the lock. Written under the lock.
#[derive(Default)]
struct Summary {
    /// Relaxed throughout: a newcomer that reads a stale length is one that came at the same time.
    line_len: AtomicUsize,
    has_sleepers: AtomicBool,
}

pub(super) struct Room {
    pool: PoolId,
    count: RoomCount,
    summary: CachePadded<Summary>,
    state: HandoffMutex<State>,
    /// Relaxed throughout: `HandoffMutex` and `WaitList` order it before the wake-ups that it causes.
    is_closed: AtomicBool,
    /// Whether the expiry thread should tick. Written under the lock, and ordered as `is_closed` is.
    has_future_turns: AtomicBool,
    expiry_thread: WaitList,
}

impl Room {
    pub(super) fn new(pool: PoolId, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            pool,
            count: RoomCount::new(capacity),
            summary: CachePadded::default(),
            state: HandoffMutex::new(State::default()),
            is_closed: AtomicBool::new(false),
            has_future_turns: AtomicBool::new(false),
            expiry_thread: WaitList::new(),
        })
    }

    /// As much room again, for another priority.
    pub(super) fn sibling(&self, is_closed: bool) -> Arc<Self> {
        let room = Self::new(self.pool, self.count.capacity());
        room.is_closed.store(is_closed, Relaxed);
        room
    }

    /// Takes a unit if there is one, whoever waits.
    #[inline]
    pub(super) fn try_acquire(&self) -> bool {
        self.count.try_acquire(1, 0) == 1
    }

    /// Takes up to `wanted` of the units that nobody in line needs, and returns how many.
    #[inline]
    pub(super) fn acquire_spare(&self, wanted: usize) -> usize {
        let waiters = self.summary.line_len.load(Relaxed);
        if (wanted, waiters) == (1, 0) && self.count.has_plenty() {
            if self.count.acquire_unchecked() {
                return 1;
            }
            self.count.undo();
            self.tell_sleepers(RECOUNT);
        }
        self.count.try_acquire(wanted, waiters)
    }

    /// Takes a unit even if that goes over the capacity.
    pub(super) fn force_acquire(&self) {
        self.count.force_acquire();
    }

    /// Blocks until it has taken a unit or the deadline passes, and returns whether it has one.
    pub(super) fn acquire(self: &Arc<Self>, deadline: Deadline) -> Result<bool, Closed> {
        if !self.has_waiters() && spin::until(deadline, || self.acquire_spare(1) == 1) {
            return Ok(true);
        }
        let signal = Signal::new();
        let mut waiter = Waiter::new(self, WaiterKind::Thread);
        while !deadline.has_passed() {
            match waiter.poll_acquire(&signal.waker()) {
                Poll::Ready(outcome) => return outcome.map(|()| true),
                Poll::Pending => signal.wait(deadline),
            }
        }
        // A caller that will wait no longer is like one that never would.
        Ok(self.try_acquire())
    }

    /// A future's place in line, which it takes at its first poll.
    pub(super) fn future_waiter(self: &Arc<Self>) -> Waiter {
        Waiter::new(self, WaiterKind::Future)
    }

    /// Gives units back, and wakes the next in line. It never waits for another thread.
    #[inline]
    pub(super) fn release(&self, units: usize) {
        self.count.release(units);
        self.tell_sleepers(WAKE_NEXT);
    }

    #[inline]
    fn tell_sleepers(&self, request: u8) {
        between_seq_cst();
        // SeqCst: pairs with the fence in `edit`, which a waiter passes between joining the
        // line and reading the count.
        if self.summary.has_sleepers.load(SeqCst) {
            self.request(request);
        }
    }

    pub(super) fn in_use(&self) -> u64 {
        self.count.in_use()
    }

    pub(super) fn is_full(&self) -> bool {
        self.count.free() == 0
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.summary.line_len.load(Relaxed) > 0
    }

    /// Turns away everyone who waits, now or later, and ends the expiry thread.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.request(RECOUNT);
        self.expiry_thread.notify_all();
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    #[cold]
    fn request(&self, request: u8) {
        self.state.request(request);
        while let Some((mut state, requests)) = self.state.take_requests() {
            let free = if self.is_closed() {
                usize::MAX
            } else {
                self.count.free()
            };
            let at_least = usize::from(requests & WAKE_NEXT != 0);
            let (futures_count, mut woken) = (state.has_expiry_thread, Vec::new());
            let should_start_ticking =
                state
                    .line
                    .give_turns(free, at_least, futures_count, &mut woken)
                    && !self.has_future_turns.swap(true, Relaxed);
            self.unlock(state);
            if should_start_ticking {
                self.expiry_thread.notify_all();
            }
            self.wake_all(woken);
        }
    }

    fn unlock(&self, state: MutexGuard<'_, State>) {
        self.summary.line_len.store(state.line.len(), Relaxed);
        // Relaxed: the fence in `edit` follows whenever this becomes true.
        self.summary
            .has_sleepers
            .store(state.line.has_sleepers(), Relaxed);
    }

    /// Changes the state, and then matches the turns to the free room.
    fn edit<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let output = change(&mut state);
        self.unlock(state);
        // Pairs with the load in `release`. It precedes the request, since another thread may be the
        // one to serve that and read the count.
        fence(SeqCst);
        self.request(RECOUNT);
        output
    }

    fn start_expiry_thread(self: &Arc<Self>) {
        let room = Arc::clone(self);
        if thread::Builder::new()
            .spawn(move || room.expire_turns())
            .is_err()
        {
            // The next future to wait tries again.
            self.edit(|state| {
                state.has_expiry_thread = false;
                state.line.expire_all();
            });
        }
    }

    fn expire_turns(&self) {
        let has_work = || self.is_closed() || self.has_future_turns.load(Relaxed);
        loop {
            self.expiry_thread.block_until(Deadline::NEVER, has_work);
            let next_tick = Deadline::after(timeout(TICK));
            if self
                .expiry_thread
                .block_until(next_tick, || self.is_closed())
            {
                return;
            }
            let mut woken = Vec::new();
            self.edit(|state| {
                let has_future_turns = state.line.tick(self.count.free() > 0, &mut woken);
                self.has_future_turns.store(has_future_turns, Relaxed);
            });
            self.wake_all(woken);
        }
    }

    /// A waker may submit a job, which must not wait behind the very turn that is being given. It may
    /// also poll or drop its future on the spot, and that wakes the next in line.
    fn wake_all(&self, wakers: Vec<Waker>) {
        let wake_each = || {
            for waker in wakers {
                stack::nest(|| handoff::wake_quietly(waker));
            }
        };
        match context::role(self.pool) {
            Role::External => context::enter_as(self.pool, Role::Waking, wake_each),
            _ => wake_each(),
        }
    }
}

/// One submitter's place in line. Dropping it passes on any turn that it has not used.
pub(super) struct Waiter {
    room: Arc<Room>,
    kind: WaiterKind,
    id: Option<WaiterId>,
}

impl Waiter {
    fn new(room: &Arc<Room>, kind: WaiterKind) -> Self {
        Self {
            room: Arc::clone(room),
            kind,
            id: None,
        }
    }

    /// Takes a unit if this waiter has been woken and there is one. Otherwise `waker` is in line.
    pub(super) fn poll_acquire(&mut self, waker: &Waker) -> Poll<Result<(), Closed>> {
        // Cloning and dropping a waker run foreign code, so both are done outside the lock.
        let (room, mut waker) = (&self.room, Some(waker.clone()));
        let mut needs_expiry_thread = false;
        let outcome = room.edit(
            |State {
                 line,
                 has_expiry_thread,
             }| {
                if room.is_closed() {
                    return Poll::Ready(Err(Closed));
                }
                let was_woken = |id: &mut WaiterId| !line.is_asleep(*id);
                if let Some(id) = self.id.take_if(|id| was_woken(id) && room.try_acquire()) {
                    line.remove(id);
                    return Poll::Ready(Ok(()));
                }
                let id = *self.id.get_or_insert_with(|| line.new_id(self.kind));
                waker = waker.take().and_then(|waker| line.sleep(id, waker));
                needs_expiry_thread = self.kind == WaiterKind::Future && !*has_expiry_thread;
                *has_expiry_thread |= needs_expiry_thread;
                Poll::Pending
            },
        );
        if needs_expiry_thread {
            room.start_expiry_thread();
        }
        unwind::drop_quietly(waker);
        outcome
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            unwind::drop_quietly(self.room.edit(|state| state.line.remove(id)));
        }
    }
}
