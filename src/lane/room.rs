//! The capacity of a bounded pool, and the one line in which threads and futures wait for it.
//!
//! A job holds a unit of room from its submit until it starts or is dropped. A submitter that finds
//! none joins the [`RoomLine`], and is woken in turn. A turn is not a reservation: the waiter must still
//! take the room, and keeps its place if somebody else was quicker. A newcomer that is willing to
//! wait takes room only if that leaves some for everyone in line.
//!
//! # Why no room goes unused while somebody waits
//!
//! After every change to the line or the count, `request` wakes waiters until there are as
//! many turns as free units. A waiter changes the line, fences and then reads the count. A worker
//! changes the count and then reads `has_sleepers`. So one of the two sees what the other did.
//!
//! That leaves turns that are never used, because a future is not polled again. No event reveals
//! that, and every worker may be blocked or gone, so it takes the pool's clock. While some future has a
//! turn, the clock's thread calls `tick`, which expires the turns that have gone unused.

use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use crossbeam_utils::CachePadded;

use super::room_count::RoomCount;
use super::room_line::{RoomLine, WaiterId};
use crate::base::deadline::Deadline;
use crate::base::error::RejectReason;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::base::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::base::sync::thread::Thread;
use crate::base::sync::{MutexGuard, between_seq_cst};
use crate::base::unwind;
use crate::thread::membership::{self, PoolId};
use crate::thread::stack;
use crate::wait::handoff::{self, HandoffMutex};
use crate::wait::signal::Signal;
use crate::wait::spin;

/// A request to match the turns to the free room.
const RECOUNT: u8 = 0b01;
/// The same, and to wake one waiter even if there are turns enough, since those may go unused.
const WAKE_NEXT: u8 = 0b10;

pub(crate) struct Room {
    pool: PoolId,
    count: RoomCount,
    line: CachePadded<HandoffMutex<RoomLine>>,
    /// Submitters and workers read this and the next for every job. Both are written under the lock.
    /// Relaxed throughout: a newcomer that reads a stale length is one that came at the same time.
    line_len: AtomicUsize,
    has_sleepers: AtomicBool,
    /// Relaxed throughout: `HandoffMutex` orders it before the wake-ups that it causes.
    is_closed: AtomicBool,
    /// Written under the lock. Relaxed throughout: `unpark` carries it to the clock's thread.
    has_future_turns: AtomicBool,
    /// Until there is one, a future's turn counts for nothing, since nobody would expire it.
    clock: OnceLock<Thread>,
}

