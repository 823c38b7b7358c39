//! A task that runs in steps, with a wake before each: a future, or a timer.
//!
//! Until its first poll, a future is a job like any other. If that is pending, it registers with its
//! [`Home`], so that a discard can find it. From then on a wake puts a proxy into its lane.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::cell::{self, Cell};
use super::chain::Chain;
use super::header::{Claim, Header, Owner, Task, TaskVtable};
use super::home::{Home, SHARDS, Shard};
use super::state::{
    self, Change, HAS_PROXY, HELPED, PERIODIC, REGISTERED, STOPPED, SUSPENDED, WOKEN,
};
use crate::base::error::{JobError, JobFault, RejectReason};
use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::AcqRel;
use crate::base::unwind::Payload;
use crate::queue::EntryId;
use crate::sched::{Fate, Pool, Taken, Waited, with_link};
use crate::store::job::{Job, Kind, Work};
use crate::thread::counts::Event;
use crate::thread::lineage::Link;
use crate::wait::watcher::Watcher;

/// No entry has this number.
const NO_PROXY: u64 = 0;
/// Nor this.
const ENDED: u64 = u64::MAX;

pub(crate) struct FutureOwner {
    home: Arc<Home>,
    /// The number of the latest proxy's entry, which only rises. Whichever comes second of a push and the
    /// future's end sees the other on this one word, and removes the proxy. `AcqRel` throughout: a queue can
    /// look up only an entry whose push has happened before.
    proxy: AtomicU64,
}

impl FutureOwner {
    #[inline]
    pub(super) fn new(home: &Arc<Home>) -> Self {
        let (home, proxy) = (Arc::clone(home), AtomicU64::new(NO_PROXY));
        Self { home, proxy }
    }

    fn shard(&self, task: &Task) -> (&Shard, usize) {
        let shards = self
            .home
            .futures
            .get_or_init(|| (0..SHARDS).map(|_| Shard::default()).collect());
        let address = task.0.addr().get();
        // The number of shards is prime, so that tasks at any stride spread out.
        (&shards[address % SHARDS], address)
    }

    /// Takes a proxy that stands for nothing out of its lane. Without this, a worker that waited for one
    /// future after another would leave a proxy for each.
    fn remove_proxy(&self, task: &Task, number: u64) {
        self.home.with_pool(|pool| {
            let lane = pool.lanes.get(task.priority());
            pool.lanes
                .while_busy(|| pool.lanes.remove(lane, EntryId::new(number)))
        });
    }
}

impl Owner for FutureOwner {
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool {
        // SAFETY: this is the task's owner.
        let future = unsafe { FutureTask::borrow(task.0) };
        let end = |pool: &Pool| match fate {
            // The discard may be held up by a destructor that waits for this very thread.
            Fate::Help if pool.is_discarding() && pool.role().holds_up_jobs() => {
                future.stop(pool, Fate::Discard)
            }
            Fate::Help => {
                state::is_runnable(task.state().load()) && future.resume(pool, fate, false)
            }
            _ => future.stop(pool, fate),
        };
        self.home.end(task, entry, fate) || self.home.with_pool(end) == Some(true)
    }

    fn lend_pool(&self, f: &mut dyn FnMut(&Pool)) {
        self.home.with_pool(f);
    }

    fn watch(&self, task: &Task, watcher: &Watcher<'_>, may_run: bool) {
        watcher.watch_until_notified(&task.helpers().list);
        if may_run {
            task.state().set(HELPED);
        }
    }

    fn report(&self, payload: Payload) {
        self.home.report(payload);
    }

    /// This comes before the future's destructor, which may wait for the pool to end.
    #[inline]
    fn forget(&self, task: &Task) {
        task.forget_awaited();
        if task.state().has(HAS_PROXY) {
            match self.proxy.swap(ENDED, AcqRel) {
                NO_PROXY => {}
                number => self.remove_proxy(task, number),
            }
        }
        if task.state().has(REGISTERED) {
            let (shard, address) = self.shard(task);
            let (futures, hold) = &mut *shard.lock();
            futures.remove(&address);
            hold.take_if(|_| futures.is_empty());
        }
    }
}

impl<F: Future<Output = T> + Send, T: Send> Cell<F, T, FutureOwner> {
    pub(super) const IS_POLLED: &'static TaskVtable = &Self::vtable(Self::run_future);

