//! A worker thread from its start to its end.

use std::mem;
use std::time::Instant;

use super::end::Waited;
use super::frame::as_root;
use super::pool::Pool;
use super::recruit::Invitation;
use super::sizing::IdleAction;
use crate::base::config::{Factory, ThreadHook};
use crate::base::deadline::Deadline;
use crate::base::error::BoxError;
use crate::base::unwind::{self, Payload};
use crate::lane::{Consumer, Lane, Popped};
use crate::store::blocks;
use crate::store::job::{Job, Kind};
use crate::thread::context;
use crate::thread::counts::Counts;
use crate::thread::membership::{self, Membership, Role};
use crate::thread::record::Lease;

pub(super) fn main(pool: &Pool, index: usize) {
    let (config, registry) = (&pool.config, &pool.sizing.registry);
    let index = registry.acquire_slot(index, || pool.sizing.max());
    let lease = pool.records.lease_for_worker(index);
    let call = |hook: &Option<ThreadHook>| {
        if let Some(hook) = hook {
            config.reporter.guard(|| hook(index));
        }
    };

    membership::enter(
        pool.id,
        Role::BetweenJobs,
        Some(&lease),
        Some(index),
        |member| {
            call(&config.on_thread_start);
            if config.factory.iter().all(|f| run_factory(pool, f, index)) {
                as_root(pool, || work(pool, member, &lease, index));
                let state = context::replace_worker_state(None);
                config.reporter.guard(|| drop(state));
            }
            member.role.set(Role::Retired);
            call(&config.on_thread_stop);
        },
    );
    drop(lease);
    registry.leave_slot(index);
}

/// Makes this worker's state, and returns whether it could. If not, the worker has retired.
fn run_factory(pool: &Pool, factory: &Factory, index: usize) -> bool {
    let reporter = &pool.config.reporter;
    // The payload goes to `on_panic`, and submitters that wait for this worker get only the text.
    let report = |text: String, payload: Payload| {
        reporter.report(payload);
        Err(BoxError::from(text))
    };
    let result = match unwind::catch(|| factory(index)) {
        Ok(Ok(state)) => {
            context::replace_worker_state(Some(state));
            Ok(())
        }
        Ok(Err(error)) if !pool.sizing.registry.is_built() => Err(error),
        Ok(Err(error)) => {
            let mut text = String::new();
            reporter.guard(|| text = error.to_string());
            report(text, Box::new(error))
        }
        Err(payload) => {
            let text = format!("the factory panicked: {}", unwind::message(&payload));
            report(text, payload)
        }
    };
    let has_state = result.is_ok();
    pool.note_started(index, result);
    has_state
}

/// Returns once the worker has retired.
fn work(pool: &Pool, member: &Membership<'_>, lease: &Lease<'_>, index: usize) {
    blocks::prepare();
    let mut consumer = Consumer::new(&pool.lanes, index);
    let (finished, idle_since) = (0, Instant::now());
    let mut busy = Busy {
        pool,
        finished,
        idle_since,
    };
    let may_be_unwanted = || pool.lanes.lifecycle.is_finished() || pool.sizing.has_surplus();
    loop {
        member.role.set(Role::Working);
        run_jobs(pool, &mut consumer, &lease.counts, &mut busy);
        busy.end();
        member.role.set(Role::BetweenJobs);
        if pool.is_discarding() {
            // The lanes may not be empty yet, but none of that is for this worker.
            pool.lanes.join(Deadline::NEVER);
        }
        pool.trim_levels();
        match pool.idle(index, busy.idle_since) {
            IdleAction::WaitUntil(deadline) => consumer.wait(deadline, may_be_unwanted),
            IdleAction::WaitForSubmitters => {
                consumer.wait(Deadline::NEVER, || {
                    may_be_unwanted() || pool.have_submitters_left()
                });
            }
            IdleAction::Retire => return,
        }
    }
}

/// Runs jobs until there are none, the pool has too many workers, or a discard has begun.
#[inline(never)]
fn run_jobs(pool: &Pool, consumer: &mut Consumer<'_>, counts: &Counts, busy: &mut Busy<'_>) {
    let mut job = None;
    while !pool.sizing.has_surplus() && !pool.is_discarding() {
        let lane = match consumer.pop(&mut job, |is_on_call| busy.while_spinning(is_on_call)) {
            Popped::From(lane) => lane,
            Popped::Retry => continue,
            Popped::Empty => return,
        };
        if job.as_ref().is_some_and(|job| job.kind() == Kind::Proxy) {
            busy.note_entry();
            if follow_proxy(pool, lane, &mut job) {
                consumer.note_steal();
            }
        } else {
            pool.run(&mut job, Waited::WithRoom(lane), counts, true, || {
                busy.note_entry()
            });
        }
    }
}

/// Returns whether it led to a steal.
#[inline(never)]
fn follow_proxy(pool: &Pool, lane: &Lane, proxy: &mut Option<Job>) -> bool {
    // An invitation does without a reference to its pool, whose count all workers would write.
    match proxy.take_if(|proxy| proxy.is::<Invitation>()) {
        Some(invitation) => pool.accept_invitation(invitation.into_inner(), lane),
        None => {
            Job::run(proxy);
            false
        }
    }
}

/// Keeps the pool told of whether this worker is busy.
struct Busy<'a> {
    pool: &'a Pool,
    /// The entries that it has taken since it last said that it was not.
    finished: u64,
    /// Kept up to date only in an elastic pool.
    idle_since: Instant,
}

impl Busy<'_> {
    #[inline]
    fn note_entry(&mut self) {
        if self.finished == 0 {
            self.begin();
        }
        self.finished += 1;
    }

    #[cold]
    fn begin(&self) {
        self.pool.lanes.activity.begin_work();
        if self.pool.sizing.is_elastic() {
            self.pool.note_busy();
        }
    }

    /// A worker that spins stays busy, which costs no shared write, unless that would hold up a `join` or
    /// make the pool grow.
    #[inline]
    fn while_spinning(&mut self, is_on_call: bool) {
        if is_on_call || self.pool.lanes.activity.is_watched() {
            self.end();
        }
    }

    fn end(&mut self) {
        if self.finished == 0 {
            return;
        }
        if self.pool.sizing.is_elastic() {
            self.pool.note_idle();
            self.idle_since = Instant::now();
        }
        self.pool.lanes.end_work(mem::take(&mut self.finished));
    }
}
