//! Tries a scenario once for every point at which its victim can stop.

use std::cell::RefCell;
use std::iter;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::api::builder::Builder;
use crate::api::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::base::sync::futex;
use crate::common::{Gate, eventually, watchdog};
use crate::job_log::JobLog;
use crate::queue::SEGMENT_LEN;
use crate::sched::WaitPolicy;
use crate::trap::{Site, Trap};

/// Enough for a pool that has fallen a segment behind to have to catch up twice.
const JOBS_WHILE_STOPPED: usize = 2 * SEGMENT_LEN + 8;

/// Of a bounded pool. A trial lets at most a segment of jobs wait, so there is always room.
pub const CAPACITY: usize = SEGMENT_LEN + 16;

/// Sleepers are counted across the process, so only one test at a time may have a pool.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Scenario {
    pub workers: usize,
    /// How many jobs of the job log a victim may hold up if it stops at this site.
    pub may_delay: fn(Site) -> usize,
    /// With `reaches`, guards against a scenario that no longer does what its name says.
    pub min_steps: usize,
    /// Files of `src` in each of which the victim must stop at least once.
    pub reaches: &'static [&'static str],
}

impl Scenario {
    /// `start` must return once the victim has stopped or completed its operation.
    pub fn explore(self, start: impl Fn(&Trial) + Send + 'static) {
        self.explore_on(Builder::new(), start);
    }

    /// As `explore`, on a pool with a queue of [`CAPACITY`].
    pub fn explore_bounded(self, start: impl Fn(&Trial) + Send + 'static) {
        self.explore_on(Builder::new().queue_capacity(CAPACITY), start);
    }

    fn explore_on(self, builder: Builder, start: impl Fn(&Trial) + Send + 'static) {
        let _turn = take_turn();
        watchdog("a pool with a stopped thread", move || {
            let run = |point| self.run(builder.clone(), point, &start);
            let sites: Vec<Site> = (0..).map_while(run).collect();
            let steps = sites.len() / 2;
            println!("stopped on both sides of {steps} steps");
            assert!(steps >= self.min_steps, "only {steps} steps");
            for file in self.reaches {
                let was_reached = sites.iter().any(|site| site.is_in(file));
                assert!(was_reached, "never stopped in {file}");
            }
        });
    }

    /// Returns `None` if the operation ended before this point.
    fn run(&self, builder: Builder, point: usize, start: impl Fn(&Trial)) -> Option<Site> {
        let trial = Trial::new(builder, self.workers, point);
        start(&trial);
        let site = trial.trap.stopped_at();
        trial.release_workers();

        let context = match site {
            Some(site) => format!("with a thread stopped {site} (point {point})"),
            None => "with no thread stopped".to_owned(),
        };
        if let Some(site) = site {
            trial.go_on_without_victim((self.may_delay)(site), &context);
        }
        trial.finish(&context);
        site
    }
}

/// A new pool. Each worker starts out held in a job, so those take the first slots of the queue.
pub struct Trial {
    pub pool: ThreadPool,
    pub trap: Arc<Trap>,
    pub job_log: JobLog,
    /// The jobs that a producer submits as the victim. It may hold them up for as long as it likes.
    pub victims_jobs: JobLog,
    /// By worker index, since the lowest sleeper is woken first.
    pub holds: Vec<Gate>,
    callers: RefCell<Vec<JoinHandle<()>>>,
}

impl Trial {
    fn new(builder: Builder, workers: usize, point: usize) -> Self {
        // A test that failed has left its sleepers behind.
        futex::forget_sleepers();
        let trial = Self {
            pool: builder.num_threads(workers).build(),
            trap: Trap::at(point),
            job_log: JobLog::default(),
            victims_jobs: JobLog::default(),
            holds: (0..workers).map(|_| Gate::new()).collect(),
            callers: RefCell::default(),
        };
        trial.wait_for_sleepers(workers);
        for hold in &trial.holds {
            trial.pool.execute(hold.job());
            hold.wait_for_arrivals(1);
        }
        trial
    }

    pub fn submit(&self, jobs: usize) {
        for _ in 0..jobs {
            self.pool.execute(self.job_log.job());
        }
    }

    /// Fills the queue of a new trial so that the next job goes to this position. The workers have
    /// skipped some of the first slots.
    pub fn fill_to(&self, position: usize) {
        let (pool, lane) = (self.pool.pool(), self.pool.lane());
        let submit = || pool.submit(lane, self.job_log.job(), WaitPolicy::Never);
        // The first segment's serial is 1.
        let next = || submit().ok().flatten().unwrap().number() as usize + 1 - SEGMENT_LEN;
        assert_eq!(
            iter::repeat_with(next).find(|&next| next >= position),
            Some(position)
        );
    }

    /// Runs `call` on a thread outside the pool. It must return once the victim has been released.
    pub fn spawn_caller(&self, call: impl FnOnce(&ThreadPool) + Send + 'static) {
        let pool = self.pool.clone();
        let caller = thread::spawn(move || call(&pool));
        self.callers.borrow_mut().push(caller);
    }

    /// Runs `operation` on a victim outside the pool, until that stops or is done.
    pub fn run_victim(&self, operation: impl FnOnce(&ThreadPool) + Send + 'static) {
        let trap = Arc::clone(&self.trap);
        self.spawn_caller(|pool| {
            trap.arm();
            operation(pool);
            Trap::disarm();
        });
        self.wait_for_victim();
    }

    pub fn release_workers(&self) {
        self.holds.iter().for_each(Gate::open);
    }

    pub fn wait_for_sleepers(&self, count: usize) {
        eventually("the workers sleep", || futex::sleepers() == count);
    }

    pub fn wait_for_victim(&self) {
        eventually("the victim stops or is done", || {
            self.trap.has_stopped_or_ended()
        });
    }

    fn go_on_without_victim(&self, may_delay: usize, context: &str) {
        let what = format!("at most {may_delay} jobs are left {context}");
        let catch_up_to = |pending| eventually(&what, || self.job_log.pending() <= pending);
        if may_delay < SEGMENT_LEN {
            // A pile of jobs forces a wake-up, and would hide that a lone job is stranded.
            self.submit(1);
            catch_up_to(may_delay);
        }
        for _ in 0..JOBS_WHILE_STOPPED {
            self.submit(1);
            // The bound must hold whichever job is the last.
            catch_up_to(may_delay.max(SEGMENT_LEN));
        }
        catch_up_to(may_delay);
    }

    fn finish(self, context: &str) {
        self.trap.release();
        // Before the pool closes, since closing wakes every worker.
        eventually(
            &format!("all jobs have run after a trial {context}"),
            || self.job_log.pending() + self.victims_jobs.pending() == 0,
        );
        for caller in self.callers.take() {
            assert!(caller.join().is_ok(), "a caller failed {context}");
        }
        self.pool.pool().close();
        self.pool.pool().wait_until_ended(Deadline::NEVER);
        self.job_log.assert_each_ran_once(context);
        self.victims_jobs.assert_each_ran_once(context);
    }
}
