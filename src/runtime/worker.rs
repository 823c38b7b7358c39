//! A worker thread from its start to its end, with the one loop that serves both engines.

use std::io;
use std::time::Instant;

use super::context::{self, Membership, Role};
use super::metrics::{Event, HeldKind, WorkerCounts};
use super::registry::Registry;
use super::scaler::Host;
use super::scheduler::Scheduler;
use super::shared::Shared;
use super::sizing::IdleAction;
use super::stack;
use super::steal::frame::as_root;
use super::steal::thief::accept_invitation;
use crate::chunk::Trimmer;
use crate::config::{Factory, ThreadHook};
use crate::deadline::Deadline;
use crate::engine::{Consumer, Popped, TRIM_DELAY};
use crate::error::BoxError;
use crate::job::{Claim, Job, LevelId};
use crate::priority::Priority;
use crate::sync::Arc;
use crate::sync::thread::{self, JoinHandle};
use crate::unwind::{self, Payload};

impl Host for Arc<Shared> {
    #[inline]
    fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    fn has_demand_over(&self, jobs: u64) -> bool {
        // The jobs of a nested scope have one entry between them.
        let nested = self
            .stacks
            .get()
            .map_or(0, |_| self.metrics.totals().now_held(HeldKind::Nested));
        let entries = match self.scheduler.is_full() {
            // Jobs that wait for their keys have filled the queue, which is past any threshold.
            true => 0,
            false => jobs.saturating_sub(nested.saturating_sub(1)),
        };
        self.scheduler.has_more_than(entries)
    }

    fn spawn_thread(&self, index: usize) -> io::Result<JoinHandle<()>> {
        let stack_size = stack::worker_stack_size(self.config.thread_stack_size);
        let mut builder = thread::Builder::new().stack_size(stack_size);
        if let Some(name) = &self.config.thread_name {
            builder = builder.name(name.for_worker(index)?);
        }
        let pool = Arc::clone(self);
        builder.spawn(move || {
            stack::register(stack_size);
            worker_main(&pool, index);
        })
    }

    fn may_wait_for_factory(&self) -> bool {
        !self.role().holds_up_jobs()
    }
}

fn worker_main(pool: &Arc<Shared>, index: usize) {
    let (config, registry) = (&pool.config, pool.scaler.registry());
    Registry::watch_exit(registry);
    let index = registry.acquire_slot(index, || pool.scaler.max());
    let counts = pool.metrics.worker(index);
    let call = |hook: &Option<ThreadHook>| {
        if let Some(hook) = hook {
            config.reporter.guard(|| hook(index));
        }
    };

    context::enter(
        pool.id,
        Role::BetweenJobs,
        Some(counts),
        Some(index),
        |membership| {
            call(&config.on_thread_start);
            if config.factory.iter().all(|f| run_factory(pool, f, index)) {
                let worker = Worker {
                    pool,
                    index,
                    membership,
                    counts,
                    shift: Shift {
                        pool,
                        finished: 0,
                        idle_since: Instant::now(),
                    },
                    consumer: pool.scheduler.consumer(index),
                    chunks: Trimmer::new(),
                };
                as_root(pool, || worker.run());
                let state = context::replace_worker_state(None);
                config.reporter.guard(|| drop(state));
            }
            context::mark_retired(pool.id);
            call(&config.on_thread_stop);
        },
    );
    context::mark_exiting(pool.id);
    registry.leave_slot(index);
}

/// Makes this worker's state, and returns whether it could. If not, the worker has retired.
fn run_factory(pool: &Shared, factory: &Factory, index: usize) -> bool {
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
        Ok(Err(error)) if !pool.scaler.registry().is_built() => Err(error),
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
    pool.scaler.note_started(index, result);
    has_state
}

/// A stretch of time for which a worker counts as busy.
struct Shift<'a> {
    pool: &'a Arc<Shared>,
    /// The entries that it has taken in this stretch. It is 0 between stretches.
    finished: u64,
    /// Kept up to date only in an elastic pool.
    idle_since: Instant,
}

