//! What the current thread is to each pool.
//!
//! A thread can be inside several pools at once: a worker of one pool may discard the backlog of
//! another. So it has a list of [`Membership`]s, innermost first, each of which lives in a frame of
//! [`enter`].

use std::cell::Cell;
use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Innermost;
use super::counts::Event;
use super::record::Lease;

/// Unlike a pool's address, its id is never reused while a handle or a thread remembers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PoolId(u64);

impl PoolId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        // Relaxed: only uniqueness matters.
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// What a thread is to one pool. It decides whether the thread may wait for that pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The thread has no part in the pool.
    External,
    /// A worker that does not count as busy. It may be in its start hook or a factory.
    BetweenJobs,
    /// The same, once it will take no more jobs. It may be in its stop hook.
    Retired,
    /// A thread from outside that is in a fork. It does not count as busy.
    Guest,
    /// A worker or a guest that counts as busy, so that the pool cannot finish under it.
    Working,
    /// Any thread that is dropping the pool's backlog. It counts as busy too.
    Discarding,
    /// A thread from outside that is calling the waker of a sleep, or of a submitter whose turn has come. Room
    /// may depend on this thread, and so may idleness, but no job does.
    Waking,
}

impl Role {
    /// Whether the pool's jobs may be waiting for this very thread, which must not wait for them.
    #[inline]
    pub(crate) fn holds_up_jobs(self) -> bool {
        !matches!(self, Self::External | Self::Waking)
    }

    pub(crate) fn is_busy(self) -> bool {
        matches!(self, Self::Working | Self::Discarding)
    }
}

/// A thread's part in one pool.
pub(crate) struct Membership<'a> {
    pool: PoolId,
    pub(crate) role: Cell<Role>,
    /// Every worker and guest has one, and so has the owner of a scope.
    pub(crate) lease: Option<&'a Lease<'a>>,
    pub(crate) worker_index: Option<usize>,
    outer: Option<&'a Membership<'a>>,
}

#[inline]
fn with_innermost<R>(access: impl FnOnce(Option<&Membership<'_>>) -> R) -> R {
    // SAFETY: only `enter` sets this, to a membership that outlives the call that encloses this one.
    // `access` takes any lifetimes, so it cannot keep the reference.
    access(unsafe { Innermost::Membership.get::<Membership<'_>>().as_ref() })
}

#[inline]
fn all_of<'a>(
    pool: PoolId,
    innermost: Option<&'a Membership<'a>>,
) -> impl Iterator<Item = &'a Membership<'a>> {
    iter::successors(innermost, |member| member.outer).filter(move |member| member.pool == pool)
}

/// Calls `access` with the current thread's innermost membership of `pool`.
#[inline]
pub(crate) fn with<R>(pool: PoolId, access: impl FnOnce(Option<&Membership<'_>>) -> R) -> R {
    with_innermost(|innermost| access(all_of(pool, innermost).next()))
}

/// Calls `f` with the current thread as a member of `pool`. What is not given stays as it was.
pub(crate) fn enter<R>(
    pool: PoolId,
    role: Role,
    lease: Option<&Lease<'_>>,
    worker_index: Option<usize>,
    f: impl FnOnce(&Membership<'_>) -> R,
) -> R {
    with_innermost(|outer| {
        let before = all_of(pool, outer).next();
        let membership = Membership {
            pool,
            role: Cell::new(role),
            lease: lease.or(before.and_then(|before| before.lease)),
            worker_index: worker_index.or(before.and_then(|before| before.worker_index)),
            outer,
        };
        Innermost::Membership.set(Some(&membership), || f(&membership))
    })
}

/// Calls `f` with the current thread in another role.
pub(crate) fn enter_as<R>(pool: PoolId, role: Role, f: impl FnOnce() -> R) -> R {
    enter(pool, role, None, None, |_| f())
}

/// Calls `wake`, which calls foreign wakers that may submit to `pool`, and must not wait for room there.
pub(crate) fn as_waker(pool: PoolId, wake: impl FnOnce()) {
    match role(pool) {
        Role::External => enter_as(pool, Role::Waking, wake),
        _ => wake(),
    }
}

/// Lets a new thread wait as safely as the one that will wait for it.
pub(crate) struct StandIn {
    holds_up_any: bool,
    /// A pool in which it must not wait for room.
    held_up: Option<PoolId>,
}

impl StandIn {
    pub(crate) fn for_current_thread(pool: PoolId) -> Self {
        let held_up = role(pool).holds_up_jobs().then_some(pool);
        Self {
            holds_up_any: holds_up_any(),
            held_up,
        }
    }

    /// The thread counts as a guest of a pool of its own, so it helps a stalled pool and no other.
    pub(crate) fn run(self, main: impl FnOnce()) {
        let main = || match self.held_up {
            Some(pool) => as_waker(pool, main),
            None => main(),
        };
        match self.holds_up_any {
            true => enter_as(PoolId::new(), Role::Guest, main),
            false => main(),
        }
    }
}

/// Whether the jobs of any pool may be waiting for the current thread. This is cheaper than finding a job's pool.
#[inline]
pub(crate) fn holds_up_any() -> bool {
    with_innermost(|innermost| {
        iter::successors(innermost, |member| member.outer)
            .any(|member| member.role.get().holds_up_jobs())
    })
}

/// Whether the current thread is `Working` in `pool`, and has entered no other pool since.
#[inline]
pub(crate) fn is_working_in(pool: PoolId) -> bool {
    let is_working = |m: &Membership<'_>| m.pool == pool && m.role.get() == Role::Working;
    with_innermost(|innermost| innermost.is_some_and(is_working))
}

pub(crate) fn has_retired_from(pool: PoolId) -> bool {
    let is_retired = |member: &Membership<'_>| member.role.get() == Role::Retired;
    with_innermost(|innermost| all_of(pool, innermost).any(is_retired))
}

#[inline]
pub(crate) fn role(pool: PoolId) -> Role {
    with(pool, |member| {
        member.map_or(Role::External, |member| member.role.get())
    })
}

/// Counts `event` for the job that the current thread is running.
#[inline]
pub(crate) fn record(event: Event) {
    with_innermost(|innermost| {
        let lease = innermost.and_then(|member| member.lease);
        lease
            .expect("only workers and guests run jobs")
            .counts
            .add(event);
    });
}