    /// Polls the future, and again after each wake that comes meanwhile for as long as the chain allows.
    unsafe fn run_future(claim: Claim) {
        // SAFETY: this is the vtable of a future.
        let future = unsafe { FutureTask::borrow(claim.task().0) };
        let (task, state) = (claim.task(), claim.task().state());
        let poll = |chain: Option<&Chain<'_>>| {
            let waker = future.lend_waker();
            let context = &mut Context::from_waker(&waker);
            loop {
                // SAFETY: the claim gives this thread the stage (rule 1).
                let poll = unsafe { Self::poll(task, context) };
                if poll.is_ready() || !state.take_wake(|| chain.is_some_and(Chain::may_continue)) {
                    return poll;
                }
            }
        };
        // A stop that comes too late to take the claim must not prevent a first run, which may be the only one.
        let poll = match state.has(STOPPED) && state.has(REGISTERED) {
            true => Poll::Pending,
            false => with_link(Link::Flag(state.cancel_flag()), |_| {
                task.while_polled(|| future.with_chain(poll))
            }),
        };
        match poll {
            // SAFETY: the task is such a cell.
            Poll::Ready(result) => unsafe { Self::end_with(claim, result) },
            Poll::Pending => future.with_chain(|chain| match chain {
                Some(chain) => future.suspend(chain.pool, claim, true),
                // The copy keeps the way to the pool alive, once the claim has been given up.
                None => {
                    FutureTask::clone(&future).with_pool(|pool| future.suspend(pool, claim, true))
                }
            }),
        }
    }
}

/// A task whose owner is a [`FutureOwner`]. As work, it is that future's proxy.
#[derive(Clone)]
pub(super) struct FutureTask(Task);

impl FutureTask {
    /// # Safety
    ///
    /// The task's owner is a `FutureOwner`. The caller keeps the task alive while it uses the result.
    #[inline]
    pub(super) unsafe fn borrow(task: NonNull<Header>) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(Task(task)))
    }

    /// Calls `f` with the task of a waker, which must be one of ours.
    pub(super) fn of_waker<R>(waker: &Waker, f: impl FnOnce(&Self) -> R) -> R {
        assert!(waker.vtable() == &WAKER, "the waker is not a task's");
        // SAFETY: such a waker keeps a future's task alive.
        f(&*unsafe { borrow_data(waker.data()) })
    }

    #[inline]
    fn owner(&self) -> &FutureOwner {
        // SAFETY: that is this type's invariant, and the reference keeps the task alive.
        unsafe { cell::owner(self.0.0) }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.state().has(STOPPED)
    }

    pub(super) fn is_periodic(&self) -> bool {
        self.0.state().has(PERIODIC)
    }

    /// For a thread that has the claim, or has just made the future runnable. A hold, or a thread that is
    /// using the pool, keeps that alive.
    #[inline]
    fn with_pool(&self, f: impl FnOnce(&Pool)) {
        self.owner().home.with_pool(f);
    }

    #[inline]
    fn with_chain<R>(&self, access: impl FnOnce(Option<&Chain<'_>>) -> R) -> R {
        Chain::with_current(self.owner().home.pool_id, self.0.priority(), access)
    }

    /// A waker that is not counted, though its clones are.
    #[inline]
    pub(super) fn lend_waker(&self) -> ManuallyDrop<Waker> {
        // SAFETY: the data is a future's task, which the caller keeps alive while it lends this out.
        ManuallyDrop::new(unsafe { Waker::new(self.0.0.as_ptr().cast_const().cast(), &WAKER) })
    }

    /// Leaves the claim in the task, or drops the future if it has been stopped or nothing could wake it. A
    /// timer that runs once need not `register`, since the clock keeps it.
    pub(super) fn suspend(&self, pool: &Pool, claim: Claim, register: bool) {
        let is_new = register && !self.0.state().has(REGISTERED | STOPPED);
        let registered = if is_new { self.register(pool) } else { Ok(()) };
        let error = match registered {
            Err(RejectReason::Closed) => JobError(JobFault::Cancelled),
            Err(reason) => JobError::refused(reason),
            Ok(()) => match self.0.state().suspend() {
                change if change.has_happened() => {
                    // SAFETY: the state word has the claim now. The change says whether there is a new reference.
                    return unsafe { Self::follow(claim.into_raw(), change) };
                }
                // It is the close that stops a periodic job, whether or not a discard follows.
                _ if pool.is_discarding() && !self.is_periodic() => JobError(JobFault::Discarded),
                _ => JobError(JobFault::Cancelled),
            },
        };
        pool.record(Event::Cancelled);
        claim.fail(error);
    }

    /// Makes the future known to its pool, and stops it if a close or a discard came too early to find it.
    #[cold]
    fn register(&self, pool: &Pool) -> Result<(), RejectReason> {
        let (shard, address) = self.owner().shard(&self.0);
        let (futures, hold) = &mut *shard.lock();
        if hold.is_none() {
            *hold = Some(pool.hold()?);
        }
        futures.insert(address, self.0.clone());
        let is_too_late = pool.is_discarding() || self.is_periodic() && !pool.is_open();
        self.0
            .state()
            .set(REGISTERED | (u64::from(is_too_late) * STOPPED));
        Ok(())
    }

    /// Does what a transition has left to its caller, who may have no reference but the one that it gained.
    ///
    /// # Safety
    ///
    /// The task is a future's, and the caller has just made this change to it.
    #[inline]
    unsafe fn follow(task: NonNull<Header>, change: Change) {
        if change.has_made_runnable() {
            Self(Task(task)).schedule(change.before);
        } else if change.has_left_unused() {
            // SAFETY: nothing else refers to the task.
            unsafe { (task.as_ref().vtable.deallocate)(task) };
        }
    }

    fn schedule(self, before: u64) {
        let owner = self.owner();
        self.with_pool(|pool| {
            pool.record(Event::Kept);
            if before & HAS_PROXY != 0 {
                return;
            }
            // Only a discard refuses, and that stops the future.
            if let Ok(entry) =
                pool.push_proxy(pool.lanes.get(self.0.priority()), self.clone(), true)
            {
                if owner.proxy.fetch_max(entry.number(), AcqRel) == ENDED {
                    owner.remove_proxy(&self.0, entry.number());
                }
            }
        });
        if before & HELPED != 0 {
            self.0.helpers().list.notify_all();
        }
        Chain::with_current(owner.home.pool_id, self.0.priority(), |chain| {
            chain.map(|chain| chain.next.replace(Some(self.0)))
        });
    }

    /// Polls the future if it is runnable.
    #[inline]
    fn resume(&self, pool: &Pool, fate: Fate, has_popped_proxy: bool) -> bool {
        pool.end(fate, || {
            // SAFETY: `resume` has taken the claim and its reference out of the state word.
            let claim = self
                .0
                .state()
                .resume(has_popped_proxy)
                .then(|| unsafe { Claim::from_raw(self.0.0) })?;
            Some(Taken::new(Job::new(claim), Waited::Woken))
        })
    }

    /// Drops the future, unless another thread has it and will do so.
    pub(super) fn stop(&self, pool: &Pool, fate: Fate) -> bool {
        pool.end(fate, || {
            self.take_to_drop()
                .map(|(claim, waited)| Taken::new(Job::new(claim), waited))
        })
    }

    /// For a timer that the clock has not accepted.
    #[cold]
    pub(super) fn refuse(&self, pool: &Pool, reason: RejectReason) {
        let mut job = self.take_to_drop().map(|(claim, _)| Job::new(claim));
        if let Some(Err(reason)) = job.is_some().then(|| pool.refuse(&mut job, reason)) {
            let claim: Claim = job.expect("a refused job stays put").into_inner();
            claim.fail(JobError::refused(reason));
        }
    }

    fn take_to_drop(&self) -> Option<(Claim, Waited<'static>)> {
        let before = self.0.state().stop();
        // SAFETY: `stop` has taken the claim and its reference out of the state word.
        let claim = (before & SUSPENDED != 0).then(|| unsafe { Claim::from_raw(self.0.0) })?;
        Some((
            claim,
            if before & WOKEN != 0 {
                Waited::Woken
            } else {
                Waited::Asleep
            },
        ))
    }
}