impl Shift<'_> {
    #[inline]
    fn note_entry(&mut self) {
        self.finished += 1;
        if self.finished == 1 {
            self.begin();
        }
    }

    #[cold]
    fn begin(&self) {
        self.pool.scheduler.begin_work();
        if self.pool.scaler.is_elastic() {
            self.pool.scaler.note_busy(self.pool);
        }
    }

    /// A worker that spins stays busy, which costs no shared write, unless that would hold up a `join` or
    /// make the pool grow.
    #[inline]
    fn pause(&mut self, is_on_call: bool) {
        if is_on_call || self.pool.scheduler.is_watched() {
            self.end();
        }
    }

    fn end(&mut self) {
        if self.finished == 0 {
            return;
        }
        if self.pool.scaler.is_elastic() {
            self.pool.scaler.note_idle(self.pool);
            self.idle_since = Instant::now();
        }
        self.pool
            .scheduler
            .end_work(std::mem::take(&mut self.finished));
    }
}

struct Worker<'a> {
    pool: &'a Arc<Shared>,
    index: usize,
    membership: &'a Membership<'a>,
    counts: &'a WorkerCounts,
    shift: Shift<'a>,
    consumer: Consumer<'a>,
    chunks: Trimmer,
}

impl Worker<'_> {
    /// Returns once the worker has retired.
    fn run(mut self) {
        let Shared {
            scheduler, scaler, ..
        } = &**self.pool;
        let may_be_unwanted = || scheduler.lifecycle().is_finished() || scaler.has_surplus();
        loop {
            self.membership.set_role(Role::Working);
            self.run_jobs();
            self.membership.set_role(Role::BetweenJobs);
            if scheduler.lifecycle().is_discarding() {
                // The queue may not be empty yet, but none of it is for this worker.
                scheduler.join(Deadline::NEVER);
            }
            match scaler.idle(self.pool, self.index, self.shift.idle_since) {
                IdleAction::WaitUntil(deadline) => self.wait(deadline, may_be_unwanted),
                IdleAction::WaitForSubmitters => {
                    let interrupted = || may_be_unwanted() || scaler.have_submitters_left();
                    self.wait(Deadline::NEVER, interrupted);
                }
                IdleAction::Retire => return,
            }
        }
    }

    fn wait(&mut self, deadline: Deadline, interrupted: impl Fn() -> bool) {
        if !self.chunks.is_due() {
            return self.consumer.wait(deadline, interrupted);
        }
        let trim_at = Deadline::after(TRIM_DELAY);
        self.consumer
            .wait(deadline.earlier_of(trim_at), interrupted);
        if trim_at.has_passed() && self.consumer.step_aside() {
            self.chunks.trim();
        }
    }

    /// Runs jobs until there are none, the pool has too many workers, or a discard has begun.
    fn run_jobs(&mut self) {
        let Shared {
            scheduler, scaler, ..
        } = &**self.pool;
        let mut job = None;
        while !scaler.has_surplus() && !scheduler.lifecycle().is_discarding() {
            let priority = match self
                .consumer
                .pop(&mut job, |is_on_call| self.shift.pause(is_on_call))
            {
                Popped::Job(priority) => priority,
                Popped::Retry => continue,
                Popped::Empty => break,
            };
            match job.as_mut().map_or(Claim::Job, Job::claim) {
                Claim::Job => {
                    scheduler.release_room(priority);
                    self.counts.begin_job();
                    self.shift.note_entry();
                    self.pool.run_job(&mut job, self.counts);
                    self.counts.end_job();
                }
                Claim::Timer => {
                    self.counts.begin_job();
                    self.counts.record(Event::Released(HeldKind::Woken));
                    self.shift.note_entry();
                    job.take().into_iter().for_each(Job::run_once);
                    self.counts.end_job();
                }
                Claim::Proxy => {
                    self.shift.note_entry();
                    job.take().into_iter().for_each(Job::run_once);
                }
                Claim::Invitation(level) => {
                    job = None;
                    self.shift.note_entry();
                    self.steal(level, priority);
                }
            }
        }
        self.shift.end();
    }

    #[inline(never)]
    fn steal(&self, level: LevelId, priority: Priority) {
        accept_invitation(self.pool, level, priority, |job| {
            self.counts.begin_job();
            job.run_once();
            self.counts.end_job();
        });
    }
}
