//! What the jobs of one run share, and the job that they all are.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use millpond::{Builder, HandlerPool, JobError, Keyed, ThreadPool};

use crate::calls::CALLS;
use crate::common::panic_quietly;

/// A step makes steps of the next lower depth, and waits for no others. Only callers outside the pool
/// are at this depth.
pub const MAX_DEPTH: usize = 3;
pub const KEYS: usize = 2;

/// Each depth has keys of its own, so that no two keyed jobs can wait for each other.
pub type Key = (usize, usize);

pub struct World {
    pub pool: ThreadPool,
    /// Sometimes the same pool again, and always if that is bounded. A job that waits for room in a pool whose
    /// workers all wait for that job has a real cycle.
    pub other: ThreadPool,
    pub keyed: Keyed<Key>,
    /// Two jobs of a key may run at once.
    pub shared: Keyed<Key>,
    pub handlers: HandlerPool<Step, u64>,
    /// Relaxed: it must lend no ordering to the code under test, and a close publishes it.
    is_ending: AtomicBool,
    key_is_busy: [[AtomicBool; KEYS]; MAX_DEPTH],
    /// A failed assertion in a job would only end that job, so it is kept here.
    faults: Mutex<Vec<String>>,
}

impl World {
    pub fn new(builder: Builder, other: Option<Builder>) -> Arc<Self> {
        let pool = builder.clone().build();
        let handlers = builder.rebuild_on_panic(true);
        Arc::new(Self {
            other: other.map_or_else(|| pool.clone(), Builder::build),
            keyed: pool.keyed(),
            shared: pool.keyed().concurrency(2),
            pool,
            handlers: handlers.build_replying(|_| Ok(Step::run_or_panic)).unwrap(),
            is_ending: AtomicBool::new(false),
            key_is_busy: Default::default(),
            faults: Mutex::default(),
        })
    }

    pub fn expect_refusals(&self) {
        self.is_ending.store(true, Relaxed);
    }

    pub fn end(&self, discards: bool) {
        self.expect_refusals();
        if discards {
            self.pool.shutdown_now();
            self.other.shutdown_now();
            self.handlers.shutdown_now();
        } else {
            self.pool.close();
            drop(self.other.shutdown_async());
            self.handlers.close();
        }
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending.load(Relaxed)
    }

    pub fn check(&self, holds: bool, fault: &str) {
        if !holds {
            self.faults.lock().unwrap().push(fault.into());
        }
    }

    /// Checks the result of a step that nobody has cancelled.
    pub fn check_result(&self, seed: u64, result: Result<u64, JobError>) {
        match result {
            Ok(value) => self.check(value == seed, "a job gave another's result"),
            Err(error) if error.is_panic() => self.check(panics(seed), "a job panicked"),
            Err(error) => self.check(self.is_ending(), &error.to_string()),
        }
    }

    pub fn faults(&self) -> Vec<String> {
        self.faults.lock().unwrap().clone()
    }

    /// Every step holds the world, so this is true once they have all been dropped.
    pub fn is_unshared(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }
}

/// A job that makes one random call, unless its depth is 0, and returns its seed.
pub struct Step {
    pub world: Arc<World>,
    pub depth: usize,
    pub rng: Rng,
    /// On the heap, so that a sanitizer sees a step that is used or dropped twice.
    seed: Box<u64>,
}

impl Step {
    pub fn new(world: &Arc<World>, seed: u64, depth: usize) -> Self {
        Self {
            world: Arc::clone(world),
            depth,
            rng: Rng::with_seed(seed),
            seed: Box::new(seed),
        }
    }

    pub fn seed(&self) -> u64 {
        *self.seed
    }

    pub fn child(&mut self) -> Self {
        Self::new(&self.world, self.rng.u64(..), self.depth - 1)
    }

    /// Never unwinds.
    pub fn run(mut self) -> u64 {
        if self.depth > 0 {
            let call = CALLS[self.rng.usize(..CALLS.len())];
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| call(&mut self))) {
                let is_expected = self.world.is_ending() && is_refusal(&*payload);
                self.world.check(is_expected, message(&*payload));
            }
        }
        self.seed()
    }

    pub fn run_or_panic(self) -> u64 {
        let seed = self.run();
        if panics(seed) {
            panic_quietly();
        }
        seed
    }

    pub fn run_under(self, (depth, key): Key) -> u64 {
        let world = Arc::clone(&self.world);
        let is_busy = &world.key_is_busy[depth][key];
        world.check(!is_busy.swap(true, Relaxed), "a key ran two jobs at once");
        let seed = self.run();
        is_busy.store(false, Relaxed);
        seed
    }
}

fn panics(seed: u64) -> bool {
    seed % 8 == 0
}

fn message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    formatted.or(literal).unwrap_or("a panic with no message")
}

/// Whether a panic says that the pool was closed, or has discarded a job.
pub fn is_refusal(payload: &(dyn Any + Send)) -> bool {
    let mut causes = ["closed", "discarded"].into_iter();
    causes.any(|cause| message(payload).contains(cause))
}
