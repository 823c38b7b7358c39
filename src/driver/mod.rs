//! Work that runs in steps with a wake before each: a future, or a periodic job.
//!
//! A [`Driver`] costs its pool nothing until the work is first pending. It then registers as a holder
//! and takes a hold. A wake puts an entry into the pool's ordinary queue, so idle workers always see it.
//!
//! A worker that has woken some work from inside a poll may also go straight on to it, within a
//! [`Budget`], unless work of a higher priority waits. The entry then stays behind, and serves that
//! work's later wakes.

mod budget;
mod owner;
mod state;
#[allow(unsafe_code)]
mod waker;

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use crate::error::{JobFault, RejectReason};
use crate::job::{Claim, Completion, Work};
use crate::runtime::{
    EntryId, HeldJobs, HeldKind, Hold, Holder, Link, QueueKey, Registration, Runtime, nest,
    with_link,
};
use crate::sync::{Mutex, local};
use crate::task::OwnedTask;
use budget::Budget;
pub(crate) use owner::DriverOwner;
use state::{Schedule, State, Stopped};

/// Neither method may unwind.
pub(crate) trait Resumable: Send {
    /// Whether a close stops the work, where it otherwise lets it run to its end.
    fn ends_at_close(&self) -> bool;

    /// Once this is ready, it has counted how the work ended.
    fn resume(&mut self, context: &mut Context<'_>) -> Poll<()>;

    /// Drops the work, and gives its task the result. That is `fault`, unless it has one of its own.
    fn end(self: Box<Self>, fault: JobFault);
}

/// The work that the current worker has woken last, during its current poll.
struct Next {
    queue: QueueKey,
    driver: Option<Arc<Driver>>,
}

local! {
    static NEXT: RefCell<Option<Next>> = const { RefCell::new(None) };
}

struct Body {
    work: Box<dyn Resumable>,
    /// Present once the work has been pending.
    account: Option<(Hold, Registration)>,
}

pub(crate) struct Driver {
    state: State,
    task: OwnedTask<DriverOwner>,
    /// Set when the work is first pending, so before anybody but its first poller can need it.
    runtime: OnceLock<Runtime>,
    ends_at_close: bool,
    /// Only the thread that has taken the work takes this lock. `None` once the work has ended.
    body: Mutex<Option<Body>>,
    entry: Mutex<EntryState>,
}

#[derive(Default)]
struct EntryState {
    /// The entry that was pushed last.
    id: Option<EntryId>,
    has_ended: bool,
}

impl Driver {
    fn new(task: OwnedTask<DriverOwner>, work: Box<dyn Resumable>) -> Arc<Self> {
        Arc::new(Self {
            state: State::new(),
            task,
            runtime: OnceLock::new(),
            ends_at_close: work.ends_at_close(),
            body: Mutex::new(Some(Body {
                work,
                account: None,
            })),
            entry: Mutex::new(EntryState::default()),
        })
    }

    /// For a thread that has started the task as a job of the pool.
    #[cfg_attr(not(feature = "futures"), allow(dead_code))]
    pub(crate) fn start(task: OwnedTask<DriverOwner>, work: Box<dyn Resumable>) {
        let driver = Self::new(task, work);
        match driver.task.owner().is_helped() {
            // This may be the waiter, which must run no other work.
            true => driver.run(&mut || false),
            false => driver.on_worker(|may_continue| driver.run(may_continue)),
        }
    }

    /// Resumes the work once, on a thread that may have no part in the pool.
    pub(crate) fn start_here(task: OwnedTask<DriverOwner>, work: Box<dyn Resumable>) {
        Self::new(task, work).run(&mut || false);
    }

    /// Calls `first`, and then runs whatever that has woken, and so on, while the budget lasts.
    fn on_worker(&self, first: impl FnOnce(&mut dyn FnMut() -> bool)) {
        let (queue, driver) = (self.task.owner().runtime.queue_key(), None);
        let outer = NEXT.with(|next| next.replace(Some(Next { queue, driver })));
        let mut budget = Budget::default();
        first(&mut || budget.spend());
        let take_next = || NEXT.with(|next| next.borrow_mut().as_mut()?.driver.take());
        while let Some(driver) = take_next().filter(|next| next.may_skip_queue(|| budget.spend())) {
            driver.run_if_runnable(false, &mut || budget.spend());
        }
        NEXT.with(|next| next.replace(outer));
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.get().expect("the work has been pending")
    }

    fn held(&self) -> HeldJobs<'_> {
        self.runtime().held(HeldKind::Woken)
    }

    #[inline]
    fn may_skip_queue(&self, may_continue: impl FnOnce() -> bool) -> bool {
        may_continue() && !self.held().is_outranked()
    }

    fn run_if_runnable(
        self: &Arc<Self>,
        has_popped_entry: bool,
        may_continue: &mut dyn FnMut() -> bool,
    ) {
        if self.state.try_take(has_popped_entry) {
            self.held().start(|| self.run(may_continue));
        }
    }

