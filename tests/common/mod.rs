//! Support shared by the integration tests.

// Each test binary compiles this module for itself and uses only a part of it.
#![allow(dead_code)]

pub mod allocator;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod waiting;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use millpond::{Backend, Builder, ThreadPool};

/// Slots in one segment of the lock-free queue. Tests use it to cross segment boundaries.
pub const SEGMENT: usize = 256;

/// How long a test may take before it counts as hung. No passing test comes near it.
const WATCHDOG: Duration = Duration::from_secs(90);

/// Shorter than the watchdog, so that the more specific message wins.
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs `test` once per engine, each time under the watchdog.
pub fn on_both_engines(test: impl Fn(Builder) + Clone + Send + 'static) {
    on_engine(Backend::LockFree, test.clone());
    on_engine(Backend::Mutex, test);
}

/// Runs `test` under the watchdog, with a builder set to `backend`.
pub fn on_engine(backend: Backend, test: impl FnOnce(Builder) + Send + 'static) {
    let name = format!("the {backend:?} engine");
    watchdog(&name, move || test(Builder::new().backend(backend)));
}

/// Runs `test` on a thread of its own and fails, naming `subject`, if it panics or hangs.
pub fn watchdog(subject: &str, test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let runner = thread::Builder::new()
        .name(subject.to_owned())
        .spawn(move || {
            let _running = running;
            test();
        })
        .unwrap();

    if ended.recv_timeout(WATCHDOG) == Err(RecvTimeoutError::Timeout) {
        panic!("hung on {subject}: no result after {WATCHDOG:?}");
    }
    assert!(runner.join().is_ok(), "failed on {subject}");
}

/// A command that starts this test binary again.
pub fn this_program() -> Command {
    let program = env::current_exe().unwrap();
    // qemu leaves an `exec` to the kernel, which cannot run another processor's code.
    let Some(emulator) = env::var_os("MILLPOND_TEST_EMULATOR") else {
        return Command::new(program);
    };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}

/// Runs the calling test again, alone in a child process, and calls `test` there.
///
/// For tests that measure or restrict the whole process. A lock would not do: the harness starts
/// threads and allocates for the tests that wait on it.
pub fn in_own_process(test: impl FnOnce()) {
    in_own_process_with(&[], test);
}

/// As `in_own_process`, with these environment variables.
pub fn in_own_process_with(variables: &[(&str, &str)], test: impl FnOnce()) {
    const IS_CHILD: &str = "MILLPOND_TEST_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        return test();
    }

    // The harness names each thread after the test that it runs.
    let current = thread::current();
    let output = this_program()
        .args([current.name().unwrap(), "--exact"])
        .args(["--include-ignored", "--nocapture"])
        .env(IS_CHILD, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();

    // A filter that matches no test also exits with success.
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && stdout.contains(" 1 passed"),
        "the child process did not pass ({}):\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr),
    );
}

/// Polls `condition` until it holds. For states that the pool reaches without telling anyone.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < POLL_TIMEOUT,
            "timed out waiting until {what}"
        );
        thread::sleep(Duration::from_micros(200));
    }
}

/// Calls `f`, which must panic, and returns the panic's message.
#[track_caller]
pub fn panic_message<T>(f: impl FnOnce() -> T) -> String {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(f)) else {
        panic!("expected a panic");
    };
    match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().unwrap().to_string(),
    }
}

/// Panics without running the panic hook, which would bury real failures in noise.
pub fn panic_quietly() {
    panic::resume_unwind(Box::new("a deliberate panic"));
}

/// Blocks the threads that reach it until it is opened. It then stays open.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    open: bool,
    arrivals: usize,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Blocks until the gate is open.
    pub fn wait(&self) {
        self.update(|state| state.arrivals += 1);
        self.wait_until(|state| state.open);
    }

    /// A job that does nothing but wait at the gate.
    pub fn job(&self) -> impl FnOnce() + Send + use<> {
        let gate = self.clone();
        move || gate.wait()
    }

    /// Blocks until `wait` has been called `count` times in all.
    pub fn wait_for_arrivals(&self, count: usize) {
        self.wait_until(|state| state.arrivals >= count);
    }

    pub fn open(&self) {
        self.update(|state| state.open = true);
    }

    fn update(&self, change: impl FnOnce(&mut GateState)) {
        let (state, changed) = &*self.0;
        change(&mut state.lock().unwrap());
        changed.notify_all();
    }

    fn wait_until(&self, ready: impl Fn(&GateState) -> bool) {
        let (state, changed) = &*self.0;
        let state = state.lock().unwrap();
        drop(changed.wait_while(state, |state| !ready(state)).unwrap());
    }
}

/// Returns once `workers` jobs are running at the same time, all held at the returned gate.
pub fn occupy(pool: &ThreadPool, workers: usize) -> Gate {
    let gate = Gate::new();
    for _ in 0..workers {
        pool.execute(gate.job());
    }
    gate.wait_for_arrivals(workers);
    gate
}

/// Counts events across threads.
///
/// It is relaxed so that it lends no ordering to the code under test.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn bump(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    /// A job that does nothing but bump the counter.
    pub fn job(&self) -> impl FnOnce() + Send + use<> {
        let counter = self.clone();
        move || counter.bump()
    }

    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// Hands out tokens and counts how many have been dropped.
#[derive(Clone, Default)]
pub struct DropCounter(Counter);

/// Bumps its [`DropCounter`] when dropped.
pub struct DropToken(Counter);

impl DropCounter {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn token(&self) -> DropToken {
        DropToken(self.0.clone())
    }

    pub fn dropped(&self) -> usize {
        self.0.get()
    }
}

impl Drop for DropToken {
    fn drop(&mut self) {
        self.0.bump();
    }
}

/// Calls a closure when dropped.
pub struct Defer<F: FnOnce()>(Option<F>);

pub fn defer<F: FnOnce()>(f: F) -> Defer<F> {
    Defer(Some(f))
}

impl<F: FnOnce()> Drop for Defer<F> {
    fn drop(&mut self) {
        if let Some(f) = self.0.take() {
            f();
        }
    }
}

/// Keeps `value` in a thread-local, so that it is dropped when the calling thread ends.
pub fn drop_at_thread_exit(value: impl Send + 'static) {
    thread_local! {
        static KEPT: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
    }
    KEPT.with_borrow_mut(|kept| kept.push(Box::new(value)));
}

/// Returns a counter of how many of the pool's present workers have ended.
pub fn watch_exits(pool: &ThreadPool) -> DropCounter {
    let (exits, gate) = (DropCounter::new(), Gate::new());
    for _ in 0..pool.max_count() {
        let (token, gate) = (exits.token(), gate.clone());
        pool.execute(move || {
            drop_at_thread_exit(token);
            gate.wait();
        });
    }
    gate.wait_for_arrivals(pool.max_count());
    gate.open();
    pool.join();
    exits
}