impl Work for FutureTask {
    const KIND: Kind = Kind::Proxy;

    fn run(self) {
        self.with_pool(|pool| {
            Chain::begin(pool, self.0.priority(), |chain| {
                self.resume(pool, Fate::Run, true);
                while let Some(next) = chain.next.take().filter(|_| chain.may_continue()) {
                    Self(next).resume(pool, Fate::Run, false);
                }
            });
        });
    }

    /// A timer that is due has nothing but its proxy for a discard to find it by.
    fn abort(self, _: JobFault) {
        self.with_pool(|pool| _ = self.stop(pool, Fate::Discard));
    }
}

impl Home {
    /// Stops each registered future that `is_chosen`, one at a time.
    pub(super) fn stop_futures(
        &self,
        pool: &Pool,
        fate: Fate,
        is_chosen: impl Fn(&FutureTask) -> bool,
    ) {
        for shard in self.futures.get().into_iter().flatten() {
            let after = |address| {
                Some(FutureTask(
                    shard.lock().0.range(address..).next()?.1.clone(),
                ))
            };
            let futures =
                std::iter::successors(after(0), |future| after(future.0.0.addr().get() + 1));
            futures
                .filter(&is_chosen)
                .for_each(|future| _ = future.stop(pool, fate));
        }
    }
}

/// The data of each such waker is a future's task, which the waker keeps alive unless it is only lent.
static WAKER: RawWakerVTable = RawWakerVTable::new(
    |data| {
        // SAFETY: see above.
        unsafe { borrow_data(data) }.0.state().add_waker();
        RawWaker::new(data, &WAKER)
    },
    use_waker::<true, true>,
    use_waker::<true, false>,
    use_waker::<false, true>,
);

/// # Safety
///
/// `data` is that of a live waker, here and below.
#[inline]
unsafe fn borrow_data(data: *const ()) -> ManuallyDrop<FutureTask> {
    // SAFETY: the data is a future's task, which is not null.
    unsafe { FutureTask::borrow(NonNull::new_unchecked(data.cast_mut().cast())) }
}

unsafe fn use_waker<const WAKES: bool, const IS_LAST_USE: bool>(data: *const ()) {
    // SAFETY: the waker keeps the task alive until this change, after which only `follow` uses it.
    unsafe {
        let future = borrow_data(data);
        FutureTask::follow(future.0.0, future.0.state().use_waker(WAKES, IS_LAST_USE));
    }
}