impl Room {
    pub(crate) fn new(pool: PoolId, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            pool,
            count: RoomCount::new(capacity),
            line: CachePadded::default(),
            line_len: AtomicUsize::new(0),
            has_sleepers: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            has_future_turns: AtomicBool::new(false),
            clock: OnceLock::new(),
        })
    }

    /// Takes a unit if there is one, whoever waits.
    #[inline]
    pub(crate) fn try_acquire(&self) -> bool {
        self.count.try_acquire(1, 0) == 1
    }

    /// Takes up to `wanted` of the units that nobody in line needs, and returns how many.
    #[inline]
    pub(crate) fn acquire_spare(&self, wanted: usize) -> usize {
        let waiters = self.waiters();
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
    pub(crate) fn force_acquire(&self) {
        self.count.force_acquire();
    }

    /// As `acquire_spare`, for one unit. It wakes nobody, so the caller may hold a lock.
    pub(crate) fn try_acquire_spare(&self) -> bool {
        self.count.try_acquire(1, self.waiters()) == 1
    }

    /// For a thread that is about to block. Returns whether it took a unit within a short spin.
    pub(crate) fn spin(&self, deadline: Deadline) -> bool {
        self.waiters() == 0 && spin::until(deadline, || self.acquire_spare(1) == 1)
    }

    /// Blocks until it has taken a unit, the deadline passes, the pool closes, or the caller `gives_up`. That is
    /// given the waker to wake if it may have come true.
    pub(crate) fn acquire(
        self: &Arc<Self>,
        deadline: Deadline,
        mut gives_up: impl FnMut(Waker) -> bool,
    ) -> Result<(), RejectReason> {
        if self.spin(deadline) {
            return Ok(());
        }
        Signal::with(|signal| {
            let mut waiter = self.thread_waiter();
            while !deadline.has_passed() && !gives_up(signal.waker()) {
                match waiter.poll_acquire(&signal.waker()) {
                    Poll::Ready(outcome) => return outcome,
                    Poll::Pending => signal.wait(deadline),
                }
            }
            // A caller that will wait no longer is like one that never would.
            self.try_acquire().then_some(()).ok_or(RejectReason::Full)
        })
    }

    pub(crate) fn thread_waiter(self: &Arc<Self>) -> Waiter {
        Waiter::new(self, false)
    }

    /// A future's place in line, which it takes at its first poll. `start_clock` returns the thread that
    /// will call `tick`. If that cannot be started, the next future tries again.
    pub(crate) fn future_waiter(
        self: &Arc<Self>,
        start_clock: impl FnOnce() -> Option<Thread>,
    ) -> Waiter {
        if let Some(clock) = self.clock.get().is_none().then(start_clock).flatten() {
            let _ = self.clock.set(clock);
        }
        Waiter::new(self, true)
    }

    /// Gives units back, and wakes the next in line. It never waits for another thread.
    #[inline]
    pub(crate) fn release(&self, units: usize) {
        self.count.release(units);
        self.tell_sleepers(WAKE_NEXT);
    }

    #[inline]
    fn tell_sleepers(&self, request: u8) {
        between_seq_cst();
        // SeqCst: pairs with the fence in `edit`, which a waiter passes between joining the
        // line and reading the count.
        if self.has_sleepers.load(SeqCst) {
            self.request(request);
        }
    }

    pub(crate) fn free(&self) -> usize {
        self.count.free()
    }

    pub(crate) fn used(&self) -> usize {
        self.count.capacity as usize - self.count.free()
    }

    pub(crate) fn waiters(&self) -> usize {
        self.line_len.load(Relaxed)
    }

    /// Turns away everyone who waits, now or later.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.request(RECOUNT);
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    #[cold]
    fn request(&self, request: u8) {
        self.line.request(request);
        while let Some((mut line, requests)) = self.line.take_requests() {
            let free = if self.is_closed() {
                usize::MAX
            } else {
                self.count.free()
            };
            let at_least = usize::from(requests & WAKE_NEXT != 0);
            let (clock, mut woken) = (self.clock.get(), Vec::new());
            let should_start_ticking = line.give_turns(free, at_least, clock.is_some(), &mut woken)
                && !self.has_future_turns.swap(true, Relaxed);
            self.unlock(line);
            clock
                .filter(|_| should_start_ticking)
                .inspect(|clock| clock.unpark());
            self.wake_all(woken);
        }
    }

    fn unlock(&self, line: MutexGuard<'_, RoomLine>) {
        self.line_len.store(line.len(), Relaxed);
        // Relaxed: the fence in `edit` follows whenever this becomes true.
        self.has_sleepers.store(line.has_sleepers(), Relaxed);
    }

    /// Changes the line, and then matches the turns to the free room.
    fn edit<R>(&self, change: impl FnOnce(&mut RoomLine) -> R) -> R {
        let mut line = self.line.lock();
        let output = change(&mut line);
        self.unlock(line);
        // Pairs with the load in `tell_sleepers`. It precedes the request, since another thread may be the
        // one to serve that and read the count.
        fence(SeqCst);
        self.request(RECOUNT);
        output
    }

    pub(crate) fn needs_ticks(&self) -> bool {
        self.has_future_turns.load(Relaxed) && !self.is_closed()
    }

    /// A future's turn lasts until the second tick after it was given.
    pub(crate) fn tick(&self) {
        let mut woken = Vec::new();
        self.edit(|line| {
            let has_future_turns = line.tick(self.count.free() > 0, &mut woken);
            self.has_future_turns.store(has_future_turns, Relaxed);
        });
        self.wake_all(woken);
    }

    /// A waker may submit a job, which must not wait behind the very turn that is being given. It may
    /// also poll or drop its future on the spot, and that wakes the next in line.
    fn wake_all(&self, wakers: Vec<Waker>) {
        let wake_each = || {
            for waker in wakers {
                stack::nest(|| handoff::wake_quietly(waker));
            }
        };
        membership::as_waker(self.pool, wake_each);
    }
}

/// One submitter's place in line. Dropping it passes on any turn that it has not used.
pub(crate) struct Waiter {
    room: Arc<Room>,
    is_future: bool,
    id: Option<WaiterId>,
}

impl Waiter {
    fn new(room: &Arc<Room>, is_future: bool) -> Self {
        Self {
            room: Arc::clone(room),
            is_future,
            id: None,
        }
    }

    pub(crate) fn is_in(&self, room: &Arc<Room>) -> bool {
        Arc::ptr_eq(&self.room, room)
    }

    /// Takes a unit if this waiter has been woken and there is one. Otherwise `waker` is in line.
    pub(crate) fn poll_acquire(&mut self, waker: &Waker) -> Poll<Result<(), RejectReason>> {
        // Cloning and dropping a waker run foreign code, so both are done outside the lock.
        let (room, mut waker) = (&self.room, Some(waker.clone()));
        let outcome = room.edit(|line| {
            if room.is_closed() {
                return Poll::Ready(Err(RejectReason::Closed));
            }
            let was_woken = |id: &mut WaiterId| !line.is_asleep(*id);
            if let Some(id) = self.id.take_if(|id| was_woken(id) && room.try_acquire()) {
                line.remove(id);
                return Poll::Ready(Ok(()));
            }
            let id = *self.id.get_or_insert_with(|| line.new_id(self.is_future));
            waker = waker.take().and_then(|waker| line.sleep(id, waker));
            Poll::Pending
        });
        unwind::drop_quietly(waker);
        outcome
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            unwind::drop_quietly(self.room.edit(|line| line.remove(id)));
        }
    }
}