    /// For the thread that has taken the work. Polls it, and again after each wake that comes meanwhile
    /// if it `may_continue`. Then it gives the work up, or ends it.
    fn run(self: &Arc<Self>, may_continue: &mut dyn FnMut() -> bool) {
        let link = Link::Flag(self.task.cancel_flag());
        match with_link(link, |_| self.poll(may_continue)) {
            Poll::Ready(fault) => self.end(fault),
            Poll::Pending => match self.state.suspend() {
                Some(schedule) => self.push_and_notify(schedule),
                None => {
                    self.held().note_cancelled();
                    self.end(match self.held().is_discarding() {
                        true => JobFault::Discarded,
                        false => JobFault::Cancelled,
                    });
                }
            },
        }
    }

    fn poll(self: &Arc<Self>, may_continue: &mut dyn FnMut() -> bool) -> Poll<JobFault> {
        let mut body = self.body.lock();
        let Body { work, account } = body.as_mut().expect("the work has not ended");
        waker::with_waker(self, |waker| {
            while !self.state.is_stopped() {
                if work.resume(&mut Context::from_waker(waker)).is_ready() {
                    return Poll::Ready(JobFault::Cancelled);
                }
                if account.is_none() {
                    match self.register() {
                        Ok(registered) => *account = Some(registered),
                        Err(reason) => {
                            self.held().note_cancelled();
                            return Poll::Ready(JobFault::Refused(Box::new(reason)));
                        }
                    }
                }
                if !self
                    .state
                    .take_wake(|| self.may_skip_queue(&mut *may_continue))
                {
                    break;
                }
            }
            Poll::Pending
        })
    }

    /// Makes the work known to its pool and its handle, and stops it if either came too early.
    #[cold]
    fn register(self: &Arc<Self>) -> Result<(Hold, Registration), RejectReason> {
        let upgrade = || self.task.owner().runtime.upgrade();
        (self.runtime).get_or_init(|| upgrade().expect("the current thread is using the pool"));
        let held = self.held();
        let account = (held.hold()?, held.register(Arc::downgrade(self) as _));
        *self.task.owner().driver.lock() = Some(Arc::clone(self));
        let is_too_late = held.is_discarding() || self.ends_at_close && !held.is_open();
        if is_too_late || self.task.cancel_flag().is_raised() {
            self.state.stop();
        }
        Ok(account)
    }

    /// For a waker.
    #[inline]
    fn schedule(self: &Arc<Self>, schedule: Schedule) {
        if schedule == Schedule::Nothing {
            return;
        }
        self.push_and_notify(schedule);
        let _ = NEXT.try_with(|next| {
            let mut next = next.borrow_mut();
            let next = next
                .as_mut()
                .filter(|next| next.queue == self.runtime().queue_key());
            next?.driver.replace(Arc::clone(self))
        });
    }

    fn push_and_notify(self: &Arc<Self>, schedule: Schedule) {
        if schedule == Schedule::Nothing {
            return;
        }
        self.held().note_waiting();
        if schedule == Schedule::CountAndPush {
            let mut entry = self.entry.lock();
            if !entry.has_ended {
                // Only a discard refuses, and that stops the work.
                entry.id = self.held().push(Wake(Arc::clone(self))).ok();
            }
        }
        self.task.owner().notify(&self.task);
    }

    /// Ends the work unless another thread has it, and returns whether it did.
    fn stop(&self, fault: JobFault) -> bool {
        let held = self.held();
        let claim = || Some(self.state.stop()).filter(|by| !matches!(by, Stopped::ByAnother));
        let is_won = held.while_busy(|| {
            let won = match fault {
                JobFault::Discarded => held.count_discard(claim),
                _ => claim(),
            };
            match won {
                None => return false,
                Some(Stopped::Runnable) => held.note_withdrawn(),
                Some(_) => held.note_cancelled(),
            }
            true
        });
        if is_won {
            self.end(fault);
        }
        is_won
    }

    fn cancel(&self) -> bool {
        self.stop(JobFault::Cancelled)
    }

    /// For the thread that has taken the work.
    fn end(&self, fault: JobFault) {
        let Body { work, account } = self.body.lock().take().expect("the work ends once");
        if account.is_some() {
            self.task.owner().driver.lock().take();
            self.remove_entry();
        }
        // The work's destructor may wait for the pool to end. It may also cancel other work, and so on.
        drop(account);
        nest(|| work.end(fault));
    }

    /// Without this, a worker that waited for one future after another would leave an entry for each.
    fn remove_entry(&self) {
        if self.state.has_entry() {
            let mut entry = self.entry.lock();
            entry.has_ended = true;
            let id = entry.id.take();
            drop(entry);
            drop(id.and_then(|id| self.held().remove(id)));
        }
    }
}

impl Holder for Driver {
    fn close(&self) {
        if self.ends_at_close {
            self.cancel();
        }
    }

    fn discard(&self) {
        self.stop(JobFault::Discarded);
    }
}

/// A driver's entry in the pool's queue.
struct Wake(Arc<Driver>);

impl Work for Wake {
    const MUST_BE_CLAIMED: bool = true;

    fn claim(&mut self) -> Claim {
        Claim::Proxy
    }

    fn run(self) -> Completion {
        let driver = self.0;
        driver.on_worker(|may_continue| driver.run_if_runnable(true, may_continue));
        Completion::Recorded
    }
}
